"""Causes and amounts in words, the same in `explain`, pages and reports."""

from collections.abc import Iterable
from datetime import date, datetime

from meshmart.core.business_time import Clock
from meshmart.core.errors import MASK
from meshmart.state.restatements.model import Amounts, Cause, Causes

_LONGEST = 200


def shown(value: str | None) -> str:
    """On one line, and without what a terminal would obey."""
    if value is None:
        return "NULL"
    text = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in value[:_LONGEST])
    return text + "…" if len(value) > _LONGEST else text or "''"


def change_of(name: str, old: str | None, new: str | None) -> str:
    return f"{name} {MASK}" if MASK in (old, new) else f"{name} {shown(old)} → {shown(new)}"


def signed(amounts: Amounts) -> str:
    return ", ".join(f"{name} {value:+,f}" for name, value in amounts.items() if value)


def span_of(days: Iterable[date]) -> str:
    first, *others = sorted(days)
    return f"{len(others) + 1:,} dates from {first} to {others[-1]}" if others else str(first)


def moment(instant: datetime, clock: Clock) -> str:
    return f"{clock.local_of(instant):%Y-%m-%d %H:%M:%S}"


def _edit(cause: Cause) -> str:
    fields = (
        name if old is new is None else f"{name}: {shown(old or '(none)')} → {shown(new or '(none)')}"
        for name, old, new in cause.changes
    )
    return ", ".join([f"an edit of {cause.file}", *fields])


def described(cause: Cause, clock: Clock) -> str:
    if cause.kind == "edit":
        return _edit(cause)
    if cause.kind == "unfinished":
        return "new business, on dates that were not finished"
    if cause.kind == "rounding":
        return "the rounding of a sum"
    if cause.kind == "unknown":
        return "no cause could be established"
    if cause.kind == "forget":
        return f"a person was forgotten in {cause.source_table}"
    if cause.read_id is None:
        return f"{'discarded reads' if cause.kind == 'discard' else 'reads'} of {cause.source_table}"
    read = f"read {cause.read_id} of {cause.source_table}" + (f" ({moment(cause.stamp, clock)})" if cause.stamp else "")
    happened = {
        "update": "changed",
        "insert": "brought a late new row",
        "delete": "found a deleted row",
        "discard": "was discarded",
        "reread": "replaced a read or came out of order",
    }
    key = ", ".join(f"{name} {shown(value)}" for name, value in cause.key)
    head = " ".join(filter(None, (read, happened.get(cause.kind))))
    head += (" " if cause.kind == "update" else ", ") + key if key else ""
    return ": ".join(filter(None, (head, ", ".join(change_of(*one) for one in cause.changes))))


def lines_of(causes: Causes, clock: Clock) -> list[str]:
    """Several causes get a heading that says they were not told apart."""
    texts = [described(one, clock) for one in causes]
    return texts if len(texts) == 1 else ["not split among these:", *texts]
