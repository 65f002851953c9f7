"""Each report on MariaDB, from the marts against the same query on the fact table."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from benchmarks.harness.results import Target, print_table, times
from benchmarks.harness.workbench import MARIADB, Workbench
from benchmarks.parts.growth import GROWTH
from benchmarks.parts.sales_history import first_load, sales_history
from meshmart.engines import Warehouse
from meshmart.operations.query import ask
from meshmart.project.selects import parse_mysql
from meshmart.reports import answer
from tests.support.projects import Project

# It neither groups nor joins, so the server merges it into the report, which then makes one pass over the facts.
FACTS_AS_THE_MONTHLY_MART = """
    SELECT YEAR(sale_date) AS year, IF(MONTH(sale_date) <= 6, 1, 2) AS half, QUARTER(sale_date) AS quarter,
        MONTH(sale_date) AS month, WEEKDAY(sale_date) >= 5 AS is_weekend, store_id,
        COALESCE(supplier_id, '(unknown)') AS supplier_id, product_id, total_sale AS revenue, quantity, 1 AS sales,
        is_assumed AS assumed_sales, is_placeholder AS placeholder_sales
    FROM dw_fact_sales"""


@dataclass(frozen=True)
class Timing:
    report: str
    rows: int
    marts: float
    facts: float


def on_facts(query: exp.Expr, definitions: dict[str, exp.Expr]) -> exp.Expr:
    query = query.copy()
    for table in list(query.find_all(exp.Table)):
        if table.name.startswith("dm_"):
            table.replace(on_facts(definitions[table.name], definitions).subquery(table.alias_or_name))
    return query


def timed(warehouse: Warehouse, query: exp.Expr) -> tuple[float, list]:
    started = time.perf_counter()
    rows = list(ask(warehouse, query, "UTC")[1])
    return time.perf_counter() - started, rows


def time_reports(project: Project, mart_runs: int, fact_runs: int) -> Iterator[Timing]:
    """Medians, in seconds, once one pass over the facts has filled the server's cache."""
    run = project.context()
    definitions = {table: step.select.tree for table, step in run.project.steps.items() if step.layer == "dm"}
    definitions["dm_monthly_sales"] = parse_mysql(FACTS_AS_THE_MONTHLY_MART, "benchmark")
    project.query("SELECT SUM(total_sale) FROM dw_fact_sales")
    with run.reading() as warehouse:
        for report in (report for report in run.project.reports.values() if report.fields.flow == "olap_reports"):
            expected = answer(warehouse, report, {})
            query = report.select.bound(expected.parameters).tree
            marts = [timed(warehouse, query) for _ in range(mart_runs)]
            facts = [timed(warehouse, on_facts(query, definitions)) for _ in range(fact_runs)]
            if not expected.rows or any(rows != expected.rows for _, rows in marts + facts):
                raise SystemExit(f"{report.name}: the marts and the facts do not give the same rows, or give none")
            medians = (statistics.median(seconds for seconds, _ in side) for side in (marts, facts))
            yield Timing(report.name, len(expected.rows), *medians)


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
