"""The order of a master's copy: by the key's hash, then by the version's start."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import view

HASH = "hash"
START = "start"
EARLIEST = np.iinfo(np.int64).min
LATEST = np.iinfo(np.int64).max
MIN_SLOT_BITS = 8
# An index has up to four slots a row.
INDEX_ROW_BYTES = 16


class Places(NamedTuple):
    """Where rows stand in that order. A master without versions has no times."""

    hashes: np.ndarray
    times: np.ndarray | None
    slots: np.ndarray | None = None  # see `indexed`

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

    def indexed(self) -> "Places":
        """These sorted rows, with a table of where each value of the hash's high bits ends. It spares most searches."""
        bits = max(len(self.hashes).bit_length() + 1, MIN_SLOT_BITS)
        slots = np.zeros(1 << bits, np.int32)
        np.add.at(slots, (self.hashes >> (64 - bits)).view(np.int64), np.int32(1))
        return self._replace(slots=np.cumsum(slots, out=slots))

    def take(self, rows: np.ndarray | slice) -> "Places":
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
        ends = self._ends(wanted.hashes)
        if self.times is not None and wanted.times is not None:
            # Most rows want their key's newest version; only the others search through its history.
            last = np.maximum(ends - 1, 0)
            rows = np.flatnonzero((self.hashes[last] == wanted.hashes) & (self.times[last] > wanted.times))
            hashes, times, high = wanted.hashes[rows], wanted.times[rows], last[rows]
            low = np.where(hashes > 0, self._ends(hashes - 1), 0)
            while (low < high).any():
                middle = (low + high) >> 1
                begun = self.times[middle] <= times
                low, high = np.where(begun, middle + 1, low), np.where(begun, high, middle)
            ends[rows] = low
        ends -= 1
        return ends

    def stretch_of(self, wanted: "Places") -> np.ndarray:
        """Which stretch each wanted place falls in, where these sorted rows are the stretches' first."""
        numbers = self.last_through(wanted)
        return np.maximum(numbers, 0, out=numbers)

    def _ends(self, hashes: np.ndarray) -> np.ndarray:
        """How many of these sorted rows have a hash up to each one given."""
        if self.slots is None:
            return self.hashes.searchsorted(hashes, "right")
        shift = 65 - len(self.slots).bit_length()
        ends = self.slots.take((hashes >> shift).view(np.int64)).astype(np.int64)
        overshot = np.flatnonzero(self.hashes.take(ends - 1) > hashes)
        ends[overshot] = self.hashes.searchsorted(hashes[overshot], "right")
        return ends

    def _sorted_by_high_bits(self) -> tuple[np.ndarray, np.uint64]:
        """NumPy sorts values several times faster than it sorts positions, so the row number rides in the low bits."""
        low_bits = np.uint64((1 << len(self.hashes).bit_length()) - 1)
        packed = self.hashes & ~low_bits
        packed |= np.arange(len(packed), dtype=np.uint64)
        packed.sort()
        return packed, low_bits
