"""Temporary tables in which a step types, compares and checks rows before it publishes them.

Queries are meshmart's own `Sql`. The stage names each table, which lasts until it is dropped or the session ends.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlglot import exp

from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.statements import Sql, Staged, sql

Transform = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]
"""It may run in other processes, so it can be pickled and changes nothing outside itself."""
CHUNK_ROWS = 250_000

AT = "_at"
"""In rows that are looked up, the instant whose version they take."""


@dataclass(frozen=True)
class Lookup:
    """A master with versions. A row takes the last one that began by its time or else, as assumed, the first."""

    name: str
    """It adds the flags `_<name>_matched` and `_<name>_assumed`."""
    versions: Callable[[], Staged]
    """Stages the key, `valid_from` and what is taken."""
    edition: int
    """Changes when the versions do."""
    key: Sequence[str]
    by: Sequence[str]
    take: Mapping[str, str]


class Stage(ABC):
    local: "Stage"
    """A stage in this process, for work on types and on the state. It may be this one."""
    _tables_made = 0

    def _new_name(self) -> str:
        self._tables_made += 1
        return f"stage_{self._tables_made}"

    @abstractmethod
    def rows(self, query: Sql) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def arrow(self, query: Sql) -> pa.Table:
        """For a result that is known to be small."""

    @abstractmethod
    def _fill(self, name: str, query: Sql) -> Staged: ...

    def create(self, query: Sql) -> Staged:
        return self._fill(self._new_name(), query)

    def replace(self, table: Staged, query: Sql) -> Staged:
        """Gives a table other rows. The query may read the old ones."""
        return self._fill(table.name, query)

    @abstractmethod
    def insert(self, table: Staged, query: Sql) -> Staged: ...

    @abstractmethod
    def take(self, local_query: Sql) -> Staged:
        """Like `create`, from a query of the local stage."""

    @abstractmethod
    def take_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Staged: ...

    @abstractmethod
    def drop(self, table: Staged) -> None: ...

    def drop_all_but(self, kept: Iterable[Staged]) -> None:  # noqa: B027
        """Frees space between the steps of a long session."""

    @abstractmethod
    def file(self, path: Path) -> Sql:
        """A query for the rows of a Parquet file, or of what the engine gathered there, numbered in `_row`."""

    @abstractmethod
    def save(self, table: Staged, path: Path) -> None:
        """Writes a table as one compressed Parquet file."""

    @abstractmethod
    def transform(self, query: Sql, change: Transform, schema: pa.Schema, order: Sequence[str] = ()) -> Staged:
        """Keeps what a function makes of chunks of rows. With an `order`, one call gets them all."""

    @abstractmethod
    def with_column(self, rows: Sql, name: str, formula: exp.Expr, type: ColumnType, failed: str) -> Sql:
        """A query for the rows with the value of a user's formula, or else with NULL and the flag `failed`."""

    @abstractmethod
    def is_about_a_value(self, error: Exception) -> bool:
        """Whether a query failed because a value overflowed or could not be converted."""

    @abstractmethod
    def look_up(self, rows: Sql, lookups: Sequence[Lookup], budget: int, kept: dict[str, Any] | None) -> Sql:
        """A query for the rows with what they take from masters. What is prepared may stay in `kept` for next time."""

    def differences(self, new: Sql, old: Staged, columns: Columns) -> tuple[Staged, Staged]:
        """The rows that only `new` has, and those that only `old` has. A row counts as often as it occurs."""
        added, removed = "{new} EXCEPT ALL FROM {old}", "FROM {old} EXCEPT ALL {new}"
        return self.create(sql(added, new=new, old=old)), self.create(sql(removed, new=new, old=old))

    def is_ascending(self, rows: Sql, key: Sequence[str]) -> bool:
        """Whether rows are seen, at little cost, to be in the strict order of a key."""
        return False

    def is_seen_unique(self, table: Staged, key: Columns) -> bool:
        """Whether a key is seen, at little cost, not to repeat. If not, it may still be unique."""
        return False

    def value(self, query: Sql) -> Any:
        return self.rows(query)[0][0]

    def count(self, query: Sql) -> int:
        return int(self.value(sql("SELECT COUNT(*) FROM ({query})", query=query)))
