"""Columns, and the ways in which one depends on another."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

ROWS = ""
"""In the place of a column's name: which rows the table has."""


class Role(IntEnum):
    # Its value goes into the result.
    COPY = 1
    COMPUTED = 2
    AGGREGATED = 3
    # It decides which rows there are, or which of them a value is taken from.
    ROWS = 4
    JOIN = 5
    FILTER = 6
    GROUPING = 7
    WINDOW = 8
    ORDER = 9
    KEY = 10
    VERSIONS = 11
    QUARANTINE = 12
    # It changes no row, but the reader fails without it.
    CHECK = 13
    AUDIT = 14
    DECLARATION = 15
    UNUSED = 16

    @property
    def gives_value(self) -> bool:
        return self <= Role.AGGREGATED

    @property
    def changes_rows(self) -> bool:
        return self < Role.CHECK

    def __str__(self) -> str:
        return {Role.QUARANTINE: "check that quarantines", Role.UNUSED: "selected only"}.get(self, self.name.lower())


class Node(NamedTuple):
    table: str
    column: str = ROWS
    kind: Literal["table", "source", "report"] = "table"
    connection: str = ""
    """Of a source's table."""

    @property
    def whole(self) -> "Node":
        return self._replace(column=ROWS)

    def __str__(self) -> str:
        prefix = {"table": "", "report": "report ", "source": f"source {self.connection}: "}[self.kind]
        return prefix + ".".join(filter(None, [self.table, self.column]))


class Link(NamedTuple):
    node: Node
    role: Role


Links = frozenset[Link]


def used_as(role: Role, links: Iterable[Link]) -> Links:
    """A sum of a copy is aggregated, a filter on a sum is a filter, and a sum of a filtered value keeps its filter."""
    return frozenset(
        Link(node, max(role, inner) if role.gives_value else inner if inner == Role.ROWS else role)
        for node, inner in links
    )


@dataclass
class Trace:
    """What a table, a report or a part of a query reads directly."""

    columns: dict[str, Links] = field(default_factory=dict)
    rows: Links = frozenset()
    """What is used for all of its rows, and for no one column."""

    @property
    def links(self) -> Links:
        return self.rows.union(*self.columns.values())
