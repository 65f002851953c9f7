"""The type in which values of several types meet."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from meshmart.mysql_dialect.table import NotAcceptedError, Translated, branches_of, constant_of, type_of, unwrapped
from meshmart.mysql_dialect.types import DOUBLE, MOMENTS, NULL, NUMBERS, TEXT, Type, decimal

_DAY = r"\d{4}-\d\d?-\d\d?"
_WHOLE_DAY = r"\d{4}-\d\d-\d\d"
_WHOLE_TIME = r"-?\d\d+:\d\d:\d\d(\.\d+)?"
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
        return decimal(scale, carried, digits, min(one.sure for one in types)) if kind == "decimal" else Type(kind)
    if is_compared and "json" in kinds:
        return _compared_with_json(kinds - {"json"}, scale)
    if is_compared and kinds & {*NUMBERS} and any(one.is_text for one in types):
        raise NotAcceptedError("Comparing this date with a number", "MySQL holds it as text. CAST it AS DATE first.")
    if is_compared and _are_compared_as_texts(values):
        return TEXT
    if is_compared and kinds == {"instant"} and any(map(_is_computed_on_the_clock, values)):
        return Type("datetime", scale)
    is_text = any(one.is_text for one in types)
    if len(kinds) == 1:
        return Type(types[0].kind, scale, is_converted=any(one.is_converted for one in types), is_text=is_text)
    if is_text and not is_compared and "date" in kinds and kinds & {"datetime", "instant"}:
        return TEXT
    others = [one for one in values if type_of(one).kind not in MOMENTS]
    if len(others) < len(values) and (is_compared or all(_is_text_like(one, _MOMENT) for one in others)):
        return replace(_common_moment(values, is_compared, scale), is_text=is_text or bool(others))
    if not is_compared:
        return TEXT
    return _compared_with_time(values, scale) if "time" in kinds else DOUBLE


def _are_compared_as_texts(values: Sequence[exp.Expr]) -> bool:
    """Whether MySQL holds all as text, and that can give another answer than their dates would."""
    moments = [one for one in values if type_of(one).kind != "text"]
    if not all(type_of(one).is_text for one in moments):
        return False
    if all(type_of(one).kind == "date" or _is_text_like(one, _WHOLE_DAY) for one in values):
        return False
    return all(type_of(one).kind == "date" or branches_of(unwrapped(one)) for one in moments)


def _is_computed_on_the_clock(value: exp.Expr) -> bool:
    """Such a time may be one that the clocks skip or repeat, which no instant stands for."""
    value = unwrapped(value)
    return isinstance(value, Translated) and value.name == "TO instant" and bool(value.find(exp.Column))


def _compared_with_time(values: Sequence[exp.Expr], scale: int) -> Type:
    """MySQL compares a computed time with a text as text, and a column of times as times."""
    is_column = any(isinstance(unwrapped(one), exp.Column) and type_of(one).kind == "time" for one in values)
    pattern = _WHOLE_TIME if is_column else rf"{_WHOLE_TIME}|\d\d:\d\d"
    for one in (one for one in values if type_of(one).kind != "time"):
        is_text, is_literal = type_of(one).kind == "text", constant_of(one) is not None
        if (is_literal and not _is_text_like(one, pattern)) if is_text else not is_literal:
            raise NotAcceptedError(
                "This comparison of a time", "Write the other side in full, like '09:00:00', or CAST it AS TIME."
            )
    return TEXT if any(type_of(one).kind == "text" for one in values) else Type("time", scale)


def _compared_with_json(kinds: set[str], scale: int) -> Type:
    """JSON of another type is never equal to a text or a number, but below or above all of them."""
    if kinds == {"text"}:
        return Type("ranked text")
    if kinds and kinds <= {"integer", "decimal", "double"}:
        return Type("ranked number" if scale or "double" in kinds else "ranked integer")
    raise NotAcceptedError("This comparison of JSON", "Take its text first, with ->> or JSON_UNQUOTE.")


def _common_moment(values: Sequence[exp.Expr], is_compared: bool, scale: int) -> Type:
    others = [one for one in values if type_of(one).kind != "instant"]
    is_converted = any(type_of(one).is_converted for one in others)
    if len(others) < len(values):
        # Literals become instants, so that a stored column is compared as it is.
        is_varying = any(one.find(exp.Column) for one in others) or any(map(_is_computed_on_the_clock, values))
        is_local = is_compared and not is_converted and is_varying
        return Type("datetime" if is_local else "instant", scale)
    are_days = all(type_of(one).kind in ("date", "integer") or _is_text_like(one, _DAY) for one in values)
    return Type("date") if are_days else Type("datetime", scale, is_converted=is_converted)
