"""The stream rows that wait for the scan: a queue of batches, and a hash table over their rows."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import row_bytes, take
from meshmart.meshjoin.batching import gather
from meshmart.meshjoin.master_copy import MasterCopy
from meshmart.meshjoin.order import Places

STEPS_PER_CYCLE = 8
# The hash and the bucket number that are kept beside each row.
WAITING_ROW_BYTES = 12


@dataclass(frozen=True)
class Entry:
    """The rows of one batch that wait for one step, in bucket order."""

    rows: pa.RecordBatch
    hashes: np.ndarray
    buckets: np.ndarray
    nbytes: int
    widest_row: int


class WaitingRows:
    """The table has a bucket for each partition, covering the same range of hashes.

    A batch is stored as one entry for each step of the cycle. Its memory thus comes free step by step and not
    all at its retirement, which lets nearly twice as many rows share a cycle.
    """

    def __init__(self, copy: MasterCopy) -> None:
        self._route = copy.route
        partitions = copy.partitions
        self.steps = min(STEPS_PER_CYCLE, partitions)
        self._first_buckets = [step * partitions // self.steps for step in range(self.steps + 1)]
        self._queue: deque[dict[int, Entry]] = deque()
        self.rows = 0
        self.nbytes = 0

    def partitions_of(self, step: int) -> range:
        return range(self._first_buckets[step], self._first_buckets[step + 1])

    def admit(self, rows: pa.RecordBatch, places: Places) -> None:
        # Searches are faster in hash order, here and in the probe. It leaves little for the second sort to do.
        order = places.rough_sorting()
        buckets = self._route(places.take(order)).astype(np.int32)
        if (buckets[1:] < buckets[:-1]).any():
            by_bucket = buckets.argsort(kind="stable")
            order, buckets = order[by_bucket], buckets[by_bucket]
        widest = int(row_bytes(rows).max())
        batch = {}
        for step, (start, end) in enumerate(pairwise(buckets.searchsorted(self._first_buckets).tolist())):
            if start < end:
                chosen = order[start:end]
                piece = take(rows, chosen)
                size = piece.get_total_buffer_size() + WAITING_ROW_BYTES * len(chosen)
                batch[step] = Entry(piece, places.hashes[chosen], buckets[start:end].copy(), size, widest)
                self.nbytes += size
        self.rows += rows.num_rows
        self._queue.append(batch)

    def entries(self, step: int) -> list[Entry]:
        return [batch[step] for batch in self._queue if step in batch]

    def retire(self, step: int) -> None:
        """Drop the rows that this step has answered, and the oldest batches once they have none left."""
        for batch in self._queue:
            if entry := batch.pop(step, None):
                self.rows -= entry.rows.num_rows
                self.nbytes -= entry.nbytes
        while self._queue and not self._queue[0]:
            self._queue.popleft()


class Buckets:
    """The buckets of one step, by partition."""

    def __init__(self, entries: list[Entry], partitions: range) -> None:
        self._entries = entries
        self._first = partitions.start
        edges = np.arange(partitions.start, partitions.stop + 1, dtype=np.int32)
        self._bounds = np.empty((len(edges), len(entries)), np.int32)
        for number, entry in enumerate(entries):
            self._bounds[:, number] = entry.buckets.searchsorted(edges)

    def occupied(self) -> list[int]:
        return (np.flatnonzero((self._bounds[1:] > self._bounds[:-1]).any(axis=1)) + self._first).tolist()

    def rows_for(self, partition: int, most: int) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """A bucket's rows and their hashes, `most` at a time: under skew one bucket holds most of the queue."""
        starts, ends = self._bounds[partition - self._first : partition - self._first + 2].tolist()
        pieces: list[pa.RecordBatch] = []
        hashes: list[np.ndarray] = []
        room = most
        for entry, start, end in zip(self._entries, starts, ends, strict=True):
            while start < end:
                count = min(end - start, room)
                pieces.append(entry.rows.slice(start, count))
                hashes.append(entry.hashes[start : start + count])
                start, room = start + count, room - count
                if not room:
                    yield gather(pieces), np.concatenate(hashes)
                    hashes, room = [], most
        if pieces:
            yield gather(pieces), np.concatenate(hashes)
