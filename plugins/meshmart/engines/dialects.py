"""Translations that SQLGlot leaves undone."""

from functools import lru_cache

import sqlglot
from sqlglot import exp

from meshmart.core.statements import Sql
from meshmart.engines.trying import is_fails, spell_out
from meshmart.mysql_dialect.rendering import guard, render
from meshmart.mysql_dialect.table import form_of


def to_duckdb(query: Sql | exp.Expr) -> Sql:
    if isinstance(query, str):
        return query
    tree = exp.Paren(this=query.copy())
    for node in list(tree.walk()):
        if isinstance(node, exp.Group) and any(not rollup.expressions for rollup in node.args.get("rollup") or ()):
            node.set("rollup", [exp.Rollup(expressions=node.expressions)])
            node.set("expressions", [])
        elif is_fails(node):
            node.replace(_fails_in_duckdb(node))
    for attempt in tree.find_all(exp.Try):
        for node in attempt.walk():
            guard(node)
    render(tree, "duckdb")
    return Sql(tree.this.sql("duckdb", identify=True, comments=False))


def _fails_in_duckdb(test: exp.Expr) -> exp.Expr:
    """A hash is never NULL, unless its value fails. Some forms give NULL instead of failing."""
    hashed = exp.Try(this=exp.Anonymous(this="hash", expressions=[test.expressions[0].copy()]))
    is_error = exp.Is(this=hashed, expression=exp.null())
    if not any(map(_fails_as_null, test.walk())):
        return exp.paren(is_error)
    spell_out(is_null := exp.paren(test), guard, _fails_as_null)
    return exp.paren(exp.or_(is_error, exp.Coalesce(this=exp.Try(this=is_null), expressions=[exp.false()])))


def _fails_as_null(node: exp.Expr) -> bool:
    form = form_of(node)
    return bool(form and form.can_fail and not form.only_overflows)


def to_mysql(query: Sql | exp.Expr, server: str = "mysql") -> str:
    """The server is mysql or mariadb."""
    return _own_to_mysql(query) if isinstance(query, str) else _generate_mysql(query.copy(), server)


@lru_cache(maxsize=256)
def _own_to_mysql(statement: str) -> str:
    return _generate_mysql(sqlglot.parse_one(statement, "duckdb"), "mysql")


def _keep_sorts_apart(tree: exp.Expr) -> None:
    """MariaDB sorts once for two windows that each fit a third, such as OVER (), and gives wrong values for one."""
    for select in tree.find_all(exp.Select):
        sorts: dict[object, list[exp.Window]] = {}
        for window in (one for one in select.find_all(exp.Window) if one.parent_select is select):
            sort = (tuple(window.args.get("partition_by") or ()), window.args.get("order"))
            sorts.setdefault(sort, []).append(window)
        if len(sorts) > 2 and not select.args.get("windows"):
            for number, windows in enumerate(list(sorts.values())):
                for window in windows:
                    keys = window.args.get("partition_by") or ()
                    # Never true, but not a constant, which it would leave out.
                    window.set("partition_by", [sqlglot.parse_one(f"RAND({number}) < 0", "mysql"), *keys])


def _generate_mysql(tree: exp.Expr, server: str) -> str:
    spell_out(tree, guard, _fails_as_null)
    # MySQL's DATETIME without a precision would drop the microseconds.
    for cast in tree.find_all(exp.Cast):
        if cast.to.is_type("timestampntz"):
            cast.set("to", exp.DataType.build("DATETIME(6)", dialect="mysql"))
    if server == "mariadb":
        _keep_sorts_apart(tree)
    render(tree, server)
    return tree.sql("mysql", identify=True, comments=False, copy=False)
