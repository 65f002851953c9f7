"""The flows under a real scheduler and API server.

Airflow takes long to start, so the tests share one. The fixture `metro` is the story that the first of them examine.
"""

import csv
import json
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote
from zoneinfo import ZoneInfo

import httpx
import psutil
import pytest
import sqlalchemy as sa
import yaml
from airflow_api import DAILY, MESHMART, meshmart_up, wait_for
from smtp_server import smtp_server

from meshmart.business_time import Window
from meshmart.connections import Connections
from meshmart.declarations.project import Project
from meshmart.generator import Shop
from meshmart.generator.tills import Tills
from meshmart.run import Run
from meshmart.runner import run_all
from meshmart.scaffold import create_project
from support import assert_metro_answers, published_rows, query

REPORTS, MINING, LIVE = "/dags/olap_reports", "/dags/sales_mining", "/dags/sales_live"
TEAM, MANAGERS, BUYERS = "data-team@example.com", "managers@example.com", "buyers@example.com"
BUDGET = 2_000

pytestmark = pytest.mark.xdist_group("scheduler")


@pytest.fixture(scope="module")
def mailbox():
    with smtp_server() as mailbox:
        yield mailbox


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, mailbox):
    root = tmp_path_factory.mktemp("project")
    create_project(root, "metro")
    settings = yaml.safe_load((root / "meshmart.yaml").read_text())
    settings |= {"meshjoin_budget": BUDGET, "alerts": {"to": [TEAM]}, "report_mail": {"to": [MANAGERS]}}
    if datetime.now(ZoneInfo(settings["timezone"])).hour == 23:
        settings["timezone"] = "America/Lima"  # A midnight during the tests would add a scheduled run.
    (root / "meshmart.yaml").write_text(yaml.safe_dump(settings))
    with meshmart_up(root) as airflow:
        airflow.connect("smtp_default", **mailbox.connection | {"extra": json.dumps(mailbox.connection["extra"])})
        yield airflow


@pytest.fixture(scope="module")
def metro(metro_data, mariadb, airflow):
    """The first night fails for want of an export. Then come 2017 as one run, the clearing, and a backfill.

    sales_mining starts before any of it, and has to wait.
    """
    warehouse = mariadb.new_database()
    url = sa.make_url(warehouse)
    exports = airflow.root / "exports"
    exports.mkdir()
    airflow.connect("meshmart_source", conn_type="fs", extra=json.dumps({"path": str(exports)}))
    login = {"login": url.username, "password": url.password}
    airflow.connect("meshmart_warehouse", conn_type="mysql", host=url.host, port=url.port, schema=url.database, **login)

    mining_id = airflow.trigger(MINING)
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

    shutil.copytree(metro_data, exports, dirs_exist_ok=True)
    # A logical date before any plausible start_date is what makes Airflow skip every task.
    year_id = airflow.trigger(logical_date="1999-01-01T00:00:00Z", from_date="2017-01-01", to_date="2017-12-31")
    airflow.finished(2)
    reports = airflow.finished(1, REPORTS)
    rows = published_rows(warehouse)

    airflow.clear(night_id, only_failed=True)
    airflow.backfill(date(2017, 9, 6), date(2017, 9, 8))
    runs = airflow.finished(5)
    airflow.finished(1, MINING)
    airflow.call("PATCH", MINING, is_paused=True)
    return SimpleNamespace(
        mining_id=mining_id,
        warehouse=warehouse,
        failure=failure,
        night_id=night_id,
        year_id=year_id,
        reports=reports,
        rows=rows,
        runs=runs,
    )


def test_a_step_that_needs_a_person_fails_the_run_at_once_and_holds_back_the_rest(metro):
    tasks = metro.failure.tasks

    assert (metro.failure.run["run_type"], metro.failure.run["state"]) == ("scheduled", "failed")
    assert (tasks["ods_products"]["state"], tasks["ods_products"]["try_number"]) == ("failed", 1)
    assert tasks["dw_fact_sales"]["state"] == tasks["announce_marts"]["state"] == "upstream_failed"
    assert "exports" in metro.failure.log
    assert metro.failure.reports == {}


def test_each_failed_task_alerts_once_with_a_link_to_it(airflow, metro, mailbox):
    failed = [name for name, task in metro.failure.tasks.items() if task["state"] == "failed"]
    alerts = {mail.subject: mail for mail in mailbox.to(TEAM)}

    assert sorted(mail.subject for mail in mailbox.to(TEAM)) == sorted(
        f"[meshmart] Task failed: {name} in warehouse_daily" for name in failed
    )
    alert = alerts["[meshmart] Task failed: ods_products in warehouse_daily"]
    assert f"{airflow.url}/dags/warehouse_daily/runs/{quote(metro.night_id)}/tasks/ods_products" in alert.html
    assert "exports" in alert.text


def test_mining_waits_without_a_worker_and_then_writes_its_own_reports(airflow, metro):
    folder = Path(airflow.result(metro.mining_id, "write_reports", MINING))

    assert metro.failure.mining["write_reports"]["state"] is None
    assert airflow.runs(MINING)[metro.mining_id]["state"] == "success"
    assert {path.stem for path in folder.glob("*.csv")} == {"anomalies", "weekend_forecast"}
    assert "Tomatoes" in (folder / "anomalies.csv").read_text()


def test_clearing_the_failed_tasks_turns_the_run_green(airflow, metro):
    assert metro.runs[metro.night_id]["state"] == "success"
    assert airflow.tasks(metro.night_id)["ods_products"]["try_number"] == 2


def test_one_run_loads_2017_with_masters_larger_than_the_budget(airflow, metro, metro_data):
    assert (metro_data / "products.csv").stat().st_size > BUDGET
    assert airflow.result(metro.year_id, "dw_fact_sales")["rows_out"] == 10_000
    assert_metro_answers(airflow.root, metro.warehouse)


def test_a_backfill_of_loaded_days_changes_nothing(airflow, metro):
    backfills = sorted(run_id for run_id, run in metro.runs.items() if run["run_type"] == "backfill")

    for run_id, day in zip(backfills, ("2017-09-06", "2017-09-07", "2017-09-08"), strict=True):
        assert f"Business dates: {day} to {day}" in airflow.log(run_id, "dw_fact_sales")
    assert published_rows(metro.warehouse) == metro.rows


def test_every_green_run_ran_every_step(airflow, metro):
    steps = Project.load(airflow.root).tasks

    for run_id, run in metro.runs.items():
        tasks = airflow.tasks(run_id)
        assert run["state"] == "success"
        assert {table: tasks[table]["state"] for table in steps} == dict.fromkeys(steps, "success")


def test_the_reports_follow_a_change_to_the_marts_and_only_that(airflow, metro, metro_data):
    (run,) = metro.reports.values()
    folder = Path(airflow.result(run["dag_run_id"], "write_reports", REPORTS))

    assert (run["run_type"], run["state"]) == ("asset_triggered", "success")
    assert "715716.76" in (folder / "sales_rollup.csv").read_text()
    announced = {run_id for run_id in metro.runs if airflow.tasks(run_id)["announce_marts"]["state"] == "success"}
    assert announced == {metro.year_id}


def test_the_managers_are_mailed_each_reports_page_and_workbook(airflow, metro, mailbox):
    folder = Path(airflow.result(next(iter(metro.reports)), "write_reports", REPORTS))
    names = [f"{path.stem}.{suffix}" for path in folder.glob("*.csv") for suffix in ("html", "xlsx")]

    (mail,) = (mail for mail in mailbox.to(MANAGERS) if "olap_reports" in mail.subject)

    assert "top_stores.xlsx" in names and "anomalies.xlsx" not in names
    assert mail.files == {name: (folder / name).read_bytes() for name in names}


def test_the_reports_take_their_period_and_recipients_from_the_form(airflow, metro, metro_data, mailbox):
    run_id = airflow.trigger(REPORTS, year=2017, month=9, mail_to=[BUYERS])
    airflow.finished(2, REPORTS)

    written = read_csv(Path(airflow.result(run_id, "write_reports", REPORTS)) / "top_stores.csv")
    answers = read_csv(metro_data.with_name("metro-answers") / "top_stores.csv")
    assert [{name: row[name] for name in answers[0]} for row in written] == answers
    assert [mail.recipients for mail in mailbox.to(BUYERS)] == [[BUYERS]]


def test_ten_days_backfilled_at_once_beside_a_scheduled_run_give_the_rows_of_a_serial_load(airflow, metro, tmp_path):
    shop = Shop(sales=2_000, first_day=date(2016, 3, 1), last_day=date(2016, 3, 10), days_between_price_changes=1)
    exports, serial, parallel = tmp_path / "exports", f"duckdb:///{tmp_path}/serial", f"duckdb:///{tmp_path}/parallel"
    for day in shop.price_days:
        shop.write(exports, as_of=day, dated=True)
    airflow.connect("meshmart_source", conn_type="fs", extra=json.dumps({"path": str(exports)}))
    airflow.connect(
        "meshmart_warehouse", conn_type="generic", host=parallel, schema=None, login=None, password=None, port=None
    )

    airflow.backfill(shop.first_day, shop.last_day)
    wait_for("the backfill to start", lambda: any(run["state"] == "running" for run in airflow.runs().values()))
    airflow.clear(metro.night_id, only_failed=False)
    project = replace(Project.load(airflow.root), root=tmp_path)
    for day in shop.price_days:
        run_all(Run(project, Connections(str(exports), serial), Window(day, day), meshjoin_budget=64 << 20))
    runs = airflow.finished(len(metro.runs) + 10)

    together = [run for run_id, run in runs.items() if run_id == metro.night_id or run_id not in metro.runs]
    assert [run["state"] for run in together] == ["success"] * 11
    assert max(run["start_date"] for run in together) < min(run["end_date"] for run in together)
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


def test_sales_live_brings_a_sale_to_the_marts_and_hands_over_to_its_next_run(airflow, mariadb, tmp_path):
    source, warehouse = mariadb.new_database(), f"duckdb:///{tmp_path / 'live.duckdb'}"
    Shop(sales=200, faulty_share=0).write(source)
    with (airflow.root / "meshmart.yaml").open("a") as settings:
        settings.write("live: {shift_minutes: 0.05}\n")
    airflow.connect("meshmart_source", conn_type="generic", host=source, extra="{}")
    airflow.connect("meshmart_warehouse", conn_type="generic", host=warehouse)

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
    return list(csv.DictReader(path.read_text().splitlines()))
