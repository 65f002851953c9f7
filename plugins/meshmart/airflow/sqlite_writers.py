"""Keeps Airflow's API server from deadlocking when Airflow's own database is SQLite.

Airflow logs a user's action from the server's event loop, and waits there for SQLite's one write lock. If another
request holds the lock, such as a task's heartbeat, that one needs the loop to commit. The whole server then stands
still until the wait times out, and the action fails.
"""

import asyncio

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp


class OneWriterAtATime(BaseHTTPMiddleware):
    """A turn lasts from a request's last byte to its response's first, so a client that stalls holds nobody up."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(app)
        self._turn = asyncio.Lock()

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if request.method in ("GET", "HEAD"):
            return await call_next(request)
        try:
            await request.body()
        except ClientDisconnect:
            return Response(status_code=400)
        async with self._turn:
            return await call_next(request)
