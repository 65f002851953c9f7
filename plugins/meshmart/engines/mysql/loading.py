"""Writes the result of a stage query into a MySQL table in bulk."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

import pymysql
from sqlglot import exp

from meshmart.connections.mysql_warnings import warnings_of
from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError, database_text
from meshmart.core.statements import Sql, sql
from meshmart.engines.local_stage import LocalStage

Connect = Callable[[], AbstractContextManager[pymysql.Connection]]

FILE_BYTES = 4 << 20
CONNECTIONS = min(4, os.cpu_count() or 1)
"""How many work at once on a large table. The server gives each of them one core."""


@lru_cache(4096)
def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("mysql")


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(_quoted, names))


class Loading:
    def __init__(self, stage: LocalStage, table: str, rows: Sql, columns: Columns, order: Sequence[str]) -> None:
        values = [sql("CAST({c} AS TINYINT)" if type.kind == "boolean" else "{c}", c=c) for c, type in columns.items()]
        order = () if order and stage.is_ascending(rows, order) else order
        rows = sql("SELECT {values} FROM ({rows}) AS r", values=values, rows=rows)
        self.rows = sql("{rows} ORDER BY {order:r}", rows=rows, order=order) if order else rows
        self.stage, self.table, self.columns = stage, table, columns

    def by_inserts(self, driver: pymysql.Connection) -> int:
        target = f"{quoted([self.table])} ({quoted(self.columns)})".replace("%", "%%")
        result, written = self.stage.connection.execute(self.rows), 0
        with driver.cursor() as cursor:
            while chunk := result.fetchmany(10_000):
                cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(self.columns))})", chunk)
                written += len(chunk)
        return written

    def by_files(self, driver: pymysql.Connection, connect: Connect | None = None) -> int:
        """With `connect`, several files load at once, outside any transaction."""
        shutil.rmtree(folder := self.stage.folder / "load", ignore_errors=True)
        # Without quotes, the server would take the text 'NULL' for NULL. Other values are written faster without.
        texts = [name for name, column in self.columns.items() if column.kind == "text"]
        quoting = sql(", FORCE_QUOTE ({texts})" if texts else "", texts=texts)
        copy = "COPY ({rows}) TO {path:value} (FORMAT csv, HEADER false, NULLSTR 'NULL', FILE_SIZE_BYTES {size} {more})"
        expected = self.stage.value(sql(copy, rows=self.rows, path=str(folder), size=FILE_BYTES, more=quoting))
        files = sorted(folder.glob("*"), key=lambda file: (len(file.name), file.name)) if expected else []

        def load_apart(file: Path) -> int:
            assert connect is not None
            with connect() as own:
                return self._load(own, file)

        if connect and len(files) > 1:
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                loaded = sum(pool.map(load_apart, files))
        else:
            loaded = sum(self._load(driver, file) for file in files)
        if loaded != expected:
            raise MeshmartError(f"The warehouse took {loaded:,} of its {expected:,} rows.")
        return loaded

    def _load(self, driver: pymysql.Connection, file: Path) -> int:
        with driver.cursor() as cursor:
            loaded = cursor.execute(
                f"LOAD DATA LOCAL INFILE {driver.escape(str(file))} INTO TABLE {quoted([self.table])} CHARACTER SET "
                f"utf8mb4 FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY '' ({quoted(self.columns)})"
            )
            # LOAD DATA LOCAL cuts values short and skips rows, with no more than a warning.
            if cursor.warning_count:
                code, text = warnings_of(driver)[0]
                raise MeshmartError(
                    "The warehouse did not take its rows as they are: ", database_text(text, f"warning {code}")
                )
        file.unlink()
        return loaded
