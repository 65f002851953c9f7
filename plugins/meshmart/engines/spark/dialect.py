"""Turns a query, meshmart's own or a user's, into Spark SQL that means the same."""

from functools import cache

import sqlglot
from sqlglot import exp

from meshmart.core.column_types import Columns, ColumnType
from meshmart.engines.trying import spell_out
from meshmart.mysql_dialect.rendering import guard, render
from meshmart.mysql_dialect.table import can_fail

# Functions that would reach Spark unchanged, or with another meaning. `x` and `y` are the arguments.
_FORMS = {
    "DAYNAME": "date_format(x, 'EEEE')",
    "EPOCH_US": "unix_micros(x)",
    "ISFINITE": "(abs(x) < CAST('inf' AS DOUBLE))",
    # Letter by letter, as in DuckDB, so that a key which Spark folds finds one that the loader folded.
    "LOWER": "lower(replace(replace(x, '\u03a3', '\u03c3'), '\u0130', 'i'))",
    "MAKEDATE": "(make_date(x, 1, 1) + CAST(y - 1 AS INT))",
    "REGEXP_FULL_MATCH": r"(x RLIKE '^(?:' || y || ')\\z')",
    "REGEXP_SPLIT_TO_ARRAY": "split(x, y)",
    "STRLEN": "octet_length(x)",
    "TIME_TO_SEC": "(hour(x) * 3600 + minute(x) * 60 + second(x))",
}
# Of a wall-clock time that happens twice, Java takes the first instant and the other engines the second.
_INSTANT = """CASE WHEN from_utc_timestamp(to_utc_timestamp(x + INTERVAL 3 HOURS, y) - INTERVAL 3 HOURS, y) = x
                   THEN to_utc_timestamp(x + INTERVAL 3 HOURS, y) - INTERVAL 3 HOURS ELSE to_utc_timestamp(x, y) END"""
_TYPES = {"text": "STRING", "integer": "BIGINT"}
_TRIED: dict[type, str] = {exp.Add: "try_add", exp.Sub: "try_subtract", exp.Mul: "try_multiply"}


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("spark")


def text(value: str) -> str:
    return exp.Literal.string(value).sql("spark")


def type_of(column: ColumnType) -> str:
    return _TYPES.get(column.kind, str(column).upper())


def schema_of(columns: Columns) -> str:
    return ", ".join(f"{quoted(name)} {type_of(column)}" for name, column in columns.items())


def to_spark(tree: exp.Expr) -> str:
    """Changes the tree."""
    root = exp.Paren(this=tree)
    spell_out(root, _lenient, _can_fail)
    # Innermost first, so that a rewritten call has its arguments rewritten too.
    for node in reversed(list(tree.walk())):
        if (rewritten := _rewritten(node)) is not None:
            node.replace(rewritten)
    render(root, "spark")
    return root.this.sql("spark", identify=True, comments=False, copy=False)


@cache
def _parsed(form: str) -> exp.Expr:
    return sqlglot.parse_one(form, "spark")


def _filled(form: str, *arguments: exp.Expr) -> exp.Expr:
    given = dict(zip("xy", arguments, strict=False))
    return _parsed(form).transform(lambda part: exp.paren(given[part.name]) if isinstance(part, exp.Column) else part)


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _can_fail(node: exp.Expr) -> bool:
    return can_fail(node) or type(node) in (*_TRIED, exp.Div, exp.Neg, exp.Cast, exp.TsOrDsToDate)


def _lenient(node: exp.Expr) -> exp.Expr:
    if name := _TRIED.get(type(node)):
        return _call(name, node.this, node.expression)
    if isinstance(node, exp.Neg):
        return _call("try_subtract", exp.Literal.number(0), node.this)
    if isinstance(node, exp.TsOrDsToDate):
        return exp.TryCast(this=node.this, to=exp.DataType.build("date"), safe=True)
    return exp.TryCast(this=node.this, to=node.args["to"], safe=True) if type(node) is exp.Cast else guard(node)


def _rewritten(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.DataType() if node.is_type("timestampntz", "timestamptz", "datetime", "timestamp"):
            return exp.DataType.build("timestamptz")
        case exp.DataType() if node.is_type("ubigint"):
            return exp.DataType.build("decimal(20,0)")
        case exp.AggFunc() if (order := node.find_ancestor(exp.Order)) and isinstance(order.parent, exp.Select):
            # In `SUM(x) AS x … ORDER BY SUM(x)`, Spark would take the second x for the sum.
            same = (
                one.args["alias"] for one in order.parent.selects if isinstance(one, exp.Alias) and one.this == node
            )
            return (
                next((exp.column(name.copy()) for name in same), None) if node.parent_select is order.parent else None
            )
        case exp.TryCast() if node.to.is_type("bigint"):
            return _filled(
                "COALESCE(TRY_CAST(x AS BIGINT), TRY_CAST(TRY_CAST(x AS DECIMAL(38,0)) AS BIGINT))", node.this
            )
        case exp.Cast(this=exp.DPipe(this=exp.Literal(this="0x"))):
            return _filled("CAST(conv(x, 16, 10) AS BIGINT)", node.this.expression)
        case exp.Window(this=exp.RowNumber()) if not any(map(node.args.get, ("partition_by", "order", "alias"))):
            return _call("monotonically_increasing_id")
        case exp.Interval() if node.unit and not isinstance(node.this, exp.Literal):
            return _filled(f"(x * INTERVAL 1 {node.unit.name})", node.this)
        case exp.Div() | exp.Mod():
            return _call("try_divide" if isinstance(node, exp.Div) else "try_mod", node.this, node.expression)
        case exp.IntDiv():
            return _call("div", node.this, _filled("NULLIF(x, 0)", node.expression))
        case exp.Greatest() | exp.Least() if not node.args.get("ignore_nulls"):
            is_null = exp.or_(*(exp.paren(one).is_(exp.null()) for one in (node.this, *node.expressions)))
            return exp.case().when(is_null, exp.null()).else_(node.copy())
        case exp.Concat() if node.args.get("coalesce") and not isinstance(node, exp.ConcatWs):
            return _call("concat_ws", exp.Literal.string(""), *(exp.cast(one, "text") for one in node.expressions))
        case exp.Length() if node.args.get("binary"):
            return _call("octet_length", node.this)
        case exp.ArgMax() if node.args.get("count"):
            return _call("max_by", node.this, node.expression, node.args["count"])
        case exp.JSONObject():
            return _call(
                "to_json", _call("map", *(one for pair in node.expressions for one in pair.iter_expressions()))
            )
        case exp.Anonymous() if node.name.lower() == "make_timestamptz":
            return _as_instant(_call("timestamp_micros", *node.expressions))
        case exp.Anonymous() if node.name.lower() == "timezone":
            return _shifted(node)
        case exp.Func() if form := _FORMS.get(
            node.name.upper() if isinstance(node, exp.Anonymous) else node.sql_name()
        ):
            return _filled(form, *(node.expressions if isinstance(node, exp.Anonymous) else node.iter_expressions()))
    return None


def _as_instant(value: exp.Expr) -> exp.Expr:
    (instant := exp.paren(value)).meta["is_instant"] = True
    return instant


def _shifted(call: exp.Anonymous) -> exp.Expr:
    """See `Clock`. The session is in UTC, so that a call for that zone only marks a value as an instant."""
    zone, value = call.expressions
    if zone.name == "UTC":
        return _as_instant(value)
    return _call("from_utc_timestamp", value, zone) if value.meta.get("is_instant") else _filled(_INSTANT, value, zone)
