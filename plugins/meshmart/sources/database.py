"""A source that is a database, reached by a SQLAlchemy URL."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from meshmart.connections.databases import connect, failures_of, parse_url
from meshmart.connections.datasets import USUAL_PORTS
from meshmart.connections.urls import safe_name
from meshmart.core.column_types import BOOLEAN, DATE, DOUBLE, INTEGER, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType
from meshmart.core.errors import SourceError
from meshmart.core.findings import Finding
from meshmart.core.scratch import text_schema
from meshmart.core.suggestions import suggestion
from meshmart.project.shards import is_pattern
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable
from meshmart.sources.base import BATCH_ROWS, Layout, Piece, Probe, SourceColumn, SourceExamination

Condition = sa.ColumnElement[bool]
Span = tuple[str | None, str | None]
"""From one value up to another. Without a lower end it also holds NULL."""

TABLE_LOCK_SECONDS = 300
"""How long a read waits for an ALTER TABLE or a LOCK TABLES to end."""
_CUTS_AT_ONCE = 64
_THIS_MACHINE = ("", "127.0.0.1", "::1")
_UTC_NOW = {
    "mysql": "SELECT UTC_TIMESTAMP(6)",
    "mariadb": "SELECT UTC_TIMESTAMP(6)",
    "mssql": "SELECT SYSUTCDATETIME()",
    "oracle": "SELECT SYS_EXTRACT_UTC(SYSTIMESTAMP) FROM dual",
}


def decimal_for(precision: int, scale: int) -> ColumnType:
    """With room to spare, so that a source column may grow."""
    if precision > MAX_PRECISION or scale > 30:
        return TEXT
    return ColumnType("decimal", 18 if precision <= 18 else MAX_PRECISION, scale)


def name_among(names: Sequence[str], name: str, url: sa.URL) -> str:
    """A table's or a view's name in the source's own letter case."""
    found = [name] if name in names else [other for other in names if other.lower() == name.lower()]
    if len(found) != 1:
        hint = suggestion(name, names) if names else "It has no tables that this user may read."
        raise SourceError(f"The source {safe_name(str(url))} has no table {name}. {hint}")
    return found[0]


def real_name(inspector: sa.Inspector, name: str) -> str:
    return name_among(inspector.get_table_names() + inspector.get_view_names(), name, inspector.engine.url)


@dataclass(frozen=True)
class Definition:
    """A table as its database describes it, with the names in their own letter case."""

    name: str
    types: Mapping[str, sa.types.TypeEngine[Any]]
    key: Sequence[str]
    schema: str | None = None
    is_partial: bool = False


class Summary(NamedTuple):
    """What a source says of some rows."""

    rows: int
    checksum: str | None
    keys: int | None = None
    """The sum over their keys, if that was asked for."""


class DatabaseTable:
    """One table, as it stood when it was opened."""

    position: object = None
    """Where that is in the database's log, if it was opened `with_position`."""
    is_strict = False
    origin: str | None = None
    """Of a shard: what its table's pattern stands for in its name."""

    def __init__(self, connection: sa.Connection, name: str) -> None:
        self.connection = connection
        defined = self._define(name)
        real = {name.strip().lower(): name for name in defined.types}
        self.native = {name: defined.types[real[name]] for name in real}
        columns: list[sa.ColumnClause[Any]] = [sa.column(sa.quoted_name(name, quote=True)) for name in real.values()]
        self.columns: dict[str, sa.ColumnElement[Any]] = dict(zip(real, columns, strict=True))
        self.table = sa.table(sa.quoted_name(defined.name, quote=True), *columns, schema=defined.schema)
        key = tuple(name.strip().lower() for name in defined.key)
        self.layout = Layout(
            tuple(map(self._offered, real)), key if {*key} <= real.keys() else (), is_partial=defined.is_partial
        )

    @property
    def name(self) -> str:
        return str(self.table.fullname)

    @property
    def parts(self) -> Sequence["DatabaseTable"]:
        """The source's tables that hold its rows: its shards, or else itself."""
        return [self]

    def by_part(self, conditions: Mapping[str | None, Condition]) -> Condition:
        """Takes a condition for each part, by its `origin`. A part without one gives no rows."""
        return conditions.get(self.origin, sa.false())

    def rows_of_parts(self, query: "sa.Select[*tuple[Any, ...]]", **options: Any) -> Iterator[Sequence[Any]]:
        """Each part's answer to a query, so that a group of rows may come once for each."""
        yield from self.connection.execute(query, execution_options=options)

    def _define(self, name: str) -> Definition:
        real = real_name(inspector := sa.inspect(self.connection), name)
        types = {column["name"]: column["type"] for column in inspector.get_columns(real)}
        return Definition(real, types, inspector.get_pk_constraint(real)["constrained_columns"])

    def comments(self) -> tuple[str | None, dict[str, str | None]]:
        """The table's own and those of its columns, whose names are in their own letter case."""
        if not self.connection.dialect.supports_comments:
            return None, {}
        inspector, place = sa.inspect(self.connection), (self.table.name, self.table.schema)
        columns = {column["name"]: column.get("comment") for column in inspector.get_columns(*place)}
        return inspector.get_table_comment(*place)["text"], columns

    def _offered(self, name: str) -> SourceColumn:
        native = self.native[name]
        is_exact = self.is_strict and isinstance(native, sa.NUMERIC | sa.DECIMAL)
        return SourceColumn(name, self.type_of(native), self._spelling(native), self.is_strict, is_exact)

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

    def key_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int] | None:
        """Of a row's values in these columns, in at most 32 bits. None where the database cannot compute one."""
        return None

    def _row_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int] | None:
        """Of a row's values, in 60 bits. None where the database cannot compute one."""
        return None

    def leads_key(self, column: str) -> bool:
        """If so, a range of it is found without a scan of the table."""
        return self.layout.key[:1] == (column,)

    def is_log_enough(self) -> bool:
        """Whether the database's log tells of every change to the table, unless somebody turns it off."""
        return False

    def value(self, column: str, text: str) -> sa.BindParameter[Any]:
        """A value in its text form, fit to be compared with a column."""
        kind = self.type_of(self.native[column])
        if not kind.is_number:
            return sa.literal(text)
        return sa.literal(int(text) if text.lstrip("-").isdigit() else Decimal(text))

    def is_ordinary(self, column: str) -> Condition:
        """Whether a value can mark a place among the others, as NULL, infinity and NaN cannot."""
        return self.columns[column].is_not(None)

    def scalar(self, query: sa.Select[Any]) -> str | None:
        return _text(self.connection.scalar(query))

    def count(self, where: Condition) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).select_from(self.table).where(where)) or 0

    def has_more_than(self, rows: int) -> bool:
        return self.scalar(sa.select(sa.literal(1)).select_from(self.table).offset(rows).limit(1)) is not None

    def cuts(self, column: str, where: Condition, rows: int, after: str | None = None) -> Iterator[str]:
        """Values that cut the rows into ranges of about so many."""
        values, low, count = self.columns[column], after, 1
        while True:
            above = sa.true() if low is None else values > self.value(column, low)
            rising = sa.select(values.label("value")).where(self.is_ordinary(column), above, where).order_by(values)
            found = list(map(_text, self.connection.scalars(_every(rising, rows, count))))
            yield from (cut for cut, _ in groupby(found) if cut is not None)
            if len(found) < count:
                return
            # Without an index each query sorts the table, so their number must not grow with it.
            low, count = found[-1], 1 if self.leads_key(column) else max(_CUTS_AT_ONCE, 8 * count)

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
        if (hashed := self._row_hash(columns)) is None:
            return self.count(where), None
        rows, checksum = self.connection.execute(sa.select(sa.func.count(), sa.func.sum(hashed)).where(where)).one()
        return rows, str(checksum or 0)

    def checksums(
        self, columns: Sequence[str], where: Condition, by: sa.ColumnElement[int]
    ) -> dict[int, Summary] | None:
        """For each value of `by` that has rows, in one pass. None where the database cannot compute them."""
        if (hashed := self._row_hash(columns)) is None:
            return None
        query = sa.select(by.label("_position"), sa.func.count(), sa.func.sum(hashed)).where(where)
        found = self.connection.execute(query.group_by(sa.column("_position")))
        return {group: Summary(rows, str(checksum)) for group, rows, checksum in found}

    def digest(self, columns: Sequence[str], where: Condition, keys: sa.ColumnElement[int] | None) -> Summary | None:
        """With a checksum as `meshmart.sources.digests` describes it, and the aggregate `keys`.

        None where the database cannot compute one, or not of so much text.
        """
        return None

    def digests_as_read(self, columns: Sequence[str]) -> bool:
        """Whether `digest` takes the very text that `read` gives."""
        return False

    def _selected(self, name: str) -> sa.ColumnElement[Any]:
        return self.columns[name]

    def read(self, columns: Sequence[str], where: Condition) -> Iterator[pa.RecordBatch]:
        query = sa.select(*map(self._selected, columns)).where(where)
        for rows in self.connection.execute(query, execution_options={"yield_per": BATCH_ROWS}).partitions():
            arrays = [pa.array(map(_text, values), pa.string(), size=len(rows)) for values in zip(*rows, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=text_schema(columns))


def _every(rising: sa.Select[Any], step: int, count: int) -> sa.Select[Any]:
    """The values at the first `count` multiples of `step`."""
    if count == 1:
        return rising.offset(step - 1).limit(1)
    value = rising.limit(step * count).subquery().c.value
    numbered = sa.select(value, sa.func.row_number().over(order_by=value).label("place")).subquery().c
    return sa.select(numbered.value).where(numbered.place % step == 0).order_by(numbered.place)


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(UTC))
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


class DatabaseSource:
    reader: ClassVar[str] = "database"
    tables: ClassVar[type[DatabaseTable]] = DatabaseTable
    has_loose_types: ClassVar[bool] = False
    """Whether a column may hold values of any type, whatever it is declared as."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.url = parse_url(location)

    def place(self, root: Path) -> str:
        url, host = self.url, (self.url.host or "").lower()
        port = url.query.get("unix_socket") or url.port or USUAL_PORTS.get(url.get_backend_name(), "")
        return f"{'localhost' if host in _THIS_MACHINE else host}:{port}/{url.database or ''}"

    @contextmanager
    def open(self, table: str, with_position: bool = False, skipped: Collection[str] = ()) -> Iterator[DatabaseTable]:
        """With `with_position`, the table's `position` is where its snapshot stands in the binlog.

        `table` may be a pattern, and `skipped` then names tables that are not among its shards.
        """
        if is_pattern(table):
            raise SourceError(
                f"{table} is a pattern, and only MySQL and MariaDB are read in shards. In "
                f"{safe_name(self.location)}, join the tables in a view with UNION ALL, and name that as `source`."
            )
        if with_position:
            raise SourceError(self._no_binlog)
        with failures_of("source", self.location), self.connect() as connection:
            yield self.tables(connection, table)

    def contents(self, connection: sa.Connection) -> tuple[list[str], list[str]]:
        """The names of its tables, and those of its views."""
        inspector = sa.inspect(connection)
        return sorted(inspector.get_table_names()), sorted(inspector.get_view_names())

    def open_for(self, step: Step, with_position: bool = False) -> AbstractContextManager[DatabaseTable]:
        assert isinstance(step.declaration, SourceTable)
        return self.open(step.source_table, with_position, step.declaration.shards.skip)

    @property
    def _no_binlog(self) -> str:
        return f"The source {safe_name(self.location)} has no binlog: it is not MySQL or MariaDB."

    def examine(self, subject: str, with_binlog: bool) -> SourceExamination:
        found, refusal = self._examine_connection(subject), f"{self._no_binlog} Set `live.capture: cursor`."
        return replace(found, findings=found.findings + [Finding("failure", subject, refusal)] * with_binlog)

    def _examine_connection(self, subject: str) -> SourceExamination:
        with failures_of("source", self.location), self.connect():
            text = f"Cannot tell whether {self.url.get_backend_name()} is encrypted. See its driver's options."
            return SourceExamination([Finding("warning", subject, text)])

    def probe(self, name: str, table: SourceTable, with_position: bool) -> Probe:
        with self.open(name, with_position, table.shards.skip) as opened:
            if wanted := [column for column in opened.columns if column not in table.omit]:
                list(opened.read(wanted, sa.false()))
                opened.checksum(wanted, sa.false())
            return Probe(name, opened.layout)

    def connect(self) -> sa.Connection:
        return connect(self.url)
