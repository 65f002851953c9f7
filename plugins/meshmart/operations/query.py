"""Answers a query that no declaration holds, over any table of the warehouse."""

import re
from collections.abc import Iterator

from sqlglot import exp

from meshmart.core.column_types import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    MAX_PRECISION,
    TEXT,
    TIMESTAMP,
    Columns,
    ColumnType,
)
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import tables_in
from meshmart.engines.base import Row, Warehouse
from meshmart.mysql_dialect.queries import prove_part, typed_query
from meshmart.project.graph import Project
from meshmart.project.key_joins import KeyJoins
from meshmart.project.steps import table_behind
from meshmart.project.view_expansion import expanded
from meshmart.state.ledger import Ledger
from meshmart.state.schema import META
from meshmart.state.tables import stored_columns

_TYPES = {
    "bool": BOOLEAN,
    "timestamp|datetime": TIMESTAMP,
    "date": DATE,
    "double|float": DOUBLE,
    r"\w*int(eger)?\b": INTEGER,
}


def ask(warehouse: Warehouse, tree: exp.Expr, zone: str) -> tuple[list[str], Iterator[Row]]:
    if not isinstance(tree, exp.Query):
        return warehouse.query(tree)
    names = {table.name for table in tables_in(tree) if not table.db} - {"", "dual"}
    known = {name: META[name].columns if name in META else _described(warehouse, name) for name in names}
    return warehouse.query(typed_query(tree, known, zone, "The query", "shown"))


def with_views(project: Project, warehouse: Warehouse, tree: exp.Expr) -> exp.Expr:
    """A view compares its keys as it does in a table that reads it, so that both show the same rows."""
    views = project.declared_views
    tables = tables_in(tree) if isinstance(tree, exp.Query) else tree.find_all(exp.Table)
    read = {table.name: view.select for table in tables if not table.db and (view := views.named(table.name))}
    if not read:
        return tree
    if not isinstance(tree, exp.Query):
        name = next(iter(read))
        raise MeshmartError(f"{name} is a view, and is not stored. For its columns: SELECT * FROM {name} LIMIT 0")
    states = Ledger(warehouse).states()
    built = stored_columns(states)
    for name, select in read.items():
        for table in sorted(set(map(table_behind, select.inputs)) - built.keys()):
            raise MeshmartError(f"The view {name} reads {table}, which has not been built yet. Load it: meshmart run")
        known = {table: _described(warehouse, table) for table in set(select.inputs)}
        for part in (*select.views.values(), select):
            prove_part(part.written, known, project.settings.timezone, part.file)
    joins = KeyJoins(project.steps, states)
    return expanded(tree, {name: joins.of_query(select).tree for name, select in read.items()}, "The query")


def _described(warehouse: Warehouse, table: str) -> Columns:
    _, rows = warehouse.query(exp.Describe(this=exp.table_(table)))
    return {name.lower(): _type(type.decode() if isinstance(type, bytes) else type) for name, type, *_ in rows}


def _type(native: str) -> ColumnType:
    if exact := re.match(r"decimal\((\d+), ?(\d+)\)", native.lower()):
        return ColumnType("decimal", min(int(exact[1]), MAX_PRECISION), int(exact[2]))
    return next((type for pattern, type in _TYPES.items() if re.match(pattern, native.lower())), TEXT)
