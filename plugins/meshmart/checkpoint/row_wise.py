"""Runs expectations that judge each row by itself, in bounded memory.

Rows go to Great Expectations a chunk at a time. In a large batch, a column with few values goes as just those values.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from meshmart.checkpoint.expectations import Suite, columns_needed
from meshmart.column_types import Columns
from meshmart.declarations.tables import Check
from meshmart.engines.stage import Stage
from meshmart.statements import Sql, each, sql

CHUNK_ROWS = 250_000
_FEW_VALUES = 50_000
_UNEXPECTED = pa.schema([("_row", pa.int64()), ("position", pa.int64())])


@dataclass
class Tally:
    judged: int = 0
    """Most expectations pass over NULL."""
    crash: str = ""


def judge_rows(stage: Stage, checks: Sequence[Check], columns: Columns, rows: Sql, count: int) -> list[Tally]:
    """Lists each unexpected row in stage_unexpected, with its check's position."""
    tallies = [Tally() for _ in checks]
    needs = [columns_needed(check, columns) for check in checks]
    few = _with_few_values(stage, [names[0] for names in needs if len(names) == 1], rows) if count > CHUNK_ROWS else []
    groups: dict[str | None, list[int]] = defaultdict(list)
    for position, names in enumerate(needs):
        groups[names[0] if len(names) == 1 and names[0] in few else None].append(position)
    stage.execute("CREATE OR REPLACE TEMP TABLE stage_unexpected (_row BIGINT, position BIGINT)")
    for column, positions in groups.items():
        suite, nulls = Suite([checks[position] for position in positions], columns), 1
        if column:
            values = "SELECT MIN(_row) AS _row, {c}, COUNT(*) AS _count FROM ({rows}) GROUP BY {c}"
            stage.create("stage_values", sql(values, c=column, rows=rows))
            nulls = stage.value(sql("SELECT COALESCE(MAX(_count), 0) FROM stage_values WHERE {c} IS NULL", c=column))
        needed = dict.fromkeys(name for position in positions for name in needs[position])
        units = sql(
            "SELECT _row, {needed} FROM ({rows})", needed=needed, rows=sql("FROM stage_values") if column else rows
        )
        for position in positions:
            tallies[position].judged = count
        found = _unexpected(suite, stage.batches(units, CHUNK_ROWS), {at: tallies[at] for at in positions}, nulls)
        with stage.spooled(_UNEXPECTED, found) as unexpected:
            listed = """SELECT r._row, u.position FROM {unexpected} AS u JOIN stage_values AS v USING (_row)
                        JOIN ({rows}) AS r ON {c:r} IS NOT DISTINCT FROM {c:v}"""
            query = sql(listed if column else "FROM {unexpected}", unexpected=unexpected, rows=rows, c=column)
            stage.execute(sql("INSERT INTO stage_unexpected {query}", query=query))
    return tallies


def _with_few_values(stage: Stage, names: list[str], rows: Sql) -> list[str]:
    if not (names := list(dict.fromkeys(names))):
        return []
    (counts,) = stage.rows(
        sql("SELECT {counts} FROM ({rows})", counts=each("approx_count_distinct({c})", names), rows=rows)
    )
    return [name for name, count in zip(names, counts, strict=True) if count <= _FEW_VALUES]


def _unexpected(
    suite: Suite, chunks: pa.RecordBatchReader, tallies: dict[int, Tally], nulls: int
) -> Iterator[pa.RecordBatch]:
    """`nulls` is the number of rows that a NULL in a chunk stands for."""
    for chunk in chunks:
        findings = suite.run(pa.table(chunk).drop_columns("_row"))
        for (position, tally), finding in zip(tallies.items(), findings, strict=True):
            tally.judged -= nulls * (chunk.num_rows - finding.judged)
            tally.crash = tally.crash or finding.crash
            numbers = chunk["_row"].take(pa.array(finding.rows, pa.int64()))
            yield pa.record_batch([numbers, pa.repeat(position, len(numbers))], _UNEXPECTED)
