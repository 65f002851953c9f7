"""What is known of the rows and the columns of a table or a query."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto


class Adds(IntEnum):
    """Whether a column's values may be added up over its rows."""

    NEVER = 0
    """An average, a ratio, a distinct count or a window's result. A SUM of it is no better."""
    UNKNOWN = 1
    ALWAYS = 2


class Subtotals(Enum):
    NONE = auto()
    ROLLUP = auto()
    UNION = auto()
    """A branch of a UNION leaves columns NULL that another fills, as subtotals written out by hand do."""
    UNCLEAR = auto()
    """There may be some, and nothing tells them from the other rows."""


@dataclass(frozen=True)
class Trait:
    """Of one column."""

    adds: Adds = Adds.UNKNOWN
    level: int = 0
    """The finest key of a ROLLUP that it depends on, counted from 1."""
    marks_level: bool = False
    """Whether it is known to show `blank` in the rows that total over that key."""
    blank: object = None
    is_snapshot_date: bool = False
    """What was there on one date does not add to what was there on another."""


@dataclass(frozen=True)
class Grain:
    columns: tuple[tuple[str, Trait], ...] = ()
    keys: tuple[frozenset[str], ...] = ()
    """Sets of columns in which no two rows agree."""
    subtotals: Subtotals = Subtotals.NONE
    levels: int = 0
    """How many keys the ROLLUP has."""
    is_grouped: bool = False
    """Whether its rows are groups, so that to count them is to count distinct values."""

    def of(self, name: str) -> Trait:
        return next((trait for own, trait in self.columns if own == name), Trait())

    def at(self, place: int) -> Trait:
        return self.columns[place][1] if place < len(self.columns) else Trait()
