"""A master that stays in its file, in any order. Only its keys are copied and sorted."""

from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import take, to_arrow, widest_row
from meshmart.meshjoin.arrow_file import ArrowFile
from meshmart.meshjoin.budget import MIN_PARTITION_ROWS, Budget
from meshmart.meshjoin.master import Master
from meshmart.meshjoin.master_copy import MasterCopy
from meshmart.meshjoin.stats import Ledger


class MasterFile:
    """Its partitions are the file's batches, or slices of those that are too large."""

    def __init__(self, master: Master, file: ArrowFile, folder: Path, budget: Budget, ledger: Ledger) -> None:
        self.master, self._file = master, file
        self._taken = [file.schema.get_field_index(column) for column in master.take.values()]
        self.widest_row = 0
        self._first_rows = array("q", [0])
        # Of each partition's batch: the number of its first row, and the bytes at which it starts and ends.
        self._batch_rows, self._starts, self._ends = array("q"), array("q"), array("q")
        number = max(master.key_columns, key=len) + "_row"
        schema = pa.schema([*map(file.schema.field, master.key_columns), (number, pa.int64())])
        rows = pa.RecordBatchReader.from_batches(schema, self._numbered(file, schema, budget))
        self.keys = MasterCopy(replace(master, rows=rows, take={number: number}), folder, budget, ledger)
        """For each key and version, the number of its row."""
        ledger.hold(self, self.directory_bytes - self.keys.directory_bytes)

    @property
    def rows(self) -> int:
        return self._first_rows[-1]

    @property
    def first_rows(self) -> np.ndarray:
        """The number of each partition's first row, and then the number of rows."""
        return np.frombuffer(self._first_rows, np.int64)

    @property
    def directory_bytes(self) -> int:
        return 32 * len(self._first_rows) + self.keys.directory_bytes

    def fetch(self, partition: int, numbers: np.ndarray) -> pa.RecordBatch:
        """The taken columns of some rows of one partition."""
        rows = self._file.batch(self._starts[partition], self._ends[partition]).select(self._taken)
        return take(rows, numbers - self._batch_rows[partition])

    def close(self) -> None:
        self.keys.close()

    def _numbered(self, file: ArrowFile, schema: pa.Schema, budget: Budget) -> Iterator[pa.RecordBatch]:
        """Reads the keys, and on the way notes where the partitions lie."""
        for start, end, count in file.places():
            fitting = count * budget.partition_bytes // (end - start)
            step, first = budget.partition_rows or max(fitting, MIN_PARTITION_ROWS), self.rows
            for skipped in range(0, count, step):
                # Mapped anew, so that the pages of a large batch are let go slice by slice.
                rows = file.batch(start, end).slice(skipped, step)
                self.widest_row = max(self.widest_row, widest_row(rows.select(self._taken)))
                positions = np.arange(rows.num_rows)
                keys = take(rows.select(self.master.key_columns), positions)
                numbers = to_arrow(positions + self.rows)
                self._first_rows.append(self.rows + rows.num_rows)
                self._batch_rows.append(first)
                self._starts.append(start)
                self._ends.append(end)
                del rows
                yield pa.RecordBatch.from_arrays([*keys.columns, numbers], schema=schema)
