"""Opens SQLAlchemy URLs, for sources and warehouses alike, and words their failures without the password."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pymysql
import sqlalchemy as sa

from meshmart.connections import tls
from meshmart.connections.mysql_client import CONNECT_SECONDS, MySqlConnection
from meshmart.connections.urls import safe_name
from meshmart.core.errors import MeshmartError, Quoted, UnreachableError, database_text

# Too many connections, shutdown, lock wait, deadlock, interrupted, killed, and the client's "no answer" codes.
_PASSING_FAILURES = {0, 1040, 1053, 1205, 1213, 1317, 1927, 2002, 2003, 2006, 2013}
# Logins and grants, names and shapes of tables, the server's limits, and the client's own codes.
_ABOUT_NO_ROW = {
    *_PASSING_FAILURES,
    *(*range(1040, 1061), 1129, 1130, 1142, 1143, 1227, 1251, 1370, 1698, 1820, 1862, 3118, 3159, 4151),
    *(1070, 1071, 1074, 1111, 1117, 1118, 1146, 1242, 1267, 1305, 1356),
    *(1021, 1030, 1038, 1104, 1114, 1148, 1153, 1203, 1226, 1290, 1792, 1969, 3024, 3948),
    *range(2000, 3000),
}
# PostgreSQL's SQLSTATEs for the same two: by class, or in full. A failed login has none, only a text.
_PASSING_STATES = ("08", "40", "53300", "55P03", "57")
_STATES_ABOUT_NO_ROW = (*_PASSING_STATES, "0A", "25", "28", "3D", "42", "53", "54", "55")
_REFUSED_LOGIN = re.compile(
    r"FATAL:(?!.*(the database system is|too many|connection slots))|SSL|certificate|no password"
)


def parse_url(location: str) -> sa.URL:
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # An unescaped @ in a password puts the password's tail into the host, which drivers quote in their errors.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise MeshmartError(
            f"{safe_name(location)} is not a valid URL. The form is mysql+pymysql://user:password@host:3306/database, "
            "with signs such as @ and / in the password written as %40 and %2F."
        )
    if url.get_backend_name() == "mysql" and not url.database:
        raise MeshmartError(f"{safe_name(location)} names no database. Add /database after the host.")
    return url.update_query_pairs(tls.empty_options(location)) if url.get_backend_name() == "mysql" else url


def _answer_of(error: BaseException) -> str | Quoted:
    text = str(error.args[-1] or "the connection was lost")
    if isinstance(error, pymysql.MySQLError):
        code = error.args[0]
        return (
            text
            if code in _ABOUT_NO_ROW
            else database_text(text, f"error {code}" if isinstance(code, int) else "an error")
        )
    if state := getattr(error, "pgcode", None):
        text = error.diag.message_primary  # type: ignore[attr-defined]
        return text if state.startswith(_STATES_ABOUT_NO_ROW) else database_text(text, f"error {state}")
    if isinstance(error, sqlite3.Error):
        is_about_no_row = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR
    else:
        # The DB-API's class for failures of the connection and the server.
        is_about_no_row = type(error).__name__ == "OperationalError"
    return text if is_about_no_row else database_text(text, type(error).__name__)


def _is_passing(error: BaseException) -> bool:
    if not hasattr(error, "pgcode"):
        return error.args[0] in _PASSING_FAILURES
    if error.pgcode:
        return bool(error.pgcode.startswith(_PASSING_STATES))
    is_login = str(error).startswith("connection to server")
    return type(error).__name__ != "ProgrammingError" and not (is_login and _REFUSED_LOGIN.search(str(error)))


@contextmanager
def failures_of(role: str, location: str) -> Iterator[None]:
    try:
        yield
    except (pymysql.MySQLError, sa.exc.DBAPIError) as error:
        cause = getattr(error, "orig", None) or error
        kind = UnreachableError if _is_passing(cause) else MeshmartError
        raise kind.answer(f"{role} {safe_name(location)}", _answer_of(cause)) from None


def _open_mysql(url: sa.URL, options: dict[str, Any]) -> pymysql.Connection:
    """Certificates are read for each connection, so that a live loop picks up renewed ones."""
    try:
        return MySqlConnection(**options, **tls.driver_arguments(url.query))
    except pymysql.OperationalError as error:
        if reason := tls.refusal(error, url.query):
            raise ValueError(reason) from None
        raise


@lru_cache(maxsize=16)
def _engine(url: sa.URL, driver_options: tuple[tuple[str, Any], ...]) -> sa.Engine:
    if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
    if url.get_driver_name() != "pymysql":
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=dict(driver_options))
    plain = url.difference_update_query(list(filter(tls.is_tls_option, url.query)))
    engine = sa.create_engine(plain, poolclass=sa.NullPool, connect_args=dict(driver_options))
    sa.event.listen(engine, "do_connect", lambda _dialect, _record, _args, options: _open_mysql(url, options))
    return engine


def connect(url: sa.URL, **driver_options: Any) -> sa.Connection:
    try:
        return _engine(url, tuple(driver_options.items())).connect()
    except (ImportError, TypeError, ValueError, OSError, sa.exc.ArgumentError) as error:
        raise MeshmartError(f"Cannot use {safe_name(url.render_as_string())}: {error}") from None


def driver_of(connection: sa.Connection) -> pymysql.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, pymysql.Connection)
    return driver
