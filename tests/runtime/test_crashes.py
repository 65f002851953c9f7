"""Whatever dies, running again gives the rows of an undisturbed run. `make bench ARGS=kills` is the long version."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.engines.mysql import MySqlWarehouse
from meshmart.loads.batch import LoadBatch
from meshmart.operations.backup import back_up, restore
from tests.support import crashes
from tests.support.mariadb_server import execute, own_server
from tests.support.projects import Project
from tests.support.shops import GOODS_HEADER, SALES, SALES_HEADER, declare_shop


@pytest.mark.system
def test_a_loader_killed_again_and_again_ends_with_the_rows_of_an_undisturbed_one(project, new_warehouse):
    crashes.prepare(project)
    boundaries = int(crashes.killed_load(project, 0).stdout)
    undisturbed = crashes.stored(project)
    for first in (boundaries // 40, boundaries // 4, boundaries // 2, boundaries * 4 // 5):
        project.warehouse = new_warehouse()
        assert crashes.killed_load(project, first).returncode == -signal.SIGKILL
        assert crashes.killed_load(project, 23).returncode == -signal.SIGKILL
        crashes.load(project)
        assert crashes.stored(project) == undisturbed


def test_first_rows_that_were_swapped_in_without_their_state_are_not_built_on(project, monkeypatch, tmp_path):
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "g,tea,1", "h,jam,2")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(LoadBatch, "commit", lambda *_: 1 / 0)
        project.run(tables=["ods_goods"])
    with pytest.raises(MeshmartError, match="ods_goods, which has not been built"):
        project.run(tables=["dw_goods"])
    assert "ods_goods" not in back_up(project.context(), tmp_path / "backup").tables
    project.export("goods", GOODS_HEADER, "g,tea,3")
    project.run(tables=["ods_goods", "dw_goods"])
    assert project.lines("SELECT id, price FROM ods_goods") == ["g,3.00"]


@contextmanager
def killed_at_swap(project, monkeypatch, is_swapped=True):
    with project.context().engine.writing() as warehouse:
        engine = type(warehouse)
    replace_table = engine.replace_table

    def swap_and_die(*arguments):
        if is_swapped:
            replace_table(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(engine, "replace_table", swap_and_die)
        yield


@pytest.mark.parametrize("is_swapped", [True, False])
def test_a_date_that_becomes_a_timestamp_is_converted_once(project, monkeypatch, tmp_path, is_swapped):
    project.settings(timezone="Asia/Tokyo")
    project.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,1")
    sales = {"kind": "incremental", "key": ["sale_id"], "exports": "changes"}
    project.declare("ods_sales", columns=SALES | {"sold_at": "date"}, **sales)
    with killed_at_swap(project, monkeypatch, is_swapped):
        project.run(tables=["ods_sales"])
    project.run(tables=["ods_sales"])
    (project.exports / "sales/2024-03-01.csv").unlink()
    project.export("sales/2024-03-02", SALES_HEADER, "2,g,2024-03-02 12:00:00,1")
    project.declare("ods_sales", columns=SALES | {"sold_at": "timestamp"}, **sales)
    with killed_at_swap(project, monkeypatch, is_swapped):
        project.run(tables=["ods_sales"])
    back_up(project.context(), tmp_path / "backup")

    def times():
        project.run(tables=["ods_sales"])
        return project.lines("SELECT sold_at FROM ods_sales_current ORDER BY sale_id")

    assert times() == (in_utc := ["2024-02-29 15:00:00", "2024-03-02 03:00:00"])
    project.warehouse = f"duckdb:///{tmp_path / 'restored.duckdb'}"
    with killed_at_swap(project, monkeypatch, is_swapped):
        restore(project.context(), tmp_path / "backup")
    restore(project.context(), tmp_path / "backup")
    assert times() == in_utc


@pytest.mark.system
@pytest.mark.parametrize("table", ["ods_goods", "dw_sales"])
def test_a_database_killed_in_mid_load_loses_and_doubles_nothing(tmp_path, mariadbd, monkeypatch, table):
    with own_server() as server:
        project = Project(tmp_path, server.new_database())
        crashes.prepare(project)
        crashes.load(project)
        undisturbed = crashes.stored(project)

        project.warehouse = server.new_database()
        project.run("2024-03-01")
        project.run("2024-03-03")
        append = MySqlWarehouse.append

        def append_and_crash(self, target, *arguments):
            append(self, target, *arguments)
            if target == table:
                server.kill()

        with monkeypatch.context() as patch, pytest.raises(UnreachableError):
            patch.setattr(MySqlWarehouse, "append", append_and_crash)
            project.run("2024-03-02")
        server.start()
        project.run("2024-03-02")
        assert crashes.stored(project) == undisturbed


@pytest.mark.system
def test_a_reader_on_mariadb_never_sees_half_a_batch(tmp_path, mariadb):
    project = Project(tmp_path, mariadb.new_database())
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "g,tea,1")

    def load(quantity):
        project.export("sales", SALES_HEADER, *(f"{n},g,2024-03-01,{quantity}" for n in range(5000)))
        project.run()

    load(1)
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.005):
            seen.update(execute(project.warehouse, "SELECT COUNT(*), SUM(total) FROM dw_sales"))

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            load(2)
            project.edit("include/sql/dw/dw_sales.sql", "quantity FROM", "quantity + 1 AS quantity, 1 AS extra FROM")
            project.run()
        finally:
            done.set()
        reader.result()
    assert {(5000, 10_000)} < seen <= {(5000, 5000), (5000, 10_000), (5000, 15_000)}
