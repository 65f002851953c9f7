"""A sale has the price that was charged, or says that it may not."""

import random
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.support.mariadb_server import execute
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, create_shop, declare_shop

WITH_TIME = {"columns": GOODS | {"updated_at": "timestamp"}, "modified_at": "updated_at"}
TIMED_HEADER = f"{GOODS_HEADER},updated_at"
PRICES = "SELECT total, is_assumed FROM dw_sales ORDER BY sale_id"


def export_sales(project, *times):
    project.export("sales", SALES_HEADER, *(f"{n},g,2024-03-{time},1" for n, time in enumerate(times)))


@pytest.mark.system
def test_add_declares_the_column_that_the_server_sets_so_that_a_sale_keeps_its_price(embedded, mariadb):
    embedded.source = create_shop(mariadb.new_database())
    execute(
        embedded.source,
        "ALTER TABLE goods ADD touched TIMESTAMP(6) NOT NULL DEFAULT '2024-01-01' ON UPDATE CURRENT_TIMESTAMP(6)",
        "ALTER TABLE sales MODIFY sold_at TIMESTAMP(6) NULL",
    )
    assert embedded.command("add", "goods", "--load", "zipper").returncode == 0
    added = yaml.safe_load((embedded.root / "include/tables/ods_goods.yaml").read_text())
    assert (added["modified_at"], list(added["collations"])) == ("touched", ["id"])
    declare_shop(embedded, goods=added)
    embedded.run()
    sell = "INSERT INTO sales (sold_at) VALUES (NOW(6))"
    execute(embedded.source, sell, "UPDATE goods SET price = 99", sell)
    embedded.run()
    assert embedded.lines(PRICES) == ["2.00,0", "99.00,0"]


@pytest.mark.system
@pytest.mark.parametrize(
    ("modified", "expected"),
    [("2024-03-02 15:03:00", "10.00,1"), ("2099-01-01 00:00:00", "99.00,1"), ("2024-03-02 14:00:00", "10.00,0")],
)
def test_a_modification_time_after_the_read_never_reprices_the_day_silently(embedded, set_time, modified, expected):
    declare_shop(embedded, goods=WITH_TIME)
    export_sales(embedded, "01 06:00:00", "02 09:00:00")
    for time, line in (("01 12:00", "10,2024-01-01 00:00:00"), ("02 15:00", f"99,{modified}")):
        embedded.export("goods", TIMED_HEADER, f"g,tea,{line}")
        set_time(f"2024-03-{time}")
        embedded.run()
    assert embedded.lines(PRICES) == ["10.00,0", expected]


@pytest.mark.system
@pytest.mark.parametrize("file", ["goods", "goods/2024-03-{day}"])
def test_a_change_just_after_midnight_in_the_read_that_closes_the_day_leaves_that_day_alone(embedded, set_time, file):
    declare_shop(embedded, goods=WITH_TIME)
    export_sales(embedded, "02 09:00:00", "02 23:59:59", "03 00:00:05", "03 00:00:06")
    for day, line in ((1, "10,2024-01-01 00:00:00"), (2, "99,2024-03-03 00:00:05")):
        embedded.export(file.format(day=f"{day:02}"), TIMED_HEADER, f"g,tea,{line}")
        set_time(f"2024-03-0{day + 1} 00:00:30")
        embedded.run(fired_at=datetime(2024, 3, day + 1, tzinfo=UTC))
    assert embedded.lines(PRICES) == ["10.00,0", "10.00,0", "99.00,1", "99.00,0"]


def test_a_sale_between_the_reads_around_a_change_is_assumed_until_a_read_between_them_settles_it(project):
    declare_shop(project)
    project.declare("dw_copy", "SELECT g.*, 1 AS one FROM dw_goods AS g WHERE goods_key <> -1", kind="dimension")
    export_sales(project, *(f"0{day} 12:00:00" for day in range(1, 6)))
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    project.run()
    project.export("goods/2024-03-04", GOODS_HEADER, "g,tea,3")
    assert project.run()["dw_sales"].rows_in == 4
    assert project.lines(PRICES) == ["2.00,1", "2.00,1", "2.00,1", "3.00,1", "3.00,0"]
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,2")
    project.run()
    assert project.lines(PRICES) == ["2.00,1", "2.00,0", "2.00,1", "3.00,1", "3.00,0"]
    assert [row[-2:] for row in project.query("SELECT end_date, one FROM dw_copy WHERE price = 3")] == [
        (datetime.max.date(), 1)
    ]


@pytest.mark.system
@pytest.mark.parametrize("goods", [{}, WITH_TIME], ids=["by reads", "by modification times"])
def test_every_sale_that_is_not_assumed_has_the_price_that_was_charged(embedded, set_time, goods):
    """Each of 300 keys changes at most once between two reads, and may be absent, unreadable or wrongly timed."""
    chance, start = random.Random(3), datetime(2024, 3, 1)
    stamps = [start + timedelta(hours=hours) for hours in (6, 9, 30, 33, 80)]
    declare_shop(embedded, goods=goods | {"max_shrink": 1, "bad_rows": {"share": 1}})
    rows, charged, sales = dict.fromkeys(range(300), (1, start)), [], []
    for previous, stamp in zip([start, *stamps], stamps, strict=False):
        for key, row in rows.items():
            change = previous + (stamp - previous) * chance.random()
            if chance.random() < 0.4:
                said = chance.choice([change, change.replace(microsecond=0), datetime(2099, 1, 1)])
                rows[key] = None if row and chance.random() < 0.2 else (stamp.hour + 100 * stamp.day, said)
            for sold in (previous + (stamp - previous) * chance.random(), change + timedelta(seconds=chance.gauss())):
                if (held := row if sold < change else rows[key]) and previous < sold <= stamp:
                    sales.append(f"{len(sales)},{key},{chance.choice([sold, sold.replace(microsecond=0)])},1")
                    charged.append(held[0])
        is_bad = {key for key in rows if stamp == stamps[-1] and chance.random() < 0.1}
        lines = (f"{key},n,{'x' if key in is_bad else row[0]},{row[1]}" for key, row in rows.items() if row)
        embedded.export("goods", *(line if goods else line.rpartition(",")[0] for line in (TIMED_HEADER, *lines)))
        embedded.export("sales", SALES_HEADER, *sales)
        set_time(str(stamp))
        embedded.run()
    sure = embedded.query("SELECT sale_id, total FROM dw_sales WHERE NOT is_assumed AND NOT is_placeholder")
    assert sure == [(sale, charged[sale]) for sale, _ in sure]
    assert len(sure) > len(sales) / 3
    assert embedded.differences() == {}


@pytest.mark.system
def test_a_sale_in_the_second_of_a_logged_change_is_assumed_and_a_key_respelled_there_is_found(embedded, binlog_server):
    embedded.source = create_shop(binlog_server.new_database())
    embedded.settings(live={"capture": "binlog"})
    declare_shop(embedded, goods={"max_shrink": 1})
    embedded.run()
    ((now,),) = execute(embedded.source, "SELECT UNIX_TIMESTAMP() + 2")
    changes = ["UPDATE goods SET price = 3", "UPDATE goods SET id = 'G'", "UPDATE goods SET price = 4"]
    sales = [f"INSERT INTO sales (sold_at) VALUES (FROM_UNIXTIME({now + later}))" for later in (-1, 0, 1)]
    execute(embedded.source, "DO SLEEP(2)", f"SET timestamp = {now}.5", *changes, *sales)
    embedded.run()
    assert embedded.lines(PRICES) == ["2.00,0", "3.00,1", "4.00,0"]
    assert embedded.lines("SELECT id, price FROM dw_goods WHERE end_date = '9999-12-31'") == ["G,4.00"]
