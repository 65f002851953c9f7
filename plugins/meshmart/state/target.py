"""A project with the sources and the warehouse that it works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from meshmart.connections.locations import Connections
from meshmart.core.errors import MeshmartError
from meshmart.engines import Engine, EngineOptions, Warehouse, engine_for
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.sources import Source, source_at
from meshmart.state.environments import Environment
from meshmart.state.migrations import set_up, stored_version
from meshmart.state.relocation import finish_pending, pending
from meshmart.state.request import Request
from meshmart.state.session import Session


@dataclass(frozen=True)
class Target:
    project: Project
    connections: Connections
    environment: str | None = None
    """Its sessions then see that environment's tables in place of production's, and can write to no others."""

    @property
    def is_production(self) -> bool:
        return not self.environment

    def source_of(self, step: Step) -> Source:
        return source_at(self.connections.location_of(step.connection))

    @cached_property
    def engine(self) -> Engine:
        options = EngineOptions(self.project.settings.stage_memory, self.connections.state, self.project.root)
        return engine_for(self.connections.warehouse, options)

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        with self.engine.writing() as warehouse:
            if self.environment:
                yield self._environment_in(warehouse, self.environment)
                return
            if not warehouse.is_resumed:
                set_up(warehouse)
                finish_pending(warehouse)
            yield warehouse

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        with self.engine.reading() as warehouse:
            if self.environment:
                yield self._environment_in(warehouse, self.environment)
                return
            self._refuse_empty(warehouse)
            if not pending(warehouse):
                yield warehouse
                return
        # A table is between two names. A writer waits until that is over, or finishes it.
        with self.writing():
            pass
        with self.reading() as warehouse:
            yield warehouse

    def _refuse_empty(self, warehouse: Warehouse) -> None:
        if stored_version(warehouse) is None:
            raise MeshmartError(f"The warehouse {self.connections.warehouse_name} is empty. Load it: meshmart run")

    def require_whole(self, production: Warehouse) -> None:
        """For work that may not write to production, and so cannot set it up or mend it."""
        self._refuse_empty(production)
        if job := pending(production):
            raise MeshmartError(f"meshmart is {job}, or was cut short at it. Try again after: meshmart status")

    def _environment_in(self, production: Warehouse, name: str) -> Warehouse:
        self.require_whole(production)
        return Environment.open(production, name)

    def require_warehouse(self) -> None:
        """For work that should not set up a new one."""
        with self.reading():
            pass

    @contextmanager
    def session(self, step: Step, request: Request | None = None) -> Iterator[Session]:
        with self.writing() as warehouse:
            yield Session(self.project, request or Request(), step, warehouse)
