"""Whether a SELECT's result can be brought up to date from the rows that one input gained and lost."""

from typing import Literal

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

Merge = Literal["group", "sum", "count", "rows", "min", "max"]
"""How an output of two sets of rows gives that of both. `rows` is COUNT(*)."""


def may_be_padded(select: exp.Select, alias: str) -> bool:
    """Whether an outer join can give rows that no row of this input accounts for."""
    joins = select.args.get("joins") or []
    return any(join.side in ("RIGHT", "FULL") or (join.side and join.alias_or_name == alias) for join in joins)


def merges_of(root: Scope, table: str) -> dict[str, Merge] | None:
    """Takes a qualified query. A SELECT that does not group has only `group` outputs."""
    select = root.expression
    if not isinstance(select, exp.Select) or not _takes_rows_singly(root, table, select):
        return None
    groups = select.args["group"].expressions if select.args.get("group") else None
    formulas = {output.alias_or_name: output.unalias() for output in select.selects}
    if groups is None:
        return None if _own_calls(select, exp.AggFunc) else dict.fromkeys(formulas, "group")
    merges = {name: "group" if formula in groups else _merge_of(formula) for name, formula in formulas.items()}
    found: dict[str, Merge] = {name: merge for name, merge in merges.items() if merge}
    is_whole = len(found) == len(merges) and all(group in formulas.values() for group in groups)
    return found if is_whole and set(found.values()) != {"group"} and not select.find(exp.Rollup, exp.Cube) else None


def _merge_of(formula: exp.Expr) -> Merge | None:
    if formula.find(exp.Distinct):
        return None
    if isinstance(formula, exp.Count):
        return "rows" if isinstance(formula.this, exp.Star) else "count"
    kinds: dict[type[exp.Expr], Merge] = {exp.Sum: "sum", exp.Min: "min", exp.Max: "max"}
    return kinds.get(type(formula))


def _own_calls(select: exp.Select, kind: type[exp.Expr]) -> bool:
    return any(call.parent_select is select for call in select.find_all(kind))


def _takes_rows_singly(scope: Scope, table: str, root: exp.Select) -> bool:
    select = scope.expression
    if not isinstance(select, exp.Select) or _own_calls(select, exp.Window):
        return False
    if any(select.args.get(clause) for clause in ("having", "limit", "distinct")):
        return False
    if select is not root and (select.args.get("group") or _own_calls(select, exp.AggFunc)):
        return False
    for alias, (node, source) in scope.selected_sources.items():
        is_single = (
            not isinstance(node, exp.Table) or sum(one.name == node.name for one in root.find_all(exp.Table)) == 1
        )
        leads_there = _takes_rows_singly(source, table, root) if isinstance(source, Scope) else source.name == table
        if leads_there:
            return is_single and not may_be_padded(select, alias)
    return False
