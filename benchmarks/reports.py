"""Each report on MariaDB, from the marts against the same query on the fact table."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from sqlglot import exp

from harness import Project, machine, measure, server
from meshmart.declarations.selects import parse_mysql
from meshmart.engines import Warehouse
from meshmart.generator import Shop
from meshmart.reports import answer, bound

MATERIALISED_VIEW = "dm_store_product_analysis"
# It neither groups nor joins, so the server merges it into the report, which then makes one pass over the facts.
FACTS_AS_THE_MONTHLY_MART = """
    SELECT YEAR(sale_date) AS year, IF(MONTH(sale_date) <= 6, 1, 2) AS half, QUARTER(sale_date) AS quarter,
        MONTH(sale_date) AS month, WEEKDAY(sale_date) >= 5 AS is_weekend, store_id,
        COALESCE(supplier_id, '(unknown)') AS supplier_id, product_id, total_sale AS revenue, quantity, 1 AS sales,
        is_assumed AS assumed_sales, is_placeholder AS placeholder_sales
    FROM dw_fact_sales"""


def on_facts(query: exp.Expr, definitions: dict[str, exp.Expr]) -> exp.Expr:
    query = query.copy()
    for table in list(query.find_all(exp.Table)):
        if table.name.startswith("dm_"):
            table.replace(on_facts(definitions[table.name], definitions).subquery(table.alias_or_name))
    return query


def timed(warehouse: Warehouse, query: exp.Expr) -> tuple[float, list]:
    started = time.perf_counter()
    rows = warehouse.rows(query)
    return time.perf_counter() - started, rows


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
        run = project.context()
        definitions = {table: step.select.tree for table, step in run.project.steps.items() if step.layer == "dm"}
        definitions["dm_monthly_sales"] = parse_mysql(FACTS_AS_THE_MONTHLY_MART, "benchmark")
        print(f"{'report':24}{'rows':>7}{'marts ms':>10}{'facts ms':>10}{'ratio':>8}")
        with run.reading() as warehouse:
            for report in (report for report in run.project.reports.values() if report.fields.flow == "olap_reports"):
                expected = answer(warehouse, report, {})
                query = bound(report.select.tree, expected.parameters)
                queries = (query, on_facts(query, definitions))
                turns = [[timed(warehouse, one) for one in queries] for _ in range(options.repeats + 1)]
                if not expected.rows or any(rows != expected.rows for turn in turns for _, rows in turn):
                    raise SystemExit(f"{report.name}: the marts and the facts do not give the same rows, or give none")
                marts, facts = (statistics.median(turn[side][0] for turn in turns[1:]) for side in (0, 1))
                remark = "  the materialised view" if MATERIALISED_VIEW in report.select.inputs else ""
                figures = f"{len(expected.rows):7,}{marts * 1000:10,.1f}{facts * 1000:10,.1f}{facts / marts:8,.1f}"
                print(f"{report.name:24}{figures}{remark}")


if __name__ == "__main__":
    main()
