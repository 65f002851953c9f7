"""A step on a fact's way from its old row to its new one, and what a SELECT tells about columns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from meshmart.core.column_types import Columns
from meshmart.project.selects import Select
from meshmart.project.steps import table_behind
from meshmart.state.restatements.model import Cause, Values


@dataclass
class Step:
    causes: list[Cause]
    updates: Values = field(default_factory=dict)


def mentions_in(select: Select) -> Counter[str]:
    """How often each name of a column occurs."""
    return Counter(column.name for column in select.written.find_all(exp.Column))


def copies_in(select: Select, known: Mapping[str, Columns], table: str) -> dict[str, str]:
    """The SELECT's columns that are copies of a table's, with their names there."""
    origins = select.origins(known).items()
    return {name: one.column for name, one in origins if one.is_copy and table_behind(one.table) == table}
