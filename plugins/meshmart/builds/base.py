"""What every write into DW and DM does: stage, checkpoint, publish."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from meshmart.builds.catalog import Catalog
from meshmart.checks.audits import judge_audits
from meshmart.checks.draft import Draft
from meshmart.checks.expectations import is_row_wise, verify_checks
from meshmart.checks.gate import Gate, Result
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.checks.verdict import (
    failed_checks,
    judge_bad_rows,
    record_gate,
    stop_if_audits_fail,
    stop_if_blocked,
    warning_notes,
)
from meshmart.core.errors import MeshmartError
from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import TRUE, Sql, sql
from meshmart.engines import Shape
from meshmart.loads.replacement import BATCH_COLUMN, Replacement
from meshmart.mysql_dialect import MEANING
from meshmart.project.privacy import personal_columns
from meshmart.runtime.run import Outcome, Session
from meshmart.runtime.warmth import Delta
from meshmart.state.identity import refuse_foreign
from meshmart.state.ledger import Batch, TableState, stored_columns


class Build(ABC):
    """Brings one derived table up to date. A subclass says which slice to compute again, and computes it."""

    unit: Sequence[str]
    covered: Sql = TRUE
    """The quarantined rows that belong to the slice."""

    def __init__(self, session: Session) -> None:
        self.session, self.step, self.stage, self.warehouse = session, session.step, session.stage, session.warehouse
        self.states = session.ledger.states()
        self.state = self.states.get(session.table) or TableState()
        for table in self.step.upstream:
            if table not in self.states or not self.states[table].columns:
                raise MeshmartError(f"{session.table} reads {table}, which has not been built. Run that task first.")
        self.catalog = Catalog(session.run.project, self.stage.local, stored_columns(self.states))
        self.columns = self.catalog.columns_of(self.step)
        self.rows_in = 0
        self.notes: list[str] = []

    @abstractmethod
    def shape(self) -> Shape:
        """Without the audit column."""

    @abstractmethod
    def compute(self, is_whole: bool) -> Sql | None:
        """Fills stage_new, with `_row`. Returns the FROM clause of the rows that it replaces, or None for all."""

    def definition(self) -> list[object]:
        """Further things that decide the table's rows."""
        return []

    def has_own_work(self) -> bool:
        return False

    def check(self, gate: Gate, replacement: Replacement) -> Sql:
        """Runs the checks, and returns the rows to publish."""
        table = self.step.declaration

        def published(columns: Sequence[str]) -> Sql:
            if self.is_whole:
                return sql("FROM stage_old LIMIT 0")
            query = sql("SELECT {names} FROM {table}", names=columns, table=self.step.table)
            self.warehouse.pull("stage_published", query, {name: self.columns[name] for name in columns})
            return sql("FROM stage_published EXCEPT ALL SELECT {names} FROM stage_old", names=columns)

        gate.expect_of_each_row(table.checks, gate.passing())
        gate.expect_of_all_rows(table.checks, gate.passing(), published)
        return gate.passing()

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        quarantine.collect(
            gate.failures(), sql("FROM stage_new"), key_text(self.step.declaration.key), row_text(self.columns)
        )

    def shares(self, quarantine: Quarantine, gate: Gate) -> list[tuple[int, int]]:
        return [(self.stage.count(quarantine.unjudged), gate.rows)]

    def is_rewrite(self, batch: Batch, replacement: Replacement) -> bool:
        """Whether readers must compare everything to follow this batch. May note on the batch what it affects."""
        return False

    def publish_more(self, batch: Batch, days: list[date]) -> None:
        """Part of the batch's transaction."""
        self.session.ledger.mark_days(self.step.table, days, batch.batch_id)

    def changed_upstream(self) -> list[str]:
        return [table for table in self.step.upstream if self.states[table].last_batch > self.used(table)]

    def used(self, table: str) -> int:
        return self.state.used.get(table, 0)

    def _fingerprint(self) -> str:
        step = self.step
        return fingerprint(
            step.kind,
            step.declaration.model_dump(exclude={"description", "bad_rows", "audits", "connection", "flow"}),
            step.select and step.select.tree.sql("mysql", comments=False),
            [self.states[table].columns for table in step.upstream],
            self.session.clock.zone,
            self.definition(),
            *([MEANING] if step.select else []),
        )

    def _personal(self) -> list[str]:
        return sorted(personal_columns(self.session.run.project)[self.step.table])

    @property
    def is_redefined(self) -> bool:
        return self.state.fingerprint != self._fingerprint()

    def _audit(self, batch: Batch, replacement: Replacement) -> list[Result]:
        # The built-in audits know this class's subclasses.
        from meshmart.runtime.checkpoints import audit_batch

        def draft_of(name: str) -> Draft | None:
            return replacement.draft(batch.batch_id) if name == self.step.table else None

        return [*audit_batch(self, replacement), *judge_audits(self.session, draft_of)]

    def run(self) -> Outcome:
        session, step, state, mode = self.session, self.step, self.state, self.session.run.mode
        shape = self.shape()
        exists = step.table in self.warehouse.tables()
        if not state.kind:
            refuse_foreign(session, state)
        fits = (
            exists
            and bool(state.fingerprint)
            and (list(state.columns.items()), state.key) == (list(self.columns.items()), list(shape.key))
        )
        is_redefined = not fits or self.is_redefined
        if state.personal is None and fits and not is_redefined and mode != "compare":
            state.personal = self._personal()
            with self.warehouse.transaction():
                session.ledger.save_state(step.table, state)
        if mode == "changes" and not is_redefined and not self.changed_upstream() and not self.has_own_work():
            # An audit may be new, and so may the rows of another table that it reads.
            stop_if_audits_fail(session, judge_audits(session))
            return Outcome(step.table, note="; ".join(self.notes) or "nothing new upstream")
        if is_redefined:
            verify_checks(step, self.columns)
        self.is_whole = (
            mode != "changes"
            or is_redefined
            or any(self.states[table].last_rewrite > self.used(table) for table in step.upstream)
            # Which rows such a check holds back depends on all the others.
            or any(check.severity == "quarantine" and not is_row_wise(check) for check in step.declaration.checks)
        )
        published = self.compute(self.is_whole)
        self.is_whole = published is None
        replacement = Replacement(
            session, self.columns, self.unit, (published or sql("{t} AS t", t=step.table)) if fits else None
        )
        gate = Gate(session, "stage_new", self.columns)
        rows = self.check(gate, replacement)
        quarantine = Quarantine(session)
        self.collect(quarantine, gate)
        changes = replacement.compare(rows)
        if quarantine.rows:
            self.notes.append(f"{quarantine.rows:,} in quarantine")
        if mode == "compare":
            notes = [*self.notes, *map(str, gate.blockers)]
            return Outcome(
                step.table,
                self.rows_in,
                changes or quarantine.differences(self.covered) or len(gate.blockers),
                "; ".join(notes),
            )

        batch = session.new_batch()
        batch.rows_in, batch.rows_out, batch.rows_bad = self.rows_in, changes, quarantine.rows
        judge_bad_rows(session, gate, self.shares(quarantine, gate))
        if not gate.blockers:
            gate.results += self._audit(batch, replacement)
        stop_if_blocked(session, batch, gate, quarantine, self.covered)
        state.failed = {step.table: failed_checks(gate.results)}
        if self.is_whole:
            state.last_audit, state.audited_rows = batch.batch_id, self.stage.count(replacement.new)
        if self.is_rewrite(batch, replacement) or not fits:
            state.last_rewrite = batch.batch_id
        before = state.last_batch
        if changes or not fits:
            state.last_batch = batch.batch_id
        personal = self._personal()
        if not fits:
            # After a crash the table is either the old one or the new.
            doubted = session.ledger.state(step.table)
            doubted.personal = sorted({*personal, *(doubted.personal or ())})
            session.swap_in(
                replace(shape, columns=shape.columns | BATCH_COLUMN, date_column=step.date_column),
                replacement.numbered(batch.batch_id),
                doubted,
            )
        state.kind, state.key, state.columns = step.kind, list(shape.key), self.columns
        state.fingerprint, state.personal = self._fingerprint(), personal
        state.used = {table: self.states[table].last_batch for table in step.upstream}
        with self.warehouse.transaction():
            if fits:
                replacement.write(batch.batch_id, shape.key)
            quarantine.write(batch.batch_id, self.covered)
            self.publish_more(batch, replacement.days(step.date_column))
            record_gate(session, batch, gate)
            session.ledger.save_state(step.table, state)
        warmth = session.run.warmth
        if warmth and fits and 0 < changes <= 2 * session.run.project.settings.live.batch_rows:
            added, removed = map(self.stage.arrow, (replacement.added, replacement.removed))
            warmth.deltas[step.table] = Delta(before, batch.batch_id, added, removed)
        note = "; ".join([*self.notes, *warning_notes(gate.results)])
        return Outcome(step.table, self.rows_in, changes, note or ("" if changes else "no row differs"))
