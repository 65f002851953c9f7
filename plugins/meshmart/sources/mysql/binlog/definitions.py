"""Tells from a table's definition that its row events cannot be decoded, before the first of them is met."""

from collections.abc import Iterator

from meshmart.core.errors import SourceError
from meshmart.sources.mysql.binlog.charsets import text_decoder
from meshmart.sources.mysql.table import MySqlTable


def verify_decodable(table: MySqlTable) -> None:
    if obstacles := list(_obstacles(table)):
        raise SourceError(
            f"The binlog of {table.name} cannot be read: {'; '.join(obstacles)}. "
            "Change that, or set `live.capture: cursor`."
        )


def _obstacles(table: MySqlTable) -> Iterator[str]:
    if "WITH SYSTEM VERSIONING" in (table.statement or "").rpartition("\n)")[2]:
        yield "it is WITH SYSTEM VERSIONING"
    for column in table.stored.values():
        if column.type.endswith("COMPRESSED*/"):
            yield f"the column {column.name} is COMPRESSED"
        if column.type.endswith("/* mariadb-5.3 */"):
            yield f"the column {column.name} has an old time format, which ALTER TABLE … FORCE replaces"
        try:
            if column.charset not in (None, "binary"):
                text_decoder(column.charset)
        except ValueError as error:
            yield f"in the column {column.name}, {error}"
