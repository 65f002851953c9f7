"""Translations that SQLGlot leaves undone."""

from functools import lru_cache

import sqlglot
from sqlglot import exp

from meshmart.statements import Sql

# MySQL functions that would reach DuckDB unchanged, or with another meaning. `x` and `y` are the arguments.
_DUCKDB_FORMS = {
    "WEEKDAY": "(ISODOW(x) - 1)",
    "DAY_OF_WEEK": "(DAYOFWEEK(x) + 1)",
    "MAKEDATE": "CAST(MAKE_DATE(x, 1, 1) + CAST(y - 1 AS INTEGER) AS DATE)",
    "TIME_TO_SEC": "(HOUR(x) * 3600 + MINUTE(x) * 60 + SECOND(x))",
}


def to_duckdb(query: Sql | exp.Expr) -> Sql:
    if isinstance(query, str):
        return query
    tree = exp.Paren(this=query.copy())
    # Innermost first, so that a rewritten call has its arguments rewritten too.
    for node in reversed(list(tree.walk())):
        if isinstance(node, exp.Group) and any(not rollup.expressions for rollup in node.args.get("rollup") or ()):
            node.set("rollup", [exp.Rollup(expressions=node.expressions)])
            node.set("expressions", [])
        elif isinstance(node, exp.Func):
            _rewrite_call(node)
    return Sql(tree.this.sql("duckdb", identify=True, comments=False))


def _rewrite_call(call: exp.Func) -> None:
    is_anonymous = isinstance(call, exp.Anonymous)
    if form := _DUCKDB_FORMS.get(call.name.upper() if is_anonymous else call.sql_name()):
        arguments = dict(zip("xy", call.expressions if is_anonymous else [call.this], strict=False))
        rewritten = sqlglot.parse_one(form, "duckdb")
        for column in list(rewritten.find_all(exp.Column)):
            column.replace(exp.paren(arguments.get(column.name, exp.null())))
        call.replace(rewritten)


def to_mysql(query: Sql | exp.Expr) -> str:
    return _own_to_mysql(query) if isinstance(query, str) else _generate_mysql(query.copy())


@lru_cache(maxsize=256)
def _own_to_mysql(statement: str) -> str:
    return _generate_mysql(sqlglot.parse_one(statement, "duckdb"))


def _generate_mysql(tree: exp.Expr) -> str:
    # MySQL's DATETIME without a precision would drop the microseconds.
    for cast in tree.find_all(exp.Cast):
        if cast.to.is_type("timestampntz"):
            cast.set("to", exp.DataType.build("DATETIME(6)", dialect="mysql"))
    return tree.sql("mysql", identify=True, comments=False, copy=False)
