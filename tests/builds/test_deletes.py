"""A row that the source deletes leaves every fact, unless the shop purges. In doubt, the batch stops and asks."""

import pytest

from meshmart.core.errors import BlockedError
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, GOODS_HEADER, SALES_HEADER, create_shop, declare_shop

ORDERS = """SELECT o.id, o.day, i.total FROM ods_orders_current AS o
            LEFT JOIN (SELECT order_id, SUM(amount) AS total FROM ods_items_current GROUP BY order_id) AS i
            ON i.order_id = o.id"""
LINES = """SELECT i.id, o.day, i.amount FROM ods_items_current AS i JOIN ods_orders_current AS o ON o.id = i.order_id"""
TOTALS = "SELECT id, total, is_archived FROM dw_orders ORDER BY id"
AMOUNTS = "SELECT id, amount, is_archived FROM dw_lines ORDER BY id"
ARCHIVED = "SELECT COUNT(*), SUM(is_archived = TRUE) FROM dw_sales"


def declare_orders(project, facts=("dw_orders", "dw_lines"), **fields):
    columns = {
        "ods_orders": {"id": "integer", "day": "date"},
        "ods_items": {"id": "integer", "order_id": "integer", "amount": "decimal(8,2)"},
    }
    for table in columns:
        project.declare(table, kind="incremental", key=["id"], columns=columns[table], max_shrink=1)
    for fact in facts:
        stream = ORDERS if fact == "dw_orders" else LINES
        project.declare(fact, stream, kind="fact", key=["id"], event_time="day", date_column="day", **fields)


def export_orders(project, orders, items, day=None):
    folder = f"/{day}" if day else ""
    project.export(f"orders{folder}", "id,day", *orders)
    project.export(f"items{folder}", "id,order_id,amount", *items)


def sell(project, *days, first=1, **shop):
    """One sale of one piece for each day that is given."""
    if shop:
        declare_shop(project, sales={"max_shrink": 1}, **shop)
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, *(f"{n},g,{day},1" for n, day in enumerate(days, first)))


def test_a_deleted_joined_row_leaves_the_fact_and_an_old_line_that_is_inserted_again_counts_once(project):
    declare_orders(project)
    export_orders(project, ["1,2024-03-01", "2,2024-03-01"], ["1,1,10", "2,1,90", "3,2,100"])
    project.run()
    export_orders(project, ["1,2024-03-01", "2,2024-03-01"], ["1,1,10", "4,2,100"])
    project.run()
    assert project.lines(TOTALS) == ["1,10.00,0", "2,100.00,0"]
    assert project.lines(AMOUNTS) == ["1,10.00,0", "4,100.00,0"]
    assert project.differences() == {}


def test_a_joined_row_that_comes_back_under_a_new_id_gives_one_fact(embedded):
    declare_orders(embedded, facts=())
    stream = "SELECT o.id, o.day, i.amount FROM ods_orders_current o JOIN ods_items_current i ON i.order_id = o.id"
    embedded.declare("dw_lines", stream, kind="fact", key=["id"], event_time="day", date_column="day")
    for item in ("1,1,10", "2,1,12"):
        export_orders(embedded, ["1,2024-03-01"], [item])
        embedded.run()
    assert (embedded.lines(AMOUNTS), embedded.count("meta_quarantine")) == (["1,12.00,0"], 0)


def test_voids_that_the_loader_first_sees_ten_days_later_are_voids(embedded, set_time):
    sell(embedded, *["2024-03-01"] * 100, fact={})
    set_time("2024-03-01 23:00")
    embedded.run()
    sell(embedded, *["2024-03-01"] * 80)
    set_time("2024-03-12 09:00")
    embedded.run()
    assert embedded.lines(ARCHIVED) == ["80,0"]


@pytest.mark.parametrize(("answer", "facts"), [("voided", "83,3"), ("purged", "103,23")])
def test_a_delete_in_an_outage_across_the_limit_is_a_question(project, set_time, answer, facts):
    sell(project, *["2024-03-01"] * 100, *["2024-01-01"] * 3, fact={"void_days": 7})
    set_time("2024-03-01 23:00")
    project.run()
    sell(project, *["2024-03-01"] * 80)
    set_time("2024-03-12 09:00")
    with pytest.raises(BlockedError, match=rf"20 rows of ods_sales .* `outages: {{2024-03-12: {answer}}}`"):
        project.run()
    with pytest.raises(BlockedError):
        project.run(accept=["dw_sales"])
    assert project.lines(ARCHIVED) == ["103,0"]
    project.edit("include/tables/dw_sales.yaml", "kind:", f"outages: {{2024-03-12: {answer}}}\nkind:")
    project.run()
    assert project.lines(ARCHIVED) == [facts]


@pytest.mark.system
def test_a_source_that_loses_its_last_days_stops_the_fact_until_the_rows_are_back_or_that_is_accepted(project):
    days = [f"2024-03-{day:02}" for day in range(1, 21) for _ in range(4)]
    sell(project, *days, fact={})
    project.run()
    sell(project, *days[:-12])
    for full_refresh in (False, True):
        with pytest.raises(BlockedError, match=r"3 dates from 2024-03-18 to 2024-03-20 would lose 12 of 12 facts"):
            project.run(full_refresh=full_refresh)
    assert project.count("dw_sales") == 80
    sell(project, *days)
    project.run()
    sell(project, *days[:-12])
    project.run(accept=["dw_sales"])
    assert (project.count("dw_sales"), project.count("dm_revenue")) == (68, 17)


def test_few_facts_half_a_date_and_rows_under_new_ids_are_no_loss(embedded):
    sell(embedded, *["2024-03-01"] * 10, *["2024-03-02"] * 40, fact={})
    embedded.run()
    sell(embedded, *["2024-03-02"] * 20, first=100)
    embedded.run()
    assert embedded.count("dw_sales") == 20


def test_a_loss_is_stopped_also_in_the_run_that_gives_the_fact_another_column(embedded):
    sell(embedded, *["2024-03-01"] * 11, "2024-03-02", fact={})
    embedded.run()
    sell(embedded, "2024-03-02", first=12)
    embedded.edit("include/sql/dw/dw_sales.sql", "quantity", "quantity, 1 AS one")
    with pytest.raises(BlockedError, match="2024-03-01 would lose 11 of 11 facts"):
        embedded.run()


@pytest.mark.system
def test_void_days_declared_after_a_purge_brings_its_facts_back_and_taking_it_away_asks(project):
    sell(project, *["2024-03-01"] * 20, "2024-03-02", fact={})
    project.run()
    sell(project, "2024-03-02", first=21)
    with pytest.raises(BlockedError, match="declare `void_days`"):
        project.run()
    project.run(accept=["ods_sales"])
    assert project.lines(ARCHIVED) == ["1,0"]
    project.edit("include/tables/dw_sales.yaml", "kind:", "void_days: 7\nkind:")
    project.run()
    assert project.lines(ARCHIVED) == ["21,20"]
    project.edit("include/tables/dw_sales.yaml", "void_days: 7\n", "")
    with pytest.raises(BlockedError, match="20 facts are kept as archived"):
        project.run(accept=["ods_sales"])


@pytest.mark.system
def test_purged_facts_keep_the_joined_rows_that_went_with_them_and_not_those_deleted_before(project):
    declare_orders(project, facts=["dw_orders"], void_days=7)
    for orders, items in (
        (["1,2024-03-01", "2,2024-03-02"], ["1,1,10", "2,1,90", "3,2,5"]),
        (["1,2024-03-01", "2,2024-03-02"], ["1,1,10", "4,1,1", "3,2,5"]),
        (["2,2024-03-02"], ["3,2,5"]),
        (["2,2024-03-02"], ["3,2,6", "1,2,1"]),
    ):
        export_orders(project, orders, items)
        project.run()
    assert project.lines(TOTALS) == ["1,11.00,1", "2,7.00,0"]
    assert project.differences() == {}
    export_orders(project, ["2,2024-03-02"], ["3,2,6"])
    project.run()
    assert project.lines(TOTALS) == ["1,11.00,1", "2,6.00,0"]


@pytest.mark.system
@pytest.mark.parametrize("order", [(1, 2, 3, 4), (4, 1, 3, 2), (1, 4, 2, 3)])
def test_dated_exports_of_a_purge_give_the_same_facts_in_any_order(embedded, order):
    declare_orders(embedded, void_days=7)
    orders, edited = ["1,2024-01-01", "2,2024-03-01"], ["1,1,10", "2,1,20", "3,2,5", "4,2,6"]
    export_orders(embedded, orders, ["1,1,10", "2,1,90", "3,2,5", "4,2,6"], "2024-03-01")
    export_orders(embedded, orders, edited, "2024-03-02")
    export_orders(embedded, orders, edited[:3], "2024-03-03")
    export_orders(embedded, orders[1:], ["3,2,5"], "2024-03-04")
    embedded.run("2024-01-01")
    for day in order:
        embedded.run(f"2024-03-0{day}")
    embedded.run()
    assert embedded.lines(TOTALS) == ["1,30.00,1", "2,5.00,0"]
    assert embedded.lines(AMOUNTS) == ["1,10.00,1", "2,20.00,1", "3,5.00,0"]
    assert embedded.differences() == {}


@pytest.mark.system
@pytest.mark.parametrize("is_one_purge", [True, False])
def test_a_purge_whose_halves_fall_into_two_loads_is_a_question(embedded, is_one_purge):
    declare_orders(embedded, facts=["dw_orders"], void_days=7)
    orders = [f"{n},2024-03-01" for n in range(13)]
    for kept, items in ((13, [f"{n},{n},10" for n in range(13)]), (13, ["0,0,10"])):
        export_orders(embedded, orders[:kept], items)
        embedded.run()
    export_orders(embedded, orders[:1], ["0,0,10"])
    with pytest.raises(BlockedError, match=r"12 facts lost rows of ods_items .* `purge_hours: 2`"):
        embedded.run()
    if is_one_purge:
        embedded.edit("include/tables/dw_orders.yaml", "kind:", "purge_hours: 2\nkind:")
    embedded.run(accept=[] if is_one_purge else ["dw_orders"])
    assert embedded.lines("SELECT COUNT(*), SUM(total) FROM dw_orders") == ["13,130.00" if is_one_purge else "13,10.00"]
    assert embedded.differences() == {}


@pytest.mark.system
@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_the_live_loop_archives_a_purge_that_a_foreign_key_cascades(embedded, binlog_server, capture):
    embedded.source = source = binlog_server.new_database()
    execute(
        source,
        "CREATE TABLE orders (id INT PRIMARY KEY, day DATE)",
        """CREATE TABLE items (id INT PRIMARY KEY, order_id INT, amount DECIMAL(8,2),
                               FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)""",
        "INSERT INTO orders VALUES (1, CURDATE())",
        "INSERT INTO items VALUES (1, 1, 5), (2, 1, 6)",
    )
    embedded.settings(live={"capture": capture, "poll_seconds": 0})
    declare_orders(embedded, void_days=7)

    def script():
        for statements in (
            [],
            ["INSERT INTO orders VALUES (2, '2024-03-01')", "INSERT INTO items VALUES (3, 2, 10), (4, 2, 90)"],
            ["REPLACE INTO items VALUES (4, 2, 20)", "DELETE FROM items WHERE id = 2"],
            ["DELETE FROM orders WHERE id = 2"],
        ):
            execute(source, *statements, "SELECT 1")
            yield

    embedded.live(script())
    assert embedded.lines(TOTALS) == ["1,5.00,0", "2,30.00,1"]
    assert embedded.lines(AMOUNTS) == ["1,5.00,0", "3,10.00,1", "4,20.00,1"]
    assert embedded.differences() == {}


@pytest.mark.system
@pytest.mark.parametrize("sees_the_gap", [True, False])
def test_new_sales_under_the_ids_of_purged_ones_are_a_question_with_two_answers(project, sees_the_gap):
    sell(project, *["2024-01-01"] * 10, fact={"void_days": 7})
    project.run()
    if sees_the_gap:
        sell(project, "2024-01-01", first=10)
        project.run()
    sell(project, *["2024-06-01"] * 6)
    with pytest.raises(BlockedError, match="6 new rows of ods_sales have the keys of facts that the shop has purged"):
        project.run(accept=["ods_sales"])
    assert project.lines("SELECT COUNT(*), MAX(sale_date) FROM dw_sales") == ["10,2024-01-01"]
    if sees_the_gap:
        project.run(accept=["dw_sales"])
    else:
        project.discard("live", "ods_sales")
        sell(project, *["2024-06-01"] * 6, first=11)
    project.run(full_refresh=True)
    assert project.lines(ARCHIVED) == ["10,4" if sees_the_gap else "16,10"]


@pytest.mark.system
@pytest.mark.parametrize("held_by", ["ods_sales", "dw_sales"])
def test_a_quarantined_sale_stays_there_when_it_is_purged_and_leaves_when_it_is_voided(project, mariadb, held_by):
    project.source = create_shop(mariadb.new_database())
    checks = {
        "checks": [
            {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 9, "else": "quarantine"}
        ]
    }
    declare_shop(
        project,
        sales={"max_shrink": 1} | (checks if held_by == "ods_sales" else {}),
        fact={"void_days": 7} | (checks if held_by == "dw_sales" else {}),
    )
    sales = "INSERT INTO sales (sold_at, quantity) VALUES (NOW(), 1), (NOW(), 99), ('2024-03-01', 99)"
    execute(project.source, sales)
    project.run()
    execute(project.source, "DELETE FROM sales WHERE quantity = 99")
    project.run()
    project.run(full_refresh=True)
    assert project.lines("SELECT table_name, row_key FROM meta_quarantine") == [f"{held_by},3"]
    assert project.lines(FACTS) == ["1,2.00"]


@pytest.mark.system
def test_an_archived_sale_is_repaired_by_a_late_price_and_built_when_its_date_is_due(embedded):
    declare_shop(embedded, sales={"max_shrink": 1}, fact={"void_days": 1})
    embedded.export("goods/2024-03-05", GOODS_HEADER, "g,tea,2")
    embedded.export("sales/2024-03-05", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-05,1")
    embedded.export("sales/2024-03-06", SALES_HEADER, "2,g,2024-03-05,1")
    embedded.run("2024-03-05", "2024-03-06")
    assert embedded.lines(FACTS) == ["2,2.00"]
    embedded.run("2024-03-01")
    assert embedded.lines(FACTS) == ["1,2.00", "2,2.00"]
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,1")
    embedded.run()
    assert embedded.lines(FACTS) == ["1,1.00", "2,2.00"]
