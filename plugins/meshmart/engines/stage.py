"""Temporary DuckDB tables beside the loader, where rows are compared and checked before they are published."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from meshmart.scratch import scratch_folder, spool
from meshmart.sources.base import BATCH_ROWS
from meshmart.statements import Sql, sql

# DuckDB needs a share of the memory limit for each thread before it can spill.
_BYTES_A_THREAD = 128 << 20


def reason_of(error: duckdb.Error) -> str:
    """DuckDB's message, without its echo of the statement."""
    return " ".join(str(error).split("\n\n")[0].split("\nLINE ")[0].split())


class Stage:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self._database = connection
        self.connection = self._connect()
        self.folder = folder

    def _connect(self) -> duckdb.DuckDBPyConnection:
        return self._database.cursor().execute("SET enable_progress_bar = false")

    @classmethod
    @contextmanager
    def open(cls, memory: int) -> Iterator["Stage"]:
        with scratch_folder() as folder:
            config: dict[str, Any] = {
                "memory_limit": f"{memory}B",
                "threads": max(1, min(os.cpu_count() or 1, memory // _BYTES_A_THREAD)),
                "temp_directory": str(folder / "spill"),
                "autoinstall_known_extensions": False,
            }
            with duckdb.connect(config=config) as connection:
                connection.execute("SET GLOBAL TimeZone = 'UTC'")
                yield cls(connection, folder)

    def clear(self) -> None:
        """Temporary tables end with their connection, and the database outlives it."""
        self.connection.close()
        self.connection = self._connect()
        for path in self.folder.glob("*.parquet"):
            path.unlink()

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

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def count(self, query: Sql) -> int:
        return int(self.value(sql("SELECT COUNT(*) FROM ({query})", query=query)))

    def batches(self, query: Sql, rows: int = BATCH_ROWS) -> pa.RecordBatchReader:
        """The stage runs nothing else until these have been read."""
        return self.connection.sql(query).to_arrow_reader(rows)

    def create(self, name: str, query: Sql) -> int:
        """Keeps a query's result as a table, and returns the number of rows."""
        return int(self.value(sql("CREATE OR REPLACE TEMP TABLE {name} AS {query}", name=name, query=query)))

    def drop(self, *names: str) -> None:
        for name in names:
            self.execute(sql("DROP TABLE IF EXISTS temp.{name}", name=name))

    @contextmanager
    def spooled(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Sql]:
        """Makes Arrow batches, which may themselves be read from the stage, readable in a FROM clause."""
        path = self.folder / "spool.parquet"
        spool(path, schema, batches)
        yield parquet(path)
        path.unlink()


def parquet(path: Path) -> Sql:
    return sql("read_parquet({path:value}, hive_partitioning = false)", path=str(path))
