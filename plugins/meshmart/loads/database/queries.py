"""Reads a database table whole or, if it is incremental, the ranges that differ and the cursor's rows."""

from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from meshmart.core.scratch import text_schema
from meshmart.core.statements import sql
from meshmart.loads.database.coverage import reconcile, spot_check
from meshmart.loads.database.cursors import is_above, next_cursors, rows_since
from meshmart.loads.database.first_read import Cutter
from meshmart.loads.database.keys import Keys
from meshmart.loads.database.ranged import RangedRead
from meshmart.loads.database.ranges import Coverage, Range, RangedTable, stored_ranges
from meshmart.loads.drift import Plan
from meshmart.loads.kind import load_kind
from meshmart.loads.landing import Landing, load_fingerprint
from meshmart.loads.reads import Read
from meshmart.loads.stamps import database_stamp
from meshmart.project.tables import ChangingTable, FactTable, SourceTable
from meshmart.sources.base import Extraction
from meshmart.sources.database import Condition, DatabaseSource, DatabaseTable
from meshmart.state.ledger import LIVE
from meshmart.state.tables import ChangesState

_KEYLESS = "SELECT 1 FROM meta_quarantine WHERE table_name = {table:value} AND row_key IS NULL LIMIT 1"
_USUAL_VOID_DAYS = 7
"""For how long new rows are compared in every run, where no fact says how late a void may come."""


def _may_repeat_keys(declared: SourceTable, plan: Plan) -> bool:
    return plan.origin is not None and plan.origin not in declared.key


def _range_column(declared: ChangingTable, plan: Plan, table: DatabaseTable) -> str | None:
    """A column that the source and the warehouse put in the same order."""

    def kinds(name: str) -> set[str]:
        return {plan.columns[name].kind, table.type_of(table.native[plan.landed[name].source]).kind}

    def is_ordered(name: str) -> bool:
        return kinds(name) <= {"integer", "decimal"} or kinds(name) == {"date"}

    if declared.keyless:
        return None
    if declared.leading_key and is_ordered(declared.leading_key):
        return declared.leading_key
    if _may_repeat_keys(declared, plan):
        # A key's rows in two shards have to be in one range, or nothing would show that they are two.
        return None
    can_look_up = all(kinds(name) in ({"text"}, {"integer"}) for name in declared.key) and not any(
        isinstance(table.native[plan.landed[name].source], sa.types._Binary) for name in declared.key
    )
    if declared.cursor and can_look_up and (is_ordered(declared.cursor) or kinds(declared.cursor) == {"timestamp"}):
        return declared.cursor
    return None


def _forgetting(state: ChangesState) -> ChangesState:
    return state.model_copy(update={"cursor": None, "checksum": None, "fingerprint": ""})


class Query:
    """A read that leaves nothing for later."""

    may_split = True

    def __init__(self, landing: Landing, source: DatabaseSource) -> None:
        self.landing, self.source, self.step = landing, source, landing.step
        self.is_stream = load_kind(landing.step.kind).is_stream

    def read(self, everything: bool = False, with_position: bool = False, trusts_log: bool = False) -> Read:
        """`trusts_log` says that the binlog will be landed up to this read's position, without a gap."""
        self._trusts_log = trusts_log
        # A place in the binlog holds for one snapshot only.
        self._is_split = self.may_split and self.landing.target.engine.splits_reads and not with_position
        landing, request, step, declared = self.landing, self.landing.request, self.step, self.landing.table
        with landing.ledger() as ledger:
            state, ranges = ledger.state(step.table, ChangesState), stored_ranges(ledger, step.table)
            self._holds_keyless_rows = bool(ledger.warehouse.rows(sql(_KEYLESS, table=step.table)))
        with self.source.open_for(step, with_position) as table:
            stamp = database_stamp(landing, table)
            plan = landing.plan(table.layout, stamp.at, state=state)
            is_as_before = (state.fingerprint, state.columns) == (load_fingerprint(landing.project, step), plan.columns)
            # The ranges' sums know nothing of the rows that a kept shard left in ODS.
            everything |= bool(plan.shards.returned)
            if everything or not is_as_before or request.full_refresh or step.table in request.accept:
                state = _forgetting(state)
            position = str(table.position) if with_position else None
            read = Read(landing.path, 0, plan, stamp.at, stamp.origin, position=position, read_at=stamp.read_at)
            where: Condition = sa.true()
            if isinstance(declared, ChangingTable) and stamp.origin == LIVE:
                if declared.cursor:
                    read, state = self._with_cursor(table, state, read, declared.cursor)
                if self.is_stream and (column := _range_column(declared, plan, table)):
                    read, where = self.by_ranges(table, state, ranges if state.fingerprint else [], read, column)
                else:
                    read, where = self.without_ranges(table, state, read)
            names = list(plan.sources)
            extraction = Extraction(text_schema(names), partial(table.read, names, where))
            if cutter := self._cutter(table, read):
                extraction = replace(extraction, read=partial(cutter.passing, extraction.read))
            if self._is_split:
                key = [plan.landed[name].source for name in declared.source_key] or names
                extraction = replace(extraction, split=partial(table.pieces, names, where, key))
            rows, was_split = landing.target.engine.gather(landing.path, extraction)
        if isinstance(ranged := read.ranges, RangedRead):
            coverage = ranged.coverage
            if was_split:
                with self.source.open_for(step) as table:
                    coverage.ranges = self._in_ranges(table, plan, ranged.column).unless_moved(coverage)
            elif cutter and cutter.ranges:
                coverage.ranges, coverage.is_uncut = cutter.ranges, False
                coverage.due = coverage.changed = set(range(len(cutter.ranges)))
        return replace(read, rows=rows)

    def _in_ranges(self, table: DatabaseTable, plan: Plan, column: str) -> RangedTable:
        return RangedTable(table, plan.landed[column].source, list(plan.sources), self.keys(table, plan))

    def _cutter(self, table: DatabaseTable, read: Read) -> Cutter | None:
        if not (isinstance(ranged := read.ranges, RangedRead) and ranged.coverage.is_uncut):
            return None
        by = read.plan.landed[ranged.column].source
        if not (table.leads_key(by) and table.digests_as_read(list(read.plan.sources))):
            return None
        return Cutter(by, self.landing.project.settings.reconcile.range_rows, read.stamp)

    def _with_cursor(
        self, table: DatabaseTable, state: ChangesState, read: Read, cursor: str
    ) -> tuple[Read, ChangesState]:
        """The read with the next one's cursor, and the state that this one can go by."""
        landing, by = self.landing, read.plan.landed[cursor].source
        zone = "UTC" if table.is_instant(by) else landing.table.timezone or landing.project.settings.timezone
        reached = next_cursors(table, by, read.plan.columns[cursor], zone, read.read_at or read.stamp)
        is_unvetted = not state.watermark.is_cursor_vetted
        if state.cursor and reached and is_unvetted and is_above(table, by, state.cursor, reached):
            # There is no telling since when this cursor has let changes pass, so the table is read whole.
            state = _forgetting(state)
        return replace(read, cursor=reached), state

    def since_cursor(self, table: DatabaseTable, state: ChangesState, plan: Plan) -> Condition | None:
        declared = self.landing.table
        assert isinstance(declared, ChangingTable)
        if not (declared.cursor and state.cursor):
            return None
        newer = rows_since(table, plan.landed[declared.cursor].source, state.cursor)
        return self.keys(table, plan).with_namesakes(newer) if _may_repeat_keys(declared, plan) else newer

    def keys(self, table: DatabaseTable, plan: Plan) -> Keys:
        return Keys(table, [plan.landed[name].source for name in self.landing.table.source_key])

    def without_ranges(self, table: DatabaseTable, state: ChangesState, read: Read) -> tuple[Read, Condition]:
        return read, sa.true()

    def coverage(self, in_ranges: RangedTable, stored: list[Range], read: Read) -> Coverage:
        project = self.landing.project
        is_logged = self._trusts_log and in_ranges.table.is_log_enough() and not read.plan.shards.has_changed
        if stored and is_logged and in_ranges.column in in_ranges.keys.names:
            return spot_check(in_ranges, stored, project.settings.reconcile, read.stamp)
        facts = (one.declaration for one in project.steps.values() if isinstance(one.declaration, FactTable))
        void_days = max((fact.void_days or _USUAL_VOID_DAYS for fact in facts), default=0)
        new = read.plan.shards.new if stored and not _may_repeat_keys(self.landing.table, read.plan) else []
        arrivals = in_ranges.table.by_part(dict.fromkeys(new, sa.true())) if new else None
        return reconcile(in_ranges, stored, project.settings.reconcile, read.stamp, void_days, arrivals, self._is_split)

    def is_unchanged(self, coverage: Coverage, stored: list[Range]) -> bool:
        """Whether a read that takes no rows need not be stored."""
        return False

    def by_ranges(
        self, table: DatabaseTable, state: ChangesState, stored: list[Range], read: Read, column: str
    ) -> tuple[Read, Condition]:
        declared, plan = self.landing.table, read.plan
        assert isinstance(declared, ChangingTable)
        by = plan.landed[column].source
        coverage = self.coverage(self._in_ranges(table, plan, column), stored, read)
        is_whole = len(coverage.due) == len(coverage.ranges)
        conditions = [table.within(by, span) for span in coverage.spans]
        if coverage.arrivals is not None:
            conditions.append(coverage.arrivals)
        if coverage.is_behind:
            # The cursor's rows would be the whole backlog.
            read = replace(read, cursor=state.cursor)
        elif (
            not is_whole and declared.cursor != column and (newer := self.since_cursor(table, state, plan)) is not None
        ):
            conditions.append(newer)
        if self._holds_keyless_rows:
            conditions += [table.columns[plan.landed[part].source].is_(None) for part in declared.key]
        is_logged = read.position and stored and column in declared.key
        logged_since = max(one.checked_at for one in stored) if is_logged else None
        read = replace(
            read,
            is_whole=is_whole,
            ranges=RangedRead(column, coverage, table.is_instant(by), self.source, plan, logged_since),
            is_unchanged=not conditions and self.is_unchanged(coverage, stored),
            is_complete=coverage.is_complete,
            has_backlog=coverage.has_backlog,
        )
        return read, sa.or_(sa.false(), *conditions)
