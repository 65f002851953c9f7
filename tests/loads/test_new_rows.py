"""New rows are found whatever the shape of the key, and freshness never passes one that was not looked for."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa

from meshmart.core.column_types import TIMESTAMP
from meshmart.loads.database.cursors import next_cursor
from meshmart.loads.polling import Search
from meshmart.sources.mysql.source import MySqlSource
from meshmart.state.ledger import Ledger
from meshmart.state.status import table_statuses
from meshmart.state.tables import ChangesState
from meshmart.state.watermark import Watermark
from tests.support.mariadb_server import execute

SMALL = {
    "live": {"poll_seconds": 0, "watch_rows": 20, "batch_rows": 100},
    "reconcile": {"range_rows": 20, "daily_rows": 40},
}
TYPES = {"BIGINT": "integer", "DATE": "date", "CHAR(32)": "text", "DATETIME": "timestamp"}
AT = "'2024-01-01' + INTERVAL seq MINUTE"
# The columns but `amount`, of which all before `at` are the key; 200 rows; and later rows.
SHAPES = {
    "store and number": ("store BIGINT, no BIGINT", "seq % 10 * 2, seq", "seq % 10 * 2, 200 + seq FROM seq_1_to_10"),
    "a new store": ("store BIGINT, no BIGINT", "seq % 10 * 2, seq", "5, seq FROM seq_1_to_3"),
    "a store's late commit": ("store BIGINT, no BIGINT", "seq % 10, seq", "4, 15"),
    "date and number": ("day DATE, no BIGINT", "'2024-01-01' + INTERVAL seq % 20 DAY, seq", "'2024-01-09', 900"),
    "random ids": ("id BIGINT", "CRC32(seq)", "CRC32(seq) FROM seq_201_to_210"),
    "descending ids": ("id BIGINT", "1000 - seq", "800 - seq FROM seq_1_to_70"),
    "blocks of ids": ("id BIGINT", "seq % 4 * 1000000 + seq DIV 4", "seq * 1000000 + 51 FROM seq_0_to_3"),
    "a late commit": ("id BIGINT", "seq + (seq >= 90)", "90"),
    "a stray id": ("id BIGINT", "IF(seq = 200, 9e15, seq)", "seq FROM seq_200_to_260"),
    "text": ("id CHAR(32)", "LEFT(SHA2(seq, 0), 32)", "LEFT(SHA2('new', 0), 32)"),
    "text and a cursor": (
        "id CHAR(32), at DATETIME",
        f"LEFT(SHA2(seq, 0), 32), {AT}",
        "LEFT(SHA2(-seq, 0), 32), '2024-01-01 01:30' FROM seq_1_to_2",
    ),
    "zero dates": (
        "id CHAR(32), at DATETIME",
        f"LEFT(SHA2(seq, 0), 32), IF(seq < 50, '0000-00-00', {AT})",
        "LEFT(SHA2('new', 0), 32), NULL",
    ),
}


@pytest.fixture
def shop(embedded, mariadb):
    embedded.source = mariadb.new_database()
    embedded.settings(**SMALL)
    return embedded


@pytest.fixture
def costly_searches(monkeypatch):
    """As on a large table, where all keys are gone through only when `due` says so."""
    due = [True]
    monkeypatch.setattr("meshmart.loads.database.coverage._CHEAP_KEYS", 0)
    monkeypatch.setattr("meshmart.loads.database.polls._CHEAP_ROWS", 0)
    monkeypatch.setattr(Search, "is_due", property(lambda _: due[0]))
    return due


def create(shop, columns, values, rows=200, kind="incremental"):
    types = {name: TYPES[type] for name, type in map(str.split, columns.split(", "))}
    key = [name for name in types if name != "at"]
    execute(
        shop.source,
        # By default Oracle's MySQL takes no zero dates.
        "SET sql_mode = 'STRICT_TRANS_TABLES'",
        f"CREATE TABLE sales (amount INT, {columns}, PRIMARY KEY ({', '.join(key)}))",
        f"INSERT INTO sales SELECT 1, {values} FROM seq_1_to_{rows}".replace("%", "MOD"),
    )
    cursor = {"cursor": "at"} if "at" in types else {}
    shop.declare("ods_sales", kind=kind, key=key, columns=types | {"amount": "integer"}, **cursor)


def sell(shop, values):
    execute(shop.source, f"INSERT INTO sales SELECT 1000, {values}".replace("%", "MOD"))


def load(shop, flow, script):
    """One round or one run for each of the script's yields."""
    if flow == "live":
        shop.live(script)
    else:
        for _ in script:
            shop.run()


def ask(shop, *queries):
    with sa.create_engine(shop.source, poolclass=sa.NullPool).connect() as connection:
        return [tuple(row) for query in queries for row in connection.exec_driver_sql(query)]


def is_level(shop):
    totals = "SELECT COUNT(*), SUM(amount) FROM "
    return shop.query(totals + "ods_sales_current") == ask(shop, totals + "sales")


def freshness(shop):
    run = shop.context()
    with run.reading() as warehouse:
        return {one.table: one.fresh_as_of for one in table_statuses(run.project, warehouse)}


def pending(shop):
    run = shop.context()
    with run.reading() as warehouse:
        return [one.pending for one in table_statuses(run.project, warehouse) if one.pending]


def last_read(shop):
    with shop.context().reading() as warehouse:
        return Ledger(warehouse).last_read("ods_sales")


@pytest.mark.parametrize("store", ["BIGINT", "CHAR(32)"])
def test_one_new_sale_in_each_of_ten_stores_of_120_000_rows_lands_and_only_those_are_read(shop, store):
    shop.settings(live={"poll_seconds": 0})
    create(shop, f"store {store}, no BIGINT", "seq % 10, seq", rows=120_000)

    def script():
        yield
        sell(shop, "seq % 10, seq FROM seq_120001_to_120010")
        yield
        assert (shop.count("ods_sales_current"), last_read(shop).rows_in) == (120_010, 10)

    shop.live(script())


@pytest.mark.parametrize(
    ("shape", "flow"),
    [(shape, "live") for shape in SHAPES]
    + [(shape, "daily") for shape in ("store and number", "random ids", "text and a cursor")],
)
def test_new_rows_land_with_the_next_read(shop, shape, flow):
    columns, values, later = SHAPES[shape]
    create(shop, columns, values)

    def script():
        yield
        sell(shop, later)
        yield

    load(shop, flow, script())
    assert is_level(shop)
    assert freshness(shop)["ods_sales"] == last_read(shop).stamp


def test_an_insert_and_a_delete_that_cancel_in_a_count_are_found_and_the_range_stays_compared(project, mariadb):
    project.source = mariadb.new_database()
    project.settings(**SMALL)
    create(project, "id BIGINT", "seq * 2")
    project.run()
    execute(project.source, "DELETE FROM sales WHERE id = 210")
    sell(project, "211")
    project.run()
    assert is_level(project)
    execute(project.source, "UPDATE sales SET amount = 7 WHERE id = 211")
    project.run()
    assert is_level(project)


def test_a_source_that_computes_no_checksums_is_searched_too(embedded, tmp_path):
    embedded.source = f"sqlite:///{tmp_path / 'shop.db'}"
    embedded.settings(**SMALL)
    embedded.declare("ods_sales", kind="incremental", key=["id"], columns={"id": "integer"})
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as source:
        source.execute("CREATE TABLE sales (id INTEGER PRIMARY KEY)")
        for ids in (range(0, 400, 2), [211]):
            source.executemany("INSERT INTO sales VALUES (?)", zip(ids))
            embedded.run()
    assert embedded.count("ods_sales_current") == 201


def test_a_round_on_growing_ids_reads_only_the_newest_rows_of_the_source(shop):
    shop.settings(live={"poll_seconds": 0, "watch_rows": 500}, reconcile={"range_rows": 500})
    create(shop, "id BIGINT", "seq", rows=10_000)

    def rows_read():
        return int(ask(shop, "SHOW GLOBAL STATUS LIKE 'Handler_read_next'")[0][1])

    def script():
        yield
        yield
        before = rows_read()
        sell(shop, "10001")
        yield
        assert rows_read() - before < 1000
        assert is_level(shop) and freshness(shop)["ods_sales"] == last_read(shop).stamp

    shop.live(script())


@pytest.mark.system
@pytest.mark.parametrize("kind", ["incremental", "zipper"])
def test_freshness_waits_for_the_search_that_finds_a_late_commit(shop, costly_searches, kind):
    create(shop, "id BIGINT, at DATETIME", f"seq * 2, {AT}", kind=kind)
    execute(shop.source, "CREATE TABLE tills (id INT PRIMARY KEY) SELECT 1 AS id")
    shop.declare("ods_tills", kind="incremental", key=["id"], columns={"id": "integer"})
    total = "SELECT t.id, SUM(amount) AS amount FROM ods_sales_current, ods_tills_current AS t GROUP BY t.id"
    shop.declare("dm_total", total, kind="mart", key=["id"])

    def script():
        yield
        searched, costly_searches[0] = freshness(shop)["ods_sales"], False
        sell(shop, "91, '2023-01-01'")
        sell(shop, "500, '2024-02-01'")
        yield
        assert shop.lines("SELECT amount FROM dm_total") == ["1200"]
        assert freshness(shop)["dm_total"] == freshness(shop)["ods_sales"] == searched < freshness(shop)["ods_tills"]
        costly_searches[0] = True
        yield
        assert shop.lines("SELECT amount FROM dm_total") == ["2200"]
        assert freshness(shop)["dm_total"] > searched

    shop.live(script())


def test_a_row_that_the_cursor_brought_is_seen_to_be_voided_before_any_search(shop, costly_searches):
    create(shop, "id BIGINT, at DATETIME", f"seq * 2, {AT}")

    def script():
        yield
        costly_searches[0] = False
        sell(shop, "211, '2024-02-01'")
        yield
        assert is_level(shop)

    shop.live(script())
    execute(shop.source, "DELETE FROM sales WHERE id = 211")
    shop.run()
    assert is_level(shop)


def test_a_table_is_not_fresh_until_its_backlog_is_in(shop):
    create(shop, "id BIGINT", "seq")

    def script():
        yield
        before = freshness(shop)
        sell(shop, "seq FROM seq_201_to_350")
        yield
        assert (is_level(shop), freshness(shop), pending(shop)) == (False, before, ["a backlog in the source"])
        yield
        assert is_level(shop) and freshness(shop) != before and not pending(shop)

    shop.live(script())


def test_ranges_without_sums_of_keys_are_caught_up_in_batches_before_the_table_is_fresh(shop):
    create(shop, "id BIGINT", "seq * 2")
    shop.run()
    shop.tamper("UPDATE meta_range SET key_sum = NULL")
    before = freshness(shop)
    sell(shop, "3")

    def script():
        yield
        assert not is_level(shop) and freshness(shop) == before
        yield
        assert is_level(shop) and freshness(shop) != before

    shop.live(script())


def test_old_gaps_are_joined_but_never_forgotten():
    watch, times = Watermark(), [datetime(2024, 1, 1) + timedelta(seconds=n) for n in range(2000)]
    for complete, _ in zip(times[::2], times[1::2], strict=True):
        watch = watch.after_complete_read(complete).after_partial_read(None)
    assert len(watch.gaps) < 20
    assert all(watch.fresh_as_of(partial) < partial for partial in times[1::2])
    assert watch.fresh_as_of(times[-3]) >= times[-10]


CURSORS = {
    "2099": ("DATETIME", f"IF(seq = 7, '2099-01-01', {AT})", "'2024-02-01'"),
    "a huge number": ("BIGINT", "IF(seq = 7, 9e15, seq)", "201"),
    "seconds in 2040": ("BIGINT", "CASE seq WHEN 7 THEN 2.2e9 ELSE 1.7e9 + seq END", "1.7e9 + 201"),
    "zero dates": ("DATETIME", "'0000-00-00'", "'2024-02-01'"),
    "NULL": ("BIGINT", "NULL", "1"),
}


@pytest.mark.parametrize("cursor", CURSORS)
@pytest.mark.parametrize(("kind", "flow"), [("incremental", "live"), ("incremental", "daily"), ("zipper", "live")])
def test_an_odd_cursor_value_keeps_no_change_from_arriving(shop, costly_searches, cursor, kind, flow):
    type, values, later = CURSORS[cursor]
    create(shop, f"id BIGINT, at {type}", f"seq, {values}", kind=kind)

    def script():
        yield
        costly_searches[0] = False
        execute(shop.source, f"UPDATE sales SET amount = 9, at = {later} WHERE id = 100")
        yield

    load(shop, flow, script())
    assert is_level(shop)


def test_a_stored_cursor_in_2099_is_dropped_and_the_changes_that_it_let_pass_arrive(shop):
    create(shop, "id BIGINT, at DATETIME", f"seq, {CURSORS['2099'][1]}")
    shop.run()
    with shop.context().writing() as warehouse, warehouse.transaction():
        state = Ledger(warehouse).state("ods_sales", ChangesState)
        state.cursor, state.watermark = "2099-01-01 00:00:00", Watermark()
        Ledger(warehouse).save_state("ods_sales", state)
    execute(shop.source, "UPDATE sales SET amount = 9, at = '2024-02-01' + INTERVAL id DAY WHERE id IN (100, 130)")
    shop.run()
    assert is_level(shop)


def test_the_cursor_stays_below_the_hour_that_a_clock_change_repeats(shop):
    create(shop, "id BIGINT, at DATETIME", "seq, '2024-10-27 01:00' + INTERVAL seq MINUTE", rows=119)
    last_minute_of_summer = datetime(2024, 10, 27, 0, 59, 30)
    with MySqlSource(shop.source).open("sales") as table:
        assert next_cursor(table, "at", TIMESTAMP, "Europe/Berlin", last_minute_of_summer) == "2024-10-27 01:59:00"
