"""Temporary DuckDB tables beside the loader, where rows are compared and checked before they are published."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from meshmart.errors import MeshmartError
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
        self.connection = connection
        self.folder = folder

    @classmethod
    @contextmanager
    def open(cls, memory: int, database: str = ":memory:", read_only: bool = False) -> Iterator["Stage"]:
        with scratch_folder() as folder:
            config: dict[str, Any] = {
                "memory_limit": f"{memory}B",
                "threads": max(1, min(os.cpu_count() or 1, memory // _BYTES_A_THREAD)),
                "temp_directory": str(folder / "spill"),
                "autoinstall_known_extensions": False,
            }
            with duckdb.connect(database, read_only, config) as connection:
                connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                try:
                    yield cls(connection, folder)
                except duckdb.OutOfMemoryException:
                    raise MeshmartError("The stage ran out of memory. Raise stage_memory in meshmart.yaml.") from None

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
