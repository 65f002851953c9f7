"""A small shop: goods with prices, their sales, and revenue by day."""

from tests.support.mariadb_server import execute

GOODS = {"id": "text", "name": "text", "price": "decimal(8,2)"}
SALES = {"sale_id": "integer", "goods_id": "text", "sold_at": "date or timestamp", "quantity": "integer"}
GOODS_HEADER, SALES_HEADER = ",".join(GOODS), ",".join(SALES)
VERSIONS = "SELECT id, name, start_date, end_date FROM dw_goods WHERE goods_key <> -1 ORDER BY id, valid_from"
FACTS = "SELECT sale_id, total FROM dw_sales ORDER BY sale_id"
REVENUE = "SELECT sale_date, revenue FROM dm_revenue ORDER BY sale_date"


def declare_goods(project, kind="zipper", **fields):
    project.declare("ods_goods", **{"kind": kind, "key": ["id"], "columns": GOODS} | fields)


def create_shop(url):
    """The source tables in MariaDB, with one thing to sell."""
    execute(
        url,
        "CREATE TABLE goods (id VARCHAR(8) PRIMARY KEY, name TEXT, price DECIMAL(6,2))",
        "INSERT INTO goods VALUES ('g', 'tea', 2)",
        """CREATE TABLE sales (sale_id BIGINT AUTO_INCREMENT PRIMARY KEY, goods_id VARCHAR(8) DEFAULT 'g',
               sold_at TIMESTAMP NULL DEFAULT '2024-03-01 12:00:00', quantity INT DEFAULT 1,
               changed_at DATETIME DEFAULT '2024-03-01 12:00:00')""",
    )
    return url


def declare_shop(project, goods=None, sales=None, fact=None):
    declare_goods(project, **goods or {})
    project.declare("ods_sales", **{"kind": "incremental", "key": ["sale_id"], "columns": SALES} | (sales or {}))
    project.declare(
        "dw_sales",
        "SELECT sale_id, goods_id, sold_at, quantity FROM ods_sales_current",
        kind="fact",
        key=["sale_id"],
        event_time="sold_at",
        date_column="sale_date",
        enrich=[{"master": "dw_goods", "by": "goods_id", "take": ["price"]}],
        measures={"total": "quantity * price"},
        **fact or {},
    )
    project.declare(
        "dm_revenue",
        "SELECT sale_date, SUM(total) AS revenue FROM dw_sales GROUP BY sale_date",
        kind="mart",
        key=["sale_date"],
        date_column="sale_date",
    )
