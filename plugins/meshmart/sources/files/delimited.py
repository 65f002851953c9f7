"""CSV and its relatives.

Arrow splits the fields, but it neither numbers lines nor objects to bad quoting. So it gets a block of the file whole
only where each line is one row. From any other block the well-formed rows are picked out first.
"""

import csv
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS
from meshmart.sources.files.header import HEAD_ROWS, extent, find_header, matches, name_columns
from meshmart.sources.files.reader import Chunk, Reader, problem

BLOCK_CHARACTERS = 4 << 20
LOOKAHEAD_CHARACTERS = 1 << 20
"""How far a quoted value may run on over line ends before its quote counts as unclosed."""

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE | re.ASCII)
_END = r"(?:\r\n|\n|\r|\Z)"
_LINE = re.compile(rf"[^\r\n]*{_END}")


class DelimitedReader(Reader):
    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        super().__init__(path, file, expected)
        with self.open_text() as text:
            head = [line.removeprefix("\ufeff") for line in islice(text, HEAD_ROWS)]
        if head and "\0" in head[0]:
            raise UnicodeError("its first line holds NUL bytes")
        separators = file.separator or _SEPARATORS
        if head and (named := _SEPARATOR_LINE.fullmatch(head[0])):
            head[0], separators = "\n", file.separator or named[1]
        _, self._separator, header, self._header_end = max(
            (_try_separator(head, separator, expected) for separator in separators), key=lambda found: found[0]
        )
        self.positions = name_columns(path, header, expected)
        self.implies_decimal_point = self._separator == ","
        self._width = len(header)
        self._named_width = extent(header)

        # Typed files put a blank after each separator. It belongs to no value.
        self._padded = self._named_width > 1 and all(cell.startswith(" ") for cell in header[1 : self._named_width])

        sep = re.escape(self._separator)
        gap = sep + " *+" * self._padded
        bare = rf'(?:[^"{sep}\r\n][^{sep}\r\n]*)?'
        field = rf'(?>"(?:[^"]++|"")*+" *|{bare})'
        named_fields = rf"{field}(?:{gap}{field}){{{max(self._named_width - 1, 0)}}}"
        unnamed_fields = rf"(?:{gap}{field}){{0,{self._width - self._named_width}}}"
        self._row = re.compile(rf'({named_fields}){unnamed_fields}(?:{sep}(?:""| *))*{_END}')
        self._empty_row = re.compile(rf'[ \t\x1a]*+(?:"")?(?:{sep} *+(?:"")?)*{_END}')
        self._any_row = re.compile(rf"{field}(?:{gap}{field})*{_END}")
        self._field_and_gap = re.compile(rf"({field}(?:{sep}|\Z)) *")
        one_line_field = rf'(?:"(?:[^"\r\n]|"")*"|{bare})'
        self._well_quoted = rf"\A(?:{one_line_field}[{sep}\r\n])*{one_line_field}\z"

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        line = self._header_end + 1
        with self.open_text() as text:
            for _ in range(self._header_end):
                text.readline()
            rest = ""
            while block := rest + (fresh := text.read(BLOCK_CHARACTERS) + text.readline()):
                if not self._padded and (table := self._split_whole(block)):
                    lines = pa.arange(line, line + len(table))
                    problems, line, rest = pa.nulls(len(table), pa.string()), line + len(table), ""
                else:
                    stop = len(block) - (LOOKAHEAD_CHARACTERS if len(fresh) >= BLOCK_CHARACTERS else 0)
                    rows, lines, problems, end = self._pick_rows(block, stop, line)
                    line, rest = line + _line_ends(block[:end]), block[end:]
                    if not rows:
                        continue
                    table = self._split(("\n".join(rows) + "\n").encode(), self._named_width)
                for start in range(0, len(table), BATCH_ROWS):
                    part = slice(start, start + BATCH_ROWS)
                    columns = {name: table.column(self.positions[name])[part].combine_chunks() for name in names}
                    yield Chunk(lines[part], problems[part], columns)

    def _split(self, data: bytes, width: int) -> pa.Table:
        names = [str(position) for position in range(width)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )

    def _split_whole(self, block: str) -> pa.Table | None:
        """The block's rows, if every line of it is a row with something in it."""
        data = block.encode()
        if b'"' in data and not pc.match_substring_regex(_one_value(data), self._well_quoted)[0].as_py():
            return None
        try:
            table = self._split(data, self._width)
        except pa.ArrowInvalid:
            return None
        blank = None
        for column in table.columns:
            here = pc.or_kleene(pc.is_null(column), pc.match_substring_regex(column, r"^[ \t\x1a]*$"))
            blank = here if blank is None else pc.and_(blank, here)
            if not pc.any(blank).as_py():
                return table
        return None

    def _pick_rows(self, block: str, stop: int, line: int) -> tuple[list[str], pa.Array, pa.Array, int]:
        """The rows that start before `stop`, with their lines and problems, and where the last one ends."""
        rows: list[str] = []
        lines: list[int] = []
        problems: list[str | None] = []
        position = 0
        while position < stop:
            if not (match := self._empty_row.match(block, position)):
                lines.append(line)
                if (match := self._row.match(block, position)) and not self._swallows_rows(match[1]):
                    rows.append(self._field_and_gap.sub(r"\1", match[1]) if self._padded else match[1])
                    problems.append(None)
                    line += _line_ends(match[1])
                else:
                    match = _LINE.match(block, position)
                    assert match
                    rows.append(self._separator * (self._named_width - 1))
                    problems.append(self._explain(match[0]))
            position, line = match.end(), line + 1
        return rows, pa.array(lines, pa.int64()), pa.array(problems, pa.string()), position

    def _swallows_rows(self, row: str) -> bool:
        """Whether an inch mark closed an unclosed quote: each line is then a row by itself."""
        if self._named_width < 3 or not ("\n" in row or "\r" in row):
            return False
        lines = re.split(r"[\r\n]+", row)
        are_rows = all(line.count(self._separator) == self._named_width - 1 for line in lines)
        return are_rows and bool(re.match(r'[^"]*\d"', lines[-1]))

    def _explain(self, line: str) -> str:
        if not self._any_row.fullmatch(line):
            return problem("a quote is unclosed or misplaced", line)
        found = len(next(csv.reader([line], delimiter=self._separator)))
        return problem(f"expected {self._named_width} fields, found {found}", line)


def _one_value(data: bytes) -> pa.Array:
    """Built from buffers, because Arrow imports pandas when it first converts a Python value."""
    offsets = struct.pack("=2i", 0, len(data))
    return pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _try_separator(
    head: list[str], separator: str, expected: Collection[str]
) -> tuple[tuple[int, ...], str, list[str], int]:
    """How well a separator fits, the separator, the header that it gives, and the header's last line."""
    # A row is read from each line on, so that an unclosed quote in a title cannot hide the header.
    rows, ends = [], []
    for start in range(len(head)):
        reader = csv.reader((line[:20_000] for line in head[start : start + 5]), delimiter=separator)
        rows.append(next(reader, []))
        ends.append(start + reader.line_num)
    index = find_header(rows, expected)
    if index is None:
        return (-1,), separator, [], len(head)
    header = rows[index]
    splits = extent(header) > 1 or not any(other in header[0] for other in _SEPARATORS)
    alike = sum(extent(header) <= len(row) and extent(row) <= len(header) for row in rows[index:] if len(row) > 1)
    return (matches(header, expected), splits, alike, extent(header)), separator, header, ends[index]
