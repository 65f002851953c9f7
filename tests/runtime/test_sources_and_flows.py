"""Several sources in one project, and tables that are loaded by different flows."""

import pytest

from meshmart.core.errors import BlockedError, DeclarationError
from tests.support.shops import GOODS_HEADER, REVENUE, SALES_HEADER, declare_shop

STOCK_VALUE = """SELECT stock.id, stock.units * goods.price AS worth
                 FROM ods_stock AS stock JOIN ods_goods_current AS goods ON goods.id = stock.id"""


@pytest.fixture
def shop(embedded):
    """The depot's stock has a source and a flow of its own, and one mart reads from both sides."""
    declare_shop(embedded)
    embedded.settings(flows={"stock_hourly": {"schedule": "0 * * * *"}}, sources={"depot": "depot"})
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,3")
    embedded.write("depot/stock.csv", "id,units\ng,10\n")
    added = embedded.command("add", "stock", "--load", "full", "--connection", "Depot", "--flow", "stock_hourly")
    assert added.returncode == 0, added.stderr
    embedded.declare("dm_stock_value", STOCK_VALUE, kind="mart", key=["id"])
    return embedded


@pytest.mark.system
def test_a_table_that_two_flows_feed_waits_for_both_and_then_follows_either(shop):
    first = shop.command("run")
    assert first.returncode == 0
    assert "waits for ods_stock, which needs a run of stock_hourly" in first.stderr
    assert shop.lines(REVENUE) == ["2024-03-01,6.00"]

    second = shop.command("run", "stock_hourly")
    assert second.returncode == 0
    assert "dw_sales" not in second.stderr
    assert shop.lines("SELECT id, worth FROM dm_stock_value") == ["g,20.00"]

    shop.export("goods", GOODS_HEADER, "g,tea,3.00")
    shop.write("elsewhere/stock.csv", "id,units\ng,7\n")
    assert shop.command("run", MESHMART_SOURCE_DEPOT="elsewhere").returncode == 0
    assert shop.lines("SELECT id, worth FROM dm_stock_value") == ["g,30.00"]
    assert shop.command("run", "stock_hourly", MESHMART_SOURCE_DEPOT="elsewhere").returncode == 0
    assert shop.lines("SELECT id, worth FROM dm_stock_value") == ["g,21.00"]
    assert shop.command("verify", MESHMART_SOURCE_DEPOT="elsewhere").returncode == 0


@pytest.mark.system
def test_a_source_that_is_not_set_stops_only_its_own_flow_and_says_how_to_set_it(shop):
    shop.settings(flows={"stock_hourly": {}})
    assert shop.command("run").returncode == 0
    failed = shop.command("run", "stock_hourly")
    assert failed.returncode == 1
    assert "The source depot is not set. Set MESHMART_SOURCE_DEPOT" in failed.stderr


def test_a_failed_audit_in_one_flow_does_not_hold_another_back(embedded):
    declare_shop(embedded)
    never = [{"name": "no store is closed", "wrong_rows": "SELECT id FROM ods_stores"}]
    embedded.declare("ods_stores", kind="full", flow="store_status", columns={"id": "text"}, audits=never)
    embedded.export("stores", "id", "s")
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,3")
    with pytest.raises(BlockedError, match="no store is closed"):
        embedded.run(flow="store_status")
    embedded.run(flow="warehouse_daily")
    assert embedded.lines(REVENUE) == ["2024-03-01,6.00"]


@pytest.mark.parametrize(
    ("settings", "flow", "message"),
    [
        ({}, "store_statu", "there is no flow store_statu that loads tables. Did you mean store_status"),
        ({"flows": {"mine": {"schedule": "hourly"}}}, "mine", "'hourly' is not a cron schedule"),
        ({"flows": {"housekeeping": {}}}, "store_status", "housekeeping is one of meshmart's flows"),
        ({"sources": {"main": "mysql://ann:hunter2@db/shop"}}, "store_status", "no place for a password"),
    ],
)
def test_mistakes_in_flows_and_sources_are_named(embedded, settings, flow, message):
    embedded.settings(**settings)
    embedded.declare("ods_stores", kind="full", flow=flow, columns={"id": "text"})
    with pytest.raises(DeclarationError, match=message) as caught:
        embedded.context()
    assert "hunter2" not in str(caught.value)
