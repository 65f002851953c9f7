"""Computes a fact's measures, and holds back the rows whose values do not fit."""

from collections.abc import Iterable

from meshmart.builds.catalog import FactColumns
from meshmart.checks.gate import Gate, misfit
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, each, sql
from meshmart.engines.stage import Stage

MEASURE_FAILS = "the measure"
"""How the quarantine's reason begins for a row on which a measure fails."""


def measured(stage: Stage, fact: FactColumns, rows: Sql) -> Sql:
    """Adds the measures to rows that have `_unfit`, and keeps all their other columns."""
    reasons = []
    for at, (name, formula) in enumerate(fact.measures.items()):
        type, failed = fact.all[name], f"_failed_{at}"
        rows = stage.with_column(rows, name, formula, type, failed)
        reasons.append(
            sql(
                "CASE WHEN {failed} OR {misfit} THEN {reason:value} END",
                failed=failed,
                misfit=misfit(name, type),
                reason=f"{MEASURE_FAILS} {name} cannot be computed as {type}",
            )
        )
    if not reasons:
        return rows
    query = "SELECT * EXCLUDE (_unfit), {unfit} AS _unfit FROM ({rows})"
    return sql(query, unfit=joined([sql("_unfit"), *reasons]), rows=rows)


def joined(reasons: Iterable[Sql]) -> Sql:
    """Those that are not NULL as one text, or NULL."""
    query = "CASE WHEN COALESCE({reasons}, NULL) IS NOT NULL THEN concat_ws('; ', {reasons}) END"
    return sql(query, reasons=list(reasons))


def hold_unfit(gate: Gate) -> None:
    unfit = sql("FROM {staged} WHERE _unfit IS NOT NULL", staged=gate.staged)
    gate.rule("each value fits its type", "quarantine", unfit, sql("_unfit"))


def have_same_totals(stage: Stage, columns: Columns, these: Sql, those: Sql) -> bool:
    """By the count, and a sum for each exact number. It is of their hashes, since the numbers' own may overflow.

    One query takes both, since each engine has a hash of its own, and a stage may use two.
    """
    exact = [name for name, column in columns.items() if column.kind in ("integer", "decimal")]
    sums = [sql("COUNT(*)"), *each("SUM(hash({c}))", exact)]
    query = "SELECT {sums} FROM ({these}) UNION ALL SELECT {sums} FROM ({those})"
    one, other = stage.rows(sql(query, sums=sums, these=these, those=those))
    return one == other
