"""Reads a MySQL result as Arrow text columns, without making a Python object for each value.

PyMySQL sends the query and reads the column list. The row packets are then taken from its socket in blocks and
cut into columns with NumPy. A row packet is 3 bytes of length, a sequence byte, and for each column either the
byte 251 (NULL) or a length and that many bytes of text.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pymysql
from pymysql.constants import CR

from meshmart.connections.mysql_warnings import refuse_losses
from meshmart.core.undecodable import utf8_or_marked

_BLOCK_BYTES = 6 << 20
_WORTH_A_GUESS = 8 << 10
_PRUNINGS = 3
_FULL_PACKET = 0xFFFFFF
_NULL, _END, _ERROR = 251, 254, 255
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}


Spelling = Callable[[pa.Array], pa.Array]
"""Turns a column's bytes into text."""


def read_text(
    connection: pymysql.Connection,
    query: str,
    schema: pa.Schema,
    spellings: Mapping[str, Spelling] | None = None,
    on_warnings: Callable[[pymysql.Connection], None] = refuse_losses,
) -> Iterator[pa.RecordBatch]:
    driver: Any = connection
    spell = [(spellings or {}).get(name, _utf8) for name in schema.names]
    driver.query(query, unbuffered=True)
    driver._result.unbuffered_active = False
    try:
        for block, starts in _blocks(driver._rfile, lambda: on_warnings(connection)):
            columns = zip(spell, _columns(block, starts, len(schema)), strict=True)
            yield pa.RecordBatch.from_arrays([text(values) for text, values in columns], schema=schema)
    except BaseException:
        # The rest of the result may still be on the wire, where it would be taken for the next query's answer.
        driver._force_close()
        raise


def _utf8(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([None if one is None else utf8_or_marked(one) for one in values.to_pylist()], pa.string())


def _blocks(socket: Any, on_warnings: Callable[[], None] = lambda: None) -> Iterator[tuple[bytearray, np.ndarray]]:
    """Blocks of whole rows, each with the offsets at which its rows start."""
    block, at = bytearray(), 0
    runs: list[np.ndarray] = []
    while True:
        block += _receive(socket)
        size, starts = len(block), list[int]()
        if size - at >= _WORTH_A_GUESS:
            run, at = _guessed_rows(block, at)
            runs.append(run)
        while at + 5 <= size:
            end = at + 4 + (block[at] | block[at + 1] << 8 | block[at + 2] << 16)
            if end > size:
                break
            if end - at - 4 == _FULL_PACKET:
                end = _join_packets(block, end, socket)
                size = len(block)
            elif block[at + 4] >= _END:
                if block[at + 4] == _ERROR:
                    pymysql.err.raise_mysql_exception(bytes(block[at + 4 : end]))
                if any(block[at + 5 : at + 7]):
                    on_warnings()
                if at:
                    yield block, np.concatenate([*runs, np.array(starts, np.int64)])
                return
            starts.append(at + 4)
            at = end
        runs.append(np.array(starts, np.int64))
        if at >= _BLOCK_BYTES:
            yield block, np.concatenate(runs)
            block, runs, at = block[at:], [], 0


def _guessed_rows(block: bytearray, at: int) -> tuple[np.ndarray, int]:
    """The starts of the rows from a packet on, as far as they are found without a loop, and where they end.

    A packet under 64 KB has a zero in its third byte, and the next one has the next sequence number. Of the places
    that look so, only an unbroken chain from the first packet is taken, so that a wrong guess costs time alone.
    """
    data = np.frombuffer(block, np.uint8)[at:]
    heads = np.flatnonzero(data[2:-2] == 0)
    ends = heads + 4 + data[heads] + (data[heads + 1].astype(np.int64) << 8)
    following = np.minimum(ends, len(data) - 5)
    is_row = (ends == following) & (data[following + 3] == data[heads + 3] + 1) & (data[heads + 4] < _END)
    heads, ends = heads[is_row], ends[is_row]
    for _ in range(_PRUNINGS):
        if len(heads) and heads[0] == 0 and np.array_equal(ends[:-1], heads[1:]):
            break
        is_reached = np.zeros(len(data), np.bool_)
        is_reached[ends] = is_reached[0] = True
        heads, ends = heads[is_reached[heads]], ends[is_reached[heads]]
    chained = int(np.argmin(np.append(heads == np.append(0, ends[:-1]), False))) if len(heads) else 0
    return heads[:chained] + at + 4, at + (int(ends[chained - 1]) if chained else 0)


def _receive(socket: Any) -> bytes:
    try:
        data: bytes = socket.read1(1 << 18)
    except OSError as error:
        raise pymysql.OperationalError(
            CR.CR_SERVER_LOST, f"Lost connection to the server during a query ({error})"
        ) from None
    if not data:
        raise pymysql.OperationalError(CR.CR_SERVER_LOST, "Lost connection to the server during a query")
    return data


def _join_packets(block: bytearray, end: int, socket: Any) -> int:
    """A row of 16 MB or more goes on in further packets. Removes their headers and returns the row's end."""
    length = _FULL_PACKET
    while length == _FULL_PACKET:
        while len(block) < end + 4 or len(block) < end + 4 + int.from_bytes(block[end : end + 3], "little"):
            block += _receive(socket)
        length = int.from_bytes(block[end : end + 3], "little")
        del block[end : end + 4]
        end += length
    return end


def _columns(block: bytearray, starts: np.ndarray, count: int) -> list[pa.Array]:
    data = np.frombuffer(block, np.uint8)
    buffer = pa.py_buffer(block)
    at = starts.copy()
    rows = len(at)
    every_other = pa.py_buffer(np.arange(0, 2 * rows, 2))
    columns = []
    for _ in range(count):
        lead = data[at]
        length = lead.astype(np.int64)
        at += 1
        valid = None
        if lead.max() >= _NULL:
            valid = pa.py_buffer(np.packbits(lead != _NULL, bitorder="little"))
            length[lead >= _NULL] = 0
            for marker, width in _LENGTH_BYTES.items():
                long = np.flatnonzero(lead == marker)
                for place in range(width):
                    length[long] |= data[at[long] + place].astype(np.int64) << 8 * place
                at[long] += width
        # Seen as one binary array, the block alternates between a value and the bytes up to the next row's value.
        edges = np.empty(2 * rows, np.int32)
        edges[0::2] = at
        at += length
        edges[1::2] = at
        pieces = pa.Array.from_buffers(pa.binary(), 2 * rows - 1, [None, pa.py_buffer(edges), buffer])
        columns.append(pieces.take(pa.Array.from_buffers(pa.int64(), rows, [valid, every_other])))
    return columns
