"""Computes a fact's measures, and holds back the rows whose values do not fit."""

from meshmart.checkpoint.gate import Gate
from meshmart.engines.stage import Stage
from meshmart.statements import Sql, sql
from meshmart.steps.catalog import FactColumns


def measured(stage: Stage, fact: FactColumns, rows: Sql) -> Sql:
    """Adds the measures to rows that have `_unfit`, and keeps all their other columns."""
    for name, formula in fact.measures.items():
        rows = stage.with_column(rows, name, formula, fact.all[name])
    return rows


def hold_unfit(gate: Gate) -> None:
    unfit = sql("FROM {staged} WHERE _unfit IS NOT NULL", staged=gate.staged)
    gate.rule("each value fits its type", "quarantine", unfit, sql("_unfit"))
