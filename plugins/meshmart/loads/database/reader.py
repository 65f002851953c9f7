"""Lands a table of a database: by query, and where the project says so by its binlog as well."""

import logging
from collections.abc import Generator, Iterator
from dataclasses import replace

from meshmart.core.business_time import TICK
from meshmart.loads.database.binlog import Follower, is_logged
from meshmart.loads.database.polls import Poll
from meshmart.loads.database.queries import Query
from meshmart.loads.database.ranged import RangedRead
from meshmart.loads.landing import Landing
from meshmart.loads.reader import Accept, Reader
from meshmart.loads.reads import Read
from meshmart.loads.stamps import last_live_stamp, source_time, stopwatch
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable
from meshmart.sources.base import Layout
from meshmart.sources.database import DatabaseSource
from meshmart.state.ledger import LIVE
from meshmart.state.session import Outcome

log = logging.getLogger(__name__)


class DatabaseReader(Reader):
    source: DatabaseSource

    def layout(self, step: Step, table: SourceTable) -> Layout:
        with self.source.open_for(step) as opened:
            source_time(step, opened)
            return opened.layout

    def land(self, landing: Landing, accept: Accept) -> list[Outcome]:
        if is_logged(landing.project, landing.step) and not landing.request.as_of:
            return list(self._land_with_binlog(landing, accept))
        return [accept(self._timed_read(landing))]

    def compare(self, landing: Landing, accept: Accept) -> list[Outcome]:
        return [accept(self._timed_read(landing))]

    def _timed_read(self, landing: Landing, **options: bool) -> Read:
        """Rows can be newer than their stamp: Spark's executors, for one, each begin a snapshot of their own."""
        elapsed, polling = stopwatch(), landing.polling
        read = (Poll(landing, self.source, polling) if polling else Query(landing, self.source)).read(**options)
        ended_at = (read.read_at or read.stamp) + elapsed()
        return replace(read, read_at=ended_at) if read.origin == LIVE and ended_at > read.stamp else read

    def _land_with_binlog(self, landing: Landing, accept: Accept) -> Iterator[Outcome]:
        follower = Follower(landing, self.source, accept)
        if landing.polling and follower.is_following:
            yield from follower.follow_round(landing.polling)
            if not (follower.needs_full_read or follower.has_other_shards):
                return
        follower.binlog.verify()
        read = yield from self._read_after_log(landing, follower, trusts_log=True)
        yield (outcome := accept(read))
        if outcome.changed and isinstance(read.ranges, RangedRead) and read.ranges.coverage.relies_on_log:
            log.warning("%s has changes that the binlog does not hold, so more of it is compared.", outcome.table)
            yield accept((yield from self._read_after_log(landing, follower, trusts_log=False)))

    def _read_after_log(self, landing: Landing, follower: Follower, trusts_log: bool) -> Generator[Outcome, None, Read]:
        """The log's changes from before a query's snapshot land first, or they would be replayed after it."""
        while True:
            is_full = follower.needs_full_read
            read = self._timed_read(landing, everything=is_full, with_position=True, trusts_log=trusts_log)
            yield from follower.catch_up(read)
            if is_full or not follower.needs_full_read:
                break
        stamp = max(read.stamp, last_live_stamp(landing) + TICK)
        return replace(read, stamp=stamp, read_at=read.read_at if read.read_at and read.read_at > stamp else None)
