"""The type in which values of several types meet."""

import re
from collections.abc import Sequence

from sqlglot import exp

from meshmart.mysql_dialect.table import NotAcceptedError, constant_of, type_of
from meshmart.mysql_dialect.types import DOUBLE, MOMENTS, NULL, NUMBERS, TEXT, Type, decimal

_DAY = r"\d{4}-\d\d?-\d\d?"
_MOMENT = _DAY + r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"


def _is_text_like(node: exp.Expr, pattern: str) -> bool:
    return isinstance(text := constant_of(node), str) and bool(re.fullmatch(pattern, text))


def refuse_to_order(*types: Type) -> None:
    """MySQL ranks JSON by its type first, and finds values equal that are spelled differently."""
    if any(type.kind == "json" for type in types):
        raise NotAcceptedError("Ordering, grouping or matching JSON", "Take its value first, with ->> and CAST.")


def common_type(values: Sequence[exp.Expr], is_compared: bool) -> Type:
    """The type in which MySQL compares these values, or gives one of them."""
    values = [one for one in values if type_of(one).kind != "null"]
    types = [type_of(one) for one in values]
    kinds = {one.kind for one in types}
    if not kinds or "unknown" in kinds:
        return Type("unknown") if kinds else NULL
    scale = max(one.scale for one in types)
    if kinds <= {*NUMBERS}:
        kind = max(kinds, key=NUMBERS.index)
        carried, digits = max(one.carried for one in types), max(one.digits for one in types)
        return decimal(scale, carried, digits) if kind == "decimal" else Type(kind)
    if is_compared and "json" in kinds:
        return _compared_with_json(kinds - {"json"})
    if len(kinds) == 1:
        return Type(types[0].kind, scale, is_converted=any(one.is_converted for one in types))
    others = [one for one in values if type_of(one).kind not in MOMENTS]
    if len(others) < len(values) and (is_compared or all(_is_text_like(one, _MOMENT) for one in others)):
        return _common_moment(values, is_compared, scale)
    if not is_compared:
        return TEXT
    return Type("time", scale) if "time" in kinds else DOUBLE


def _compared_with_json(kinds: set[str]) -> Type:
    """JSON of another type is never equal to a text or a number, but below or above all of them."""
    if kinds == {"text"}:
        return Type("ranked text")
    if kinds and kinds <= {"integer", "decimal", "double"}:
        return Type("ranked number")
    raise NotAcceptedError("This comparison of JSON", "Take its text first, with ->> or JSON_UNQUOTE.")


def _common_moment(values: Sequence[exp.Expr], is_compared: bool, scale: int) -> Type:
    others = [one for one in values if type_of(one).kind != "instant"]
    is_converted = any(type_of(one).is_converted for one in others)
    if len(others) < len(values):
        # Literals become instants, so that a stored column is compared as it is.
        is_local = is_compared and not is_converted and any(one.find(exp.Column) for one in others)
        return Type("datetime" if is_local else "instant", scale)
    are_days = all(type_of(one).kind in ("date", "integer") or _is_text_like(one, _DAY) for one in values)
    return Type("date") if are_days else Type("datetime", scale, is_converted=is_converted)
