"""What an analysis reads from its report's SELECT, and what it gives back."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion
from meshmart.engines.base import Row, Warehouse

Record = dict[str, Any]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Result:
    table: Table
    notes: list[str]
    extras: dict[str, Table] = field(default_factory=dict)
    """By title."""


@dataclass(frozen=True)
class Reader:
    warehouse: Warehouse
    report: str
    select: exp.Expr

    def mistake(self, problem: str) -> DeclarationError:
        return DeclarationError(f"include/reports/{self.report}.yaml: analysis: {problem}")

    def records(self, needed: Iterable[str], step: str | None = None) -> Iterator[Record]:
        """The rows of the SELECT, or of one of its named steps. Use them all before the next query."""
        columns, rows = self.warehouse.query(self._up_to(step) if step else self.select)
        for name in sorted(set(needed) - set(columns)):
            # MySQL takes no other statement on this connection until the rows have been read.
            deque(rows, maxlen=0)
            raise self.mistake(f"{step or 'the SELECT'} gives no column {name}. {suggestion(name, columns)}")
        return (dict(zip(columns, row, strict=True)) for row in rows)

    def _up_to(self, step: str) -> exp.Query:
        assert isinstance(self.select, exp.Query)
        names = [cte.alias for cte in self.select.ctes]
        if step not in names:
            raise self.mistake(f"the SELECT has no step {step}. {suggestion(step, names)}")
        query = exp.select("*").from_(exp.table_(step))
        steps = self.select.args["with_"].copy()
        steps.set("expressions", steps.expressions[: names.index(step) + 1])
        query.set("with_", steps)
        return query
