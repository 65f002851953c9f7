"""Folders for rows in transit."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

_PREFIX = "meshmart-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder. One that a killed process left behind is removed by the next, since it holds users' rows."""
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/in-use"):
        with suppress(Timeout, OSError), FileLock(marker.with_name("lock"), timeout=0):
            shutil.rmtree(marker.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with FileLock(folder / "lock"):
            (folder / "in-use").touch()
            try:
                yield folder
            finally:
                (folder / "in-use").unlink()


def spool(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Writes batches to a Parquet file, each while the next is made, and returns the number of rows."""
    rows, plain = 0, {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(path, schema, **plain) as writer, ThreadPoolExecutor(1) as beside:
        writing = beside.submit(lambda: None)
        for batch in batches:
            writing.result()
            writing = beside.submit(writer.write_batch, batch)
            rows += batch.num_rows
        writing.result()
    return rows


def text_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])
