"""The order of a master's copy: by the key's hash, then by the version's start."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import view

HASH = "hash"
START = "start"
EARLIEST = np.iinfo(np.int64).min
LATEST = np.iinfo(np.int64).max


class Places(NamedTuple):
    """Where rows stand in that order. A master without versions has no times."""

    hashes: np.ndarray
    times: np.ndarray | None

    @classmethod
    def of(cls, rows: pa.RecordBatch) -> "Places":
        versioned = rows.schema.get_field_index(START) >= 0
        return cls(view(rows.column(HASH), np.uint64), view(rows.column(START), np.int64) if versioned else None)

    def at(self, row: int) -> tuple[int, int]:
        return int(self.hashes[row]), 0 if self.times is None else int(self.times[row])

    def sorting(self) -> np.ndarray:
        """The row numbers in order."""
        packed, low_bits = self._sorted_by_high_bits()
        tied = np.zeros(len(packed) + 1, np.bool_)
        tied[1:-1] = (packed[1:] ^ packed[:-1]) <= low_bits
        packed &= low_bits
        order = packed.view(np.int64)
        unsettled = np.flatnonzero(tied[1:] | tied[:-1])
        rows = order[unsettled]
        keys = (self.hashes[rows],) if self.times is None else (self.times[rows], self.hashes[rows])
        order[unsettled] = rows[np.lexsort(keys)]
        return order

    def rough_sorting(self) -> np.ndarray:
        """The row numbers in the order of their hashes' high bits."""
        packed, low_bits = self._sorted_by_high_bits()
        packed &= low_bits
        return packed.view(np.int64)

    def take(self, rows: np.ndarray) -> "Places":
        return Places(self.hashes[rows], None if self.times is None else self.times[rows])

    def count_through(self, place: tuple[int, int]) -> int:
        """How many of these sorted rows stand at or before one place."""
        hashed = np.uint64(place[0])
        end = int(self.hashes.searchsorted(hashed, "right"))
        if self.times is None:
            return end
        start = int(self.hashes.searchsorted(hashed, "left"))
        return start + int(self.times[start:end].searchsorted(place[1], "right"))

    def last_through(self, wanted: "Places") -> np.ndarray:
        """For each wanted place, the last of these sorted rows at or before it, or -1."""
        ends = self.hashes.searchsorted(wanted.hashes, "right")
        if self.times is not None and wanted.times is not None:
            # Most rows want their key's newest version; only the others search through its history.
            last = np.maximum(ends - 1, 0)
            rows = np.flatnonzero((self.hashes[last] == wanted.hashes) & (self.times[last] > wanted.times))
            low, high, times = self.hashes.searchsorted(wanted.hashes[rows], "left"), last[rows], wanted.times[rows]
            while (low < high).any():
                middle = (low + high) >> 1
                begun = self.times[middle] <= times
                low, high = np.where(begun, middle + 1, low), np.where(begun, high, middle)
            ends[rows] = low
        ends -= 1
        return ends

    def _sorted_by_high_bits(self) -> tuple[np.ndarray, np.uint64]:
        """NumPy sorts values several times faster than it sorts positions, so the row number rides in the low bits."""
        low_bits = np.uint64((1 << len(self.hashes).bit_length()) - 1)
        packed = self.hashes & ~low_bits
        packed |= np.arange(len(packed), dtype=np.uint64)
        packed.sort()
        return packed, low_bits
