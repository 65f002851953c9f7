"""A PostgreSQL table in one snapshot. The server spells each value, since its driver would make them Python's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from meshmart.core.errors import UnreachableError
from meshmart.sources.base import SourceColumn
from meshmart.sources.database import TABLE_LOCK_SECONDS, Condition, DatabaseTable, Definition
from meshmart.sources.postgresql import catalog

_UTC = "+00:00"
_HAS_OFFSET = re.compile(r":[\d.]+[+-][\d:]+$")
# They last for one transaction, so that a connection pooler passes none on. The time zone and the currency stay as
# they are, because the source's views and its amounts depend on them.
_START_SNAPSHOT = f"""SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SET LOCAL bytea_output = hex; SET LOCAL cursor_tuple_fraction = 1; SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = '{TABLE_LOCK_SECONDS}s'"""
# pg_class is read in the snapshot, and the function tells the present. Lower ids are the system's own.
_REWRITTEN = """SELECT COUNT(*) FROM pg_locks AS l LEFT JOIN pg_class AS c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.relation >= 16384
      AND c.relfilenode IS DISTINCT FROM COALESCE(pg_relation_filenode(l.relation), 0)"""
_ATTEMPTS = 3


class PostgreSqlTable(DatabaseTable):
    is_strict = True

    def __init__(self, connection: sa.Connection, name: str) -> None:
        super().__init__(connection, name)
        for column, native in self.native.items():
            if isinstance(native, catalog.Money):
                self.columns[column] = sa.cast(self.columns[column], sa.NUMERIC)

    def _define(self, name: str) -> Definition:
        """A snapshot from before a TRUNCATE or a rewriting ALTER TABLE would find the table empty."""
        connection = self.connection
        for _ in range(_ATTEMPTS):
            connection.exec_driver_sql(_START_SNAPSHOT)
            found = catalog.find(connection, name)
            locking = sa.select(sa.literal(1)).select_from(sa.table(found.name, schema=found.schema)).limit(0)
            connection.execute(locking)
            if not connection.exec_driver_sql(_REWRITTEN).scalar():
                return catalog.definition_of(connection, found)
            connection.rollback()
        raise UnreachableError(f"The source rewrote {name} each time that it was about to be read. Run again.")

    def comments(self) -> tuple[str | None, dict[str, str | None]]:
        return catalog.comments_on(self.connection, catalog.find(self.connection, self.name))

    def _offered(self, name: str) -> SourceColumn:
        """A numeric without a scale may have any number of places."""
        column, native = super()._offered(name), self.native[name]
        return replace(column, is_strict=False) if isinstance(native, sa.NUMERIC) and not native.precision else column

    def is_instant(self, column: str) -> bool:
        return isinstance(native := self.native[column], sa.DateTime) and native.timezone

    def server_time(self) -> datetime | None:
        return self.connection.exec_driver_sql("SELECT clock_timestamp() AT TIME ZONE 'UTC'").scalar()

    def value(self, column: str, text: str) -> sa.BindParameter[Any]:
        return super().value(column, text + _UTC if self.is_instant(column) and not _HAS_OFFSET.search(text) else text)

    def is_ordinary(self, column: str) -> Condition:
        values, type = self.columns[column], self.type_of(self.native[column])
        if type.is_time:
            return values.between("0002-01-01", "9999-01-01")
        is_fraction = type.is_number and type.kind != "integer"
        return values.between(-(10**38), 10**38) if is_fraction else super().is_ordinary(column)

    def _selected(self, name: str) -> sa.ColumnElement[Any]:
        column, native = self.columns[name], self.native[name]
        if isinstance(native, sa.LargeBinary):
            return sa.func.encode(column, "hex")
        if self.is_instant(name):
            in_utc = sa.cast(sa.func.timezone("UTC", column), sa.Text)
            # Neither infinity nor a year BC is a time for a warehouse, and both are quarantined as they are.
            return sa.case(
                (column.between("0001-01-01 00:00Z", "9999-12-31 23:59:59.999999Z"), in_utc + _UTC), else_=in_utc
            )
        return sa.cast(sa.func.to_json(column) if isinstance(native, catalog.Array) else column, sa.Text)

    def _digest(self, columns: Sequence[str], digits: int) -> sa.ColumnElement[int]:
        """A row's text tells NULL from an empty value, and a comma inside a value from one between values."""
        row = sa.cast(sa.func.row(*map(self._selected, columns)), sa.Text)
        start = sa.func.concat("x", sa.func.left(sa.func.md5(row), digits))
        return sa.cast(sa.cast(start, postgresql.BIT(4 * digits)), sa.BigInteger)

    def key_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int]:
        return self._digest(columns, 7)

    def _row_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int]:
        return self._digest(columns, 15)
