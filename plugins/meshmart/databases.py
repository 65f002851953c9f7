"""Opens SQLAlchemy URLs, for sources and warehouses alike, and words their failures without the password."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pymysql
import sqlalchemy as sa

from meshmart import tls
from meshmart.connections import safe_name
from meshmart.errors import MeshmartError, UnreachableError
from meshmart.mysql_client import CONNECT_SECONDS, MySqlConnection

# Too many connections, shutdown, lock wait, deadlock, interrupted, killed, and the client's "no answer" codes.
_PASSING_FAILURES = {0, 1040, 1053, 1205, 1213, 1317, 1927, 2002, 2003, 2006, 2013}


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


@contextmanager
def failures_of(role: str, location: str) -> Iterator[None]:
    try:
        yield
    except (pymysql.MySQLError, sa.exc.DBAPIError) as error:
        cause = getattr(error, "orig", None) or error
        message = f"The {role} {safe_name(location)} answered: {cause.args[-1] or 'the connection was lost'}"
        raise (UnreachableError if cause.args[0] in _PASSING_FAILURES else MeshmartError)(message) from None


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
