"""The HTML reports as a manager meets them, in Chromium."""

from dataclasses import replace
from decimal import Decimal

import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from meshmart.reports import Answer, write_reports
from meshmart.reports.answers import Extra
from meshmart.reports.edition import Edition
from meshmart.reports.pages import report_page
from meshmart.reports.provenance import Provenance
from tests.support.projects import Project
from tests.support.reports import CHART, bars, csv_rows
from tests.support.reports import table_rows as rows

ODD_NAMES = ["<b>x</b>", "</script><!--<script>", "=1+1"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    shop = Project(root, f"duckdb:///{root / 'warehouse.duckdb'}").as_metro()
    products = [
        f"P{i},{name},V1,Acme,{price}" for i, (name, price) in enumerate(zip(ODD_NAMES, (9, 80.25, 1000), strict=True))
    ]
    shop.export("products", "product_id,product_name,supplier_id,supplier_name,price", *products)
    shop.export("customers", "customer_id,customer_name", "C1,Ann")
    shop.export(
        "transactions",
        "transaction_id,product_id,customer_id,store_id,store_name,time_id,t_date,quantity",
        "1,P0,C1,S1,<i>Quay</i>,T1,2017-01-07,1",
        "2,P1,C1,S2,Hill,T1,2017-01-07,1",
        "3,P2,C1,S2,Hill,T1,2017-04-01,1",
        "4,P2,C1,S2,Hill,T1,2017-05-06,2",
        "5,P9,C1,S2,Hill,T1,2017-05-06,1",
    )
    shop.write(
        "include/sql/reports/no_yaml.sql", "SELECT year, SUM(revenue) AS sum FROM dm_monthly_sales GROUP BY year"
    )
    shop.run()
    return shop


@pytest.fixture(scope="module")
def folder(shop):
    return write_reports(shop.context(), {"month": "2"}).local


@pytest.fixture
def page(browser):
    """Offline. Any error, refusal by the page's policy, or request for more than the file itself fails the test."""
    with browser.new_context(offline=True) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        yield page
    assert problems == []


def show(page, shop, columns, given, fields=None, **more):
    project = shop.context().project
    report = project.reports["no_yaml"]
    report = replace(report, fields=report.fields.model_validate(fields or {}))
    edition = Edition(Answer(report, {}, columns, given, **more), Provenance(None, False, None), project.settings)
    shop.write("shown.html", report_page(edition))
    page.goto((shop.root / "shown.html").as_uri())


def test_every_report_opens_from_the_index_on_a_phone_with_currency_and_freshness(page, folder):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((folder / "index.html").as_uri())
    links = page.locator("h2 a").evaluate_all("links => links.map(link => link.href)")
    assert len(links) == 10
    for link in links:
        page.goto(link)
        facts = dict(zip(*(page.locator(tag).all_text_contents() for tag in ("dt", "dd")), strict=True))
        assert facts["Currency"] == "NZD"
        assert facts["Data as of"].endswith(("NZDT", "NZST"))
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("canvas").is_visible() != link.endswith(("no_yaml.html", "top_stores.html"))


def test_a_store_opens_into_quarters_and_a_quarter_into_months(page, folder):
    page.goto((folder / "store_drilldown.html").as_uri())
    assert rows(page) == [("<i>Quay</i> S1", "9.00"), ("Hill S2", "3,080.25")]
    assert rows(page, within="tfoot") == [("Total", "3,089.25")]
    assert bars(page) == [["Hill", 3080.25], ["<i>Quay</i>", 9]]

    bar = page.evaluate(f"{CHART}.getDatasetMeta(0).data[0].getCenterPoint()")
    page.locator("canvas").click(position=bar)
    expect(page.locator("#chart h2")).to_have_text("Revenue by quarter")
    assert rows(page) == [("2017 Q1", "80.25"), ("2017 Q2", "3,000.00")]

    page.get_by_role("link", name="2017 Q2").click()
    expect(page.locator("#chart h2")).to_have_text("Revenue by month")
    assert rows(page) == [("Apr", "1,000.00"), ("May", "2,000.00")]
    assert bars(page) == [["Apr", 1000], ["May", 2000]]

    page.go_back()
    expect(page.locator("#chart h2")).to_have_text("Revenue by quarter")
    page.get_by_role("link", name="All").click()
    expect(page.locator("#chart h2")).to_have_text("Revenue by store")


def test_a_drill_down_works_in_a_sandbox(page, folder):
    inline = "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
    policy = f"sandbox allow-scripts allow-downloads; default-src 'none'; {inline}"
    served = {"path": folder / "sales_rollup.html", "headers": {"Content-Security-Policy": policy}}
    page.route("**/*", lambda route: route.fulfill(content_type="text/html", **served))
    page.goto("http://reports.invalid/sales_rollup.html")
    page.get_by_role("link", name="Hill").click()
    page.get_by_role("link", name="Acme").click()
    expect(page.locator("#chart h2")).to_have_text("Revenue by product")
    assert bars(page) == [["=1+1", 3000], [ODD_NAMES[1], 80.25]]


@pytest.mark.parametrize("name", ["store_drilldown", "sales_rollup", "supplier_sales"])
def test_subtotals_do_not_count_a_sale_twice(page, folder, name):
    page.goto((folder / f"{name}.html").as_uri())
    sentence = "Of the 5 sales in this report, 5 are assumed and 1 is on a placeholder."
    assert page.inner_text("#certainty strong") == sentence


def test_a_subtotal_in_a_workbook_is_told_from_an_unknown_name(folder):
    sheet = load_workbook(folder / "sales_rollup.xlsx")["Report"]
    assert list(sheet.values)[-1] == (*["All"] * 6, 3089.25, 5, 5, 1, "total")
    assert sheet.cell(sheet.max_row, 7).font.bold
    assert [row[5] for row in sheet.values if row[4] == "P9"] == ["(unknown)"]


def test_the_details_in_the_drill_downs_csv_add_up_to_the_total_on_its_page(page, folder):
    page.goto((folder / "store_drilldown.html").as_uri())
    details = (row for row in csv_rows(folder / "store_drilldown.csv") if row["_row_type"] == "detail")
    assert rows(page, within="tfoot") == [("Total", f"{sum(Decimal(row['revenue']) for row in details):,}")]


def test_numbers_sort_as_numbers_with_empty_cells_last(page, folder):
    page.goto((folder / "weekend_products.html").as_uri())
    for expected in (["3,000.00", "80.25", "9.00"], ["9.00", "80.25", "3,000.00"]):
        page.get_by_role("button", name="Revenue").click()
        assert [revenue for _, revenue in rows(page)] == [*expected, "\N{EN DASH}"]


def test_names_stay_text_with_and_without_scripts(page, browser, folder):
    address = (folder / "half_year_sales.html").as_uri()
    expected = [(f"{name} P{i}",) for i, name in enumerate(ODD_NAMES)] + [("(unknown) P9",)]
    page.goto(address)
    assert rows(page, 1) == expected
    assert [label for label, _ in bars(page)] == [*reversed(ODD_NAMES), "(unknown)"]
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        (preview := context.new_page()).goto(address)
        assert rows(preview, 1) == expected


def test_a_report_shows_its_parameters_also_when_it_has_no_rows(page, folder):
    page.goto((folder / "top_stores.html").as_uri())
    assert page.locator("dd").all_text_contents()[:2] == ["2017", "Feb"]
    assert page.inner_text("#rows").endswith("There is nothing to show.")


def test_a_report_without_yaml_gets_a_table(page, folder):
    page.goto((folder / "no_yaml.html").as_uri())
    assert (page.title(), rows(page)) == ("No yaml", [("2017", "3,089.25")])


def test_a_long_report_is_cut_and_says_so_but_its_chart_has_every_row(page, shop):
    chart = {"chart": {"by": "side", "values": "amount"}, "adds_up": {"amount": True}}
    show(page, shop, ["side", "amount"], [("left", number) for number in range(6000)], chart)
    assert len(rows(page)) == 50
    assert "the first 5,000 of 6,000 rows" in page.inner_text("#rows")
    assert bars(page) == [["left", sum(range(6000))]]
    page.get_by_role("button", name="Show more").click()
    assert len(rows(page)) == 200
    page.get_by_role("searchbox").fill("4,321")
    assert rows(page) == [("left", "4,321")]


def test_a_long_drill_down_gives_up_its_finest_level_and_keeps_its_totals(page, shop):
    given = [("left", number, 1, Decimal("0.5")) for number in range(6000)]
    show(
        page,
        shop,
        ["side", "item_id", "sales", "mean"],
        given,
        {"drill_down": ["side", "item_id"], "adds_up": {"sales": True}},
    )
    assert rows(page, 3) == [("left", "6,000", "\N{EN DASH}")]
    assert "finer detail is in the CSV" in page.inner_text("#rows")


def test_an_interval_notes_and_further_tables_are_shown(page, shop):
    fields = {"formats": {"guess": "money"}, "chart": {"by": "who", "values": "guess", "interval": ["low", "high"]}}
    extra = Extra("Backtest", ["method", "error"], [("<b>mean</b>", 0.1 + 0.2)])
    given = [("Acme", 1234.567, 900, 9000)]
    show(page, shop, ["who", "guess", "low", "high"], given, fields, notes=("a <b> note",), extras=(extra,))
    assert rows(page) == [("Acme", "1,234.57")]
    assert page.inner_text("#notes") == "a <b> note"
    assert rows(page, within=".extra tbody") == [("<b>mean</b>", "0.3")]
    opacity_beyond_the_bar = f"""() => {{
        const chart = {CHART}, y = chart.getDatasetMeta(0).data[0].y;
        return chart.ctx.getImageData(chart.scales.x.getPixelForValue(8765), y, 1, 1).data[3];
    }}"""
    assert page.evaluate(opacity_beyond_the_bar) > 0
