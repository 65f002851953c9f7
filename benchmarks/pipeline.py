"""Generated sales from MariaDB to the marts, on both warehouses, against a row-by-row loader."""

import argparse
import tempfile
import time
from pathlib import Path

import duckdb
import sqlalchemy as sa

from harness import Project, execute, machine, measure, server
from meshmart.generator import Shop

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sales", type=int, default=1_000_000)
    sales = parser.parse_args().sales
    print(f"{sales:,} sales; {machine()}")
    with server() as mariadb, tempfile.TemporaryDirectory() as folder:
        Shop(sales=sales).write(source := mariadb.new_database())
        expected = execute(
            source,
            """SELECT COUNT(*), SUM(quantity * price) FROM transactions LEFT JOIN products USING (product_id)
               WHERE t_date IS NOT NULL AND quantity IS NOT NULL""",
        )
        for name, warehouse, target, mark in (
            ("DuckDB", f"duckdb:///{folder}/warehouse.duckdb", duckdb.connect(f"{folder}/rows.duckdb"), "?"),
            ("MariaDB", mariadb.new_database(), cursor_of(mariadb.new_database()), "%s"),
        ):
            project = Project(Path(folder) / name, warehouse, source).as_metro()
            ours = measure(project)
            if project.query("SELECT SUM(sales), SUM(revenue) FROM dm_store_product_analysis") != expected:
                raise SystemExit(f"{name}: the marts differ from the source")
            rate = sales / ours.seconds
            print(f"{name}: {ours.seconds:.1f} s, {rate:,.0f} rows/s, peak {ours.peak_mib:,.0f} MiB")
            for commit_every in (1, 1000):
                theirs = row_by_row(source, target, mark, commit_every)
                print(f"  row by row, a commit every {commit_every}: {theirs:,.0f} rows/s; ratio {rate / theirs:.1f}")
            steps = "SELECT table_name, started_at, ended_at FROM meta_run_log ORDER BY started_at"
            times = {table: (end - start).total_seconds() for table, start, end in project.query(steps)}
            print("  " + ", ".join(f"{table} {seconds:.1f} s" for table, seconds in times.items() if seconds >= 0.5))


if __name__ == "__main__":
    main()
