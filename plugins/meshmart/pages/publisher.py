"""Brings the pages' files up to date after a step."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from meshmart.core.fingerprints import fingerprint
from meshmart.engines import Warehouse
from meshmart.pages import extracts
from meshmart.pages.masking import Masker
from meshmart.pages.records import COMMAND_LINE, Attempt, BatchRecord, Point, QuarantineRecord, StepRecord
from meshmart.pages.restatements import publish_restatements
from meshmart.pages.store import Store
from meshmart.project.privacy import personal_columns
from meshmart.state.request import Request
from meshmart.state.status import Survey, own_status, survey_of
from meshmart.state.target import Target
from meshmart.state.wrong_rows import marks_of

log = logging.getLogger(__name__)

KEPT_FAILURES = 5
TREND_RUNS = 30
SURVEY_PAUSE = timedelta(seconds=10)


def publish_step(
    target: Target, request: Request, warehouse: Warehouse | None, logged: Mapping[str, object], surveys: bool = True
) -> None:
    """Takes the step's row of meta_run_log. The caller holds the warehouse's lock, so no two publish at once.

    Without a warehouse, the step has failed to reach it. Without `surveys`, only its own table's files are written.
    """
    try:
        attempt = Attempt.model_validate({**logged, "note": extracts.shortened(str(logged["note"]))})
        if warehouse:
            _Publisher(target, request, warehouse).publish(str(logged["table_name"]), attempt, surveys)
        else:
            _Recorder(target, request).record_outage(str(logged["table_name"]), attempt)
    except Exception as error:
        log.warning("The quality pages were not updated after %s: %s", logged["table_name"], _reason(error))


def publish_freshness(target: Target, request: Request, warehouse: Warehouse) -> None:
    """For a live loop, which logs few of its steps, and after a write outside any step."""
    try:
        _Publisher(target, request, warehouse).survey()
    except Exception as error:
        log.warning("The overview's freshness was not updated: %s", _reason(error))


def _reason(error: Exception) -> object:
    """The load has committed, and no page is worth failing it. Other errors' texts could quote a row."""
    return error if isinstance(error, OSError) else type(error).__name__


def _worth_keeping(batches: Sequence[BatchRecord], with_failures: Collection[int]) -> list[BatchRecord]:
    """Of batches with the newest first. Warnings are counted apart, so that they cannot push out a blocked batch."""
    blocked = [batch for batch in batches if batch.is_blocked]
    warned = [batch for batch in batches if not batch.is_blocked and batch.batch_id in with_failures]
    chosen = {batch.batch_id for batch in (*batches[:1], *blocked[:KEPT_FAILURES], *warned[:KEPT_FAILURES])}
    return [batch for batch in batches if batch.batch_id in chosen]


class _Recorder:
    """Writes what needs no warehouse."""

    def __init__(self, target: Target, request: Request) -> None:
        self.target, self.request = target, request
        self.store, self.masker = Store(target.project), Masker(target.project)
        # Airflow gives this to each task, and to the processes that the task starts.
        self.dag_id = os.environ.get("AIRFLOW_CTX_DAG_ID", COMMAND_LINE)

    def record_outage(self, table: str, attempt: Attempt) -> None:
        """A mistyped address says nothing of the warehouse that the pages describe."""
        if self.dag_id or self.store.survey().warehouse in ("", self.target.connections.warehouse_name):
            step = self._continued(self.store.step(self.dag_id, self.request.run_id, table), table, attempt)
            self.store.save_step(self.masker.step(step))
            self._add_to_trend(step)

    def _continued(self, before: StepRecord | None, table: str, attempt: Attempt) -> StepRecord:
        run = self.request
        if before is None:
            return StepRecord(
                table=table,
                dag_id=self.dag_id,
                run_id=run.run_id,
                flow=run.flow,
                left_out=len(run.left_out(self.target.project)),
                latest=attempt,
                is_of_loop=run.load_id is not None,
                masked=self.masker.quotable(table),
            )
        step = self.masker.step(before)
        if step.latest.has_failed or not step.is_of_loop:
            step.earlier = [step.latest, *step.earlier][:KEPT_FAILURES]
        step.latest = attempt
        return step

    def _add_to_trend(self, step: StepRecord, survey: Survey | None = None) -> None:
        record = self.store.table(step.table)
        if survey and step.table in survey.tables:
            record.columns = survey.tables[step.table].columns
        point = Point(
            dag_id=step.dag_id,
            run_id=step.run_id,
            ended_at=step.latest.ended_at,
            seconds=step.latest.seconds,
            level=step.level,
            checks=len({check.check_name for batch in step.standing for check in batch.checks}),
            failed_checks=len({check.check_name for batch in step.standing for check in batch.failed_checks}),
        )
        others = [one for one in record.trend if (one.dag_id, one.run_id) != (step.dag_id, step.run_id)]
        record.trend = [*others, point][-TREND_RUNS:]
        if step.table in self.target.project.checkpoints:
            flows = [step.flow] if step.flow else self.target.project.flows
            record.failures = {flow: one for flow, one in record.failures.items() if flow not in flows}
            record.failures |= dict.fromkeys(flows if step.latest.has_failed else (), point)
        record.dag_ids = sorted({*record.dag_ids, step.dag_id} - {COMMAND_LINE})
        self.store.save_table(step.table, record)


class _Publisher(_Recorder):
    def __init__(self, target: Target, request: Request, warehouse: Warehouse) -> None:
        super().__init__(target, request)
        self.warehouse = warehouse

    def publish(self, table: str, attempt: Attempt, surveys: bool) -> None:
        before = self.store.step(self.dag_id, self.request.run_id, table)
        step = self._continued(before, table, attempt)
        has_written = self._add_batches(step)
        # A loop comes by every second, and a survey reads the state of the whole warehouse.
        is_routine = (
            step.is_of_loop
            and before is not None
            and before.latest.status == attempt.status
            and before.surveyed_at is not None
            and attempt.ended_at - before.surveyed_at < SURVEY_PAUSE
            and not (has_written and self._is_shown_as_pending(table))
        )
        survey = None
        if not is_routine:
            survey = self.survey() if surveys else self._survey_of_one(table)
            step.surveyed_at = attempt.ended_at
            self._note_warnings(step, survey)
        if has_written or (before and before.has_warnings and not step.has_warnings):
            step.since = attempt.started_at
        if step.is_of_loop:
            step.rows_in, step.rows_out = step.rows_in + attempt.rows_in, step.rows_out + attempt.rows_out
        elif has_written:
            step.rows_in, step.rows_out = attempt.rows_in, attempt.rows_out
        self.store.save_step(self.masker.step(step))
        self._add_to_trend(step, survey)
        if surveys and not is_routine:
            self._drop_unmasked_rows()
        elif table in self.target.project.steps and (has_written or not is_routine):
            self._refresh([table])

    def _survey_of_one(self, table: str) -> Survey:
        """With only what a step's own records take from it."""
        step = self.target.project.steps.get(table)
        return Survey(tables={table: own_status(self.warehouse, step)} if step else {})

    @staticmethod
    def _note_warnings(step: StepRecord, survey: Survey) -> None:
        """What a checkpoint finds in the table is for the checkpoint's own step to say."""
        if status := survey.tables.get(step.table):
            step.has_warnings = bool(status.quarantined or status.warnings)

    def _is_shown_as_pending(self, table: str) -> bool:
        """Then a loop that stopped now would leave the pages showing work that is done."""
        status = self.store.survey().tables.get(table)
        return bool(status and status.pending)

    def _add_batches(self, step: StepRecord) -> bool:
        new = extracts.batches_since(self.warehouse, step.table, step.run_id, step.latest.started_at)
        if not new:
            return False
        step.batch_count += len(new)
        if len(new) > 1:
            new = _worth_keeping(new, extracts.with_failed_checks(self.warehouse, new))
        extracts.add_details(self.warehouse, step.table, new)
        batches = [*new, *step.batches]
        step.batches = _worth_keeping(batches, {batch.batch_id for batch in batches if batch.failed_checks})
        return True

    def survey(self) -> Survey:
        project = self.target.project
        survey = survey_of(project, self.warehouse)
        survey.warehouse = self.target.connections.warehouse_name
        survey.drop_unmasked_rows(personal_columns(project))
        self.store.save_survey(survey)
        self._refresh(project.steps)
        publish_restatements(project, self.warehouse, self.store)
        return survey

    def _drop_unmasked_rows(self) -> None:
        project = self.target.project
        personal = personal_columns(project)
        marks = marks_of(personal, personal)
        for task in project.tasks if marks else ():
            if (record := self.store.table(task)).audit_marks != marks:
                for step in self.store.all_steps_of(task):
                    if step.drop_unmasked_rows(personal):
                        self.store.amend_step(step)
                self.store.save_table(task, record.model_copy(update={"audit_marks": marks}))

    def _refresh(self, tables: Collection[str]) -> None:
        """Rewrites the files of those tables whose quarantined rows or personal columns have changed."""
        for table, (count, marks) in extracts.quarantine_marks(self.warehouse, tables).items():
            record, personal = self.store.table(table), self.masker.quotable(table)
            declared = self.target.project.steps.get(table)
            print_now = fingerprint(count, marks, personal, declared and list(declared.declaration.columns))
            if record.quarantine_print == print_now:
                continue
            if set(personal) - set(record.masked):
                for step in self.store.all_steps_of(table):
                    if step.masked != personal:
                        self.store.amend_step(self.masker.step(step))
            rows = extracts.bad_rows(self.warehouse, table, extracts.QUARANTINE_ROWS) if count else []
            masked = [self.masker.row(table, row) for row in rows]
            self.store.save_quarantine(table, QuarantineRecord(total=count, rows=masked))
            record.masked, record.quarantined, record.quarantine_print = personal, count, print_now
            self.store.save_table(table, record)
