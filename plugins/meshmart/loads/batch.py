"""What the landing of any read has in common: its batch, its guards, its quarantined rows and its state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Generic, TypeVar

from meshmart.checks.audits import DraftOf, judge_audits
from meshmart.checks.draft import Draft
from meshmart.checks.quarantine import Quarantine
from meshmart.checks.verdict import guard, judge_bad_rows, record_gate, stop_if_blocked, warning_notes
from meshmart.checks.warnings import standing_warnings
from meshmart.core.statements import Sql, literal, sql
from meshmart.loads.drafts import draft_of_same_day
from meshmart.loads.inspection import inspect
from meshmart.loads.landing import load_fingerprint
from meshmart.loads.reads import Read
from meshmart.project.steps import table_behind
from meshmart.project.tables import SourceTable
from meshmart.state.ledger import LIVE, Batch
from meshmart.state.session import Outcome, Session
from meshmart.state.tables import ChangesState, LoadState

_EMPTY = "the source is empty"
UNCHANGED = "nothing changed in the source"

State = TypeVar("State", bound=LoadState)


def _last_change(state: LoadState) -> datetime | None:
    return state.last_stamp if isinstance(state, ChangesState) else None


def _note_progress(state: LoadState, read: Read, last_change: datetime | None, has_changes: bool = True) -> None:
    """Where the next read takes up. It is saved in the transaction that writes this read's rows."""
    if isinstance(state, ChangesState):
        # A poll by cursor that changed nothing leaves ODS as the checksum knew it.
        if read.is_complete or has_changes:
            state.checksum = read.checksum
        if read.origin == LIVE:
            state.cursor, state.position, state.needs_full_read = read.cursor, read.position, read.needs_full_read
    if not read.is_log and (read.origin == LIVE or read.stamp >= state.shards.read_at):
        state.shards = read.plan.shards.after
    if read.file:
        state.folder, state.file_size = read.file.folder, read.file.size if read.origin == LIVE else None
    if read.origin == LIVE:
        mark = state.watermark.model_copy(update={"is_cursor_vetted": True, "has_backlog": read.has_backlog})
        state.watermark = (
            mark.after_complete_read(read.stamp) if read.is_complete else mark.after_partial_read(last_change)
        )


def confirm(session: Session, state: LoadState, read: Read) -> Outcome:
    """Records a poll that found nothing. It shows how fresh the table is, and bounds when the next change began."""
    batch = session.new_batch()
    batch.stamp, batch.origin, batch.is_whole = read.stamp, read.origin, read.is_whole
    batch.read_at = read.read_at
    _note_progress(state, read, _last_change(state))
    with session.warehouse.transaction():
        session.ledger.save_passing(batch)
        session.ledger.save_state(session.table, state)
    return Outcome(session.table, note=UNCHANGED)


class LoadBatch(ABC, Generic[State]):
    """A read in the stage. A subclass works out which ODS rows it changes, and writes them."""

    keeps_failing_rows = False
    """Whether ODS keeps rows that break a declared check, so that history can follow when the check is corrected."""
    growth: int | None = None
    """The rows that `write` adds to the stored table, less those that it removes."""

    def __init__(self, session: Session, state: State, read: Read, scope: str) -> None:
        """A later read with the same `scope` releases this one's quarantined rows."""
        self.session, self.state, self.read, self.scope = session, state, read, scope
        self.stage, self._last_change = session.stage, _last_change(state)
        self._rows_stored = state.rows
        self.inspection = inspect(session, read, state.forgets_by, self.keeps_failing_rows)
        self.gate = self.inspection.gate
        declared_with = (step for step in session.project.steps.values() if step.file == session.step.file)
        self.quarantine = Quarantine(session, [step.table for step in declared_with if step.table != session.table])
        self.covered = sql("scope = {scope:value}", scope=scope)
        self.batch = session.new_batch()
        self.batch.stamp, self.batch.origin, self.batch.is_whole = read.stamp, read.origin, read.is_whole
        self.batch.digest, self.batch.fingerprint = read.digest, load_fingerprint(session.project, session.step)
        self.batch.read_at = read.read_at
        self.batch.rows_in = self.batch.rows_judged = read.rows
        if read.is_everything:
            self.batch.rows_good = session.stage.count(self.inspection.good)
        self._collect(self.inspection.decisive)

    @abstractmethod
    def diff(self) -> int:
        """Returns how many ODS rows the read adds, changes or removes."""

    @abstractmethod
    def write(self, rows: int) -> None:
        """Calls `judge`, and then `commit` in the transaction that writes the rows."""

    def note_empty_source(self) -> None:
        """In place of a first read without rows, which is not kept."""

    def shrink_advice(self) -> str:
        return ""

    def released(self, covered: Sql) -> Sql:
        """Of the quarantined rows that the read covers, those that may leave the quarantine."""
        return covered

    def compare(self) -> Outcome:
        return self._outcome(0, _EMPTY) if self._is_first_and_empty else self._outcome(self.diff())

    def publish(self) -> Outcome:
        if self._is_first_and_empty:
            self.note_empty_source()
            return self._outcome(0, _EMPTY)
        self.write(rows := self.diff())
        return self._outcome(rows, "" if rows or self.quarantine.rows else UNCHANGED)

    def _collect(self, results: slice) -> None:
        inspection = self.inspection
        self.quarantine.collect(
            self.gate.failures(results), inspection.raw, sql("_key"), inspection.raw_text, literal(self.scope)
        )
        self.batch.rows_bad = self.quarantine.rows

    def judge(
        self, before: int, vanished: int, replaced: Batch | None, draft_of: DraftOf | None, good_rows: int | None = None
    ) -> None:
        """Raises BlockedError. With `good_rows`, bad rows are measured against these and not the whole read.

        `draft_of` gives this table and its view as they would be, and is None if the read changes no row.
        """
        session, table = self.session, self.session.step.declaration
        assert isinstance(table, SourceTable)
        is_judged = bool(replaced and replaced.digest and replaced.digest == self.read.digest)
        problem = ""
        if vanished > table.max_shrink * before and not is_judged:
            problem = f"{vanished:,} of the {before:,} rows that were there before are missing from this read"
            problem += self.shrink_advice()
        elif self.is_empty and table.max_shrink < 1 and not is_judged:
            # With no read before it there is nothing to measure against, and an earlier day may still arrive.
            earlier = session.ledger.reads(session.table, where=sql("stamp < {stamp}", stamp=self.read.stamp))
            problem = "" if earlier else "the read is empty"
        guard(session, self.gate, "the table has not shrunk", problem)
        is_split = self.inspection.decisive != slice(None)
        if is_split:
            self._collect(slice(None))
        bad = session.stage.count(self.quarantine.unjudged)
        if good_rows is not None:
            self.batch.rows_judged = good_rows + bad
        judge_bad_rows(session, self.gate, [(bad, self.batch.rows_judged or 0)])
        if draft_of and not self.gate.blockers:
            self.gate.results += judge_audits(session, partial(self._draft, draft_of))
        stop_if_blocked(session, self.batch, self.gate, self.quarantine, self.covered)
        if is_split:
            self._collect(self.inspection.decisive)

    def _draft(self, own: DraftOf, name: str) -> Draft | None:
        if table_behind(name) == self.session.table:
            return own(name)
        return draft_of_same_day(self.session, name, self.read.stamp, self.read.origin)

    @property
    def is_empty(self) -> bool:
        return self.read.is_everything and not self.read.rows

    @property
    def _is_first_and_empty(self) -> bool:
        return self.is_empty and not self.state.last_batch

    def commit(self, rows_out: int, superseded: Batch | None, covered: Sql | None = None) -> None:
        """Part of the transaction that writes the rows."""
        ledger, batch = self.session.ledger, self.batch
        batch.rows_out = rows_out
        if superseded:
            superseded.status = "replaced"
            ledger.save_batch(superseded)
        self.quarantine.write(batch.batch_id, self.released(covered or self.covered))
        record_gate(self.session, batch, self.gate)
        self.state.landed, self.state.fingerprint = self.read.plan.landed, batch.fingerprint or ""
        self._note_warnings(rows_out)
        _note_progress(self.state, self.read, self._last_change, has_changes=bool(rows_out))
        if rows_out:
            self.state.last_batch = batch.batch_id
        if self._rows_stored is not None and self.growth is not None:
            self.state.counted = self.state.last_batch, self._rows_stored + self.growth
        ledger.save_state(self.session.table, self.state)

    def _note_warnings(self, rows_out: int) -> None:
        """A day that is loaded after a later one does not say how the table stands."""
        session, read, before = self.session, self.read, self.state.failed.get(self.session.table, [])
        if not (read.rows or rows_out):
            return
        later = sql("stamp > {stamp}", stamp=read.stamp)
        if read.origin != LIVE and read.is_everything and session.ledger.last_read(session.table, later):
            return
        seen = None if read.is_everything else self._seen
        self.state.failed = {session.table: standing_warnings(session, self.gate, before, seen)}

    def _seen(self, key: Sequence[str]) -> Sql:
        """The keys that a partial read has, or deletes."""
        seen = "SELECT {key} FROM {typed} UNION ALL SELECT {key} FROM ({written})"
        return sql(seen, key=key, typed=self.inspection.typed, written=self.written())

    def written(self) -> Sql:
        """The ODS rows that a partial read adds, with its deletions."""
        return self.inspection.good

    def _outcome(self, rows_out: int, note: str = "") -> Outcome:
        bad = f"{self.quarantine.rows:,} in quarantine" if self.quarantine.rows else ""
        shards = "" if self.read.is_log else self.read.plan.shards.note
        notes = filter(None, [note or bad, shards, *warning_notes(self.gate.results)])
        return Outcome(self.session.table, self.read.rows, rows_out, "; ".join(notes))
