"""Turns a test's text into the values of a column and back. Nothing is rounded, and nothing is guessed."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from math import isfinite
from zoneinfo import ZoneInfo

from meshmart.core.business_time import Clock, utc
from meshmart.core.column_types import ColumnType

Value = str | int | Decimal | float | bool | date | datetime | None
Row = dict[str, Value]

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DAY = r"\d{4}-\d\d-\d\d"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)"
_FORMS: dict[str, tuple[str, Callable[[str], Value], str]] = {
    "integer": (r"[+-]?\d+", int, "-1200"),
    "decimal": (_NUMBER, Decimal, "1200.50"),
    "double": (_NUMBER + r"([eE][+-]?\d+)?", float, "1200.5"),
    "boolean": ("(?i:" + "|".join(_TRUTHS) + ")", lambda text: _TRUTHS[text.lower()], "true or false"),
    "date": (_DAY, date.fromisoformat, "2024-03-31"),
    "timestamp": (
        _DAY + r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:\d\d)?)?)?",
        datetime.fromisoformat,
        "2024-03-31 18:30:00",
    ),
}


class UnreadableError(ValueError):
    """The text is no value of its column's type."""


def typed(text: str | None, column: ColumnType, clock: Clock) -> Value:
    """A time without an offset is on `clock`, and becomes an instant."""
    if text is None or column.kind == "text":
        return text
    pattern, convert, example = _FORMS[column.kind]
    value = None
    with suppress(ValueError):
        value = convert(text) if re.fullmatch(pattern, text, re.ASCII) else None
    if value is None or (isinstance(value, float) and not isfinite(value)):
        raise UnreadableError(f"'{text}' is not a valid {column}. Write it as {example}")
    return _instant(value, clock) if isinstance(value, datetime) else value


def _instant(moment: datetime, clock: Clock) -> datetime:
    if moment.tzinfo:
        return utc(moment) if 1 < moment.year < 9999 else moment.replace(tzinfo=None)
    first, second = (moment.replace(tzinfo=ZoneInfo(clock.zone), fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        raise ValueError(
            f"{moment} is skipped or repeated as the clocks change in {clock.zone}. Write it with its offset: "
            f"{first} or {second}"
        )
    return clock.instant_of(moment)


def fitting(value: Value, column: ColumnType) -> Value:
    """For a value that is to be stored."""
    if isinstance(value, Decimal):
        units = Fraction(value) * 10**column.scale
        fits = units.denominator == 1 and abs(units) < 10 ** (column.size or 0)
    elif isinstance(value, str):
        fits = len(value) <= (column.size or len(value))
    else:
        fits = not isinstance(value, int) or -(2**63) <= value < 2**63
    if not fits:
        raise UnreadableError(f"{value} does not fit {column}. Shorten it")
    return value


def as_text(value: Value) -> str | None:
    if isinstance(value, datetime):
        return f"{value}+00:00"
    return None if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)


def shown(value: Value, clock: Clock) -> str:
    """As a test would write it."""
    if isinstance(value, str):
        is_plain = re.fullmatch(r"[\w(][\w ().@/-]*(?<! )", value) and value.lower() != "null"
        return value if is_plain else repr(value)
    if isinstance(value, datetime):
        local = clock.local_of(value)
        return str(local.replace(tzinfo=ZoneInfo(clock.zone)) if local.fold else local)
    return "null" if value is None else str(as_text(value)).lower()
