"""A change to a finished date is recorded with its causes, whose amounts add up to it. The amounts are by hand."""

from tests.support.explanations import explained, last_shares
from tests.support.shops import GOODS, SALES_HEADER, declare_shop

MONTHS = """WITH days AS (SELECT CAST(sale_date - INTERVAL (DAYOFMONTH(sale_date) - 1) DAY AS DATE) AS month, revenue
                          FROM dm_revenue)
            SELECT month, SUM(revenue) AS revenue FROM days GROUP BY month"""
BY_GOODS = """SELECT goods_id, SUM(total) AS revenue, COUNT(DISTINCT sale_date) AS days FROM dw_sales
              GROUP BY goods_id WITH ROLLUP"""
EDIT = "an edit of include/tables/dw_sales.yaml, measures.total: "
NEW = "new business, on dates that were not finished"


class Shop:
    """Tea at 2.00 and jam at 5.00. March 1 has sold 3 + 1 tea and 2 + 4 + 1 jam, for 43.00."""

    def __init__(self, project):
        self.project, self.day = project, 1
        goods = {"columns": GOODS | {"changed": "timestamp"}, "modified_at": "changed"}
        declare_shop(project, goods=goods, sales={"exports": "whole", "max_shrink": 1})
        project.declare("dm_months", MONTHS, kind="mart", key=["month"], date_column="month")
        project.declare("dm_goods", BY_GOODS, kind="mart")
        self.goods = {"tea": "2.00,2024-01-01 00:00:00", "jam": "5.00,2024-01-01 00:00:00"}
        self.sales = {1: ("tea", 1, 3), 2: ("tea", 1, 1), 3: ("jam", 1, 2), 4: ("jam", 1, 4), 5: ("jam", 1, 1)}
        self.next_day()

    def export(self, goods=True):
        day, self.day = f"2024-03-{self.day:02}", self.day + 1
        if goods:
            self.project.export(
                f"goods/{day}", "id,name,price,changed", *(f"{g},{g},{v}" for g, v in self.goods.items())
            )
        lines = (f"{sale},{goods},2024-03-{on:02},{quantity}" for sale, (goods, on, quantity) in self.sales.items())
        self.project.export(f"sales/{day}", SALES_HEADER, *lines)
        return day

    def next_day(self):
        day = self.export()
        self.project.run()
        return day

    def shares(self, table, *key):
        return last_shares(self.project, "total" if table == "dw_sales" else "revenue", table, *key)


def test_each_cause_alone_is_named_with_its_amount_and_a_new_day_restates_nothing(embedded):
    shop = Shop(embedded)
    shop.sales[6] = ("tea", 2, 10)
    shop.next_day()
    assert embedded.count("meta_restatement") == embedded.count("meta_cause") == 0

    shop.goods["tea"] = "2.50,2024-02-20 00:00:00"
    shop.next_day()
    price = "ods_goods changed id tea: price 2.00 → 2.50"
    assert shop.shares("dw_sales", 1) == {price: "+1.50"}
    assert shop.shares("dm_revenue", "2024-03-01") == {price: "+2.00"}
    assert shop.shares("dm_months", "2024-03-01") == {price: "+7.00"}

    del shop.sales[3]
    shop.next_day()
    void = {"ods_sales found a deleted row, sale_id 3": "-10.00"}
    assert (
        shop.shares("dw_sales", 3) == shop.shares("dm_revenue", "2024-03-01") == shop.shares("dm_goods", "jam") == void
    )

    shop.sales[4] = ("jam", 1, 400)
    wrong = shop.next_day()
    assert shop.shares("dm_revenue", "2024-03-01") == {"ods_sales changed sale_id 4: quantity 4 → 400": "+1980.00"}
    embedded.discard(wrong, "ods_sales")
    embedded.run()
    discard = {"ods_sales was discarded, sale_id 4: quantity 400 → 4": "-1980.00"}
    assert shop.shares("dw_sales", 4) == shop.shares("dm_revenue", "2024-03-01") == discard

    embedded.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price - 1")
    embedded.run()
    edit = f"{EDIT}quantity * price → quantity * price - 1"
    assert shop.shares("dw_sales", 1) == {edit: "-1.00"}
    assert shop.shares("dm_revenue", "2024-03-01") == {edit: "-4.00"}
    recorded = embedded.count("meta_restated_row")
    embedded.run()
    embedded.run(full_refresh=True)
    assert embedded.count("meta_restated_row") == recorded

    assert "changed quantity" not in explained(embedded, "ods_sales", 4)
    assert "found it deleted" in explained(embedded, "ods_sales", 3)
    history = explained(embedded, "dw_goods", "tea")
    assert "From 2024-02-20 00:00:00 UTC on\n  price 2.00 → 2.50\n  from read" in history
    assert "(2024-03-03 23:59:59)" in history


def test_causes_that_arrive_in_one_run_each_get_their_share(project):
    shop = Shop(project)
    shop.sales[4] = ("jam", 1, 400)
    wrong = shop.next_day()
    project.discard(wrong, "ods_sales")
    shop.goods["tea"] = "2.50,2024-02-20 00:00:00"
    del shop.sales[3]
    shop.sales |= {4: ("jam", 1, 4), 1: ("tea", 1, 5), 7: ("tea", 1, 2), 8: ("jam", 3, 1)}
    project.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price * 2")
    shop.next_day()

    edit = f"{EDIT}quantity * price → quantity * price * 2"
    price, corrected = "ods_goods changed id tea: price 2.00 → 2.50", "ods_sales changed sale_id 1: quantity 3 → 5"
    # 6.00 is doubled, 2 more are sold at twice 2.00, and then 5 cost twice 0.50 more.
    assert shop.shares("dw_sales", 1) == {edit: "+6.00", corrected: "+8.00", price: "+5.00"}
    first_of_march = {
        edit: "+2013.00",
        corrected: "+8.00",
        price: "+6.00",
        "ods_sales found a deleted row, sale_id 3": "-10.00",
        "ods_sales was discarded, sale_id 4: quantity 400 → 4": "-3960.00",
        "ods_sales brought a late new row, sale_id 7": "+10.00",
    }
    assert shop.shares("dm_revenue", "2024-03-01") == first_of_march
    assert "revenue 2023.00 → 90.00 (-1,933.00)" in explained(project, "dm_revenue", "2024-03-01")
    assert shop.shares("dm_months", "2024-03-01") == shop.shares("dm_goods", "NULL") == first_of_march | {NEW: "+10.00"}
    assert "No restatement" in explained(project, "dm_revenue", "2024-03-03")
