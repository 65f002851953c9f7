"""The verdict on one run, from what its steps published and the states of its tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from meshmart.pages.records import Level, StepRecord
from meshmart.project.graph import Project
from meshmart.project.privacy import personal_columns

_UNFINISHED = (None, "scheduled", "queued", "running", "restarting", "deferred", "up_for_reschedule", "up_for_retry")
_ORDER = {"bad": 0, "warn": 1}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Verdict:
    level: Level
    word: str
    headline: str


@dataclass(frozen=True)
class Problem:
    task: str
    dag_id: str
    run_id: str
    step: StepRecord | None
    """None if the task ended without publishing its failure: killed, or cut off from the warehouse."""
    is_step: bool
    """Other tasks, such as the one that writes the reports, never publish."""
    held_back: list[str]
    to_clear: list[str]

    @property
    def is_blocked(self) -> bool:
        return bool(self.step and self.step.blocked)

    @property
    def headline(self) -> str:
        if self.step is None and self.is_step:
            return f"{self.task} failed before it could report"
        return f"{self.task} is blocked" if self.is_blocked else f"{self.task} failed"


def verdict_on(problems: Sequence[Problem]) -> Verdict:
    first = problems[0]
    headline = first.headline + (f", and {counted(len(problems) - 1, 'more task')} failed" if problems[1:] else "")
    return Verdict("bad", "Blocked" if first.is_blocked else "Failed", headline)


class RunReport:
    def __init__(
        self, project: Project, dag_id: str, run_id: str, steps: Sequence[StepRecord], states: Mapping[str, str | None]
    ) -> None:
        self.project, self.dag_id, self.run_id, self.states = project, dag_id, run_id, states
        places = {task: place for place, task in enumerate(project.tasks)}
        self.steps = sorted(steps, key=lambda step: (_ORDER.get(step.level, 2), places[step.table]))
        if any(check.wrong_rows for step in steps for batch in step.batches for check in batch.checks):
            personal = personal_columns(project)
            for step in steps:
                step.drop_unmasked_rows(personal)
        self.problems = self._problems()

    def _problems(self) -> list[Problem]:
        failed = {step.table: step for step in self.steps if step.latest.has_failed}
        # A task that runs many steps, as a live loop does, is explained by the one that failed.
        silent = [
            task
            for task, state in sorted(self.states.items())
            if state in ("failed", "up_for_retry") and task not in failed and (task in self.project.tasks or not failed)
        ]
        return [self._problem(task, failed.get(task)) for task in (*failed, *silent)]

    def _problem(self, task: str, step: StepRecord | None) -> Problem:
        flow = step.flow if step else self.dag_id if self.dag_id in self.project.flows else None
        in_flow = {one.table for one in self.project.steps_of(flow)}
        held_back = [table for table in self.project.below(task) if table in in_flow]
        # A corrected source reaches a blocked table only by landing again.
        to_clear = (self.project.landings_above(task) if step and step.blocked else []) or [task]
        failed = [name for name, state in self.states.items() if state == "failed"]
        to_clear = [name for name in to_clear if name in self.states] or failed
        return Problem(task, self.dag_id, self.run_id, step, task in self.project.tasks, held_back, to_clear)

    @property
    def verdict(self) -> Verdict:
        if self.problems:
            return verdict_on(self.problems)
        if any(state in _UNFINISHED for state in self.states.values()):
            return Verdict("busy", "Running", "The run has not finished, and nothing has failed so far")
        if not self.steps:
            return Verdict("idle", "No tables", "There is no quality report for this run")
        if warned := sum(step.level == "warn" for step in self.steps):
            return Verdict("warn", "Warnings", f"Published, with warnings on {counted(warned, 'table')}")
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
        return [table for table in self.project.steps if any(table in one.held_back for one in self.problems)]

    @property
    def ended_at(self) -> datetime | None:
        return max((step.latest.ended_at for step in self.steps), default=None)
