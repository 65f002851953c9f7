"""Where the next read by cursor takes up: at the highest value that no later change can fall below."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from meshmart.core.column_types import ColumnType
from meshmart.sources.database import Condition, DatabaseTable

_EARLIEST_TIME = "1970-01-02"
_LOWEST_NUMBER = str(-(2**63))
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)
_SAMPLE_ROWS = 1000
_LEAST_JUMP = Decimal(1000)


def next_cursors(table: DatabaseTable, column: str, declared: ColumnType, zone: str, moment: datetime) -> str | None:
    """Each shard has a cursor of its own, since each may count by itself."""
    found = {part.origin: next_cursor(part, column, declared, zone, moment) for part in table.parts}
    return json.dumps(found) if table.layout.shards else found[None]


def rows_since(table: DatabaseTable, column: str, cursors: str) -> Condition:
    """Takes what `next_cursors` gave. A shard that has no cursor yet gives all of its rows."""
    known = json.loads(cursors) if table.layout.shards else {None: cursors}
    return table.by_part({part.origin: table.within(column, (known.get(part.origin), None)) for part in table.parts})


def next_cursor(table: DatabaseTable, column: str, declared: ColumnType, zone: str, moment: datetime) -> str | None:
    """`zone` is that of the column's times, and `moment` the read's, in UTC."""
    values = table.columns[column]
    if table.type_of(table.native[column]).is_number:
        return _below_strays(table, column)
    if not declared.is_time:
        return table.scalar(sa.select(sa.func.max(values)))
    is_past = values <= table.value(column, f"{_lowest_time_to_come(zone, moment):%Y-%m-%d %H:%M:%S.%f}")
    latest = table.scalar(sa.select(sa.func.max(values)).where(table.is_ordinary(column), is_past))
    return max(latest or _EARLIEST_TIME, _EARLIEST_TIME)


def is_above(table: DatabaseTable, column: str, cursor: str, other: str) -> bool:
    if table.type_of(table.native[column]).is_number:
        return Decimal(cursor) > Decimal(other)
    return cursor > other


def _lowest_time_to_come(zone: str, moment: datetime) -> datetime:
    """A clock that is about to be put back will show its last hour again."""
    instants = (moment.replace(tzinfo=UTC) + ahead for ahead in (timedelta(), _LONGEST_CLOCK_CHANGE))
    return moment + min(instant.astimezone(ZoneInfo(zone)).utcoffset() or timedelta() for instant in instants)


def _below_strays(table: DatabaseTable, column: str) -> str:
    """Among the highest numbers, one is a stray if it is further from those below than they are from each other.

    A number that is taken for one wrongly costs only a second read of the few rows from there on.
    """
    values = table.columns[column]
    highest = sa.select(values).where(table.is_ordinary(column)).order_by(values.desc()).limit(_SAMPLE_ROWS)
    rising = sorted(Decimal(str(value)) for value in table.connection.scalars(highest))
    for low, high in pairwise(rising[(len(rising) - 1) // 2 :]):
        if high - low > max(low - rising[0], _LEAST_JUMP):
            # Any number of rows may share a value that fills the sample.
            return str(low + 1 if low == rising[0] and len(rising) == _SAMPLE_ROWS else low)
    return str(rising[-1]) if rising else _LOWEST_NUMBER
