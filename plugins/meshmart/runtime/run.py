"""One run of a flow, and one step's turn at the warehouse within it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from meshmart.connections.locations import Connections
from meshmart.core.business_time import Clock, Window, now
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Sql
from meshmart.core.suggestions import suggestion
from meshmart.engines import Engine, Shape, Warehouse, engine_for
from meshmart.engines.stage import Stage
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.runtime.warmth import Warmth
from meshmart.sources import source_at
from meshmart.state.ledger import Batch, Ledger, TableState
from meshmart.state.schema import set_up, stored_version

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseSource
    from meshmart.sources.files import FolderSource

Mode = Literal["changes", "whole", "compare"]
"""Take in what is new; compute everything again and write what differs; or only count what differs."""


@dataclass(frozen=True)
class Run:
    project: Project
    connections: Connections
    window: Window = field(default_factory=Window)
    flow: str | None = None
    """Whose tables the run works on; None for all."""
    run_id: str = field(default_factory=lambda: f"cli__{now().isoformat()}")
    as_of: date | None = None
    accept: frozenset[str] = frozenset()
    """Tables whose guards are waived in this run."""
    fired_at: datetime | None = None
    """When the schedule started this run."""
    meshjoin_budget: int | None = None
    mode: Mode = "changes"
    warmth: Warmth | None = None
    """Set in a live loop."""

    def __post_init__(self) -> None:
        if self.as_of and self.as_of > self.project.clock.day_of(now()):
            raise MeshmartError(f"The as-of date, {self.as_of}, has not begun yet in the shop's time zone.")
        for table in self.accept - self.project.steps.keys():
            raise MeshmartError(f"There is no table {table} to accept. {suggestion(table, self.project.steps)}")

    @property
    def steps(self) -> list[Step]:
        return self.project.steps_of(self.flow)

    @property
    def tasks(self) -> list[str]:
        return self.project.tasks_of(self.flow)

    def source_of(self, step: Step) -> "FolderSource | DatabaseSource":
        return source_at(self.connections.location_of(step.connection))

    @property
    def is_brief(self) -> bool:
        """Whether to keep only what is notable, as most rounds of a live loop do, so that its records stay small."""
        return self.warmth is not None and not self.warmth.is_thorough

    @property
    def load_id(self) -> str:
        return f"{self.run_id}/{self.warmth.round}" if self.warmth else self.run_id

    @cached_property
    def engine(self) -> Engine:
        return engine_for(
            self.connections.warehouse, self.project.settings.stage_memory, self.connections.state, self.project.root
        )

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        with self.engine.writing() as warehouse:
            set_up(warehouse)
            yield warehouse

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        with self.engine.reading() as warehouse:
            if stored_version(warehouse) is None:
                raise MeshmartError(f"The warehouse {self.connections.warehouse_name} is empty. Load it: meshmart run")
            yield warehouse

    def require_warehouse(self) -> None:
        """For work that should not set up a new one."""
        with self.reading():
            pass

    @contextmanager
    def session(self, step: Step) -> Iterator["Session"]:
        with self.writing() as warehouse:
            yield Session(self, step, warehouse)


@dataclass(frozen=True)
class Session:
    """Lasts as long as the warehouse's lock is held."""

    run: Run
    step: Step
    warehouse: Warehouse

    @property
    def table(self) -> str:
        return self.step.table

    @property
    def stage(self) -> Stage:
        return self.warehouse.stage

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.warehouse)

    @property
    def clock(self) -> Clock:
        return self.run.project.clock

    def swap_in(self, shape: Shape, rows: Sql, state: TableState | None = None) -> None:
        """A swap cannot share a transaction with the state, so the state first says that the table is in doubt."""
        state = state or self.ledger.state(self.table)
        with self.warehouse.transaction():
            self.ledger.save_state(self.table, state.in_doubt(self.step.kind))
        self.warehouse.replace_table(self.table, shape, rows)

    def new_batch(self) -> Batch:
        return self.ledger.new_batch(self.table, self.run.run_id, self.run.load_id)


@dataclass(frozen=True)
class Outcome:
    table: str
    rows_in: int = 0
    rows_out: int = 0
    """Rows added, changed or removed; in a comparison, those that would be."""
    note: str = ""

    @property
    def changed(self) -> bool:
        return self.rows_out > 0
