"""The stage as Parquet files beside the warehouse's, which executors write and read, and which outlive any of them.

A query whose tables are all small runs in the local stage instead, and its result stays there until Spark needs it.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.statements import Sql, Staged, all_of, no_rows, sql
from meshmart.engines.base import Query
from meshmart.engines.local_stage import LocalStage
from meshmart.engines.spark.address import TASK_ROWS
from meshmart.engines.spark.cluster import Cluster
from meshmart.engines.spark.dialect import quoted, schema_of, to_spark
from meshmart.engines.spark.emptiness import is_empty
from meshmart.engines.spark.files import Files
from meshmart.engines.spark.local_rows import fetched, file_for_spark, may_spell_otherwise
from meshmart.engines.spark.mentions import mentions_in, over_sources, parsed, put_in_place, tree_of
from meshmart.engines.spark.rows import Rows, arrow_schema, naive, spark_schema, typed, with_naive_times
from meshmart.engines.stage import AT, Lookup, Stage, Transform
from meshmart.engines.trying import fails, tried

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SCRATCH = "_stage"

_LOOK_UP = """
    SELECT s.*, {taken}, v.valid_from IS NOT NULL AS {matched}, COALESCE({at:s} < v.valid_from, false) AS {assumed}
    FROM ({rows}) AS s LEFT JOIN (
        SELECT *, lag(valid_from) OVER by_time IS NULL AS _is_first, lead(valid_from) OVER by_time AS _next
        FROM {versions} WINDOW by_time AS (PARTITION BY {key} ORDER BY valid_from)
    ) AS v ON {on} AND (v._is_first OR {at:s} >= v.valid_from) AND (v._next IS NULL OR {at:s} < v._next)"""


class SparkStage(Stage):
    local: LocalStage

    def __init__(self, cluster: Cluster, files: Files, local: LocalStage, gathered: Mapping[Path, Rows]) -> None:
        self.cluster, self.files, self.local, self._gathered = cluster, files, local, gathered
        self.tables: dict[str, Rows] = {}
        self.stored: Callable[[exp.Table], Rows | None] = lambda mention: None
        """Finds a table of the warehouse, or as much of it as a query can read."""
        self._folder = f"{SCRATCH}/{uuid.uuid4().hex}"
        self._views: set[str] = set()

    def _new_name(self) -> str:
        """Unlike any of the local stage's, so that neither takes a table of the other for its own."""
        return f"spark_{super()._new_name()}"

    def close(self) -> None:
        self.files.delete(self._folder)
        while self._views and self.cluster.is_running:
            self.cluster.spark.catalog.dropTempView(self._views.pop())

    def is_few(self, size: int) -> bool:
        """With a limit of 0, not even a table without rows is."""
        return bool(most := self.cluster.address.local_rows) and size <= most

    def planned(self, query: Query) -> Rows:
        """A query over its tables as they are now."""
        query = query if isinstance(query, str) else query.copy()
        mentions = mentions_in(parsed(query))
        found = [None if table.db else self.tables.get(table.name) or self.stored(table) for table in mentions]
        inputs = set(filter(None, found))
        size = max((rows.size for rows in inputs), default=0) or 1

        def define() -> "DataFrame":
            for table, rows in zip(mentions_in(tree := tree_of(query)), found, strict=True):
                if rows:
                    if rows.view not in self._views:
                        rows.frame.createOrReplaceTempView(rows.view)
                        self._views.add(rows.view)
                    put_in_place(table, exp.to_identifier(rows.view))
            return self.cluster.spark.sql(to_spark(tree))

        sources = [rows.local for rows in found if rows and rows.local]
        is_small = len(sources) == len(found) and self.is_few(sum(rows.size for rows in inputs))
        if is_small and not may_spell_otherwise(self.local, parsed(query), set(sources)):
            return Rows(
                size, define, is_counted=False, local=lambda: over_sources(query, mentions, [one() for one in sources])
            )
        filled = {table.name for table, rows in zip(mentions, found, strict=True) if not rows or rows.size}
        if is_empty(parsed(query), {table.name for table in mentions} - filled):
            return Rows(0, lambda: define().limit(0))
        return Rows(size, define, is_counted=False)

    def sized_for(self, rows: Rows) -> "DataFrame":
        """To be run next, in about as many tasks as its rows need."""
        tasks = str(-(-rows.size // TASK_ROWS) or 1)
        if "spark.sql.shuffle.partitions" not in self.cluster.address.settings:
            self.cluster.set({"spark.sql.shuffle.partitions": tasks})
        return rows.frame

    def keep(self, rows: Rows, name: str | None = None) -> Staged:
        if rows.local:
            return self._listed(self._taken(self.local.create(rows.local())), name)
        if rows.size:
            return self._listed(self.written(rows, self._new_path()), name)
        return self._listed(Rows(0, rows.define, local=self.fetching(rows.size, partial(self._schema_of, rows))), name)

    def _listed(self, rows: Rows, name: str | None = None) -> Staged:
        name = name or self._new_name()
        self.tables[name] = rows
        return Staged(name, rows.size)

    def written(self, rows: Rows, path: str) -> Rows:
        (frame := self.sized_for(rows)).write.parquet(self.files.uri(path))
        schema, size = frame.schema, self.files.rows_by_folder(path).total()
        local = self.fetching(size, partial(arrow_schema, schema), path, {path: None})
        return Rows(size, partial(self._read, path, schema, size), path, local=local)

    def _schema_of(self, rows: Rows) -> pa.Schema:
        return arrow_schema(rows.frame.schema)

    def fetching(
        self,
        size: int,
        schema: Callable[[], pa.Schema],
        path: str = "",
        folders: Mapping[str, str | None] | None = None,
        by: str | None = None,
    ) -> Callable[[], Sql] | None:
        """How few rows get from Spark's files to the local stage, once they are needed there. See `Files.batches`."""

        @cache
        def fetch() -> Sql:
            known = schema()
            batches = self.files.batches(path, known, folders, by) if size and folders else ()
            return fetched(self.local, known, batches, size, self.files.uri(path))

        return fetch if self.is_few(size) else None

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
        local = partial(no_rows, columns) if self.is_few(0) else None
        return Rows(0, partial(self._read, "", schema_of(columns), 0), local=local)

    def rows(self, query: Query) -> list[tuple[Any, ...]]:
        if (rows := self.planned(query)).local:
            return self.local.rows(rows.local())
        return list(map(tuple, naive(self.sized_for(rows)).collect())) if rows.size else []

    def count(self, query: Sql) -> int:
        for name, rows in self.tables.items():
            if rows.is_counted and query == sql("FROM {name}", name=name):
                return rows.size
        if (rows := self.planned(query)).local:
            return self.local.count(rows.local())
        return self.sized_for(rows).count() if rows.size else 0

    def arrow(self, query: Sql) -> pa.Table:
        if (rows := self.planned(query)).local:
            return self.local.arrow(rows.local())
        frame = self.sized_for(rows)
        return naive(frame).toArrow().rename_columns(frame.columns)

    def _fill(self, name: str, query: Sql) -> Staged:
        return self.keep(self.planned(query), name)

    def insert(self, table: Staged, query: Sql) -> Staged:
        old, new = self.tables[table.name], self.tables.pop(self.create(query).name)
        both = self.planned(sql("{old} UNION ALL {new}", old=self.named(old), new=self.named(new)))
        both = Rows(old.size + new.size, lambda: old.frame.union(new.frame), local=both.local)
        return self._listed(both if new.size else old, table.name)

    def take(self, local_query: Sql) -> Staged:
        return self._listed(self._taken(self.local.create(local_query)))

    def take_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Staged:
        return self._listed(self._taken(self.local.take_batches(schema, batches)))

    def _taken(self, table: Staged) -> Rows:
        """Of a table of the local stage. A small one stays there, and is uploaded only if Spark comes to need it."""

        @cache
        def uploaded() -> Rows:
            rows = self._uploaded(file := file_for_spark(self.local, table))
            file.unlink()
            return rows

        if self.is_few(table.count):
            return Rows(table.count, lambda: uploaded().define(), local=lambda: table.rows)
        rows = uploaded()
        self.local.drop(table)
        return rows

    def _uploaded(self, file: Path) -> Rows:
        with pq.ParquetFile(file) as opened:
            schema, size, path = opened.schema_arrow, opened.metadata.num_rows, self._new_path()
        if size:
            self.files.upload(file, path)
        return Rows(size, lambda: self._read(path, spark_schema(schema), size), path)

    def drop(self, table: Staged) -> None:
        """Its rows stay until the session ends, since a query that is planned but not yet run may read them."""
        del self.tables[table.name]

    def file(self, path: Path) -> Sql:
        if gathered := self._gathered.get(path):
            return self.named(Rows(gathered.size, gathered.define))
        if self.is_few(pq.read_metadata(path).num_rows):
            return self.take(self.local.file(path)).rows
        rows = self._uploaded(path)
        number = "_metadata.row_index" if rows.size else "0L"
        return self.named(Rows(rows.size, lambda: rows.define().selectExpr(f"{number} AS _row", "*")))

    def save(self, table: Staged, path: Path) -> None:
        """Many rows go batch by batch, from the files that the executors wrote."""
        if (rows := self.tables[table.name]).local:
            return self.local.save_query(rows.local(), path)
        folder = rows.path or (self.written(rows, self._new_path()).path if rows.size else None)
        schema = self._schema_of(rows)
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for batch in self.files.batches(folder, schema, {folder: None}) if folder else ():
                writer.write_batch(batch)

    def transform(self, query: Sql, change: Transform, schema: pa.Schema, order: Sequence[str] = ()) -> Staged:
        if (rows := self.planned(query)).local:
            return self._listed(self._taken(self.local.transform(rows.local(), change, schema, order)))

        def define() -> "DataFrame":
            col = self.cluster.api("functions").col
            columns = [col(quoted(name)).asc_nulls_last() for name in order]
            frame = rows.frame.repartition(1).sortWithinPartitions(*columns) if order else rows.frame
            return frame.mapInArrow(partial(with_naive_times, change), spark_schema(schema))

        return self.keep(Rows(rows.size, define, is_counted=False))

    def with_column(self, rows: Sql, name: str, formula: exp.Expr, type: ColumnType, failed: str) -> Sql:
        if (given := self.planned(rows)).local:
            return self.take(self.local.with_column(given.local(), name, formula, type, failed)).rows
        added = {"_fails": fails(formula), "_untyped": tried(formula), name: tried(formula)}
        query = exp.select("*", *(exp.alias_(value, alias, quoted=True) for alias, value in added.items())).from_(
            tree_of(self.named(given)).args["from_"].this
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
        return self.local.is_about_a_value(error) or "SQLSTATE: 22" in str(error)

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
