"""One run of a flow: a request, for a target. The layers below take whichever of the two they need."""

from dataclasses import dataclass

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.project.steps import Step, checkpoint_of
from meshmart.state.request import Request
from meshmart.state.target import Target


@dataclass(frozen=True)
class Run(Request, Target):
    def __post_init__(self) -> None:
        if self.as_of and self.as_of > self.project.clock.day_of(now()):
            raise MeshmartError(f"The as-of date, {self.as_of}, has not begun yet in the shop's time zone.")
        for table in self.accept - self.project.tables.keys():
            raise MeshmartError(f"There is no table {table} to accept. {suggestion(table, self.project.steps)}")

    @property
    def steps(self) -> list[Step]:
        return [step for step in self.project.steps_of(self.flow) if self.takes(step.table)]

    @property
    def tasks(self) -> list[str]:
        closing = {checkpoint_of(step.layer) for step in self.judged(self.project)}
        return [task for task in self.project.tasks_of(self.flow) if task in closing or self.takes(task)]
