"""Tells the rows of a sheet or text file from the totals, titles and repeated headers among them.

A total is known by its sum, since a brand can be called Total too. The few lines that might be one are held back
until the file's end, so that a file without any is read only once.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, pairwise
from typing import Literal

import pyarrow.compute as pc

from meshmart.core.errors import SourceError
from meshmart.sources.files.arrays import may_hold
from meshmart.sources.files.cells import MENTIONS_TOTAL, TOTAL_WORDS, cell_at, is_value, mentions_total, says_total
from meshmart.sources.files.questions import Answer, question
from meshmart.sources.files.reader import Chunk, Reader
from meshmart.sources.files.suspects import Line, Sums, on_lines

_LAST_LINES = 10
_LABELS_TRIED = 50
_TOO_MANY_FOR_CHANCE = 4
_WORDS = f"(?i){TOTAL_WORDS}"
_RULE = r"^\s*[-=_*]{3}"
_SENTENCE = r"^\s*#|\pL\S*\s+\S"

Labels = Literal["totals", "names"]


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
        self._has_names = False
        """Whether many rows have shown that a word such as Total is a name here."""
        self._header = {name: cell.lower() for name, at in positions if (cell := cell_at(head.headings, at))}

    def rows(self) -> Iterator[Chunk]:
        self._left_out.titles += [at + 1 for at in self._head.titles]
        self._left_out.headers += [] if self._head.units is None else [self._head.units + 1]
        suspects: list[Line] = []
        held: list[Chunk] = []
        only: Chunk | None = None
        for count, (chunk, following) in enumerate(pairwise(chain(self._reader.chunks(self._names), [None]))):
            assert chunk is not None
            only = chunk if following is None and not count else None
            found = {line.number: line for line in self._flagged(chunk) if self._is_suspect(line)}
            if sum(line.is_plain for line in found.values()) > _LABELS_TRIED:
                first = list(found.values())[: 2 * _LABELS_TRIED]
                self._has_names = _labels_in(first, Sums(first, [chunk])) == "names"
                found = {number: line for number, line in found.items() if self._is_suspect(line)}
            if following is None:
                found |= {line.number: line for line in self._ending(chunk, is_short=only is not None)}
            if found:
                suspects += sorted(found.values(), key=lambda line: line.number)
                held.append(chunk.where(mask := on_lines(chunk, found)))
                chunk = chunk.where(pc.invert(mask))
            if len(chunk):
                yield chunk
        if suspects and (rows := self._rows_among(suspects, [only] if only else self._reader.chunks(self._names))):
            yield from filter(len, (chunk.where(on_lines(chunk, rows)) for chunk in held))

    def _flagged(self, chunk: Chunk) -> list[Line]:
        """A quick first choice, by whole columns."""
        first, masks = chunk.written[self._first], []
        for name, values in chunk.written.items():
            is_label = name == self._first or name not in self._valued or first.null_count
            if is_label and may_hold(values, _WORDS):
                masks.append(pc.match_substring_regex(values, MENTIONS_TOTAL))
                if self._has_names and name not in self._valued:
                    has_gaps = reduce(pc.or_, (pc.is_null(chunk.text(one)) for one in {name, *self._full}))
                    masks[-1] = pc.and_kleene(masks[-1], has_gaps)
        if self._first in self._valued and may_hold(first, r"[-=_*]{3}"):
            masks.append(pc.match_substring_regex(first, _RULE))
        heading = re.sub(r"([^\w\x80-\U0010ffff])", r"\\\1", self._header.get(self._first, "\0"))
        if may_hold(first, f"(?i){heading}"):
            masks.append(pc.match_substring_regex(first, rf"(?i)^\W*{heading}\W*$"))
        if self._first in self._valued and len(chunk.written) > 1 and may_hold(first, "[ #]"):
            second = chunk.text(list(chunk.written)[1])
            is_alone = pc.or_kleene(pc.is_null(second), pc.match_substring_regex(second, r"^\s*$"))
            masks.append(pc.and_kleene(is_alone, pc.match_substring_regex(first, _SENTENCE)))
        return list(self._lines(chunk.where(reduce(pc.or_kleene, masks)))) if masks else []

    def _lines(self, chunk: Chunk, is_last: bool = False) -> Iterator[Line]:
        columns = [chunk.lines, chunk.problems, *map(chunk.text, chunk.written)]
        for number, problem, *row in zip(*(column.to_pylist() for column in columns), strict=True):
            cells = {name: cell.strip() for name, cell in zip(chunk.written, row, strict=True) if cell and cell.strip()}
            name, first = next(iter(cells.items()), (None, ""))
            is_misplaced = name in self._valued and not is_value(first) and not re.match(r"\S*\d", first)
            yield Line(
                number, cells, bool(problem), is_last, not self._full <= cells.keys(), name != self._first, is_misplaced
            )

    def _is_header(self, line: Line) -> bool:
        cells = {name: cell.lstrip("\ufeff").strip('"').lower() for name, cell in line.cells.items()}
        return cells == self._header and (len(cells) > 1 or line.is_misplaced)

    def _is_suspect(self, line: Line) -> bool:
        if self._is_header(line) or (line.is_sentence and line.is_misplaced and len(self._header) > 1):
            return True
        if line.is_rule:
            return True
        is_name = self._has_names and line.is_plain and not line.is_last
        return not is_name and (line.is_called or (line.is_hinted and (line.is_odd or line.is_only_amounts)))

    def _ending(self, chunk: Chunk, is_short: bool) -> Iterator[Line]:
        """The last lines, as far back as they are unlike rows."""
        last = list(self._lines(chunk.last(_LAST_LINES), is_last=True))
        for count, line in enumerate(one for one in reversed(last) if one.cells):
            is_unnamed = line.lacks_first or line.first in line.words
            could_sum = line.is_only_amounts and is_unnamed and (line.is_odd or (is_short and not count))
            if not (could_sum or self._is_suspect(line) or (line.is_sentence and line.has_gaps)):
                return
            yield line

    def _rows_among(self, suspects: Sequence[Line], chunks: Iterable[Chunk]) -> list[int]:
        sums, left_out = Sums(suspects, chunks), self._left_out
        rows: list[int] = []
        labels: Labels | None = "names" if self._has_names else _labels_in(suspects, sums)
        is_past_the_rows = False
        for at, line in enumerate(suspects):
            is_past_the_rows |= line.is_last and sums.follows_empty_line(at) and line.is_sentence
            if self._is_header(line):
                left_out.headers.append(line.number)
            elif self._reader.file.totals is not False and self._is_total(line, sums.rows_summed(at), labels):
                left_out.totals.append(line.number)
                is_past_the_rows |= line.is_last
            elif line.is_rule or (
                line.is_sentence and len(self._header) > 1 and (line.is_misplaced or is_past_the_rows)
            ):
                left_out.titles.append(line.number)
            elif is_past_the_rows and line.is_odd and line.words and self._reader.file.totals is not False:
                # An average or a count under the total.
                left_out.totals.append(line.number)
            else:
                rows.append(line.number)
                sums.count_as_row(at)
        return rows

    def _is_total(self, line: Line, by_column: dict[str, int], labels: Labels | None) -> bool:
        """`by_column` has the number of rows whose sum it holds."""
        summed = max(by_column.values(), default=None)
        if line.is_hinted and line.is_misplaced and line.is_only_amounts:
            return True
        if line.is_plain and labels == "totals":
            return True
        if line.is_plain and labels == "names" and not line.is_last:
            return False
        if summed is None:
            is_labelled = mentions_total(line.first) and line.is_only_amounts and (line.amounts or line.is_broken)
            places = (line.has_gaps, line.is_last and labels != "names")
            is_placed = any(places) if says_total(line.first) else all(places)
            return bool(is_labelled) and is_placed and self._answer(line)
        if line.is_called and line.is_odd and (summed > 1 or not line.is_numbered):
            return True
        if line.is_called and summed != 1 and line.is_last and labels != "names" and line.amounts <= by_column.keys():
            return True
        if line.is_hinted and line.is_odd and summed and line.is_only_amounts:
            return True
        if summed > 1 and (line.is_misplaced or (not line.words and line.lacks_first)):
            return True
        is_likely = summed >= (2 if line.is_hinted or line.is_odd else _TOO_MANY_FOR_CHANCE)
        return (line.is_called or (is_likely and not line.is_numbered)) and self._answer(line)

    def _answer(self, line: Line) -> bool:
        """A line that is quarantined anyway is worth no question."""
        if self._reader.file.totals is None and not line.is_broken:
            raise self._question(line)
        return bool(self._reader.file.totals)

    def _question(self, line: Line) -> SourceError:
        return question(
            self._reader.path,
            line.number,
            ["this line could be a total, or a row."],
            Answer("it is a total, to be left out", "file: {totals: true}", "--totals"),
            Answer("it is a row", "file: {totals: false}", "--no-totals"),
        )


def _labels_in(suspects: Sequence[Line], sums: Sums) -> Labels | None:
    """Lines that differ from rows only by their label are judged together, since one may hold a sum by chance."""
    plain = [at for at, line in enumerate(suspects) if line.is_plain][:_LABELS_TRIED]
    summed = [max(found.values()) for at in plain if (found := sums.rows_summed(at))]
    if len(plain) < 2:
        return None
    if len(summed) == len(plain) and sum(rows > 1 for rows in summed) > 1:
        return "totals"
    return "names" if 2 * len(summed) < len(plain) else None
