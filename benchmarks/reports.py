"""Each report on MariaDB, from the marts against the same query on the fact table."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from harness import Project, machine, measure, server
from meshmart.engines import Warehouse
from meshmart.generator import Shop
from meshmart.operations.query import ask
from meshmart.project.selects import parse_mysql
from meshmart.reports import answer

MATERIALISED_VIEW = "dm_store_product_analysis"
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
    reads_materialised_view: bool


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
            yield Timing(report.name, len(expected.rows), *medians, MATERIALISED_VIEW in report.select.inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sales", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{options.sales:,} sales; {machine()}; medians of {options.repeats} after a warm-up")
    with server() as mariadb, tempfile.TemporaryDirectory() as folder:
        Shop(sales=options.sales).write(source := mariadb.new_database())
        project = Project(Path(folder), mariadb.new_database(), source).as_metro()
        measure(project)
        print(
            ", ".join(
                f"{t} {project.count(t):,} rows" for t in ("dw_fact_sales", "dm_monthly_sales", MATERIALISED_VIEW)
            )
        )
        print(f"{'report':24}{'rows':>7}{'marts ms':>10}{'facts ms':>10}{'ratio':>8}")
        for one in time_reports(project, options.repeats, options.repeats):
            remark = "  the materialised view" if one.reads_materialised_view else ""
            figures = f"{one.rows:7,}{one.marts * 1000:10,.1f}{one.facts * 1000:10,.1f}{one.facts / one.marts:8,.1f}"
            print(f"{one.report:24}{figures}{remark}")


if __name__ == "__main__":
    main()
