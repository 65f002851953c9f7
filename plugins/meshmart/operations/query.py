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
from meshmart.core.statements import tables_in
from meshmart.engines.base import Row, Warehouse
from meshmart.mysql_dialect.queries import typed_query
from meshmart.state.schema import META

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


def _described(warehouse: Warehouse, table: str) -> Columns:
    _, rows = warehouse.query(exp.Describe(this=exp.table_(table)))
    return {name.lower(): _type(type.decode() if isinstance(type, bytes) else type) for name, type, *_ in rows}


def _type(native: str) -> ColumnType:
    if exact := re.match(r"decimal\((\d+), ?(\d+)\)", native.lower()):
        return ColumnType("decimal", min(int(exact[1]), MAX_PRECISION), int(exact[2]))
    return next((type for pattern, type in _TYPES.items() if re.match(pattern, native.lower())), TEXT)
