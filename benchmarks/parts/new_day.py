"""One new day of METRO's sales on top of a year and of ten, against release 0.2.1."""

import shutil
import statistics
from pathlib import Path

from benchmarks.harness.measuring import measure
from benchmarks.harness.release import released
from benchmarks.harness.results import Target, print_table, seconds
from benchmarks.harness.workbench import Workbench, say
from benchmarks.parts.growth import GROWTH
from benchmarks.parts.release import run_with
from benchmarks.parts.sales_history import SalesHistory, first_load, sales_history
from tests.support.projects import Project

HALF = Target("at most", 0.5)


def days_in_turns(
    bench: Workbench, history: SalesHistory, ours: Project, theirs: Project, version: Path, target: Target
) -> list[list[str]]:
    """`ours` is loaded already, and `theirs` is an empty project for the released `version`."""
    say(f"Loading {history.sales:,} sales with 0.2.1")
    shutil.copytree(version / "include", theirs.root / "include", dirs_exist_ok=True)
    say(f"  {run_with(version, theirs).seconds:,.1f} s")
    turns = []
    for _ in range(1 + bench.repeats):
        history.add_day()
        turns.append((run_with(version, theirs).seconds, measure(ours).seconds))
        say(f"  A day: {turns[-1][0]:,.1f} s with 0.2.1, and {turns[-1][1]:,.1f} s now")
    history.check(theirs)
    history.check(ours)
    before, now = zip(*turns, strict=True)
    figures = {
        "the first day after the load": (before[0], now[0]),
        f"a later day, the median of {bench.repeats}": (statistics.median(before[1:]), statistics.median(now[1:])),
        f"the mean of all {len(turns)} days": (statistics.mean(before), statistics.mean(now)),
    }
    return [
        [f"{history.sales:,}", work, seconds(old), seconds(new), *target.judge(new / old)]
        for work, (old, new) in figures.items()
    ]


def _days(bench: Workbench, kind: str, years: int) -> list[list[str]]:
    history = sales_history(bench, years)
    ours, theirs = first_load(bench, history, kind)[0], bench.new_project("release", kind, history.url)
    version = released(bench.new_folder("release"))
    return [[kind, *line] for line in days_in_turns(bench, history, ours, theirs, version, HALF)]


def new_day(bench: Workbench) -> None:
    print_table(
        "One new day of METRO's sales, from MariaDB to the marts",
        ["Warehouse", "Sales before", "Work", "0.2.1", "Now", "Ratio", "Target"],
        [line for kind in bench.warehouses for years in (1, GROWTH) for line in _days(bench, kind, years)],
        "Each version loads the same source into a warehouse of its own, and they take each day in turns. "
        "The first day has the work that the load put off. The marts of both are those that the input gives.",
    )
