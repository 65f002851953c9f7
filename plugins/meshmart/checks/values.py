"""Columns and the values that a check names, in forms that compare exactly."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from math import inf
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.business_time import TICK, Clock, utc
from meshmart.core.column_types import ColumnType

Domain = Literal["text", "number", "double", "time"]
"""A number is exact, and a boolean is the number 0 or 1. A time is an instant, in microseconds since 1970."""

_EPOCH = datetime(1970, 1, 1)
_WIDEST = 75
"""Digits of a decimal that leave room for a carry."""


def domain_of(column: ColumnType) -> Domain:
    if column.is_time:
        return "time"
    return "text" if column.kind == "text" else "double" if column.kind == "double" else "number"


def common_domain(domains: Iterable[Domain]) -> Domain:
    """As in MySQL, an exact number is compared with a double as a double."""
    found = set(domains)
    if found == {"number", "double"}:
        return "double"
    if len(found) > 1:
        raise ValueError(f"it compares {' with '.join(sorted(found))}. Declare types that can be compared.")
    return found.pop()


def typed(value: object, domain: Domain, clock: Clock) -> Any:
    """A declared value in the domain of the column that it is compared with."""
    if value is None:
        return None
    if domain == "text":
        if isinstance(value, str) or type(value) is date:
            return str(value)
        # YAML reads 010 as 8 and no as false, so the spelling is lost.
        raise ValueError(f"{value} is compared with text. Put it in quotes, or declare the column's type.")
    if domain == "time":
        try:
            moment = datetime.fromisoformat(str(value))
            return ((utc(moment) if moment.tzinfo else clock.instant_of(moment)) - _EPOCH) // TICK
        except (ValueError, OverflowError):
            raise ValueError(f"{value} is no date or time. Write it as 2024-03-31 or 2024-03-31 18:30:00.") from None
    try:
        number = Decimal(value if isinstance(value, int) else str(value))
    except InvalidOperation:
        number = Decimal("NaN")
    if number.is_nan():
        raise ValueError(f"{value} is compared with numbers, and is not one.")
    return float(number) if domain == "double" else number


def local_time(microseconds: int, clock: Clock) -> datetime:
    return clock.local_of(_EPOCH + timedelta(microseconds=microseconds))


def shown(value: Any, column: ColumnType, clock: Clock) -> str:
    """A value or a statistic of a column, for a message."""
    if value is None or column.kind in ("text", "double"):
        return str(value)
    if column.is_time:
        moment = local_time(round(value), clock)
        return str(moment.date() if column.kind == "date" else moment)
    if (units := Fraction(value) * 10**column.scale).denominator == 1:
        return format(Decimal(f"{units}e-{column.scale}"), "f")
    return format(Decimal(f"{round(units * 10**6)}e-{column.scale + 6}"), "f").rstrip("0").rstrip(".")


def mapped(values: pa.Array, change: Callable[[Any], object], type: pa.DataType) -> pa.Array:
    encoded = values.dictionary_encode()
    return pa.array(map(change, encoded.dictionary.to_pylist()), type).take(encoded.indices)


def exact(values: pa.Array, clock: Clock) -> pa.Array:
    """A column in its domain. A date is the instant at which it starts in the shop."""
    if pa.types.is_date(values.type):
        return mapped(values, lambda day: typed(day, "time", clock), pa.int64())
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us")).cast(pa.int64())
    return values.cast(pa.int64()) if pa.types.is_boolean(values.type) or pa.types.is_integer(values.type) else values


def as_text(values: pa.Array, clock: Clock) -> pa.Array:
    """Decimals keep their places, and timestamps are in the shop's time zone."""
    if pa.types.is_decimal(values.type):
        return mapped(values, lambda number: format(number, "f"), pa.string())
    if pa.types.is_timestamp(values.type):
        return mapped(values, lambda instant: str(clock.local_of(instant)), pa.string())
    if pa.types.is_floating(values.type) or pa.types.is_boolean(values.type):
        return mapped(values, str, pa.string())
    return values.cast(pa.large_string())


def widened(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """Exact arrays in one type, in which two of them can be added."""
    if any(pa.types.is_floating(one.type) for one in arrays):
        # Arrow's own cast of a decimal does not always give the nearest double.
        return [(one.cast(pa.string()) if pa.types.is_decimal(one.type) else one).cast("f8", False) for one in arrays]
    scale = max(getattr(one.type, "scale", 0) for one in arrays)
    return [one.cast(pa.decimal256(_WIDEST, scale)) for one in arrays]


def in_last_places(values: pa.Array) -> pa.Array:
    """An exact array as whole numbers: money in cents."""
    return widened([values])[0].view(pa.decimal256(_WIDEST, 0))


def with_one_zero(values: pa.Array) -> pa.Array:
    """Arrow tells -0.0 from 0.0, until zero is added."""
    return pc.add(values, 0.0) if pa.types.is_floating(values.type) else values


class Ranks:
    """Floats that are ordered and equal just as some columns' values, and the values compared with them, are.

    Great Expectations turns bounds into floats, and pandas so turns integers beside a NULL. A rank survives both.
    """

    def __init__(self, arrays: Sequence[pa.Array], named: Iterable[Any]) -> None:
        arrays = widened(arrays) if len({one.type for one in arrays}) > 1 else arrays
        arrays = [with_one_zero(one) for one in arrays]
        self.values = pa.chunked_array(arrays).unique().drop_null().sort()
        self.columns = [pc.index_in(one, self.values).cast(pa.float64()) for one in arrays]
        ordered = sorted(set(named) - {None})
        self._named = {value: self._rank(value, (at + 1) / (len(ordered) + 1)) for at, value in enumerate(ordered)}

    def _rank(self, value: Any, share_of_gap: float) -> float:
        if value in (inf, -inf):
            return float(value)
        at = bisect_left(self.values, value, key=lambda one: one.as_py())
        return float(at) if at < len(self.values) and self.values[at].as_py() == value else at - 1 + share_of_gap

    def of(self, value: Any) -> float | None:
        return self._named.get(value)
