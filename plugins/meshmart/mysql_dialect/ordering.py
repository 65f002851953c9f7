"""Settles ties, so that no result depends on the order in which an engine meets the rows."""

from collections.abc import Sequence

from sqlglot import exp

_BY_POSITION = (exp.RowNumber, exp.Ntile, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)
_RANKS = (exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist)


def _ascending(value: exp.Expr) -> exp.Ordered:
    return exp.Ordered(this=value.copy(), nulls_first=True)


def _own_windows(select: exp.Select) -> list[exp.Window]:
    return [one for one in select.find_all(exp.Window) if one.parent_select is select]


def spell_out_windows(select: exp.Select) -> None:
    """Writes each named window where it is used."""
    named = {one.name.lower(): one for one in select.args.get("windows") or ()}
    select.set("windows", None)
    for window in _own_windows(select) if named else ():
        seen = set[str]()
        while (name := window.text("alias").lower()) in named.keys() - seen:
            seen.add(name)
            base = named[name].copy()
            for part in ("partition_by", "order", "spec"):
                window.set(part, window.args.get(part) or base.args.get(part))
            window.set("alias", base.args.get("alias"))


def number_sort_keys(select: exp.Select) -> None:
    """After DISTINCT, Spark cannot order by an output's expression, and after GROUP BY it may misread an aggregate."""
    if select.args.get("order") and not select.is_star:
        outputs = [one.unalias() for one in select.expressions]
        for key in select.args["order"].expressions:
            needs_number = select.args.get("distinct") or key.this.find(exp.AggFunc)
            if needs_number and key.this in outputs and not isinstance(key.this, exp.Column | exp.Literal):
                key.set("this", exp.Literal.number(outputs.index(key.this) + 1))


def peers_ending(window: exp.Window) -> exp.Window | None:
    """A window of the rows that tie with this one, if the frame ends with the last of them."""
    spec, order = window.args.get("spec"), window.args.get("order")
    if spec and (spec.text("kind").upper() == "ROWS" or spec.text("end").upper() not in ("", "CURRENT ROW")):
        return None
    keys = [*(window.args.get("partition_by") or ()), *(key.this for key in (order.expressions if order else ()))]
    return exp.Window(partition_by=[key.copy() for key in keys], over="OVER")


def settle_windows(select: exp.Select, values: Sequence[exp.Expr]) -> None:
    """Rows that tie in a window's order follow each other in the order of these values."""
    values = [one.copy() for one in values if one.find(exp.Column)]
    for window in _own_windows(select):
        order, spec = window.args.get("order"), window.args.get("spec")
        keys = list(order.expressions) if order else []
        is_by_rows = bool(spec and spec.text("kind").upper() == "ROWS")
        if isinstance(window.this, exp.NthValue) and not keys and not spec:
            ends = {"start": "UNBOUNDED", "start_side": "PRECEDING", "end": "UNBOUNDED", "end_side": "FOLLOWING"}
            window.set("spec", exp.WindowSpec(kind="ROWS", **ends))
        if isinstance(window.this, _BY_POSITION) or is_by_rows:
            known = [*(key.this for key in keys), *(window.args.get("partition_by") or ())]
            keys += [_ascending(one) for one in dict.fromkeys(values) if one not in known]
        if not keys and isinstance(window.this, _BY_POSITION + _RANKS):
            # Spark wants an order, even where all rows tie.
            keys = [_ascending(exp.paren(exp.null().is_(exp.null())))]
        window.set("order", exp.Order(expressions=keys) if keys else None)


def settle_limit(query: exp.Expr, width: int) -> None:
    """Rows that tie at a LIMIT follow each other in the order of their columns."""
    if query.args.get("limit") and width:
        keys = list(query.args["order"].expressions) if query.args.get("order") else []
        given = {key.this.name for key in keys if key.this.is_int}
        keys += [_ascending(exp.Literal.number(at)) for at in range(1, width + 1) if str(at) not in given]
        query.set("order", exp.Order(expressions=keys))
