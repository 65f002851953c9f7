"""`source: orders_*` reads many tables as one."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy as sa
import yaml

from meshmart.core.errors import DeclarationError, IdentityError, SourceError
from meshmart.operations.add import Wishes, add_table
from meshmart.operations.check import check
from meshmart.operations.forget import forget
from meshmart.project.shards import Pattern
from meshmart.sources.mysql import table as mysql
from meshmart.sources.mysql.source import MySqlSource
from tests.support.mysql_users import as_user
from tests.support.shards import COLUMNS, TYPES, ShardedShop

system = pytest.mark.system


def two_shards(project, server, over="tables", capture="cursor", b=range(1, 4), **fields):
    shop = ShardedShop(project, server, over, capture)
    shop.create("a", range(1, 31))
    shop.create("b", b)
    shop.declare(**fields)
    return shop


@pytest.fixture
def shop(embedded, mariadb):
    return two_shards(embedded, mariadb)


@pytest.mark.parametrize(
    ("pattern", "database", "table", "origin"),
    [
        ("orders_*", None, "ORDERS_2024_01", "2024_01"),
        ("orders_*", None, "orders2024", None),
        ("or%_*", None, "orders_1", None),
        ("or%_*", None, "or%_1", "1"),
        ("o[r]?_*", None, "ors_1", None),
        ("*_orders", None, "north_orders", "north"),
        ("store_*.orders", "store_7", "orders", "7"),
        ("store_*.orders", "store_7", "orders_old", None),
        ("store_*.orders_*", "store_7", "orders_2024", "7.2024"),
        ("archive.orders_*", "archive", "orders_2024", "2024"),
    ],
)
def test_the_origin_is_what_the_star_stands_for(pattern, database, table, origin):
    assert Pattern.parse(pattern).origin_of(database, table) == origin


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"source": "a_*_*"}, r"source: a_\*_\* is not a pattern"),
        ({"source": "a.b.c*"}, "is not a pattern"),
        ({"source": "orders", "shards": {"skip": "orders_a"}}, "has no shards"),
        ({"shards": {"keep": "2019"}}, "2019 does not match"),
        ({"kind": "full", "shards": {"keep": "orders_a"}}, "only an incremental table or a zipper"),
        ({"omit": "_shard"}, "always lands"),
    ],
)
def test_a_mistaken_declaration_is_refused(embedded, fields, message):
    embedded.declare("ods_orders", **{"kind": "zipper", "source": "orders_*", "key": "id", "columns": TYPES} | fields)
    with pytest.raises(DeclarationError, match=message):
        embedded.context()


def test_other_sources_refuse_a_pattern_by_name(embedded, tmp_path):
    embedded.declare("ods_orders", kind="full", source="orders_*", columns={"id": "integer"})
    embedded.export("orders_a", "id", "1")
    with pytest.raises(SourceError, match="a folder of exports is not read in shards"):
        embedded.run()
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders_a (id INT)")
    embedded.source = f"sqlite:///{tmp_path / 'shop.db'}"
    with pytest.raises(SourceError, match="only MySQL and MariaDB are read in shards"):
        embedded.run()


def test_only_matching_tables_are_shards(shop):
    shop.execute(
        "CREATE TABLE ordersXc LIKE orders_a",
        "INSERT INTO ordersXc VALUES (1, 1, 1)",
        "CREATE VIEW orders_all AS SELECT * FROM orders_a",
        "CREATE TABLE orders_backup SELECT * FROM orders_a",
        "CREATE TABLE `orders_5%s'` SELECT * FROM orders_b WHERE id = 1",
    )
    shop.declare("full", shards={"skip": "Orders_Backup"})
    shop.project.run()
    assert shop.in_warehouse("ods_orders") == [("5%s'", 1, Decimal("1.25")), *shop.in_source()]


@system
def test_equal_rows_of_keyless_shards_stay_apart(shop):
    fields = {"kind": "incremental", "source": "orders_*", "keyless": True, "shards": {"keep": "orders_a"}}
    shop.project.declare("ods_orders", **fields, columns={"id": "integer"})
    with pytest.raises(DeclarationError, match="only the origin tells equal rows of two shards apart"):
        shop.project.run()
    shop.project.declare("ods_orders", **fields, columns=TYPES)
    shop.load()
    before = shop.in_source()
    shop.drop("a")
    shop.project.run()
    assert shop.in_warehouse() == before


def test_all_shards_are_read_in_one_snapshot(shop):
    with MySqlSource(shop.project.source).open("orders_*") as table:
        batches = table.read(["id", "_shard"], table.columns["id"] == 30)
        rows = next(batches).to_pylist()
        shop.execute("INSERT INTO orders_b SELECT * FROM orders_a WHERE id = 30", "DELETE FROM orders_a WHERE id = 30")
        assert rows + [row for batch in batches for row in batch.to_pylist()] == [{"id": "30", "_shard": "a"}]


def test_ranges_have_about_their_size_however_the_rows_are_spread(shop):
    shop.create("c", range(1, 200, 3))
    with MySqlSource(shop.project.source).open("orders_*") as table:
        cuts = [int(cut) for cut in table.cuts("id", sa.true(), 15)]
        assert [table.has_more_than(rows) for rows in (99, 100)] == [True, False]
    ids = [id for _, id, _ in shop.in_source()]
    sizes = [sum(low <= id < high for id in ids) for low, high in zip([0, *cuts], cuts, strict=False)]
    assert len(sizes) >= 5
    assert all(5 <= size <= 30 for size in sizes)


@pytest.mark.parametrize("capture", ["cursor", pytest.param("binlog", marks=system)])
def test_a_new_shard_with_low_ids_is_read_without_the_others(embedded, binlog_server, capture):
    shop = two_shards(embedded, binlog_server, capture=capture, key=["shard", "id"])
    shop.load()
    shop.create("c", [1, 12, 23])
    outcome = shop.load()
    assert (outcome.rows_in, outcome.rows_out) == (3, 3)
    assert "new shard orders_c" in outcome.note
    assert shop.load().rows_in == 0


@system
@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_an_id_in_two_shards_is_quarantined_unless_the_origin_is_in_the_key(project, binlog_server, capture):
    fields = {"key": ["id"], "cursor": "version"}
    shop = two_shards(project, binlog_server, capture=capture, b=range(31, 60), **fields)
    shop.load()
    before = shop.in_warehouse()
    for change in (
        "INSERT INTO orders_b VALUES (15, 99, 1)",
        "UPDATE orders_b SET amount = 7, version = 2 WHERE id = 15",
    ):
        shop.execute(change)
        project.run()
        assert project.query("SELECT row_key FROM meta_quarantine") == [("15",), ("15",)]
        assert shop.in_warehouse() == before
    shop.execute("DELETE FROM orders_a WHERE id = 15")
    shop.load()
    assert project.count("meta_quarantine") == 0


@pytest.mark.parametrize("kind", ["incremental", pytest.param("full", marks=system)])
def test_a_renamed_shard_is_a_question_that_names_each_answer(shop, kind):
    shop.declare(kind)
    shop.project.run()
    shop.execute("RENAME TABLE orders_b TO orders_c")
    for ask in (shop.project.run, shop.project.differences):
        with pytest.raises(SourceError, match=r"shard orders_b.*put it back.*--accept ods_orders") as raised:
            ask()
    assert ("shards: {keep: [orders_b]}" in str(raised.value)) == (kind == "incremental")
    shop.origins = ["a", "c"]
    shop.project.run(accept=["ods_orders"])
    assert shop.in_warehouse("ods_orders" if kind == "full" else "ods_orders_current") == shop.in_source()
    assert not shop.project.run()["ods_orders"].changed


@system
@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_a_shard_that_the_user_may_no_longer_see_is_missing(embedded, binlog_server, capture, monkeypatch):
    shop = two_shards(embedded, binlog_server, "databases", capture)
    admin, grants = embedded.source, [f"GRANT SELECT ON {shop.home}{end}.* TO {{user}}" for end in ("", "_a", "_b")]
    locks = [] if binlog_server.is_mariadb else ["GRANT LOCK TABLES ON *.* TO {user}"]
    log = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}"
    whole, partial = as_user(admin, *grants, log, *locks), as_user(admin, *grants[:2], log, *locks)
    embedded.source = whole
    shop.load()
    embedded.source = admin
    shop.execute(f"DELETE FROM {shop.name('b')} WHERE id = 2")
    embedded.source = partial
    with pytest.raises(SourceError, match=rf"{shop.name('b')}.*grant this user SELECT"):
        embedded.run()
    for name, value in embedded.environment.items():
        monkeypatch.setenv(name, value)
    assert [one for one in check(embedded.root) if "no longer has the shard" in one.text]
    embedded.source = whole
    shop.load()


def test_a_kept_shard_keeps_its_rows_and_its_quarantine_until_it_returns(project, mariadb):
    required = TYPES | {"amount": {"type": "decimal(18,2)", "required": True}}
    fields = {"key": ["id"], "columns": required}
    shop = two_shards(project, mariadb, b=range(31, 35), **fields)
    shop.load()
    before = shop.in_warehouse()
    shop.execute("UPDATE orders_b SET amount = NULL WHERE id = 32")
    project.run()
    shop.execute("RENAME TABLE orders_b TO retired")
    shop.declare(**fields, shards={"keep": "orders_b"})
    project.run(full_refresh=True)
    assert (shop.in_warehouse(), project.query("SELECT row_key FROM meta_quarantine")) == (before, [("32",)])
    shop.declare(**fields)
    with pytest.raises(SourceError, match="no longer has the shard orders_b"):
        project.run()
    shop.execute("TRUNCATE retired", "RENAME TABLE retired TO orders_b")
    shop.load()
    assert project.count("meta_quarantine") == 0


@system
@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_a_column_may_reach_the_shards_one_by_one_but_not_leave_one(embedded, binlog_server, capture):
    shop = two_shards(embedded, binlog_server, capture=capture)
    shop.load()
    shop.execute("ALTER TABLE orders_b ADD note VARCHAR(9) DEFAULT 'b' FIRST")
    shop.load()
    shop.execute("UPDATE orders_a SET amount = 0 WHERE id = 30", "UPDATE orders_b SET note = 'new' WHERE id = 1")
    shop.load()
    notes = "SELECT shard, note, COUNT(*) FROM ods_orders_current GROUP BY shard, note ORDER BY shard, note"
    assert embedded.query(notes) == [("a", None, 30), ("b", "b", 2), ("b", "new", 1)]
    shop.execute("ALTER TABLE orders_a ADD note VARCHAR(9)")
    shop.load()
    shop.execute("ALTER TABLE orders_b DROP note")
    with pytest.raises(SourceError, match="The shard orders_b no longer has the column note"):
        embedded.run()


def test_shards_whose_columns_do_not_go_together_are_named(shop):
    shop.create("c", [1], COLUMNS.replace("DECIMAL(8,2)", "DECIMAL(12,4)").replace("id INT", "id BIGINT"))
    shop.load()
    for change, message in (
        ("MODIFY amount DECIMAL(8,1)", r"orders_c.amount was narrowed from decimal\(12, 4\)"),
        ("MODIFY amount DOUBLE", "amount is decimal.* in orders_a and double in orders_c"),
        ("CHANGE amount total DOUBLE", "column amount, which orders_a has and which is missing from orders_c"),
        ("ADD _shard INT", "orders_c has a column _shard"),
    ):
        shop.execute(f"ALTER TABLE orders_c {change}")
        with pytest.raises(SourceError, match=message):
            shop.project.run()


@system
@pytest.mark.parametrize("under_lock", [False, True])
def test_the_binlog_of_shards_has_each_change_and_notices_a_truncation_and_a_rename(
    embedded, binlog_server, monkeypatch, under_lock
):
    if under_lock:
        monkeypatch.setattr(mysql, "_start_placed_snapshot", mysql.start_snapshot_under_lock)
    shop = two_shards(embedded, binlog_server, "databases", "binlog")

    def script():
        yield
        shop.execute(*(f"UPDATE {shop.name('b')} SET amount = {amount} WHERE id = 1" for amount in (5, 6)))
        yield
        history = "SELECT amount FROM ods_orders WHERE id = 1 AND shard = 'b' ORDER BY _stamp"
        assert embedded.query(history) == [(Decimal("1.25"),), (5,), (6,)]
        shop.execute(f"TRUNCATE {shop.name('b')}")
        yield
        assert shop.in_warehouse() == shop.in_source()
        shop.execute(f"RENAME TABLE {shop.name('a')} TO retired")
        yield

    (failure,) = embedded.live(script()).failures
    assert f"no longer has the shard {shop.name('a')}" in str(failure)
    assert embedded.count("ods_orders_current") == 30


def test_add_declares_the_origin_in_the_key_and_forget_takes_it(embedded, mariadb):
    shop = ShardedShop(embedded, mariadb, "databases")
    stamped = "changed TIMESTAMP DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"
    shop.create("a", [1, 2], f"{COLUMNS}, {stamped}, email VARCHAR(20) DEFAULT 'x@example.org'")
    shop.create("b", [1], f"{COLUMNS}, {stamped}, email VARCHAR(20) DEFAULT 'y@example.org', note TEXT")
    path = add_table(embedded.context(), Wishes(shop.pattern, "zipper")).path
    fields = yaml.safe_load(path.read_text())
    assert path.stem == f"ods_{shop.home}_orders"
    assert (fields["key"], fields["modified_at"], "note" in fields["columns"]) == (["id", "shard"], "changed", False)
    fields["columns"]["email"] = {"type": "text", "personal": True}
    embedded.declare(path.stem, **fields)
    embedded.run()
    forget(embedded.context(), path.stem, ["1", "b"], [])
    embedded.run(full_refresh=True)
    assert shop.in_warehouse(f"{path.stem}_current") == shop.in_source()
    emails = f"SELECT shard, id FROM {path.stem} WHERE email LIKE '%@example.org' ORDER BY id"
    assert embedded.query(emails) == [("a", 1), ("a", 2)]
    embedded.declare(path.stem, **fields | {"source": f"{shop.home}*.orders"})
    with pytest.raises(IdentityError, match="holds the history of the source table"):
        embedded.run()
