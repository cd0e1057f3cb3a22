"""The rendering routes. Their errors are `{error}`, so they read their own bodies."""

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

    @router.post("/html", response_model=Html, openapi_extra=_takes(PageRequest))
    async def html(request: Request) -> Response:
        """The page's HTML, once its scripts have run."""
        return await _answer(request, service.html)

    @router.post("/markdown", response_model=Markdown, openapi_extra=_takes(MarkdownRequest))
    async def markdown(request: Request) -> Response:
        return await _answer(request, service.markdown)

    @router.post("/screenshot", response_model=Screenshot, openapi_extra=_takes(ScreenshotRequest))
    async def screenshot(request: Request, inline: bool = False) -> Response:
        """A picture of the viewport. With `inline`, the reply also has it as `image_base64`."""
        address = str(request.base_url) if request.app.state.is_reachable else None
        return await _answer(
            request, partial(service.screenshot, service_url=address, inline=inline)
        )

    @router.get("/screenshots/{name:path}", response_class=FileResponse, responses=_IMAGE)
    def stored_screenshot(name: str) -> Response:
        return FileResponse(service.screenshots.path(f"screenshots/{name}"))

    @router.get("/stats", response_model=PoolStats)
    async def pool_stats() -> Response:
        return Json(service.stats())

    @router.post("/pool/scale", response_model=PoolStats, openapi_extra=_takes(ScaleRequest))
    async def pool_scale(request: Request) -> Response:
        # Cut short, it would leave the pool at neither size.
        return await _answer(request, lambda fields: asyncio.shield(service.scale(fields)))

    return router


async def _answer(request: Request, work: Callable[[Any], Awaitable[Reply]]) -> Response:
    try:
        fields = _parsed(await request.body())
        return await compute(Json, await _while_wanted(request, work(fields)))
    except UjinError as error:
        return Json({"error": secrets.hide(str(error))}, _status(error))


async def _while_wanted(request: Request, work: Awaitable[Reply]) -> Reply:
    """No render is cached, so one whose client has gone would only keep a browser from others."""
    working = asyncio.ensure_future(work)
    gone = asyncio.ensure_future(request.receive())  # after the body, only that can come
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


def _takes(model: type[Config]) -> dict[str, Any]:
    schema = model.model_json_schema()
    if schema.pop("$defs", None):  # a reference would be looked for in the whole document
        schema["properties"]["viewport"] = Viewport.model_json_schema()
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
