"""Sees from its inputs that a query has no rows. Most of a step's tables are empty, and a job takes its time anyway."""

from collections.abc import Set

from sqlglot import exp

_SCALARS = {"epoch_us", "isfinite", "regexp_split_to_array", "strlen", "timezone", "to_json"}


def is_empty(node: exp.Expr, empty: Set[str]) -> bool:
    """`empty` names tables without rows. False means that it cannot tell."""
    for step in node.ctes if isinstance(node, exp.Query) else ():
        empty = empty | {step.alias} if is_empty(step.this, empty) else empty - {step.alias}
    match node:
        case exp.Table():
            return not node.db and node.name in empty
        case exp.Subquery():
            return is_empty(node.this, empty)
        case exp.Union():
            return is_empty(node.this, empty) and is_empty(node.expression, empty)
        case exp.Except():
            return is_empty(node.this, empty)
        case exp.Select():
            limit = node.args.get("limit")
            is_cut = isinstance(limit, exp.Limit) and limit.expression == exp.Literal.number(0)
            return is_cut or (not _may_sum_up_nothing(node) and _reads_nothing(node, empty))
    return False


def _may_sum_up_nothing(select: exp.Select) -> bool:
    if group := select.args.get("group"):
        return not group.expressions or group.find(exp.Rollup, exp.Cube, exp.GroupingSets) is not None
    # A function that SQLGlot does not know may be an aggregate.
    clauses = (*select.selects, *filter(None, [select.args.get("order")]))
    calls = (call for clause in clauses for call in clause.find_all(exp.AggFunc, exp.Anonymous))
    return bool(select.args.get("having")) or not all(map(_is_of_single_rows, calls))


def _is_of_single_rows(call: exp.Expr) -> bool:
    call = call.parent if isinstance(call.parent, exp.Filter) else call
    is_known = isinstance(call, exp.Anonymous) and call.name.lower() in _SCALARS
    return is_known or (isinstance(call.parent, exp.Window) and call.arg_key == "this")


def _reads_nothing(select: exp.Select, empty: Set[str]) -> bool:
    where, source = select.args.get("where"), select.args.get("from_")
    if where and where.this == exp.false():
        return True
    nothing = source is not None and is_empty(source.this, empty)
    for join in select.args.get("joins") or ():
        theirs = is_empty(join.this, empty)
        if join.side in ("FULL", "RIGHT"):
            nothing = theirs and (nothing or join.side == "RIGHT")
        elif join.kind != "ANTI" and not join.side:
            nothing |= theirs
    return nothing
