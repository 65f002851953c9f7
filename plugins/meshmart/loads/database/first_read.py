"""Cuts a table into ranges and takes their digests while it is first read, which costs the source nothing."""

import hashlib
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from meshmart.loads.database.ranges import Range
from meshmart.meshjoin.arrays import view
from meshmart.sources.base import Piece
from meshmart.sources.digests import RowText, digest_from

_MOST_BATCH_BYTES = 2**28


class Cutter:
    """`column` holds integers. The source's digest of a range can equal ours only if it has the rows that were read."""

    def __init__(self, column: str, range_rows: int, stamp: datetime) -> None:
        self._column, self._range_rows, self._stamp = column, range_rows, stamp
        self.ranges: list[Range] = []
        """Empty unless all rows have passed, in the order of the column."""

    def passing(self, read: Piece) -> Iterator[pa.RecordBatch]:
        self.ranges, self._closed = [], list[Range]()
        self._last: int | None = None
        self._open(None)
        is_usable = True
        for batch in read():
            is_usable = is_usable and (not batch.num_rows or self._take(batch))
            yield batch
        if is_usable and self._rows:
            self.ranges = [*self._closed, self._range()]

    def _open(self, low: str | None) -> None:
        self._low, self._rows, self._hash = low, 0, hashlib.sha256()

    def _range(self) -> Range:
        return Range(self._low, self._rows, digest_from(self._hash.hexdigest()), self._stamp)

    def _rising(self, batch: pa.RecordBatch) -> NDArray[np.int64] | None:
        try:
            values = view(batch[self._column].cast(pa.int64()), np.int64)
        except pa.ArrowInvalid:
            return None
        is_rising = (self._last is None or self._last <= values[0]) and (values[:-1] <= values[1:]).all()
        return values if is_rising else None

    def _take(self, batch: pa.RecordBatch) -> bool:
        if batch.nbytes > _MOST_BATCH_BYTES or (values := self._rising(batch)) is None:
            return False
        text, start = RowText(batch), 0
        while start < len(values):
            if self._rows >= self._range_rows and values[start] != self._last:
                self._closed.append(self._range())
                self._open(str(values[start]))
            wanted = min(start + max(1, self._range_rows - self._rows), len(values))
            # The rows of one value stay in one range.
            self._last = int(values[wanted - 1])
            end = int(np.searchsorted(values, self._last, side="right"))
            self._hash.update(b"," if self._rows else b"")
            self._hash.update(text.between(start, end)[:-1])
            self._rows, start = self._rows + end - start, end
        return True
