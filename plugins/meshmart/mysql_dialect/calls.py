"""Finds a call's entry in the table, and converts its arguments as MySQL would."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp

from meshmart.mysql_dialect import families  # noqa: F401
from meshmart.mysql_dialect.common import common_type
from meshmart.mysql_dialect.parsing import parse
from meshmart.mysql_dialect.table import (
    ADVICE,
    CONVERSIONS,
    ENTRIES,
    Call,
    Form,
    NotAcceptedError,
    Parameter,
    RefusalError,
    Rule,
    Translated,
    as_given,
    branches_of,
    constant_of,
    type_of,
    unwrapped,
)
from meshmart.mysql_dialect.types import MOMENTS, NUMBERS, Type, decimal

# A kind that has no conversion of its own to some other gets there through these.
_THROUGH = {"boolean": "integer", "instant": "datetime"}
_NULLS = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "decimal": "DECIMAL(1,0)",
    "double": "DOUBLE",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    "instant": "TIMESTAMP",
    "time": "BIGINT",
}


def marked(node: exp.Expr, type: Type) -> exp.Expr:
    node.meta["type"] = type
    return node


def translated(name: str, arguments: Sequence[exp.Expr], form: Form) -> exp.Expr:
    node = Translated(this=name, expressions=list(arguments))
    node.meta["form"] = form
    return marked(node, form.type)


def _route(source: str, target: str) -> list[str] | None:
    if source == target or (source, target) in CONVERSIONS:
        return [target]
    through = _THROUGH.get(source) or ("datetime" if target == "instant" and source != "datetime" else None)
    if through and (source, through) in CONVERSIONS and (rest := _route(through, target)):
        return [through, *rest]
    return None


def _target(kind: str, parameter: Parameter) -> str | None:
    if kind in parameter.kinds or parameter.kinds in (("any",), ("same",)):
        return kind
    if kind in ("null", "boolean") and "integer" in parameter.kinds:
        return "integer"
    if kind in (*MOMENTS, "time") and parameter.kinds[0] in NUMBERS:
        # Its text would be read as a number, up to the first hyphen or colon.
        return None
    return next((one for one in parameter.kinds if kind == "null" or _route(kind, one)), None)


def _leaves_converting_to_branches(choice: exp.Expr, kind: str) -> bool:
    """MySQL converts the chosen value from its own type. So a number is spelled with its own places."""
    type = type_of(choice)
    if type.is_text and kind == "text":
        return bool(branches_of(choice))
    if not isinstance(choice, exp.If | exp.Case) or kind not in ("text", "integer", "double"):
        return False
    given = {type_of(as_given(one)).kind for one in branches_of(choice)} - {"null", type.kind}
    return (type.kind, kind) == ("decimal", "text") or (type.kind in ("double", "text") and bool(given))


@lru_cache(maxsize=1024)
def _parsed(mysql: str) -> exp.Expr:
    return parse(re.sub(r"@(\d+)(?::(\w+))?", r"MESHMART_ARGUMENT(\1, '\2')", mysql))[0]


class Calls(ABC):
    zone: str

    @abstractmethod
    def typed(self, node: exp.Expr) -> exp.Expr:
        """The node with its type, or what takes its place."""

    def called(self, name: str, arguments: list[exp.Expr]) -> exp.Expr:
        return self._built(name, *self.looked_up(name, arguments))

    def looked_up(self, name: str, arguments: Sequence[exp.Expr]) -> tuple[Form | str, list[exp.Expr]]:
        """What the table has for a call, and its converted arguments."""
        shown = f"CAST(… {name[5:]})" if name.startswith("CAST ") else name
        if name not in ENTRIES:
            raise NotAcceptedError(shown, ADVICE.get(name, ""))
        arguments = [self.typed(one) for one in arguments]
        kinds = [type_of(one).kind for one in arguments]
        for entry in ENTRIES[name]:
            if (parameters := entry.parameters(len(arguments))) is None:
                continue
            targets = [_target(kind, parameter) for kind, parameter in zip(kinds, parameters, strict=True)]
            if None in targets:
                continue
            given = [self.converted(one, str(target)) for one, target in zip(arguments, targets, strict=True)]
            if parameters and parameters[0].kinds == ("same",):
                shared = common_type(given, is_compared=False)
                if shared.kind == "text" and any(kind in MOMENTS for kind in kinds):
                    raise NotAcceptedError(f"{shown} of a date and another type", "CAST all AS DATE or AS DATETIME.")
                given = [self.fitted(one, shared) for one in given]
                if shared.is_text:
                    given[0] = marked(exp.Paren(this=given[0]), replace(type_of(given[0]), is_text=True))
            for at, parameter in enumerate(parameters):
                if parameter.is_literal and constant_of(given[at]) is None:
                    raise NotAcceptedError(f"{shown} with this argument", f"Write argument {at + 1} as a literal.")
            return self._ruled(name, entry.rule, given, f"This use of {shown}"), given
        raise NotAcceptedError(f"{shown} of ({', '.join(kinds)})", ADVICE.get(name, ""))

    def _ruled(self, name: str, rule: Rule, arguments: list[exp.Expr], shown: str) -> Form | str:
        try:
            return rule(Call(name, arguments, self.zone))
        except RefusalError as refusal:
            raise NotAcceptedError(shown, str(refusal)) from None

    def _built(self, name: str, result: Form | str, arguments: list[exp.Expr]) -> exp.Expr:
        return self.expanded(result, arguments) if isinstance(result, str) else translated(name, arguments, result)

    def expanded(self, mysql: str, arguments: Sequence[exp.Expr], window: exp.Expr | None = None) -> exp.Expr:
        """Types MySQL of our own, around arguments that have their types. Its aggregates run over the window."""
        root = exp.Paren(this=_parsed(mysql.replace("@*", ", ".join(f"@{at}" for at in range(len(arguments))))).copy())
        for aggregate in list(root.find_all(exp.AggFunc)) if window else ():
            assert window is not None
            aggregate.replace(over := window.copy())
            over.set("this", aggregate)
        for place in [one for one in root.find_all(exp.Anonymous) if one.name == "MESHMART_ARGUMENT"]:
            at, kind = place.expressions
            value = arguments[int(at.name)].copy()
            value = self.converted(value, kind.name) if kind.name else value
            place.replace(enclosed(value))
        return enclosed(self.typed(root.this))

    def fitted(self, node: exp.Expr, type: Type) -> exp.Expr:
        if type.kind in ("unknown", "null") or type_of(node).kind == "null":
            return node
        if type.kind != "decimal":
            return self.converted(node, type.kind)
        node = self.converted(node, "integer") if type_of(node).kind == "boolean" else node
        if (given := type_of(node)).carried >= type.carried or (given.kind == "integer" and type.carried <= 18):
            return node
        # Where 38 digits are not enough for both sides, DuckDB and Spark would give up those after the point.
        wide = decimal(given.scale, type.carried, given.digits, given.sure)
        cast = f"CAST(@0 AS DECIMAL({wide.precision},{wide.carried}))"
        return translated("SCALED", [node], Form(wide, cast, cast, "@0"))

    def _converted_in_branches(self, choice: exp.Expr, kind: str) -> exp.Expr:
        for branch in branches_of(choice):
            branch.replace(self.converted(as_given(branch).copy(), kind))
        return marked(choice, Type(kind))

    def round_as_spelled(self, value: exp.Expr) -> None:
        """In a result, a CASE or an IF shows a quotient with its own places. Changes the typed value."""
        choice = unwrapped(value)
        is_exact = isinstance(choice, exp.If | exp.Case) and type_of(choice).kind == "decimal"
        for branch in branches_of(choice) if is_exact else ():
            self.round_as_spelled(own := as_given(branch))
            if type_of(own).hidden and type_of(own).scale < type_of(choice).scale:
                branch.replace(self.fitted(self.rounded(own, type_of(own).scale), type_of(choice)))

    def rounded(self, value: exp.Expr, places: int) -> exp.Expr:
        return self.expanded(f"CAST(@0 AS DECIMAL(38,{places}))", [value])

    def converted(self, node: exp.Expr, kind: str) -> exp.Expr:
        """Takes the node from its place."""
        source = type_of(node)
        if source.kind == kind:
            return node
        if source.kind == "null":
            null = f"CAST(NULL AS {_NULLS.get(kind, 'STRING')})"
            return translated(f"NULL {kind}", [], Form(Type(kind), null, null, "NULL"))
        if _leaves_converting_to_branches(choice := unwrapped(node), kind):
            return self._converted_in_branches(choice.copy(), kind)
        if source.is_converted and kind == "instant":
            return marked(exp.Paren(this=node), replace(source, kind=kind, is_converted=False))
        if not (route := _route(source.kind, kind)):
            raise NotAcceptedError(f"Using {source.kind} as {kind}", "Convert it with CAST.")
        if len(route) > 1:
            return self.converted(self.converted(node, route[0]), kind)
        rule = CONVERSIONS[source.kind, kind]
        return self._built(f"TO {kind}", self._ruled(kind, rule, [node], f"Using this {source.kind} as {kind}"), [node])


def enclosed(node: exp.Expr) -> exp.Expr:
    is_open = isinstance(node, exp.Binary | exp.Predicate | exp.Not)
    return marked(exp.Paren(this=node), type_of(node)) if is_open else node
