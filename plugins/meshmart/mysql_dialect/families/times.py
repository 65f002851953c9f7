"""Times of day and durations."""

import re
from dataclasses import replace

from sqlglot import exp

from meshmart.mysql_dialect.families.date_casts import read_literal, with_digits
from meshmart.mysql_dialect.families.moments import (
    HOUR,
    LONGEST_TIME,
    MINUTE,
    SECOND,
    Spelling,
    digits_of_seconds,
    each,
)
from meshmart.mysql_dialect.table import (
    Call,
    Family,
    Form,
    RefusalError,
    Translated,
    as_given,
    branches_of,
    everywhere,
    may_come_from,
    type_of,
    unwrapped,
)
from meshmart.mysql_dialect.types import BOOLEAN, INTEGER, TEXT, TIME, Type

times = Family("times", "Times of day")

_HELD_AS_TEXT = "MySQL holds it as text, and may take a year for minutes. Write CAST(… AS DATETIME) first."
_DATED = "^ *([0-9]+[-/.][0-9]+[-/.][0-9]+ +[0-9]|[0-9]{12})"
_RESPELLINGS = (
    ("^ +|[^0-9]+$", ""),
    ("^(-?[0-9]+:[0-9:.]+)[-+Z].*", r"\1"),
    ("^(-?)([0-9]{1,4})-.*", r"\1\2"),
    ("^(-?)([0-9]{1,7}([.][0-9]+)?)$", r"\1x0000\2"),
    ("x0*([0-9]+)([0-9]{2})([0-9]{2})", r"\1:\2:\3"),
    ("^(-?[0-9]+:[0-9]+)$", r"\1:00"),
)
"""From the other spellings that MySQL reads to the usual one. Bare digits end in seconds."""
_VALID = "^(-?)(?:([0-9]{1,2}) )?([0-9]{1,6}):([0-5]?[0-9]):([0-5]?[0-9])(?:[.]([0-9]+))?$"


def _limited(microseconds: str) -> str:
    beyond = f"WHEN {microseconds} > {LONGEST_TIME} THEN {LONGEST_TIME} WHEN {microseconds} < -{LONGEST_TIME}"
    return f"CASE {beyond} THEN -{LONGEST_TIME} ELSE {microseconds} END"


def _respelled(on: Spelling) -> str:
    text = "@0"
    for pattern, by in _RESPELLINGS:
        text = on.replaced(text, pattern, by)
    return text


def _read(on: Spelling) -> str:
    sign, *numbers, fraction = (on.group("@0", _VALID, at) for at in range(1, 7))
    days, hours, minutes, seconds = (on.whole(on.joined("'0'", one)) for one in numbers)
    micros = on.whole(f"left({on.joined(fraction, repr('000000'))}, 6)")
    size = f"((({days} * 24 + {hours}) * 60 + {minutes}) * 60 + {seconds}) * {SECOND} + {micros}"
    signed = f"CASE {sign} WHEN '-' THEN -1 ELSE 1 END * least({size}, {LONGEST_TIME})"
    return f"CASE WHEN {on.matches('@0', _VALID)} THEN {signed} END"


times.add("MESHMART_IS_DATED", "text", each(BOOLEAN, lambda on: on.matches("@0", _DATED)))
times.add("MESHMART_RESPELLED_TIME", "text", each(TEXT, _respelled))
times.add("MESHMART_READ_TIME", "text", each(TIME, _read, can_fail=True))
times.add("MESHMART_MICROSECONDS", "time", everywhere(INTEGER, "@0"))
times.rule("MESHMART_TIME", "integer, integer!")(
    lambda call: each(
        Type("time", call.constant(1)),
        lambda on: on.whole(_limited("@0")),
        f"GREATEST(LEAST(@0, {LONGEST_TIME}), -{LONGEST_TIME})",
    )
)

_SPELLINGS = (
    "ELT(id, '10:20', '-1:2:3', '1 02:03:04', '102030', '5', '10:61:00', '900:00:00', '2024-01-05 10:20:30', "
    "' 7:08:09.25', '1020', '2024-01-05', '23:59:59 PM')"
)


@times.conversion("integer", "time", "TIME(ts) > 120000")
@times.conversion(
    "text",
    "time",
    "TIME(ts) BETWEEN '09:00' AND '19:00:00'",
    "TIME(ts) <= '21:05'",
    "CASE TIME(ts) WHEN '21:05' THEN 1 END",
    "TIME(ts) IN ('21:05:00', '01:30:00')",
    "TIME(ts) > TIME '9:00'",
    f"CAST({_SPELLINGS} AS TIME)",
    "CAST(CONCAT(n, ':00:00+02:00') AS TIME)",
    "CAST(CONCAT(d, ' 10:00:00+02:00') AS TIME)",
)
def _text_as_time(call: Call) -> Form | str:
    if call.constant(0) is None:
        dated, bare = "TIME(MESHMART_NOT_TEXT(@0:datetime))", "MESHMART_READ_TIME(MESHMART_RESPELLED_TIME(@0))"
        return f"IF(MESHMART_IS_DATED(@0), {dated}, {bare})"
    if re.match(_DATED, text := str(call.constant(0))):
        return "TIME(@0:datetime)"
    for pattern, by in _RESPELLINGS:
        text = re.sub(pattern, by, text)
    if not (found := re.match(_VALID, text)):
        raise RefusalError("It is no time. Write one like '23:59:59'.")
    sign, *numbers, fraction = found.groups("")
    days, hours, minutes, seconds = (int(one or 0) for one in numbers)
    size = (days * 24 + hours) * HOUR + minutes * MINUTE + seconds * SECOND + int(fraction.ljust(6, "0")[:6])
    return each(Type("time", min(len(fraction), 6)), lambda on: on.whole(f"{sign}{min(size, LONGEST_TIME)}"))


@times.conversion("date", "time", "TIME(d)")
@times.conversion("datetime", "time", "TIME(ts)", "TIME(d - INTERVAL 60 YEAR + INTERVAL 1 HOUR)")
def _time_of_day(call: Call) -> Form:
    if call.types[0].is_text:
        raise RefusalError(_HELD_AS_TEXT)
    return each(Type("time", call.types[0].scale), lambda on: on.clock("@0"))


def part_of_time(on: Spelling, unit: str) -> str:
    return {
        "HOUR": on.div("abs(@0)", HOUR),
        "MINUTE": f"{on.div('abs(@0)', MINUTE)} % 60",
        "SECOND": f"{on.div('abs(@0)', SECOND)} % 60",
        "MICROSECOND": f"abs(@0) % {SECOND}",
    }[unit]


def padded_hours(on: Spelling) -> str:
    hours = part_of_time(on, "HOUR")
    return f"CASE WHEN {hours} < 100 THEN {on.padded(hours)} ELSE {on.text(hours)} END"


SIGN = "CASE WHEN @0 < 0 THEN '-' WHEN @0 >= 0 THEN '' END"


@times.conversion("time", "text", "CAST(SEC_TO_TIME(i * 10) AS CHAR)", "CAST(SEC_TO_TIME(x) AS CHAR)")
def _time_as_text(call: Call) -> Form:
    def text(on: Spelling) -> str:
        minutes, seconds = (on.padded(part_of_time(on, unit)) for unit in ("MINUTE", "SECOND"))
        micros = on.padded(part_of_time(on, "MICROSECOND"), 6)
        whole = on.joined(SIGN, padded_hours(on), "':'", minutes, "':'", seconds, "'.'", micros)
        return with_digits(whole, call.types[0].scale)

    return each(TEXT, text, with_digits("TIME_FORMAT(SEC_TO_TIME(@0 * 0.000001), '%H:%i:%s.%f')", call.types[0].scale))


@times.rule(
    "HOUR, MINUTE, SECOND, MICROSECOND",
    "time",
    *(f"{unit}({of})" for unit in ("HOUR", "MINUTE", "SECOND", "MICROSECOND") for of in ("ts", "SEC_TO_TIME(x)")),
    "HOUR(d)",
    "MINUTE(CONCAT(d, IF(b, 'T', ' '), '10:40:00', ELT(n, '+02:00', 'Z', '')))",
    "HOUR('2024-01-05 10:20:30')",
    note="As in MySQL, text like 2024-01-05T10:20:30 is read as 00:20:24. CAST it AS DATETIME first.",
)
def _part(call: Call) -> Form:
    return each(INTEGER, lambda on: part_of_time(on, call.name))


@times.rule("TIME", "time", "TIME('10:20')", "TIME(FROM_UNIXTIME(i / 7))")
def _time(call: Call) -> Form | str:
    return _rounded(call.types[0].scale) if call.types[0].may_hide_digits else "@0"


@times.rule(
    "CAST AS TIME",
    "time, integer!?",
    "CAST(ts AS TIME)",
    "CAST(FROM_UNIXTIME(x) AS TIME)",
    "CAST(SEC_TO_TIME(x) AS TIME(3))",
    "TIME '10:20:30'",
    written="CAST(@0 AS TIME)",
)
def _as_time(call: Call) -> Form:
    scale, given = digits_of_seconds(call, 1), call.arguments[0]
    if scale < call.types[0].scale and may_come_from(given, "MESHMART_TIME", "ADDTIME", "SUBTIME"):
        raise RefusalError("MySQL may round a duration to -00:00:00. Round its seconds, as in SEC_TO_TIME(ROUND(…)).")
    return _rounded(scale)


def _rounded(scale: int) -> Form:
    step = 10 ** (6 - scale)
    half = f"CASE WHEN @0 < 0 THEN -{step // 2} ELSE {step // 2} END"
    return each(Type("time", scale), lambda on: f"{on.div(f'@0 + {half}', step)} * {step}")


times.add(
    "TIME_TO_SEC",
    "time",
    each(INTEGER, lambda on: on.div("@0", SECOND)),
    "TIME_TO_SEC(ts)",
    "TIME_TO_SEC('-1:00:01.9')",
)


@times.rule(
    "SEC_TO_TIME",
    "number",
    "SEC_TO_TIME(i)",
    "SEC_TO_TIME(i * 100)",
    "SEC_TO_TIME(i * 9999999999)",
    "CONCAT(SEC_TO_TIME(i / 7))",
)
def _sec_to_time(call: Call) -> str:
    given = call.types[0]
    scale = 6 if given.kind == "double" else min(given.scale, 6)
    seconds = f"GREATEST(LEAST(@0, {LONGEST_TIME // SECOND}), -{LONGEST_TIME // SECOND})"
    return f"MESHMART_TIME(CAST(CAST({seconds} AS DECIMAL(24,6)) * {SECOND} AS SIGNED), {scale})"


@times.rule("MAKETIME", "integer, integer, decimal|integer", "MAKETIME(i, n, 30)", "CONCAT(MAKETIME(1, 2, x))")
def _maketime(call: Call) -> str:
    seconds = "IF(@0 < 0, -1, 1) * (ABS(@0) * 3600 + @1 * 60 + @2)"
    return f"SEC_TO_TIME(IF(@1 BETWEEN 0 AND 59 AND @2 >= 0 AND @2 < 60, {seconds}, NULL))"


def _typed(call: Call, at: int) -> str:
    """An argument that may be a datetime or a time."""
    if (text := call.constant(at)) is None:
        raise RefusalError("Say what the text holds, with CAST(… AS DATETIME) or CAST(… AS TIME).")
    return f"@{at}:{read_literal(text)[1].kind if re.match(' *[0-9]+[-/]', text) else 'time'}"


@times.rule(
    "TIMEDIFF",
    "datetime|date|time|text, datetime|date|time|text",
    "TIMEDIFF(ts, '2024-03-01 00:00:00')",
    "TIMEDIFF(TIME(ts), '12:00')",
    "TIMEDIFF(d, DATE '2023-01-02')",
    note="As in MySQL, a time is at most 838:59:59. TIMESTAMPDIFF has no such limit.",
)
def _timediff(call: Call) -> str:
    kinds = [one.kind for one in call.types]
    if "text" in kinds:
        return (
            f"TIMEDIFF({', '.join(_typed(call, at) if kind == 'text' else f'@{at}' for at, kind in enumerate(kinds))})"
        )
    if kinds[0] != kinds[1]:
        raise RefusalError("MySQL gives NULL unless both are of one type. CAST both AS DATETIME, or both AS TIME.")
    if kinds[0] == "datetime" and any(map(_may_choose_a_date, call.arguments)):
        raise RefusalError("MySQL gives NULL where a date is chosen. CAST each choice AS DATETIME.")
    of_times = "MESHMART_MICROSECONDS(@0) - MESHMART_MICROSECONDS(@1)"
    difference = of_times if kinds[0] == "time" else "TIMESTAMPDIFF(MICROSECOND, @1, @0)"
    return f"MESHMART_TIME({difference}, {max(one.digits_of_seconds for one in call.types)})"


def _may_choose_a_date(node: exp.Expr) -> bool:
    if isinstance(node := unwrapped(node), Translated) and node.name == "TO datetime":
        return _may_choose_a_date(node.expressions[0])
    branches = [as_given(one) for one in branches_of(node)]
    return any(type_of(one).kind == "date" or _may_choose_a_date(one) for one in branches)


@times.rule(
    "ADDTIME, SUBTIME",
    "datetime|instant|time|text, time",
    "ADDTIME(ts, '1 02:00:00')",
    "SUBTIME(TIME(ts), '12:30')",
    "ADDTIME('10:00:00', SEC_TO_TIME(i))",
    "SUBTIME('2024-03-01 00:00:00', '0:0:1')",
)
def _addtime(call: Call) -> Form | str:
    given, sign = call.types[0], "+" if call.name == "ADDTIME" else "-"
    if given.kind == "text":
        return f"{call.name}({_typed(call, 0)}, @1)"
    if given.is_text:
        raise RefusalError(_HELD_AS_TEXT)
    if given.kind == "instant":
        return f"MESHMART_INSTANT({call.name}(@0:datetime, @1))"
    type = replace(given, scale=max(one.scale for one in call.types))
    if given.kind == "time":
        return everywhere(type, _limited(f"@0 {sign} @1"))
    return each(type, lambda on: on.at(f"{on.epoch('@0')} {sign} @1"))


@times.rule("TIMESTAMP", "datetime|instant, time", "TIMESTAMP(d, '10:30:00')", "TIMESTAMP(d, TIME(ts))")
def _timestamp(call: Call) -> str:
    return "ADDTIME(TIMESTAMP(@0), @1)" if call.types[0].is_text else "ADDTIME(@0, @1)"
