"""Planning an edit to one mart against building it, and what an environment stores for the same edit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness.measuring import Measurement, measure, measure_command
from benchmarks.harness.results import Target, cells, print_table, typical
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.sales_history import first_load, sales_history
from meshmart.engines import engine_for
from meshmart.operations.plan.model import Plan
from tests.support.projects import Project

YEARS = 10
TIME = Target("at most", 1.5)
SMALL = "dm_store_product_totals"
EDITS = {
    "every row changes": ("dm_monthly_sales", "SUM(revenue) AS", "SUM(revenue) * 2 AS"),
    "one day goes": ("dm_daily_sales", "FROM dw_fact_sales", "FROM dw_fact_sales WHERE sale_date <> '2025-06-02'"),
    "a new column": ("dm_monthly_sales", "SUM(sales) AS sales,", "SUM(sales) AS sales, MAX(sales) AS most,"),
    "a small mart": (SMALL, "AS revenue", "* 2 AS revenue"),
}


@contextmanager
def _edited(project: Project, mart: str, old: str, new: str) -> Iterator[None]:
    """Other parts share the project, so the edit is taken back and built."""
    text = (project.root / (file := f"include/sql/dm/{mart}.sql")).read_text()
    project.edit(file, old, new)
    yield
    project.write(file, text)
    _build(project, mart)


def _build(project: Project, mart: str) -> Measurement:
    return measure(project, "-m", "meshmart", "run", "--select", f"{mart}+")


def _plan(project: Project) -> tuple[Measurement, Plan]:
    """A plan that finds changes ends with status 3."""
    script = '"$0" -m meshmart plan --format json > plan.json; [ $? = 3 ]'
    taken = measure_command(["sh", "-c", script, sys.executable], project.root, project.environment)
    return taken, Plan.model_validate_json((project.root / "plan.json").read_text())


def _require_as_planned(project: Project, plan: Plan) -> None:
    for one in (table for table in plan.tables if table.rows):
        totals = {f"SUM({name})": amount.after for name, amount in one.amounts.items()}
        expected = {"COUNT(*)": one.rows and one.rows.after} | totals
        if list(project.query(f"SELECT {', '.join(expected)} FROM {one.table}")[0]) != list(expected.values()):
            raise SystemExit(f"{one.table} is not as it was planned.")


def _environment(project: Project, kind: str) -> None:
    mart, *edit = EDITS["every row changes"]
    with _edited(project, mart, *edit):
        taken = measure(project, "-m", "meshmart", "run", "--env", "bench")
        with engine_for(project.warehouse).reading() as warehouse:
            stored = warehouse.tables()
        own = {name.removeprefix("env_bench__"): project.count(name) for name in stored if name.startswith("env_bench")}
        borrowed = [name for name in stored - own.keys() if name.startswith(("ods_", "dw_", "dm_"))]
        measure(project, "-m", "meshmart", "drop-env", "bench")
    copied = own.keys() - {mart, *project.context().project.below(mart)}
    print_table(
        f"An environment for an edit to {mart}, {kind}",
        ["Own tables", "Their rows", "Read in place", "Time", "Peak memory", "Unchanged tables copied", "Target"],
        [
            [
                ", ".join(sorted(own)),
                f"{sum(own.values()):,}",
                f"{len(borrowed)} tables and views",
                *cells(taken),
                len(copied),
                f"none: {'**missed**' if copied or mart not in own else 'met'}",
            ]
        ],
    )


def plan(bench: Workbench) -> None:
    history = sales_history(bench, YEARS)
    for kind in bench.warehouses:
        project, rows = first_load(bench, history, kind)[0], []
        for name, (mart, old, new) in EDITS.items():
            plans, builds = [], []
            for _ in range(bench.repeats if mart == SMALL else 1):
                with _edited(project, mart, old, new):
                    taken, found = _plan(project)
                    plans.append(taken)
                    builds.append(_build(project, mart))
                    _require_as_planned(project, found)
            planned, built = typical(plans), typical(builds)
            rows.append(
                [f"{mart}: {name}", *cells(planned), *cells(built), *TIME.judge(planned.seconds / built.seconds)]
            )
        print_table(
            f"Planning an edit to one mart of {history.sales:,} sales, {kind}",
            ["Edit", "plan", "Peak memory", "run --select", "Peak memory", "Ratio", "Target"],
            rows,
            f"Whole commands, with the marts below. The last is the median of {bench.repeats}; the others ran once. "
            "The built tables have the planned rows and totals.",
        )
        _environment(project, kind)
