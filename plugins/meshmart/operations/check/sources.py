"""Checks each source: its connection, its tables and columns, and its binlog where that is captured."""

from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from meshmart.connections.databases import connect, failures_of
from meshmart.connections.mysql_server import server_at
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
from meshmart.sources.database import DatabaseSource
from meshmart.sources.files import FolderSource
from meshmart.sources.mysql.binlog.reader import Binlog
from meshmart.sources.mysql.server import Server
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
        source, is_logging = source_at(location), False
        if isinstance(source, DatabaseSource):
            yield from self._of_connection(subject, source)
            if any(is_logged(self.run.project, step) for step in steps):
                problems = _binlog_problems(location)
                yield from (Finding("failure", subject, problem) for problem in problems)
                if is_logging := not problems:
                    yield Finding("ok", subject, "Its binlog can be captured.")
        elif any(is_logged(self.run.project, step) for step in steps):
            yield Finding("warning", subject, "It has no binlog, so `live.capture: binlog` does nothing. Remove that.")
        for step in steps:
            try:
                yield from self._of_table(subject, step, is_logging and is_logged(self.run.project, step))
            except MeshmartError as error:
                yield Finding("failure", subject, worded(error, f"Grant SELECT on all of {step.source_table}."))
        if steps and all(step.table in self.layouts for step in steps):
            yield Finding("ok", subject, f"{safe_name(location)} has the declared tables and columns.")

    def _of_connection(self, subject: str, source: DatabaseSource) -> Iterator[Finding]:
        place, backend = source.url.database, source.url.get_backend_name()
        if backend == "mysql":
            with server_at("source", source.location) as server:
                place, encryption = server.place, server.encryption(subject)
            yield encryption
            with failures_of("source", source.location), connect(source.url) as connection:
                if Server(connection).is_stopped_replica():
                    text = "It is a replica that does not follow its primary now, so its rows may be old."
                    yield Finding("warning", subject, f"{text} See SHOW REPLICA STATUS.")
        elif backend != "sqlite":
            with failures_of("source", source.location), connect(source.url):
                pass
            yield Finding("warning", subject, f"Cannot tell whether {backend} is encrypted. See its driver's options.")
        if place and place == self.warehouse_place:
            yield Finding("failure", subject, "It is the warehouse's database too. Give the warehouse one of its own.")

    def _of_table(self, subject: str, step: Step, with_position: bool) -> Iterator[Finding]:
        source, table = self.run.source_of(step), step.declaration
        assert isinstance(table, SourceTable)
        declared, holder = list(declared_sources(table).values()), step.source_table
        if isinstance(source, FolderSource):
            if not (exports := source.exports(step.source_table)):
                yield Finding("warning", subject, f"{holder}/ has no export yet. Add {holder}/YYYY-MM-DD.csv.")
                return
            holder, layout = str(exports[-1].path), source.layout(exports[-1], table.file, declared)
            if not layout.columns:
                raise SourceError(f"{holder} is empty: it has no header. Export it again.")
        elif isinstance(source, DatabaseSource):
            with source.open(step.source_table, with_position) as opened:
                layout = opened.layout
                if wanted := [name for name in opened.columns if name not in table.omit]:
                    list(opened.read(wanted, sa.false()))
        else:
            layout = source_layout(self.run, step, table)
        offered = [column.name for column in layout.columns]
        missing = [name for name in declared if name not in offered]
        for name in missing:
            hint = layout.hint(name, may_quote=not has_secrets(step))
            remedy = f"{hint} {RENAMED_OR_GONE}"
            yield Finding("failure", subject, f"{holder} has no column {name}, which {step.file} declares. {remedy}")
        if missing:
            return
        # A dated export may rightly lack a column that only later days have.
        is_dated = isinstance(source, FolderSource) and exports[-1].day
        if not is_dated:
            plan_columns(step, (self.states.get(step.table) or TableState()).as_type(LoadState), layout, now())
        self.layouts[step.table] = source_layout(self.run, step, table) if is_dated else layout


def _binlog_problems(location: str) -> list[str]:
    try:
        return Binlog(location).problems()
    except SourceError as error:
        return [f"{error} Set `live.capture: cursor`."]
