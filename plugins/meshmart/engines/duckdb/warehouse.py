"""Reads and writes a DuckDB file that the stage has attached."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, Staged, definitions, matching, sql
from meshmart.engines.base import Query, Row, Shape, Warehouse
from meshmart.engines.comments import Comments
from meshmart.engines.dialects import to_duckdb
from meshmart.engines.local_stage import LocalStage, cast_all


class DuckDbWarehouse(Warehouse):
    stage: LocalStage

    def __init__(self, stage: LocalStage) -> None:
        self.stage = stage

    def tables(self) -> set[str]:
        listing = "SELECT table_name FROM information_schema.tables WHERE table_catalog = current_database()"
        return {name for (name,) in self.stage.rows(listing)}

    def sizes(self) -> dict[str, int]:
        """In whole blocks, although small tables share them."""
        block = self.stage.value(
            sql("SELECT block_size FROM pragma_database_size() WHERE database_name = current_database()")
        )
        tables = self.stage.rows("SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()")
        blocks = """SELECT COUNT(DISTINCT id) FROM (
                        SELECT unnest(list_append(additional_block_ids, block_id)) AS id
                        FROM pragma_storage_info({table:value})) WHERE id >= 0"""
        return {table: block * self.stage.value(sql(blocks, table=table)) for (table,) in tables}

    def folder(self) -> Path | None:
        return Path(
            self.stage.value(sql("SELECT path FROM duckdb_databases() WHERE database_name = current_database()"))
        ).parent

    def query(self, query: Query) -> tuple[list[str], Iterator[Row]]:
        result = self.stage.connection.execute(to_duckdb(query))
        chunks = iter(lambda: result.fetchmany(10_000), [])
        return [column[0] for column in result.description or ()], (row for chunk in chunks for row in chunk)

    def execute(self, statement: Sql) -> None:
        self.stage.execute(statement)

    def pull(self, query: Query, columns: Columns) -> Staged:
        return self.stage.create(cast_all(to_duckdb(query), columns))

    def share(self, staged: Staged, columns: Columns, is_key: bool = True) -> Staged:
        """Stage tables are in this database already."""
        return staged

    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        self.execute(
            sql("INSERT INTO {table} ({names}) SELECT {names} FROM ({rows})", table=table, names=columns, rows=rows)
        )

    def remove(self, table: str, keys: Staged, key: Columns) -> None:
        statement = "DELETE FROM {table} AS t USING {keys} AS k WHERE {on}"
        self.execute(sql(statement, table=table, keys=keys, on=matching(key, "t", "k")))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.stage.execute("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):
                self.stage.execute("ROLLBACK")
            raise
        self.stage.execute("COMMIT")

    def create_table(self, table: str, shape: Shape) -> None:
        self.execute(
            sql("CREATE TABLE IF NOT EXISTS {table} ({columns})", table=table, columns=definitions(shape.columns))
        )

    def replace_table(self, table: str, shape: Shape, rows: Sql) -> None:
        with self.transaction():
            self.execute(sql("DROP TABLE IF EXISTS {table}", table=table))
            self.create_table(table, shape)
            self.append(table, rows, shape.columns)
            if shape.comments:
                self._comment(table, shape.comments)

    def comment(self, table: str, comments: Comments) -> bool:
        with self.transaction():
            self._comment(table, comments)
        return True

    def _comment(self, table: str, comments: Comments) -> None:
        here = sql("database_name = current_database() AND table_name = {table:value}", table=table)
        stored = self.stage.rows(sql("SELECT column_name, comment FROM duckdb_columns() WHERE {here}", here=here))
        is_table = self.stage.rows(sql("SELECT 1 FROM duckdb_tables() WHERE {here}", here=here))
        changes = {sql("TABLE {t}" if is_table else "VIEW {t}", t=table): comments.table} if stored else {}
        for name, before in stored:
            if (text := comments.columns.get(name, "")) != (before or ""):
                changes[sql("COLUMN {table}.{name}", table=table, name=name)] = text
        for subject, text in changes.items():
            self.execute(sql("COMMENT ON {subject} IS {text:value}", subject=subject, text=text or None))

    def drop_table(self, table: str) -> None:
        views = self.stage.rows("SELECT view_name FROM duckdb_views() WHERE database_name = current_database()")
        kind = Sql("VIEW" if (table,) in views else "TABLE")
        self.execute(sql("DROP {kind} IF EXISTS {table}", kind=kind, table=table))

    def rename_table(self, old: str, new: str) -> None:
        self.execute(sql("ALTER TABLE {old} RENAME TO {new}", old=old, new=new))
