"""How a SELECT's inputs hang together by equal columns, so that a change in one can be followed to its results.

The roots are tied to some of the result's columns, the partition. The result's rows for one value of those depend only
on the roots' rows with that value, on the rows that are tied to these, and so on down the tree.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from meshmart.core.column_types import Columns, ColumnType
from meshmart.project.increments import may_be_padded
from meshmart.project.key_columns import branches_of
from meshmart.project.selects import Select, groupings_of


@dataclass(frozen=True, eq=False)
class Mention:
    """One use of a table or view, whose `columns` equal `parent_columns` in every row that matters."""

    name: str
    columns: tuple[str, ...]
    parent: "Mention | None"
    """None for a root, whose `parent_columns` are the result's."""
    parent_columns: tuple[str, ...]
    is_in_expression: bool = False
    """Whether it is in a subquery that is evaluated for each row."""


@dataclass(frozen=True)
class JoinTree:
    partition: tuple[str, ...]
    mentions: Sequence[Mention]
    """Parents come first."""
    uses: Mapping[str, int]
    """How often the SELECT reads each input, tied or not."""

    def is_tied(self, name: str) -> bool:
        return sum(one.name == name for one in self.mentions) == self.uses[name]


_Origin = tuple[Mention, str]
_Wanted = Mapping[str, str]
"""Columns of a source, each with the parent's column that it equals."""


@dataclass(frozen=True)
class _Tied:
    mentions: list[Mention]
    origins: Mapping[str, _Origin] = field(default_factory=dict)
    """For the source's columns that are copies of a mention's."""


def join_tree(select: Select, known: Mapping[str, Columns], candidates: Columns) -> JoinTree | None:
    """Partitioned by as many of the candidates among the result's columns as can be. None if by none."""
    root = select.scope(known)
    if not root or not _is_plain(root.expression):
        return None
    walker, partition = _Walker(root, known, candidates), list(candidates)
    while partition and (tied := walker.tie_query(root, {name: name for name in partition}, None)):
        roots = [one for one in tied.mentions if not one.parent]
        if all(list(one.parent_columns) == partition for one in roots):
            return JoinTree(tuple(partition), tied.mentions, walker.uses(root))
        partition = [name for name in partition if all(name in one.parent_columns for one in roots)]
    return None


def _is_plain(query: exp.Expr) -> bool:
    """Without recursion."""
    return not any(one.recursive for one in query.find_all(exp.With))


def _equalities(condition: exp.Expr | None) -> Iterator[tuple[exp.Column, exp.Column]]:
    """Of columns, that hold wherever the condition does. Each comes in both directions."""
    condition = condition.unnest() if condition else None
    if isinstance(condition, exp.And):
        yield from _equalities(condition.this)
        yield from _equalities(condition.expression)
    elif isinstance(condition, exp.EQ):
        left, right = condition.this.unnest(), condition.expression.unnest()
        if isinstance(left, exp.Column) and isinstance(right, exp.Column):
            yield from ((left, right), (right, left))


def _are_comparable(one: ColumnType, other: ColumnType, is_stored: bool) -> bool:
    """Whether a value of one is the same value in the other. A result's column must not round or convert it."""
    if is_stored:
        return (one.kind, one.scale) == (other.kind, other.scale) and one.kind != "double"
    return {one.kind, other.kind} <= {"integer", "decimal"} or one.kind == other.kind != "double"


class _Walker:
    def __init__(self, root: Scope, known: Mapping[str, Columns], results: Columns) -> None:
        self.known, self.results = known, results
        self.scopes = {id(scope.expression): scope for scope in root.traverse()}

    def _branches(self, scope: Scope) -> list[Scope]:
        return [self.scopes[id(branch)] for branch in branches_of(scope.expression)]

    def uses(self, scope: Scope) -> Counter[str]:
        if isinstance(scope.expression, exp.SetOperation):
            return sum(map(self.uses, self._branches(scope)), Counter[str]())
        found = sum(map(self.uses, scope.subquery_scopes), Counter[str]())
        for _, source in scope.selected_sources.values():
            found += self.uses(source) if isinstance(source, Scope) else Counter([source.name])
        return found

    def _tie(self, source: Scope | exp.Table, wanted: _Wanted, parent: Mention | None) -> _Tied | None:
        if isinstance(source, Scope):
            return self.tie_query(source, wanted, parent)
        own, theirs = self.known.get(source.name, {}), self.known[parent.name] if parent else self.results
        pairs = {
            other: name
            for name, other in wanted.items()
            if name in own and other in theirs and _are_comparable(own[name], theirs[other], is_stored=not parent)
        }
        if not pairs:
            return None
        mention = Mention(source.name, tuple(pairs.values()), parent, tuple(pairs))
        return _Tied([mention], {name: (mention, name) for name in own})

    def tie_query(self, scope: Scope, wanted: _Wanted, parent: Mention | None) -> _Tied | None:
        """By those of the wanted outputs that keep its rows apart."""
        query = scope.expression
        if scope.outer_columns or any(one.args.get("limit") or one.args.get("offset") for one in _layers(query)):
            return None
        if isinstance(query, exp.SetOperation):
            return self._tie_branches(scope, wanted, parent)
        if not isinstance(query, exp.Select):
            return None
        formulas = {output.alias_or_name: output.unalias().unnest() for output in query.selects}
        copies = {name: formula for name, formula in formulas.items() if isinstance(formula, exp.Column)}
        by_source: dict[str, dict[str, str]] = {}
        for name, other in wanted.items():
            column = copies.get(name)
            if not column or column.table not in scope.selected_sources or may_be_padded(query, column.table):
                continue
            if all(column in grouping for grouping in groupings_of(query)):
                by_source.setdefault(column.table, {}).setdefault(column.name, other)
        for alias, columns in sorted(by_source.items(), key=lambda pair: -len(pair[1])):
            if anchor := self._tie(scope.selected_sources[alias][1], columns, parent):
                tied = {alias: anchor}
                mentions = [*anchor.mentions, *self._spread(scope, tied)]
                return _Tied(mentions, {name: one for name, c in copies.items() if (one := _origin(tied, c))})
        return None

    def _tie_branches(self, scope: Scope, wanted: _Wanted, parent: Mention | None) -> _Tied | None:
        branches, mentions = self._branches(scope), []
        names = _output_names(branches[0])
        for branch in branches:
            own = _output_names(branch)
            if len(own) != len(names) or len(set(own)) != len(own):
                return None
            renamed = {own[names.index(name)]: other for name, other in wanted.items() if name in names}
            if not (tied := self.tie_query(branch, renamed, parent)):
                return None
            mentions += tied.mentions
        return _Tied(mentions)

    def _spread(self, scope: Scope, tied: dict[str, _Tied]) -> list[Mention]:
        """Ties the other sources of a SELECT to those that are tied, and adds them to these."""
        select, mentions = scope.expression, []
        joins = select.args.get("joins") or []
        if any(join.side in ("RIGHT", "FULL") for join in joins):
            return []
        where = select.args.get("where")
        conditions = [where.this if where else None, *(join.args.get("on") for join in joins if not join.side)]
        always = [pair for condition in conditions for pair in _equalities(condition)]
        # A left join's condition says nothing about the rows on its left.
        if_matched = {join.alias_or_name: list(_equalities(join.args.get("on"))) for join in joins if join.side}
        is_growing = True
        while is_growing:
            is_growing = False
            for alias, (_, source) in scope.selected_sources.items():
                pairs = [pair for pair in (*always, *if_matched.get(alias, ())) if pair[0].table == alias]
                if alias not in tied and (found := self._tie_by(source, pairs, tied)):
                    tied[alias], is_growing = found, True
                    mentions += found.mentions
        for inner in scope.subquery_scopes:
            if isinstance(inner.expression, exp.Select):
                outer = {alias: one for alias, one in tied.items() if alias not in inner.selected_sources}
                mentions += _in_expression(self._spread(inner, outer))
        return mentions

    def _tie_by(
        self, source: Scope | exp.Table, pairs: Sequence[tuple[exp.Column, exp.Column]], tied: Mapping[str, _Tied]
    ) -> _Tied | None:
        by_parent: dict[Mention, dict[str, str]] = {}
        for ours, theirs in pairs:
            if origin := _origin(tied, theirs):
                by_parent.setdefault(origin[0], {}).setdefault(ours.name, origin[1])
        attempts = (self._tie(source, wanted, parent) for parent, wanted in by_parent.items())
        return next(filter(None, attempts), None)


def _origin(tied: Mapping[str, _Tied], column: exp.Column) -> _Origin | None:
    return tied[column.table].origins.get(column.name) if column.table in tied else None


def _output_names(scope: Scope) -> list[str]:
    return scope.expression.named_selects if isinstance(scope.expression, exp.Query) else []


def _layers(query: exp.Expr) -> Iterator[exp.Expr]:
    """A query, the parentheses around it, and the set operations and parentheses that it is made of."""
    around = query.parent
    while isinstance(around, exp.Subquery):
        yield around
        around = around.parent
    yield from query.walk(prune=lambda node: not isinstance(node, exp.SetOperation | exp.Subquery))


def _in_expression(mentions: Sequence[Mention]) -> list[Mention]:
    marked: dict[Mention | None, Mention | None] = {}
    for one in mentions:
        marked[one] = replace(one, parent=marked.get(one.parent, one.parent), is_in_expression=True)
    return [one for one in marked.values() if one]
