"""Looks stream rows up in one partition of a master."""

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import is_valid, take, to_arrow, view
from meshmart.meshjoin.keys import hash_is_exact, hash_keys, same_keys
from meshmart.meshjoin.master_copy import MasterCopy, Partition
from meshmart.meshjoin.order import LATEST, Places


class Probe:
    """The lookup of one stream's rows in one master."""

    def __init__(self, copy: MasterCopy, stream: pa.Schema, at: str | None) -> None:
        self._copy = copy
        self._at = None if copy.master.valid_from is None else at
        self._exact = hash_is_exact([copy.schema.field(name).type for name in copy.key])
        self.columns = list(dict.fromkeys([*copy.master.by, *filter(None, [self._at])]))
        """Those of the stream that decide the match."""
        self.schema = pa.schema([*stream, *copy.master.added_fields()])

    def places(self, rows: pa.RecordBatch) -> Places:
        hashes = hash_keys(self._keys(rows), self._copy.seed)
        if self._at is None:
            return Places(hashes, None)
        column = rows.column(self._at)
        times = view(column, np.int64)
        return Places(hashes, np.where(is_valid(column), times, LATEST) if column.null_count else times)

    def join(self, rows: pa.RecordBatch, wanted: Places, partition: Partition) -> pa.RecordBatch:
        """The rows with the master's columns added. A row that this partition does not match is unmatched."""
        stored = partition.rows
        if stored.num_rows:
            positions, matched, assumed = self.find(rows, wanted, partition)
            taken = take(stored.select(self._copy.taken), positions, None if matched.all() else matched).columns
        else:
            matched = assumed = np.zeros(rows.num_rows, np.bool_)
            taken = [pa.nulls(rows.num_rows, stored.column(name).type) for name in self._copy.taken]
        columns = [*rows.columns, *taken, to_arrow(matched), to_arrow(assumed)]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def find(
        self, rows: pa.RecordBatch, wanted: Places, partition: Partition
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row, its position in the partition, whether it matches there, and whether that is assumed."""
        stored = partition.places
        positions = stored.last_through(wanted)
        if stored.times is None:
            too_early = np.zeros(rows.num_rows, np.bool_)
        else:
            # With no version at or before its time, a row's place is just before its key's first version.
            too_early = (positions < 0) | (stored.hashes[positions] != wanted.hashes)
            positions += too_early
        # Any row will do for a place off either end: its key will differ.
        positions = np.minimum(np.maximum(positions, 0), len(stored.hashes) - 1)
        keys = self._keys(rows)
        if self._exact:
            matched = (stored.hashes[positions] == wanted.hashes) & is_valid(keys[0])
        else:
            matched = same_keys(keys, [take(partition.rows.column(name), positions) for name in self._copy.key])
        return positions, matched, matched & too_early

    def _keys(self, rows: pa.RecordBatch) -> list[pa.Array]:
        return [rows.column(name) for name in self._copy.master.by]
