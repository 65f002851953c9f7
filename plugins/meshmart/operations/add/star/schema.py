"""A source's tables as a star sees them. Columns go by the source's names, in lower case."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from meshmart.core.column_types import Columns
from meshmart.operations.add.proposal import Proposal
from meshmart.operations.add.star.names import singular, snake
from meshmart.project.steps import CURRENT
from meshmart.project.tables import SourceTable, keeps_changes


@dataclass(frozen=True)
class Reference:
    """A foreign key, with its columns in the order of the parent's key."""

    columns: tuple[str, ...]
    parent: "Table"
    is_optional: bool
    zero_is_none: bool = False


@dataclass(frozen=True)
class Landing:
    """A table's declaration, whether it was there already or is proposed."""

    name: str
    declaration: SourceTable
    names: dict[str, str]
    """The declared name of each source column that is declared."""
    history: str = ""
    surrogate_key: str = ""

    @property
    def rows(self) -> str:
        """The table or view that has its present rows."""
        return self.name + CURRENT * keeps_changes(self.declaration.kind)


@dataclass(eq=False)
class Table:
    name: str
    """As `source` gives it."""
    proposal: Proposal
    clause: sa.TableClause
    columns: dict[str, sa.ColumnElement[Any]]
    words: dict[str, str]
    """Each column's name in snake case."""
    nullable: set[str]
    opaque: set[str]
    """Blobs, shapes and other columns that SQL can do nothing with."""
    rows: int = 0
    references: list[Reference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(self.proposal.key)

    @property
    def types(self) -> Columns:
        return self.proposal.types

    @property
    def title(self) -> str:
        """Its name in snake case, without a schema."""
        return snake(str(self.clause.name))

    @property
    def entity(self) -> str:
        return singular(self.title)

    @property
    def referring(self) -> set[str]:
        return {column for reference in self.references for column in reference.columns}
