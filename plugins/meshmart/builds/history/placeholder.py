"""The rows of a master that facts point to while their own key has never been seen, and when they have none."""

import re
from collections.abc import Sequence
from datetime import datetime

from meshmart.core.business_time import DAY
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, sql
from meshmart.project.tables import SURE_SPAN

PLACEHOLDER_KEY = -1
NONE_KEY = -2
_LONG_AGO = datetime(1900, 1, 1)


def is_version(surrogate_key: str) -> Sql:
    return sql("{c} >= 0", c=surrogate_key)


def placeholder_row(columns: Columns, key: Sequence[str], surrogate_key: str) -> dict[str, object]:
    return _stand_in(columns, key, "(unknown)", PLACEHOLDER_KEY, _LONG_AGO) | {surrogate_key: PLACEHOLDER_KEY}


def none_row(columns: Columns, key: Sequence[str], surrogate_key: str) -> dict[str, object]:
    return _stand_in(columns, key, "(none)", NONE_KEY, _LONG_AGO + DAY) | {surrogate_key: NONE_KEY}


def _stand_in(columns: Columns, key: Sequence[str], text: str, number: int, at: datetime) -> dict[str, object]:
    """Text and ids are filled, amounts are NULL. It is valid for no time, so that neither zipper query shows it."""
    row: dict[str, object] = {}
    for name, column in columns.items():
        is_id = name in key or re.search(r"(^|_)(id|key|no|code)$", name)
        stand_ins = {"date": at.date(), "timestamp": at, "boolean": False}
        row[name] = text if column.kind == "text" else stand_ins.get(column.kind, number) if is_id else None
    validity = {"valid_from": at, "valid_to": at, "start_date": at.date(), "end_date": at.date() - DAY}
    return row | validity | dict.fromkeys(SURE_SPAN, at)
