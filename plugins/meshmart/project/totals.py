"""Which columns of a SELECT must add up to a total of one of its inputs, since no row is filtered on the way."""

from dataclasses import dataclass

from sqlglot import exp
from sqlglot.optimizer.scope import Scope


@dataclass(frozen=True)
class Total:
    table: str
    column: str | None
    """None for the number of rows."""
    is_certain: bool = True
    """False past a join, which may be meant to drop or repeat rows."""
    is_summed: bool = False


def total_of(scope: Scope, name: str) -> Total | None:
    """Takes a qualified query."""
    select = scope.expression
    if not isinstance(select, exp.Select) or not select.args.get("from_") or select.find(exp.Rollup, exp.Cube):
        return None
    if any(select.args.get(clause) for clause in ("where", "having", "limit", "distinct")):
        return None
    formula = next(output for output in select.selects if output.alias_or_name == name).unalias()
    first = select.args["from_"].this.alias_or_name
    source, has_joins = scope.selected_sources[first][1], bool(select.args.get("joins"))
    if isinstance(formula, exp.Count) and isinstance(formula.this, exp.Star):
        return Total(source.name, None, not has_joins, True) if isinstance(source, exp.Table) else None
    is_sum = isinstance(formula, exp.Sum)
    column = formula.this if is_sum else formula
    if not isinstance(column, exp.Column) or column.table != first or (select.args.get("group") and not is_sum):
        return None
    inner = total_of(source, column.name) if isinstance(source, Scope) else Total(source.name, column.name)
    return inner and Total(inner.table, inner.column, inner.is_certain and not has_joins, inner.is_summed or is_sum)
