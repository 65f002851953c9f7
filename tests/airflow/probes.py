"""Questions for Airflow. They are asked in a process of their own, since importing it takes over logging."""

import os
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest


def enter(home):
    os.environ.update(AIRFLOW_HOME=str(home), AIRFLOW__CORE__LOAD_EXAMPLES="False")
    import airflow  # noqa: F401


def set_up(environment):
    os.environ.update(environment)
    from meshmart.local.metadata import prepare

    prepare()


def run_dag(dag_id, form):
    """Each task's state after a whole run, with no pause before a retry."""
    from airflow.dag_processing.dagbag import DagBag

    from meshmart.airflow.wiring import RETRIES

    RETRIES.update(retry_delay=timedelta(0), retry_exponential_backoff=0)
    run = DagBag().dags[dag_id].test(logical_date=None, run_conf=form)
    return {task.task_id: str(task.state) for task in run.get_task_instances()}


def parse(dags_folder, environment=()):
    """The import errors, the DAGs as plain values, and which heavy libraries were imported."""
    from airflow.dag_processing.dagbag import DagBag
    from airflow.serialization.serialized_objects import DagSerialization

    with patch.dict(os.environ, environment):
        bag = DagBag(dags_folder)
    dags = {}
    for dag in bag.dags.values():
        tasks = {
            task.task_id: SimpleNamespace(
                operator=task.task_type,
                upstream=task.upstream_task_ids,
                groups=(
                    task.task_group.parent_group and task.task_group.parent_group.group_id,
                    task.task_group.group_id,
                ),
                trigger_rule=task.trigger_rule.value,
                alerts=len(task.on_failure_callback),
                retries=task.retries,
                limit=task.execution_timeout,
                flow=getattr(task, "flow", None),
                outlets=[asset.name for asset in task.outlets],
                start_date=task.start_date,
            )
            for task in dag.tasks
        }
        dags[dag.dag_id] = SimpleNamespace(tasks=tasks, stored=DagSerialization.to_dict(dag)["dag"])
    return SimpleNamespace(errors=bag.import_errors, dags=dags, modules=set(sys.modules))


def grid(dags_folder, dag_id):
    """The groups and tasks as Airflow's grid nests and orders them."""
    from airflow.api_fastapi.core_api.services.ui.task_group import task_group_to_dict_grid
    from airflow.dag_processing.dagbag import DagBag
    from airflow.serialization.serialized_objects import DagSerialization

    def nested(node):
        return {child["id"]: nested(child) for child in node["children"] or ()}

    stored = DagSerialization.from_dict(DagSerialization.to_dict(DagBag(dags_folder).dags[dag_id]))
    return nested(task_group_to_dict_grid(stored.task_group))


def connections(root, environment):
    from meshmart.airflow.connections import resolve_connections

    (Path(root) / "meshmart.yaml").touch()
    with patch.dict(os.environ, environment):
        resolved = resolve_connections(Path(root))
    return resolved.source, resolved.warehouse


def as_logged(root, environment, text):
    from airflow.sdk._shared.secrets_masker import redact

    connections(root, environment)
    return redact(text)


def connections_while_api_server_fails(root):
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import ErrorResponse

    def send(message):
        raise AirflowRuntimeError(ErrorResponse(error=ErrorType.API_SERVER_ERROR))

    with patch.object(task_runner, "SUPERVISOR_COMMS", SimpleNamespace(send=send), create=True):
        return connections(root, {})


def failure_of(operator, arguments, environment):
    """Whether Airflow retries what a task raises, and its message."""
    from airflow.sdk.exceptions import AirflowFailException

    from meshmart.airflow import operators

    task = getattr(operators, operator)(task_id="probe", **arguments)
    context = {"dag_run": SimpleNamespace(run_type="manual"), "params": {}, "run_id": "probe"}
    with patch.dict(os.environ, environment), pytest.raises(Exception) as failure:
        task.execute(context)
    assert failure.value.__context__ is None
    return not isinstance(failure.value, AirflowFailException), str(failure.value)


def execute(root, dag_id, conf, only=()):
    """What each of a DAG's working tasks raises in a run with this conf."""
    from airflow.dag_processing.dagbag import DagBag

    dag, ends = DagBag(root / "dags").dags[dag_id], {}
    context = {"dag_run": SimpleNamespace(run_type="manual", conf=conf), "params": conf, "run_id": "probe"}
    for task in (task for task in dag.tasks if task.task_id in (only or {*dag.task_ids} - {"loaded"})):
        environment = {"MESHMART_WAREHOUSE": f"duckdb:///{root}/.meshmart/warehouse.duckdb"}
        with patch.dict(os.environ, environment), pytest.raises(Exception) as end:
            task.execute(context)
        ends[task.task_id] = f"{end.type.__name__}: {end.value}"
    return ends


def announces(root, warehouse):
    """Whether the marts are announced, if they never were before."""
    from airflow.sdk.exceptions import AirflowSkipException

    from meshmart.airflow.marts import MARTS, AnnounceMartsOperator

    none_before = SimpleNamespace(ascending=lambda _: SimpleNamespace(limit=lambda _: []))
    context = {"dag_run": SimpleNamespace(run_type="manual"), "params": {}, "run_id": "probe"}
    context |= {"inlet_events": {MARTS: none_before}, "outlet_events": {MARTS: (event := SimpleNamespace(extra=None))}}
    with patch.dict(os.environ, MESHMART_WAREHOUSE=warehouse), suppress(AirflowSkipException):
        AnnounceMartsOperator(task_id="probe", project_root=root).execute(context)
    return event.extra is not None
