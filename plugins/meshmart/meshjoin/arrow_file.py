"""A master's rows in an Arrow file, which can be scanned where it lies."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import pyarrow as pa

from meshmart.meshjoin.batching import Size, rebatch
from meshmart.meshjoin.budget import MAX_PARTITION_BYTES, MIN_PARTITION_ROWS

# Room in a partition for a batch's header and padding.
_METADATA_BYTES = 16 << 10


def mapped(path: Path, start: int, end: int) -> pa.Buffer:
    """Only the pages that are used are fetched, and they are let go with the buffer."""
    lead = start % mmap.ALLOCATIONGRANULARITY
    with path.open("rb", buffering=0) as file:
        pages = mmap.mmap(file.fileno(), lead + end - start, access=mmap.ACCESS_READ, offset=start - lead)
    return pa.py_buffer(pages).slice(lead)


class ArrowFile:
    """A file in Arrow's streaming format, without compression or dictionaries. It must not change while in use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with pa.OSFile(str(path)) as file:
            self.schema: pa.Schema = pa.ipc.read_schema(pa.ipc.read_message(file))
            self._first_byte, self.nbytes = file.tell(), file.size()

    @classmethod
    def written(cls, path: Path, rows: pa.RecordBatchReader) -> Self:
        """In batches of the size that is scanned fastest."""
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, rows.schema) as writer:
            for batch in rebatch(filter(len, rows), Size(MAX_PARTITION_BYTES - _METADATA_BYTES, MIN_PARTITION_ROWS)):
                writer.write_batch(batch)
        return cls(path)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return (self.batch(start, end) for start, end, _ in self.places())

    def places(self) -> Iterator[tuple[int, int, int]]:
        """For each batch, the bytes at which it starts and ends, and the number of its rows."""
        start = self._first_byte
        while start < self.nbytes:
            rest = pa.BufferReader(mapped(self._path, start, self.nbytes))
            try:
                message = pa.ipc.read_message(rest)
            except EOFError:
                return
            if message.type != "record batch":
                raise ValueError(f"{self._path} has a {message.type}, so give the master a reader of it instead")
            end, rows = start + rest.tell(), pa.ipc.read_record_batch(message, self.schema).num_rows
            del rest, message  # or their pages would stay
            yield start, end, rows
            start = end

    def batch(self, start: int, end: int) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(mapped(self._path, start, end), self.schema)
