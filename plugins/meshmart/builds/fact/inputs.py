"""A fact's stream, its columns and its dates."""

from collections.abc import Mapping

from sqlglot import exp

from meshmart.builds.cache import BuildCache
from meshmart.builds.fact.masters import master_of
from meshmart.builds.inputs import Inputs
from meshmart.checks.expectations import columns_needed
from meshmart.core.statements import Sql, Staged, sql
from meshmart.loads.ods import last_good_rows
from meshmart.project.steps import CURRENT, table_behind
from meshmart.project.tables import FactTable
from meshmart.state.session import Session
from meshmart.state.tables import FactState


class FactInputs(Inputs):
    state: FactState

    def __init__(self, session: Session, cache: BuildCache | None = None) -> None:
        super().__init__(session, cache)
        assert isinstance(self.step.declaration, FactTable) and self.step.select
        self.table, self.select = self.step.declaration, self.step.select
        self.fact = self.once("fact", lambda: self.catalog.fact(self.step))
        self.key = {name: self.columns[name] for name in self.table.key}
        days = session.ledger.days(session.table)
        self.built = [day for day, batch in days.items() if batch]
        self.waiting = {day for day, batch in days.items() if not batch}
        self.due = sorted(day for day in self.waiting if day in session.request.window)
        views = (name for name in self.select.inputs if name != table_behind(name))
        self.current_tables = list(dict.fromkeys(map(table_behind, views)))
        self.masters = [master_of(self, enrichment.master) for enrichment in self.table.enrich]

    def stream_over(self, substitutes: Mapping[str, Sql]) -> exp.Query:
        """The views are spelled out, since the state knows how to find their rows faster."""
        views = {table + CURRENT: last_good_rows(table, self.states[table]) for table in self.current_tables}
        return self.select.reading(views | dict(substitutes))

    def shared_as_source_keys(self, keys: Sql) -> Staged:
        """Some of the fact's keys, under the names that they have in its driver."""
        state = self.states[str(self.fact.driver)]
        staged = self.stage.create(sql("FROM ({keys}) AS k ({theirs})", keys=keys, theirs=state.key))
        return self.warehouse.share(staged, {name: state.columns[name] for name in state.key})

    @property
    def judges_master_values(self) -> bool:
        """Whether a row can be in quarantine for what it took from a master."""
        held = (check for check in self.table.checks if check.severity != "warn")
        judged = {*self.table.required, *(name for check in held for name in columns_needed(check, self.columns))}
        return not judged <= self.fact.dated.keys()
