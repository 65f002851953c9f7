"""The stage as temporary tables of a DuckDB inside the loader."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp

from meshmart.core.column_types import INTEGER, Columns, ColumnType
from meshmart.core.scratch import scratch_folder, spool
from meshmart.core.statements import FALSE, Sql, Staged, all_of, each, sql
from meshmart.engines.dialects import to_duckdb
from meshmart.engines.stage import CHUNK_ROWS, Lookup, Stage, Transform
from meshmart.engines.trying import fails, tried
from meshmart.sources.base import BATCH_ROWS

# DuckDB needs a share of the memory limit for each thread before it can spill.
_BYTES_A_THREAD = 128 << 20
_MOST_BITS = 1 << 27
_FEW_ROWS = 20_000
_DATABASE_SECONDS = 60


def reason_of(error: duckdb.Error) -> str:
    """DuckDB's message, without its echo of the statement, or of a value above a caret."""
    message = str(error).split("\n\n")[0].split("\nLINE ")[0]
    return " ".join(re.sub(r"\n.*\n *\^", "", message).split())


class LocalStage(Stage):
    def __init__(self, memory: int, folder: Path) -> None:
        self._memory, self.folder, self.local = memory, folder, self
        self._files = (folder / f"rows-{number}.parquet" for number in count())
        self._spill_folders = (folder / f"spill-{number}" for number in count())
        self._open_database()
        self.connection = self._connect()

    def _open_database(self) -> None:
        config: dict[str, Any] = {
            "memory_limit": f"{self._memory}B",
            "threads": max(1, min(os.cpu_count() or 1, self._memory // _BYTES_A_THREAD)),
            "temp_directory": str(next(self._spill_folders)),
            "autoinstall_known_extensions": False,
        }
        self._database, self._opened_at = duckdb.connect(config=config), time.monotonic()
        self._database.execute("SET GLOBAL TimeZone = 'UTC'")

    def _connect(self) -> duckdb.DuckDBPyConnection:
        return self._database.cursor().execute("SET enable_progress_bar = false")

    @classmethod
    @contextmanager
    def open(cls, memory: int) -> Iterator["LocalStage"]:
        with scratch_folder() as folder:
            stage = cls(memory, folder)
            try:
                yield stage
            finally:
                stage._database.close()

    def clear(self) -> None:
        """Temporary tables end with their connection, and the database outlives it."""
        self.connection.close()
        self.connection, self._tables_made = self._connect(), 0
        for path in self.folder.glob("*.parquet"):
            path.unlink()

    def renew(self) -> None:
        """Between sessions. DuckDB 2.0 keeps some memory from each join and grouping until its database is closed."""
        if time.monotonic() - self._opened_at >= _DATABASE_SECONDS:
            self._database.close()
            self._open_database()
        self.clear()

    @contextmanager
    def attached(self, path: Path, read_only: bool) -> Iterator[None]:
        """Makes a DuckDB file the stage's own database, and lets go of the file afterwards."""
        attach = "ATTACH {path:value} AS meshmart (TYPE duckdb, READ_ONLY {read_only}); USE meshmart"
        self.execute(sql(attach, path=str(path), read_only=read_only))
        try:
            yield
        finally:
            self.connection.close()
            self._database.execute("DETACH meshmart")

    def execute(self, statement: str) -> None:
        self.connection.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def arrow(self, query: Sql) -> pa.Table:
        return self.batches(query).read_all()

    def batches(self, query: Sql, rows: int = BATCH_ROWS) -> pa.RecordBatchReader:
        """The stage runs nothing else until these have been read."""
        return self.connection.sql(query).to_arrow_reader(rows)

    def _fill(self, name: str, query: Sql) -> Staged:
        return Staged(name, self.value(sql("CREATE OR REPLACE TEMP TABLE {name} AS {query}", name=name, query=query)))

    def insert(self, table: Staged, query: Sql) -> Staged:
        return Staged(
            table.name, table.count + self.value(sql("INSERT INTO {table} {query}", table=table, query=query))
        )

    def take(self, local_query: Sql) -> Staged:
        return self.create(local_query)

    def take_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Staged:
        with self.spooled(schema, batches) as rows:
            return self.create(rows)

    def drop(self, table: Staged) -> None:
        self.execute(sql("DROP TABLE temp.{table}", table=table))

    def drop_all_but(self, kept: Iterable[Staged]) -> None:
        made = self.rows("SELECT table_name FROM duckdb_tables() WHERE temporary AND starts_with(table_name, 'stage_')")
        for name in {name for (name,) in made} - {table.name for table in kept}:
            self.drop(Staged(name, 0))

    def file(self, path: Path) -> Sql:
        return sql("SELECT file_row_number AS _row, * FROM {file}", file=parquet(path))

    def save(self, table: Staged, path: Path) -> None:
        self.save_query(table.rows, path)

    def save_query(self, query: Sql, path: Path) -> None:
        copy = "COPY ({query}) TO {path:value} (FORMAT parquet, COMPRESSION zstd)"
        self.execute(sql(copy, query=query, path=str(path)))

    def transform(self, query: Sql, change: Transform, schema: pa.Schema, order: Sequence[str] = ()) -> Staged:
        query = sql("FROM ({query}) ORDER BY {order}", query=query, order=order) if order else query
        return self.take_batches(schema, change(iter(self.batches(query, CHUNK_ROWS))))

    def with_column(self, rows: Sql, name: str, formula: exp.Expr, type: ColumnType, failed: str) -> Sql:
        if formula.find(exp.Query):
            # TRY takes no subquery.
            value, is_failure = cast_to(sql("({formula})", formula=to_duckdb(formula)), type), FALSE
        else:
            untyped = to_duckdb(tried(formula))
            value = sql("TRY({value})", value=cast_to(untyped, type))
            is_failure = sql("{untyped} IS NOT NULL OR {fails}", untyped=untyped, fails=to_duckdb(fails(formula)))
        return sql(
            "SELECT *, CASE WHEN {name} IS NULL THEN {is_failure} ELSE false END AS {failed} "
            "FROM (SELECT *, {value} AS {name} FROM ({rows}))",
            is_failure=is_failure,
            value=value,
            name=name,
            failed=failed,
            rows=rows,
        )

    def is_about_a_value(self, error: Exception) -> bool:
        return isinstance(error, duckdb.DataError)

    def look_up(self, rows: Sql, lookups: Sequence[Lookup], budget: int, kept: dict[str, Any] | None) -> Sql:
        # It brings in NumPy.
        from meshmart.engines.local_join import join_into

        join_into(joined := next(self._files), self, rows, lookups, budget, kept)
        return sql("FROM {joined}", joined=parquet(joined))

    def differences(self, new: Sql, old: Staged, columns: Columns) -> tuple[Staged, Staged]:
        """Where no row repeats, a join gives the same. On few rows it takes a third of the time."""
        repeats = "SELECT COUNT(*) - COUNT(DISTINCT hash({names})) FROM ({rows})"
        each_side = [sql(repeats, names=columns, rows=rows) for rows in (new, old.rows)]
        if old.count > _FEW_ROWS or self.value(sql("SELECT ({new}) + ({old})", new=each_side[0], old=each_side[1])):
            return super().differences(new, old, columns)
        same = all_of(each("{c:a} IS NOT DISTINCT FROM {c:b}", columns))

        def only_in(these: Sql, those: Sql) -> Staged:
            query = "SELECT a.* FROM ({these}) AS a ANTI JOIN ({those}) AS b ON {same}"
            return self.create(sql(query, these=these, those=those, same=same))

        return only_in(new, old.rows), only_in(old.rows, new)

    def is_ascending(self, rows: Sql, key: Sequence[str]) -> bool:
        steps = "SELECT row({key}) <= row({before}) AND lag(true) OVER () AS is_back FROM ({rows})"
        query = sql(steps, key=key, before=each("lag({c}) OVER ()", key), rows=rows)
        return not self.rows(sql("FROM ({query}) WHERE is_back LIMIT 1", query=query))

    def is_seen_unique(self, table: Staged, key: Columns) -> bool:
        """Serial numbers are ticked off in a bitmap, which costs far less than grouping them."""
        if self.is_ascending(table.rows, list(key)):
            return True
        if list(key.values()) != [INTEGER]:
            return False
        ((low, high, given),) = self.rows(sql("SELECT MIN({c}), MAX({c}), COUNT({c}) FROM {table}", c=key, table=table))
        if not given or high - low > min(_MOST_BITS, 64 * given):
            return False
        bits = "SELECT bit_count(bitstring_agg({c}, CAST({low} AS BIGINT), CAST({high} AS BIGINT))) FROM {table}"
        return bool(self.value(sql(bits, c=key, low=low, high=high, table=table)) == given)

    @contextmanager
    def spooled(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Sql]:
        """Gives a query for Arrow batches, which may themselves be read from the stage."""
        spool(path := next(self._files), schema, batches)
        yield sql("FROM {file}", file=parquet(path))
        path.unlink()


def cast_to(value: Sql, column: ColumnType) -> Sql:
    if column.kind != "decimal":
        return sql("CAST({value} AS {type})", value=value, type=column)
    # Going through a double's text rounds 1.005 up, as MySQL does.
    return sql(
        "CASE WHEN typeof({value}) = 'DOUBLE' THEN CAST(CAST({value} AS VARCHAR) AS {type}) "
        "ELSE CAST({value} AS {type}) END",
        value=value,
        type=column,
    )


def cast_all(query: Sql, columns: Columns) -> Sql:
    """Gives a query's columns these names and types, by position."""
    typed = [sql("{value} AS {c}", value=cast_to(sql("{c:q}", c=c), type), c=c) for c, type in columns.items()]
    return sql("SELECT {typed} FROM ({query}) AS q ({names})", typed=typed, query=query, names=columns)


def parquet(path: Path) -> Sql:
    return sql("read_parquet({path:value}, hive_partitioning = false)", path=str(path))
