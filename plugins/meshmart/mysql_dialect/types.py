"""The types of values in a user's SQL."""

from dataclasses import dataclass

from meshmart.core.column_types import MAX_PRECISION, ColumnType

NUMBERS = ("boolean", "integer", "decimal", "double")
"""Each holds the values of those before it."""
MOMENTS = ("date", "datetime", "instant")
ALL_PLACES = 99


@dataclass(frozen=True)
class Type:
    """An `instant` is a stored timestamp, in UTC. A `datetime` is what a wall clock shows."""

    kind: str
    scale: int = 0
    """The digits after the point that MySQL shows, of a decimal or of seconds."""
    hidden: int = 0
    """Further digits that MySQL computes with, as it does in a quotient."""
    precision: int = MAX_PRECISION
    is_converted: bool = False
    """A datetime from CONVERT_TZ, which is never taken for the shop's time and shifted again."""
    is_text: bool = False
    """A date or datetime that MySQL holds as text, as it does COALESCE(d, '9999-12-31')."""
    sure: int = ALL_PLACES
    """The places of a decimal that are MySQL's. It can be rounded to fewer."""

    def __deepcopy__(self, memo: object) -> "Type":
        return self

    @classmethod
    def of(cls, column: ColumnType) -> "Type":
        if column.kind == "decimal":
            return cls("decimal", column.scale, precision=column.size or MAX_PRECISION)
        return INSTANT if column.kind.endswith("timestamp") else cls(column.kind)

    @property
    def carried(self) -> int:
        """The scale that a decimal has in an engine."""
        return self.scale + self.hidden

    @property
    def digits_of_seconds(self) -> int:
        """What a function's result takes over from it."""
        return 6 if self.is_text else self.scale

    @property
    def may_hide_digits(self) -> bool:
        """A time that was made of a quotient has six digits of seconds, and shows as many as that did."""
        return self.kind in ("datetime", "instant", "time") and self.scale in (4, 5)

    @property
    def digits(self) -> int:
        """The most that an exact number has before the point."""
        return self.precision - self.carried if self.kind == "decimal" else min(self.precision, 19)


NULL = Type("null")
BOOLEAN = Type("boolean")
INTEGER = Type("integer")
DOUBLE = Type("double")
TEXT = Type("text")
DATE = Type("date")
DATETIME = Type("datetime")
INSTANT = Type("instant")
TIME = Type("time")
JSON = Type("json")
UNKNOWN = Type("unknown")
"""Of a column in a table that is not meshmart's."""


def decimal(scale: int, carried: int = 0, digits: int = MAX_PRECISION, sure: int = ALL_PLACES) -> Type:
    carried = max(carried, scale)
    return Type("decimal", scale, carried - scale, min(max(digits + carried, 1), MAX_PRECISION), sure=sure)
