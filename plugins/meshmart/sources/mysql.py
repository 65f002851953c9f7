"""The fast path for a MySQL or MariaDB source."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from meshmart.column_types import INTEGER, ColumnType
from meshmart.databases import driver_of
from meshmart.mysql_rows import read_text
from meshmart.scratch import text_schema
from meshmart.sources.database import Condition, DatabaseTable, decimal_for

_UNSIGNED_64 = ColumnType("decimal", 20)
_SPATIAL_OR_BINARY = (sa.types._Binary, sa.types.NullType)


class MySqlTable(DatabaseTable):
    def __init__(self, connection: sa.Connection, name: str) -> None:
        connection.exec_driver_sql("SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 3600")
        connection.exec_driver_sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        connection.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        super().__init__(connection, name)

    def type_of(self, native: sa.types.TypeEngine[Any]) -> ColumnType:
        if isinstance(native, mysql.DOUBLE | mysql.FLOAT | mysql.REAL) and native.scale is not None:
            return decimal_for(native.precision or 18, native.scale) if native.scale else INTEGER
        if isinstance(native, mysql.BIT):
            return _UNSIGNED_64 if native.length == 64 else INTEGER
        if isinstance(native, mysql.BIGINT) and native.unsigned:
            return _UNSIGNED_64
        return INTEGER if isinstance(native, mysql.YEAR) else super().type_of(native)

    def _as_text(self, name: str) -> sa.ColumnElement[Any]:
        column, native = self.columns[name], self.native[name]
        if isinstance(native, mysql.TIMESTAMP):
            return sa.func.concat(column, "+00:00")
        if isinstance(native, mysql.BIT):
            return sa.cast(column, mysql.BIGINT(unsigned=True))
        if isinstance(native, _SPATIAL_OR_BINARY):
            return sa.func.lower(sa.func.hex(column))
        return column

    def checksum(self, columns: Sequence[str], where: Condition) -> tuple[int, str | None]:
        # QUOTE tells NULL from 'NULL', and keeps a comma inside a value apart from one between values.
        # CRC32 is linear, so that two changes can cancel out in a sum; MD5 is not.
        values = (sa.cast(sa.func.quote(self._as_text(name)), sa.LargeBinary) for name in columns)
        digest = sa.func.conv(sa.func.left(sa.func.md5(sa.func.concat_ws(",", *values)), 15), 16, 10)
        total = sa.func.sum(sa.cast(digest, mysql.BIGINT(unsigned=True)))
        rows, checksum = self.connection.execute(sa.select(sa.func.count(), total).where(where)).one()
        return rows, str(checksum)

    def read(self, columns: Sequence[str], where: Condition) -> Iterator[pa.RecordBatch]:
        query = sa.select(*(self._as_text(name) for name in columns)).where(where)
        compiled = query.compile(self.connection, compile_kwargs={"render_postcompile": True})
        values = compiled.params
        driver = driver_of(self.connection)
        bound = tuple(values[name] for name in compiled.positiontup) if compiled.positiontup is not None else values
        return read_text(driver, driver.cursor().mogrify(str(compiled), bound), text_schema(columns))
