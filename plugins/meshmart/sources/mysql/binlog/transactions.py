"""Follows a stream of events from one transaction boundary to the next."""

import struct
import zlib
from collections.abc import Callable, Iterable

from meshmart.core.errors import Quoted, SourceError
from meshmart.sources.mysql.binlog.changes import DELETE, INSERT, UPDATE, Changes, Mapped
from meshmart.sources.mysql.binlog.rows import decompressed
from meshmart.sources.mysql.binlog.stream import connection_lost
from meshmart.sources.mysql.binlog.table_map import Column, TableMap
from meshmart.sources.mysql.position import BinlogGap, Position

# Time, type, the writer's server id, size, the offset of the next event, flags.
_HEADER = struct.Struct("<IBIIIH")
_IGNORABLE_FLAG = 0x80
_QUERY, _ROTATE, _FORMAT, _COMMIT, _LOAD_QUERY, _TABLE_MAP, _INCIDENT = 2, 4, 15, 16, 18, 19, 26
_XA_PREPARE, _PARTIAL_UPDATE, _COMPRESSED_TRANSACTION, _MARIADB_GTID, _COMPRESSED_QUERY = 38, 39, 40, 162, 165
_GTIDS = {33, 34, 42, _MARIADB_GTID}
_HEARTBEATS = {27, 41}
# A stop, the context of a statement, a LOAD DATA's file, comments, and the bookkeeping of replication and recovery.
_WITHOUT_CHANGES = {3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164}
# For each type of row event: its action, whether its header has extra data, and whether it is compressed.
_ROWS = {
    first + n: (action, has_extra, is_compressed)
    for first, has_extra, is_compressed in (
        (23, False, False),
        (30, True, False),
        (166, False, True),
        (169, True, True),
    )
    for n, action in enumerate((INSERT, UPDATE, DELETE))
}


class Transactions:
    def __init__(
        self, start: Position, changes: Changes, columns_of: Callable[[TableMap], list[Column]], any_case: bool
    ) -> None:
        self._start, self._changes, self._columns_of, self._any_case = start, changes, columns_of, any_case
        self._file, self._file_number, self._offset = start.file, start.file_number, start.offset
        self._has_checksums = False
        self._is_open = False
        # DDL is a transaction of one statement, with no event that commits it.
        self._awaits_commit = False
        self._by_id: dict[bytes, Mapped] = {}
        self._by_description: dict[bytes, Mapped] = {}
        self._subject = ""
        self._xa_id = b""
        self._prepared: set[bytes] = set()

    @property
    def position(self) -> Position:
        return Position(self._file, self._offset, self._start.server)

    def follow(self, events: Iterable[bytes], until: Position, max_rows: int) -> None:
        goal, enough = (until.file_number, until.offset), max(max_rows, 1)
        for event in events:
            try:
                self._take(event)
            except (ValueError, LookupError, struct.error, zlib.error) as error:
                raise SourceError(
                    f"The binlog has an event{self._subject and ' of '}{self._subject} after {self.position} "
                    "that cannot be decoded: ",
                    # Our own reasons are plain ValueErrors. A codec's or a lookup's may quote the event.
                    str(error) if type(error) is ValueError else Quoted(str(error), type(error).__name__),
                    ".",
                ) from None
            if not self._is_open and (self._changes.count >= enough or (self._file_number, self._offset) >= goal):
                return
        if self._is_open:
            # A server that is shutting down ends the stream in good order, wherever it is.
            raise connection_lost()

    def _take(self, event: bytes) -> None:
        second, kind, _, _, next_offset, flags = _HEADER.unpack_from(event)
        self._subject = ""
        if kind == _ROTATE:
            self._rotate(event)
            return
        if kind in _HEARTBEATS:
            return
        if kind == _FORMAT:
            self._has_checksums = event[-5] == 1
        elif kind not in _WITHOUT_CHANGES:
            if self._has_checksums and not _has_checksum(event):
                self._require_boundary()
                raise ValueError("its checksum is wrong")
            self._interpret(kind, event[_HEADER.size : -4 if self._has_checksums else None], second, flags)
        # Events that the server makes up for the reader have no offset.
        if not self._is_open and next_offset > self._offset:
            self._offset = next_offset

    def _interpret(self, kind: int, body: bytes, second: int, flags: int) -> None:
        if kind in _GTIDS:
            self._abandon()
            self._is_open = True
            self._awaits_commit = kind == _MARIADB_GTID and not body[12] & 1
        elif kind == _INCIDENT:
            self._changes.doubt_all()
            self._close()
        elif not self._is_open and not flags & _IGNORABLE_FLAG:
            self._require_boundary()
            raise ValueError(f"its type {kind} is not known outside a transaction")
        elif kind == _TABLE_MAP:
            self._map(body)
        elif kind in _ROWS:
            action, has_extra, is_compressed = _ROWS[kind]
            # An event without rows, which only marks the end of a statement, has an id of no table.
            if (mapped := self._by_id.get(body[:6])) is None and body[:3] == b"\xff\xff\xff":
                return
            if mapped is None:
                raise ValueError("no table map comes before it")
            self._subject = mapped.name
            images = mapped.decoder.images(body, action == UPDATE, has_extra, is_compressed) if mapped.decoder else []
            self._changes.add(mapped, action, images, second)
        elif kind == _COMMIT:
            self._close()
        elif kind in (_QUERY, _COMPRESSED_QUERY, _LOAD_QUERY):
            at = (26 if kind == _LOAD_QUERY else 13) + int.from_bytes(body[11:13], "little")
            database, statement = body[at : at + body[8]], body[at + body[8] + 1 :]
            self._statement(decompressed(statement) if kind == _COMPRESSED_QUERY else statement, database.decode())
        elif kind == _XA_PREPARE:
            self._changes.doubt_transaction()
            self._prepared.add(self._xa_id)
            self._close()
        elif kind == _PARTIAL_UPDATE:
            if self._by_id[body[:6]].decoder:
                raise ValueError("it is a partial JSON update, so binlog_row_value_options was PARTIAL_JSON")
        elif kind == _COMPRESSED_TRANSACTION:
            raise ValueError("it is a compressed transaction, so binlog_transaction_compression was ON")
        elif not flags & _IGNORABLE_FLAG:
            raise ValueError(f"its type {kind} is not known")

    def _map(self, body: bytes) -> None:
        # Every transaction repeats its tables' maps, and parsing one costs more than many rows do.
        if (mapped := self._by_description.get(description := body[8:])) is None:
            table_map = TableMap(body)
            self._subject = table_map.table
            mapped = self._changes.mapped(table_map, self._columns_of, self._any_case)
            self._by_description[description] = mapped
        self._by_id[body[:6]] = mapped

    def _statement(self, statement: bytes, database: str) -> None:
        if statement == b"BEGIN" or statement.startswith(b"XA START "):
            self._awaits_commit = True
        elif statement == b"COMMIT":
            self._awaits_commit = False
        elif statement == b"ROLLBACK" or statement.startswith(b"ROLLBACK TO "):
            # It is logged because a table without transactions keeps its changes, while the others lose theirs.
            self._changes.doubt_transaction()
            self._awaits_commit = statement != b"ROLLBACK"
        elif statement.startswith(b"XA END "):
            self._xa_id = statement.removeprefix(b"XA END ")
        elif statement.startswith((b"XA COMMIT ", b"XA ROLLBACK ")):
            _, verdict, xa_id = statement.split(b" ", 2)
            # Its tables are known only if it was prepared within this read, and are then unclear already.
            if verdict == b"COMMIT" and xa_id not in self._prepared:
                self._changes.doubt_all()
            self._prepared.discard(xa_id)
            self._awaits_commit = False
        elif not statement.startswith((b"SAVEPOINT ", b"RELEASE SAVEPOINT ")):
            self._changes.add_statement(statement, database)
            # MySQL logs CREATE TABLE … SELECT as the definition, with this ending, and then the rows.
            self._awaits_commit |= statement.endswith(b" START TRANSACTION")
        if not self._awaits_commit:
            self._close()

    def _rotate(self, event: bytes) -> None:
        # This event comes before the one that says whether there are checksums.
        file = event[_HEADER.size + 8 : -4 if _has_checksum(event) else None].decode()
        if file != self._file:
            self._abandon()
            self._file, self._offset = file, int.from_bytes(event[_HEADER.size : _HEADER.size + 8], "little")
            self._file_number = self.position.file_number
            self._by_description.clear()

    def _close(self) -> None:
        self._changes.commit()
        self._by_id.clear()
        self._is_open = False

    def _abandon(self) -> None:
        """A crash leaves a transaction without its end."""
        if self._is_open:
            self._changes.doubt_transaction()
            self._close()

    def _require_boundary(self) -> None:
        if not self._is_open and self.position == self._start:
            raise BinlogGap(f"No transaction starts at the binlog position {self._start}: the log has been replaced.")


def _has_checksum(event: bytes) -> bool:
    # Any bytes followed by their own CRC-32 have this one.
    return zlib.crc32(event) == 0x2144DF1C
