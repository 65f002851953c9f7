"""The warehouse's folder, as the driver sees it. Paths are relative to it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from meshmart.core.business_time import utc
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.engines.spark import s3
from meshmart.sources.base import BATCH_ROWS

_PASSING = r"NETWORK_CONNECTION|SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT"


class Files:
    root: str

    def __init__(self, folder: str, settings: Mapping[str, str]) -> None:
        self.folder = folder
        scheme, _, self.root = folder.partition("://")
        self.is_on_s3 = scheme in ("s3", "s3a")
        try:
            if scheme == "file":
                self.system = fs.LocalFileSystem()
            elif self.is_on_s3:
                self.system = s3.file_system(self.root.partition("/")[0], settings)
            else:
                self.system, self.root = fs.FileSystem.from_uri(folder)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise MeshmartError(f"Cannot use the warehouse's folder: {error}") from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = UnreachableError if re.search(_PASSING, str(error)) else MeshmartError
            raise kind.answer(f"warehouse's folder {self.folder}", str(error)) from None

    def verify(self) -> None:
        """The folder need not exist yet, but its bucket must."""
        bucket = self.root.partition("/")[0]
        with self._reaching():
            if self.is_on_s3 and self.system.get_file_info(bucket).type == fs.FileType.NotFound:
                raise MeshmartError(f"There is no bucket {bucket}.")
        self._listing("", False)

    def uri(self, path: str) -> str:
        return f"{self.folder}/{path}"

    def _listing(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        with self._reaching():
            return self.system.get_file_info(fs.FileSelector(f"{self.root}/{path}", True, recursive))

    def folders(self, path: str) -> set[str]:
        """Those directly in a folder."""
        return {entry.base_name for entry in self._listing(path, False) if not entry.is_file}

    def delete_unused(self, path: str, since: datetime) -> None:
        """The folders in a folder in which nothing has changed since. Object storage has times only for files."""
        for folder in (entry for entry in self._listing(path, False) if not entry.is_file):
            inside = f"{path}/{folder.base_name}"
            entries = [folder] if folder.mtime else self._listing(inside, True)
            if (times := [utc(entry.mtime) for entry in entries if entry.mtime]) and max(times) < since:
                self.delete(inside)

    def parquet_files(self, path: str) -> list[fs.FileInfo]:
        found = (entry for entry in self._listing(path, True) if entry.is_file and entry.extension == "parquet")
        return [entry for entry in found if "/_temporary/" not in entry.path]

    def open(self, file: fs.FileInfo) -> pq.ParquetFile:
        return pq.ParquetFile(file.path, filesystem=self.system)

    def batches(
        self, path: str, schema: pa.Schema, folders: Mapping[str, str | None], by: str | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows in some of the folders under a path. Each folder stands for a value of the column `by`, as text."""
        # It brings in pandas.
        from pyarrow import dataset

        def holds(value: str | None) -> dataset.Expression:
            if not by:
                return dataset.scalar(True)
            column = dataset.field(by)
            return column.is_null() if value is None else column == pa.scalar(value).cast(schema.field(by).type)

        chosen = {file.path: one for file in self.parquet_files(path) if (one := self._folder_of(file)) in folders}
        # In nanoseconds, INT96 would reach only from 1677 to 2262.
        form = dataset.ParquetFileFormat(coerce_int96_timestamp_unit="us")
        partitions = [holds(folders[one]) for one in chosen.values()]
        with self._reaching():
            found = dataset.FileSystemDataset.from_paths(list(chosen), schema, form, self.system, partitions)
            yield from found.to_batches(batch_size=BATCH_ROWS, batch_readahead=1)

    def _folder_of(self, file: fs.FileInfo) -> str:
        return str(file.path.removeprefix(f"{self.root}/").rpartition("/")[0])

    def rows_by_folder(self, path: str) -> Counter[str]:
        rows = Counter[str]()
        for file in self.parquet_files(path):
            with self.open(file) as opened:
                rows[self._folder_of(file)] += opened.metadata.num_rows
        return rows

    def upload(self, file: Path, path: str) -> None:
        self.make(path)
        with self._reaching():
            fs.copy_files(
                str(file.resolve()),
                f"{self.root}/{path}/rows.parquet",
                source_filesystem=fs.LocalFileSystem(),
                destination_filesystem=self.system,
            )

    def make(self, path: str) -> None:
        with self._reaching():
            self.system.create_dir(f"{self.root}/{path}")

    def delete(self, path: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            self.system.delete_dir(f"{self.root}/{path}")

    def read_text(self, path: str) -> str | None:
        with (
            self._reaching(),
            suppress(FileNotFoundError),
            self.system.open_input_stream(f"{self.root}/{path}") as stream,
        ):
            return str(stream.read().decode())
        return None

    def write_text(self, path: str, text: str) -> None:
        self.make("")
        with self._reaching(), self.system.open_output_stream(f"{self.root}/{path}") as stream:
            stream.write(text.encode())
