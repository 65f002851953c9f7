"""Finds what changed in a large source table without reading all of it.

The table is cut into ranges of one ordered column. For each, meta_range keeps the count and the checksum that the
source gave when the range was last landed. A range whose turn it is gets read again if they differ now.
A sum over its keys shows, at less cost, whether a range has gained or lost rows out of its turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from itertools import groupby, islice, pairwise
from typing import Any

import sqlalchemy as sa

from meshmart.core.statements import among, sql
from meshmart.loads.database.keys import Keys, Tally
from meshmart.sources.database import Condition, DatabaseTable, Span
from meshmart.state.ledger import Ledger


@dataclass(frozen=True)
class Range:
    """From `low` up to the next range's. The first has no lower end, and also holds NULL."""

    low: str | None
    row_count: int = 0
    checksum: str | None = None
    checked_at: datetime = datetime.min
    grew_at: datetime | None = None
    """When it last gained rows."""
    keys: int | None = None
    """The sum over its keys. With it, `row_count` is exact."""


@dataclass
class Coverage:
    ranges: list[Range]
    due: set[int] = field(default_factory=set)
    changed: set[int] = field(default_factory=set)
    tallied: set[int] = field(default_factory=set)
    """The ranges whose keys were found to be as before."""
    is_complete: bool = True
    """Whether new rows have been looked for in every range."""
    has_backlog: bool = False
    """Whether any range has been left for the next rounds."""
    arrivals: Condition | None = None
    """Rows to read besides the changed ranges, which their ranges' sums hold already."""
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
        return sum(self.ranges[position].row_count for position in (self.due | self.tallied) - self.changed)


def stored_ranges(ledger: Ledger, table: str) -> list[Range]:
    rows = ledger.select("meta_range", among("table_name", [table]))
    return [_from_row(row) for row in rows]


def _from_row(row: dict[str, Any]) -> Range:
    keys = int(row["key_sum"]) if row["key_sum"] else None
    return Range(row["low"], row["row_count"], row["checksum"], row["checked_at"], row["grew_at"], keys)


def _as_row(one: Range) -> dict[str, Any]:
    return asdict(one) | {"key_sum": None if one.keys is None else str(one.keys)}


def save_ranges(ledger: Ledger, table: str, ranges: Sequence[Range]) -> None:
    stored = stored_ranges(ledger, table)
    differing = [at for at, one in enumerate(ranges) if stored[at : at + 1] != [one]]
    ledger.delete(
        "meta_range",
        table,
        sql("({differing} OR position >= {count})", differing=among("position", differing), count=len(ranges)),
    )
    ledger.insert("meta_range", (_as_row(ranges[at]) | {"table_name": table, "position": at} for at in differing))


@dataclass(frozen=True)
class RangedTable:
    """A source table, seen in ranges of one column."""

    table: DatabaseTable
    column: str
    compared: Sequence[str]
    keys: Keys

    def with_room(self, ranges: Sequence[Range]) -> set[int]:
        """The ranges that could take a new row. One that holds every id between its ends cannot."""
        positions = set(range(len(ranges)))
        if not self.keys.is_unique_integer(self.column):
            return positions
        return positions - {
            at
            for at, (one, following) in enumerate(pairwise(ranges))
            if one.keys is not None and one.low and following.low and one.row_count == int(following.low) - int(one.low)
        }

    def with_floor(self, coverage: Coverage) -> Coverage:
        """Cuts an empty range off below the lowest id, so that the ids above it can be known to leave no room."""
        first, *others = coverage.ranges
        if 0 in coverage.changed or not (others and first.row_count and self.keys.is_unique_integer(self.column)):
            return coverage
        lowest = self.table.scalar(sa.select(sa.func.min(self.table.columns[self.column])))
        if not (lowest and others[0].low and first.row_count == int(others[0].low) - int(lowest)):
            return coverage
        if self.with_other_keys(coverage.ranges, {0}):
            return coverage
        floor = Range(None, 0, first.checksum and "0", first.checked_at, keys=0)
        return replace(
            coverage,
            ranges=[floor, replace(first, low=lowest), *others],
            due={0} | {at + 1 for at in coverage.due},
            changed={at + 1 for at in coverage.changed},
            tallied={at + 1 for at in coverage.tallied},
        )

    def tallies(self, ranges: Sequence[Range], positions: set[int], only: Condition | None = None) -> dict[int, Tally]:
        if not positions:
            return {}
        spans = Coverage(list(ranges), changed=positions).spans
        where = sa.or_(*(self.table.within(self.column, span) for span in spans))
        lows = [(at, ranges[at].low) for at in sorted(positions)]
        found = self.keys.tallies(self.column, lows, where if only is None else sa.and_(where, only))
        return {at: found.get(at, Tally()) for at in positions}

    def with_other_keys(self, ranges: Sequence[Range], positions: set[int]) -> set[int]:
        found = self.tallies(ranges, positions)
        return {at for at, now in found.items() if (now.rows, now.keys) != (ranges[at].row_count, ranges[at].keys)}

    def _checksum(self, span: Span) -> tuple[int, str | None]:
        return self.table.checksum(self.compared, self.table.within(self.column, span))

    def _cuts(self, span: Span, rows: int) -> Iterator[str]:
        """A zero date lands as NULL, so it can be no range's end in the warehouse."""
        cuts = self.table.cuts(self.column, self.table.within(self.column, span), rows, span[0])
        return (cut for cut in cuts if not (cut.startswith("0000-") or "-00" in cut[4:10]))

    def compare(
        self,
        stored: Sequence[Range],
        turn: set[int],
        tallied: set[int],
        stamp: datetime,
        range_rows: int,
        most_cuts: int | None = None,
    ) -> Coverage:
        """Most tables grow in the last range, so it is cut first. With `most_cuts`, a backlog is left for later."""
        before, after = Coverage(list(stored) or [Range(None)]), Coverage([])
        formerly: dict[int, Range] = {}
        for position, old in enumerate(before.ranges):
            if position not in turn:
                if position in tallied:
                    after.tallied.add(len(after.ranges))
                after.ranges.append(old)
                continue
            low, high = span = before.span(position)
            found = None if high is None else self._checksum(span)
            is_left_whole = bool(most_cuts and found and (old.keys is None or found[0] <= old.row_count))
            is_overgrown = not found or found[0] > 2 * max(range_rows, old.row_count * is_left_whole)
            limit = most_cuts if high is None else None
            cuts = list(islice(self._cuts(span, range_rows), limit)) if is_overgrown else []
            pieces: list[Span] = list(zip([low, *cuts], [*cuts, high], strict=True))
            after.is_behind = high is None and len(cuts) == most_cuts
            sums = [
                found if found and not cuts else self._checksum(piece)
                for piece in pieces[: -1 if after.is_behind else None]
            ]
            is_same = not cuts and sums[0][1] is not None and sums[0] == (old.row_count, old.checksum)
            has_grown = not is_same and (high is None or sum(rows for rows, _ in sums) > old.row_count)
            grew_at = stamp if stored and has_grown else old.grew_at
            checked_at = old.checked_at if is_same and most_cuts else stamp
            for (start, _), (rows, checksum) in zip(pieces, sums, strict=False):
                after.due.add(at := len(after.ranges))
                if not is_same:
                    after.changed.add(at)
                if not is_same or old.keys is None:
                    formerly[at] = old
                after.ranges.append(Range(start, rows, checksum, checked_at, grew_at, old.keys))
            if after.is_behind:
                after.ranges.append(Range(cuts[-1], checked_at=stamp, grew_at=stamp))
        for at, tally in self.tallies(after.ranges, set(formerly)).items():
            # A range that has lost as many rows as it gained has new rows all the same.
            has_other_keys = formerly[at].keys not in (None, tally.keys)
            one = after.ranges[at]
            after.ranges[at] = replace(one, keys=tally.keys, grew_at=stamp if has_other_keys else one.grew_at)
        return after


def joined(first: Range, second: Range) -> Range:
    """Both sums are over rows."""
    return Range(
        first.low,
        first.row_count + second.row_count,
        str(int(first.checksum) + int(second.checksum)) if first.checksum and second.checksum else None,
        min(first.checked_at, second.checked_at),
        max(filter(None, (first.grew_at, second.grew_at)), default=None),
        None if first.keys is None or second.keys is None else first.keys + second.keys,
    )


def unless_moved(table: DatabaseTable, column: str, compared: Sequence[str], coverage: Coverage) -> list[Range]:
    """After a read outside the checksums' snapshot: a range that has changed since may have been read either way."""
    moved = {
        at
        for at in coverage.changed
        if (known := coverage.ranges[at].checksum)
        and known != table.checksum(compared, table.within(column, coverage.span(at)))[1]
    }
    return [replace(one, checksum=None, keys=None) if at in moved else one for at, one in enumerate(coverage.ranges)]


def without_checksums(ranges: Sequence[Range], positions: set[int], grew_at: datetime | None) -> list[Range]:
    return [
        replace(one, checksum=None, grew_at=grew_at or one.grew_at) if at in positions else one
        for at, one in enumerate(ranges)
    ]
