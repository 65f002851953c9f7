"""A source that is a database, reached by a SQLAlchemy URL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from meshmart.connections.databases import connect, failures_of, parse_url
from meshmart.connections.urls import safe_name
from meshmart.core.column_types import BOOLEAN, DATE, DOUBLE, INTEGER, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType
from meshmart.core.errors import SourceError
from meshmart.core.scratch import text_schema
from meshmart.core.suggestions import suggestion
from meshmart.sources.base import BATCH_ROWS, Layout, Piece, SourceColumn

Condition = sa.ColumnElement[bool]
Span = tuple[str | None, str | None]
"""From one value up to another. Without a lower end it also holds NULL."""

_USUAL_PORTS = {"mysql": 3306, "mariadb": 3306, "postgresql": 5432, "mssql": 1433, "oracle": 1521}
_THIS_MACHINE = ("", "127.0.0.1", "::1")
_UTC_NOW = {
    "mysql": "SELECT UTC_TIMESTAMP(6)",
    "mariadb": "SELECT UTC_TIMESTAMP(6)",
    "postgresql": "SELECT clock_timestamp() AT TIME ZONE 'UTC'",
    "mssql": "SELECT SYSUTCDATETIME()",
    "oracle": "SELECT SYS_EXTRACT_UTC(SYSTIMESTAMP) FROM dual",
}


def decimal_for(precision: int, scale: int) -> ColumnType:
    """With room to spare, so that a source column may grow."""
    if precision > MAX_PRECISION or scale > 30:
        return TEXT
    return ColumnType("decimal", 18 if precision <= 18 else MAX_PRECISION, scale)


def real_name(inspector: sa.Inspector, name: str) -> str:
    """A table's or a view's name in the source's own letter case."""
    names = inspector.get_table_names() + inspector.get_view_names()
    found = [name] if name in names else [other for other in names if other.lower() == name.lower()]
    if len(found) != 1:
        hint = suggestion(name, names) if names else "It has no tables that this user may read."
        raise SourceError(f"The source {safe_name(str(inspector.engine.url))} has no table {name}. {hint}")
    return found[0]


class DatabaseTable:
    """One table, as it stood when it was opened."""

    position: object = None
    """Where that is in the database's log, if it was opened `with_position`."""
    is_strict = False

    def __init__(self, connection: sa.Connection, name: str) -> None:
        self.connection = connection
        self.inspector = inspector = sa.inspect(connection)
        real = real_name(inspector, name)
        described = {column["name"].strip().lower(): column for column in inspector.get_columns(real)}
        self.native = {name: column["type"] for name, column in described.items()}
        self.columns: dict[str, sa.ColumnClause[Any]] = {
            name: sa.column(sa.quoted_name(column["name"], quote=True)) for name, column in described.items()
        }
        self.table = sa.table(sa.quoted_name(real, quote=True), *self.columns.values())
        self.layout = Layout(
            tuple(
                SourceColumn(name, self.type_of(type), self._spelling(type), self.is_strict)
                for name, type in self.native.items()
            ),
            tuple(name.lower() for name in inspector.get_pk_constraint(real)["constrained_columns"]),
        )

    def _spelling(self, native: sa.types.TypeEngine[Any]) -> str:
        return "" if isinstance(native, sa.types.NullType) else native.compile(self.connection.dialect).lower()

    def type_of(self, native: sa.types.TypeEngine[Any]) -> ColumnType:
        if isinstance(native, sa.Float):
            return DOUBLE
        if isinstance(native, sa.Numeric):
            return decimal_for(native.precision, native.scale or 0) if native.precision else decimal_for(38, 9)
        plain = ((sa.Boolean, BOOLEAN), (sa.Integer, INTEGER), (sa.DateTime, TIMESTAMP), (sa.Date, DATE))
        return next((column for kind, column in plain if isinstance(native, kind)), TEXT)

    def is_instant(self, column: str) -> bool:
        """Whether the column's times are given in UTC, and not on the shop's clock."""
        return False

    def server_time(self) -> datetime | None:
        """In UTC. None for a database that has no clock of its own, such as a SQLite file."""
        query = _UTC_NOW.get(self.connection.dialect.name)
        return self.connection.exec_driver_sql(query).scalar() if query else None

    def crc32(self, columns: Sequence[str]) -> sa.ColumnElement[int] | None:
        """Of a row's values in these columns. None where the database cannot compute one."""
        return None

    def value(self, column: str, text: str) -> sa.BindParameter[Any]:
        """A value in its text form, fit to be compared with a column."""
        kind = self.type_of(self.native[column])
        if not kind.is_number:
            return sa.literal(text)
        return sa.literal(int(text) if text.lstrip("-").isdigit() else Decimal(text))

    def scalar(self, query: sa.Select[Any]) -> str | None:
        return _text(self.connection.scalar(query))

    def count(self, where: Condition) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).select_from(self.table).where(where)) or 0

    def has_more_than(self, rows: int) -> bool:
        return self.scalar(sa.select(sa.literal(1)).select_from(self.table).offset(rows).limit(1)) is not None

    def cuts(self, column: str, where: Condition, rows: int, after: str | None = None) -> Iterator[str]:
        """Values that cut the rows into ranges of about so many."""
        values, low = self.columns[column], after
        while True:
            above = values.is_not(None) if low is None else values > self.value(column, low)
            query = sa.select(values).where(above, where).order_by(values).offset(rows - 1).limit(1)
            if (low := self.scalar(query)) is None:
                return
            yield low

    def within(self, column: str, span: Span) -> Condition:
        (low, high), values = span, self.columns[column]
        if high is None:
            return sa.true() if low is None else values >= self.value(column, low)
        below = values < self.value(column, high)
        return sa.or_(values.is_(None), below) if low is None else sa.and_(values >= self.value(column, low), below)

    def pieces(self, columns: Sequence[str], where: Condition, key: Sequence[str]) -> list[Piece]:
        """See `Extraction.split`."""
        return []

    def checksum(self, columns: Sequence[str], where: Condition) -> tuple[int, str | None]:
        """The number of rows and a checksum of their values; None where the database cannot compute one."""
        return self.count(where), None

    def read(self, columns: Sequence[str], where: Condition) -> Iterator[pa.RecordBatch]:
        query = sa.select(*(self.columns[name] for name in columns)).where(where)
        for rows in self.connection.execute(query, execution_options={"yield_per": BATCH_ROWS}).partitions():
            arrays = [pa.array(map(_text, values), pa.string(), size=len(rows)) for values in zip(*rows, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=text_schema(columns))


def _text(value: object) -> str | None:
    if value is None:
        return None
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


class DatabaseSource:
    reader: ClassVar[str] = "database"

    def __init__(self, location: str) -> None:
        self.location = location
        self.url = parse_url(location)

    def place(self, root: Path) -> str:
        url, host = self.url, (self.url.host or "").lower()
        port = url.query.get("unix_socket") or url.port or _USUAL_PORTS.get(url.get_backend_name(), "")
        return f"{'localhost' if host in _THIS_MACHINE else host}:{port}/{url.database or ''}"

    @contextmanager
    def open(self, table: str, with_position: bool = False) -> Iterator[DatabaseTable]:
        """With `with_position`, the table's `position` is where its snapshot stands in the binlog."""
        if with_position:
            raise SourceError(f"The source {safe_name(self.location)} has no binlog: it is not MySQL or MariaDB.")
        with failures_of("source", self.location), self.connect() as connection:
            yield DatabaseTable(connection, table)

    def connect(self) -> sa.Connection:
        return connect(self.url)
