"""Finds what changed in a large source table without reading all of it.

The table is cut into ranges of one ordered column. For each, meta_range keeps the count and the checksum that the
source gave when the range was last landed. A range whose turn it is gets read again if they differ now.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby

import sqlalchemy as sa

from meshmart.declarations.settings import Reconcile
from meshmart.sources.database import Condition, DatabaseTable
from meshmart.state.ledger import Ledger
from meshmart.statements import among


@dataclass(frozen=True)
class Range:
    """From `low` up to the next range's. The first has no lower end, and also holds NULL."""

    low: str | None
    row_count: int = 0
    checksum: str | None = None
    checked_at: datetime = datetime.min
    grew_at: datetime | None = None
    """When it last was the table's growing end."""


Span = tuple[str | None, str | None]


@dataclass(frozen=True)
class Coverage:
    ranges: list[Range]
    due: set[int]
    changed: set[int]

    def span(self, position: int) -> Span:
        return self.ranges[position].low, self.ranges[position + 1].low if position + 1 < len(self.ranges) else None

    @property
    def spans(self) -> list[Span]:
        """The ranges to read, neighbours joined."""
        runs = groupby(enumerate(sorted(self.changed)), lambda pair: pair[1] - pair[0])
        ends = ([position for _, position in run] for _, run in runs)
        return [(self.span(run[0])[0], self.span(run[-1])[1]) for run in ends]

    @property
    def unchanged_rows(self) -> int:
        return sum(self.ranges[position].row_count for position in self.due - self.changed)


def stored_ranges(ledger: Ledger, table: str) -> list[Range]:
    rows = ledger.select("meta_range", among("table_name", [table]))
    return [Range(**{name: row[name] for name in Range.__annotations__}) for row in rows]


def save_ranges(ledger: Ledger, table: str, ranges: Sequence[Range]) -> None:
    ledger.delete("meta_range", table)
    ledger.insert("meta_range", (asdict(one) | {"table_name": table, "position": at} for at, one in enumerate(ranges)))


def within(table: DatabaseTable, column: str, span: Span) -> Condition:
    (low, high), values = span, table.columns[column]
    if high is None:
        return sa.true() if low is None else values >= table.value(column, low)
    below = values < table.value(column, high)
    return sa.or_(values.is_(None), below) if low is None else sa.and_(values >= table.value(column, low), below)


def _due(ranges: Sequence[Range], limits: Reconcile, recent: datetime) -> set[int]:
    """The newest rows every time, since that is where voids and late commits are; the others in turn."""
    due = {at for at, one in enumerate(ranges) if one.grew_at and one.grew_at >= recent}
    newest = reversed(range(len(ranges)))
    longest_unchecked = sorted(range(len(ranges)), key=lambda at: ranges[at].checked_at)
    for order in (newest, longest_unchecked):
        allowance = limits.daily_rows // 2
        for at in order:
            if allowance > 0 and (order is newest or at not in due):
                due.add(at)
                allowance -= ranges[at].row_count
    return due


def _cut(table: DatabaseTable, column: str, span: Span, rows: int) -> list[str]:
    """Lower ends that cut a span into ranges of about so many rows."""
    values, lows = table.columns[column], [span[0]]
    while True:
        after = values.is_not(None) if lows[-1] is None else values > table.value(column, lows[-1])
        query = sa.select(values).where(after, within(table, column, span)).order_by(values).offset(rows - 1).limit(1)
        if (low := table.scalar(query)) is None:
            return [low for low in lows[1:] if low is not None]
        lows.append(low)


def reconcile(
    table: DatabaseTable,
    column: str,
    compared: Sequence[str],
    stored: Sequence[Range],
    limits: Reconcile,
    stamp: datetime,
    void_days: int,
) -> Coverage:
    before = Coverage(list(stored) or [Range(None)], set(), set())
    turn = _due(before.ranges, limits, stamp - timedelta(days=void_days + 1))
    after = Coverage([], set(), set())
    for position, old in enumerate(before.ranges):
        if position not in turn:
            after.ranges.append(old)
            continue
        low, high = span = before.span(position)
        found = table.checksum(compared, within(table, column, span)) if stored else None
        is_same = found is not None and found[1] is not None and found == (old.row_count, old.checksum)
        cuts = [] if found and found[0] <= 2 * limits.range_rows else _cut(table, column, span, limits.range_rows)
        for piece in zip([low, *cuts], [*cuts, high], strict=True):
            rows, checksum = found if found and not cuts else table.checksum(compared, within(table, column, piece))
            grew_at = stamp if stored and high is None and not is_same else old.grew_at
            after.due.add(len(after.ranges))
            if not is_same:
                after.changed.add(len(after.ranges))
            after.ranges.append(Range(piece[0], rows, checksum, stamp, grew_at))
    return after


def without_checksums(ranges: Sequence[Range], positions: set[int]) -> list[Range]:
    return [replace(one, checksum=None) if at in positions else one for at, one in enumerate(ranges)]
