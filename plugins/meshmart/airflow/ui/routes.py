"""The pages' URLs. Airflow leaves a plugin's routes open, so the app itself asks for the login."""

import logging
from typing import Annotated
from urllib.parse import quote, urlencode

from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from meshmart.airflow.links import URL_PREFIX, airflow_path
from meshmart.airflow.ui import endpoint
from meshmart.airflow.ui.served_project import served_project
from meshmart.airflow.ui.viewer import AirflowViewer
from meshmart.core.errors import DeclarationError
from meshmart.pages.editions import FORMATS
from meshmart.pages.rendering import PAGE_POLICY, REPORT_POLICY, Paths, render
from meshmart.pages.site import Site
from meshmart.pages.viewer import MAIN_DAG, NotFoundError, RefusedError

log = logging.getLogger(__name__)

# FastAPI's documentation routes would skip the dependency.
app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None, redirect_slashes=False)
app.include_router(endpoint.router)
_PATHS = Paths(airflow_path(), airflow_path() + URL_PREFIX)


def _site(user: GetUserDep) -> Site:
    viewer = AirflowViewer(user)
    try:
        return Site(served_project(), viewer, _PATHS)
    except DeclarationError:
        # The message can quote the project's files.
        if viewer.may_see(MAIN_DAG):
            raise
        raise RefusedError from None


SiteDep = Annotated[Site, Depends(_site)]


def _headers(policy: str) -> dict[str, str]:
    return {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def _page(html: str, status: int = 200) -> Response:
    return HTMLResponse(html, status, _headers(PAGE_POLICY))


def _message(status: int, headline: str, text: str) -> Response:
    return _page(render("message", _PATHS, headline=headline, text=text), status)


@app.exception_handler(HTTPException)
async def to_login(request: Request, error: HTTPException) -> Response:
    """A browser whose login has expired gets the login page, and then this one. Programs get the status."""
    is_page = "text/html" in request.headers.get("accept", "") and f"{URL_PREFIX}/api/" not in request.url.path
    if not is_page or error.status_code not in (401, 403):
        return await http_exception_handler(request, error)
    here = f"{_PATHS.pages}{request.url.path.partition(URL_PREFIX)[2]}?{request.url.query}".rstrip("?")
    return RedirectResponse(f"{_PATHS.airflow}/api/v2/auth/login?{urlencode({'next': here})}", 303)


@app.exception_handler(RefusedError)
def refused(request: Request, error: RefusedError) -> Response:
    return _message(403, "Not allowed", "This page is for those who may see the DAG behind it.")


@app.exception_handler(NotFoundError)
def not_found(request: Request, error: NotFoundError) -> Response:
    return _message(404, "Not available", str(error))


@app.exception_handler(DeclarationError)
def unreadable(request: Request, error: DeclarationError) -> Response:
    """Without the declarations, nobody knows what to mask."""
    return _message(503, "The project cannot be read", str(error))


@app.exception_handler(OSError)
def storage_is_away(request: Request, error: OSError) -> Response:
    log.warning("The pages' storage cannot be read: %s", error)
    return _message(503, "The storage cannot be read", "The API server's log says why.")


@app.get("/")
def overview(site: SiteDep) -> Response:
    return _page(site.overview())


@app.get("/run")
def run(site: SiteDep, dag_id: str, run_id: str) -> Response:
    return _page(site.run(dag_id, run_id))


@app.get("/quarantine")
def quarantine(
    site: SiteDep, table: str | None = None, page: int = 1, search: str = "", sort: str = "", descending: bool = False
) -> Response:
    return _page(site.quarantine(table, page, search, sort, descending))


@app.get("/quarantine/{table}.csv")
def quarantine_csv(site: SiteDep, table: str) -> Response:
    # The byte order mark tells Excel that the file is UTF-8.
    content = site.quarantine_csv(table).encode("utf-8-sig")
    headers = _headers(PAGE_POLICY) | {"Content-Disposition": "attachment"}
    return Response(content, headers=headers, media_type=FORMATS["csv"])


@app.get("/restatements")
def restatements(site: SiteDep) -> Response:
    return _page(site.restatements())


@app.get("/lineage")
def lineage(site: SiteDep) -> Response:
    return _page(site.lineage())


@app.get("/catalogue")
def catalogue(site: SiteDep) -> Response:
    return _page(site.catalogue())


@app.get("/reports")
def reports(site: SiteDep, before: str | None = None) -> Response:
    return _page(site.reports(before))


@app.get("/reports/{edition}/{name}")
def report(site: SiteDep, edition: str, name: str) -> Response:
    return _page(site.report(edition, name))


@app.get("/files/{edition}/{name}.{suffix}")
def report_file(site: SiteDep, edition: str, name: str, suffix: str) -> Response:
    file = site.report_file(edition, name, suffix)
    disposition, download_as = "inline" if suffix == "html" else "attachment", site.download_name(edition, name, suffix)
    download = {"Content-Disposition": f'{disposition}; filename="{quote(download_as)}"'}
    return Response(file.read_bytes(), headers=_headers(REPORT_POLICY) | download, media_type=FORMATS[suffix])


@app.get("/{rest:path}")
def anything_else(rest: str) -> Response:
    raise NotFoundError("There is no such page.")
