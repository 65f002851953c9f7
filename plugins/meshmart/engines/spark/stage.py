"""The stage as Parquet files beside the warehouse's, which executors write and read, and which outlive any of them."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlglot
from sqlglot import exp

from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.statements import Sql, Staged, all_of, sql, tables_in
from meshmart.engines.base import Query
from meshmart.engines.local_stage import LocalStage
from meshmart.engines.spark.cluster import Cluster
from meshmart.engines.spark.dialect import quoted, schema_of, to_spark
from meshmart.engines.spark.emptiness import is_empty
from meshmart.engines.spark.files import Files
from meshmart.engines.spark.rows import TASK_ROWS, Rows, naive, spark_schema, typed, with_naive_times
from meshmart.engines.stage import AT, Lookup, Stage, Transform
from meshmart.engines.trying import fails, tried
from meshmart.sources.base import BATCH_ROWS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SCRATCH = "_stage"

_LOOK_UP = """
    SELECT s.*, {taken}, v.valid_from IS NOT NULL AS {matched}, COALESCE({at:s} < v.valid_from, false) AS {assumed}
    FROM ({rows}) AS s LEFT JOIN (
        SELECT *, lag(valid_from) OVER by_time IS NULL AS _is_first, lead(valid_from) OVER by_time AS _next
        FROM {versions} WINDOW by_time AS (PARTITION BY {key} ORDER BY valid_from)
    ) AS v ON {on} AND (v._is_first OR {at:s} >= v.valid_from) AND (v._next IS NULL OR {at:s} < v._next)"""


@lru_cache(maxsize=16)
def _parsed(query: str) -> exp.Expr:
    return sqlglot.parse_one(query, "duckdb")


def parsed(query: Query) -> exp.Expr:
    """Not to be changed, since a query is routed and then planned from one parse."""
    return _parsed(query) if isinstance(query, str) else query


def tree_of(query: Query) -> exp.Expr:
    return parsed(query).copy()


class SparkStage(Stage):
    local: LocalStage

    def __init__(self, cluster: Cluster, files: Files, local: LocalStage, gathered: Mapping[Path, Rows]) -> None:
        self.cluster, self.files, self.local, self._gathered = cluster, files, local, gathered
        self.tables: dict[str, Rows] = {}
        self.stored: Callable[[str], Rows | None] = lambda name: None
        """Finds a table of the warehouse."""
        self._folder = f"{SCRATCH}/{uuid.uuid4().hex}"
        self._views: set[str] = set()

    def close(self) -> None:
        self.files.delete(self._folder)
        while self._views and self.cluster.is_running:
            self.cluster.spark.catalog.dropTempView(self._views.pop())

    def planned(self, query: Query) -> Rows:
        """A query over its tables as they are now."""
        mentions = tables_in(tree := tree_of(query))
        found = {table.name: self.tables.get(table.name) or self.stored(table.name) for table in mentions}
        inputs = {name: rows for name, rows in found.items() if rows}
        size = max((rows.size for rows in inputs.values()), default=1)

        def define() -> "DataFrame":
            for table in tables_in(tree):
                if not table.db and (rows := inputs.get(table.name)):
                    if rows.view not in self._views:
                        rows.frame.createOrReplaceTempView(rows.view)
                        self._views.add(rows.view)
                    if not (table.alias or table.args.get("pivots")):
                        table.set("alias", exp.TableAlias(this=table.this))
                    table.set("this", exp.to_identifier(rows.view))
            return self.cluster.spark.sql(to_spark(tree))

        if is_empty(tree, {name for name, rows in inputs.items() if not rows.size}):
            return Rows(0, lambda: define().limit(0))
        return Rows(max(size, 1), define, is_counted=False)

    def sized_for(self, rows: Rows) -> "DataFrame":
        """To be run next, in about as many tasks as its rows need."""
        tasks = str(-(-rows.size // TASK_ROWS) or 1)
        if "spark.sql.shuffle.partitions" not in self.cluster.address.settings:
            self.cluster.set({"spark.sql.shuffle.partitions": tasks})
        return rows.frame

    def keep(self, rows: Rows, name: str | None = None) -> Staged:
        return self._listed(self.written(rows, self._new_path()) if rows.size else rows, name)

    def _listed(self, rows: Rows, name: str | None = None) -> Staged:
        name = name or self._new_name()
        self.tables[name] = rows
        return Staged(name, rows.size)

    def written(self, rows: Rows, path: str) -> Rows:
        (frame := self.sized_for(rows)).write.parquet(self.files.uri(path))
        schema, size = frame.schema, self.files.rows_by_folder(path).total()
        return Rows(size, partial(self._read, path, schema, size), path)

    def _read(self, path: str, schema: Any, size: int) -> "DataFrame":
        spark = self.cluster.spark
        return (
            spark.read.schema(schema).parquet(self.files.uri(path))
            if size
            else spark.createDataFrame([], schema).limit(0)
        )

    def _new_path(self) -> str:
        return f"{self._folder}/{uuid.uuid4().hex}"

    def named(self, rows: Rows) -> Sql:
        """A query for them."""
        self.tables[rows.view] = rows
        return sql("FROM {view}", view=rows.view)

    def nothing(self, columns: Columns) -> Rows:
        return Rows(0, partial(self._read, "", schema_of(columns), 0))

    def rows(self, query: Query) -> list[tuple[Any, ...]]:
        rows = self.planned(query)
        return list(map(tuple, naive(self.sized_for(rows)).collect())) if rows.size else []

    def count(self, query: Sql) -> int:
        for name, rows in self.tables.items():
            if rows.is_counted and query == sql("FROM {name}", name=name):
                return rows.size
        return self.sized_for(rows).count() if (rows := self.planned(query)).size else 0

    def arrow(self, query: Sql) -> pa.Table:
        frame = self.sized_for(self.planned(query))
        return naive(frame).toArrow().rename_columns(frame.columns)

    def _fill(self, name: str, query: Sql) -> Staged:
        return self.keep(self.planned(query), name)

    def insert(self, table: Staged, query: Sql) -> Staged:
        old, new = self.tables[table.name], self.tables.pop(self.create(query).name)
        both = Rows(old.size + new.size, lambda: old.frame.union(new.frame))
        return self._listed(both if new.size else old, table.name)

    def take(self, local_query: Sql) -> Staged:
        taken = self.local.create(local_query)
        self.local.save(taken, path := self.local.folder / f"{uuid.uuid4().hex}.parquet")
        self.local.drop(taken)
        return self._listed(self._uploaded(path))

    def take_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Staged:
        with self.local.spooled(schema, batches) as rows:
            return self.take(rows)

    def _uploaded(self, file: Path) -> Rows:
        with pq.ParquetFile(file) as opened:
            schema, size, path = opened.schema_arrow, opened.metadata.num_rows, self._new_path()
        if size:
            self.files.upload(file, path)
        return Rows(size, lambda: self._read(path, spark_schema(schema), size), path)

    def drop(self, table: Staged) -> None:
        """Its files stay until the session ends, since a table without rows is defined by them and never written."""
        del self.tables[table.name]

    def file(self, path: Path) -> Sql:
        if gathered := self._gathered.get(path):
            return self.named(Rows(gathered.size, gathered.define))
        rows = self._uploaded(path)
        number = "_metadata.row_index" if rows.size else "0L"
        return self.named(Rows(rows.size, lambda: rows.define().selectExpr(f"{number} AS _row", "*")))

    def save(self, table: Staged, path: Path) -> None:
        """Batch by batch, from the files that the executors wrote."""
        rows = self.tables[table.name]
        schema = self.arrow(sql("FROM {table} LIMIT 0", table=table)).schema
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for file in self.files.parquet_files(rows.path) if rows.path else ():
                with self.files.open(file) as opened:
                    for batch in opened.iter_batches(BATCH_ROWS):
                        writer.write_batch(batch.cast(schema))

    def transform(self, query: Sql, change: Transform, schema: pa.Schema, order: Sequence[str] = ()) -> Staged:
        rows = self.planned(query)

        def define() -> "DataFrame":
            col = self.cluster.api("functions").col
            columns = [col(quoted(name)).asc_nulls_last() for name in order]
            frame = rows.frame.repartition(1).sortWithinPartitions(*columns) if order else rows.frame
            return frame.mapInArrow(partial(with_naive_times, change), spark_schema(schema))

        return self.keep(Rows(rows.size, define, is_counted=False))

    def with_column(self, rows: Sql, name: str, formula: exp.Expr, type: ColumnType, failed: str) -> Sql:
        added = {"_fails": fails(formula), "_untyped": tried(formula), name: tried(formula)}
        query = exp.select("*", *(exp.alias_(value, alias, quoted=True) for alias, value in added.items())).from_(
            tree_of(self.named(self.planned(rows))).args["from_"].this
        )
        return sql(
            "SELECT * EXCLUDE (_fails, _untyped), _fails OR (_untyped IS NOT NULL AND {name} IS NULL) AS {failed} "
            "FROM ({rows})",
            name=name,
            failed=failed,
            rows=self.named(typed(self.planned(query), {name: type}, first=-1, cast="TRY_CAST")),
        )

    def is_about_a_value(self, error: Exception) -> bool:
        """Class 22 is SQL's for them. The state of a failed job's cause is only in the text."""
        return "SQLSTATE: 22" in str(error)

    def look_up(self, rows: Sql, lookups: Sequence[Lookup], budget: int, kept: dict[str, Any] | None) -> Sql:
        for lookup in lookups:
            rows = sql(
                _LOOK_UP,
                taken=[sql("{theirs:v} AS {ours}", ours=ours, theirs=theirs) for ours, theirs in lookup.take.items()],
                matched=f"_{lookup.name}_matched",
                assumed=f"_{lookup.name}_assumed",
                at=AT,
                rows=rows,
                versions=lookup.versions(),
                key=lookup.key,
                on=all_of(sql("{a:s} = {b:v}", a=a, b=b) for a, b in zip(lookup.by, lookup.key, strict=True)),
            )
        return rows
