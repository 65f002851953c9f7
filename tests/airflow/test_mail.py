"""Alerts and report mail, from real task runs to an SMTP server. These runs need no scheduler."""

import json
import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest

from meshmart.local.home import AirflowHome
from meshmart.local.scaffold import create_project
from tests.airflow import probes
from tests.support.projects import Project
from tests.support.shops import GOODS_HEADER, SALES, SALES_HEADER, declare_shop
from tests.support.smtp_server import REFUSED, smtp_server

pytestmark = pytest.mark.system

TEAM, MANAGERS = "data-team@example.com", "managers@example.com"
WRITTEN = {"write_reports": "success", "all_written": "success"}
MARKUP = "{{ 7*7 }} <b>x</b>"
OWN_DAG = """
from airflow.sdk import DAG, BaseNotifier, task

from meshmart.airflow.operators import ProjectOperator
from meshmart.airflow.wiring import project_of, task_defaults
from meshmart.core.errors import UnreachableError

project = project_of(__file__)


class FileNotifier(BaseNotifier):
    template_fields = ("text",)
    text = "{{ alert.subject }}: {{ alert.text }}"

    def notify(self, context):
        (project.root / f"{context['ti'].task_id}.txt").write_text(self.text)


class Unreachable(ProjectOperator):
    def perform(self, run, context):
        raise UnreachableError(f"Try {context['ti'].try_number}: {{{{ 7*7 }}}} <b>x</b>\\r\\nBcc: other@example.com")


with DAG("own", default_args=task_defaults(project, FileNotifier())):
    Unreachable(task_id="unreachable", project_root=project.root)

    @task
    def surprise():
        raise ValueError("password hunter2")

    surprise()
"""


@pytest.fixture(scope="module")
def server():
    with smtp_server() as mailbox:
        yield mailbox


@pytest.fixture
def mailbox(server):
    server.mails.clear()
    return server


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("mail")
    create_project(root)
    (root / "dags/own.py").write_text(OWN_DAG)
    return root


@pytest.fixture
def shop(root):
    for folder in (root / "include", root / ".meshmart/reports"):
        shutil.rmtree(folder, ignore_errors=True)
    (root / "warehouse.duckdb").unlink(missing_ok=True)
    project = Project(root, f"duckdb:///{root}/warehouse.duckdb")
    project.settings(alerts={"to": TEAM}, report_mail={"to": [MANAGERS]})
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "a,Apples,2.50")
    project.export("sales", SALES_HEADER, "1,a,2024-12-20,4")
    project.write("include/sql/reports/revenue.sql", "SELECT sale_date, revenue FROM dm_revenue")
    project.write("include/reports/revenue.yaml", f"title: '{MARKUP}'")
    return project


@pytest.fixture(scope="module")
def run_dag(root, server):
    home = AirflowHome(root)
    home.folder.mkdir(parents=True)
    environment = home.environment({"PATH": os.environ["PATH"]}) | {
        "AIRFLOW_CONN_SMTP_DEFAULT": json.dumps(server.connection),
        "AIRFLOW__API__BASE_URL": "https://airflow.example.com",
        "MESHMART_SOURCE": str(root / "exports"),
        "MESHMART_WAREHOUSE": f"duckdb:///{root}/warehouse.duckdb",
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), probes.set_up, (environment,)) as process:
        yield lambda dag_id, **form: process.submit(probes.run_dag, dag_id, form).result()


def test_a_blocked_batch_alerts_once_with_its_check_the_task_to_clear_and_no_personal_value(shop, run_dag, mailbox):
    check = {"expect": "column_values_to_be_in_set", "column": "goods_id", "value_set": [MARKUP], "else": "block"}
    personal = SALES | {"goods_id": {"type": "text", "personal": True}}
    declare_shop(shop, sales={"columns": personal}, fact={"checks": [check]})
    shop.export("sales", SALES_HEADER, "1,private-value,2024-12-20,4")

    states = run_dag("warehouse_daily")

    assert (states["dw_sales"], states["dm_revenue"]) == ("failed", "upstream_failed")
    (mail,) = mailbox.mails
    assert (mail.recipients, mail.subject) == ([TEAM], "[meshmart] Blocked batch: dw_sales in warehouse_daily")
    assert shop.query("SELECT check_name FROM meta_check WHERE status = 'failed'")[0][0] in mail.text
    assert "Task to clear, with its downstream tasks: ods_goods or ods_sales" in mail.text
    assert 'href="https://airflow.example.com/dags/warehouse_daily/runs/' in mail.html
    assert "private-value" not in mail.text


def test_only_the_last_try_alerts_and_text_stays_text(shop, run_dag, mailbox):
    assert run_dag("own") == {"unreachable": "failed", "surprise": "failed"}

    surprise, unreachable = sorted(mailbox.mails, key=lambda mail: mail.subject)
    assert "Try 4: {{ 7*7 }} &lt;b&gt;x&lt;/b&gt;<br>\nBcc: other@example.com" in unreachable.html
    assert (unreachable.recipients, unreachable.message["Bcc"]) == ([TEAM], None)
    assert surprise.subject == "[meshmart] Task failed: surprise in own"
    assert ("unexpected ValueError" in surprise.text, "hunter2" in surprise.text) == (True, False)
    assert f"Task failed: unreachable in own: Try 4: {MARKUP}" in (shop.root / "unreachable.txt").read_text()


def test_stale_data_and_damage_alert_and_the_other_chores_go_on(shop, run_dag, mailbox, set_time):
    set_time("2025-01-01 12:00")
    shop.run()
    shop.tamper("UPDATE dm_revenue SET revenue = 1")

    states = run_dag("housekeeping")

    assert {task for task, state in states.items() if state == "success"} == {
        "archive_logs",
        "prune_reports",
        "check_storage",
    }
    damage, stale = sorted(mailbox.mails, key=lambda mail: mail.subject)
    assert damage.subject == "[meshmart] Damaged warehouse: audit_warehouse in housekeeping"
    assert stale.subject == "[meshmart] Stale data: check_freshness in housekeeping"
    assert ("dm_revenue: 1 rows differ" in damage.text, "ods_sales shows the source" in stale.text) == (True, True)


def test_without_recipients_nothing_is_sent(shop, run_dag, mailbox):
    shop.settings()
    assert run_dag("olap_reports")["write_reports"] == "failed"
    shop.run()

    assert run_dag("olap_reports") == WRITTEN | {"mail_reports": "skipped"}
    assert mailbox.mails == []


def test_files_past_the_size_limit_are_named_instead_of_attached(shop, run_dag, mailbox):
    shop.settings(report_mail={"to": [MANAGERS], "size_limit": "12kB"})
    shop.run()

    run_dag("olap_reports")

    (mail,) = mailbox.to(MANAGERS)
    assert (list(mail.files), mail.size < 14_000) == (["revenue.xlsx"], True)
    assert "under 12.0 KB: revenue.html" in mail.text
    assert "{{ 7*7 }} &lt;b&gt;x&lt;/b&gt;" in mail.html


def test_a_refused_mail_alerts_and_leaves_the_reports(shop, run_dag, mailbox):
    shop.run()

    assert run_dag("olap_reports", mail_to=[REFUSED]) == WRITTEN | {"mail_reports": "failed"}

    (report,) = shop.root.glob(".meshmart/reports/*/revenue.html")
    (alert,) = mailbox.mails
    assert (alert.recipients, "No such mailbox" in alert.text, str(report.parent) in alert.text) == ([TEAM], True, True)


def test_one_refused_recipient_fails_the_task_by_name_and_the_others_get_their_mail_once(shop, run_dag, mailbox):
    shop.run()

    assert run_dag("olap_reports", mail_to=[REFUSED, MANAGERS])["mail_reports"] == "failed"

    (mail,), (alert,) = mailbox.to(MANAGERS), mailbox.to(TEAM)
    assert list(mail.files) == ["revenue.html", "revenue.xlsx"]
    assert f"not mailed to {REFUSED} (550 No such mailbox). They were mailed to {MANAGERS}." in alert.text


def test_a_failed_report_alerts_by_name_and_the_others_are_mailed_with_their_parameters(shop, run_dag, mailbox):
    shop.run()
    shop.write("include/sql/reports/wrong.sql", "SELECT revenu FROM dm_revenue")
    shop.write("include/reports/revenue.yaml", "parameters: {year: {default: SELECT 2024}}")

    states = run_dag("olap_reports", year=2023)

    assert states == {"write_reports": "failed", "mail_reports": "success", "all_written": "upstream_failed"}
    (mail,), (alert,) = mailbox.to(MANAGERS), mailbox.to(TEAM)
    assert list(mail.files) == ["revenue_year-2023.html", "revenue_year-2023.xlsx"]
    assert (mail.subject.endswith("olap_reports year-2023"), "<b>Wrong</b> failed" in mail.html) == (True, True)
    assert "The report wrong failed" in alert.text
