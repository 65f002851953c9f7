"""The time of a joined fact's step for one new order, on the web shop with ten times the lines."""

import statistics
import time

from benchmarks.harness.results import Target, print_table, seconds
from benchmarks.harness.workbench import Workbench, say
from meshmart.generator import WebShop
from meshmart.local.scaffold import example_files
from tests.support.mariadb_server import execute
from tests.support.projects import Project

ORDERS = 500_000
FACT = "dw_fact_lines"


def _loaded(bench: Workbench, kind: str, shop: WebShop, source: str) -> Project:
    project = bench.new_project("web-shop", kind, source)
    for name, content in example_files("web-shop").items():
        project.write(str(name), content.decode())
    say(f"Loading {shop.orders:,} orders into {kind}")
    steps = project.context().project.steps
    project.run(
        tables=[name for name, step in steps.items() if step.layer == "ods" or name in (*steps[FACT].upstream, FACT)]
    )
    return project


def _step_for_an_order(project: Project) -> float:
    ((order, line),) = execute(project.source, "SELECT order_id + 1, id + 1 FROM order_lines ORDER BY id DESC LIMIT 1")
    execute(
        project.source,
        f"INSERT INTO orders VALUES ({order}, 1, 'GBP', '2025-06-29 12:00:00', NULL, NULL)",
        f"INSERT INTO order_lines VALUES ({line}, {order}, 1, 2, 9.99), ({line + 1}, {order}, 2, 1, 4.50)",
    )
    project.run(tables=["ods_orders", "ods_order_lines"])
    started = time.perf_counter()
    outcome = project.run(tables=[FACT])[FACT]
    if outcome.rows_out != 2:
        raise SystemExit(f"An order of two lines changed {outcome.rows_out:,} facts.")
    return time.perf_counter() - started


def new_order(bench: Workbench) -> None:
    shops = [WebShop(orders=bench.scaled(ORDERS) * factor) for factor in (1, 10)]
    sources, lines = [bench.mariadb.new_database() for _ in shops], []
    for shop, source in zip(shops, sources, strict=True):
        shop.write(source)
    for kind in bench.warehouses:
        projects = [_loaded(bench, kind, shop, source) for shop, source in zip(shops, sources, strict=True)]
        turns = [[_step_for_an_order(project) for project in projects] for _ in range(bench.repeats)]
        small, large = map(statistics.median, zip(*turns, strict=True))
        lines.append([kind, seconds(small), seconds(large), *Target("at most", 1.5).judge(large / small)])
    print_table(
        "The step of the web shop's line fact for one new order",
        ["Warehouse", *(f"{3 * shop.orders:,} lines" for shop in shops), "Ratio", "Target"],
        lines,
        f"The median of {bench.repeats}, within one process.",
    )
