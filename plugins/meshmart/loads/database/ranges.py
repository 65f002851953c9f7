"""Finds what changed in a large source table without reading all of it.

The table is cut into ranges of one ordered column. For each, meta_range keeps the count and the checksum that the
source gave when the range was last landed. A range whose turn it is gets read again if they differ now.
A sum over its keys shows, at less cost, whether a range has gained or lost rows out of its turn.

A checksum is one digest of the rows, or a sum over them, which costs more but can be added to. Each is compared
with one of its own kind.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from itertools import groupby, islice, pairwise
from typing import Any

import sqlalchemy as sa

from meshmart.core.statements import among, sql
from meshmart.loads.database.keys import Keys, Tally
from meshmart.sources.database import Condition, DatabaseTable, Span, Summary
from meshmart.sources.digests import is_digest
from meshmart.state.ledger import Ledger

_ROWS_WORTH_A_QUERY = 5000
"""For so many rows, a query of their own costs less than sorting them into their range."""
_COUNTED_RANGES = 25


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
    relies_on_log: bool = False
    """Whether most ranges were taken to be as the binlog has left them."""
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


@dataclass
class RangedTable:
    """A source table, seen in ranges of one column."""

    table: DatabaseTable
    column: str
    compared: Sequence[str]
    keys: Keys
    _has_failed_digest: bool = False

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

    def _within(self, ranges: Sequence[Range], positions: set[int]) -> Condition:
        spans = Coverage(list(ranges), changed=positions).spans
        return sa.or_(*(self.table.within(self.column, span) for span in spans))

    def tallies(self, ranges: Sequence[Range], positions: set[int], only: Condition | None = None) -> dict[int, Tally]:
        is_cheap_alone = only is None and self.table.leads_key(self.column)
        alone = {at for at in positions if is_cheap_alone and ranges[at].row_count >= _ROWS_WORTH_A_QUERY}
        found: dict[int, Tally] = {}
        for group in filter(None, [positions - alone, *({at} for at in sorted(alone))]):
            where, lows = self._within(ranges, group), [(at, ranges[at].low) for at in sorted(group)]
            found |= self.keys.tallies(self.column, lows, where if only is None else sa.and_(where, only))
        return {at: found.get(at, Tally()) for at in positions}

    def with_other_keys(self, ranges: Sequence[Range], positions: set[int]) -> set[int]:
        found = self.tallies(ranges, positions - self._still_full(ranges, positions))
        return {at for at, now in found.items() if (now.rows, now.keys) != (ranges[at].row_count, ranges[at].keys)}

    def _still_full(self, ranges: Sequence[Range], positions: set[int]) -> set[int]:
        """Ranges without room can only lose rows, so a count of several shows that each has its keys."""
        full = sorted(positions - self.with_room(ranges))
        groups = (set(full[start : start + _COUNTED_RANGES]) for start in range(0, len(full), _COUNTED_RANGES))
        return {
            at
            for group in groups
            if self.table.count(self._within(ranges, group)) == sum(ranges[at].row_count for at in group)
            for at in group
        }

    def summary(self, where: Condition, as_digest: bool, with_keys: bool = False) -> Summary:
        """A sum stands in where there can be no digest."""
        if as_digest:
            if found := self.table.digest(self.compared, where, self.keys.total() if with_keys else None):
                return found
            self._has_failed_digest = True
        return Summary(*self.table.checksum(self.compared, where))

    def _summaries(self, ranges: Sequence[Range], positions: set[int], as_digests: bool) -> dict[int, Summary]:
        """Each of the kind of its range's checksum. `as_digests` is for the ranges that have none."""
        if positions and not self.table.leads_key(self.column):
            # The column may have no index, and then each query is a scan of the table.
            position = self.keys.position(self.column, [(at, ranges[at].low) for at in sorted(positions)])
            if (found := self.table.checksums(self.compared, self._within(ranges, positions), position)) is not None:
                return {at: found.get(at, Summary(0, "0")) for at in positions}
        return {
            at: self.summary(
                self._within(ranges, {at}),
                is_digest(ranges[at].checksum) if ranges[at].checksum else as_digests and not self._has_failed_digest,
                with_keys=ranges[at].keys is None,
            )
            for at in sorted(positions)
        }

    def _as_kept(self, now: Summary, where: Condition, is_same: bool, as_digests: bool, range_rows: int) -> Summary:
        """The live loop keeps sums, to join its small ranges later. The daily flow makes digests of large ones."""
        if is_digest(now.checksum):
            return now if as_digests or is_same else self.summary(where, as_digest=False)
        if not as_digests or self._has_failed_digest or 2 * now.rows < range_rows:
            return now
        digest = self.table.digest(self.compared, where, None)
        self._has_failed_digest = digest is None
        return digest or now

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
        as_digests, last = most_cuts is None and self.table.leads_key(self.column), len(before.ranges) - 1
        last_cuts = list(islice(self._cuts(before.span(last), range_rows), most_cuts)) if last in turn else []
        summaries = self._summaries(before.ranges, turn - {last} if last_cuts else turn, as_digests)
        formerly: dict[int, Range] = {}
        tallies: dict[int, Tally] = {}
        for position, old in enumerate(before.ranges):
            if position not in turn:
                if position in tallied:
                    after.tallied.add(len(after.ranges))
                after.ranges.append(old)
                continue
            low, high = span = before.span(position)
            found, cuts = summaries.get(position), last_cuts if high is None else []
            if found and high is not None:
                is_left_whole = bool(most_cuts and (old.keys is None or found.rows <= old.row_count))
                if found.rows > 2 * max(range_rows, old.row_count * is_left_whole):
                    cuts = list(self._cuts(span, range_rows))
            after.is_behind = high is None and len(cuts) == most_cuts
            is_same = not cuts and old.checksum is not None and summaries[position][:2] == (old.row_count, old.checksum)
            if cuts:
                pieces = [Range(start) for start in [low, *cuts, *([] if high is None else [high])]]
                sums = self._summaries(pieces, set(range(len(cuts) + (not after.is_behind))), as_digests)
            else:
                where = self.table.within(self.column, span)
                sums = {0: self._as_kept(summaries[position], where, is_same, as_digests, range_rows)}
            has_grown = not is_same and (high is None or sum(one.rows for one in sums.values()) > old.row_count)
            grew_at = stamp if stored and has_grown else old.grew_at
            checked_at = old.checked_at if is_same and most_cuts else stamp
            for piece, start in enumerate([low, *cuts][: len(sums)]):
                rows, checksum, keys = sums[piece]
                after.due.add(at := len(after.ranges))
                if not is_same:
                    after.changed.add(at)
                if not is_same or old.keys is None:
                    formerly[at] = old
                if keys is not None:
                    tallies[at] = Tally(rows, keys)
                after.ranges.append(Range(start, rows, checksum, checked_at, grew_at, old.keys))
            if after.is_behind:
                after.ranges.append(Range(cuts[-1], checked_at=stamp, grew_at=stamp))
        for at, tally in (tallies | self.tallies(after.ranges, formerly.keys() - tallies.keys())).items():
            # A range that has lost as many rows as it gained has new rows all the same.
            has_other_keys = formerly[at].keys not in (None, tally.keys)
            one = after.ranges[at]
            after.ranges[at] = replace(one, keys=tally.keys, grew_at=stamp if has_other_keys else one.grew_at)
        return after

    def unless_moved(self, coverage: Coverage) -> list[Range]:
        """After a read outside the checksums' snapshot: a range that changed since may have been read either way."""
        ranges = coverage.ranges
        found = self._summaries(ranges, {at for at in coverage.changed if ranges[at].checksum}, as_digests=False)
        moved = {at for at, now in found.items() if now.checksum != ranges[at].checksum}
        return [replace(one, checksum=None, keys=None) if at in moved else one for at, one in enumerate(ranges)]


def joined(first: Range, second: Range) -> Range:
    """Neither checksum may be a digest."""
    return Range(
        first.low,
        first.row_count + second.row_count,
        str(int(first.checksum) + int(second.checksum)) if first.checksum and second.checksum else None,
        min(first.checked_at, second.checked_at),
        max(filter(None, (first.grew_at, second.grew_at)), default=None),
        None if first.keys is None or second.keys is None else first.keys + second.keys,
    )


def without_checksums(ranges: Sequence[Range], positions: set[int], grew_at: datetime | None) -> list[Range]:
    return [
        replace(one, checksum=None, grew_at=grew_at or one.grew_at) if at in positions else one
        for at, one in enumerate(ranges)
    ]
