"""Creates an ODS table, and reshapes it when its columns change."""

from collections.abc import Mapping

from meshmart.core.business_time import Clock
from meshmart.core.column_types import TEXT, TIMESTAMP, ColumnType
from meshmart.core.errors import SourceError
from meshmart.core.statements import Sql, no_rows, sql
from meshmart.loads.drift import Plan
from meshmart.loads.ods import create_view, ods_shape
from meshmart.loads.values import parsed
from meshmart.project.steps import Step
from meshmart.project.tables import keeps_changes
from meshmart.state.identity import refuse_foreign
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session
from meshmart.state.tables import LoadState, Reshaping, state_type


def fit_table(session: Session, state: LoadState, plan: Plan) -> LoadState:
    """Creates or reshapes the ODS table for a read, and returns its state. Running it again after a crash is safe."""
    step, zone = session.step, session.clock.zone
    key = list(step.declaration.key)
    if (state.kind, state.key, state.columns, state.timezone) != (step.kind, key, plan.columns, zone):
        refuse_foreign(session, state)
        changed = {"kind": step.kind, "key": key, "columns": plan.columns, "landed": plan.landed, "timezone": zone}
        has_view = state.has_view or keeps_changes(state.kind) or keeps_changes(step.kind)
        fitted = state.as_type(state_type(step.kind)).as_type(LoadState)
        fitted = fitted.model_copy(update=changed | {"has_view": has_view, "is_view_stale": True, "commented": ""})
        _reshape(session, state, fitted, plan)
        state = fitted
    elif step.table not in session.warehouse.tables():
        raise SourceError(
            f"{step.table} is missing from the warehouse. Its history can only come from: meshmart restore"
        )
    if state.is_view_stale:
        create_view(session.warehouse, step.table, state)
        state.is_view_stale = False
        with session.warehouse.transaction():
            session.ledger.save_state(step.table, state)
    return state


def _reshape(session: Session, state: LoadState, fitted: LoadState, plan: Plan) -> None:
    shape, ledger = ods_shape(session.step, plan.columns), session.ledger
    if not state.last_batch:
        session.swap_in(shape, no_rows(shape.columns), fitted)
        return
    rows, reshaping = _converted(session, state, plan), Reshaping(before=ledger.described(session.table), after=fitted)
    with session.warehouse.transaction():
        ledger.save_state(session.table, state.model_copy(update={"reshaping": reshaping}))
    session.replace_table(shape, rows)


def stored_names(step: Step, state: LoadState, sources: Mapping[str, str]) -> dict[str, str | None]:
    """Takes the source's name for each column, and gives the stored one. The kind and the key must be as stored."""
    former = {earlier.source: name for name, earlier in state.landed.items()}
    was = {name: name if name in state.columns else former.get(source) for name, source in sources.items()}
    if step.kind != state.kind or [was[name] for name in step.declaration.key] != state.key:
        raise step.mistake(
            f"{step.table} holds history as kind {state.kind} with key ({', '.join(state.key)}). Neither can change. "
            f"Put them back, or rename this file and add `source: {step.source_table}` to start a new table."
        )
    return was


def _converted(session: Session, state: LoadState, plan: Plan) -> Sql:
    """The stored rows in the new columns. ODS is the only copy of history, so a change that loses any is refused."""
    step, warehouse = session.step, session.warehouse
    sources = {name: plan.landed[name].source if name in plan.landed else "" for name in plan.columns}
    was = stored_names(step, state, sources)
    if state.timezone != session.clock.zone and any(read.origin != LIVE for read in session.ledger.reads(step.table)):
        raise step.mistake(
            f"{step.table} holds days that closed in {state.timezone}. Put that time zone back in meshmart.yaml."
        )
    names = warehouse.column_names(step.table)
    audit = ods_shape(step, {}).columns
    kept = {name: name if name in names else old for name, old in was.items() if old} | {name: name for name in audit}
    stored = {name: state.columns[old] for name, old in was.items() if old} | audit
    old_rows = warehouse.pull(sql("SELECT {kept} FROM {table}", kept=kept.values(), table=step.table), stored)
    values = []
    for name, column in (plan.columns | audit).items():
        value = sql("{c}", c=name) if name in stored else sql("CAST(NULL AS {type})", type=column)
        if name in stored and stored[name] != column:
            value = _retyped(value, stored[name], column, session.clock)
            lost = "SELECT 1 FROM {old} WHERE {c} IS NOT NULL AND ({value} IS NULL OR {too_long})"
            limit = column.size if column.kind == "text" else None
            too_long = sql("length(CAST({value} AS VARCHAR)) > {limit}", value=value, limit=limit)
            if rows := session.stage.count(sql(lost, old=old_rows, c=name, value=value, too_long=too_long)):
                raise step.mistake(
                    f"columns.{name}: {rows:,} stored values do not fit {column}. Keep {stored[name]}, or widen it."
                )
        values.append(sql("{value} AS {c}", value=value, c=name))
    return sql("SELECT {values} FROM {old}", values=values, old=old_rows)


def _retyped(value: Sql, before: ColumnType, after: ColumnType, clock: Clock) -> Sql:
    text = sql("CAST({value} AS {text})", value=clock.local(value) if before == TIMESTAMP else value, text=TEXT)
    if before.kind == "text" and after.is_number:
        # 007 and 7 are two ids.
        text = sql("CASE WHEN NOT regexp_matches({text}, '^0\\d') THEN {text} END", text=text)
    return parsed(text, after, clock)
