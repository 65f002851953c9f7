"""Conversions between dates, datetimes and text, asked for or not."""

import re
from dataclasses import replace
from datetime import datetime

from sqlglot import exp

# Its casts to numbers must be tried before those here, which would take text for a date.
from meshmart.mysql_dialect.families import conversions  # noqa: F401
from meshmart.mysql_dialect.families.moments import (
    DAY,
    DAYS_TO_1970,
    MINUTE,
    Spelling,
    digits_of_seconds,
    each,
    known_moment,
    literal,
    written,
)
from meshmart.mysql_dialect.families.offsets import local_time, zone_named
from meshmart.mysql_dialect.table import (
    Call,
    Family,
    Form,
    RefusalError,
    Translated,
    constant_of,
    everywhere,
    unwrapped,
)
from meshmart.mysql_dialect.types import DATE, DATETIME, TEXT, Type

date_casts = Family("date_casts", "Casts of dates")

_LEAP_YEAR = "[0-9]{2}(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_MONTH_AND_DAY = "(0?[1-9]|1[0-2])-(0?[1-9]|1[0-9]|2[0-8])|(0?[13-9]|1[0-2])-(29|30)|(0?[13578]|1[02])-31"
_CLOCK = "([01]?[0-9]|2[0-3]):[0-5]?[0-9](:[0-5]?[0-9]([.][0-9]+)?)?"
_VALID = f"^({_YEAR}-({_MONTH_AND_DAY})|({_LEAP_YEAR})-0?2-29)( {_CLOCK})?$"
"""Casting anything else would stop MySQL from writing a table."""
_PACKED = "^([0-9]{4}|[0-9]{2})([0-9]{2})([0-9]{2})"
_RESPELLINGS = (
    (r"^\s+|[^0-9]+$", ""),
    (_PACKED + "T?([0-9]{2})([0-9]{2})([0-9]{2}([.][0-9]+)?)$", r"\1-\2-\3 \4:\5:\6"),
    (_PACKED + "$", r"\1-\2-\3"),
    ("^([0-9]+)[!-/:-@^_]([0-9]+)[!-/:-@^_]([0-9]+)", r"\1-\2-\3"),
    ("^([0-6][0-9]-)", r"20\1"),
    ("^([7-9][0-9]-)", r"19\1"),
    (r"T|\s+", " "),
    ("( [0-9]+)$", r"\1:00"),
    ("( [0-9]+)[-.]([0-9]+)[-.]([0-9]+)", r"\1:\2:\3"),
)
"""From the other spellings that MySQL reads to the usual one."""
_WITH_OFFSET = "^ *([0-9]+-[0-9]+-[0-9]+)[ T]([0-9]+:[0-9]+:[0-9.]+)([-+])(0[0-9]|1[0-4]):([0-5][0-9]) *$"


def checked_datetime(on: Spelling, text: str) -> str:
    """NULL unless the text is a valid date or datetime in the usual spelling."""
    found = f"regexp_substr({text}, '{_VALID}')"
    return on.datetime(on.pick(f"nullif(regexp_extract({text}, '{_VALID}'), '')", found, found, f"nullif({found}, '')"))


def _read_with_offset(on: Spelling, zone: str) -> str:
    sign, hours, minutes = (on.group("@0", _WITH_OFFSET, at) for at in (3, 4, 5))
    offset = f"CASE {sign} WHEN '-' THEN -1 ELSE 1 END * ({on.whole(hours)} * 60 + {on.whole(minutes)}) * {MINUTE}"
    given = checked_datetime(on, on.replaced("@0", _WITH_OFFSET, r"\1 \2"))
    return local_time(on, zone_named(zone), on.at(f"{on.epoch(given)} - {offset}"))


def _may_have_offset(text: exp.Expr) -> bool:
    """Reading one takes much SQL, which a formatted date is spared."""
    if isinstance(text, Translated) and text.name == "DATE_FORMAT":
        return bool(re.search(r"[-+]\d\d:", constant_of(text.expressions[1])))
    return True


def _read(on: Spelling, call: Call) -> str:
    respelled = "@0"
    for pattern, by in _RESPELLINGS:
        respelled = on.replaced(respelled, pattern, by)
    otherwise = checked_datetime(on, respelled)
    if _may_have_offset(unwrapped(call.arguments[0])):
        shifted = _read_with_offset(on, call.zone)
        otherwise = f"CASE WHEN {on.matches('@0', _WITH_OFFSET)} THEN {shifted} ELSE {otherwise} END"
    return f"coalesce({checked_datetime(on, '@0')}, {otherwise})"


def read_literal(text: str) -> tuple[datetime, Type]:
    for pattern, by in _RESPELLINGS:
        text = re.sub(pattern, by, text)
    if not re.match(_VALID, text):
        raise RefusalError("Write a date like '2024-12-31' or '2024-12-31 23:59:59', in the shop's time zone.")
    whole, _, fraction = text.partition(".")
    parts = [int(one) for one in re.split("[- :]", whole)]
    moment = datetime(*parts).replace(microsecond=int(fraction.ljust(6, "0")[:6]))  # type: ignore[arg-type]
    return moment, DATE if len(parts) == 3 else Type("datetime", min(len(fraction), 6))


_SPELLINGS = (
    "ELT(id, '2024/1/5', '20240105', '240105', ' 99-1-5 7:08', '2024-01-05T10:20:30Z', '20240105102030', "
    "'2024-00-10', '1900-02-29', '2024-01-05 24:00:00', '05/01/2024', '2024.01.05 10', '2000-02-29 1:2:3.5')"
)
_OFFSETS = "CONCAT(d, IF(b, 'T01:30:00+09:00', ' 23:00:00.5-08:30'))"


@date_casts.conversion("integer", "datetime", "HOUR(CAST(20240105100000 + i AS DATETIME))")
@date_casts.conversion(
    "text",
    "datetime",
    "CAST(day_text AS DATETIME)",
    f"CAST({_SPELLINGS} AS DATETIME(6))",
    f"CAST({_OFFSETS} AS DATETIME(6))",
    f"DATE({_OFFSETS})",
)
def _as_datetime(call: Call) -> Form | str:
    if (constant := call.constant(0)) is not None:
        moment, type = read_literal(str(constant))
        return literal(Type("datetime", type.scale), moment)
    if call.types[0].kind == "integer":
        return "MESHMART_NOT_TEXT(@0:text)"
    return each(replace(DATETIME, is_text=True), lambda on: _read(on, call), can_fail=True)


@date_casts.conversion("integer", "date", "d > 20230101", "DATE(20240100 + n)")
@date_casts.conversion("text", "date", "DATE(day_text)", "d = '2024-2-29'", "d < '2023-01-01 00:00:01'")
def _text_as_date(call: Call) -> str:
    return "DATE(@0:datetime)"


@date_casts.conversion("datetime", "date", "DATE(ts)")
def _as_date(call: Call) -> Form:
    moment = known_moment(call)
    return literal(DATE, moment) if moment else everywhere(DATE, "CAST(@0 AS DATE)")


@date_casts.conversion("date", "datetime", "CAST(d AS DATETIME)")
def _at_midnight(call: Call) -> Form:
    moment = known_moment(call)
    return (
        literal(DATETIME, moment)
        if moment
        else each(replace(call.types[0], kind="datetime"), lambda on: on.datetime("@0"))
    )


@date_casts.conversion("date", "text", "CAST(d AS CHAR)")
def _date_as_text(call: Call) -> Form:
    return each(TEXT, lambda on: on.text("@0"))


def with_digits(text: str, scale: int) -> str:
    """Of a text that ends in six digits of seconds. A stored time shows them only if it has any."""
    if not scale:
        return f"replace({text}, '.000000', '')"
    return f"reverse(substr(reverse({text}), {7 - scale}))"


@date_casts.conversion("datetime", "text", "CAST(ts AS CHAR)", "CAST(CAST(ts AS DATETIME(3)) AS CHAR)")
def _datetime_as_text(call: Call) -> Form:
    texts = (
        "strftime(@0, '%Y-%m-%d %H:%M:%S.%f')",
        "date_format(@0, 'yyyy-MM-dd HH:mm:ss.SSSSSS')",
        "DATE_FORMAT(@0, '%Y-%m-%d %H:%i:%s.%f')",
    )
    return each(TEXT, lambda on: with_digits(on.pick(*texts), call.types[0].scale))


@date_casts.rule("MESHMART_NOT_TEXT", "datetime|date|instant")
def _not_text(call: Call) -> Form | str:
    (given,) = call.types
    return everywhere(replace(given, is_text=False), "@0") if given.is_text else "@0"


@date_casts.rule("MESHMART_SHOWN_DIGITS", "datetime|instant")
def _shown_digits(call: Call) -> Form:
    step = 10 ** (6 - call.types[0].scale)
    return each(call.types[0], lambda on: on.at(f"{on.epoch('@0')} - {on.clock('@0')} % {step}"))


date_casts.add(
    "CAST AS DATE",
    "date",
    "MESHMART_NOT_TEXT(@0)",
    "CAST(ts AS DATE)",
    "DATE '2024-02-29'",
    note="Text is read year first, as in 2024-12-31, 2024/12/31 or 20241231. Other text gives NULL, "
    "and as a literal is refused.",
    written="CAST(@0 AS DATE)",
)
date_casts.add(
    "DATE",
    "date",
    "MESHMART_NOT_TEXT(@0)",
    "DATE(d)",
    "DATE(DATE_FORMAT(ts, '%Y-%m-01'))",
    "DATE('2024-02-29 23:59:59')",
)


@date_casts.rule(
    "CAST AS DATETIME",
    "datetime|instant, integer!?",
    "CAST(ts AS DATETIME)",
    "CAST(CONCAT('9999-12-31 23:59:59.', id) AS DATETIME)",
    "CAST('2024-12-31 23:59:59.5' AS DATETIME)",
    "CAST(d + INTERVAL 1255000 MICROSECOND AS DATETIME(2))",
    "CAST(d - INTERVAL 60 YEAR + INTERVAL 0.4 SECOND AS DATETIME)",
    "TIMESTAMP '2024-02-29 10:00:00'",
    written="CAST(@0 AS DATETIME)",
)
def _rounded(call: Call) -> Form:
    type = replace(call.types[0], scale=digits_of_seconds(call, 1), is_text=False)
    step, since_year_0 = 10 ** (6 - type.scale), DAYS_TO_1970 * DAY
    if (moment := known_moment(call)) and not moment.microsecond % step:
        return literal(type, moment)

    def nearest(on: Spelling) -> str:
        steps = on.div(f"{on.epoch('@0')} + {since_year_0 + step // 2}", step)
        epoch = f"{steps} * {step} - {since_year_0}"
        return f"CASE WHEN {epoch} <= {on.epoch(written(datetime.max))} THEN {on.at(epoch)} END"

    return each(type, nearest)


@date_casts.rule(
    "TIMESTAMP",
    "datetime|instant",
    "TIMESTAMP(d)",
    "TIMESTAMP(ts)",
    "CONCAT(TIMESTAMP(day_text))",
    "TIMESTAMP(d + INTERVAL (i / 7) SECOND)",
)
def _timestamp(call: Call) -> Form | str:
    (given,) = call.types
    if given.is_text:
        return everywhere(replace(given, scale=6, is_text=False), "@0")
    return f"CAST(@0 AS DATETIME({given.scale}))" if given.may_hide_digits else "@0"


def _as_digits(call: Call) -> str:
    if call.types[0].is_text or call.types[0].scale:
        raise RefusalError("Write CAST(… AS DATE) or CAST(… AS DATETIME) first.")
    if call.types[0].kind == "date":
        return "EXTRACT(YEAR_MONTH FROM @0) * 100 + DAY(@0)"
    return "CAST(DATE_FORMAT(CAST(@0 AS DATETIME), '%Y%m%d%H%i%s') AS SIGNED)"


for _name in ("SIGNED", "UNSIGNED"):
    _samples = f"CAST(d AS {_name})", f"CAST(ts AS {_name})"
    date_casts.rule(f"CAST AS {_name}", "datetime|date", *_samples, written=f"CAST(@0 AS {_name})")(_as_digits)
date_casts.refuse("CAST AS YEAR", "Write YEAR(…) of a date, or CAST(… AS SIGNED) of a number.")
