"""Opens and locks a MySQL database."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import duckdb
import pymysql
import sqlalchemy as sa

from meshmart.connections.databases import connect, driver_of, failures_of, parse_url
from meshmart.core.errors import MeshmartError
from meshmart.core.waiting import Wait
from meshmart.engines.answers import answer_of
from meshmart.engines.base import PATIENCE_SECONDS, Engine, EngineOptions, Warehouse
from meshmart.engines.mysql.loading import quoted
from meshmart.engines.mysql.warehouse import STRICT, MySqlWarehouse

# Beside those that every connection gets: what a SELECT means must not depend on the server. A lock belongs to its
# connection, which may be idle while the stage or a source works.
_SESSION = """SET wait_timeout = 86400, lc_time_names = 'en_US', default_week_format = 0, unique_checks = 1
    /*M!100300 , default_regex_flags = '', idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0,
    idle_write_transaction_timeout = 0 */"""


def _holder(driver: pymysql.Connection, lock: str) -> str:
    """Another user's connection is listed only to those with the PROCESS privilege."""
    with driver.cursor() as cursor:
        cursor.execute(
            "SELECT held.id, p.user, p.host FROM (SELECT IS_USED_LOCK(%s) AS id) AS held "
            "LEFT JOIN information_schema.processlist AS p ON p.id = held.id",
            [lock],
        )
        ((number, user, host),) = cursor.fetchall()
    if number is None:
        return "a connection that has just let go"
    return f"connection {number}" + (f" of {user} from {host}" if user else "")


class MySqlEngine(Engine):
    def __init__(self, url: str, options: EngineOptions) -> None:
        super().__init__(url, options)
        self._idle: list[sa.Connection] = []

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().invalidate()

    @contextmanager
    def _connected(self, lock: str | None) -> Iterator[pymysql.Connection]:
        """A connection is used again only after a session that ended well. Closing it frees its lock."""
        url = parse_url(self.url)
        name = "meshmart-" + hashlib.sha1(f"{url.database}/{lock}".encode()).hexdigest()
        with failures_of("warehouse", self.url), self.kept_open():
            assert self._kept is not None
            if self._idle:
                connection = self._idle.pop()
            else:
                connection = connect(url, local_infile=True, autocommit=True)
                self._kept.callback(self._close_idle)
            try:
                with (driver := driver_of(connection)).cursor() as cursor:
                    cursor.execute(_SESSION)
                    wait, attempt = Wait(), ("SELECT GET_LOCK(%s, %s)", [name, PATIENCE_SECONDS])
                    while lock and cursor.execute(*attempt) and cursor.fetchone() != (1,):
                        self._keep_waiting(wait, lock, partial(_holder, driver, name))
                    yield driver
                    cursor.execute("DO RELEASE_ALL_LOCKS()" if lock else "ROLLBACK")
            except BaseException:
                connection.invalidate()
                self._close_idle()
                raise
            self._idle.append(connection)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self._connected(name):
            yield

    @contextmanager
    def _further_connection(self) -> Iterator[pymysql.Connection]:
        with connect(parse_url(self.url), local_infile=True, autocommit=True) as connection:
            connection.exec_driver_sql(f"{_SESSION}, {STRICT}")
            yield driver_of(connection)

    @contextmanager
    def _opened(self, lock: str | None) -> Iterator[MySqlWarehouse]:
        with self.answering(), self._connected(lock) as driver, self._stage() as stage:
            yield MySqlWarehouse(driver, stage, self._further_connection)

    @contextmanager
    def answering(self) -> Iterator[None]:
        try:
            with failures_of("warehouse", self.url):
                yield
        except duckdb.Error as error:
            raise MeshmartError.answer("stage", answer_of(error)) from None

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        with self._opened("warehouse") as warehouse:
            yield warehouse

    def scrub(self, tables: Sequence[str]) -> None:
        with self._opened("warehouse") as warehouse:
            for draft in filter(warehouse._is_left_over, warehouse.tables()):
                warehouse.run(f"DROP TABLE {quoted([draft])}")
            for table in warehouse.tables().intersection(tables):
                warehouse.rebuild(table)

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        with self._opened(None) as warehouse:
            warehouse.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            yield warehouse

    @contextmanager
    def snapshot(self) -> Iterator[Warehouse]:
        """A READ ONLY transaction could make no temporary table. This one is never committed."""
        with self._opened(None) as warehouse:
            warehouse.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            yield warehouse
