"""The verdict on one run, from what its steps published and the states of its tasks."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from meshmart.pages.problems import Problem
from meshmart.pages.records import StepRecord
from meshmart.project.graph import Project
from meshmart.project.privacy import personal_columns
from meshmart.state.account import Verdict, counted, verdict_on

_UNFINISHED = (None, "scheduled", "queued", "running", "restarting", "deferred", "up_for_reschedule", "up_for_retry")
_ORDER = {"bad": 0, "warn": 1}


class RunReport:
    def __init__(
        self,
        project: Project,
        dag_id: str,
        run_id: str,
        steps: Sequence[StepRecord],
        states: Mapping[str, str | None],
        refusal: str = "",
    ) -> None:
        self.project, self.dag_id, self.run_id, self.states = project, dag_id, run_id, states
        places = {task: place for place, task in enumerate(project.tasks)}
        self.steps = sorted(steps, key=lambda step: (_ORDER.get(step.level, 2), places[step.table]))
        if any(check.wrong_rows for step in steps for batch in step.batches for check in batch.checks):
            personal = personal_columns(project)
            for step in steps:
                step.drop_unmasked_rows(personal)
        self.refusal = "" if steps else refusal
        self.problems = [] if self.refusal else self._problems()

    def _problems(self) -> list[Problem]:
        failed = {step.table: step for step in self.steps if step.latest.has_failed}
        # A task that runs many steps, as a live loop does, is explained by the one that failed.
        silent = [
            task
            for task, state in sorted(self.states.items())
            if state in ("failed", "up_for_retry") and task not in failed and (task in self.project.tasks or not failed)
        ]
        return [
            Problem(self.project, task, self.dag_id, self.run_id, failed.get(task), self.states)
            for task in (*failed, *silent)
        ]

    @property
    def verdict(self) -> Verdict:
        if self.refusal:
            return Verdict("bad", "Refused", "The run did nothing, because its form cannot be honoured")
        if self.problems:
            return verdict_on(self.problems[0].headline, self.problems[0].is_blocked, len(self.problems) - 1)
        if any(state in _UNFINISHED for state in self.states.values()):
            return Verdict("busy", "Running", "The run has not finished, and nothing has failed so far")
        if not self.steps:
            return Verdict("idle", "No tables", "There is no quality report for this run")
        if warned := sum(step.level == "warn" for step in self.steps):
            return Verdict("warn", "Warnings", f"Published, with warnings on {counted(warned, 'table')}")
        if left_out := max(step.left_out for step in self.steps):
            return Verdict("busy", "Partial", f"The selected tables passed, and {left_out:,} more did not run")
        if not self.checks:
            return Verdict("good", "Nothing new", "There was nothing new to publish")
        return Verdict("good", "Good", "Published, and every check passed")

    @property
    def checks(self) -> int:
        return sum(len(batch.checks) for step in self.steps for batch in step.standing)

    @property
    def failed_checks(self) -> int:
        return sum(len(batch.failed_checks) for step in self.steps for batch in step.standing)

    @property
    def rows_written(self) -> int:
        return sum(step.rows_out for step in self.steps)

    @property
    def held_back(self) -> list[str]:
        return [table for table in self.project.tables if any(table in one.held_back for one in self.problems)]

    @property
    def ended_at(self) -> datetime | None:
        return max((step.latest.ended_at for step in self.steps), default=None)
