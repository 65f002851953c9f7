"""Lines that may be no rows, and the sums of the rows around them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.sources.files import numbers
from meshmart.sources.files.arrays import may_hold, replace
from meshmart.sources.files.cells import is_value, mentions_total, says_total
from meshmart.sources.files.reader import Chunk

_NEIGHBOURS = 50
"""How many subtotals back a total may begin, if not at the first row."""


@dataclass(frozen=True)
class Line:
    number: int
    cells: dict[str, str]
    """The filled ones."""
    is_broken: bool
    is_last: bool
    has_gaps: bool
    """Whether it leaves a column empty that the first rows all fill."""
    lacks_first: bool
    is_misplaced: bool
    """Whether it begins with a word where rows have a number or a date."""

    @property
    def first(self) -> str:
        return next(iter(self.cells.values()), "")

    @cached_property
    def words(self) -> list[str]:
        return [cell for cell in self.cells.values() if any(map(str.isalpha, cell)) and not is_value(cell)]

    @property
    def is_odd(self) -> bool:
        return self.has_gaps or self.is_misplaced

    @property
    def is_called(self) -> bool:
        return any(map(says_total, self.words))

    @property
    def is_hinted(self) -> bool:
        return any(map(mentions_total, self.words))

    @property
    def is_plain(self) -> bool:
        """Whether nothing but its label sets it apart."""
        return self.is_hinted and not self.is_odd

    @property
    def is_numbered(self) -> bool:
        """Whether it begins as a row with an id does. The third id is the sum of the first two."""
        return self.first.isdigit() and bool(self.words) and not self.lacks_first and len(self.with_numbers) > 1

    @property
    def with_numbers(self) -> list[str]:
        return [name for name, cell in self.cells.items() if numbers.readings(cell)]

    @property
    def amounts(self) -> set[str]:
        return set(self.with_numbers[self.is_numbered :])

    @property
    def is_rule(self) -> bool:
        return self.is_misplaced and all(re.fullmatch(r"[-=_*]{3,}", cell) for cell in self.cells.values())

    @property
    def is_only_amounts(self) -> bool:
        """After its label, if it has one."""
        return self.words in ([], [self.first]) and all(map(numbers.readings, filter(is_value, self.cells.values())))

    @property
    def is_sentence(self) -> bool:
        return len(self.cells) == 1 and bool(self.words) and bool(re.search(r"^#|\s", self.first))


def on_lines(chunk: Chunk, lines: Iterable[int]) -> pa.Array:
    return pc.is_in(chunk.lines, pa.array(list(lines), pa.int64()))


class Sums:
    """The running sum of each column above each suspect, under either decimal mark. It decides, and is not stored."""

    def __init__(self, suspects: Sequence[Line], chunks: Iterable[Chunk]) -> None:
        import numpy as np

        self._suspects, at = suspects, np.array([line.number for line in suspects])
        names = {name for line in suspects for name in line.with_numbers}
        self._sums = {(name, mark): np.zeros(len(at) + 1) for name in names for mark in ".,"}
        self._counts, self._has_line_above = np.zeros(len(at) + 1), np.isin(at - 1, at)
        for chunk in chunks:
            lines = (chunk := chunk.where(pc.invert(on_lines(chunk, at.tolist())))).lines.to_numpy()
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
        line, names = self._suspects[at], self._suspects[at].amounts
        for (name, mark), sums in self._sums.items():
            if name in names and (text := numbers.readings(line.cells[name]).get(mark)):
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
