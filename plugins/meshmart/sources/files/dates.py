"""The ways in which people write dates and times."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

CANONICAL = r"^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?([-+]\d\d:\d\d)?)?$"
SERIAL = r"^[3-6]\d{4}([.,]\d+)?$"
"""A spreadsheet's count of days, from 1982 to 2091. It shows when a date cell loses its format."""
POSIX_YEARS_FROM = 1969

ORDERS = ("day-first", "month-first", "year-first")
# Not the calendar module's names, which follow the machine's locale.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, None)}
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<day>.+?)"
    r"(?:(?:,? |t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>z|utc|gmt|(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?)?)?"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?|[a-z]+)[-/.月] ?(\d\d?)[.日]?|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_NAMED_MONTH = (
    re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th)?[-/. ]*(?P<month>[a-z]+)[-/., ]*(?P<year>\d{4}|\d\d)"),
    re.compile(r"(?P<month>[a-z]+)[-/. ]+(?P<day>\d\d?)(?:st|nd|rd|th)?[-/, ]+(?P<year>\d{4}|\d\d)"),
)


def readings(value: str, years_from: int = POSIX_YEARS_FROM) -> dict[str, str]:
    """The canonical text under each order of day, month and year in which the value is a date."""
    moment = _MOMENT.fullmatch(" ".join(value.lower().split())) if len(value) < 80 else None
    found = {}
    if moment:
        for order, (year, month, day) in _parts(moment["day"]).items():
            with suppress(ValueError):
                full_year = int(year) if len(year) == 4 else years_from + (int(year) - years_from) % 100
                parsed = date(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day))
                found[order] = f"{parsed}{_clock(moment)}"
    return found


def from_serial(value: str) -> str:
    moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(value.replace(",", ".")) * 86_400))
    return str(moment).removesuffix(" 00:00:00")


def _parts(text: str) -> dict[str, tuple[str, ...]]:
    if match := _YEAR_FIRST.fullmatch(text):
        return dict.fromkeys(ORDERS, tuple(filter(None, match.groups())))
    if match := _YEAR_LAST.fullmatch(text):
        first, mark, second, third = match.groups()
        parts: dict[str, tuple[str, ...]] = {"day-first": (third, second, first), "month-first": (third, first, second)}
        if mark == "-" and len(first) == len(third) == 2:
            parts["year-first"] = (first, second, third)
        return parts
    for pattern in _NAMED_MONTH:
        if match := pattern.fullmatch(text):
            return dict.fromkeys(ORDERS, match.group("year", "month", "day"))
    return {}


def _clock(moment: re.Match[str]) -> str:
    if not moment["hour"]:
        return ""
    hour = int(moment["hour"])
    if moment["half"] and hour <= 12:
        hour = hour % 12 + 12 * (moment["half"] == "p")
    clock = time(hour, int(moment["minute"]), int(moment["second"] or 0))
    fraction = f".{moment['fraction'] or ''}".rstrip("0").rstrip(".")
    offset = f"{moment['hours'] or '+00'}:{moment['minutes'] or '00'}" if moment["zone"] else ""
    return f" {clock}{fraction}{offset}"
