"""MySQL cuts a result short, or gives NULL for a value, with no more than a warning."""

import pymysql
from pymysql.constants import ER

from meshmart.core.errors import MeshmartError, Quoted, SourceError

_INCOMPLETE_RESULT = 1931
_LOSSES = (ER.CUT_VALUE_GROUP_CONCAT, ER.WARN_ALLOWED_PACKET_OVERFLOWED, _INCOMPLETE_RESULT)
# These speak of a statement's spelling, and not of its result.
_DEPRECATIONS = (ER.WARN_DEPRECATED_SYNTAX, 1681, 3719, 3778)


def refuse_any(driver: pymysql.Connection, table: str) -> None:
    """For a source's query that has ended with warnings."""
    for code, message in warnings_of(driver):
        if code not in _DEPRECATIONS:
            raise SourceError(
                f"The source gave warning {code} while {table} was read, so its values may be wrong",
                Quoted(f": {message}", ""),
                ". Nothing was landed. Mend the view, column or setting that causes it, or `omit` the column.",
            )


def refuse_losses(driver: pymysql.Connection) -> None:
    """For the warehouse, where a user's SELECT may rightly warn, as of a text that is no number."""
    for code, message in warnings_of(driver):
        if code in _LOSSES:
            raise MeshmartError(f"The warehouse cut a result short: {message}. Raise that limit at the server.")


def warnings_of(driver: pymysql.Connection) -> list[tuple[int, str]]:
    """Of a statement that has ended with some."""
    with driver.cursor() as cursor:
        cursor.execute("SHOW WARNINGS")
        if not (warnings := cursor.fetchall()):
            raise MeshmartError("The server gave a warning and did not keep its text. Raise its max_error_count.")
        return [(code, text.rstrip(".")) for _, code, text in warnings]
