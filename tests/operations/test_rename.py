"""`rename` and `drop`. The truth is a twin of the project in which nothing was ever renamed."""

import os
import pty
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import timedelta
from itertools import count

import pyarrow.parquet as pq
import pytest

from meshmart.core.business_time import now
from meshmart.core.column_types import INTEGER
from meshmart.core.errors import MeshmartError, RenamedError
from meshmart.core.statements import Sql
from meshmart.engines import Shape
from meshmart.engines.mysql import MySqlWarehouse
from meshmart.loads.load import landing_lock
from meshmart.operations.forget import forget
from meshmart.operations.housekeeping.archive import archive_logs
from meshmart.operations.relocate import edits
from meshmart.operations.relocate.drop import drop
from meshmart.operations.relocate.rename import rename
from meshmart.project.current import declared_in
from meshmart.runtime.runner import run_all
from meshmart.state.schema import META
from tests.support.mariadb_server import execute
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES, SALES_HEADER, create_shop, declare_goods, declare_shop

PERSONAL = GOODS | {"name": {"type": "text", "personal": True}}
NAMES = {
    "ods_goods": "ods_wares",
    "dw_goods": "dw_wares",
    "ods_sales": "ods_lines",
    "dw_sales": "dw_lines",
    "dm_revenue": "dm_takings",
    "ods_copies": "ods_days",
    "ods_latest": "ods_now",
    "dw_prices": "dw_tariff",
}


def never_asks(loss):
    raise AssertionError(loss)


def declines(loss):
    raise MeshmartError(f"declined: {loss}")


def agrees(loss):
    pass


def renamed(project, old, new, confirm=never_asks):
    return rename(project.context(confined=True), old, new, confirm)


def dropped(project, table, confirm=never_asks):
    return drop(project.context(confined=True), table, confirm)


def recorded(project):
    """The tables that any meta_* table has a row for."""
    queries = (f"SELECT table_name FROM {name}" for name, shape in META.items() if "table_name" in shape.columns)
    return {name for (name,) in project.query(" UNION ".join(queries))}


def stored_files(project, name):
    return [path for path in (project.root / ".meshmart").rglob(f"{name}*") if "dropped" not in path.parts]


def goods_with_a_past(project):
    """Tea has had two prices, jam is forgotten, and oil is in quarantine."""
    declare_goods(project, columns=PERSONAL)
    project.export("goods/2024-03-01", GOODS_HEADER, "a,tea,1", "b,jam,2", "c,oil,bad")
    project.export("goods/2024-03-20", GOODS_HEADER, "a,tea,4", "b,jam,2", "c,oil,bad")
    project.run("2024-03-01", "2024-03-20")
    forget(project.context(), "ods_goods", ["b"], [])
    project.run("2024-03-20")
    return project


@pytest.mark.system
def test_tables_of_every_kind_go_on_under_new_names_as_they_would_have_under_the_old(embedded, tmp_path):
    twin = Project(tmp_path / "twin", f"duckdb:///{tmp_path / 'twin.duckdb'}")
    for one in (embedded, twin):
        one.settings(parquet={"personal": ["dw_goods.name"]}, alerts={"may_be_stale": ["ods_latest"]})
        audit = {"name": "sold", "wrong_rows": "SELECT 1 AS n\nFROM ods_sales_current WHERE quantity < 0"}
        declare_shop(one, goods={"columns": PERSONAL}, fact={"void_days": 3, "audits": [audit]})
        one.declare("ods_copies", kind="snapshot", source="goods", key=["id"], columns=GOODS)
        one.declare("ods_latest", kind="full", source="goods", columns=GOODS, serve=True)
        one.declare("dw_dates", kind="calendar", covers=["dw_sales"])
        labelled = "SELECT ods_latest.id, 'ods_latest' AS origin, price AS ods_latest FROM ods_latest"
        one.declare("dw_prices", labelled, kind="dimension", key=["id"])
        one.write("include/sql/reports/all.sql", "SELECT SUM(revenue) AS total FROM dm_revenue")
        one.export("goods/2024-03-01", GOODS_HEADER, "a,tea,1", "b,jam,2", "c,oil,bad")
        one.export("goods/2024-03-20", GOODS_HEADER, "a,tea,4", "b,jam,2", "c,oil,bad")
        one.export("sales/2024-03-10", SALES_HEADER, "1,a,2024-03-01,1", "2,b,2024-03-01,2")
        one.export("sales/2024-03-20", SALES_HEADER, "2,b,2024-03-01,2", "3,a,2024-03-20,5")
        one.run("2024-03-01", "2024-03-20")
        forget(one.context(), "ods_goods", ["b"], [])
        one.run("2024-03-01", "2024-03-20")
    assert embedded.lines("SELECT sale_id FROM dw_sales WHERE is_archived") == ["1"]

    def under_new_names(rows):
        views = {f"{old}_current": f"{new}_current" for old, new in NAMES.items()}
        return {(NAMES | views).get(name, name): one for name, one in rows.items()}

    before, stale = embedded.rows(audit=()), embedded.context("2024-03-20")
    users = {old: renamed(embedded, old, new).dependents for old, new in NAMES.items()}
    assert users["dm_revenue"] == ["the report all (include/sql/reports/all.sql)"]
    assert [one.partition(" (")[0] for one in users["ods_sales"]] == ["the table dw_sales", "an audit of dw_sales"]
    assert not recorded(embedded) & NAMES.keys() and not any(stored_files(embedded, f"{old}.json") for old in NAMES)
    assert [path.name for path in (embedded.root / ".meshmart/served").iterdir()] == ["ods_now"]
    assert (embedded.root / ".meshmart/parquet/current/dm_takings").is_dir()
    with pytest.raises(RenamedError, match="has been renamed to"):
        run_all(stale)

    outcomes = embedded.run("2024-03-01", "2024-03-20")
    assert {name: (one.rows_in, one.rows_out) for name, one in outcomes.items() if one.rows_in or one.rows_out} == {}
    assert embedded.rows(audit=()) == under_new_names(before)
    assert embedded.lines("SELECT COUNT(goods_key) FROM dw_wares JOIN dw_lines USING (goods_key)") == ["3"]
    for one in (embedded, twin):
        one.export("goods/2024-03-21", GOODS_HEADER, "a,tea,5", "b,jam,3", "c,oil,bad")
        one.export("sales/2024-03-21", SALES_HEADER, "2,b,2024-03-01,2", "3,a,2024-03-20,5", "4,b,2024-03-21,1")
        one.run("2024-03-21")
    assert embedded.rows() == under_new_names(twin.rows())
    assert embedded.lines("SELECT DISTINCT name FROM dw_wares WHERE id = 'b'") == ["(forgotten)"]
    assert embedded.differences() == {}


def test_files_that_have_the_new_name_stay_as_they_are_and_must_say_what_followed_from_the_old(project):
    goods_with_a_past(project)
    before, held = project.rows(audit=()), project.lines("SELECT row_key FROM meta_quarantine")
    tables = project.root / "include/tables"
    (tables / "ods_goods.yaml").rename(tables / "ods_wares.yaml")
    for line in ("source: goods", "surrogate_key: goods_key"):
        with pytest.raises(MeshmartError, match=f"Nothing was renamed. Add this line to .*ods_wares.yaml: `{line}`"):
            renamed(project, "ods_goods", "ods_wares")
        project.edit("include/tables/ods_wares.yaml", "kind: zipper", f"kind: zipper\n{line}")
    project.tamper("CREATE OR REPLACE VIEW ods_wares_current AS SELECT 7 AS mine")
    with pytest.raises(MeshmartError, match="ods_wares_current that meshmart did not make"):
        renamed(project, "ods_goods", "ods_wares")
    with project.context().writing() as warehouse:
        warehouse.drop_table("ods_wares_current")

    # The scheduler is quicker than the user, and loads the new name afresh.
    project.declare("dm_count", "SELECT COUNT(*) AS versions FROM dw_wares", kind="mart")
    project.run("2024-03-20")
    files = declared_in(project.root)
    with pytest.raises(MeshmartError, match="declined: A run has already made ods_wares and dw_wares anew"):
        renamed(project, "ods_goods", "ods_wares", declines)
    assert renamed(project, "ods_goods", "ods_wares", agrees).stored == ["ods_goods", "dw_goods"]
    assert renamed(project, "ods_goods", "ods_wares").stored == []
    assert declared_in(project.root) == files
    project.run("2024-03-20")
    assert project.rows(layers=("ods_", "dw_"), audit=()) == {
        name.replace("goods", "wares"): rows for name, rows in before.items()
    }
    assert project.lines("SELECT versions FROM dm_count") == ["3"]
    assert project.lines("SELECT row_key FROM meta_quarantine") == held and project.differences() == {}


def test_only_the_names_change_in_the_files_and_a_refusal_changes_none(embedded):
    zipper = "# Ours.\r\nkind: zipper  # ods_goods\r\nkey: [id]\r\ncolumns: {id: text}\r\n"
    query = "\ufeff-- dw_goods\r\nSELECT `DW_Goods`.id, 'dw_goods' AS dw_goods FROM `DW_Goods` JOIN seen USING (id)"
    test = "tests:\n- name: dw_goods\n  given: {dw_goods: [{id: dw_goods}]}\n  expect: []\n"
    embedded.write("include/tables/ods_goods.yaml", zipper)
    embedded.write("include/tables/dm_ids.yaml", "{kind: mart}")
    embedded.write("include/tables/dm_ids.test.yaml", test)
    embedded.write("include/sql/dm/dm_ids.sql", query)
    embedded.write("include/tables/seen.yaml", "kind: view")
    embedded.write("include/sql/views/seen.sql", "WITH dw_step AS (SELECT 'a' AS id) SELECT id FROM dw_goods")
    files = declared_in(embedded.root)
    for old, new, problem in [
        ("dw_goods", "dm_goods", "dm_goods does not fit dw_goods"),
        ("dw_goods", "dw_step", "seen.sql already uses the name dw_step"),
        ("dm_ids", "seen", "seen.yaml declares seen"),
        ("dm_ids", "../dm_x", "cannot be the new name"),
        ("dm_idz", "dm_x", "declares neither.*dm_ids"),
    ]:
        with pytest.raises(MeshmartError, match=problem):
            renamed(embedded, old, new)
    assert declared_in(embedded.root) == files
    for names in [("ods_goods", "ods_wares"), ("dw_goods", "dw_wares"), ("dm_ids", "dm_keys"), ("seen", "known")]:
        renamed(embedded, *names)
    assert {path.name: text.decode() for path, text in declared_in(embedded.root).items()} == {
        "ods_wares.yaml": zipper.replace(
            "ods_goods", "ods_goods\r\nsurrogate_key: goods_key\r\nsource: goods\r\nhistory: dw_wares"
        ),
        "dm_keys.yaml": "{kind: mart}",
        "dm_keys.test.yaml": test.replace("{dw_goods", "{dw_wares"),
        "dm_keys.sql": query.replace("DW_Goods", "dw_wares").replace("seen", "known"),
        "known.yaml": "kind: view",
        "known.sql": "WITH dw_step AS (SELECT 'a' AS id) SELECT id FROM dw_wares",
    }


def test_a_table_is_dropped_once_nothing_needs_it_and_leaves_nothing_behind(project, monkeypatch):
    project.settings(parquet=True)
    project.declare("dm_names", "SELECT id, name FROM ods_goods_current", kind="mart", key=["id"], serve=True)
    project.declare("dm_left", "SELECT id FROM dw_goods", kind="mart")
    project.write("include/sql/reports/names.sql", "SELECT id FROM dm_names")
    goods_with_a_past(project)
    monkeypatch.setattr("meshmart.operations.housekeeping.archive.now", lambda: now() + timedelta(days=100))
    list(archive_logs(project.context()))
    renamed(project, "dm_left", "dm_rest")
    for table, problem in [
        ("ods_goods", r"the table dm_names \(include/sql/dm/dm_names.sql\)\n  the table dm_rest"),
        ("dm_names", "the report names"),
        ("dw_goods", "meshmart drop ods_goods"),
        ("meta_batch", "has made no table meta_batch"),
    ]:
        with pytest.raises(MeshmartError, match=problem):
            dropped(project, table)
    (project.root / "include/sql/reports/names.sql").unlink()
    (project.root / "include/tables/dm_rest.yaml").unlink()
    assert stored_files(project, "dm_names")
    dropped(project, "dm_names")
    assert (
        not stored_files(project, "dm_names") and len(list(project.root.glob(".meshmart/dropped/**/dm_names.*"))) == 2
    )

    with pytest.raises(MeshmartError, match=r"declined: ods_goods .* since 2024-03-0"):
        dropped(project, "ods_goods", declines)
    stale = project.context("2024-03-20")
    assert project.count("ods_goods_current") == 2
    assert dropped(project, "ods_goods", agrees).left == ("dm_rest",)
    assert list(project.rows()) == ["dm_rest"]
    gone = {"ods_goods", "dw_goods", "dm_names", "dm_left"}
    archived = {*pq.read_table(project.root / ".meshmart/archive/meta_run_log")["table_name"].to_pylist()}
    assert "dm_rest" in archived and not gone & (archived | recorded(project))
    with pytest.raises(RenamedError, match="ods_goods was not made"):
        run_all(stale)
    with pytest.raises(MeshmartError, match="declined: dm_rest cannot be built again"):
        dropped(project, "dm_rest", declines)

    # The names are free, and what was built from the dropped tables is not taken for the work of the new ones.
    declare_goods(project)
    project.declare("dm_rest", "SELECT id FROM dw_goods", kind="mart")
    project.export("goods/2024-03-21", GOODS_HEADER, "z,rye,1")
    project.run("2024-03-21")
    assert project.lines("SELECT id FROM dm_rest") == ["z"]
    with project.context().writing() as warehouse:
        warehouse.replace_table("dm_rest", Shape({"mine": INTEGER}), Sql("SELECT 7 AS mine"))
    assert dropped(project, "dm_rest").foreign == ("dm_rest",)
    assert project.lines("SELECT * FROM dm_rest") == ["7"]


def test_a_forgotten_person_stays_so_in_a_new_table_of_the_same_source_table(project):
    def names_in(table):
        project.declare(table, kind="incremental", source="goods", key=["id"], columns=PERSONAL)
        project.run("2024-03-20", tables=[table])
        return project.lines(f"SELECT name FROM {table}_current ORDER BY id")

    goods_with_a_past(project)
    assert names_in("ods_beside") == ["tea", "(forgotten)"]
    dropped(project, "ods_goods", agrees)
    dropped(project, "ods_beside", agrees)
    assert names_in("ods_again") == ["tea", "(forgotten)"]


class Crash(BaseException):
    pass


@contextmanager
def crashing(at):
    """After the nth write to the warehouse or to the project's files, which is also before its commit."""
    writes = count(1)

    def watched(write):
        def call(*arguments):
            write(*arguments)
            if next(writes) == at:
                raise Crash

        return call

    def watched_commit(transaction):
        @contextmanager
        def call(self):
            with transaction(self):
                yield
            watched(lambda: None)()

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("drop_table", "rename_table", "append"):
            patch.setattr(MySqlWarehouse, name, watched(getattr(MySqlWarehouse, name)))
        patch.setattr(MySqlWarehouse, "transaction", watched_commit(MySqlWarehouse.transaction))
        plain, made = MySqlWarehouse.execute, watched(MySqlWarehouse.execute)
        patch.setattr(MySqlWarehouse, "execute", lambda *call: (made if "VIEW" in call[1][:30] else plain)(*call))
        patch.setattr(edits, "_write", watched(edits._write))
        patch.setattr(shutil, "move", watched(shutil.move))
        yield


@pytest.mark.system
def test_after_a_crash_at_any_write_no_run_loads_a_wrong_history_and_the_same_command_finishes(tmp_path, mariadb):
    project = Project(tmp_path / "project", mariadb.new_database())
    project.declare("dm_ids", "SELECT id FROM ods_goods_current", kind="mart")
    before = goods_with_a_past(project).rows(audit=())
    names, refused = ["ods_goods", "ods_wares"], 0
    for at in count(1):
        try:
            with crashing(at):
                renamed(project, *names)
            break
        except Crash:
            pass
        try:
            assert not any(one.changed for one in project.run("2024-03-20", confined=True).values())
        except MeshmartError as error:
            assert f"`meshmart rename {names[0]} {names[1]}`" in str(error)
            refused += 1
        renamed(project, *names)
        names.reverse()
        assert project.rows(audit=()) == {name.replace("ods_goods", names[0]): rows for name, rows in before.items()}
    assert refused >= 6

    dropped(project, "dm_ids")
    declaration = project.root / f"include/tables/{names[1]}.yaml"
    text = declaration.read_text()
    for at in count(1):
        try:
            with crashing(at):
                dropped(project, names[1], agrees)
            break
        except Crash:
            pass
        # The first write moves the declaration. After any later one, a mere reader finishes the job.
        with project.context().reading() as warehouse:
            left = {name for name in warehouse.tables() if not name.startswith("meta_")}
        assert left == ({names[1], f"{names[1]}_current", "dw_goods"} if at == 1 else set())
        assert bool({names[1], "dw_goods"} & recorded(project)) == bool(left)
        declaration.write_text(text)
        project.run("2024-03-20")
    assert at > 5


def test_a_live_loop_goes_on_under_the_new_name(embedded):
    declare_goods(embedded)
    embedded.export("goods", GOODS_HEADER, "a,tea,1")

    def script():
        yield
        renamed(embedded, "ods_goods", "ods_wares")
        embedded.export("goods", GOODS_HEADER, "a,tea,2")
        yield

    assert not embedded.live(script()).failures
    assert embedded.lines("SELECT price FROM dw_goods ORDER BY valid_from") == ["1.00", "2.00"]
    assert "ods_goods" not in embedded.rows()


@pytest.mark.system
def test_dropping_an_ods_table_needs_a_yes_on_a_terminal_or_the_flag(embedded):
    goods_with_a_past(embedded)

    def answered(answer, stdin=None):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        program = [sys.executable, "-m", "meshmart", "drop", "ods_goods"]
        options = {"cwd": embedded.root, "env": embedded.environment, "timeout": 120}
        code = subprocess.run(program, stdin=stdin or theirs, stderr=theirs, **options).returncode
        said = os.read(ours, 4096).decode()
        for end in (ours, theirs):
            os.close(end)
        return code, said

    code, said = answered(b"y\n", stdin=subprocess.DEVNULL)
    assert code == 1 and "add --yes" in said
    code, said = answered(b"\n")
    assert code == 1 and "Go on? [y/N]" in said and embedded.count("dw_goods") == 3
    assert embedded.command("drop", "ods_goods", "--yes").returncode == 0 and embedded.rows() == {}


@pytest.mark.system
def test_a_rename_waits_for_a_read_and_a_database_is_not_read_again(embedded, mariadb):
    embedded.source = create_shop(mariadb.new_database())
    execute(embedded.source, "INSERT INTO sales (quantity) VALUES (%s)", rows=[(n,) for n in range(50)])
    embedded.declare("ods_sales", kind="incremental", key=["sale_id"], cursor="sale_id", columns=SALES)
    assert embedded.run()["ods_sales"].rows_in == 50
    with ThreadPoolExecutor(1) as thread:
        with embedded.context().engine.lock(landing_lock("ods_sales")):
            renaming = thread.submit(renamed, embedded, "ods_sales", "ods_lines")
            assert not wait([renaming], timeout=1).done and embedded.count("ods_sales") == 50
        renaming.result()
    assert embedded.run()["ods_lines"].rows_in == 0 and embedded.count("ods_lines_current") == 50
