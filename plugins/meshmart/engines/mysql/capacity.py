"""Tables that MySQL cannot hold, and what to do about them."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
from pymysql.constants import ER

from meshmart.core.column_names import free_name
from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError

_TOO_WIDE = (ER.TOO_BIG_ROWSIZE, ER.TOO_MANY_FIELDS, ER.CANT_CREATE_TABLE)


@contextmanager
def holding(table: str, columns: Columns) -> Iterator[None]:
    """Around making or filling a table."""
    for name in columns:
        if name != (fitting := free_name(name, ())):
            raise MeshmartError(
                f"{table}: MySQL takes no emoji, and at most 64 characters, in the name of a column. Rename {name}, "
                f"as in `{fitting}: {{type: text, from: {name}}}` for a source table."
            )
    try:
        yield
    except pymysql.MySQLError as error:
        code, *text = error.args
        if code not in _TOO_WIDE or (code == ER.CANT_CREATE_TABLE and "Too many columns" not in str(text)):
            raise
        raise MeshmartError(
            f"{table} is too wide for MySQL, with {len(columns):,} columns. InnoDB holds 1,017 columns and about 8,000 "
            "bytes in a row, of which a text takes up to 41. List the source columns that you do not need under "
            "`omit`, declare numbers and dates as such, or use a DuckDB warehouse."
        ) from None
