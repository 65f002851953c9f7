"""The live loop and the daily flow, following the binlog."""

import os
import subprocess
import sys
import time
from datetime import datetime

import pytest

from meshmart.core.errors import BlockedError, SourceError
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, create_shop, declare_shop

SELL = "INSERT INTO sales () VALUES ()"
PRICES = "SELECT price, valid_from FROM dw_goods WHERE goods_key > 0 ORDER BY valid_from"


@pytest.fixture
def shop(project, binlog_server):
    project.source = create_shop(binlog_server.new_database())
    project.settings(live={"capture": "binlog", "poll_seconds": 0})
    declare_shop(project, fact={"void_days": 36_500})
    execute(project.source, SELL)
    return project


def at(moment, *statements):
    """Statements that the log shows at a time of a day to come."""
    seconds = datetime.fromisoformat(f"2037-01-01 {moment}+00:00").timestamp()
    return f"SET time_zone = '+00:00', timestamp = {seconds}", *statements


@pytest.mark.system
def test_each_change_of_a_batch_takes_effect_at_its_own_time_also_when_the_daily_flow_gets_there_first(shop):
    def trade(hour, first, second):
        sell = "INSERT INTO sales (sold_at) VALUES (NOW())"
        execute(
            shop.source,
            *at(f"{hour}:00", f"UPDATE goods SET price = {first}", sell),
            *at(f"{hour}:30", "UPDATE goods SET price = 99", f"UPDATE goods SET price = {second}"),
            *at(f"{hour}:31", sell),
        )

    def script():
        yield
        trade(10, 3, 4)
        yield
        assert shop.lines(FACTS) == ["1,2.00", "2,3.00", "3,4.00"]
        trade(11, 5, 6)
        shop.run()
        yield

    shop.live(script())
    assert shop.lines(FACTS) == ["1,2.00", "2,3.00", "3,4.00", "4,5.00", "5,6.00"]
    assert shop.lines(PRICES)[1:4] == [
        "3.00,2037-01-01 10:00:00",
        "99.00,2037-01-01 10:30:00",
        "4.00,2037-01-01 10:30:00.000001",
    ]
    assert (len(shop.lines(PRICES)), shop.differences()) == (7, {})


@pytest.mark.short_on_mysql
def test_inserts_updates_deletes_and_a_new_column_land_without_a_whole_read(shop):
    def script():
        yield
        execute(
            shop.source,
            SELL,
            SELL,
            SELL,
            "UPDATE sales SET quantity = 5 WHERE sale_id = 2",
            "DELETE FROM sales WHERE sale_id = 3",
        )
        execute(shop.source, "UPDATE sales SET sale_id = 9 WHERE sale_id = 4")
        yield
        assert shop.lines(FACTS) == ["1,2.00", "2,10.00", "9,2.00"]
        assert shop.count("meta_batch WHERE table_name = 'ods_sales' AND is_whole") == 1
        execute(
            shop.source,
            SELL,
            "ALTER TABLE sales ADD till INT DEFAULT 7 AFTER sale_id",
            "INSERT INTO sales (till, quantity) VALUES (1, 4)",
        )
        yield
        landed = "SELECT till, quantity FROM ods_sales_current WHERE sale_id > 2 ORDER BY sale_id"
        assert shop.lines(landed) == ["7,1", "7,1", "1,4"]

    shop.live(script())
    assert shop.differences() == {}


def test_a_loader_killed_while_it_lands_a_large_delete_applies_it_once(shop):
    execute(shop.source, "INSERT INTO sales (quantity) SELECT 1 FROM seq_1_to_2500")
    shop.run()
    execute(shop.source, "DELETE FROM sales WHERE sale_id <= 1000")
    script = """if True:
        import os, pathlib, sys
        from tests.support import crashes, projects
        writes = iter(range(int(sys.argv[1]), -1, -1))
        crashes.watch_writes(lambda: next(writes) or os.kill(os.getpid(), 9))
        projects.Project(pathlib.Path.cwd(), *sys.argv[2:]).run(tables=["ods_sales"])"""
    environment = shop.environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for writes in (0, 5):
        command = [sys.executable, "-c", script, str(writes), shop.warehouse, shop.source]
        assert subprocess.run(command, cwd=shop.root, env=environment).returncode == -9
        assert shop.count("ods_sales WHERE _op = 'delete'") in (0, 1000)
    shop.run()
    assert (shop.count("ods_sales WHERE _op = 'delete' AND _changed_at IS NOT NULL"), shop.count("dw_sales")) == (
        1000,
        1501,
    )


def purge_logs(shop):
    """The server keeps a log until its transactions are durable, which takes it a moment."""
    for _ in range(100):
        (*_, (newest, *_)) = logs = execute(shop.source, "SHOW BINARY LOGS")
        if len(logs) == 1:
            return
        execute(shop.source, f"PURGE BINARY LOGS TO '{newest}'")
        time.sleep(0.1)
    pytest.fail("the logs were not purged")


@pytest.mark.system
def test_the_position_keeps_up_over_idle_rotations_and_a_true_gap_is_reported_and_healed(shop, binlog_server, caplog):
    def script():
        yield
        execute(shop.source, "FLUSH BINARY LOGS")
        yield
        purge_logs(shop)
        execute(shop.source, SELL)
        yield
        assert (shop.count("dw_sales"), caplog.text) == (2, "")
        execute(shop.source, SELL, "DELETE FROM sales WHERE sale_id = 1", "FLUSH BINARY LOGS")
        purge_logs(shop)
        yield
        assert shop.lines(FACTS) == ["2,2.00", "3,2.00"]
        assert "ods_sales is read whole" in caplog.text
        execute(shop.source, SELL, "RESET MASTER" if binlog_server.is_mariadb else "RESET BINARY LOGS AND GTIDS")
        yield
        assert shop.count("dw_sales") == 3

    caplog.set_level("WARNING")
    shop.live(script())


@pytest.mark.system
@pytest.mark.parametrize("statement", ["TRUNCATE sales", "DELETE FROM sales"])
def test_a_wiped_table_is_blocked_until_it_is_accepted(shop, statement):
    execute(shop.source, SELL, SELL)
    shop.run()
    execute(shop.source, statement)
    for _ in range(2):
        with pytest.raises(BlockedError, match="3 of the 3 rows"):
            shop.run()
    assert shop.count("dw_sales") == 3
    shop.run(accept=["ods_sales"])
    assert shop.count("dw_sales") == 0


@pytest.mark.system
def test_a_change_that_a_check_blocks_does_not_block_for_ever_once_it_is_corrected(shop):
    declare_shop(shop, goods={"checks": [{"expect": "column_values_to_be_between", "column": "price", "min_value": 0}]})
    shop.run()
    execute(shop.source, "UPDATE goods SET price = -3")
    with pytest.raises(BlockedError):
        shop.run()
    execute(shop.source, "UPDATE goods SET price = 3")
    shop.run()
    assert shop.lines("SELECT price FROM ods_goods ORDER BY _stamp") == ["2.00", "3.00"]
    assert shop.count("meta_quarantine") == 0


@pytest.mark.only_on_mariadb
def test_a_server_without_a_binlog_is_refused_by_name(embedded, mariadb):
    embedded.source = create_shop(mariadb.new_database())
    if execute(embedded.source, "SELECT @@log_bin") == [(1,)]:
        pytest.skip("this server has a binlog")
    embedded.settings(live={"capture": "binlog"})
    declare_shop(embedded)
    with pytest.raises(SourceError, match="log_bin"):
        embedded.run()
