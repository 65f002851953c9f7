"""Reads a database table whole or, if it is incremental, the ranges that differ and the cursor's rows."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from meshmart.core.scratch import text_schema
from meshmart.core.statements import sql
from meshmart.loads.database.coverage import reconcile, watch
from meshmart.loads.database.cursors import is_above, next_cursor
from meshmart.loads.database.keys import Keys
from meshmart.loads.database.ranges import Coverage, RangedTable, stored_ranges, unless_moved
from meshmart.loads.drift import Plan
from meshmart.loads.reads import Landing, Read, declaration_print
from meshmart.loads.stamps import database_stamp
from meshmart.project.tables import ChangingTable, FactTable
from meshmart.sources.base import Extraction
from meshmart.sources.database import Condition, DatabaseSource, DatabaseTable
from meshmart.state.ledger import LIVE, Ledger, TableState

_USUAL_VOID_DAYS = 7
"""For how long new rows are compared in every run, where no fact says how late a void may come."""
_CHEAP_ROWS = 10_000
"""A table of so many rows is checksummed in every round, though it has a cursor."""
_CHECKSUMS_PER_READ = 5
"""About what it costs to read and land a table."""


@dataclass(frozen=True)
class Ranged:
    """How a read of an incremental table was cut down."""

    column: str
    coverage: Coverage
    is_instant: bool
    """Whether the source gives the column's times in UTC."""
    source: DatabaseSource
    source_table: str

    @property
    def is_everything(self) -> bool:
        return len(self.coverage.changed) == len(self.coverage.ranges)

    def still_there(self, key: Sequence[str], candidates: Sequence[tuple[Any, ...]]) -> Iterator[pa.RecordBatch]:
        """Of rows that left a range, those that only moved to another."""
        with self.source.open(self.source_table) as table:
            columns = sa.tuple_(*(table.columns[name] for name in key))
            for start in range(0, len(candidates), 2000):
                yield from table.read(key, columns.in_(candidates[start : start + 2000]))


def _range_column(declared: ChangingTable, plan: Plan, table: DatabaseTable) -> str | None:
    """A column that the source and the warehouse put in the same order."""

    def kinds(name: str) -> set[str]:
        return {plan.columns[name].kind, table.type_of(table.native[plan.landed[name].source]).kind}

    def is_ordered(name: str) -> bool:
        return kinds(name) <= {"integer", "decimal"} or kinds(name) == {"date"}

    if is_ordered(declared.key[0]):
        return declared.key[0]
    can_look_up = all(kinds(name) in ({"text"}, {"integer"}) for name in declared.key) and not any(
        isinstance(table.native[plan.landed[name].source], sa.types._Binary) for name in declared.key
    )
    if declared.cursor and can_look_up and (is_ordered(declared.cursor) or kinds(declared.cursor) == {"timestamp"}):
        return declared.cursor
    return None


def query_read(landing: Landing, source: DatabaseSource, everything: bool = False, with_position: bool = False) -> Read:
    run, step, declared, state = landing.run, landing.step, landing.table, landing.state()
    with source.open(step.source_table, with_position) as table:
        stamp = database_stamp(run, step, source, table)
        plan = landing.plan(table.layout, stamp.at)
        is_as_before = state.fingerprint == declaration_print(run, step) and state.columns == plan.columns
        if everything or not is_as_before or run.mode != "changes" or step.table in run.accept:
            state = _forgetting(state)
        position = str(table.position) if with_position else None
        read = Read(landing.path, 0, plan, stamp.at, stamp.origin, position=position, read_at=stamp.read_at)
        where: Condition = sa.true()
        if isinstance(declared, ChangingTable) and stamp.origin == LIVE:
            if declared.cursor:
                read, state = _with_cursor(landing, source, table, state, read, declared.cursor)
            if step.kind == "incremental" and (column := _range_column(declared, plan, table)):
                read, where = _by_ranges(landing, source, table, state, read, column)
            elif run.warmth and not with_position:
                read, where = _polled(landing, table, state, read)
        names = list(plan.sources)
        extraction = Extraction(text_schema(names), partial(table.read, names, where))
        # A place in the binlog holds for one snapshot only, and a live batch is small.
        if not (with_position or run.warmth):
            key = [plan.landed[name].source for name in declared.key] or names
            extraction = replace(extraction, split=partial(table.pieces, names, where, key))
        rows, was_split = run.engine.gather(landing.path, extraction)
    if was_split and (ranged := read.ranged):
        with source.open(step.source_table) as table:
            ranged.coverage.ranges = unless_moved(table, plan.landed[ranged.column].source, names, ranged.coverage)
    return replace(read, rows=rows)


def _is_instant(source: DatabaseSource, plan: Plan, column: str) -> bool:
    return plan.landed[column].native.startswith("timestamp") and source.url.get_backend_name() == "mysql"


def _with_cursor(
    landing: Landing, source: DatabaseSource, table: DatabaseTable, state: TableState, read: Read, cursor: str
) -> tuple[Read, TableState]:
    """The read with the next one's cursor, and the state that this one can go by."""
    plan, by = read.plan, read.plan.landed[cursor].source
    zone = (
        "UTC" if _is_instant(source, plan, cursor) else landing.table.timezone or landing.run.project.settings.timezone
    )
    reached = next_cursor(table, by, plan.columns[cursor], zone, read.read_at or read.stamp)
    if state.cursor and reached and not state.watch.is_cursor_vetted and is_above(table, by, state.cursor, reached):
        # There is no telling since when this cursor has let changes pass, so the table is read whole.
        state = _forgetting(state)
    return replace(read, cursor=reached), state


def _forgetting(state: TableState) -> TableState:
    return state.model_copy(update={"cursor": None, "checksum": None, "fingerprint": ""})


def _since_cursor(landing: Landing, table: DatabaseTable, state: TableState, plan: Plan) -> Condition | None:
    assert isinstance(landing.table, ChangingTable)
    if not (landing.table.cursor and state.cursor):
        return None
    return table.within(plan.landed[landing.table.cursor].source, (state.cursor, None))


def _keys(landing: Landing, table: DatabaseTable, plan: Plan) -> Keys:
    return Keys(table, [plan.landed[name].source for name in landing.table.key])


def _polled(landing: Landing, table: DatabaseTable, state: TableState, read: Read) -> tuple[Read, Condition]:
    """A table without ranges is polled by its cursor, and otherwise or now and then by one checksum of it all."""
    assert landing.run.warmth is not None
    newer, names = _since_cursor(landing, table, state, read.plan), list(read.plan.sources)
    search = landing.run.warmth.search(landing.step.table)
    is_due = landing.run.warmth.is_thorough or search.is_due or search.rows <= _CHEAP_ROWS
    if newer is not None and not is_due:
        return replace(read, is_whole=False, is_complete=False), newer
    with nullcontext() if newer is None else search.timed():
        search.rows, total = table.checksum(names, sa.true())
    if not total:
        return read, sa.true()
    read = replace(read, checksum=f"{search.rows}:{total}")
    arrivals = _keys(landing, table, read.plan).arrivals(search) if landing.step.kind == "incremental" else None
    if read.checksum == state.checksum:
        return replace(read, is_unchanged=True), sa.false()
    if arrivals is not None:
        rows, added = table.checksum(names, arrivals)
        if state.checksum == f"{search.rows - rows}:{int(total) - int(added or 0)}":
            return replace(read, is_whole=False), arrivals
    search.rest(_CHECKSUMS_PER_READ)
    return read, sa.true()


def _by_ranges(
    landing: Landing, source: DatabaseSource, table: DatabaseTable, state: TableState, read: Read, column: str
) -> tuple[Read, Condition]:
    run, step, plan, settings = landing.run, landing.step, read.plan, landing.run.project.settings
    with run.writing() as warehouse:
        stored = stored_ranges(Ledger(warehouse), step.table) if state.fingerprint else []
        keyless = "SELECT 1 FROM meta_quarantine WHERE table_name = {table:value} AND row_key IS NULL LIMIT 1"
        holds_keyless_rows = bool(warehouse.rows(sql(keyless, table=step.table)))
    by, keys = plan.landed[column].source, _keys(landing, table, plan)
    in_ranges = RangedTable(table, by, list(plan.sources), keys)
    # The binlog is followed from this read's position, so the read may leave nothing for later.
    if run.warmth and stored and not read.position:
        coverage = watch(in_ranges, stored, settings, read.stamp, run.warmth.search(step.table))
    else:
        facts = (one.declaration for one in run.project.steps.values() if isinstance(one.declaration, FactTable))
        void_days = max((fact.void_days or _USUAL_VOID_DAYS for fact in facts), default=0)
        coverage = reconcile(in_ranges, stored, settings.reconcile, read.stamp, void_days)
        if run.warmth:
            run.warmth.search(step.table).heads = keys.heads()
    is_whole = len(coverage.due) == len(coverage.ranges)
    conditions = [table.within(by, span) for span in coverage.spans]
    if coverage.arrivals is not None:
        conditions.append(coverage.arrivals)
    assert isinstance(landing.table, ChangingTable)
    if coverage.is_behind:
        # The cursor's rows would be the whole backlog.
        read = replace(read, cursor=state.cursor)
    elif (
        not is_whole
        and landing.table.cursor != column
        and (newer := _since_cursor(landing, table, state, plan)) is not None
    ):
        conditions.append(newer)
    if holds_keyless_rows:
        conditions += [table.columns[plan.landed[name].source].is_(None) for name in landing.table.key]
    ranged = Ranged(column, coverage, _is_instant(source, plan, column), source, step.source_table)
    is_unchanged = bool(run.warmth) and not conditions and coverage.ranges == stored
    read = replace(read, is_whole=is_whole, ranged=ranged, is_unchanged=is_unchanged, is_complete=coverage.is_complete)
    return replace(read, has_backlog=coverage.has_backlog), sa.or_(sa.false(), *conditions)
