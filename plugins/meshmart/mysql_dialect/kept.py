"""Finds the values that MySQL keeps in a temporary table, where a quotient loses its hidden digits."""

from sqlglot import exp

_KEPT = "is_kept"
_NO_VALUES = (exp.Interval, exp.Tuple, exp.Order, exp.Ordered)


def is_kept(node: exp.Expr) -> bool:
    return bool(node.meta.get(_KEPT))


def mark_kept(select: exp.Select) -> None:
    """Before the SELECT is typed."""
    own = [one for one in select.find_all(exp.Window, exp.AggFunc) if one.parent_select is select]
    for window in (one for one in own if isinstance(one, exp.Window)):
        keys = [*(window.args.get("partition_by") or ()), *filter(None, [window.args.get("order")])]
        for part in (*window.this.iter_expressions(), *keys):
            _mark(part)
        _mark_beside(window, exp.Window)
    aggregates = [one for one in own if isinstance(one, exp.AggFunc) and not isinstance(one.parent, exp.Window)]
    group = select.args.get("group")
    # With these MySQL sorts the rows instead, and adds all of their digits.
    is_sorted = any(isinstance(one, exp.GroupConcat) or isinstance(one.this, exp.Distinct) for one in aggregates)
    if group and not group.args.get("rollup") and not is_sorted:
        for aggregate in aggregates:
            if isinstance(aggregate, exp.Sum | exp.Avg | exp.Min | exp.Max):
                _mark(aggregate.this)
            _mark_beside(aggregate, exp.AggFunc)


def _mark_beside(node: exp.Expr, late: type[exp.Expr]) -> None:
    """The other operands of what is computed from a window or an aggregate were computed before it."""
    while node.parent and not isinstance(node.parent, exp.Select | exp.Order | exp.Window):
        node = node.parent
        for part in node.iter_expressions():
            if not part.find(exp.Window, late) and part.find(exp.Column, exp.AggFunc):
                _mark(part)


def _mark(node: exp.Expr) -> None:
    if isinstance(node, _NO_VALUES) or (isinstance(node, exp.If) and node.arg_key == "ifs"):
        for part in node.iter_expressions():
            _mark(part)
    else:
        node.meta[_KEPT] = True
