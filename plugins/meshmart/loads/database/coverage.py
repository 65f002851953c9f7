"""Chooses the ranges that a read compares: those whose turn it is, and any other whose keys have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from meshmart.loads.database.keys import Tally
from meshmart.loads.database.ranges import Coverage, Range, RangedTable, joined
from meshmart.loads.polling import Search
from meshmart.project.settings import Reconcile, Settings
from meshmart.sources.database import Condition
from meshmart.sources.digests import is_digest

_RECENT_RANGES = 100
_LARGE_TABLE_RANGES = 25
_CHEAP_KEYS = 100_000
"""So many keys are tallied in every round."""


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


def reconcile(
    source: RangedTable,
    stored: Sequence[Range],
    limits: Reconcile,
    stamp: datetime,
    void_days: int,
    arrivals: Condition | None = None,
    is_split: bool = False,
) -> Coverage:
    """For the daily flow. A large first read takes its checksums from the rows as they pass, unless it `is_split`.

    `arrivals` are rows that are known to be new. They are read without the other rows of their ranges.
    """
    is_large = not (stored or is_split) and source.table.has_more_than(_LARGE_TABLE_RANGES * limits.range_rows)
    if is_large and not source.table.has_more_than(limits.daily_rows):
        return Coverage([Range(None, checked_at=stamp)], due={0}, changed={0}, is_uncut=True)
    if arrivals is not None:
        stored = list(stored)
        _add_to_sums(source, stored, arrivals, source.tallies(stored, set(range(len(stored))), arrivals), stamp)
    turn = _due(stored or [Range(None)], limits, stamp - timedelta(days=void_days + 1))
    turn |= {at for at, one in enumerate(stored) if one.keys is None}
    tallied = set(range(len(stored))) - turn
    coverage = source.compare(stored, turn | source.with_other_keys(stored, tallied), tallied, stamp, limits.range_rows)
    return replace(coverage, arrivals=arrivals)


def spot_check(source: RangedTable, stored: Sequence[Range], limits: Reconcile, stamp: datetime) -> Coverage:
    """For a table whose changes the binlog brings: the last range, and a turn of those that have waited longest."""
    last = len(stored) - 1
    longest_unchecked = sorted(range(last), key=lambda at: stored[at].checked_at)
    turn = _first_rows(stored, longest_unchecked, limits.binlog_rows) | {last}
    others = set(range(last)) - turn
    return replace(source.compare(stored, turn, others, stamp, limits.range_rows), relies_on_log=bool(others))


def watch(
    source: RangedTable, stored: Sequence[Range], settings: Settings, stamp: datetime, search: Search
) -> Coverage:
    """For the live loop: the newest rows, in small ranges, and the keys of the others as often as is cheap."""
    ranges, watched = _rejoined(stored, settings, search)
    arrivals = _take_in_arrivals(source, ranges, search, stamp, settings.live.batch_rows)
    unknown = {at for at, one in enumerate(ranges) if one.keys is None} - watched
    taken = _first_rows(ranges, sorted(unknown, reverse=True), settings.live.batch_rows)
    with_room = source.with_room(ranges) - watched - unknown
    differing, tallied = _search(source, ranges, with_room, search)
    is_searched = tallied == with_room
    range_rows = max(1, settings.reconcile.range_rows // 10)
    most_cuts = max(1, settings.live.batch_rows // range_rows)
    coverage = source.compare(ranges, watched | taken | differing, tallied, stamp, range_rows, most_cuts)
    if is_searched:
        search.growing.clear()
    if differing:
        search.growing |= {coverage.ranges[at].low for at in coverage.changed}
    coverage.is_complete = is_searched and taken == unknown and not coverage.is_behind
    coverage.has_backlog = taken != unknown or coverage.is_behind
    coverage.arrivals = arrivals
    return source.with_floor(coverage) if is_searched else coverage


def _first_rows(ranges: Sequence[Range], positions: Sequence[int], rows: int) -> set[int]:
    chosen = set()
    for at in positions:
        if rows <= 0:
            break
        chosen.add(at)
        rows -= ranges[at].row_count
    return chosen


def _rejoined(stored: Sequence[Range], settings: Settings, search: Search) -> tuple[list[Range], set[int]]:
    """The ranges, with small ones joined again as they grow old, and the positions of the newest."""
    ranges = list(stored)
    watched = min(_first_rows(ranges, range(len(ranges))[::-1], settings.live.watch_rows))
    for at in range(watched - 1, max(1, watched - _RECENT_RANGES), -1):
        first, second = ranges[at - 1 : at + 1]
        is_small = first.row_count + second.row_count <= settings.reconcile.range_rows
        has_sums = not (is_digest(first.checksum) or is_digest(second.checksum))
        if is_small and has_sums and search.growing.isdisjoint((first.low, second.low)):
            ranges[at - 1 : at + 1] = [joined(first, second)]
            watched -= 1
    return ranges, set(range(watched, len(ranges)))


def _take_in_arrivals(
    source: RangedTable, ranges: list[Range], search: Search, stamp: datetime, most_rows: int
) -> Condition | None:
    """Adds the rows at the ends of the key's series to their ranges' sums, so that only they need be read.

    A row that is counted twice, or not at all, makes its range differ, and the range is then read.
    """
    if (arrivals := source.keys.arrivals(search)) is None:
        return None
    tallies = source.tallies(ranges, set(range(len(ranges))), arrivals)
    if sum(tally.rows for tally in tallies.values()) > most_rows:
        search.hurry()
        return None
    _add_to_sums(source, ranges, arrivals, tallies, stamp)
    return arrivals


def _add_to_sums(
    source: RangedTable, ranges: list[Range], arrivals: Condition, tallies: Mapping[int, Tally], stamp: datetime
) -> None:
    for at, tally in tallies.items():
        if tally.rows:
            within = source.table.within(source.column, Coverage(ranges).span(at))
            if is_digest(known := ranges[at].checksum):
                # A digest cannot be added to. It gives way to a sum, if the rows that it stands for are as before.
                others = sa.and_(within, sa.not_(arrivals))
                is_as_before = source.summary(others, as_digest=True).checksum == known
                total = source.summary(others, as_digest=False).checksum if is_as_before else None
                ranges[at] = replace(ranges[at], checksum=total)
            _, checksum = source.table.checksum(source.compared, sa.and_(within, arrivals))
            ranges[at] = joined(ranges[at], Range(None, tally.rows, checksum, stamp, stamp, tally.keys))


def _search(source: RangedTable, ranges: Sequence[Range], among: set[int], search: Search) -> tuple[set[int], set[int]]:
    """The ranges whose keys have changed, and those that were tallied."""
    if sum(ranges[at].row_count for at in among) <= _CHEAP_KEYS:
        return source.with_other_keys(ranges, among), among
    if search.is_due:
        with search.timed():
            return source.with_other_keys(ranges, among), among
    growing = _first_rows(ranges, [at for at in sorted(among) if ranges[at].low in search.growing], _CHEAP_KEYS)
    return source.with_other_keys(ranges, growing), growing
