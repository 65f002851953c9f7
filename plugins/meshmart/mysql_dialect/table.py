"""The table of what users may write. It drives the translation, the tests and the reference page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlglot import exp

from meshmart.mysql_dialect.types import Type

Sample = str | tuple[str, str]
"""An expression or a SELECT over the tests' table. In a pair, the second is how MySQL itself is asked."""


class RefusalError(Exception):
    """Its text is the reason, or what to write instead."""


class NotAcceptedError(Exception):
    def __init__(self, name: str, advice: str = "") -> None:
        super().__init__(
            f"{name} is not accepted. {advice or 'docs/reference/sql.md lists what means the same on every engine.'}"
        )


@dataclass(frozen=True)
class Form:
    """SQL for each engine, in which `@0` is the first argument and `@*` all of them. None is the call as written."""

    type: Type
    duckdb: str | None = None
    spark: str | None = None
    mysql: str | None = None
    mariadb: str | None = None
    """Where it differs from `mysql`."""
    can_fail: bool = False
    """Whether a NULL from arguments that are not NULL sends a fact to the quarantine."""
    guarded: "Form | None" = None
    """Used for facts: it gives NULL where this form would stop the query or make up a value."""
    only_overflows: bool = False
    """Whether it fails only with an error, which DuckDB's TRY sees by itself."""

    def __deepcopy__(self, memo: object) -> "Form":
        return self


def everywhere(type: Type, template: str) -> Form:
    return Form(type, template, template, template)


def off_mysql(type: Type, template: str, mysql: str | None = None) -> Form:
    """One form for DuckDB and Spark."""
    return Form(type, template, template, mysql)


def quoted(text: str) -> str:
    """A string literal for a form, which each engine gets in its own spelling."""
    return f"@'{text.encode().hex()}'"


@dataclass
class Call:
    """The arguments have been converted to the kinds that the entry takes."""

    name: str
    arguments: list[exp.Expr]
    zone: str

    @property
    def types(self) -> list[Type]:
        return [type_of(argument) for argument in self.arguments]

    def constant(self, at: int) -> Any:
        """A literal argument's text, int, Decimal or float. None for any other argument, or a missing one."""
        return constant_of(self.arguments[at]) if at < len(self.arguments) else None


Rule = Callable[[Call], Form | str]
"""Gives a form, or the same thing in other MySQL, where `@1:text` is an argument converted to a kind."""


@dataclass(frozen=True)
class Parameter:
    kinds: tuple[str, ...]
    """An argument of another kind is converted to the first of them that it can be."""
    is_literal: bool
    is_optional: bool
    is_repeated: bool

    @classmethod
    def parse(cls, text: str) -> "Parameter":
        kinds = text.strip(" !?.").replace("number", "double|decimal|integer").split("|")
        return cls(tuple(kinds), "!" in text, "?" in text, "..." in text)


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    takes: tuple[Parameter, ...]
    rule: Rule
    samples: Sequence[Sample]
    note: str = ""
    written: str = ""
    """How a call is written, if not as NAME(@*)."""

    def parameters(self, count: int) -> list[Parameter] | None:
        """One for each of so many arguments, if it takes that many."""
        if count < sum(not one.is_optional for one in self.takes):
            return None
        if count > len(self.takes) and not (self.takes and self.takes[-1].is_repeated):
            return None
        return [self.takes[min(at, len(self.takes) - 1)] for at in range(count)]


ENTRIES: dict[str, list[Entry]] = {}
CONVERSIONS: dict[tuple[str, str], Rule] = {}
ADVICE: dict[str, str] = {}
"""For what is refused: what to write instead."""
FAMILIES: dict[str, "Family"] = {}


@dataclass
class Family:
    name: str
    title: str
    samples: list[Sample] = field(default_factory=list)
    """Those of its entries and conversions."""
    constructs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        FAMILIES[self.name] = self

    def rule(
        self, names: str, takes: str, *samples: Sample, note: str = "", written: str = ""
    ) -> Callable[[Rule], Rule]:
        """`names` are synonyms, with commas. In `takes`, `?` is optional, `...` repeats and `!` must be a literal."""
        parameters = tuple(Parameter.parse(one) for one in takes.split(",") if one)
        self.samples += samples

        def enter(rule: Rule) -> Rule:
            for name in names.split(", "):
                ENTRIES.setdefault(name, []).append(Entry(name, self.name, parameters, rule, samples, note, written))
            return rule

        return enter

    def add(
        self, names: str, takes: str, form: Form | str, *samples: Sample, note: str = "", written: str = ""
    ) -> None:
        self.rule(names, takes, *samples, note=note, written=written)(lambda _: form)

    def conversion(self, source: str, target: str, *samples: Sample) -> Callable[[Rule], Rule]:
        """What MySQL does unasked where a value of one kind meets a place for another."""
        self.samples += samples
        return lambda rule: CONVERSIONS.setdefault((source, target), rule)

    def syntax(self, written: str, *samples: Sample) -> None:
        """For what is typed where the query is read, and is no call."""
        self.samples += samples
        self.constructs.append(written)

    def refuse(self, names: str, advice: str) -> None:
        ADVICE.update(dict.fromkeys(names.split(", "), advice))


class Translated(exp.Expression, exp.Func):
    """A call that has its form. `this` is its name."""

    arg_types = {"this": True, "expressions": False}


class TranslatedAggregate(exp.Expression, exp.AggFunc):
    """The same for an aggregate, whose first argument is `this`."""

    arg_types = {"this": True, "expressions": False}


def form_of(node: exp.Expr) -> Form | None:
    return node.meta["form"] if isinstance(node, Translated | TranslatedAggregate) else None


def can_fail(node: exp.Expr) -> bool:
    return bool((form := form_of(node)) and form.can_fail)


def type_of(node: exp.Expr) -> Type:
    return node.meta["type"]


def unwrapped(node: exp.Expr) -> exp.Expr:
    return unwrapped(node.this) if isinstance(node, exp.Paren) else node


def branches_of(node: exp.Expr) -> list[exp.Expr]:
    """The values that a CASE, IF or COALESCE chooses from. Any other node has none."""
    if isinstance(node, exp.Coalesce):
        return [node.this, *node.expressions]
    if not isinstance(node, exp.Case | exp.If):
        return []
    chosen = [one.args["true"] for one in node.args.get("ifs") or [node]]
    return [*chosen, *filter(None, [node.args.get("default") or node.args.get("false")])]


def as_given(branch: exp.Expr) -> exp.Expr:
    """A typed branch, without its conversion to the type of all branches."""
    return next((one for one in branch.walk() if one.meta.get("is_branch")), branch)


def choices_of(node: exp.Expr) -> list[exp.Expr]:
    """All that a typed node may hand on as it is, or the node itself."""
    node = unwrapped(node)
    branches = node.expressions[1:] if isinstance(node, Translated) and node.name == "ELT" else branches_of(node)
    return [choice for branch in branches for choice in choices_of(branch)] or [node]


def may_come_from(node: exp.Expr, *names: str) -> bool:
    return any(isinstance(one, Translated) and one.name in names for one in choices_of(node))


def constant_of(node: exp.Expr) -> Any:
    node = node.unnest() if isinstance(node, exp.Paren) else node
    if not isinstance(node, exp.Literal):
        return None
    if node.is_string:
        return node.name
    if "e" in node.name.lower():
        return float(node.name)
    return Decimal(node.name) if "." in node.name else int(node.name)
