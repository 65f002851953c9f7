"""How a zipper's storage grows with days, and its daily time on MariaDB with keys, at 1% change a day."""

import statistics
import time
from datetime import date, timedelta

from benchmarks.harness.results import print_table, seconds, times
from benchmarks.harness.workbench import MARIADB, Workbench
from tests.support import shops
from tests.support.mariadb_server import execute
from tests.support.projects import Project

FIRST_DAY = date(2024, 1, 1)


def run_days(bench: Workbench, keys: int, days: int) -> tuple[Project, list[float]]:
    """Times the steps alone, since a process's start-up would flatter the ratio."""
    project = bench.new_project(f"zipper-days-{keys}", MARIADB, bench.mariadb.new_database())
    shops.declare_goods(project, columns=shops.GOODS | {"id": "integer"})
    execute(
        project.source,
        "CREATE TABLE goods (id BIGINT PRIMARY KEY, name VARCHAR(40), price DECIMAL(8,2))",
        f"INSERT INTO goods SELECT seq, MD5(seq), seq % 1000 / 10 FROM seq_1_to_{keys}",
    )
    project.run(as_of=FIRST_DAY)
    took = []
    for day in range(1, days + 1):
        execute(project.source, f"UPDATE goods SET price = price + 1 WHERE id % 100 = {day}")
        started = time.perf_counter()
        outcome = project.run(as_of=FIRST_DAY + timedelta(day))["ods_goods"]
        took.append(time.perf_counter() - started)
        if outcome.rows_out != keys // 100:
            raise SystemExit(f"{outcome.rows_out} rows landed, not {keys // 100}")
    return project, took


def zipper_days(bench: Workbench) -> None:
    keys, days = 100 * bench.scaled(1000, least=10), bench.scaled(30, least=3)
    project, small = run_days(bench, keys, days)
    rows = project.count("ods_goods") + project.count("dw_goods")
    _, large = run_days(bench, 10 * keys, 3)
    one, other = statistics.median(small[:3]), statistics.median(large)
    print_table(
        "A zipper from a MariaDB table with 1% changed a day, MariaDB",
        ["Work", f"{keys:,} keys", f"{10 * keys:,} keys", "Ratio"],
        [["One day, median of 3", seconds(one), seconds(other), times(other / one)]],
        f"After {days} days the smaller has {rows:,} rows in ODS and DW, {rows / keys:.2f} times one copy.",
    )
