"""Gives operators, and calls with keywords, the name and the plain arguments that they have in the table."""

import re

from sqlglot import exp

from meshmart.mysql_dialect.parsing import call

_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "DIV",
    exp.Mod: "MOD",
    exp.Xor: "XOR",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
    exp.BitwiseLeftShift: "<<",
    exp.BitwiseRightShift: ">>",
    exp.Like: "LIKE",
    exp.RegexpLike: "REGEXP_LIKE",
    exp.JSONArrayContains: "MEMBER OF",
}
WITHOUT_PARENTHESES: dict[type[exp.Expr], str] = {
    exp.CurrentDate: "CURRENT_DATE",
    exp.CurrentTime: "CURRENT_TIME",
    exp.CurrentTimestamp: "CURRENT_TIMESTAMP",
    exp.Localtime: "LOCALTIME",
    exp.Localtimestamp: "LOCALTIMESTAMP",
}
_CASTS = {
    "BIGINT": "SIGNED",
    "INT": "SIGNED",
    "UBIGINT": "UNSIGNED",
    "VARCHAR": "CHAR",
    "NCHAR": "CHAR",
    "TEXT": "CHAR",
    "TIMESTAMP": "DATETIME",
    "TIMESTAMPTZ": "DATETIME",
}
_SHIFTS = {"DATE_ADD": "DATE_ADD", "ADDDATE": "DATE_ADD", "DATE_SUB": "DATE_SUB", "SUBDATE": "DATE_SUB"}


def as_call(node: exp.Expr) -> exp.Expr | None:
    """A call with a name in capitals, or NOT around one. None if the node is no call."""
    if node.args.get("negate"):
        node.set("negate", None)
        return exp.Not(this=exp.Paren(this=node.copy()))
    match node:
        case exp.Add(this=exp.Interval()):
            return _shift("DATE_ADD", node.expression, node.this)
        case exp.Add(expression=exp.Interval()) | exp.Sub(expression=exp.Interval()):
            return _shift("DATE_ADD" if isinstance(node, exp.Add) else "DATE_SUB", node.this, node.expression)
        case exp.Anonymous(expressions=[moment, exp.Interval() as interval]) if node.name.upper() in _SHIFTS:
            return _shift(_SHIFTS[node.name.upper()], moment, interval)
        case exp.Anonymous():
            return call(node.name.upper(), *(_word(one) if type(one) is exp.Var else one for one in node.expressions))
        case exp.Neg():
            return call("NEGATIVE", node.this)
        case exp.Escape(this=exp.Like() as like):
            matching = call("LIKE", like.this, like.expression, node.expression)
            return exp.Not(this=matching) if like.args.get("negate") else matching
        case exp.Cast() if type(node) is exp.Cast:
            kind = node.to.this.name
            if charset := node.to.text("kind"):
                kind = "CHAR" if charset.lower() == "utf8mb4" else "CHARACTER SET"
            sizes = (exp.Literal.number(size.name) for size in node.to.expressions)
            return call(f"CAST AS {_CASTS.get(kind, kind)}", node.this, *sizes)
        case exp.Extract():
            return call("EXTRACT", _word(node.this), node.expression)
        case exp.Substring():
            return call("SUBSTRING", node.this, node.args.get("start"), node.args.get("length"))
        case exp.StrPosition():
            return call("LOCATE", node.args["substr"], node.this, node.args.get("position"))
        case exp.Trim():
            side = exp.Literal.string(node.text("position").upper() or "BOTH")
            return call("TRIM", node.this, node.expression or exp.Literal.string(" "), side)
        case exp.Chr():
            return call("CHAR USING" if node.args.get("charset") else "CHAR", *node.expressions)
    if name := _OPERATORS.get(type(node)):
        return call(name, node.this, node.expression)
    return call(name, node.this) if (name := WITHOUT_PARENTHESES.get(type(node))) else None


def _word(keyword: exp.Expr) -> exp.Expr:
    return exp.Literal.string(keyword.name.upper())


def _shift(name: str, moment: exp.Expr, interval: exp.Expr) -> exp.Expr:
    """SQLGlot has made text of a number."""
    amount, unit = interval.this, interval.args.get("unit") or exp.var("")
    # Only what was written as text has a position. MySQL rounds 1.5 days, and cuts '1.5'.
    number = r"-?\d+" if "start" in amount.meta else r"-?\d+(\.\d+)?"
    if amount.is_string and "_" not in unit.name and re.fullmatch(number, amount.name):
        amount = exp.Literal.number(amount.name)
    return call(name, moment, amount, _word(unit))
