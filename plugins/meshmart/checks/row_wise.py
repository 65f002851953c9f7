"""Runs expectations that judge each row by itself, in bounded memory.

For those that screening leaves open, rows go to Great Expectations a chunk at a time. In a large batch, a column
with few values goes as just those values.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from meshmart.checks.expectations import FINDINGS, columns_needed, findings_of, has_condition
from meshmart.checks.screening import Tally, screened
from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, each, sql
from meshmart.engines.stage import CHUNK_ROWS, Stage
from meshmart.project.tables import Check

_FEW_VALUES = 50_000


def judge_rows(
    stage: Stage, checks: Sequence[Check], columns: Columns, clock: Clock, rows: Sql, count: int
) -> list[Tally]:
    tallies = screened(stage, checks, columns, clock, rows)
    left = {at: check for at, check in enumerate(checks) if at not in tallies}
    tallies |= zip(left, _by_library(stage, list(left.values()), columns, clock, rows, count), strict=True)
    return [tallies[position] for position in range(len(checks))]


def _by_library(
    stage: Stage, checks: Sequence[Check], columns: Columns, clock: Clock, rows: Sql, count: int
) -> list[Tally]:
    needs = [columns_needed(check, columns) for check in checks]
    # Among a column's values only NULL is then passed over, so that the rows judged can be counted.
    alone = {at: needs[at][0] for at, check in enumerate(checks) if len(needs[at]) == 1 and not has_condition(check)}
    few = _with_few_values(stage, list(alone.values()), rows) if count > CHUNK_ROWS else []
    groups: dict[str | None, list[int]] = defaultdict(list)
    for position in range(len(checks)):
        groups[alone[position] if alone.get(position) in few else None].append(position)
    tallies = {}
    for column, positions in groups.items():
        units, nulls = rows, 1
        if column:
            distinct = "SELECT MIN(_row) AS _row, {c}, COUNT(*) AS _count FROM ({rows}) GROUP BY {c}"
            values = stage.create(sql(distinct, c=column, rows=rows))
            units = values.rows
            nulls = stage.value(sql("SELECT MAX(_count) FROM {values} WHERE {c} IS NULL", values=values, c=column)) or 0
        needed = dict.fromkeys(name for position in positions for name in needs[position])
        judge = partial(findings_of, [checks[position] for position in positions], columns, clock)
        findings = stage.transform(
            sql("SELECT _row, {needed} FROM ({units})", needed=needed, units=units), judge, FINDINGS
        )
        summary = "SELECT position, SUM(passed_over), MAX(crash), COUNT(_row) FROM {findings} GROUP BY position"
        for at, passed_over, crash, bad in stage.rows(sql(summary, findings=findings)):
            listed = sql("SELECT _row FROM {findings} WHERE position = {at} AND _row >= 0", findings=findings, at=at)
            if column:
                like_them = """SELECT r._row FROM ({listed}) AS u JOIN {values} AS v ON v._row = u._row
                               JOIN ({rows}) AS r ON {c:r} IS NOT DISTINCT FROM {c:v}"""
                listed = sql(like_them, listed=listed, values=values, rows=rows, c=column)
            tallies[positions[at]] = Tally(count - nulls * passed_over, crash, listed if bad else None)
    return [tallies[position] for position in range(len(checks))]


def _with_few_values(stage: Stage, names: list[str], rows: Sql) -> list[str]:
    if not (names := list(dict.fromkeys(names))):
        return []
    (counts,) = stage.rows(
        sql("SELECT {counts} FROM ({rows})", counts=each("approx_count_distinct({c})", names), rows=rows)
    )
    return [name for name, count in zip(names, counts, strict=True) if count <= _FEW_VALUES]
