"""Temporary tables in which a step types, compares and checks rows before it publishes them.

Queries are meshmart's own `Sql`. A table's name starts with `stage_`, and it lasts as long as the session.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sqlglot import exp

from meshmart.core.column_types import ColumnType
from meshmart.core.statements import Sql, sql

if TYPE_CHECKING:
    from meshmart.engines.local_stage import LocalStage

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
    fill: Callable[[str], object]
    """Makes a stage table of that name with the versions: the key, `valid_from` and what is taken."""
    edition: int
    """Changes when the versions do."""
    key: Sequence[str]
    by: Sequence[str]
    take: Mapping[str, str]


class Stage(ABC):
    local: "LocalStage"
    """A stage in this process, for work on types and on the state. It may be this one."""

    @abstractmethod
    def rows(self, query: Sql) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def arrow(self, query: Sql) -> pa.Table:
        """For a result that is known to be small."""

    @abstractmethod
    def create(self, name: str, query: Sql) -> int:
        """Keeps a query's result as a table, and returns the number of rows. The query may read the old table."""

    @abstractmethod
    def insert(self, name: str, query: Sql) -> int: ...

    @abstractmethod
    def take(self, name: str, local_query: Sql) -> int:
        """Like `create`, from a query of the local stage."""

    @abstractmethod
    def drop(self, name: str) -> None: ...

    @abstractmethod
    def file(self, path: Path) -> Sql:
        """A query for the rows of a Parquet file, or of what the engine gathered there, numbered in `_row`."""

    @abstractmethod
    def save(self, name: str, path: Path) -> None:
        """Writes a table as one compressed Parquet file."""

    @abstractmethod
    def transform(self, name: str, query: Sql, change: Transform, schema: pa.Schema, order: Sequence[str] = ()) -> int:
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

    def is_ascending(self, rows: Sql, key: Sequence[str]) -> bool:
        """Whether rows are seen, at little cost, to be in the strict order of a key, which then cannot repeat."""
        return False

    def value(self, query: Sql) -> Any:
        return self.rows(query)[0][0]

    def count(self, query: Sql) -> int:
        return int(self.value(sql("SELECT COUNT(*) FROM ({query})", query=query)))
