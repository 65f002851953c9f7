"""What a column's name suggests, and names that every engine takes."""

import re
import unicodedata
from collections.abc import Collection
from itertools import count

LONGEST_NAME = 64
_IDENTIFIER = re.compile(
    r"(^|_)(id|code|key|no|nr|number|sku|upc|ean|gtin|zip|phone|mobile|tel|fax|version|order|invoice|receipt)$|^id_"
    r"|(bar|post|zip|stock)code$|(customer|product|order|invoice|item|store|user)(id|no)$"
)
_MONEY = re.compile(r"(^|_|unit)(price|cost|amount|total|revenue|discount|tax|fee|balance)$")
_MOMENT = re.compile(r"^date_|(date|datum|datetime|timestamp|_on|_at)$")
_COUNT = re.compile(r"(^|_)(qty|quantity|units|count|stock|month|week|day|hour|minute)$")


def plain_name(heading: str) -> str:
    """Letters, digits and underscores, so that SQL needs no quotes. Empty if the heading has none."""
    text = unicodedata.normalize("NFKC", heading).lower()
    kept = "".join(c if c == "_" or (unicodedata.category(c)[0] in "LNM" and _is_nameable(c)) else " " for c in text)
    return "_".join(kept.split())


def _is_nameable(character: str) -> bool:
    """MySQL's names end at U+FFFF. The selectors that follow an emoji are marks, but belong to no letter."""
    return ord(character) <= 0xFFFF and not "\ufe00" <= character <= "\ufe0f"


def free_name(wanted: str, taken: Collection[str]) -> str:
    """As near to `wanted` as MySQL's limits and the names that are taken allow."""
    stem = "".join(filter(_is_nameable, wanted)).strip() or "column"
    endings = ("" if number == 1 else f"_{number}" for number in count(1))
    names = (stem[: LONGEST_NAME - len(ending)].strip() + ending for ending in endings)
    return next(name for name in names if name not in taken)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(plain_name(name)))


def is_money(name: str) -> bool:
    return bool(_MONEY.search(plain_name(name)))


def is_moment(name: str) -> bool:
    return bool(_MOMENT.search(plain_name(name)))


def is_measure(name: str) -> bool:
    """Whether zeros before its digits can only be padding."""
    return is_money(name) or bool(_COUNT.search(plain_name(name)))
