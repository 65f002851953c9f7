"""`verify` holds each table against its SELECT, by other means than those that built it."""

import ast
import csv
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from meshmart.builds.fact.build import FactBuild
from meshmart.cli import app
from meshmart.core.errors import DamageError, MeshmartError
from meshmart.core.statements import sql
from meshmart.operations.housekeeping.audit import audit_warehouse
from meshmart.operations.verify import account_for
from tests.support.mariadb_server import execute
from tests.support.projects import REPOSITORY
from tests.support.shops import GOODS_HEADER, SALES, SALES_HEADER, create_shop, declare_shop

SUMMED = """SELECT o.id, o.placed_on, i.amount FROM ods_orders_current AS o
            JOIN (SELECT order_id, SUM(amount) AS amount FROM ods_items_current GROUP BY order_id) AS i
            ON i.order_id = o.id"""
JOINED = """SELECT o.id, o.placed_on, i.amount FROM ods_orders_current AS o
            JOIN ods_items_current AS i ON i.order_id = o.id"""
SOLD = ["1,a,2024-12-01,1", "2,a,2024-12-01,2", "3,a,2024-12-02,4", "4,unheard of,2024-12-02,8"]


def account(project, table="dw_sales"):
    return account_for(project.context(), table)


def rows(project, table="dw_sales"):
    return {entry.value: total.rows for entry, total in account(project, table).totals.items()}


def sell(project, day="2024-12-02", sales=SOLD):
    project.export("goods/2024-12-01", GOODS_HEADER, "a,tea,2.50")
    project.export(f"sales/{day}", SALES_HEADER, *sales)


@pytest.fixture
def a_build_that_joins_deleted_rows(monkeypatch):
    """The fault of release 0.2.1."""
    stream_over = FactBuild.stream_over
    items = sql("SELECT id, order_id, amount FROM ods_items WHERE _op = 'upsert'")
    monkeypatch.setattr(
        FactBuild, "stream_over", lambda build, rows: stream_over(build, {**rows, "ods_items_current": items})
    )


def load_orders(project, stream, *days):
    items = {"id": "integer", "order_id": "integer", "amount": "decimal(8,2)"}
    project.declare("ods_orders", kind="incremental", key=["id"], columns={"id": "integer", "placed_on": "date"})
    project.declare("ods_items", kind="incremental", key=["id"], columns=items)
    project.declare("dw_orders", stream, kind="fact", key=["id"], event_time="placed_on")
    project.export("orders/2024-12-01", "id,placed_on", "1,2024-12-01", "2,2024-12-01")
    for number, lines in enumerate(days, 1):
        project.export(f"items/2024-12-0{number}", ",".join(items), "9,2,5.00", *lines)
    project.run(tables=["ods_orders", "ods_items", "dw_orders"])


def test_verify_and_the_audit_catch_a_deleted_joined_row_that_the_build_agrees_with(
    project, a_build_that_joins_deleted_rows, monkeypatch
):
    load_orders(project, SUMMED, ["1,1,10.00", "2,1,90.00"], ["1,1,10.00"])
    assert project.lines("SELECT amount FROM dw_orders WHERE id = 1") == ["100.00"]
    assert project.differences() == {}

    monkeypatch.chdir(project.root)
    result = CliRunner().invoke(app, ["verify"], env=project.environment)

    assert isinstance(result.exception, MeshmartError) and "Differences in dw_orders. A rebuild" in str(
        result.exception
    )
    found = {row["table"]: row for row in csv.DictReader(result.stdout.splitlines())}
    assert found["dw_orders"]["differences"] == "1"
    assert found["dw_orders"]["note"].endswith("against its SELECT: 1 missing, 1 unexpected (such as 1)")
    assert [line.split() for line in result.stderr.splitlines()[-5:]] == [
        ["dw_orders", "rows", "amount"],
        ["selected", "2", "15.00"],
        ["published", "2", "105.00"],
        ["missing", "1", "10.00"],
        ["unexpected", "1", "100.00"],
    ]
    with pytest.raises(DamageError, match="dw_orders: 1 rows differ"):
        list(audit_warehouse(project.context()))


def test_a_fact_whose_only_joined_row_was_deleted_is_unexpected(embedded, a_build_that_joins_deleted_rows):
    load_orders(embedded, JOINED, ["1,1,10.00"], [])
    assert embedded.differences() == {}
    assert rows(embedded, "dw_orders") == {"selected": 1, "published": 2, "unexpected": 1}


def test_a_fact_that_is_quarantined_for_a_deleted_joined_row_is_missing(embedded, a_build_that_joins_deleted_rows):
    load_orders(embedded, JOINED, ["1,1,10.00"], ["2,1,12.00"])
    assert (embedded.count("meta_quarantine"), embedded.differences()) == (2, {})
    assert rows(embedded, "dw_orders") == {"selected": 2, "published": 1, "missing": 1}


def test_joined_rows_that_truly_repeat_a_key_are_quarantined_or_copies(embedded):
    load_orders(embedded, JOINED, ["1,1,10.00", "2,1,12.00", "3,2,5.00"])
    assert rows(embedded, "dw_orders") == {"selected": 4, "published": 1, "quarantined": 2, "exact copies": 1}


def test_every_row_and_sum_is_published_quarantined_archived_or_pending(project):
    declare_shop(project, fact={"void_days": 3})
    sell(project)
    project.run()
    sell(project, "2024-12-03", SOLD)
    sell(project, "2024-12-09", [*SOLD, "5,a,,16"])
    sell(project, "2024-12-10", [*SOLD[1:], "5,a,,16", "6,a,2024-12-10,32"])
    project.run("2024-12-03", "2024-12-10", tables=["ods_sales"])
    project.run("2024-12-09", tables=["dw_sales"])
    sell(project, "2024-12-11", [*SOLD[2:], "2,a,2024-12-01,64", "5,a,,16", "6,a,2024-12-10,32"])
    project.run(tables=["ods_sales"])

    found = account(project)

    assert {entry.value: (total.rows, total.sums["quantity"]) for entry, total in found.totals.items()} == {
        "selected": (5, 4 + 8 + 16 + 32 + 64),
        "published": (3, 2 + 4 + 8),
        "archived": (1, 1),
        "quarantined": (1, 16),
        "pending": (2, 32 + 64),
        "pending removal": (1, 2),
    }
    assert (found.totals["published"].sums["total"], found.problem) == (Decimal("15.00"), "")


@pytest.mark.system
@pytest.mark.parametrize(
    ("damage", "table", "problem"),
    [
        ("DELETE FROM dw_sales WHERE sale_id = 2", "dw_sales", "1 missing (such as 2)"),
        ("UPDATE dw_sales SET goods_id = 'A' WHERE sale_id = 2", "dw_sales", "1 missing, 1 unexpected (such as 2)"),
        ("INSERT INTO dw_sales FROM dw_sales WHERE sale_id = 2", "dw_sales", "1 unexpected (such as 2)"),
        ("UPDATE dw_sales SET is_archived = sale_id = 2", "dw_sales", "1 missing, 1 unexpected (such as 2)"),
        ("UPDATE dw_sales SET total = 1 WHERE sale_id > 2", "dw_sales", "2 miscalculated (such as 3, 4)"),
        ("UPDATE dw_sales SET sale_date = '2024-12-02' WHERE sale_id = 2", "dw_sales", "1 miscalculated (such as 2)"),
        ("UPDATE dm_revenue SET revenue = 10", "dm_revenue", "1 missing, 1 unexpected (such as 2024-12-01)"),
    ],
)
def test_each_kind_of_damage_is_named_with_its_keys(embedded, damage, table, problem):
    declare_shop(embedded, fact={"void_days": 3})
    sell(embedded)
    embedded.run()
    embedded.tamper(damage)
    assert account(embedded, table).problem == f"against its SELECT: {problem}"


@pytest.mark.system
def test_a_row_on_which_the_stream_fails_is_accounted_for_by_the_quarantine(project):
    declare_shop(project)
    project.edit("include/sql/dw/dw_sales.sql", "quantity", "quantity * 1000000 AS quantity")
    sell(project, sales=[*SOLD, "5,a,2024-12-02,9400000000000001"])
    project.run()
    assert rows(project) == {"selected": 4, "published": 4, "quarantined, not computed": 1}
    assert rows(project, "dm_revenue") == {"selected": 2, "published": 2}

    project.tamper("DELETE FROM meta_quarantine")
    # MySQL cannot turn the failing value into NULL, so there the row has no name.
    fails = "include/sql/dw/dw_sales.sql fails on the current rows, or no longer fits the table"
    missing = "against its SELECT: 1 missing (such as 5)"
    assert account(project).problem == (fails if project.warehouse.startswith("mysql") else missing)


def test_so_is_a_fact_with_a_joined_row_on_which_it_fails(project):
    stream = SUMMED.replace("SUM(amount)", "SUM(id * 1000000)")
    load_orders(project, stream, ["1,1,10.00", "9400000000000001,1,90.00"])
    assert rows(project, "dw_orders") == {"selected": 1, "published": 1, "quarantined, not computed": 1}


@pytest.mark.system
def test_a_join_finds_the_spellings_that_the_source_finds(embedded, mariadb):
    embedded.source = create_shop(mariadb.new_database())
    for table in ("goods", "sales"):
        execute(embedded.source, f"ALTER TABLE {table} CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
    execute(embedded.source, "INSERT INTO sales (goods_id) VALUES ('g'), ('G'), ('g ')")
    declare_shop(embedded)
    join = "ods_sales_current JOIN ods_goods_current ON id = goods_id"
    embedded.edit("include/sql/dw/dw_sales.sql", "ods_sales_current", join)
    embedded.run()
    assert rows(embedded) == {"selected": 3, "published": 3}


@pytest.mark.system
def test_no_personal_key_or_sum_is_shown(embedded):
    personal = {name: {"type": "integer", "personal": True} for name in ("sale_id", "quantity")}
    declare_shop(embedded, sales={"columns": SALES | personal})
    sell(embedded, sales=["7001,a,2024-12-01,313"])
    embedded.run()
    embedded.tamper("DELETE FROM dw_sales")
    found = account(embedded)
    assert (found.problem, "313" in str(found)) == ("against its SELECT: 1 missing", False)


def test_the_witness_imports_nothing_from_the_build():
    files = (REPOSITORY / "plugins/meshmart/operations/verify").glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules and not [name for name in modules if name.startswith(("meshmart.builds", "meshmart.loads"))]
