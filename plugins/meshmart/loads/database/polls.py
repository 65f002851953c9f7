"""A query that is repeated every second or so. It looks where new rows are likely, and elsewhere now and then."""

from contextlib import nullcontext
from dataclasses import replace

import sqlalchemy as sa

from meshmart.loads.database.coverage import watch
from meshmart.loads.database.queries import Query
from meshmart.loads.database.ranges import Coverage, Range, RangedTable
from meshmart.loads.landing import Landing
from meshmart.loads.polling import Polling
from meshmart.loads.reads import Read
from meshmart.sources.database import Condition, DatabaseSource, DatabaseTable
from meshmart.state.tables import ChangesState

_CHEAP_ROWS = 10_000
"""A table of so many rows is checksummed in every round, though it has a cursor."""
_CHECKSUMS_PER_READ = 5
"""About what it costs to read and land a table."""


class Poll(Query):
    may_split = False

    def __init__(self, landing: Landing, source: DatabaseSource, polling: Polling) -> None:
        super().__init__(landing, source)
        self.is_full, self.search = polling.is_full, polling.search(landing.step.table)

    def coverage(self, in_ranges: RangedTable, stored: list[Range], read: Read) -> Coverage:
        # The binlog is followed from this read's position, so the read may leave nothing for later.
        if stored and not read.position:
            return watch(in_ranges, stored, self.landing.project.settings, read.stamp, self.search)
        coverage = super().coverage(in_ranges, stored, read)
        self.search.heads = in_ranges.keys.heads()
        return coverage

    def is_unchanged(self, coverage: Coverage, stored: list[Range]) -> bool:
        return coverage.ranges == stored

    def without_ranges(self, table: DatabaseTable, state: ChangesState, read: Read) -> tuple[Read, Condition]:
        """By the cursor, and otherwise or now and then by one checksum of the whole table."""
        if read.position:
            return read, sa.true()
        newer, names, search = self.since_cursor(table, state, read.plan), list(read.plan.sources), self.search
        is_due = self.is_full or search.is_due or search.rows <= _CHEAP_ROWS
        if newer is not None and not is_due:
            return replace(read, is_whole=False, is_complete=False), newer
        with nullcontext() if newer is None else search.timed():
            search.rows, total = table.checksum(names, sa.true())
        if not total:
            return read, sa.true()
        read = replace(read, checksum=f"{search.rows}:{total}")
        arrivals = self.keys(table, read.plan).arrivals(search) if self.is_stream else None
        if read.checksum == state.checksum:
            return replace(read, is_unchanged=True), sa.false()
        if arrivals is not None:
            rows, added = table.checksum(names, arrivals)
            if state.checksum == f"{search.rows - rows}:{int(total) - int(added or 0)}":
                return replace(read, is_whole=False), arrivals
        search.rest(_CHECKSUMS_PER_READ)
        return read, sa.true()
