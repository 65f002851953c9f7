"""Finds what changed in a large source table without reading all of it.

The table is cut into ranges of one ordered column. For each, meta_range keeps the count and the checksum that the
source gave when the range was last landed. A range whose turn it is gets read again if they differ now.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby, islice

from meshmart.declarations.settings import Reconcile, Settings
from meshmart.sources.database import DatabaseTable, Span
from meshmart.state.ledger import Ledger
from meshmart.statements import among, sql

_RECENT_RANGES = 100
_LARGE_TABLE_RANGES = 25


@dataclass(frozen=True)
class Range:
    """From `low` up to the next range's. The first has no lower end, and also holds NULL."""

    low: str | None
    row_count: int = 0
    checksum: str | None = None
    checked_at: datetime = datetime.min
    grew_at: datetime | None = None
    """When it last was the table's growing end."""


@dataclass
class Coverage:
    ranges: list[Range]
    due: set[int]
    changed: set[int]
    is_behind: bool = False
    """Whether the last range holds a backlog that has not been looked at."""
    is_uncut: bool = False
    """Whether the one range is to be cut at rows of the read, which costs the source nothing."""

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
    stored = stored_ranges(ledger, table)
    differing = [at for at, one in enumerate(ranges) if stored[at : at + 1] != [one]]
    ledger.delete(
        "meta_range",
        table,
        sql("({differing} OR position >= {count})", differing=among("position", differing), count=len(ranges)),
    )
    ledger.insert("meta_range", (asdict(ranges[at]) | {"table_name": table, "position": at} for at in differing))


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


def _compare(
    table: DatabaseTable,
    column: str,
    compared: Sequence[str],
    stored: Sequence[Range],
    turn: set[int],
    stamp: datetime,
    range_rows: int,
    most_cuts: int | None = None,
) -> Coverage:
    """The last range is where a table grows, so it is cut first; with `most_cuts`, a backlog is left for later."""
    before, after = Coverage(list(stored) or [Range(None)], set(), set()), Coverage([], set(), set())
    for position, old in enumerate(before.ranges):
        if position not in turn:
            after.ranges.append(old)
            continue
        low, high = span = before.span(position)
        found = None if high is None else table.checksum(compared, table.within(column, span))
        is_overgrown = not found or found[0] > 2 * max(range_rows, old.row_count * bool(most_cuts))
        cuts = (
            list(
                islice(
                    table.cuts(column, table.within(column, span), range_rows, low), most_cuts if high is None else None
                )
            )
            if is_overgrown
            else []
        )
        pieces: list[Span] = list(zip([low, *cuts], [*cuts, high], strict=True))
        after.is_behind = high is None and len(cuts) == most_cuts
        for piece in pieces[: -1 if after.is_behind else None]:
            rows, checksum = found if found and not cuts else table.checksum(compared, table.within(column, piece))
            is_same = not cuts and checksum is not None and (rows, checksum) == (old.row_count, old.checksum)
            grew_at = stamp if stored and high is None and not is_same else old.grew_at
            after.due.add(len(after.ranges))
            if not is_same:
                after.changed.add(len(after.ranges))
            after.ranges.append(
                Range(piece[0], rows, checksum, old.checked_at if is_same and most_cuts else stamp, grew_at)
            )
        if after.is_behind:
            after.ranges.append(Range(cuts[-1], checked_at=stamp, grew_at=stamp))
    return after


def reconcile(
    table: DatabaseTable,
    column: str,
    compared: Sequence[str],
    stored: Sequence[Range],
    limits: Reconcile,
    stamp: datetime,
    void_days: int,
) -> Coverage:
    """For the daily flow. A first read leaves checksums to the next run where they are dear and that run covers all."""
    is_large = not stored and table.has_more_than(_LARGE_TABLE_RANGES * limits.range_rows)
    if is_large and not table.has_more_than(limits.daily_rows):
        return Coverage([Range(None, checked_at=stamp)], due={0}, changed={0}, is_uncut=True)
    turn = _due(stored or [Range(None)], limits, stamp - timedelta(days=void_days + 1))
    return _compare(table, column, compared, stored, turn, stamp, limits.range_rows)


def watch(
    table: DatabaseTable,
    column: str,
    compared: Sequence[str],
    stored: Sequence[Range],
    settings: Settings,
    stamp: datetime,
) -> Coverage:
    """For the live loop: only the newest rows, in small ranges, which are joined again as they grow old."""
    ranges, watched, rows = list(stored), len(stored), 0
    while watched and rows < settings.live.watch_rows:
        watched -= 1
        rows += ranges[watched].row_count
    for at in range(watched - 1, max(0, watched - _RECENT_RANGES), -1):
        first, second = ranges[at - 1 : at + 1]
        if first.row_count + second.row_count <= settings.reconcile.range_rows:
            ranges[at - 1 : at + 1] = [_joined(first, second)]
            watched -= 1
    range_rows = max(1, settings.reconcile.range_rows // 10)
    most_cuts = max(1, settings.live.batch_rows // range_rows)
    return _compare(table, column, compared, ranges, set(range(watched, len(ranges))), stamp, range_rows, most_cuts)


def _joined(first: Range, second: Range) -> Range:
    """A checksum is a sum over rows."""
    checksum = str(int(first.checksum) + int(second.checksum)) if first.checksum and second.checksum else None
    grew_at = max(filter(None, (first.grew_at, second.grew_at)), default=None)
    return Range(
        first.low, first.row_count + second.row_count, checksum, min(first.checked_at, second.checked_at), grew_at
    )


def unless_moved(table: DatabaseTable, column: str, compared: Sequence[str], coverage: Coverage) -> list[Range]:
    """After a read outside the checksums' snapshot: a range that has changed since may have been read either way."""
    moved = {
        at
        for at in coverage.changed
        if (known := coverage.ranges[at].checksum)
        and known != table.checksum(compared, table.within(column, coverage.span(at)))[1]
    }
    return without_checksums(coverage.ranges, moved)


def without_checksums(ranges: Sequence[Range], positions: set[int]) -> list[Range]:
    return [replace(one, checksum=None) if at in positions else one for at, one in enumerate(ranges)]
