"""Answers the pages' questions from Airflow's auth manager and metadata database."""

from collections.abc import Mapping
from datetime import datetime

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.models import DagModel, DagRun, TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from meshmart.core.business_time import utc


class AirflowViewer:
    """Lasts for one request."""

    def __init__(self, user: BaseUser) -> None:
        self._user = user
        self._verdicts: dict[str, bool] = {}

    def may_see(self, dag_id: str) -> bool:
        if dag_id not in self._verdicts:
            details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
            self._verdicts[dag_id] = get_auth_manager().is_authorized_dag(
                method="GET", details=details, user=self._user
            )
        return self._verdicts[dag_id]

    def latest_run(self, dag_id: str) -> str | None:
        started = select(DagRun.run_id).where(DagRun.dag_id == dag_id, DagRun.start_date.is_not(None))
        with create_session(scoped=False) as session:
            return session.scalar(started.order_by(DagRun.start_date.desc()).limit(1))

    def task_states(self, dag_id: str, run_id: str) -> Mapping[str, str | None]:
        query = select(TaskInstance.task_id, TaskInstance.state).filter_by(dag_id=dag_id, run_id=run_id)
        with create_session(scoped=False) as session:
            return {task.task_id: task.state for task in session.execute(query)}

    def ended_at(self, dag_id: str, run_id: str, task: str) -> datetime | None:
        query = select(TaskInstance.end_date).filter_by(dag_id=dag_id, run_id=run_id, task_id=task)
        with create_session(scoped=False) as session:
            return utc(ended) if (ended := session.scalar(query.limit(1))) else None
