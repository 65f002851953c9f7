"""Comments as MySQL can hold them, and how they are changed without touching a row."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator

import pymysql
from pymysql.constants import ER

from meshmart.engines.comments import Comments
from meshmart.engines.mysql.loading import quoted

log = logging.getLogger(__name__)

_TABLE_CHARACTERS, _COLUMN_CHARACTERS = 2048, 1024
_DEFINITION_BYTES, _BYTES_A_COLUMN = 60_000, 20
"""MariaDB keeps the names and comments of all of a table's columns in 64 KB."""
_LOCK_WAIT_SECONDS = 2
_HERE = "WHERE table_schema = DATABASE() AND table_name = %s"


def _in_three_bytes(text: str) -> str:
    """A server keeps comments in utf8mb3, and refuses an emoji or makes it a question mark."""
    return "".join(c if ord(c) <= 0xFFFF else f"[{unicodedata.name(c, f'U+{ord(c):X}').lower()}]" for c in text)


def fitted(comments: Comments, columns: Iterable[str]) -> Comments:
    room = _DEFINITION_BYTES - sum(len(name.encode()) + _BYTES_A_COLUMN for name in columns)
    most = _COLUMN_CHARACTERS
    while most:
        found = comments.cut(_TABLE_CHARACTERS, most, _in_three_bytes)
        if sum(len(text.encode()) for text in found.columns.values()) <= room:
            return found
        most = most * 3 // 4
    return Comments(found.table)


def clause(driver: pymysql.Connection, text: str | None) -> str:
    return f" COMMENT {driver.escape(text)}" if text else ""


def _changes(driver: pymysql.Connection, table: str, wanted: Comments) -> Iterator[str]:
    """A column's comment is changed by giving all of its definition again, which is the stored one."""
    with driver.cursor() as cursor:
        cursor.execute(f"SELECT table_comment FROM information_schema.tables {_HERE} AND table_type <> 'VIEW'", [table])
        if not (stored := cursor.fetchall()):
            return
        cursor.execute(
            "SELECT column_name, column_type, collation_name, is_nullable, column_comment "
            f"FROM information_schema.columns {_HERE} AND extra = ''",
            [table],
        )
        columns = cursor.fetchall()
    wanted = fitted(wanted, (name for name, *_ in columns))
    if stored[0][0] != wanted.table:
        yield f"COMMENT {driver.escape(wanted.table)}"
    for name, type, collation, is_nullable, comment in columns:
        if comment != (text := wanted.columns.get(name, "")):
            definition = type + f" COLLATE {collation}" * bool(collation) + " NOT NULL" * (is_nullable == "NO")
            yield f"MODIFY {quoted([name])} {definition}{clause(driver, text)}"


def alter_comments(driver: pymysql.Connection, table: str, wanted: Comments) -> bool:
    """A view shows its table's by itself. An ALTER waits for open queries, and new ones behind it, so it gives up."""
    if not (changes := list(_changes(driver, table, wanted))):
        return True
    with driver.cursor() as cursor:
        cursor.execute(f"SET @meshmart_wait = @@lock_wait_timeout, lock_wait_timeout = {_LOCK_WAIT_SECONDS}")
        try:
            cursor.execute(f"ALTER TABLE {quoted([table])} {', '.join(changes)}, ALGORITHM = INPLACE, LOCK = NONE")
        except pymysql.OperationalError as error:
            if error.args[0] != ER.LOCK_WAIT_TIMEOUT:
                raise
            log.warning("%s: a long query is reading it, so its comments are left for the next run.", table)
            is_done = False
        else:
            is_done = True
        cursor.execute("SET lock_wait_timeout = @meshmart_wait")
    return is_done
