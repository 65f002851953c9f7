"""What the load of one table works with."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from meshmart.core.column_types import ColumnType
from meshmart.core.fingerprints import fingerprint
from meshmart.loads.drift import Plan, declared_sources, plan_columns
from meshmart.loads.polling import Polling
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable
from meshmart.sources.base import Layout, SourceColumn
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.session import Session
from meshmart.state.tables import LoadState
from meshmart.state.target import Target


@dataclass(frozen=True)
class Landing:
    """A table's landing in one run. It holds the warehouse's lock only for each look at the state."""

    target: Target
    request: Request
    step: Step
    folder: Path
    polling: Polling | None = None
    """Set where the source is read again and again, as cheaply as can be."""

    @property
    def project(self) -> Project:
        return self.target.project

    def session(self) -> AbstractContextManager[Session]:
        return self.target.session(self.step, self.request)

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        with self.session() as session:
            yield session.ledger

    def state(self) -> LoadState:
        with self.ledger() as ledger:
            return ledger.state(self.step.table, LoadState)

    @property
    def table(self) -> SourceTable:
        assert isinstance(self.step.declaration, SourceTable)
        return self.step.declaration

    @property
    def path(self) -> Path:
        return self.folder / "read.parquet"

    def plan(
        self,
        layout: Layout,
        stamp: datetime,
        seen_in: Callable[[str], ColumnType] | None = None,
        state: LoadState | None = None,
    ) -> Plan:
        return plan_columns(
            self.step,
            state or self.state(),
            layout,
            stamp,
            seen_in=seen_in,
            accept=self.step.table in self.request.accept,
        )


def load_fingerprint(project: Project, step: Step) -> str:
    """Changes when files and ranges that were landed would land differently now."""
    fields = {"key", "columns", "checks", "source", "timezone", "file", "omit", "cursor", "exports"}
    fields |= {"window"} if getattr(step.declaration, "window", None) else set()
    return fingerprint(step.declaration.model_dump(include=fields), project.settings.timezone)


def declared_layout(table: SourceTable) -> Layout:
    return Layout(tuple(SourceColumn(source, table.types[name]) for name, source in declared_sources(table).items()))
