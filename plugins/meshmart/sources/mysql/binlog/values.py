"""Reads a column's values out of row images, spelled as `MySqlTable.read` spells them."""

import struct
import uuid
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from meshmart.sources.mysql.binlog.binary_json import json_text
from meshmart.sources.mysql.binlog.charsets import text_decoder
from meshmart.sources.mysql.binlog.numbers import decimal_reader
from meshmart.sources.mysql.binlog.table_map import INTEGER_BYTES, Column, Type
from meshmart.sources.mysql.binlog.times import clock_text, date_text, datetime_text, fraction_text, utc_text
from meshmart.sources.mysql.text import float_text

Reader = Callable[[bytes, int], tuple[str, int]]
"""Takes an event and where a value starts in it. Gives the value and where it ends."""


def reader_for(column: Column, native: Any) -> Reader:
    """`native` is the column's SQLAlchemy type now, if it still exists. It tells what the log leaves out."""
    kind, size = column.type, column.size
    if kind in INTEGER_BYTES:
        width = native.display_width if getattr(native, "zerofill", False) and hasattr(native, "display_width") else 0
        spell = (lambda number: str(number).zfill(width)) if width else str
        return _number(INTEGER_BYTES[kind], spell, signed=not column.is_unsigned)
    match kind:
        case Type.DECIMAL:
            read = decimal_reader(size, column.scale)
            return _zero_filled(read, size + bool(column.scale)) if getattr(native, "zerofill", False) else read
        case Type.FLOAT | Type.DOUBLE:
            return _float(kind, getattr(native, "scale", None))
        case Type.BIT:
            return _fixed((size + 7) // 8, lambda data: str(int.from_bytes(data)))
        case Type.YEAR:
            return _number(1, lambda year: str(1900 + year) if year else "0000")
        case Type.DATE:
            return _number(3, date_text)
        case Type.DATETIME | Type.TIMESTAMP | Type.TIME:
            return _time(kind, size)
        case Type.ENUM | Type.SET:
            return _labelled(column)
        case Type.JSON:
            return _sized(size, json_text)
        case Type.CHAR if column.charset == "binary":
            # MariaDB logs a UUID as BINARY(16).
            if isinstance(native, sa.Uuid) and size == 16:
                return _sized(1, lambda data: str(uuid.UUID(bytes=data.ljust(size, b"\0"))))
            return _sized(1, lambda data: data.ljust(size, b"\0").hex())
        case Type.CHAR | Type.VARCHAR | Type.BLOB | Type.GEOMETRY | Type.VECTOR:
            length_bytes = 1 + (size > 255) if kind in (Type.CHAR, Type.VARCHAR) else size
            return _sized(length_bytes, bytes.hex if column.charset == "binary" else text_decoder(column.charset))
        case Type.COMPRESSED_BLOB | Type.COMPRESSED_VARCHAR:
            raise ValueError(f"the column {column.name} is COMPRESSED")
    raise ValueError(f"the column {column.name} has the time format of MySQL 5.5, which ALTER TABLE … FORCE replaces")


def _number(size: int, spell: Callable[[int], str], signed: bool = False) -> Reader:
    from_bytes = int.from_bytes
    return lambda data, at: (spell(from_bytes(data[at : at + size], "little", signed=signed)), at + size)


def _fixed(size: int, spell: Callable[[bytes], str]) -> Reader:
    return lambda data, at: (spell(data[at : at + size]), at + size)


def _sized(length_bytes: int, spell: Callable[[bytes], str]) -> Reader:
    def read(data: bytes, at: int) -> tuple[str, int]:
        start = at + length_bytes
        end = start + (data[at] if length_bytes == 1 else int.from_bytes(data[at:start], "little"))
        return spell(data[start:end]), end

    return read


def _float(kind: Type, scale: int | None) -> Reader:
    form = struct.Struct("<f" if kind == Type.FLOAT else "<d")
    if scale is not None:
        return _fixed(form.size, lambda data: f"{form.unpack(data)[0]:.{scale}f}")
    if kind == Type.FLOAT:
        return _fixed(form.size, lambda data: float_text(_shortest_single(form.unpack(data)[0])))
    return _fixed(form.size, lambda data: float_text(repr(form.unpack(data)[0])))


def _shortest_single(number: float) -> str:
    return pa.scalar(number, pa.float32()).cast(pa.string()).as_py()


def _zero_filled(read: Reader, width: int) -> Reader:
    def filled(data: bytes, at: int) -> tuple[str, int]:
        text, end = read(data, at)
        return text.zfill(width), end

    return filled


def _time(kind: Type, places: int) -> Reader:
    fraction_bytes = (places + 1) // 2
    unit = 1 << 8 * fraction_bytes

    def datetime(data: bytes) -> str:
        whole, fraction = divmod(int.from_bytes(data), unit)
        return datetime_text(whole) + fraction_text(fraction, places)

    def timestamp(data: bytes) -> str:
        whole, fraction = divmod(int.from_bytes(data), unit)
        return f"{utc_text(whole) if whole or fraction else datetime_text(0)}{fraction_text(fraction, places)}+00:00"

    def time(data: bytes) -> str:
        signed = int.from_bytes(data) - 0x800000 * unit
        whole, fraction = divmod(abs(signed), unit)
        return "-" * (signed < 0) + clock_text(whole) + fraction_text(fraction, places)

    whole_bytes, spell = {Type.DATETIME: (5, datetime), Type.TIMESTAMP: (4, timestamp), Type.TIME: (3, time)}[kind]
    return _fixed(whole_bytes + fraction_bytes, spell)


def _labelled(column: Column) -> Reader:
    labels = list(map(bytes.decode if column.charset == "binary" else text_decoder(column.charset), column.labels))
    if column.type == Type.ENUM:
        # Outside strict mode, a value that is none of the labels is stored as 0.
        return _number(column.size, ["", *labels].__getitem__)
    return _number(column.size, lambda bits: ",".join(label for n, label in enumerate(labels) if bits >> n & 1))
