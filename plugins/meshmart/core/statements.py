"""Builds meshmart's own SQL, in DuckDB's dialect, with every name quoted and every value escaped by SQLGlot.

In a template, `{name}` takes an identifier, a list of them, a number, a date, a `Staged` or another `Sql`.
`{name:a}` qualifies identifiers with the alias `a`, and `{name:value}` takes text, or a list, as values.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from string import Formatter

from sqlglot import exp, parse_one
from sqlglot.optimizer.scope import traverse_scope

from meshmart.core.column_types import Columns, ColumnType


class Sql(str):
    """Text that is SQL already."""


@dataclass(frozen=True)
class Staged:
    """A temporary table of a stage. In a template it stands for its name."""

    name: str
    count: int

    @property
    def rows(self) -> Sql:
        return sql("FROM {table}", table=self)


TRUE = Sql("TRUE")
FALSE = Sql("FALSE")


@lru_cache(maxsize=4096)
def identifier(name: str) -> Sql:
    return Sql(exp.to_identifier(name, quoted=True).sql("duckdb"))


def literal(value: object) -> Sql:
    if type(value) is int:
        return Sql(value)
    if isinstance(value, date):
        kind = "TIMESTAMP" if isinstance(value, datetime) else "DATE"
        return Sql(f"CAST('{value}' AS {kind})")
    return _constant(value) if isinstance(value, str | bool | None) else Sql(exp.convert(value).sql("duckdb"))


@lru_cache(maxsize=1024)
def _constant(value: str | bool | None) -> Sql:
    return Sql(exp.convert(value.replace("\0", "\ufffd") if isinstance(value, str) else value).sql("duckdb"))


def type_name(column: ColumnType) -> Sql:
    names = {"text": "VARCHAR", "integer": "BIGINT", "date or timestamp": "TIMESTAMP"}
    return Sql(names.get(column.kind, str(column).upper()))


class _Template(Formatter):
    def format_field(self, value: object, spec: str) -> str:
        if isinstance(value, Sql):
            return value
        if isinstance(value, Staged):
            return identifier(value.name)
        if isinstance(value, ColumnType):
            return type_name(value)
        if isinstance(value, str) and spec != "value":
            return f"{spec}.{identifier(value)}" if spec else identifier(value)
        if isinstance(value, Iterable) and not isinstance(value, str):
            return ", ".join(self.format_field(item, spec) for item in value)
        return literal(value)


_TEMPLATE = _Template()


def sql(template: str, /, **parts: object) -> Sql:
    return Sql(_TEMPLATE.format(template, **parts))


def all_of(conditions: Iterable[Sql]) -> Sql:
    return Sql(f"({' AND '.join(conditions) or TRUE})")


def any_of(conditions: Iterable[Sql]) -> Sql:
    return Sql(f"({' OR '.join(conditions) or FALSE})")


def each(template: str, columns: Iterable[str]) -> list[Sql]:
    """The template once for each column, which it names as `{c}`."""
    return [sql(template, c=column) for column in columns]


def matching(columns: Iterable[str], left: str, right: str) -> Sql:
    """A join condition on columns that are never NULL."""
    return all_of(each(f"{left}.{{c}} = {right}.{{c}}", columns))


def among(column: str, values: Iterable[object]) -> Sql:
    listed = list(values)
    return sql("{column} IN ({listed:value})", column=column, listed=listed) if listed else FALSE


def definitions(columns: Columns) -> list[Sql]:
    return [sql("{name} {type}", name=name, type=column) for name, column in columns.items()]


def padded(columns: Columns, given: Iterable[str], **constants: object) -> list[Sql]:
    """A select list for all the columns: those given, the constants, and NULL for the others."""
    names = set(given)
    return [
        identifier(c)
        if c in names
        else sql("CAST({value:value} AS {type}) AS {c}", value=constants.get(c), type=type, c=c)
        for c, type in columns.items()
    ]


def hashable_text(name: str, columns: Columns) -> Sql:
    """A column as text that is the same on every engine. Stored keys are hashes of it."""
    is_instant = columns[name].kind == "timestamp"
    return sql("CAST(epoch_us({c}) AS VARCHAR)" if is_instant else "CAST({c} AS VARCHAR)", c=name)


def no_rows(columns: Columns) -> Sql:
    return sql("SELECT {values} LIMIT 0", values=padded(columns, ()))


def tables_in(query: exp.Expr) -> list[exp.Table]:
    """Each mention of a stored table. A named step may have the name of the table that it reads."""
    scopes = traverse_scope(query)
    return [table for scope in scopes for table in scope.tables if table.db or table.name not in scope.cte_sources]


def over(query: Sql, **tables: exp.Query) -> exp.Expr:
    """A query of meshmart's own that reads users' SELECTs under these table names."""
    tree = parse_one(query, "duckdb")
    for table in list(tree.find_all(exp.Table)):
        if table.name in tables:
            table.replace(tables[table.name].subquery(table.alias_or_name))
    return tree
