"""Keeps a bad row in the quarantine when the shop purges it, since that is then the only account of it."""

from meshmart.checks.quarantine import key_text, key_values
from meshmart.core.column_types import TEXT, TIMESTAMP
from meshmart.core.statements import Sql, Staged, all_of, any_of, each, sql
from meshmart.loads.reads import Read
from meshmart.project.readable import readable
from meshmart.project.steps import CURRENT, Step
from meshmart.project.tables import FactTable
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session
from meshmart.state.tables import stored_columns

_HELD = """
    SELECT q.row_key, q.row_data, CASE WHEN b.stamp > (
               SELECT MIN(stamp) FROM meta_batch WHERE table_name = {table:value} AND status = 'accepted'
           ) THEN b.stamp END
    FROM meta_quarantine AS q LEFT JOIN meta_batch AS b ON b.batch_id = q.batch_id
    WHERE q.table_name = {table:value} AND q.scope = {live:value} AND q.row_key IS NOT NULL AND NOT q.is_blocked"""


def unless_purged(session: Session, read: Read, seen: Staged, covered: Sql) -> Sql:
    """Takes the held rows that a read would release, and leaves out those that it finds deleted past `void_days`."""
    facts = [
        (step, step.declaration)
        for step in session.project.steps.values()
        if isinstance(step.declaration, FactTable) and step.declaration.void_days is not None
        if step.select and session.table + CURRENT in step.select.inputs
    ]
    if not facts or read.origin != LIVE:
        return covered
    held = sql(_HELD, table=session.table, live=LIVE)
    kept = session.warehouse.pull(held, {"row_key": TEXT, "row_data": TEXT, "_came_at": TIMESTAMP})
    if not kept.count:
        return covered
    key = {name: read.plan.columns[name] for name in session.step.declaration.key}
    is_late = any_of(
        sql(
            "COALESCE({day} < {today} - {days}, true)",
            day=_day_of_row(session, step, fact),
            today=session.clock.day_of(read.stamp),
            days=fact.void_days,
        )
        for step, fact in facts
    )
    purged = sql(
        """SELECT row_key AS purged FROM (SELECT row_key, {values} FROM {kept} WHERE {is_late})
           ANTI JOIN (SELECT {text} AS row_key FROM {seen}) USING (row_key) WHERE {is_key}""",
        kept=kept,
        seen=seen,
        values=key_values(key),
        is_late=is_late,
        text=key_text(list(key)),
        is_key=all_of(each("{c} IS NOT NULL", key)),
    )
    query = "{covered} AND (row_key IS NULL OR row_key NOT IN (SELECT purged FROM {purged}))"
    return sql(query, covered=covered, purged=session.stage.create(purged))


def _day_of_row(session: Session, step: Step, fact: FactTable) -> Sql:
    """Its own date or, where that is unreadable or in another table, the day that it came. NULL in a first read."""
    came_on, known = sql("CAST({at} AS DATE)", at=session.clock.local(sql("_came_at"))), session.ledger.states()
    if not step.select or any(table not in stored_columns(known) for table in step.upstream):
        return came_on
    visible = readable(step.select.inputs, session.project.steps, stored_columns(known))
    origin = step.select.origins(visible).get(fact.event_time)
    if not origin or origin.table != session.table + CURRENT:
        return came_on
    return sql(
        "COALESCE(TRY_CAST(left(json_extract_string(row_data, {path:value}), 10) AS DATE), {came_on})",
        path=f'$."{origin.column}"',
        came_on=came_on,
    )
