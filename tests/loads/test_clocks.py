"""A clock that is wrong stops the read, or does no harm."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
import time_machine

from meshmart.core.business_time import now
from meshmart.core.errors import ClockError
from meshmart.operations.discard import discard
from meshmart.operations.housekeeping import do_chore
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, GOODS, GOODS_HEADER, create_shop, declare_goods, declare_shop

YEAR = timedelta(days=365)
PRICE = "SELECT price FROM ods_goods_current"


def loader_ahead(by):
    return time_machine.travel(datetime.now(UTC) + by)


def with_clock(url, moment):
    return f"{url}?init_command={quote(f'SET timestamp = {moment.replace(tzinfo=UTC).timestamp()}')}"


def discard_as_told(project, table):
    with pytest.raises(ClockError, match=f"{table}: the clock says") as stop:
        project.run(tables=[table])
    discard(project.context(), int(re.search(r"meshmart discard (\d+)", str(stop.value))[1]))


@pytest.mark.system
@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_a_run_with_the_loaders_clock_a_year_ahead_stops_and_later_changes_apply(embedded, binlog_server, capture):
    embedded.source = create_shop(binlog_server.new_database())
    embedded.settings(live={"capture": capture})
    declare_shop(embedded)
    execute(embedded.source, "INSERT INTO sales (quantity) VALUES (1), (2), (3)")
    embedded.run()
    before = embedded.rows()
    execute(embedded.source, "UPDATE goods SET price = 5", "UPDATE sales SET quantity = 4 WHERE sale_id = 3")
    with loader_ahead(YEAR):
        for options in ({}, {"as_of": now().date()}):
            with pytest.raises(ClockError, match="Correct the one that is wrong"):
                embedded.run(**options)
    assert embedded.rows() == before
    embedded.run()
    assert (embedded.lines(PRICE), embedded.lines(FACTS)) == (["5.00"], ["1,2.00", "2,4.00", "3,8.00"])


def test_reads_take_the_sources_time_go_on_when_it_stands_still_and_stop_when_it_goes_back(embedded, mariadb):
    url, moment = create_shop(mariadb.new_database()), now().replace(microsecond=0) + timedelta(minutes=4)
    declare_goods(embedded)
    embedded.source = with_clock(url, moment)
    embedded.run()
    execute(url, "UPDATE goods SET price = 3")
    embedded.run()
    stamps = [(moment,), (moment + timedelta(microseconds=1),)]
    assert embedded.query("SELECT _stamp FROM ods_goods ORDER BY 1") == stamps
    execute(url, "UPDATE goods SET price = 4")
    embedded.source = url
    with pytest.raises(ClockError, match="If the clock is behind"):
        embedded.run()
    assert embedded.lines(PRICE) == ["3.00"]


def test_the_read_that_closes_a_day_records_when_it_was_taken(embedded, mariadb):
    midnight = datetime(2024, 3, 2)
    embedded.source = with_clock(create_shop(mariadb.new_database()), midnight + timedelta(minutes=3))
    declare_goods(embedded)
    with time_machine.travel(midnight.replace(tzinfo=UTC), tick=False):
        embedded.run(fired_at=midnight.replace(tzinfo=UTC))
    assert embedded.query("SELECT stamp, read_at FROM meta_batch WHERE stamp IS NOT NULL") == [
        (midnight - timedelta(microseconds=1), midnight + timedelta(minutes=3))
    ]


def test_an_undated_file_is_not_read_a_year_after_the_last_run_unasked(embedded):
    declare_goods(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,1")
    embedded.run()
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    with loader_ahead(YEAR):
        with pytest.raises(ClockError, match="--accept ods_goods"):
            embedded.run()
        assert embedded.lines(PRICE) == ["1.00"]
        said = []
        do_chore(embedded.context(), "archive_logs", said.append)
        assert "Left until the next load" in said[0]
        embedded.run(accept=["ods_goods"])
    assert embedded.lines(PRICE) == ["2.00"]


@pytest.mark.system
def test_reads_that_are_stamped_in_the_future_stop_the_table_until_they_are_discarded(project, set_time):
    declare_goods(project)
    project.declare("ods_days", kind="snapshot", source="goods", key=["id"], columns=GOODS, keep_days=5)
    project.declare("ods_copy", kind="full", source="goods", key=["id"], columns=GOODS)
    tables = ["ods_goods", "ods_days", "ods_copy"]
    for day, price in (("2024-03-01", 1), ("2025-03-01 10:00", 2), ("2025-03-01 11:00", 3)):
        set_time(day)
        project.export("goods", GOODS_HEADER, f"g,tea,{price}")
        project.run(tables=[*tables, "dw_goods"])
    set_time("2024-03-02 12:00")
    for table in tables:
        discard_as_told(project, table)
    project.run(tables=[*tables, "dw_goods"])
    expected = ["2024-03-01,1.00", "2024-03-02,3.00"]
    assert project.lines("SELECT start_date, price FROM dw_goods ORDER BY 1") == expected
    assert project.lines("SELECT dt, price FROM ods_days ORDER BY 1") == expected
    project.export("goods", GOODS_HEADER, "g,tea,4")
    project.run(tables=["ods_copy"])
    assert project.lines("SELECT price FROM ods_copy") == ["4.00"]


def test_a_file_of_a_day_to_come_that_a_wrong_clock_let_in_does_not_hide_todays(embedded, set_time):
    declare_goods(embedded, "full")
    embedded.export("goods/2024-09-01", GOODS_HEADER, "g,tea,9")
    set_time("2025-03-01")
    embedded.run()
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,1")
    set_time("2024-03-02")
    discard_as_told(embedded, "ods_goods")
    embedded.run()
    assert embedded.lines("SELECT price FROM ods_goods") == ["1.00"]
