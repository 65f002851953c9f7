"""A source's binlog, read a stretch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from meshmart.connections.databases import connect, failures_of, parse_url
from meshmart.connections.urls import safe_name
from meshmart.core.errors import SourceError
from meshmart.sources.database import DatabaseTable
from meshmart.sources.mysql.binlog.changes import Changes
from meshmart.sources.mysql.binlog.stream import events
from meshmart.sources.mysql.binlog.transactions import Transactions
from meshmart.sources.mysql.position import BinlogGap, Position
from meshmart.sources.mysql.server import Server

_SILENT_SECONDS = 60
_FIRST_EVENT = 4


@dataclass(frozen=True)
class Capture:
    end: Position
    """Between two transactions. It moves on also while the tables asked for are idle."""
    changes: dict[str, pa.Table]
    """For each table asked for, in log order: its columns as text, then OP and CHANGED_AT."""
    unclear: set[str]
    """Tables that may have changed without row events, so that only comparing them whole can tell."""
    unclear_shards: set[tuple[str, str]] = field(default_factory=set)
    """Likewise for single shards, each as its table and its origin."""


def _ask_for_log(server: Server) -> None:
    """An empty name stands for the oldest file, so that this needs no right to see where the log ends."""
    next(events(server, Position("", _FIRST_EVENT, server.identity)), None)


class Binlog:
    def __init__(self, location: str) -> None:
        self._location = location
        self._url = parse_url(location)
        if self._url.get_backend_name() != "mysql":
            raise SourceError(f"The source {safe_name(location)} has no binlog: it is not MySQL or MariaDB.")
        self._charsets: dict[str, dict[int, str]] = {}

    def verify(self) -> None:
        """Refuses a server whose settings or privileges do not allow capture."""
        with self._server() as server:
            server.verify_settings()
            # Grants can come through roles, so only asking for the log tells whether it is allowed.
            next(events(server, server.end()), None)

    def problems(self) -> list[str]:
        """All that `verify` would refuse, where that stops at the first."""
        found = []
        with self._server() as server:
            attempts = (server.verify_settings, server.end, lambda: _ask_for_log(server))
            for attempt in attempts if server.settings["log_bin"] == "ON" else attempts[:1]:
                try:
                    attempt()
                except SourceError as error:
                    found.append(str(error))
        return list(dict.fromkeys(found))

    def end(self) -> Position:
        with self._server() as server:
            return server.end()

    def read(
        self,
        start: Position,
        until: Position,
        tables: Mapping[str, DatabaseTable],
        keys: Mapping[str, Sequence[str]],
        max_rows: int,
    ) -> Capture:
        """Whole transactions from `start` to `until`, or to the first boundary with `max_rows` rows before it.

        A `start` at or after `until` is not checked against the server. If it is after an `end()` that was asked for
        later than it, the log has been reset.
        """
        if start.server != until.server:
            raise BinlogGap(f"The binlog position {start} is of another server than {until}.")
        changes = Changes(self._url.database or "", tables, keys)
        if start >= until:
            return Capture(start, changes.tables(), set())
        with self._server() as server:
            if server.identity not in self._charsets:
                self._charsets = {server.identity: server.character_sets()}
            charsets = self._charsets[server.identity]
            transactions = Transactions(
                start, changes, lambda table_map: table_map.columns(charsets, server.is_mariadb), server.ignores_case
            )
            transactions.follow(events(server, start), until, max_rows)
        return Capture(transactions.position, changes.tables(), changes.unclear, changes.unclear_shards)

    @contextmanager
    def _server(self) -> Iterator[Server]:
        patience = {} if "read_timeout" in self._url.query else {"read_timeout": _SILENT_SECONDS}
        with failures_of("source", self._location), connect(self._url, **patience) as connection:
            try:
                yield Server(connection)
            finally:
                # Closes without the usual rollback, which a connection that sends the log does not answer.
                connection.invalidate()
