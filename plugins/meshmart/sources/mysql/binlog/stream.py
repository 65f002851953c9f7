"""Asks a server for its binlog, and cuts the answer into events."""

import struct
from collections.abc import Iterator
from typing import Any

import pymysql
from pymysql.constants import COMMAND, CR, ER

from meshmart.sources.mysql.position import BinlogGap, Position
from meshmart.sources.mysql.server import Server

_FULL_PACKET = 0xFFFFFF
_STOP_AT_THE_END = 1
# A server drops a replica when another connects under the same id. Id 0 is for readers that are no replica.
_NO_REPLICA = 0
_END = 254


def events(server: Server, start: Position) -> Iterator[bytes]:
    """From `start` to the log's present end. The connection is good for nothing afterwards."""
    if start.server != server.identity:
        raise BinlogGap(f"The binlog position {start} is of another server: {server.name} is {server.identity}.")
    driver: Any = server.driver
    # Without these a server withholds checksummed events, and MariaDB disguises the starts of transactions.
    driver.query(
        "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, "
        "@mariadb_slave_capability = 4"
    )
    if start.offset >= 1 << 32:
        raise BinlogGap(f"The binlog position {start} is beyond the 4 GB at which a server can start to send.")
    request = struct.pack("<IHI", start.offset, _STOP_AT_THE_END, _NO_REPLICA) + start.file.encode()
    driver._execute_command(COMMAND.COM_BINLOG_DUMP, request)
    while not (packet := _packet(driver._rfile))[0]:
        yield packet[1:]
    if packet[0] == _END:
        return
    try:
        with server.needing("REPLICATION SLAVE ON *.*"):
            pymysql.err.raise_mysql_exception(packet)
    except pymysql.MySQLError as error:
        if error.args[0] != ER.MASTER_FATAL_ERROR_READING_BINLOG:
            raise
        raise BinlogGap(f"The binlog of {server.name} does not go on from {start}: {error.args[-1]}") from None


def _packet(socket: Any) -> bytes:
    parts = []
    size = _FULL_PACKET
    while size == _FULL_PACKET:
        try:
            header = socket.read(4)
            size = int.from_bytes(header[:3], "little")
            parts.append(socket.read(size))
        except OSError:
            header = b""
        if len(header) < 4 or len(parts[-1]) < size:
            raise connection_lost()
    return b"".join(parts)


def connection_lost() -> pymysql.OperationalError:
    return pymysql.OperationalError(CR.CR_SERVER_LOST, "Lost connection to the server while reading its binlog")
