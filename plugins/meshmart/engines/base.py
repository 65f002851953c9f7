"""What a warehouse engine does. A query is meshmart's own `Sql`, or the tree of a user's SELECT."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from meshmart.connections.datasets import DatasetName, dataset_in
from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.scratch import spool
from meshmart.core.statements import Sql, Staged, sql
from meshmart.core.waiting import Wait
from meshmart.engines.comments import Comments
from meshmart.engines.local_stage import LocalStage
from meshmart.engines.stage import Stage
from meshmart.sources.base import Extraction

Query = Sql | exp.Expr
Row = tuple[Any, ...]
PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class Shape:
    columns: Columns
    key: Sequence[str] = ()
    indexes: Sequence[Sequence[str]] = ()
    """Hints for an engine that has indexes."""
    date_column: str | None = None
    """For an engine that has partitions: rows are replaced date by date."""
    is_log: bool = False
    """Likewise: rows are added, and seldom removed."""
    comments: Comments = field(default_factory=Comments)


class Warehouse(ABC):
    """An open warehouse with its stage. Tables are created and replaced outside transactions."""

    stage: Stage
    is_resumed = False
    """Whether the lock has been held since this engine's last session."""

    @property
    def state(self) -> "Warehouse":
        """The database that holds the meta_* tables, for work that reads no others. It may be this one."""
        return self

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def query(self, query: Query) -> tuple[list[str], Iterator[Row]]:
        """Column names, and rows that are fetched as they are used."""

    @abstractmethod
    def execute(self, statement: Sql) -> None: ...

    @abstractmethod
    def pull(self, query: Query, columns: Columns) -> Staged:
        """Runs a query in the warehouse, and keeps its result in the stage."""

    @property
    def queries_at_once(self) -> int:
        """How many of its queries `pull_all` runs side by side."""
        return 1

    def pull_all(self, queries: Sequence[Query], columns: Columns) -> Staged:
        """Like `pull`, with the rows of several queries in one table. They read no shared stage table."""
        rows = self.pull(queries[0], columns)
        for query in queries[1:]:
            piece = self.pull(query, columns)
            rows = self.stage.insert(rows, piece.rows)
            self.stage.drop(piece)
        return rows

    @abstractmethod
    def share(self, staged: Staged, columns: Columns, is_key: bool = True) -> Staged:
        """Lets warehouse queries read a stage table, by default one of distinct keys, once in a query."""

    @abstractmethod
    def append(self, table: str, rows: Sql, columns: Columns, order: Sequence[str] = ()) -> None:
        """Writes the result of a stage query in bulk. An engine with an index takes them fastest in its `order`."""

    @abstractmethod
    def remove(self, table: str, keys: Staged, key: Columns) -> None:
        """Deletes the rows that match a stage table of distinct keys."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Outside the state, a table is read before it is written, and loses rows before it gains any."""

    @abstractmethod
    def create_table(self, table: str, shape: Shape) -> None:
        """Does nothing if the table exists."""

    @abstractmethod
    def replace_table(self, table: str, shape: Shape, rows: Sql) -> None:
        """Swaps in a table of a new shape, filled from a stage query, in one step for its readers."""

    @abstractmethod
    def drop_table(self, table: str) -> None:
        """Or a view, in one step. Does nothing if there is neither. The caller knows that meshmart made it."""

    @abstractmethod
    def rename_table(self, old: str, new: str) -> None:
        """In one step, to a name that is free. Not a view, and views that read the table do not follow."""

    def comment(self, table: str, comments: Comments) -> bool:
        """Replaces those of a table or a view, and touches no row. False if that has to be tried again later."""
        return True

    def sizes(self) -> dict[str, int]:
        """About how many bytes each table takes, with its indexes, if the engine can tell."""
        return {}

    def folder(self) -> Path | None:
        """Where the tables are stored, if that is on this machine."""
        return None

    def add_index(self, table: str, columns: Sequence[str]) -> None:  # noqa: B027
        """For an engine that has indexes, and none that starts with these columns. Outside a transaction."""

    def keep(self, staged: Staged, shape: Shape, mention: int) -> str:
        """Like `share`, for rows that no longer change. Gives the name for a query's nth mention of them."""
        return staged.name

    def slices_for(self, table: str) -> int:
        """Into how many pieces a grouping of all of a table's rows is best cut, where it yields many groups."""
        return 1

    def verify_free(self, table: str) -> None:  # noqa: B027
        """Refuses a name that somebody else has taken in a catalogue which `tables` does not list."""

    def verify_select(self, query: exp.Expr) -> None:  # noqa: B027
        """Refuses a user's SELECT that calls a function which this warehouse's server lacks."""

    def rows(self, query: Query) -> list[Row]:
        return list(self.query(query)[1])

    def column_names(self, table: str) -> list[str]:
        names, rows = self.query(sql("SELECT * FROM {table} LIMIT 0", table=table))
        next(rows, None)
        return names

    def value(self, query: Query) -> Any:
        rows = self.rows(query)
        return rows[0][0] if rows else None


@dataclass(frozen=True)
class EngineOptions:
    stage_memory: int = 384 << 20
    state: str | None = None
    """The database for the meta_* tables of an engine that cannot hold them."""
    root: Path = Path()
    """The project's folder."""


class Engine(ABC):
    splits_reads = False
    """Whether `gather` may have other processes read the rows, which then never pass through this one."""

    def __init__(self, url: str, options: EngineOptions) -> None:
        self.url = url
        self.stage_memory = options.stage_memory
        self.before_long_wait: Callable[[], None] = lambda: None
        """Called when a lock is still not free after PATIENCE_SECONDS."""
        self._kept: ExitStack | None = None
        self._kept_stage: LocalStage | None = None

    @property
    def file(self) -> Path | None:
        """The file on this machine that holds the warehouse's state, if one does. It is made when it is missing."""
        return None

    def dataset(self, table: str) -> DatasetName:
        return dataset_in(self.url, table)

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Lets the sessions within, of one thread, reuse what is slow to open. It holds no lock between them."""
        if self._kept:
            yield
            return
        try:
            with ExitStack() as self._kept:
                yield
        finally:
            self._kept = self._kept_stage = None

    def back_to_back(self) -> AbstractContextManager[None]:
        """Like `kept_open`. Between sessions it may also keep the lock for a moment, while nobody waits for it."""
        return self.kept_open()

    @contextmanager
    def _stage(self) -> Iterator[LocalStage]:
        with self.kept_open():
            assert self._kept is not None
            stage = self._kept_stage = self._kept_stage or self._kept.enter_context(LocalStage.open(self.stage_memory))
            try:
                yield stage
            except duckdb.OutOfMemoryException:
                raise MeshmartError("The stage ran out of memory. Raise stage_memory in meshmart.yaml.") from None
            finally:
                stage.renew()

    def _keep_waiting(self, wait: Wait, lock: str, holder: Callable[[], str]) -> None:
        """For each PATIENCE_SECONDS that a lock is not free."""
        self.before_long_wait()
        wait.report(lambda: f"the lock '{lock}', which is held by {holder()}")

    def gather(self, path: Path, extraction: Extraction) -> tuple[int, bool]:
        """Takes rows for a later session's `stage.file(path)`. Returns their number, and whether it split the read."""
        return spool(path, extraction.schema, extraction.read()), False

    @abstractmethod
    def writing(self) -> AbstractContextManager[Warehouse]:
        """Holds the warehouse-wide lock, which dies with its holder."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Warehouse]:
        """One consistent view, through which nothing can be changed."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Warehouse]:
        """One consistent view for long work, which holds no lock and can `share`. Nothing of the session lasts."""

    @abstractmethod
    def answering(self) -> AbstractContextManager[None]:
        """Turns the databases' errors into ours, as the end of a session does, for one that goes on after them."""

    @abstractmethod
    def scrub(self, tables: Sequence[str]) -> None:
        """Leaves nothing of their deleted rows in the files of at least these tables."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """A lock of its own, always taken before the warehouse-wide one."""
