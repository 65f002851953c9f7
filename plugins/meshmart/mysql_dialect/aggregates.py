"""Types aggregates and window functions, which keep their nodes, since other modules reason about them."""

from sqlglot import exp

from meshmart.mysql_dialect.calls import NotAcceptedError, marked
from meshmart.mysql_dialect.common import refuse_to_order
from meshmart.mysql_dialect.expressions import Expressions
from meshmart.mysql_dialect.families.moments import MICROSECONDS
from meshmart.mysql_dialect.ordering import peers_ending
from meshmart.mysql_dialect.table import Form, TranslatedAggregate, constant_of, quoted, type_of
from meshmart.mysql_dialect.types import INTEGER, MOMENTS, NUMBERS, TEXT

_NAMES: dict[type[exp.Expr], str] = {
    exp.Variance: "VAR_SAMP",
    exp.VariancePop: "VAR_POP",
    exp.BitwiseAndAgg: "BIT_AND",
    exp.BitwiseOrAgg: "BIT_OR",
    exp.BitwiseXorAgg: "BIT_XOR",
}
_FRAMELESS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile, exp.Lag, exp.Lead)


class Aggregates(Expressions):
    select: exp.Select
    is_in_aggregate = False

    def aggregate(self, node: exp.Expr) -> exp.Expr:
        before, self.is_in_aggregate = self.is_in_aggregate, True
        try:
            if not isinstance(node, exp.Window):
                return self._concatenation(node) if isinstance(node, exp.GroupConcat) else self._call(node, None)
            function = node.this.pop()
            if not isinstance(function, exp.Func) or isinstance(function, exp.GroupConcat | exp.Anonymous):
                name = function.name if isinstance(function, exp.Anonymous) else function.key
                raise NotAcceptedError(f"{name.upper()} over a window")
            self._window(node, function)
            if isinstance(function, exp.LastValue) and (peers := peers_ending(node)):
                return self.expanded("MAX(@0)", [self.typed(function.this)], peers)
            is_share = isinstance(function, exp.PercentRank | exp.CumeDist)
            return self._share(function, node) if is_share else self._call(function, node)
        finally:
            self.is_in_aggregate = before

    def sort_key(self, node: exp.Expr) -> None:
        refuse_to_order(type_of(self.place(node)))

    def _window(self, window: exp.Window, function: exp.Expr) -> None:
        for key in list(window.args.get("partition_by") or ()):
            self.sort_key(key)
        keys = window.args["order"].expressions if window.args.get("order") else []
        for key in keys:
            self.sort_key(key.this)
        if isinstance(function, _FRAMELESS):
            window.set("spec", None)
        # MariaDB has no ranges of intervals, so days or microseconds are counted.
        spans = list(window.args["spec"].find_all(exp.Interval)) if window.args.get("spec") else []
        if not spans:
            return
        kind = type_of(keys[0].this).kind if len(keys) == 1 else None
        unit = "DAY" if kind == "date" else "MICROSECOND"
        for span in spans:
            steps = MICROSECONDS.get(span.text("unit").upper(), 0) // MICROSECONDS[unit]
            if not steps or not span.name.isdigit() or kind not in MOMENTS:
                raise NotAcceptedError(
                    "This RANGE", "Count weeks or less, or order by a number such as YEAR(d) * 12 + MONTH(d)."
                )
            span.replace(exp.Literal.number(int(span.name) * steps))
        keys[0].set("this", self.expanded(f"TIMESTAMPDIFF({unit}, '1970-01-01', @0)", [keys[0].this]))

    def _call(self, function: exp.Expr, window: exp.Window | None) -> exp.Expr:
        assert isinstance(function, exp.Func)
        name = _NAMES.get(type(function)) or function.sql_name()
        distinct = function.this if isinstance(function.this, exp.Distinct) else None
        if distinct and window:
            raise NotAcceptedError(f"{name}(DISTINCT …) over a window", "Group in a step of its own, and join that.")
        places = [one for one in (distinct or function).iter_expressions() if not isinstance(one, exp.Star)]
        spots = [(one.arg_key, one.index) for one in places]
        result, arguments = self.looked_up(f"{name} DISTINCT" if distinct else name, places)
        if distinct or isinstance(function, exp.Min | exp.Max):
            refuse_to_order(*map(type_of, arguments))
        if isinstance(result, str):
            return self.expanded(result, arguments, window)
        for (key, index), argument in zip(spots, arguments, strict=True):
            (distinct or function).set(str(key), argument, index)
        if distinct and len(arguments) > 1:
            return self._counted_together(arguments)
        if window:
            window.set("this", marked(function, result.type))
        return marked(window or function, result.type)

    def _share(self, function: exp.Expr, window: exp.Window) -> exp.Expr:
        """From counts, since MariaDB rounds its own shares."""
        whole, is_rank = window.copy(), isinstance(function, exp.PercentRank)
        whole.set("order", None)
        place = self.expanded("RANK() - 1" if is_rank else "COUNT(*)", [], window)
        size = self.expanded("GREATEST(COUNT(*) - 1, 1)" if is_rank else "COUNT(*)", [], whole)
        return self.expanded("@0:double / @1", [place, size])

    def _counted_together(self, values: list[exp.Expr]) -> exp.Expr:
        complete = " AND ".join(f"@{at} IS NOT NULL" for at in range(len(values)))
        duckdb = f"COUNT(DISTINCT CASE WHEN {complete} THEN row(@*) END)"
        return _aggregate(values, Form(INTEGER, duckdb, "COUNT(DISTINCT @*)", "COUNT(DISTINCT @*)"))

    def _concatenation(self, node: exp.GroupConcat) -> exp.Expr:
        """Values that tie, or have no order, follow each other in their own."""
        order = node.this if isinstance(node.this, exp.Order) else None
        listed = order.this if order else node.this
        is_distinct = isinstance(listed, exp.Distinct)
        listed = listed.expressions[0] if is_distinct and len(listed.expressions) == 1 else listed
        parts = [
            self.typed(one)
            for one in (listed.expressions if isinstance(listed, exp.Concat | exp.Distinct) else [listed])
        ]
        keys = [
            (
                parts[int(key.name) - 1]
                if key.this.is_int and 0 < int(key.name) <= len(parts)
                else self.typed(key.this),
                bool(key.args.get("desc")),
            )
            for key in (order.expressions if order else ())
        ]
        is_descending = bool(keys and keys[0][1])
        if is_distinct and any(key not in parts or is_down != is_descending for key, is_down in keys):
            raise NotAcceptedError(
                "GROUP_CONCAT(DISTINCT …) in this order", "Order by its own values, in one direction."
            )
        keys += [(part, is_distinct and is_descending) for part in parts if all(part != key for key, _ in keys)]
        keys = [(key, is_down) for key, is_down in keys if constant_of(key) is None]
        value = self.expanded("CONCAT(@*)" if len(parts) > 1 else "@0:text", parts)
        separator = node.args["separator"].name if node.args.get("separator") else ","
        form = _concatenated([is_down for _, is_down in keys], is_distinct, quoted(separator))
        return _aggregate([value, *(self._concatenation_key(key) for key, _ in keys)], form)

    def _concatenation_key(self, key: exp.Expr) -> exp.Expr:
        """Here MySQL sorts a NULL among numbers as 0."""
        return self.expanded("COALESCE(@0, 0)", [key]) if type_of(key).kind in NUMBERS else key.copy()


def _aggregate(arguments: list[exp.Expr], form: Form) -> exp.Expr:
    node = TranslatedAggregate(this=arguments[0], expressions=arguments[1:])
    node.meta["form"] = form
    return marked(node, form.type)


def _concatenated(descending: list[bool], is_distinct: bool, separator: str) -> Form:
    def order(up: str, down: str) -> str:
        keys = ", ".join(f"@{at + 1} {down if is_down else up}" for at, is_down in enumerate(descending))
        return f"ORDER BY {keys}" if keys else ""

    mysql = f"GROUP_CONCAT({'DISTINCT ' * is_distinct}@0 {order('ASC', 'DESC')} SEPARATOR {separator})"
    if not is_distinct:
        ordered = order("ASC NULLS FIRST", "DESC NULLS LAST")
        within = f" WITHIN GROUP ({ordered})" if ordered else ""
        return Form(TEXT, f"string_agg(@0, {separator} {ordered})", f"listagg(@0, {separator}){within}", mysql)
    fields = [*((f"k{at}", f"@{at + 1}") for at in range(len(descending))), ("v", "@0")]
    packed = ", ".join(f"{name} := {value}" for name, value in fields)
    rows = f"list(DISTINCT struct_pack({packed})) FILTER (WHERE @0 IS NOT NULL)"
    direction = "DESC" if any(descending) else "ASC"
    duckdb = f"array_to_string(list_transform(list_sort({rows}, '{direction}'), lambda _g: _g.v), {separator})"
    named = ", ".join(f"'{name}', {value}" for name, value in fields)
    rows = f"sort_array(collect_set(IF(@0 IS NULL, NULL, named_struct({named}))), {not any(descending)})"
    return Form(TEXT, duckdb, f"IF(count(@0) = 0, NULL, array_join(({rows}).v, {separator}))", mysql)
