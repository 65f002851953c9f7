"""The JSON endpoint of the served tables. The app that includes it asks for the login."""

from typing import Annotated
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import JSONResponse, Response

from meshmart.airflow.links import URL_PREFIX, airflow_path
from meshmart.airflow.ui.served_project import served_project
from meshmart.airflow.ui.viewer import AirflowViewer
from meshmart.core.errors import DeclarationError
from meshmart.pages.served.paging import MOST_ROWS, USUAL_ROWS, CopyGoneError, NotPublishedError, page_of

router = APIRouter(prefix="/api")


@router.get("/tables/{table}")
def rows(
    user: GetUserDep,
    table: str,
    copy_id: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=MOST_ROWS)] = USUAL_ROWS,
) -> Response:
    try:
        project = served_project()
    except DeclarationError:
        # Nobody knows then what to mask. The message could quote the project's files.
        raise HTTPException(503, "The project cannot be read. Airflow's DAG import errors say why.") from None
    if table in project.broken:
        raise HTTPException(503, "This table's declaration, or one above it, has a mistake. The overview shows it.")
    if table not in project.steps or not project.steps[table].is_served:
        raise HTTPException(404, "No such table is served. Its declaration needs `serve: true`.")
    if not any(map(AirflowViewer(user).may_see, project.flows_of[table])):
        raise HTTPException(403, "This table is for those who may see a DAG that loads it.")
    if offset and copy_id is None:
        raise HTTPException(422, "An offset needs the first page's copy_id, or pages could mix copies. Follow `next`.")
    try:
        page = page_of(project, table, copy_id, offset, limit)
    except NotPublishedError as error:
        raise HTTPException(503, str(error)) from None
    except CopyGoneError as error:
        raise HTTPException(410, str(error)) from None
    query = urlencode({"copy_id": page.copy_id, "offset": page.next_offset, "limit": limit})
    following = f"{airflow_path()}{URL_PREFIX}{router.prefix}/tables/{table}?{query}" if page.next_offset else None
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return JSONResponse({"next": following, **page.model_dump(mode="json")}, headers=headers)
