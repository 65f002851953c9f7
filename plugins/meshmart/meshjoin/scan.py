"""The cyclic scan of one master, shared by all the rows that wait for it."""

from collections.abc import Iterable, Iterator
from itertools import cycle

import pyarrow as pa

from meshmart.meshjoin.batching import rebatch
from meshmart.meshjoin.budget import MIN_BATCH_ROWS, SCRATCH_ROW_BYTES, Budget
from meshmart.meshjoin.master_copy import MasterCopy
from meshmart.meshjoin.probe import Probe
from meshmart.meshjoin.stats import Ledger, Stats
from meshmart.meshjoin.waiting import WaitingRows


class CyclicScan:
    """One stream's pass through one master that is not held whole."""

    def __init__(
        self, copy: MasterCopy, probe: Probe, budget: Budget, capacity: int, ledger: Ledger, stats: Stats, skips: bool
    ) -> None:
        self._copy, self._probe, self._budget, self._ledger, self._stats = copy, probe, budget, ledger, stats
        self._capacity = capacity
        self._skips = skips
        self._waiting = WaitingRows(copy, probe)
        self._steps = cycle(range(self._waiting.steps))

    def join(self, stream: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """An empty batch drains the queue and is passed on, so that the masters after this one drain too."""
        size = self._budget.batch(SCRATCH_ROW_BYTES)
        try:
            for rows in rebatch(stream, size):
                self._ledger.hold((self, "arriving"), cost := size.cost(rows))
                if not rows.num_rows:
                    yield from self._drain()
                    yield rows
                    continue
                while not self._has_room_for(cost):
                    yield from self._step()
                self._waiting.admit(rows)
                self._ledger.hold((self, "waiting"), self._waiting.nbytes)
            yield from self._drain()
        finally:
            self._ledger.release(*((self, part) for part in ("arriving", "waiting", "partition", "leaving")))

    def _has_room_for(self, cost: int) -> bool:
        if self._waiting.rows < self._budget.min_waiting_rows:
            return True
        return self._waiting.nbytes + cost <= self._capacity

    def _drain(self) -> Iterator[pa.RecordBatch]:
        while self._waiting.rows:
            yield from self._step()

    def _step(self) -> Iterator[pa.RecordBatch]:
        """Scan the next stretch of the cycle, and hand on every row that waited for it."""
        step = next(self._steps)
        partitions, due = self._waiting.partitions_of(step), self._waiting.retire(step)
        needed = list(due.spans if due else ()) if self._skips else partitions
        self._stats.partitions_skipped += len(partitions) - len(needed)
        row_bytes = self._waiting.widest_row + self._copy.widest_row + SCRATCH_ROW_BYTES
        most = max(self._budget.batch_bytes // row_bytes, MIN_BATCH_ROWS)
        for number in needed:
            # The classic scan reads a partition whole, whoever waits for it.
            partition = self._copy.map(number) if self._skips else self._copy.read(number)
            self._stats.partitions_read += 1
            self._ledger.hold((self, "partition"), self._copy.partition_bytes(number))
            for rows, places in due.rows_for(number, most) if due else ():
                self._ledger.hold((self, "leaving"), rows.num_rows * row_bytes)
                yield self._probe.join(rows, places, partition)
            del partition  # or two would be in memory during the next read
        self._ledger.hold((self, "waiting"), self._waiting.nbytes)
