"""The live loop's lag on the web shop, against METRO's at the same number of lines a second."""

import random
import time
from datetime import date, datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from benchmarks.harness.results import Target, print_table, seconds
from benchmarks.harness.workbench import Workbench, new_server
from benchmarks.parts.lag import RATES, SALES, Marks, live, metro, p95
from meshmart.generator import WebShop
from meshmart.local.scaffold import create_project
from tests.support.mariadb_server import BINLOG, Server, execute
from tests.support.projects import Project

_LINES = 5
"""As in one of METRO's baskets."""


def _order(url: str, rate: int, stop, commits) -> None:
    ((order, line),) = execute(url, "SELECT MAX(order_id), MAX(id) FROM order_lines")
    marks: Marks = []
    chance, started = random.Random(1), time.time()
    with sa.create_engine(url).connect() as connection:
        for number in count(1):
            if stop.wait(max(0, started + number * _LINES / rate - time.time())):
                break
            now, id = datetime.now(ZoneInfo("Europe/Berlin")), order + number
            ids = range(line + 1, (line := line + _LINES) + 1)
            lines = ", ".join(f"({one}, {id}, {chance.randint(1, 200)}, 2, 9.99)" for one in ids)
            connection.exec_driver_sql(f"INSERT INTO orders VALUES ({id}, 1, 'GBP', '{now:%F %T}', NULL, NULL)")
            connection.exec_driver_sql(f"INSERT INTO order_lines VALUES {lines}")
            connection.commit()
            marks.append((time.time(), line))
    commits.put(marks)


def _mark(project: Project) -> tuple[float, int]:
    return time.time(), project.query("SELECT MAX(line_id) FROM dw_fact_lines")[0][0]


def _web_shop(bench: Workbench, mariadb: Server, capture: str) -> Project:
    create_project(root := bench.new_folder("web-shop-lag"), "web-shop")
    project = Project(root, mariadb.new_database(), mariadb.new_database())
    project.edit("meshmart.yaml", "currency:", f"live: {{capture: {capture}}}\ncurrency:")
    WebShop(orders=bench.scaled(SALES) // 3, first_day=date.today() - timedelta(365), days=365).write(project.source)
    return project


def web_shop_lag(bench: Workbench) -> None:
    rate, duration, lines = RATES[0], bench.scaled(40, least=10), []
    with new_server(*BINLOG) as mariadb:
        for capture in ("cursor", "binlog"):
            flat = p95(live(f"METRO by {capture}", metro(bench, mariadb, 1, capture), rate, duration))
            shop = _web_shop(bench, mariadb, capture)
            joined = p95(live(f"The web shop by {capture}", shop, rate, duration, _order, _mark))
            lines.append([capture, seconds(flat), seconds(joined), *Target("at most", 1.5).judge(joined / flat)])
    print_table(
        f"The 95th percentile of the lag at {rate:,} lines a second, on MariaDB",
        ["Capture", "METRO", "Web shop", "Ratio", "Target"],
        lines,
        f"Each ran once for {duration} s, on a year's history of {bench.scaled(SALES):,} lines.",
    )
