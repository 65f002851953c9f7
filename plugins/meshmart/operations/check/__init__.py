"""Finds all that it can of what would stop a run, and writes nothing."""

from collections.abc import Iterator
from pathlib import Path

from meshmart.connections.locations import Connections
from meshmart.core.errors import MeshmartError
from meshmart.core.findings import Finding
from meshmart.loads.landing import declared_layout
from meshmart.operations.check.declarations import read_project
from meshmart.operations.check.joins import unfollowed_joins
from meshmart.operations.check.sources import SourceCheck
from meshmart.operations.check.storage import storage_findings
from meshmart.operations.check.warehouse import WarehouseCheck
from meshmart.operations.unit_tests import read_suite
from meshmart.runtime.preflight import mistakes
from meshmart.runtime.run import Run


def check(root: Path) -> Iterator[Finding]:
    project, problems = read_project(root)
    yield from (Finding("failure", "project", problem) for problem in problems)
    layouts = {}
    try:
        run = Run(project, Connections.resolve(project))
    except MeshmartError as error:
        yield Finding("failure", "connections", str(error))
        run = Run(project, Connections(None, ""))
    else:
        warehouse = WarehouseCheck(run)
        yield from warehouse.findings()
        sources = SourceCheck(run, warehouse.place, warehouse.states)
        yield from sources.findings()
        layouts = sources.layouts
    if problems:
        yield Finding("warning", "project", "Tables, SQL and expectations are not checked. Mend the above first.")
        return
    yield from storage_findings(project)
    advice: list[Finding] = []
    found = list(
        mistakes(
            run,
            # Where a source cannot say what its table holds, the declaration stands in for it.
            lambda _run, step, table: layouts.get(step.table) or declared_layout(table),
            lambda catalog, step: advice.extend(unfollowed_joins(catalog, step)),
        )
    )
    yield from advice
    # A zipper's two steps share one file, and so its mistakes.
    yield from (Finding("failure", "project", text) for text in dict.fromkeys(map(str, found)))
    if not found:
        counts = f"tables: {len(project.steps)}, reports: {len(project.reports)}"
        yield Finding("ok", "project", f"Declarations, SQL and expectations are sound ({counts}).")
        yield from (Finding("failure", "unit tests", mistake) for mistake in read_suite(project).mistakes)
