"""The driver's memory, what a sale costs, a new day and the live loop's pace, on a Spark master with two workers."""

import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import psutil

from benchmarks.harness.release import released
from benchmarks.harness.results import Target, mebibytes, print_table, seconds, times
from benchmarks.harness.workbench import Workbench, say
from benchmarks.parts.growth import GROWTH
from benchmarks.parts.journey import check_year, journey_in_mariadb
from benchmarks.parts.lag import SALES, selling
from benchmarks.parts.new_day import days_in_turns
from benchmarks.parts.sales_history import SalesHistory, sales_history
from meshmart.generator import Shop
from meshmart.local.scaffold import create_project
from tests.support import spark_servers
from tests.support.projects import REPOSITORY, Project

RATE = 100
THIRD = Target("at most", 1 / 3)


@dataclass
class Load:
    seconds: float = 0
    python_mib: float = 0
    java_mib: float = 0
    executor_seconds: float = 0
    stored_mib: float = 0


def _cpu_seconds(workers: list[psutil.Process]) -> float:
    """A process that has ended counts towards its parent's children."""
    total = 0.0
    for process in (one for worker in workers for one in (worker, *worker.children(recursive=True))):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


@cache
def _master(bench: Workbench) -> SimpleNamespace:
    return bench.cleanup.enter_context(spark_servers.cluster("3g"))


def _watched_run(bench: Workbench, project: Project) -> Load:
    workers = [psutil.Process(worker.pid) for worker in _master(bench).workers]
    load, started, before = Load(), time.perf_counter(), _cpu_seconds(workers)
    with subprocess.Popen([sys.executable, "-m", "meshmart", "run"], cwd=project.root, env=project.environment) as run:
        driver = psutil.Process(run.pid)
        while run.poll() is None:
            with suppress(psutil.Error):
                load.python_mib = max(load.python_mib, driver.memory_info().rss / 2**20)
                load.java_mib = max([load.java_mib, *(one.memory_info().rss / 2**20 for one in driver.children())])
                load.executor_seconds = max(load.executor_seconds, _cpu_seconds(workers) - before)
            time.sleep(0.25)
    if run.returncode:
        sys.exit("The load on Spark failed.")
    load.seconds = time.perf_counter() - started
    tables = (file for file in Path(project.root).glob("*/*/meshmart_write=*/**/*.parquet"))
    load.stored_mib = sum(file.stat().st_size for file in tables) / 2**20
    say(f"  {load}")
    return load


def _project(bench: Workbench, source: str, version: Path = REPOSITORY) -> Project:
    warehouse = spark_servers.new_warehouse_on(_master(bench).url, folder := bench.new_folder("spark"))
    options = {"spark.executor.memory": "3g", "spark.executorEnv.PYTHONPATH": version / "plugins"}
    return Project(folder, f"{warehouse}&{urlencode(options)}", source)


@cache
def _first_load(bench: Workbench, history: SalesHistory) -> tuple[Project, Load]:
    say(f"Loading {history.sales:,} sales into Spark")
    project = _project(bench, history.url).as_metro()
    return project, _watched_run(bench, project)


def spark_year(bench: Workbench) -> None:
    journey = journey_in_mariadb(bench)
    project = _project(bench, journey.url)
    create_project(project.root, "complete-journey")
    load = _watched_run(bench, project)
    check_year(journey, project)
    print_table(
        f"{journey.expected.rows:,} Complete Journey lines from MariaDB to the marts on Spark",
        ["Time", "The executors' CPU time", "The driver's Python process", "The driver's JVM", "Files"],
        [
            [
                *map(seconds, (load.seconds, load.executor_seconds)),
                *map(mebibytes, (load.python_mib, load.java_mib, load.stored_mib)),
            ]
        ],
        "One run, on two workers with one core and 3 GiB each. The facts and the daily mart are those of the input.",
    )


def spark(bench: Workbench) -> None:
    histories = [sales_history(bench, years) for years in (1, GROWTH)]
    sizes, first_loads, new_days = [f"{history.sales:,} sales" for history in histories], [], []
    for history in histories:
        project, load = _first_load(bench, history)
        first_loads.append(load)
        say(f"Adding {history.add_day():,} sales of a new day")
        new_days.append(_watched_run(bench, project))
        history.check(project)

    def row(name: str, loads: list[Load], field: str, target: Target | None = None) -> list[str]:
        values, show = [getattr(load, field) for load in loads], mebibytes if field.endswith("mib") else seconds
        ratio = values[1] / values[0]
        return [name, *map(show, values), *(target.judge(ratio) if target else [times(ratio)])]

    flat = Target("at most", 1.25)
    print_table(
        "Ten times the sales, MariaDB to Spark",
        ["", *sizes, "Ratio", "Target"],
        [
            row(f"{what}: {name}", loads, field, target)
            for what, loads in (("First load", first_loads), ("A new day", new_days))
            for name, field, target in (
                ("the driver's Python process", "python_mib", flat),
                ("the driver's JVM", "java_mib", flat),
                ("time", "seconds", None),
                ("the executors' CPU time", "executor_seconds", None),
            )
        ]
        + [row("Files of all tables", first_loads, "stored_mib")],
        "Each ran once, on two workers with one core and 3 GiB each. Memory is the resident peak, sampled four times "
        "a second. The facts' count and the monthly mart are those that the input gives.",
    )


def spark_day(bench: Workbench) -> None:
    history, version = sales_history(bench, 1), released(bench.new_folder("release"))
    ours, theirs = _first_load(bench, history)[0], _project(bench, history.url, version)
    print_table(
        "One new day of METRO's sales, from MariaDB to the marts on Spark",
        ["Sales before", "Work", "0.2.1", "Now", "Ratio", "Target"],
        days_in_turns(bench, history, ours, theirs, version, THIRD),
        "On two workers with one core and 3 GiB each. The marts of both versions are those that the input gives.",
    )


def _rounds(bench: Workbench, version: Path, options: str) -> list[float]:
    """The median rows and seconds of a round, after the one that loads the history."""
    Shop(sales=bench.scaled(SALES)).write(source := bench.mariadb.new_database())
    project = _project(bench, source, version)
    project.warehouse += options
    shutil.copytree(version / "include", project.root / "include", dirs_exist_ok=True)
    command = [sys.executable, "-P", REPOSITORY / "benchmarks/harness/live_rounds.py", str(1 + bench.repeats)]
    environment = project.environment | {"PYTHONPATH": str(version / "plugins")}
    with selling(project, RATE):
        loop = subprocess.run(command, cwd=project.root, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    say(loop.stdout)
    rounds = [map(float, line.split()) for line in loop.stdout.splitlines()[1:]]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def spark_live(bench: Workbench) -> None:
    loops = {
        "0.2.1": (released(bench.new_folder("release")), ""),
        "now": (REPOSITORY, ""),
        "now, with local_rows at half of the history": (REPOSITORY, f"&local_rows={bench.scaled(SALES) // 2}"),
    }
    found = {name: _rounds(bench, *loop) for name, loop in loops.items()}
    print_table(
        f"A round of the live loop on Spark, at {RATE} sales a second",
        ["Version", "Rows landed", "Time", "Ratio", "Target"],
        [
            [name, f"{rows:,.0f}", seconds(took), *(THIRD.judge(took / found["0.2.1"][1]) if name != "0.2.1" else [])]
            for name, (rows, took) in found.items()
        ],
        f"The median of {bench.repeats}. METRO by cursor, on a history of {bench.scaled(SALES):,} sales and two "
        "workers with one core and 3 GiB each.",
    )
