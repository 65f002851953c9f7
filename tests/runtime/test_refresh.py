"""A rebuild beside a live loop."""

import threading
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest

from meshmart.builds.base import Build
from meshmart.core.errors import BlockedError
from meshmart.runtime import checkpoints
from meshmart.state.ledger import Ledger
from tests.support.mariadb_server import execute
from tests.support.shops import FACTS, REVENUE, create_shop, declare_shop

REBUILT = ["dw_goods", "dw_sales", "checkpoint_dw", "dm_revenue", "checkpoint_dm"]
LONG_PARTS = ("dw_sales", "dw", "dm_revenue")
PATIENCE = 300


@pytest.fixture
def shop(project, mariadb):
    """With more rows in the fact than a live batch has."""
    project.source = create_shop(mariadb.new_database())
    project.settings(live={"poll_seconds": 0, "batch_rows": 5})
    warning = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 50, "else": "warn"}
    declare_shop(project, fact={"checks": [warning]})
    execute(project.source, "INSERT INTO sales (quantity) SELECT seq FROM seq_1_to_8")
    project.run()
    return project


def assert_as_in_source(shop):
    sales = "FROM sales JOIN goods ON id = goods_id"
    assert shop.query(FACTS) == execute(shop.source, f"SELECT sale_id, quantity * price {sales} ORDER BY 1")
    assert [row[1:] for row in shop.query(REVENUE)] == execute(shop.source, f"SELECT SUM(quantity * price) {sales}")


def rebuild(shop):
    return shop.run(tables=REBUILT, full_refresh=True)


@pytest.mark.system
def test_the_live_loop_publishes_while_a_rebuild_is_in_each_of_its_long_parts(shop, monkeypatch):
    held, released, loop_thread = Queue(), Queue(), threading.current_thread()

    def holding(owner, name, subject):
        original = getattr(owner, name)

        def hold(*arguments, **options):
            found = original(*arguments, **options)
            if threading.current_thread() is not loop_thread and subject(*arguments) in (
                "dw_sales",
                "dm_revenue",
                "dw",
            ):
                held.put(subject(*arguments))
                released.get(timeout=PATIENCE)
            return found

        monkeypatch.setattr(owner, name, hold)

    holding(Build, "_prepare", lambda build, *_: build.step.table)
    holding(checkpoints, "_audit_tables", lambda *arguments: arguments[3])

    def script(pool):
        yield
        rebuilding = pool.submit(rebuild, shop)
        for number, part in enumerate(LONG_PARTS, 1):
            assert held.get(timeout=PATIENCE) == part
            execute(
                shop.source,
                "INSERT INTO sales (quantity) VALUES (99)",
                f"DELETE FROM sales WHERE sale_id = {number}",
                "UPDATE sales SET quantity = quantity + 1 WHERE sale_id = 7",
            )
            yield
            assert_as_in_source(shop)
            released.put(None)
        assert not any(outcome.changed for outcome in rebuilding.result(PATIENCE).values())
        yield

    with ThreadPoolExecutor() as pool:
        try:
            assert not shop.live(script(pool)).failures
        finally:
            for _ in REBUILT:
                released.put(None)
    assert held.empty()
    assert_as_in_source(shop)
    with shop.context().reading() as warehouse:
        state = Ledger(warehouse).states()["dw_sales"]
    assert (state.rows, [one.rows for one in state.failed["dw_sales"]]) == (8, [3])
    assert shop.differences() == {}


@pytest.mark.system
def test_a_rebuild_of_large_tables_catches_up_mends_and_blocks_as_one_of_small_tables_does(shop):
    execute(shop.source, "INSERT INTO sales (quantity) VALUES (20)")
    shop.run(tables=["ods_sales"])
    assert rebuild(shop)["dw_sales"].rows_out == 1
    assert_as_in_source(shop)

    shop.tamper(
        "UPDATE dw_sales SET total = 1 WHERE sale_id = 2",
        "DELETE FROM dw_sales WHERE sale_id = 3",
        "UPDATE dm_revenue SET revenue = 0 WHERE revenue > 0",
    )
    assert rebuild(shop)["dw_sales"].rows_out == 2
    assert_as_in_source(shop)

    # What the state says of the rows is mended too.
    with shop.context().writing() as warehouse, warehouse.transaction():
        state = (ledger := Ledger(warehouse)).states()["dw_sales"]
        ledger.save_state("dw_sales", state.model_copy(update={"counted": (state.last_batch, 77)}))
    rebuild(shop)
    with shop.context().reading() as warehouse:
        assert Ledger(warehouse).states()["dw_sales"].rows == 9

    audit = "audits: [{name: few, wrong_rows: 'SELECT sale_id FROM dw_sales WHERE quantity = 20'}]\nkind:"
    shop.edit("include/tables/dw_sales.yaml", "kind:", audit)
    with pytest.raises(BlockedError, match="few"):
        rebuild(shop)


@pytest.mark.system
def test_a_warnings_count_that_is_only_a_bound_does_not_bring_a_rebuild_under_the_lock(shop, monkeypatch):
    monkeypatch.setattr("meshmart.checks.warnings.KEPT_KEYS", 1)
    for quantities in ("quantity = 99 WHERE sale_id <= 3", "quantity = 1 WHERE sale_id = 3"):
        execute(shop.source, f"UPDATE sales SET {quantities}")
        shop.run()
    prepare, wholes = Build._prepare, []

    def prepare_beside_a_load(build, fits, is_whole):
        found = prepare(build, fits, is_whole)
        if is_whole:
            wholes.append(build.step.table)
        if is_whole and len(wholes) == 1:
            execute(shop.source, "INSERT INTO sales (quantity) VALUES (99)")
            shop.run()
        return found

    monkeypatch.setattr(Build, "_prepare", prepare_beside_a_load)
    shop.run(tables=["dw_sales"], full_refresh=True)

    assert wholes == ["dw_sales"]
    assert_as_in_source(shop)
