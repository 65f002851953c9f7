"""Writes a transaction's changes to a table as new files for the partitions that they touch, beside the old ones."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import TRUE, Sql, matching, no_rows, padded, sql
from meshmart.engines.local_stage import cast_all
from meshmart.engines.spark.address import TASK_ROWS
from meshmart.engines.spark.dialect import quoted, schema_of
from meshmart.engines.spark.layout import SEGMENT, WHOLE, Layout, Part
from meshmart.engines.spark.rows import Rows, typed
from meshmart.engines.spark.stage import SparkStage

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_WRITE = "_write"
"""Names the folder that one transaction fills for one table."""
SEGMENT_ROWS = 1_000_000
"""A log's last segment takes in new rows until it has so many, which keeps its files from being small."""
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class Changes:
    """The queries read stage tables that never change."""

    keys_removed: list[tuple[Sql, Sequence[str]]] = field(default_factory=list)
    conditions_removed: list[Sql] = field(default_factory=list)
    added: list[tuple[Sql, Sequence[str]]] = field(default_factory=list)


def is_written(folder: str) -> bool:
    """Whether a folder in a table's own is one that a transaction filled, in any format."""
    return folder.removeprefix("meshmart").startswith(f"{_WRITE}=")


def _as_stored(layout: Layout) -> dict[str, str]:
    """Each column's name in the files and their folders."""
    return {name: layout.in_path(name) if name == layout.partitioned_by else name for name in layout.stored_columns}


def stored_rows(stage: SparkStage, table: str, layout: Layout, parts: Mapping[str, Part]) -> Rows:
    """With a log's segment."""
    columns, stored = layout.stored_columns, _as_stored(layout)

    def define() -> "DataFrame":
        schema = schema_of({stored[name]: type for name, type in columns.items()})
        reader = stage.cluster.spark.read.schema(schema).option("basePath", stage.files.uri(table))
        frame = reader.parquet(*(stage.files.uri(part.path) for part in parts.values()))
        return frame.selectExpr(*(f"{quoted(stored[name])} AS {quoted(name)}" for name in columns))

    if not parts:
        return stage.nothing(columns)
    size = sum(part.rows for part in parts.values())
    folders = {part.path: None if value == _NULL else value for value, part in parts.items()}
    local = stage.fetching(
        size, lambda: stage.local.arrow(no_rows(columns)).schema, table, folders, layout.partitioned_by
    )
    return Rows(size, define, local=local)


def rewrite(stage: SparkStage, table: str, layout: Layout, changes: Changes) -> Layout:
    by, columns = layout.partitioned_by, layout.stored_columns

    def counted(rows: Sql) -> Counter[str]:
        if not by:
            return +Counter({WHOLE: stage.count(rows)})
        query = "SELECT COALESCE(CAST({by} AS VARCHAR), {null:value}), COUNT(*) FROM ({rows}) GROUP BY {by}"
        return Counter(dict(stage.rows(sql(query, by=by, null=_NULL, rows=rows))))

    def remaining(parts: Mapping[str, Part], lost: Counter[str] | None = None) -> Sql:
        rows = stage.named(stored_rows(stage, table, layout, parts))
        for keys, key in changes.keys_removed:
            joined = "SELECT t.* FROM ({rows}) AS t {how} JOIN ({keys}) AS k ON {on}"
            gone, rows = (
                sql(joined, rows=rows, how=how, keys=keys, on=matching(key, "t", "k"))
                for how in map(Sql, ("SEMI", "ANTI"))
            )
            if lost is not None:
                lost += counted(gone)
        for condition in changes.conditions_removed:
            if lost is not None:
                lost += counted(sql("FROM ({rows}) WHERE {condition}", rows=rows, condition=condition))
            kept = (
                "FROM ({rows}) WHERE FALSE"
                if condition == TRUE
                else "FROM ({rows}) WHERE NOT COALESCE({condition}, false)"
            )
            rows = sql(kept, rows=rows, condition=condition)
        return rows

    lost, segment = Counter[str](), _open_segment(layout)
    remaining(layout.parts, lost)
    added = [
        sql("SELECT {values} FROM ({rows})", values=padded(columns, given, **{SEGMENT: segment}), rows=rows)
        for rows, given in changes.added
    ]
    gained = sum(map(counted, added), Counter[str]())
    touched = lost.keys() | gained.keys()
    old = {value: part for value, part in layout.parts.items() if value in touched}
    expected = gained + Counter({value: part.rows for value, part in old.items()}) - lost
    parts = {value: part for value, part in layout.parts.items() if value not in touched}
    if expected:
        kept = sql("SELECT {names} FROM ({rows})", names=columns, rows=remaining(old))
        parts |= _write(stage, table, layout, Sql(" UNION ALL ".join([kept, *added])), expected)
    return layout.model_copy(
        update={"parts": parts, "retired": layout.retired | {one.path: now() for one in old.values()}}
    )


def rewrite_for_hive(stage: SparkStage, table: str, old: Layout) -> Layout:
    """The same rows in the same partitions. The metastore's entry of a table without rows is made anew."""
    new = old.model_copy(update={"suits_hive": True, "retired": old.retired | dict.fromkeys(old.paths.values(), now())})
    if old.parts:
        rows = stage.named(stored_rows(stage, table, old, old.parts))
        new.parts = _write(stage, table, new, rows, Counter({value: part.rows for value, part in old.parts.items()}))
    else:
        new.registered = None
    return new


def rewrite_as(stage: SparkStage, table: str, old: Layout, name: str) -> Layout:
    """The same rows in the same partitions, in the folder of another name. Object storage cannot move a folder."""
    new = Layout(columns=old.columns, partitioned_by=old.partitioned_by, suits_hive=True, comments=old.comments)
    if old.parts:
        rows = stage.named(stored_rows(stage, table, old, old.parts))
        new.parts = _write(stage, name, new, rows, Counter({value: part.rows for value, part in old.parts.items()}))
    return new


def _open_segment(layout: Layout) -> int:
    if layout.partitioned_by != SEGMENT or not layout.parts:
        return 0
    last = max(map(int, layout.parts))
    return last + (layout.parts[str(last)].rows >= SEGMENT_ROWS)


def _write(stage: SparkStage, table: str, layout: Layout, query: Sql, expected: Counter[str]) -> dict[str, Part]:
    """A partition is one file, unless it is large."""
    by = layout.partitioned_by and layout.in_path(layout.partitioned_by)
    folder = f"{table}/{layout.in_path(_WRITE)}=w{uuid.uuid4().hex}"
    if (rows := stage.planned(query)).local:
        # Spark then reads one file, and has nothing to plan.
        rows = stage.tables[stage.take(cast_all(rows.local(), layout.stored_columns)).name]
    frame = stage.sized_for(typed(rows, layout.stored_columns)).toDF(*_as_stored(layout).values())
    if expected.total() <= TASK_ROWS:
        frame = frame.coalesce(1)
    else:
        frame = frame.hint("rebalance", *([stage.cluster.api("functions").col(quoted(by))] if by else []))
    writer = frame.write.partitionBy(by) if by else frame.write
    with stage.cluster.writing_for_hive():
        # Older releases of Hive bring a Parquet library without Zstandard.
        writer.option("compression", "snappy").parquet(stage.files.uri(folder))
    found = stage.files.rows_by_folder(folder)
    parts = {
        path.rpartition("=")[2] if by else WHOLE: Part(path=path, rows=rows) for path, rows in found.items() if rows
    }
    if {value: part.rows for value, part in parts.items()} != expected:
        raise MeshmartError(
            f"{table} should have had {expected.total():,} rows written, and {stage.files.uri(folder)} has "
            f"{found.total():,}. Nothing was published. Check that every executor sees that folder."
        )
    return parts
