"""The first load of METRO's tables, against release 0.2.1."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness.measuring import Measurement, measure_command
from benchmarks.harness.release import released
from benchmarks.harness.results import Target, print_table, seconds, typical
from benchmarks.harness.workbench import Workbench
from benchmarks.parts.sales_history import sales_history
from tests.support.projects import REPOSITORY, Project


def run_with(version: Path, project: Project) -> Measurement:
    environment = project.environment | {"PYTHONPATH": str(version / "plugins")}
    return measure_command([sys.executable, "-m", "meshmart", "run"], project.root, environment)


def release(bench: Workbench) -> None:
    history, versions, lines = sales_history(bench, 1), (released(bench.new_folder("release")), REPOSITORY), []

    def first_load(version: Path, kind: str) -> Measurement:
        project = bench.new_project("release", kind, history.url)
        shutil.copytree(version / "include", project.root / "include", dirs_exist_ok=True)
        load = run_with(version, project)
        history.check(project)
        return load

    for kind in bench.warehouses:
        turns = [[first_load(version, kind) for version in versions] for _ in range(bench.repeats)]
        before, now = (typical(runs).seconds for runs in zip(*turns, strict=True))
        lines.append([kind, seconds(before), seconds(now), *Target("at most", 1.1).judge(now / before)])
    print_table(
        f"The first load of {history.sales:,} sales, from MariaDB to the marts",
        ["Warehouse", "0.2.1", "Now", "Ratio", "Target"],
        lines,
        f"The median of {bench.repeats}, taken in turns. The marts of both are those that the input gives.",
    )
