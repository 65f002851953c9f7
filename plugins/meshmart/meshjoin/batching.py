"""Cuts and gathers record batches to a size."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import POOL, row_bytes


@dataclass(frozen=True)
class Size:
    """As many rows as cost at most `limit` bytes, but no fewer than `min_rows`."""

    limit: int
    min_rows: int
    copies: int = 1
    row_overhead: int = 0
    enough_rows: float = math.inf  # with this many, gathering more is not worth the copy

    @classmethod
    def exactly(cls, rows: int) -> "Size":
        return cls(0, rows)

    def cost(self, batch: pa.RecordBatch) -> int:
        return self.copies * batch.nbytes + self.row_overhead * batch.num_rows


def gather(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Join the pieces and empty the list, so that they can be freed."""
    batch = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces, POOL)
    pieces.clear()
    return batch


def rebatch(batches: Iterable[pa.RecordBatch], size: Size) -> Iterator[pa.RecordBatch]:
    """The same rows in the same order. An empty batch is passed on, after all the rows before it."""
    pieces: list[pa.RecordBatch] = []
    rows = spent = 0
    for batch in batches:
        if not batch.num_rows:
            if pieces:
                yield gather(pieces)
                rows = spent = 0
            yield batch
            continue
        while batch.num_rows:
            count, cost = _fit(batch, size, size.limit - spent, size.min_rows - rows)
            if count:
                pieces.append(batch.slice(0, count))
                rows, spent = rows + count, spent + cost
                batch = batch.slice(count)
            if batch.num_rows or rows >= size.enough_rows or (spent >= size.limit and rows >= size.min_rows):
                yield gather(pieces)
                rows = spent = 0
        del batch  # even an empty slice keeps its buffers alive while the next batch is made
    if pieces:
        yield gather(pieces)


def cut(batch: pa.RecordBatch, size: Size) -> Iterator[pa.RecordBatch]:
    """Like `rebatch` for one batch, and faster when it makes many small slices."""
    spent = np.zeros(batch.num_rows + 1, np.int64)
    np.cumsum(row_bytes(batch) * size.copies + size.row_overhead, out=spent[1:])
    start = 0
    while start < batch.num_rows:
        end = max(int(spent.searchsorted(spent[start] + size.limit, "right")) - 1, start + size.min_rows)
        yield batch.slice(start, end - start)
        start = end


def _fit(batch: pa.RecordBatch, size: Size, room: int, wanted: int) -> tuple[int, int]:
    """How many leading rows fit the room, at least those wanted, and what they cost."""
    count, cost = batch.num_rows, size.cost(batch)
    wanted = max(wanted, 0)
    while cost > room and count > wanted:
        # Rows differ in width, so the estimate is checked; aiming a little low makes one try enough.
        count = max(count * room * 63 // (cost * 64), wanted)
        cost = size.cost(batch.slice(0, count)) if count else 0
    return count, cost
