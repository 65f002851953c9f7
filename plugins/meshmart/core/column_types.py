"""The column types of a warehouse, the same on every engine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["text", "integer", "decimal", "double", "boolean", "date", "timestamp", "date or timestamp"]

MAX_PRECISION = 38
_SPELLING = re.compile(r"(?P<name>[a-z ]+?) *(\( *(?P<size>\d+) *(, *(?P<scale>\d+) *)?\))?")
PLAIN_TYPES: dict[str, Kind] = {
    "text": "text",
    "integer": "integer",
    "int": "integer",
    "bigint": "integer",
    "double": "double",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "datetime": "timestamp",
    "date or timestamp": "date or timestamp",
}


@dataclass(frozen=True)
class ColumnType:
    """`size` is the greatest length of a text (None for any), or the precision of a decimal."""

    kind: Kind
    size: int | None = None
    scale: int = 0

    @classmethod
    def parse(cls, spelling: str) -> "ColumnType":
        if match := _SPELLING.fullmatch(spelling.strip().lower()):
            name, size, scale = match["name"], int(match["size"] or 0), int(match["scale"] or 0)
            if name in PLAIN_TYPES and not match["size"]:
                return cls(PLAIN_TYPES[name])
            if name == "varchar" and 0 < size <= 700 and not match["scale"]:
                return cls("text", size)
            if name == "decimal" and 0 < size <= MAX_PRECISION and scale <= min(size, 30):
                return cls("decimal", size, scale)
        raise ValueError(
            f"'{spelling}' is not a type. Use text, varchar(n) up to 700, integer, decimal(p,s) up to 38 digits, "
            "double, boolean, date, timestamp, or 'date or timestamp'"
        )

    @property
    def is_number(self) -> bool:
        return self.kind in ("integer", "decimal", "double")

    @property
    def is_time(self) -> bool:
        return self.kind in ("date", "timestamp", "date or timestamp")

    def __str__(self) -> str:
        if self.kind == "decimal":
            return f"decimal({self.size},{self.scale})"
        return f"varchar({self.size})" if self.size else self.kind


TEXT = ColumnType("text")
NAME = ColumnType("text", 255)
INTEGER = ColumnType("integer")
DOUBLE = ColumnType("double")
BOOLEAN = ColumnType("boolean")
DATE = ColumnType("date")
TIMESTAMP = ColumnType("timestamp")

Columns = dict[str, ColumnType]


def sized_key(columns: Columns, key: Sequence[str]) -> Columns:
    """Gives text in a key a length, since MySQL indexes at most 3,072 bytes, at 4 a character."""
    texts = [name for name in key if columns[name].kind == "text"]
    size = min(255, 720 // max(len(texts), 1))
    return columns | {name: ColumnType("text", min(columns[name].size or size, 720 // len(texts))) for name in texts}
