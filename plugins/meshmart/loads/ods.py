"""How ODS tables are stored, and how their latest rows are found."""

from collections.abc import Sequence
from dataclasses import replace

from meshmart.core.column_types import Columns
from meshmart.core.statements import FALSE, TRUE, Sql, Staged, matching, sql
from meshmart.engines import Shape, Warehouse
from meshmart.loads.kind import load_kind
from meshmart.project.steps import CURRENT, Step
from meshmart.project.tables import SourceTable, keeps_changes
from meshmart.state.tables import ChangesState, TableState


def ods_shape(step: Step, columns: Columns) -> Shape:
    table = step.declaration
    assert isinstance(table, SourceTable)
    shape = load_kind(step.kind).shape(table.key, columns, getattr(table, "cursor", None))
    if keeps_changes(step.kind) and table.leading_key and table.leading_key != table.key[0]:
        # Ranges are of this column, and a key that starts with the origin does not find them.
        return replace(shape, indexes=list(dict.fromkeys([*map(tuple, shape.indexes), (table.leading_key,)])))
    return shape


def stored_shape(state: TableState, cursor: str | None = None) -> Shape:
    return load_kind(state.kind).shape(state.key, state.columns, cursor)


def last_good_rows(
    table: str, state: TableState, *, keys: Staged | None = None, by: Sequence[str] = (), after_batch: int = 0
) -> Sql:
    """The latest readable row of each key that is not deleted, or of those whose key or `by` is in a shared table."""
    last_stamp = state.as_type(ChangesState).last_stamp
    return sql(
        """SELECT {columns:o} FROM {table} AS o {join}
           WHERE o._op = 'upsert' AND {is_new} AND ({is_last} OR NOT EXISTS (
               SELECT 1 FROM {table} AS n WHERE {same} AND n._stamp > o._stamp AND n._op IN ('upsert', 'delete')))""",
        columns=state.columns,
        table=table,
        join=sql("JOIN {keys} AS k ON {on}", keys=keys, on=matching(by or state.key, "o", "k")) if keys else sql(""),
        is_new=sql("o._batch > {after}", after=after_batch) if after_batch else TRUE,
        # Spares the look for later rows where there can be none, which is where most work is.
        is_last=sql("o._stamp >= {last}", last=last_stamp) if last_stamp else FALSE,
        same=matching(state.key, "n", "o"),
    )


def view_statement(table: str, state: TableState) -> Sql:
    rows = last_good_rows(table, state.model_copy(update={"last_stamp": None}))
    return sql("CREATE OR REPLACE VIEW {view} AS {rows}", view=table + CURRENT, rows=rows)


def create_view(warehouse: Warehouse, table: str, state: TableState) -> None:
    if keeps_changes(state.kind):
        warehouse.execute(view_statement(table, state))
