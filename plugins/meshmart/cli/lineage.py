"""The command that lists what a table or a column comes from, and what uses it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from meshmart.cli.context import run_here, say
from meshmart.core.errors import DeclarationError, MeshmartError
from meshmart.core.suggestions import suggestion

if TYPE_CHECKING:
    from meshmart.project.lineage import Branch
    from meshmart.runtime.run import Run

_INDENT = "  "


def lineage(
    name: Annotated[str, typer.Argument(metavar="TABLE[.COLUMN]", help="A table, a view or a column.")],
) -> None:
    """List what a table or a column comes from, and the columns and reports that use it."""
    from meshmart.project.lineage import Lineage, Node
    from meshmart.project.steps import table_behind

    run = run_here()
    table, _, column = name.strip().lower().partition(".")
    table, found = table_behind(table), Lineage(run.project, _stored_columns(run))
    if broken := run.project.broken.get(table):
        raise DeclarationError(broken.problem)
    if problem := run.project.declared_views.broken.get(table):
        raise DeclarationError(problem)
    if table not in found.steps:
        raise MeshmartError(f"There is no table {table}. {suggestion(table, found.steps)}")
    columns = found.of(table).columns
    if column and column not in columns:
        raise MeshmartError(f"{table} has no column {column}. {suggestion(column, columns)}")
    node = Node(table, column)
    description = found.description(table, column) if column else found.steps[table].description
    print(f"{node}: {' '.join(description.split())}" if description else node)
    if column:
        _print("Comes from", _lines(found.above(node)))
        if deciding := found.above(node.whole):
            _print("Its table's rows depend on", _lines(deciding))
        _print("Used by", _lines(found.below(node)))
    else:
        _print("Comes from", _lines(found.tables_above(table)))
        for one in (*(Node(table, own) for own in columns), node):
            if below := found.below(one):
                _print(f"{one} is used by" if one.column else "Its rows are used by", _lines(below))
    for mistake in run.project.mistakes:
        say(f"\nThe list leaves out what cannot be read: {mistake}")


def _stored_columns(run: "Run") -> dict[str, list[str]]:
    """Only the warehouse knows of columns that have landed without being declared."""
    from meshmart.core.errors import UnreachableError
    from meshmart.state.ledger import Ledger

    with suppress(MeshmartError):
        try:
            with run.reading() as warehouse:
                return {table: list(state.columns) for table, state in Ledger(warehouse).states().items()}
        except UnreachableError:
            say("It cannot be reached, so a column that is not declared is followed only where it is named.")
    return {}


def _print(heading: str, lines: Iterator[str]) -> None:
    print(f"\n{heading}", *(list(lines) or [f"{_INDENT}nothing"]), sep="\n")


def _lines(branches: Sequence["Branch"], depth: int = 1) -> Iterator[str]:
    for one in branches:
        yield f"{_INDENT * depth}{one.node}  ({one.label})"
        yield from _lines(one.further, depth + 1)
