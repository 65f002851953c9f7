"""A user's SELECT: which tables it reads, and where its columns come from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property, lru_cache
from pathlib import Path

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from meshmart.core.column_types import Columns
from meshmart.core.errors import DeclarationError
from meshmart.core.statements import tables_in
from meshmart.mysql_dialect.parsing import parse
from meshmart.mysql_dialect.queries import Use, prove_part, typed_query
from meshmart.mysql_dialect.spelling import WITHOUT_PARENTHESES
from meshmart.project.documents import read_text
from meshmart.project.increments import Merge, may_be_padded, merges_of
from meshmart.project.totals import Total, total_of

_UNREPEATABLE = {
    *("NOW", "SYSDATE", "CURDATE", "CURTIME", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"),
    *("LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP", "RAND", "UUID", "UUID_SHORT"),
}


def parse_mysql(text: str, place: str) -> exp.Expr:
    try:
        statements = parse(text)
    except sqlglot.ParseError as error:
        where = error.errors[0] if error.errors else {}
        raise DeclarationError(
            f"{place}, line {where.get('line', 1)}: not valid SQL near '{where.get('highlight', '')}'."
        ) from None
    except sqlglot.TokenError:
        raise DeclarationError(f"{place}: not valid SQL. Look for a quote or a comment that is not closed.") from None
    if len(statements) != 1:
        raise DeclarationError(f"{place}: expected one statement, found {len(statements)}.")
    return statements[0]


def parse_repeatable(text: str, place: str) -> exp.Expr:
    """SQL whose result goes into a table, and so must be the same whenever it runs."""
    tree = parse_mysql(text, place)
    for call in tree.find_all(exp.Func):
        name = call.name.upper() if isinstance(call, exp.Anonymous) else WITHOUT_PARENTHESES.get(type(call))
        if name in _UNREPEATABLE or (name == "UNIX_TIMESTAMP" and not call.expressions):
            raise DeclarationError(
                f"{place}: {call.sql('mysql')} gives other rows on a rerun. Use a column, or move it into a report."
            )
    return tree


def lower_names(tree: exp.Expr) -> exp.Expr:
    for name in tree.find_all(exp.Identifier):
        name.set("this", name.name.lower())
    return tree


@dataclass(frozen=True)
class Origin:
    """An output column that is a function of one input column, and whose rows depend on no other value of it."""

    table: str
    column: str
    formula: exp.Expr
    is_row_wise: bool

    @property
    def is_copy(self) -> bool:
        return isinstance(self.formula, exp.Column)


@dataclass(frozen=True)
class Select:
    file: str
    tree: exp.Query
    """What runs, once it is `typed`: its joins on keys compare them as the source does."""
    original: exp.Query | None = None
    is_regrouped: bool = False
    """Whether it groups by such a key, so that a group may change its spelling."""
    views: Mapping[str, "Select"] = field(default_factory=dict, compare=False, repr=False)
    """Those that are expanded in it, also through other views. Each comes after those that it reads."""
    unexpanded: "Select | None" = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, file: str, tree: exp.Expr) -> "Select":
        if not isinstance(tree, exp.Query):
            raise DeclarationError(f"{file}: expected a SELECT.")
        lower_names(tree)
        return cls(file, tree)

    @property
    def written(self) -> exp.Query:
        return self.original or self.tree

    @cached_property
    def as_written(self) -> "Select":
        return replace(self, tree=self.written, original=None, is_regrouped=False)

    @property
    def own(self) -> "Select":
        """As its file has it, so that its inputs name views, and not the tables behind them."""
        return self.unexpanded or self

    def require_names(self) -> None:
        for output in self.written.selects:
            if not output.is_star and not isinstance(output, exp.Alias | exp.Column):
                raise DeclarationError(f"{self.file}: {output.sql('mysql')} has no name. Add `AS name`.")

    @cached_property
    def inputs(self) -> list[str]:
        """The stored tables and `_current` views that it reads, also through views, once for each mention."""
        return [table.name for table in tables_in(self.written)]

    @cached_property
    def _typed(self) -> dict[str, "Select"]:
        return {}

    def typed(self, known: Mapping[str, Columns], zone: str, use: Use, declared: Columns | None = None) -> "Select":
        """Ready for an engine. The last result is kept, since each round of a live loop asks."""
        if (found := self._typed.get(key := repr((known, zone, use, declared)))) is None:
            self._typed.clear()
            # In its reader, a view's unknown column could be taken for one of the reader's.
            for view in self.views.values():
                prove_part(view.written, known, zone, view.file)
            tree = typed_query(self.tree, known, zone, self.file, use, declared)
            found = self._typed[key] = replace(self, tree=tree, original=self.written)
        return found

    def bound(self, values: Mapping[str, object]) -> "Select":
        """With these values in the places of its parameters."""

        def filled(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Placeholder):
                return node
            if isinstance(value := values[node.name.lower()], date):
                return exp.cast(exp.Literal.string(value), "datetime" if isinstance(value, datetime) else "date")
            return exp.convert(value)

        tree = self.tree.transform(filled)
        assert isinstance(tree, exp.Query)
        return replace(self, tree=tree, original=self.written)

    def reading(self, substitutes: Mapping[str, str]) -> exp.Query:
        """The same query over other rows: each substitute is a statement of meshmart's own."""
        tree = self.tree.copy()
        for table in tables_in(tree):
            if table.name in substitutes:
                rows = sqlglot.parse_one(substitutes[table.name], "duckdb")
                assert isinstance(rows, exp.Query)
                derived = rows.subquery(exp.to_identifier(table.alias_or_name, quoted=True))
                # In parentheses, the first table holds the joins.
                derived.set("joins", table.args.get("joins"))
                table.replace(derived)
        return tree

    def origins(self, known: Mapping[str, Columns]) -> dict[str, Origin]:
        root, names = self._qualified(known)
        return {name: origin for name in names if root and (origin := _trace(root, name, root))}

    def totals(self, known: Mapping[str, Columns]) -> dict[str, Total]:
        root, names = self._qualified(known)
        return {name: total for name in names if root and (total := total_of(root, name)) and total.is_summed}

    def merges(self, known: Mapping[str, Columns], table: str) -> dict[str, Merge] | None:
        root, _ = self._qualified(known)
        return merges_of(root, table) if root and not self.is_regrouped else None

    def scope(self, known: Mapping[str, Columns]) -> Scope | None:
        """With every column tied to its source, if that can be done."""
        return self._qualified(known)[0]

    def _qualified(self, known: Mapping[str, Columns]) -> tuple[Scope | None, list[str]]:
        return _qualify(self.written, tuple((name, tuple(known[name])) for name in self.inputs))


def read_select(root: Path, relative: str, declared_in: str) -> Select:
    """A table's or a view's, from include/sql."""
    file = f"include/sql/{relative}"
    if not (root / file).is_file():
        raise DeclarationError(f"{declared_in}: its SELECT, {file}, does not exist.")
    return Select.of(file, parse_repeatable(read_text(root, file), file))


@lru_cache(maxsize=256)
def _qualify(tree: exp.Query, inputs: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[Scope | None, list[str]]:
    from sqlglot.optimizer.qualify import qualify

    # Of a join in parentheses, a scope does not say which rows it pads or repeats.
    if not all(isinstance(join.parent, exp.Select) for join in tree.find_all(exp.Join)):
        return None, []
    schema: dict[str, object] = {name: dict.fromkeys(columns, "text") for name, columns in inputs}
    try:
        root = build_scope(qualify(tree.copy(), schema=schema, dialect="mysql"))
    except sqlglot.errors.OptimizeError:
        return None, []
    assert root is not None and isinstance(root.expression, exp.Query)
    return root, root.expression.named_selects


def _trace(scope: Scope, name: str, root: Scope) -> Origin | None:
    select = scope.expression
    if not isinstance(select, exp.Select) or select.args.get("limit"):
        return None
    formula = next(output for output in select.selects if output.alias_or_name == name).unalias()
    used = set(formula.find_all(exp.Column))
    if len(used) != 1 or formula.find(exp.AggFunc, exp.Window, exp.Query):
        return None
    column = used.pop()
    if column.table not in scope.selected_sources or may_be_padded(select, column.table):
        return None
    groupings = groupings_of(select)
    if any(formula not in grouping and column not in grouping for grouping in groupings):
        return None
    node, source = scope.selected_sources[column.table]
    if isinstance(node, exp.Table) and sum(t.name == node.name for t in root.expression.find_all(exp.Table)) > 1:
        return None
    if isinstance(source, Scope):
        inner = _trace(source, column.name, root)
    else:
        inner = Origin(source.name, column.name, exp.column(column.name, quoted=True), is_row_wise=True)
    if inner is None:
        return None
    composed = formula.transform(lambda part: inner.formula.copy() if isinstance(part, exp.Column) else part)
    return Origin(inner.table, inner.column, composed, inner.is_row_wise and not groupings)


def groupings_of(select: exp.Select) -> list[list[exp.Expr]]:
    """For each way in which the SELECT combines rows, the expressions that keep rows apart."""
    calls = [call for call in select.find_all(exp.Window, exp.AggFunc) if call.parent_select is select]
    groupings = [list(call.args.get("partition_by") or []) for call in calls if isinstance(call, exp.Window)]
    if group := select.args.get("group"):
        groupings.append([] if group.find(exp.Rollup, exp.Cube, exp.GroupingSets) else list(group.expressions))
    elif any(isinstance(call, exp.AggFunc) and not isinstance(call.parent, exp.Window) for call in calls):
        groupings.append([])
    return groupings
