"""events_daily, inventory_sync and store_status on the demo's tables, from given rows to expected rows."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from meshmart.core.business_time import DAY, now
from meshmart.core.errors import BlockedError, DeclarationError, MeshmartError, SourceError
from meshmart.pages.served.paging import CopyGoneError, NotPublishedError, page_of
from meshmart.project.privacy import MASK
from meshmart.runtime.arrivals import awaited_exports
from tests.support.projects import REPOSITORY

EVENTS, INVENTORY, STORES = "events_daily", "inventory_sync", "store_status"
SESSIONS = "SELECT visitor_id, session_date, started_at, ended_at, clicks FROM dw_sessions ORDER BY 1, 3"
FUNNEL = "SELECT session_date, sessions, reached_product, reached_cart, reached_purchase FROM dm_funnel ORDER BY 1"
LOGS = {
    "2024-05-01": [
        "ana,2024-05-01 09:00:00,/,,view",
        "ana,2024-05-01 23:50:00,/tea,tea,view",
        "ben,2024-05-01 10:00:00,/tea,tea,view",
        "ben,2024-05-01 10:00:00,/tea,tea,add_to_cart",
        "ben,2024-05-01 10:30:00,/,,view",
        "ben,2024-05-01 11:00:01,/,,view",
    ],
    "2024-05-02": [
        "ana,2024-05-02 00:10:00,/tea,tea,add_to_cart",
        "ana,2024-05-02 00:15:00,/checkout,,purchase",
        "cem,2024-05-02 12:00:00,/rice,rice,view",
        "cem,2024-05-02 12:01:00,/rice,rice,hover",
    ],
}


def with_demo_tables(project):
    """The click logs lie beside the other exports here."""
    shutil.copytree(REPOSITORY / "examples/demo/include", project.root / "include", dirs_exist_ok=True)
    project.edit("include/tables/ods_clicks.yaml", "connection: web\n", "")
    project.settings(timezone="Asia/Karachi")
    return project


@pytest.fixture
def shop(project):
    return with_demo_tables(project)


@pytest.fixture
def small_shop(embedded):
    return with_demo_tables(embedded)


def log(shop, day, *clicks):
    shop.export(f"clicks/{day}", "visitor_id,clicked_at,page,product_id,action", *clicks)


def count_stock(shop, *lines):
    shop.export("stock", "store_id,product_id,units_on_hand", *lines)


def served(shop, table="ods_stock", **paging):
    return page_of(shop.context().project, table, **paging)


def units(page):
    return [(row["product_id"], row["units_on_hand"]) for row in page.rows]


@pytest.mark.system
@pytest.mark.parametrize("days", [sorted(LOGS), sorted(LOGS, reverse=True)], ids=["in order", "first day late"])
def test_a_session_that_crosses_midnight_is_one_session(shop, days):
    for day in days:
        log(shop, day, *LOGS[day])
        shop.run(flow=EVENTS)

    # The shop is five hours ahead of UTC.
    assert shop.lines(SESSIONS) == [
        "ana,2024-05-01,2024-05-01 04:00:00,2024-05-01 04:00:00,1",
        "ana,2024-05-01,2024-05-01 18:50:00,2024-05-01 19:15:00,3",
        "ben,2024-05-01,2024-05-01 05:00:00,2024-05-01 05:30:00,3",
        "ben,2024-05-01,2024-05-01 06:00:01,2024-05-01 06:00:01,1",
        "cem,2024-05-02,2024-05-02 07:00:00,2024-05-02 07:00:00,1",
    ]
    assert shop.lines(FUNNEL) == ["2024-05-01,4,2,2,1", "2024-05-02,1,1,0,0"]
    assert shop.lines("SELECT table_name FROM meta_quarantine") == ["ods_clicks"]


def test_a_backfill_reads_its_own_day_and_a_corrected_log_replaces_its_day(small_shop):
    for day, clicks in LOGS.items():
        log(small_shop, day, *clicks)
    small_shop.run("2024-05-02", flow=EVENTS)
    assert small_shop.lines(FUNNEL) == ["2024-05-02,2,2,1,1"]

    log(small_shop, "2024-05-02", *LOGS["2024-05-02"][::2])
    small_shop.run(flow=EVENTS)

    assert small_shop.lines(FUNNEL) == ["2024-05-01,4,2,2,0", "2024-05-02,1,1,0,0"]


def test_only_a_run_for_yesterday_waits_and_only_for_yesterdays_log(small_shop):
    yesterday, fired_at = small_shop.context().project.clock.day_of(now()) - DAY, datetime.now(UTC)

    def awaited(*dates, **options):
        return awaited_exports(small_shop.context(*dates, flow=EVENTS, **options))

    missing = [f"{small_shop.exports}/clicks/{yesterday}.*"]
    assert awaited(fired_at=fired_at) == missing
    log(small_shop, yesterday - DAY)
    assert awaited(fired_at=fired_at) == awaited(yesterday) == missing
    assert awaited() == awaited(date(2024, 5, 1)) == awaited(fired_at=fired_at - 3 * DAY) == []
    log(small_shop, yesterday)
    assert awaited(fired_at=fired_at) == []


def test_the_last_good_stock_is_served_with_its_age_while_reads_fail(shop, set_time):
    with pytest.raises(NotPublishedError, match="after a run of inventory_sync"):
        served(shop)
    read_at = now() - timedelta(hours=4)
    set_time(str(read_at))
    count_stock(shop, "s1,tea,7", "s1,rice,0", "s1,salt,-2")
    shop.run(flow=INVENTORY)

    set_time(str(now()))
    count_stock(shop, "s1,tea,0", "s1,rice,0")
    with pytest.raises(BlockedError, match="column_max_to_be_between"):
        shop.run(flow=INVENTORY)
    (shop.exports / "stock.csv").unlink()
    with pytest.raises(SourceError):
        shop.run(flow=INVENTORY)

    page = served(shop)
    assert (units(page), page.as_of) == ([("rice", 0), ("tea", 7)], read_at.replace(tzinfo=UTC))
    assert 4 * 3600 <= page.age_seconds < 4 * 3600 + 600

    count_stock(shop, "s1,rice,0", "s1,tea,7")
    shop.run(flow=INVENTORY)
    assert (served(shop).copy_id, served(shop).age_seconds < 600) == (page.copy_id, True)


@pytest.mark.system
def test_pages_stay_with_their_copy_until_an_hour_after_it_is_replaced(small_shop, monkeypatch):
    count_stock(small_shop, "s1,b,1", "s1,c,2", "s1,d,3")
    assert small_shop.command("run", INVENTORY).returncode == 0
    first = served(small_shop, limit=2)
    count_stock(small_shop, "s1,a,9", "s1,b,9", "s1,c,9", "s1,d,9")
    small_shop.run(flow=INVENTORY)

    second = served(small_shop, copy_id=first.copy_id, offset=first.next_offset, limit=2)

    assert (units(first) + units(second), second.next_offset) == ([("b", 1), ("c", 2), ("d", 3)], None)
    assert served(small_shop).total_rows == 4
    monkeypatch.setattr("meshmart.pages.served.publisher.now", lambda: now() + timedelta(minutes=61))
    small_shop.run(flow=INVENTORY)
    with pytest.raises(CopyGoneError):
        served(small_shop, copy_id=first.copy_id, offset=2)
    assert len(list(small_shop.root.glob(".meshmart/served/ods_stock/*.arrow"))) == 1


def test_a_served_mart_has_exact_values_and_no_personal_ones(project):
    columns = {"id": "text", "who": {"type": "text", "personal": True}, "phone": "text", "owes": "decimal(9,2)"}
    project.declare("ods_tabs", kind="full", columns=columns | {"is_due": "boolean", "at": "timestamp"})
    select = "SELECT id, UPPER(who) AS name, phone, owes, is_due, `at` FROM ods_tabs"
    project.declare("dm_tabs", select, kind="mart", key=["id"], serve=True)
    project.export("tabs", "id,who,phone,owes,is_due,at", "007,Ana Ngata,555 0100,1.10,yes,2024-05-01 12:00")
    project.run()
    row = {"id": "007", "name": MASK, "owes": "1.10", "is_due": True, "at": "2024-05-01T12:00:00Z"}

    assert served(project, "dm_tabs").rows == [row | {"phone": "555 0100"}]
    assert served(project, "dm_tabs").rows[0]["is_due"] is True
    (file,) = project.root.glob(".meshmart/served/*/*.arrow")
    assert b"NGATA" not in file.read_bytes()
    project.edit("include/tables/ods_tabs.yaml", "phone: text", "phone: {type: text, personal: true}")
    assert served(project, "dm_tabs").rows == [row | {"phone": MASK}]


def test_serving_a_loaded_mart_computes_nothing_again(embedded):
    embedded.declare("ods_tabs", kind="full", columns={"id": "text"})
    embedded.declare("dm_tabs", "SELECT id FROM ods_tabs", kind="mart")
    embedded.export("tabs", "id", "a")
    embedded.run()
    embedded.edit("include/tables/dm_tabs.yaml", "kind: mart", "kind: mart\nserve: true")

    assert embedded.run()["dm_tabs"].rows_in == 0
    assert served(embedded, "dm_tabs").rows == [{"id": "a"}]


def test_a_copy_that_cannot_be_written_fails_the_step(small_shop):
    count_stock(small_shop, "s1,tea,7")
    small_shop.write(".meshmart/served", "a file in the folder's place")

    with pytest.raises(MeshmartError, match="ods_stock is loaded, but its served copy was not written"):
        small_shop.run(flow=INVENTORY)


def test_a_table_of_changes_cannot_be_served(small_shop):
    small_shop.edit("include/tables/ods_store_status.yaml", "kind: zipper", "kind: zipper\nserve: true")

    with pytest.raises(DeclarationError, match="serve: only a full table"):
        small_shop.context()


@pytest.mark.system
def test_a_store_that_closes_and_reopens_has_three_spells(shop, set_time):
    for day, status in {"01": "open", "02": "closed", "03": "shut?", "04": "open"}.items():
        set_time(f"2024-05-{day} 05:00")
        shop.export("store_status", "store_id,status", f"s1,{status}", "s2,open")
        shop.run(flow=STORES)

    assert shop.lines("SELECT store_id, status, start_date, end_date FROM dw_store_status ORDER BY 1, 3") == [
        "s1,open,2024-05-01,2024-05-01",
        "s1,closed,2024-05-02,2024-05-03",
        "s1,open,2024-05-04,9999-12-31",
        "s2,open,2024-05-01,9999-12-31",
    ]
