"""The web shop in MariaDB, with cursors. It trades a day at a time, and the server itself computes its marts."""

from datetime import date, timedelta

from benchmarks.harness.rows import Fingerprint, fingerprint, money
from meshmart.generator import WebShop
from tests.support.mariadb_server import execute

FIRST_DAY, DAYS = date(2024, 7, 1), 365
CHANGING = ("orders", "customers", "products")
"""These have the cursor `updated_at`. Lines and refunds are only added."""
MARTS = {
    "dm_revenue_days": ["order_date", "category", "country", "line_count", money("net_eur"), money("discount_eur")],
    "dm_fulfilment_days": ["order_date", "placed", "paid", "shipped", money("hours_to_ship")],
}

_CURSOR = "ALTER TABLE {table} ADD updated_at DATETIME NOT NULL DEFAULT '2024-01-01', ADD KEY (updated_at)"
# Berlin's clocks never showed this hour.
_SKIPPED_HOUR = "UPDATE orders SET {c} = {c} + INTERVAL 1 HOUR WHERE {c} LIKE '2025-03-30 02:%'"
_PAST = "CREATE TABLE past_{table} (id BIGINT PRIMARY KEY, {column} VARCHAR(64), until DATETIME)"
_DAY = """
    INSERT INTO rates VALUES ('EUR', '{day}', 1), ('GBP', '{day}', 1.15 + {n} / 1000), ('CHF', '{day}', 1.04);
    INSERT INTO past_customers SELECT id, country, '{day} 12:00' FROM customers WHERE id % 200 = {n} + 1;
    UPDATE customers SET country = 'FR', updated_at = '{day} 12:00' WHERE id % 200 = {n} + 1;
    INSERT INTO past_products SELECT id, category, '{day} 12:00' FROM products WHERE id = {n} + 1;
    UPDATE products SET category = 'Sale', updated_at = '{day} 12:00' WHERE id = {n} + 1;
    UPDATE orders SET shipped_at = '{day} 15:00', updated_at = '{day} 15:00'
        WHERE id > {order} - {orders} AND paid_at IS NOT NULL AND shipped_at IS NULL;
    INSERT INTO orders
        SELECT {order} + id, customer_id, currency, at, IF(id % 20, at + INTERVAL 5 MINUTE, NULL), NULL, at
        FROM (SELECT *, '{day}' + INTERVAL id * 85000 DIV {orders} SECOND AS at FROM orders WHERE id <= {orders}) AS o;
    INSERT INTO order_lines
        SELECT 3 * {order} + id, {order} + order_id, product_id, quantity, unit_price
        FROM order_lines WHERE id <= 3 * {orders};
    INSERT INTO refunds
        SELECT {refund} + id, 3 * {order} - CRC32(id) % (3 * 14 * {orders}), amount
        FROM refunds WHERE id <= {orders} DIV 10"""
# As subqueries these would have no index, and the answer would take over ten minutes.
_LOOKUPS = """
    DROP TABLE IF EXISTS daily_rates, refunded_lines;
    CREATE TABLE daily_rates (PRIMARY KEY (currency, day))
        SELECT r.currency, CAST(r.day + INTERVAL later.seq DAY AS DATE) AS day, r.to_eur
        FROM (SELECT *, LEAD(day) OVER (PARTITION BY currency ORDER BY day) AS next_day FROM rates) AS r
        JOIN seq_0_to_6 AS later ON r.next_day IS NULL OR r.day + INTERVAL later.seq DAY < r.next_day;
    CREATE TABLE refunded_lines (PRIMARY KEY (line_id))
        SELECT line_id, SUM(amount) AS refunded FROM refunds GROUP BY line_id"""
_ANSWERS = {
    "dm_revenue_days": """
        SELECT STRAIGHT_JOIN
            DATE(o.placed_at) AS order_date,
            COALESCE(pp.category, p.category) AS category,
            COALESCE(pc.country, c.country, '(none)') AS country,
            COUNT(*) AS line_count,
            SUM(ROUND((l.quantity * l.unit_price - COALESCE(r.refunded, 0)) * x.to_eur, 2)) AS net_eur,
            SUM(ROUND(l.quantity * (s.list_price - l.unit_price) * x.to_eur, 2)) AS discount_eur
        FROM order_lines AS l
        JOIN orders AS o ON o.id = l.order_id
        JOIN products AS p ON p.id = l.product_id
        JOIN prices AS s ON s.product_id = l.product_id AND DATE(o.placed_at) BETWEEN s.starts_on AND s.ends_on
        JOIN daily_rates AS x ON x.currency = o.currency AND x.day = DATE(o.placed_at)
        LEFT JOIN customers AS c ON c.id = o.customer_id
        LEFT JOIN past_products AS pp ON pp.id = p.id AND o.placed_at < pp.until
        LEFT JOIN past_customers AS pc ON pc.id = c.id AND o.placed_at < pc.until
        LEFT JOIN refunded_lines AS r ON r.line_id = l.id
        GROUP BY 1, 2, 3""",
    "dm_fulfilment_days": """
        SELECT DATE(placed_at) AS order_date, COUNT(*) AS placed, COUNT(paid_at) AS paid, COUNT(shipped_at) AS shipped,
               SUM(TIMESTAMPDIFF(HOUR, paid_at, shipped_at)) AS hours_to_ship
        FROM orders GROUP BY 1""",
}


def open_shop(url: str, orders: int) -> None:
    WebShop(orders, FIRST_DAY, DAYS).write(url)
    execute(
        url,
        *(_SKIPPED_HOUR.format(c=name) for name in ("placed_at", "paid_at", "shipped_at")),
        *(_CURSOR.format(table=table) for table in CHANGING),
        "UPDATE orders SET updated_at = placed_at",
        *(f"UPDATE {table} SET updated_at = updated_at + INTERVAL id SECOND" for table in ("customers", "products")),
        f"DELETE FROM rates WHERE day >= '{FIRST_DAY + timedelta(DAYS)}'",
        _PAST.format(table="customers", column="country"),
        _PAST.format(table="products", column="category"),
    )


def trade(url: str, n: int, orders: int) -> None:
    """The nth new day. Yesterday's orders ship, lines of two weeks are refunded, and some masters change at noon."""
    ((order, refund),) = execute(url, "SELECT (SELECT MAX(id) FROM orders), MAX(id) FROM refunds")
    day = FIRST_DAY + timedelta(DAYS + n)
    execute(url, *_DAY.format(day=day, n=n, order=order, orders=orders, refund=refund).split(";"))


def marts_by_the_source(url: str) -> dict[str, Fingerprint]:
    execute(url, *_LOOKUPS.split(";"))
    return {mart: fingerprint(url, MARTS[mart], f"({query}) AS answer") for mart, query in _ANSWERS.items()}
