"""A task that did not get through, and what cures it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from meshmart.pages.records import COMMAND_LINE, StepRecord
from meshmart.project.graph import Project
from meshmart.project.settings import DAILY_FLOW
from meshmart.state.account import Stop


@dataclass(frozen=True)
class Problem:
    project: Project
    task: str
    dag_id: str = COMMAND_LINE
    run_id: str | None = None
    """None if the pages have no record of the run."""
    step: StepRecord | None = None
    """None if the task ended without publishing its failure: killed, or cut off from the warehouse."""
    states: Mapping[str, str | None] = field(default_factory=dict)
    """Of the tasks of its run."""
    stop: Stop | None = None
    """How it stands now, where it is shown for the warehouse and not for its run."""

    @property
    def mistake(self) -> str:
        return broken.problem if (broken := self.project.broken.get(self.task)) else ""

    @property
    def is_step(self) -> bool:
        """Other tasks, such as the one that writes the reports, never publish."""
        return self.task in self.project.tasks

    @property
    def is_blocked(self) -> bool:
        return self.stop.why == "blocked" if self.stop else bool(self.step and self.step.blocked)

    @property
    def headline(self) -> str:
        if self.mistake:
            return f"{self.task} has a mistake"
        if self.is_blocked:
            return f"{self.task} is blocked"
        is_silent = self.run_id and self.step is None and self.is_step
        return f"{self.task} failed before it could report" if is_silent else f"{self.task} failed"

    @property
    def flow(self) -> str | None:
        return self.step.flow if self.step else self.dag_id if self.dag_id in self.project.flows else None

    @property
    def held_back(self) -> list[str]:
        flow, flows_of = None if self.stop else self.flow, self.project.flows_of
        below = self.stop.held_back if self.stop else self.project.below(self.task)
        return [table for table in below if table in flows_of and (not flow or flow in flows_of[table])]

    @cached_property
    def _blocking(self) -> list[str]:
        """The names of the checks that blocked it."""
        batches = self.step.blocked if self.step else []
        return [check.check_name for batch in batches for check in batch.failed_checks if check.level == "bad"]

    @property
    def is_damage(self) -> bool:
        """Whether a built-in audit has failed on published rows, which no correction of the source mends."""
        steps = self.project.steps.values()
        declared = {f"{step.table}: {audit.name}" for step in steps for audit, _ in step.audits}
        return self.task in self.project.checkpoints and not declared.issuperset(self._blocking)

    @property
    def keeps_history(self) -> bool:
        """Then a bad read stays in it, whatever the source says later."""
        step = self.project.steps.get(self.task)
        return bool(step and step.kind == "history")

    @cached_property
    def _starts(self) -> list[str]:
        """A corrected source reaches a blocked table only by landing again."""
        if not self.is_blocked or self.is_damage:
            return [self.task]
        audited = [name.partition(": ")[0] for name in self._blocking] or None
        return self.project.landings_to_correct(self.task, audited) or [self.task]

    @property
    def to_clear(self) -> list[str]:
        """Any one of these, in its run."""
        own = [name for name in self._starts if name in self.states]
        if own or self.task not in self.states:
            return own or [name for name, state in self.states.items() if state == "failed"]
        return [self.task]

    @property
    def other_flows(self) -> list[str]:
        """Those that land what may have to be corrected, where its run does not."""
        return [flow for flow in self._flows if flow != (self.flow or DAILY_FLOW)] if self.to_clear else []

    @property
    def commands(self) -> list[str]:
        """Any one of these, for a run that has no task to clear."""
        flows = self._flows or [self.flow or DAILY_FLOW]
        return [f"meshmart run {flow}".removesuffix(f" {DAILY_FLOW}") for flow in flows]

    @property
    def _flows(self) -> list[str]:
        flows_of = self.project.flows_of
        if self._starts == [self.task] and self.flow:
            return [self.flow]
        return [flow for flow in self.project.flows if any(flow in flows_of.get(name, ()) for name in self._starts)]

    @property
    def is_retried(self) -> bool:
        """A live loop tries a step again by itself."""
        return bool(self.step and self.step.is_of_loop and "running" in self.states.values())
