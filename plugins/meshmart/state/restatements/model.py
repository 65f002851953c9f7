"""A restatement: rows that went from one state to another in moves, each with its causes.

Values are kept as text, and amounts as exact decimals.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Context, Decimal
from functools import reduce
from typing import Literal

from pydantic import BaseModel

from meshmart.core.errors import MASK

Values = dict[str, str | None]
Amounts = dict[str, Decimal]
Hides = Callable[[str, str], bool]
"""Whether a table's column may not be shown."""

EXACT = Context(prec=100)
"""Python's default keeps 28 digits, and a column may have 38."""
_MOST_NAMED = 10


def text_of(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


def row_id(key: Iterable[str | None]) -> str:
    """A digest, since a key may be long or personal."""
    return hashlib.sha256(json.dumps(list(key)).encode()).hexdigest()[:32]


def amounts_in(row: Mapping[str, str | None] | None, names: Iterable[str]) -> Amounts:
    """As in a SUM, NULL and a missing row count for nothing."""
    return {name: Decimal((row or {}).get(name) or 0) for name in names}


def plus(one: Amounts, other: Amounts) -> Amounts:
    return {name: EXACT.add(one.get(name, 0), other.get(name, 0)) for name in one | other}


def minus(one: Amounts, other: Amounts) -> Amounts:
    return plus(one, {name: value.copy_negate() for name, value in other.items()})


def total(parts: Iterable[Amounts]) -> Amounts:
    return reduce(plus, parts, Amounts())


def moved(amounts: Amounts) -> Amounts:
    return {name: value for name, value in amounts.items() if value}


def differing(old: Values, new: Values) -> list[str]:
    return [name for name, value in new.items() if old.get(name) != value]


def masked(row: Values | None, table: str, hides: Hides) -> Values | None:
    return row and {name: MASK if hides(table, name) else value for name, value in row.items()}


Kind = Literal[
    "update", "insert", "delete", "read", "reread", "discard", "forget", "edit", "unfinished", "rounding", "unknown"
]


@dataclass(frozen=True)
class Cause:
    kind: Kind
    source_table: str | None = None
    """The ODS table that was read, or the table that was edited."""
    read_id: int | None = None
    stamp: datetime | None = None
    file: str | None = None
    key: tuple[tuple[str, str | None], ...] = ()
    changes: tuple[tuple[str, str | None, str | None], ...] = ()
    """A column or a declaration's field, with its old and its new value."""

    def masked(self, hides: Hides) -> "Cause":
        if self.kind == "edit" or not (table := self.source_table):
            return self
        return replace(
            self,
            key=tuple((name, MASK if hides(table, name) else value) for name, value in self.key),
            changes=tuple((one[0], MASK, MASK) if hides(table, one[0]) else one for one in self.changes),
        )


UNFINISHED = Cause("unfinished")
"""Ordinary business: changes on dates that were not finished."""
ROUNDING = Cause("rounding")
UNKNOWN = Cause("unknown")
Causes = tuple[Cause, ...]


def together(causes: Iterable[Cause]) -> Causes:
    """Too many to name are told by their reads alone and, if those are too many, by their tables."""
    distinct = tuple(dict.fromkeys(causes))
    for coarser in (_whole_read, lambda one: replace(one, read_id=None, stamp=None)):
        if len(distinct) > _MOST_NAMED:
            distinct = tuple(dict.fromkeys(map(coarser, distinct)))
    return distinct


def _whole_read(cause: Cause) -> Cause:
    kind = "read" if cause.kind in ("update", "insert", "delete") else cause.kind
    return cause if kind == "edit" else replace(cause, kind=kind, key=(), changes=())


@dataclass(frozen=True)
class Move:
    causes: Causes
    """Several mean that the move is due to some of these, and cannot be split among them."""
    row: Values | None
    """As the move leaves it."""


@dataclass(frozen=True)
class RestatedRow:
    row_id: str | None
    """None once the key has been forgotten."""
    old: Values | None
    moves: Sequence[Move]

    @property
    def new(self) -> Values | None:
        return self.moves[-1].row

    def steps(self) -> Iterator[tuple[Values | None, Move]]:
        """Each move, with the row before it."""
        return zip([self.old, *(move.row for move in self.moves)], self.moves, strict=False)

    def shares(self, names: Collection[str]) -> Iterator[tuple[Causes, Amounts]]:
        """They add up to the row's change."""
        for before, move in self.steps():
            yield move.causes, minus(amounts_in(move.row, names), amounts_in(before, names))

    def masked(self, table: str, hides: Hides) -> "RestatedRow":
        moves = [
            Move(tuple(one.masked(hides) for one in move.causes), masked(move.row, table, hides)) for move in self.moves
        ]
        return RestatedRow(self.row_id, masked(self.old, table, hides), moves)


class Totals(BaseModel):
    """Over the rows that changed."""

    rows: int = 0
    before: Amounts = {}
    after: Amounts = {}

    @property
    def change(self) -> Amounts:
        return minus(self.after, self.before)

    def add(self, rows: int, before: Amounts, after: Amounts) -> None:
        self.rows, self.before, self.after = self.rows + rows, plus(self.before, before), plus(self.after, after)


class Share(BaseModel):
    causes: list[int]
    """Their positions in meta_cause."""
    amounts: Amounts


class Summary(BaseModel):
    """Of all restated rows, also those that have no record of their own."""

    key: list[str] = []
    """The columns of a `row_id`."""
    totals: Totals = Totals()
    day_column: str | None = None
    days: dict[date, Totals] = {}
    shares: list[Share] = []
    """The largest."""
    unlisted_causes: list[int] = []
    hidden: list[str] = []
    columns: list[str] | None = None
    """Those in which rows changed. None if that may be any, as where rows came or went."""
    business_days: list[date] | None = None
    """The dates of the facts behind it. None if they may be any."""
    has_unfinished: bool = False
    """Whether its batch also wrote ordinary business."""
    unfinished_days: list[date] = []
    is_in_doubt: bool = False
    """Whether all of it may be ordinary business."""

    def without(self, hidden: Collection[str]) -> "Summary":
        if not hidden:
            return self
        summary = self.model_copy(deep=True)
        totals = [summary.totals, *summary.days.values()]
        for amounts in (*(one.amounts for one in summary.shares), *(a for t in totals for a in (t.before, t.after))):
            for name in amounts.keys() & {*hidden}:
                del amounts[name]
        summary.hidden = sorted({*summary.hidden, *hidden})
        return summary


@dataclass
class Restatement:
    table_name: str
    batch_id: int
    written_at: datetime
    row_count: int
    unlisted: int
    """How many of the rows have no record of their own."""
    magnitude: float
    """Only to order by."""
    summary: Summary
    causes: list[Cause] = field(default_factory=list)

    def named(self, positions: Iterable[int]) -> Causes:
        return tuple(self.causes[at] for at in positions)

    def masked(self, hides: Hides) -> "Restatement":
        summary, table = self.summary, self.table_name
        hidden = [name for name in summary.totals.before if hides(table, name)]
        if (day := summary.day_column) and hides(table, day):
            summary = summary.model_copy(update={"days": {}, "business_days": None, "unfinished_days": []})
        return replace(self, summary=summary.without(hidden), causes=[one.masked(hides) for one in self.causes])
