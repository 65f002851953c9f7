"""Choosing a type that loses none of a column's values, and the conventions that they prove."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.column_names import is_identifier, is_measure, is_moment, is_money
from meshmart.core.column_types import DATE, INTEGER, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import conventions, dates, numbers
from meshmart.sources.files.cells import EMAIL, NULL_SPELLINGS
from meshmart.sources.files.conventions import DATES, NUMBERS, Notation, Place, only_reading
from meshmart.sources.files.reader import Chunk, Reader

_HOPELESS = 200
"""With this many unreadable values, and most of them so, a column is text and is not studied further."""
_ZERO_DATE = re.compile(r"0000-|\d{4}-00-|\d{4}-\d\d-00")
_SERIAL = rf"{dates.SERIAL}|^$"
_PAST_MICROSECONDS = r"\.\d{6}\d*[1-9]"


@dataclass
class _Evidence:
    """What a column's values in one file say about one notation."""

    possible: frozenset[str]
    implies_point: bool
    ambiguous: Place | None = None
    is_spelled: bool = False
    """Whether any value is in a spelling that depends on the convention."""
    scales: Counter[str] = field(default_factory=Counter)
    """The most decimals in an ambiguous value, under each mark."""
    open_centuries: dict[str, Place] = field(default_factory=dict)


class ColumnSurvey:
    """What the values of one column have been so far, in all files."""

    def __init__(self, name: str, file: FileFormat, is_key: bool = False) -> None:
        self.name, self._file = name, file
        self._is_identifier = is_key or is_identifier(name)
        self.counts: Counter[str] = Counter()
        self.firsts: dict[str, Place] = {}
        """Of each kind of value that was looked at by itself."""
        self.currencies: set[str] = set()
        self.has_emails = False
        self._could_count_days = is_moment(name)
        self._whole_digits = self._scale = 0
        self._has_fractions = self._has_times = False
        self._evidence: dict[Notation, dict[Path, _Evidence]] = {NUMBERS: {}, DATES: {}}

    def add(self, reader: Reader, chunk: Chunk) -> None:
        if self.counts["other"] > max(_HOPELESS, self.counts.total() / 2):
            return
        for notation, files in self._evidence.items():
            files.setdefault(reader.path, _Evidence(notation.conventions, reader.implies_decimal_point))
        if self._could_count_days:
            self._could_count_days = pc.all(
                pc.match_substring_regex(chunk.text(self.name), _SERIAL), min_count=0
            ).as_py()
        if self.name in chunk.typed:
            self.counts["other"] += len(self._take_canonical(chunk.typed[self.name].drop_null(), numbers.CANONICAL))
        values = pc.utf8_trim_whitespace(chunk.written[self.name].drop_null())
        plain = r"^-?(0|[1-9]\d*)(\.(\d\d?|\d{4,}))?$"
        counted = pc.value_counts(self._take_canonical(values, plain, self._evidence[NUMBERS][reader.path]))
        for value, count in zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True):
            if value not in NULL_SPELLINGS:
                self.counts[kind := self._study(value, reader.path, chunk)] += count
                if kind not in self.firsts:
                    self.firsts[kind] = self._place(value, reader.path, chunk)
                if self.counts["other"] > max(_HOPELESS, len(chunk) / 2, self.counts.total() / 2):
                    break

    @property
    def notation(self) -> Notation | None:
        kinds = set(+self.counts)
        return NUMBERS if kinds == {"number"} else DATES if kinds == {"date"} else None

    @property
    def counts_days(self) -> bool:
        """Whether it is named for a date and holds a spreadsheet's serials."""
        return self._could_count_days and self.notation is NUMBERS

    @property
    def has_decimal_commas(self) -> bool:
        return self.notation is NUMBERS and any("." not in one.possible for one in self._evidence[NUMBERS].values())

    @property
    def proved(self) -> str | None:
        """The one convention that fits all its values, where their spelling depends on it."""
        files = self._evidence[self.notation].values() if self.notation else ()
        possible = self._possible_in_all()
        is_spelled = any(one.is_spelled for one in files) and not self.counts_days
        return next(iter(possible)) if len(possible) == 1 and is_spelled else None

    def type(self, may_imply_point: bool = True) -> ColumnType:
        """Raises the question that a run would."""
        if not (notation := self.notation):
            return TEXT
        if self.counts_days:
            return TIMESTAMP if self._scale else DATE
        settled = [(one, self._settled(one, notation, may_imply_point)) for one in self._evidence[notation].values()]
        if notation is DATES:
            for one, orders in settled:
                for order in orders.intersection(one.open_centuries):
                    raise conventions.open_century(one.open_centuries[order])
            return TIMESTAMP if self._has_times else DATE
        if len(self.currencies) > 1 and not self._file.of_column("currency", self.name):
            raise conventions.mixed_currencies(list(self._evidence[NUMBERS])[-1], self.name, self.currencies)
        scale = max(self._scale, *(one.scales[mark] for one, marks in settled for mark in marks or ".,"))
        if self._is_identifier:
            return INTEGER if self._whole_digits <= 18 and not self._has_fractions else TEXT
        # Prices that happen to be whole today will not always be.
        if not scale and not is_money(self.name):
            return INTEGER if self._whole_digits <= 18 else TEXT
        digits = self._whole_digits + (scale := max(scale, 2))
        if digits > MAX_PRECISION or scale > 30:
            return TEXT
        return ColumnType("decimal", 18 if digits <= 18 else MAX_PRECISION, scale)

    def _possible_in_all(self) -> frozenset[str]:
        if not (notation := self.notation):
            return frozenset()
        return notation.conventions.intersection(*(one.possible for one in self._evidence[notation].values()))

    def _settled(self, own: _Evidence, notation: Notation, may_imply_point: bool) -> frozenset[str]:
        """The conventions under which one file is read."""
        if not own.ambiguous:
            return own.possible or notation.conventions
        readings, everywhere = notation.readings(own.ambiguous.value), self._possible_in_all()
        for possible in (own.possible, everywhere):
            if only_reading(readings, possible):
                return possible
        # One column's own proof goes before an answer that was given for the whole file.
        if declared := self._file.of_column(notation.option, self.name):
            return frozenset([declared])
        is_plain = notation is NUMBERS and conventions.has_plain_point(own.ambiguous.value)
        if is_plain and everywhere and own.implies_point and may_imply_point:
            return frozenset(".")
        raise conventions.ambiguity(own.ambiguous, notation)

    def _take_canonical(self, values: pa.Array, number: str, evidence: _Evidence | None = None) -> pa.Array:
        """Counts the plain numbers and dates, and returns the other values."""
        is_number = pc.match_substring_regex(values, number)
        if found := pc.utf8_ltrim(values.filter(is_number), "-"):
            from_point = pc.binary_length(pc.utf8_ltrim(found, "0123456789"))
            whole_digits = pc.max(pc.subtract(pc.binary_length(found), from_point)).as_py()
            self.counts["number"] += len(found)
            self._whole_digits = max(self._whole_digits, whole_digits)
            if (scale := pc.max(from_point).as_py() - 1) > 0:
                self._scale = max(self._scale, scale)
                # A data frame writes the id 17 as 17.0 if the column has a gap. 17.00 could be another id.
                self._has_fractions |= scale > 1 or pc.any(pc.match_substring_regex(found, r"\.[1-9]")).as_py()
                if evidence:
                    evidence.possible &= {"."}
        values = values.filter(pc.invert(is_number))
        is_date = pc.match_substring_regex(values, dates.CANONICAL)
        if found := values.filter(is_date):
            days = pc.unique(pc.utf8_slice_codeunits(found, 0, 10)).to_pylist()
            lossy = rf"{_PAST_MICROSECONDS}| (2[4-9]|[3-9])\d?:\d\d:|:[6-9]\d"
            if not all(map(_is_day, days)) or pc.any(pc.match_substring_regex(found, lossy)).as_py():
                return values
            self.counts["date"] += len(found)
            self._has_times |= pc.any(pc.match_substring(found, ":")).as_py()
        return values.filter(pc.invert(is_date))

    def _study(self, value: str, path: Path, chunk: Chunk) -> str:
        if re.fullmatch(r"0\d+", value) and not is_measure(self.name) and not self._file.leading_zeros:
            return "code"
        # A plus sign before digits alone is a telephone number's.
        is_code = self._is_identifier or re.fullmatch(r"\+[\d ]{7,}", value)
        if not is_code and (found := numbers.readings(value)):
            self.currencies.update(filter(None, [numbers.currency_in(value)]))
            evidence = self._weigh(value, found, NUMBERS, path, chunk)
            for mark, text in found.items():
                whole, _, fraction = text.lstrip("-").partition(".")
                self._whole_digits = max(self._whole_digits, len(whole))
                evidence.scales[mark] = max(evidence.scales[mark], len(fraction))
                self._scale = max(self._scale, len(fraction) * (len(found) == 1))
            return "number"
        if _ZERO_DATE.match(value) and re.match(dates.CANONICAL, value):
            return "date"
        if (found := dates.readings(value)) and not any(re.search(_PAST_MICROSECONDS, one) for one in found.values()):
            self._has_times |= any(":" in text for text in found.values())
            evidence = self._weigh(value, found, DATES, path, chunk)
            for order, text in found.items():
                is_open = order not in evidence.open_centuries and not self._file.of_column("years_from", self.name)
                if is_open and conventions.is_century_open(self.name, value, text):
                    evidence.open_centuries[order] = self._place(value, path, chunk)
            return "date"
        self.has_emails = self.has_emails or bool(re.fullmatch(EMAIL, value[:300]))
        return "other"

    def _weigh(self, value: str, readings: dict[str, str], notation: Notation, path: Path, chunk: Chunk) -> _Evidence:
        evidence = self._evidence[notation][path]
        evidence.possible &= set(readings)
        is_ambiguous = len(set(readings.values())) > 1
        is_plain = re.fullmatch(numbers.CANONICAL, value)
        evidence.is_spelled |= is_ambiguous or (len(readings) < len(notation.conventions) and not is_plain)
        known = evidence.ambiguous
        # The value that is hardest to settle stands for the others.
        if is_ambiguous and (not known or ("," in value and conventions.has_plain_point(known.value))):
            evidence.ambiguous = self._place(value, path, chunk)
        return evidence

    def _place(self, value: str, path: Path, chunk: Chunk) -> Place:
        return Place(path, chunk.line_of(self.name, value), self.name, value)


def _is_day(text: str) -> bool:
    try:
        return bool(_ZERO_DATE.match(text) or date.fromisoformat(text))
    except ValueError:
        return False
