"""Finds the tables that a query mentions, and puts other rows in their places."""

from collections.abc import Sequence
from functools import lru_cache

import sqlglot
from sqlglot import exp

from meshmart.core.statements import Sql, identifier, tables_in
from meshmart.engines.base import Query
from meshmart.engines.dialects import to_duckdb


@lru_cache(maxsize=16)
def _parsed(query: str) -> exp.Expr:
    return sqlglot.parse_one(query, "duckdb")


def parsed(query: Query) -> exp.Expr:
    """Not to be changed, since a query is routed and then planned from one parse."""
    return _parsed(query) if isinstance(query, str) else query


def tree_of(query: Query) -> exp.Expr:
    return parsed(query).copy()


def mentions_in(tree: exp.Expr) -> list[exp.Table]:
    """Each once, and in the same order for a copy of the tree. A table function is none."""
    return list({id(table): table for table in tables_in(tree) if isinstance(table.this, exp.Identifier)}.values())


def _needs_alias(table: exp.Table) -> bool:
    return not (table.alias or table.args.get("pivots"))


def put_in_place(table: exp.Table, rows: exp.Expr) -> None:
    if _needs_alias(table):
        table.set("alias", exp.TableAlias(this=table.this))
    table.set("this", rows)


def over_sources(query: Query, mentions: Sequence[exp.Table], sources: Sequence[Sql]) -> Sql:
    """The query for DuckDB, with one of the `sources` in the place of each of its mentions."""
    if not isinstance(query, str):
        for table, source in zip(mentions_in(tree := query.copy()), sources, strict=True):
            put_in_place(table, exp.Var(this=f"({source})"))
        return to_duckdb(tree)
    # The text is DuckDB's already, and a round trip through SQLGlot might change its meaning.
    text: str = query
    for table, source in sorted(zip(mentions, sources, strict=True), key=lambda pair: -pair[0].this.meta["start"]):
        place, alias = table.this.meta, f" AS {identifier(table.name)}" if _needs_alias(table) else ""
        text = f"{text[: place['start']]}({source}){alias}{text[place['end'] + 1 :]}"
    return Sql(text)
