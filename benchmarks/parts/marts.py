"""Reports from the marts against the same queries on the fact table, on MariaDB with 15M sales."""

import statistics

from comparison.results import Target, print_table, times
from comparison.workbench import MARIADB, Workbench
from parts.growth import GROWTH
from parts.sales_history import first_load, sales_history
from reports import time_reports


def reports(bench: Workbench) -> None:
    project, _ = first_load(bench, history := sales_history(bench, GROWTH), MARIADB)
    timings = list(time_reports(project, mart_runs=bench.repeats, fact_runs=1))
    median = statistics.median(one.facts / one.marts for one in timings)
    rows = [
        [f"`{one.report}`", f"{one.rows:,}", f"{one.marts:,.3f} s", f"{one.facts:,.3f} s", times(one.facts / one.marts)]
        for one in timings
    ]
    print_table(
        f"Reports on {history.sales:,} sales, MariaDB",
        ["Report", "Rows", "Marts", "Facts", "Ratio", "Target"],
        [*rows, ["Median", "", "", "", *Target("at least", 20).judge(median)]],
        f"The marts' times are medians of {bench.repeats}; each query on the facts ran once, after a warm-up. "
        f"Both give the same rows in the same order. The monthly mart has {project.count('dm_monthly_sales'):,} rows.",
    )
