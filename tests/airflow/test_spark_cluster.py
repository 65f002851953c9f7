"""A Spark master with two workers, as the warehouse of real projects. Only `make test-spark` runs these."""

import json
import signal
import subprocess
import sys
import time
from datetime import date, timedelta
from urllib.parse import quote

import pytest

from meshmart.generator import Shop
from meshmart.local.scaffold import create_project
from meshmart.operations.backup import back_up, restore
from meshmart.runtime.runner import run_all
from tests.support.airflow_api import DAILY, meshmart_up, wait_for
from tests.support.examples import as_journey, metro_in_mariadb
from tests.support.projects import Project, assert_metro_answers
from tests.support.shops import GOODS_HEADER, SALES_HEADER, declare_shop
from tests.support.spark_servers import QUICK_JAVA, cluster, kill, new_warehouse_on

pytestmark = pytest.mark.long_on_spark

KILLED_AT_REGISTRATION = """
import os, signal
from meshmart.cli import main
from meshmart.engines.spark.metastore import Metastore

run = Metastore._run

def run_and_die(self, statement):
    run(self, statement)
    if "dw_sales" in statement and "SET LOCATION" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

Metastore._run = run_and_die
main()
"""


@pytest.fixture
def master(pyspark):
    with cluster() as running:
        yield running


def warehouse_on(master, folder):
    return f"{new_warehouse_on(master.url, folder)}&spark.executor.extraJavaOptions={quote(QUICK_JAVA)}"


def load_under_airflow(project):
    """Unpausing starts the run of the day just ended, which loads all that is pending."""
    with meshmart_up(project.root) as airflow:
        airflow.call("PATCH", "/dags/olap_reports", is_paused=True)
        folder = {"conn_type": "fs", "extra": json.dumps({"path": project.source})}
        is_database = project.source.startswith("mysql")
        airflow.connect(
            "meshmart_source", **{"conn_type": "generic", "host": project.source} if is_database else folder
        )
        airflow.connect("meshmart_warehouse", conn_type="generic", host=project.warehouse)
        airflow.call("PATCH", DAILY, is_paused=False)
        ended = wait_for("the run", lambda: [one for one in airflow.runs().values() if one["end_date"]], seconds=3600)
        tasks = airflow.tasks(ended[0]["dag_run_id"])
    assert {(task["state"], task["try_number"]) for task in tasks.values()} == {("success", 1)}


def test_metro_from_mariadb_gives_the_nine_answers_under_airflow(master, mariadb, metro_data, tmp_path):
    create_project(tmp_path, "metro")
    project = Project(tmp_path, warehouse_on(master, tmp_path), metro_in_mariadb(mariadb, metro_data))
    load_under_airflow(project)
    assert_metro_answers(project.root, project.warehouse)


def test_the_complete_journey_gives_its_totals_under_airflow(journey_data, master, tmp_path):
    project = as_journey(Project(tmp_path, warehouse_on(master, tmp_path)))
    # With no default source, the DAGs start paused until the warehouse has been set.
    project.edit("meshmart.yaml", "sources: {main: exports}", "")
    load_under_airflow(project)
    totals = """SELECT COUNT(*), SUM(sales_value), SUM(is_placeholder), (SELECT SUM(revenue) FROM dm_category_months)
                FROM dw_fact_sales"""
    assert project.lines(totals) == ["1469307,4596039.58,4836,4596039.58"]


def test_killing_a_worker_in_mid_load_and_the_driver_in_mid_publish_loses_and_doubles_nothing(master, tmp_path):
    project = Project(tmp_path, f"{warehouse_on(master, tmp_path)}&local_rows=0")
    plain = Project(tmp_path, f"duckdb:///{tmp_path / 'plain.duckdb'}")
    declare_shop(project)
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    project.export("sales/2024-03-03", SALES_HEADER, *(f"{n},g,2024-03-0{n % 3 + 1},1" for n in range(90_000)))

    with subprocess.Popen([sys.executable, "-m", "meshmart", "run"], cwd=tmp_path, env=project.environment) as load:
        while not any(tmp_path.glob("*/ods_sales/meshmart_write=*/_temporary/*/_temporary/attempt*")):
            assert load.poll() is None
            time.sleep(0.02)
        kill(master.busiest_worker())
    assert load.returncode == 0

    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,3")
    command = [sys.executable, "-c", KILLED_AT_REGISTRATION, "run"]
    assert subprocess.run(command, cwd=tmp_path, env=project.environment).returncode == -signal.SIGKILL
    engine = (run := project.context()).engine
    with engine.kept_open():

        def prices():
            engine.cluster.spark.catalog.refreshTable(table := f"{engine.address.database}.dw_sales")
            query = f"SELECT COUNT(*), MIN(price), MAX(price) FROM {table} GROUP BY sale_date ORDER BY sale_date"
            return [tuple(row) for row in engine.cluster.spark.sql(query).collect()]

        assert prices() == [(30_000, 2, 2), (30_000, 3, 3), (30_000, 2, 2)]
        run_all(run)
        assert prices() == [(30_000, 2, 2), (30_000, 3, 3), (30_000, 3, 3)]
    plain.run()
    assert project.rows() == plain.rows()


def test_a_warehouse_with_price_history_has_the_same_rows_and_keys_after_each_move(spark, mariadb, tmp_path):
    first = date(2025, 3, 25)
    shop = Shop(sales=3_000, products=40, first_day=first, last_day=first + timedelta(19), days_between_price_changes=5)
    project = Project(tmp_path / "metro", f"duckdb:///{tmp_path / 'first.duckdb'}", f"sqlite:///{tmp_path / 'shop.db'}")
    project.as_metro()
    for day in shop.price_days:
        shop.write(project.source, tables=["products"], as_of=day, replace=True)
        project.run(tables=["ods_products"], as_of=day)
    shop.write(project.source, tables=["customers", "transactions"])
    project.run()
    original = project.rows(layers=("ods_", "dw_", "dm_", "meta_quarantine"), audit=("_batch", "batch_id"))
    assert len(original["dw_dim_product"]) > shop.products + 10

    derived = [name for name in project.context().tasks if not name.startswith("ods_")]
    for number, warehouse in enumerate((mariadb.new_database(), new_warehouse_on(spark, tmp_path))):
        back_up(project.context(), backup := tmp_path / f"backup-{number}")
        project.warehouse = warehouse
        restore(project.context(), backup)
        project.run(tables=derived, full_refresh=True)
        assert project.rows(layers=("ods_", "dw_", "dm_", "meta_quarantine"), audit=("_batch", "batch_id")) == original

    back_up(project.context(), tmp_path / "home")
    project.warehouse = f"duckdb:///{tmp_path / 'last.duckdb'}"
    restore(project.context(), tmp_path / "home")
    assert project.rows(layers=("ods_",)) == {table: rows for table, rows in original.items() if "ods_" in table}
