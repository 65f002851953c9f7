"""The fast path for a MySQL or MariaDB source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, cast

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from meshmart.connections.databases import connect, driver_of, failures_of, parse_url
from meshmart.connections.mysql_rows import Spelling, read_text
from meshmart.connections.mysql_server import has_md5
from meshmart.connections.mysql_warnings import refuse_any
from meshmart.core.column_types import INTEGER, ColumnType
from meshmart.core.errors import SourceError
from meshmart.core.scratch import text_schema
from meshmart.project.collations import described
from meshmart.sources.base import Piece, SourceColumn
from meshmart.sources.database import (
    TABLE_LOCK_SECONDS,
    Condition,
    DatabaseTable,
    Definition,
    Summary,
    decimal_for,
    real_name,
)
from meshmart.sources.digests import END, NULL, digest_from
from meshmart.sources.mysql.definitions import (
    Place,
    cascades_into,
    comments_on,
    definition_of,
    statement_of,
    stored_columns,
)
from meshmart.sources.mysql.position import Position
from meshmart.sources.mysql.server import Server
from meshmart.sources.mysql.text import hex_text, single_precision_text

_UNSIGNED_64 = ColumnType("decimal", 20)
_LONG_TEXTS = (sa.Text, mysql.TINYTEXT, mysql.MEDIUMTEXT, mysql.LONGTEXT, sa.JSON)
_UTC = "+00:00"
_CUT_TYPES = (sa.Integer, sa.Numeric, sa.Float, sa.Date, sa.DateTime, sa.String)
_UNCUT_TYPES = (mysql.ENUM, mysql.SET)
_PLAIN_TYPES = (sa.Integer, sa.Numeric, sa.Float, sa.Date, sa.DateTime, sa.Time, mysql.BIT, mysql.YEAR)
PIECE_ROWS = 500_000
DIGEST_BYTES = 2**25
"""The most text that the server is made to hold for a digest."""
_START_SNAPSHOT = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
# The shop's writes queue behind a lock that is waited for.
_LOCK_WAIT_SECONDS = 2


@dataclass(frozen=True)
class _Query:
    """All that another process needs to read some of a table's rows."""

    table: str
    text: str
    columns: Sequence[str]
    spellings: Mapping[str, Spelling]

    def rows(self, connection: sa.Connection) -> Iterator[pa.RecordBatch]:
        on_warnings = partial(refuse_any, table=self.table)
        return read_text(driver_of(connection), self.text, text_schema(self.columns), self.spellings, on_warnings)


class MySqlTable(DatabaseTable):
    position: Position
    """Where the snapshot stands in the binlog. Only a table opened `with_position` has it."""
    is_strict = True
    _limits_text = False

    def __init__(self, connection: sa.Connection, name: str, with_position: bool = False) -> None:
        if position := start_snapshot(connection, with_position, partial(_to_lock, connection, name)):
            self.position = position
        super().__init__(connection, name)
        if with_position:
            self.verify_logged()
        heed_warnings(connection, self.name)

    def _define(self, name: str) -> Definition:
        real = real_name(inspector := sa.inspect(self.connection), name)
        return self._define_at(Place(None, real), is_view=real in inspector.get_view_names())

    def _define_at(self, place: Place, is_view: bool) -> Definition:
        connection, self.place, self._is_view = self.connection, place, is_view
        self.statement = "" if is_view else statement_of(connection, place)
        self.cascades = cascades_into(connection, place, self.statement or "")
        columns = stored_columns(connection, place)
        self.stored = {column.name.strip().lower(): column for column in columns}
        return definition_of(connection, place, columns, is_partial=self.statement is None)

    def comments(self) -> tuple[str | None, dict[str, str | None]]:
        return comments_on(self.connection, self.place)

    def _offered(self, name: str) -> SourceColumn:
        """With how its text compares."""
        column, stored = super()._offered(name), self.stored[name]
        if not (column.native and stored.collation):
            return column
        return replace(column, native=described(column.native, stored.collation, stored.is_key))

    def verify_logged(self) -> None:
        if self._is_view:
            raise SourceError(f"{self.table.name} is a view, and a binlog holds only the changes of tables.")
        if self.layout.is_partial:
            raise _needs_whole_table(self.name)
        server = Server(self.connection, self.place.database)
        server.verify_replicated(self.place.table)
        if self.place.database:
            server.verify_database_logged()

    def is_log_enough(self) -> bool:
        """A cascade may come by way of a table that this user cannot see."""
        return not self.cascades

    def type_of(self, native: sa.types.TypeEngine[Any]) -> ColumnType:
        if isinstance(native, mysql.DOUBLE | mysql.FLOAT | mysql.REAL) and native.scale is not None:
            return decimal_for(native.precision or 18, native.scale) if native.scale else INTEGER
        if isinstance(native, mysql.BIT):
            return _UNSIGNED_64 if native.length == 64 else INTEGER
        if isinstance(native, mysql.BIGINT) and native.unsigned:
            return _UNSIGNED_64
        return INTEGER if isinstance(native, mysql.YEAR) else super().type_of(native)

    def is_instant(self, column: str) -> bool:
        return isinstance(self.native[column], mysql.TIMESTAMP)

    def value(self, column: str, text: str) -> sa.BindParameter[Any]:
        # The session is in UTC, and MariaDB warns of an offset.
        return super().value(column, text.removesuffix(_UTC) if self.is_instant(column) else text)

    def key_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int]:
        if len(columns) == 1 and isinstance(self.native[columns[0]], sa.Integer):
            return sa.func.crc32(self.columns[columns[0]])
        return sa.func.crc32(sa.func.concat_ws(",", *(sa.cast(self.columns[name], sa.LargeBinary) for name in columns)))

    def _spelling_of(self, name: str) -> Spelling | None:
        native = self.native[name]
        if isinstance(native, mysql.FLOAT) and native.scale is None:
            return single_precision_text
        # MariaDB's INET4 and INET6 are sent as text. Any other type that we do not know is taken as bytes.
        is_unknown = isinstance(native, sa.types.NullType) and not self.stored[name].type.startswith("inet")
        return hex_text if is_unknown or isinstance(native, sa.types._Binary) else None

    def _selected(self, name: str) -> sa.ColumnElement[Any]:
        column, native, spelling = self.columns[name], self.native[name], self._spelling_of(name)
        if isinstance(native, mysql.TIMESTAMP):
            return sa.func.concat(column, _UTC)
        if isinstance(native, mysql.BIT):
            return sa.cast(column, mysql.BIGINT(unsigned=True))
        if isinstance(native, mysql.FLOAT | mysql.DOUBLE) and native.scale is None:
            # This gives all of a FLOAT's digits, and 0 for MySQL's -0.
            return column.op("+")(sa.literal_column("0e0"))
        if isinstance(native, sa.types.NullType) and not spelling:
            return sa.func.lower(sa.func.hex(column))
        return column

    @cached_property
    def _has_md5(self) -> bool:
        return has_md5(driver_of(self.connection))

    def _digest(self, value: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
        """MD5 is the faster. A checksum that was stored with the other digest only makes its rows be read once more."""
        return sa.func.md5(value) if self._has_md5 else sa.func.sha2(value, 256)

    def _summed(self, name: str) -> sa.ColumnElement[Any]:
        """Past max_allowed_packet a text function gives NULL, so a value that may be long goes in as its digest."""
        is_long = isinstance(self.native[name], _LONG_TEXTS) or self._spelling_of(name) is hex_text
        return self._digest(self.columns[name]) if is_long else self._compared(name)

    def _compared(self, name: str) -> sa.ColumnElement[Any]:
        """MySQL cuts the text of a computed double to 22 characters, and not that of a column."""
        return self.columns[name] if isinstance(self.native[name], mysql.DOUBLE) else self._selected(name)

    def _row_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int]:
        # QUOTE tells NULL from 'NULL', and keeps a comma inside a value apart from one between values.
        # CRC32 is linear, so that two changes can cancel out in a sum; a digest is not.
        values = (sa.cast(sa.func.quote(self._summed(name)), sa.LargeBinary) for name in columns)
        digest = sa.func.conv(sa.func.left(self._digest(sa.func.concat_ws(",", *values)), 15), 16, 10)
        return sa.cast(digest, mysql.BIGINT(unsigned=True))

    def _in_utf8(self, name: str) -> sa.ColumnElement[Any]:
        value, stored = self._compared(name), self.stored.get(name)
        if self._spelling_of(name) is hex_text:
            return sa.func.lower(sa.func.hex(value))
        if isinstance(self.native[name], _PLAIN_TYPES) or (stored and (stored.charset or "").startswith("utf8")):
            return value
        return sa.cast(value, mysql.CHAR(charset="utf8mb4"))

    def digest(self, columns: Sequence[str], where: Condition, keys: sa.ColumnElement[int] | None) -> Summary | None:
        """The rows come in the order of the key unasked. Another order would only make them be read."""
        texts = {name: self._in_utf8(name) for name in columns}
        values = (
            text if name in self.layout.key else sa.func.ifnull(text, _bytes(NULL)) for name, text in texts.items()
        )
        text = sa.func.group_concat(sa.func.concat_ws(_bytes(END), *values, ""))
        query = sa.select(sa.func.count(), sa.func.sha2(text, 256), sa.null() if keys is None else keys)
        with driver_of(self.connection).cursor() as cursor:
            if not self._limits_text:
                cursor.execute(f"SET group_concat_max_len = {DIGEST_BYTES}")
                self._limits_text = True
            cursor.execute(self._text_of(query.select_from(self.table).where(where)))
            ((rows, digest, key_sum),) = cursor.fetchall()
            # Text that is too long is cut or left out, with a warning.
            if cursor.warning_count or (rows and not digest):
                return None
        return Summary(rows, digest_from(digest or "0"), None if keys is None else int(key_sum or 0))

    def digests_as_read(self, columns: Sequence[str]) -> bool:
        return single_precision_text not in map(self._spelling_of, columns)

    def read(self, columns: Sequence[str], where: Condition) -> Iterator[pa.RecordBatch]:
        return self._query(columns, where).rows(self.connection)

    def pieces(self, columns: Sequence[str], where: Condition, key: Sequence[str]) -> list[Piece]:
        """Only a column that leads the primary key, and has no other order as a value than as text, is cut."""
        by, cuts = self.layout.key[0] if self.layout.key else "", []
        if by in key and isinstance(self.native[by], _CUT_TYPES) and not isinstance(self.native[by], _UNCUT_TYPES):
            cuts = list(self.cuts(by, where, PIECE_ROWS))
        ranges = [self.within(by, span) for span in pairwise([None, *cuts, None])] if cuts else []
        location = self.connection.engine.url.render_as_string(hide_password=False)
        return [partial(_read_piece, location, self._query(columns, sa.and_(where, one))) for one in ranges]

    def _query(self, columns: Sequence[str], where: Condition) -> _Query:
        text = self._text_of(sa.select(*(self._selected(name) for name in columns)).where(where))
        spellings = {name: spelling for name in columns if (spelling := self._spelling_of(name))}
        return _Query(self.name, text, columns, spellings)

    def _text_of(self, query: "sa.Select[*tuple[Any, ...]]") -> str:
        compiled = query.compile(self.connection, compile_kwargs={"render_postcompile": True})
        values = compiled.params
        bound = tuple(values[name] for name in compiled.positiontup) if compiled.positiontup is not None else values
        return driver_of(self.connection).cursor().mogrify(str(compiled), bound)


def _bytes(value: bytes) -> sa.ColumnElement[bytes]:
    """Its collation makes bytes of the texts beside it, which would else make a text of it."""
    return sa.literal_column(f"_binary x'{value.hex()}' COLLATE `binary`")


def parts_of(table: DatabaseTable) -> Sequence[MySqlTable]:
    """For a table that a MySQL source has opened."""
    return cast(Sequence[MySqlTable], table.parts)


def _needs_whole_table(table: str) -> SourceError:
    return SourceError(
        f"To capture the binlog, which shows every column, the source's user needs SELECT on all of {table}. "
        "Grant that, or set `live.capture: cursor`."
    )


def _limit_lock_waits(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"SET lock_wait_timeout = {TABLE_LOCK_SECONDS}")


def heed_warnings(connection: sa.Connection, table: str) -> None:
    def after_query(_: sa.Connection, cursor: Any, *__: object) -> None:
        if cursor.warning_count:
            refuse_any(driver_of(connection), table)

    sa.event.listen(connection, "after_cursor_execute", after_query)


def _read_piece(location: str, query: _Query) -> Iterator[pa.RecordBatch]:
    with failures_of("source", location), connect(parse_url(location)) as connection:
        try:
            _limit_lock_waits(connection)
            yield from query.rows(connection)
        finally:
            connection.invalidate()


def start_snapshot(
    connection: sa.Connection, with_position: bool, tables: Callable[[], list[Place]]
) -> Position | None:
    """`tables` is asked only where they have to be locked."""
    _limit_lock_waits(connection)
    if with_position:
        return _start_placed_snapshot(connection, tables)
    connection.exec_driver_sql(_START_SNAPSHOT)
    return None


def _to_lock(connection: sa.Connection, name: str) -> list[Place]:
    return [Place(None, real_name(sa.inspect(connection), name))]


def _start_placed_snapshot(connection: sa.Connection, tables: Callable[[], list[Place]]) -> Position:
    server = Server(connection)
    if not server.is_mariadb:
        return start_snapshot_under_lock(connection, tables)
    connection.exec_driver_sql(_START_SNAPSHOT)
    return server.snapshot_position()


def start_snapshot_under_lock(connection: sa.Connection, tables: Callable[[], list[Place]]) -> Position:
    """Oracle's MySQL does not say where a snapshot stands. While nobody can write the tables, the log's end will do."""
    places, views = tables(), sa.inspect(connection).get_view_names()
    for place in places:
        if str(place) not in views and statement_of(connection, place) is None:
            raise _needs_whole_table(str(place))
    locks = ", ".join(f"{place.quoted(connection)} READ" for place in places)
    # Starting a transaction lets go of its own connection's table locks.
    with connection.engine.connect() as locker:
        server = Server(locker)
        locker.exec_driver_sql(
            f"SET lock_wait_timeout = {_LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout = {_LOCK_WAIT_SECONDS}"
        )
        databases = dict.fromkeys(f"{place.database or server.database}.*" for place in places)
        with server.needing(f"LOCK TABLES ON {', '.join(databases)}"):
            locker.exec_driver_sql(f"LOCK TABLES {locks}")
        connection.exec_driver_sql(_START_SNAPSHOT)
        position = server.end()
        locker.exec_driver_sql("UNLOCK TABLES")
    return position
