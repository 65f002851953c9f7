"""`add --all` writes a project that runs unedited, and whose totals are the source's."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
import yaml
from typer.testing import CliRunner

from meshmart.cli import app
from meshmart.core.errors import MeshmartError
from meshmart.operations.add.star.whole_database import add_all
from meshmart.operations.check import check
from meshmart.reports import answer
from tests.support import postgresql_server, schemas
from tests.support.mariadb_server import execute

LINES = "`Order Details`"


def add(project):
    return add_all(project.context(), "main", "warehouse_daily")


def declared(project, table):
    return yaml.safe_load((project.root / f"include/tables/{table}.yaml").read_text())


def files_in(project):
    return {path: path.read_text() for path in (project.root / "include").rglob("*") if path.is_file()}


def run_unedited(project, monkeypatch):
    for name, value in project.environment.items():
        if name.startswith("MESHMART_"):
            monkeypatch.setenv(name, value)
    findings = [one for one in check(project.root) if one.level == "failure" or one.subject == "project"]
    assert [one.level for one in findings] == ["ok"], findings
    project.run()
    assert project.count("meta_quarantine") == 0


def report(project, name):
    run = project.context()
    with run.reading() as warehouse:
        return [tuple(row) for row in answer(warehouse, run.project.reports[name], {}).rows]


def on_mariadb(project, mariadb, schema):
    project.source = mariadb.new_database()
    execute(project.source, *schema.split(";"))


@pytest.fixture
def on_sqlite(embedded, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(schemas.SQLITE)
        embedded.source = f"sqlite:///{tmp_path / 'shop.db'}"
        yield connection


@pytest.mark.system
def test_an_awkward_schema_gives_a_star_with_the_sources_totals(project, mariadb, monkeypatch):
    on_mariadb(project, mariadb, schemas.WITH_FOREIGN_KEYS)
    project.settings(timezone="Pacific/Auckland")
    account = "\n".join(add(project).account)
    run_unedited(project, monkeypatch)

    amount = "SUM(Quantity * CAST(`Unit Price` AS DECIMAL(8,2)))"
    lines_by_year = f"""SELECT IF(YEAR(o.`Date`), YEAR(o.`Date`) + 0, 1970) AS y, COUNT(*), SUM(Quantity), {amount}
                        FROM {LINES} LEFT JOIN `Order` AS o ON o.id = OrderID GROUP BY y ORDER BY y"""
    assert report(project, "order_details_by_year") == execute(project.source, lines_by_year)
    same = {
        "SELECT COUNT(*), SUM(freight) FROM dw_fact_order": "SELECT COUNT(*), SUM(Freight) FROM `Order`",
        "SELECT currency, amount FROM dm_payments_days": "SELECT Currency, SUM(Amount) FROM Payments GROUP BY 1",
        "SELECT id, store_name FROM dw_fact_payments": (
            """SELECT p.id, Name
               FROM Payments AS p JOIN `Order` AS o ON o.id = OrderID JOIN Stores ON Code = StoreCode"""
        ),
        "SELECT COUNT(*) FROM dw_fact_visits": "SELECT COUNT(*) FROM Visits",
        "SELECT product_name, SUM(line_amount) FROM dw_fact_order_details GROUP BY 1": (
            f"SELECT Title, {amount} FROM {LINES} JOIN Products USING (Brand, `No`) GROUP BY 1"
        ),
        "SELECT id, store_region_name FROM dw_fact_order": (
            """SELECT id, COALESCE(`Region Name`, '(none)')
               FROM `Order` JOIN Stores ON Code = StoreCode LEFT JOIN Regions USING (RegionID)"""
        ),
        """SELECT id, s.staffid, p.staffid FROM dw_fact_order JOIN dw_dim_staff AS s ON s.staff_key = sold_by_key
           JOIN dw_dim_staff AS p ON p.staff_key = packed_by_key WHERE NOT is_placeholder""": (
            "SELECT id, sold_by, COALESCE(packed_by, -2) FROM `Order`"
        ),
    }
    for ours, theirs in same.items():
        assert set(project.query(ours)) == set(execute(project.source, theirs)), ours

    kinds = {"order": "incremental", "customers": "zipper", "staff_regions": "full", "tags": "full"}
    assert {name: declared(project, f"ods_{name}")["kind"] for name in kinds} == kinds
    customers, staff = declared(project, "ods_customers"), declared(project, "ods_staff")
    assert (customers["modified_at"], declared(project, "ods_order")["cursor"]) == ("touched", "updated_at")
    personal = [name for name, column in customers["columns"].items() if "personal" in column]
    assert personal == ["contact", "billingpostalcode"]
    assert (staff["omit"], declared(project, "ods_stores")["omit"]) == (["passwordhash", "photo"], ["place"])
    for said in ("refunded_at gives no date to 2 of its 3 rows", "on 1970-01-01", "Left out big_orders", "out Tokens"):
        assert said in account
    assert "hidden" not in account.lower() and "hunter2" not in account + str(project.rows())

    execute(project.source, "UPDATE `Order` SET `Date` = '2024-07-01' WHERE id IN (3, 5)")
    project.run()
    assert report(project, "order_details_by_year") == execute(project.source, lines_by_year)


@pytest.mark.system
def test_references_are_inferred_only_where_the_values_bear_them_out(embedded, mariadb, monkeypatch):
    on_mariadb(embedded, mariadb, schemas.WITHOUT_FOREIGN_KEYS)
    embedded.settings(timezone="Pacific/Auckland")
    account = "\n".join(add(embedded).account)
    run_unedited(embedded, monkeypatch)

    assert report(embedded, "oc_order_product_by_year") == execute(
        embedded.source,
        """SELECT YEAR(date_added_gmt + INTERVAL 13 HOUR) AS y, COUNT(*), SUM(quantity), SUM(quantity * price)
           FROM oc_order_product JOIN oc_order USING (order_id) JOIN oc_product USING (product_id)
           GROUP BY y ORDER BY y""",
    )
    guests = "SELECT order_id, customer_id FROM dw_fact_oc_order WHERE customer_key = -2 AND NOT is_placeholder"
    assert embedded.query(guests) == [(2, 0)]
    assert [one["master"] for one in declared(embedded, "dw_fact_oc_order")["enrich"]] == ["dw_dim_oc_customer"]
    assert "customer_id is taken to refer to oc_customer, and 0 to no row" in account
    assert "store_id is not taken to refer to oc_store" in account
    assert declared(embedded, "ods_oc_customer")["omit"] == ["user_pass"]


def test_sqlite_columns_get_the_types_of_their_values(embedded, on_sqlite, monkeypatch):
    add(embedded)
    run_unedited(embedded, monkeypatch)
    rows = on_sqlite.execute("SELECT substr(sold_at, 1, 4), 1, qty, tip, qty * price FROM sales ORDER BY id")
    assert report(embedded, "sales_by_year") == [tuple(Decimal(str(value)) for value in row) for row in rows]
    assert embedded.query("SELECT weight, best_before FROM ods_items_current WHERE sku = 'a'") == [(1.5, "soon")]


def test_postgresql_schemas_are_read_and_partitions_count_once(embedded, postgresql, monkeypatch):
    embedded.source = postgresql.new_database()
    postgresql_server.execute(embedded.source, schemas.POSTGRESQL)
    add(embedded)
    run_unedited(embedded, monkeypatch)
    loaded = {name for name in embedded.context().project.steps if name.startswith("ods_")}
    assert loaded == {"ods_crm_customers", "ods_invoices", "ods_invoice_lines", "ods_notes"}
    same = {
        "SELECT SUM(row_count), SUM(line_amount) FROM dm_invoice_lines_days": (
            "SELECT COUNT(*), SUM(quantity * unit_price) FROM invoice_lines"
        ),
        "SELECT SUM(total) FROM dw_fact_invoices WHERE customer_key >= 0": (
            "SELECT SUM(total::numeric) FROM invoices WHERE customer_id IS NOT NULL"
        ),
    }
    for ours, theirs in same.items():
        assert embedded.query(ours) == postgresql_server.execute(embedded.source, theirs)


@pytest.mark.system
def test_what_exists_is_left_alone_and_used(embedded, on_sqlite):
    columns = {"code": {"type": "text", "from": "sku"}, "label": {"type": "text", "from": "name"}}
    embedded.declare(
        "ods_goods", kind="zipper", source="ITEMS", key=["code"], omit=["weight", "best_before"], columns=columns
    )
    embedded.write("include/sql/dm/dm_sales_days.sql", "-- a draft")
    before = files_in(embedded)
    add(embedded)
    after = files_in(embedded)
    assert before.items() < after.items() and not (embedded.root / "include/tables/ods_items.yaml").exists()
    embedded.run()
    names = on_sqlite.execute("SELECT id, name FROM sales JOIN items USING (sku) ORDER BY id").fetchall()
    assert embedded.query("SELECT id, item_name FROM dw_fact_sales_2 ORDER BY id") == names
    assert not add(embedded).files and files_in(embedded) == after


def test_nothing_is_written_if_one_file_cannot_be(embedded, on_sqlite):
    embedded.write("include/reports", "not a folder")
    before = files_in(embedded)
    with pytest.raises(MeshmartError, match="No file was added"):
        add(embedded)
    assert files_in(embedded) == before


def test_a_folder_is_refused_with_the_command_to_use(embedded):
    with pytest.raises(MeshmartError, match="meshmart add TABLE --load KIND"):
        add(embedded)


def test_the_command_prints_its_files_and_takes_no_option_for_one_table(embedded, on_sqlite, monkeypatch):
    def command(*arguments):
        return CliRunner().invoke(app, ["add", *arguments], env=embedded.environment)

    monkeypatch.chdir(embedded.root)
    for arguments in (["sales", "--all"], ["--all", "--load", "full"], ["--all", "--key", "id"], ["sales"], []):
        assert command(*arguments).exit_code == 2
    assert not files_in(embedded)
    printed = command("--all").stdout.split()
    assert {embedded.root / name for name in printed} == set(files_in(embedded)) != set()
