"""Lands a table of a database: by query, and where the project says so by its binlog as well."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from meshmart.business_time import TICK
from meshmart.declarations.tables import ChangingTable
from meshmart.run import Outcome
from meshmart.sources.database import DatabaseSource
from meshmart.steps.landing.queries import query_read
from meshmart.steps.landing.reads import Landing, Read

Accept = Callable[[Read], Outcome]


def land_from_database(landing: Landing, source: DatabaseSource, accept: Accept) -> Iterator[Outcome]:
    run = landing.run
    is_logged = run.project.settings.live.capture == "binlog" and isinstance(landing.table, ChangingTable)
    if not is_logged or run.as_of or run.mode == "compare":
        yield accept(query_read(landing, source))
        return
    from meshmart.steps.landing.following import Follower

    follower = Follower(landing, source, accept)
    if run.warmth and follower.is_following:
        yield from follower.follow_round(run.warmth)
        if not follower.is_doubtful:
            return
    follower.binlog.verify()
    # The changes that the log holds from before a query's snapshot land first, or they would be replayed after it.
    while True:
        was_doubtful = follower.is_doubtful
        read = query_read(landing, source, everything=was_doubtful, with_position=True)
        yield from follower.catch_up(read)
        if was_doubtful or not follower.is_doubtful:
            break
    yield accept(replace(read, stamp=max(read.stamp, landing.last_live_stamp() + TICK)))
