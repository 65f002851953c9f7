"""Lag from a sale's commit to the marts: the live loop, against one DAG run for each batch and against more history."""

import multiprocessing
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness.measuring import measure_command
from benchmarks.harness.release import released
from benchmarks.harness.results import Target, print_table, seconds, times
from benchmarks.harness.workbench import Workbench, new_server
from meshmart.generator import Shop
from meshmart.generator.tills import Tills
from meshmart.local.scaffold import create_project
from meshmart.runtime.live import LiveLoop
from tests.support.airflow_api import meshmart_up
from tests.support.mariadb_server import BINLOG, Server, execute
from tests.support.projects import REPOSITORY, Project

WARM_UP = 10
SALES = 200_000
RATES = (1000, 4000, 8000, 16_000)
_SOUND_SALES = "transactions WHERE t_date IS NOT NULL AND quantity IS NOT NULL"
Marks = list[tuple[float, int]]
"""Times, each with the last sale that had got somewhere by then."""


def _sell(url: str, rate: int, stop, commits) -> None:
    marks: Marks = []
    lines = max(5, rate // 200)
    Tills(
        url=url,
        rate=rate,
        basket_lines=lines,
        timezone="Pacific/Auckland",
        stop=stop,
        on_commit=lambda last: marks.append((time.time(), last)),
    ).sell(3600)
    commits.put(marks)


@contextmanager
def selling(project: Project, rate: int, sell=_sell) -> Iterator[Marks]:
    context, marks = multiprocessing.get_context("spawn"), []
    stop, commits = context.Event(), context.Queue()
    (process := context.Process(target=sell, args=(project.source, rate, stop, commits))).start()
    try:
        yield marks
    finally:
        stop.set()
        marks += commits.get()
        process.join()


def mark(project: Project) -> tuple[float, int]:
    """Called when the marts have caught up with the facts."""
    return time.time(), project.query("SELECT MAX(transaction_id) FROM dw_fact_sales")[0][0]


def lags(commits: Marks, published: Marks, since: float = 0, until: float = np.inf) -> np.ndarray:
    """Of each basket that was committed after the warm-up and between two times, and was published, in order."""
    (committed_at, sale), (published_at, reached) = np.array(commits).T, np.array(published).T
    counted = (committed_at > max(since, committed_at[0] + WARM_UP)) & (committed_at <= until) & (sale <= reached[-1])
    return published_at[np.searchsorted(reached, sale[counted])] - committed_at[counted]


def report(name: str, commits: Marks, published: Marks) -> np.ndarray:
    found, rate = lags(commits, published), (commits[-1][1] - commits[0][1]) / (commits[-1][0] - commits[0][0])
    median, p95, p99 = np.percentile(found, [50, 95, 99])
    print(f"- {name}: {rate:,.0f} sales/s; lag median {median:.1f} s, p95 {p95:.1f} s, p99 {p99:.1f} s", flush=True)
    return found


def live(name: str, project: Project, rate: int, duration: float, sell=_sell, mark=mark) -> np.ndarray:
    published: Marks = []
    project.run()
    with selling(project, rate, sell) as commits:
        loop = LiveLoop(project.context(), on_round=lambda *_: published.append(mark(project)))
        loop.work(WARM_UP + duration)
    if loop.failures:
        sys.exit(str(loop.failures))
    return report(name, commits, published)


def dag_runs(project: Project, rate: int, runs: int) -> np.ndarray:
    """Each run is triggered as the one before it ends, and counts as published when its last mart's task ends."""
    with meshmart_up(project.root) as airflow:
        airflow.connect("meshmart_source", conn_type="generic", host=project.source)
        airflow.connect("meshmart_warehouse", conn_type="generic", host=project.warehouse)
        airflow.call("PATCH", "/dags/olap_reports", is_paused=True)
        airflow.call("PATCH", "/dags/warehouse_daily", is_paused=False)
        airflow.finished(1)
        published: Marks = []
        with selling(project, rate) as commits:
            for count in range(2, runs + 2):
                run_id = airflow.trigger()
                if airflow.finished(count)[run_id]["state"] != "success":
                    sys.exit("a DAG run failed")
                ended = airflow.tasks(run_id)["dm_store_product_analysis"]["end_date"]
                published.append((datetime.fromisoformat(ended).timestamp(), mark(project)[1]))
    return report("One DAG run a batch", commits, published)


def p95(found: np.ndarray) -> float:
    return float(np.percentile(found, 95))


def metro(bench: Workbench, mariadb: Server, years: int, capture: str, version: Path = REPOSITORY) -> Project:
    root = bench.new_folder("lag")
    if version == REPOSITORY:
        create_project(root, "metro")
    else:
        shutil.copytree(version / "include", root / "include")
        (root / "include/meshmart.yaml").rename(root / "meshmart.yaml")
    project = Project(root, mariadb.new_database(), mariadb.new_database())
    project.edit("meshmart.yaml", "currency:", f"live: {{capture: {capture}}}\ncurrency:")
    Shop(sales=years * bench.scaled(SALES), first_day=date(2026 - years, 1, 1)).write(project.source)
    return project


@contextmanager
def looping(project: Project, version: Path = REPOSITORY) -> Iterator[Marks]:
    """The loop in a process of its own. Afterwards a run brings the marts up to the source, and they are compared."""
    environment, published = project.environment | {"PYTHONPATH": str(version / "plugins")}, Marks()
    run = partial(measure_command, [sys.executable, "-m", "meshmart", "run"], project.root, environment)
    run()
    command = [sys.executable, "-P", REPOSITORY / "benchmarks/harness/live_loop.py"]
    output = project.root / "rounds.txt"

    def catch_up(loop: subprocess.Popen) -> None:
        ((last,),) = execute(project.source, f"SELECT MAX(transaction_id) FROM {_SOUND_SALES}")
        while loop.poll() is None and not output.read_text().endswith(f" {last}\n"):
            time.sleep(0.1)

    with output.open("w") as marks, subprocess.Popen(command, cwd=project.root, env=environment, stdout=marks) as loop:
        try:
            catch_up(loop)
            yield published
            # Leaving out the sales that are still on their way would leave out the longest lags.
            catch_up(loop)
        finally:
            loop.terminate()
    if loop.returncode:
        sys.exit("the live loop failed")
    published += [(float(at), int(sale)) for at, sale in map(str.split, output.read_text().splitlines())]
    run()
    sold = f"SELECT COUNT(*), SUM(quantity) FROM {_SOUND_SALES}"
    summed = "SELECT SUM(sales), SUM(quantity) FROM dm_store_product_analysis"
    if (found := execute(project.warehouse, summed)) != (wanted := execute(project.source, sold)):
        sys.exit(f"The marts have {found} as sales and quantity, and the source has {wanted}.")


def lag_cells(found: np.ndarray) -> list[str]:
    return [seconds(one) for one in np.percentile(found, [50, 95, 99])]


def lag(bench: Workbench) -> None:
    duration, found = bench.scaled(70, least=10), {}
    with new_server() as mariadb:
        for name, version in (("0.2.1", released(bench.new_folder("release"))), ("now", REPOSITORY)):
            project = metro(bench, mariadb, 1, "cursor", version)
            with looping(project, version) as published, selling(project, RATES[0]) as commits:
                time.sleep(WARM_UP + duration)
            found[name] = lags(commits, published)
        by_dag = dag_runs(project, RATES[0], 3)
    before, now = (p95(one) / p95(by_dag) for one in found.values())
    print_table(
        f"The lag from a sale's commit to the marts at {RATES[0]:,} sales a second, on MariaDB",
        ["Method", "Median", "95th percentile", "99th percentile", "95th against DAG runs", "Target"],
        [
            ["one DAG run for each batch", *lag_cells(by_dag)],
            ["polling, 0.2.1", *lag_cells(found["0.2.1"]), times(before)],
            ["polling, now", *lag_cells(found["now"]), *Target("at most", 0.05).judge(now)],
        ],
        f"Each loop ran once for {duration} s, on a year's history of {bench.scaled(SALES):,} sales. The marts of "
        "both have the source's count and sum.",
    )


def lag_sweep(bench: Workbench) -> None:
    long, short = bench.scaled(70, least=10), bench.scaled(40, least=10)
    print("\n## Lag from a sale's commit to the marts, with more history and more sales, MariaDB\n")
    with new_server(*BINLOG) as mariadb:
        shop = partial(metro, bench, mariadb)
        small = p95(live("Live by cursor", shop(1, "cursor"), RATES[0], long))
        large = p95(live("Live by cursor, 10 times the history", shop(10, "cursor"), RATES[0], long))
        print(f"  - against the smaller: {large / small:.2f}")
        project = shop(1, "binlog")
        for rate in RATES:
            thirds = np.array_split(live("Live by binlog", project, rate, long if rate == RATES[0] else short), 3)
            growth = np.median(thirds[2]) / np.median(thirds[1])
            print(f"  - last third's lag against the middle's: {growth:.2f}")
            if growth >= 1.25:
                print("  - not sustained")
                break
