"""The example web-shop, against sums made from its files without meshmart."""

import csv
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal

import pytest

from meshmart.local.scaffold import create_project
from meshmart.operations.check import check
from meshmart.reports import answer

REVENUE = "SELECT country, SUM(net_eur) FROM dm_revenue_days GROUP BY country"


def rows_of(project, table):
    with (project.exports / f"{table}.csv").open() as file:
        return list(csv.DictReader(file))


def revenue_by_country(project):
    orders, customers = ({row["id"]: row for row in rows_of(project, table)} for table in ("orders", "customers"))
    rates, refunded, revenue = rows_of(project, "rates"), Counter(), Counter()
    for refund in rows_of(project, "refunds"):
        refunded[refund["line_id"]] += Decimal(refund["amount"])
    for line in rows_of(project, "order_lines"):
        order = orders[line["order_id"]]
        known = (one for one in rates if one["currency"] == order["currency"] and one["day"] <= order["placed_at"])
        rate = Decimal(max(known, key=lambda one: one["day"])["to_eur"])
        net = (int(line["quantity"]) * Decimal(line["unit_price"]) - refunded[line["id"]]) * rate
        country = customers[order["customer_id"]]["country"] if order["customer_id"] else "(none)"
        revenue[country] += net.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return revenue


@pytest.mark.system
def test_revenue_is_that_of_the_files_also_after_a_late_refund(project):
    create_project(project.root, "web-shop")
    assert [str(one) for one in check(project.root) if one.subject == "project" and one.level != "ok"] == []
    project.run()
    assert dict(project.query(REVENUE)) == revenue_by_country(project)
    assert project.lines("SELECT COUNT(*), SUM(is_placeholder + 0) FROM dw_fact_lines") == ["9000,0"]
    shipped = sum(bool(order["shipped_at"]) for order in rows_of(project, "orders"))
    assert project.query("SELECT SUM(shipped) FROM dm_fulfilment_days") == [(shipped,)]
    run = project.context()
    with run.reading() as warehouse:
        by_category = answer(warehouse, run.project.reports["refunds_by_category"], {}).rows
    assert sum(refunded for *_, refunded in by_category) == len({one["line_id"] for one in rows_of(project, "refunds")})

    with (project.exports / "refunds.csv").open("a") as file:
        file.write("9999,17,1.25\n")
    assert project.run()["dw_fact_lines"].rows_in == 1
    assert dict(project.query(REVENUE)) == revenue_by_country(project)
