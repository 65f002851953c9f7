"""Reading dates and times by a format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from meshmart.mysql_dialect.families.date_casts import checked_datetime
from meshmart.mysql_dialect.families.date_formats import formats, pieces_of
from meshmart.mysql_dialect.families.dates import days_before, numbered_day, with_century
from meshmart.mysql_dialect.families.moments import SECOND, Spelling, each
from meshmart.mysql_dialect.table import Call, Form, RefusalError
from meshmart.mysql_dialect.types import DATE, Type

_MONTHS = "january february march april may june july august september october november december"
# The part that each gives, and its most digits.
_NUMBERS = {
    "%Y": ("year", 4),
    "%y": ("year", 2),
    "%X": ("year", 4),
    "%x": ("year", 4),
    "%j": ("day of the year", 3),
    **dict.fromkeys(("%U", "%u", "%V", "%v"), ("week", 2)),
    "%w": ("weekday", 1),
    "%m": ("month", 2),
    "%c": ("month", 2),
    "%d": ("day", 2),
    "%e": ("day", 2),
    "%D": ("day", 2),
    "%H": ("hour", 2),
    "%k": ("hour", 2),
    "%h": ("hour", 2),
    "%l": ("hour", 2),
    "%i": ("minute", 2),
    "%S": ("second", 2),
    "%f": ("fraction", 6),
}
_WORDS = {
    "%M": ("month", "([A-Za-z]+)"),
    "%b": ("month", "([A-Za-z]{3})"),
    "%p": ("half", "([AaPp])[Mm]"),
    "%W": ("weekday", "((?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*)"),
    "%a": ("weekday", "((?i:mon|tue|wed|thu|fri|sat|sun))"),
}
_DAYS_BY = ({"year", "month", "day"}, {"year", "day of the year"}, {"year", "week", "weekday"})
_OF_TIME = {"hour", "minute", "second", "fraction"}
_YEARS_OF_WEEKS = {"%V": "%X", "%v": "%x"}


def _has_day(parts: Iterable[str]) -> bool:
    return any(one <= set(parts) for one in _DAYS_BY)


@dataclass(frozen=True)
class _Format:
    pattern: str
    specifiers: dict[str, str]
    """For each part, in the order of the pattern's groups."""

    def text(self, on: Spelling, part: str) -> str:
        return on.group("@0", self.pattern, list(self.specifiers).index(part) + 1)

    def number(self, on: Spelling, part: str) -> str:
        return on.whole(on.joined("'0'", self.text(on, part))) if part in self.specifiers else "0"

    def day(self, on: Spelling) -> str:
        year, month = self.number(on, "year"), self.number(on, "month")
        year = f"CASE WHEN length({self.text(on, 'year')}) > 2 THEN {year} ELSE {with_century(year)} END"
        if "week" in self.specifiers:
            return self._day_of_week(on, self.number(on, "year"))
        if "day of the year" in self.specifiers:
            days = self.number(on, "day of the year")
            return numbered_day(on, f"({days_before(on, f'({year})')} + nullif({days}, 0))")
        if self.specifiers["month"] in _WORDS:
            names = "".join(f"-{name:9}" for name in _MONTHS.split())
            name = on.joined("'-'", f"lower({self.text(on, 'month')})")
            month = on.div(f"instr('{names}', {name}) + 9", 10)
        return checked_datetime(on, on.joined(on.padded(year, 4), "'-'", on.text(month), "'-'", self.text(on, "day")))

    def _day_of_week(self, on: Spelling, year: str) -> str:
        week, weekday = self.number(on, "week"), self.number(on, "weekday")
        if self.specifiers["weekday"] in _WORDS:
            weekday = on.div(f"instr('sun mon tue wed thu fri sat', lower(left({self.text(on, 'weekday')}, 3)))", 4)
        # The first week starts on the last Monday up to 4 January, or the last Sunday up to the 7th.
        is_from_monday = self.specifiers["week"].islower()
        latest, shift = f"({days_before(on, year)} + {4 if is_from_monday else 7})", 6 if is_from_monday else 7
        days = f"({latest} - ({latest} + {shift - 1}) % 7 + ({week} - 1) * 7 + ({weekday} + {shift}) % 7)"
        fits = f"{week} BETWEEN {int(self.specifiers['week'] in _YEARS_OF_WEEKS)} AND 53 AND {weekday} < 7"
        return f"CASE WHEN {fits} THEN {numbered_day(on, days)} END"

    def clock(self, on: Spelling) -> str:
        hour, minute, second = (self.number(on, part) for part in ("hour", "minute", "second"))
        fits, micros = f"{hour} < 24", "0"
        if self.specifiers.get("hour") in ("%h", "%l"):
            fits, hour = f"({hour} BETWEEN 1 AND 12 OR {self.text(on, 'hour')} = '')", f"{hour} % 12"
        if "half" in self.specifiers:
            hour = f"{hour} + CASE lower({self.text(on, 'half')}) WHEN 'p' THEN 12 ELSE 0 END"
        if "fraction" in self.specifiers:
            micros = on.whole(f"left({on.joined(self.text(on, 'fraction'), repr('000000'))}, 6)")
        seconds = on.whole(f"(({hour}) * 60 + {minute}) * 60 + {second}")
        return f"CASE WHEN {fits} AND {minute} < 60 AND {second} < 60 THEN {seconds} * {SECOND} + {micros} END"


def _parsed(format: str) -> _Format:
    """MySQL skips spaces before each piece. Once it has the date, the text may end anywhere."""
    pieces = [one for one in pieces_of(format) if not one.isspace()]
    adjoining = {at for at, one in enumerate(pieces[1:]) if one in _NUMBERS}
    pattern, ends = "", ""
    specifiers: dict[str, str] = {}
    for at, piece in enumerate(pieces):
        if _has_day(specifiers) or (specifiers and "year" not in map(_part, pieces)):
            pattern, ends = pattern + r"(?:\s*$|", ends + ")"
        if part := _part(piece):
            if part in specifiers:
                raise RefusalError(f"Name the {part} once.")
            specifiers[part] = piece
        pattern += r"\s*" + _pattern(piece, at in adjoining)
    return _Format(f"(?s-i)^{pattern}{ends}.*$", specifiers)


def _part(piece: str) -> str:
    return (_NUMBERS.get(piece) or _WORDS.get(piece) or ("",))[0]


def _pattern(piece: str, is_before_number: bool) -> str:
    if piece in _NUMBERS:
        most = _NUMBERS[piece][1]
        # It must not give up digits to the next number.
        digits = rf"[0-9]{{{most}}}|[0-9]{{1,{most}}}\b" if is_before_number else f"[0-9]{{1,{most}}}"
        return f"([0-9]{{1,{most}}}).{{0,2}}" if piece == "%D" else f"({digits})"
    if piece in _WORDS:
        return _WORDS[piece][1]
    return re.escape(piece)


def _one_of(*texts: str) -> str:
    return f"ELT(id, {', '.join(map(repr, texts))})"


_DAYS = _one_of(
    "31/12/2024", "1/2/24", "30/02/2024", " 5 / 6 /1999 x", "5/6", "5-6-2024", "0/1/2024", "1/13/70", "1/1/70"
)
_CLOCKS = _one_of("1/2/2024 12:05 AM", "1/2/2024 12:05 pm", "1/2/2024 13:05 PM", "1/2/2024", "1/2/2024 7", "1/2/2024 x")
_NAMES = _one_of("May 1, 2013", "september 30,2024", "Sep 3, 24", "Mai 1, 2013", "JUNE 31, 2024")


@formats.rule(
    "STR_TO_DATE",
    "text, text!",
    "STR_TO_DATE(day_text, '%Y-%m-%d')",
    "STR_TO_DATE(day_text, '%Y-%m-%d %H:%i:%s')",
    f"STR_TO_DATE({_DAYS}, '%d/%m/%Y')",
    f"STR_TO_DATE({_CLOCKS}, '%c/%e/%Y %h:%i %p')",
    f"STR_TO_DATE({_NAMES}, '%M %d, %Y')",
    f"STR_TO_DATE({_NAMES}, '%b %d, %Y')",
    f"STR_TO_DATE({_one_of('20240229', '202411', '2024115', '2024 1 5')}, '%Y%m%d')",
    f"STR_TO_DATE({_one_of('10:20:30', '24:00:00', '7:5', '7:60:00')}, '%H:%i:%s')",
    "STR_TO_DATE('2024-01-05T10:20:30.25Z', '%Y-%m-%dT%H:%i:%s.%fZ')",
    "STR_TO_DATE(DATE_FORMAT(ts, '%W %D %M %y %r'), '%W %D %M %y %r')",
    "STR_TO_DATE(CONCAT(YEARWEEK(d), ' Sunday'), '%X%V %W')",
    "STR_TO_DATE(CONCAT(YEARWEEK(d, 3), ' Monday'), '%x%v %W')",
    "STR_TO_DATE(CONCAT(2015 + id, ' ', n, ' ', id % 8), '%Y %u %w')",
    "STR_TO_DATE(CONCAT(2015 + id, ' ', n, ' Sat 10'), '%Y %U %a %H')",
    "STR_TO_DATE(CONCAT('2024-', n * 40), '%Y-%j')",
    note="The format names a whole date, a time, or both.",
)
def _str_to_date(call: Call) -> Form:
    format = _parsed(call.constant(1))
    parts = format.specifiers.keys()
    has_day, has_time = _has_day(parts), bool(parts & _OF_TIME)
    if not has_day and (parts - _OF_TIME - {"half"} or not has_time):
        raise RefusalError("MySQL gives NULL for a part of a date. Write STR_TO_DATE(CONCAT(x, '-01'), '%Y-%m-%d').")
    if has_day and parts - _OF_TIME - {"half"} not in (*_DAYS_BY, _DAYS_BY[0] | {"weekday"}):
        raise RefusalError("Name the day in one way only.")
    year, week = (format.specifiers.get(part, "") for part in ("year", "week"))
    if (week or year in ("%X", "%x")) and year != _YEARS_OF_WEEKS.get(week, "%Y"):
        raise RefusalError("Write %X with %V, %x with %v, and %Y with %U or %u.")
    if "half" in parts and format.specifiers.get("hour") not in ("%h", "%l"):
        raise RefusalError("With %p, write %h for the hour.")
    type = Type("datetime" if has_day else "time", 6 * ("fraction" in parts)) if has_time else DATE

    def read(on: Spelling) -> str:
        if not has_time:
            value = f"CAST({format.day(on)} AS DATE)"
        else:
            value = on.at(f"{on.epoch(format.day(on))} + {format.clock(on)}") if has_day else format.clock(on)
        return f"CASE WHEN {on.matches('@0', format.pattern)} THEN {value} END"

    return each(type, read, can_fail=True)
