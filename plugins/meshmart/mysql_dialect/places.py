"""How many places of an exact number are MySQL's.

MySQL computes with up to 81 digits, and the warehouses with 38. And it gives a quotient as many places as each row's
values call for, which need not be those of their types.
"""

import math
from decimal import Decimal

from sqlglot import exp

from meshmart.mysql_dialect.table import NotAcceptedError, Translated, branches_of, constant_of, type_of, unwrapped
from meshmart.mysql_dialect.types import ALL_PLACES, Type

INCREMENT = 4
"""MySQL's div_precision_increment."""
WORD = 9
"""MySQL computes with so many digits at a time."""
_USUAL_DIGITS = 7
"""What a factor is taken to have before the point, where only the rows can tell."""

_Held = tuple[int, Decimal | None]
"""The places that MySQL holds a value with, and the value if it is known."""
_BARE_ZERO: _Held = (0, Decimal(0))


def _words(digits: int) -> int:
    return -(-digits // WORD) * WORD


def quotient_places(left: int, right: int) -> int:
    return _words(max(_words(left) + _words(right), left + right + INCREMENT))


def _held(node: exp.Expr) -> set[_Held]:
    """A choice has the places of what it chooses, and a zero that was computed has none."""
    node = unwrapped(node)
    type, name = type_of(node), node.name if isinstance(node, Translated) else ""
    if (value := constant_of(node)) is not None:
        return {(type.carried, Decimal(value))}
    if type.kind != "decimal":
        return set() if type.kind == "null" else {(0, None)}
    if name == "UNIX_TIMESTAMP":
        return {(0, None), (type.carried, None)}
    if name in ("SCALED", "MESHMART_CARRY"):
        return _held(node.expressions[0])
    if choices := node.expressions if name in ("GREATEST", "LEAST") else branches_of(node):
        return {one for choice in choices for one in _held(choice)}
    if name in ("NEGATIVE", "ABS") or (isinstance(node, exp.Sum | exp.Min | exp.Max) and not node.find(exp.Distinct)):
        given = node.expressions[0] if name else node.this
        return {(places, None if value else value) for places, value in _held(given)}
    if name in ("+", "-", "*", "/", "MOD"):
        left, right = map(_held, node.expressions)
        return {_BARE_ZERO, *(_computed(name, a, b) for a in left for b in right)}
    return {(type.carried, None)}


def _computed(operator: str, left: _Held, right: _Held) -> _Held:
    (places, value), (other_places, other) = left, right
    most = max(places, other_places)
    if operator in ("+", "-"):
        if value is None or other is None:
            return most, None
        return most, value + other if operator == "+" else value - other
    if value == 0 or other == 0:
        return _BARE_ZERO
    return {"*": places + other_places, "/": quotient_places(places, other_places), "MOD": most}[operator], None


def fewest_places(dividend: exp.Expr, divisor: exp.Expr) -> int:
    """Of a quotient in MySQL, among the rows in which the places matter."""
    left = [places for places, value in _held(dividend) if value != 0]
    right = [places for places, value in _held(divisor) if value not in (0, 1, -1)]
    return quotient_places(min(left), min(right)) if left and right else ALL_PLACES


def _shifted(sure: int, digits: int) -> int:
    return sure if sure == ALL_PLACES else sure - digits


def sure_in_product(value: exp.Expr, factor: exp.Expr) -> int:
    known = constant_of(factor)
    growth = max(math.ceil(math.log10(abs(known))), 0) if known else min(type_of(factor).digits, _USUAL_DIGITS)
    return _shifted(type_of(value).sure, growth)


def sure_in_quotient(dividend: exp.Expr, divisor: exp.Expr) -> int:
    a, b, known = type_of(dividend), type_of(divisor), constant_of(divisor)
    growth = max(math.ceil(-math.log10(abs(known))), 0) if known else min(b.scale, _USUAL_DIGITS)
    size = a.digits + 2 if constant_of(dividend) else 0
    return min(_shifted(a.sure, growth), _shifted(b.sure, max(size, WORD)))


def refuse_unsure(type: Type, places: int) -> None:
    """For whatever shows so many places of a number, or rounds it to them."""
    if places >= type.sure:
        rounding = f"Write ROUND(…, {type.sure - 1}), or multiply" if type.sure > 0 else "Multiply"
        raise NotAcceptedError(
            f"A result with {places} places from these quotients",
            f"Its last places would not be MySQL's. {rounding} first and divide once.",
        )
