"""The routes that render a page. They parse their own bodies, so that all errors are `{error}`."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from ujin.config import Config
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, Skipped, UjinError
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import NoBrowserFree
from ujin.scrape.rendering import (
    MarkdownRequest,
    PageRequest,
    RenderService,
    Reply,
    ScaleRequest,
    ScreenshotRequest,
    Viewport,
)
from ujin.session.resources import Resources
from ujin.utils.threads import compute
from ujin.web.app import Json

_IMAGE: dict[int | str, dict[str, Any]] = {200: {"content": {"image/*": {}}}}


class RenderError(BaseModel):
    error: str


class _Timed(BaseModel):
    url: str
    took_ms: int


class Html(_Timed):
    html: str


class Markdown(_Timed):
    markdown: str


class Screenshot(_Timed):
    bucket: str
    key: str
    public_url: str
    bytes: int
    format: str
    width: int
    height: int


class PoolStats(BaseModel):
    config: dict[str, Any]
    counts: dict[str, int]
    instances: list[dict[str, Any]]
    events: list[dict[str, Any]]
    utilization: list[dict[str, Any]]
    last_supervisor_run_at: str


def rendering_routes(resources: Resources) -> APIRouter:
    router = APIRouter(responses={"default": {"model": RenderError, "description": "An error"}})
    service = RenderService(resources, operator=False)

    @router.post("/html", response_model=Html, openapi_extra=_request_body(PageRequest))
    async def html(request: Request) -> Response:
        """Get a page's HTML after its scripts have run."""
        return await _respond(request, service.html)

    @router.post("/markdown", response_model=Markdown, openapi_extra=_request_body(MarkdownRequest))
    async def markdown(request: Request) -> Response:
        return await _respond(request, service.markdown)

    @router.post(
        "/screenshot", response_model=Screenshot, openapi_extra=_request_body(ScreenshotRequest)
    )
    async def screenshot(request: Request, inline: bool = False) -> Response:
        """Take a picture of the viewport. With `inline`, the reply includes `image_base64`."""
        address = str(request.base_url) if request.app.state.is_reachable else None
        return await _respond(
            request, partial(service.screenshot, service_url=address, inline=inline)
        )

    @router.get("/screenshots/{name:path}", response_class=FileResponse, responses=_IMAGE)
    def stored_screenshot(name: str) -> Response:
        return FileResponse(service.screenshots.path(f"screenshots/{name}"))

    @router.get("/stats", response_model=PoolStats)
    async def pool_stats() -> Response:
        return Json(service.stats())

    @router.post("/pool/scale", response_model=PoolStats, openapi_extra=_request_body(ScaleRequest))
    async def pool_scale(request: Request) -> Response:
        # A cancelled resize would leave the pool at neither size.
        return await _respond(request, lambda fields: asyncio.shield(service.scale(fields)))

    return router


async def _respond(request: Request, work: Callable[[Any], Awaitable[Reply]]) -> Response:
    try:
        fields = _parsed(await request.body())
        return await compute(Json, await _until_disconnect(request, work(fields)))
    except UjinError as error:
        return Json({"error": secrets.hide(str(error))}, _status(error))


async def _until_disconnect(request: Request, work: Awaitable[Reply]) -> Reply:
    """Await `work`, but cancel it to free its browser if the client leaves. Nothing is cached."""
    working = asyncio.ensure_future(work)
    gone = asyncio.ensure_future(request.receive())  # only a disconnect can follow the body
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise Skipped("the client has gone")
        return working.result()
    finally:
        working.cancel()
        gone.cancel()


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ConfigError("the body should be a JSON object")
    return fields


def _status(error: UjinError) -> int:
    if isinstance(error, NoBrowserFree) or (isinstance(error, Skipped) and error.retry_after):
        return 503
    return 400 if isinstance(error, ConfigError | EgressRefused | Skipped) else 502


def _request_body(model: type[Config]) -> dict[str, Any]:
    schema = model.model_json_schema()
    if schema.pop("$defs", None):  # inline it: OpenAPI resolves a $ref from the document's root
        schema["properties"]["viewport"] = Viewport.model_json_schema()
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
