"""Questions about a source table's keys, which cost far less than reading or checksumming its rows."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sa

from meshmart.loads.polling import Heads, Search
from meshmart.project.shards import ORIGIN
from meshmart.sources.database import Condition, DatabaseTable

_PRIME = 2**32 - 5
_MOST_SERIES = 500
_MOST_NAMESAKES = 5000


@dataclass(frozen=True)
class Tally:
    rows: int = 0
    keys: int = 0
    """A sum over the rows' keys, so that an insert and a delete do not cancel out."""


@dataclass(frozen=True)
class Keys:
    table: DatabaseTable
    names: Sequence[str]

    @property
    def _is_primary(self) -> bool:
        return set(self.names) == set(self.table.layout.key)

    def _is_integer(self, name: str) -> bool:
        return isinstance(self.table.native[name], sa.Integer)

    def is_unique_integer(self, column: str) -> bool:
        return list(self.names) == [column] and self._is_primary and self._is_integer(column)

    def total(self) -> sa.ColumnElement[int] | None:
        """The aggregate that gives `Tally.keys`. None where the database cannot compute it."""
        crc = self.table.key_hash(self.names)
        # CRC32 is linear, so that the sums of similar keys could be equal. Its square is not.
        return None if crc is None else sa.func.sum(sa.func.mod(crc * crc, _PRIME))

    def tallies(self, column: str, lows: Sequence[tuple[int, str | None]], where: Condition) -> dict[int, Tally]:
        """By range, in one pass. `lows` has the position and the lower end of each range that the rows may be in."""
        position = self.position(column, lows).label("_position")
        if (total := self.total()) is None:
            key = [self.table.columns[name] for name in self.names]
            return self._tallied_here(sa.select(position, *key).where(where))
        query = sa.select(position, sa.func.count(), total).where(where)
        query = query.group_by(sa.column("_position")) if len(lows) > 1 else query
        rows, sums = Counter[int](), Counter[int]()
        for at, count, keys in self.table.rows_of_parts(query):
            rows[at] += count
            sums[at] += int(keys or 0)
        return {at: Tally(rows[at], sums[at]) for at in rows}

    def _tallied_here(self, query: sa.Select[Any]) -> dict[int, Tally]:
        rows, sums = Counter[int](), Counter[int]()
        for row in self.table.rows_of_parts(query, yield_per=10_000):
            at = row[0]
            rows[at] += 1
            sums[at] += zlib.crc32(repr(row[1:]).encode()) ** 2 % _PRIME
        return {at: Tally(rows[at], sums[at]) for at in rows}

    def position(self, column: str, lows: Sequence[tuple[int, str | None]]) -> sa.ColumnElement[int]:
        """A binary search. NULL is at or above no value, and so falls to the first range."""
        if len(lows) == 1:
            return sa.literal(lows[0][0])
        middle = len(lows) // 2
        is_above = self.table.within(column, (lows[middle][1], None))
        return sa.case((is_above, self.position(column, lows[middle:])), else_=self.position(column, lows[:middle]))

    def with_namesakes(self, where: Condition) -> Condition:
        """Some rows, and any others that have one of their keys. Too many to list are found by taking all rows."""
        columns = [self.table.columns[name] for name in self.names]
        query = sa.select(*columns).where(where).limit(_MOST_NAMESAKES + 1)
        keys = [tuple(key) for key in islice(self.table.rows_of_parts(query), _MOST_NAMESAKES + 1)]
        if len(keys) > _MOST_NAMESAKES:
            return sa.true()
        is_listed = columns[0].in_([key for (key,) in keys]) if len(columns) == 1 else sa.tuple_(*columns).in_(keys)
        return sa.or_(where, is_listed) if keys else where

    def heads(self) -> Heads:
        """For a primary key such as (store, no), the highest number of each series. Its index has them at hand."""
        if len(self.names) < 2 or not self._is_primary or not self._is_integer(self.table.layout.key[-1]):
            return {}
        *series, number = (self.table.columns[name] for name in self.table.layout.key)
        # The origin is the same throughout a shard, and grouping by it would keep the server from using the index.
        groups = [c for c in series if not (self.table.layout.shards and c is self.table.columns[ORIGIN])]
        query = sa.select(*series, sa.func.max(number)).group_by(*groups).limit(_MOST_SERIES + 1)
        found = {tuple(values): head for *values, head in self.table.rows_of_parts(query) if head is not None}
        return found if len(found) <= _MOST_SERIES else {}

    def arrivals(self, search: Search) -> Condition | None:
        """The rows by which the series have grown since the search last saw their heads, which it now sees again."""
        before, now = search.heads, self.heads()
        search.heads = now
        grown = [values for values, head in now.items() if values not in before or head > before[values]]
        if not (before and grown):
            return None
        *series, number = (self.table.columns[name] for name in self.table.layout.key)
        return sa.or_(
            *(
                sa.and_(
                    *(column == value for column, value in zip(series, values, strict=True)),
                    number > before[values] if values in before else sa.true(),
                )
                for values in grown
            )
        )
