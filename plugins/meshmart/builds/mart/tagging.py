"""Rewrites a SELECT so that a tag on one input's rows comes out with the results, and keeps them apart.

One query then gives what each tag's rows contribute. That holds for sums and counts, and for results that come from
one input row each. `tagged` says for which columns, and refuses a SELECT in which tags would change which rows count.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from meshmart.project.increments import may_be_padded

TAG = "_tag"


class Form(Enum):
    PLAIN = auto()
    """It depends on no other row of the input."""
    SUM = auto()
    ROUNDED_SUM = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Tagged:
    forms: dict[str, Form]
    is_grouped: bool

    def adds_up(self, name: str) -> bool:
        return self.forms[name] in ((Form.SUM, Form.ROUNDED_SUM) if self.is_grouped else (Form.PLAIN,))


class _RefusedError(Exception):
    pass


def tagged(qualified: exp.Expr, table: str, missing: Collection[str]) -> tuple[exp.Query, Tagged] | None:
    """`missing` are the table's columns whose values will not be there."""
    root = build_scope(tree := qualified.copy())
    assert root and isinstance(tree, exp.Query)
    try:
        result = _Tagger(table, missing).tag(root)
    except _RefusedError:
        return None
    return (tree, result) if result else None


class _Tagger:
    def __init__(self, table: str, missing: Collection[str]) -> None:
        self.table, self.missing = table, missing
        self._done: dict[int, Tagged | None] = {}

    def tag(self, scope: Scope) -> Tagged | None:
        """None if the query does not read the table. A named step that is read twice is tagged once."""
        query = scope.expression
        if id(query) not in self._done:
            self._done[id(query)] = None
            result = self._union(scope) if isinstance(query, exp.SetOperation) else self._select(scope)
            if result and (scope.outer_columns or query.args.get("limit")):
                raise _RefusedError
            self._done[id(query)] = result
        return self._done[id(query)]

    def _union(self, scope: Scope) -> Tagged | None:
        query, branches = scope.expression, scope.set_operation_scopes
        names = [list(one.expression.named_selects) for one in branches]  # type: ignore[attr-defined]
        results = [self.tag(one) for one in branches]
        if not (found := [(own, one) for own, one in zip(names, results, strict=True) if one]):
            return None
        is_named_step = isinstance(query.parent, exp.CTE) and bool(
            query.parent.parent and query.parent.parent.args.get("recursive")
        )
        if not isinstance(query, exp.Union) or query.args.get("distinct") or is_named_step:
            raise _RefusedError
        for branch in (one for one, result in zip(branches, results, strict=True) if not result):
            self._silence(branch)
        is_grouped = any(one.is_grouped for _, one in found)

        def form(at: int) -> Form:
            forms = {one.forms[own[at]] for own, one in found}
            return forms.pop() if len(forms) == 1 else Form.OTHER

        return Tagged({name: form(at) for at, name in enumerate(names[0])}, is_grouped)

    def _silence(self, branch: Scope) -> None:
        for inner in branch.set_operation_scopes:
            self._silence(inner)
        if isinstance(select := branch.expression, exp.Select):
            select.select(exp.alias_(exp.cast(exp.null(), "bigint"), TAG), copy=False).where(exp.false(), copy=False)
        elif not branch.set_operation_scopes:
            raise _RefusedError

    def _source(self, source: Scope | exp.Table) -> Tagged | None:
        if isinstance(source, Scope):
            return self.tag(source)
        return Tagged(dict.fromkeys(self.missing, Form.OTHER), False) if source.name == self.table else None

    def _select(self, scope: Scope) -> Tagged | None:
        select = scope.expression
        if not isinstance(select, exp.Select):
            raise _RefusedError
        sources = {alias: one for alias, (_, source) in scope.selected_sources.items() if (one := self._source(source))}
        if len(sources) > 1 or any(map(self.tag, scope.subquery_scopes)):
            raise _RefusedError
        if not sources:
            return None
        ((alias, source),) = sources.items()
        calls = (call for call in select.find_all(exp.AggFunc) if call.parent_select is select)
        group = select.args.get("group")
        groups = bool(group) or any(not isinstance(call.parent, exp.Window) for call in calls)
        formulas = _Formulas(alias, source.forms, source.is_grouped)
        conditions = [
            select.args.get("where"),
            group,
            *(join.args.get("on") for join in select.args.get("joins") or ()),
        ]
        if (
            any(select.args.get(clause) for clause in ("having", "distinct", "qualify"))
            or any(one and formulas.form(one) is not Form.PLAIN for one in conditions)
            # A row that finds no partner would count once without a tag, and again with each.
            or (may_be_padded(select, alias) and (groups or not source.is_grouped or select.args.get("where")))
        ):
            raise _RefusedError
        forms = {output.alias_or_name: formulas.form(output.unalias()) for output in select.selects}
        tag = exp.column(TAG, alias)
        select.select(exp.alias_(tag, TAG), copy=False).set("order", None)
        if groups:
            rollup = group and group.find(exp.Rollup)
            keys = rollup if rollup and rollup.expressions else group or exp.Group()
            keys.set("expressions", [tag.copy(), *keys.expressions])
            select.set("group", group or keys)
        return Tagged(forms, groups or source.is_grouped)


@dataclass(frozen=True)
class _Formulas:
    alias: str
    columns: Mapping[str, Form]
    reads_groups: bool

    def form(self, node: exp.Expr) -> Form:
        if isinstance(node, exp.Column):
            return self.columns.get(node.name, Form.PLAIN) if node.table == self.alias else Form.PLAIN
        if isinstance(node, exp.Query):
            is_plain = all(self.form(column) is Form.PLAIN for column in node.find_all(exp.Column))
            return Form.PLAIN if is_plain else Form.OTHER
        if isinstance(node, exp.AggFunc | exp.Window) and not isinstance(node, exp.Grouping):
            return self._aggregate(node)
        if all(self.form(part) is Form.PLAIN for part in node.iter_expressions()):
            return Form.PLAIN
        match node:
            case exp.Paren() | exp.Neg():
                return self.form(node.this)
            case exp.Coalesce() if all(one.is_number and not one.to_py() for one in node.expressions):
                return self.form(node.this)
            case exp.Add() | exp.Sub():
                return self._of_sums(node.left, node.right)
            case exp.Mul() if node.left.is_number or node.right.is_number:
                return self.form(node.right if node.left.is_number else node.left)
            case exp.Cast():
                return self._of_sums(node.this, is_rounded=True)
            case exp.Div() if node.right.is_number:
                return self._of_sums(node.left, is_rounded=True)
            case exp.Anonymous() if node.name.upper() == "ROUND":
                return self._of_sums(node.expressions[0], is_rounded=True)
        return Form.OTHER

    def _of_sums(self, *nodes: exp.Expr, is_rounded: bool = False) -> Form:
        forms = set(map(self.form, nodes))
        if not forms <= {Form.SUM, Form.ROUNDED_SUM}:
            return Form.OTHER
        return Form.ROUNDED_SUM if is_rounded or Form.ROUNDED_SUM in forms else Form.SUM

    def _aggregate(self, node: exp.Expr) -> Form:
        if not isinstance(node, exp.Sum | exp.Count) or isinstance(node.this, exp.Distinct):
            return Form.OTHER
        if self.reads_groups:
            return self._of_sums(node.this) if isinstance(node, exp.Sum) else Form.OTHER
        return Form.SUM if self.form(node.this) is Form.PLAIN else Form.OTHER
