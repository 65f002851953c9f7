"""Finding the header among the first rows of a sheet or text file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from meshmart.core.errors import SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import dates
from meshmart.sources.files.cells import (
    EMAIL,
    cell_at,
    extent,
    filled,
    is_heading_word,
    is_missing,
    is_unit,
    is_value,
    mentions_total,
)
from meshmart.sources.files.headings import matches, name_by_position
from meshmart.sources.files.questions import Answer, file_answer, question

HEAD_ROWS = 100
Rows = Sequence[Sequence[str]]
_PERIOD = re.compile(r"(19|20)\d\d")


def head_rows(file: FileFormat) -> int:
    return HEAD_ROWS + (file.header_lines or range(0)).stop


@dataclass(frozen=True)
class Head:
    """The first rows of a file, one for each line, and where the header is among them."""

    rows: Rows
    span: range
    """Empty if there is no header."""
    headings: Sequence[str]

    @cached_property
    def units(self) -> int | None:
        at = _next_filled(self.rows, self.span.stop - 1)
        return at if self.span and at is not None and _is_units(self.rows, at) else None

    @property
    def end(self) -> int:
        """The first row that is neither a title nor a part of the header."""
        return self.span.stop if self.units is None else self.units + 1

    @cached_property
    def body(self) -> Rows:
        rows = [row for row in self.rows[self.end :] if extent(row)]
        return [row for row in rows if filled(row) > 1 and not any(map(mentions_total, row))] or rows

    @cached_property
    def value_columns(self) -> set[int]:
        """Those that mostly hold numbers or dates."""
        return _value_columns(self.body)

    @cached_property
    def strays(self) -> list[int]:
        """Lines above the header that look just like rows, as in a file that was sorted with its header."""
        above = enumerate(self.rows[: self.span.start])
        alike = [at for at, row in above if filled(row) >= filled(self.headings) > 1]
        return [at for at in alike if _value_columns([self.rows[at]]) == self.value_columns != set()]

    @property
    def titles(self) -> list[int]:
        return [at for at in range(self.span.start) if extent(self.rows[at]) and at not in self.strays]


def find_head(rows: Rows, file: FileFormat, expected: Collection[str]) -> Head:
    """The header is where it is declared, or else the row with the most expected names, or else the likeliest."""
    span = file.header_lines
    if span is None:
        used = [at for at, row in enumerate(rows) if extent(row)]
        if not used:
            return Head(rows, range(0), [])
        best = max(used, key=lambda at: matches(rows[at], expected))
        best = best if matches(rows[best], expected) else _likeliest(rows, used)
        span = range(best, best + 1)
    if file.names:
        return Head(rows, span, file.names)
    if not span:
        widths = Counter(len(row) for row in rows if extent(row))
        return Head(rows, span, [name_by_position(at) for at in range(max(widths, key=widths.__getitem__, default=0))])
    if span.stop > len(rows):
        return Head(rows, range(0), [])
    return Head(rows, span, _joined(rows[span.start : span.stop]))


def header_doubt(path: Path, head: Head, is_named: bool) -> SourceError | None:
    """`is_named` says that it has a column which the user asked for. No cell is quoted, since it may be a row's."""
    rows, at = head.rows, head.span.start
    if not is_named and not (_is_wordy(rows, at) and (_support(rows, at) or _is_written_as_header(rows, at))):
        return question(
            path,
            at + 1,
            ["nothing shows that this line is a header and not the first row."],
            file_answer("it is the header", "header", at + 1),
            Answer("there is no header", "file: {header: none}", "--header none --names a,b,c"),
        )
    if (rival := _rival(head)) is None:
        return None
    first, last = sorted((at + 1, rival + 1))
    answers = [file_answer(f"the header is line {line} alone", "header", line) for line in (first, last)]
    if last == first + 1:
        answers.append(file_answer("both lines are the header", "header", f"{first}-{last}"))
    return question(path, None, [f"line {first} and line {last} could each be the header."], *answers)


def looks_like_header(rows: Rows, at: int) -> bool:
    return _is_wordy(rows, at) and _support(rows, at) > 0


def _joined(rows: Rows) -> list[str]:
    """A heading above several others belongs to each of them."""
    if len(rows) == 1:
        return list(rows[0])
    headings: list[str] = []
    above = [""] * len(rows)
    for position in range(max(map(len, rows))):
        parts = [cell_at(row, position) for row in rows]
        first = next((level for level, part in enumerate(parts) if part), 0)
        above = above[:first] + parts[first:]
        headings.append(" ".join(dict.fromkeys(filter(None, above))))
    return headings


def _likeliest(rows: Rows, used: Sequence[int]) -> int:
    sizes = [extent(rows[at]) for at in used]
    # Titles may outnumber the rows of a short table, so single cells count only where they also end the sample.
    counts = Counter(size for size in sizes if size > 1 or set(sizes[-3:]) == {1} or not any(s > 1 for s in sizes))
    width = max(counts, key=lambda size: (counts[size], size))
    wide = [at for at in used if filled(rows[at]) > 1 or width == 1] or used
    if supported := [at for at in wide if looks_like_header(rows, at) and not _is_units(rows, at)]:
        return max(supported, key=lambda at: filled(rows[at]))
    full = next((at for at in wide if filled(rows[at]) >= width), wide[0])
    return max((at for at in wide if at <= full), key=lambda at: (sum(map(is_heading_word, rows[at])), at))


def _next_filled(rows: Rows, at: int) -> int | None:
    return next((later for later in range(at + 1, len(rows)) if extent(rows[later])), None)


def _below(rows: Rows, at: int) -> Sequence[str]:
    """The first row under a header and its units."""
    below = _next_filled(rows, at)
    if below is not None and _is_units(rows, below):
        below = _next_filled(rows, below)
    return () if below is None else rows[below]


def _value_columns(rows: Rows) -> set[int]:
    balance: Counter[int] = Counter()
    for row in rows[:30]:
        for position, cell in enumerate(map(str.strip, row)):
            if cell and not is_missing(cell):
                balance[position] += 1 if is_value(cell) else -1
    return {position for position, lead in balance.items() if lead >= 0}


def _is_units(rows: Rows, at: int) -> bool:
    cells = {position: cell for position, cell in enumerate(map(str.strip, rows[at])) if cell}
    return all(map(is_unit, cells.values())) and not _value_columns(rows[at + 1 :]).isdisjoint(cells)


def _is_wordy(rows: Rows, at: int) -> bool:
    """Whether no cell of a row looks like data. A year or a date may head a column of other numbers."""
    below = _below(rows, at)
    for position, cell in enumerate(map(str.strip, rows[at])):
        under = cell_at(below, position)
        if is_value(cell):
            if not (_is_period(cell) and under and not _is_period(under)):
                return False
        elif is_missing(cell) or re.fullmatch(EMAIL, cell[:300]) or _are_codes(cell, under):
            return False
    return True


def _are_codes(one: str, other: str) -> bool:
    """As C001 and C002 are."""
    return _has_digit(one) and re.sub(r"\d+", "0", one) == re.sub(r"\d+", "0", other)


def _is_period(cell: str) -> bool:
    return bool(_PERIOD.fullmatch(cell) or (not cell.isdigit() and dates.readings(cell)))


def _support(rows: Rows, at: int) -> int:
    """How many of a row's words stand right above a number or a date."""
    below, cells = _below(rows, at), enumerate(map(str.strip, rows[at]))
    return sum(1 for position, cell in cells if cell and not is_value(cell) and is_value(cell_at(below, position)))


def _is_written_as_header(rows: Rows, at: int) -> bool:
    """For a table of text: usual headings, or words unlike those below them, none of which comes again."""
    row, later = rows[at], [other for other in rows[at + 1 :] if extent(other) and other != rows[at]]
    columns = [
        (cell, [value for other in later if (value := cell_at(other, position))])
        for position, cell in enumerate(map(str.strip, row))
        if cell
    ]
    if any(cell in values for cell, values in columns):
        return False
    if any(is_heading_word(cell) and not any(map(is_heading_word, values)) for cell, values in columns):
        return True
    if 2 * sum(is_heading_word(cell) for cell, _ in columns) > len(columns) > 1:
        return True
    if any(values and not _has_digit(cell) and all(map(_has_digit, values)) for cell, values in columns):
        return True
    cells, values = [cell for cell, _ in columns], [value for _, values in columns for value in values]
    is_alike = (str.islower, str.isupper)
    return any(all(map(style, cells)) and 2 * sum(map(style, values)) <= len(values) for style in is_alike)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _rival(head: Head) -> int | None:
    """Another line that could be the header, or a part of it."""
    rows, at, size = head.rows, head.span.start, filled(head.headings)
    for other in reversed(range(at)):
        row, is_apart = rows[other], not all(map(extent, rows[other:at]))
        if filled(row) < min(size, 2) or cell_at(row, 0).startswith("#"):
            continue
        if other in head.strays or (not is_apart and filled(row) >= size and _is_wordy(rows, other)):
            return other
        if looks_like_header(rows, other) and (filled(row) >= size or (not is_apart and 2 * filled(row) > size)):
            return other
        fills_gaps = (cell.strip() and not cell_at(head.headings, position) for position, cell in enumerate(row))
        if other == at - 1 and any(fills_gaps):
            return other
    below = _next_filled(rows, head.end - 1)
    return below if below is not None and size > 1 and _could_continue_header(rows, below) else None


def _could_continue_header(rows: Rows, at: int) -> bool:
    """Whether a line has words where the rows below have numbers, as unknown units do."""
    row, values = rows[at], _value_columns(rows[at + 1 :])
    cells = [cell for position in values if (cell := cell_at(row, position)) and not is_missing(cell)]
    if all(map(is_value, cells)) or any(map(mentions_total, row)):
        return False
    lacks_first = not cell_at(row, 0) and bool(cell_at(_below(rows, at), 0))
    return lacks_first or (filled(row) > 1 and looks_like_header(rows, at) and not any(map(_has_digit, row)))
