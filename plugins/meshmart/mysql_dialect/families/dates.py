"""The parts of dates, weeks, and counts of days and months."""

from dataclasses import replace

from meshmart.mysql_dialect.families.moments import DAY, DAYS_TO_1970, SECOND, Spelling, each
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, everywhere
from meshmart.mysql_dialect.types import DATE, INTEGER, TEXT

dates = Family("dates", "Dates")

_DAY = "datetime|date"
_NUMBERED = "366 AND 3652424"

# MySQL's own is unsigned, so that a difference below 0 would be an error.
dates.add("YEAR", _DAY, Form(INTEGER, mysql="CAST(YEAR(@0) AS SIGNED)"), "YEAR(d)", "YEAR(ts)")
for _name in ("QUARTER", "MONTH", "DAYOFYEAR"):
    dates.add(_name, _DAY, Form(INTEGER), f"{_name}(d)", f"{_name}(ts)")
dates.add("DAY, DAYOFMONTH", _DAY, everywhere(INTEGER, "day(@0)"), "DAY(ts)", "DAYOFMONTH(d)", "DAY(day_text)")
dates.add("DAYOFWEEK", _DAY, Form(INTEGER, "dayofweek(@0) + 1"), "DAYOFWEEK(d)", "DAYOFWEEK(ts)")
dates.add("WEEKDAY", _DAY, Form(INTEGER, "isodow(@0) - 1"), "WEEKDAY(d)", "WEEKDAY(ts)")
dates.add("DAYNAME", _DAY, Form(TEXT, spark="date_format(@0, 'EEEE')"), "DAYNAME(d)", "DAYNAME(ts)")
dates.add("MONTHNAME", _DAY, Form(TEXT, spark="date_format(@0, 'MMMM')"), "MONTHNAME(d)", "MONTHNAME(ts)")
dates.add("LAST_DAY", "date", Form(DATE), "LAST_DAY(d)", "LAST_DAY(ts)", "LAST_DAY(day_text)")


def _deciding_day(on: Spelling, mode: int) -> str:
    """How many days after `@0` lies the day whose year the week belongs to: its first, or its fourth."""
    from_monday, from_sunday = ("isodow(@0) - 1", "weekday(@0)"), ("dayofweek(@0)", "dayofweek(@0) - 1")
    return f"{3 if mode in (1, 3, 4, 6) else 0} - ({on.pick(*(from_monday if mode % 2 else from_sunday), '')})"


def week(on: Spelling, mode: int) -> str:
    if mode & 2:
        return on.div(f"dayofyear({on.days_later('@0', _deciding_day(on, mode))}) + 6", 7)
    return on.div(f"dayofyear(@0) + {_deciding_day(on, mode)} + 6", 7)


def year_of_week(on: Spelling, mode: int) -> str:
    return f"year({on.days_later('@0', _deciding_day(on, mode))})"


_NEW_YEARS = "DATE '2015-01-01' + INTERVAL id YEAR"


@dates.rule(
    "WEEK",
    f"{_DAY}, integer!?",
    "WEEK(d)",
    "WEEK(ts, 1)",
    *(f"WEEK({day}, {mode})" for mode in range(8) for day in (_NEW_YEARS, f"{_NEW_YEARS} - INTERVAL 1 DAY")),
)
def _week(call: Call) -> Form:
    mode = (call.constant(1) or 0) % 8
    return each(INTEGER, lambda on: week(on, mode), f"WEEK(@0, {mode})")


@dates.rule(
    "YEARWEEK", f"{_DAY}, integer!?", "YEARWEEK(ts)", "YEARWEEK('2023-01-01')", *(f"YEARWEEK(d, {n})" for n in range(8))
)
def _yearweek(call: Call) -> Form:
    mode = (call.constant(1) or 0) % 8 | 2
    return each(INTEGER, lambda on: f"{year_of_week(on, mode)} * 100 + {week(on, mode)}", f"YEARWEEK(@0, {mode})")


dates.add("WEEKOFYEAR", _DAY, "WEEK(@0, 3)", "WEEKOFYEAR(d)")

_CLOCK_PARTS = ("DAY", "HOUR", "MINUTE", "SECOND", "MICROSECOND")


def parts_of_unit(unit: str) -> tuple[str, ...]:
    """DAY_MINUTE has days, hours and minutes."""
    first, _, last = unit.partition("_")
    if unit == "YEAR_MONTH":
        return first, last
    if unit in ("YEAR", "QUARTER", "MONTH", "WEEK", *_CLOCK_PARTS):
        return (unit,)
    if first in _CLOCK_PARTS and last in _CLOCK_PARTS[_CLOCK_PARTS.index(first) + 1 :]:
        return _CLOCK_PARTS[_CLOCK_PARTS.index(first) : _CLOCK_PARTS.index(last) + 1]
    raise RefusalError("Write a unit of MySQL's, such as YEAR, QUARTER, MONTH, WEEK, DAY, HOUR or YEAR_MONTH.")


@dates.rule(
    "EXTRACT",
    "text!, datetime|date|time|text",
    *(f"EXTRACT({unit} FROM ts)" for unit in ("YEAR", "QUARTER", "MONTH", "WEEK", *_CLOCK_PARTS)),
    *(f"EXTRACT({unit} FROM ts)" for unit in ("YEAR_MONTH", "HOUR_MINUTE", "HOUR_SECOND", "MINUTE_MICROSECOND")),
    "EXTRACT(YEAR_MONTH FROM d)",
    "EXTRACT(HOUR_MINUTE FROM SEC_TO_TIME(i))",
    "EXTRACT(HOUR FROM '10:20:30')",
    "EXTRACT(MONTH FROM '2024-02-29')",
    written="EXTRACT(@0 FROM @1)",
)
def _extract(call: Call) -> str:
    first, *others = parts_of_unit(call.constant(0))
    if first == "DAY" and others:
        raise RefusalError("MySQL leaves the day out, unless it reads a column. Write DAY(x) * 100 + HOUR(x).")
    packed = f"{first}(@1)"
    for part in others:
        packed = f"({packed}) * {SECOND if part == 'MICROSECOND' else 100} + {part}(@1)"
    is_of_time = call.types[1].kind in ("time", "text") and first in _CLOCK_PARTS[1:]
    return f"IF(MESHMART_MICROSECONDS(@1) < 0, -1, 1) * ({packed})" if is_of_time else packed


dates.add(
    "DATEDIFF",
    "date, date",
    Form(INTEGER, "@0 - @1"),
    "DATEDIFF(ts, d)",
    "DATEDIFF(d, '2024-01-01 23:00:00')",
    "DATEDIFF(day_text, d)",
)
dates.add("TO_DAYS", "date", f"DATEDIFF(@0, '1970-01-01') + {DAYS_TO_1970}", "TO_DAYS(d)", "TO_DAYS(ts)")
dates.add(
    "TO_SECONDS",
    "datetime",
    each(INTEGER, lambda on: on.div(f"{on.epoch('@0')} + {DAYS_TO_1970 * DAY}", SECOND)),
    "TO_SECONDS(ts)",
    "TO_SECONDS(d)",
)


def numbered_day(on: Spelling, days: str) -> str:
    day = on.days_later("DATE '0001-01-01'", f"{days} - 366")
    return f"CASE WHEN {days} BETWEEN {_NUMBERED} THEN {day} END"


@dates.rule(
    "FROM_DAYS",
    "integer",
    "FROM_DAYS(738000 + i)",
    note="A day outside the years 1 to 9999 is an error, where MySQL gives 0000-00-00.",
)
def _from_days(call: Call) -> Form:
    def checked(on: Spelling) -> str:
        stop = on.stop("FROM_DAYS is outside the years 1 to 9999", "@0")
        return numbered_day(on, f"(CASE WHEN @0 NOT BETWEEN {_NUMBERED} THEN {stop} ELSE @0 END)")

    return replace(each(DATE, checked, can_fail=True), guarded=each(DATE, lambda on: numbered_day(on, "@0")))


def with_century(year: str) -> str:
    return f"({year} + CASE WHEN {year} < 70 THEN 2000 WHEN {year} < 100 THEN 1900 ELSE 0 END)"


def days_before(on: Spelling, year: str) -> str:
    """TO_DAYS of the last day of the year before."""
    past = f"({year} - 1)"
    return f"({year} * 365 + {on.div(past, 4)} - {on.div(past, 100)} + {on.div(past, 400)})"


def _makedate(on: Spelling) -> str:
    days = f"({days_before(on, with_century('@0'))} + @1)"
    return f"CASE WHEN @0 BETWEEN 0 AND 9999 AND @1 > 0 THEN {numbered_day(on, days)} END"


dates.add(
    "MAKEDATE",
    "integer, integer",
    each(DATE, _makedate, "MAKEDATE(@0, @1)"),
    "MAKEDATE(YEAR(d), i)",
    "MAKEDATE(2024, 60)",
    "MAKEDATE(70, n)",
    "MAKEDATE(9990 + n, i)",
)


def _months(on: Spelling, period: str) -> str:
    months = f"{with_century(on.div(period, 100))} * 12 + {period} % 100 - 1"
    return f"CASE WHEN {period} > 0 AND {period} % 100 BETWEEN 1 AND 12 THEN {months} END"


def _period_add(on: Spelling) -> str:
    months = f"({_months(on, '@0')} + @1)"
    return f"{on.div(months, 12)} * 100 + {months} % 12 + 1"


dates.add(
    "PERIOD_DIFF",
    "integer, integer",
    each(INTEGER, lambda on: f"{_months(on, '@0')} - {_months(on, '@1')}"),
    "PERIOD_DIFF(EXTRACT(YEAR_MONTH FROM d), 202312)",
    "PERIOD_DIFF(9912, '202401')",
    note="NULL for what is no period, where MySQL stops.",
)
dates.add("PERIOD_ADD", "integer, integer", each(INTEGER, _period_add), "PERIOD_ADD(202401, n)", "PERIOD_ADD(6912, i)")

dates.refuse("DATE_TRUNC, TRUNC, DATETRUNC", "Write DATE(x), or CAST(DATE_FORMAT(x, '%Y-%m-01') AS DATE) for a month.")
dates.refuse("DATE_PART, DATEPART, ISODOW, ISOYEAR", "Write EXTRACT(MONTH FROM x), WEEKDAY(x) or YEARWEEK(x, 3).")
dates.refuse(
    "DATE_DIFF, DATEDIFF, AGE, MONTHS_BETWEEN", "Write DATEDIFF(end, start) or TIMESTAMPDIFF(MONTH, start, end)."
)
dates.refuse("MAKE_DATE", "Write MAKEDATE(year, 1) + INTERVAL (month - 1) MONTH + INTERVAL (day - 1) DAY.")
dates.refuse("GETDATE, TODAY", "Write NOW() or CURDATE().")
