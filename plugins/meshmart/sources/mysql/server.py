"""What a server says about its binlog: the settings, where it ends, and where a snapshot stands in it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymysql
import sqlalchemy as sa
from pymysql.constants import ER
from pymysql.cursors import DictCursor

from meshmart.connections.databases import driver_of
from meshmart.connections.urls import safe_name
from meshmart.core.errors import SourceError
from meshmart.sources.mysql.position import Position
from meshmart.sources.mysql.replication import FILTERS, hiding_filter

_NEEDED = {"log_bin": "ON", "binlog_format": "ROW", "binlog_row_image": "FULL", "binlog_row_metadata": "FULL"}
# Each of these exists in only one of MySQL and MariaDB.
_NEEDED_IF_KNOWN = {"binlog_transaction_compression": "OFF", "log_bin_compress": "OFF", "binlog_row_value_options": ""}
_OTHERS = ("server_uuid", "server_id", "server_uid", "hostname", "port", "version", "lower_case_table_names")
_LOGS_REPLICATED = ("log_replica_updates", "log_slave_updates")
_DENIED = (
    ER.DBACCESS_DENIED_ERROR,
    ER.ACCESS_DENIED_ERROR,
    ER.TABLEACCESS_DENIED_ERROR,
    ER.SPECIFIC_ACCESS_DENIED_ERROR,
)


class Server:
    def __init__(self, connection: sa.Connection, database: str | None = None) -> None:
        """`database` is the one whose changes are wanted, if that is not the connection's."""
        self.driver = driver_of(connection)
        self.name = safe_name(str(connection.engine.url))
        self.database = database or connection.engine.url.database or ""
        names = (*_NEEDED, *_NEEDED_IF_KNOWN, *_OTHERS, *_LOGS_REPLICATED, *FILTERS, "wsrep_on")
        self.settings: dict[str, str] = dict(self._rows("SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", names))
        self.is_mariadb = "mariadb" in self.settings["version"].lower()
        self.ignores_case = self.settings["lower_case_table_names"] != "0"

    @property
    def identity(self) -> str:
        if not self.is_mariadb:
            return self.settings["server_uuid"]
        # MariaDB has no UUID, and most of its servers keep the id 1.
        machine = self.settings.get("server_uid") or f"{self.settings['hostname']}:{self.settings['port']}"
        return f"{self.settings['server_id']}-{machine}"

    def verify_settings(self) -> None:
        needed = _NEEDED | {name: value for name, value in _NEEDED_IF_KNOWN.items() if name in self.settings}
        wrong = [
            f"{name} is {self.settings.get(name, 'unknown to this server')} and must be {value or 'empty'}"
            for name, value in needed.items()
            if self.settings.get(name) != value
        ]
        switches = [name for name in _LOGS_REPLICATED if self.settings.get(name) == "OFF"]
        if switches and (self.settings.get("wsrep_on") == "ON" or self._channels()):
            wrong.append(
                f"it is a replica, and logs none of its primary's changes while {' or '.join(switches)} is OFF. "
                "Set that to ON, or read the primary. If it is a replica no longer, run RESET REPLICA ALL"
            )
        if wrong:
            raise SourceError(f"The binlog of {self.name} cannot be captured: {'; '.join(wrong)}.")
        self.verify_database_logged()

    def verify_database_logged(self) -> None:
        only, ignored = self._status()[2:4]
        if only and not self._is_among(only):
            raise SourceError(f"The binlog of {self.name} leaves out {self.database}: binlog_do_db is {only}.")
        if not only and self._is_among(ignored):
            raise SourceError(f"The binlog of {self.name} leaves out {self.database}: binlog_ignore_db is {ignored}.")

    def verify_replicated(self, table: str) -> None:
        channels = self._channels()
        hiding = [hiding_filter(channel, self.database, table, self.ignores_case) for channel in channels]
        if channels and all(hiding) and (setting := hiding[0]):
            raise SourceError(
                f"The source {self.name} is a replica that takes no changes of {table}: {setting} is "
                f"{channels[0][setting]}. Change that, or read the primary. If the table is written on this server, "
                "set `live.capture: cursor`."
            )

    def is_stopped_replica(self) -> bool:
        threads = ("slave_io_running", "slave_sql_running", "replica_io_running", "replica_sql_running")
        return any(channel.get(thread, "Yes") != "Yes" for channel in self._channels() for thread in threads)

    def _channels(self) -> list[dict[str, str]]:
        """The status of each primary that the server follows, running or not."""
        plain = "SHOW REPLICA STATUS" if self._version >= (8, 1) else "SHOW SLAVE STATUS"
        try:
            with self.driver.cursor(DictCursor) as cursor:
                cursor.execute("SHOW ALL SLAVES STATUS" if self.is_mariadb else plain)
                return [{name.lower(): value for name, value in row.items()} for row in cursor.fetchall()]
        except pymysql.MySQLError as error:
            if error.args[0] not in _DENIED:
                raise
        # MariaDB wants a further privilege for that. Anyone may see whether one runs, and the unnamed one's filters.
        running = self._rows("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
        return [self.settings] if any(int(count) for _, count in running) else []

    def end(self) -> Position:
        file, offset = self._status()[:2]
        return Position(file, int(offset), self.identity)

    def snapshot_position(self) -> Position:
        """MariaDB only: where this connection's consistent snapshot stands."""
        self._require_log()
        # The server passes these values through variables that all sessions share, so that a SHOW STATUS elsewhere
        # can replace them for an instant.
        seen: list[dict[str, str]] = []
        while len(seen) < 3 or not seen[-1] == seen[-2] == seen[-3]:
            if len(seen) == 100:
                raise SourceError(f"The source {self.name} gives no steady binlog position for a snapshot.")
            seen.append(dict(self._rows("SHOW SESSION STATUS LIKE 'binlog_snapshot_%'")))
        return Position(seen[-1]["Binlog_snapshot_file"], int(seen[-1]["Binlog_snapshot_position"]), self.identity)

    def character_sets(self) -> dict[int, str]:
        """By collation id, which is how the log names them."""
        # From 10.10 on MariaDB shares collations between character sets, and gives each pair its own id.
        view = (
            "COLLATION_CHARACTER_SET_APPLICABILITY" if self.is_mariadb and self._version >= (10, 10) else "COLLATIONS"
        )
        return dict(self._rows(f"SELECT ID, CHARACTER_SET_NAME FROM information_schema.{view}"))

    @contextmanager
    def needing(self, privilege: str) -> Iterator[None]:
        try:
            yield
        except (pymysql.MySQLError, sa.exc.DBAPIError) as error:
            if (getattr(error, "orig", None) or error).args[0] not in _DENIED:
                raise
            raise SourceError(f"To capture the binlog of {self.name}, its user needs {privilege}.") from None

    @property
    def _version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.settings["version"])[:2]))

    def _status(self) -> tuple[Any, ...]:
        self._require_log()
        is_renamed = not self.is_mariadb and self._version >= (8, 2)
        with self.needing("REPLICATION CLIENT ON *.*" + (" (also called BINLOG MONITOR)" if self.is_mariadb else "")):
            return self._rows("SHOW BINARY LOG STATUS" if is_renamed else "SHOW MASTER STATUS")[0]

    def _require_log(self) -> None:
        if self.settings["log_bin"] != "ON":
            raise SourceError(f"The source {self.name} keeps no binlog: log_bin is OFF and must be ON.")

    def _is_among(self, databases: str) -> bool:
        if self.ignores_case:
            return self.database.lower() in databases.lower().split(",")
        return self.database in databases.split(",")

    def _rows(self, query: str, *values: object) -> tuple[Any, ...]:
        with self.driver.cursor() as cursor:
            cursor.execute(query, values or None)
            return tuple(cursor.fetchall())
