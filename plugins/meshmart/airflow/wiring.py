"""What a DAG file needs to put a project's steps into Airflow."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import BaseNotifier, BaseOperator, TaskGroup

from meshmart.airflow import operators
from meshmart.airflow.alerts import AlertCallback, mail_notifier
from meshmart.airflow.parquet import PublishParquetOperator
from meshmart.airflow.report_mail import MailReportsOperator
from meshmart.project.audit_order import awaited_by
from meshmart.project.current import project_at
from meshmart.project.graph import TABLES_FOLDER, Project, missing_settings, settings_file
from meshmart.project.mistakes import BrokenReport
from meshmart.project.reports import Report
from meshmart.project.settings import DAILY_FLOW
from meshmart.project.steps import LAYERS, Step, checkpoint_of

RETRIES = {"retries": 3, "retry_delay": timedelta(minutes=1), "retry_exponential_backoff": 2.0}
"""For an unreachable database and for surprises. The operators do not retry what needs a person."""

_OPERATORS = {
    kind: operator
    for operator in operators.StepOperator.__subclasses__()
    for kind in operator.kinds
    if operator is not operators.BrokenTableOperator
}
_LAYER_TIPS = {"ods": "The source's rows, as landed", "dw": "The star schema", "dm": "The marts that reports read"}


def project_of(dag_file: str) -> Project:
    """The project whose dags/ folder holds the file, at any depth, or the one that MESHMART_PROJECT names."""
    above = Path(dag_file).parents[1:]
    nearest = (folder for folder in above if settings_file(folder) or (folder / TABLES_FOLDER).is_dir())
    project = project_at(Path(os.environ.get("MESHMART_PROJECT") or next(nearest, above[0])))
    if not settings_file(project.root):
        raise missing_settings(project.root)
    return project


def task_defaults(project: Project, *notifiers: BaseNotifier) -> dict[str, Any]:
    """A DAG's `default_args`: retries, then an alert to the project's recipients and through the given notifiers."""
    if recipients := project.settings.alerts.to:
        notifiers = (mail_notifier(recipients), *notifiers)
    return RETRIES | {"on_failure_callback": [AlertCallback(notifier) for notifier in notifiers]}


def reports_of(project: Project, flow: str) -> list[Report | BrokenReport]:
    return project.reports_of(flow)


def report_tasks(project: Project, flow: str) -> BaseOperator:
    """Adds the tasks that write and mail a flow's reports to the current DAG, and returns the first."""
    write = operators.ReportsOperator(task_id="write_reports", flow=flow, project_root=project.root)
    mail = MailReportsOperator(task_id="mail_reports", flow=flow, project_root=project.root, trigger_rule="all_done")
    # A run ends as its last tasks do, and the mail goes out also when one report has failed.
    write.set_downstream([mail, EmptyOperator(task_id="all_written")])
    return write


def _subgroups(steps: list[Step], awaited: dict[str, list[str]]) -> dict[str, str]:
    """By table. Airflow cannot draw groups that wait for each other, so a dimension of a fact opens a later group."""
    names = {step.table: step.kind for step in steps if step.layer == "ods" and not awaited[step.table]}
    # The facts' places are odd: dimensions, facts, dimensions_2, facts_2.
    places: dict[str, int] = {}
    for step in (step for step in steps if step.layer == "dw"):
        earliest = max((places.get(table, 0) for table in (*step.upstream, *awaited[step.table])), default=0)
        places[step.table] = earliest + (earliest % 2 != (step.kind == "fact"))
        turn, is_fact = divmod(places[step.table], 2)
        names[step.table] = ("facts" if is_fact else "dimensions") + (f"_{turn + 1}" if turn else "")
    return names


def step_tasks(project: Project, flow: str = DAILY_FLOW) -> dict[str, BaseOperator]:
    """Adds a task for each of a flow's tables to the current DAG, in groups, with the checkpoints and `loaded`.

    A task's id is its table's name, without the groups', so that messages can say which task to clear.
    """
    steps = project.steps_of(flow)
    names = project.tasks_of(flow)
    broken = [one for table, one in project.broken.items() if table in names]
    layers = {
        layer: TaskGroup(layer, tooltip=_LAYER_TIPS[layer], prefix_group_id=False)
        for layer in LAYERS
        if any(one.layer == layer for table, one in project.tables.items() if table in names)
    }
    subgroups: dict[str, TaskGroup] = {}
    tasks: dict[str, BaseOperator] = {}
    awaited = {step.table: awaited_by(project.steps, step.table) for step in steps}
    subgroup_of = _subgroups(steps, awaited)
    for step in steps:
        group = layers[step.layer]
        if name := subgroup_of.get(step.table):
            if name not in subgroups:
                subgroups[name] = TaskGroup(name, parent_group=group, prefix_group_id=False)
            group = subgroups[name]
        task = _OPERATORS[step.kind](
            task_id=step.table,
            table=step.table,
            flow=flow,
            project_root=project.root,
            task_group=group,
            doc_md=f"{step.description}\n\nDeclared in `{step.file}`.",
        )
        task.set_upstream(
            [tasks[table] for table in dict.fromkeys((*step.upstream, *awaited[step.table])) if table in tasks]
        )
        tasks[step.table] = task
    for one in broken:
        tasks[one.table] = operators.BrokenTableOperator(
            task_id=one.table,
            table=one.table,
            flow=flow,
            project_root=project.root,
            task_group=layers[one.layer],
            doc_md=one.problem,
        )
    for one in broken:
        # Mended, a table would run before what it reads if it did not wait. Its own layer's mistakes may form a circle.
        above = (name for name in (*one.upstream, one.cause) if name in names[: names.index(one.table)])
        tasks[one.table].set_upstream([tasks[name] for name in dict.fromkeys(above)])
    earlier: list[BaseOperator] = []
    for layer, group in layers.items():
        if (name := checkpoint_of(layer)) not in names:
            continue
        # It also runs when one of its tables has failed, which holds back only the tables below that one.
        tasks[name] = operators.LayerCheckpointOperator(
            task_id=name, layer=layer, flow=flow, project_root=project.root, task_group=group, trigger_rule="all_done"
        )
        own = [step for step in steps if step.layer == layer]
        tasks[name].set_upstream([tasks[one.table] for one in broken if one.layer == layer])
        for step in own:
            tasks[step.table].set_downstream(tasks[name])
            if not any(other.table in step.upstream for other in own):
                tasks[step.table].set_upstream(earlier)
        earlier = [tasks[name]]
    # Airflow judges a run by its last tasks, and a checkpoint passes also when one of its tables has failed.
    EmptyOperator(task_id="loaded").set_upstream(list(tasks.values()))
    if project.settings.parquet:
        # Nothing waits for it, and it publishes what has passed also when a table has failed.
        publish = PublishParquetOperator(task_id="publish_parquet", project_root=project.root, trigger_rule="all_done")
        publish.set_upstream([task for name, task in tasks.items() if name in project.checkpoints])
    return tasks


def flow_tasks(project: Project, flow: str) -> list[BaseOperator]:
    """Adds a flow's steps to the current DAG, and returns the tasks that come first."""
    return [task for task in step_tasks(project, flow).values() if not task.upstream_task_ids]
