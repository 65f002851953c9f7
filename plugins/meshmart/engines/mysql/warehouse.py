"""Reads and writes a MySQL database over one connection."""

import os
import re
import socket
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants.SERVER_STATUS import SERVER_STATUS_IN_TRANS
from pymysql.cursors import SSCursor
from sqlglot import exp

from meshmart.connections.mysql_rows import read_text
from meshmart.connections.mysql_server import has_md5
from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.errors import MeshmartError
from meshmart.core.scratch import scratch_folder, spool, text_schema
from meshmart.core.statements import Sql, Staged, sql
from meshmart.engines.base import Query, Row, Shape, Warehouse
from meshmart.engines.comments import Comments
from meshmart.engines.dialects import to_mysql
from meshmart.engines.local_stage import LocalStage, parquet
from meshmart.engines.mysql.capacity import holding
from meshmart.engines.mysql.comments import alter_comments, clause, fitted
from meshmart.engines.mysql.loading import CONNECTIONS, Connect, Loading, quoted
from meshmart.mysql_dialect.table import Translated

_TYPES = {"integer": "BIGINT", "timestamp": "DATETIME(6)"}
_SHORTEST_VARCHAR = 16
_ROWS_THAT_CHANGE_PLANS = 5000
STRICT = "time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'"
_BYTES_A_SLICE = 128 << 20
_HIDDEN_KEY = "_meshmart_row BIGINT NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"
_SWAP = "meta_swap_"
_SWAPPED = re.compile(_SWAP + "[0-9a-f]{32}")


def _type(column: ColumnType) -> str:
    if column.kind == "text":
        return f"VARCHAR({max(column.size, _SHORTEST_VARCHAR)})" if column.size else "LONGTEXT"
    return _TYPES.get(column.kind, str(column).upper())


def _typed(texts: Sql, columns: Columns) -> Sql:
    typed = [sql("CAST({c} AS {type}) AS {c}", c=c, type=type) for c, type in columns.items()]
    return sql("SELECT {typed} FROM ({texts})", typed=typed, texts=texts)


def _indexes(shape: Shape) -> list[str]:
    usable = (index for index in shape.indexes if all(_type(shape.columns[name]) != "LONGTEXT" for name in index))
    return [f"KEY ({quoted(index)})" for index in usable]


def _old_digests(query: exp.Expr) -> Iterator[str]:
    """The calls, typed or not, of the functions that MySQL 9.6 has moved into a component."""
    names = (call.name.upper() for call in query.find_all(exp.Anonymous, Translated))
    return (name for name in names if name in ("MD5", "SHA", "SHA1"))


class MySqlWarehouse(Warehouse):
    stage: LocalStage

    def __init__(self, driver: pymysql.Connection, stage: LocalStage, connect: Connect | None = None) -> None:
        self.driver, self._connect = driver, connect
        self.stage = stage
        self._grown: set[str] = set()
        self._kept: set[str] = set()
        # A proxy greets with a version of its own, so the server is asked.
        self.server = "mariadb" if "mariadb" in self._value("SELECT @@version").lower() else "mysql"
        # Only these collations tell 'a' from 'A' and from 'a '.
        self.collation = "utf8mb4_nopad_bin" if self.server == "mariadb" else "utf8mb4_0900_bin"
        self._settings = (
            f"SET NAMES utf8mb4 COLLATE {self.collation}, {STRICT}, div_precision_increment = 4, "
            "group_concat_max_len = 1073741824, net_write_timeout = 3600, "
            "tmp_table_size = 268435456, max_heap_table_size = 268435456, sort_buffer_size = 16777216"
        )
        self.run(self._settings)

    def run(self, statement: str) -> int:
        with self.driver.cursor() as cursor:
            return cursor.execute(statement)

    def _value(self, statement: str) -> Any:
        with self.driver.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall()[0][0]

    @cached_property
    def _has_md5(self) -> bool:
        return has_md5(self.driver)

    def verify_select(self, query: exp.Expr) -> None:
        if (name := next(_old_digests(query), None)) and not self._has_md5:
            raise MeshmartError(
                f"The warehouse's server has no {name}(). Write SHA2(text, 256), or have its administrator run: "
                "INSTALL COMPONENT 'file://component_classic_hashing'"
            )

    def _text(self, query: Query) -> str:
        if isinstance(query, exp.Expr):
            self.verify_select(query)
        return to_mysql(query, self.server)

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows(exp.Show(this="TABLES"))}

    def sizes(self) -> dict[str, int]:
        with self.driver.cursor() as cursor:
            cursor.execute(
                "SELECT table_name, data_length + index_length FROM information_schema.tables "
                "WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'"
            )
            return {table: int(size or 0) for table, size in cursor.fetchall()}

    def add_index(self, table: str, columns: Sequence[str]) -> None:
        with self.driver.cursor() as cursor:
            cursor.execute(f"SHOW INDEX FROM {quoted([table])}")
            leading = [(index, column) for _, _, index, place, column, *_ in cursor.fetchall() if place <= len(columns)]
        if not any({*columns} == {column for other, column in leading if other == index} for index, _ in leading):
            self.run(f"ALTER TABLE {quoted([table])} ADD KEY ({quoted(columns)})")

    def slices_for(self, table: str) -> int:
        """Groups that outgrow the memory for a temporary table go to disk, where each takes many times as long."""
        return 1 + self.sizes().get(table, 0) // _BYTES_A_SLICE

    def folder(self) -> Path | None:
        with self.driver.cursor() as cursor:
            cursor.execute("SELECT @@hostname, @@datadir")
            ((host, folder),) = cursor.fetchall()
        return Path(folder) if host == socket.gethostname() and os.access(folder, os.F_OK) else None

    def query(self, query: Query) -> tuple[list[str], Iterator[Row]]:
        cursor = self.driver.cursor(SSCursor)
        cursor.execute(self._text(query))
        return [column[0] for column in cursor.description or ()], iter(cursor.fetchone, None)

    def execute(self, statement: Sql) -> None:
        self.run(to_mysql(statement))

    def pull(self, query: Query, columns: Columns) -> Staged:
        schema = text_schema(columns)
        with self.stage.spooled(schema, read_text(self.driver, self._text(query), schema)) as rows:
            return self.stage.create(_typed(rows, columns))

    @property
    def queries_at_once(self) -> int:
        """Another connection would not share a transaction's view of the tables."""
        driver: Any = self.driver
        return CONNECTIONS if self._connect and not driver.server_status & SERVER_STATUS_IN_TRANS else 1

    def pull_all(self, queries: Sequence[Query], columns: Columns) -> Staged:
        if (at_once := min(self.queries_at_once, len(queries))) < 2:
            return super().pull_all(queries, columns)
        schema = text_schema(columns)

        def fetch(text: str, file: Path) -> Sql:
            assert self._connect is not None
            with self._connect() as own:
                own.query(self._settings)
                spool(file, schema, read_text(own, text, schema))
            return sql("FROM {file}", file=parquet(file))

        with scratch_folder() as folder, ThreadPoolExecutor(at_once) as pool:
            files = (folder / f"{number}.parquet" for number in range(len(queries)))
            pieces = pool.map(fetch, [*map(self._text, queries)], files)
            return self.stage.create(_typed(Sql(" UNION ALL ".join(pieces)), columns))

    def share(self, staged: Staged, columns: Columns, is_key: bool = True) -> Staged:
        self._fill_temporary(staged.name, staged, Shape(columns, list(columns) if is_key else []))
        return staged

    def keep(self, staged: Staged, shape: Shape, mention: int) -> str:
        """MySQL, unlike MariaDB, opens a temporary table only once in a query."""
        if (name := f"{staged.name}_{mention if self.server == 'mysql' else 0}") not in self._kept:
            self._fill_temporary(name, staged, shape)
            self._kept.add(name)
        return name

    def _fill_temporary(self, table: str, staged: Staged, shape: Shape) -> None:
        self.run(f"DROP TEMPORARY TABLE IF EXISTS {quoted([table])}")
        self.run(f"CREATE TEMPORARY TABLE {self._definition(table, shape)}")
        # For a few rows, sorting costs more than it saves.
        order = shape.key if staged.count >= _ROWS_THAT_CHANGE_PLANS else ()
        self._write(Loading(self.stage, table, staged.rows, shape.columns, order))

    @cached_property
    def _takes_files(self) -> bool:
        return bool(self._value("SELECT @@local_infile"))

    @cached_property
    def _needs_keys(self) -> bool:
        """Many hosts refuse a table without a primary key."""
        setting = "innodb_force_primary_key" if self.server == "mariadb" else "sql_require_primary_key"
        return bool(self._value(f"SELECT @@{setting}"))

    def rebuild(self, table: str) -> None:
        """The server may have begun to ask for keys after the table was made."""
        lacks_key = self._needs_keys and not self.run(f"SHOW KEYS FROM {quoted([table])} WHERE Key_name = 'PRIMARY'")
        self.run(f"ALTER TABLE {quoted([table])} {f'ADD {_HIDDEN_KEY}, ' * lacks_key}FORCE")

    def _write(self, loading: Loading, connect: Connect | None = None) -> int:
        return loading.by_files(self.driver, connect) if self._takes_files else loading.by_inserts(self.driver)

    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        with holding(table, columns):
            written = self._write(Loading(self.stage, table, rows, columns, order))
        if written >= _ROWS_THAT_CHANGE_PLANS:
            self._grown.add(table)

    def remove(self, table: str, keys: Staged, key: Columns) -> None:
        self.share(keys, key)
        self.run(f"DELETE t FROM {quoted([keys.name])} AS k JOIN {quoted([table])} AS t USING ({quoted(key)})")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.driver.begin()
        try:
            yield
        except BaseException:
            with suppress(pymysql.MySQLError):
                self.driver.rollback()
            raise
        self.driver.commit()
        # InnoDB updates its statistics seconds later, and the next step would plan its joins for an empty table.
        while self._grown:
            self.run(f"ANALYZE TABLE {quoted([self._grown.pop()])}")

    def _definition(self, table: str, shape: Shape) -> str:
        comments = fitted(shape.comments, shape.columns)
        parts = [
            f"{quoted([name])} {_type(column)}{clause(self.driver, comments.columns.get(name))}"
            for name, column in shape.columns.items()
        ]
        parts += [f"PRIMARY KEY ({quoted(shape.key)})"] if shape.key else [_HIDDEN_KEY] * self._needs_keys
        parts += _indexes(shape)
        options = f"ENGINE = InnoDB CHARSET utf8mb4 COLLATE {self.collation}{clause(self.driver, comments.table)}"
        return f"{quoted([table])} ({', '.join(parts)}) {options}"

    def comment(self, table: str, comments: Comments) -> bool:
        return alter_comments(self.driver, table, comments)

    def create_table(self, table: str, shape: Shape) -> None:
        self.run(f"CREATE TABLE IF NOT EXISTS {self._definition(table, shape)}")

    def drop_table(self, table: str) -> None:
        with self.driver.cursor() as cursor:
            cursor.execute("SHOW FULL TABLES")
            is_view = (table, "VIEW") in cursor.fetchall()
        self.run(f"DROP {'VIEW' if is_view else 'TABLE'} IF EXISTS {quoted([table])}")

    def rename_table(self, old: str, new: str) -> None:
        self.run(f"RENAME TABLE {quoted([old])} TO {quoted([new])}")

    def _is_left_over(self, table: str) -> bool:
        """Of a swap that was cut short. In format 2 the replaced table had a name that a user's may have too."""
        return bool(_SWAPPED.fullmatch(table)) or (table == f"{_SWAP}old" and "_batch" in self.column_names(table))

    def replace_table(self, table: str, shape: Shape, rows: Sql) -> None:
        """The draft's name is new each time, so that a loader which has lost the lock cannot write into the next."""
        existing, draft, old = self.tables(), f"{_SWAP}{uuid.uuid4().hex}", f"{_SWAP}{uuid.uuid4().hex}"
        for left_over in filter(self._is_left_over, existing):
            self.run(f"DROP TABLE {quoted([left_over])}")
        # An index is built faster from all its rows than row by row.
        with holding(table, shape.columns):
            self.create_table(draft, Shape(shape.columns, shape.key, comments=shape.comments))
            written = self._write(Loading(self.stage, draft, rows, shape.columns, shape.key), self._connect)
        if indexes := _indexes(shape):
            self.run(f"ALTER TABLE {draft} ADD {', ADD '.join(indexes)}")
        if written >= _ROWS_THAT_CHANGE_PLANS:
            self.run(f"ANALYZE TABLE {draft}")
        retire = f"{quoted([table])} TO {old}, " if table in existing else ""
        self.run(f"RENAME TABLE {retire}{draft} TO {quoted([table])}")
        self.run(f"DROP TABLE IF EXISTS {old}")
