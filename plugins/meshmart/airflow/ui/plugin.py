"""What meshmart adds to Airflow's API server. Every Airflow process imports this, so it imports little."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from airflow.sdk.plugins_manager import AirflowPlugin

from meshmart.airflow.links import RUN_TAB, URL_PREFIX, QualityReportLink, airflow_path
from meshmart.airflow.operators import ProjectOperator

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send


class _Pages:
    """Imports the routes at the first request, which only the API server gets."""

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from meshmart.airflow.ui.routes import app

        await app(scope, receive, send)


def _with_forms_guarded(app: "ASGIApp") -> "ASGIApp":
    async def guarded(scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope.get("method") != "POST" or "/api/v2/" not in scope["path"]:
            return await app(scope, receive, send)
        from meshmart.airflow.ui.guard import guard

        await guard(app, scope, receive, send)

    return guarded


def _guarded_on_sqlite(app: "ASGIApp") -> "ASGIApp":
    from airflow.configuration import conf

    from meshmart.airflow.sqlite_writers import OneWriterAtATime

    on_sqlite = conf.get_mandatory_value("database", "sql_alchemy_conn").startswith("sqlite")
    return OneWriterAtATime(app) if on_sqlite else app


def _family(operator: type[ProjectOperator]) -> Iterator[type[ProjectOperator]]:
    yield operator
    for child in operator.__subclasses__():
        yield from _family(child)


class _LinkOfUnfinishedTasks(QualityReportLink):
    """An operator's own link is stored when its task ends. The API server computes this one, also for a killed task."""

    operators = list(_family(ProjectOperator))


class MeshmartPlugin(AirflowPlugin):
    name = "meshmart"
    fastapi_apps = [{"name": "meshmart", "app": _Pages(), "url_prefix": URL_PREFIX}]
    fastapi_root_middlewares = [
        {"name": "meshmart: refuse forms that a run cannot honour", "middleware": _with_forms_guarded},
        {"name": "meshmart: one writer at a time on SQLite", "middleware": _guarded_on_sqlite},
    ]
    operator_extra_links = [_LinkOfUnfinishedTasks()]
    external_views = [
        {"name": "Warehouse", "destination": "nav", "url_route": "warehouse", "href": f"{airflow_path()}{URL_PREFIX}/"},
        {
            "name": "Quality",
            "destination": "dag_run",
            "url_route": RUN_TAB,
            "href": f"{airflow_path()}{URL_PREFIX}/run?dag_id={{DAG_ID}}&run_id={{RUN_ID}}",
        },
    ]
