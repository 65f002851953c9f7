"""The event that describes a table's columns, as they were when the rows after it were written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum


class Type(IntEnum):
    TINY = 1
    SHORT = 2
    LONG = 3
    FLOAT = 4
    DOUBLE = 5
    OLD_TIMESTAMP = 7
    LONGLONG = 8
    INT24 = 9
    DATE = 10
    OLD_TIME = 11
    OLD_DATETIME = 12
    YEAR = 13
    VARCHAR = 15
    BIT = 16
    TIMESTAMP = 17
    DATETIME = 18
    TIME = 19
    COMPRESSED_BLOB = 140
    COMPRESSED_VARCHAR = 141
    VECTOR = 242
    JSON = 245
    DECIMAL = 246
    ENUM = 247
    SET = 248
    BLOB = 252
    CHAR = 254
    GEOMETRY = 255


INTEGER_BYTES = {Type.TINY: 1, Type.SHORT: 2, Type.INT24: 3, Type.LONG: 4, Type.LONGLONG: 8}
_WITH_SIGN = {*INTEGER_BYTES, Type.FLOAT, Type.DOUBLE, Type.DECIMAL, Type.YEAR}
_WITH_CHARACTERS = {Type.CHAR, Type.VARCHAR, Type.BLOB, Type.VECTOR, Type.COMPRESSED_BLOB, Type.COMPRESSED_VARCHAR}
_WITHOUT_DETAIL = {*INTEGER_BYTES, Type.DATE, Type.YEAR, Type.OLD_TIMESTAMP, Type.OLD_TIME, Type.OLD_DATETIME}
_WITH_LONG_DETAIL = {Type.VARCHAR, Type.COMPRESSED_VARCHAR, Type.BIT, Type.DECIMAL, Type.CHAR}
# The tags of the fields that binlog_row_metadata adds.
_SIGNS, _USUAL_CHARSET, _CHARSETS, _NAMES, _SET_LABELS, _ENUM_LABELS = 1, 2, 3, 4, 5, 6
_USUAL_LABEL_CHARSET, _LABEL_CHARSETS = 10, 11


@dataclass
class Column:
    type: Type
    size: int
    """By type: a precision, a number of bits, the most bytes of a value, or the bytes that hold its length."""
    scale: int = 0
    name: str = ""
    is_unsigned: bool = False
    charset: str = "binary"
    labels: list[bytes] = field(default_factory=list)


class Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def __bool__(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise ValueError("the event ends too early")
        return self.data[self.at - size : self.at]

    def number(self) -> int:
        lead = self.take(1)[0]
        return lead if lead < 251 else int.from_bytes(self.take({252: 2, 253: 3, 254: 8}[lead]), "little")

    def string(self) -> bytes:
        return self.take(self.number())

    def numbers(self) -> Iterator[int]:
        while self:
            yield self.number()


class TableMap:
    def __init__(self, body: bytes) -> None:
        self._rest = Cursor(body, 8)
        self.database, self.table = self._name(), self._name()

    def _name(self) -> str:
        return self._rest.take(self._rest.take(1)[0] + 1)[:-1].decode()

    def columns(self, charsets: Mapping[int, str], is_mariadb: bool) -> list[Column]:
        rest = Cursor(self._rest.data, self._rest.at)
        types, details = rest.string(), Cursor(rest.string())
        columns = [_column(Type(code), details) for code in types]
        rest.take((len(columns) + 7) // 8)
        fields = {}
        while rest:
            tag = rest.take(1)[0]
            fields[tag] = Cursor(rest.string())
        if _NAMES not in fields:
            raise ValueError("it has no column names, so binlog_row_metadata was not FULL when it was written")
        for column in columns:
            column.name = fields[_NAMES].string().decode().strip().lower()
        for n, column in enumerate(column for column in columns if column.type in _WITH_SIGN):
            column.is_unsigned = bool(fields[_SIGNS].data[n // 8] & 0x80 >> n % 8)
        for kind, tag in ((Type.ENUM, _ENUM_LABELS), (Type.SET, _SET_LABELS)):
            for column in (column for column in columns if column.type == kind):
                column.labels = [fields[tag].string() for _ in range(fields[tag].number())]
        textual = _WITH_CHARACTERS | {Type.GEOMETRY} if is_mariadb else _WITH_CHARACTERS
        for kinds, usual, each in (
            (textual, _USUAL_CHARSET, _CHARSETS),
            ({Type.ENUM, Type.SET}, _USUAL_LABEL_CHARSET, _LABEL_CHARSETS),
        ):
            chosen = [column for column in columns if column.type in kinds]
            for column, collation in zip(chosen, _collations(len(chosen), fields, usual, each), strict=True):
                column.charset = charsets.get(collation, f"of collation {collation}")
        return columns


def _column(kind: Type, details: Cursor) -> Column:
    if kind in _WITHOUT_DETAIL:
        return Column(kind, 0)
    if kind not in _WITH_LONG_DETAIL:
        return Column(kind, details.take(1)[0])
    first, second = details.take(2)
    if kind == Type.DECIMAL:
        return Column(kind, first, second)
    if kind == Type.BIT:
        return Column(kind, first + 8 * second)
    if kind == Type.CHAR:
        # ENUM and SET pass as CHAR with their own type here. Two of its bits, inverted, extend the length.
        return Column(Type(first | 0x30), second | (~first & 0x30) << 4)
    return Column(kind, first | second << 8)


def _collations(count: int, fields: Mapping[int, Cursor], usual: int, each: int) -> list[int]:
    """The server writes whichever is shorter: one for each column, or the usual one and the exceptions."""
    if usual not in fields:
        return list(fields[each].numbers()) if count else []
    default, *pairs = fields[usual].numbers()
    exceptions = dict(zip(pairs[::2], pairs[1::2], strict=True))
    return [exceptions.get(n, default) for n in range(count)]
