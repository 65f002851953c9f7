"""The pages in a real Airflow, used through Chromium. The tests share one Airflow and follow one story, in order."""

import csv
import io
import json
import os
import re
from dataclasses import dataclass
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect

from meshmart.engines import engine_for
from meshmart.local.home import AirflowHome
from meshmart.local.scaffold import create_project
from meshmart.local.server import serving
from tests.support.airflow_api import DAILY, QUICK, Airflow, wait_for
from tests.support.projects import Project
from tests.support.shops import GOODS_HEADER, REVENUE, SALES, SALES_HEADER, declare_shop

CHECK = "column_values_to_be_between(quantity, max_value=100)"
WIDE, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
PASSWORDS = {"admin": "admin-password", "analyst": "analyst-password", "outsider": "outsider-password"}
AUTH_MANAGER = """
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

class ByDag(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **rest):
        allowed = {"analyst": ["olap_reports"], "outsider": ["payroll"]}.get(user.username)
        if allowed and details and details.id not in allowed:
            return False
        return super().is_authorized_dag(user=user, details=details, **rest)
"""
DYING_DAG = """
import os, signal
from airflow.sdk import DAG
from meshmart.airflow.operators import ZipperLoadOperator
from meshmart.airflow.wiring import project_of

with DAG("dying", is_paused_upon_creation=False):
    ZipperLoadOperator(
        task_id="ods_goods",
        table="ods_goods",
        project_root=project_of(__file__).root,
        pre_execute=lambda context: os.kill(os.getpid(), signal.SIGKILL),
    )
"""
DATED_DAG = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronDataIntervalTimetable
from meshmart.airflow.forms import load_form
from meshmart.airflow.wiring import project_of

project = project_of(__file__)
daily = CronDataIntervalTimetable("0 0 * * *", timezone=project.settings.timezone)
with DAG("dated", schedule=daily, params=load_form(project), is_paused_upon_creation=True):
    EmptyOperator(task_id="nothing")
"""
REPORT = """
SELECT goods_id, sale_date, SUM(total) AS revenue FROM dw_sales GROUP BY goods_id, sale_date
UNION ALL SELECT goods_id, NULL, SUM(total) FROM dw_sales GROUP BY goods_id
ORDER BY goods_id, sale_date
"""


@dataclass(frozen=True)
class HomeWithUsers(AirflowHome):
    """An analyst may see only olap_reports, and an outsider none of the project's DAGs."""

    def environment(self, inherited):
        return (
            super().environment(inherited)
            | QUICK
            | {
                "AIRFLOW__CORE__AUTH_MANAGER": "by_dag.ByDag",
                "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,analyst:viewer,outsider:viewer",
            }
        )


def export_sales(shop, *more):
    shop.export("sales", SALES_HEADER + ",buyer", "1,tea,2024-05-01,2,Ana Ngata", *more)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Loaded once from the command line. Since then the source has had a sale that breaks a blocking check."""
    root = tmp_path_factory.mktemp("project")
    create_project(root)
    shop = Project(root, f"duckdb:///{root}/.meshmart/warehouse.duckdb")
    check = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 100, "else": "block"}
    declare_shop(
        shop, sales={"columns": SALES | {"buyer": {"type": "text", "personal": True}}}, fact={"checks": [check]}
    )
    shop.edit("include/tables/dm_revenue.yaml", "kind: mart", "kind: mart\nserve: true")
    shop.write("include/sql/reports/goods_by_day.sql", REPORT)
    shop.write(
        "include/reports/goods_by_day.yaml",
        "title: Goods by day\nformats: {revenue: money}\ndrill_down: [goods_id, sale_date]\nchart: {values: revenue}\n",
    )
    for file in (root / "dags").glob("*.py"):
        if file.stem not in ("warehouse_daily", "olap_reports"):
            file.unlink()
    shop.write("dags/dying.py", DYING_DAG)
    shop.write("dags/dated.py", DATED_DAG)
    shop.settings(timezone="Europe/Dublin")
    # Without a schedule, the only runs are those that the tests start.
    daily = (root / "dags/warehouse_daily.py").read_text()
    shop.write("dags/warehouse_daily.py", re.sub(r"schedule=.*,\n", "schedule=None,\n", daily, count=1))
    shop.export("goods", GOODS_HEADER, "tea,Tea,3.00", "<b>x</b>,Odd,5.00")
    export_sales(shop)
    shop.run()
    export_sales(shop, "2,<b>x</b>,2024-05-02,4000,Private Buyer", "3,=1+1,2024-05-02,lots,Private Buyer")
    return shop


@pytest.fixture(scope="module")
def airflow(shop):
    home = HomeWithUsers(shop.root)
    shop.write(".meshmart/airflow/passwords.json", json.dumps(PASSWORDS))
    shop.write(".meshmart/airflow/config/by_dag.py", AUTH_MANAGER)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("MESHMART", "AIRFLOW"))]:
            patch.delenv(name)
        patch.setenv("MESHMART_SOURCE", shop.source)
        with serving(home, port=0, paused=False) as server:
            airflow = Airflow(shop.root, None, server.url, "admin", server.password)
            wanted = {"warehouse_daily", "olap_reports", "dying", "dated"}
            wait_for("the DAGs", lambda: wanted <= {dag["dag_id"] for dag in airflow.call("GET", "/dags")["dags"]})
            yield airflow


@pytest.fixture(scope="module")
def page(airflow, browser):
    with browser.new_page(base_url=airflow.url, viewport=WIDE, color_scheme="light", timezone_id="UTC") as page:
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto("/")
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(PASSWORDS["admin"])
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("link", name="Warehouse", exact=True)).to_be_visible()
        yield page
        expect.set_options(timeout=None)


@pytest.fixture(scope="module")
def blocked_run(airflow, page):
    page.goto(DAILY)
    page.get_by_test_id("trigger-dag-button").click()
    page.get_by_role("dialog").get_by_test_id("trigger-dag-submit").click()
    ((run_id, run),) = airflow.finished(1).items()
    assert run["state"] == "failed"
    return run_id


def client(airflow, user=None):
    headers = {}
    if user:
        login = {"username": user, "password": PASSWORDS[user]}
        token = httpx.post(f"{airflow.url}/auth/token", json=login, timeout=60, trust_env=False).json()["access_token"]
        headers["Authorization"] = f"Bearer {token}"
    return httpx.Client(base_url=f"{airflow.url}/meshmart", headers=headers, timeout=30, trust_env=False)


def table_pages(run_id):
    run = f"/run?dag_id=warehouse_daily&run_id={quote(run_id)}"
    return [
        "/",
        run,
        "/quarantine",
        "/quarantine?table=ods_sales",
        "/quarantine/ods_sales.csv",
        "/lineage",
        "/catalogue",
    ]


def report_pages(shop):
    (edition,) = (folder.name for folder in (shop.root / ".meshmart/reports").iterdir())
    files = [f"/files/{edition}/goods_by_day.{suffix}" for suffix in ("html", "csv", "xlsx")]
    return ["/reports", f"/reports/{edition}/goods_by_day", *files]


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"to_date": "06/31/2025"}, "must be a date that exists"),
        ({"from_date": "2025-06-02", "to_date": "2025-06-01"}, "From, 2025-06-02, is after To, 2025-06-01."),
    ],
)
def test_the_trigger_form_names_the_zone_and_refuses_dates_that_it_cannot_honour(airflow, page, typed, reason):
    page.goto("/dags/dated")
    page.get_by_test_id("trigger-dag-button").click()
    form = page.get_by_role("dialog")
    expect(form).to_contain_text("in the shop's time zone, Europe/Dublin")
    for name, value in typed.items():
        form.locator(f"#element_{name}").fill(value)
    form.get_by_text("Unpause dated on trigger").click()
    form.get_by_test_id("trigger-dag-submit").click()

    expect(form).to_contain_text(reason)
    assert airflow.runs("/dags/dated") == {}


def test_the_api_refuses_a_field_that_the_form_lacks_and_says_nothing_without_a_login(airflow):
    url, body = f"{airflow.url}/api/v2/dags/dated/dagRuns", {"logical_date": None, "conf": {"from": "2025-06-01"}}

    with client(airflow, "admin") as admin, client(airflow) as nobody:
        refused, unknown = admin.post(url, json=body), nobody.post(url, json=body)

    assert (refused.status_code, unknown.status_code) == (400, 401)
    assert "dated has no field from" in refused.text and "from_date" in refused.text
    assert airflow.runs("/dags/dated") == {}


def test_a_backfill_from_a_browser_in_utc_has_the_day_chosen_and_loses_no_parameter(airflow, page):
    page.goto("/dags/dated")
    page.get_by_test_id("trigger-dag-button").click()
    form = page.get_by_role("dialog").first
    form.get_by_text("Run this Dag for a range of dates").click()
    for _ in ("From", "To"):
        form.get_by_text("Select date and time").first.click()
        page.get_by_placeholder("YYYY/MM/DD").fill("2025/07/05")
        form.get_by_text("Date Range").click()
        expect(page.get_by_placeholder("YYYY/MM/DD")).to_have_count(0)
    form.get_by_text("Unpause dated on trigger").click()
    form.locator("#element_as_of").fill("2025-07-05")
    form.get_by_role("button", name="Run Backfill").click()
    expect(form).to_contain_text("Without it, Airflow leaves out whatever is under Run Parameters.")
    assert airflow.runs("/dags/dated") == {}

    form.get_by_text("Override parameters on existing runs", exact=True).click()
    form.get_by_role("button", name="Run Backfill").click()

    (run,) = wait_for("the backfill's run", lambda: airflow.runs("/dags/dated"), seconds=60).values()
    assert (run["data_interval_start"], run["conf"]["as_of"]) == ("2025-07-04T23:00:00Z", "2025-07-05")


def test_a_blocked_batch_leaves_the_tables_and_the_reports_as_they_were(shop, airflow, blocked_run):
    assert airflow.tasks(blocked_run)["dw_sales"]["state"] == "failed"
    assert shop.count("dw_sales") == 1
    assert shop.lines(REVENUE) == ["2024-05-01,6.00"]
    assert airflow.runs("/dags/olap_reports") == {}


def test_the_overview_says_what_is_blocked_and_follows_airflows_theme(page, blocked_run):
    page.get_by_role("link", name="Warehouse", exact=True).click()
    pages = page.frame_locator("iframe")

    expect(pages.locator("h1")).to_contain_text("dw_sales is blocked")
    expect(pages.locator("body")).to_have_css("background-color", "rgb(246, 248, 250)")
    page.emulate_media(color_scheme="dark")
    expect(pages.locator("body")).to_have_css("background-color", "rgb(12, 19, 34)")
    page.emulate_media(color_scheme="light")


def test_the_quality_tab_can_be_read_on_a_phone_in_the_dark(page, blocked_run):
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    try:
        page.goto(f"{DAILY}/runs/{quote(blocked_run)}/plugin/quality")
        report = page.frame_locator("iframe")
        expect(report.locator("h1")).to_contain_text("dw_sales is blocked")
        expect(report.locator("body")).to_have_css("background-color", "rgb(12, 19, 34)")
        assert page.locator("iframe").bounding_box() == {"x": 0, "y": 0, **PHONE}
        assert report.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
        report.get_by_role("link", name="Back to the run").click()
        expect(page.locator("iframe")).to_have_count(0)
    finally:
        page.set_viewport_size(WIDE)
        page.emulate_media(color_scheme="light")


def test_quarantined_rows_are_shown_and_downloaded_masked_and_as_text(page, blocked_run):
    page.goto("/plugin/warehouse")
    pages = page.frame_locator("iframe")
    pages.get_by_role("link", name="Quarantine", exact=True).click()
    pages.get_by_role("link", name="ods_sales").click()

    expect(pages.locator(".rows")).to_contain_text("=1+1")
    with page.expect_download() as download:
        pages.get_by_role("link", name="Download CSV").click()
    (row,) = csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig")))
    assert (row["goods_id"], row["quantity"], row["buyer"]) == ("'=1+1", "lots", "•••")


def test_a_failed_task_leads_to_its_report_and_clearing_the_task_it_names_publishes(shop, airflow, page, blocked_run):
    page.goto(f"{DAILY}/runs/{quote(blocked_run)}/tasks/dw_sales/details")
    page.get_by_role("link", name="Quality report").click()
    report = page.frame_locator("iframe")

    expect(report.locator(".problem")).to_contain_text(f"the check {CHECK} failed on 1 row")
    expect(report.locator(".chips")).to_have_text(["dm_revenue", "goods_by_day"])
    expect(report.locator("#dw_sales .rows")).to_contain_text("4000")
    expect(report.locator("#dw_sales .rows").get_by_text("<b>x</b>")).to_be_visible()
    assert sorted(report.locator(".remedy a").all_inner_texts()) == ["ods_goods", "ods_sales"]

    export_sales(shop, "2,<b>x</b>,2024-05-02,4,Private Buyer", "3,=1+1,2024-05-02,lots,Private Buyer")
    report.locator(".remedy").get_by_role("link", name="ods_sales").click()
    expect(page).to_have_url(re.compile("/tasks/ods_sales$"))
    # The address changes before the page does, and the run's page has a button of the same name.
    expect(page.get_by_role("heading", name="ods_sales", exact=True)).to_be_visible()
    page.get_by_role("button", name="Press shift+c to clear").click()
    expect(page.get_by_role("dialog")).to_contain_text("dm_revenue")
    page.get_by_role("dialog").get_by_role("button", name="Confirm").click()
    wait_for("the run to succeed", lambda: airflow.runs()[blocked_run]["state"] == "success", seconds=300)

    assert shop.lines(REVENUE) == ["2024-05-01,6.00", "2024-05-02,20.00"]
    page.goto(f"{DAILY}/runs/{quote(blocked_run)}")
    page.get_by_role("link", name="Quality", exact=True).click()
    expect(report.locator("h1")).to_contain_text("Published")
    expect(report.locator("#dw_sales > summary .pill")).to_have_text("published")


def test_an_olap_report_draws_and_drills_down_without_reach_to_the_login(airflow, page):
    airflow.finished(1, "/dags/olap_reports")
    page.goto("/plugin/warehouse")
    pages = page.frame_locator("iframe")
    pages.get_by_role("link", name="Reports").click()
    pages.get_by_role("link", name="Goods by day").click()
    report = pages.frame_locator("iframe")

    expect(report.locator("canvas")).to_be_visible()
    report.locator("tbody").get_by_role("link", name="<b>x</b>").click()
    expect(report.locator("tbody")).to_contain_text("2024-05-02")
    expect(report.locator("tbody")).to_contain_text("20.00")
    assert report.locator("body").evaluate("() => window.origin") == "null"
    with page.expect_download() as download:
        pages.get_by_role("link", name="XLSX").click()
    assert download.value.suggested_filename == "goods_by_day.xlsx"

    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.documentElement.classList.add('dark')")
    expect(report.locator("#rows")).to_have_css("background-color", "rgb(20, 29, 48)")
    assert report.locator("html").evaluate("() => innerWidth") >= 300
    page.set_viewport_size({"width": 1440, "height": 900})


def test_every_page_answers_while_the_warehouse_is_locked(shop, airflow, blocked_run):
    with client(airflow, "admin") as admin, engine_for(shop.warehouse).writing():
        for path in table_pages(blocked_run) + report_pages(shop):
            response = admin.get(path)

            assert response.status_code == 200, path
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert "Private" not in response.text


def test_without_a_login_every_route_is_refused(shop, airflow, blocked_run):
    paths = [*table_pages(blocked_run), *report_pages(shop), "/docs", "/redoc", "/openapi.json", "/static/pages.css"]

    with client(airflow) as nobody:
        assert {path: nobody.get(path).status_code for path in paths} == dict.fromkeys(paths, 401)


def test_a_page_is_only_for_those_who_may_see_its_dag(shop, airflow, blocked_run):
    tables, reports = table_pages(blocked_run), report_pages(shop)

    with client(airflow, "outsider") as outsider, client(airflow, "analyst") as analyst:
        assert {outsider.get(path).status_code for path in tables + reports} == {403}
        assert {analyst.get(path).status_code for path in tables} == {403}
        assert {analyst.get(path).status_code for path in reports} == {200}
        same_id = outsider.get("/run", params={"dag_id": "payroll", "run_id": blocked_run})
    assert "no quality report" in same_id.text
    assert "4000" not in same_id.text


def test_a_served_table_answers_during_a_load_and_only_those_who_may_see_its_dag(shop, airflow):
    with engine_for(shop.warehouse).writing():
        answers = {}
        for user in ("admin", "analyst", None):
            with client(airflow, user) as session:
                answers[user] = session.get("/api/tables/dm_revenue")

    assert [answer.status_code for answer in answers.values()] == [200, 403, 401]
    assert answers["admin"].json()["rows"][0]["revenue"] == "6.00"


def test_only_the_files_of_a_report_are_served(shop, airflow):
    folder = report_pages(shop)[-1].rpartition("/")[0]
    paths = [f"{folder}/manifest.json", "/files/%2E%2E/warehouse.duckdb", f"{folder}/..%2F..%2Fwarehouse.duckdb"]

    with client(airflow, "admin") as admin:
        assert [admin.get(path).status_code for path in paths] == [404] * 3


def test_a_killed_task_links_to_a_page_that_says_so(airflow, page):
    run_id = airflow.trigger("/dags/dying")
    airflow.finished(1, "/dags/dying")
    page.goto(f"/dags/dying/runs/{quote(run_id)}/tasks/ods_goods/details")
    page.get_by_role("link", name="Quality report").click()

    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("ods_goods failed before it could report")


def test_airflow_loads_the_plugin_once_and_without_errors(airflow):
    names = [plugin["name"] for plugin in airflow.call("GET", "/plugins")["plugins"]]

    assert names.count("meshmart") == 1
    assert airflow.call("GET", "/plugins/importErrors")["import_errors"] == []


def test_an_expired_login_gives_the_login_page_and_then_the_page_that_was_asked_for(page):
    page.goto("/meshmart/")
    page.context.clear_cookies()

    page.get_by_role("link", name="Lineage").click()
    page.locator("input[name=username]").fill("admin")
    page.locator("input[name=password]").fill(PASSWORDS["admin"])
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".graph")).to_be_visible()

    page.goto("/plugin/warehouse")
    link = page.frame_locator("iframe").get_by_role("link", name="Lineage")
    expect(link).to_be_visible()
    page.context.clear_cookies()
    link.click()
    wait_for("the login page", lambda: any(one.locator("input[name=password]").count() for one in page.frames), 60)
