"""The demo project's flows under a real scheduler and API server.

Airflow takes long to start, so the tests share one. The fixture `story` is what the first of them examine.
"""

import csv
import json
import re
import socket
import subprocess
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import psutil
import pytest
import sqlalchemy as sa
import yaml

from meshmart.connections.locations import Connections
from meshmart.core.business_time import Window
from meshmart.generator import Shop
from meshmart.generator.tills import Tills
from meshmart.local.demo import create_demo_project, log_days
from meshmart.project.graph import Project
from meshmart.runtime.run import Run
from meshmart.runtime.runner import run_all
from tests.support.airflow_api import DAILY, MESHMART, meshmart_up, wait_for
from tests.support.pages import text
from tests.support.ports import free_port
from tests.support.projects import assert_metro_answers, published_rows, query
from tests.support.smtp_server import smtp_server

REPORTS, MINING, LIVE = "/dags/olap_reports", "/dags/sales_mining", "/dags/sales_live"
EVENTS, INVENTORY, STORES = "/dags/events_daily", "/dags/inventory_sync", "/dags/store_status"
HOUSEKEEPING, STOCK = "/dags/housekeeping", "/meshmart/api/tables/ods_stock"
TEAM, MANAGERS, BUYERS = "data-team@example.com", "managers@example.com", "buyers@example.com"
BUDGET = 2_000
NO_LOGIN = dict.fromkeys(("schema", "login", "password", "port"))
YEAR = {"from_date": "2017-01-01", "to_date": "2017-12-31"}
SHOP = Shop(sales=2_000, first_day=date(2017, 1, 1), last_day=date(2017, 12, 31), faulty_share=0)
Sale = namedtuple("Sale", "id day store amount")


def export_shop(folder):
    """The generated year, with two products of one name for the anomalies report to find."""
    SHOP.write(folder)
    with (folder / "products.csv").open("a") as products:
        products.write("P-1,Twin pack,SP-0,Twin Co,1.79\nP-2,Twin pack,SP-0,Twin Co,19.40\n")


def sales_in(exports):
    """From the files alone."""
    prices = {product["product_id"]: Decimal(product["price"]) for product in read_csv(exports / "products.csv")}
    return [
        Sale(
            int(sale["transaction_id"]),
            date.fromisoformat(sale["t_date"][:10]),
            sale["store_id"],
            int(sale["quantity"]) * prices[sale["product_id"]],
        )
        for sale in read_csv(exports / "transactions.csv")
    ]


@pytest.fixture(scope="module")
def mailbox():
    with smtp_server() as mailbox:
        yield mailbox


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, mailbox):
    root = tmp_path_factory.mktemp("project")
    create_demo_project(root)
    events = root / "dags/events_daily.py"
    # Any sooner, and Airflow could queue the next look before it has heard that the last one ended.
    events.write_text(events.read_text().replace("timedelta(minutes=5)", "timedelta(seconds=10)"))
    stores, retry = root / "dags/store_status.py", '{"retries": 1, "retry_delay": 1}'
    stores.write_text(stores.read_text().replace("task_defaults(project),", f"task_defaults(project) | {retry},"))
    settings = yaml.safe_load((root / "meshmart.yaml").read_text())
    settings |= {"meshjoin_budget": BUDGET, "alerts": {"to": [TEAM]}, "report_mail": {"to": [MANAGERS]}}
    settings["live"]["shift_minutes"] = 0.05
    # Where it is 13 o'clock, no timer has just fired or is about to, and so adds a run. These names invert the sign.
    settings["timezone"] = f"Etc/GMT{datetime.now(UTC).hour - 13:+d}"
    (root / "meshmart.yaml").write_text(yaml.safe_dump(settings))
    with meshmart_up(root) as airflow:
        airflow.connect("smtp_default", **mailbox.connection | {"extra": json.dumps(mailbox.connection["extra"])})
        yield airflow


@pytest.fixture(scope="module")
def story(mariadb, airflow):
    """The first night fails for want of an export. Then come 2017 as one run, the clearing, and a backfill.

    sales_mining starts twice before any of it. Both runs have to wait, but not for each other.
    """
    warehouse = mariadb.new_database()
    url = sa.make_url(warehouse)
    exports = airflow.root / "exports"
    exports.mkdir()
    airflow.connect("meshmart_source", conn_type="fs", extra=json.dumps({"path": str(exports)}))
    login = {"login": url.username, "password": url.password}
    airflow.connect("meshmart_warehouse", conn_type="mysql", host=url.host, port=url.port, schema=url.database, **login)

    _, mining_id = airflow.trigger(MINING), airflow.trigger(MINING)
    for dag in (MINING, DAILY):
        airflow.call("PATCH", dag, is_paused=False)
    (night,) = airflow.finished(1).values()
    night_id = night["dag_run_id"]
    wait_for(
        "the sensor to give up its worker",
        lambda: airflow.tasks(mining_id, MINING)["wait_for_inputs"]["state"] == "up_for_reschedule",
    )
    failure = SimpleNamespace(
        mining=airflow.tasks(mining_id, MINING),
        run=night,
        tasks=airflow.tasks(night_id),
        log=airflow.log(night_id, "ods_products"),
        reports=airflow.runs(REPORTS),
    )

    export_shop(exports)
    # A logical date before any plausible start_date is what makes Airflow skip every task.
    year_id = airflow.trigger(logical_date="1999-01-01T00:00:00Z", **YEAR)
    airflow.finished(2)
    reports = airflow.finished(1, REPORTS)
    rows = published_rows(warehouse)

    airflow.clear(night_id, only_failed=True)
    airflow.backfill(date(2017, 9, 6), date(2017, 9, 6))
    runs = airflow.finished(3)
    airflow.finished(2, MINING)
    airflow.call("PATCH", MINING, is_paused=True)
    return SimpleNamespace(
        sales=sales_in(exports),
        mining_id=mining_id,
        warehouse=warehouse,
        failure=failure,
        night_id=night_id,
        year_id=year_id,
        reports=reports,
        rows=rows,
        runs=runs,
    )


def test_a_step_that_needs_a_person_fails_the_run_at_once_and_holds_back_the_rest(story):
    tasks = story.failure.tasks

    assert (story.failure.run["run_type"], story.failure.run["state"]) == ("scheduled", "failed")
    assert (tasks["ods_products"]["state"], tasks["ods_products"]["try_number"]) == ("failed", 1)
    assert tasks["dw_fact_sales"]["state"] == tasks["loaded"]["state"] == "upstream_failed"
    assert tasks["announce_marts"]["state"] == "skipped"
    assert "exports" in story.failure.log
    assert story.failure.reports == {}


def test_each_failed_task_alerts_once_with_a_link_to_it(airflow, story, mailbox):
    failed = [name for name, task in story.failure.tasks.items() if task["state"] == "failed"]
    alerts = {mail.subject: mail for mail in mailbox.to(TEAM)}

    assert sorted(mail.subject for mail in mailbox.to(TEAM)) == sorted(
        f"[meshmart] Task failed: {name} in warehouse_daily" for name in failed
    )
    alert = alerts["[meshmart] Task failed: ods_products in warehouse_daily"]
    assert f"{airflow.url}/dags/warehouse_daily/runs/{quote(story.night_id)}/tasks/ods_products" in alert.html
    assert "exports" in alert.text


def test_mining_waits_without_a_worker_and_then_writes_its_own_reports(airflow, story):
    folder = Path(airflow.result(story.mining_id, "write_reports", MINING))

    assert story.failure.mining["write_reports"]["state"] is None
    assert airflow.runs(MINING)[story.mining_id]["state"] == "success"
    assert {path.stem for path in folder.glob("*.csv")} == {"anomalies", "weekend_forecast"}
    assert "Twin pack" in (folder / "anomalies.csv").read_text()


def test_clearing_the_failed_tasks_turns_the_run_green(airflow, story):
    assert story.runs[story.night_id]["state"] == "success"
    assert airflow.tasks(story.night_id)["ods_products"]["try_number"] == 2


def test_one_run_loads_2017_with_masters_larger_than_the_budget(airflow, story):
    facts = "SELECT transaction_id, sale_date, store_id, total_sale FROM dw_fact_sales ORDER BY transaction_id"

    assert (airflow.root / "exports/products.csv").stat().st_size > BUDGET
    assert airflow.result(story.year_id, "dw_fact_sales")["rows_out"] == SHOP.sales
    assert query(story.warehouse, facts) == sorted(story.sales)


def test_a_backfill_of_a_loaded_day_changes_nothing(airflow, story):
    (run_id,) = (run_id for run_id, run in story.runs.items() if run["run_type"] == "backfill")

    assert "Business dates: 2017-09-06 to 2017-09-06" in airflow.log(run_id, "dw_fact_sales")
    assert published_rows(story.warehouse) == story.rows


def test_every_green_run_ran_every_step(airflow, story):
    steps = Project.load(airflow.root).tasks_of("warehouse_daily")

    for run_id, run in story.runs.items():
        tasks = airflow.tasks(run_id)
        assert run["state"] == "success"
        assert {table: tasks[table]["state"] for table in steps} == dict.fromkeys(steps, "success")


def test_the_reports_follow_a_change_to_the_marts_and_only_that(airflow, story):
    (run,) = story.reports.values()
    folder = Path(airflow.result(run["dag_run_id"], "write_reports", REPORTS))

    assert (run["run_type"], run["state"]) == ("asset_triggered", "success")
    assert str(sum(sale.amount for sale in story.sales)) in (folder / "sales_rollup.csv").read_text()
    announced = {run_id for run_id in story.runs if airflow.tasks(run_id)["announce_marts"]["state"] == "success"}
    assert announced == {story.year_id}


def test_the_managers_are_mailed_each_reports_page_and_workbook(airflow, story, mailbox):
    folder = Path(airflow.result(next(iter(story.reports)), "write_reports", REPORTS))
    names = [f"{path.stem}.{suffix}" for path in folder.glob("*.csv") for suffix in ("html", "xlsx")]

    (mail,) = (mail for mail in mailbox.to(MANAGERS) if "olap_reports" in mail.subject)

    assert "top_stores.xlsx" in names and "anomalies.xlsx" not in names
    assert mail.files == {name: (folder / name).read_bytes() for name in names}


def test_the_reports_take_their_period_and_recipients_from_the_form(airflow, story, mailbox):
    run_id = airflow.trigger(REPORTS, year=2017, month=9, mail_to=[BUYERS])
    airflow.finished(2, REPORTS)

    written = read_csv(Path(airflow.result(run_id, "write_reports", REPORTS)) / "top_stores.csv")
    revenue = Counter()
    for sale in story.sales:
        if sale.day.month == 9:
            revenue[sale.store] += sale.amount
    assert [(row["store_id"], Decimal(row["revenue"])) for row in written] == revenue.most_common(3)
    assert [mail.recipients for mail in mailbox.to(BUYERS)] == [[BUYERS]]


@pytest.fixture(scope="module")
def other_flows(airflow, story, tmp_path_factory):
    """Each is unpaused, and so makes the run that was last due. Yesterday's click log comes late."""
    shop, logs, exports = (
        Shop(visits=20, products=5, stores=3),
        tmp_path_factory.mktemp("logs"),
        airflow.root / "exports",
    )
    *_, earlier, yesterday = log_days(Project.load(airflow.root))
    shop.write(logs, tables=["clicks"], as_of=earlier, dated=True)
    shop.write(exports, tables=["stock", "store_status"])
    airflow.connect("meshmart_source_web", conn_type="fs", extra=json.dumps({"path": str(logs)}))
    before = airflow.get(STOCK)
    for dag in (EVENTS, INVENTORY, STORES):
        airflow.call("PATCH", dag, is_paused=False)
    (events_id,) = wait_for("a run of events_daily", lambda: airflow.runs(EVENTS))
    wait_for(
        "the sensor to give up its worker",
        lambda: airflow.tasks(events_id, EVENTS)["wait_for_files"]["state"] == "up_for_reschedule",
    )
    waiting = airflow.tasks(events_id, EVENTS)
    shop.write(logs, tables=["clicks"], as_of=yesterday, dated=True)
    runs = {dag: airflow.finished(1, dag) for dag in (EVENTS, INVENTORY, STORES)}
    for dag in (EVENTS, STORES):
        airflow.call("PATCH", dag, is_paused=True)
    return SimpleNamespace(shop=shop, days=[earlier, yesterday], before=before, waiting=waiting, runs=runs)


def test_the_other_flows_run_on_their_schedules(airflow, story, other_flows):
    for dag, runs in other_flows.runs.items():
        assert {(run["run_type"], run["state"]) for run in runs.values()} == {("scheduled", "success")}, dag
    assert query(story.warehouse, "SELECT COUNT(*) FROM dw_store_status") == [(other_flows.shop.stores,)]


def test_housekeeping_finds_the_tables_of_all_flows_in_order(airflow, other_flows):
    run_id = airflow.trigger(HOUSEKEEPING)
    airflow.call("PATCH", HOUSEKEEPING, is_paused=False)
    runs = airflow.finished(1, HOUSEKEEPING)
    airflow.call("PATCH", HOUSEKEEPING, is_paused=True)

    assert runs[run_id]["state"] == "success"
    assert "dm_funnel" in airflow.log(run_id, "check_storage", HOUSEKEEPING)


def test_events_daily_waits_for_yesterdays_log_and_takes_an_earlier_one_too(airflow, story, other_flows):
    (run_id,) = other_flows.runs[EVENTS]
    logged = [(day, next(other_flows.shop.batches("clicks", day)).num_rows) for day in other_flows.days]

    assert other_flows.waiting["ods_clicks"]["state"] is None
    assert f"clicks/{other_flows.days[-1]}" in airflow.log(run_id, "wait_for_files", EVENTS)
    assert query(story.warehouse, "SELECT click_date, COUNT(*) FROM dw_fact_clicks GROUP BY 1 ORDER BY 1") == logged
    assert [
        day for (day,) in query(story.warehouse, "SELECT session_date FROM dm_funnel ORDER BY 1")
    ] == other_flows.days
    assert "dm_funnel" in airflow.get(f"/meshmart/run?dag_id=events_daily&run_id={quote(run_id)}").text


def test_each_table_is_an_asset_whose_events_say_what_changed(airflow, story):
    assets = {asset["name"]: asset for asset in airflow.call("GET", "/assets?limit=100")["assets"]}
    sales = assets["meshmart_dw_fact_sales"]
    events = airflow.call("GET", f"/assets/events?asset_id={sales['id']}")["asset_events"]

    assert assets.keys() == {"meshmart_marts", *(f"meshmart_{table}" for table in Project.load(airflow.root).steps)}
    assert {event["source_run_id"]: event["extra"] for event in events}[story.year_id] == {"rows_changed": SHOP.sales}


def test_a_failed_stock_read_fails_its_run_and_alerts_while_the_endpoint_goes_on(airflow, other_flows, mailbox):
    (airflow.root / "exports/stock.csv").write_text("store_id,product_id,units_on_hand\nS-1,P-1000,0\n")
    run_id = airflow.trigger(INVENTORY)
    wait_for("the run to fail", lambda: airflow.runs(INVENTORY)[run_id]["state"] == "failed")
    airflow.call("PATCH", INVENTORY, is_paused=True)

    pages = [airflow.get(f"{STOCK}?limit=6").json()]
    while pages[-1]["next"]:
        pages.append(airflow.get(pages[-1]["next"]).json())

    assert other_flows.before.status_code == 503
    assert [len(page["rows"]) for page in pages] == [6, 6, 3]
    assert [row for page in pages for row in page["rows"]] == next(other_flows.shop.batches("stock")).to_pylist()
    age = datetime.now(UTC) - datetime.fromisoformat(pages[0]["as_of"])
    assert 0 < pages[0]["age_seconds"] <= age.total_seconds() < 1800
    assert "[meshmart] Blocked batch: ods_stock in inventory_sync" in [mail.subject for mail in mailbox.to(TEAM)]
    assert "ods_stock is blocked" in airflow.get("/meshmart/").text


def test_the_endpoint_refuses_what_it_cannot_answer(airflow, other_flows):
    asked = {"?limit=0": 422, "?offset=-1": 422, "?offset=6": 422, "?copy_id=old&offset=6": 410, "_levels": 404}

    assert {rest: airflow.get(STOCK + rest).status_code for rest in asked} == asked
    assert airflow.get("/meshmart/api/tables/dw_dim_customer").status_code == 404
    assert httpx.get(airflow.url + STOCK, trust_env=False).status_code == 401


def test_the_pages_show_each_table_of_the_mariadb_warehouse_with_its_rows(airflow, story, other_flows):
    shown = text(airflow.get("/meshmart/").text)

    for table in ("ods_transactions", "dw_dim_product", "dw_fact_sales", "dm_daily_sales"):
        ((rows,),) = query(story.warehouse, f"SELECT COUNT(*) FROM {table}")
        assert re.search(rf"{table} (current|warnings) {rows:,} ", shown), table


def test_a_selected_task_runs_below_one_that_is_not_and_a_wrong_name_is_refused(airflow, story, other_flows):
    with pytest.raises(AssertionError, match="Did you mean dw_store_status"):
        airflow.trigger(STORES, select=["dw_store_stats"])
    run_id = airflow.trigger(STORES, select=["dw_store_status"])
    airflow.call("PATCH", STORES, is_paused=False)
    runs = airflow.finished(2, STORES)
    airflow.call("PATCH", STORES, is_paused=True)

    logged = f"SELECT table_name, status FROM meta_run_log WHERE run_id = '{run_id}' AND table_name LIKE '%status'"
    events = airflow.call("GET", f"/assets/events?source_dag_id=store_status&source_run_id={quote(run_id)}")
    assert runs[run_id]["state"] == "success"
    assert dict(query(story.warehouse, logged)) == {"ods_store_status": "left out", "dw_store_status": "done"}
    assert "ods_store_status is not selected" in airflow.log(run_id, "ods_store_status", STORES)
    assert [event["source_task_id"] for event in events["asset_events"]] == ["dw_store_status"]
    assert "Partial" in text(airflow.get(f"/meshmart/run?dag_id=store_status&run_id={quote(run_id)}").text)


def test_a_warehouse_that_does_not_answer_is_retried_and_then_alerts_and_shows(airflow, other_flows, mailbox):
    port = free_port()
    login = {"login": "loader", "password": "hunter2", "schema": "warehouse"}
    airflow.connect("meshmart_warehouse", conn_type="mysql", host="127.0.0.1", port=port, **login)
    run_id = airflow.trigger(STORES)
    airflow.call("PATCH", STORES, is_paused=False)
    airflow.finished(len(airflow.runs(STORES)), STORES)
    airflow.call("PATCH", STORES, is_paused=True)

    subject = "[meshmart] Task failed: ods_store_status in store_status"
    (alert,) = (mail for mail in mailbox.to(TEAM) if mail.subject == subject)
    page = text(airflow.get(f"/meshmart/run?dag_id=store_status&run_id={quote(run_id)}").text)
    assert airflow.tasks(run_id, STORES)["ods_store_status"]["try_number"] == 2
    for told in (alert.text, page):
        assert f"127.0.0.1:{port}" in told and "hunter2" not in told


def test_ten_days_backfilled_at_once_beside_a_scheduled_run_give_the_rows_of_a_serial_load(airflow, story, tmp_path):
    shop = Shop(sales=2_000, first_day=date(2016, 3, 1), last_day=date(2016, 3, 10), days_between_price_changes=1)
    exports, serial, parallel = tmp_path / "exports", f"duckdb:///{tmp_path}/serial", f"duckdb:///{tmp_path}/parallel"
    for day in shop.price_days:
        shop.write(exports, as_of=day, dated=True)
    airflow.connect("meshmart_source", conn_type="fs", extra=json.dumps({"path": str(exports)}))
    airflow.connect("meshmart_warehouse", conn_type="generic", host=parallel, **NO_LOGIN)

    airflow.backfill(shop.first_day, shop.last_day)
    wait_for("the backfill to start", lambda: any(run["state"] == "running" for run in airflow.runs().values()))
    airflow.clear(story.night_id, only_failed=False)
    project = replace(Project.load(airflow.root), root=tmp_path)
    for day in shop.price_days:
        run_all(
            Run(
                project,
                Connections(str(exports), serial),
                window=Window(day, day),
                flow="warehouse_daily",
                meshjoin_budget=64 << 20,
            )
        )
    runs = airflow.finished(len(story.runs) + 10)

    together = [run for run_id, run in runs.items() if run_id == story.night_id or run_id not in story.runs]
    assert [run["state"] for run in together] == ["success"] * 11
    assert max(run["start_date"] for run in together) < min(run["end_date"] for run in together)
    for run_id, day in zip(sorted(runs.keys() - story.runs.keys()), shop.price_days, strict=True):
        assert f"Business dates: {day} to {day}" in airflow.log(run_id, "dw_fact_sales")
    assert published_rows(parallel) == published_rows(serial)
    prices = {
        (day, product["product_id"]): product["price"]
        for day in shop.price_days
        for batch in shop.batches("products", day)
        for product in batch.to_pylist()
    }
    sales = query(parallel, "SELECT sale_date, product_id, price FROM dw_fact_sales")
    assert len(sales) > 0.99 * shop.sales
    assert len({(product, price) for _, product, price in sales}) > 1.3 * shop.products
    assert all(price == prices.get((day, product)) for day, product, price in sales)


def test_one_run_of_metros_own_year_gives_the_nine_answers(metro_data, airflow, story, mariadb):
    warehouse, earlier = mariadb.new_database(), len(airflow.runs())
    airflow.call("PATCH", REPORTS, is_paused=True)
    airflow.connect("meshmart_source", conn_type="fs", extra=json.dumps({"path": str(metro_data)}))
    # Airflow keeps a connection's earlier password unless it gets another.
    login = NO_LOGIN | {"password": sa.make_url(warehouse).password}
    airflow.connect("meshmart_warehouse", conn_type="generic", host=warehouse, **login)

    run_id = airflow.trigger(**YEAR)
    airflow.finished(earlier + 1)

    assert (metro_data / "products.csv").stat().st_size > BUDGET
    assert airflow.result(run_id, "dw_fact_sales")["rows_out"] == 10_000
    assert_metro_answers(airflow.root, warehouse)


def test_sales_live_brings_a_sale_to_the_marts_and_hands_over_to_its_next_run(airflow, mariadb, tmp_path):
    source, warehouse = mariadb.new_database(), f"duckdb:///{tmp_path / 'live.duckdb'}"
    Shop(sales=200, faulty_share=0).write(source)
    airflow.connect("meshmart_source", conn_type="generic", host=source, extra="{}")
    airflow.connect("meshmart_warehouse", conn_type="generic", host=warehouse, **NO_LOGIN)

    def succeeded():
        assert not any(airflow.tasks(run, LIVE)["loop"]["state"] == "failed" for run in airflow.runs(LIVE))
        return sum(run["state"] == "success" for run in airflow.runs(LIVE).values())

    airflow.call("PATCH", LIVE, is_paused=False)
    try:
        wait_for("the first shift to end", succeeded)
        sold = []
        Tills(url=source, voids=0, on_commit=sold.append).sell(0.5)
        in_marts = "SELECT SUM(sales) FROM dm_store_product_analysis"
        wait_for("the new sales", lambda: query(warehouse, in_marts) == [(sold[-1],)])
        wait_for("the next shift to end", lambda: succeeded() > 1)
    finally:
        airflow.call("PATCH", LIVE, is_paused=True)
    assert sold[-1] > 200
    assert re.search(rf"dw_fact_sales \w+ {sold[-1]:,} ", text(airflow.get("/meshmart/").text))


def test_airflow_draws_the_grid_and_the_graph_of_every_dag(airflow):
    dags = [dag["dag_id"] for dag in airflow.call("GET", "/dags")["dags"]]
    views = [view + dag for dag in dags for view in ("/ui/grid/structure/", "/ui/structure/structure_data?dag_id=")]

    assert "warehouse_daily" in dags
    assert {view: airflow.get(view).status_code for view in views} == dict.fromkeys(views, 200)


def test_changes_sent_at_the_same_moment_all_succeed_beside_a_client_that_stalls(airflow):
    keys = [f"sent_together_{number}" for number in range(16)]
    server = httpx.URL(airflow.url)

    with socket.create_connection((server.host, server.port)) as stalled, ThreadPoolExecutor(len(keys)) as clients:
        stalled.sendall(b"POST /api/v2/variables HTTP/1.1\r\nHost: airflow\r\nContent-Length: 100\r\n\r\n{")
        list(clients.map(lambda key: airflow.call("POST", "/variables", key=key, value="x"), keys))

    assert {variable["key"] for variable in airflow.call("GET", "/variables")["variables"]} == set(keys)


def test_airflow_listens_on_loopback_only_and_asks_for_a_login(airflow):
    sockets = []
    for process in airflow.processes():
        with suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()

    assert {f"http://{s.laddr.ip}:{s.laddr.port}" for s in sockets if s.status == psutil.CONN_LISTEN} == {airflow.url}
    assert httpx.get(f"{airflow.url}/api/v2/dags", trust_env=False).status_code == 401


def test_a_second_airflow_for_the_same_project_is_refused(airflow):
    second = subprocess.run([MESHMART, "up"], cwd=airflow.root, capture_output=True, text=True, timeout=60)

    assert second.returncode == 1
    assert "already running" in second.stderr


def test_stopping_leaves_no_process_behind(airflow):
    """Last in this file, because it ends the shared Airflow."""
    processes = airflow.processes()

    airflow.process.terminate()

    assert airflow.process.wait(60) == 0
    _, alive = psutil.wait_procs(processes, timeout=5)
    assert processes
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
