"""A change to a finished date is recorded with its causes, whose amounts add up to it. The amounts are by hand."""

import re

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.operations.backup import back_up, restore
from meshmart.operations.housekeeping import do_chore
from meshmart.reports.folder import write_reports
from meshmart.state.restatements.records import TABLES
from tests.support.explanations import explained, last_shares
from tests.support.mariadb_server import execute
from tests.support.pages import site, text
from tests.support.projects import Project
from tests.support.shops import GOODS, SALES_HEADER, create_shop, declare_shop

MONTHS = """WITH days AS (SELECT CAST(sale_date - INTERVAL (DAYOFMONTH(sale_date) - 1) DAY AS DATE) AS month, revenue
                          FROM dm_revenue)
            SELECT month, SUM(revenue) AS revenue FROM days GROUP BY month"""
BY_GOODS = """SELECT goods_id, SUM(total) AS revenue, COUNT(DISTINCT sale_date) AS days FROM dw_sales
              GROUP BY goods_id WITH ROLLUP"""
EDIT = "an edit of include/tables/dw_sales.yaml, measures.total: "
RECORDED_FACTS = """SELECT r.row_count, b.status FROM meta_restatement AS r LEFT JOIN meta_batch AS b
                    ON b.batch_id = r.batch_id AND b.table_name = r.table_name
                    WHERE r.table_name = 'dw_sales' ORDER BY r.batch_id"""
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

    def export(self):
        day, self.day = f"2024-03-{self.day:02}", self.day + 1
        goods = (f"{name},{name},{rest}" for name, rest in self.goods.items())
        self.project.export(f"goods/{day}", "id,name,price,changed", *goods)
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
    shop.sales[4], shop.goods["tea"] = ("jam", 1, 400), "20.00,2024-02-10 00:00:00"
    wrong = shop.next_day()
    project.discard(wrong, "ods_sales")
    project.discard(wrong, "ods_goods")
    shop.goods["tea"] = "2.50,2024-02-20 00:00:00"
    del shop.sales[3]
    shop.sales |= {4: ("jam", 1, 4), 1: ("tea", 1, 5), 7: ("tea", 1, 2), 8: ("jam", 3, 1)}
    project.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price * 2")
    shop.next_day()

    edit = f"{EDIT}quantity * price → quantity * price * 2"
    price, corrected = "ods_goods changed id tea: price 2.00 → 2.50", "ods_sales changed sale_id 1: quantity 3 → 5"
    typo = "ods_goods was discarded, id tea: price 20.00 → 2.00"
    # 60.00 is doubled, 2 more are sold at twice 20.00, and then 5 cost twice 18.00 less, and twice 0.50 more.
    assert shop.shares("dw_sales", 1) == {edit: "+60.00", corrected: "+80.00", typo: "-180.00", price: "+5.00"}
    first_of_march = {
        edit: "+2085.00",
        corrected: "+80.00",
        typo: "-216.00",
        price: "+6.00",
        "ods_sales found a deleted row, sale_id 3": "-10.00",
        "ods_sales was discarded, sale_id 4: quantity 400 → 4": "-3960.00",
        "ods_sales brought a late new row, sale_id 7": "+10.00",
    }
    assert shop.shares("dm_revenue", "2024-03-01") == first_of_march
    assert "revenue 2095.00 → 90.00 (-2,005.00)" in explained(project, "dm_revenue", "2024-03-01")
    assert shop.shares("dm_months", "2024-03-01") == shop.shares("dm_goods", "NULL") == first_of_march | {NEW: "+10.00"}
    assert "No restatement" in explained(project, "dm_revenue", "2024-03-03")


@pytest.mark.system
def test_a_large_edit_is_summed_up_and_the_rows_that_a_read_changed_are_still_listed(embedded):
    shop = Shop(embedded)
    embedded.settings(housekeeping={"restated_rows": 3})
    embedded.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price * 2")
    del shop.sales[3]
    shop.next_day()
    edit = f"{EDIT}quantity * price → quantity * price * 2"
    assert embedded.count("meta_restated_row WHERE table_name = 'dw_sales'") == 1
    assert shop.shares("dm_revenue", "2024-03-01") == {
        edit: "+33.00",
        "ods_sales found a deleted row, sale_id 3": "-10.00",
    }
    unlisted = (
        f"4 changed rows that are not listed one by one\n  in all of 2024-03-01: 5 rows, total +23.00\n    {edit}"
    )
    assert unlisted in explained(embedded, "dw_sales", 1)

    embedded.settings(housekeeping={"keep_restatement_days": 0})
    del shop.sales[2]
    shop.next_day()
    assert embedded.count("meta_restatement WHERE table_name = 'dw_sales'") == 1
    assert "did not list it: revenue 66.00 → 62.00" in explained(embedded, "dm_revenue", "2024-03-01")
    do_chore(embedded.context(), "prune_reports", print)
    assert [embedded.count(table) for table in TABLES] == [0, 0, 0]


@pytest.mark.system
def test_what_cannot_be_split_is_said_to_be_so(embedded):
    shop = Shop(embedded)
    best = "SELECT goods_id, SUM(total) AS revenue FROM dw_sales GROUP BY goods_id HAVING SUM(total) > 20"
    both = """SELECT goods_id, SUM(amount) AS revenue FROM (
                  SELECT goods_id, total AS amount FROM dw_sales UNION ALL SELECT goods_id, -quantity FROM dw_sales
                  UNION ALL SELECT id, price FROM ods_goods_current) AS parts GROUP BY goods_id"""
    embedded.declare("dm_best", best, kind="mart", key=["goods_id"])
    embedded.declare("dm_both", both, kind="mart", key=["goods_id"])
    thirds = "SELECT goods_id, ROUND(SUM(total) / 3, 2) AS revenue FROM dw_sales GROUP BY goods_id"
    embedded.declare("dm_thirds", thirds, kind="mart", key=["goods_id"])
    embedded.run()
    del shop.sales[3]
    shop.sales[4] = ("jam", 1, 5)
    shop.next_day()
    void, corrected = "ods_sales found a deleted row, sale_id 3", "ods_sales changed sale_id 4: quantity 4 → 5"
    assert shop.shares("dm_best", "jam") == {f"not split among these: | {corrected} | {void}": "-5.00"}
    assert shop.shares("dm_both", "jam") == {void: "-8.00", corrected: "+4.00"}
    # From 11.67 to 10.00, by 3.33 less and by 8.33 in place of 6.67.
    assert shop.shares("dm_thirds", "jam") == {void: "-3.33", corrected: "+1.66"}

    embedded.tamper("UPDATE dw_sales SET total = 7 WHERE sale_id = 1")
    embedded.run(full_refresh=True)
    assert shop.shares("dw_sales", 1) == {"no cause could be established": "-1.00"}

    for arguments, problem in {
        ("dm_revenu", "1"): "There is no table dm_revenu. Did you mean dm_revenue",
        ("dm_revenue",): "one value for each of the key's columns, in this order: sale_date",
        ("dm_revenue", "March"): "sale_date is not a valid date",
        ("dw_sales", "1.5"): "sale_id is not a valid integer",
        ("dw_sales", "99"): "dw_sales has no row with that sale_id",
        ("dw_goods", "' OR 1 --"): "dw_goods has no row with that id",
    }.items():
        with pytest.raises(MeshmartError, match=problem):
            explained(embedded, *arguments)


@pytest.mark.system
def test_a_crash_neither_loses_nor_doubles_a_record_also_where_the_table_is_replaced(project, monkeypatch):
    shop = Shop(project)

    def crash_once():
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("meshmart.builds.base.record_gate", lambda *_: 1 / 0)
            project.run(tables=["ods_sales", "dw_sales"])
        project.run()

    del shop.sales[3]
    shop.export()
    crash_once()
    project.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price + 1\n  twice: quantity * 2")
    crash_once()
    assert project.lines(RECORDED_FACTS) == ["1,accepted", "4,accepted"]
    assert shop.shares("dm_revenue", "2024-03-01") == {f"{EDIT}quantity * price → quantity * price + 1": "+4.00"}


@pytest.mark.system
def test_the_page_and_the_reports_tell_of_restatements_and_a_backup_keeps_them(embedded, tmp_path):
    shop = Shop(embedded)
    embedded.write("include/sql/reports/month.sql", "SELECT * FROM dm_revenue WHERE MONTH(sale_date) = :month")
    embedded.write("include/reports/month.yaml", "parameters: {month: {default: SELECT 3}}")

    def edition(**parameters):
        return (write_reports(embedded.context(), parameters) / "month.html").read_text()

    assert "Nothing was restated" in text(site(embedded).restatements())
    assert "restated" not in edition()
    del shop.sales[4]
    shop.next_day()
    shop.sales[2] = ("<b>", 1, 1)
    shop.next_day()
    assert "restated" not in edition(month="4")
    assert re.search(r"This period has been restated since the edition of .*: 2024-03-01\.", edition())
    assert "restated" not in edition()

    page = site(embedded).restatements()
    assert text(page).index("total -20.00") < text(page).index("total -2.00") and "tea → &lt;b&gt;" in page
    assert "/meshmart/restatements" in site(embedded).overview()

    back_up(embedded.context(), tmp_path / "backup")
    restored = Project(embedded.root, f"duckdb:///{tmp_path / 'restored.duckdb'}")
    restore(restored.context(), tmp_path / "backup")
    restored.run()
    assert restored.count("meta_restatement") == embedded.count("meta_restatement")
    assert last_shares(restored, "total", "dw_sales", 4) == {"ods_sales found a deleted row, sale_id 4": "-20.00"}


@pytest.mark.system
def test_the_live_loop_records_a_correction_and_not_the_voids_of_today(embedded, mariadb):
    source = embedded.source = create_shop(mariadb.new_database())
    execute(source, "INSERT INTO sales (sale_id, quantity) VALUES (1, 3), (2, 1)")
    declare_shop(embedded, sales={"cursor": "sale_id", "omit": ["changed_at"]})
    embedded.declare("dm_goods", BY_GOODS, kind="mart")
    embedded.run()

    def trade():
        # A date that cannot end while the test runs.
        sales = ", ".join(f"({sale}, NOW() + INTERVAL 1 DAY)" for sale in (3, 4, 5))
        execute(source, f"INSERT INTO sales (sale_id, sold_at) VALUES {sales}")
        yield
        execute(source, "DELETE FROM sales WHERE sale_id = 3")
        yield
        assert (embedded.count("dw_sales"), embedded.count("meta_restatement")) == (4, 0)
        execute(source, "UPDATE sales SET quantity = quantity + sale_id WHERE sale_id IN (1, 4)")
        yield

    embedded.live(trade())
    corrected = {"ods_sales changed sale_id 1: quantity 3 → 4": "+2.00"}
    assert last_shares(embedded, "revenue", "dm_revenue", "2024-03-01") == corrected
    assert last_shares(embedded, "revenue", "dm_goods", "g") == corrected | {NEW: "+8.00"}


@pytest.mark.system
def test_a_read_that_closes_a_day_finishes_it_also_once_it_is_replaced(embedded):
    check = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 9, "else": "quarantine"}
    declare_shop(embedded, sales={"exports": "changes"}, fact={"checks": [check]})
    embedded.export("goods/2024-03-01", "id,name,price", "g,tea,2")
    embedded.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,1")
    embedded.run()
    embedded.export("sales/2024-03-02", SALES_HEADER, "2,g,2024-03-02,50")
    embedded.run()
    assert embedded.count("meta_restatement") == 0

    embedded.export("sales/2024-03-02", SALES_HEADER, "2,g,2024-03-02,50", "3,g,2024-03-02,3")
    embedded.run("2024-03-02")
    replaced = {"ods_sales replaced a read or came out of order, sale_id 3": "+6.00"}
    assert last_shares(embedded, "revenue", "dm_revenue", "2024-03-02") == replaced
    embedded.edit("include/tables/dw_sales.yaml", "max_value: 9", "max_value: 99")
    embedded.run()
    edit = {"an edit of include/tables/dw_sales.yaml, checks": "+100.00"}
    assert last_shares(embedded, "revenue", "dm_revenue", "2024-03-02") == edit
