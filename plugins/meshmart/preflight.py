"""Finds mistakes in the declarations, the SQL and the source before a run has changed anything."""

from meshmart.business_time import now
from meshmart.checkpoint.expectations import verify_checks
from meshmart.declarations.project import Step
from meshmart.declarations.tables import SourceTable
from meshmart.engines.dialects import to_duckdb
from meshmart.engines.stage import Stage
from meshmart.reports import bound
from meshmart.run import Run
from meshmart.sources import source_at
from meshmart.sources.base import Layout
from meshmart.sources.folder import FolderSource
from meshmart.state.ledger import TableState
from meshmart.steps.calendar import public_holidays
from meshmart.steps.catalog import Catalog
from meshmart.steps.landing.drift import declared_sources, plan_columns
from meshmart.steps.landing.reads import declared_layout


def _layout(run: Run, step: Step, table: SourceTable) -> Layout:
    source = source_at(run.connections.source)
    if not isinstance(source, FolderSource):
        with source.open(step.source_table) as opened:
            return opened.layout
    exports = source.exports(step.source_table)
    if exports and not exports[-1].day:
        layout = source.layout(exports[-1], table.file, declared_sources(table).values())
        if layout.columns:
            return layout
    # A dated export that lacks a column fails by itself, and leaves the other days to land.
    return declared_layout(table)


def preflight(run: Run, with_source: bool = True) -> None:
    """Ends by opening the warehouse, so that a wrong one is reported once and not by every step."""
    project = run.project
    public_holidays(project.settings.holidays, [])
    with Stage.open(project.settings.stage_memory) as stage:
        catalog = Catalog(project, stage, {})
        for step in project.steps.values():
            if isinstance(table := step.declaration, SourceTable) and step.layer == "ods":
                layout = _layout(run, step, table) if with_source else declared_layout(table)
                catalog.known[step.table] = plan_columns(step, TableState(), layout, now()).columns
            else:
                catalog.known[step.table] = catalog.columns_of(step)
        for report in project.reports.values():
            samples = {name: parameter.sample for name, parameter in report.fields.parameters.items()}
            for select in (report.select, *report.defaults.values()):
                catalog.describe(select.file, to_duckdb(bound(catalog.over_no_rows(select), samples)))
        for _, select in (audit for step in project.steps.values() for audit in step.audits):
            catalog.describe(select.file, to_duckdb(catalog.over_no_rows(select)))
    for step in project.steps.values():
        verify_checks(step, catalog.known[step.table])
    with run.writing():
        pass
