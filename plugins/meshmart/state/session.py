"""One step's turn at the warehouse, and what came of it."""

from dataclasses import dataclass, replace

from meshmart.core.business_time import Clock
from meshmart.core.statements import Sql
from meshmart.engines import Shape, Warehouse
from meshmart.engines.stage import Stage
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.state.comments import comments_of
from meshmart.state.ledger import Batch, Ledger
from meshmart.state.request import Request
from meshmart.state.tables import TableState


@dataclass(frozen=True)
class Session:
    """Lasts as long as the warehouse's lock is held."""

    project: Project
    request: Request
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
        return self.project.clock

    def swap_in(self, shape: Shape, rows: Sql, state: TableState) -> None:
        """A swap cannot share a transaction with the state, so the state first says that the table is in doubt."""
        with self.warehouse.transaction():
            self.ledger.save_state(self.table, state.in_doubt(self.step.kind))
        self.replace_table(shape, rows)

    def replace_table(self, shape: Shape, rows: Sql) -> None:
        comments = comments_of(self.project, self.table, shape.columns)
        self.warehouse.replace_table(self.table, replace(shape, comments=comments), rows)

    def new_batch(self) -> Batch:
        return self.ledger.new_batch(self.table, self.request)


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
