"""Translations that SQLGlot leaves undone."""

from functools import lru_cache

import sqlglot
from sqlglot import exp

from meshmart.engines.trying import is_fails, spell_out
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
        elif is_fails(node):
            # A hash is never NULL, unless its value fails.
            hashed = exp.Try(this=exp.Anonymous(this="hash", expressions=node.expressions))
            node.replace(exp.paren(exp.Is(this=hashed, expression=exp.null())))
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


def _fails_in_mysql(node: exp.Expr) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.NUMERIC_TYPES, *exp.DataType.TEMPORAL_TYPES)
    return isinstance(node, exp.StrToDate | exp.StrToTime | exp.TsOrDsToDate | exp.DateAdd | exp.DateSub) and not any(
        part.find(exp.Column) for part in node.iter_expressions() if part is not node.this
    )


def _lenient_in_mysql(node: exp.Expr) -> exp.Expr:
    """Whole numbers are computed as decimals, which have room. A cast would give the nearest value that fits, or 0."""
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        if not any(isinstance(part, exp.Interval) for part in node.iter_expressions()):
            node.set("this", exp.paren(exp.cast(exp.Literal.number(1), "decimal(1,0)") * exp.paren(node.this)))
    elif isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES):
        form = sqlglot.parse_one(f"CASE WHEN {_castable(node.to)} THEN y END", "mysql")
        given = {"x": node.this, "y": node}
        return form.transform(lambda part: exp.paren(given[part.name]) if isinstance(part, exp.Column) else part)
    return node


def _castable(type: exp.DataType) -> str:
    """Numbers and times have the character set binary."""
    is_whole = type.is_type(*exp.DataType.INTEGER_TYPES)
    digits = "[0-9]+([.]0*)?" if is_whole else "([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
    is_number = f"(CHARSET(x) = 'binary' OR REGEXP_INSTR(x, '^ *[-+]?{digits} *$') > 0)"
    exact = "CAST(x AS DECIMAL(65,25))"
    if is_whole:
        low, high = (0, 2**64 - 1) if type.is_type("ubigint") else (-(2**63), 2**63 - 1)
        return f"{is_number} AND ROUND({exact}) BETWEEN {low} AND {high}"
    if type.is_type("decimal"):
        size, scale = [*(int(one.name) for one in type.expressions), 0][:2] if type.expressions else (10, 0)
        return f"{is_number} AND ABS(ROUND({exact}, {scale})) < {10 ** (size - scale)}"
    return is_number


def _generate_mysql(tree: exp.Expr) -> str:
    spell_out(tree, _lenient_in_mysql, _fails_in_mysql)
    # MySQL's DATETIME without a precision would drop the microseconds.
    for cast in tree.find_all(exp.Cast):
        if cast.to.is_type("timestampntz"):
            cast.set("to", exp.DataType.build("DATETIME(6)", dialect="mysql"))
    return tree.sql("mysql", identify=True, comments=False, copy=False)
