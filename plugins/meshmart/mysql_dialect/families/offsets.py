"""Shifts times between zones. MySQL and MariaDB get a zone's offsets in the query, as they may lack zone tables."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from meshmart.mysql_dialect.families.moments import EPOCH, Spelling, written
from meshmart.mysql_dialect.table import RefusalError, quoted

_LISTED = datetime(1900, 1, 1), datetime(2100, 1, 1)
_SHIFTED = datetime(2, 1, 1), datetime(9999, 1, 1)
"""Times outside these, such as the end of a current version, read the same in every zone."""
ONE_SECOND = timedelta(seconds=1)


@cache
def zone_named(name: str) -> tzinfo:
    if found := re.fullmatch(r"([-+])(0?\d|1[0-4]):([0-5]\d)", name):
        return timezone(int(f"{found[1]}1") * timedelta(hours=int(found[2]), minutes=int(found[3])))
    if name.upper() == "UTC":
        return UTC
    if "/" in name:
        # Listing all zones reads each of their files.
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    for known in available_timezones() - {"localtime"}:
        if known.lower() == name.lower():
            return ZoneInfo(known)
    raise RefusalError("Name a zone such as 'Europe/Berlin', or an offset such as '+01:00'.")


def offset_at(zone: tzinfo, instant: datetime) -> timedelta:
    return zone.fromutc(instant.replace(tzinfo=zone)).replace(tzinfo=None) - instant


@cache
def _changes(zone: tzinfo) -> list[tuple[datetime, timedelta, timedelta]]:
    """Each instant at which the offset changes, with the offsets before and after."""
    found, step = [], timedelta(days=4)
    start, before = _LISTED[0], offset_at(zone, _LISTED[0])
    while start < _LISTED[1]:
        end = start + step
        if offset_at(zone, end) != before:
            while end - start > ONE_SECOND:
                middle = start + (end - start) // ONE_SECOND // 2 * ONE_SECOND
                start, end = (middle, end) if offset_at(zone, middle) == before else (start, middle)
            found.append((end, before, before := offset_at(zone, end)))
        start = end
    return found


def _by_period(moment: str, starts: list[datetime], values: list[int]) -> str:
    """MySQL's INTERVAL() is a binary search. There is one value more than there are starts."""
    seconds = ",".join(str(_to_seconds(one)) for one in starts)
    return f"ELT(INTERVAL(TO_SECONDS({moment}),{seconds}) + 1,{','.join(map(str, values))})"


def _to_seconds(moment: datetime) -> int:
    return (moment - datetime.min + timedelta(days=366)) // ONE_SECOND


def _listed_offset(zone: tzinfo, moment: str, starts: list[datetime]) -> str:
    offsets = [offset_at(zone, _LISTED[0]), *(after for _, _, after in _changes(zone))]
    return _by_period(moment, [_SHIFTED[0], *starts, _SHIFTED[1]], [0, *(one // ONE_SECOND for one in offsets), 0])


def within(moment: str, shifted: str, bounds: tuple[datetime, datetime] = _SHIFTED) -> str:
    return f"CASE WHEN {moment} BETWEEN {written(bounds[0])} AND {written(bounds[1])} THEN {shifted} ELSE {moment} END"


def _moved(moment: str, by: timedelta) -> str:
    return within(moment, f"{moment} + INTERVAL '{by // ONE_SECOND}' SECOND") if by else moment


@lru_cache(maxsize=256)
def local_time(on: Spelling, zone: tzinfo, instant: str) -> str:
    if not isinstance(zone, ZoneInfo):
        return _moved(instant, offset_at(zone, EPOCH))
    offset = _listed_offset(zone, instant, [start for start, _, _ in _changes(zone)])
    return on.pick(
        within(instant, f"timezone({quoted(zone.key)}, timezone('UTC', {instant}))"),
        within(instant, f"from_utc_timestamp({instant}, {quoted(zone.key)})"),
        f"({instant} + INTERVAL {offset} SECOND)",
    )


@lru_cache(maxsize=256)
def utc_time(on: Spelling, zone: tzinfo, local: str) -> str:
    """As in MySQL, a time that comes twice is the first, and one that is skipped is the moment of the change."""
    if not isinstance(zone, ZoneInfo):
        return _moved(local, -offset_at(zone, EPOCH))
    name, changes = quoted(zone.key), _changes(zone)

    def utc(moment: str) -> str:
        return on.pick(f"timezone('UTC', timezone({name}, {moment}))", f"to_utc_timestamp({moment}, {name})", "")

    # DuckDB takes the second of two times, so the offset of the day before is tried first.
    tried = [utc(f"{local} - INTERVAL '24' HOUR") + " + INTERVAL '24' HOUR", utc(local)]
    cases = " ".join(f"WHEN {local_time(on, zone, f'({one})')} = {local} THEN {one}" for one in tried)
    hour = f"date_trunc('HOUR', {local})"
    found = within(local, f"CASE {cases} ELSE {utc(hour)} END")

    starts = [start + before for start, before, _ in changes]
    listed = f"({local} - INTERVAL {_listed_offset(zone, local, starts)} SECOND)"
    if gaps := [(start, before) for start, before, after in changes if after > before]:
        floors = [(one - EPOCH) // ONE_SECOND for one in (datetime.min, *(start for start, _ in gaps))]
        floor = _by_period(local, [start + before for start, before in gaps], floors)
        listed = f"GREATEST({listed}, {written(EPOCH)} + INTERVAL {floor} SECOND)"
    return on.pick(found, found, listed)


def instant_of(zone: tzinfo, local: datetime) -> datetime:
    if not _SHIFTED[0] <= local <= _SHIFTED[1]:
        return local
    instant = local.replace(tzinfo=zone).astimezone(UTC).replace(tzinfo=None)
    if instant + offset_at(zone, instant) == local:
        return instant
    return max((start for start, _, _ in _changes(zone) if start <= instant), default=instant)
