"""Tells the rows of a sheet or text file from the totals, titles and repeated headers among them.

A total is known by its sum, since a brand can be called Total too. The few lines that might be one are held back
until the file's end, so that a file without any is read only once.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.errors import SourceError
from meshmart.sources.files import numbers
from meshmart.sources.files.arrays import may_hold, replace
from meshmart.sources.files.cells import MENTIONS_TOTAL, TOTAL_WORDS, cell_at, is_value, mentions_total, says_total
from meshmart.sources.files.questions import Answer, question
from meshmart.sources.files.reader import Chunk, Reader

_LAST_LINES = 10
_NEIGHBOURS = 50
"""How many subtotals back a total may begin, if not at the first row."""
_TOO_MANY_FOR_CHANCE = 4
_WORDS = f"(?i){TOTAL_WORDS}"
_SENTENCE = r"^\s*#|\pL\S*\s+\S"


@dataclass
class LeftOut:
    """The lines that are no rows, by their numbers."""

    titles: list[int] = field(default_factory=list)
    headers: list[int] = field(default_factory=list)
    """Units under the header, and the header where it comes again."""
    totals: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        kinds = {"title or note": self.titles, "further header line": self.headers, "total": self.totals}
        return "; ".join(_counted(kind, sorted(lines)) for kind, lines in kinds.items() if lines)


def _counted(kind: str, lines: Sequence[int]) -> str:
    shown = ", ".join(map(str, lines[:5])) + ", ..." * (len(lines) > 5)
    if len(lines) == 1:
        return f"1 {kind} (line {shown})"
    return f"{len(lines):,} {kind.replace(' or', 's or')}s (lines {shown})"


@dataclass(frozen=True)
class _Line:
    number: int
    cells: dict[str, str]
    """The filled ones."""
    is_broken: bool
    is_last: bool
    has_gaps: bool
    """Whether it leaves a column empty that the first rows all fill."""
    is_misplaced: bool
    """Whether it begins with a word where rows have a number or a date."""

    @property
    def first(self) -> str:
        return next(iter(self.cells.values()), "")

    @property
    def words(self) -> list[str]:
        return [cell for cell in self.cells.values() if any(map(str.isalpha, cell)) and not is_value(cell)]

    @property
    def is_odd(self) -> bool:
        return self.has_gaps or self.is_misplaced

    @property
    def is_only_amounts(self) -> bool:
        """After its label, if it has one."""
        return self.words in ([], [self.first]) and all(map(numbers.readings, filter(is_value, self.cells.values())))

    @property
    def is_sentence(self) -> bool:
        return len(self.cells) == 1 and bool(self.words) and bool(re.search(r"^#|\s", self.first))


class Sieve:
    def __init__(self, reader: Reader, names: Sequence[str], left_out: LeftOut) -> None:
        assert reader.head
        self._reader, self._names, self._left_out, head = reader, names, left_out, reader.head
        self._head, positions = head, reader.positions.items()
        self._first = next(iter(reader.positions))
        self._valued = {name for name, at in positions if at in head.value_columns}
        # The last of a short file's rows is the one in question.
        sample = head.body[:-1] or head.body
        self._full = {name for name, at in positions if all(cell_at(row, at) for row in sample)}
        self._header = {name: cell.lower() for name, at in positions if (cell := cell_at(head.headings, at))}

    def rows(self) -> Iterator[Chunk]:
        self._left_out.titles += [at + 1 for at in self._head.titles]
        self._left_out.headers += [] if self._head.units is None else [self._head.units + 1]
        suspects: list[_Line] = []
        held: list[Chunk] = []
        only: Chunk | None = None
        for count, (chunk, following) in enumerate(pairwise(chain(self._reader.chunks(self._names), [None]))):
            assert chunk is not None
            only = chunk if following is None and not count else None
            found = {line.number: line for line in self._flagged(chunk) if self._is_suspect(line)}
            if following is None:
                found |= {line.number: line for line in self._ending(chunk, is_short=only is not None)}
            if found:
                suspects += sorted(found.values(), key=lambda line: line.number)
                held.append(chunk.where(mask := _on_lines(chunk, found)))
                chunk = chunk.where(pc.invert(mask))
            if len(chunk):
                yield chunk
        if suspects and (rows := self._rows_among(suspects, [only] if only else self._reader.chunks(self._names))):
            yield from filter(len, (chunk.where(_on_lines(chunk, rows)) for chunk in held))

    def _flagged(self, chunk: Chunk) -> list[_Line]:
        """A quick first choice, by whole columns."""
        first, masks = chunk.written[self._first], []
        for name, values in chunk.written.items():
            is_label = name == self._first or name not in self._valued or first.null_count
            if is_label and may_hold(values, _WORDS):
                masks.append(pc.match_substring_regex(values, MENTIONS_TOTAL))
        heading = re.sub(r"([^\w\x80-\U0010ffff])", r"\\\1", self._header.get(self._first, "\0"))
        if may_hold(first, f"(?i){heading}"):
            masks.append(pc.match_substring_regex(first, rf"(?i)^\W*{heading}\W*$"))
        if self._first in self._valued and len(chunk.written) > 1 and may_hold(first, "[ #]"):
            second = chunk.text(list(chunk.written)[1])
            is_alone = pc.or_kleene(pc.is_null(second), pc.match_substring_regex(second, r"^\s*$"))
            masks.append(pc.and_kleene(is_alone, pc.match_substring_regex(first, _SENTENCE)))
        return list(self._lines(chunk.where(reduce(pc.or_kleene, masks)))) if masks else []

    def _lines(self, chunk: Chunk, is_last: bool = False) -> Iterator[_Line]:
        columns = [chunk.lines, chunk.problems, *map(chunk.text, chunk.written)]
        for number, problem, *row in zip(*(column.to_pylist() for column in columns), strict=True):
            cells = {name: cell.strip() for name, cell in zip(chunk.written, row, strict=True) if cell and cell.strip()}
            name, first = next(iter(cells.items()), (None, ""))
            is_misplaced = name in self._valued and not is_value(first) and not re.match(r"\S*\d", first)
            yield _Line(number, cells, bool(problem), is_last, not self._full <= cells.keys(), is_misplaced)

    def _is_header(self, line: _Line) -> bool:
        cells = {name: cell.lstrip("\ufeff").strip('"').lower() for name, cell in line.cells.items()}
        return cells == self._header and (len(cells) > 1 or line.is_misplaced)

    def _is_suspect(self, line: _Line) -> bool:
        if self._is_header(line) or (line.is_sentence and line.is_misplaced and len(self._header) > 1):
            return True
        if line.is_last and any(map(says_total, line.words)):
            return True
        return any(map(mentions_total, line.words)) and (line.is_odd or line.is_only_amounts)

    def _ending(self, chunk: Chunk, is_short: bool) -> Iterator[_Line]:
        """The last lines, as far back as they are unlike rows."""
        last = list(self._lines(chunk.last(_LAST_LINES), is_last=True))
        for count, line in enumerate(one for one in reversed(last) if one.cells):
            is_unnamed = self._first not in line.cells or line.first in line.words
            could_sum = line.is_only_amounts and is_unnamed and (line.is_odd or (is_short and not count))
            if not (could_sum or self._is_suspect(line) or (line.is_sentence and line.has_gaps)):
                return
            yield line

    def _rows_among(self, suspects: Sequence[_Line], chunks: Iterable[Chunk]) -> list[int]:
        sums, left_out = _Sums(suspects, chunks), self._left_out
        rows: list[int] = []
        is_past_the_rows = False
        for at, line in enumerate(suspects):
            is_past_the_rows |= line.is_last and sums.follows_empty_line(at) and line.is_sentence
            if self._is_header(line):
                left_out.headers.append(line.number)
            elif self._reader.file.totals is not False and self._is_total(line, sums.rows_summed(at)):
                left_out.totals.append(line.number)
                is_past_the_rows |= line.is_last
            elif line.is_sentence and len(self._header) > 1 and (line.is_misplaced or is_past_the_rows):
                left_out.titles.append(line.number)
            elif is_past_the_rows and line.is_odd and line.words and self._reader.file.totals is not False:
                # An average or a count under the total.
                left_out.totals.append(line.number)
            else:
                rows.append(line.number)
                sums.count_as_row(at)
        return rows

    def _is_total(self, line: _Line, by_column: dict[str, int]) -> bool:
        """`by_column` has the number of rows whose sum it holds."""
        is_called, is_hinted = any(map(says_total, line.words)), any(map(mentions_total, line.words))
        has_amounts = any(map(is_value, line.cells.values()))
        if is_hinted and line.is_misplaced and line.is_only_amounts:
            return True
        if line.cells.get(self._first, "").isdigit():
            # It begins as a row does, and the third id is the sum of the first two.
            is_sure = max((rows for name, rows in by_column.items() if name != self._first), default=0) > 1
            return is_called and (is_sure or (bool(by_column) and line.has_gaps and self._answer(line)))
        if (summed := max(by_column.values(), default=None)) is None:
            is_likely = says_total(line.first) and line.is_only_amounts and (line.has_gaps or line.is_last)
            return is_likely and (has_amounts or line.is_broken) and self._answer(line)
        if (is_called and (line.is_odd or summed != 1)) or (
            is_hinted and line.is_odd and summed and line.is_only_amounts
        ):
            return True
        if summed > 1 and (line.is_misplaced or (not line.words and self._first not in line.cells)):
            return True
        is_likely = summed >= (2 if is_hinted or line.is_odd else _TOO_MANY_FOR_CHANCE)
        return (is_called or is_likely) and self._answer(line)

    def _answer(self, line: _Line) -> bool:
        """A line that is quarantined anyway is worth no question."""
        if self._reader.file.totals is None and not line.is_broken:
            raise self._question(line)
        return bool(self._reader.file.totals)

    def _question(self, line: _Line) -> SourceError:
        return question(
            self._reader.path,
            line.number,
            ["this line could be a total, or a row."],
            Answer("it is a total, to be left out", "file: {totals: true}", "--totals"),
            Answer("it is a row", "file: {totals: false}", "--no-totals"),
        )


def _on_lines(chunk: Chunk, lines: Iterable[int]) -> pa.Array:
    return pc.is_in(chunk.lines, pa.array(list(lines), pa.int64()))


class _Sums:
    """The running sum of each column above each suspect, under either decimal mark. It decides, and is not stored."""

    def __init__(self, suspects: Sequence[_Line], chunks: Iterable[Chunk]) -> None:
        import numpy as np

        self._suspects, at = suspects, np.array([line.number for line in suspects])
        names = {name for line in suspects for name, cell in line.cells.items() if numbers.readings(cell)}
        self._sums = {(name, mark): np.zeros(len(at) + 1) for name in names for mark in ".,"}
        self._counts, self._has_line_above = np.zeros(len(at) + 1), np.isin(at - 1, at)
        for chunk in chunks:
            lines = (chunk := chunk.where(pc.invert(_on_lines(chunk, at.tolist())))).lines.to_numpy()
            stretch = np.searchsorted(at, lines)
            # Under a row of several lines there only seems to be a gap.
            has_breaks = any(may_hold(values, r"[\r\n]") for values in chunk.written.values())
            self._has_line_above |= np.isin(at - 1, lines) | has_breaks
            self._counts += np.bincount(stretch, minlength=len(at) + 1).cumsum()
            for (name, mark), sums in self._sums.items():
                sums += np.bincount(stretch, _amounts(chunk, name, mark).to_numpy(), len(at) + 1).cumsum()

    def follows_empty_line(self, at: int) -> bool:
        return not self._has_line_above[at] and self._counts[at] > 0

    def count_as_row(self, at: int) -> None:
        self._counts[at + 1 :] += 1
        for (name, mark), sums in self._sums.items():
            sums[at + 1 :] += float(numbers.readings(self._suspects[at].cells.get(name, "")).get(mark, 0))

    def rows_summed(self, at: int) -> dict[str, int]:
        """By column, the most rows next to it, above or below, whose sum it has."""
        others = [*range(max(at - _NEIGHBOURS, 0), at), at + 1, len(self._suspects)]
        found: dict[str, int] = {}
        for (name, mark), sums in self._sums.items():
            if text := numbers.readings(self._suspects[at].cells.get(name, "")).get(mark):
                amount = float(text)
                slack = 0.51 * 10 ** -max(len(text.partition(".")[2]), 2) + 1e-11 * abs(amount)
                stretches = [(sums[at], self._counts[at])]
                for other in others:
                    sign = 1 if other < at else -1
                    stretches.append((sign * (sums[at] - sums[other]), abs(self._counts[at] - self._counts[other])))
                for sum, rows in stretches if amount or not self._counts[-1] else ():
                    if abs(sum - amount) <= slack:
                        found[name] = max(found.get(name, 0), int(rows))
        return found


def _amounts(chunk: Chunk, name: str, mark: str) -> pa.Array:
    values = chunk.written[name]
    is_plain = pc.match_substring_regex(values, numbers.CANONICAL if mark == "." else r"^-?\d+$")
    values = replace(values, pc.invert(is_plain), lambda value: numbers.readings(value).get(mark))
    if name in chunk.typed:
        typed = chunk.typed[name]
        values = pc.coalesce(values, pc.if_else(pc.match_substring_regex(typed, numbers.CANONICAL), typed, None))
    return pc.fill_null(values.cast(pa.float64()), 0.0)
