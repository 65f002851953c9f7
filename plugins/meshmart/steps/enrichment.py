"""Joins a fact's staged stream to its masters with MESHJOIN, and computes its measures."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from meshmart.business_time import Clock
from meshmart.column_types import DATE, Columns, ColumnType
from meshmart.declarations.tables import FactTable
from meshmart.engines.duckdb import cast_to
from meshmart.engines.stage import parquet
from meshmart.meshjoin import Master, MeshJoin
from meshmart.run import Session
from meshmart.scratch import spool
from meshmart.sources.base import BATCH_ROWS
from meshmart.state.ledger import TableState
from meshmart.statements import Sql, any_of, sql
from meshmart.steps.catalog import FactColumns
from meshmart.steps.placeholder import PLACEHOLDER_KEY, placeholder_row

log = logging.getLogger(__name__)


def lookup_instant(clock: Clock, event: str, column: ColumnType) -> Sql:
    """An event that has only a date takes the version at that day's close."""
    if column != DATE:
        return sql("{c}", c=event)
    midnight = sql("CAST(least({c}, DATE '9999-12-30') + 1 AS TIMESTAMP)", c=event)
    return sql("{midnight} - INTERVAL 1 MICROSECOND", midnight=clock.instant(midnight))


def enrich(session: Session, fact: FactColumns, masters: dict[str, TableState], stream: Sql) -> None:
    """Makes stage_new from a stream that has the fact's dated columns and `is_archived`."""
    table, stage = session.step.declaration, session.stage
    assert isinstance(table, FactTable)
    rows = sql(
        "SELECT *, {at} AS _at FROM ({stream})",
        at=lookup_instant(session.clock, table.event_time, fact.dated[table.event_time]),
        stream=stream,
    )
    # A master that is looked up by a column taken from another one needs a further pass.
    passes: list[list[int]] = []
    for at, enrichment in enumerate(table.enrich):
        if not passes or any(name in fact.taken[earlier] for earlier in passes[-1] for name in enrichment.by):
            passes.append([])
        passes[-1].append(at)
    for number, positions in enumerate(passes):
        with _prepared(session, fact, masters, positions) as join:
            _join(session, join, rows, joined := stage.folder / f"joined-{number}.parquet")
        rows = sql("FROM {joined}", joined=parquet(joined))
    for name, formula in fact.measures.items():
        rows = sql(
            "SELECT *, {value} AS {c} FROM ({rows})",
            value=cast_to(sql("({f})", f=formula), fact.all[name]),
            c=name,
            rows=rows,
        )
    values = _finished(session, table, fact, masters)
    stage.create(
        "stage_new", sql("SELECT row_number() OVER () AS _row, {values} FROM ({rows})", values=values, rows=rows)
    )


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
    values["is_assumed"] = any_of(sql("{c}", c=f"_m{at}_assumed") for at in range(len(table.enrich)))
    return [sql("{value} AS {c}", value=value, c=name) for name, value in values.items()]


def _master(session: Session, table: FactTable, fact: FactColumns, columns: Columns, at: int) -> Master:
    enrichment, stage = table.enrich[at], session.stage
    step = session.run.project.steps[enrichment.master]
    needed = {name: columns[name] for name in (*step.declaration.key, "valid_from", *fact.taken[at].values())}
    versions = "SELECT {needed} FROM {master} WHERE {surrogate} <> {placeholder}"
    query = sql(versions, needed=needed, master=step.table, surrogate=step.surrogate_key, placeholder=PLACEHOLDER_KEY)
    session.warehouse.pull("stage_master", query, needed)
    path = stage.folder / f"master-{at}.parquet"
    rows = stage.batches(sql("FROM stage_master"))
    spool(path, rows.schema, rows)
    stage.drop("stage_master")
    copy = pq.ParquetFile(path)
    reader = pa.RecordBatchReader.from_batches(copy.schema_arrow, copy.iter_batches(BATCH_ROWS))
    return Master(f"m{at}", reader, step.declaration.key, enrichment.by, fact.taken[at], "valid_from")


@contextmanager
def _prepared(
    session: Session, fact: FactColumns, masters: dict[str, TableState], positions: list[int]
) -> Iterator[MeshJoin]:
    """A live loop keeps the join, with its copies of the masters, until one of them changes."""
    table, run = session.step.declaration, session.run
    assert isinstance(table, FactTable)
    states = [masters[table.enrich[at].master] for at in positions]

    def prepare() -> MeshJoin:
        scanned = [
            _master(session, table, fact, state.columns, at) for at, state in zip(positions, states, strict=True)
        ]
        budget = run.meshjoin_budget or run.project.settings.meshjoin_budget
        return MeshJoin(scanned, budget=budget, folder=session.stage.folder, at="_at")

    if not run.warmth:
        with prepare() as join:
            yield join
        return
    place, version = (session.table, positions[0]), str([state.last_batch for state in states])
    known, kept = run.warmth.joins.pop(place, (None, None))
    if kept and known != version:
        kept.__exit__(None, None, None)
    join = kept if kept and known == version else prepare()
    yield join
    run.warmth.joins[place] = version, join


def _join(session: Session, join: MeshJoin, stream: Sql, output: Path) -> None:
    rows = session.stage.batches(stream)
    spool(output, join.output_schema(rows.schema), join.join(rows))
    if not session.run.warmth:
        stats, budget = join.stats, session.run.meshjoin_budget or session.run.project.settings.meshjoin_budget
        log.info(
            "MESHJOIN joined %d rows within %d bytes: %d masters held whole, %d partitions read, %d unmatched",
            *(stats.rows_in, budget, len(stats.held_whole), stats.partitions_read, stats.unmatched),
        )
