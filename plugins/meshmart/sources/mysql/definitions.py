"""How a MySQL table is defined. Its columns come from information_schema, which a grant on some columns opens too."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa
import sqlglot
from pymysql.constants import ER
from sqlalchemy.dialects import mysql
from sqlglot import exp

from meshmart.sources.database import Definition

_COLUMNS = (
    "SELECT column_name, column_type, character_set_name, collation_name FROM information_schema.columns "
    "WHERE {} ORDER BY ordinal_position"
)
_KEYS = "SELECT column_name FROM information_schema.key_column_usage WHERE {}"
_PRIMARY_KEY = (
    "SELECT column_name FROM information_schema.statistics WHERE {} AND index_name = 'PRIMARY' ORDER BY seq_in_index"
)
_TABLE_COMMENT = "SELECT table_comment FROM information_schema.tables WHERE {} AND table_type <> 'VIEW'"
_COMMENTS = "SELECT column_name, column_comment FROM information_schema.columns WHERE {}"
_TYPE = re.compile(r"(?P<name>\w+)(?:\((?P<arguments>.*)\))?(?P<rest>.*)", re.DOTALL)
_NOT_SHOWN = (ER.TABLEACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR, ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR)


class Place(NamedTuple):
    database: str | None
    """None for the connection's own."""
    table: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    def quoted(self, connection: sa.Connection) -> str:
        return ".".join(map(connection.dialect.identifier_preparer.quote_identifier, filter(None, self)))

    def looked_up(self, connection: sa.Connection, query: str) -> "sa.CursorResult[*tuple[Any, ...]]":
        """`query` is on information_schema, with a gap for the condition that picks this table."""
        is_here = f"table_schema = {':database' if self.database else 'DATABASE()'} AND table_name = :table"
        return connection.execute(sa.text(query.format(is_here)), self._asdict())


@dataclass(frozen=True)
class StoredColumn:
    name: str
    type: str
    """Such as `decimal(6,2) unsigned`."""
    charset: str | None
    collation: str | None
    is_key: bool
    """Whether it is part of a primary, unique or foreign key."""


@dataclass(frozen=True)
class Cascade:
    """A foreign key through which a change to `parent` changes other rows. The binlog has no events for those."""

    database: str | None
    parent: str
    columns: tuple[str, ...]
    on_delete: bool
    on_update: bool


def stored_columns(connection: sa.Connection, place: Place) -> list[StoredColumn]:
    keys = set(place.looked_up(connection, _KEYS).scalars())
    rows = place.looked_up(connection, _COLUMNS)
    columns = [StoredColumn(name, type, charset, collation, name in keys) for name, type, charset, collation in rows]
    if not columns:
        # Of a broken view. Only a query on it gives the reason.
        connection.exec_driver_sql(f"SELECT * FROM {place.quoted(connection)} LIMIT 0")
    return columns


def definition_of(connection: sa.Connection, place: Place, columns: list[StoredColumn], is_partial: bool) -> Definition:
    types = {column.name: _native(column.type) for column in columns}
    key = list(place.looked_up(connection, _PRIMARY_KEY).scalars())
    return Definition(place.table, types, key, place.database and sa.quoted_name(place.database, True), is_partial)


def comments_on(connection: sa.Connection, place: Place) -> tuple[str | None, dict[str, str | None]]:
    columns = {row[0]: row[1] for row in place.looked_up(connection, _COMMENTS)}
    return place.looked_up(connection, _TABLE_COMMENT).scalar(), columns


def _native(text: str) -> sa.types.TypeEngine[Any]:
    """NullType for a type that we do not know, such as POINT or VECTOR."""
    parts = _TYPE.fullmatch(text)
    kind: Any = parts and mysql.base.ischema_names.get(parts["name"])
    if not (parts and kind):
        return sa.types.NullType()
    arguments = parts["arguments"] or ""
    if kind in (mysql.ENUM, mysql.SET):
        labels = [label.replace("''", "'") for label in re.findall(r"'((?:''|[^'])*)'", arguments)]
        return kind(*labels, **({"retrieve_as_bitwise": True} if kind is mysql.SET else {}))
    sizes = list(map(int, re.findall(r"\d+", arguments)))
    if kind in (mysql.DATETIME, mysql.TIMESTAMP, mysql.TIME):
        return kind(fsp=sizes[0] if sizes else None)
    return kind(*sizes, **{word: True for word in ("unsigned", "zerofill") if word in parts["rest"]})


def statement_of(connection: sa.Connection, place: Place) -> str | None:
    """Its CREATE TABLE. None unless the user has a privilege on all of the table."""
    try:
        return str(connection.exec_driver_sql(f"SHOW CREATE TABLE {place.quoted(connection)}").one()[1])
    except sa.exc.DBAPIError as error:
        if error.orig is None or error.orig.args[0] not in _NOT_SHOWN:
            raise
        return None


def cascades_into(connection: sa.Connection, table: Place, statement: str) -> list[Cascade]:
    """Those that reach a table, also by way of others. MariaDB shows a reader their rules only in the statement."""
    found: list[Cascade] = []
    children = [table]
    for at, child in enumerate(children):
        # The user need not be allowed to see the tables that this one refers to.
        text = statement_of(connection, child) or "" if at else statement
        for line in re.findall(r"^  CONSTRAINT .* FOREIGN KEY .* (REFERENCES .*?),?$", text, re.MULTILINE):
            (key,) = sqlglot.parse_one(f"CREATE TABLE t (c INT {line})", "mysql").find_all(exp.Reference)
            options, parent = key.args.get("options") or (), key.this.this
            rules = [any(f"ON {e} {r}" in options for r in ("CASCADE", "SET NULL")) for e in ("DELETE", "UPDATE")]
            if any(rules):
                place = Place(parent.db or child.database, parent.name)
                found.append(Cascade(*place, tuple(column.name.lower() for column in key.this.expressions), *rules))
                if place not in children:
                    children.append(place)
    return found
