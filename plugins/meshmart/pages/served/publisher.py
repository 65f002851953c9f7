"""Puts a served table's rows in the storage, after a step that succeeded."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal

from meshmart.core.business_time import now
from meshmart.core.column_types import ColumnType
from meshmart.core.errors import MeshmartError
from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import among, sql
from meshmart.engines import Warehouse
from meshmart.pages.served.copies import KEPT_AFTER_REPLACEMENT, Copy, ServedTable
from meshmart.project.privacy import MASK, relations
from meshmart.state.ledger import Ledger
from meshmart.state.status import table_statuses
from meshmart.state.tables import TableState
from meshmart.state.target import Target


def publish_copy(target: Target, table: str) -> None:
    """Rows that have not changed keep their copy, which only gets younger."""
    served = ServedTable(target.project, table)
    try:
        # Taken before the rows are read, so that older rows cannot overtake newer ones.
        with target.engine.lock(served.lock_name):
            with target.reading() as warehouse:
                current = _copy_of(target, warehouse, table, served)
            if current:
                older = [copy for copy in served.copies() if copy.id != current.id]
                for copy in older:
                    copy.replaced_at = copy.replaced_at or now()
                oldest = now() - KEPT_AFTER_REPLACEMENT
                served.keep_only([current, *(copy for copy in older if copy.replaced_at and copy.replaced_at > oldest)])
    except OSError as error:
        raise MeshmartError(f"{table} is loaded, but its served copy was not written: {error}") from None


def _copy_of(target: Target, warehouse: Warehouse, table: str, served: ServedTable) -> Copy | None:
    ledger = Ledger(warehouse)
    state = ledger.state(table, TableState)
    hidden = set(filter(relations(target.project)[table].hides, state.columns))
    as_of = next(one.fresh_as_of for one in table_statuses(target.project, warehouse) if one.table == table)
    # A table exists before its first read, and serving it empty would say that the shop has nothing.
    if not state.columns or not (as_of or state.last_batch):
        return None
    # The time tells this warehouse from one that was loaded afresh under the same name.
    written_at = [batch.written_at for batch in ledger.batches(among("batch_id", [state.last_batch]))]
    copy_id = fingerprint(
        target.connections.warehouse_name, state.last_batch, written_at, state.columns, sorted(hidden)
    )
    known = next((copy for copy in served.copies() if copy.id == copy_id and served.has(copy)), None)
    count = known.rows if known else served.write(copy_id, _rows(warehouse, table, state, hidden))
    return Copy(id=copy_id, rows=count, as_of=as_of)


def _rows(warehouse: Warehouse, table: str, state: TableState, hidden: set[str]) -> Iterator[dict[str, object]]:
    order = state.key or list(state.columns)
    query = sql("SELECT {names} FROM {table} ORDER BY {order}", names=state.columns, table=table, order=order)
    for row in warehouse.query(query)[1]:
        yield {
            name: MASK if name in hidden and value is not None else _for_json(value, column)
            for (name, column), value in zip(state.columns.items(), row, strict=True)
        }


def _for_json(value: object, column: ColumnType) -> object:
    """The same from every engine. A decimal is text, because clients read JSON's numbers as floats."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC)
    return bool(value) if column.kind == "boolean" and value is not None else value
