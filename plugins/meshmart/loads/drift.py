"""Matches a source's columns with the declared and the stored ones, and reshapes the ODS table when they change."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from meshmart.core.business_time import Clock
from meshmart.core.column_types import DATE, TEXT, TIMESTAMP, Columns, ColumnType, sized_key
from meshmart.core.errors import SourceError
from meshmart.core.statements import Sql, no_rows, sql
from meshmart.loads.ods import create_view, ods_shape
from meshmart.loads.values import is_held_by, parsed
from meshmart.project.privacy import has_secrets
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable, Table, reserved_columns
from meshmart.runtime.run import Session
from meshmart.sources.base import Layout
from meshmart.state.identity import check_source, claimed_state, refuse_foreign
from meshmart.state.inventory import VIEWED_KINDS
from meshmart.state.ledger import LIVE, Landed, Reshaping, TableState

_CAPACITY = {"tinyint": 3, "smallint": 5, "mediumint": 7, "int": 10, "integer": 10, "bigint": 19}
_CAPACITY |= {"tinytext": 255, "text": 65_535, "mediumtext": 2**24, "longtext": 2**32, "float": 7, "double": 17}
_FAMILIES = (("char|text|enum|set|json", "text"), ("int|dec|num|float|double|real", "number"), ("date|stamp", "time"))


@dataclass(frozen=True)
class Plan:
    """The columns of one read."""

    columns: Columns
    landed: dict[str, Landed]
    present: tuple[str, ...]
    """The others land as NULL."""
    held: frozenset[str] = frozenset()
    """Numbers that need no look at how they are spelled."""

    @property
    def sources(self) -> Columns:
        return {self.landed[name].source: self.columns[name] for name in self.present}


def declared_sources(table: Table) -> dict[str, str]:
    return {name: column.source or name for name, column in table.columns.items()}


def plan_columns(
    step: Step,
    state: TableState,
    layout: Layout,
    stamp: datetime,
    *,
    seen_in: Callable[[str], ColumnType] | None = None,
    accept: bool = False,
) -> Plan:
    """`seen_in` looks at a file's values, where its header does not tell a date from a timestamp."""
    table = step.declaration
    assert isinstance(table, SourceTable)
    offered = {column.name: column for column in layout.columns}
    sources, columns = declared_sources(table), table.types
    for name, source in sources.items():
        if source not in offered:
            raise SourceError(
                f"{step.source_table} has no column {source}, which {step.file} declares. ",
                layout.hint(source, may_quote=not has_secrets(step)),
                " If it is gone for good, move it from `columns` to `omit`.",
            )
        if columns[name].kind == "date or timestamp":
            if state.last_batch and name in state.columns:
                seen = state.columns[name]
            else:
                seen = seen_in(source) if seen_in else offered[source].type
            columns[name] = DATE if seen == DATE else TIMESTAMP
    for name, earlier in state.landed.items():
        if name not in sources and earlier.source not in sources.values():
            sources[name], columns[name] = earlier.source, state.columns[name]
    for source, column in offered.items():
        if source not in sources.values() and source not in table.omit:
            name = (f"source_{source}" if source in sources or source in reserved_columns(table.kind) else source)[
                :64
            ].strip()
            sources[name], columns[name] = source, column.type
    landed, present = {}, []
    for name, source in sources.items():
        landed[name] = earlier = state.landed.get(name) or Landed(source=source)
        if name in table.omit or source in table.omit:
            continue
        if source in offered:
            if not accept and _is_narrowed(earlier.native, offered[source].native):
                raise SourceError(
                    f"The type of {step.source_table}.{source} was narrowed from {earlier.native} to "
                    f"{offered[source].native}, which may have cut its values. Nothing was landed. "
                    f"If that is right, accept it with `meshmart run --accept {step.table}` or in the trigger form."
                )
            first_seen = min(stamp, earlier.first_seen or stamp)
            landed[name] = Landed(source=source, native=offered[source].native, first_seen=first_seen)
            present.append(name)
        elif earlier.first_seen and earlier.first_seen < stamp:
            raise SourceError(
                f"{step.source_table} no longer has the column {source}. Nothing was landed. "
                f"If it is gone for good, list it under `omit` in {step.file}."
            )
    held = frozenset(name for name in present if is_held_by(columns[name], offered[sources[name]]))
    return Plan(sized_key(columns, table.key), landed, tuple(present), held)


def _is_narrowed(before: str, after: str) -> bool:
    if not before or not after or before == after:
        return False
    (old_family, *old), (new_family, *new) = _capacity(before), _capacity(after)
    if old_family != new_family:
        return new_family != "text"
    return any(now < was for was, now in zip(old, new, strict=True))


def _capacity(native: str) -> tuple[str, int, int]:
    """A type's family, and how much it holds before and after the decimal point."""
    name = re.split(r"[ (]", native)[0]
    family = next((family for pattern, family in _FAMILIES if re.search(pattern, name)), name)
    size = re.match(r"\w+\((\d+)(?:, ?(\d+))?\)", native)
    if family == "time":
        return family, name != "date", int(size[1]) if size else 0
    if size and "int" not in name:
        return family, int(size[1]) - int(size[2] or 0), int(size[2] or 0)
    whole = _CAPACITY.get(name, 0 if name in ("enum", "set") else 2**32)
    return family, whole, whole if name in ("float", "double") else 0


def fit_table(session: Session, plan: Plan) -> TableState:
    """Creates or reshapes the ODS table for a read, and returns its state. Running it again after a crash is safe."""
    check_source(session)
    step, state, zone = session.step, claimed_state(session), session.clock.zone
    key = list(step.declaration.key)
    if (state.kind, state.key, state.columns, state.timezone) != (step.kind, key, plan.columns, zone):
        refuse_foreign(session, state)
        changed = {"kind": step.kind, "key": key, "columns": plan.columns, "landed": plan.landed, "timezone": zone}
        has_view = state.has_view or state.kind in VIEWED_KINDS or step.kind in VIEWED_KINDS
        fitted = state.model_copy(update=changed | {"has_view": has_view, "is_view_stale": True})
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


def _reshape(session: Session, state: TableState, fitted: TableState, plan: Plan) -> None:
    shape, ledger = ods_shape(session.step, plan.columns), session.ledger
    if not state.last_batch:
        session.swap_in(shape, no_rows(shape.columns), fitted)
        return
    rows, reshaping = _converted(session, state, plan), Reshaping(before=ledger.described(session.table), after=fitted)
    with session.warehouse.transaction():
        ledger.save_state(session.table, state.model_copy(update={"reshaping": reshaping}))
    session.warehouse.replace_table(session.table, shape, rows)


def _converted(session: Session, state: TableState, plan: Plan) -> Sql:
    """The stored rows in the new columns. ODS is the only copy of history, so a change that loses any is refused."""
    step, warehouse = session.step, session.warehouse
    former = {earlier.source: name for name, earlier in state.landed.items()}
    was = {name: name if name in state.columns else former.get(plan.landed[name].source) for name in plan.columns}
    if step.kind != state.kind or [was[name] for name in step.declaration.key] != state.key:
        raise step.mistake(
            f"{step.table} holds history as kind {state.kind} with key ({', '.join(state.key)}). Neither can change. "
            f"Put them back, or rename this file and add `source: {step.source_table}` to start a new table."
        )
    if state.timezone != session.clock.zone and any(read.origin != LIVE for read in session.ledger.reads(step.table)):
        raise step.mistake(
            f"{step.table} holds days that closed in {state.timezone}. Put that time zone back in meshmart.yaml."
        )
    names = warehouse.column_names(step.table)
    audit = ods_shape(step, {}).columns
    kept = {name: name if name in names else old for name, old in was.items() if old} | {name: name for name in audit}
    stored = {name: state.columns[old] for name, old in was.items() if old} | audit
    warehouse.pull("stage_stored", sql("SELECT {kept} FROM {table}", kept=kept.values(), table=step.table), stored)
    values = []
    for name, column in (plan.columns | audit).items():
        value = sql("{c}", c=name) if name in stored else sql("CAST(NULL AS {type})", type=column)
        if name in stored and stored[name] != column:
            value = _retyped(value, stored[name], column, session.clock)
            lost = "SELECT 1 FROM stage_stored WHERE {c} IS NOT NULL AND ({value} IS NULL OR {too_long})"
            limit = column.size if column.kind == "text" else None
            too_long = sql("length(CAST({value} AS VARCHAR)) > {limit}", value=value, limit=limit)
            if rows := session.stage.count(sql(lost, c=name, value=value, too_long=too_long)):
                raise step.mistake(
                    f"columns.{name}: {rows:,} stored values do not fit {column}. Keep {stored[name]}, or widen it."
                )
        values.append(sql("{value} AS {c}", value=value, c=name))
    return sql("SELECT {values} FROM stage_stored", values=values)


def _retyped(value: Sql, before: ColumnType, after: ColumnType, clock: Clock) -> Sql:
    text = sql("CAST({value} AS {text})", value=clock.local(value) if before == TIMESTAMP else value, text=TEXT)
    if before.kind == "text" and after.is_number:
        # 007 and 7 are two ids.
        text = sql("CASE WHEN NOT regexp_matches({text}, '^0\\d') THEN {text} END", text=text)
    return parsed(text, after, clock)
