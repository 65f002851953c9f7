"""METRO sources with one generated year of sales repeated, and their first loads, which parts share."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.measuring import Measurement, measure
from benchmarks.harness.rows import NO_DATABASE, fingerprint, money, require_same
from benchmarks.harness.workbench import Workbench, say
from meshmart.generator import Shop
from tests.support.mariadb_server import execute
from tests.support.projects import Project

SALES_A_YEAR = 1_500_000
# Whole weeks, so that every copy of a sale falls on the same weekday.
YEAR = 364
FIRST_DAY = date(2025, 1, 1)


@dataclass(frozen=True)
class Year:
    shop: Shop
    url: str
    folder: Path


@cache
def _year(bench: Workbench) -> Year:
    shop = Shop(sales=bench.scaled(SALES_A_YEAR), first_day=FIRST_DAY, last_day=FIRST_DAY + timedelta(YEAR - 1))
    year = Year(shop, bench.mariadb.new_database(), bench.new_folder("generated-year"))
    shop.write(year.url)
    for table in ("transactions", "products"):
        pq.write_table(pa.Table.from_batches(shop.batches(table)), year.folder / f"{table}.parquet")
    return year


class SalesHistory:
    """Every history ends on the same day, and then gets the same new days. The server copies the rows itself."""

    def __init__(self, year: Year, years: int, url: str) -> None:
        self.year, self.years, self.url, self.new_days = year, years, url, 0
        self.sales, self._original = years * year.shop.sales, year.url.rpartition("/")[2]
        year.shop.write(url, tables=("products", "customers"))
        execute(url, f"CREATE TABLE transactions LIKE {self._original}.transactions")
        execute(url, *(self._copy(number, "TRUE") for number in range(years)))

    def _copy(self, number: int, condition: str) -> str:
        return f"""INSERT INTO transactions
            SELECT transaction_id + {number * self.year.shop.sales}, product_id, customer_id, store_id, store_name,
                time_id, t_date + INTERVAL {(number + 1 - self.years) * YEAR} DAY, quantity
            FROM {self._original}.transactions WHERE {condition} ORDER BY transaction_id"""

    def add_day(self) -> int:
        """Gives the number of its sales."""
        day, self.new_days = FIRST_DAY + timedelta(self.new_days), self.new_days + 1
        return execute(self.url, self._copy(self.years, f"DATE(t_date) = '{day}'"), "SELECT ROW_COUNT()")[0][0]

    def check(self, project: Project) -> None:
        """Against DuckDB's sums of the generated year, which takes a fraction of the time of summing the source."""
        sales = f"""(
            SELECT CAST(t_date AS DATE) + CAST((number + 1 - {self.years}) * {YEAR} AS INTEGER) AS day, store_id,
                product_id, quantity, quantity * price AS revenue, 1 AS sales
            FROM '{self.year.folder}/transactions.parquet'
            LEFT JOIN '{self.year.folder}/products.parquet' USING (product_id)
            CROSS JOIN range({self.years + 1}) AS copies(number)
            WHERE t_date IS NOT NULL AND quantity IS NOT NULL
                AND (number < {self.years} OR t_date < DATE '{FIRST_DAY + timedelta(self.new_days)}'))"""
        sums = ["month", "store_id", "product_id", "quantity", money("revenue"), "sales"]

        def by_month(day: str, rows: str) -> str:
            month = f"LEFT(CAST({day} AS CHAR), 7)"
            return f"""(SELECT {month} AS month, store_id, product_id, SUM(quantity) AS quantity,
                            COALESCE(SUM(revenue), 0) AS revenue, SUM(sales) AS sales
                        FROM {rows} GROUP BY {month}, store_id, product_id) AS months"""

        mart = fingerprint(project.warehouse, sums, by_month("month_start", "dm_monthly_sales"))
        require_same(fingerprint(NO_DATABASE, sums, by_month("day", sales)), {"dm_monthly_sales": mart})
        facts, summed = project.count("dw_fact_sales"), project.query("SELECT SUM(sales) FROM dm_monthly_sales")[0][0]
        if facts != summed:
            raise SystemExit(f"There are {facts:,} facts, but the input gives {summed:,}.")


@cache
def sales_history(bench: Workbench, years: int) -> SalesHistory:
    say(f"Generating {years * bench.scaled(SALES_A_YEAR):,} sales")
    return SalesHistory(_year(bench), years, bench.mariadb.new_database())


@cache
def first_load(bench: Workbench, history: SalesHistory, kind: str) -> tuple[Project, Measurement]:
    say(f"Loading {history.sales:,} sales into {kind}")
    project = bench.new_project(f"sales-{history.sales}", kind, history.url).as_metro()
    load = measure(project)
    say(f"  {load.seconds:,.1f} s, {load.peak_mib:,.0f} MiB")
    return project, load
