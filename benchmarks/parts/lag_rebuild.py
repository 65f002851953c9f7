"""The live loop's lag while `meshmart rebuild` computes 15M sales again, against its lag just before."""

import time

from benchmarks.harness.measuring import measure
from benchmarks.harness.results import Target, print_table
from benchmarks.harness.workbench import MARIADB, Workbench
from benchmarks.parts.lag import RATES, WARM_UP, lag_cells, lags, looping, p95, selling
from benchmarks.parts.sales_history import first_load, sales_history

_LAST_ROUNDS_SECONDS = 10


def lag_rebuild(bench: Workbench) -> None:
    """Its tills change the shared source, so it has to be the last part that uses it."""
    project, _ = first_load(bench, history := sales_history(bench, 10), MARIADB)
    with looping(project) as published, selling(project, RATES[0]) as commits:
        time.sleep(WARM_UP + bench.scaled(70, least=10))
        started = time.time()
        rebuild = measure(project, "-m", "meshmart", "rebuild")
        ended = time.time()
        time.sleep(_LAST_ROUNDS_SECONDS)
    usual, beside = lags(commits, published, until=started), lags(commits, published, started, ended)
    print_table(
        f"The lag at {RATES[0]:,} sales a second, on a history of {history.sales:,} sales in MariaDB",
        ["When", "Median", "95th percentile", "99th percentile", "95th against before", "Target"],
        [
            ["before the rebuild", *lag_cells(usual)],
            ["during the rebuild", *lag_cells(beside), *Target("at most", 3).judge(p95(beside) / p95(usual))],
        ],
        f"The rebuild took {rebuild.seconds:,.0f} s, and the longest lag during it was {beside.max():.1f} s. The marts "
        "have the source's count and sum.",
    )
