"""CSV and its relatives.

Arrow splits the fields, but it neither numbers lines nor objects to bad quoting. So it gets a block of the file whole
only where each line is one row. From any other block Python's csv module first picks the well-formed rows. That module
cannot do the job alone, since it reads `""` and an empty field alike.
"""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS
from meshmart.sources.files import limits, mysql_export, records
from meshmart.sources.files.arrays import has_any, is_found
from meshmart.sources.files.cells import extent, is_value
from meshmart.sources.files.header import Head, find_head, head_rows, looks_like_header
from meshmart.sources.files.headings import matches, name_columns
from meshmart.sources.files.reader import ABOVE_HEADER, Chunk, Reader, Row, chunks_of_rows, problem

BLOCK_CHARACTERS = 4 << 20

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE | re.ASCII)
_BLANKS = " \t\x1a"


class DelimitedReader(Reader):
    head: Head

    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        super().__init__(path, file, expected)
        self._is_mysql, self.needs_dialect = file.dialect == "mysql", file.dialect is None
        with self._text() as text:
            lines = next(_groups(islice(self._lines(text), head_rows(file)), 2 * limits.LINE_CHARACTERS), [])
        if lines and "\0" in lines[0]:
            raise UnicodeError("its first line holds NUL bytes")
        self._first_lines = lines = [line.removeprefix("\ufeff") for line in lines]
        separators = file.separator or _SEPARATORS
        if lines and (named := _SEPARATOR_LINE.fullmatch(lines[0])):
            lines[0], separators = "\n", file.separator or named[1]
        text_seen = "".join(lines)
        used = [one for one in separators if one in text_seen] or [separators[0]]
        # The commas may be those of a single column's decimals.
        used += [";"] if used == [","] and ";" in separators else []
        heads = {separator: self._head(lines, separator, expected) for separator in used}
        self._separator = max(heads, key=lambda one: (*_fit(heads[one][0], expected), one != "," and one in text_seen))
        self.head, self._skipped = heads[self._separator]
        self._has_quotes = not self._is_mysql or (
            mysql_export.is_enclosed(lines, self._separator) if file.quoted is None else file.quoted
        )
        if not self._has_quotes:
            self.head, self._skipped = self._head(list(map(self._masked, lines)), self._separator, expected)
        headings = self.head.headings
        self.positions = name_columns(path, headings, expected)
        self.implies_decimal_point = self._separator == "," or self._is_mysql
        self._width, self._named_width = len(headings), extent(headings)

        # Typed files put a blank after each separator. It belongs to no value.
        first = next((line for line in lines[self.head.span.start :] if line.strip()), "")
        gaps = first.count(self._separator + " ")
        self._padded = not self._is_mysql and 0 < self._named_width - 1 <= gaps and self._is_padded(first)

    def choices(self) -> dict[str, object]:
        separator = {} if self.head.span else {"separator": self._separator}
        text = "".join(self._first_lines).replace(mysql_export.NULL, "")
        is_shown = '"' in text or (self._separator == "\t" and any(map(str.isalpha, text)))
        return separator | ({"quoted": self._has_quotes} if self._is_mysql and is_shown else {})

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        strays: list[Row] = [(at + 1, {}, problem(ABOVE_HEADER, self._first_lines[at])) for at in self.head.strays]
        yield from chunks_of_rows(strays, list(self.positions))
        line, rest = self._skipped + 1, ""
        with self._text() as text:
            blocks = self._blocks(text)
            while block := rest + (fresh := next(blocks, "")):
                if not self._padded and (table := self._split_whole(block)):
                    lines = pa.arange(line, line + len(table))
                    problems, line, rest = pa.nulls(len(table), pa.string()), line + len(table), ""
                else:
                    all_lines = io.StringIO(block, newline="").readlines()
                    rows, lines, problems, end = self._pick_rows(all_lines, len(fresh) >= BLOCK_CHARACTERS, line)
                    line, rest = line + end, "".join(all_lines[end:])
                    if not rows:
                        continue
                    table = self._split(("\n".join(rows) + "\n").encode())
                for start in range(0, len(table), BATCH_ROWS):
                    part = slice(start, start + BATCH_ROWS)
                    columns = {name: self._values(table.column(at)[part]) for name, at in self.positions.items()}
                    yield Chunk(lines[part], problems[part], columns)

    def _values(self, column: pa.ChunkedArray) -> pa.Array:
        values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return mysql_export.resolved(values) if self._is_mysql else values

    def _text(self) -> IO[str]:
        return self.open_text("\n" if self._is_mysql else "")

    def _lines(self, text: IO[str]) -> Iterator[str]:
        return mysql_export.respelled_lines(self.path, self.lines_of(text)) if self._is_mysql else self.lines_of(text)

    def _masked(self, text: str) -> str:
        return text if self._has_quotes else text.replace('"', mysql_export.QUOTE)

    def _blocks(self, text: IO[str]) -> Iterator[str]:
        """Whole lines, from the first row on."""
        if not self._skipped and text.read(1) != "\ufeff":
            text.seek(0)
        lines = self._lines(text)
        for _ in islice(lines, self._skipped):
            pass
        if self._is_mysql:
            yield from (self._masked("".join(group)) for group in _groups(lines, BLOCK_CHARACTERS))
        while block := text.read(BLOCK_CHARACTERS):
            begun = len(block) - 1 - max(block.rfind("\n"), block.rfind("\r"))
            if begun + len(ending := text.readline(limits.LINE_CHARACTERS + 1)) > limits.LINE_CHARACTERS:
                raise limits.line_too_long(self.path)
            yield block + ending

    def _head(self, lines: Sequence[str], separator: str, expected: Collection[str]) -> tuple[Head, int]:
        """Also the number of lines before the first row."""
        rows: list[list[str]] = [[] for _ in lines]
        ends = list(range(1, len(lines) + 1))
        for at, end, fields in records.records(lines, separator, is_padded=separator != " "):
            fields = lines[at].rstrip("\r\n").split(separator) if fields is None else fields
            # One more than the limit, so that a header beyond it is still refused.
            rows[at], ends[at] = fields[: limits.COLUMNS + 1], end
            if self._is_mysql:
                rows[at] = [one if one == mysql_export.NULL else mysql_export.unescaped(one) for one in rows[at]]
            if at == 0 and not expected:
                limits.check_width(self.path, extent(rows[at]))
        head = find_head(rows, self.file, expected)
        return head, ends[head.end - 1] if 0 < head.end <= len(ends) else 0

    def _is_padded(self, header: str) -> bool:
        ((_, _, fields),) = records.records([header], self._separator, is_padded=False)
        return bool(fields) and all(cell.startswith(" ") for cell in (fields or [])[1 : self._named_width])

    def _split(self, data: bytes) -> pa.Table:
        names = [str(position) for position in range(self._width)]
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
        data, sep = block.encode(), re.escape(self._separator)
        field = rf'(?:"(?:[^"\r\n]|"")*"|(?:[^"{sep}\r\n][^{sep}\r\n]*)?)'
        if b'"' in data and not is_found(data, rf"\A(?:{field}[{sep}\r\n])*{field}\z"):
            return None
        try:
            table = self._split(data)
        except pa.ArrowInvalid:
            return None
        blank = None
        for column in table.columns:
            if not column.null_count and pc.all(pc.ascii_is_alnum(column)).as_py():
                return table
            here = pc.or_kleene(pc.is_null(column), pc.match_substring_regex(column, f"^[{_BLANKS}]*$"))
            if not has_any(blank := here if blank is None else pc.and_(blank, here)):
                return table
        return None

    def _pick_rows(self, lines: list[str], has_more: bool, first: int) -> tuple[list[str], pa.Array, pa.Array, int]:
        """The rows with their lines and problems, and how many lines they take. The last wait for the next block."""
        stop, ahead, separator, width = len(lines), 0, self._separator, self._width
        while has_more and stop and ahead < records.LOOKAHEAD_CHARACTERS:
            stop -= 1
            ahead += len(lines[stop])
        rows: list[str] = []
        numbers: list[int] = []
        problems: list[str | None] = []
        widths, taken = range(self._named_width, width + 1), 0
        for at, end, fields in records.records(lines, separator, self._padded, widths):
            if at >= stop:
                break
            taken = end
            if fields is not None and not "".join(fields).strip(_BLANKS):
                continue
            numbers.append(first + at)
            if fields is not None and (len(fields) in widths or extent(fields) <= width < len(fields)):
                text = lines[at] if end == at + 1 else "".join(lines[at:end])
                is_as_written = len(fields) == width and not self._padded
                rows.append(text.rstrip("\r\n") if is_as_written else self._fitted(text, fields))
                problems.append(None)
            else:
                found = f"expected {self._named_width} fields, found {len(fields or ())}"
                rows.append(separator.join([mysql_export.NULL * self._is_mysql] * width))
                problems.append(problem(found if fields else "a quote is unclosed or misplaced", lines[at]))
        return rows, pa.array(numbers, pa.int64()), pa.array(problems, pa.string()), taken

    def _fitted(self, text: str, fields: Sequence[str]) -> str:
        """A row with just as many fields as the header, and no blanks before them."""
        separator, extra = self._separator, len(fields) - self._width
        if self._padded:
            text = separator.join('"' + field.replace('"', '""') + '"' if field else "" for field in fields)
        return text.rstrip("\r\n").rsplit(separator, max(extra, 0))[0] + separator * -extra


def _groups(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for line in lines:
        group.append(line)
        if (size := size + len(line)) >= characters:
            yield group
            group, size = [], 0
    if group:
        yield group


def _fit(head: Head, expected: Collection[str]) -> tuple[int, ...]:
    """How well the separator that gave this head suits the file."""
    header = head.rows[head.span.start] if head.span else head.headings
    if not (size := extent(header)):
        return (-1,)
    splits = size > 1 or not any(other in header[0] for other in _SEPARATORS)
    alike = sum(size <= len(row) and extent(row) <= len(header) for row in head.rows[head.span.start :] if len(row) > 1)
    is_header = head.span == range(1) and size == 1 and looks_like_header(head.rows, 0)
    is_one_column = is_header and all(len(row) == 1 and is_value(row[0].strip()) for row in head.body)
    return matches(header, expected) if head.span else 0, splits, is_one_column, alike, size
