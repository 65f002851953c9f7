"""A sale carries the master data of its time, and is repaired when that turns out to be different."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from meshmart.builds.fact import build as fact
from meshmart.core.errors import BlockedError
from meshmart.engines import Warehouse
from tests.support.shops import FACTS, GOODS, GOODS_HEADER, REVENUE, SALES_HEADER, declare_shop

WITH_MODIFICATION_TIME = {"columns": GOODS | {"updated_at": "timestamp"}, "modified_at": "updated_at"}


def test_a_failed_run_that_is_cleared_in_the_afternoon_leaves_yesterdays_sales_at_the_old_price(project, set_time):
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "g,tea,2.00")
    project.export("sales", SALES_HEADER)
    set_time("2024-03-01 00:01")
    project.run()
    project.export("goods", GOODS_HEADER, "g,tea,3.00")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01 23:50:00,1", "2,g,2024-03-02 09:00:00,1")
    set_time("2024-03-02 15:00")
    project.run("2024-03-01")
    assert project.lines(FACTS) == ["1,2.00"]
    project.run()
    assert project.lines(FACTS) == ["1,2.00", "2,3.00"]


@pytest.mark.quick_on_mariadb
@pytest.mark.also_on_spark
def test_a_late_price_change_corrects_only_the_sales_after_its_modification_time(project, set_time):
    declare_shop(project, goods=WITH_MODIFICATION_TIME)
    header = f"{GOODS_HEADER},updated_at"
    project.export("goods", header, "g,tea,2.00,2024-01-01 08:00:00", "h,jam,5.00,2024-01-01 08:00:00")
    sales = [
        "1,g,2024-02-01 12:00:00,1",
        "2,g,2024-03-01 09:55:00,1",
        "3,g,2024-03-01 10:05:00,1",
        "4,h,2024-03-01 10:05:00,1",
    ]
    project.export("sales", SALES_HEADER, *sales)
    set_time("2024-03-01 10:10")
    project.run()
    project.export("goods", header, "g,tea,3.00,2024-03-01 10:00:00", "h,jam,5.00,2024-01-01 08:00:00")
    set_time("2024-03-01 10:20")
    outcomes = project.run()
    assert project.lines(FACTS) == ["1,2.00", "2,2.00", "3,3.00", "4,5.00"]
    assert project.lines(REVENUE) == ["2024-02-01,2.00", "2024-03-01,10.00"]
    assert [(outcomes[table].rows_in, outcomes[table].rows_out) for table in ("dw_sales", "dm_revenue")] == [
        (1, 1),
        (1, 1),
    ]


@pytest.mark.system
def test_a_change_without_a_new_modification_time_is_a_version_that_earlier_sales_do_not_take(project, set_time):
    declare_shop(project, goods=WITH_MODIFICATION_TIME)
    project.export("sales", SALES_HEADER, "1,g,2024-02-20 12:00:00,1", "2,g,2024-03-02 12:00:00,1")
    for today, price, modified in (("02-01", 2, "01-01"), ("03-01", 2, "02-15"), ("03-02", 3, "02-15")):
        project.export("goods", f"{GOODS_HEADER},updated_at", f"g,tea,{price},2024-{modified} 08:00:00")
        set_time(f"2024-{today} 13:00")
        project.run()
    assert project.lines(FACTS) == ["1,2.00", "2,3.00"]


def test_before_the_first_version_a_sale_is_assumed_and_after_a_deletion_it_takes_the_last(project):
    declare_shop(project)
    for day, lines in (("02", ["g,tea,2"]), ("03", ["g,tea,3"]), ("04", [])):
        project.export(f"goods/2024-03-{day}", GOODS_HEADER, "z,other,1", *lines)
    project.export("sales", SALES_HEADER, *(f"{n},g,2024-03-0{n},1" for n in range(1, 6)))
    project.run()
    flags = "SELECT total, is_assumed FROM dw_sales ORDER BY sale_id"
    assert project.lines(flags) == ["2.00,1", "2.00,0", "3.00,0", "3.00,0", "3.00,0"]

    project.export("goods/2024-03-01", GOODS_HEADER, "z,other,1", "g,tea,1")
    assert project.run()["dw_sales"].rows_out == 1
    assert project.lines(flags)[0] == "1.00,0"


@pytest.mark.parametrize("spelling", ["2024-03-02", "2024-03-02 00:00:00", "45353"])
def test_a_date_takes_the_version_at_its_days_close_however_a_spreadsheet_spells_it(embedded, spelling):
    declare_shop(embedded, goods=WITH_MODIFICATION_TIME)
    embedded.export("goods/2024-03-01", f"{GOODS_HEADER},updated_at", "g,tea,2,2024-03-01 08:00:00")
    embedded.export("goods/2024-03-02", f"{GOODS_HEADER},updated_at", "g,tea,3,2024-03-02 08:00:00")
    embedded.export("sales", SALES_HEADER, f"1,g,{spelling},1")
    embedded.run()
    assert embedded.lines("SELECT sold_at, total FROM dw_sales") == ["2024-03-02,3.00"]


def test_a_sale_moved_from_march_to_april_leaves_the_one_mart_date_and_enters_the_other(project):
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-31,1", "2,g,2024-01-01,1")
    project.run()
    project.export("sales", SALES_HEADER, "1,g,2024-04-01,1", "2,g,2024-01-01,1")
    assert project.run()["dm_revenue"].rows_in == 1
    assert project.lines(REVENUE) == ["2024-01-01,2.00", "2024-04-01,2.00"]


def test_archived_sales_stay_and_a_voided_one_goes(project, set_time):
    declare_shop(project, fact={"void_days": 7})
    project.export("goods", GOODS_HEADER, "g,tea,2")
    kept = [f"{n},g,2024-03-09,1" for n in (4, 5, 6)]
    project.export("sales", SALES_HEADER, "1,g,2022-01-01,1", "2,g,2022-01-02,1", "3,g,2024-03-09,1", *kept)
    set_time("2024-03-09 23:00")
    project.run()
    project.export("sales", SALES_HEADER, *kept)
    set_time("2024-03-10 09:00")
    project.run()
    archived = "SELECT sale_id, is_archived FROM dw_sales ORDER BY sale_id"
    assert project.lines(archived) == ["1,1", "2,1", "4,0", "5,0", "6,0"]
    assert project.lines(REVENUE) == ["2022-01-01,2.00", "2022-01-02,2.00", "2024-03-09,6.00"]
    set_time("2025-01-01 09:00")
    assert project.differences() == {}

    project.export("sales", SALES_HEADER, "3,g,2024-03-09,1", *kept)
    project.run()
    assert project.lines(archived)[2] == "3,0"


def test_a_dimension_that_publishes_while_a_fact_step_runs_is_caught_up_with(project, monkeypatch):
    declare_shop(project)
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-02,1")
    project.run(tables=["ods_goods", "dw_goods", "ods_sales"])
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,3")
    project.run(tables=["ods_goods"])
    joining, enrich = threading.Event(), fact.enrich

    def slow_enrich(*arguments):
        facts = enrich(*arguments)
        if not joining.is_set():
            joining.set()
            threading.Event().wait(0.5)
        return facts

    monkeypatch.setattr(fact, "enrich", slow_enrich)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(project.run, tables=["dw_sales"])
        assert joining.wait(60)
        project.run(tables=["dw_goods", "dw_sales"])
        first.result()
    assert project.lines(FACTS) == ["1,3.00"]


@pytest.mark.system
def test_daily_files_of_new_sales_load_in_any_order_and_a_corrected_one_replaces_its_day(project):
    declare_shop(project, sales={"exports": "changes"})
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-01,1")
    project.export("sales/2024-03-02", SALES_HEADER, "3,g,2024-03-02,1", "1,g,2024-03-01,5")
    project.run("2024-03-02")
    project.run("2024-03-01")
    assert project.lines(FACTS) == ["1,10.00", "2,2.00", "3,2.00"]
    project.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,2", "4,g,2024-03-01,4")
    project.run()
    assert project.lines(FACTS) == ["1,10.00", "3,2.00", "4,8.00"]
    assert project.differences() == {}


@pytest.mark.system
def test_a_master_can_be_looked_up_by_a_column_taken_from_another(project):
    declare_shop(project)
    project.declare("ods_makers", kind="zipper", key=["name"], columns={"name": "text", "land": "text"})
    by_maker = "  - name\n- {master: dw_makers, by: name, take: [land]}\nmeasures:"
    project.edit("include/tables/dw_sales.yaml", "measures:", by_maker)
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("makers", "name,land", "jam,NZ")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1")
    project.run()
    assert project.lines("SELECT land, is_placeholder FROM dw_sales") == ["(unknown),1"]
    project.export("makers", "name,land", "jam,NZ", "tea,LK")
    project.run()
    assert project.lines("SELECT land, is_placeholder FROM dw_sales") == ["LK,0"]


def test_a_changed_select_or_declaration_rebuilds_its_table_and_those_below(project):
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-02,3")
    project.run()
    project.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price * 1.125")
    project.run()
    assert project.lines(REVENUE) == ["2024-03-01,2.25000", "2024-03-02,6.75000"]
    project.edit("include/sql/dw/dw_sales.sql", "ods_sales_current", "ods_sales_current WHERE quantity > 1")
    project.run()
    assert project.lines(REVENUE) == ["2024-03-02,6.75000"]


@pytest.mark.system
def test_a_mart_by_day_that_is_computed_in_spans_of_days_has_each_day_once(embedded, monkeypatch):
    monkeypatch.setattr(Warehouse, "slices_for", lambda *_: 3)
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    embedded.export("sales", SALES_HEADER, *(f"{n},g,2024-03-0{n % 7 + 1},1" for n in range(14)))
    embedded.run()
    assert embedded.lines(REVENUE) == [f"2024-03-0{day},4.00" for day in range(1, 8)]


@pytest.mark.system
def test_a_mart_that_looks_across_dates_is_computed_whole(project):
    declare_shop(project)
    running = "SELECT sale_date, SUM(revenue) OVER (ORDER BY sale_date) AS so_far FROM dm_revenue"
    project.declare("dm_running", running, kind="mart", key=["sale_date"], date_column="sale_date")
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "2,g,2024-03-02,3")
    project.run()
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-02,3")
    project.run()
    assert project.lines("SELECT so_far FROM dm_running ORDER BY sale_date") == ["2.00", "8.00"]


@pytest.mark.system
def test_verify_finds_damage_in_any_layer_and_repair_mends_it(project):
    declare_shop(project)
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2", "h,jam,3")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,h,2024-03-02,3")
    project.run()
    undamaged = project.rows(layers=("dw_", "dm_"))
    for table, damage in {
        "ods_sales": "DELETE FROM ods_sales WHERE sale_id = 1",
        "ods_goods": "UPDATE ods_goods SET price = 9 WHERE id = 'g'",
        "dw_sales": "UPDATE dw_sales SET total = total + 0.01 WHERE sale_id = 2",
        "dm_revenue": "DELETE FROM dm_revenue",
    }.items():
        project.tamper(damage)
        assert table in project.differences()
        project.run(full_refresh=True)
        assert project.rows(layers=("dw_", "dm_")) == undamaged


@pytest.mark.system
def test_bad_rows_block_past_their_share_but_one_bad_row_in_a_tiny_batch_does_not(project):
    check = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 100, "else": "quarantine"}
    declare_shop(project, fact={"checks": [check]})
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,999")
    project.run()
    assert project.lines("SELECT row_key, is_blocked FROM meta_quarantine") == ["1,0"]

    lines = [f"{n},g,2024-03-01,{999 if n <= 20 else 1}" for n in range(1, 41)]
    project.export("sales", SALES_HEADER, *lines)
    with pytest.raises(BlockedError, match="19 of 39 rows are bad"):
        project.run()
    assert (project.count("dw_sales"), project.count("meta_quarantine")) == (0, 20)

    project.run(accept=["dw_sales"])
    project.run(full_refresh=True)
    assert (project.count("dw_sales"), project.count("meta_quarantine WHERE NOT is_blocked")) == (20, 20)

    project.edit("include/tables/dw_sales.yaml", "max_value: 100", "max_value: 1000")
    project.run()
    assert (project.count("dw_sales"), project.count("meta_quarantine")) == (40, 0)
