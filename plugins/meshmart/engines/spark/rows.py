"""Rows on the executors, and how their types are fitted to meshmart's."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql
from meshmart.engines.spark.address import TASK_ROWS
from meshmart.engines.spark.dialect import quoted, type_of
from meshmart.engines.spark.local_rows import without_zones
from meshmart.engines.stage import Transform

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(eq=False)
class Rows:
    """A table that never changes. Spark hears of it only when a query that has to run reads it."""

    size: int
    define: Callable[[], "DataFrame"]
    path: str | None = None
    is_counted: bool = True
    """Otherwise `size` is that of its largest input."""
    local: Callable[[], Sql] | None = None
    """For few rows: the same as a query of the local stage."""
    view: str = field(default_factory=lambda: f"rows_{uuid.uuid4().hex}")

    @cached_property
    def frame(self) -> "DataFrame":
        # Rows that are known to be in one partition are joined and grouped without any exchange.
        return self.define().coalesce(1) if self.is_counted and 0 < self.size <= TASK_ROWS else self.define()


def typed(rows: Rows, columns: Columns, first: int = 0, cast: str = "CAST") -> Rows:
    """Gives the columns from a position on these names and types."""

    def define() -> "DataFrame":
        given = rows.frame.dtypes
        values = [f"c{at} AS {quoted(name)}" for at, (name, _) in enumerate(given)]
        for at, (name, column) in zip(range(len(given))[first:], columns.items(), strict=True):
            is_rounded = column.kind == "integer" and given[at][1].startswith(("decimal", "double", "float"))
            values[at] = f"{cast}({'round' * is_rounded}(c{at}) AS {type_of(column)}) AS {quoted(name)}"
        return rows.frame.toDF(*(f"c{at}" for at in range(len(given)))).selectExpr(*values)

    return Rows(rows.size, define, is_counted=rows.is_counted)


def naive(frame: "DataFrame") -> "DataFrame":
    """PySpark would give instants in this machine's time zone."""
    types = [type for _, type in frame.dtypes]
    if "timestamp" not in types:
        return frame
    values = (f"CAST(c{at} AS TIMESTAMP_NTZ)" if type == "timestamp" else f"c{at}" for at, type in enumerate(types))
    return frame.toDF(*(f"c{at}" for at in range(len(types)))).selectExpr(*values)


def spark_schema(schema: pa.Schema) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema, prefer_timestamp_ntz=False)


def arrow_schema(schema: Any) -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    return without_zones(to_arrow_schema(schema, timezone="UTC"))


def with_naive_times(change: Transform, chunks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return change(chunk.cast(without_zones(chunk.schema)) for chunk in chunks)
