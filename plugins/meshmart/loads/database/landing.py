"""Lands a table of a database: by query, and where the project says so by its binlog as well."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from meshmart.core.business_time import TICK
from meshmart.loads.database.queries import query_read
from meshmart.loads.reads import Landing, Read
from meshmart.loads.stamps import last_live_stamp, stopwatch
from meshmart.project.graph import Project
from meshmart.project.settings import DAILY_FLOW, MAIN_SOURCE
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable
from meshmart.runtime.run import Outcome
from meshmart.sources.database import DatabaseSource
from meshmart.state.ledger import LIVE

Accept = Callable[[Read], Outcome]


def is_logged(project: Project, step: Step) -> bool:
    """Only the live loop's tables are followed, and of its sources only the main one need have a binlog."""
    table = step.declaration
    is_live = isinstance(table, ChangingTable) and (table.flow, table.connection) == (DAILY_FLOW, MAIN_SOURCE)
    return is_live and project.settings.live.capture == "binlog"


def _timed_read(landing: Landing, source: DatabaseSource, **options: bool) -> Read:
    """Rows can be newer than their stamp: Spark's executors, for one, each begin a snapshot of their own."""
    elapsed = stopwatch()
    read = query_read(landing, source, **options)
    ended_at = (read.read_at or read.stamp) + elapsed()
    return replace(read, read_at=ended_at) if read.origin == LIVE and ended_at > read.stamp else read


def land_from_database(landing: Landing, source: DatabaseSource, accept: Accept) -> Iterator[Outcome]:
    run = landing.run
    if not is_logged(run.project, landing.step) or run.as_of or run.mode == "compare":
        yield accept(_timed_read(landing, source))
        return
    from meshmart.loads.database.binlog import Follower

    follower = Follower(landing, source, accept)
    if run.warmth and follower.is_following:
        yield from follower.follow_round(run.warmth)
        if not follower.is_doubtful:
            return
    follower.binlog.verify()
    # The changes that the log holds from before a query's snapshot land first, or they would be replayed after it.
    while True:
        was_doubtful = follower.is_doubtful
        read = _timed_read(landing, source, everything=was_doubtful, with_position=True)
        yield from follower.catch_up(read)
        if was_doubtful or not follower.is_doubtful:
            break
    stamp = max(read.stamp, last_live_stamp(run, landing.step) + TICK)
    yield accept(replace(read, stamp=stamp, read_at=read.read_at if read.read_at and read.read_at > stamp else None))
