"""Editions for other periods, their list, and reports that fail."""

import json
import re
import shutil
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from meshmart.core.errors import MeshmartError
from meshmart.operations.housekeeping.pruning import prune_reports
from meshmart.pages.rendering import PAGE_POLICY, REPORT_POLICY
from meshmart.reports import ReportsFailedError, write_reports
from tests.support.pages import site, text
from tests.support.reports import CHART, LINES, bars, csv_rows, declare_report, lines_shop, table_rows

MONTH = "SELECT store, SUM(revenue) AS revenue FROM dm_days WHERE MONTH(day) = :month GROUP BY store ORDER BY store"
FIELDS = """
parameters: {month: {default: SELECT MAX(MONTH(day)) FROM dm_days, maximum: 12}}
chart: {by: store, values: revenue}"""


@pytest.fixture
def shop(tmp_path):
    declare_report(shop := lines_shop(tmp_path), "stores", MONTH, FIELDS)
    return shop


def copy_as(folder, name):
    return shutil.copytree(folder, folder.with_name(name))


@contextmanager
def served(browser, shop, **options):
    """The pages with their policies, in a frame as Airflow has it: beside a bar of 64 px, with the theme as a class."""
    pages = site(shop)

    def respond(route):
        url = urlsplit(route.request.url)
        body, policy = (
            '<body style="margin:0 0 0 64px"><iframe src="/meshmart/reports" style="border:0;width:100%;height:99vh">',
            "",
        )
        match unquote(url.path).split("/")[2:]:
            case ["reports"]:
                body, policy = pages.reports(unquote(url.query.removeprefix("before=")) or None), PAGE_POLICY
            case ["reports", edition, name]:
                body, policy = pages.report(edition, name), PAGE_POLICY
            case ["files", edition, name]:
                body, policy = pages.report_file(edition, *name.split(".")).read_text(), REPORT_POLICY
        route.fulfill(body=body, content_type="text/html; charset=utf-8", headers={"Content-Security-Policy": policy})

    with browser.new_page(**options) as page:
        page.route("**/*", respond)
        page.goto("http://airflow.invalid/")
        yield page, page.frame_locator("iframe")


def test_another_period_is_kept_beside_the_default_and_named_for_its_parameters(shop, browser):
    default, other = write_reports(shop.context()), write_reports(shop.context(), {"month": "02"})
    assert (default.name.endswith("Z-olap_reports"), other.name.endswith("Z-olap_reports_month-2")) == (True, True)
    with served(browser, shop) as (_, pages):
        expect(pages.locator(".latest a")).to_have_attribute("href", f"/meshmart/reports/{default.name}/stores")
        expect(pages.locator(".latest a")).to_contain_text("month 11")
        expect(pages.locator("#editions td:nth-child(2)")).to_have_text(["month 2", "default month 11"])
        pages.locator("#editions tbody a").first.click()
        expect(pages.locator(".contents")).to_contain_text("For month 2.")
        expect(pages.frame_locator("iframe").locator("dd").first).to_have_text("Feb")
        expect(pages.get_by_role("link", name="CSV")).to_have_attribute("download", "stores_month-2.csv")
    assert site(shop).download_name(other.name, "stores", "xlsx") == "stores_month-2.xlsx"


def test_every_edition_can_be_reached_and_the_default_stays_on_top(shop, browser):
    default, other = write_reports(shop.context()).local, write_reports(shop.context(), {"month": "2"}).local
    later = [copy_as(other, f"2999-01-01T00{n:04}.000000Z-olap_reports_month-2").name for n in range(61)]
    with served(browser, shop) as (_, pages):
        expect(pages.locator(".latest a")).to_have_attribute("href", re.compile(default.name))
        links = pages.locator("#editions tbody a")
        found = links.evaluate_all("links => links.map(link => link.pathname.split('/')[3])")
        pages.get_by_role("link", name="Older").click()
        expect(pages.locator("h2")).to_have_text("Older editions")
        found += links.evaluate_all("links => links.map(link => link.pathname.split('/')[3])")
        assert found == [*reversed(later), other.name, default.name]
        expect(pages.get_by_role("link", name="Older")).to_have_count(0)
        links.last.click()
        expect(pages.frame_locator("iframe").locator("dd").first).to_have_text("Nov")


@pytest.mark.parametrize("system", ["light", "dark"])
def test_a_framed_report_fills_a_phone_and_follows_airflows_theme_and_not_the_systems(shop, browser, system):
    write_reports(shop.context())
    with served(browser, shop, viewport={"width": 390, "height": 800}, color_scheme=system) as (page, pages):
        assert pages.locator("html").evaluate("html => html.scrollWidth") == 326
        pages.locator(".latest a").click()
        report = pages.frame_locator("iframe")
        expect(report.locator("canvas")).to_be_visible()
        assert report.locator("html").evaluate("html => [innerWidth, html.scrollWidth]") == [326, 326]
        assert report.locator("html").evaluate("() => innerHeight") > 550
        for is_dark, card, ticks in [(False, "255, 255, 255", "91, 107, 122"), (True, "20, 29, 48", "151, 165, 188")]:
            page.evaluate("dark => document.documentElement.classList.toggle('dark', dark)", is_dark)
            expect(report.locator("#rows")).to_have_css("background-color", f"rgb({card})")
            assert report.locator("html").evaluate(f"() => {CHART}.scales.y.options.ticks.color") == f"rgb({ticks})"


def test_search_sorting_and_the_time_axis(shop, browser):
    select = """SELECT MONTHNAME(day) AS month_name, MONTH(day) AS month, aisle, store, SUM(amount) * 10 AS revenue
                FROM ods_lines GROUP BY 1, 2, 3, 4 ORDER BY revenue"""
    declare_report(shop, "stores", select, "chart: {kind: line, by: month, values: revenue}")
    with browser.new_page() as page:
        page.goto((write_reports(shop.context()).local / "stores.html").as_uri())
        months = [sum(line.amount * 10 for line in LINES if line.day.month == n) or None for n in range(1, 12)]
        assert [height for _, height in bars(page)] == months
        page.get_by_role("button", name="Month name").click()
        assert list(dict.fromkeys(table_rows(page, 1))) == [("January",), ("February",), ("May",), ("November",)]
        shown = table_rows(page, 5)[0][4]
        for typed, column, found in [
            ("CREME", 2, {"Crème"}),
            (f" {shown.replace(',', '')}", 4, {shown}),
            ("z", 0, set()),
        ]:
            page.get_by_role("searchbox").fill(typed)
            assert {row[column] for row in table_rows(page, 5)} == found
        expect(page.get_by_text("No row here has")).to_be_visible()


def test_housekeeping_keeps_the_latest_default_edition_and_prunes_other_periods(shop):
    default, other = write_reports(shop.context()).local, write_reports(shop.context(), {"month": "2"}).local
    kept = [default.rename(default.with_name("2001-01-01T000000.000000Z-olap_reports"))]
    kept.append(copy_as(other, "2001-01-02T000000.000000Z-olap_reports_for-the-auditor"))
    other.rename(other.with_name("2001-01-03T000000.000000Z-olap_reports_month-2"))
    list(prune_reports(shop.context()))
    assert sorted(default.parent.iterdir()) == kept


def test_a_wrong_parameter_writes_nothing(shop):
    for given, message in [({"month": "13"}, "from any to 12, not 13"), ({"mont": "1"}, "Did you mean month")]:
        with pytest.raises(MeshmartError, match=message):
            write_reports(shop.context(), given)
    assert not (shop.root / ".meshmart/reports").exists()


def test_a_report_that_fails_is_named_and_the_others_are_written(project):
    shop = lines_shop(project.root, project.warehouse)
    declare_report(shop, "a_good", MONTH, FIELDS)
    declare_report(shop, "b_column", "SELECT revenu FROM dm_days")
    declare_report(shop, "c_running", "SELECT (SELECT revenue FROM dm_days) AS revenue")
    declare_report(shop, "d_chart", "SELECT store, day FROM dm_days", "chart: {by: day, values: store}")
    declare_report(shop, "e_good", MONTH, FIELDS)

    with pytest.raises(ReportsFailedError) as raised:
        write_reports(shop.context())

    folder, message = raised.value.folder.local, str(raised.value)
    assert re.findall(r"The report (\w+) failed", message) == ["b_column", "c_running", "d_chart"]
    assert "b_column.sql" in message and "d_chart.yaml: chart: store is not an amount" in message
    assert {file.stem for file in folder.iterdir()} == {"a_good", "e_good", "index", "manifest"}
    assert len(csv_rows(folder / "e_good.csv")) == len({line.store for line in LINES if line.day.month == 11})
    failed = json.loads((folder / "manifest.json").read_text())["failed"]
    assert [one["name"] for one in failed] == ["b_column", "c_running", "d_chart"]
    assert "B column failed." in (folder / "index.html").read_text()
    assert "C running failed" in text(site(shop).reports())


@pytest.mark.system
def test_the_command_takes_parameters_and_names_a_failed_report(shop):
    declare_report(shop, "wrong", "SELECT revenu FROM dm_days")
    assert "wrong.sql" in (checked := shop.command("check")).stdout + checked.stderr
    ended = shop.command("run", "olap_reports", "--param", "month=5")
    assert (ended.returncode, "The report wrong failed" in ended.stderr) == (1, True)
    assert len(list(shop.root.glob(".meshmart/reports/*_month-5/stores.csv"))) == 1
