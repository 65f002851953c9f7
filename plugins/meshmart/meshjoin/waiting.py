"""The stream rows that wait for the scan, in a hash table whose buckets are stretches of the cycle."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import take, widest_row
from meshmart.meshjoin.batching import gather
from meshmart.meshjoin.budget import SCRATCH_ROW_BYTES
from meshmart.meshjoin.master_copy import MasterCopy
from meshmart.meshjoin.order import Places
from meshmart.meshjoin.probe import Probe

STEPS_PER_CYCLE = 16


class WaitingRows:
    """A queue for each step of the cycle.

    A batch's memory thus comes free step by step and not all at its retirement, which lets nearly twice as many rows
    share a cycle. Hashes are not kept: computing them again costs less than the room that they would take.
    """

    def __init__(self, copy: MasterCopy, probe: Probe) -> None:
        self._copy, self._probe = copy, probe
        self.steps = min(STEPS_PER_CYCLE, copy.partitions)
        self._first_partitions = [step * copy.partitions // self.steps for step in range(self.steps + 1)]
        self._starts = copy.directory.take(np.array(self._first_partitions[:-1])).indexed()
        self._queues: list[list[pa.RecordBatch]] = [[] for _ in range(self.steps)]
        self._rows, self._bytes = [0] * self.steps, [0] * self.steps
        self.widest_row = 0

    @property
    def rows(self) -> int:
        return sum(self._rows)

    @property
    def nbytes(self) -> int:
        """With room to gather and sort the longest queue."""
        working = (size + SCRATCH_ROW_BYTES * rows for size, rows in zip(self._bytes, self._rows, strict=True))
        return sum(self._bytes) + max(working)

    def partitions_of(self, step: int) -> range:
        return range(self._first_partitions[step], self._first_partitions[step + 1])

    def admit(self, rows: pa.RecordBatch) -> None:
        steps = self._starts.stretch_of(self._probe.places(rows)).astype(np.uint8)
        order = steps.argsort(kind="stable")
        bounds = steps[order].searchsorted(np.arange(self.steps + 1, dtype=np.uint8))
        self.widest_row = max(self.widest_row, widest_row(rows))
        for step, (start, end) in enumerate(pairwise(bounds.tolist())):
            if start < end:
                piece = take(rows, order[start:end])
                self._queues[step].append(piece)
                self._rows[step] += end - start
                self._bytes[step] += piece.get_total_buffer_size()

    def retire(self, step: int) -> "Due | None":
        """Take out the rows that wait for this step, if there are any."""
        if not self._rows[step]:
            return None
        self._rows[step] = self._bytes[step] = 0
        rows = gather(self._queues[step])
        return Due(rows, self._probe.places(rows), self._copy.directory)


class Due:
    """The rows of one step, by partition. They go in hash order, so that the probe moves through memory one way."""

    def __init__(self, rows: pa.RecordBatch, places: Places, directory: Places) -> None:
        order = places.rough_sorting()
        places = places.take(order)
        numbers = directory.stretch_of(places)
        # The rough order ignores time, and a key's history may span partitions.
        if (numbers[1:] < numbers[:-1]).any():
            by_partition = numbers.argsort(kind="stable")
            order, places, numbers = order[by_partition], places.take(by_partition), numbers[by_partition]
        self._rows, self._order, self._places = rows, order, places
        starts = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist()]
        self.spans = dict(zip(numbers[starts].tolist(), pairwise([*starts, len(order)]), strict=True))

    def rows_for(self, partition: int, most: int) -> Iterator[tuple[pa.RecordBatch, Places]]:
        """A partition's rows and their places, `most` at a time: under skew one partition has most of the queue."""
        first, end = self.spans.get(partition, (0, 0))
        for start in range(first, end, most):
            part = slice(start, min(start + most, end))
            yield take(self._rows, self._order[part]), self._places.take(part)
