"""What the reader of each file format provides."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from meshmart.core.column_types import ColumnType
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS

Row = tuple[int, Mapping[str, object], str | None]
"""Line number, values by column, and problem."""


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file. A value is in `written` or in `typed`, and NULL in the other."""

    lines: pa.Array
    problems: pa.Array
    written: dict[str, pa.Array]
    """Text as the file spells it."""
    typed: dict[str, pa.Array] = field(default_factory=dict)
    """Numbers and times that the format stores as such, in canonical text. They are never ambiguous."""


class Reader(ABC):
    positions: Mapping[str, Any]
    """The file's columns in order, each with the format's way of finding it."""
    has_schema = False
    implies_decimal_point = False

    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        self.path = path
        self.file = file

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """All rows from the start, each time it is called."""

    def column_type(self, name: str) -> ColumnType:
        return ColumnType("text")

    def open(self, mode: str, **options: str) -> IO[Any]:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, mode, **options)

    def open_text(self) -> IO[str]:
        return self.open("rt", encoding=self.file.encoding, newline="")


def problem(reason: str, line: str) -> str:
    return reason + ": " + line.rstrip("\r\n")


def chunks_of_rows(rows: Iterable[Row], names: Sequence[str]) -> Iterator[Chunk]:
    """For formats in which each value has a type of its own."""
    remaining = iter(rows)
    while batch := list(islice(remaining, BATCH_ROWS // 4)):
        lines, records, problems = zip(*batch, strict=True)
        chunk = Chunk(pa.array(lines, pa.int64()), pa.array(problems, pa.string()), {})
        for name in names:
            values = [record.get(name) for record in records]
            chunk.written[name] = pa.array([each if isinstance(each, str) else None for each in values], pa.string())
            chunk.typed[name] = pa.array([_canonical(each) for each in values], pa.string())
        yield chunk


def _canonical(value: object) -> str | None:
    match value:
        case None | str():
            return None
        case bool():
            return str(value).lower()
        case Decimal() if abs(value.adjusted()) < 400:
            return f"{value:f}"
        case datetime() if value.time() == time():
            return str(value.date())
        case datetime() if value.microsecond:
            return str(value).rstrip("0")
    return str(value)
