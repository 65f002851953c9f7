"""What the build of a table starts from."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from meshmart.builds.cache import BuildCache, Delta
from meshmart.builds.catalog import Catalog
from meshmart.core.errors import MeshmartError
from meshmart.project.steps import table_behind
from meshmart.state.session import Session
from meshmart.state.tables import BuildState, state_type, stored_columns

T = TypeVar("T")


class Inputs:
    """The states of a table and of those that it reads, and its columns as it is declared now."""

    def __init__(self, session: Session, cache: BuildCache | None = None) -> None:
        self.states, self.cache = session.ledger.shared_states(), cache
        if own := self.states.get(session.table):
            self.states[session.table] = own.model_copy(deep=True)
        self._analysed = cache.analysis(session.table, self.states).found if cache else {}
        # Its SELECT is typed, and its joins also follow the collations that only the source has told.
        self.step = session.project.ready_to_run(session.table, self.states) if session.step.select else session.step
        self.session, self.stage, self.warehouse = replace(session, step=self.step), session.stage, session.warehouse
        type = state_type(self.step.kind)
        self.state = (self.states.get(session.table) or type()).as_type(type).as_type(BuildState)
        for table in self.step.upstream:
            if table not in self.states or not self.states[table].columns:
                raise MeshmartError(f"{session.table} reads {table}, which has not been built. Run that task first.")
        self.catalog = Catalog(session.project, self.stage.local, stored_columns(self.states))
        self.columns = self.once("columns", lambda: self.catalog.columns_of(self.step))

    def once(self, name: object, analyse: Callable[[], T]) -> T:
        """For what follows from the project and the stored tables' columns alone. The result must not be changed."""
        if name not in self._analysed:
            self._analysed[name] = analyse()
        found: T = self._analysed[name]
        return found

    def changed_upstream(self) -> list[str]:
        return [table for table in self.step.upstream if self.states[table].last_batch > self.used(table)]

    def changed_inputs(self) -> list[str]:
        """Of the changed tables, those that its SELECT reads."""
        read = set(map(table_behind, self.step.select.inputs if self.step.select else ()))
        return [table for table in self.changed_upstream() if table in read]

    def used(self, table: str) -> int:
        return self.state.used.get(table, 0)

    def delta_of(self, table: str) -> Delta | None:
        """All that an input has changed since this table took it in, if that is at hand."""
        if not (delta := self.cache.deltas.get(table) if self.cache else None):
            return None
        span = self.used(table), self.states[table].last_batch
        return delta if (delta.before, delta.after) == span else None
