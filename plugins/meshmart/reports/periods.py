"""Columns that name periods: their order in time, and the periods that an answer leaves out."""

import calendar
import math
import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import product
from typing import Any

UNITS = ("year", "half", "quarter", "month", "week", "date", "day", "weekday", "hour")
"""From the longest to the shortest."""

_NAMED = re.compile(rf"(?:^|_)({'|'.join(UNITS)})(?:_(?:no|number|key|of_[a-z]+))?$")
_MONTH = re.compile(r"\d{4}-(0[1-9]|1[0-2])")
_SORTS_AS_TEXT = re.compile(r"\d{4}([-/ ]?(\d\d(-\d\d)?|[QH]\d|W\d\d))")
_SPELLED = {
    "month": {names[n].lower(): n for names in (calendar.month_name, calendar.month_abbr) for n in range(1, 13)},
    "weekday": {names[n].lower(): n for names in (calendar.day_name, calendar.day_abbr) for n in range(7)},
}
_CYCLES = {"half": 2, "quarter": 4, "month": 12}
# Past this many, a far-off date such as 9999-12-31 would leave nothing else to see.
_MOST_PERIODS = 2_000


def unit_of(name: str, values: Sequence[object]) -> str | None:
    """Takes the values that are not NULL."""
    if not values:
        return None
    if all(isinstance(value, date) for value in values):
        return "date"
    named = _NAMED.search(name)
    if all(type(value) is int for value in values):
        return named[1] if named else None
    if not all(isinstance(value, str) for value in values):
        return None
    if all(_SORTS_AS_TEXT.fullmatch(str(value)) and (named or not str(value).isdigit()) for value in values):
        return "date"
    return next((unit for unit, names in _SPELLED.items() if all(str(v).lower() in names for v in values)), None)


def place_in_time(unit: str | None, value: object) -> Any:
    """What a value sorts by. The name of a month or a weekday gives its number."""
    return _SPELLED.get(unit or "", {}).get(value.lower(), value) if isinstance(value, str) else value


def periods_between(units: Sequence[str], keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """All from the first of `keys` to the last, or none if their steps are not known. The longest unit comes first."""
    if len(keys) < 2:
        return []
    if list(units) == ["date"]:
        return [(day,) for day in _dates_between([day for (day,) in keys])]
    is_regular = len(units) == 1 or set(units) <= {"year", *_CYCLES}
    if not is_regular or "date" in units or not all(type(value) is int for key in keys for value in key):
        return []
    spans = [
        range(1, _CYCLES[unit] + 1) if unit in _CYCLES else range(min(values), max(values) + 1)
        for unit, values in zip(units, zip(*keys, strict=True), strict=True)
    ]
    if math.prod(map(len, spans)) > _MOST_PERIODS or (len(units) == 1 and max(keys)[0] > 9999):
        return []

    def is_real(key: tuple[int, ...]) -> bool:
        cycles = [(_CYCLES[unit], value) for unit, value in zip(units, key, strict=True) if unit in _CYCLES]
        return all(value == (cycles[-1][1] - 1) * count // cycles[-1][0] + 1 for count, value in cycles)

    first, last = min(keys), max(keys)
    return [key for key in product(*spans) if first <= key <= last and is_real(key)]


def _dates_between(days: Sequence[Any]) -> Sequence[object]:
    """By year, quarter, month, week or day: the longest step that reaches them all."""
    if all(isinstance(day, str) and _MONTH.fullmatch(day) for day in days):
        return [f"{day:%Y-%m}" for day in _months_between([date.fromisoformat(f"{day}-01") for day in days], (1,))]
    if not all(type(day) is date for day in days):
        return []
    if all(day.day == 1 for day in days):
        return _months_between(days, (12, 3, 1))
    first = min(days)
    return [first + timedelta(offset) for offset in _steps([(day - first).days for day in days], (7, 1))]


def _months_between(days: Sequence[date], lengths: Sequence[int]) -> list[date]:
    months = _steps([day.year * 12 + day.month - 1 for day in days], lengths)
    return [date(month // 12, month % 12 + 1, 1) for month in months]


def _steps(numbers: Sequence[int], lengths: Sequence[int]) -> range:
    first = min(numbers)
    length = next(length for length in lengths if all((number - first) % length == 0 for number in numbers))
    steps = range(first, max(numbers) + 1, length)
    return steps if len(steps) <= _MOST_PERIODS else range(0)
