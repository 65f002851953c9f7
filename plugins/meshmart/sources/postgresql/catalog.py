"""Finds a table by its name, with or without a schema, and the columns of it that the user may read."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from meshmart.sources.database import Definition, name_among

_TABLES = sa.text(
    """SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid)
       FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
       WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_|^information_schema$'"""
)
# A partition's or an heir's rows are read with its parent's.
_CONTENTS = sa.text(
    """SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE n.nspname || '.' END || c.relname,
              c.relkind IN ('v', 'm')
       FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
       WHERE c.relkind IN ('r', 'p', 'v', 'm') AND n.nspname !~ '^pg_|^information_schema$'
         AND NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = c.oid) ORDER BY 1"""
)
# A domain stands for the type that it is based on.
_COLUMNS = sa.text(
    """WITH RECURSIVE typed (number, type, modifier) AS (
           SELECT attnum, atttypid, atttypmod FROM pg_attribute
           WHERE attrelid = :table AND attnum > 0 AND NOT attisdropped
           UNION ALL
           SELECT c.number, t.typbasetype, t.typtypmod
           FROM typed AS c JOIN pg_type AS t ON t.oid = c.type AND t.typtype = 'd')
       SELECT a.attname, CASE WHEN t.typcategory = 'A' THEN 'array' ELSE format_type(t.oid, NULL) END,
              regexp_match(format_type(t.oid, c.modifier), '\\((\\d+),?(-?\\d+)?\\)')::integer[],
              has_column_privilege(a.attrelid, a.attnum, 'SELECT')
       FROM typed AS c JOIN pg_type AS t ON t.oid = c.type AND t.typtype <> 'd'
       JOIN pg_attribute AS a ON a.attrelid = :table AND a.attnum = c.number ORDER BY c.number"""
)
_PRIMARY_KEY = sa.text(
    """SELECT a.attname FROM pg_constraint AS c CROSS JOIN unnest(c.conkey) WITH ORDINALITY AS part (number, place)
       JOIN pg_attribute AS a ON a.attrelid = c.conrelid AND a.attnum = part.number
       WHERE c.conrelid = :table AND c.contype = 'p' ORDER BY part.place"""
)
_COMMENTS = sa.text(
    """SELECT a.attname, d.description FROM pg_description AS d
       LEFT JOIN pg_attribute AS a ON a.attrelid = d.objoid AND a.attnum = d.objsubid
       WHERE d.classoid = CAST('pg_class' AS regclass) AND d.objoid = :table"""
)
_MONEY_SCALE = sa.text("SELECT scale(CAST(CAST(0 AS money) AS numeric))")
_PLAIN: dict[str, Any] = {
    "smallint": sa.SMALLINT,
    "integer": sa.INTEGER,
    "bigint": sa.BIGINT,
    "boolean": sa.BOOLEAN,
    "real": sa.REAL,
    "double precision": sa.DOUBLE_PRECISION,
    "date": sa.DATE,
    "character": sa.CHAR,
    "character varying": sa.VARCHAR,
    "bytea": postgresql.BYTEA,
}


class Money(sa.NUMERIC[Any]):
    """Its scale is that of the database's currency."""


class Array(sa.VARCHAR):
    pass


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str


def find(connection: sa.Connection, name: str) -> Relation:
    """A name without a schema means what it does in the user's own queries, by the search path."""
    known: dict[str, Relation] = {}
    for oid, schema, table, is_on_path in connection.execute(_TABLES):
        known |= dict.fromkeys([f"{schema}.{table}", *[table] * is_on_path], Relation(oid, schema, table))
    return known[name_among(list(known), name, connection.engine.url)]


def contents(connection: sa.Connection) -> tuple[list[str], list[str]]:
    """The tables and the views of all schemas, by names that `find` takes."""
    found = connection.execute(_CONTENTS).all()
    return [name for name, is_view in found if not is_view], [name for name, is_view in found if is_view]


def definition_of(connection: sa.Connection, table: Relation) -> Definition:
    columns = connection.execute(_COLUMNS, {"table": table.oid}).all()
    types = {name: _native(connection, type, sizes or ()) for name, type, sizes, is_granted in columns if is_granted}
    key = list(connection.scalars(_PRIMARY_KEY, {"table": table.oid}))
    return Definition(table.name, types, key, table.schema, is_partial=len(types) < len(columns))


def comments_on(connection: sa.Connection, table: Relation) -> tuple[str | None, dict[str, str | None]]:
    found = {row.attname: row.description for row in connection.execute(_COMMENTS, {"table": table.oid})}
    return found.pop(None, None), found


def _native(connection: sa.Connection, name: str, sizes: Any) -> sa.types.TypeEngine[Any]:
    """Any type that is not named here is read as the server's text for it."""
    if name == "numeric" and sizes:
        # The scale may be negative, or above the precision.
        precision, scale = sizes
        return sa.NUMERIC(max(precision - min(scale, 0), scale), max(scale, 0))
    if name == "numeric":
        return sa.NUMERIC()
    if name == "money":
        return Money(19, connection.scalar(_MONEY_SCALE))
    if name in ("timestamp with time zone", "timestamp without time zone"):
        return postgresql.TIMESTAMP("without" not in name, sizes[0] if sizes else 6)
    if name in _PLAIN:
        return _PLAIN[name](*sizes[:1])
    # Without a length it stands for text of any size, where TEXT would be taken for MySQL's 64 KB.
    return Array() if name == "array" else sa.VARCHAR()
