"""The ways in which people write numbers."""

import re
from decimal import Decimal

CANONICAL = r"^-?\d+(\.\d+)?$"
UNMISTAKABLE = r"^-?(\d+(\.(\d\d?|\d{4,}))?|(0\d*|\d{4,})\.\d{3})$"
"""Canonical, but not `1.250`, which is a whole number to those who write decimal commas."""
CODE = r"^\s*(0\d+|\+\d{7,})(\.0+)?\s*$"
"""Digits whose zeros or plus sign an integer would lose: an id, or a telephone number."""

CURRENCY = r"(?:(?:US|R)?[$€£¥\uffe5₹₨₩₽₺元]|Rs\.?|USD|EUR|GBP|CHF|PKR|INR|CNY|RMB)"
_SAME_CURRENCY = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "INR": "₹", "Rs.": "Rs", "₨": "Rs", "PKR": "Rs"}
_SAME_CURRENCY |= dict.fromkeys(("\uffe5", "元", "CNY", "RMB"), "¥")
_SIGN = re.compile(CURRENCY)
_DRESSED = re.compile(
    rf"(?P<before>[-+]?) ?{CURRENCY}? ?(?P<inside>-?)(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)"
    rf"(?P<exponent>[eE][-+]?\d{{1,3}})?(?P<after>-?) ?{CURRENCY}?",
    re.ASCII,
)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_LOOKALIKES = str.maketrans("\u2212\u2013\u2019\u00a0\u202f\u2009", "--'   ") | _FULL_WIDTH
# Groups of two are South Asian: 12,34,567.
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{group}' ])(?:(?:\d{{3}}\2)*|(?:\d\d\2)*)\d{{3}})(?:[{mark}](\d*))?")
    for mark, group in (".,", ",.")
}


def currency_in(text: str) -> str | None:
    found = _SIGN.search(text.replace("\uff04", "$"))
    return _SAME_CURRENCY.get(found[0], found[0]) if found else None


def is_allowed(currency: str | None, declared: str | None) -> bool:
    return (
        currency is None
        or declared in (None, "any")
        or currency == currency_in(str(declared).upper())
        or currency == declared
    )


def readings(value: str) -> dict[str, str]:
    """The canonical text under each decimal mark with which the value is a number."""
    text = value.translate(_LOOKALIKES).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    dressed = _DRESSED.fullmatch(text)
    if not dressed or len(sign := dressed["before"] + dressed["inside"] + dressed["after"]) > 1:
        return {}
    found = {}
    for mark, pattern in _DIGITS.items():
        if (match := pattern.fullmatch(dressed["digits"])) and (match[1] or match[3]):
            whole = match[1].replace(match[2], "") if match[2] else match[1]
            number = Decimal(f"{sign}{whole}.{match[3] or ''}{dressed['exponent'] or ''}")
            # A spreadsheet shows a long id as 1.23457E+11. Writing that out would invent the missing digits.
            if int(number.as_tuple().exponent) <= 0:
                found[mark] = f"{number:f}"
    return found
