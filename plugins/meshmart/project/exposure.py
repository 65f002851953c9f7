"""Follows personal and undeclared columns through a SELECT. What it cannot follow counts as the worst that it reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from sqlglot import exp


class Exposure(IntEnum):
    """What showing a column could give away. Only a clear one is shown."""

    CLEAR = 0
    UNDECLARED = 1
    ARRANGED = 2
    """Computed in a window that a personal column orders or partitions."""
    PERSONAL = 3


Output = tuple[str, Exposure]
"""The name is empty where the engine chooses it."""


def _worst(found: Iterable[Exposure | None]) -> Exposure:
    return max(filter(None, found), default=Exposure.CLEAR)


@dataclass(frozen=True)
class Relation:
    """The columns of a table or a query."""

    leading: tuple[Output, ...] = ()
    """Those whose places are known."""
    others: tuple[Output, ...] = ()
    rest: Exposure | None = None
    """Of the columns whose names are not known, if there can be any."""

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (*self.leading, *self.others)

    @property
    def worst(self) -> Exposure:
        return self.from_place(0)

    @property
    def personal(self) -> set[str]:
        return {name for name, exposure in self.outputs if exposure > Exposure.UNDECLARED}

    def has(self, name: str) -> bool:
        return any(name == own for own, _ in self.outputs)

    def of(self, name: str) -> Exposure:
        if self.has(name):
            return _worst(exposure for own, exposure in self.outputs if own == name)
        if self.rest is None and not self.has(""):
            return max(self.worst, Exposure.UNDECLARED)
        return _worst([self.rest, *(exposure for own, exposure in self.outputs if not own)])

    def at(self, place: int) -> Exposure:
        return self.leading[place][1] if place < len(self.leading) else self.from_place(place)

    def from_place(self, place: int) -> Exposure:
        return _worst([self.rest, *(exposure for _, exposure in (*self.leading[place:], *self.others))])

    def hides(self, name: str) -> bool:
        return self.of(name.lower()) > Exposure.CLEAR

    def hidden_places(self, names: Sequence[str]) -> set[int]:
        """In a result with these headings. A table that waits to be built again may have its columns elsewhere."""
        placed = {at for at, (own, _) in enumerate(self.leading[: len(names)]) if own in ("", names[at].lower())}
        by_place = {at for at, (_, exposure) in enumerate(self.leading[: len(names)]) if exposure}
        return by_place | {at for at, name in enumerate(names) if at not in placed and self.hides(name)}

    def beside(self, other: "Relation") -> "Relation":
        if not self.others and self.rest is None:
            return replace(other, leading=self.leading + other.leading)
        rest = None if self.rest is None and other.rest is None else _worst([self.rest, other.rest])
        return Relation(self.leading, self.others + other.outputs, rest)

    def above(self, other: "Relation") -> "Relation":
        """A UNION pairs columns by place, and names them as its first branch does."""
        later = other.from_place(len(self.leading))
        return Relation(
            tuple((name, max(exposure, other.at(at))) for at, (name, exposure) in enumerate(self.leading)),
            tuple((name, max(exposure, later)) for name, exposure in self.others),
            None if self.rest is None else max(self.rest, later),
        )

    def renamed(self, names: Sequence[str]) -> "Relation":
        leading = tuple((name, self.at(at)) for at, name in enumerate(names))
        return replace(self, leading=leading + self.leading[len(names) :])

    def unordered(self) -> "Relation":
        return Relation((), self.outputs, self.rest)


@dataclass(frozen=True)
class _Scope:
    tables: Mapping[str, Relation]
    outer: "_Scope | None" = None
    sources: list[tuple[str, Relation]] = field(default_factory=list)
    aliases: dict[str, Exposure] = field(default_factory=dict)
    windows: Sequence[exp.Expr] = ()

    def outwards(self) -> Iterator["_Scope"]:
        yield self
        if self.outer:
            yield from self.outer.outwards()

    def named(self, alias: str) -> list[Relation]:
        return [relation for name, relation in self.sources if alias in ("", name)]

    def of(self, column: exp.Column) -> Exposure:
        name, passed = column.name, list[Relation]()
        for scope in self.outwards():
            sources = scope.named(column.table)
            found = [one.of(name) for one in sources if one.has(name)]
            if not column.table and name in scope.aliases:
                found.append(scope.aliases[name])
            if found:
                # A source whose names are not known may have one by this name too.
                return _worst([*found, *(one.rest for one in passed + sources if one.rest != Exposure.UNDECLARED)])
            passed += sources
            if sources and column.table:
                break
        # DuckDB takes a table's name for its whole row.
        rows = [one.worst for scope in self.outwards() for one in scope.named(name)]
        return _worst([*rows, *(one.of(name) for one in passed)]) if passed else Exposure.CLEAR


def relation_of(query: exp.Expr, tables: Mapping[str, Relation]) -> Relation:
    """`tables` has each table and view that the query reads."""
    return _query(query, _Scope(tables))


def exposure_of(formula: exp.Expr, row: Relation, tables: Mapping[str, Relation]) -> Exposure:
    return _touched(formula, _Scope(tables, sources=[("", row)]))


def _query(query: exp.Expr, outer: _Scope, is_value: bool = False) -> Relation:
    """A query that `is_value` in an expression touches all that it names, also in its conditions."""
    for cte in query.ctes if isinstance(query, exp.Query) else ():
        outer = replace(outer, tables={**outer.tables, cte.alias: _named_step(cte, outer)})
    if isinstance(query, exp.Subquery):
        return _query(query.this, outer, is_value)
    if isinstance(query, exp.SetOperation):
        first, second = _query(query.this, outer, is_value), _query(query.expression, outer, is_value)
        return first.above(second.unordered() if query.args.get("by_name") else second)
    if isinstance(query, exp.Select):
        return _select(query, outer, is_value)
    return Relation(rest=_touched(query, outer))


def _named_step(cte: exp.CTE, outer: _Scope) -> Relation:
    """A recursive one is followed until a further round changes nothing."""
    if not (cte.parent and cte.parent.args.get("recursive")):
        return _query(cte.this, outer).renamed(cte.alias_column_names)
    known = Relation(rest=outer.tables.get(cte.alias, Relation()).worst)
    while True:
        scope = replace(outer, tables={**outer.tables, cte.alias: known})
        found = _query(cte.this, scope).renamed(cte.alias_column_names).above(known)
        if found == known or len(found.outputs) > len(known.outputs) > 0:
            return found
        known = found


def _add_source(node: exp.Expr, scope: _Scope) -> None:
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        relation = scope.tables.get(node.name, Relation(rest=Exposure.PERSONAL if node.name != "dual" else None))
    elif isinstance(node, exp.Subquery) and not isinstance(node.this, exp.Select | exp.SetOperation) and not node.alias:
        _add_source(node.this, scope)
        relation = Relation()
    elif isinstance(node, exp.Subquery):
        relation = _query(node.this, scope)
    else:
        relation = Relation(rest=_touched(node, scope))
    if node.args.get("pivots"):
        relation = Relation(rest=relation.worst)
    scope.sources.append((node.alias_or_name, relation.renamed(node.alias_column_names)))
    for join in node.args.get("joins") or ():
        _add_source(join.this, scope)


def _select(select: exp.Select, outer: _Scope, is_value: bool) -> Relation:
    scope = _Scope(outer.tables, outer, windows=select.args.get("windows") or ())
    for clause in select.iter_expressions():
        if isinstance(clause, exp.From):
            _add_source(clause.this, scope)
    for join in select.args.get("joins") or ():
        _add_source(join.this, scope)
    for lateral in select.args.get("laterals") or ():
        _add_source(lateral, scope)
    relation = Relation()
    for output in select.selects:
        if isinstance(output, exp.Star | exp.Column) and output.is_star:
            relation = relation.beside(_starred(output, select, scope))
            continue
        exposure = _touched(output, scope)
        relation = relation.beside(
            Relation(((output.name if isinstance(output, exp.Column) else output.alias, exposure),))
        )
        if output.alias:
            scope.aliases[output.alias] = exposure
    if not is_value or all(_only_counts(output.unalias()) for output in select.selects):
        return relation
    clauses = [part.args.get("on") if isinstance(part, exp.Join) else part for part in select.iter_expressions()]
    conditions = (one for one in clauses if one is not None and one.arg_key not in ("expressions", "from_", "with_"))
    found = [_touched(one, scope) for one in conditions]
    # EXISTS reads no column of its SELECT *.
    return Relation(
        rest=_worst(found if select.is_star and isinstance(select.parent, exp.Exists) else [*found, relation.worst])
    )


def _starred(output: exp.Expr, select: exp.Select, scope: _Scope) -> Relation:
    relation, star = Relation(), output.this if isinstance(output, exp.Column) else output
    for source in scope.named(output.table if isinstance(output, exp.Column) else ""):
        relation = relation.beside(source)
    if any(star.args.values()):
        return Relation(rest=max(relation.worst, _worst(_touched(one, scope) for one in star.iter_expressions())))
    # USING and NATURAL move their columns to the front.
    is_reordered = any(join.args.get("using") or join.method for join in select.find_all(exp.Join))
    return relation.unordered() if is_reordered and star is output else relation


def _only_counts(node: exp.Expr) -> bool:
    return isinstance(node.this if isinstance(node, exp.Window) else node, exp.Count)


def _touched(node: exp.Expr, scope: _Scope) -> Exposure:
    found = []
    ends = (exp.Count, exp.Window, exp.Column, exp.Select, exp.SetOperation)
    for part in node.walk(prune=lambda one: isinstance(one, ends)):
        if _only_counts(part):
            continue
        if isinstance(part, exp.Select | exp.SetOperation):
            found.append(_query(part, scope, is_value=True).worst)
        elif isinstance(part, exp.Window):
            found += [_touched(part.this, scope), min(_arranging(part, scope), Exposure.ARRANGED)]
        elif isinstance(part, exp.Star | exp.Column) and part.is_star:
            found += [one.worst for one in scope.named(part.text("table"))]
        elif isinstance(part, exp.Column):
            found.append(scope.of(part))
        elif isinstance(part, exp.Table) and part.name in scope.tables:
            found.append(scope.tables[part.name].worst)
    return _worst(found)


def _arranging(window: exp.Expr, scope: _Scope) -> Exposure:
    """Of a window's partitions and order, with those of the named window that it builds on."""
    own = (_touched(part, scope) for part in window.iter_expressions() if part is not window.this)
    further = replace(scope, windows=[one for one in scope.windows if one.name != window.alias])
    return _worst([*own, *(_arranging(one, further) for one in scope.windows if one.name == window.alias)])
