"""Adding intervals to dates and times, and measuring them."""

import re
from dataclasses import replace
from datetime import datetime

from meshmart.mysql_dialect.families.date_casts import read_literal
from meshmart.mysql_dialect.families.dates import parts_of_unit
from meshmart.mysql_dialect.families.moments import (
    DAY,
    LONGEST_TIME,
    MICROSECONDS,
    MONTHS,
    Spelling,
    each,
    written,
)
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError
from meshmart.mysql_dialect.types import BOOLEAN, INTEGER, Type

intervals = Family("intervals", "Intervals")

_MOMENT = "datetime|date|instant|time|text"
_AMOUNT = "integer|decimal|double|text"
_SIZES = MONTHS | MICROSECONDS
_WHOLE_DAYS = (*MONTHS, "WEEK", "DAY")
_FIRST, _LAST = written(datetime.min), written(datetime.max)
_LONGEST = 10**18
"""More months or microseconds than lie between any two dates."""
_MONTHS_SINCE_YEAR_1 = "year(@0) * 12 + month(@0) - 13"


def _in_last_part(text: object, parts: tuple[str, ...]) -> int:
    """'1:30' HOUR_MINUTE is 90 minutes. Parts that are left out are the first ones."""
    numbers = re.findall("[0-9]+", text) if isinstance(text, str) else []
    if not 0 < len(numbers) <= len(parts):
        raise RefusalError(f"Write a literal with a number for each of {', '.join(parts)}, or add each by itself.")
    if parts[-1] == "MICROSECOND":
        numbers[-1] = numbers[-1].ljust(6, "0")
    total = sum(int(number) * _SIZES[part] for number, part in zip(numbers[::-1], parts[::-1], strict=False))
    return total // _SIZES[parts[-1]] * (-1 if str(text).lstrip().startswith("-") else 1)


@intervals.rule(
    "DATE_SUB",
    f"{_MOMENT}, {_AMOUNT}, text!",
    "DATE_SUB(d, INTERVAL n MONTH)",
    "ts - INTERVAL 7 DAY",
    "d - INTERVAL '1-2' YEAR_MONTH",
    "SUBDATE(d, INTERVAL 1 SECOND)",
    "d - INTERVAL WEEKDAY(d) DAY",
    written="DATE_SUB(@0, INTERVAL @1 @2)",
)
@intervals.rule(
    "DATE_ADD",
    f"{_MOMENT}, {_AMOUNT}, text!",
    *(f"DATE_ADD(d, INTERVAL n {unit})" for unit in _SIZES),
    "d + INTERVAL 1 MONTH",
    "d + INTERVAL i YEAR",
    "d - INTERVAL (i * 2) YEAR",
    "d + INTERVAL y DAY",
    "d + INTERVAL 1.5 DAY",
    "d + INTERVAL '1.5' DAY",
    "d + INTERVAL x SECOND",
    "d + INTERVAL (f / 7) SECOND",
    "d - INTERVAL (i / 7) SECOND",
    "d + INTERVAL (i * 99999999) DAY",
    "ts + INTERVAL 30 MINUTE < '2024-03-10 03:00:00'",
    "ts + INTERVAL 1 MINUTE > ts + INTERVAL 61 MINUTE",
    "CONCAT(d + INTERVAL (i / 7) SECOND)",
    "ts + INTERVAL 1 MONTH",
    "INTERVAL 36 HOUR + ts",
    "ts + INTERVAL '1 2:30' DAY_MINUTE",
    "d + INTERVAL '-1.5' SECOND_MICROSECOND",
    "'2024-01-31' + INTERVAL n MONTH",
    "'2024-01-31 10:00:00' + INTERVAL -1 DAY",
    "day_text + INTERVAL 1 DAY",
    "day_text + INTERVAL 1 HOUR",
    "DATE '9999-12-31' + INTERVAL n DAY",
    "TIME(ts) + INTERVAL 90 MINUTE",
    note="Also x + INTERVAL 1 DAY. A stored timestamp moves on the shop's clock.",
    written="DATE_ADD(@0, INTERVAL @1 @2)",
)
def _shifted(call: Call) -> Form | str:
    (given, amount, _), unit = call.types, call.constant(2)
    if len(parts := parts_of_unit(unit)) > 1:
        return f"{call.name}(@0, {_in_last_part(call.constant(1), parts)}, '{parts[-1]}')"
    if given.kind == "instant":
        return f"MESHMART_INSTANT({call.name}(@0:datetime, @1, @2))"
    if given.kind == "text":
        return _text_shifted(call)
    if given.kind == "date" and unit not in _WHOLE_DAYS:
        return f"{call.name}(@0:datetime, @1, @2)"
    if amount.kind != "integer" and unit != "SECOND":
        return f"{call.name}(@0, @1:integer, @2)"
    if amount.kind in ("double", "text"):
        return f"{call.name}(@0, CAST(GREATEST(LEAST(@1:double, 1e15), -1e15) AS DECIMAL(36,20)), @2)"
    scale = 6 if unit == "MICROSECOND" else max(given.scale, min(amount.scale, 6))
    # MySQL cuts off what is less than a microsecond.
    whole = "CAST(@1 - @1 % 0.000001 AS DECIMAL(30,6))" if amount.carried > 6 else "@1"
    signed = whole if call.name == "DATE_ADD" else f"(- {whole})"
    is_small = abs(call.constant(1) or _LONGEST) < _LONGEST // _SIZES[unit] or call.constant(1) == 0
    return _added(replace(given, scale=0 if given.is_text else scale), signed, unit, is_small)


def _text_shifted(call: Call) -> str:
    """MySQL goes by whether the text has a time of day."""
    if (text := call.constant(0)) is not None:
        return f"{call.name}(@0:{read_literal(text)[1].kind}, @1, @2)"
    day, moment = (f"CAST({call.name}(@0:{kind}, @1, @2) AS CHAR)" for kind in ("date", "datetime"))
    return f"IF(MESHMART_IS_DAY(@0), {day}, {moment})" if call.constant(2) in _WHOLE_DAYS else moment


intervals.add("MESHMART_IS_DAY", "text", each(BOOLEAN, lambda _: "length(trim(@0)) <= 10"))


def _added(type: Type, amount: str, unit: str, is_small: bool) -> Form:
    """NULL beyond the years 1 to 9999, and never MySQL's warning, which would stop it from writing a table."""
    if type.kind == "time" and unit in _WHOLE_DAYS:
        raise RefusalError("Add hours, minutes or seconds to a time of day.")
    if not is_small:
        amount = f"CASE WHEN abs({amount}) < {_LONGEST // _SIZES[unit]} THEN {amount} END"

    def added(on: Spelling) -> str:
        steps = on.whole(f"{amount} * {on.whole(str(_SIZES[unit]))}")
        if type.kind == "time":
            return f"CASE WHEN abs(@0 + {steps}) <= {LONGEST_TIME} THEN @0 + {steps} END"
        if unit in MONTHS:
            since_year_1 = on.pick(_MONTHS_SINCE_YEAR_1, _MONTHS_SINCE_YEAR_1, f"TIMESTAMPDIFF(MONTH, {_FIRST}, @0)")
            fits = f"{since_year_1} + {steps} BETWEEN 0 AND {9999 * 12 - 1}"
            months = f"CAST({steps} AS INT)"
            moment = on.pick(
                f"@0 + to_months({months})", f"@0 + make_ym_interval(0, {months})", f"@0 + INTERVAL {steps} MONTH"
            )
        else:
            epoch = f"{on.epoch('@0')} + {steps}"
            fits, moment = f"{epoch} BETWEEN {on.epoch(_FIRST)} AND {on.epoch(_LAST)}", on.at(epoch)
        return f"CASE WHEN {fits} THEN {f'CAST({moment} AS DATE)' if type.kind == 'date' else moment} END"

    return each(type, added)


intervals.add("ADDDATE", f"{_MOMENT}, integer", "DATE_ADD(@0, @1, 'DAY')", "ADDDATE(d, n)")
intervals.add("SUBDATE", f"{_MOMENT}, integer", "DATE_SUB(@0, @1, 'DAY')", "SUBDATE(ts, 31)")
intervals.add(
    "TIMESTAMPADD",
    f"text!, {_AMOUNT}, {_MOMENT}",
    "DATE_ADD(@2, @1, @0)",
    "TIMESTAMPADD(MONTH, n, d)",
    "TIMESTAMPADD(MINUTE, -5, d)",
)


@intervals.rule(
    "TIMESTAMPDIFF",
    "text!, datetime, datetime",
    *(f"TIMESTAMPDIFF({unit}, d, ts)" for unit in _SIZES),
    "TIMESTAMPDIFF(MONTH, d, d + INTERVAL n MONTH)",
    "TIMESTAMPDIFF(MONTH, '2024-01-29 12:00:01', ts)",
    "TIMESTAMPDIFF(YEAR, d, '2025-02-28')",
    note="Stored timestamps are read on the shop's clock. For the time that passed over a change of the clocks, "
    "subtract their UNIX_TIMESTAMP.",
)
def _timestampdiff(call: Call) -> Form:
    if (unit := call.constant(0)) not in _SIZES:
        raise RefusalError(f"Write one of {', '.join(_SIZES)}.")

    def position(on: Spelling, moment: str) -> str:
        """In a calendar whose months all have 32 days, whole months are a quotient too."""
        if unit in MICROSECONDS:
            return on.epoch(moment)
        return f"(((year({moment}) * 12 + month({moment})) * 32 + day({moment})) * {DAY} + {on.clock(moment)})"

    size = MICROSECONDS.get(unit) or MONTHS[unit] * 32 * DAY
    return each(
        INTEGER,
        lambda on: on.div(f"{position(on, '@2')} - {position(on, '@1')}", size),
        f"TIMESTAMPDIFF({unit}, @1, @2)",
    )


intervals.refuse("DATEADD, ADD_MONTHS, DATE_ADD, DATE_SUB", "Write x + INTERVAL 1 DAY, or x - INTERVAL 1 MONTH.")
