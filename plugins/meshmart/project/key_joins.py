"""Rewrites users' joins on keys, so that the spellings which the source treats as equal meet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from meshmart.project.collations import Folding
from meshmart.project.key_columns import Collated, KeyColumns, Passage, branches_of, collated_columns, sources_of
from meshmart.project.selects import Select
from meshmart.project.steps import Step, with_inputs
from meshmart.project.stored import StoredTable
from meshmart.project.tables import SourceTable

_LONGEST_KEY = 255
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ)


@dataclass(frozen=True)
class _Match:
    """How two columns compare."""

    folding: Folding
    size: int

    def folded(self, value: exp.Expr) -> exp.Expr:
        """MySQL indexes only text of a known length. One more character than a key has keeps longer text unequal."""
        return exp.Left(this=self.folding.in_select(value), expression=exp.Literal.number(self.size + 1))


class KeyJoins:
    """All is worked out on the SELECTs as they were written, and only then are they changed."""

    def __init__(self, steps: Mapping[str, Step], states: Mapping[str, StoredTable]) -> None:
        self.steps, self.states = steps, states
        self.has_loose_keys = any(
            column.is_key and column.folding
            for step in steps.values()
            if step.layer == "ods" and isinstance(step.declaration, SourceTable)
            for column in collated_columns(step.declaration, states.get(step.table)).values()
        )

    def of_steps(self) -> dict[str, Step]:
        """Together, since a table that sums by a key must give one row for it where another table joins it."""
        if not self.has_loose_keys:
            return dict(self.steps)
        rewriting = _Rewriting(self.steps, self.states)
        rewriting.change(list(rewriting.columns.trees.values()))
        return {
            table: replace(step, select=rewriting.result(step.select, rewriting.columns.trees[table]))
            if step.select
            else step
            for table, step in self.steps.items()
        }

    def foldings_of(self, step: Step, names: Sequence[str]) -> dict[str, Folding]:
        """For those of a derived table's columns that have more than one spelling."""
        columns = _Rewriting(with_inputs(self.steps, [step.table]), self.states).columns
        return {name: one.folding for name in names if (one := columns.of_table(step, name)) and one.folding}

    def of_query(self, select: Select) -> Select:
        """For a report or an audit."""
        if not self.has_loose_keys or len(select.inputs) < 2:
            return select
        rewriting = _Rewriting(self.steps, self.states)
        rewriting.change([tree := select.written.copy()])
        return rewriting.result(select, tree)


class _Rewriting:
    def __init__(self, steps: Mapping[str, Step], states: Mapping[str, StoredTable]) -> None:
        self.columns = KeyColumns(steps, states)
        for table, step in steps.items():
            if step.select:
                self.columns.trees[table] = step.select.written.copy()
                self.columns.scopes_in(self.columns.trees[table])
        self.comparisons: list[tuple[exp.Expr, _Match]] = []
        self.values: list[tuple[exp.Expr, _Match]] = []
        self.outputs: list[tuple[exp.Expr, int, _Match]] = []
        self.groupings: list[tuple[list[exp.Expr], list[exp.Column], Collated, Folding]] = []
        self.lookups: dict[tuple[Scope, str], list[tuple[exp.Expr, str, str, _Match]]] = {}
        self.regrouped: set[int] = set()

    def result(self, select: Select, tree: exp.Query) -> Select:
        return replace(select, tree=tree, original=select.written, is_regrouped=id(tree) in self.regrouped)

    def change(self, trees: list[exp.Query]) -> None:
        for tree in trees:
            for scope in self.columns.scopes_in(tree):
                self._spell_out_union(scope)
            for scope in self._selects(tree):
                self._spell_out_using(scope)
        # The scopes are taken anew, since they remember what they held.
        for scope in [scope for tree in trees for scope in self._selects(tree)]:
            for node in list(scope.expression.find_all(*_COMPARISONS, exp.In)):
                if node.parent_select is not scope.expression:
                    continue
                if isinstance(node, exp.In):
                    self._plan_in(scope, node)
                else:
                    self._plan_comparison(scope, node)
        offered = {place: self._offered(*place) for place in self.lookups}
        for scope in {scope for scope, _ in self.lookups}:
            self._spell_out_stars(scope)
        for groups, others, column, folding in self.groupings:
            _regroup(groups, others, column, folding)
        for comparison, match in self.comparisons:
            for side in ("this", "expression"):
                comparison.set(side, match.folded(comparison.args[side]))
        outputs = [(select.expressions[at].unalias(), match) for select, at, match in self.outputs]
        for value, match in (*self.values, *outputs):
            value.replace(match.folded(value))
        for (scope, alias), lookups in self.lookups.items():
            _look_up(scope.selected_sources[alias][0], alias, offered[scope, alias], lookups)

    def _selects(self, tree: exp.Query) -> list[Scope]:
        return [scope for scope in self.columns.scopes_in(tree) if isinstance(scope.expression, exp.Select)]

    def _spell_out_stars(self, scope: Scope) -> None:
        select = scope.expression
        if any(output.is_star for output in select.expressions):
            select.set("expressions", [output for _, output in self.columns.outputs(select)])

    def _spell_out_union(self, scope: Scope) -> None:
        """Turns an inner UNION of such keys into a DISTINCT, which can then be regrouped."""
        union = scope.expression
        if not (
            isinstance(union, exp.Union) and union.args.get("distinct") and (scope.is_cte or scope.is_derived_table)
        ):
            return
        named = union.find_ancestor(exp.With)
        names = [name for name, _ in self.columns.outputs(branches_of(union)[0])]
        if (named and named.recursive) or union.args.get("limit") or not all(names):
            return
        if any((one := self.columns.of_output(union, at)) and one.is_key and one.folding for at in range(len(names))):
            distinct = exp.select(*(exp.column(name, quoted=True) for name in names)).distinct()
            union.replace(distinct)
            distinct.set("from_", exp.From(this=union.subquery("spellings", copy=False)))

    def _spell_out_using(self, scope: Scope) -> None:
        """Turns each USING of a SELECT into an ON, if one of them is on such a key."""
        columns, select, owners = self.columns, scope.expression, dict[str, str]()
        pairs: list[tuple[exp.Join, exp.Column, exp.Column]] = []
        for join in select.args.get("joins") or ():
            for name in columns.shared(scope, join):
                if not (owner := owners.get(name) or columns.before(scope, join, name)):
                    return
                left, right = (exp.column(name, alias, quoted=True) for alias in (owner, join.alias_or_name))
                pairs.append((join, left, right))
                owners[name] = join.alias_or_name if join.side == "RIGHT" else owner
        if not any(_match(columns.trace(scope, left), columns.trace(scope, right)) for _, left, right in pairs):
            return
        self._spell_out_stars(scope)
        aliases = {output.alias for output in select.expressions}
        for column in select.find_all(exp.Column):
            if column.name in owners and not column.table:
                home = columns.home(columns.scopes.get(id(column.parent_select)), column)
                if home and home[0] is scope and not (column.name in aliases and column.find_ancestor(exp.Order)):
                    column.set("table", exp.to_identifier(owners[column.name], quoted=True))
        for join, left, right in pairs:
            join.set("using", None)
            join.set("method", None)
            join.on(left.eq(right), copy=False)

    def _plan_comparison(self, scope: Scope, comparison: exp.Expr) -> None:
        sides = [comparison.this.unnest(), comparison.expression.unnest()]
        if all(isinstance(side, exp.Tuple) for side in sides) and isinstance(comparison, exp.EQ):
            pairs = [a.eq(b) for a, b in zip(*(side.expressions for side in sides), strict=False)]
            comparison.replace(exp.paren(exp.and_(*pairs, copy=False), copy=False))
            for pair in pairs:
                self._plan_comparison(scope, pair)
            return
        homes = [self.columns.home(scope, side) if isinstance(side, exp.Column) else None for side in sides]
        if homes[0] and homes[0] == homes[1]:
            return
        clause = comparison.find_ancestor(exp.Join, exp.Where, exp.Select)
        width = len(list(clause.find_all(exp.EQ))) if clause else 1
        left, right = (self._trace(scope, side) for side in sides)
        if not (match := self._plan_match(left, right, width)):
            return
        order = list(sources_of(scope))
        own = [(order.index(home[1]), at) for at, home in enumerate(homes) if home and home[0] is scope]
        if not own or not isinstance(comparison, exp.EQ) or isinstance(clause, exp.Select):
            self.comparisons.append((comparison, match))
            return
        position, at = (min if isinstance(clause, exp.Join) and clause.side == "RIGHT" else max)(own)
        lookup = (comparison, ("this", "expression")[at], sides[at].name, match)
        self.lookups.setdefault((scope, order[position]), []).append(lookup)

    def _trace(self, scope: Scope, value: exp.Expr) -> Collated | None:
        return self.columns.of_output(value, 0) if isinstance(value, exp.Query) else self.columns.trace(scope, value)

    def _plan_in(self, scope: Scope, test: exp.In) -> None:
        if not (query := test.args.get("query")):
            return
        values = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
        for at, value in enumerate(values):
            ours, theirs = self.columns.trace(scope, value), self.columns.of_output(query, at)
            if match := self._plan_match(ours, theirs, len(values)):
                for select in branches_of(query):
                    self._spell_out_stars(self.columns.scopes[id(select)])
                    self.outputs.append((select, at, match))
                self.values.append((value, match))

    def _plan_match(self, left: Collated | None, right: Collated | None, width: int) -> "_Match | None":
        """`width` is the number of columns that the join compares."""
        if match := _match(left, right):
            for side in filter(None, (left, right)):
                for passage in side.passages:
                    self._plan_grouping(passage, side, match.folding, width)
        return match

    def _plan_grouping(self, passage: Passage, column: Collated, folding: Folding, width: int) -> None:
        scope, select = passage.scope, passage.scope.expression
        home = self.columns.home(scope, passage.column)

        def is_it(value: exp.Expr) -> bool:
            is_named = isinstance(value, exp.Column) and value.name == passage.column.name
            return isinstance(value, exp.Column) and is_named and self.columns.home(scope, value) == home

        if select.args.get("distinct") and not select.args.get("group") and not select.find(exp.AggFunc, exp.Window):
            if passage.is_stored and len(select.expressions) > width:
                return
            self._spell_out_stars(scope)
            select.set("distinct", None)
            select.set("group", exp.Group(expressions=[output.unalias().copy() for output in select.expressions]))
        group = select.args.get("group")
        # A subtotal's row would show a spelling in the place of its NULL.
        if group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            return
        windows = (one for one in select.find_all(exp.Window) if one.parent_select is select and not group)
        for listed in [group.expressions] if group else [one.args.get("partition_by") or [] for one in windows]:
            groups = [one for one in listed if is_it(_meant(one, select))]
            # Another table is left as it is where it has several rows for a key anyway.
            if not groups or (passage.is_stored and len(listed) > width):
                continue
            if any(groups[0] is one for known, *_ in self.groupings for one in known):
                continue
            for at, one in enumerate(groups):
                groups[at] = one.replace(passage.column.copy())
            others = [one for one in _after_grouping(select) if is_it(one)] if group else []
            self.groupings.append((groups, others, column, folding))
            self.regrouped.add(id(select.root()))

    def _offered(self, scope: Scope, alias: str) -> list[str]:
        """The columns of a table that its SELECT may use."""
        names, select = self.columns.names(sources_of(scope)[alias]), scope.expression
        mentions = [one for one in select.find_all(exp.Column) if not one.is_star]
        has_star = any(one.is_star and one.text("table") in ("", alias) for one in select.expressions)
        used = [one.name for one in mentions if one.table == alias or (not one.table and one.name in names)]
        return list(dict.fromkeys([*(names if has_star else ()), *used]))


def _match(left: Collated | None, right: Collated | None) -> _Match | None:
    """As in MySQL, the stricter collation wins."""
    if not (left and right):
        return None
    known = [one.folding for one in (left, right) if one.folding is not None]
    keys = [one for one in (left, right) if one.is_key]
    if not keys or not known or not (folding := known[0] & known[-1]):
        return None
    return _Match(folding, min(one.size or _LONGEST_KEY for one in keys))


def _meant(group: exp.Expr, select: exp.Expr) -> exp.Expr:
    """GROUP BY may name an output, or give its number."""
    if group.is_int and 0 < int(group.name) <= len(select.expressions):
        return select.expressions[int(group.name) - 1].unalias()
    is_name = isinstance(group, exp.Column) and not group.table
    return next((one.this for one in select.expressions if is_name and one.alias == group.name), group)


def _after_grouping(select: exp.Expr) -> Iterator[exp.Column]:
    for part in (*select.expressions, select.args.get("having"), select.args.get("order")):
        for column in part.find_all(exp.Column) if part else ():
            around = column.find_ancestor(exp.AggFunc, exp.Select)
            if around is select or (isinstance(around, exp.AggFunc) and isinstance(around.parent, exp.Window)):
                yield column


def _regroup(groups: list[exp.Expr], others: list[exp.Column], column: Collated, folding: Folding) -> None:
    """A group shows the first of its spellings."""
    for group in groups:
        group.replace(_Match(folding, column.size).folded(group) if column.size else folding.in_select(group))
    for one in others:
        first = exp.Min(this=one.copy())
        one.replace(exp.alias_(first, one.name, quoted=True) if isinstance(one.parent, exp.Select) else first)


def _look_up(node: exp.Expr, alias: str, names: list[str], lookups: list[tuple[exp.Expr, str, str, _Match]]) -> None:
    """MariaDB joins on expressions by comparing all pairs, but indexes the column of a table that it has to compute.

    A UNION is such a table, and its empty half costs the other engines nothing.
    """
    outputs: list[exp.Expr] = [exp.column(name, quoted=True) for name in names]
    for at, (comparison, side, name, match) in enumerate(lookups):
        outputs.append(exp.alias_(match.folded(exp.column(name, quoted=True)), f"_key_{at}", quoted=True))
        other = "this" if side == "expression" else "expression"
        comparison.set(other, match.folded(comparison.args[other]))
        comparison.set(side, exp.column(f"_key_{at}", alias, quoted=True))
    while isinstance(node.parent, exp.Subquery):
        node = node.parent
    nothing = exp.select(*(exp.null() for _ in outputs)).from_("(SELECT 1 AS one) AS nothing").where(exp.false())
    rows = exp.select(*outputs)
    node.replace(exp.union(rows, nothing, distinct=False, copy=False).subquery(exp.to_identifier(alias, True), False))
    rows.set("from_", exp.From(this=node))
