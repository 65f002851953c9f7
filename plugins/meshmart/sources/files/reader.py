"""What the reader of each file format provides."""

import gzip
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.column_types import ColumnType
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS
from meshmart.sources.files import limits
from meshmart.sources.files.header import Head

Row = tuple[int, Mapping[str, object], str | None]
"""Line number, values by column, and problem."""
ABOVE_HEADER = "a row stands above the header"


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file. A value is in `written` or in `typed`, and NULL in the other."""

    lines: pa.Array
    problems: pa.Array
    written: dict[str, pa.Array]
    """Text as the file spells it."""
    typed: dict[str, pa.Array] = field(default_factory=dict)
    """Numbers and times that the format stores as such, in canonical text. They are never ambiguous."""

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, name: str) -> pa.Array:
        return pc.coalesce(self.written[name], self.typed[name]) if name in self.typed else self.written[name]

    def where(self, mask: pa.Array) -> "Chunk":
        return self._with(lambda values: values.filter(mask))

    def last(self, rows: int) -> "Chunk":
        return self._with(lambda values: values[-rows:])

    def _with(self, pick: Callable[[pa.Array], pa.Array]) -> "Chunk":
        written, typed = ({name: pick(one) for name, one in side.items()} for side in (self.written, self.typed))
        return Chunk(pick(self.lines), pick(self.problems), written, typed)

    def line_of(self, name: str, value: str) -> int | None:
        values = self.text(name)
        near = (at.as_py() for at in pc.indices_nonzero(pc.match_substring(values, value)))
        return next((self.lines[at].as_py() for at in near if values[at].as_py().strip() == value.strip()), None)


class Reader(ABC):
    positions: Mapping[str, Any]
    """The file's columns in order, each with the format's way of finding it."""
    head: Head | None = None
    """For a format whose header, titles and totals are lines like any other."""
    has_schema = False
    implies_decimal_point = False
    needs_dialect = False
    r"""Whether `\N` in a text column could be NULL or text."""

    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        self.path = path
        self.file = file
        self.currencies: defaultdict[str, set[str]] = defaultdict(set)
        """By column, those that the cells' formats have shown so far."""

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """All rows from the start, each time it is called. With a `head`, they have all the columns."""

    def column_type(self, name: str) -> ColumnType:
        return ColumnType("text")

    def choices(self) -> dict[str, object]:
        """Options under `file:` that it has settled for itself, and that a later file might leave open."""
        return {}

    def open(self, mode: str, **options: str) -> IO[Any]:
        return open_export(self.path, mode, **options)

    def open_text(self, newline: str = "") -> IO[str]:
        return self.open("rt", encoding=self.file.encoding, newline=newline)

    def lines_of(self, text: IO[str]) -> Iterator[str]:
        while line := text.readline(limits.LINE_CHARACTERS + 1):
            if len(line) > limits.LINE_CHARACTERS:
                raise limits.line_too_long(self.path)
            yield line


def open_export(path: Path, mode: str, **options: str) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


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
            chunk.typed[name] = pa.array([canonical(each) for each in values], pa.string())
        yield chunk


def canonical(value: object) -> str | None:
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
