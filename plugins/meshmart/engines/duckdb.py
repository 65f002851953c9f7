"""The embedded warehouse: one DuckDB file, which is also its own stage."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import BaseFileLock, FileLock, Timeout

from meshmart.column_types import Columns
from meshmart.engines.base import PATIENCE_SECONDS, Engine, Query, Row, Shape, Warehouse
from meshmart.engines.dialects import to_duckdb
from meshmart.engines.local_stage import LocalStage, cast_to, reason_of
from meshmart.errors import MeshmartError, UnreachableError
from meshmart.statements import Sql, definitions, matching, sql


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

    def pull(self, name: str, query: Query, columns: Columns) -> int:
        typed = [sql("{value} AS {c}", value=cast_to(sql("{c:q}", c=c), type), c=c) for c, type in columns.items()]
        return self.stage.create(
            name,
            sql("SELECT {typed} FROM ({query}) AS q ({names})", typed=typed, query=to_duckdb(query), names=columns),
        )

    def share(self, name: str, columns: Columns, is_key: bool = True) -> None:
        """Stage tables are in this database already."""

    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        self.execute(
            sql("INSERT INTO {table} ({names}) SELECT {names} FROM ({rows})", table=table, names=columns, rows=rows)
        )

    def remove(self, table: str, name: str, key: Columns) -> None:
        self.execute(
            sql(
                "DELETE FROM {table} AS t USING {name} AS k WHERE {on}",
                table=table,
                name=name,
                on=matching(key, "t", "k"),
            )
        )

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


class DuckDbEngine(Engine):
    @property
    def path(self) -> Path:
        return Path(self.url.removeprefix("duckdb:///"))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        # Never the database file itself: closing a second handle on it would drop DuckDB's own lock.
        folder = self.path.with_name(self.path.name + ".locks")
        lock = FileLock(folder / name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Whoever waits holds the queue, so that a loop which lets go cannot at once take the lock again.
            with self._acquired(FileLock(folder / f"{name}.queue")):
                self._acquired(lock)
        except OSError as error:
            raise MeshmartError(f"Cannot use the warehouse {self.url}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def _acquired(self, lock: BaseFileLock) -> AbstractContextManager[object]:
        try:
            return lock.acquire(PATIENCE_SECONDS, poll_interval=0.005)
        except Timeout:
            self.before_long_wait()
            return lock.acquire(poll_interval=0.005)

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        with self._opened(read_only=False) as warehouse:
            yield warehouse

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        if not self.path.exists():
            raise MeshmartError(f"The warehouse {self.url} does not exist yet. Load it first: meshmart run")
        with self._opened(read_only=True) as warehouse:
            yield warehouse

    @contextmanager
    def _opened(self, read_only: bool) -> Iterator[Warehouse]:
        try:
            with self.lock("warehouse"), self._stage() as stage:
                if not self.path.exists():
                    self._create()
                with stage.attached(self.path, read_only):
                    yield DuckDbWarehouse(stage)
        except duckdb.Error as error:
            kind = UnreachableError if "Could not set lock" in str(error) else MeshmartError
            raise kind(f"The warehouse {self.url} answered: {reason_of(error)}") from None

    def _create(self) -> None:
        """A process killed while DuckDB writes a new file's header would leave a file that cannot be opened."""
        duckdb.connect(str(draft := self._draft())).close()
        draft.rename(self.path)

    def _draft(self) -> Path:
        for suffix in (".new.wal", ".new"):
            (draft := self.path.with_name(self.path.name + suffix)).unlink(missing_ok=True)
        return draft

    def scrub(self, tables: Sequence[str]) -> None:
        """Freed blocks keep their bytes, so the whole file is written anew."""
        with self.writing() as warehouse:
            copy = "CHECKPOINT; ATTACH {draft:value} AS draft; COPY FROM DATABASE meshmart TO draft; DETACH draft"
            warehouse.execute(sql(copy, draft=str(draft := self._draft())))
            shutil.copymode(self.path, draft)
            draft.replace(self.path)
