"""Opens a MySQL table, and adds to its layout how each text column compares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import sqlalchemy as sa

from meshmart.connections.databases import failures_of
from meshmart.project.collations import described
from meshmart.sources.base import Layout
from meshmart.sources.database import DatabaseSource, DatabaseTable
from meshmart.sources.mysql.table import MySqlTable

_OF_TABLE = "table_schema = DATABASE() AND table_name = :table"
_COLLATIONS = sa.text(f"SELECT column_name, collation_name FROM information_schema.columns WHERE {_OF_TABLE}")
_KEYS = sa.text(f"SELECT column_name FROM information_schema.key_column_usage WHERE {_OF_TABLE}")


def _with_collations(table: DatabaseTable) -> Layout:
    named = {"table": str(table.table.name)}
    collations = {name.strip().lower(): found for name, found in table.connection.execute(_COLLATIONS, named)}
    keys = {name.strip().lower() for name in table.connection.scalars(_KEYS, named)}
    columns = (
        replace(column, native=described(column.native, collation, column.name in keys))
        if column.native and (collation := collations.get(column.name))
        else column
        for column in table.layout.columns
    )
    return replace(table.layout, columns=tuple(columns))


class MySqlSource(DatabaseSource):
    @contextmanager
    def open(self, table: str, with_position: bool = False) -> Iterator[MySqlTable]:
        with failures_of("source", self.location), self.connect() as connection:
            try:
                opened = MySqlTable(connection, table, with_position)
                opened.layout = _with_collations(opened)
                yield opened
            finally:
                connection.invalidate()
