"""Traces a SELECT's outputs to the columns of its inputs. SQLGlot ties the names and expands the stars."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp
from sqlglot.errors import OptimizeError

from meshmart.project.lineage.model import Link, Links, Node, Role, Trace, used_as
from meshmart.project.steps import table_behind

_WRITTEN = "is_written"
"""Marks what the user wrote, as against what a star or a USING is expanded into."""
_CLAUSES = {"where": Role.FILTER, "having": Role.FILTER, "group": Role.GROUPING, "order": Role.ORDER}
_NOTHING: Links = frozenset()


def trace_query(query: exp.Query, tables: Mapping[str, Iterable[str]]) -> Trace:
    """`tables` has the known columns of each input. Any other name is taken for a column that is not declared."""
    from sqlglot.optimizer.qualify import qualify

    tree = query.copy()
    for node in tree.find_all(exp.Column, exp.Coalesce):
        node.meta[_WRITTEN] = True
    schema: dict[str, object] = {name: dict.fromkeys(columns, "text") for name, columns in tables.items() if columns}
    stored = {name: _stored(name, columns) for name, columns in tables.items()}
    try:
        qualify(tree, schema=schema, dialect="mysql", validate_qualify_columns=False, allow_partial_qualification=True)
    except OptimizeError:
        return _roughly(query, stored)
    scope = _Scope(stored)
    found = _query(tree, scope)
    used = {link.node for link in found.links}
    return replace(found, rows=found.rows | {Link(node, Role.UNUSED) for node in scope.named - used})


def trace_formula(formula: exp.Expr, row: Trace) -> Links:
    return _value(formula, _Scope({}, sources={"": row}))


def _stored(table: str, columns: Iterable[str]) -> Trace:
    copies = {name: frozenset([Link(Node(table_behind(table), name), Role.COPY)]) for name in columns}
    return Trace(copies, frozenset([Link(Node(table_behind(table)), Role.ROWS)]))


def _roughly(query: exp.Query, tables: Mapping[str, Trace]) -> Trace:
    """For a query whose names cannot be tied, and which `check` refuses: each output may use all that it names."""
    names = {column.name for column in query.find_all(exp.Column)}
    named = (links for one in tables.values() for name, links in one.columns.items() if name in names)
    links = used_as(Role.COMPUTED, _NOTHING.union(*named))
    rows = _NOTHING.union(*(one.rows for one in tables.values()))
    return Trace({name: links for name in query.named_selects if name != "*"}, rows)


@dataclass(frozen=True)
class _Scope:
    tables: Mapping[str, Trace]
    """Stored ones and named steps."""
    outer: "_Scope | None" = None
    sources: dict[str, Trace] = field(default_factory=dict)
    outputs: dict[str, Links] = field(default_factory=dict)
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    named: set[Node] = field(default_factory=set)
    """All that the whole query names."""

    def outwards(self) -> Iterator["_Scope"]:
        yield self
        if self.outer:
            yield from self.outer.outwards()

    def of(self, column: exp.Column) -> Links:
        name, alias = column.name, column.table
        if not alias and name in self.outputs:
            return self.outputs[name]
        sources = [[one for own, one in scope.sources.items() if alias in ("", own)] for scope in self.outwards()]
        for near in sources:
            if found := [one.columns[name] for one in near if name in one.columns]:
                return _NOTHING.union(*found)
        read = (link.node for one in next(filter(None, sources), ()) for link in one.rows if link.role == Role.ROWS)
        return frozenset(Link(Node(node.table, name), Role.COMPUTED) for node in read)


def _query(query: exp.Expr, outer: _Scope) -> Trace:
    for cte in query.ctes if isinstance(query, exp.Query) else ():
        outer = replace(outer, tables={**outer.tables, cte.alias: _named_step(cte, outer)})
    if isinstance(query, exp.Select):
        return _select(query, outer)
    if isinstance(query, exp.SetOperation):
        found = _combined(query, _query(query.this, outer), _query(query.expression, outer))
    elif isinstance(query, exp.Subquery):
        found = _query(query.this, outer)
    else:
        links = _value(query, outer)
        return Trace(dict.fromkeys(query.alias_column_names, used_as(Role.COMPUTED, links)), used_as(Role.JOIN, links))
    return replace(found, rows=found.rows | _clause(query, "order", Role.ORDER, replace(outer, outputs=found.columns)))


def _renamed(trace: Trace, names: list[str]) -> Trace:
    return Trace(dict(zip(names, trace.columns.values(), strict=False)), trace.rows) if names else trace


def _named_step(cte: exp.CTE, outer: _Scope) -> Trace:
    """A recursive one is followed until a further round changes nothing."""
    if not (cte.parent and cte.parent.args.get("recursive")):
        return _renamed(_query(cte.this, outer), cte.alias_column_names)
    known = _renamed(_query(next(cte.this.find_all(exp.Select, bfs=False)), outer), cte.alias_column_names)
    while True:
        scope = replace(outer, tables={**outer.tables, cte.alias: known})
        found = _renamed(_query(cte.this, scope), cte.alias_column_names)
        columns = {name: links | known.columns.get(name, _NOTHING) for name, links in found.columns.items()}
        if (found := Trace(columns, found.rows | known.rows)) == known:
            return found
        known = found


def _combined(operation: exp.SetOperation, first: Trace, second: Trace) -> Trace:
    """Columns are paired by place, and named as in the first branch."""
    if not isinstance(operation, exp.Union):
        return Trace(first.columns, first.rows | used_as(Role.FILTER, second.links.union(*first.columns.values())))
    others, columns = iter(second.columns.values()), {}
    for name, ours in first.columns.items():
        theirs = next(others, _NOTHING)
        # Beside a constant, a column is no longer a copy.
        columns[name] = ours | theirs if ours and theirs else used_as(Role.COMPUTED, ours | theirs)
    return _distinct(operation, Trace(columns, first.rows | second.rows))


def _distinct(query: exp.Expr, trace: Trace) -> Trace:
    compared = _NOTHING.union(*trace.columns.values()) if query.args.get("distinct") else _NOTHING
    return Trace(trace.columns, trace.rows | used_as(Role.GROUPING, compared))


def _add_source(node: exp.Expr, scope: _Scope, joins: list[exp.Join]) -> None:
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        scope.sources[node.alias_or_name] = scope.tables.get(node.name, Trace())
    elif isinstance(node, exp.Subquery) and not isinstance(node.unnest(), exp.Select | exp.SetOperation):
        _add_source(node.this, scope, joins)
    else:
        scope.sources[node.alias_or_name] = _renamed(_query(node, scope), node.alias_column_names)
    for join in node.args.get("joins") or ():
        _add_source(join.this, scope, joins)
        joins.append(join)


def _select(select: exp.Select, outer: _Scope) -> Trace:
    windows = {one.name: one for one in select.args.get("windows") or ()}
    scope, joins = _Scope(outer.tables, outer, windows=windows, named=outer.named), list(select.args.get("joins") or ())
    for clause in (*filter(None, [select.args.get("from_")]), *joins):
        _add_source(clause.this, scope, joins)
    columns: dict[str, Links] = {}
    for output in select.selects:
        if output.is_star:
            # One that SQLGlot has left, since a source's columns are not known.
            for alias, source in scope.sources.items():
                columns |= source.columns if output.text("table") in ("", alias) else {}
            continue
        name = output.alias_or_name
        # A report may have two columns of one name, and a UNION pairs them by place.
        columns[f"{name} ({len(columns) + 1})" if name in columns else name] = _value(output.unalias(), scope)
    rows = _NOTHING.union(*(one.rows for one in scope.sources.values()))
    rows = rows.union(*(_clause(join, "on", Role.JOIN, scope) for join in joins))
    scope.outputs.update(columns)
    rows = rows.union(*(_clause(select, name, role, scope) for name, role in _CLAUSES.items()))
    return _distinct(select, Trace(columns, rows))


def _clause(node: exp.Expr, name: str, role: Role, scope: _Scope) -> Links:
    return used_as(role, _value(clause, scope)) if (clause := node.args.get(name)) else _NOTHING


def _value(node: exp.Expr, scope: _Scope) -> Links:
    if isinstance(node, exp.Column):
        links = _NOTHING if node.is_star else scope.of(node)
        scope.named.update(link.node for link in links if node.meta.get(_WRITTEN) and link.node.column)
        return links
    if isinstance(node, exp.Paren):
        return _value(node.this, scope)
    if isinstance(node, exp.Query):
        return _subquery(node, scope)
    if isinstance(node, exp.Window):
        return _value(node.this, scope) | used_as(Role.WINDOW, _arranging(node, scope))
    if isinstance(node, exp.Coalesce) and not node.meta.get(_WRITTEN) and not _keeps_right_rows(node):
        # A column of USING is the left table's.
        return _value(node.this, scope)
    if isinstance(node, exp.Order) and node.this:
        return _value(node.this, scope).union(*(used_as(Role.ORDER, _value(one, scope)) for one in node.expressions))
    links = _NOTHING.union(*(_value(part, scope) for part in node.iter_expressions()))
    if isinstance(node, exp.AggFunc) and not links:
        return frozenset(link for one in scope.sources.values() for link in one.rows if link.role == Role.ROWS)
    return used_as(Role.AGGREGATED if isinstance(node, exp.AggFunc) else Role.COMPUTED, links)


def _keeps_right_rows(node: exp.Expr) -> bool:
    joins = node.parent_select.args.get("joins") if node.parent_select else None
    return any(join.side in ("RIGHT", "FULL") for join in joins or ())


def _subquery(query: exp.Query, scope: _Scope) -> Links:
    """Its conditions decide this one value. EXISTS reads none of its outputs."""
    found = _query(query, scope)
    return found.rows if isinstance(query.parent, exp.Exists) else used_as(Role.COMPUTED, found.links)


def _arranging(window: exp.Expr, scope: _Scope) -> Links:
    """A window's partitions and order, with those of the named window that it builds on."""
    own = _NOTHING.union(*(_value(part, scope) for part in window.iter_expressions() if part is not window.this))
    if base := scope.windows.get(window.alias):
        return own | _arranging(base, replace(scope, windows={k: v for k, v in scope.windows.items() if v is not base}))
    return own
