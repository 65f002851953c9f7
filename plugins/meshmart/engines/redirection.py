"""Makes a query read other tables, or other rows, under the names that it gives."""

import re
from collections.abc import Callable, Collection

import sqlglot
from sqlglot import exp

from meshmart.core.statements import Sql, tables_in
from meshmart.engines.base import Query


def tree_naming(query: Query, tables: Collection[str]) -> exp.Expr | None:
    """A tree of the query that may be changed, or None if it cannot be about any of these tables."""
    if not isinstance(query, str):
        return query.copy() if any(table.name in tables for table in query.find_all(exp.Table)) else None
    return sqlglot.parse_one(query, "duckdb") if any(word in tables for word in re.findall(r"\w+", query)) else None


def redirect(tree: exp.Expr, source_of: Callable[[str], str | None]) -> None:
    """`source_of` is asked for each mention of a table. It gives another name, an `Sql` for rows, or None."""
    for table in tables_in(tree):
        if table.db or not (source := source_of(table.name)):
            continue
        alias = table.args.get("alias") or exp.TableAlias(this=exp.to_identifier(table.name, quoted=True))
        if isinstance(source, Sql):
            rows = sqlglot.parse_one(source, "duckdb")
            table.replace(exp.Subquery(this=rows, alias=alias, joins=table.args.get("joins")))
        else:
            table.set("this", exp.to_identifier(source, quoted=True))
            table.set("alias", alias)


def as_given(tree: exp.Expr, query: Query) -> Query:
    """An engine takes a tree for a user's SELECT, so meshmart's own goes on as text."""
    return Sql(tree.sql("duckdb")) if isinstance(query, str) else tree
