"""Joins a fact's staged stream to its masters, and computes its measures."""

from dataclasses import replace

from meshmart.builds.catalog import FactColumns
from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.measures import measured
from meshmart.builds.history.certainty import is_in_doubt
from meshmart.builds.history.placeholder import PLACEHOLDER_KEY, placeholder_row
from meshmart.builds.history.spellings import Spellings, spellings_of
from meshmart.core.business_time import Clock
from meshmart.core.column_types import DATE, ColumnType
from meshmart.core.statements import Sql, Staged, any_of, sql
from meshmart.engines.stage import AT, Lookup
from meshmart.project.tables import SURE_SPAN, FactTable
from meshmart.state.session import Session
from meshmart.state.tables import TableState


def lookup_instant(clock: Clock, event: str, column: ColumnType) -> Sql:
    """An event that has only a date takes the version at that day's close."""
    if column != DATE:
        return sql("{c}", c=event)
    midnight = sql("CAST(least({c}, DATE '9999-12-30') + 1 AS TIMESTAMP)", c=event)
    return sql("{midnight} - INTERVAL 1 MICROSECOND", midnight=clock.instant(midnight))


def enrich(inputs: FactInputs, stream: Sql) -> Staged:
    """Takes rows with the fact's dated columns, `_unfit` and `is_archived`, and gives the facts, numbered."""
    session, table, fact, stage, masters = inputs.session, inputs.table, inputs.fact, inputs.stage, inputs.states
    instant = lookup_instant(session.clock, table.event_time, fact.dated[table.event_time])
    rows = sql("SELECT *, {instant} AS {at} FROM ({stream})", instant=instant, at=AT, stream=stream)
    # A master that is looked up by a column taken from another one needs a further pass.
    passes: list[list[int]] = []
    for at, enrichment in enumerate(table.enrich):
        if not passes or any(name in fact.taken[earlier] for earlier in passes[-1] for name in enrichment.by):
            passes.append([])
        passes[-1].append(at)
    budget = session.request.meshjoin_budget or session.project.settings.meshjoin_budget
    kept = inputs.cache.joins.setdefault(session.table, {}) if inputs.cache else None
    for positions in passes:
        lookups = []
        for at in positions:
            spellings = spellings_of(session, table.enrich[at].master)
            rows, by = spellings.looked_up_by(rows, table.enrich[at].by, f"_m{at}")
            lookups.append(replace(_lookup(session, table, fact, masters, at, spellings), by=by))
        rows = stage.look_up(rows, lookups, budget, kept)
    rows = measured(stage, fact, rows)
    values = [*_finished(session, table, fact, masters), sql("_unfit")]
    return stage.create(sql("SELECT row_number() OVER () AS _row, {values} FROM ({rows})", values=values, rows=rows))


def _sure_span(table: FactTable, fact: FactColumns, at: int) -> dict[str, str]:
    """An event that has only a date goes by the day's close, and needs none."""
    return {f"_m{at}{name}": name for name in SURE_SPAN} if fact.dated[table.event_time] != DATE else {}


def _lookup(
    session: Session, table: FactTable, fact: FactColumns, masters: dict[str, TableState], at: int, spellings: Spellings
) -> Lookup:
    enrichment, taken = table.enrich[at], fact.taken[at] | _sure_span(table, fact, at)
    step, state = session.project.steps[enrichment.master], masters[enrichment.master]
    needed = {name: state.columns[name] for name in (*step.declaration.key, "valid_from", *taken.values())}
    versions = "SELECT {needed} FROM {master} WHERE {surrogate} <> {placeholder}"
    query = sql(versions, needed=needed, master=step.table, surrogate=step.surrogate_key, placeholder=PLACEHOLDER_KEY)

    def staged() -> Staged:
        rows = session.warehouse.pull(query, needed)
        return session.stage.replace(rows, spellings.keyed(rows.rows)) if spellings.foldings else rows

    return Lookup(f"m{at}", staged, state.last_batch, spellings.key, enrichment.by, taken)


def _finished(session: Session, table: FactTable, fact: FactColumns, masters: dict[str, TableState]) -> list[Sql]:
    """The placeholder's values go in after the measures, which must stay NULL without a master."""
    values = {name: sql("{c}", c=name) for name in fact.all}
    matched = [sql("{c}", c=f"_m{at}_matched") for at in range(len(table.enrich))]
    for at, enrichment in enumerate(table.enrich):
        master = session.project.steps[enrichment.master]
        row = placeholder_row(masters[master.table].columns, master.declaration.key, master.surrogate_key)
        for name, source in fact.taken[at].items():
            filled = "CASE WHEN {matched} THEN {c} ELSE TRY_CAST({value:value} AS {type}) END"
            values[name] = sql(filled, matched=matched[at], c=name, value=row[source], type=fact.all[name])
    values["is_placeholder"] = any_of(sql("NOT {flag}", flag=flag) for flag in matched)
    spans = filter(None, (_sure_span(table, fact, at) for at in range(len(table.enrich))))
    assumed = [sql("{c}", c=f"_m{at}_assumed") for at in range(len(table.enrich))]
    values["is_assumed"] = any_of([*assumed, *(is_in_doubt(table.event_time, *span) for span in spans)])
    return [sql("{value} AS {c}", value=value, c=name) for name, value in values.items()]
