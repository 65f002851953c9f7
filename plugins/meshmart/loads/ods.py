"""How ODS tables are stored, and how their latest rows are found."""

from collections.abc import Sequence

from meshmart.core.column_types import Columns
from meshmart.core.statements import FALSE, TRUE, Sql, matching, sql
from meshmart.engines import Shape, Warehouse
from meshmart.project.readable import audit_columns
from meshmart.project.steps import CURRENT, Step
from meshmart.state.inventory import VIEWED_KINDS
from meshmart.state.ledger import TableState

LOAD_KINDS = ("full", "snapshot", "incremental", "zipper")


def stored_shape(kind: str, key: Sequence[str], columns: Columns, cursor: str | None = None) -> Shape:
    columns = columns | audit_columns(kind)
    if kind in ("incremental", "zipper"):
        by_cursor = [[cursor]] if cursor and cursor != key[0] else []
        return Shape(columns, [*key, "_stamp"], [["_batch"], *by_cursor], is_log=True)
    if kind == "snapshot":
        return Shape(columns, ["dt", *key] if key else [], [] if key else [["dt"]], "dt")
    return Shape(columns, key)


def ods_shape(step: Step, columns: Columns) -> Shape:
    return stored_shape(step.kind, step.declaration.key, columns, getattr(step.declaration, "cursor", None))


def last_good_rows(table: str, state: TableState, *, keys: str | None = None, after_batch: int = 0) -> Sql:
    """The latest readable row of each key that is not deleted, or of the keys in a shared stage table."""
    return sql(
        """SELECT {columns:o} FROM {table} AS o {join}
           WHERE o._op = 'upsert' AND {is_new} AND ({is_last} OR NOT EXISTS (
               SELECT 1 FROM {table} AS n WHERE {same} AND n._stamp > o._stamp AND n._op IN ('upsert', 'delete')))""",
        columns=state.columns,
        table=table,
        join=sql("JOIN {keys} AS k ON {on}", keys=keys, on=matching(state.key, "o", "k")) if keys else sql(""),
        is_new=sql("o._batch > {after}", after=after_batch) if after_batch else TRUE,
        # Spares the look for later rows where there can be none, which is where most work is.
        is_last=sql("o._stamp >= {last}", last=state.last_stamp) if state.last_stamp else FALSE,
        same=matching(state.key, "n", "o"),
    )


def create_view(warehouse: Warehouse, table: str, state: TableState) -> None:
    if state.kind in VIEWED_KINDS:
        rows = last_good_rows(table, state.model_copy(update={"last_stamp": None}))
        warehouse.execute(sql("CREATE OR REPLACE VIEW {view} AS {rows}", view=table + CURRENT, rows=rows))
