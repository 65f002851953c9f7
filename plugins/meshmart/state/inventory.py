"""What meshmart has made in a warehouse, whether or not it is still declared."""

from collections.abc import Iterable
from dataclasses import dataclass

from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.steps import CURRENT
from meshmart.project.tables import keeps_changes
from meshmart.state.ledger import Ledger
from meshmart.state.tables import LoadState, TableState


@dataclass(frozen=True)
class MadeTable:
    name: str
    kind: str
    columns: list[str]
    """As they are stored, with the audit columns."""
    personal: list[str] | None
    """As of its last write. None if that was in format 2, which kept no record."""
    view: str | None


def _own_view(table: str, state: TableState) -> str | None:
    return table + CURRENT if isinstance(state, LoadState) and (state.has_view or keeps_changes(state.kind)) else None


def made_tables(warehouse: Warehouse) -> list[MadeTable]:
    """Of ODS, DW and DM. A state is saved before its table is created, so a crash hides none."""
    stored, made = warehouse.tables(), []
    for table, state in Ledger(warehouse).states().items():
        if state.kind and table in stored:
            columns, view = warehouse.column_names(table), _own_view(table, state)
            personal = None if state.personal is None else [name for name in columns if name in state.personal]
            made.append(MadeTable(table, state.kind, columns, personal, view if view in stored else None))
    return made


def own_columns(warehouse: Warehouse, table: str, state: TableState) -> dict[str, list[str] | None]:
    """Of its view and then itself, as far as they are stored. One that somebody has put in their place is left out.

    None for a view that may be behind its table, and so cannot be asked.
    """
    stored, view, own = warehouse.tables(), _own_view(table, state), dict[str, list[str] | None]()
    columns = warehouse.column_names(table) if state.kind and table in stored else []
    is_own = {"_batch", *state.columns} <= {*columns}
    if view and view in stored:
        if not (is_own and state.columns and keeps_changes(state.kind)) or state.as_type(LoadState).is_view_stale:
            own[view] = None
        elif {*(shown := warehouse.column_names(view))} == {*state.columns}:
            own[view] = shown
    return own | ({table: columns} if is_own else {})


def undeclared_tables(project: Project, warehouse: Warehouse) -> list[MadeTable]:
    """Those whose declaration has gone."""
    return [table for table in made_tables(warehouse) if not project.declares(table.name)]


def foreign_names(stored: Iterable[str], table: str, kind: str, state: TableState) -> list[str]:
    """The stored tables and views of somebody else that making this table would replace. DuckDB ignores case."""
    needed = {table, table + CURRENT} if keeps_changes(kind) else {table}
    own = {table, _own_view(table, state)} if state.kind else set()
    return sorted(name for name in stored if name.lower() in needed - own)
