"""The rows of the MESHJOIN benchmark, and the digest by which the methods' answers are compared.

The master has 120-byte rows in no key order; a stream has 20-byte rows with Zipf-distributed keys.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

MASTER_ROW_BYTES = 120
NAME_BYTES = 100
# About 2 MB, as in the files that a fact's build writes.
MASTER_BATCH_ROWS = 16_384
DIGEST_ROWS = 1024
_NUMBERS = ("product_id", "quantity", "price")
_WEIGHTS = np.random.default_rng(1).integers(0, 2**64, NAME_BYTES // 4 + len(_NUMBERS), np.uint64) | 1


@dataclass(frozen=True)
class Digest:
    """Depends on every byte of every joined row, and not on the rows' order."""

    rows: int = 0
    total: int = 0

    def plus(self, batch: pa.RecordBatch) -> "Digest":
        total = self.total
        # In small pieces, so that checking adds little to the memory being measured.
        for start in range(0, batch.num_rows, DIGEST_ROWS):
            rows = batch.slice(start, DIGEST_ROWS)
            names = rows["name"]
            offsets = np.frombuffer(names.buffers()[1], np.int32, len(names) + 1, 4 * names.offset)
            letters = np.frombuffer(names.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]
            numbers = [np.from_dlpack(rows[name]).astype(np.uint64) for name in _NUMBERS]
            values = np.column_stack([letters.view(np.uint32).reshape(len(names), -1), *numbers]) @ _WEIGHTS
            total += int(values @ (2 * np.from_dlpack(rows["line"]).astype(np.uint64) + 1))
        return Digest(self.rows + batch.num_rows, total % 2**64)

    @classmethod
    def of(cls, batches: Iterable[pa.RecordBatch]) -> "Digest":
        digest = cls()
        for batch in batches:
            digest = digest.plus(batch)
        return digest


@dataclass(frozen=True)
class Data:
    folder: Path
    master_rows: int
    stream_rows: int

    def budget(self, percent: float) -> int:
        return int(self.master_rows * MASTER_ROW_BYTES * percent / 100)

    def generate(self, skews: Iterable[float]) -> None:
        chance = np.random.default_rng(0)
        self._write("master", self._new_master(chance))
        for skew in skews:
            self._write(f"stream-{skew}", self._new_stream(chance, skew))

    def master(self) -> pa.RecordBatchReader:
        return self._read("master")

    def stream(self, skew: float, rows: int | None = None) -> pa.RecordBatchReader:
        """The whole stream, or its first rows."""
        whole = self._read(f"stream-{skew}")

        def head(left: int) -> Iterator[pa.RecordBatch]:
            for batch in whole:
                yield batch.slice(0, left)
                if (left := left - batch.num_rows) <= 0:
                    return

        return whole if rows is None else pa.RecordBatchReader.from_batches(whole.schema, head(rows))

    def _new_master(self, chance: np.random.Generator) -> Iterator[pa.RecordBatch]:
        for ids in np.array_split(chance.permutation(self.master_rows), self.master_rows // MASTER_BATCH_ROWS + 1):
            letters = chance.integers(ord("a"), ord("z") + 1, (len(ids), NAME_BYTES), np.uint8)
            names = pa.array(letters.view(f"S{NAME_BYTES}").ravel()).cast(pa.string())
            yield pa.record_batch({"id": ids, "price": ids % 9973, "name": names})

    def _new_stream(self, chance: np.random.Generator, skew: float) -> Iterator[pa.RecordBatch]:
        weights = np.arange(1.0, self.master_rows + 1) ** -skew
        keys = chance.choice(chance.permutation(self.master_rows), self.stream_rows, p=weights / weights.sum())
        for lines in np.array_split(np.arange(self.stream_rows), self.stream_rows // 10_000 + 1):
            quantity = chance.integers(1, 10, len(lines), np.int32)
            yield pa.record_batch({"line": lines, "product_id": keys[lines], "quantity": quantity})

    def _write(self, name: str, batches: Iterator[pa.RecordBatch]) -> None:
        first = next(batches)
        with pa.ipc.new_stream(str(self.folder / name), first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)

    def _read(self, name: str) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(pa.OSFile(str(self.folder / name), memory_pool=pa.system_memory_pool()))
