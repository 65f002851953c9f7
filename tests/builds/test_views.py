"""A table that reads a view has the rows, and does the work, of one with the view's SELECT written in its place."""

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.project.grain import Adds
from meshmart.project.privacy import MASK
from meshmart.reports import answer
from meshmart.reports.masking import masked
from meshmart.runtime.runner import perform
from tests.support.mariadb_server import execute
from tests.support.pages import status
from tests.support.reports import declare_report
from tests.support.shops import create_shop, declare_shop
from tests.support.views import command, declare_view

ORDERS = {"id": "integer", "placed_at": "timestamp", "code": "varchar(2)"}
ITEMS = {"id": "integer", "order_id": "integer", "amount": "decimal(8,2)"}
SUMS = "SELECT order_id, SUM(amount) AS total, SUM(amount) / 3 AS third FROM ods_items_current GROUP BY order_id"
STREAM = """SELECT o.id, o.placed_at, HOUR(o.placed_at) AS hour, CONCAT(o.code, '-long') AS code, s.total, s.third
            FROM ods_orders_current AS o LEFT JOIN {sums} AS s ON s.order_id = o.id"""
BY_DAY = "SELECT event_date, SUM(total) AS revenue FROM {facts} AS f GROUP BY event_date"
FACT = {"kind": "fact", "key": ["id"], "event_time": "placed_at", "void_days": 7}
DAYS = {"kind": "mart", "key": ["event_date"], "date_column": "event_date"}


def export_orders(project, day, orders, items):
    """Order n is placed at 23:30 in the shop on the (1 + n % 3)th, and has one item."""
    placed = (f"{id},2024-03-0{1 + id % 3} 23:30:00,ab" for id in orders)
    project.export(f"orders/{day}", ",".join(ORDERS), *placed)
    project.export(f"items/{day}", ",".join(ITEMS), *(f"{id},{id},{amount}" for id, amount in items.items()))


def computed(outcomes):
    return {table: one.rows_in for table, one in outcomes.items() if table.startswith(("dw_", "dm_")) and one.rows_in}


def test_logic_that_moves_into_views_changes_no_row_and_stays_incremental(project, monkeypatch):
    project.settings(timezone="America/New_York")
    project.declare("ods_orders", kind="incremental", key=["id"], columns=ORDERS)
    project.declare("ods_items", kind="incremental", key=["id"], columns=ITEMS)
    project.declare("dw_orders", STREAM.format(sums=f"({SUMS})"), **FACT)
    project.declare("dw_sums", SUMS, kind="dimension", key=["order_id"])
    project.declare("dm_days", BY_DAY.format(facts="dw_orders") + " HAVING COUNT(*) > 0", **DAYS)
    orders, items = range(1, 31), dict.fromkeys(range(1, 31), "1.00")
    export_orders(project, "2024-03-04", orders, items)
    project.run()
    before = project.rows()

    declare_view(project, "sums", SUMS)
    declare_view(project, "summed_orders", STREAM.format(sums="sums"))
    declare_view(project, "timed", "SELECT event_date, total FROM dw_orders WHERE hour = 23")
    project.declare("dw_orders", "SELECT id, placed_at, hour, code, total, third FROM summed_orders", **FACT)
    project.declare("dw_sums", "SELECT order_id, total, third FROM sums", kind="dimension", key=["order_id"])
    project.declare("dm_days", BY_DAY.format(facts="timed"), **DAYS)
    project.run()
    assert project.rows() == before
    assert project.lines("SELECT event_date, hour, code, third FROM dw_orders WHERE id = 3") == [
        "2024-03-01,23,ab-long,0.333333"
    ]

    # One order of 30, one sum of 30, and one date of 3.
    export_orders(project, "2024-03-05", orders, items := items | {3: "5.00"})
    assert computed(project.run()) == {"dw_orders": 1, "dw_sums": 1, "dm_days": 1}

    # The source purges an old order with its item, and the fact keeps both.
    export_orders(project, "2024-03-19", orders, items)
    export_orders(project, "2024-03-20", set(orders) - {3}, {id: one for id, one in items.items() if id != 3})
    project.run()
    assert project.lines("SELECT id, total FROM dw_orders WHERE is_archived") == ["3,5.00"]

    project.edit("include/tables/sums.yaml", "kind:", "description: Only words.\nkind:")
    project.edit("include/sql/views/timed.sql", "total FROM", "2 * total AS total FROM")
    assert computed(project.run()) == {"dm_days": 3}
    assert project.lines("SELECT revenue FROM dm_days ORDER BY event_date") == ["28.00", "20.00", "20.00"]
    assert project.differences() == {}

    query = "SELECT SUM(T.total) AS Total FROM (Timed AS t JOIN dm_days AS d ON d.event_date = t.event_date)"
    assert command(project, monkeypatch, "sql", query).stdout.split() == ["Total", "68.00"]
    with pytest.raises(MeshmartError, match="timed is a view"):
        command(project, monkeypatch, "sql", "DESCRIBE timed")


@pytest.mark.system
def test_names_of_a_reader_and_of_its_views_stay_apart_and_keys_meet_as_in_the_source(project, monkeypatch):
    goods, sales = {"id": "varchar(8)", "price": "integer"}, {"n": "integer", "id": "varchar(8)"}
    project.declare("ods_goods", kind="full", key=["id"], columns=goods, collations={"id": "utf8mb4_general_ci"})
    project.declare("ods_sales", kind="full", key=["n"], columns=sales)
    project.export("goods", "id,price", "P1,2", "P2,30")
    project.export("sales", "n,id", "1,P1", "2,p1", "3,p2")
    priced = "WITH step AS (SELECT * FROM ods_sales) SELECT n, price FROM step JOIN ods_goods AS g ON g.id = step.id"
    declare_view(project, "priced", priced)
    readers = {
        "WITH ods_goods AS (SELECT 100 AS k) SELECT SUM(price) + MAX(ods_goods.k) AS x FROM priced, ods_goods": 134,
        "WITH step AS (SELECT 3 AS n) SELECT price AS x FROM priced JOIN step USING (n)": 30,
        "WITH priced AS (SELECT price FROM priced WHERE n < 3) SELECT SUM(price) AS x FROM priced": 4,
        "SELECT COUNT(*) AS x FROM priced AS a JOIN priced AS b ON a.price = b.price": 5,
        "SELECT SUM(p.price) AS x FROM ods_sales AS s LEFT JOIN (priced AS p JOIN ods_goods USING (price)) "
        "ON p.n = s.n": 34,
        "SELECT MAX(n) AS x FROM ods_sales AS s WHERE EXISTS (SELECT 1 FROM priced WHERE n = s.n AND price = 2)": 2,
    }
    for at, select in enumerate(readers):
        declare_report(project, f"r{at}", select)
    audit = {"name": "cheap", "wrong_rows": "SELECT p.n FROM priced AS p JOIN dm_x ON x < p.price"}
    project.declare("dm_x", next(iter(readers)), kind="mart", audits=[audit])
    project.declare("dm_pairs", "SELECT COUNT(*) AS n FROM (ods_goods AS g JOIN priced USING (price))", kind="mart")

    project.run()

    run = project.context()
    with run.reading() as warehouse:
        found = [answer(warehouse, report, {}).rows for report in run.project.reports.values()]
    assert found == [[(x,)] for x in readers.values()]
    assert project.query("SELECT x, n FROM dm_x, dm_pairs") == [(134, 3)]
    assert command(project, monkeypatch, "sql", "SELECT SUM(price) AS x FROM priced").stdout.split() == ["x", "34"]
    project.edit("include/sql/dm/dm_x.sql", "100", "-10")
    with pytest.raises(MeshmartError, match="cheap"):
        project.run()


def test_masking_totals_and_forget_see_through_a_view_that_was_a_table(embedded, monkeypatch, capsys):
    people = {"id": "integer", "name": {"type": "text", "personal": True}, "town": "text", "spent": "integer"}
    embedded.declare("ods_people", kind="zipper", key=["id"], columns=people)
    embedded.export("people", ",".join(people), "1,Ada Secret,Oslo,5", "2,Bo Hidden,Oslo,7")
    labelled = "SELECT id, UPPER(name) AS label, town, spent FROM ods_people_current"
    embedded.declare("dw_labelled", labelled, kind="dimension", key=["id"])
    embedded.declare("dm_labels", "SELECT id, label FROM dw_labelled", kind="mart", key=["id"])
    embedded.run()

    declare_view(embedded, "dw_labelled", labelled)
    figures = "MAX(label) AS who, SUM(spent) AS total, AVG(spent) AS mean"
    declare_view(embedded, "towns", f"SELECT town, {figures} FROM dw_labelled GROUP BY town")
    declare_report(embedded, "towns", "SELECT town, who, total, mean FROM towns")
    embedded.export("people", ",".join(people), "1,Ada Secret,Oslo,5", "2,Bo Hidden,Oslo,7", "3,Cy,Oslo,0")
    embedded.run()
    assert embedded.count("dm_labels") == 3
    assert "No longer declared, and so no longer kept up to date: dw_labelled" in status(embedded, monkeypatch, capsys)

    run = embedded.context()
    with run.reading() as warehouse:
        shown = masked(run.project, answer(warehouse, run.project.reports["towns"], {}))
    assert shown.rows == [("Oslo", MASK, 12, 4)]
    assert (shown.grain.of("total").adds, shown.grain.of("mean").adds) == (Adds.ALWAYS, Adds.NEVER)

    command(embedded, monkeypatch, "forget", "people", "1")
    everything = str(embedded.rows()).upper()
    assert "SECRET" not in everything and "HIDDEN" in everything


@pytest.mark.system
def test_the_live_loop_adds_a_sale_to_the_sums_of_a_view(embedded, mariadb, monkeypatch):
    embedded.source = create_shop(mariadb.new_database())
    embedded.settings(live={"poll_seconds": 0})
    declare_shop(embedded)
    declare_view(embedded, "sold", "SELECT sale_date, quantity, total FROM dw_sales WHERE quantity > 0")
    summed = "SELECT sale_date, quantity, SUM(total) AS revenue FROM sold GROUP BY sale_date, quantity"
    declare_view(embedded, "summed", summed)
    for table, select in {"dm_over": summed, "dm_bare": "SELECT * FROM summed"}.items():
        embedded.declare(table, select, kind="mart", key=["sale_date", "quantity"], date_column="sale_date")
    execute(embedded.source, "INSERT INTO sales (quantity) SELECT seq FROM seq_1_to_5")
    outcomes = {}

    def noting(*arguments):
        return outcomes.setdefault(arguments[2], perform(*arguments))

    def script():
        yield
        monkeypatch.setattr("meshmart.runtime.live.perform", noting)
        execute(embedded.source, "INSERT INTO sales (quantity) VALUES (3)")
        yield

    embedded.live(script())

    # By dates, each would compute the day's five groups.
    assert (outcomes["dm_over"].rows_in, outcomes["dm_bare"].rows_in) == (1, 1)
    assert embedded.lines("SELECT revenue FROM dm_bare WHERE quantity = 3") == ["12.00"]
    assert embedded.differences() == {}
