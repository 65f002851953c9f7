"""Choosing a roomy type for a column from all of its values."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.column_types import DATE, INTEGER, MAX_PRECISION, TEXT, TIMESTAMP, Columns, ColumnType
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import dates, numbers
from meshmart.sources.files.reader import Chunk
from meshmart.sources.files.respelling import NULL_SPELLINGS

UNREADABLE_SHARE = 0.01
_IDENTIFIER = re.compile(r"(^|[\W_])(id|code|key|no|sku|upc|ean|gtin|zip|phone)$|^id[\W_]|(bar|post|zip)code$")
_HOPELESS = 20_000
"""With this many unreadable values, and most of them so, a column is text and is not studied further."""


def infer_types(chunks: Iterable[Chunk], names: Sequence[str], file: FileFormat) -> Columns:
    surveys = {name: _Survey(name, file) for name in names}
    for chunk in chunks:
        for survey in surveys.values():
            survey.add(chunk)
    marks = {mark for survey in surveys.values() if survey.type().is_number for mark in survey.marks}
    return {name: survey.type(marks) for name, survey in surveys.items()}


class _Survey:
    """What the values of one column have been so far."""

    def __init__(self, name: str, file: FileFormat) -> None:
        self._name = name
        self._file = file
        self._is_identifier = bool(_IDENTIFIER.search(name))
        self._counts: Counter[str] = Counter()
        self._whole_digits = 0
        self._scale = 0
        self._scale_by_mark = dict.fromkeys(".,", 0)
        self.marks: set[str] = set()
        """The decimal marks that its values prove."""
        self._has_leading_zeros = False
        self._has_times = False

    def add(self, chunk: Chunk) -> None:
        if self._counts["other"] > max(_HOPELESS, self._counts.total() / 2):
            return
        if self._name in chunk.typed:
            self._counts["other"] += len(self._take_canonical(chunk.typed[self._name].drop_null(), r"\.\d+"))
        values = pc.utf8_trim_whitespace(chunk.written[self._name].drop_null())
        # Three decimals could be a group of thousands, so those are looked at one by one.
        counted = pc.value_counts(self._take_canonical(values, r"\.(\d\d?|\d{4,})"))
        for value, count in zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True):
            if value not in NULL_SPELLINGS:
                self._counts[self._study(value)] += count

    def type(self, marks_in_file: Collection[str] = ()) -> ColumnType:
        total = self._counts.total()
        enough = max(1, total - (0 if self._is_identifier else int(total * UNREADABLE_SHARE)))
        if self._counts["date"] >= enough:
            return TIMESTAMP if self._has_times else DATE
        if self._counts["number"] < enough or self._has_leading_zeros:
            return TEXT
        marks = self._file.decimal or self.marks or marks_in_file or ".,"
        scale = max(self._scale, *(self._scale_by_mark[mark] for mark in marks))
        if not scale:
            return INTEGER if self._whole_digits <= 18 else TEXT
        scale = max(scale, 2)
        if self._is_identifier or self._whole_digits + scale > MAX_PRECISION or scale > 30:
            return TEXT
        return ColumnType("decimal", 18 if self._whole_digits + scale <= 18 else MAX_PRECISION, scale)

    def _take_canonical(self, values: pa.Array, fraction: str) -> pa.Array:
        """Counts the plain numbers and dates, and returns the other values."""
        is_number = pc.match_substring_regex(values, rf"^-?(0|[1-9]\d*)({fraction})?$")
        if found := pc.utf8_ltrim(values.filter(is_number), "-"):
            from_point = pc.binary_length(pc.utf8_ltrim(found, "0123456789"))
            whole_digits = pc.max(pc.subtract(pc.binary_length(found), from_point)).as_py()
            self._counts["number"] += len(found)
            self._whole_digits = max(self._whole_digits, whole_digits)
            if (scale := pc.max(from_point).as_py() - 1) > 0:
                self._scale = max(self._scale, scale)
                self.marks.add(".")
        values = values.filter(pc.invert(is_number))
        is_date = pc.match_substring_regex(values, dates.CANONICAL)
        if found := values.filter(is_date):
            self._counts["date"] += len(found)
            self._has_times |= pc.any(pc.match_substring(found, ":")).as_py()
        return values.filter(pc.invert(is_date))

    def _study(self, value: str) -> str:
        if re.fullmatch(r"0\d+", value):
            self._has_leading_zeros = True
            return "number"
        # A plus sign before digits alone is a telephone number's.
        if not self._is_identifier and not re.fullmatch(r"\+[\d ]{8,}", value) and (found := numbers.readings(value)):
            if len(found) == 1:
                self.marks.update(found)
            for mark, text in found.items():
                whole, _, fraction = text.lstrip("-").partition(".")
                self._whole_digits = max(self._whole_digits, len(whole))
                self._scale_by_mark[mark] = max(self._scale_by_mark[mark], len(fraction))
            return "number"
        if found := dates.readings(value):
            self._has_times |= any(":" in text for text in found.values())
            return "date"
        return "other"
