"""The folder of reports and its files. The pages are read in a browser in test_reports_pages.py."""

import json
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from meshmart.core.errors import BlockedError, DeclarationError
from meshmart.project.privacy import MASK
from meshmart.reports import Answer, answer, masked, write_reports
from tests.support.reports import csv_rows, declare_report
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_shop

TAKINGS = """
    SELECT sale_date, goods_id, goods.name AS goods_name, SUM(total) AS revenue, COUNT(*) AS sales,
        SUM(is_assumed) AS assumed_sales, SUM(is_placeholder) AS placeholder_sales
    FROM dw_sales LEFT JOIN dw_goods AS goods ON goods.id = dw_sales.goods_id
    GROUP BY sale_date, goods_id, goods.name ORDER BY sale_date"""
PERSONAL = {"columns": GOODS | {"name": {"type": "text", "personal": True}}}


def open_shop(project, **declarations):
    declare_shop(project, **declarations)
    project.settings(currency="NZD", timezone="Pacific/Auckland")
    project.export("goods/2024-12-20", GOODS_HEADER, "a,=1+1,1200.50", "b,Marguerite\x07,2.00")
    project.export("sales/2024-12-21", SALES_HEADER, "1,a,2024-12-19,2", "2,b,2024-12-20,-1", "3,c,2024-12-21,1")
    declare_report(project, "takings", TAKINGS, "description: By day.\nformats: {revenue: money}")
    project.run()
    return project


def cells(file, sheet="Report"):
    return list(load_workbook(file)[sheet].values)


def test_a_workbook_has_typed_cells_and_says_what_they_are(project):
    file = write_reports(open_shop(project).context()).local / "takings.xlsx"
    assert cells(file) == [
        ("Sale date", "Goods ID", "Goods name", "Revenue (NZD)", "Sales", "Assumed sales", "Placeholder sales"),
        (datetime(2024, 12, 19), "a", "=1+1", 2401, 1, 1, 0),
        (datetime(2024, 12, 20), "b", "Marguerite\ufffd", -2, 1, 0, 0),
        (datetime(2024, 12, 21), "c", "(unknown)", None, 1, 0, 1),
    ]
    sheet = load_workbook(file)["Report"]
    assert (sheet.freeze_panes, sheet["C2"].data_type) == ("A2", "s")
    assert (sheet["D2"].number_format, sheet["E2"].number_format) == ("#,##0.00", "#,##0")
    assert {
        ("Currency", "NZD"),
        ("Data as of", "20 Dec 2024, 23:59 NZDT"),
        ("Note", "Of the 3 sales in this report, 1 is assumed and 1 is on a placeholder."),
    } <= set(cells(file, "About"))
    assert "2024-12-19,a,'=1+1,2401.00,1,1,0" in file.with_suffix(".csv").read_text().splitlines()


def test_a_folder_holds_the_reports_of_one_flow_and_the_newest_sorts_last(embedded):
    declare_report(open_shop(embedded), "days", "SELECT * FROM dm_revenue", "flow: sales_mining")
    mined = write_reports(embedded.context(), flow="sales_mining").local
    folder = write_reports(embedded.context(), run_id="r").local
    assert sorted(folder.parent.iterdir()) == [mined, folder]
    assert mined.name.endswith("-sales_mining")
    files = ["index.html", "manifest.json", "takings.csv", "takings.html", "takings.xlsx"]
    assert sorted(file.name for file in folder.iterdir()) == files
    manifest = json.loads((folder / "manifest.json").read_text())
    assert datetime.fromisoformat(manifest.pop("written_at")).tzinfo
    assert manifest == {
        "flow": "olap_reports",
        "run_id": "r",
        "fresh_as_of": "2024-12-20T10:59:59.999999+00:00",
        "last_batch": embedded.query("SELECT MAX(batch_id) FROM meta_batch")[0][0],
        "reports": [
            {"name": "takings", "title": "Takings", "description": "By day.", "parameters": {}, "restated": ""}
        ],
        "parameters": {},
        "failed": [],
    }
    counted = ("Note", "Of the 3 sales in the warehouse, 1 is assumed and 1 is on a placeholder.")
    assert counted in cells(mined / "days.xlsx", "About")


def test_a_blocked_batch_leaves_the_figures_as_they_were_and_is_mentioned(embedded):
    check = {"expect": "column_values_to_not_be_null", "column": "quantity", "else": "block"}
    before = write_reports(open_shop(embedded, fact={"checks": [check]}).context()).local
    embedded.export("sales/2024-12-22", SALES_HEADER, "4,a,2024-12-22,1", "5,a,2024-12-22,")
    with pytest.raises(BlockedError):
        embedded.run()
    after = write_reports(embedded.context()).local
    assert cells(after / "takings.xlsx") == cells(before / "takings.xlsx")
    assert ["held back" in (folder / "takings.html").read_text() for folder in (before, after)] == [False, True]


def test_personal_values_are_in_no_file(embedded):
    open_shop(embedded, goods=PERSONAL)
    declare_report(embedded, "bare", "SELECT id, TRIM(name) FROM dw_goods")
    declare_report(embedded, "star", "SELECT *, TRIM(name) FROM dw_goods")
    declare_report(embedded, "bars", TAKINGS, "chart: {by: goods_name, values: revenue}")
    one = "parameters: {who: {type: text, default: SELECT MAX(id) FROM dw_goods}}"
    declare_report(embedded, "one", "SELECT id FROM dw_goods WHERE name = :who", one)
    folder = write_reports(embedded.context(), {"who": "Marguerite"}).local
    for file in folder.iterdir():
        assert "Marguerite" not in str(file)
        text = str([list(s.values) for s in load_workbook(file)]) if file.suffix == ".xlsx" else file.read_text()
        assert "Marguerite" not in text, file.name
    rows = csv_rows(folder / "takings.csv")
    assert [(row["goods_id"], row["goods_name"]) for row in rows] == [("a", MASK), ("b", MASK), ("c", "")]


@pytest.mark.parametrize(("quoted", "is_masked"), [("name", True), ("id", False)])
def test_an_explanation_is_masked_when_it_quotes_a_personal_column(embedded, quoted, is_masked):
    declare_shop(embedded, goods=PERSONAL)
    search = {"kind": "dear", "from": "dear", "score": "price", "subject": "{id}", "explanation": f"{{{quoted}}}"}
    select = "WITH dear AS (SELECT id, name, price FROM dw_goods) SELECT COUNT(*) AS goods FROM dear"
    declare_report(embedded, "odd", select, json.dumps({"analysis": {"anomalies": {"searches": [search]}}}))
    project = embedded.context().project
    found = Answer(project.reports["odd"], {}, ["explanation", "score"], [("text", 1)])
    assert masked(project, found).rows == [(MASK if is_masked else "text", 1)]


def test_an_answer_without_personal_columns_is_unchanged(embedded):
    run = open_shop(embedded).context()
    with run.reading() as warehouse:
        result = masked(run.project, answer(warehouse, run.project.reports["takings"], {}))
    assert result.rows[0] == (date(2024, 12, 19), "a", "=1+1", Decimal("2401.00"), 1, 1, 0)


def test_what_excel_cannot_hold_goes_on_further_sheets_or_into_text(embedded, monkeypatch):
    monkeypatch.setattr("meshmart.reports.workbook.SHEET_ROWS", 2)
    select = "SELECT sale_id + 9007199254740992 AS card_no FROM dw_sales ORDER BY sale_id"
    declare_report(open_shop(embedded), "cards", select)
    file = write_reports(embedded.context()).local / "cards.xlsx"
    assert cells(file) == [("Card no",), ("9007199254740993",), ("9007199254740994",)]
    assert cells(file, "Report 2") == [("Card no",), ("9007199254740995",)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("formats: {revenu: money}", "formats: the report has no column revenu. Did you mean revenue"),
        ("chart: {values: revenue}", "chart.by: missing"),
        ("drill_down: [goods_id]\nchart: {by: goods_id, values: revenue}", "follows the levels"),
        ("chart: {kind: line, by: goods_id, values: revenue, interval: [sales, sales]}", "belongs to a bar chart"),
    ],
)
def test_a_mistake_in_the_display_fields_names_its_file(embedded, fields, message):
    declare_shop(embedded)
    declare_report(embedded, "takings", TAKINGS, fields)
    with pytest.raises(DeclarationError, match=f"include/reports/takings.yaml: .*{message}"):
        embedded.context()


def test_importing_the_package_loads_no_library_for_writing():
    program = "import sys, meshmart.reports; print(sorted({'jinja2', 'openpyxl'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
