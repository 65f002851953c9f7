"""Opens and locks a MySQL database."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb
import pymysql
import sqlalchemy as sa

from meshmart.databases import connect, driver_of, failures_of, parse_url
from meshmart.engines.base import PATIENCE_SECONDS, Engine, Warehouse
from meshmart.engines.local_stage import reason_of
from meshmart.engines.mysql.loading import quoted
from meshmart.engines.mysql.warehouse import STRICT, MySqlWarehouse
from meshmart.errors import MeshmartError


class MySqlEngine(Engine):
    def __init__(self, url: str, stage_memory: int) -> None:
        super().__init__(url, stage_memory)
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
                    # The lock belongs to this connection, which may be idle while the stage or a source works.
                    cursor.execute("SET wait_timeout = 86400")
                    wait = "SELECT GET_LOCK(%s, %s)", [name, PATIENCE_SECONDS]
                    while lock and cursor.execute(*wait) and cursor.fetchone() != (1,):
                        self.before_long_wait()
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
            connection.exec_driver_sql(f"SET {STRICT}")
            yield driver_of(connection)

    @contextmanager
    def _opened(self, lock: str | None) -> Iterator[MySqlWarehouse]:
        try:
            with self._connected(lock) as driver, self._stage() as stage:
                yield MySqlWarehouse(driver, stage, self._further_connection)
        except duckdb.Error as error:
            raise MeshmartError(f"The stage answered: {reason_of(error)}") from None

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        with self._opened("warehouse") as warehouse:
            yield warehouse

    def scrub(self, tables: Sequence[str]) -> None:
        with self._opened("warehouse") as warehouse:
            for table in warehouse.tables().intersection(tables):
                warehouse.run(f"ALTER TABLE {quoted([table])} FORCE")

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        with self._opened(None) as warehouse:
            warehouse.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            warehouse.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            yield warehouse
