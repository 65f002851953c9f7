"""Turning the values of one file into canonical text, by their declared types."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.column_names import is_measure
from meshmart.core.column_types import ColumnType
from meshmart.sources.files import conventions, dates, mysql_export, numbers
from meshmart.sources.files.arrays import has_any, may_hold, replace
from meshmart.sources.files.cells import NULL_SPELLINGS
from meshmart.sources.files.conventions import DATES, NUMBERS, Notation, Place, notation_of, only_reading
from meshmart.sources.files.reader import Chunk, Reader
from meshmart.sources.files.totals import LeftOut

_MOST_KNOWN = 200_000
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true") | dict.fromkeys(("false", "f", "no", "n", "0"), "false")

Earlier = Callable[[str, str], Collection[str]]
"""For a column and an option, what that column's values have proved in other files."""


@dataclass
class Findings:
    """What a read has found beside its rows. It is complete once they have all been taken."""

    left_out: LeftOut = field(default_factory=LeftOut)
    proved: defaultdict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))
    """By column and option."""
    coded: set[str] = field(default_factory=set)
    """Integer columns with a value such as 0456, which is left as it is."""


def possible_in(reader: Reader, name: str, notation: Notation) -> frozenset[str]:
    """The conventions that fit all of a column's values. It takes a pass of its own."""
    possible = notation.conventions
    for chunk in reader.chunks([name]):
        values = pc.unique(chunk.written[name])
        for value in values.filter(pc.invert(pc.match_substring_regex(values, notation.neutral))).to_pylist():
            possible = possible.intersection(notation.readings(value) or possible)
    return possible


class Respeller:
    def __init__(self, reader: Reader, columns: Mapping[str, ColumnType], earlier: Earlier, findings: Findings) -> None:
        self._reader, self._file, self._columns = reader, reader.file, columns
        self._earlier, self._findings = earlier, findings
        self._possible = cache(lambda name, notation: possible_in(reader, name, notation))
        self._known: dict[tuple[str, str], str | None] = {}

    def respell(self, chunk: Chunk, name: str) -> pa.Array:
        type, values = self._columns[name], chunk.written[name]
        if type.is_number:
            values = self._numbers(chunk, name)
        elif type.is_time:
            odd = pc.invert(pc.match_substring_regex(values, dates.CANONICAL))
            values = replace(values, odd, self._cached(self._date, chunk, name))
        elif type.kind == "boolean":
            values = replace(values, pc.is_valid(values), _truth)
        elif self._reader.needs_dialect and may_hold(values, r"\\N") and mysql_export.NULL in values.to_pylist():
            raise conventions.backslashes(self._reader.path, chunk.line_of(name, mysql_export.NULL))
        if name in chunk.typed:
            values = pc.coalesce(chunk.typed[name], values)
        if type.kind == "integer" and may_hold(values, r"\."):
            values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
        if type.is_time and has_any(pc.invert(pc.match_substring(values, "-"))):
            values = replace(values, pc.match_substring_regex(values, dates.SERIAL), dates.from_serial)
        if type.kind == "date" and may_hold(values, ":"):
            # Spreadsheets and data frames give every date a time.
            values = pc.replace_substring_regex(values, r"^(\d{4}-\d\d-\d\d) 00:00:00(\.0+)?$", r"\1")
        return values

    def check_currencies(self) -> None:
        """Once all rows are read."""
        for name, type in self._columns.items():
            found = self._findings.proved[name, "currency"]
            found |= self._reader.currencies[name] if type.is_number else set()
            is_open = found and not self._file.of_column("currency", name)
            if is_open and len(every := found.union(self._earlier(name, "currency"))) > 1:
                raise conventions.mixed_currencies(self._reader.path, name, every)

    def _cached(
        self, read: Callable[[str, Chunk, str], str | None], chunk: Chunk, name: str
    ) -> Callable[[str], str | None]:
        """The same prices and days come again in each chunk."""
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()

        def known(value: str) -> str | None:
            if (name, value) not in self._known:
                self._known[name, value] = read(value, chunk, name)
            return self._known[name, value]

        return known

    def _numbers(self, chunk: Chunk, name: str) -> pa.Array:
        values, type = chunk.written[name], self._columns[name]
        is_digits = pc.all(pc.ascii_is_decimal(values)).as_py()
        is_code = None
        if type.kind != "double" and not type.scale and not self._file.leading_zeros and not is_measure(name):
            doubtful = values.filter(pc.starts_with(values, "0")) if is_digits else values
            if has_any(pc.match_substring_regex(doubtful, numbers.CODE)):
                is_code = pc.match_substring_regex(values, numbers.CODE)
                self._findings.coded.add(name)
        if is_digits:
            return values
        odd = pc.invert(pc.match_substring_regex(values, numbers.UNMISTAKABLE))
        proved = self._findings.proved[name, "decimal"]
        if "." not in proved and has_any(pc.and_not(pc.match_substring(values, "."), odd)):
            proved.add(".")
        return replace(
            values, odd if is_code is None else pc.and_not(odd, is_code), self._cached(self._number, chunk, name)
        )

    def _number(self, value: str, chunk: Chunk, name: str) -> str | None:
        if value.strip() in NULL_SPELLINGS:
            return None
        if (readings := numbers.readings(value)) and (currency := numbers.currency_in(value)):
            if not numbers.is_allowed(currency, self._file.of_column("currency", name)):
                return value
            self._findings.proved[name, "currency"].add(currency)
        return self._chosen(value, readings, NUMBERS, chunk, name) or value

    def _date(self, value: str, chunk: Chunk, name: str) -> str | None:
        if value.strip() in NULL_SPELLINGS:
            return None
        years_from = self._file.of_column("years_from", name)
        text = self._chosen(value, dates.readings(value, years_from or dates.POSIX_YEARS_FROM), DATES, chunk, name)
        if text and not years_from and conventions.is_century_open(name, value, text):
            raise conventions.open_century(self._place(chunk, name, value))
        return text or value

    def _chosen(self, value: str, readings: dict[str, str], notation: Notation, chunk: Chunk, name: str) -> str | None:
        if declared := self._file.of_column(notation.option, name):
            # 2.50 is a number whatever is declared, so nothing else would show that the file has changed its mark.
            is_open = declared == "," and len(set(readings.values())) > 1
            if is_open and self._possible(name, notation) == {"."}:
                raise conventions.contradiction(self._place(chunk, name, value))
            return readings.get(declared)
        if len(readings) == 1:
            self._findings.proved[name, notation.option].update(readings)
        if len(set(readings.values())) <= 1:
            return next(iter(readings.values()), None)
        if text := only_reading(readings, possible := self._possible(name, notation)):
            return text
        earlier = self._earlier(name, notation.option)
        if text := only_reading(readings, possible.intersection(earlier)):
            return text
        if possible and not earlier and notation is NUMBERS and self._has_decimal_point(name, value):
            return readings["."]
        raise conventions.ambiguity(self._place(chunk, name, value), notation)

    def _has_decimal_point(self, name: str, value: str) -> bool:
        """Another column proves nothing about this one, but its decimal commas are reason to ask."""
        if not self._reader.implies_decimal_point or self._columns[name].kind == "integer":
            return False
        kin = (other for other, type in self._columns.items() if notation_of(type) is NUMBERS)
        return conventions.has_plain_point(value) and all("." in self._possible(other, NUMBERS) for other in kin)

    def _place(self, chunk: Chunk, name: str, value: str) -> Place:
        return Place(self._reader.path, chunk.line_of(name, value), name, value)


def _truth(value: str) -> str | None:
    return None if value.strip() in NULL_SPELLINGS else _TRUTHS.get(value.strip().lower(), value)
