"""`meshmart check` finds what would stop a run, all of it at once, and writes nothing."""

import re
import shutil
import uuid
from datetime import datetime

import pytest

from meshmart.connections.mysql_server import server_at
from meshmart.engines.mysql.findings import setting_findings
from meshmart.operations.check import check
from tests.support.mariadb_server import execute
from tests.support.mysql_users import CAPTURE, LOAD, READ, as_user, on_database
from tests.support.projects import Project
from tests.support.shops import GOODS_HEADER, REVENUE, SALES_HEADER, create_shop, declare_goods, declare_shop


@pytest.fixture
def found(monkeypatch):
    def texts(project, level="failure"):
        monkeypatch.setenv("MESHMART_SOURCE", project.source)
        monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)
        return [finding.text for finding in check(project.root) if finding.level == level]

    return texts


def assert_one_each(texts, *parts):
    assert len(texts) == len(parts), texts
    assert [sum(part in text for text in texts) for part in parts] == [1] * len(parts), texts


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def shop(embedded):
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,3")
    return embedded


@pytest.fixture
def served(binlog_server, tmp_path):
    project = Project(tmp_path, binlog_server.new_database(), create_shop(binlog_server.new_database()))
    declare_shop(project)
    return project


def test_the_command_exits_0_on_warnings_and_1_on_a_failure_and_leaves_no_file(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(Project, "environment", {})
    before = files_in(tmp_path)
    unset = shop.command("check")
    assert unset.returncode == 0, unset.stderr
    assert "warning  source main: Not checked. No source is set" in unset.stdout
    assert files_in(tmp_path) == before

    shop.edit("include/sql/dm/dm_revenue.sql", "SUM(total)", "SUM(totl)")
    broken = shop.command("check")
    assert broken.returncode == 1
    assert re.search(r"^failure .*dm_revenue.sql.*totl", broken.stdout, re.MULTILINE)


def test_mistakes_in_several_files_are_all_reported_and_the_warehouse_is_still_checked(shop, found):
    shop.settings(timezon="UTC")
    declare_goods(shop, kye="id")
    shop.write("include/sql/dm/dm_revenue.sql", "SELECT (")
    shop.write("include/sql/reports/best.sql", "SELECT :year")
    shop.warehouse = f"duckdb:///{shop.root}/meshmart.yaml/warehouse.duckdb"
    assert_one_each(found(shop), "timezon:", "kye:", "not valid SQL", ":year", "is not a folder")


def test_settings_kept_in_include_still_name_the_source_when_a_table_has_a_mistake(shop):
    shop.write("include/meshmart.yaml", "sources: {main: nowhere}")
    declare_goods(shop, kye="id")
    assert_one_each([one.text for one in check(shop.root) if one.level == "failure"], "kye:", "nowhere is not a folder")


def test_mistakes_in_exports_sql_and_expectations_are_all_reported(shop, found):
    assert found(shop) == found(shop, "warning") == []
    shop.export("sales/2024-03-02", "sale_id,goods_id,when,quantty", "2,g,2024-03-02,1")
    unique = {"expect": "column_values_to_be_unique", "column": "idd"}
    shop.declare("ods_stores", kind="full", columns={"id": "text"}, checks=[unique])
    shop.declare("dm_names", "SELECT nme FROM dw_goods", kind="mart")
    shop.declare("dm_below", "SELECT nme FROM dm_names", kind="mart")
    shop.write("include/sql/reports/best.sql", "SELECT revenu FROM dm_revenue")
    parts = (
        "no column sold_at",
        "no column quantity",
        "no export of table 'stores'",
        "idd",
        "dm_names.sql",
        "best.sql",
    )
    assert_one_each(found(shop), *parts)


def test_a_loaded_file_is_left_as_it_is_and_a_newer_format_is_refused(shop, found, tmp_path):
    with shop.context().writing():
        pass
    assert found(shop) == []
    shop.tamper("UPDATE meta_format SET version = 99")
    assert_one_each(found(shop), "format 99")
    shutil.rmtree(tmp_path / "warehouse.duckdb.locks")
    before = files_in(tmp_path)
    assert_one_each(found(shop), "format 99")
    assert files_in(tmp_path) == before
    (tmp_path / "warehouse.duckdb").write_text("not a database")
    assert_one_each(found(shop), "cannot be opened")


def test_the_manuals_privileges_pass_without_a_write_and_are_enough_to_load(served, binlog_server, found):
    shop, warehouse = served.source, served.warehouse
    served.settings(live={"capture": "binlog"})
    reading = READ if binlog_server.is_mariadb else f"{READ}, LOCK TABLES"
    served.source = as_user(shop, on_database(reading), f"GRANT {CAPTURE} ON *.* TO {{user}}")
    served.warehouse = as_user(warehouse, on_database(LOAD))
    execute(shop, "INSERT INTO sales (quantity) VALUES (3)")
    log = execute(shop, "SHOW BINARY LOGS")
    assert found(served) == found(served, "warning") == []
    assert execute(shop, "SHOW BINARY LOGS") == log
    assert execute(warehouse, "SHOW TABLES") == []

    served.run()
    execute(shop, "ALTER TABLE sales ADD till INT", "UPDATE sales SET quantity = 4")
    served.run()
    assert served.lines(REVENUE) == ["2024-03-01,8.00"]
    execute(shop, "ALTER TABLE goods MODIFY price DECIMAL(4,1)")
    assert_one_each(found(served), "goods.price was narrowed")


@pytest.mark.parametrize("lacking", LOAD.split(", "))
def test_a_missing_privilege_is_named_with_its_grant(binlog_server, tmp_path, found, lacking):
    others = ", ".join(name for name in LOAD.split(", ") if name != lacking)
    project = Project(tmp_path, as_user(binlog_server.new_database(), on_database(others)))
    assert_one_each(found(project), f"Run: GRANT {lacking} ON `meshmart_test_")


def test_privileges_count_through_a_wildcard_and_a_role_but_only_an_active_one(binlog_server, tmp_path, found):
    url, role = binlog_server.new_database(), f"r{uuid.uuid4().hex[:12]}"
    execute(url, f"CREATE ROLE {role}", f"GRANT ALL ON `meshmart\\_test%`.* TO {role}")
    grants = (on_database("SELECT"), f"GRANT {role} TO {{user}}")
    assert_one_each(found(Project(tmp_path, as_user(url, *grants))), "GRANT INSERT, UPDATE")
    activation = f"SET DEFAULT ROLE {role} {'FOR' if binlog_server.is_mariadb else 'TO'} {{user}}"
    assert found(Project(tmp_path, as_user(url, *grants, activation))) == []


def test_unsuitable_server_settings_are_all_named(served, binlog_server, found):
    served.settings(live={"capture": "binlog"})
    served.source = as_user(served.source, on_database(READ))
    served.warehouse = as_user(served.warehouse, on_database(LOAD))
    settings = {"read_only": 1, "local_infile": 0, "max_allowed_packet": 2 << 20, "binlog_row_image": "MINIMAL"}
    with binlog_server.set_globally(**settings):
        failures, warnings = found(served), found(served, "warning")
    assert_one_each(failures, "read_only is ON", "row_image is MINIMAL", "REPLICATION CLIENT", "REPLICATION SLAVE")
    assert_one_each(warnings, "local_infile is OFF", "max_allowed_packet is 2,097,152", "Cannot tell whether")


def test_source_tables_that_are_missing_or_unreadable_are_all_named(served, found):
    served.declare("ods_stores", kind="full", columns={"id": "text"})
    grants = ("GRANT INSERT ON goods TO {user}", "GRANT SELECT (sale_id, goods_id, sold_at) ON sales TO {user}")
    served.source = as_user(served.source, *grants)
    assert_one_each(found(served), "SELECT on all of goods", "only some of the table's columns", "no table stores")


def test_a_wrong_password_is_reported_once_and_not_shown(served, found):
    served.source = as_user(served.source).replace("user-secret", "wrong-secret")
    assert_one_each(failures := found(served), "Access denied")
    assert "secret" not in failures[0]


def test_another_source_than_the_warehouse_was_loaded_from_is_named(served, binlog_server, found):
    served.run(tables=["ods_goods"])
    served.source = create_shop(binlog_server.new_database())
    assert_one_each(found(served), "the warehouse was loaded from")


def test_a_source_whose_clock_is_far_off_is_named(served, found, monkeypatch):
    monkeypatch.setattr("meshmart.loads.stamps.now", lambda: datetime(2024, 3, 1))
    assert {text.partition(" says")[0] for text in found(served)} == {"The clock of the source main"}


def test_one_database_under_two_logins_cannot_be_both_source_and_warehouse(served, found):
    served.warehouse = as_user(served.source, on_database(LOAD)).replace("127.0.0.1", "localhost")
    assert_one_each(found(served), "the warehouse's database too")


@pytest.mark.only_on_mariadb
def test_an_old_server_fails_and_plain_text_to_another_machine_is_a_warning(binlog_server):
    with server_at("warehouse", binlog_server.new_database()) as server:
        assert server.encryption("warehouse").level == "ok"
        server.driver.host, server.version = "db.example.com", (10, 6)
        assert server.encryption("warehouse").level == "warning"
        assert_one_each([finding.text for finding in setting_findings(server)], "Upgrade to MariaDB 10.11")
