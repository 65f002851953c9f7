"""Carries small tables between Spark and the loader's own DuckDB, which is done before Spark could start a job."""

import re
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa
from sqlglot import exp

from meshmart.core.errors import MeshmartError
from meshmart.core.scratch import spool
from meshmart.core.statements import Sql, Staged, sql
from meshmart.engines.local_stage import LocalStage, parquet

# DuckDB would write a sum of integers to Parquet as a float, and Spark has no unsigned numbers.
_FOR_SPARK = {
    r"\bU?HUGEINT\b": "DECIMAL(38,0)",
    r"\bUBIGINT\b": "DECIMAL(20,0)",
    r"\bU(TINYINT|SMALLINT|INTEGER)\b": "BIGINT",
    r"\bJSON\b": "VARCHAR",
}


def may_spell_otherwise(local: LocalStage, query: exp.Expr, sources: Iterable[Callable[[], Sql]]) -> bool:
    """Spark writes 1.0E7 and 0.5 where DuckDB writes 10000000.0 and .5, and such text may be stored as a key."""
    if not any(
        cast.to.is_type(*exp.DataType.TEXT_TYPES) and cast.find(exp.Column) for cast in query.find_all(exp.Cast)
    ):
        return False
    types = (type for source in sources for _, type, *_ in local.rows(sql("DESCRIBE {rows}", rows=source())))
    return any(re.fullmatch(r"DOUBLE|DECIMAL\((\d+), ?\1\)", type) for type in types)


def _new_file(local: LocalStage) -> Path:
    return local.folder / f"{uuid.uuid4().hex}.parquet"


def fetched(local: LocalStage, schema: pa.Schema, batches: Iterable[pa.RecordBatch], size: int, origin: str) -> Sql:
    """In a file, which outlives a transaction of the state that is rolled back."""
    if (found := spool(path := _new_file(local), schema, batches)) != size:
        raise MeshmartError(f"{origin} should have {size:,} rows, and its files have {found:,}.")
    return sql("FROM {file}", file=parquet(path))


def file_for_spark(local: LocalStage, table: Staged) -> Path:
    values = []
    for name, type, *_ in local.rows(sql("DESCRIBE {table}", table=table)):
        for ours, theirs in _FOR_SPARK.items():
            type = re.sub(ours, theirs, type)
        values.append(sql("CAST({c} AS {type}) AS {c}", c=name, type=Sql(type)))
    local.save_query(sql("SELECT {values} FROM {table}", values=values, table=table), path := _new_file(local))
    return path


def without_zones(schema: pa.Schema) -> pa.Schema:
    return pa.schema(one.with_type(pa.timestamp("us")) if pa.types.is_timestamp(one.type) else one for one in schema)
