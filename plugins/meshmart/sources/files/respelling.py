"""Turning the values of one file into canonical text, by their declared types."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.column_types import ColumnType
from meshmart.core.errors import Quoted, SourceError
from meshmart.sources.files import dates, numbers
from meshmart.sources.files.reader import Chunk, Reader

NULL_SPELLINGS = ("", "NULL", "null", "Null", "\\N")
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true") | dict.fromkeys(("false", "f", "no", "n", "0"), "false")


@dataclass(frozen=True)
class Notation:
    """A kind of value whose reading can depend on a convention, and the option under `file:` that declares it."""

    option: str
    canonical: str
    neutral: str
    """Matches values that say nothing about the convention."""
    readings: Callable[[str], dict[str, str]]


NUMBERS = Notation("decimal", numbers.CANONICAL, r"^-?\d+$", numbers.readings)
DATES = Notation("dates", dates.CANONICAL, dates.CANONICAL, dates.readings)


def _notation(type: ColumnType) -> Notation | None:
    return NUMBERS if type.is_number else DATES if type.is_time else None


class Respeller:
    def __init__(self, reader: Reader, columns: Mapping[str, ColumnType]) -> None:
        self._reader = reader
        self._columns = columns
        self._evidence: dict[str, set[str] | None] = {}

    def respell(self, chunk: Chunk, name: str) -> pa.Array:
        type, values = self._columns[name], chunk.written[name]
        if notation := _notation(type):
            odd = pc.invert(pc.match_substring_regex(values, notation.canonical))
            if notation is NUMBERS and pc.any(pc.match_substring(values, ".")).as_py():
                odd = pc.or_(odd, pc.match_substring_regex(values, numbers.MAYBE_GROUPED))
            values = replace(values, odd, lambda value: self._read(value, notation, chunk, name))
        elif type.kind == "boolean":
            values = replace(values, pc.is_valid(values), _truth)
        if name in chunk.typed:
            values = pc.coalesce(chunk.typed[name], values)
        if type.kind == "integer" and pc.any(pc.match_substring(values, ".")).as_py():
            values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
        if type.is_time:
            values = replace(values, pc.match_substring_regex(values, dates.SERIAL), dates.from_serial)
        if type.kind == "date" and pc.any(pc.match_substring(values, ":")).as_py():
            # Spreadsheets and data frames give every date a time.
            values = pc.replace_substring_regex(values, r"^(\d{4}-\d\d-\d\d) 00:00:00(\.0+)?$", r"\1")
        return values

    def _read(self, value: str, notation: Notation, chunk: Chunk, name: str) -> str | None:
        if value.strip() in NULL_SPELLINGS:
            return None
        readings = notation.readings(value)
        if declared := getattr(self._reader.file, notation.option):
            return readings.get(declared, value)
        if len(set(readings.values())) <= 1:
            return next(iter(readings.values()), value)
        conventions = self._conventions(name, notation)
        if len(settled := {text for convention, text in readings.items() if convention in conventions}) == 1:
            return settled.pop()
        line = chunk.lines[pc.index(chunk.written[name], value).as_py()].as_py()
        choices = {f"`file: {{{notation.option}: '{convention}'}}`": text for convention, text in readings.items()}
        raise SourceError(
            f"{self._reader.path}{f', line {line}' if line else ''}: ",
            Quoted(f"'{value}'", "the value"),
            f" in column {name} can be read in more than one way, and the other values do not settle it. Declare ",
            Quoted(", or ".join(f"{one} if it is {text}" for one, text in choices.items()), " or ".join(choices)),
        )

    def _conventions(self, name: str, notation: Notation) -> set[str]:
        """The conventions that the column leaves possible or, where it is silent, the file's columns of its kind."""
        if (own := self._proof(name, notation)) is not None:
            return own
        kin = [other for other, type in self._columns.items() if _notation(type) is notation]
        if heard := [found for other in kin if (found := self._proof(other, notation)) is not None]:
            return set.intersection(*heard)
        if notation is NUMBERS and self._reader.implies_decimal_point and self._columns[name].kind != "integer":
            # Programs that write decimal commas separate fields with something else.
            return {"."}
        return set()

    def _proof(self, name: str, notation: Notation) -> set[str] | None:
        """The conventions that fit all telling values of a column. It takes a pass of its own, so it is put off."""
        if name not in self._evidence:
            told = set(self._telling_values(name, notation))
            self._evidence[name] = None if not told else told if len(told) == 1 else set()
        return self._evidence[name]

    def _telling_values(self, name: str, notation: Notation) -> Iterator[str]:
        for chunk in self._reader.chunks([name]):
            values = pc.unique(chunk.written[name])
            for value in values.filter(pc.invert(pc.match_substring_regex(values, notation.neutral))).to_pylist():
                if len(readings := notation.readings(value)) == 1:
                    yield from readings


def replace(values: pa.Array, mask: pa.Array, change: Callable[[str], str | None]) -> pa.Array:
    """Changes the masked values, with one call for each distinct one."""
    if not pc.any(mask).as_py():
        return values
    mask = pc.fill_null(mask, False)
    encoded = values.filter(mask).dictionary_encode()
    changed = pa.array([change(value) for value in encoded.dictionary.to_pylist()], pa.string())
    return pc.replace_with_mask(values, mask, changed.take(encoded.indices))


def _truth(value: str) -> str | None:
    return None if value.strip() in NULL_SPELLINGS else _TRUTHS.get(value.strip().lower(), value)
