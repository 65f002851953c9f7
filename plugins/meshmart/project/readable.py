"""The columns that users' SQL can read in a table or view."""

from collections.abc import Iterable, Mapping

from meshmart.core.column_types import DATE, INTEGER, TIMESTAMP, Columns, ColumnType
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import SURE_SPAN, keeps_changes

CHANGE_COLUMNS = {"_stamp": TIMESTAMP, "_op": ColumnType("text", 16), "_changed_at": TIMESTAMP, "_batch": INTEGER}


def audit_columns(kind: str) -> Columns:
    """Those that an ODS table of this kind has after the source's."""
    if keeps_changes(kind):
        return CHANGE_COLUMNS
    return {"dt": DATE, "_batch": INTEGER} if kind == "snapshot" else {"_batch": INTEGER}


def readable(names: Iterable[str], steps: Mapping[str, Step], known: Mapping[str, Columns]) -> dict[str, Columns]:
    """`known` has the columns of tables without audit columns. A table that it lacks is left out."""
    found = {}
    for name in names:
        step = steps.get(name) or steps[table_behind(name)]
        if step.table in known:
            columns = {column: type for column, type in known[step.table].items() if column not in SURE_SPAN}
            found[name] = columns | audit_columns(step.kind) if step.layer == "ods" and name == step.table else columns
    return found
