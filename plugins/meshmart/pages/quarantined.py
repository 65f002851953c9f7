"""Searches and sorts quarantined rows, which are masked by then."""

import re
from collections.abc import Sequence
from decimal import Decimal

from meshmart.pages.records import BadRow


def columns_of(rows: Sequence[BadRow]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.values))


def matching(rows: Sequence[BadRow], search: str) -> list[BadRow]:
    """Those that have each word, in a value or a reason."""
    words = search.casefold().split()
    texts = (" ".join([row.reasons, *filter(None, row.values.values())]).casefold() for row in rows)
    return [row for row, text in zip(rows, texts, strict=True) if all(word in text for word in words)]


def sorted_by(rows: Sequence[BadRow], column: str, is_descending: bool) -> list[BadRow]:
    """Numbers go by their value, and come before text. NULL is always last."""

    def place(row: BadRow) -> tuple[bool, Decimal, str]:
        text = (row.values[column] or "").strip()
        return (
            (False, Decimal(text), "") if re.fullmatch(r"-?\d+(\.\d+)?", text) else (True, Decimal(), text.casefold())
        )

    given = sorted((row for row in rows if row.values.get(column) is not None), key=place, reverse=is_descending)
    return [*given, *(row for row in rows if row.values.get(column) is None)]
