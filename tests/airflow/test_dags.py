"""The DAGs, their operators and their connections, without a scheduler."""

import json
import multiprocessing
import socket
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pytest

from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.local.scaffold import create_project
from meshmart.project.current import project_at
from meshmart.project.graph import Project
from tests.airflow import probes
from tests.support.pages import site, text
from tests.support.projects import REPOSITORY
from tests.support.shops import GOODS_HEADER, declare_shop


@pytest.fixture(scope="module")
def airflow_process(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), probes.enter, (home,)) as process:
        yield lambda probe, *arguments: process.submit(probe, *arguments).result()


@pytest.fixture(scope="module", autouse=True)
def metro(airflow_process):
    """Parsed before any other probe has imported anything."""
    return airflow_process(probes.parse, REPOSITORY / "dags")


@pytest.fixture
def own_project(tmp_path):
    create_project(tmp_path)
    (tmp_path / "meshmart.yaml").write_text("timezone: Asia/Karachi\nparallel_tasks: 2\n")
    for kind in ("full", "snapshot", "incremental", "zipper"):
        cursor = "cursor: id\n" if kind == "incremental" else ""
        declaration = f"kind: {kind}\nkey: [id]\n{cursor}columns:\n  id: bigint\n"
        (tmp_path / f"include/tables/ods_{kind}.yaml").write_text(declaration)
    return tmp_path


def test_all_dags_parse_without_loading_the_heavy_libraries(metro):
    assert metro.errors == {}
    assert set(metro.dags) == {"warehouse_daily", "olap_reports", "sales_mining", "housekeeping", "sales_live"}
    assert not metro.modules & {"great_expectations", "duckdb", "meshmart.runtime.runner", "openlineage"}
    assert all(dag.stored["doc_md"] for dag in metro.dags.values())


def test_the_tasks_follow_the_projects_steps(metro):
    tasks, steps = metro.dags["warehouse_daily"].tasks, Project.load(REPOSITORY).steps

    assert set(tasks) == {*steps, "checkpoint_ods", "checkpoint_dw", "checkpoint_dm", "loaded", "announce_marts"}
    assert all(tasks[table].upstream & set(steps) == set(step.upstream) for table, step in steps.items())
    assert (tasks["dw_fact_sales"].operator, tasks["dw_fact_sales"].groups) == ("MeshJoinOperator", ("dw", "facts"))
    assert all(task.retries and task.start_date is None for task in tasks.values())


def test_a_checkpoint_follows_its_layer_whatever_fails_and_comes_before_all_of_the_next(metro):
    tasks, steps = metro.dags["warehouse_daily"].tasks, Project.load(REPOSITORY).steps

    def above(name):
        return tasks[name].upstream.union(*map(above, tasks[name].upstream))

    for layer, following in (("ods", "dw"), ("dw", "dm"), ("dm", None)):
        name = f"checkpoint_{layer}"
        assert tasks[name].upstream == {table for table, step in steps.items() if step.layer == layer}
        assert (tasks[name].trigger_rule, tasks[name].groups[1]) == ("all_done", layer)
        assert all(name in above(table) for table, step in steps.items() if step.layer == following)


def test_airflow_can_draw_dimensions_and_facts_that_are_built_from_each_other(airflow_process, own_project):
    chain = {"dw_sales": "dw_zipper", "dw_stores": "dw_sales", "dw_regions": "dw_stores", "dw_visits": "dw_regions"}
    for table, above in (chain | {"dw_guests": "dw_visits"}).items():
        is_fact = table in ("dw_sales", "dw_visits")
        kind = f"kind: fact\nkey: id\nevent_time: id\nstream: dw/{table}.sql" if is_fact else "kind: dimension"
        (own_project / f"include/tables/{table}.yaml").write_text(kind)
        (own_project / f"include/sql/dw/{table}.sql").write_text(f"SELECT id FROM {above}")

    grid = airflow_process(probes.grid, own_project / "dags", "warehouse_daily")

    assert [(name, list(tasks)) for name, tasks in grid["dw"].items()] == [
        ("dimensions", ["dw_zipper"]),
        ("facts", ["dw_sales"]),
        ("dimensions_2", ["dw_stores", "dw_regions"]),
        ("facts_2", ["dw_visits"]),
        ("dimensions_3", ["dw_guests"]),
        ("checkpoint_dw", []),
    ]


def test_each_flow_has_the_form_of_its_own_reports_and_no_dag_without_any(airflow_process, own_project):
    (own_project / "include/sql/reports/odd.sql").write_text("SELECT id FROM ods_full WHERE id > :least")
    (own_project / "include/reports/odd.yaml").write_text(
        "flow: sales_mining\nparameters: {least: {default: SELECT 1}}"
    )
    assert "olap_reports" not in airflow_process(probes.parse, own_project / "dags").dags
    (own_project / "include/sql/reports/plain.sql").write_text("SELECT id FROM ods_full")

    dags = airflow_process(probes.parse, own_project / "dags").dags

    assert [name for name, _ in dags["olap_reports"].stored["params"]] == ["mail_to"]
    assert [name for name, _ in dags["sales_mining"].stored["params"]] == ["least", "mail_to"]


def test_recipients_give_every_task_of_every_dag_an_alert(airflow_process, metro, tmp_path):
    create_project(tmp_path, "metro")
    (tmp_path / "meshmart.yaml").write_text("alerts: {to: data-team@example.com}")

    first, second = (airflow_process(probes.parse, tmp_path / "dags").dags for _ in range(2))

    assert {task.alerts for dag in metro.dags.values() for task in dag.tasks.values()} == {0}
    alerts = {task_id: task.alerts for name in metro.dags for task_id, task in first[name].tasks.items()}
    assert (alerts.pop("cool_down"), set(alerts.values())) == (0, {1})
    # Otherwise Airflow would store a new version of the DAG at every parse.
    assert first["housekeeping"].stored == second["housekeeping"].stored


def test_every_task_that_works_has_a_limit_unless_its_dag_sets_another(airflow_process, metro, own_project):
    limits = {name: task.limit for dag in metro.dags.values() for name, task in dag.tasks.items()}
    assert (limits.pop("loop"), limits.pop("cool_down")) == (timedelta(hours=7), None)
    del limits["loaded"], limits["all_written"]
    assert set(limits.values()) == {timedelta(hours=6)}
    file = own_project / "dags/warehouse_daily.py"
    given = 'task_defaults(project) | {"execution_timeout": timedelta(hours=30)}'
    file.write_text("from datetime import timedelta\n" + file.read_text().replace("task_defaults(project)", given))

    tasks = airflow_process(probes.parse, own_project / "dags").dags["warehouse_daily"].tasks

    assert {task.limit for task in tasks.values()} == {timedelta(hours=30)}


def test_the_marts_are_announced_after_every_table_whatever_fails_and_a_failure_still_fails_the_run(metro):
    tasks = metro.dags["warehouse_daily"].tasks

    assert set(tasks) - set().union(*(task.upstream for task in tasks.values())) == {"announce_marts", "loaded"}
    assert (tasks["announce_marts"].trigger_rule, tasks["loaded"].trigger_rule) == ("all_done", "all_success")


@pytest.mark.system
def test_after_a_failure_the_marts_are_announced_only_if_a_report_is_not_held_back(airflow_process, embedded):
    declare_shop(embedded)
    embedded.settings()
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    embedded.write("include/sql/reports/priced.sql", "SELECT id, total FROM dw_goods JOIN dw_sales ON id = goods_id")
    with pytest.raises(MeshmartError, match="sales"):
        embedded.run()
    assert not airflow_process(probes.announces, embedded.root, embedded.warehouse)

    embedded.write("include/sql/reports/prices.sql", "SELECT id, price FROM dw_goods")
    assert airflow_process(probes.announces, embedded.root, embedded.warehouse)


def test_a_project_gets_its_own_operators_and_midnight_and_no_reports_dag(airflow_process, own_project):
    parsed = airflow_process(probes.parse, own_project / "dags")

    assert (parsed.errors, set(parsed.dags)) == ({}, {"warehouse_daily", "housekeeping", "sales_live"})
    daily = parsed.dags["warehouse_daily"]
    assert {table: task.operator for table, task in daily.tasks.items()} == {
        "ods_full": "FullLoadOperator",
        "ods_snapshot": "SnapshotLoadOperator",
        "ods_incremental": "IncrementalLoadOperator",
        "ods_zipper": "ZipperLoadOperator",
        "dw_zipper": "BuildTableOperator",
        "checkpoint_ods": "LayerCheckpointOperator",
        "checkpoint_dw": "LayerCheckpointOperator",
        "loaded": "EmptyOperator",
        "announce_marts": "AnnounceMartsOperator",
    }
    assert daily.stored["timetable"]["__var"] == {"expression": "0 0 * * *", "timezone": "Asia/Karachi"}
    assert daily.stored["max_active_tasks"] == 2


def test_each_flow_with_tables_has_a_dag_of_its_own_and_a_shared_mart_is_in_each(airflow_process, own_project):
    flows = "flows: {depot: {schedule: '30 6 * * *'}, by_hand: {}, unused: {}}"
    (own_project / "meshmart.yaml").write_text(f"timezone: Asia/Karachi\n{flows}\n")
    for table, flow in {"full": "depot", "snapshot": "by_hand", "incremental": "events_daily"}.items():
        with (own_project / f"include/tables/ods_{table}.yaml").open("a") as declaration:
            declaration.write(f"flow: {flow}\n")
    (own_project / "include/tables/dm_both.yaml").write_text("kind: mart")
    (own_project / "include/sql/dm/dm_both.sql").write_text("SELECT id FROM ods_full JOIN dw_zipper USING (id)")

    parsed = airflow_process(probes.parse, own_project / "dags")

    assert parsed.errors == {}
    assert set(parsed.dags) == {"warehouse_daily", "housekeeping", "events_daily", "depot", "by_hand"}
    depot, daily = parsed.dags["depot"], parsed.dags["warehouse_daily"]
    assert {name: task.upstream for name, task in depot.tasks.items()} == {
        "ods_full": set(),
        "checkpoint_ods": {"ods_full"},
        "dm_both": {"ods_full", "checkpoint_ods"},
        "checkpoint_dm": {"dm_both"},
        "loaded": {"ods_full", "checkpoint_ods", "dm_both", "checkpoint_dm"},
    }
    assert {task.flow for name, task in depot.tasks.items() if name != "loaded"} == {"depot"}
    assert ("ods_full" in daily.tasks, daily.tasks["dm_both"].flow) == (False, "warehouse_daily")
    assert daily.tasks["dm_both"].outlets == depot.tasks["dm_both"].outlets == ["meshmart_dm_both"]
    timetable = depot.stored["timetable"]["__var"]
    assert (timetable["expression"], timetable["timezone"]) == ("30 6 * * *", "Asia/Karachi")
    assert "NullTimetable" in parsed.dags["by_hand"].stored["timetable"]["__type"]
    assert parsed.dags["events_daily"].tasks["ods_incremental"].upstream == {"wait_for_files"}


def test_dag_files_in_a_subfolder_find_their_project(airflow_process, own_project):
    (own_project / "dags/retail").mkdir()
    (own_project / "dags/warehouse_daily.py").rename(own_project / "dags/retail/warehouse_daily.py")

    assert "ods_full" in airflow_process(probes.parse, own_project / "dags/retail").dags["warehouse_daily"].tasks


def test_two_settings_files_are_refused(own_project):
    (own_project / "include/meshmart.yaml").write_text("timezone: UTC")

    with pytest.raises(MeshmartError, match="Keep one"):
        project_at(own_project)


def test_meshmart_project_overrides_the_dag_files_place(airflow_process, own_project):
    parsed = airflow_process(probes.parse, REPOSITORY / "dags", {"MESHMART_PROJECT": str(own_project)})

    assert "ods_snapshot" in parsed.dags["warehouse_daily"].tasks


def test_a_project_is_read_again_only_when_one_of_its_files_has_changed(tmp_path):
    create_project(tmp_path, "metro")
    assert project_at(tmp_path) is project_at(tmp_path)

    for file in ("meshmart.yaml", "include/tables/dw_dim_date.yaml", "include/sql/dm/dm_daily_sales.sql"):
        before = project_at(tmp_path)
        (tmp_path / file).write_text((tmp_path / file).read_text() + "\n")
        assert project_at(tmp_path) is not before
    (tmp_path / "include/sql/reports/top_stores.sql").unlink()
    assert "top_stores" not in project_at(tmp_path).reports


def test_an_empty_project_has_no_dags(airflow_process, tmp_path):
    create_project(tmp_path)

    parsed = airflow_process(probes.parse, tmp_path / "dags")

    assert (parsed.errors, parsed.dags) == ({}, {})


def test_a_broken_table_and_a_broken_report_leave_every_dag_and_fail_in_their_own_tasks(airflow_process, own_project):
    (own_project / "include/tables/ods_incremental.yaml").write_text("kind: incremental\nkeys: [id]\n")
    (own_project / "include/tables/dm_below.yaml").write_text("kind: mart")
    (own_project / "include/sql/dm/dm_below.sql").write_text("SELECT id FROM ods_incremental_current")
    (own_project / "include/sql/reports/plain.sql").write_text("SELECT id FROM ods_full")
    (own_project / "include/reports/plain.yaml").write_text("titel: Plain")

    parsed = airflow_process(probes.parse, own_project / "dags")
    ends = airflow_process(probes.execute, own_project, "warehouse_daily", {}, ["ods_incremental"])

    assert (parsed.errors, set(parsed.dags)) == ({}, {"warehouse_daily", "housekeeping", "sales_live", "olap_reports"})
    tasks = parsed.dags["warehouse_daily"].tasks
    assert tasks["dm_below"].upstream == {"ods_incremental"} and "ods_incremental" not in tasks["dw_zipper"].upstream
    assert ends["ods_incremental"].startswith("FinalFailure: include/tables/ods_incremental.yaml: keys")


@pytest.mark.parametrize(
    ("conf", "reason"),
    [
        ({"to_date": "06/31/2025"}, "To (to_date) must be a date that exists"),
        ({"from": "2025-06-01"}, "warehouse_daily has no field from."),
        ({"from_date": "2025-06-02", "to_date": "2025-06-01"}, "From, 2025-06-02, is after To, 2025-06-01."),
        ({"from_date": "2999-01-01"}, "has not begun yet in the shop's time zone, Asia/Karachi."),
    ],
)
def test_a_form_that_got_past_the_api_fails_one_task_and_writes_nothing(airflow_process, own_project, conf, reason):
    ends = airflow_process(probes.execute, own_project, "warehouse_daily", conf)

    assert Counter(end.partition(":")[0] for end in ends.values()) == {"FinalFailure": 1, "AirflowSkipException": 7}
    assert all(reason in end for end in ends.values())
    assert not (own_project / ".meshmart/warehouse.duckdb").exists()
    pages = site(SimpleNamespace(root=own_project), latest="probe", states={"ods_full": "failed"})
    assert text(pages.run("warehouse_daily", "probe")).startswith("Refused")
    assert reason in text(pages.run("warehouse_daily", "probe")) and text(pages.overview()).startswith("Empty")


@pytest.mark.parametrize(
    ("connection", "location"),
    [
        (
            "mysql://me:p%40ss%2Fword@db.invalid:3307/shop?ssl_ca=ca.pem",
            "mysql+pymysql://me:p%40ss%2Fword@db.invalid:3307/shop?ssl_ca=ca.pem",
        ),
        (
            {"conn_type": "generic", "host": "mysql://db.invalid/shop", "login": "me", "password": "p@ss"},
            "mysql+pymysql://me:p%40ss@db.invalid/shop",
        ),
        ({"conn_type": "fs", "extra": {"path": "exports"}}, "{root}/exports"),
        ({"conn_type": "postgres", "host": "db.invalid", "schema": "shop"}, "postgresql://db.invalid/shop"),
        ({"conn_type": "sqlite", "host": "shop.db"}, "sqlite:///{root}/shop.db"),
        ("sqlite:////data/shop.db", "sqlite:////data/shop.db"),
        ("duckdb:///shop.duckdb", "duckdb:///{root}/shop.duckdb"),
    ],
)
def test_a_connection_becomes_a_url_or_a_folder(airflow_process, tmp_path, connection, location):
    environment = {
        "AIRFLOW_CONN_MESHMART_SOURCE": connection if isinstance(connection, str) else json.dumps(connection)
    }

    source, warehouse = airflow_process(probes.connections, tmp_path, environment)

    assert source == location.format(root=tmp_path)
    assert warehouse == f"duckdb:///{tmp_path}/.meshmart/warehouse.duckdb"


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ("mysql://me:hunter2@db.invalid/other", "disagree"),
        ("mysql://me:hunter2@db.invalid", "has no schema"),
        ("http://me:hunter2@db.invalid/warehouse", "has the type http"),
        ("mysql://me:hunter2@db.invalid:port/warehouse", "cannot read it"),
        ('{"conn_type": "mysql", "password": "hunter2"', "cannot read it"),
        ('{"conn_type": "generic", "host": "db.invalid", "password": "hunter2"}', "must be a URL"),
    ],
)
def test_an_unusable_connection_is_an_error_and_not_a_fall_back(airflow_process, tmp_path, connection, message):
    environment = {
        "AIRFLOW_CONN_MESHMART_WAREHOUSE": connection,
        "MESHMART_WAREHOUSE": "mysql+pymysql://me:hunter2@db.invalid/warehouse",
    }

    with pytest.raises(MeshmartError, match=message) as failure:
        airflow_process(probes.connections, tmp_path, environment)
    assert "hunter2" not in str(failure.value)


def test_the_secrets_in_a_spark_url_are_masked_in_task_logs(airflow_process, tmp_path):
    environment = {
        "MESHMART_WAREHOUSE": "sc://db.invalid/shop?token=opensesame&spark.hadoop.fs.s3a.secret.key=swordfish"
    }
    assert airflow_process(probes.as_logged, tmp_path, environment, "opensesame swordfish") == "*** ***"


def test_a_failed_look_up_is_not_taken_for_a_missing_connection(airflow_process, tmp_path):
    with pytest.raises(UnreachableError, match="meshmart_source"):
        airflow_process(probes.connections_while_api_server_fails, tmp_path)


def test_an_unreachable_source_is_retried(airflow_process, own_project):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        source = f"mysql+pymysql://me:hunter2@127.0.0.1:{not_listening.getsockname()[1]}/shop"
        arguments = {"project_root": own_project, "table": "ods_full"}

        retried, message = airflow_process(
            probes.failure_of,
            "FullLoadOperator",
            arguments,
            {"MESHMART_SOURCE": source, "MESHMART_WAREHOUSE": f"duckdb:///{own_project}/warehouse.duckdb"},
        )

    assert retried
    assert "127.0.0.1" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(("operator", "expected"), [("FullLoadOperator", "full"), ("MeshJoinOperator", "kind fact")])
def test_what_needs_a_person_is_not_retried(airflow_process, own_project, tmp_path_factory, operator, expected):
    arguments = {"project_root": own_project, "table": "ods_full"}
    environment = {
        "MESHMART_SOURCE": str(tmp_path_factory.mktemp("no_exports")),
        "MESHMART_WAREHOUSE": f"duckdb:///{own_project}/warehouse.duckdb",
    }

    retried, message = airflow_process(probes.failure_of, operator, arguments, environment)

    assert not retried
    assert expected in message
