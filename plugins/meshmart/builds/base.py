"""What every write into DW and DM does: stage, checkpoint, publish."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain

from meshmart.builds.cache import BuildCache, Delta
from meshmart.builds.former_names import under_former_names
from meshmart.builds.inputs import Inputs
from meshmart.builds.restating.edits import NO_PART_OF_ROWS, definition_of, edits_between
from meshmart.builds.restating.recorder import Change, Recorded
from meshmart.checks.audits import judge_audits
from meshmart.checks.draft import Draft
from meshmart.checks.expectations import is_row_wise, verify_checks
from meshmart.checks.gate import Gate, Result
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.checks.verdict import (
    judge_bad_rows,
    record,
    record_gate,
    stop_if_audits_fail,
    stop_if_blocked,
    warning_notes,
)
from meshmart.checks.warnings import standing_warnings
from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import TRUE, Sql, Staged, sql
from meshmart.engines import Shape
from meshmart.loads.replacement import BATCH_COLUMN, Replacement
from meshmart.mysql_dialect import MEANING
from meshmart.project.privacy import personal_columns
from meshmart.project.steps import Step
from meshmart.state.identity import refuse_foreign
from meshmart.state.ledger import Batch
from meshmart.state.restatements.model import Restatement, Summary
from meshmart.state.restatements.records import Records
from meshmart.state.session import Outcome, Session
from meshmart.state.tables import BuildState, FailedCheck


@dataclass(frozen=True)
class Slice:
    """The part of a table that is computed again."""

    new: Staged
    """Numbered in `_row`."""
    published: Sql | None = None
    """The FROM clause of the rows that it replaces, with the alias t. None for the whole table."""
    covered: Sql = TRUE
    """The quarantined rows that belong to it."""

    @property
    def is_whole(self) -> bool:
        return self.published is None


@dataclass(frozen=True)
class Candidate:
    """A slice that has been checked, and compared with what is published."""

    slice: Slice
    gate: Gate
    quarantine: Quarantine
    replacement: Replacement


@dataclass(frozen=True)
class Confirmation:
    """That the whole table was computed again and checked, and no row differed."""

    state: BuildState
    """As it was stored at the time."""
    rows_in: int
    rows_bad: int
    results: list[Result]
    warnings: list[FailedCheck]
    notes: list[str]


class Build(Inputs, ABC):
    """Brings one derived table up to date. A subclass says which slice to compute again, and computes it."""

    unit: Sequence[str]

    def __init__(self, session: Session, cache: BuildCache | None = None) -> None:
        super().__init__(session, cache)
        self.rows_in = 0
        self.notes: list[str] = []
        self.confirmed: Confirmation | None = None
        """Given to a full refresh, it spares computing the table."""

    @abstractmethod
    def shape(self) -> Shape:
        """Without the audit column."""

    @abstractmethod
    def compute(self, is_whole: bool) -> Slice: ...

    def definition(self) -> list[object]:
        """Further things that decide the table's rows."""
        return []

    def has_own_work(self) -> bool:
        return False

    def check(self, gate: Gate, old: Staged, is_whole: bool) -> Sql:
        """Runs the checks, and returns the rows to publish in place of the `old` ones."""
        table = self.step.declaration

        def published(columns: Sequence[str]) -> Sql:
            if is_whole:
                return sql("FROM {old} LIMIT 0", old=old)
            query = sql("SELECT {names} FROM {table}", names=columns, table=self.step.table)
            stored = self.warehouse.pull(query, {name: self.columns[name] for name in columns})
            return sql("FROM {stored} EXCEPT ALL SELECT {names} FROM {old}", stored=stored, names=columns, old=old)

        gate.expect_of_each_row(table.checks, gate.passing())
        gate.expect_of_all_rows(table.checks, gate.passing(), published)
        return gate.passing()

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        quarantine.collect(
            gate.failures(), gate.staged.rows, key_text(self.step.declaration.key), row_text(self.columns)
        )

    def shares(self, quarantine: Quarantine, gate: Gate) -> list[tuple[int, int]]:
        return [(self.stage.count(quarantine.unjudged) if quarantine.rows else 0, gate.rows)]

    def audit_batch(self, candidate: Candidate) -> Iterable[Result]:
        """The built-in audits that block, on the table as it would be."""
        return ()

    def audit_published(self, since: int, trusted: int) -> Iterable[Result]:
        """Of the rows written after the batch `since`. Those up to `trusted` were audited as they were published."""
        return ()

    def warnings(self, candidate: Candidate, built_in: Mapping[str, Sql | None] | None = None) -> list[FailedCheck]:
        """Those that stand once the slice is published."""

        def seen(key: Sequence[str]) -> Sql:
            both = "SELECT {key} FROM {old} UNION ALL SELECT {key} FROM {new}"
            return sql(both, key=key, old=candidate.replacement.old, new=candidate.gate.staged)

        before = self.state.failed.get(self.step.table, [])
        return standing_warnings(
            self.session, candidate.gate, before, None if candidate.slice.is_whole else seen, built_in
        )

    def is_rewrite(self, batch: Batch, replacement: Replacement) -> bool:
        """Whether readers must compare everything to follow this batch. May note on the batch what it affects."""
        return False

    def restatement(self, change: Change) -> Recorded | None:
        """What the batch changes on finished dates, and why."""
        return None

    def publish_more(self, batch: Batch, days: list[date]) -> None:
        """Part of the batch's transaction."""
        self.session.ledger.mark_days(self.step.table, days, batch.batch_id)

    def _fingerprint(self, step: Step | None = None) -> str:
        step = step or self.step

        def text() -> str | None:
            return step.select.tree.sql("mysql", comments=False) if step.select else None

        return fingerprint(
            step.kind,
            step.declaration.model_dump(exclude=NO_PART_OF_ROWS),
            self.once("text", text) if step is self.step else text(),
            [self.states[table].columns for table in step.upstream],
            self.session.clock.zone,
            self.definition(),
            *([MEANING] if step.select else []),
        )

    def _personal(self) -> list[str]:
        return sorted(personal_columns(self.session.project)[self.step.table])

    @property
    def is_redefined(self) -> bool:
        """New names alone define nothing anew, and a name that has passed to another table does."""
        forms = chain([self.step], under_former_names(self.step, self.states))
        is_known = self.state.fingerprint in map(self._fingerprint, forms)
        return self.state.used.keys() != {*self.step.upstream} or not is_known

    def _fits(self) -> bool:
        """Whether the stored table has the columns and the key that it is to have."""
        state, stored = self.state, self.step.table in self.warehouse.tables()
        if not state.kind:
            refuse_foreign(self.session, state)
        is_same = (list(state.columns.items()), state.key) == (list(self.columns.items()), list(self.shape().key))
        return stored and bool(state.fingerprint) and is_same

    def _prepare(self, fits: bool, is_whole: bool) -> Candidate:
        session, step = self.session, self.step
        if is_redefined := not fits or self.is_redefined:
            verify_checks(step, self.columns)
        slice = self.compute(
            is_whole
            or is_redefined
            or any(self.states[table].last_rewrite > self.used(table) for table in step.upstream)
            # Which rows such a check holds back depends on all the others.
            or any(check.severity == "quarantine" and not is_row_wise(check) for check in step.declaration.checks)
        )
        published = (slice.published or sql("{t} AS t", t=step.table)) if fits else None
        replacement = Replacement(session, self.columns, self.unit, published)
        gate = Gate(session, slice.new, self.columns)
        rows = self.check(gate, replacement.old, slice.is_whole)
        self.collect(quarantine := Quarantine(session), gate)
        replacement.compare(rows)
        if quarantine.rows:
            self.notes.append(f"{quarantine.rows:,} in quarantine")
        return Candidate(slice, gate, quarantine, replacement)

    def compare(self) -> Outcome:
        """Computes the whole table, and counts what differs from the published one."""
        found = self._prepare(self._fits(), is_whole=True)
        blockers = found.gate.blockers
        differences = found.replacement.rows or found.quarantine.differences(found.slice.covered) or len(blockers)
        return Outcome(self.step.table, self.rows_in, differences, "; ".join([*self.notes, *map(str, blockers)]))

    @property
    def rows_to_read(self) -> float:
        """Of the largest table that computing all of this one goes through."""
        counts = (self.states[table].rows for table in (self.step.table, *self.step.upstream))
        return max(math.inf if rows is None else rows for rows in counts)

    @property
    def is_confirmable(self) -> bool:
        """Whether the table, once it has caught up with its inputs, is expected to be what computing it gives."""
        is_current = self._fits() and not self.is_redefined
        return is_current and None not in self.session.ledger.days(self.step.table).values()

    def confirm(self) -> Confirmation | None:
        """Computes and checks the whole table, and writes nothing. None if `run` would have something to mend."""
        stored, found = self.state.model_copy(deep=True), self._prepare(fits=True, is_whole=True)
        if found.replacement.rows or found.quarantine.differences(found.slice.covered):
            return None
        self._audit(found, self.session.new_batch())
        if found.gate.blockers or self.state != stored or stored.rows != found.replacement.old.count:
            return None
        results, warnings = found.gate.results, self.warnings(found)
        return Confirmation(stored, self.rows_in, found.quarantine.rows, results, warnings, self.notes)

    def _accept(self, confirmed: Confirmation) -> Outcome | None:
        """Records what `confirm` found earlier. Batches since then followed from right rows, and stay as they are.

        None if the table has to be computed again after all.
        """
        session, table, state, then = self.session, self.step.table, self.state, confirmed.state
        if not self.is_confirmable or (state.fingerprint, state.last_rewrite) != (then.fingerprint, then.last_rewrite):
            return None
        if state.failed == then.failed:
            state.failed = {table: confirmed.warnings}
        elif {one.name for one in confirmed.warnings} != {one.name for one in then.failed.get(table, ())}:
            # Not by their counts: a running count of many rows is only an upper bound.
            return None
        batch = session.new_batch()
        batch.rows_in, batch.rows_bad = confirmed.rows_in, confirmed.rows_bad
        if (state.last_batch, state.used) == (then.last_batch, then.used) and not self.changed_upstream():
            state.last_audit, state.audited_rows = batch.batch_id, then.counted[1]
        elif session.ledger.is_blocked(table):
            # A later batch was refused, and a passing one on top of it would hide that.
            return None
        with self.warehouse.transaction():
            record(session.ledger, batch, confirmed.results)
            session.ledger.save_state(table, state)
        note = "; ".join([*confirmed.notes, *warning_notes(confirmed.results)])
        return Outcome(table, confirmed.rows_in, note=note or "no row differs")

    def run(self) -> Outcome:
        if self.confirmed and (accepted := self._accept(self.confirmed)):
            return accepted
        session, table, fits = self.session, self.step.table, self._fits()
        is_current, full_refresh = fits and not self.is_redefined, session.request.full_refresh
        definition = self.once("definition", lambda: definition_of(session.project, self.step))
        if is_current and (self.state.personal is None or self.state.definition != definition):
            self.state.personal = self._personal() if self.state.personal is None else self.state.personal
            self.state.definition = definition
            with self.warehouse.transaction():
                session.ledger.save_state(table, self.state)
        if is_current and not (full_refresh or self.changed_upstream() or self.has_own_work()):
            # An audit may be new, and so may the rows of another table that it reads.
            stop_if_audits_fail(session, judge_audits(session))
            return Outcome(table, note="; ".join(self.notes) or "nothing new upstream")
        candidate = self._prepare(fits, full_refresh)
        batch, before = self._judge(candidate), self.state.last_batch
        self._publish(candidate, batch, fits)
        replacement = candidate.replacement
        if not candidate.slice.is_whole and any(one.has_lost_its_rows for one in self.state.failed[table]):
            # The rows that a warning showed are corrected. Only the whole table can say which others are left.
            self._publish(whole := self._prepare(fits, is_whole=True), self._judge(whole), fits)
        elif self.cache and fits and 0 < replacement.rows <= self.cache.most_rows:
            added, removed = map(self.stage.arrow, (replacement.added, replacement.removed))
            self.cache.deltas[table] = Delta(before, batch.batch_id, added, removed)
        note = "; ".join([*self.notes, *warning_notes(candidate.gate.results)])
        return Outcome(table, self.rows_in, replacement.rows, note or ("" if replacement.rows else "no row differs"))

    def _judge(self, candidate: Candidate) -> Batch:
        """Raises BlockedError."""
        session, gate, quarantine, batch = self.session, candidate.gate, candidate.quarantine, self.session.new_batch()
        batch.rows_in, batch.rows_out, batch.rows_bad = self.rows_in, candidate.replacement.rows, quarantine.rows
        self._audit(candidate, batch)
        stop_if_blocked(session, batch, gate, quarantine, candidate.slice.covered)
        return batch

    def _audit(self, candidate: Candidate, batch: Batch) -> None:
        session, gate, quarantine = self.session, candidate.gate, candidate.quarantine

        def draft_of(name: str) -> Draft | None:
            return candidate.replacement.draft(batch.batch_id) if name == self.step.table else None

        judge_bad_rows(session, gate, self.shares(quarantine, gate))
        if not gate.blockers:
            gate.results += [*self.audit_batch(candidate), *judge_audits(session, draft_of)]

    def _last_loss(self, batch: Batch, replacement: Replacement) -> dict[str, int] | None:
        """It is kept only for a table that a fact, a dimension or a mart reads."""
        steps = self.session.project.steps.values()
        if not any(step.select and self.step.table in step.upstream for step in steps):
            return None
        known = self.state.last_loss
        before = dict.fromkeys(self.columns, self.state.last_batch) if known is None else known
        return before | dict.fromkeys(replacement.lost_columns(self.shape().key), batch.batch_id)

    def _record(self, replacement: Replacement, batch: Batch, fits: bool, days: list[date]) -> Recorded | None:
        """An edit is on record even where it restates nothing, since a table below may have to name it."""
        project, step, state, edits = self.session.project, self.step, self.state, []
        is_built = bool(state.columns) and (fits or step.table in self.warehouse.tables())
        if not fits or self.is_redefined:
            before, state.definition = state.definition, definition_of(project, step)
            edits = edits_between(project, step, before, state.definition)
        is_wanted = self.session.request.records_restatements and project.settings.housekeeping.keep_restatement_days
        if not (is_built and is_wanted):
            return None
        if recorded := self.restatement(Change(batch, replacement, fits, days, edits)):
            state.last_restatement = batch.batch_id
            return recorded
        return (
            (Restatement(step.table, batch.batch_id, batch.written_at, 0, 0, 0, Summary(), edits), [])
            if edits
            else None
        )

    def _publish(self, candidate: Candidate, batch: Batch, fits: bool) -> None:
        session, step, state, shape = self.session, self.step, self.state, self.shape()
        gate, replacement, records = candidate.gate, candidate.replacement, Records(self.warehouse)
        recorded = self._record(replacement, batch, fits, days := replacement.days(step.date_column))
        state.failed, stored_rows = {step.table: self.warnings(candidate)}, state.rows
        if candidate.slice.is_whole:
            state.last_audit, state.audited_rows = batch.batch_id, self.stage.count(replacement.new)
        if self.is_rewrite(batch, replacement) or not fits:
            state.last_rewrite = batch.batch_id
        state.last_loss = self._last_loss(batch, replacement)
        if replacement.rows or not fits:
            state.last_batch = batch.batch_id
        personal = self._personal()
        if not fits:
            # After a crash the table is either the old one or the new.
            stored = session.ledger.state(step.table, BuildState)
            stored.personal = sorted({*personal, *(stored.personal or ())})
            if recorded:
                # The old rows will be gone, and a rerun could not work this out again.
                with self.warehouse.transaction():
                    records.add(*recorded)
                    stored.recorded_ahead = batch.batch_id
                    session.ledger.save_state(step.table, stored.in_doubt(step.kind))
            session.swap_in(
                replace(shape, columns=shape.columns | BATCH_COLUMN, date_column=step.date_column),
                replacement.numbered(batch.batch_id),
                stored,
            )
        state.kind, state.key, state.columns = step.kind, list(shape.key), self.columns
        state.fingerprint, state.personal = self._fingerprint(), personal
        state.is_last_copy = False
        state.used = {table: self.states[table].last_batch for table in step.upstream}
        with self.warehouse.transaction():
            if fits:
                replacement.write(batch.batch_id, shape.key)
                if recorded:
                    records.add(*recorded)
            elif state.recorded_ahead:
                records.renumber(step.table, state.recorded_ahead, batch.batch_id)
                state.recorded_ahead, state.last_restatement = None, batch.batch_id
            candidate.quarantine.write(
                batch.batch_id, sql("(is_blocked OR {covered})", covered=candidate.slice.covered)
            )
            self.publish_more(batch, days)
            record_gate(session, batch, gate)
            if candidate.slice.is_whole:
                state.counted = state.last_batch, state.audited_rows
            elif stored_rows is not None:
                state.counted = state.last_batch, stored_rows + replacement.growth
            session.ledger.save_state(step.table, state)
