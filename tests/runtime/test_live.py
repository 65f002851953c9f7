"""The live loop, polling by cursor."""

import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from meshmart.builds.mart.build import MartBuild
from meshmart.core.errors import BlockedError
from meshmart.engines import local_join
from meshmart.generator import Shop
from meshmart.generator.tills import Tills
from meshmart.runtime import live
from meshmart.runtime.live import LiveLoop
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, GOODS, REVENUE, create_shop, declare_shop

SELL = "INSERT INTO sales () VALUES ()"


@pytest.fixture
def shop(project, mariadb):
    project.source = create_shop(mariadb.new_database())
    project.settings(live={"poll_seconds": 0, "watch_rows": 10, "batch_rows": 20}, reconcile={"range_rows": 40})
    declare_shop(project)
    execute(project.source, SELL)
    return project


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *arguments, **options: calls.append(arguments) or original(*arguments, **options)
    )
    return calls


def test_sales_late_commits_corrections_and_new_goods_reach_the_mart_in_the_next_round(shop, monkeypatch):
    joins = counting(monkeypatch, local_join, "MeshJoin")
    uses_meshjoin = not shop.warehouse.startswith("sc://")

    def script():
        yield
        with sa.create_engine(shop.source, poolclass=sa.NullPool).begin() as slow_till:
            slow_till.exec_driver_sql(SELL)
            execute(shop.source, "INSERT INTO sales (quantity) SELECT 1 FROM seq_1_to_7")
            yield
            assert shop.lines(REVENUE) == ["2024-03-01,16.00"]
        yield
        assert shop.lines(REVENUE) == ["2024-03-01,18.00"]
        execute(shop.source, "UPDATE sales SET goods_id = 'new' WHERE sale_id = 5")
        yield
        assert (shop.lines(REVENUE), len(joins)) == (["2024-03-01,16.00"], 1 * uses_meshjoin)
        execute(shop.source, "INSERT INTO goods VALUES ('new', 'jam', 10)")
        yield
        assert (shop.lines(REVENUE), len(joins)) == (["2024-03-01,26.00"], 2 * uses_meshjoin)

    shop.live(script())
    assert shop.differences() == {}


@pytest.mark.system
def test_a_backlog_is_taken_in_bounded_batches_and_small_ranges_are_joined_again(shop):
    def script():
        yield
        execute(shop.source, "INSERT INTO sales (quantity) SELECT 1 FROM seq_1_to_99")
        counts = [1]
        for _ in range(7):
            yield
            counts.append(shop.count("dw_sales"))
        assert counts[-1] == 100
        assert max(after - before for before, after in pairwise(counts)) <= 20

    shop.live(script())
    assert shop.count("meta_range") <= 10
    assert shop.run()["ods_sales"].rows_in == 0


@pytest.mark.system
def test_idle_rounds_keep_the_warehouse_fresh_and_add_no_records(shop):
    def sizes():
        return [shop.count(f"meta_{table}") for table in ("batch", "check", "profile", "run_log")]

    def script():
        yield
        yield
        before, freshness = sizes(), shop.query("SELECT MAX(stamp) FROM meta_batch")
        yield
        yield
        assert sizes() == before
        assert shop.query("SELECT MAX(stamp) FROM meta_batch") > freshness

    shop.live(script())


@pytest.mark.system
def test_a_full_round_of_over_a_minute_is_followed_by_brief_ones_for_a_minute(embedded, mariadb, monkeypatch):
    embedded.source = create_shop(mariadb.new_database())
    embedded.settings(live={"poll_seconds": 0})
    declare_shop(embedded)
    clock, perform, were_brief = SimpleNamespace(seconds=0.0), live.perform, []

    def slow_step(target, request, name, *caches):
        if name == "ods_sales":
            were_brief.append(not request.keeps_details)
            clock.seconds += 90 if request.keeps_details else 40
            execute(embedded.source, SELL)
        return perform(target, request, name, *caches)

    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(live, "perform", slow_step)
    embedded.live(iter(range(5)))

    assert were_brief == [False, True, True, False, True]


@pytest.mark.system
def test_a_master_with_a_cursor_is_polled_by_it(shop):
    execute(shop.source, "ALTER TABLE goods ADD changed DATETIME DEFAULT '2024-01-01'")
    declare_shop(
        shop, goods={"cursor": "changed", "modified_at": "changed", "columns": GOODS | {"changed": "timestamp"}}
    )

    def script():
        yield
        execute(shop.source, "UPDATE goods SET price = 5, changed = '2024-02-01'")
        yield
        assert shop.lines(FACTS) == ["1,5.00"]

    shop.live(script())


@pytest.mark.system
def test_a_blocked_table_holds_back_those_below_while_the_loop_goes_on_and_an_edit_is_picked_up(shop):
    declare_shop(
        shop, fact={"checks": [{"expect": "column_values_to_be_between", "column": "quantity", "max_value": 9}]}
    )

    def script():
        yield
        execute(shop.source, "INSERT INTO sales (quantity) VALUES (10)")
        yield
        execute(shop.source, SELL)
        yield
        assert (shop.count("ods_sales"), shop.lines(REVENUE)) == (3, ["2024-03-01,2.00"])

    (failure,) = shop.live(script()).failures
    assert isinstance(failure, BlockedError)

    def edit():
        yield
        shop.edit("include/tables/dw_sales.yaml", "max_value: 9", "max_value: 99")
        yield
        assert shop.lines(REVENUE) == ["2024-03-01,24.00"]

    assert shop.live(edit()).failures == []


MARTS = {
    "dm_goods": """SELECT sale_date, goods_id, SUM(total) AS revenue, COUNT(*) AS sales, COUNT(total) AS priced,
                          MIN(quantity) AS least, MAX(sale_id) AS latest
                   FROM dw_sales WHERE quantity <> 3 OR quantity IS NULL GROUP BY sale_date, goods_id""",
    "dm_sums": "SELECT goods_id, SUM(revenue) AS revenue, SUM(sales) AS sales FROM dm_goods GROUP BY goods_id",
    "dm_named": "SELECT goods_id, name, revenue FROM dm_sums LEFT JOIN ods_goods_current ON id = goods_id",
}


@pytest.mark.system
def test_marts_kept_by_differences_equal_marts_computed_whole(shop, monkeypatch):
    # What the loop keeps between rounds must outlive the stage's database.
    monkeypatch.setattr("meshmart.engines.local_stage._DATABASE_SECONDS", 0)
    shop.settings(live={"poll_seconds": 0})
    shop.edit("include/tables/ods_sales.yaml", "kind:", "max_shrink: 1\nkind:")
    shop.edit("include/tables/dw_sales.yaml", "kind:", "void_days: 99999\nkind:")
    for mart, select in MARTS.items():
        shop.declare(mart, select, kind="mart", key=["sale_date", "goods_id"] if mart == "dm_goods" else ["goods_id"])
    chance, by_select = random.Random(3), counting(monkeypatch, MartBuild, "_by_dates")
    computed = counting(monkeypatch, MartBuild, "compute")

    def script():
        yield
        by_select.clear()
        computed.clear()
        for _ in range(14):
            for sale in chance.sample(range(1, 9), 3):
                values = (
                    sale,
                    chance.choice("ggx"),
                    f"2024-03-0{chance.randint(1, 2)} 12:00",
                    chance.choice([1, -1, 2, 3, None]),
                )
                execute(shop.source, f"DELETE FROM sales WHERE sale_id = {sale}")
                if chance.random() < 0.7:
                    execute(shop.source, "INSERT INTO sales VALUES (%s, %s, %s, %s, NULL)", rows=[values])
            yield
            for mart, select in MARTS.items():
                names = "goods_id, name, revenue" if mart == "dm_named" else "*"
                kept = [row if mart == "dm_named" else row[:-1] for row in shop.query(f"SELECT {names} FROM {mart}")]
                assert sorted(kept, key=lambda row: str(row[:2])) == sorted(
                    shop.query(select), key=lambda row: str(row[:2])
                )

    shop.live(script())
    assert 0 < len(by_select) < 0.6 * len(computed)


@pytest.mark.system
def test_the_loop_and_a_backfill_take_turns_while_tills_sell(project, mariadb):
    project.source = mariadb.new_database()
    Shop(sales=500).write(project.source)
    project.as_metro().edit("meshmart.yaml", "currency:", "live: {poll_seconds: 0}\ncurrency:")
    rounds = threading.Semaphore(0)
    tills = Tills(
        url=project.source, rate=100, timezone="Pacific/Auckland", price_changes=0.5, new_products=0.3, voids=0.05
    )
    loop = LiveLoop(project.context(), on_round=lambda *_: rounds.release())
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(tills.sell), pool.submit(loop.work)]
        try:
            assert rounds.acquire(timeout=1200)
            project.run("2025-03-01")
            tills.stop.set()
            running[0].result()
            while rounds.acquire(blocking=False):
                pass
            assert rounds.acquire(timeout=1200) and rounds.acquire(timeout=1200)
        finally:
            tills.stop.set()
            loop.stop.set()
        running[1].result()
    assert (loop.failures, project.differences()) == ([], {})
    assert project.count("dw_fact_sales") > 550


@pytest.mark.system
def test_the_command_stops_cleanly_on_sigterm_and_status_shows_the_lag(embedded, mariadb):
    embedded.source = create_shop(mariadb.new_database())
    declare_shop(embedded)
    embedded.run()
    with subprocess.Popen(
        [sys.executable, "-m", "meshmart", "live"], cwd=embedded.root, env=embedded.environment
    ) as process:
        try:
            execute(embedded.source, SELL)
            deadline = time.monotonic() + 120
            while not embedded.count("dm_revenue") and time.monotonic() < deadline:
                time.sleep(0.2)
        finally:
            process.send_signal(signal.SIGTERM)
    assert (process.returncode, embedded.lines(REVENUE)) == (0, ["2024-03-01,2.00"])
    header, *_, mart = embedded.command("status").stdout.partition("\n\n")[0].splitlines()
    assert "lag" in header and " s " in mart
