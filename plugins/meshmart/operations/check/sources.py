"""Checks each source: its connection, its tables and columns, and its binlog where that is captured."""

from collections.abc import Iterator, Mapping

from meshmart.connections.urls import safe_name
from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError, SourceError
from meshmart.core.findings import Finding
from meshmart.loads.database.binlog import is_logged
from meshmart.loads.drift import RENAMED_OR_GONE, declared_sources, plan_columns
from meshmart.operations.check.warehouse import LOGIN_REMEDY, worded
from meshmart.project.privacy import has_secrets
from meshmart.project.settings import MAIN_SOURCE
from meshmart.project.steps import Step
from meshmart.project.tables import SourceTable
from meshmart.runtime.preflight import source_layout
from meshmart.runtime.run import Run
from meshmart.sources import source_at
from meshmart.sources.base import Layout
from meshmart.state.tables import LoadState, TableState


class SourceCheck:
    def __init__(self, run: Run, warehouse_place: str | None, states: Mapping[str, TableState]) -> None:
        self.run, self.warehouse_place, self.states = run, warehouse_place, states
        self.layouts: dict[str, Layout] = {}
        """Of the tables that are in order, as a run would find them. Filled as the findings are taken."""

    def findings(self) -> Iterator[Finding]:
        project, connections = self.run.project, self.run.connections
        for name in dict.fromkeys([*([MAIN_SOURCE] if connections.source else []), *project.sources]):
            subject = f"source {name}"
            try:
                location = connections.location_of(name)
            except SourceError as error:
                yield Finding("warning", subject, f"Not checked. {error}")
                continue
            steps = [step for step in project.steps.values() if step.layer == "ods" and step.connection == name]
            try:
                yield from self._of_source(subject, location, steps)
            except MeshmartError as error:
                yield Finding("failure", subject, worded(error, LOGIN_REMEDY))

    def _of_source(self, subject: str, location: str, steps: list[Step]) -> Iterator[Finding]:
        found = source_at(location).examine(subject, any(is_logged(self.run.project, step) for step in steps))
        yield from found.findings
        if found.place and found.place == self.warehouse_place:
            yield Finding("failure", subject, "It is the warehouse's database too. Give the warehouse one of its own.")
        for step in steps:
            try:
                yield from self._of_table(subject, step, found.has_binlog and is_logged(self.run.project, step))
            except MeshmartError as error:
                yield Finding(
                    "failure",
                    subject,
                    worded(error, f"Grant SELECT on all of {step.source_table}, or `omit` what is barred."),
                )
        if steps and all(step.table in self.layouts for step in steps):
            yield Finding("ok", subject, f"{safe_name(location)} has the declared tables and columns.")

    def _of_table(self, subject: str, step: Step, with_position: bool) -> Iterator[Finding]:
        source, table = self.run.source_of(step), step.declaration
        assert isinstance(table, SourceTable)
        declared, name = declared_sources(table).values(), step.source_table
        if not (probe := source.probe(name, table, with_position)):
            yield Finding("warning", subject, f"{name}/ has no export yet. Add {name}/YYYY-MM-DD.csv.")
            return
        holder, layout = probe.holder, probe.layout
        offered = [column.name for column in layout.columns]
        missing = [name for name in declared if name not in offered]
        for name in missing:
            hint = layout.hint(name, may_quote=not has_secrets(step))
            remedy = f"{hint} {RENAMED_OR_GONE}"
            yield Finding("failure", subject, f"{holder} has no column {name}, which {step.file} declares. {remedy}")
        if missing:
            return
        if not probe.is_dated:
            plan_columns(step, (self.states.get(step.table) or TableState()).as_type(LoadState), layout, now())
        self.layouts[step.table] = source_layout(self.run, step, table)
