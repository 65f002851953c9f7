"""A small shop to report on, and ways to read what is written."""

import csv
import json
import re
from dataclasses import astuple, dataclass
from datetime import date
from decimal import Decimal

from tests.support.projects import Project

CHART = "Chart.getChart(document.querySelector('canvas'))"


@dataclass(frozen=True)
class Line:
    id: int
    day: date
    store: str
    aisle: str | None
    item: str | None
    customer: str
    price: Decimal
    amount: Decimal


def _line(id):
    aisle, item = [("Crème", "a"), ("Crème", "b"), ("Tins", "c"), ("Tins", None), (None, "d"), (None, None)][id * 5 % 6]
    price = Decimal(id % 7 + 1) / 4
    day = date(2024, (1, 2, 5, 11)[id % 11 % 4], 1 + id % 5)
    return Line(id, day, f"S{id % 5 % 3}", aisle, item, f"C{id % 4}", price, price * (id % 3 + 1) * 100)


LINES = [_line(id) for id in range(1, 61)]


def lines_shop(root, warehouse=None):
    """Some of its lines have no aisle or no item."""
    shop = Project(root, warehouse or f"duckdb:///{root / 'warehouse.duckdb'}")
    texts, money = dict.fromkeys(("store", "aisle", "item", "customer"), "varchar(8)"), "decimal(8,2)"
    columns = {"id": "integer", "day": "date", **texts, "price": money, "amount": money}
    shop.declare("ods_lines", kind="full", key=["id"], columns=columns)
    rows = (",".join("" if value is None else str(value) for value in astuple(line)) for line in LINES)
    shop.export("lines", ",".join(columns), *rows)
    figures = "SUM(amount) AS revenue, AVG(amount) AS mean, COUNT(DISTINCT customer) AS customers"
    select = f"SELECT store, day, {figures} FROM ods_lines GROUP BY store, day"
    shop.declare("dm_days", select, kind="mart", key=["store", "day"])
    shop.run()
    return shop


def declare_report(project, name, select, fields=""):
    project.write(f"include/sql/reports/{name}.sql", select)
    if fields:
        project.write(f"include/reports/{name}.yaml", fields)


def view_in(page):
    """What the page's script draws."""
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', page.read_text())[1])


def csv_rows(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def table_rows(page, columns=2, within="#rows tbody"):
    found = page.locator(f"{within} tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")
    return [tuple(row[:columns]) for row in found]


def bars(page):
    return page.evaluate(f"{CHART}.data.labels.map((label, i) => [label, {CHART}.data.datasets[0].data[i]])")
