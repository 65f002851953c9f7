"""ODS as a read would leave it, for the audits that judge the read."""

from datetime import datetime

from meshmart.checks.draft import Draft
from meshmart.core.statements import FALSE, Sql, matching, sql
from meshmart.loads.kind import load_kind
from meshmart.loads.ods import last_good_rows, stored_shape
from meshmart.project.steps import table_behind
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session
from meshmart.state.tables import TableState

_CURRENT_THEN = """
    SELECT {columns:o} FROM {table} AS o WHERE o._op = 'upsert' AND o._stamp <= {stamp} AND NOT EXISTS (
        SELECT 1 FROM {table} AS n
        WHERE {same} AND n._stamp > o._stamp AND n._stamp <= {stamp} AND n._op IN ('upsert', 'delete'))"""


def draft_of_changes(session: Session, state: TableState, name: str, added: Sql, removed: Sql = FALSE) -> Draft:
    """Of a table of changes, or of its view. `removed` is a condition on the stored rows."""
    table, warehouse, stage = session.table, session.warehouse, session.stage
    columns = stored_shape(state).columns
    if name == table:
        kept = sql("SELECT * FROM {table} WHERE NOT {removed}", table=table, removed=removed)
        return Draft(columns, kept if state.last_batch else None, added)
    key = {c: columns[c] for c in state.key}
    drafted = stage.create(sql("SELECT {names} FROM ({added}) AS a", names=columns, added=added))
    current = last_good_rows(drafted.name, state.model_copy(update={"last_stamp": None}))
    if not state.last_batch:
        return Draft(state.columns, None, current)
    lost = warehouse.pull(sql("SELECT {key} FROM {table} WHERE {removed}", key=key, table=table, removed=removed), key)
    keys = stage.create(sql("FROM {lost} UNION SELECT {key} FROM {drafted}", lost=lost, key=key, drafted=drafted))
    history = sql(
        "SELECT {names:t} FROM {keys} AS k JOIN {table} AS t ON {on} WHERE NOT {removed}",
        names=columns,
        keys=warehouse.share(keys, key),
        table=table,
        on=matching(key, "t", "k"),
        removed=removed,
    )
    stage.insert(drafted, warehouse.pull(history, columns).rows)
    return Draft(state.columns, last_good_rows(table, state), current, keys.rows, key)


def draft_of_same_day(session: Session, name: str, stamp: datetime, origin: str) -> Draft | None:
    """Another table has landed all its days by the time that this one lands its first. Those after it are left out."""
    table, ledger = table_behind(name), session.ledger
    last = ledger.last_read(session.table)
    day = last.origin if last and last.stamp and last.stamp > stamp else origin
    same_day = ledger.last_read(table, sql("origin = {day:value}", day=day)) if day != LIVE else None
    state = ledger.state(table, TableState)
    if not same_day or not same_day.stamp or same_day == ledger.last_read(table):
        return None
    if not (kind := load_kind(state.kind)).keeps_history:
        return None
    if name != table:
        same = matching(state.key, "n", "o")
        return Draft(
            state.columns, sql(_CURRENT_THEN, columns=state.columns, table=table, stamp=same_day.stamp, same=same)
        )
    until = kind.stored_until(same_day.stamp, session.clock)
    columns = stored_shape(state).columns
    return Draft(columns, sql("SELECT * FROM {table} WHERE {until}", table=table, until=until))
