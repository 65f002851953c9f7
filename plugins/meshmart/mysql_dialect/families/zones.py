"""Instants and the shop's clock, CONVERT_TZ, Unix time and the present."""

from dataclasses import replace

from meshmart.mysql_dialect.families.moments import (
    EPOCH,
    SECOND,
    Spelling,
    digits_of_seconds,
    each,
    known_moment,
    literal,
)
from meshmart.mysql_dialect.families.offsets import (
    ONE_SECOND,
    instant_of,
    local_time,
    offset_at,
    utc_time,
    within,
    zone_named,
)
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, Translated, everywhere, unwrapped
from meshmart.mysql_dialect.types import INTEGER, Type, decimal

zones = Family("zones", "Time zones and the present")

_LAST_UNIX_TIME = 32536771199


@zones.conversion("instant", "datetime", "ts > d", "HOUR(ts + INTERVAL 1 HOUR)")
def _on_the_shops_clock(call: Call) -> Form:
    type, given = replace(call.types[0], kind="datetime"), unwrapped(call.arguments[0])
    if isinstance(given, Translated) and given.name == "TO instant":
        # The way there and back would move a time that the clocks skip.
        given.meta["form"] = everywhere(type, "@0")
        return everywhere(type, "@0")
    return each(type, lambda on: local_time(on, zone_named(call.zone), "@0"))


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
    type, zone = replace(call.types[0], kind="instant"), zone_named(call.zone)
    if moment := known_moment(call):
        return literal(type, instant_of(zone, moment))
    return each(type, lambda on: utc_time(on, zone, "@0"))


zones.add("MESHMART_INSTANT", "instant", "@0")


@zones.rule(
    "CONVERT_TZ",
    "datetime|instant, text!, text!",
    ("CONVERT_TZ(ts, 'UTC', 'Europe/Berlin')", "CONVERT_TZ(ts, 'America/New_York', 'Europe/Berlin')"),
    ("DATE(CONVERT_TZ(ts, '+00:00', '+05:30'))", "DATE(CONVERT_TZ(ts, 'America/New_York', '+05:30'))"),
    ("CONVERT_TZ(CAST(ts AS DATETIME), 'UTC', '+01:00')", "CONVERT_TZ(ts, 'America/New_York', '+01:00')"),
    "CONVERT_TZ(day_text, 'Australia/Sydney', 'America/Sao_Paulo')",
    "CONVERT_TZ(d, '-03:30', 'asia/kolkata')",
    "CONVERT_TZ(d + INTERVAL 150 MINUTE, 'America/New_York', 'UTC')",
    "CONVERT_TZ(d + INTERVAL 90 MINUTE, 'America/New_York', 'Europe/London')",
    "CONVERT_TZ(d + INTERVAL 40 YEAR, 'UTC', '+01:00')",
    "CONVERT_TZ(d - INTERVAL 53 YEAR, 'Europe/Oslo', 'UTC')",
    note="It takes a stored timestamp as its time in UTC, and its result is never shifted again. The server needs "
    "no zone tables. MySQL and MariaDB are given each zone's rules for 1900 to 2099. For a zone in a column, "
    "write a CASE with a CONVERT_TZ for each.",
)
def _convert_tz(call: Call) -> Form:
    source, target = zone_named(call.constant(1)), zone_named(call.constant(2))
    first, last = (one + offset_at(source, one) for one in (EPOCH + ONE_SECOND, EPOCH + _LAST_UNIX_TIME * ONE_SECOND))
    return each(
        Type("datetime", call.types[0].digits_of_seconds, is_converted=True),
        lambda on: within("@0", local_time(on, target, f"({utc_time(on, source, '@0')})"), (first, last)),
    )


@zones.rule(
    "UNIX_TIMESTAMP",
    "datetime|instant?",
    "UNIX_TIMESTAMP(ts)",
    "UNIX_TIMESTAMP(d)",
    "UNIX_TIMESTAMP(FROM_UNIXTIME(i / 7)) * 100",
    "UNIX_TIMESTAMP(d + INTERVAL 10 YEAR)",
    "UNIX_TIMESTAMP('1960-01-01')",
    "UNIX_TIMESTAMP('2024-11-03 01:30:00.25')",
    note="NULL for text that is no date, where MySQL gives 0.",
)
def _unix_timestamp(call: Call) -> Form | str:
    if not call.arguments:
        return "UNIX_TIMESTAMP(NOW())"
    if call.types[0].is_converted and call.zone != "UTC":
        raise RefusalError("MySQL would take it for the shop's time. Write TIMESTAMPDIFF(SECOND, '1970-01-01', …).")
    if call.types[0].kind == "datetime":
        return "UNIX_TIMESTAMP(@0:instant)"
    scale = call.types[0].digits_of_seconds
    carried = 6 if scale else 0

    def seconds(on: Spelling) -> str:
        epoch = on.epoch("@0")
        kept = (
            f"CASE WHEN {epoch} NOT BETWEEN {SECOND} AND {(_LAST_UNIX_TIME + 1) * SECOND - 1} THEN 0 ELSE {epoch} END"
        )
        return (
            f"CAST(CAST({kept} AS DECIMAL(18,0)) * 0.000001 AS DECIMAL(18,{carried}))"
            if scale
            else on.div(kept, SECOND)
        )

    return each(decimal(scale, carried, 18 - carried) if scale else INTEGER, seconds)


@zones.rule(
    "FROM_UNIXTIME",
    "decimal|integer|double|text, text!?",
    "FROM_UNIXTIME(i)",
    "FROM_UNIXTIME(1700000000 + i * 10000)",
    "FROM_UNIXTIME(x)",
    "FROM_UNIXTIME(1700000000123 / 1000)",
    "FROM_UNIXTIME(f)",
    "FROM_UNIXTIME(-f)",
    "FROM_UNIXTIME(i / 7)",
    "MICROSECOND(FROM_UNIXTIME(i / 7))",
    "FROM_UNIXTIME('1700000000')",
    "FROM_UNIXTIME(i * 3600, '%Y-%m-%d %H')",
)
def _from_unixtime(call: Call) -> Form | str:
    given = call.types[0]
    if len(call.arguments) > 1:
        return "DATE_FORMAT(FROM_UNIXTIME(@0), @1)"
    if given.kind in ("double", "text"):
        return "FROM_UNIXTIME(CAST(IF(@0:double BETWEEN 0 AND 1e11, @0, NULL) AS DECIMAL(30,6)))"

    def instant(on: Spelling) -> str:
        epoch = f"CAST(@0 AS DECIMAL(24,6)) * {SECOND}"
        return f"CASE WHEN @0 >= 0 AND @0 < {_LAST_UNIX_TIME + 1} THEN {on.at(on.whole(epoch))} END"

    return each(Type("instant", min(given.scale, 6)), instant)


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
zones.add("CURTIME, CURRENT_TIME", "integer!", "TIME(NOW(@0))", "CURTIME(3) = TIME(NOW(3))")
zones.add("UTC_DATE", "", "DATE(UTC_TIMESTAMP())", "UTC_DATE() = DATE(UTC_TIMESTAMP())")
zones.add("UTC_TIME", "", "TIME(UTC_TIMESTAMP())", "UTC_TIME() = TIME(UTC_TIMESTAMP())")
