"""An invented web shop: orders with lines and refunds, guests, three currencies, and a dated price list."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa

from meshmart.core.statements import sql
from meshmart.generator.writers import write_database, write_folder

_ID, _TIME, _MONEY = pa.int64(), pa.timestamp("s"), pa.decimal128(8, 2)
_BATCH_ROWS = 200_000
_LINES_AN_ORDER = 3

# Each value follows from its row's number, so that any table can be made without the others.
_MACROS = """
    CREATE MACRO dice(n, salt, sides) AS CAST(hash(n, salt, {seed}) % CAST(sides AS UBIGINT) AS BIGINT);
    CREATE MACRO placed_at(id) AS CAST({first} AS TIMESTAMP) + to_seconds(({days} * 86400 * (id - 1)) // {orders});
    CREATE MACRO list_price(product, at_time) AS (300 + dice(product, 1, 9000) + 50 * quarter(at_time)) * 0.01;
    CREATE MACRO product_of(line) AS 1 + dice(line, 2, {products});
    CREATE MACRO order_of(line) AS 1 + (line - 1) // {lines};
    CREATE MACRO currency_of(id) AS ['EUR', 'EUR', 'GBP', 'CHF'][1 + dice(id, 3, 4)]"""

_TABLES: dict[str, tuple[dict[str, pa.DataType], str]] = {
    "customers": (
        {"id": _ID, "email": pa.string(), "country": pa.string()},
        """SELECT id, 'customer' || id || '@example.com', ['AT', 'CH', 'DE', 'GB'][1 + dice(id, 4, 4)]
           FROM range(1, {customers} + 1) AS t (id)""",
    ),
    "products": (
        {"id": _ID, "name": pa.string(), "category": pa.string()},
        """SELECT id, 'Article ' || id, ['Garden', 'Kitchen', 'Lamps', 'Textiles'][1 + dice(id, 5, 4)]
           FROM range(1, {products} + 1) AS t (id)""",
    ),
    "prices": (
        {"product_id": _ID, "starts_on": pa.date32(), "ends_on": pa.date32(), "list_price": _MONEY},
        """SELECT id, CAST(start AS DATE), CAST(start + INTERVAL 3 MONTH AS DATE) - 1, list_price(id, start)
           FROM range(1, {products} + 1) AS t (id),
                generate_series(date_trunc('quarter', {first}), {first} + {days}, INTERVAL 3 MONTH) AS q (start)""",
    ),
    "rates": (
        {"currency": pa.string(), "day": pa.date32(), "to_eur": pa.decimal128(8, 4)},
        """SELECT currency, CAST(day AS DATE), (usual + swing * dice(day, 6, 300)) * 0.0001
           FROM (VALUES ('EUR', 10000, 0), ('GBP', 11500, 1), ('CHF', 10400, 1)) AS c (currency, usual, swing),
                generate_series({first} - 3, {first} + {days}, INTERVAL 1 DAY) AS d (day)
           WHERE isodow(day) < 6""",
    ),
    "orders": (
        {
            "id": _ID,
            "customer_id": _ID,
            "currency": pa.string(),
            "placed_at": _TIME,
            "paid_at": _TIME,
            "shipped_at": _TIME,
        },
        """SELECT id, CASE WHEN dice(id, 7, 5) > 0 THEN 1 + dice(id, 8, {customers}) END,
                  currency_of(id), placed_at(id),
                  CASE WHEN dice(id, 9, 20) > 0 THEN placed_at(id) + to_minutes(dice(id, 10, 600)) END AS paid_at,
                  CASE WHEN dice(id, 9, 20) > 1 THEN paid_at + to_hours(4 + dice(id, 11, 70)) END
           FROM range(1, {orders} + 1) AS t (id)""",
    ),
    "order_lines": (
        {"id": _ID, "order_id": _ID, "product_id": _ID, "quantity": pa.int32(), "unit_price": _MONEY},
        """SELECT id, order_of(id), product_of(id), 1 + dice(id, 12, 3),
                  list_price(product_of(id), placed_at(order_of(id))) - CASE WHEN dice(id, 13, 9) = 0 THEN 1 ELSE 0 END
           FROM range(1, {orders} * {lines} + 1) AS t (id)""",
    ),
    "refunds": (
        {"id": _ID, "line_id": _ID, "amount": _MONEY},
        """SELECT id, 1 + dice(id, 14, {orders} * {lines}), (50 + dice(id, 15, 100)) * 0.01
           FROM range(1, {orders} // 10 + 1) AS t (id)""",
    ),
}
_SCHEMAS = {table: pa.schema(columns) for table, (columns, _) in _TABLES.items()}
_KEY_COLUMNS = {"prices": 2, "rates": 2}


@dataclass(frozen=True)
class WebShop:
    """Its times are on the shop's clock. Every order has three lines."""

    orders: int = 3000
    first_day: date = date(2025, 1, 1)
    days: int = 180
    seed: int = 1

    def batches(self, table: str) -> Iterator[pa.RecordBatch]:
        sizes = {"orders": self.orders, "customers": min(50_000, self.orders // 4 + 1), "products": 200}
        parts = sizes | {"lines": _LINES_AN_ORDER, "first": self.first_day, "days": self.days, "seed": self.seed}
        with duckdb.connect() as maker:
            maker.execute(sql(_MACROS, **parts))
            for batch in maker.sql(sql(_TABLES[table][1], **parts)).to_arrow_reader(_BATCH_ROWS):
                yield batch.rename_columns(_SCHEMAS[table].names).cast(_SCHEMAS[table])

    def write(self, target: str | Path, replace: bool = False) -> None:
        """To a folder as CSV files, or to the database of a SQLAlchemy URL."""
        contents = {table: self.batches(table) for table in _TABLES}
        if "://" in str(target):
            write_database(str(target), contents, replace, _SCHEMAS, _KEY_COLUMNS)
        else:
            write_folder(Path(target), contents, None, replace, _SCHEMAS)
