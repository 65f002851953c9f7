"""Refuses a trigger or a backfill that a run could not honour, while its user still has the form open."""

import json
import re
from datetime import datetime
from typing import Any

from airflow.api_fastapi.core_api.security import bearer_scheme, get_user
from airflow.models.serialized_dag import SerializedDagModel
from airflow.sdk import timezone
from airflow.utils.session import create_session
from fastapi import HTTPException
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from meshmart.airflow.refusals import backfill_span, check_form, is_guarded
from meshmart.airflow.ui.served_project import served_project
from meshmart.airflow.ui.viewer import AirflowViewer
from meshmart.core.business_time import DAY, now, utc
from meshmart.core.errors import DeclarationError, FormError

_ROUTE = re.compile(r"/api/v2/(?:dags/(?P<dag_id>[^/]+)/dagRuns|backfills(?P<dry_run>/dry_run)?)$")
_INSTANT = TypeAdapter(datetime)

Body = dict[str, Any]


async def guard(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """What it cannot judge, such as a request without a login or with a malformed body, is left to Airflow."""
    if not (route := _ROUTE.search(scope["path"])):
        return await app(scope, receive, send)
    request = Request(scope, receive)
    content = await request.body()
    try:
        viewer = AirflowViewer(await get_user(request, None, await bearer_scheme(request)))
        is_browser = "sec-fetch-site" in request.headers or "authorization" not in request.headers
        body = await run_in_threadpool(_checked, json.loads(content), route, viewer, is_browser)
        content = json.dumps(body).encode()
    except FormError as error:
        return await JSONResponse({"detail": str(error)}, 400)(scope, receive, send)
    except (HTTPException, DeclarationError, ValueError, OverflowError):
        pass
    unread: list[Message] = [{"type": "http.request", "body": content}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    await app(scope, again, send)


def _checked(body: Any, route: re.Match[str], viewer: AirflowViewer, is_browser: bool) -> Any:
    dag_id = isinstance(body, dict) and (route["dag_id"] or body.get("dag_id"))
    if not (isinstance(dag_id, str) and viewer.may_see(dag_id)):
        return body
    with create_session(scoped=False) as session:
        dag = SerializedDagModel.get_dag(dag_id, session=session)
    given = body.get("conf" if route["dag_id"] else "dag_run_conf")
    if not (dag and is_guarded(dag.params, dag.tags) and isinstance(given, dict | None)):
        return body
    project = served_project()
    check_form(project, dag_id, dag.params, given or {})
    if "from_date" not in dag.params:
        return body
    if route["dag_id"]:
        if is_browser and not any((given or {}).get(name) for name in ("from_date", "to_date")):
            _refuse_other_dates(body)
        return body
    start, end = backfill_span(project.clock, _instant(body.get("from_date")), _instant(body.get("to_date")))
    # Airflow's form shows the Run Parameters whether or not it sends them, and nothing here can tell what they held.
    if is_browser and given is None and not route["dry_run"]:
        raise FormError(
            'Tick "Override parameters on existing runs", and run the backfill again. '
            "Without it, Airflow leaves out whatever is under Run Parameters."
        )
    return body | {"from_date": f"{start.isoformat()}Z", "to_date": f"{end.isoformat()}Z"}


def _refuse_other_dates(body: Body) -> None:
    logical_date = body.get("logical_date")
    if body.get("data_interval_start") or (logical_date and utc(_instant(logical_date)) < now() - DAY):
        raise FormError(
            "Logical Date and Data Interval choose no dates here, so the run would load all that is pending. "
            "Give the dates as From and To under Run Parameters, or leave those two as they were."
        )


def _instant(text: object) -> datetime:
    return timezone.coerce_datetime(_INSTANT.validate_python(text))
