"""Rewrites a stream so that an expression which fails on a row marks that row instead of stopping the query."""

from collections import Counter
from collections.abc import Set

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from meshmart.engines.trying import fails, tried
from meshmart.mysql_dialect.table import Translated
from meshmart.project.key_columns import branches_of

UNFIT = "_unfit_stream"

_HARMLESS = (exp.Coalesce, exp.Case, exp.If, exp.Connector)
_HARMLESS_CALLS = ("TRIM", "LTRIM", "RTRIM", "LOWER", "UPPER")
_WAYS_TO_COMBINE = ("distinct", "having", "qualify", "limit", "windows")


def with_unfit(stream: exp.Query, names: list[str]) -> exp.Query:
    """These columns of the stream, and then UNFIT: why a row lacks one of its values, or NULL."""
    scopes = traverse_scope(stream := stream.copy())
    uses = Counter(
        id(scope.sources.get(table.alias_or_name)) for scope in scopes for table in scope.tables if not table.db
    )
    flag = _Marker(scopes, uses).mark(scopes[-1], frozenset(), is_outermost=True)
    reason = exp.column(flag) if flag else exp.cast(exp.null(), "text")
    columns = (exp.column(name, quoted=True) for name in names)
    return exp.select(*columns, reason.as_(UNFIT)).from_(stream.subquery("stream_rows"))


class _Marker:
    def __init__(self, scopes: list[Scope], uses: Counter[int]) -> None:
        self.scopes, self.uses = scopes, uses

    def mark(self, scope: Scope, deciding: Set[str], is_outermost: bool = False) -> str | None:
        """Adds a column of reasons and returns its name, unless nothing here can fail.

        The `deciding` columns choose rows further out. They are left alone, since a NULL would lose its row unseen.
        """
        select = scope.expression
        if is_outermost and isinstance(select, exp.Union):
            return self._mark_branches(select)
        if not _is_markable(select) or scope.outer_columns:
            return None
        is_grouped = bool(select.args.get("group")) or any(_aggregates(one) for one in select.expressions)
        open_outputs = [
            one
            for one in select.expressions
            if one.alias_or_name not in deciding
            and not one.find(exp.Query, exp.Window)
            and (not is_grouped or _aggregates(one))
        ]
        closed = [part for part in select.iter_expressions() if not any(part is one for one in open_outputs)]
        further = {*deciding, *(name for part in closed for name in _names_in(part))}
        reasons: list[exp.Expr] = [
            exp.column(flag, table=alias)
            for alias, (_, source) in scope.selected_sources.items()
            if isinstance(source, Scope) and self.uses[id(source)] <= 1 and (flag := self.mark(source, further))
        ]
        for output in open_outputs:
            values = [call.this for call in _aggregates(output)] if is_grouped else [output.unalias()]
            reason = f"the stream's column {output.alias_or_name} cannot be computed"
            for value in filter(_is_risky, values):
                reasons.append(_if_fails(value, reason))
                value.replace(tried(value))
        if is_outermost and not is_grouped:
            reasons += _mark_filter(select)
        if not reasons:
            return None
        first = exp.Coalesce(this=reasons[0], expressions=[*reasons[1:], exp.null()])
        flag = f"{UNFIT}_{self.scopes.index(scope)}"
        select.append("expressions", exp.alias_(exp.Max(this=first) if is_grouped else first, flag))
        return flag

    def _mark_branches(self, union: exp.Union) -> str | None:
        parts = list(union.walk(prune=lambda node: not isinstance(node, exp.SetOperation | exp.Subquery)))
        if any(one.args.get("limit") or (isinstance(one, exp.SetOperation) and _removes_rows(one)) for one in parts):
            return None
        by_query = {id(scope.expression): scope for scope in self.scopes}
        branches = [by_query[id(branch)] for branch in branches_of(union)]
        flags = [self.mark(branch, frozenset(), is_outermost=True) for branch in branches]
        if not any(flags):
            return None
        for branch, flag in zip(branches, flags, strict=True):
            if not flag:
                branch.expression.append("expressions", exp.alias_(exp.cast(exp.null(), "text"), UNFIT))
        return flags[0] or UNFIT


def _removes_rows(operation: exp.SetOperation) -> bool:
    return bool(operation.args.get("distinct")) or not isinstance(operation, exp.Union)


def _is_markable(select: exp.Expr) -> bool:
    return (
        isinstance(select, exp.Select)
        and not any(map(select.args.get, _WAYS_TO_COMBINE))
        and not any(join.method for join in select.args.get("joins") or ())
    )


def _aggregates(output: exp.Expr) -> list[exp.AggFunc]:
    inside = output.walk(prune=lambda node: isinstance(node, exp.Query | exp.Window))
    return [node for node in inside if isinstance(node, exp.AggFunc)]


def _names_in(part: exp.Expr) -> set[str]:
    """With those of a subquery in a condition, but not those of the tables that are read."""
    is_read = (exp.From, exp.Join, exp.With)
    inside = part.walk(prune=lambda node: isinstance(node, exp.Subquery | exp.CTE) and isinstance(node.parent, is_read))
    return {node.name for node in inside if isinstance(node, exp.Identifier)}


def _is_harmless(call: exp.Expr) -> bool:
    return isinstance(call, _HARMLESS) or (isinstance(call, Translated) and call.name in _HARMLESS_CALLS)


def _is_risky(value: exp.Expr | None) -> bool:
    return (
        value is not None
        and bool(value.find(exp.Column))
        and not value.find(exp.Query, exp.Distinct, exp.Order)
        and not all(map(_is_harmless, value.find_all(exp.Func)))
    )


def _if_fails(value: exp.Expr, reason: str) -> exp.Expr:
    return exp.case().when(fails(value), exp.Literal.string(reason))


def _mark_filter(select: exp.Expr) -> list[exp.Expr]:
    """Keeps the rows that a condition cannot judge. One that may be a join's is left for the engine to plan with."""
    where, joins = select.args.get("where"), select.args.get("joins") or ()
    if not where or not all(join.args.get("on") or join.args.get("using") for join in joins):
        return []
    reasons = []
    for condition in list(where.this.flatten(unnest=False)) if isinstance(where.this, exp.And) else [where.this]:
        if _is_risky(condition) and isinstance(
            condition.unnest(), exp.Predicate | exp.Connector | exp.Not | Translated
        ):
            reasons.append(_if_fails(condition, "the stream's WHERE cannot be computed"))
            condition.replace(exp.paren(exp.or_(tried(condition), fails(condition))))
    return reasons
