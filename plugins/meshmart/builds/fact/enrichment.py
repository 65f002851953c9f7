"""Joins a fact's staged stream to its masters, and computes its measures."""

from dataclasses import replace

from meshmart.builds.catalog import FactColumns
from meshmart.builds.fact.measures import measured
from meshmart.builds.history.certainty import is_in_doubt
from meshmart.builds.history.placeholder import PLACEHOLDER_KEY, placeholder_row
from meshmart.builds.history.spellings import Spellings, spellings_of
from meshmart.core.business_time import Clock
from meshmart.core.column_types import DATE, ColumnType
from meshmart.core.statements import Sql, any_of, sql
from meshmart.engines.stage import AT, Lookup
from meshmart.project.tables import SURE_SPAN, FactTable
from meshmart.runtime.run import Session
from meshmart.state.ledger import TableState


def lookup_instant(clock: Clock, event: str, column: ColumnType) -> Sql:
    """An event that has only a date takes the version at that day's close."""
    if column != DATE:
        return sql("{c}", c=event)
    midnight = sql("CAST(least({c}, DATE '9999-12-30') + 1 AS TIMESTAMP)", c=event)
    return sql("{midnight} - INTERVAL 1 MICROSECOND", midnight=clock.instant(midnight))


def enrich(session: Session, fact: FactColumns, masters: dict[str, TableState], stream: Sql) -> None:
    """Makes stage_new from a stream that has the fact's dated columns, `_unfit` and `is_archived`."""
    table, stage, run = session.step.declaration, session.stage, session.run
    assert isinstance(table, FactTable)
    instant = lookup_instant(session.clock, table.event_time, fact.dated[table.event_time])
    rows = sql("SELECT *, {instant} AS {at} FROM ({stream})", instant=instant, at=AT, stream=stream)
    # A master that is looked up by a column taken from another one needs a further pass.
    passes: list[list[int]] = []
    for at, enrichment in enumerate(table.enrich):
        if not passes or any(name in fact.taken[earlier] for earlier in passes[-1] for name in enrichment.by):
            passes.append([])
        passes[-1].append(at)
    budget = run.meshjoin_budget or run.project.settings.meshjoin_budget
    kept = run.warmth.joins.setdefault(session.table, {}) if run.warmth else None
    for positions in passes:
        lookups = []
        for at in positions:
            spellings = spellings_of(session, table.enrich[at].master)
            rows, by = spellings.looked_up_by(rows, table.enrich[at].by, f"_m{at}")
            lookups.append(replace(_lookup(session, table, fact, masters, at, spellings), by=by))
        rows = stage.look_up(rows, lookups, budget, kept)
    rows = measured(stage, fact, rows)
    values = [*_finished(session, table, fact, masters), sql("_unfit")]
    stage.create(
        "stage_new", sql("SELECT row_number() OVER () AS _row, {values} FROM ({rows})", values=values, rows=rows)
    )


def _sure_span(table: FactTable, fact: FactColumns, at: int) -> dict[str, str]:
    """An event that has only a date goes by the day's close, and needs none."""
    return {f"_m{at}{name}": name for name in SURE_SPAN} if fact.dated[table.event_time] != DATE else {}


def _lookup(
    session: Session, table: FactTable, fact: FactColumns, masters: dict[str, TableState], at: int, spellings: Spellings
) -> Lookup:
    enrichment, taken = table.enrich[at], fact.taken[at] | _sure_span(table, fact, at)
    step, state = session.run.project.steps[enrichment.master], masters[enrichment.master]
    needed = {name: state.columns[name] for name in (*step.declaration.key, "valid_from", *taken.values())}
    versions = "SELECT {needed} FROM {master} WHERE {surrogate} <> {placeholder}"
    query = sql(versions, needed=needed, master=step.table, surrogate=step.surrogate_key, placeholder=PLACEHOLDER_KEY)

    def fill(name: str) -> None:
        session.warehouse.pull(name, query, needed)
        if spellings.foldings:
            session.stage.create(name, spellings.keyed(sql("FROM {name}", name=name)))

    return Lookup(f"m{at}", fill, state.last_batch, spellings.key, enrichment.by, taken)


def _finished(session: Session, table: FactTable, fact: FactColumns, masters: dict[str, TableState]) -> list[Sql]:
    """The placeholder's values go in after the measures, which must stay NULL without a master."""
    values = {name: sql("{c}", c=name) for name in fact.all}
    matched = [sql("{c}", c=f"_m{at}_matched") for at in range(len(table.enrich))]
    for at, enrichment in enumerate(table.enrich):
        master = session.run.project.steps[enrichment.master]
        row = placeholder_row(masters[master.table].columns, master.declaration.key, master.surrogate_key)
        for name, source in fact.taken[at].items():
            filled = "CASE WHEN {matched} THEN {c} ELSE TRY_CAST({value:value} AS {type}) END"
            values[name] = sql(filled, matched=matched[at], c=name, value=row[source], type=fact.all[name])
    values["is_placeholder"] = any_of(sql("NOT {flag}", flag=flag) for flag in matched)
    spans = filter(None, (_sure_span(table, fact, at) for at in range(len(table.enrich))))
    assumed = [sql("{c}", c=f"_m{at}_assumed") for at in range(len(table.enrich))]
    values["is_assumed"] = any_of([*assumed, *(is_in_doubt(table.event_time, *span) for span in spans)])
    return [sql("{value} AS {c}", value=value, c=name) for name, value in values.items()]
