"""Time zones. MySQL and MariaDB get a zone's changes of offset in the query, since a server may have no zone tables."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from meshmart.mysql_dialect.families.moments import (
    EPOCH,
    SECOND,
    Spelling,
    as_kind,
    digits_of_seconds,
    each,
    known_moment,
    literal,
    unwrapped,
    written,
)
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, Translated, everywhere, quoted
from meshmart.mysql_dialect.types import INTEGER, Type, decimal

zones = Family("zones", "Time zones and the present")

_LISTED = datetime(1900, 1, 1), datetime(2100, 1, 1)
_SHIFTED = datetime(2, 1, 1), datetime(9999, 1, 1)
"""Times outside these, such as the end of a current version, read the same in every zone."""
_LAST_UNIX_TIME = 32536771199
_TICK = timedelta(seconds=1)


@cache
def _zone(name: str) -> tzinfo:
    if found := re.fullmatch(r"([-+])(0?\d|1[0-4]):([0-5]\d)", name):
        return timezone(int(f"{found[1]}1") * timedelta(hours=int(found[2]), minutes=int(found[3])))
    if name.upper() == "UTC":
        return UTC
    for known in available_timezones() - {"localtime"}:
        if known.lower() == name.lower():
            return ZoneInfo(known)
    raise RefusalError("Name a zone such as 'Europe/Berlin', or an offset such as '+01:00'.")


def _offset(zone: tzinfo, instant: datetime) -> timedelta:
    return zone.fromutc(instant.replace(tzinfo=zone)).replace(tzinfo=None) - instant


@cache
def _changes(zone: tzinfo) -> list[tuple[datetime, timedelta, timedelta]]:
    """Each instant at which the offset changes, with the offsets before and after."""
    found, step = [], timedelta(days=4)
    start, before = _LISTED[0], _offset(zone, _LISTED[0])
    while start < _LISTED[1]:
        end = start + step
        if _offset(zone, end) != before:
            while end - start > _TICK:
                middle = start + (end - start) // _TICK // 2 * _TICK
                start, end = (middle, end) if _offset(zone, middle) == before else (start, middle)
            found.append((end, before, before := _offset(zone, end)))
        start = end
    return found


def _by_period(moment: str, starts: list[datetime], values: list[int]) -> str:
    """MySQL's INTERVAL() is a binary search. There is one value more than there are starts."""
    seconds = ",".join(str(_to_seconds(one)) for one in starts)
    return f"ELT(INTERVAL(TO_SECONDS({moment}),{seconds}) + 1,{','.join(map(str, values))})"


def _to_seconds(moment: datetime) -> int:
    return (moment - datetime.min + timedelta(days=366)) // _TICK


def _listed_offset(zone: tzinfo, moment: str, starts: list[datetime]) -> str:
    offsets = [_offset(zone, _LISTED[0]), *(after for _, _, after in _changes(zone))]
    return _by_period(moment, [_SHIFTED[0], *starts, _SHIFTED[1]], [0, *(one // _TICK for one in offsets), 0])


def _within(moment: str, shifted: str, bounds: tuple[datetime, datetime] = _SHIFTED) -> str:
    return f"CASE WHEN {moment} BETWEEN {written(bounds[0])} AND {written(bounds[1])} THEN {shifted} ELSE {moment} END"


def _moved(moment: str, by: timedelta) -> str:
    return _within(moment, f"{moment} + INTERVAL '{by // _TICK}' SECOND") if by else moment


def _local(on: Spelling, zone: tzinfo, instant: str) -> str:
    if not isinstance(zone, ZoneInfo):
        return _moved(instant, _offset(zone, EPOCH))
    offset = _listed_offset(zone, instant, [start for start, _, _ in _changes(zone)])
    return on.pick(
        _within(instant, f"timezone({quoted(zone.key)}, timezone('UTC', {instant}))"),
        _within(instant, f"from_utc_timestamp({instant}, {quoted(zone.key)})"),
        f"({instant} + INTERVAL {offset} SECOND)",
    )


def _utc(on: Spelling, zone: tzinfo, local: str) -> str:
    """As in MySQL, a time that comes twice is the first, and one that is skipped is the moment of the change."""
    if not isinstance(zone, ZoneInfo):
        return _moved(local, -_offset(zone, EPOCH))
    name, changes = quoted(zone.key), _changes(zone)

    def utc(moment: str) -> str:
        return on.pick(f"timezone('UTC', timezone({name}, {moment}))", f"to_utc_timestamp({moment}, {name})", "")

    # DuckDB takes the second of two times, so the offset of the day before is tried first.
    tried = [utc(f"{local} - INTERVAL '24' HOUR") + " + INTERVAL '24' HOUR", utc(local)]
    cases = " ".join(f"WHEN {_local(on, zone, f'({one})')} = {local} THEN {one}" for one in tried)
    hour = f"date_trunc('HOUR', {local})"
    found = _within(local, f"CASE {cases} ELSE {utc(hour)} END")

    starts = [start + before for start, before, _ in changes]
    listed = f"({local} - INTERVAL {_listed_offset(zone, local, starts)} SECOND)"
    if gaps := [(start, before) for start, before, after in changes if after > before]:
        floors = [(one - EPOCH) // _TICK for one in (datetime.min, *(start for start, _ in gaps))]
        floor = _by_period(local, [start + before for start, before in gaps], floors)
        listed = f"GREATEST({listed}, {written(EPOCH)} + INTERVAL {floor} SECOND)"
    return on.pick(found, found, listed)


def _utc_of(zone: tzinfo, local: datetime) -> datetime:
    if not _SHIFTED[0] <= local <= _SHIFTED[1]:
        return local
    instant = local.replace(tzinfo=zone).astimezone(UTC).replace(tzinfo=None)
    if instant + _offset(zone, instant) == local:
        return instant
    return max((start for start, _, _ in _changes(zone) if start <= instant), default=instant)


@zones.conversion("instant", "datetime", "CAST(ts AS DATETIME)", "ts > d", "HOUR(ts + INTERVAL 1 HOUR)")
def _on_the_shops_clock(call: Call) -> Form:
    type, given = as_kind(call.types[0], "datetime"), unwrapped(call.arguments[0])
    if isinstance(given, Translated) and given.name == "TO instant":
        # The way there and back would move a time that the clocks skip.
        given.meta["form"] = everywhere(type, "@0")
        return everywhere(type, "@0")
    return each(type, lambda on: _local(on, _zone(call.zone), "@0"))


@zones.conversion(
    "datetime",
    "instant",
    "ts >= '2023-01-01'",
    "ts < '2024-03-10 02:30:00'",
    "ts BETWEEN '2024-11-03' AND '2024-11-03 01:30:00'",
    "ts < DATE '2024-12-01'",
    "ts < '9999-12-31 23:59:59'",
    "COALESCE(ts, d)",
)
def _as_instant(call: Call) -> Form:
    type, zone = as_kind(call.types[0], "instant"), _zone(call.zone)
    if moment := known_moment(call):
        return literal(type, _utc_of(zone, moment))
    return each(type, lambda on: _utc(on, zone, "@0"))


zones.add("MESHMART_INSTANT", "instant", "@0")


@zones.rule(
    "CONVERT_TZ",
    "datetime|instant, text!, text!",
    ("CONVERT_TZ(ts, 'UTC', 'Europe/Berlin')", "CONVERT_TZ(ts, 'America/New_York', 'Europe/Berlin')"),
    ("DATE(CONVERT_TZ(ts, '+00:00', '+05:30'))", "DATE(CONVERT_TZ(ts, 'America/New_York', '+05:30'))"),
    "CONVERT_TZ(day_text, 'Australia/Sydney', 'America/Sao_Paulo')",
    "CONVERT_TZ(d, '-03:30', 'asia/kolkata')",
    "CONVERT_TZ(d + INTERVAL 150 MINUTE, 'America/New_York', 'UTC')",
    "CONVERT_TZ(d + INTERVAL 90 MINUTE, 'America/New_York', 'Europe/London')",
    "CONVERT_TZ(d + INTERVAL 40 YEAR, 'UTC', '+01:00')",
    "CONVERT_TZ(d - INTERVAL 53 YEAR, 'Europe/Oslo', 'UTC')",
    note="It takes a stored timestamp as its time in UTC, and its result is never shifted again. The server needs "
    "no zone tables. MySQL and MariaDB are given each zone's rules for 1900 to 2099.",
)
def _convert_tz(call: Call) -> Form:
    source, target = _zone(call.constant(1)), _zone(call.constant(2))
    first, last = (one + _offset(source, one) for one in (EPOCH + _TICK, EPOCH + _LAST_UNIX_TIME * _TICK))
    return each(
        Type("datetime", call.types[0].scale, is_converted=True),
        lambda on: _within("@0", _local(on, target, f"({_utc(on, source, '@0')})"), (first, last)),
    )


@zones.rule(
    "UNIX_TIMESTAMP",
    "instant?",
    "UNIX_TIMESTAMP(ts)",
    "UNIX_TIMESTAMP(d)",
    "UNIX_TIMESTAMP(d + INTERVAL 10 YEAR)",
    "UNIX_TIMESTAMP('1960-01-01')",
    "UNIX_TIMESTAMP('2024-11-03 01:30:00.25')",
)
def _unix_timestamp(call: Call) -> Form | str:
    if not call.arguments:
        return "UNIX_TIMESTAMP(NOW())"
    scale = call.types[0].scale

    def seconds(on: Spelling) -> str:
        epoch = on.epoch("@0")
        kept = (
            f"CASE WHEN {epoch} NOT BETWEEN {SECOND} AND {(_LAST_UNIX_TIME + 1) * SECOND - 1} THEN 0 ELSE {epoch} END"
        )
        return (
            f"CAST(CAST({kept} AS DECIMAL(18,0)) * 0.000001 AS DECIMAL(18,{scale}))" if scale else on.div(kept, SECOND)
        )

    return each(decimal(scale, digits=18 - scale) if scale else INTEGER, seconds)


@zones.rule(
    "FROM_UNIXTIME",
    "decimal|integer|double|text, text!?",
    "FROM_UNIXTIME(i)",
    "FROM_UNIXTIME(1700000000 + i * 10000)",
    "FROM_UNIXTIME(x)",
    "FROM_UNIXTIME(1700000000123 / 1000)",
    "FROM_UNIXTIME(f)",
    "FROM_UNIXTIME(i / 7)",
    "FROM_UNIXTIME('1700000000')",
    "FROM_UNIXTIME(i * 3600, '%Y-%m-%d %H')",
)
def _from_unixtime(call: Call) -> Form | str:
    given = call.types[0]
    if len(call.arguments) > 1:
        return "DATE_FORMAT(FROM_UNIXTIME(@0), @1)"
    if given.kind in ("double", "text"):
        return "FROM_UNIXTIME(CAST(@0 AS DECIMAL(30,6)))"
    scale = min(given.scale, 6)
    micros = f"CAST(@0 AS DECIMAL(24,{scale})) * {SECOND}"
    return each(
        Type("instant", scale),
        lambda on: f"CASE WHEN @0 >= 0 AND @0 < {_LAST_UNIX_TIME + 1} THEN {on.at(on.whole(micros))} END",
    )


@zones.rule(
    "NOW, CURRENT_TIMESTAMP, LOCALTIME, LOCALTIMESTAMP, SYSDATE, UTC_TIMESTAMP",
    "integer!?",
    "NOW() > '2024-01-01'",
    "MICROSECOND(CURRENT_TIMESTAMP)",
    "TIMESTAMPDIFF(MINUTE, NOW(), UTC_TIMESTAMP()) IN (240, 300)",
    "UNIX_TIMESTAMP() - UNIX_TIMESTAMP(NOW())",
)
def _now(call: Call) -> Form:
    type = Type("instant", digits_of_seconds(call, 0))
    step = 10 ** (6 - type.scale)
    return each(
        replace(type, kind="datetime", is_converted=True) if call.name == "UTC_TIMESTAMP" else type,
        lambda on: on.at(f"{on.div(on.epoch('current_timestamp'), step)} * {step}"),
        f"UTC_TIMESTAMP({type.scale})",
    )


zones.add("CURDATE, CURRENT_DATE", "", "DATE(NOW())", "CURDATE() = DATE(NOW())", "DATEDIFF(CURRENT_DATE, NOW())")
zones.add("CURTIME, CURRENT_TIME", "", "TIME(NOW())", "CURTIME() = TIME(NOW())")
zones.add("UTC_DATE", "", "DATE(UTC_TIMESTAMP())", "UTC_DATE() = DATE(UTC_TIMESTAMP())")
zones.add("UTC_TIME", "", "TIME(UTC_TIMESTAMP())", "UTC_TIME() = TIME(UTC_TIMESTAMP())")
