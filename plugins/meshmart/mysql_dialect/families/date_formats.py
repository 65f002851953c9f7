"""Writing dates and times by a format."""

import re
from collections.abc import Callable

from meshmart.mysql_dialect.families.dates import week, year_of_week
from meshmart.mysql_dialect.families.moments import Spelling, each
from meshmart.mysql_dialect.families.times import SIGN, padded_hours, part_of_time
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, quoted
from meshmart.mysql_dialect.types import TEXT

formats = Family("date_formats", "Formats of dates")

_COMPOUND = {"%r": "%h:%i:%S %p", "%T": "%H:%i:%S"}
_SYNONYMS = {"%I": "%h", "%s": "%S"}
# DuckDB's and Spark's.
_PATTERNS = {
    "%a": ("%a", "EEE"),
    "%b": ("%b", "MMM"),
    "%c": ("%-m", "M"),
    "%d": ("%d", "dd"),
    "%e": ("%-d", "d"),
    "%f": ("%f", "SSSSSS"),
    "%H": ("%H", "HH"),
    "%h": ("%I", "hh"),
    "%i": ("%M", "mm"),
    "%j": ("%j", "DDD"),
    "%k": ("%-H", "H"),
    "%l": ("%-I", "h"),
    "%M": ("%B", "MMMM"),
    "%m": ("%m", "MM"),
    "%p": ("%p", "a"),
    "%S": ("%S", "ss"),
    "%W": ("%A", "EEEE"),
    "%Y": ("%Y", "yyyy"),
    "%y": ("%y", "yy"),
}
_WEEK_MODES = {"%U": 0, "%u": 1, "%V": 2, "%v": 3, "%X": 2, "%x": 3}
_OF_DATES = {*_PATTERNS, *_WEEK_MODES, "%D", "%w"}
_SUFFIX = (
    "CASE WHEN day(@0) IN (1, 21, 31) THEN 'st' WHEN day(@0) IN (2, 22) THEN 'nd' "
    "WHEN day(@0) IN (3, 23) THEN 'rd' ELSE 'th' END"
)


def pieces_of(format: str) -> list[str]:
    """Specifiers, which have two characters, and single characters that stand for themselves."""
    pieces = []
    for piece in re.findall("%.|.", format, re.DOTALL):
        if piece in _COMPOUND:
            pieces += pieces_of(_COMPOUND[piece])
        else:
            piece = _SYNONYMS.get(piece, piece)
            pieces.append(piece if piece in _OF_DATES else piece[-1])
    return pieces


def _written(on: Spelling, pieces: list[str], write: Callable[[Spelling, str], str], start: str) -> str:
    return on.joined(start, *(write(on, one) if len(one) == 2 else quoted(one) for one in pieces))


def _of_date(on: Spelling, specifier: str) -> str:
    if specifier in _PATTERNS:
        duckdb, spark = _PATTERNS[specifier]
        return on.pick(f"strftime(@0, '{duckdb}')", f"date_format(@0, '{spark}')", "")
    if specifier == "%D":
        return on.joined(on.text("day(@0)"), _SUFFIX)
    if specifier == "%w":
        return on.text(on.pick("dayofweek(@0)", "dayofweek(@0) - 1", ""))
    mode = _WEEK_MODES[specifier]
    return on.padded(year_of_week(on, mode), 4) if specifier in ("%X", "%x") else on.padded(week(on, mode))


@formats.rule(
    "DATE_FORMAT",
    "datetime, text!",
    "DATE_FORMAT(ts, '%Y-%m')",
    "DATE_FORMAT(d, '%a %b %c %D %d %e %j %M %m %W %w %Y %y')",
    "DATE_FORMAT(ts, '%f %H %h %I %i %k %l %p %r %S %s %T')",
    "DATE_FORMAT(d, '%U %u %X-%V %x-W%v')",
    "DATE_FORMAT(d + INTERVAL id DAY, '%D')",
    "DATE_FORMAT(d - INTERVAL 1900 YEAR, '%Y %y %W %j')",
    "DATE_FORMAT(day_text, '%d.%m.%Y %H:%i')",
    "DATE_FORMAT(d, 'it''s 100%% %q %Z 年\\\\ @0 %')",
    "DATE_FORMAT(d, '')",
)
def _date_format(call: Call) -> Form | str:
    if not (pieces := pieces_of(call.constant(1))):
        return "CAST(NULL AS CHAR)"
    # A newer MariaDB has specifiers that MySQL takes for letters.
    plain = "".join("%%" if one == "%" else one for one in pieces)
    start = "CASE WHEN @0 IS NOT NULL THEN '' END"
    return each(TEXT, lambda on: _written(on, pieces, _of_date, start), f"DATE_FORMAT(@0, {quoted(plain)})")


def _of_time(on: Spelling, specifier: str) -> str:
    hours = part_of_time(on, "HOUR")
    on_the_dial = f"({hours} + 11) % 12 + 1"
    written = {
        "%H": padded_hours(on),
        "%k": on.text(hours),
        "%h": on.padded(on_the_dial),
        "%l": on.text(on_the_dial),
        "%i": on.padded(part_of_time(on, "MINUTE")),
        "%S": on.padded(part_of_time(on, "SECOND")),
        "%f": on.padded(part_of_time(on, "MICROSECOND"), 6),
        "%p": f"CASE WHEN {hours} % 24 < 12 THEN 'AM' ELSE 'PM' END",
    }
    if specifier not in written:
        raise RefusalError(f"{specifier} is a part of a date. Write DATE_FORMAT.")
    return written[specifier]


@formats.rule(
    "TIME_FORMAT",
    "time, text!",
    "TIME_FORMAT(ts, '%H:%i')",
    "TIME_FORMAT(SEC_TO_TIME(i * 20), '%H %k %h %I %l %i %s %f %p %r %T')",
)
def _time_format(call: Call) -> Form | str:
    if not (pieces := pieces_of(call.constant(1))):
        return "CAST(NULL AS CHAR)"
    mysql = "TIME_FORMAT(SEC_TO_TIME(@0 * 0.000001), @1)"
    return each(TEXT, lambda on: _written(on, pieces, _of_time, SIGN), mysql)


_STANDARDS = {
    "USA": ("%m.%d.%Y", "%h:%i:%s %p", "%Y-%m-%d %H.%i.%s"),
    "JIS": ("%Y-%m-%d", "%H:%i:%s", "%Y-%m-%d %H:%i:%s"),
    "ISO": ("%Y-%m-%d", "%H:%i:%s", "%Y-%m-%d %H:%i:%s"),
    "EUR": ("%d.%m.%Y", "%H.%i.%s", "%Y-%m-%d %H.%i.%s"),
    "INTERNAL": ("%Y%m%d", "%H%i%s", "%Y%m%d%H%i%s"),
}
_FORMATTED = {"DATE": 0, "TIME": 1, "DATETIME": 2, "TIMESTAMP": 2}


@formats.rule(
    "GET_FORMAT",
    "text!, text!",
    "DATE_FORMAT(d, GET_FORMAT(DATE, 'EUR'))",
    *(
        f"CONCAT(GET_FORMAT(DATE, '{one}'), GET_FORMAT(TIME, '{one}'), GET_FORMAT(DATETIME, '{one}'))"
        for one in _STANDARDS
    ),
)
def _get_format(call: Call) -> str:
    kind, standard = call.constant(0), call.constant(1).upper()
    if kind not in _FORMATTED or standard not in _STANDARDS:
        raise RefusalError(f"Give DATE, TIME or DATETIME, and one of {', '.join(_STANDARDS)}.")
    return f"'{_STANDARDS[standard][_FORMATTED[kind]]}'"


formats.refuse("STRFTIME, TO_CHAR, FORMAT_DATE", "Write DATE_FORMAT(x, '%Y-%m-%d').")
formats.refuse("STRPTIME, TO_DATE, TO_TIMESTAMP, PARSE_DATE", "Write STR_TO_DATE(x, '%d/%m/%Y'), or FROM_UNIXTIME(x).")
formats.refuse("DATE_FORMAT", "Give it a date and a format. For a time, write TIME_FORMAT.")
