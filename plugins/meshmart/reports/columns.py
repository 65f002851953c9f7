"""What each column of an answer is called, and how a reader sees its values."""

import calendar
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, TypeGuard

from meshmart.engines.base import Row
from meshmart.project.grain import Adds, Grain
from meshmart.project.report_display import Display, Format
from meshmart.reports.periods import unit_of

Number = int | float | Decimal
UNKNOWN = "(unknown)"
ALL = "All"
NO_VALUE = "\N{EN DASH}"
_IDENTIFIER = re.compile(r"(^|_)(id|key|no|code)$")
_CALENDAR: dict[str, Format] = {"year": "year", "quarter": "quarter", "month": "month"}
# A double would otherwise show the noise in its last digits.
_DOUBLE_PLACES = 4


def is_number(value: object) -> TypeGuard[Number]:
    return isinstance(value, Number) and math.isfinite(value)


@dataclass(frozen=True)
class Column:
    name: str
    place: int
    label: str
    format: Format | Literal["text", "date"]
    decimals: int = 0
    unit: str | None = None
    """Of the periods that it names, if it does."""
    adds_up: bool = False
    adds_within: tuple[int, ...] = ()
    """The places of the columns in which rows must agree to be added up."""

    @property
    def is_amount(self) -> bool:
        return self.format in ("money", "number", "percent")

    @property
    def is_name(self) -> bool:
        return self.name == "name" or self.name.endswith("_name")

    def heading(self, currency: str) -> str:
        return f"{self.label} ({currency})" if currency and self.format == "money" else self.label

    def text(self, value: object) -> str:
        if value is None:
            return UNKNOWN if self.is_name else NO_VALUE
        if isinstance(value, datetime):
            return value.isoformat(" ", "seconds")
        if isinstance(value, bytes):
            return value.hex()
        if not is_number(value):
            return str(value)
        if self.format == "percent":
            return f"{value:,.1%}"
        if self.is_amount:
            return f"{Decimal(value):,.{self.decimals}f}"
        if self.format == "month" and value in range(1, 13):
            return calendar.month_abbr[int(value)]
        if self.format == "quarter" and value in range(1, 5):
            return f"Q{int(value)}"
        return str(int(value) if isinstance(value, bool) else value)


def _decimals(value: Number) -> int:
    exact = Decimal(str(round(value, _DOUBLE_PLACES))).normalize() if isinstance(value, float) else Decimal(value)
    return max(0, -int(exact.as_tuple().exponent))


def label_of(name: str) -> str:
    words = re.sub(r"\bid\b", "ID", name.replace("_", " "))
    return words[:1].upper() + words[1:]


def _column(name: str, place: int, rows: Sequence[Row], display: Display) -> Column:
    values = [row[place] for row in rows if row[place] is not None]
    label, declared = display.labels.get(name, label_of(name)), display.formats.get(name)
    if values and all(isinstance(value, date) for value in values):
        return Column(name, place, label, "date", unit="date")
    if not all(isinstance(value, Number) for value in values) or not (values or declared):
        return Column(name, place, label, "text", unit=unit_of(name, values))
    format = declared or _CALENDAR.get(name) or ("plain" if _IDENTIFIER.search(name) else "number")
    # Money that is a double, such as a forecast, is an estimate with no fraction of a cent to keep.
    counted = (v for v in values if is_number(v) and not (format == "money" and isinstance(v, float)))
    decimals = max(map(_decimals, counted), default=0)
    unit = format if format in _CALENDAR else unit_of(name, values)
    return Column(name, place, label, format, max(decimals, 2) if format == "money" else decimals, unit)


def _with_totals(column: Column, display: Display, grain: Grain) -> Column:
    if column.name in display.adds_up:
        return replace(column, adds_up=column.is_amount and display.adds_up[column.name])
    adds_up = column.format in ("money", "number") and grain.at(column.place).adds is Adds.ALWAYS
    dates = tuple(place for place, (_, trait) in enumerate(grain.columns) if trait.is_snapshot_date)
    return replace(column, adds_up=adds_up, adds_within=dates)


def columns_of(names: Sequence[str], rows: Sequence[Row], display: Display, grain: Grain | None = None) -> list[Column]:
    columns = (_column(name.lower(), place, rows, display) for place, name in enumerate(names))
    return [_with_totals(column, display, grain or Grain()) for column in columns]


def name_beside(column: Column, columns: Sequence[Column]) -> Column | None:
    """store_name for store_id."""
    wanted = column.name.removesuffix("id") + "name" if re.search(r"(^|_)id$", column.name) else None
    return next((other for other in columns if other.name == wanted), None)
