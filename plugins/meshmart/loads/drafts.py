"""ODS as a read would leave it, for the audits that judge the read."""

from datetime import datetime

from meshmart.checks.draft import Draft
from meshmart.core.statements import FALSE, Sql, matching, sql
from meshmart.loads.ods import last_good_rows, stored_shape
from meshmart.project.steps import table_behind
from meshmart.runtime.run import Session
from meshmart.state.inventory import VIEWED_KINDS
from meshmart.state.ledger import LIVE, TableState

_CURRENT_THEN = """
    SELECT {columns:o} FROM {table} AS o WHERE o._op = 'upsert' AND o._stamp <= {stamp} AND NOT EXISTS (
        SELECT 1 FROM {table} AS n
        WHERE {same} AND n._stamp > o._stamp AND n._stamp <= {stamp} AND n._op IN ('upsert', 'delete'))"""


def draft_of_changes(session: Session, state: TableState, name: str, added: Sql, removed: Sql = FALSE) -> Draft:
    """Of a table of changes, or of its view. `removed` is a condition on the stored rows."""
    table, warehouse, stage = session.table, session.warehouse, session.stage
    columns = stored_shape(state.kind, state.key, state.columns).columns
    if name == table:
        kept = sql("SELECT * FROM {table} WHERE NOT {removed}", table=table, removed=removed)
        return Draft(columns, kept if state.last_batch else None, added)
    key = {c: columns[c] for c in state.key}
    stage.create("stage_drafted", sql("SELECT {names} FROM ({added}) AS a", names=columns, added=added))
    current = last_good_rows("stage_drafted", state.model_copy(update={"last_stamp": None}))
    if not state.last_batch:
        return Draft(state.columns, None, current)
    lost = sql("SELECT {key} FROM {table} WHERE {removed}", key=key, table=table, removed=removed)
    warehouse.pull("stage_drafted_keys", lost, key)
    stage.create("stage_drafted_keys", sql("FROM stage_drafted_keys UNION SELECT {key} FROM stage_drafted", key=key))
    warehouse.share("stage_drafted_keys", key)
    history = "SELECT {names:t} FROM stage_drafted_keys AS k JOIN {table} AS t ON {on} WHERE NOT {removed}"
    query = sql(history, names=columns, table=table, on=matching(key, "t", "k"), removed=removed)
    warehouse.pull("stage_drafted_history", query, columns)
    stage.insert("stage_drafted", sql("FROM stage_drafted_history"))
    kept = last_good_rows(table, state)
    return Draft(state.columns, kept, current, sql("FROM stage_drafted_keys"), key)


def draft_of_same_day(session: Session, name: str, stamp: datetime, origin: str) -> Draft | None:
    """Another table has landed all its days by the time that this one lands its first. Those after it are left out."""
    table, ledger = table_behind(name), session.ledger
    last = ledger.last_read(session.table)
    day = last.origin if last and last.stamp and last.stamp > stamp else origin
    same_day = ledger.last_read(table, sql("origin = {day:value}", day=day)) if day != LIVE else None
    state = ledger.state(table)
    if not same_day or not same_day.stamp or same_day == ledger.last_read(table) or state.kind == "full":
        return None
    if name != table:
        same = matching(state.key, "n", "o")
        return Draft(
            state.columns, sql(_CURRENT_THEN, columns=state.columns, table=table, stamp=same_day.stamp, same=same)
        )
    until = (
        sql("_stamp <= {stamp}", stamp=same_day.stamp)
        if state.kind in VIEWED_KINDS
        else sql("dt <= {day}", day=session.clock.day_of(same_day.stamp))
    )
    columns = stored_shape(state.kind, state.key, state.columns).columns
    return Draft(columns, sql("SELECT * FROM {table} WHERE {until}", table=table, until=until))
