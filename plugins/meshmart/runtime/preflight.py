"""Finds mistakes in the declarations, the SQL and the source without running anything."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import ParamSpec

from meshmart.builds.calendar import public_holidays
from meshmart.builds.catalog import Catalog
from meshmart.checks.expectations import verify_checks
from meshmart.core.business_time import now
from meshmart.core.errors import DeclarationError, MeshmartError, SourceError
from meshmart.engines.local_stage import LocalStage
from meshmart.loads.drift import plan_columns
from meshmart.loads.identity import follow_source
from meshmart.loads.reader import reader_of
from meshmart.project.reports import Report
from meshmart.project.selects import Select
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import SourceTable, check_columns
from meshmart.project.views import View
from meshmart.runtime.run import Run
from meshmart.runtime.runner import logging_failure, showing_outage
from meshmart.sources.base import Layout
from meshmart.state.identity import check_project
from meshmart.state.tables import LoadState
from meshmart.state.target import Target

LayoutOf = Callable[[Run, Step, SourceTable], Layout]
P = ParamSpec("P")


def source_layout(run: Target, step: Step, table: SourceTable) -> Layout:
    return reader_of(run.source_of(step)).layout(step, table)


def mistakes(
    run: Run, layout_of: LayoutOf = source_layout, on_sound: Callable[[Catalog, Step], object] = lambda *_: None
) -> Generator[MeshmartError, None, None]:
    """Leaves out what rests on another flow's source, which this run does not read. Its steps prove their own SQL.

    What is built from a table with a mistake is left out too, since its columns are not known.
    """
    project = run.project
    yield from _failure_of(public_holidays, project.settings.holidays, [])
    with LocalStage.open(project.settings.stage_memory) as stage:
        catalog = Catalog(project, stage, {})

        def learn(step: Step) -> None:
            if isinstance(table := step.declaration, SourceTable) and step.layer == "ods":
                catalog.known[step.table] = plan_columns(step, LoadState(), layout_of(run, step, table), now()).columns
            elif all(name in catalog.known for name in step.upstream):
                catalog.known[step.table] = catalog.columns_of(step)
                on_sound(catalog, step)

        def prove(view: View) -> None:
            if all(table_behind(name) in catalog.known for name in view.select.inputs):
                for inner in view.select.views.values():
                    catalog.prove_view(inner)
                columns = catalog.prove_view(view.select)
                try:
                    check_columns("columns", view.declaration.columns, columns)
                except ValueError as error:
                    raise DeclarationError(f"{view.file}: {error}") from None

        steps = [step for step in run.steps if not run.flow or project.flows_of[step.table] == {run.flow}]
        for step in steps:
            yield from _failure_of(learn, step)
        for view in project.views.values():
            yield from _failure_of(prove, view)
        for select in (select for step in steps for _, select in step.audits):
            yield from _failure_of(_describe, catalog, select, {})
        for report in project.reports.values():
            yield from report_mistakes(catalog, report)
    for step in steps:
        if step.table in catalog.known:
            yield from _failure_of(verify_checks, step, catalog.known[step.table])


def _describe(catalog: Catalog, select: Select, samples: dict[str, object]) -> None:
    if all(table_behind(name) in catalog.known for name in select.inputs):
        catalog.prove(Select(select.file, select.bound(samples).tree, views=select.views))


def report_mistakes(catalog: Catalog, report: Report) -> Iterator[MeshmartError]:
    samples = {name: parameter.sample for name, parameter in report.fields.parameters.items()}
    for select in (report.select, *report.defaults.values()):
        yield from _failure_of(_describe, catalog, select, samples)


def _failure_of(work: Callable[P, object], *arguments: P.args, **options: P.kwargs) -> Iterator[MeshmartError]:
    try:
        work(*arguments, **options)
    except MeshmartError as error:
        yield error


def preflight(run: Run) -> None:
    """Opens the warehouse, so that a wrong one or a wrong source is reported once and before anything lands.

    A mistake in one table is left to that table's step, and the others go on.
    """
    if not run.steps:
        return
    with run.engine.back_to_back():
        with showing_outage(run, run.steps[0].table), run.writing():
            pass
        with run.session(run.steps[0], run) as session:
            check_project(run, session, session.ledger.states())
        for step in (step for step in run.steps if step.layer == "ods"):
            with suppress(SourceError), logging_failure(run, step.table), run.session(step, run) as session:
                follow_source(run, session)
