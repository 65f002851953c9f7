"""What the names of a shop's tables and columns usually mean. Each takes a name in snake case."""

import re

from meshmart.operations.add.star.names import singular

PEOPLE = re.compile(r"(customer|client|member|employee|staff|user|person|people|contact|buyer|cashier|address)$")
_THINGS = re.compile(
    r"(product|good|article|variant|sku|store|shop|branch|office|warehouse|supplier|vendor|shipper|brand|category"
    r"|manufacturer|account|company|department|coupon|promotion|campaign|country|currency|status|type|method)$|^item$"
)
_EVENTS = re.compile(
    r"(order|invoice|payment|sale|rental|transaction|purchase|refund|return|shipment|receipt|booking|reservation"
    r"|ticket|delivery|movement|event|visit|click)(_?header)?$"
)
_LINES = re.compile(r"(line|item|detail|position|row)$")

_NO_EVENT_TIME = re.compile(
    r"birth|expir|hire|login|delet|cancel|(^|_)(dob|born|due|required|expected|to|end|ends|until|thru|through)($|_)"
)
_CHANGE_TIME = re.compile(r"updat|modif|chang|edited|(^|_)upd($|_)")
_ROW_CHANGE_TIME = re.compile(
    r"((date|time|last|row)_?)*(updated?|modified|changed|upd)(_?(at|on|date|time|timestamp|ts|gmt|utc))*"
)
_HAPPENED = re.compile(r"(^|_)(sold|placed|ordered|purchased|occurred|happened|issued|booked|order|sale)($|_)")
_CREATED = re.compile(r"creat|insert|(^|_)add(ed)?($|_)")
_BARE_TIME = re.compile(r"date|time|date_?time|timestamp|day|ts|at")
_TIME = re.compile(r"date|time|(^|_)(at|on|day|ts|created|updated|modified)$")
IN_UTC = re.compile(r"_(gmt|utc)$")

_NO_QUANTITY = re.compile(
    r"(^|_)(id|no|nr|num|number|code|key|type|status|class|method|flag|year|level|mode|group)$|^(is|has|id)_"
)
_RATE = re.compile(r"percent|(^|_)(rate|pct|ratio|factor|balance|limit|avg|average|min|max|per)($|_)")
_QUANTITY = re.compile(r"quantit|qty|(^|_)(units|menge|anzahl|cantidad)($|_)")
_TOTAL = re.compile(r"total|(^|_)(line|extended|sum)_")
_PRICE = re.compile(r"price|preis|precio|prix|msrp|(^|_)unit_?(cost|amount)|^cost$")
_OTHER_PRICE = re.compile(r"list|base|orig|regular|old|buy|cost|msrp|purchase|wholesale|tax")
_AMOUNT = re.compile(
    r"amount|salary|revenue|freight|discount|betrag|importe|montant"
    r"|(^|_)(amt|tax|taxes|vat|fees?|shipping|sales|paid|refunded|charge|tip|cost|profit|net|gross)($|_)"
)

LABEL = re.compile(r"(^|_)(name|title|label)$")
CURRENCY = re.compile(r"(^|_)currency(_code|_id)?$")
ORDER_TRAIT = re.compile(r"(^|_)(status|currency|channel)(_code|_id)?$")
PROSE = re.compile(r"comment|description|(^|_)(notes?|remarks?|body|content)$")
SECRET = re.compile(r"(^|_)(pass|passhash|otp)$|(activation|auth|reset|session|license)_?key|credential")
PERSONAL = re.compile(
    r"user_?(name|login|agent)|nice_?name|nick_?name|^login$|(display|ship|shipping|billing|account)_name|social_sec"
)


def is_master(table: str) -> bool:
    return bool(PEOPLE.search(singular(table)) or _THINGS.search(singular(table)))


def is_event(table: str) -> bool:
    return bool(_EVENTS.search(singular(table)))


def is_line(table: str) -> bool:
    return bool(_LINES.search(singular(table)))


def is_time(column: str) -> bool:
    return bool(_TIME.search(column))


def is_change_time(column: str) -> bool:
    return bool(_CHANGE_TIME.search(column))


def is_creation_time(column: str) -> bool:
    return bool(_CREATED.search(column))


def event_time_rank(table: str, column: str) -> int | None:
    """The lowest is the likeliest. None for a time that is not that of the row's event."""
    if _NO_EVENT_TIME.search(column) or is_change_time(column):
        return None
    own = singular(table).rpartition("_")[2]
    signs = (own in column.split("_") or column == f"{own}date", _HAPPENED.search(column), _BARE_TIME.fullmatch(column))
    return next((rank for rank, sign in enumerate((*signs, is_creation_time(column))) if sign), len(signs) + 1)


def number_role(column: str) -> str | None:
    """`quantity` and `amount` add up, and `price` is for one unit. None for a rate, an id or anything unknown."""
    if _NO_QUANTITY.search(column) or _RATE.search(column):
        return None
    roles = (("quantity", _QUANTITY), ("amount", _TOTAL), ("price", _PRICE), ("amount", _AMOUNT))
    return next((role for role, pattern in roles if pattern.search(column)), None)


def is_other_price(column: str) -> bool:
    """Whether it is likely not the one that the customer paid."""
    return bool(_OTHER_PRICE.search(column))


def is_row_change_time(column: str) -> bool:
    """Unlike `password_changed_at`, which tells of one column."""
    return bool(_ROW_CHANGE_TIME.fullmatch(column))
