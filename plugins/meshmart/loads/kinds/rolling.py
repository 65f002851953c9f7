"""Exports that hold only the last few days. A row that leaves the window stays. One that goes within it is void."""

from datetime import date, timedelta

from meshmart.checks.gate import Gate
from meshmart.checks.verdict import guard
from meshmart.core.statements import Sql, Staged, sql
from meshmart.project.steps import CURRENT
from meshmart.project.tables import ChangingTable, FactTable
from meshmart.state.session import Session

_FEW_ROWS = 10


def covered(session: Session, rows: Sql) -> Sql | None:
    """The stored rows that a rolling export would hold if they were still there. A stray old row does not widen it."""
    table = session.step.declaration
    assert isinstance(table, ChangingTable)
    if not (window := table.window):
        return None
    last = session.stage.value(sql("SELECT MAX({c}) FROM ({rows})", c=window.column, rows=rows))
    if last is None:
        return None
    is_day = type(last) is date
    last_day = last if is_day else session.clock.day_of(last)
    day = last_day - timedelta(min(window.days, last_day.toordinal()) - 1)
    since = day if is_day else session.clock.start_of(day)
    query = "SELECT MIN({c}) FROM ({rows}) WHERE {c} >= {since}"
    first = session.stage.value(sql(query, c=window.column, rows=rows, since=since))
    return sql("{c} >= {first}", c=window.column, first=first)


def ask_if_rolling(session: Session, gate: Gate, before: Staged, gone: Staged, rows: Sql) -> None:
    """Stops a whole export that has lost just its oldest rows, unless a declaration says what that means."""
    table, stage = session.step.declaration, session.stage
    if "exports" in table.model_fields_set or _is_purged(session):
        return
    dated = [name for name, type in gate.columns.items() if type.is_time]
    numbered = [name for name in table.key[:1] if gate.columns[name].is_number and gone.count > _FEW_ROWS]
    for name in dated or numbered:
        query = """SELECT (SELECT MAX({c}) FROM {before} SEMI JOIN {gone} USING ({key})) < MIN({c})
                          AND MAX({c}) > (SELECT MAX({c}) FROM {before}) FROM ({rows})"""
        if stage.value(sql(query, c=name, before=before, gone=gone, key=table.key, rows=rows)):
            rolling = f"`exports: window` and `window: {{column: {name}, days: N}}`" if dated else "`exports: changes`"
            problem = (
                f"the {gone.count:,} rows that are missing from this export are its oldest by {name}. If each export "
                f"holds only the last N days, declare {rolling} in {session.step.file}. If each holds the whole table, "
                "declare `exports: whole`"
            )
            guard(session, gate, "the export is not a rolling one", problem, "If they were deleted this once")
            return


def _is_purged(session: Session) -> bool:
    return any(
        isinstance(step.declaration, FactTable) and step.declaration.void_days is not None
        for step in session.project.steps.values()
        if step.select and session.table + CURRENT in step.select.inputs
    )
