"""Builds the FastAPI app that each service starts from, with its error handling and WebSockets."""

import asyncio
import json
import math
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel

from ujin import __version__
from ujin.config.secrets import secrets
from ujin.errors import Conflict, NotFound, StoreError, UjinError, Unavailable
from ujin.runtime.hub import Hub
from ujin.scrape import HostCooldown, ScrapeError

_STATUSES: dict[type, int] = {
    NotFound: 404,
    Conflict: 409,
    StoreError: 503,
    Unavailable: 503,
    ScrapeError: 502,
    HostCooldown: 429,
}
_TRY_AGAIN_LATER = 1013


class Error(BaseModel):
    detail: str


class Json(Response):
    """A JSON response that escapes lone surrogates, which fetched data may hold.

    FastAPI does not validate a returned response, so the route's model is only documentation.
    """

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def status_of(error: UjinError) -> int:
    return _STATUSES.get(type(error), 400)


def make_app(title: str, summary: str) -> FastAPI:
    app = FastAPI(
        title=title,
        summary=summary,
        version=__version__,
        responses={"default": {"model": Error, "description": "An error"}},
        generate_unique_id_function=lambda route: route.name,
    )
    #: Factories of async context managers, which stay entered while the server runs.
    app.state.lifespans = []
    #: False if only this process calls the app, so that a URL to it would lead nowhere.
    app.state.is_reachable = True

    @app.exception_handler(UjinError)
    async def refused(request: Request, error: UjinError) -> Response:
        response = Json({"detail": secrets.hide(str(error))}, status_of(error))
        if isinstance(error, HostCooldown):
            response.headers["Retry-After"] = str(math.ceil(error.retry_after))
        return response

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # Leave out the `input` field, in which FastAPI would echo any secrets.
        problems = [
            {key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()
        ]
        return Json({"detail": problems}, 422)

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> Response:
        return Json({"detail": "internal error; the service's log has the cause"}, 500)

    return app


def add_versioned(app: FastAPI, router: APIRouter) -> None:
    """Serve a router under /api/v1, and also without the prefix as an undocumented short form."""
    app.include_router(router, prefix="/api/v1")
    app.include_router(router, include_in_schema=False)


def add_stream(app: FastAPI, path: str, hub: Hub) -> None:
    """Serve a hub's events on a WebSocket."""

    @app.websocket(path)
    async def stream(socket: WebSocket) -> None:
        with hub.listen() as listener:
            await socket.accept()

            async def send() -> None:
                with suppress(WebSocketDisconnect, RuntimeError):  # the client has left
                    while (text := await listener.next()) is not None:
                        await socket.send_text(text)
                    await socket.close(_TRY_AGAIN_LATER, "too far behind")

            sending = asyncio.create_task(send())
            try:
                while (await socket.receive())["type"] != "websocket.disconnect":
                    pass
            finally:
                sending.cancel()
