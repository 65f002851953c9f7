"""The cyclic scan of a master that stays in its file."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import POOL, narrowest_row, take, to_arrow, view, widest_row
from meshmart.meshjoin.batching import gather, rebatch
from meshmart.meshjoin.budget import MIN_BATCH_ROWS, SCRATCH_ROW_BYTES, Budget
from meshmart.meshjoin.master_file import MasterFile
from meshmart.meshjoin.probe import Probe
from meshmart.meshjoin.stats import Ledger, Stats

# A ticket is one word for a waiting row: its place in the window in the low bits, and above them what it waits for.
# That is first its hash. Then it is the number of its master row, followed by a bit that says `assumed`.
# A window of at most 1 GiB has at most 2**27 tickets.
_ROW_BITS = 28
_ROW = (1 << _ROW_BITS) - 1
_ASSUMED = 1 << _ROW_BITS
_NUMBER_SHIFT = _ROW_BITS + 1


class FileScan:
    """A window of stream rows shares each cycle: over the sorted keys, to learn its master rows, then over the file."""

    def __init__(
        self, file: MasterFile, probe: Probe, budget: Budget, capacity: int, ledger: Ledger, stats: Stats
    ) -> None:
        self._file, self._probe, self._budget, self._ledger, self._stats = file, probe, budget, ledger, stats
        # The system may map a file in pieces as large as a partition, so its neighbours' pages come in too.
        self._capacity = capacity - budget.partition_bytes

    def join(self, stream: Iterable[pa.RecordBatch], given: pa.Schema) -> Iterator[pa.RecordBatch]:
        """An empty batch ends the window and is passed on, so that the masters after this one drain too."""
        schema = pa.schema([*given, *self._file.master.added_fields()])
        size = self._budget.window(self._capacity, narrowest_row(given))
        try:
            for window in rebatch(stream, size):
                if not window.num_rows:
                    yield window
                    continue
                self._ledger.hold((self, "waiting"), size.cost(window))
                self._ledger.hold((self, "working"), self._budget.partition_bytes + self._budget.batch_bytes)
                yield from self._cycle(window, schema)
                del window  # or it would live on while the next one is gathered
        finally:
            self._ledger.release((self, "waiting"), (self, "working"))

    def _cycle(self, window: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        tickets = self._tickets(window.select(self._probe.columns))
        bounds = tickets.searchsorted(self._file.first_rows.view(np.uint64) << _NUMBER_SHIFT)
        read = int(np.count_nonzero(np.diff(bounds)))
        self._stats.partitions_read += read
        self._stats.partitions_skipped += len(bounds) - 1 - read
        widest = max(widest_row(window[part]) for part in self._parts(0, len(tickets), SCRATCH_ROW_BYTES))
        # The rows that match nothing come last.
        matched, row_size = int(bounds[-1]), widest + 2 * self._file.widest_row + SCRATCH_ROW_BYTES
        for part in self._parts(0, matched, row_size) + self._parts(matched, len(tickets), row_size):
            leaving, is_matched = tickets[part].view(np.int64), part.start < matched
            taken = self._fetch(leaving, bounds - part.start) if is_matched else self._nulls(len(leaving))
            flags = to_arrow(np.full(len(leaving), is_matched)), to_arrow((leaving & _ASSUMED) != 0)
            yield pa.RecordBatch.from_arrays([*take(window, leaving & _ROW).columns, *taken, *flags], schema=schema)

    def _tickets(self, keys: pa.RecordBatch) -> np.ndarray:
        """With the numbers of their master rows, in the order of the file."""
        tickets = np.arange(keys.num_rows, dtype=np.uint64)
        if not self._file.keys.rows:
            return tickets | self._file.rows << _NUMBER_SHIFT
        parts = self._parts(0, len(tickets), keys.nbytes // len(tickets) + 2 * SCRATCH_ROW_BYTES)
        for part in parts:
            tickets[part] |= self._probe.places(keys[part]).hashes & ~np.uint64(_ROW)
        tickets.sort()
        for part in parts:
            self._note_rows(keys, tickets[part])
        tickets.sort()
        return tickets

    def _note_rows(self, keys: pa.RecordBatch, tickets: np.ndarray) -> None:
        """Replaces each ticket's hash with the number of its master row, or with one past the last."""
        copy = self._file.keys
        tickets &= _ROW
        rows = take(keys, tickets)
        places = self._probe.places(rows)
        partitions = copy.directory.stretch_of(places)
        # The tickets' order ignores time, and a key's history may span partitions.
        if (partitions[1:] < partitions[:-1]).any():
            order = partitions.argsort(kind="stable")
            tickets[:] = tickets[order]
            rows, places, partitions = take(rows, order), places.take(order), partitions[order]
        starts = (np.flatnonzero(partitions[1:] != partitions[:-1]) + 1).tolist()
        for part in starmap(slice, pairwise([0, *starts, len(tickets)])):
            partition = copy.map(int(partitions[part.start]))
            positions, matched, assumed = self._probe.find(rows[part], places.take(part), partition)
            numbers = view(partition.rows.column(copy.taken[0]), np.uint64).take(positions)
            numbers[~matched] = self._file.rows
            tickets[part] |= (numbers << 1 | assumed) << _ROW_BITS
            del partition  # or two would be in memory at once

    def _fetch(self, tickets: np.ndarray, bounds: np.ndarray) -> list[pa.Array]:
        """What the tickets' rows take. The bounds say at which ticket each partition begins."""
        if not self._file.master.take:
            return []
        numbers, bounds = tickets >> _NUMBER_SHIFT, bounds.clip(0, len(tickets))
        needed = np.flatnonzero(np.diff(bounds)).tolist()
        return list(gather([self._file.fetch(one, numbers[bounds[one] : bounds[one + 1]]) for one in needed]).columns)

    def _nulls(self, count: int) -> list[pa.Array]:
        master = self._file.master
        return [pa.nulls(count, master.rows.schema.field(column).type, POOL) for column in master.take.values()]

    def _parts(self, first: int, end: int, row_size: int) -> list[slice]:
        most = max(self._budget.batch_bytes // row_size, MIN_BATCH_ROWS)
        return [slice(start, min(start + most, end)) for start in range(first, end, most)]
