"""The pages in Chromium, under their own policy and without Airflow."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from meshmart.core.errors import BlockedError
from meshmart.pages.rendering import PAGE_POLICY
from tests.support.pages import site
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_shop

HOME = "http://pages.invalid/meshmart"
RUN = "/run?dag_id=&run_id=night"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """With quarantined rows, a warning, a sale on the placeholder, an audit that blocks and a report with a typo."""
    root = tmp_path_factory.mktemp("shop")
    shop = Project(root, f"duckdb:///{root}/warehouse.duckdb")
    unique = {"expect": "column_values_to_be_unique", "column": "name", "else": "warn"}
    price = {"type": "decimal(8,2)", "description": "With <b>tax</b>."}
    declare_shop(shop, goods={"checks": [unique], "columns": GOODS | {"price": price}})
    audit = "audits: [{name: a day is below 1000, wrong_rows: SELECT * FROM dm_revenue WHERE revenue > 1000}]\nkey:"
    shop.edit("include/tables/dm_revenue.yaml", "key:", audit)
    shop.export("goods", GOODS_HEADER, "a,Tomatoes,1.79", "b,Tomatoes,19.40")
    good = [f"{n},a,2024-03-01,1" for n in range(200, 1400)]
    bad = ["9,a,2024-03-01,lots", "10,b,2024-03-01,some", "100,b,2024-03-01,LOTS"]
    shop.export("sales", SALES_HEADER, *good, *bad, "1,z,2024-03-02,1")
    shop.write("include/sql/reports/by_day.sql", "SELECT sale_date, revenue FROM dm_revenue")
    shop.write("include/sql/reports/units.sql", "SELECT SUM(quantity) AS units FROM dw_sales")
    shop.write("include/reports/units.yaml", "titel: Units")
    with pytest.raises(BlockedError):
        shop.run(run_id="night", confined=True)
    return shop


@pytest.fixture(scope="module")
def page(browser, shop):
    def answer(route):
        url = urlsplit(route.request.url)
        asked = dict(parse_qsl(url.query, keep_blank_values=True))
        if "descending" in asked:
            asked["is_descending"] = asked.pop("descending") == "True"
        html = getattr(site(shop), url.path.rpartition("/")[2] or "overview")(**asked)
        route.fulfill(body=html, content_type="text/html", headers={"Content-Security-Policy": PAGE_POLICY})

    # What Airflow's navigation leaves of 390 px.
    with browser.new_page(viewport={"width": 318, "height": 800}, color_scheme="dark") as page:
        page.route("**/*", answer)
        yield page


@pytest.mark.parametrize("path", ["/", RUN, "/quarantine", "/lineage", "/catalogue", "/reports"])
def test_a_page_fits_a_phone_in_the_dark(page, path):
    page.goto(HOME + path)
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")

    expect(page.locator("body")).to_have_css("background-color", "rgb(12, 19, 34)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_quality_report_shows_the_rows_of_an_audit_a_warning_and_the_placeholder(page):
    page.goto(HOME + RUN)

    expect(page.locator("#dm_revenue .rows td")).to_have_text(["2024-03-01", "2148.00"])
    expect(page.locator("#ods_goods .rows tbody tr")).to_have_text(["aTomatoes1.79", "bTomatoes19.40"])
    expect(page.locator("#dw_sales .rows").get_by_text("z", exact=True)).to_be_visible()


def test_the_overviews_tables_are_sorted_by_their_numbers_and_searched(page):
    page.goto(HOME + "/")
    names = page.locator(".tables tbody tr:visible td:first-child")

    for _ in ("ascending", "descending"):
        page.locator(".tables").get_by_role("button", name="Rows").click()
    assert names.all_inner_texts()[:4] == ["ods_sales", "dw_sales", "dw_goods", "ods_goods"]
    page.get_by_label("Search tables").fill("Blocked DM")
    expect(names).to_have_text(["dm_revenue"])


def test_quarantined_rows_are_searched_and_sorted_together(page):
    page.goto(HOME + "/quarantine")
    ids = page.locator(".rows tbody td:nth-child(3)")

    page.get_by_role("searchbox").fill("lots")
    page.keyboard.press("Enter")
    expect(ids).to_have_count(2)
    page.get_by_role("link", name="sale_id").click()
    expect(page.locator("[aria-sort=ascending]")).to_be_visible()
    expect(ids).to_have_text(["9", "100"])
    page.get_by_role("link", name="sale_id").click()
    expect(ids).to_have_text(["100", "9"])


def test_the_catalogue_is_searched_and_leads_from_column_to_column(page, shop):
    page.goto(HOME + "/catalogue")
    search, shown = page.get_by_role("searchbox"), page.locator(".entry tbody tr:visible td:first-child")

    search.fill("<b>TAX sales")
    expect(shown).to_have_text(["price decimal(8,2)"])
    expect(page.get_by_role("status")).to_have_text("1 of 5 tables")
    expect(page.locator("[id='dw_sales.price']")).to_contain_text("source main: goods.price")
    page.locator("[id='dw_sales.price']").get_by_role("link", name="dw_goods.price").click()
    expect(page.locator("[id='dw_goods.price']")).to_be_in_viewport()

    search.fill("below 1000")
    expect(page.locator(".entry:visible dd")).to_contain_text(["GROUP BY sale_date", "revenue > 1000", "By day"])
    assert "by_day" not in site(shop, dags=("warehouse_daily",)).catalogue()
