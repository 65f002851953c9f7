"""What a single cell looks like, before its column has a type."""

import re
from collections.abc import Sequence
from functools import lru_cache

from meshmart.sources.files import dates, numbers

NULL_SPELLINGS = ("", "NULL", "null", "Null", "\\N")
EMAIL = r"[^@\s]+@[^@\s]+\.\w\w+"
TOTAL_WORDS = (
    "total|totaal|totaux|sum|somme|somma|gesamt|razem|celkem|toplam|yhteensä|итог|всего"
    "|合计|总计|小计|合計|総計|小計|합계"
)
"""Each word for a total holds one of these."""

_TOTAL = (
    r"(?:(?:grand|sub|overall)[ -]?|sous-)?tota(?:l|ls|le|les|lt|al|ux)|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt"
    r"|sum|summa|suma|somme|somma|razem|celkem|toplam|yhteensä|итого?|всего|合计|总计|小计|合計|総計|小計|합계"
)
MENTIONS_TOTAL = rf"(?i)(?:^|[^a-z])(?:{_TOTAL})(?:[^a-z]|$)"
_IS_TOTAL = re.compile(rf"\W*(?:{_TOTAL})(?: general| général)?\W*(?:\(.*\))?", re.IGNORECASE)
_HAS_TOTAL = re.compile(MENTIONS_TOTAL)
_MISSING = re.compile(r"\\N|null|none|nan|#?n/?a|#[a-z/0]+[!?]|-+|\?", re.IGNORECASE)
_UNIT = re.compile(
    rf"[(\[].{{1,20}}[)\]]|-+|%|#|(?:in )?(?:k|m|000 ?)?(?:{numbers.CURRENCY}|euros?|dollars?|cents?|[mk]?g|lbs?|oz|t"
    r"|[mc]?l|[mck]?m[23²³]?|m?s|sec|min|h|hours|days|°?[cf]|pcs?|pieces?|units?|items?|each|ea|stk|stück|count|percent"
    r"|件|个|text|date|number|no|nr)\.?(?: ?(?:/|per) ?\w+)?|[ymd]{2,4}[-/.][ymd]{2,3}[-/.][ymd]{2,4}(?: [hms:]+)?",
    re.IGNORECASE,
)
# fmt: off
_HEADING_WORDS = frozenset((
    "id", "key", "code", "no", "nr", "number", "name", "title", "description", "type", "kind", "category", "group",
    "status", "date", "time", "day", "item", "product", "sku", "brand", "customer", "supplier", "vendor", "store",
    "city", "town", "country", "region", "state", "address", "email", "phone", "note", "notes", "comment", "label",
    "value", "colour", "color", "size", "unit", "price", "amount", "quantity", "qty", "department", "segment", "user",
    "firstname", "lastname", "surname", "username", "currency", "manager", "nom", "ville", "nombre", "ciudad", "nome",
    "naam", "ort", "artikel", "kunde", "bezeichnung", "名称", "姓名", "编号", "城市", "商品", "客户", "类别",
))
# fmt: on


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last filled one."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def cell_at(row: Sequence[str], position: int) -> str:
    return row[position].strip() if position < len(row) else ""


def is_value(cell: str) -> bool:
    """Whether it is a number or a date."""
    return len(cell) < 80 and _is_short_value(cell)


@lru_cache(4096)
def _is_short_value(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and bool(numbers.readings(cell) or dates.readings(cell))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell)) and not is_value(cell)


def is_heading_word(cell: str) -> bool:
    """Whether it ends as headings often do, as `CustomerID` and `Product name` do."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:80]).lower())
    return bool(words) and words[-1] in _HEADING_WORDS


def says_total(cell: str) -> bool:
    return len(cell) < 80 and bool(_IS_TOTAL.fullmatch(cell))


def mentions_total(cell: str) -> bool:
    """As `North total` does, and the name of a toothpaste."""
    return len(cell) < 80 and bool(_HAS_TOTAL.search(cell))
