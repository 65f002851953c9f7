"""Finds the tables of a MySQL server that match a pattern, and opens them in one snapshot."""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from meshmart.connections.urls import safe_name
from meshmart.core.errors import SourceError, UnreachableError
from meshmart.project.shards import Pattern
from meshmart.sources.database import DatabaseTable, Definition
from meshmart.sources.mysql.definitions import Place
from meshmart.sources.mysql.table import MySqlTable, heed_warnings, start_snapshot
from meshmart.sources.shards import ShardedTable

_SERVERS_OWN = ("information_schema", "mysql", "performance_schema", "sys")
# A view or a MERGE table that matches most likely shows the shards' own rows once more.
_TABLES = """SELECT table_schema, table_name FROM information_schema.tables
             WHERE table_schema = {} AND table_type <> 'VIEW' AND NOT engine <=> 'MRG_MyISAM'"""


class _Shard(MySqlTable):
    """In a snapshot that has begun already."""

    def __init__(self, connection: sa.Connection, place: Place) -> None:
        self.place = place
        DatabaseTable.__init__(self, connection, place.table)

    def _define(self, name: str) -> Definition:
        return self._define_at(self.place, is_view=False)


def open_shards(connection: sa.Connection, source: str, skipped: Collection[str], with_position: bool) -> ShardedTable:
    locked: list[Place] = []

    def to_lock() -> list[Place]:
        locked.extend(_find(connection, source, skipped).values())
        return locked

    position = start_snapshot(connection, with_position, to_lock)
    # Listed after the snapshot has begun, so that it has no shard that the list lacks.
    places = _find(connection, source, skipped)
    if locked and locked != list(places.values()):
        raise UnreachableError(f"The shards of {source} changed just as they were about to be read. Run again.")
    shards = {origin: _Shard(connection, place) for origin, place in places.items()}
    for shard in shards.values() if with_position else ():
        shard.verify_logged()
    table = ShardedTable(source, shards)
    table.position = position
    heed_warnings(connection, source)
    return table


def _find(connection: sa.Connection, source: str, skipped: Collection[str]) -> dict[str, Place]:
    """By origin."""
    try:
        pattern = Pattern.parse(source)
    except ValueError as error:
        raise SourceError(f"{error}.") from None
    found = [
        (origin, place)
        for place in sorted(_candidates(connection, pattern))
        if (origin := pattern.origin_of(*place)) is not None and str(place).lower() not in skipped
    ]
    if not found:
        raise SourceError(
            f"The source {safe_name(str(connection.engine.url))} has no table that matches {source} and that this "
            "user may read. Views do not count. Correct the pattern, put the shards back, or grant SELECT on them."
        )
    spellings = Counter(origin.lower() for origin, _ in found)
    if twins := [str(place) for origin, place in found if spellings[origin.lower()] > 1]:
        raise SourceError(f"The shards {' and '.join(twins)} differ only in letter case. Rename one of them.")
    return dict(found)


def _candidates(connection: sa.Connection, pattern: Pattern) -> list[Place]:
    if pattern.database is None:
        return [Place(None, table) for _, table in connection.execute(sa.text(_TABLES.format("DATABASE()")))]
    databases = [name for name in sa.inspect(connection).get_schema_names() if name.lower() not in _SERVERS_OWN]
    query = sa.text(_TABLES.format(":database"))
    return [
        Place(database, table)
        for database in filter(pattern.has_database, databases)
        for holder, table in connection.execute(query, {"database": database})
        if holder == database
    ]
