"""The one row of a master that facts point to while their own key has never been seen."""

import re
from collections.abc import Sequence
from datetime import date, datetime

from meshmart.core.column_types import Columns
from meshmart.project.tables import SURE_SPAN

PLACEHOLDER_KEY = -1
UNKNOWN = "(unknown)"
_LONG_AGO = datetime(1900, 1, 1)


def placeholder_row(columns: Columns, key: Sequence[str], surrogate_key: str) -> dict[str, object]:
    """Text and ids are filled, amounts are NULL. It is valid for no time, so that neither zipper query shows it."""
    row: dict[str, object] = {}
    for name, column in columns.items():
        is_id = name in key or re.search(r"(^|_)(id|key|no|code)$", name)
        stand_ins = {"date": _LONG_AGO.date(), "timestamp": _LONG_AGO, "boolean": False}
        row[name] = UNKNOWN if column.kind == "text" else stand_ins.get(column.kind, PLACEHOLDER_KEY) if is_id else None
    validity = {
        "valid_from": _LONG_AGO,
        "valid_to": _LONG_AGO,
        "start_date": _LONG_AGO.date(),
        "end_date": date(1899, 12, 31),
    }
    return row | validity | dict.fromkeys(SURE_SPAN, _LONG_AGO) | {surrogate_key: PLACEHOLDER_KEY}
