"""The commands, as a user types them."""

import re
import socket
import sqlite3

import pytest

from tests.support.shops import GOODS_HEADER, SALES_HEADER, declare_shop


def succeed(project, *arguments):
    result = project.command(*arguments)
    assert result.returncode == 0, result.stderr
    assert "Warehouse: " in result.stderr
    return result.stdout.splitlines()


def test_from_an_empty_project_to_history_and_back(project, tmp_path):
    project.export("Goods/2024-12-20", "ID;Name;Price;Valid_From", "001;tea;2,5;x", "002;;3;x")
    project.export("Goods/2024-12-21", "ID;Name;Price;Valid_From", "001;tea;2,75;x", "002;;3;x")
    assert succeed(project, "add", "goods", "--load", "zipper", "--key", "ID") == ["include/tables/ods_goods.yaml"]
    assert succeed(project, "run", "--from", "2024-12-21", "--to", "2024-12-21") == []
    assert project.command("verify").returncode == 1
    assert succeed(project, "verify", "--repair")[1::2] == ["ods_goods,4,0,", "dw_goods,3,0,"]
    history = ("sql", "SELECT id, name, price, end_date FROM DW_GOODS ORDER BY id, valid_from")
    assert succeed(project, *history) == [
        "id,name,price,end_date",
        "001,tea,2.50,2024-12-20",
        "001,tea,2.75,9999-12-31",
        "002,,3.00,9999-12-31",
    ]
    assert "2024-12-21 23:59:59" in next(line for line in succeed(project, "status") if line.startswith("dw_"))

    (batch,) = (
        line.split(",")[0] for line in succeed(project, "batches") if "2024-12-21,2024" in line and "accepted" in line
    )
    succeed(project, "discard", batch)
    succeed(project, "backup", tmp_path / "backup")
    project.warehouse = f"duckdb:///{tmp_path / 'restored.duckdb'}"
    succeed(project, "restore", tmp_path / "backup")
    succeed(project, "rebuild")
    assert succeed(project, *history)[1:] == ["001,tea,2.50,9999-12-31", "002,,3.00,9999-12-31"]


def test_add_takes_the_key_and_types_of_a_database_table(embedded, tmp_path):
    with sqlite3.connect(path := tmp_path / "shop.db") as database:
        database.execute(
            "CREATE TABLE Shelf (store INT, sku TEXT, price DECIMAL(5,2), seen DATETIME, PRIMARY KEY (store, sku))"
        )
        database.execute("INSERT INTO Shelf VALUES (1, 'a', 19.4, '2024-01-02 03:04:05')")
    embedded.source = f"sqlite:///{path}"
    succeed(embedded, "add", "shelf", "--load", "zipper", "--cursor", "seen")
    embedded.run()
    assert embedded.lines("SELECT store, sku, price, valid_from FROM dw_shelf") == ["1,a,19.40,2024-01-02 03:04:05"]


def test_add_sees_that_daily_files_hold_only_their_days_rows(embedded):
    embedded.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,1")
    embedded.export("sales/2024-03-02", SALES_HEADER, "2,g,2024-03-02,1")
    succeed(embedded, "add", "sales", "--load", "incremental", "--key", "sale_id")
    embedded.run()
    assert embedded.count("ods_sales_current") == 2


def test_add_leaves_room_for_cents_in_prices_that_are_whole_so_far(embedded):
    embedded.export("goods", GOODS_HEADER, "1,tea,2")
    succeed(embedded, "add", "goods", "--load", "full")
    embedded.export("goods", GOODS_HEADER, "1,tea,2.50")
    embedded.run()
    assert embedded.lines("SELECT id, price FROM ods_goods") == ["1,2.50"]


def test_a_report_takes_parameters_as_values_and_keeps_formulas_as_text(embedded):
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "g,=1+1,2", "h,it's,3")
    embedded.export("sales", SALES_HEADER)
    embedded.write("include/sql/reports/named.sql", "SELECT name, -price AS refund FROM dw_goods WHERE name = :name")
    embedded.write(
        "include/reports/named.yaml", "parameters: {name: {type: text, default: SELECT MIN(name) FROM ods_goods}}"
    )
    embedded.run()
    assert succeed(embedded, "report", "named") == ["name,refund", "'=1+1,-2.00"]
    assert succeed(embedded, "report", "named", "--param", "name=it's") == ["name,refund", "it's,-3.00"]
    assert succeed(embedded, "report", "named", "--param", "name=' OR ''='") == ["name,refund"]
    assert "only reads" in embedded.command("sql", "DELETE FROM dw_goods").stderr


PROGRESS = re.compile(r"Warehouse: |Held back: |\w+ +[\d,]+ in +[\d,]+ out")
SECRET = "s3cr3t"
MISTAKES = {
    "no server": ({"MESHMART_SOURCE": f"mysql+pymysql://u:{SECRET}@127.0.0.1:{{free}}/shop"}, None, "Can't connect"),
    "wrong password": ({"MESHMART_WAREHOUSE": f"mysql://tester:{SECRET}@{{server}}/dw"}, None, "Access denied"),
    "unescaped password": ({"MESHMART_SOURCE": f"mysql://u:a@{SECRET}@127.0.0.1/shop"}, None, "%40"),
    "no scheme": ({"MESHMART_WAREHOUSE": f"u:{SECRET}@127.0.0.1/dw"}, None, "not a warehouse URL"),
    "no driver": ({"MESHMART_SOURCE": f"nosuch://u:{SECRET}@127.0.0.1/shop"}, None, "Cannot use"),
    "no such file": ({"MESHMART_SOURCE": "sqlite:///missing.db"}, None, "does not exist"),
    "empty variable": ({"MESHMART_WAREHOUSE": ""}, None, "set but empty"),
    "missing table": ({}, ("tables/ods_sales.yaml", "kind:", "source: sails\nkind:"), "sails"),
    "missing column": ({}, ("tables/ods_sales.yaml", "columns:", "columns:\n  till: text"), "no column till"),
    "unknown field": ({}, ("tables/dw_sales.yaml", "event_time", "event_tme"), "Did you mean event_time?"),
    "bad type": ({}, ("tables/ods_goods.yaml", "decimal(8,2)", "money"), "ods_goods.yaml: columns.price"),
    "bad yaml": ({}, ("tables/ods_goods.yaml", "columns:", "columns: ["), "ods_goods.yaml, line"),
    "bad measure": ({}, ("tables/dw_sales.yaml", "* price", "* prize"), "measures.total"),
    "float money": ({}, ("sql/dm/dm_revenue.sql", "SUM(total)", "SQRT(SUM(total))"), "revenue: decimal(18,2)"),
    "bad sql": ({}, ("sql/dm/dm_revenue.sql", "(total)", "(totl)"), "dm_revenue.sql: there is no column totl"),
    "unknown input": ({}, ("sql/dm/dm_revenue.sql", "dw_sales", "dw_sale"), "Did you mean dw_sales?"),
    "circle": ({}, ("sql/dm/dm_revenue.sql", "dw_sales", "dm_revenue"), "circle"),
    "clock in sql": ({}, ("sql/dm/dm_revenue.sql", "GROUP", "WHERE sale_date < NOW() GROUP"), "other rows on a rerun"),
    "grouped stream": ({}, ("sql/dw/dw_sales.sql", "_current", "_current LIMIT 5"), "one row for each row"),
    "bad check": (
        {},
        ("tables/dm_revenue.yaml", "kind:", "checks: [{expect: column_values_to_be_uniqe}]\nkind:"),
        "to_be_unique?",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gives_one_message_without_traceback_or_password_and_builds_no_mart(
    embedded, mistake, request, tmp_path
):
    variables, edit, expected = MISTAKES[mistake]
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,1")
    if edit:
        embedded.edit(f"include/{edit[0]}", *edit[1:])
    server = request.getfixturevalue("mariadb").url.rpartition("@")[2].partition("/")[0] if "wrong" in mistake else ""
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        places = {"free": not_listening.getsockname()[1], "server": server}
        result = embedded.command("run", **{name: value.format(**places) for name, value in variables.items()})
    (message,) = (line for line in result.stderr.splitlines() if not PROGRESS.match(line))
    assert (result.returncode, result.stdout) == (1, "")
    assert expected in message
    assert SECRET not in result.stderr
    assert list(tmp_path.rglob("*.db")) == []
    assert not any(tmp_path.rglob("*.duckdb")) or "dm_revenue" not in embedded.rows()
