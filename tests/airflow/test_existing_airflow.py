"""An Airflow as others run it, with the lowest versions that meshmart allows.

It has PostgreSQL, FAB's logins, a Git DAG bundle and object storage. Its API server has a folder of its own, and no
copy of the project.
"""

import io
import json
import os
import shutil
import subprocess
from types import SimpleNamespace
from urllib.parse import urlencode

import pyarrow.parquet as pq
import pytest
from packaging.requirements import Requirement

from meshmart.local.scaffold import create_project
from tests.support.airflow_api import DAILY, Airflow, wait_for
from tests.support.environments import PROJECT, lowest_environment, resolved
from tests.support.mariadb_server import execute
from tests.support.ports import free_port
from tests.support.projects import REPOSITORY, Project
from tests.support.services import INHERITED, on_loopback, services
from tests.support.shops import GOODS, create_shop, declare_goods

pytestmark = pytest.mark.system

REPORTS = "/dags/olap_reports"
PROVIDERS = ("apache-airflow-providers-fab", "apache-airflow-providers-git", "asyncpg", "psycopg2-binary")
TEST_TOOLS = ("pytest", "pytest-xdist", "hypothesis", "playwright", "time-machine")
SET_UP = """
from airflow.cli.cli_parser import get_parser
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

for command in (["db", "migrate"], ["fab-db", "migrate"]):
    arguments = get_parser().parse_args(command)
    arguments.func(arguments)
with get_application_builder() as builder:
    security = builder.sm
    security.sync_roles()
    security.add_user("admin", "A", "A", "admin@example.com", security.find_role("Admin"), "admin-password")
    for user, dag_id in {"loader": "warehouse_daily", "analyst": "olap_reports", "outsider": "payroll"}.items():
        role = security.add_role(user)
        security.add_permission_to_role(role, security.create_permission("can_read", f"DAG:{dag_id}"))
        security.add_user(user, "A", "A", f"{user}@example.com", role, f"{user}-password")
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return lowest_environment(tmp_path_factory.mktemp("lowest"), *PROVIDERS, *TEST_TOOLS)


def commit(repository):
    def git(*arguments):
        author = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *author, *arguments], cwd=repository, check=True, capture_output=True).stdout

    git("init", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--message=Change the project")
    return git("rev-parse", "HEAD").decode().strip()


@pytest.fixture(scope="module")
def shop(tmp_path_factory, mariadb):
    create_project(root := tmp_path_factory.mktemp("repository"))
    for file in (root / "dags").glob("*.py"):
        if file.stem not in ("warehouse_daily", "olap_reports"):
            file.unlink()
    shop = Project(root, mariadb.new_database(), create_shop(mariadb.new_database()))
    # Without a schedule, the only runs are those that the tests start.
    shop.edit(
        "dags/warehouse_daily.py", 'CronDataIntervalTimetable("0 0 * * *", timezone=project.settings.timezone)', "None"
    )
    shop.settings(timezone="UTC", parquet=True)
    declare_goods(shop)
    shop.declare("ods_sales", kind="full", columns={"sale_id": "integer"})
    shop.declare("dm_prices", "SELECT id, name, price FROM ods_goods_current", kind="mart", key=["id"], serve=True)
    shop.write("include/sql/reports/prices.sql", "SELECT id, price FROM dm_prices ORDER BY id")
    return shop


@pytest.fixture(scope="module")
def airflow(python, shop, postgresql, object_store, tmp_path_factory):
    folder, port, bucket = tmp_path_factory.mktemp("airflow"), free_port(), object_store.new_bucket()
    url = f"http://127.0.0.1:{port}"
    bundle = {"repo_url": str(shop.root), "tracking_ref": "main", "subdir": "dags", "refresh_interval": 3}
    git = {"name": "shop", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": bundle}
    settings = {
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": postgresql.new_database(),
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__FERNET_KEY": "A" * 43 + "=",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__API__SECRET_KEY": "b" * 64,
        "AIRFLOW__API_AUTH__JWT_SECRET": "c" * 128,
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([git]),
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "20",
        "MESHMART_SOURCE": shop.source,
        "MESHMART_STORAGE": object_store.url(f"{bucket}/shop"),
        "PATH": os.pathsep.join([str(python.parent), os.environ["PATH"]]),
        "PYTHONPATH": "",
    }

    def on(machine):
        (home := folder / machine).mkdir(exist_ok=True)
        own = {"AIRFLOW_HOME": str(home), "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(home / "bundles")}
        return INHERITED | object_store.environment | on_loopback(port) | settings | own, home

    commit(shop.root)
    with services(folder) as group:
        group.run("set-up", [python, "-c", SET_UP], *on("server"))
        group.start("api-server", ["airflow", "api-server"], *on("server"))
        group.start("dag-processor", ["airflow", "dag-processor"], *on("processor"))
        group.start("scheduler", [python, "-m", "meshmart.airflow.scheduler"], *on("worker"))
        group.wait_until_healthy("api-server", url, "scheduler")
        airflow = Airflow(folder, None, url, "admin", "admin-password")
        airflow.objects = lambda: object_store.objects(bucket)
        wait_for("the DAGs", lambda: all(airflow.get(f"/api/v2{dag}").is_success for dag in (DAILY, REPORTS)))
        yield airflow


def loaded(airflow, reports):
    run_id = airflow.trigger()
    run = airflow.finished(len(airflow.runs()))[run_id]
    if reports:
        airflow.finished(reports, REPORTS)
    return SimpleNamespace(id=run_id, state=run["state"], commit=run["bundle_version"])


@pytest.fixture(scope="module")
def story(airflow, shop):
    """A run without a warehouse, and then one on each of two commits. In between, the worker loses its disk."""
    unset = loaded(airflow, reports=0)
    unset.logs = "".join(file.read_text() for file in airflow.root.glob("worker/logs/**/task_id=ods_goods/*.log"))
    airflow.connect("meshmart_warehouse", conn_type="generic", host=shop.warehouse)
    first = loaded(airflow, reports=1)
    first.served = airflow.get("/meshmart/api/tables/dm_prices").json()["rows"]

    execute(shop.source, "UPDATE goods SET price = 3")
    (shop.root / "include/tables/ods_sales.yaml").unlink()
    declare_goods(shop, columns=GOODS | {"name": {"type": "text", "personal": True}})
    later = commit(shop.root)
    wait_for("the second commit", lambda: airflow.call("GET", DAILY)["bundle_version"] == later)
    shutil.rmtree(airflow.root / "worker/bundles")
    second = loaded(airflow, reports=2)
    assert (second.commit, first.commit != later) == (later, True)
    return SimpleNamespace(unset=unset, first=first, second=second)


def run_page(run_id, dag_id="warehouse_daily"):
    return "/meshmart/run?" + urlencode({"dag_id": dag_id, "run_id": run_id})


def report_files(airflow):
    folders = sorted(airflow.result(run_id, "write_reports", REPORTS) for run_id in airflow.runs(REPORTS))
    return [f"/meshmart/files/{folder.rpartition('/')[2]}/prices.csv" for folder in folders]


def test_no_task_makes_a_warehouse_in_the_bundles_folder(story):
    assert story.unset.state == "failed"
    assert "deleted with this version of the DAG bundle. Nothing was loaded. Set MESHMART_WAREHOUSE" in story.unset.logs


def test_history_is_kept_across_two_commits_of_which_one_drops_a_table(story, shop):
    prices = execute(shop.warehouse, "SELECT CAST(price AS CHAR) FROM dw_goods WHERE id = 'g' ORDER BY valid_from")

    assert (story.first.state, story.second.state, prices) == ("success", "success", [("2.00",), ("3.00",)])


def test_an_api_server_without_the_project_shows_both_commits_runs_and_reports(story, airflow):
    for run in (story.first, story.second):
        assert "dw_goods" in airflow.get(run_page(run.id)).raise_for_status().text
    assert "dm_prices" in airflow.get("/meshmart/").raise_for_status().text
    assert [airflow.get(file).content.decode("utf-8-sig").split() for file in report_files(airflow)] == [
        ["id,price", "g,2.00"],
        ["id,price", "g,3.00"],
    ]
    assert list(airflow.root.glob("server/**/*.yaml")) + list(airflow.root.glob("**/.meshmart/quality")) == []


def test_served_rows_and_parquet_files_follow_the_latest_commit(story, airflow):
    (row,) = airflow.get("/meshmart/api/tables/dm_prices").json()["rows"]
    objects = airflow.objects()
    (file,) = json.loads(objects["shop/parquet/tables.json"])["tables"]["dm_prices"]["files"]

    assert story.first.served == [{"id": "g", "name": "tea", "price": "2.00"}]
    assert (row["price"], row["name"] == "tea") == ("3.00", False)
    assert pq.read_table(io.BytesIO(objects[f"shop/parquet/{file}"])).to_pylist() == [{"id": "g", "price": 3}]


@pytest.mark.parametrize(
    ("user", "allowed"),
    [
        ("loader", {"overview", "run", "quarantine", "lineage", "served"}),
        ("analyst", {"reports", "report", "reports' run"}),
        ("outsider", set()),
    ],
)
def test_a_user_who_is_limited_to_one_dag_sees_only_what_is_behind_it(story, airflow, user, allowed):
    pages = {
        "overview": "/meshmart/",
        "run": run_page(story.second.id),
        "quarantine": "/meshmart/quarantine/ods_goods.csv",
        "lineage": "/meshmart/lineage",
        "served": "/meshmart/api/tables/dm_prices",
        "reports": "/meshmart/reports",
        "report": report_files(airflow)[0],
        "reports' run": run_page(next(iter(airflow.runs(REPORTS))), "olap_reports"),
    }
    limited = Airflow(None, None, airflow.url, user, f"{user}-password")

    statuses = {name: limited.get(path).status_code for name, path in pages.items()}

    assert statuses == {name: 200 if name in allowed else 403 for name in pages}


def test_the_tests_that_lean_on_a_librarys_insides_pass_on_the_lowest_versions(python, mariadbd):
    tests = [
        "mysql_dialect/test_dialects.py",
        "mysql_dialect/test_precedence.py",
        "connections/test_mysql_bulk.py",
        "connections/test_tls.py",
    ]
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not spark and not airflow"]
    done = subprocess.run(
        [*command, *(f"tests/{file}" for file in tests)], cwd=REPOSITORY, capture_output=True, text=True, timeout=900
    )

    assert done.returncode == 0, done.stdout[-5000:]


def test_the_pins_resolve_beside_airflows_providers():
    versions = resolved("requirements.txt", "--group", "providers")

    assert {Requirement(one).name for one in PROJECT["dependency-groups"]["providers"]} <= versions.keys()


def test_the_package_resolves_under_airflows_constraints():
    if not (constraints := os.environ.get("MESHMART_TEST_CONSTRAINTS")):
        pytest.skip("set MESHMART_TEST_CONSTRAINTS to the file or URL of Airflow's constraints-3.N.txt")
    python = constraints.removesuffix(".txt").rpartition("-")[2]

    assert "duckdb" in resolved("pyproject.toml", "--python-version", python, "--constraints", constraints)
