"""Generated sales from MariaDB to the marts, on both warehouses, against a row-by-row loader."""

import time

import duckdb
import sqlalchemy as sa

from benchmarks.harness.measuring import measure
from benchmarks.harness.results import mebibytes, print_table, seconds, times
from benchmarks.harness.workbench import DUCKDB, Workbench
from meshmart.generator import Shop
from tests.support.mariadb_server import execute

SAMPLE = 2000
# Each mart, with how much of a sale's date it keeps.
MARTS = {"daily": 10, "monthly": 7, "totals": 0}
TABLES = (
    """CREATE TABLE ods (id BIGINT PRIMARY KEY, product VARCHAR(64), customer VARCHAR(64), store VARCHAR(64),
           store_name VARCHAR(255), sold_at DATETIME, quantity BIGINT)""",
    """CREATE TABLE fact (id BIGINT PRIMARY KEY, day DATE, product VARCHAR(64), customer VARCHAR(64),
           store VARCHAR(64), supplier VARCHAR(64), quantity BIGINT, price DECIMAL(12,2), total DECIMAL(18,2))""",
    *(
        f"""CREATE TABLE {mart} (period VARCHAR(10), store VARCHAR(64), product VARCHAR(64), revenue DECIMAL(18,2),
                PRIMARY KEY (period, store, product))"""
        for mart in MARTS
    ),
)
UPSERTS = {
    "?": "ON CONFLICT DO UPDATE SET revenue = revenue + excluded.revenue",
    "%s": "ON DUPLICATE KEY UPDATE revenue = revenue + VALUES(revenue)",
}


def cursor_of(url: str):
    return sa.create_engine(url).raw_connection().cursor()


def row_by_row(source: str, target, mark: str, commit_every: int) -> float:
    """Rows a second of a loader that looks up, lands, publishes and sums one sale at a time. It checks nothing."""
    for name in ("ods", "fact", *MARTS):
        target.execute(f"DROP TABLE IF EXISTS {name}")
    for table in TABLES:
        target.execute(table)
    masters, started = cursor_of(source), time.perf_counter()
    sales = execute(
        source,
        f"""SELECT transaction_id, product_id, customer_id, store_id, store_name, t_date, quantity FROM transactions
            WHERE t_date IS NOT NULL AND quantity IS NOT NULL LIMIT {SAMPLE}""",
    )

    def insert(table: str, *values: object, tail: str = "") -> None:
        target.execute(f"INSERT INTO {table} VALUES ({', '.join([mark] * len(values))}) {tail}", values)

    for start in range(0, len(sales), commit_every):
        target.execute("BEGIN")
        for sale in sales[start : start + commit_every]:
            number, product, customer, store, _, sold_at, quantity = sale
            masters.execute("SELECT supplier_id, price FROM products WHERE product_id = %s", [product])
            supplier, price = masters.fetchone() or (None, 0)
            masters.execute("SELECT customer_name FROM customers WHERE customer_id = %s", [customer])
            insert("ods", *sale)
            insert(
                "fact", number, sold_at.date(), product, customer, store, supplier, quantity, price, quantity * price
            )
            for mart, length in MARTS.items():
                insert(mart, str(sold_at)[:length], store, product, quantity * price, tail=UPSERTS[mark])
        target.execute("COMMIT")
    return len(sales) / (time.perf_counter() - started)


def pipeline(bench: Workbench) -> None:
    Shop(sales=(sales := bench.scaled(1_000_000))).write(source := bench.mariadb.new_database())
    expected = execute(
        source,
        """SELECT COUNT(*), SUM(quantity * price) FROM transactions LEFT JOIN products USING (product_id)
           WHERE t_date IS NOT NULL AND quantity IS NOT NULL""",
    )
    for kind in bench.warehouses:
        project = bench.new_project("pipeline", kind, source).as_metro()
        ours = measure(project)
        if project.query("SELECT SUM(sales), SUM(revenue) FROM dm_store_product_analysis") != expected:
            raise SystemExit(f"{kind}: the marts differ from the source")
        if kind == DUCKDB:
            target, mark = duckdb.connect(project.root / "rows.duckdb"), "?"
        else:
            target, mark = cursor_of(bench.mariadb.new_database()), "%s"
        rate, theirs = sales / ours.seconds, {every: row_by_row(source, target, mark, every) for every in (1, 1000)}
        steps = "SELECT table_name, started_at, ended_at FROM meta_run_log ORDER BY started_at"
        took = {table: (end - start).total_seconds() for table, start, end in project.query(steps)}
        slow = ", ".join(f"{table} {seconds(one)}" for table, one in took.items() if one >= 0.5)
        print_table(
            f"{sales:,} generated sales from MariaDB to the marts, {kind}",
            ["Loader", "Rows a second", "meshmart against it"],
            [
                ["meshmart", f"{rate:,.0f}"],
                *([f"row by row, a commit every {n}", f"{one:,.0f}", times(rate / one)] for n, one in theirs.items()),
            ],
            f"meshmart took {seconds(ours.seconds)} and {mebibytes(ours.peak_mib)}. Slow steps: {slow or 'none'}.",
        )
