"""Expressions that give NULL where a value would stop the query, and that tell where this happened.

DuckDB has TRY. For the other engines each operation that can fail is replaced by a form of it that cannot.
"""

from collections.abc import Callable

from sqlglot import exp

from meshmart.mysql_dialect.table import Translated

_FAILS = "MESHMART_FAILS"

Lenient = Callable[[exp.Expr], exp.Expr]
"""Gives an operation's form that is NULL instead of failing, or the operation itself."""


def tried(value: exp.Expr) -> exp.Expr:
    return exp.Try(this=value.copy())


def fails(value: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=_FAILS, expressions=[value.copy()])


def is_fails(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name == _FAILS


def spell_out(tree: exp.Expr, lenient: Lenient, can_fail: Callable[[exp.Expr], bool]) -> None:
    """Changes the tree, whose root is neither `tried` nor `fails`, for an engine without TRY."""

    def value(node: exp.Expr) -> exp.Expr:
        root = exp.paren(node)
        for part in reversed(list(root.this.walk())):
            if (form := lenient(part)) is not part:
                part.replace(form)
        return root

    def failure(node: exp.Expr) -> exp.Expr:
        if not any(map(can_fail, node.walk())):
            return exp.false()
        if branches := _branches(node):
            choice = exp.case()
            for condition, result in branches:
                choice = choice.when(failure(condition), exp.true()).when(value(condition), failure(result))
            return choice.else_(exp.false())
        causes = [failure(part) for part in node.iter_expressions()]
        if can_fail(node):
            given = (_is_null(value(operand)).not_() for operand in _operands(node))
            causes.append(exp.and_(_is_null(value(node)), *given))
        return exp.paren(exp.or_(*causes))

    for node in [one for one in tree.walk() if isinstance(one, exp.Try) or is_fails(one)]:
        node.replace(value(node.this) if isinstance(node, exp.Try) else failure(node.expressions[0]))


def _is_null(value: exp.Expr) -> exp.Expr:
    return exp.paren(exp.paren(value).is_(exp.null()))


def _operands(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, Translated):
        return node.expressions
    if isinstance(node, exp.Div):
        # A division by zero is NULL in MySQL, and no failure.
        return [node.this, exp.Nullif(this=node.expression.copy(), expression=exp.Literal.number(0))]
    return [node.this, node.expression] if isinstance(node, exp.Binary) else [node.this]


def _branches(node: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    """Conditions with their results, for an operation that evaluates only some of its operands."""
    match node:
        case exp.Case():
            chosen = [
                (exp.paren(node.this).eq(exp.paren(one.this)) if node.this else one.this, one.args["true"])
                for one in node.args["ifs"]
            ]
            return [*chosen, (exp.true(), node.args.get("default") or exp.null())]
        case exp.If():
            return [(node.this, node.args["true"]), (exp.true(), node.args.get("false") or exp.null())]
        case exp.Coalesce():
            return [(_is_null(one).not_(), exp.null()) for one in (node.this, *node.expressions)]
        case exp.And():
            return [(exp.paren(node.this).not_(), exp.null()), (exp.true(), node.expression)]
        case exp.Or():
            return [(node.this, exp.null()), (exp.true(), node.expression)]
    return []
