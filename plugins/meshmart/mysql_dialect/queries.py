"""Types a user's query against the columns of the tables that it reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from sqlglot import exp

from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion
from meshmart.mysql_dialect.aggregates import Aggregates
from meshmart.mysql_dialect.calls import NotAcceptedError, marked
from meshmart.mysql_dialect.common import common_type, refuse_to_order
from meshmart.mysql_dialect.kept import mark_kept
from meshmart.mysql_dialect.ordering import number_sort_keys, settle_limit, settle_windows, spell_out_windows
from meshmart.mysql_dialect.places import refuse_unsure
from meshmart.mysql_dialect.rendering import refuse_too_long
from meshmart.mysql_dialect.rollups import number_rollup_keys
from meshmart.mysql_dialect.table import ADVICE, type_of
from meshmart.mysql_dialect.types import ALL_PLACES, UNKNOWN, Type

Outputs = list[tuple[str, Type]]
Use = Literal["stored", "shown"]
"""Whether a result goes into a table, or is printed."""
Tree = TypeVar("Tree", bound=exp.Expr)

_CLAUSES = {"with_", "expressions", "from_", "joins", "where", "group", "having", "windows", "order", "limit", "offset"}
_CLAUSES |= {"distinct", "hint", "operation_modifiers"}


class _UnknownColumnError(Exception):
    pass


def typed_query(
    query: Tree, known: Mapping[str, Columns], zone: str, place: str, use: Use, declared: Columns | None = None
) -> Tree:
    """A copy in which every value has its type and every call its form. Refuses what is not in the table."""
    scope, query = _Scope(_tables(known), zone, None), query.copy()
    try:
        outputs = scope.query(query)
        if use == "stored":
            settle_limit(query, len(outputs))
        scope.finish(query, use, outputs, declared or {})
        refuse_too_long(query)
    except (NotAcceptedError, _UnknownColumnError) as error:
        raise DeclarationError(f"{place}: {error}") from None
    for select in query.find_all(exp.Select):
        select.meta.pop("stars", None)
    return query


def prove_part(query: exp.Expr, known: Mapping[str, Columns], zone: str, place: str) -> list[str]:
    """The columns of a query that others read as a table. How its values are rounded is up to those."""
    try:
        names = [name for name, _ in _Scope(_tables(known), zone, None).query(query.copy())]
    except (NotAcceptedError, _UnknownColumnError) as error:
        raise DeclarationError(f"{place}: {error}") from None
    for name in (name for name in names if names.count(name) > 1):
        raise DeclarationError(f"{place}: the column name {name} is used twice. Rename one with `AS name`.")
    return names


def _tables(known: Mapping[str, Columns]) -> dict[str, Outputs]:
    return {name: [(c, Type.of(type)) for c, type in columns.items()] for name, columns in known.items()}


def typed_formula(formula: exp.Expr, columns: Columns, zone: str, place: str, type: ColumnType | None) -> exp.Expr:
    query = exp.select(exp.alias_(formula, "_formula")).from_("fact")
    declared = {"_formula": type} if type else None
    return typed_query(query, {"fact": columns}, zone, place, "stored", declared).expressions[0].this.pop()


def outputs_of(query: exp.Expr) -> Outputs:
    return query.meta["outputs"]


def _branches(query: exp.Expr) -> Iterator[exp.Select]:
    if isinstance(query, exp.Select):
        yield query
    else:
        for part in (query.this, query.args.get("expression")):
            yield from _branches(part) if part else ()


def _is_star(output: exp.Expr) -> bool:
    return isinstance(output, exp.Star | exp.Column) and output.is_star


def _is_join_in_parentheses(source: exp.Expr) -> bool:
    if not isinstance(source, exp.Subquery) or source.alias:
        return False
    first = source.this
    is_derived = isinstance(first, exp.Subquery) and bool(first.alias)
    return is_derived or not isinstance(first, exp.Query) or _is_join_in_parentheses(first)


def _is_materialized(query: exp.Expr) -> bool:
    """Whether MySQL keeps a step's rows in a table, where a quotient loses its hidden digits."""
    select, *others = _branches(query)
    calls = (one for one in select.find_all(exp.AggFunc, exp.Window) if one.parent_select is select)
    return bool(others) or any(map(select.args.get, ("group", "distinct", "limit"))) or any(True for _ in calls)


class _Scope(Aggregates):
    """One SELECT, with what it can name."""

    def __init__(self, tables: Mapping[str, Outputs], zone: str, outer: "_Scope | None") -> None:
        self.tables, self.zone, self.outer = dict(tables), zone, outer
        self.sources: dict[str, Outputs | None] = {}
        self.merged: set[str] = set()
        self.aliases: dict[str, exp.Expr] = {}
        self.clause: str | None = None

    def query(self, query: exp.Expr) -> Outputs:
        scope = _Scope(self.tables, self.zone, self)
        for step in query.ctes if isinstance(query, exp.Query) else ():
            scope._step(step)
        if isinstance(query, exp.Select):
            outputs = scope._select(query)
        elif isinstance(query, exp.SetOperation):
            outputs = scope._combined(query)
        elif isinstance(query, exp.Subquery):
            outputs = scope.query(query.this)
        else:
            raise NotAcceptedError(query.key.upper(), "Write a SELECT.")
        if not isinstance(query, exp.Select):
            scope.sources = {"": outputs}
            scope._order(query)
        if query.parent or query.args.get("order"):
            settle_limit(query, len(outputs))
        query.meta["outputs"] = outputs
        return outputs

    def _step(self, step: exp.CTE) -> None:
        def named(outputs: Outputs) -> Outputs:
            names = step.alias_column_names or [name for name, _ in outputs]
            return [(name.lower(), type) for name, (_, type) in zip(names, outputs, strict=False)]

        is_recursive = step.parent and step.parent.args.get("recursive") and isinstance(step.this, exp.SetOperation)
        if is_recursive:
            self.tables[step.alias.lower()] = named(self.query(next(_branches(step.this)).copy()))
        self.tables[step.alias.lower()] = named(self._derived(step.this))
        if is_recursive:
            # Spark wants the first rows to have the types that the later ones get.
            for output in next(_branches(step.this)).expressions:
                if not _is_star(output) and type_of(value := output.unalias()).kind == "integer":
                    widened = self.expanded("@0 + 0", [value])
                    value.replace(exp.alias_(widened, value.name) if isinstance(output, exp.Column) else widened)

    def _derived(self, query: exp.Expr) -> Outputs:
        outputs = self.query(query)
        if any(type.hidden for _, type in outputs) and _is_materialized(query):
            self.fit_query(query, [replace(type, hidden=0) for _, type in outputs])
            return [(name, replace(type, hidden=0, sure=ALL_PLACES) if type.hidden else type) for name, type in outputs]
        return outputs

    def _combined(self, query: exp.SetOperation) -> Outputs:
        left, right = self.query(query.this), self.query(query.expression)
        if len(left) != len(right):
            return left
        pairs = zip(self._stand_ins(query.this), self._stand_ins(query.expression), strict=True)
        types = [common_type(pair, is_compared=False) for pair in pairs]
        self.fit_query(query, types)
        for select in _branches(query):
            select.meta["outputs"] = [(name, type) for (name, _), type in zip(outputs_of(select), types, strict=False)]
        return [(name, type) for (name, _), type in zip(left, types, strict=True)]

    def _stand_ins(self, query: exp.Expr) -> list[exp.Expr]:
        """A literal stands for itself, since a text may be meant as a date."""
        values = [marked(exp.column("value"), type) for _, type in outputs_of(query)]
        if isinstance(query, exp.Select) and not query.is_star:
            given = (one.unalias() for one in query.expressions)
            return [one if one.is_string else value for one, value in zip(given, values, strict=True)]
        return values

    def _source(self, source: exp.Expr) -> None:
        if _is_join_in_parentheses(source):
            self._source(source.this)
        elif isinstance(source, exp.Subquery | exp.Lateral):
            outputs = self._derived(source.this)
            names = source.alias_column_names or [name for name, _ in outputs]
            self.sources[source.alias.lower()] = [(a.lower(), b) for a, (_, b) in zip(names, outputs, strict=False)]
        elif isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            self.sources[source.alias_or_name.lower()] = None if source.db else self.tables.get(source.name.lower())
        else:
            name = source.this.name if isinstance(source.this, exp.Anonymous) else source.key
            raise NotAcceptedError(f"{name.upper()} in FROM", ADVICE.get(name.upper(), "Read a table or a SELECT."))
        self._joins(source)

    def _joins(self, node: exp.Expr) -> None:
        for join in node.args.get("joins") or ():
            before = {name for outputs in self.sources.values() for name, _ in outputs or ()}
            self._source(join.this)
            self.merged |= {one.name.lower() for one in join.args.get("using") or ()}
            if join.method:
                self.merged |= before & {name for name, _ in [*self.sources.values()][-1] or ()}
            if on := join.args.get("on"):
                self.place(on, "boolean")

    def _select(self, select: exp.Select) -> Outputs:
        self.select = select
        for clause in {name for name, value in select.args.items() if value} - _CLAUSES:
            raise NotAcceptedError(clause.upper(), "It is not part of a SELECT in MySQL, or does more than read.")
        if (source := select.args.get("from_")) and source.this.name.lower() == "dual":
            select.set("from_", None)
        elif source:
            self._source(source.this)
        self._joins(select)
        if where := select.args.get("where"):
            self.place(where.this, "boolean")
        spell_out_windows(select)
        number_sort_keys(select)
        number_rollup_keys(select)
        mark_kept(select)
        outputs = [output for one in list(select.expressions) for output in self._output(one)]
        if select.args.get("distinct"):
            refuse_to_order(*(type for _, type in outputs))
        select.meta["stars"] = {at: self.starred(one) for at, one in enumerate(select.expressions) if _is_star(one)}
        self.aliases = {one.alias.lower(): one.this for one in select.expressions if isinstance(one, exp.Alias)}
        if group := select.args.get("group"):
            for part in (group, *group.find_all(exp.Rollup, exp.Cube)):
                for key in list(part.expressions):
                    if not isinstance(key, exp.Rollup | exp.Cube):
                        self.sort_key(key)
        if having := select.args.get("having"):
            grouped = {one.name for one in group.expressions if isinstance(one, exp.Column)} if group else set()
            aliases, self.clause = self.aliases, "having"
            self.aliases = {name: value for name, value in aliases.items() if name not in grouped}
            self.place(having.this, "boolean")
            self.aliases = aliases
        self._order(select)
        settle_windows(select, self._distinguishing(select))
        return outputs

    def _distinguishing(self, select: exp.Select) -> list[exp.Expr]:
        """Values that tell apart any two rows whose order could show in the result."""
        if group := select.args.get("group"):
            keys = (key for part in (group, *group.find_all(exp.Rollup)) for key in part.expressions)
            return [self._meant(key) for key in keys if not isinstance(key, exp.Rollup | exp.Cube)]
        if any(
            call.parent_select is select and not call.find_ancestor(exp.Window) for call in select.find_all(exp.AggFunc)
        ):
            return []
        shown = [*select.expressions, *filter(None, [select.args.get("order")])]
        columns = (one for part in shown for one in part.find_all(exp.Column) if not one.is_star and self.own_type(one))
        return [*columns, *(column for star in select.meta["stars"].values() for column in star)]

    def _meant(self, key: exp.Expr) -> exp.Expr:
        """GROUP BY may name an output, or give its number."""
        if key.is_int and 0 < int(key.name) <= len(self.select.expressions):
            return self.select.expressions[int(key.name) - 1].unalias()
        return (
            self.aliases.get(key.name.lower(), key) if isinstance(key, exp.Column) and not self.own_type(key) else key
        )

    def _order(self, query: exp.Expr) -> None:
        self.clause = "order"
        if (order := query.args.get("order")) and all(isinstance(key.this, exp.Null) for key in order.expressions):
            order.pop()
        for key in query.args["order"].expressions if query.args.get("order") else ():
            self.sort_key(key.this)

    def _output(self, output: exp.Expr) -> Outputs:
        if not _is_star(output):
            name = output.alias_or_name.lower()
            return [(name, type_of(self.place(output.this if isinstance(output, exp.Alias) else output)))]
        return [(column.name, type_of(column)) for column in self.starred(output)]

    def starred(self, star: exp.Expr) -> list[exp.Expr]:
        table, found = star.text("table").lower(), dict[tuple[str, str], Type]()
        for alias, outputs in self.sources.items():
            for name, type in outputs or () if table in ("", alias) else ():
                found.setdefault(("" if name in self.merged and not table else alias, name), type)
        return [marked(exp.column(name, alias or None, quoted=True), type) for (alias, name), type in found.items()]

    def own_type(self, column: exp.Column) -> Type | None:
        table, name = column.table.lower(), column.name.lower()
        sources = [outputs for alias, outputs in self.sources.items() if table in ("", alias)]
        found = (type for outputs in sources for offered, type in outputs or () if offered == name)
        return next(found, UNKNOWN if None in sources else None)

    def column(self, node: exp.Column) -> exp.Expr:
        own, aliased = self.own_type(node), None if node.table else self.aliases.get(node.name.lower())
        clause = self.clause if not self.is_in_aggregate else None
        is_whole = isinstance(node.parent, exp.Ordered | exp.Group | exp.Rollup)
        if aliased and (not own or clause == "having" or (clause == "order" and is_whole)):
            # Inside an expression, engines differ on whether a name is the output's or the table's.
            is_kept = not self.is_in_aggregate and (is_whole or (not own and clause in ("having", "order")))
            return marked(node if is_kept else exp.paren(aliased), type_of(aliased))
        if aliased and self.clause == "order" and node.name.lower() not in self.merged:
            homes = (alias for alias, one in self.sources.items() if node.name.lower() in dict(one or ()))
            node.set("table", exp.to_identifier(next(homes, None) or None))
        scope: _Scope | None = self
        while scope and not (own := scope.own_type(node)):
            scope = scope.outer
        if not own:
            names = [name for name, _ in self.sources.get(node.table.lower()) or ()] or self._names()
            advice = suggestion(node.name, names) if names else "The SELECT reads no table."
            raise _UnknownColumnError(f"there is no column {node.sql('mysql')}. {advice}")
        return marked(node, own)

    def _names(self) -> list[str]:
        own = list(dict.fromkeys(name for one in self.sources.values() for name, _ in one or ()))
        return own or (self.outer._names() if self.outer else [])

    def subquery(self, query: exp.Expr) -> list[exp.Expr]:
        return [marked(exp.column("value"), type) for _, type in self.query(query)] or [marked(exp.null(), UNKNOWN)]

    def fit_query(self, query: exp.Expr, types: Sequence[Type]) -> None:
        for select in _branches(query):
            given = outputs_of(select)
            changed = [at for at, ((_, old), new) in enumerate(zip(given, types, strict=False)) if _differs(old, new)]
            if changed and select.is_star:
                stars = select.meta["stars"]
                select.set(
                    "expressions", [c.copy() for at, one in enumerate(select.expressions) for c in stars.get(at, [one])]
                )
            for at in changed:
                output, (name, _) = select.expressions[at], given[at]
                value = self.fitted(output.unalias().copy(), types[at])
                if types[at].kind == "decimal" and type_of(value).carried > types[at].carried:
                    value = self.rounded(value, types[at].carried)
                if types[at].may_hide_digits and types[at].kind != "time":
                    value = self.expanded("MESHMART_SHOWN_DIGITS(@0)", [value])
                label = output.alias_or_name if isinstance(output, exp.Alias | exp.Column) else f"value_{at}"
                select.set("expressions", exp.alias_(value, label, quoted=True, copy=False), at)
                given[at] = (name, type_of(value))

    def finish(self, query: exp.Expr, use: Use, outputs: Outputs, declared: Columns) -> None:
        types = [_as_result(type, use, declared.get(name)) for name, type in outputs]
        for (name, _), type in zip(outputs, types, strict=True):
            refuse_unsure(type, declared[name].scale if name in declared else type.scale)
        if isinstance(query, exp.Select) and not query.args.get("distinct") and not query.find(exp.Window):
            for output in query.expressions:
                if not _is_star(output) and output.alias_or_name.lower() not in declared:
                    self.round_as_spelled(output.unalias())
        self.fit_query(query, types)
        query.meta["outputs"] = [(name, type) for (name, _), type in zip(outputs, types, strict=True)]


def _differs(old: Type, new: Type) -> bool:
    if old.kind == "null" or new.kind in ("null", "unknown"):
        return False
    return old.kind != new.kind or new.may_hide_digits or (old.kind == "decimal" and old.carried != new.carried)


def _as_result(type: Type, use: Use, declared: ColumnType | None) -> Type:
    if declared and declared.kind in ("date", "text") and type.kind in ("datetime", "instant"):
        return Type(declared.kind)
    if type.kind in ("time", "json"):
        return Type("text")
    if use == "shown":
        return replace(type, hidden=0)
    return Type("instant", type.scale) if type.kind == "datetime" and not type.is_converted else type
