"""The web shop's declarations, and the same SELECTs as the source's server answers them."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

from meshmart.core.statements import sql
from meshmart.operations.add import Wishes, add_table
from tests.support.web_shop import TABLES

LINES = """SELECT i.id AS line_id, i.order_id, o.placed_at, o.discount, i.sku, i.quantity, i.charged{category}
FROM ods_items_current AS i JOIN ods_orders_current AS o ON o.id = i.order_id{products}
WHERE o.status <> 'cancelled'"""
ORDERS = """SELECT o.id AS order_id, o.placed_at, o.status, o.discount, i.line_count, i.gross, r.refunded
FROM ods_orders_current AS o
{join} (SELECT order_id, COUNT(*) AS line_count, SUM(quantity * charged) AS gross
      FROM ods_items_current GROUP BY order_id) AS i ON i.order_id = o.id
LEFT JOIN (SELECT order_id, SUM(amount) AS refunded FROM ods_refunds_current GROUP BY order_id) AS r
ON r.order_id = o.id"""
NET = "gross - COALESCE(discount, 0) - COALESCE(refunded, 0)"
MARTS = {
    "dm_line_days": """SELECT sale_date, COUNT(*) AS line_count, SUM(quantity * charged) AS gross,
                       MAX(charged) AS dearest FROM dw_lines GROUP BY sale_date""",
    "dm_order_days": """SELECT sale_date, COUNT(*) AS orders, SUM(net) AS net, SUM(refunded) AS refunded
                        FROM dw_orders WHERE status = 'paid' GROUP BY sale_date""",
}


class Star:
    """A line fact, an order fact, and a mart of one of them."""

    def __init__(self, project, shop, random):
        self.project, self.shop = project, shop
        # A fact that joins its master is computed whole at each price change, and so never repaired.
        joins_products = random.random() < 0.25
        self.facts = {
            "dw_lines": LINES.format(
                category=", p.category" * joins_products,
                products=" JOIN ods_products_current AS p ON p.sku = i.sku" * joins_products,
            ),
            "dw_orders": ORDERS.format(join=random.choice(["JOIN", "LEFT JOIN"])),
        }
        self.mart = random.choice(list(MARTS))
        self.outages = {name: {} for name in self.facts}
        for table in TABLES:
            kind = "zipper" if table == "products" else "incremental"
            cursor = "updated_at" if table in shop.habits.stamped and random.random() < 0.7 else None
            add_table(project.context(), Wishes(table, kind, cursor=cursor))
        self.declare_facts()
        project.declare(self.mart, MARTS[self.mart], kind="mart", key=["sale_date"], date_column="sale_date")

    def declare_facts(self):
        fields = {
            "dw_lines": {
                "key": ["line_id"],
                "enrich": [{"master": "dw_products", "by": "sku", "take": ["price"]}],
                "measures": {"total": "quantity * price"},
            },
            "dw_orders": {"key": ["order_id"], "measures": {"net": NET}},
        }
        for name, stream in self.facts.items():
            rules = {"void_days": self.shop.habits.void_days, "outages": self.outages[name] or None}
            given = fields[name] | {field: value for field, value in rules.items() if value is not None}
            self.project.declare(name, stream, kind="fact", event_time="placed_at", date_column="sale_date", **given)

    def _ask_source(self, connection, select):
        offset = datetime.now(ZoneInfo(self.shop.habits.zone)).isoformat()[-6:]
        day = f"DATE(CONVERT_TZ(placed_at, '+00:00', '{offset}')) AS sale_date"
        tables = [
            *(f"ods_{table}_current AS (SELECT * FROM {table})" for table in TABLES),
            f"dw_lines AS (SELECT s.*, {day} FROM ({self.facts['dw_lines']}) AS s)",
            f"dw_orders AS (SELECT s.*, {day}, {NET} AS net FROM ({self.facts['dw_orders']}) AS s)",
        ]
        with connection.cursor() as cursor:
            cursor.execute(f"WITH {', '.join(tables)} {select}")
            return [column[0] for column in cursor.description], list(cursor.fetchall())

    def truth(self):
        """The columns and rows of each table. A fact is archived if only the shadow has it."""
        found = {}
        for fact in self.facts:
            names, rows = self._ask_source(self.shop.truth, f"SELECT * FROM {fact}")
            standing = {row[0] for row in self._ask_source(self.shop.source, f"SELECT * FROM {fact}")[1]}
            found[fact] = [*names, "is_archived"], [(*row, row[0] not in standing) for row in rows]
        return found | {self.mart: self._ask_source(self.shop.truth, MARTS[self.mart])}

    def keys(self):
        """Those of each source table, and of each fact with its date."""
        key = {table: f"SELECT {columns.split()[0]} FROM {table}" for table, columns in TABLES.items()}
        found = {f"ods_{table}": self._ask_source(self.shop.source, query) for table, query in key.items()}
        for fact, name in zip(self.facts, ("line_id", "order_id"), strict=True):
            found[fact] = self._ask_source(self.shop.truth, f"SELECT {name}, sale_date FROM {fact}")
        return {table: set(rows) for table, (_, rows) in found.items()}

    def compare(self, known_since):
        """Returns counts. From `known_since` on, if that is given, the source has told when each price changed."""
        counts = Counter()
        with self.project.context().reading() as warehouse:
            for table, (names, expected) in self.truth().items():
                more = ["price", "total", "is_assumed", "is_placeholder"] * (table == "dw_lines")
                query = sql("SELECT {names} FROM {table}", names=[*names, *more], table=table)
                rows = warehouse.rows(query)
                published, true = Counter(row[: len(names)] for row in rows), Counter(expected)
                assert published == true, "\n".join(
                    [
                        f"{table} ({', '.join(names)})",
                        *shown("lacks", true - published),
                        *shown("has", published - true),
                    ]
                )
                counts["rows"] += len(rows)
                counts["archived"] += sum(row[-1] for row in expected) if table in self.facts else 0
                for row in rows if more else ():
                    counts["assumed"] += check_price(dict(zip([*names, *more], row, strict=True)), known_since)
        return counts


def shown(verb, rows):
    return [f"  {verb} {', '.join(map(str, row))}" for row in rows.elements()]


def check_price(line, known_since):
    """Returns whether it is assumed."""
    told = ", ".join(f"{name} {value}" for name, value in line.items())
    assert not line["is_placeholder"], f"A line did not find its product: {told}"
    assert line["total"] == line["quantity"] * line["price"], f"A total is wrong: {told}"
    if line["is_assumed"]:
        assert not known_since or line["placed_at"] < known_since, f"A price that is known is assumed: {told}"
    else:
        assert line["price"] == line["charged"], f"A price is neither the one charged nor assumed: {told}"
    return bool(line["is_assumed"])
