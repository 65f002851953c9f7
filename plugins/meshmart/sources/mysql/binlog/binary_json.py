"""Spells the binary JSON of Oracle's MySQL as a query does. MariaDB keeps JSON as text."""

import base64
import json
import struct

from meshmart.sources.mysql.binlog.numbers import decimal_reader
from meshmart.sources.mysql.binlog.table_map import Type
from meshmart.sources.mysql.binlog.times import clock_text, datetime_text, fraction_text
from meshmart.sources.mysql.text import float_text

_SMALL_OBJECT, _LARGE_OBJECT, _SMALL_ARRAY, _LARGE_ARRAY, _LITERAL = range(5)
_DOUBLE, _STRING, _OPAQUE = 11, 12, 15
_INTEGERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}


def json_text(data: bytes) -> str:
    # A NULL forced into a NOT NULL column is stored as no bytes.
    return _value(data[0], data, 1) if data else "null"


def _value(kind: int, data: bytes, at: int) -> str:
    if kind <= _LARGE_ARRAY:
        return _container(kind, data, at)
    if kind == _LITERAL:
        return ("null", "true", "false")[data[at]]
    if kind in _INTEGERS:
        return str(struct.unpack_from(_INTEGERS[kind], data, at)[0])
    if kind == _DOUBLE:
        shortest = repr(struct.unpack_from("<d", data, at)[0])
        text = shortest if shortest == "-0.0" else float_text(shortest)
        return text if "." in text or "e" in text else f"{text}.0"
    if kind == _STRING:
        return _quoted(_sized(data, at))
    if kind == _OPAQUE:
        return _sql_value(data[at], _sized(data, at + 1))
    raise ValueError(f"a JSON value has the unknown type {kind}")


def _container(kind: int, data: bytes, start: int) -> str:
    width = 4 if kind in (_LARGE_OBJECT, _LARGE_ARRAY) else 2

    def number(at: int, size: int = width) -> int:
        return int.from_bytes(data[at : at + size], "little")

    is_object, count, at = kind in (_SMALL_OBJECT, _LARGE_OBJECT), number(start), start + 2 * width
    keys, values = [], []
    for _ in range(count if is_object else 0):
        key = start + number(at)
        keys.append(_quoted(data[key : key + number(at + width, 2)]))
        at += width + 2
    for _ in range(count):
        member = data[at]
        is_inline = member == _LITERAL or (member in _INTEGERS and struct.calcsize(_INTEGERS[member]) <= width)
        values.append(_value(member, data, at + 1 if is_inline else start + number(at + 1)))
        at += width + 1
    if is_object:
        return "{" + ", ".join(f"{key}: {value}" for key, value in zip(keys, values, strict=True)) + "}"
    return f"[{', '.join(values)}]"


def _sized(data: bytes, at: int) -> bytes:
    size = shift = 0
    while data[at] & 0x80:
        size, shift, at = size | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return data[at + 1 : at + 1 + (size | data[at] << shift)]


def _quoted(text: bytes) -> str:
    return json.dumps(text.decode(), ensure_ascii=False)


def _sql_value(kind: int, data: bytes) -> str:
    if kind == Type.DECIMAL:
        return decimal_reader(data[0], data[1])(data, 2)[0]
    if kind not in (Type.DATE, Type.OLD_TIME, Type.OLD_DATETIME, Type.OLD_TIMESTAMP):
        encoded = base64.encodebytes(data).removesuffix(b"\n")
        return _quoted(b"base64:type%d:%b" % (kind, encoded))
    stored = int.from_bytes(data, "little", signed=True)
    whole, microseconds = divmod(abs(stored), 1 << 24)
    if kind == Type.DATE:
        return f'"{datetime_text(whole)[:10]}"'
    text = clock_text(whole) if kind == Type.OLD_TIME else datetime_text(whole)
    return f'"{"-" * (stored < 0)}{text}{fraction_text(microseconds, 6)}"'
