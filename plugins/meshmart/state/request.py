"""What a run was asked to do."""

from dataclasses import dataclass, field
from datetime import date, datetime

from meshmart.core.business_time import Window, now
from meshmart.project.graph import Project
from meshmart.project.selection import with_those_above
from meshmart.project.steps import Step


@dataclass(frozen=True, kw_only=True)
class Request:
    run_id: str = field(default_factory=lambda: f"cli__{now().isoformat()}")
    flow: str | None = None
    """Whose tables the run works on; None for all."""
    selected: frozenset[str] | None = None
    """The only tables that it works on, if it was given names."""
    window: Window = field(default_factory=Window)
    as_of: date | None = None
    accept: frozenset[str] = frozenset()
    """Tables whose guards are waived in this run."""
    fired_at: datetime | None = None
    """When the schedule started this run."""
    full_refresh: bool = False
    """Whether to read and compute everything again, and not only what is new. Only what differs is written."""
    meshjoin_budget: int | None = None
    load_id: str | None = None
    """Tells apart the passes of a run that makes many."""
    keeps_details: bool = True
    """Whether a batch that passes is stored with its check results and profiles."""
    records_restatements: bool = True

    def takes(self, table: str) -> bool:
        return self.selected is None or table in self.selected

    def left_out(self, project: Project) -> list[str]:
        """The tables that the same flows would have taken without a selection."""
        flows_of = project.flows_of
        flows = {self.flow} if self.flow else {flow for table in self.selected or () for flow in flows_of[table]}
        return [table for table in project.tables if not self.takes(table) and flows & flows_of[table]]

    def judged(self, project: Project) -> list[Step]:
        """By the checkpoints. They also judge what a selection is built from, or it would be a way around them."""
        steps = project.steps_of(self.flow)
        if self.selected is None:
            return steps
        judged = with_those_above(project, self.selected)
        return [step for step in steps if step.table in judged]
