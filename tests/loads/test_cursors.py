"""Incremental loads from MariaDB lose nothing, at a bounded daily cost."""

import pickle
from itertools import chain

import pytest
import sqlalchemy as sa

from meshmart.core.errors import BlockedError
from meshmart.core.scratch import spool
from meshmart.engines import Engine
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, REVENUE, SALES, create_shop, declare_shop

SMALL_RANGES = {"range_rows": 10, "daily_rows": 40}


@pytest.fixture
def shop(project, mariadb):
    project.source = create_shop(mariadb.new_database())
    declare_shop(project, sales={"cursor": "changed_at", "columns": SALES | {"changed_at": "timestamp"}})
    return project


def add_sales(shop, count):
    execute(
        shop.source, "INSERT INTO sales (changed_at) VALUES ('2024-01-01' + INTERVAL %s MINUTE)", rows=zip(range(count))
    )


@pytest.mark.system
def test_a_row_with_the_cursor_value_of_one_already_loaded_is_loaded_once(shop):
    for _ in range(2):
        execute(shop.source, "INSERT INTO sales () VALUES ()")
        shop.run()
    assert (shop.lines(FACTS), shop.count("ods_sales")) == (["1,2.00", "2,2.00"], 2)


def test_a_transaction_that_commits_after_a_later_id_was_loaded_is_loaded_once(shop):
    declare_shop(shop, sales={"cursor": "sale_id"})
    with sa.create_engine(shop.source, poolclass=sa.NullPool).begin() as slow_till:
        slow_till.exec_driver_sql("INSERT INTO sales (sale_id) VALUES (10)")
        execute(shop.source, "INSERT INTO sales (sale_id) VALUES (11)")
        shop.run()
        assert shop.lines(FACTS) == ["11,2.00"]
    shop.run()
    assert (shop.lines(FACTS), shop.count("ods_sales")) == (["10,2.00", "11,2.00"], 2)


def test_a_new_sale_dated_months_back_refreshes_that_days_mart_whatever_the_window(shop):
    execute(shop.source, "INSERT INTO sales (sold_at) VALUES ('2024-01-05 12:00'), ('2024-06-01 12:00')")
    shop.run()
    execute(shop.source, "INSERT INTO sales (sold_at) VALUES ('2024-01-05 13:00')")
    shop.run("2024-06-01")
    assert shop.lines(REVENUE) == ["2024-01-05,4.00", "2024-06-01,2.00"]


def test_sales_either_side_of_shop_midnight_fall_on_their_own_days(shop):
    shop.settings(timezone="Pacific/Auckland")
    execute(
        shop.source,
        "SET time_zone = '+00:00'",
        "INSERT INTO sales (sold_at) VALUES ('2024-03-01 10:30'), ('2024-03-01 11:30')",
    )
    shop.run()
    assert shop.lines("SELECT sold_at, sale_date, time_key FROM dw_sales ORDER BY sale_id") == [
        "2024-03-01 10:30:00,2024-03-01,233000",
        "2024-03-01 11:30:00,2024-03-02,3000",
    ]


def test_a_small_table_is_covered_whole_and_only_ranges_that_differ_are_read(shop):
    shop.settings(reconcile={"range_rows": 10})
    add_sales(shop, 100)
    shop.run(tables=["ods_sales"])
    assert shop.run(tables=["ods_sales"])["ods_sales"].rows_in == 0
    execute(shop.source, "UPDATE sales SET quantity = 7 WHERE sale_id = 15", "DELETE FROM sales WHERE sale_id = 55")
    outcome = shop.run(tables=["ods_sales"])["ods_sales"]
    assert (outcome.rows_in, outcome.rows_out) == (19, 2)
    assert shop.lines("SELECT COUNT(*), SUM(quantity) FROM ods_sales_current") == ["99,105"]


@pytest.mark.parametrize(("key", "ranges", "reread"), [("bigint", "30,30", 4), ("varchar(20)", "31,0", 120)])
def test_a_large_first_read_asks_for_no_checksums_and_misses_no_change_until_the_next(shop, key, ranges, reread):
    shop.settings(reconcile={"range_rows": 4})
    add_sales(shop, 120)
    execute(shop.source, f"ALTER TABLE sales MODIFY sale_id {key}, MODIFY changed_at TIMESTAMP")
    declare_shop(shop, sales={"cursor": "changed_at", "columns": SALES | {"sale_id": key, "changed_at": "timestamp"}})
    shop.run(tables=["ods_sales"])
    if shop.context().engine.splits_reads:
        # The rows may not pass through the loader, so the source is asked after all.
        ranges, reread = "31,31", 4
    assert shop.lines("SELECT COUNT(*), COUNT(checksum) FROM meta_range") == [ranges]
    execute(shop.source, "UPDATE sales SET quantity = 7, changed_at = changed_at WHERE sale_id = '15'")
    outcomes = [shop.run(tables=["ods_sales"])["ods_sales"] for _ in range(2)]
    assert [(outcome.rows_in, outcome.rows_out) for outcome in outcomes] == [(reread, 1), (0, 0)]


def test_a_row_that_changes_while_its_range_is_read_in_pieces_is_read_again(embedded, mariadb, monkeypatch):
    embedded.source = create_shop(mariadb.new_database())
    declare_shop(embedded)
    embedded.settings(reconcile={"range_rows": 10})
    add_sales(embedded, 30)
    sizes = []

    def gather_in_pieces(_, path, extraction):
        execute(embedded.source, "UPDATE sales SET quantity = 7 WHERE sale_id = 15")
        pieces = [list(pickle.loads(pickle.dumps(piece))()) for piece in extraction.split()]
        sizes.extend(sum(map(len, piece)) for piece in pieces)
        return spool(path, extraction.schema, chain(*pieces)), True

    with monkeypatch.context() as patch:
        patch.setattr("meshmart.sources.mysql.table.PIECE_ROWS", 12)
        patch.setattr(Engine, "splits_reads", True)
        patch.setattr(Engine, "gather", gather_in_pieces)
        embedded.run(tables=["ods_sales"])
    assert (sizes, embedded.lines("SELECT SUM(quantity) FROM ods_sales_current")) == ([11, 12, 7], ["36"])
    execute(embedded.source, "UPDATE sales SET quantity = 1 WHERE sale_id = 15")
    assert embedded.run(tables=["ods_sales"])["ods_sales"].rows_in == 10
    assert embedded.lines("SELECT SUM(quantity) FROM ods_sales_current") == ["30"]


@pytest.mark.parametrize("key", ["bigint", "varchar(20)"])
def test_on_a_large_table_each_run_is_bounded_and_every_range_gets_its_turn(shop, key):
    shop.settings(reconcile=SMALL_RANGES)
    add_sales(shop, 120)
    execute(shop.source, f"ALTER TABLE sales MODIFY sale_id {key}")
    declare_shop(shop, sales={"cursor": "changed_at", "columns": SALES | {"sale_id": key, "changed_at": "timestamp"}})
    shop.run(tables=["ods_sales"])
    execute(
        shop.source,
        "UPDATE sales SET quantity = 2",
        "DELETE FROM sales WHERE sale_id IN ('7', '64')",
        "UPDATE sales SET changed_at = '2023-01-01' WHERE sale_id = '119'",
    )
    read = [shop.run(tables=["ods_sales"])["ods_sales"].rows_in for _ in range(7)]
    assert 0 < max(read) <= 60
    assert shop.lines("SELECT COUNT(*), SUM(quantity) FROM ods_sales_current") == ["118,236"]
    assert shop.count("ods_sales WHERE _op = 'delete'") == 2


def test_the_cursor_brings_an_old_rows_change_at_once_and_its_silent_undoing_is_found(shop):
    shop.settings(reconcile=SMALL_RANGES)
    add_sales(shop, 80)
    shop.run(tables=["ods_sales"])
    quantity = "SELECT quantity FROM ods_sales_current WHERE sale_id = 45"
    execute(shop.source, "UPDATE sales SET quantity = 9, changed_at = '2024-02-01' WHERE sale_id = 45")
    shop.run(tables=["ods_sales"])
    assert shop.lines(quantity) == ["9"]
    execute(shop.source, "UPDATE sales SET quantity = 1, changed_at = '2024-01-01 00:44' WHERE sale_id = 45")
    for _ in range(3):
        shop.run(tables=["ods_sales"])
    assert shop.lines(quantity) == ["1"]


def test_a_truncated_large_table_is_blocked_though_only_some_ranges_are_compared(shop):
    shop.settings(reconcile=SMALL_RANGES)
    add_sales(shop, 200)
    shop.run(tables=["ods_sales"])
    execute(shop.source, "TRUNCATE sales")
    with pytest.raises(BlockedError, match="missing from this read"):
        shop.run(tables=["ods_sales"])
    assert shop.count("ods_sales_current") == 200


@pytest.mark.system
def test_discarding_a_read_rewinds_the_cursor(shop):
    add_sales(shop, 1)
    shop.run()
    add_sales(shop, 1)
    shop.run()
    shop.discard("live", "ods_sales")
    shop.run(tables=["dw_sales"])
    assert shop.lines(FACTS) == ["1,2.00"]
    shop.run()
    assert shop.lines(FACTS) == ["1,2.00", "2,2.00"]


def test_rows_without_a_usable_key_stay_in_quarantine_until_the_source_is_mended(shop):
    shop.settings(reconcile={"range_rows": 10})
    add_sales(shop, 40)
    execute(
        shop.source,
        "ALTER TABLE sales MODIFY sale_id BIGINT NULL, DROP PRIMARY KEY",
        "ALTER TABLE sales MODIFY sale_id BIGINT NULL",
    )
    execute(shop.source, "INSERT INTO sales (sale_id, quantity) VALUES (NULL, 1), (25, 8)")
    shop.run(tables=["ods_sales"])
    execute(shop.source, "INSERT INTO sales (sale_id) VALUES (41)")
    shop.run(tables=["ods_sales"])
    assert shop.query("SELECT row_key FROM meta_quarantine ORDER BY row_key") == [(None,), ("25",), ("25",)]
    execute(shop.source, "DELETE FROM sales WHERE sale_id IS NULL OR quantity = 8")
    shop.run(tables=["ods_sales"])
    assert (shop.count("meta_quarantine"), shop.count("ods_sales_current")) == (0, 41)
