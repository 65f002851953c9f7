"""Where a project's files name a table or a view. It goes by their text, so that broken files count too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import yaml
from sqlglot import exp

from meshmart.core.errors import DeclarationError
from meshmart.core.statements import tables_in
from meshmart.project.selects import lower_names, parse_mysql
from meshmart.project.steps import CURRENT

Span = tuple[int, int]
_NAMES = {
    "table": ("enrich/*/master", "covers", "covers/#", "import/table"),
    "test": (
        *("columns/key", "defaults/key", "*given/key", "*deleted/key", "*quarantined/key"),
        *("*#/blocked/key", "tests/#/blocked", "*days/#/blocked", "*days/#/accept", "*days/#/accept/#"),
    ),
    "settings": ("alerts/may_be_stale", "alerts/may_be_stale/#", "parquet/personal/#"),
}
_QUERIES = {"table": ("audits/#/wrong_rows",), "report": ("parameters/*/default",)}


@dataclass(frozen=True)
class Scalar:
    place: str
    """The fields that lead to it, with `#` for an item of a list, and `key` at the end for the name of a field."""
    value: str
    span: Span


@dataclass(frozen=True)
class Mention:
    span: Span
    place: str = ""


def table_names_in(tree: exp.Expr) -> Iterator[exp.Identifier]:
    """With the aliases and named steps that may stand for a table, and without columns of the same name."""
    for name in tree.find_all(exp.Identifier):
        is_own = name.arg_key == "this" and isinstance(name.parent, exp.Table | exp.TableAlias)
        if is_own or (name.arg_key == "table" and isinstance(name.parent, exp.Column)):
            yield name


def scalars_in(text: str) -> Iterator[Scalar]:
    """Raises YAMLError."""
    seen: set[int] = set()

    def walk(node: yaml.Node, place: str) -> Iterator[Scalar]:
        if isinstance(node, yaml.ScalarNode):
            yield Scalar(place.removeprefix("/"), node.value, (node.start_mark.index, node.end_mark.index))
        elif id(node) not in seen:
            seen.add(id(node))
            for item in node.value:
                if isinstance(node, yaml.MappingNode):
                    yield from walk(item[0], f"{place}/key")
                    yield from walk(item[1], f"{place}/{item[0].value}")
                else:
                    yield from walk(item, f"{place}/#")

    if root := yaml.compose(text, yaml.SafeLoader):
        yield from walk(root, "")


def _words(text: str, name: str) -> list[Span]:
    return [one.span() for one in re.finditer(rf"\b{re.escape(name)}(?=({CURRENT})?\b)", text, re.IGNORECASE)]


def _in_query(text: str, name: str) -> list[Span]:
    """Not in its strings and comments, unless it cannot be parsed."""
    if not (words := _words(text, name)):
        return []
    try:
        tree = parse_mysql(text.replace("\ufeff", " "), "")
    except DeclarationError:
        return words
    spellings = (name, name + CURRENT) if name.startswith("ods_") else (name,)
    if not any(table.name.lower() in spellings for table in tables_in(lower_names(tree))):
        return []
    found = [one.meta for one in table_names_in(tree) if one.name in spellings and "start" in one.meta]
    return [word for word in words if any(one["start"] <= word[0] <= one["end"] for one in found)]


def _as_written(text: str, scalar: Scalar, spans: list[Span], name: str) -> Iterator[Mention]:
    """Quotes, escapes and indentation move the words of a value, and keep their order."""
    pattern = re.compile(re.escape(name), re.IGNORECASE)
    for read, written in zip(pattern.finditer(scalar.value), pattern.finditer(text, *scalar.span), strict=False):
        if read.span() in spans:
            yield Mention(written.span(), scalar.place)


def role_of(file: str) -> str:
    path = Path(file)
    if path.suffix == ".sql":
        return "query"
    if path.stem.endswith(".test"):
        return "test"
    return {"tables": "table", "reports": "report"}.get(path.parent.name, "settings")


def mentions_in(file: str, text: str, name: str) -> list[Mention]:
    """Of the name alone, also where `_current` or a column follows it."""
    if (role := role_of(file)) == "query":
        return [Mention(span) for span in _in_query(text, name)]
    try:
        scalars = list(scalars_in(text)) if name in text.lower() else []
    except yaml.YAMLError:
        return [Mention(span) for span in _words(text, name)]
    found: list[Mention] = []
    for scalar in scalars:
        if any(fnmatchcase(scalar.place, place) for place in _QUERIES.get(role, ())):
            found += _as_written(text, scalar, _in_query(scalar.value, name), name)
        elif any(fnmatchcase(scalar.place, place) for place in _NAMES.get(role, ())):
            found += _as_written(text, scalar, [one for one in _words(scalar.value, name) if not one[0]], name)
    return sorted({one.span: one for one in found}.values(), key=lambda one: one.span)


def replaced(text: str, spans: list[Span], new: str) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + new + text[end:]
    return text
