"""A PyMySQL connection that behaves the same on every server, and never waits for a dead one."""

import io
import ssl
import weakref
from functools import partial
from typing import Any, ClassVar

import pymysql
from pymysql.constants import CLIENT, CR

from meshmart.core.waiting import Wait

CONNECT_SECONDS = 10
QUIET_SECONDS: float = 15
"""After so long without a byte, a second connection asks the server what the first is doing."""
_STRIKES = 2
_WRITE_SECONDS = 600
_UNANSWERED = (CR.CR_CONNECTION_ERROR, CR.CR_CONN_HOST_ERROR, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST)
_SENDING = ("Writing to net", "Sending to client")

# A server's defaults and its init_connect can set any of these. The statement has no empty string, which one SQL mode
# reads as NULL. MariaDB alone runs the first comment, and MySQL alone the second. MySQL lets only an
# administrator set max_error_count.
_SESSION = """SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES',
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_auto_is_null = 0, sql_safe_updates = 0,
    sql_quote_show_create = 1, sql_notes = 0, max_sort_length = 1024,
    group_concat_max_len = 1073741824, completion_type = 'NO_CHAIN', net_write_timeout = 3600
    /*M!100304 , max_error_count = 64, max_statement_time = 0, system_versioning_asof = DEFAULT */
    /*!50708 , max_execution_time = 0 */"""


class MySqlConnection(pymysql.Connection):
    _unverified: ClassVar[ssl.SSLContext | None] = None

    def __init__(self, **options: Any) -> None:
        self._options = {"write_timeout": _WRITE_SECONDS, **options, "charset": "utf8mb4", "collation": None}
        # The driver's own connect_timeout ends when the port opens, before the server has said anything.
        super().__init__(**self._options | {"read_timeout": options.get("connect_timeout", CONNECT_SECONDS)})
        try:
            self.query(_SESSION)
            # Only now does the driver know what init_connect has made of it.
            if self.autocommit_mode is not None:
                self.autocommit(self.autocommit_mode)
            self.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self._id, *self._server = self._row("SELECT CONNECTION_ID(), @@hostname, @@port")
        except BaseException:
            self._force_close()  # type: ignore[attr-defined]
            raise
        self._read_timeout = options.get("read_timeout") or QUIET_SECONDS
        self._rfile.close()  # type: ignore[has-type]
        self._rfile = io.BufferedReader(_WatchedSocket(self, is_limited=bool(options.get("read_timeout"))))

    def _request_authentication(self) -> None:
        """PyMySQL 1.1 does not try TLS unasked, and when asked, logs in without it to a server that has none."""
        driver: Any = self
        if not driver.server_capabilities & CLIENT.SSL:
            if self._options.get("ssl"):
                refusal = "SSL is required but the server doesn't support it"
                raise pymysql.OperationalError(CR.CR_SSL_CONNECTION_ERROR, refusal)
        elif not driver.ssl and not self._options.get("ssl_disabled"):
            driver.ssl, driver.ctx = True, self._create_ssl_ctx({})
            driver.client_flag |= CLIENT.SSL
        super()._request_authentication()  # type: ignore[misc]

    def _create_ssl_ctx(self, options: Any) -> ssl.SSLContext:
        """Without TLS options PyMySQL loads the system's certificates for each connection, and verifies nothing."""
        create = super()._create_ssl_ctx  # type: ignore[misc]
        if options:
            return create(options)
        MySqlConnection._unverified = MySqlConnection._unverified or create(options)
        return MySqlConnection._unverified

    def _row(self, query: str) -> tuple[Any, ...]:
        with self.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetchone() or ()

    def activity(self) -> str | None:
        """What the server is doing for this connection. None if it does not answer, or owes no more work."""
        try:
            with MySqlConnection(**self._options | {"read_timeout": self.connect_timeout}) as other:
                # Behind a proxy or a load balancer, the id may mean another connection.
                if other._server != self._server or self._id != self.thread_id():
                    return "it is up"
                found = other._row(f"SELECT command, state FROM information_schema.processlist WHERE id = {self._id:d}")
        except pymysql.MySQLError as error:
            return None if error.args[0] in _UNANSWERED else "it is up"
        return None if not found or found[0] == "Sleep" or found[1] in _SENDING else found[1] or "it is working"


class _WatchedSocket(io.RawIOBase):
    """Waits for as long as the server works on the query, unless the URL has a `read_timeout`."""

    def __init__(self, connection: Any, is_limited: bool) -> None:
        # A strong reference would keep a dropped connection, and its locks, until the next garbage collection.
        self._connection: Any = weakref.proxy(connection)
        self._is_limited = is_limited

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        connection, wait, strikes = self._connection, Wait(), 0
        if connection._sock.gettimeout() != connection._read_timeout:
            connection._sock.settimeout(connection._read_timeout)
            # PyMySQL 1.2 remembers what it last set.
            connection._current_timeout = connection._read_timeout
        while True:
            try:
                return connection._sock.recv_into(buffer)
            except TimeoutError:
                if self._is_limited:
                    raise
            activity = connection.activity()
            # One look may fall between the query's end and its answer's arrival.
            strikes = 0 if activity else strikes + 1
            if strikes == _STRIKES:
                raise TimeoutError("the server has stopped answering")
            state = f"the server {connection.host}:{connection.port} to answer connection {connection.thread_id()}"
            wait.report(partial("{}: {}".format, state, activity or "no sign of life"))
