"""include/tables/<table>.test.yaml: the fields of a table's unit tests. Each value stays text until it has a column."""

import re
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from meshmart.core.suggestions import suggestion
from meshmart.project.documents import Document, Loader, Name, Names, parse, read_fields
from meshmart.project.reading import TABLES_FOLDER
from meshmart.project.tables import Type

Texts = dict[str, str | None]
"""A row as it is written."""

_NULLS = ("", "~", "null", "Null", "NULL")
# Python's csv module cannot tell an empty field from "", and Arrow's keeps the blanks that line columns up.
_FIELD = re.compile(r'[ \t]*(?:"(?P<quoted>(?:[^"]|"")*)"[ \t]*|(?P<plain>[^,"\n][^,\n]*|))(?P<end>,|\n)')
_AnyRow = dict[str, str | float | bool | None]


class _TextLoader(Loader):
    """YAML would read 010 as 8, 1.10 as 1.1, no as false and 12:30 as 750."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _csv_lines(block: str) -> list[list[str | None]]:
    text, at, lines, line = block + "\n", 0, list[list[str | None]](), list[str | None]()
    while at < len(text):
        if not (field := _FIELD.match(text, at)) or (plain := (field["plain"] or "").strip()).startswith('"'):
            number = text.count("\n", 0, at) + 1
            raise ValueError(f'line {number} of the CSV has a stray quote. Close it, and write one inside as ""')
        if line or field[0].strip():
            is_quoted = field["quoted"] is not None
            line.append(field["quoted"].replace('""', '"') if is_quoted else None if plain in _NULLS else plain)
        if field["end"] == "\n" and line:
            lines.append(line)
            line = []
        at = field.end()
    return lines


def _named(names: list[Any], values: list[Any]) -> Texts:
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError("a column has no name. Name it, or remove it")
    lowered = [name.strip().lower() for name in names]
    for name, times in Counter(lowered).items():
        if times > 1:
            raise ValueError(f"{name} is given twice. Remove one")
    for name, value in zip(lowered, values, strict=True):
        if not isinstance(value, str | None):
            raise ValueError(f"{name} is not a plain value. Put it in quotes, and give it no tag")
    return dict(zip(lowered, values, strict=True))


def _row(row: object) -> Texts:
    if not isinstance(row, dict) or not row:
        raise ValueError("expected a row with at least one column, such as {id: 1, name: tea}")
    return _named(list(row), list(row.values()))


def _rows(rows: object) -> tuple[Texts, ...]:
    if isinstance(rows, list):
        return tuple(map(_row, rows))
    header, *lines = (_csv_lines(rows) if isinstance(rows, str) else []) or [[]]
    if not lines:
        raise ValueError("expected a list of rows, or `|` and CSV with a header line and rows. For no rows, write []")
    for number, line in enumerate(lines, 1):
        if len(line) != len(header):
            raise ValueError(
                f"row {number} has {len(line)} values, and the header has {len(header)}. Separate them by commas, and "
                "put a value that has a comma in double quotes"
            )
    return tuple(_named(header, line) for line in lines)


def _day(text: object) -> date:
    try:
        day = date.fromisoformat(str(text))
    except ValueError:
        day = date.min
    if not 1900 < day.year < 9000:
        raise ValueError(f"{text} is no day of a shop. Write it as 2024-03-31")
    return day


def _with_any_reason(blocked: object) -> object:
    return {blocked: ""} if isinstance(blocked, str) else blocked


Row = Annotated[Texts, PlainValidator(_row, json_schema_input_type=_AnyRow)]
Rows = Annotated[tuple[Texts, ...], PlainValidator(_rows, json_schema_input_type=list[_AnyRow] | str)]
Blocked = Annotated[dict[Name, str], BeforeValidator(_with_any_reason, json_schema_input_type=dict[str, str] | str)]


class _Part(Document):
    @model_validator(mode="before")
    @classmethod
    def _has_only_filled_fields(cls, fields: Any) -> Any:
        for name, value in fields.items() if isinstance(fields, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"{name}: unknown field. {suggestion(str(name), cls.model_fields)}")
            if value is None:
                raise ValueError(f"{name}: has no value. Give it one, such as [] for no rows, or remove it")
        return fields


class Expectations(_Part):
    expect: Rows | None = None
    """All of the table's rows, in any order, by some of their columns."""
    contains: Annotated[Rows, Field(min_length=1)] | None = None
    """Some of them."""
    quarantined: dict[Name, Rows] = {}
    """By table, all the rows in quarantine. `_reason` is a part of the reason."""
    blocked: Blocked = {}
    """The table whose batch is blocked, or a part of the reason by table."""

    @property
    def expects_anything(self) -> bool:
        return self.expect is not None or bool(self.contains or self.quarantined or self.blocked)


class Day(Expectations):
    """A run that reads the source as it was at the close of a day."""

    day: Annotated[date, PlainValidator(_day, json_schema_input_type=str)]
    given: dict[Name, Rows] = {}
    """The rows that were added or changed on this day."""
    deleted: dict[Name, Rows] = {}
    accept: Names = ()
    """Tables whose guards are waived in this run."""


class UnitTest(Expectations):
    name: str = Field(min_length=1)
    description: str = ""
    given: dict[Name, Rows] = {}
    days: tuple[Day, ...] = ()
    """In the order in which they are loaded."""
    checks: bool = True
    """Whether the declared checks and audits apply."""

    @property
    def expectations(self) -> list[Expectations]:
        return [self, *self.days]

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not any(one.expects_anything for one in self.expectations):
            raise ValueError("it expects nothing, so it cannot fail. Add expect, contains, quarantined or blocked")
        if self.days and self.expects_anything and self.days[-1].expects_anything:
            raise ValueError("both the test and its last day say what to expect then. Move it all to one of them")
        return self


class UnitTests(_Part):
    columns: dict[Name, dict[Name, Type]] = {}
    """By ODS table, the columns that its source has and its declaration does not list."""
    defaults: dict[Name, Row] = {}
    """By table, the values of the columns that a given row leaves out."""
    given: dict[Name, Rows] = {}
    """Rows that every test starts with."""
    tests: tuple[UnitTest, ...]

    @model_validator(mode="after")
    def _has_named_tests(self) -> Self:
        if not self.tests:
            raise ValueError("tests: there is none. Add one, or remove this file")
        for name, times in Counter(test.name for test in self.tests).items():
            if times > 1:
                raise ValueError(f"tests: two are named '{name}'. Rename one")
        return self


def unit_test_files(root: Path) -> dict[str, str]:
    """The table that each file tests, by the file's path in the project."""
    paths = sorted((root / TABLES_FOLDER).glob("[!.]*.test.y*ml"))
    return {f"{TABLES_FOLDER}/{path.name}": path.stem.removesuffix(".test").lower() for path in paths}


def read_unit_tests(root: Path, file: str) -> UnitTests:
    return parse(UnitTests, read_fields(root, file, _TextLoader), file)
