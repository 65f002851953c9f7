"""Writes typed calls in an engine's own SQL."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp

from meshmart.mysql_dialect.rollups import order_outside_rollups
from meshmart.mysql_dialect.table import Form, NotAcceptedError, Translated, form_of

_PLACE = re.compile(r"@(\d+|\*|'[0-9a-f]*')")
_LONGEST_REPEATED = 400
_LONGEST_STATEMENT = 8_000_000
"""Half of what MariaDB takes by default."""
# An argument that a form names several times is computed once, or nested calls would grow without bound.
_BINDINGS = {
    "duckdb": ("list_transform([struct_pack({values})], lambda _v: {body})[1]", "a{at} := {value}"),
    "spark": ("transform(array(named_struct({values})), _v -> {body})[0]", "'a{at}', {value}"),
}


def render(root: exp.Expr, engine: str) -> None:
    """Changes the tree, whose root is no call. The engine is duckdb, spark, mysql or mariadb."""
    if engine == "mariadb":
        order_outside_rollups(root)
    for node in reversed(list(root.walk())):
        if form := form_of(node):
            text = _text(node, form, engine)
            # Spark's parser takes very long over many parentheses in a row.
            is_closed = isinstance(node.parent, exp.Paren) or _is_one_call(_template(node, form, engine))
            node.replace(exp.Var(this=text if is_closed else f"({text})"))


def guard(node: exp.Expr) -> exp.Expr:
    """Changes a typed call to its form for facts."""
    if (form := form_of(node)) and form.guarded:
        given = {engine: text for engine in ("duckdb", "spark", "mysql") if (text := getattr(form.guarded, engine))}
        mariadb = form.guarded.mariadb if form.guarded.mysql else form.guarded.mariadb or form.mariadb
        node.meta["form"] = replace(form, **given, mariadb=mariadb, guarded=None)
    return node


def refuse_too_long(root: exp.Expr) -> None:
    """MySQL and MariaDB cannot name a value, so each level of nested calls may repeat the one below."""
    lengths: dict[int, int] = {}
    for node in reversed(list(root.walk())):
        if isinstance(node, Translated):
            template = _template(node, node.meta["form"], "mariadb")
            uses = Counter(_PLACE.findall(template))
            given = (lengths[id(one)] * (uses[str(at)] + uses["*"]) for at, one in enumerate(node.expressions))
            lengths[id(node)] = len(template) + sum(given)
        else:
            lengths[id(node)] = 1 + sum(lengths[id(one)] for one in node.iter_expressions())
    if lengths[id(root)] > _LONGEST_STATEMENT:
        raise NotAcceptedError("Nesting these functions so deeply", "Give the inner ones a name in a WITH step.")


def _dialect(engine: str) -> str:
    return "mysql" if engine == "mariadb" else engine


def _template(node: exp.Expr, form: Form, engine: str) -> str:
    return getattr(form, engine) or getattr(form, _dialect(engine)) or f"{node.name}(@*)"


@lru_cache(maxsize=1024)
def _is_one_call(template: str) -> bool:
    """Or one argument, which needs no parentheses either."""
    outline, found = re.sub(r"'[^']*'", "", template), 1
    while found:
        outline, found = re.subn(r"\([^()]*\)", "…", outline)
    return bool(re.fullmatch(r"\w*…|@\d+", outline))


def _text(node: exp.Expr, form: Form, engine: str) -> str:
    dialect, template = _dialect(engine), _template(node, form, engine)
    arguments = node.expressions if isinstance(node, Translated) else [node.this, *node.expressions]
    texts = [_argument(one, dialect) for one in arguments]

    def filled(values: list[str]) -> str:
        def value(place: re.Match[str]) -> str:
            if place[1].startswith("'"):
                return exp.Literal.string(bytes.fromhex(place[1].strip("'")).decode()).sql(dialect)
            return ", ".join(values) if place[1] == "*" else values[int(place[1])]

        return _PLACE.sub(value, template)

    uses = Counter(_PLACE.findall(template))
    repeated = sum(len(text) * (uses[str(at)] + uses["*"] - 1) for at, text in enumerate(texts) if len(text) > 80)
    if engine not in _BINDINGS or repeated <= _LONGEST_REPEATED or not isinstance(node, Translated):
        return filled(texts)
    whole, one = _BINDINGS[engine]
    bound = [at for at, argument in enumerate(arguments) if not isinstance(argument, exp.Literal | exp.Null)]
    return whole.format(
        values=", ".join(one.format(at=at, value=texts[at]) for at in bound),
        body=filled([f"_v.a{at}" if at in bound else text for at, text in enumerate(texts)]),
    )


def _argument(node: exp.Expr, dialect: str) -> str:
    while isinstance(node, exp.Paren) and isinstance(node.this, exp.Paren | exp.Column):
        node = node.this
    text = node.sql(dialect, identify=True, comments=False)
    is_closed = isinstance(node, exp.Var | exp.Column | exp.Paren | exp.Literal | exp.Null) and not text.startswith("-")
    return text if is_closed else f"({text})"
