"""The conventions that a value's meaning depends on, and what is asked when its column does not settle them."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from meshmart.core.business_time import now
from meshmart.core.column_names import plain_name
from meshmart.core.column_types import ColumnType
from meshmart.core.errors import Quoted, SourceError
from meshmart.sources.files import dates, numbers
from meshmart.sources.files.questions import Answer, file_answer, question

_YEARS_AHEAD = 10
_PAST = re.compile(r"birth|born|(^|_)dob($|_)|gebur|naiss|nacim|出生|生日")
_FUTURE = re.compile(r"expir|until|best_before|matur|(^|_)(due|end|to)(_|$)")
_MEANINGS = {".": "the decimal mark is a point", ",": "the decimal mark is a comma"}
_MEANINGS |= {f"{part}-first": f"the {part} comes first" for part in ("day", "month", "year")}


@dataclass(frozen=True)
class Notation:
    """A kind of value whose reading can depend on a convention, and the option under `file:` that declares it."""

    option: str
    conventions: frozenset[str]
    canonical: str
    neutral: str
    """Matches values that say nothing about the convention."""
    readings: Callable[[str], dict[str, str]]


NUMBERS = Notation("decimal", frozenset(".,"), numbers.CANONICAL, r"^-?\d+$", numbers.readings)
DATES = Notation("dates", frozenset(dates.ORDERS), dates.CANONICAL, dates.CANONICAL, dates.readings)


@dataclass(frozen=True)
class Place:
    """Where a value stands."""

    path: Path
    line: int | None
    column: str
    value: str

    @property
    def words(self) -> list[str | Quoted]:
        return [Quoted(f"'{self.value}'", "the value"), f" in column {self.column}"]


def notation_of(type: ColumnType) -> Notation | None:
    return NUMBERS if type.is_number else DATES if type.is_time else None


def only_reading(readings: Mapping[str, str], conventions: Collection[str]) -> str | None:
    found = {text for convention, text in readings.items() if convention in conventions}
    return found.pop() if len(found) == 1 else None


def has_plain_point(value: str) -> bool:
    """Programs that separate fields with commas write `1.250` for one and a quarter. `1,250` can be either."""
    return "," not in value


def ambiguity(place: Place, notation: Notation) -> SourceError:
    answers = (
        file_answer(Quoted(f"it is {text}", _MEANINGS[convention]), notation.option, convention, place.column)
        for convention, text in notation.readings(place.value).items()
    )
    doubt = " can be read in more than one way, and the column's other values do not settle it."
    return question(place.path, place.line, [*place.words, doubt], *answers)


def contradiction(place: Place) -> SourceError:
    return SourceError(
        f"{place.path}{f', line {place.line}' if place.line else ''}: ",
        *place.words,
        " would be read with the declared decimal comma, but the column's other values in this file have decimal "
        "points. If the exports have changed their mark, remove `decimal` from `file:`, so that each file's values "
        "settle it. If not, correct those values.",
    )


def is_century_open(column: str, value: str, reading: str) -> bool:
    """Whether two digits, read as 1969 to 2068, give a year that the column is unlikely to mean."""
    year, this_year = int(reading[:4]), now().year
    if 2000 <= year <= this_year or reading in dates.readings(value, 1000).values():
        return False
    name = plain_name(column)
    if year < 2000:
        return bool(_FUTURE.search(name))
    return bool(_PAST.search(name)) or (year > this_year + _YEARS_AHEAD and not _FUTURE.search(name))


def open_century(place: Place) -> SourceError:
    past = now().year - 99
    return question(
        place.path,
        place.line,
        [*place.words, " has a year of two digits, which can be in either century."],
        file_answer(f"the column's years are from {past} to {past + 99}", "years_from", past, place.column),
        file_answer("they are from 2000 on", "years_from", 2000, place.column),
    )


def mixed_currencies(path: Path, column: str, currencies: Collection[str]) -> SourceError:
    return question(
        path,
        None,
        [f"column {column} has amounts in {' and '.join(sorted(currencies))}, which a number would not tell apart."],
        Answer("each is to keep its sign", f"{column}: text", f"--text '{column}'"),
        file_answer("only one is right, and the others are to be quarantined", "currency", min(currencies), column),
        file_answer("the signs mean the same", "currency", "any", column),
    )


def backslashes(path: Path, line: int | None) -> SourceError:
    return question(
        path,
        line,
        ["its backslashes could be MySQL's escapes, or a part of the text."],
        file_answer(r"MySQL wrote it, so that \N is NULL and \\ is one backslash", "dialect", "mysql"),
        file_answer("they are text", "dialect", "csv"),
    )
