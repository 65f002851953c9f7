"""Which tables a run takes when it is given names: TABLE, +TABLE with those above it, and TABLE+ with those below."""

from collections.abc import Callable, Iterable

from meshmart.core.errors import MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.project.graph import Project
from meshmart.project.steps import table_behind


def selected_tables(project: Project, choices: Iterable[str], flow: str | None = None) -> frozenset[str] | None:
    """None if there are no choices. Each must give a table of the flow, if there is one."""
    selected = set[str]()
    for choice in choices:
        tables = _chosen(project, choice.strip().lower())
        if not (own := {table for table in tables if not flow or flow in project.flows_of[table]}):
            flows = " or ".join(sorted({one for table in tables for one in project.flows_of[table]}))
            raise MeshmartError(f"{choice} selects no table of the flow {flow}. Select it in {flows}.")
        selected |= own
    return frozenset(selected) or None


def with_those_above(project: Project, tables: Iterable[str]) -> set[str]:
    declared = project.tables
    return _reached(tables, lambda table: (name for name in declared[table].upstream if name in declared))


def _with_those_below(project: Project, tables: Iterable[str]) -> set[str]:
    declared = project.tables
    return _reached(tables, lambda table: (name for name, one in declared.items() if table in one.upstream))


def _chosen(project: Project, choice: str) -> set[str]:
    name = choice.removeprefix("+").removesuffix("+")
    named = _named(project, name)
    above = with_those_above(project, named) if choice.startswith("+") else set()
    below = _with_those_below(project, named) if choice.endswith("+") else set()
    return {*named, *above, *below}


def _named(project: Project, name: str) -> list[str]:
    """A view has no work of its own, and stands for the tables that read it."""
    if project.declares(table := table_behind(name)):
        return [table]
    if not project.declared_views.named(name):
        advice = suggestion(name, [*project.tables, *project.views])
        raise MeshmartError(f"There is no table or view '{name}' to select. {advice}")
    if not (readers := project.readers_of(name)):
        raise MeshmartError(f"The view {name} is not stored, and no table is built from it. Select a table.")
    return readers


def _reached(tables: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found, new = set[str](), set(tables)
    while new:
        found |= new
        new = {name for table in new for name in neighbours(table)} - found
    return found
