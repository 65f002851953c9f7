"""Leads a stream through its masters."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import POOL, is_true
from meshmart.meshjoin.arrow_file import ArrowFile
from meshmart.meshjoin.batching import rebatch
from meshmart.meshjoin.budget import Budget
from meshmart.meshjoin.file_scan import FileScan
from meshmart.meshjoin.master import Master
from meshmart.meshjoin.master_copy import MasterCopy, Partition
from meshmart.meshjoin.master_file import MasterFile
from meshmart.meshjoin.probe import Probe
from meshmart.meshjoin.scan import CyclicScan
from meshmart.meshjoin.stats import Ledger, Stats


class MeshJoin:
    """A left join of a stream to its masters, within `budget` bytes.

    The masters are read and copied into `folder` at once; leaving the `with` block removes the copies. Of a master
    in a large `ArrowFile`, only the keys are copied.
    """

    # Turned off, this is the classic scan that reads every partition: the baseline for measuring the skipping.
    skips_partitions = True

    def __init__(
        self,
        masters: Sequence[Master],
        *,
        budget: int,
        folder: Path,
        at: str | None = None,
        partition_rows: int | None = None,
        batch_rows: int | None = None,
    ) -> None:
        self._masters = list(masters)
        self._at = at
        self._budget = Budget(budget, len(self._masters), partition_rows, batch_rows)
        self.stats = Stats()
        self._ledger = Ledger(self.stats)
        self._whole: dict[MasterCopy, Partition] = {}
        self._scanned: list[MasterCopy] = []
        self._files: list[MasterFile] = []
        self._closed = False
        for master in self._masters:
            master.check(at)
        started = time.perf_counter()
        with ExitStack() as cleanup:
            folder.mkdir(parents=True, exist_ok=True)
            own_folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="meshjoin-", dir=folder)))
            copies = []
            for number, master in enumerate(self._masters):
                place = own_folder / str(number)
                if isinstance(master.rows, ArrowFile) and self._stays_in(master.rows):
                    self._files.append(MasterFile(master, master.rows, place, self._budget, self._ledger))
                    cleanup.callback(self._files[-1].close)
                else:
                    copies.append(MasterCopy(master, place, self._budget, self._ledger))
                    cleanup.callback(copies[-1].close)
            self._hold_those_that_fit(copies)
            POOL.release_unused()
            self._cleanup = cleanup.pop_all()
        self.stats.prepare_seconds = time.perf_counter() - started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._whole.clear()
        self._cleanup.close()

    def output_schema(self, stream: pa.Schema) -> pa.Schema:
        """The stream's columns, then for each master its taken columns and its two flags."""
        for master in self._masters:
            master.check_stream(stream, self._at)
        schema = pa.schema([*stream, *(field for master in self._masters for field in master.added_fields())])
        if repeated := [name for name, times in Counter(schema.names).items() if times > 1]:
            raise ValueError(f"The join's output would have more than one column named {', '.join(repeated)}")
        return schema

    def join(self, stream: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Every stream row exactly once, in any order.

        An empty batch means that the stream has paused: all rows so far come out before the next batch is asked for.
        """
        if self._closed:
            raise ValueError("This MeshJoin is closed, and its copies of the masters are gone")
        batches = self._counted(stream)
        if (first := next(batches, None)) is None:
            return
        schema, names = first.schema, self.output_schema(first.schema).names
        batches = chain([first], batches)
        del first
        # Scanned masters come first, so that rows wait while they are still narrow.
        for file in self._files:
            probe = Probe(file.keys, schema, self._at)
            scan = FileScan(file, probe, self._budget, self._capacity, self._ledger, self.stats)
            batches, schema = scan.join(batches, schema), pa.schema([*schema, *file.master.added_fields()])
        for copy in self._scanned:
            probe = Probe(copy, schema, self._at)
            batches, schema = self._scan(copy, probe, batches), probe.schema
        for rows in self._look_up(batches, schema):
            self.stats.unmatched += self._count_unmatched(rows)
            yield rows.select(names)

    def _stays_in(self, file: ArrowFile) -> bool:
        return file.nbytes > self._budget.whole_bytes or self._budget.partition_rows is not None

    def _directory_bytes(self, copies: list[MasterCopy]) -> int:
        return sum(copy.directory_bytes for copy in copies) + sum(file.directory_bytes for file in self._files)

    def _hold_those_that_fit(self, copies: list[MasterCopy]) -> None:
        room = self._budget.whole_bytes - self._directory_bytes(copies)
        for copy in sorted(copies, key=lambda copy: copy.whole_bytes):
            cut_on_request = self._budget.partition_rows is not None and copy.partitions > 1
            if copy.rows and (copy.whole_bytes > room or cut_on_request):
                self._scanned.append(copy)
                continue
            room -= copy.whole_bytes
            self._ledger.hold((copy, "whole"), 2 * copy.whole_bytes)
            self._whole[copy] = copy.read_whole()
            self._ledger.hold((copy, "whole"), copy.whole_bytes)
        self.stats.held_whole = [copy.master.name for copy in copies if copy in self._whole]

    @property
    def _capacity(self) -> int:
        """The bytes for the rows that wait for one master."""
        resident = self._directory_bytes([*self._scanned, *self._whole])
        resident += sum(each.whole_bytes for each in self._whole)
        return self._budget.waiting_bytes(resident, len(self._files) + len(self._scanned))

    def _scan(self, copy: MasterCopy, probe: Probe, stream: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        scan = CyclicScan(copy, probe, self._budget, self._capacity, self._ledger, self.stats, self.skips_partitions)
        return scan.join(stream)

    def _look_up(self, stream: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """A master held whole is a cycle of one partition, for which no row has to wait. One batch passes them all."""
        probes = []
        for copy, partition in self._whole.items():
            probes.append((probe := Probe(copy, schema, self._at), partition))
            schema = probe.schema
        size = self._budget.output([copy.widest_row for copy in self._whole])
        try:
            for rows in rebatch(stream, size):
                if rows.num_rows:
                    self._ledger.hold("output", size.cost(rows))
                    for probe, partition in probes:
                        rows = probe.join(rows, probe.places(rows), partition)
                    yield rows
        finally:
            self._ledger.release("output")

    def _counted(self, stream: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Pauses before the first row are dropped: nothing waits yet, and they need not have the stream's schema."""
        started = False
        for batch in stream:
            self.stats.rows_in += batch.num_rows
            if started := started or batch.num_rows > 0:
                yield batch

    def _count_unmatched(self, rows: pa.RecordBatch) -> int:
        matched = np.ones(rows.num_rows, np.bool_)
        for master in self._masters:
            matched &= is_true(rows.column(master.matched_column))
        return rows.num_rows - int(np.count_nonzero(matched))
