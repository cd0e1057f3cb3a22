"""Renders a page in Chromium as HTML, Markdown or a screenshot. Nothing here is cached."""

import time
from base64 import b64encode
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt

from ujin.config import Config, Url
from ujin.config.environment import EnvSettings
from ujin.errors import ConfigError
from ujin.extract.markdown import rendered_markdown
from ujin.fetch import Fetcher, UrlConfig
from ujin.handlers.browser.pool import Pool, PoolOptions
from ujin.handlers.callers import CallerRules
from ujin.handlers.render import EngineRefused, Format, Render, Rendered, RenderFailed, choose
from ujin.handlers.renderer import RenderDownloadHandler
from ujin.scrape.screenshots import BucketOptions, Screenshots
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.store.baseline import Page
from ujin.utils.threads import block

N = TypeVar("N", int, float)

Reply = dict[str, Any]


class RenderLimits(EnvSettings):
    """The default and the maximum of each option of a render."""

    default_viewport_width: PositiveInt = Field(1440, alias="UJIN_DEFAULT_VIEWPORT_WIDTH")
    default_viewport_height: PositiveInt = Field(756, alias="UJIN_DEFAULT_VIEWPORT_HEIGHT")
    default_wait_ms: PositiveInt = Field(2000, alias="UJIN_DEFAULT_WAIT_MS")
    default_timeout_ms: PositiveInt = Field(30_000, alias="UJIN_DEFAULT_TIMEOUT_MS")
    default_quality: int = Field(100, ge=1, le=100, alias="UJIN_DEFAULT_QUALITY")
    default_device_scale_factor: float = Field(1, ge=1, alias="UJIN_DEFAULT_DEVICE_SCALE_FACTOR")
    default_format: Format = Field("jpeg", alias="UJIN_DEFAULT_FORMAT")
    default_user_agent: str = Field("", alias="UJIN_DEFAULT_USER_AGENT")
    max_viewport_width: PositiveInt = Field(2560, alias="UJIN_MAX_VIEWPORT_WIDTH")
    max_viewport_height: PositiveInt = Field(2560, alias="UJIN_MAX_VIEWPORT_HEIGHT")
    max_wait_ms: PositiveInt = Field(20_000, alias="UJIN_MAX_WAIT_MS")
    max_timeout_ms: PositiveInt = Field(60_000, alias="UJIN_MAX_TIMEOUT_MS")
    max_quality: int = Field(100, ge=1, le=100, alias="UJIN_MAX_QUALITY")
    max_device_scale_factor: float = Field(3, ge=1, alias="UJIN_MAX_DEVICE_SCALE_FACTOR")

    def clamp(self, name: str, wanted: N) -> N:
        """Limit a value to its maximum. Zero or less means the default."""
        value: N = wanted if wanted > 0 else getattr(self, f"default_{name}")
        maximum: N = getattr(self, f"max_{name}")
        return min(value, maximum)


class Viewport(Config):
    width: int = 0
    height: int = 0


class PageRequest(Config):
    url: Url
    viewport: Viewport = Viewport()
    user_agent: str = ""
    wait_ms: int = Field(0, description="The longest wait for the page to settle.")
    timeout_ms: int = 0


class MarkdownRequest(PageRequest):
    prime_lazy_content: bool = Field(False, description="Scroll through the page first.")


def _format(name: Any) -> Any:
    aliases = {"jpg": "jpeg", "": None}
    return aliases.get(name.lower(), name.lower()) if isinstance(name, str) else name


class ScreenshotRequest(PageRequest):
    format: Annotated[Format | None, BeforeValidator(_format)] = None
    quality: int = 0
    device_scale_factor: float = 0


class ScaleRequest(Config):
    size: int


class RenderService:
    """Each method takes the body of its render route, and raises `ConfigError` or `PollError`."""

    def __init__(self, resources: Resources, *, operator: bool = True) -> None:
        self._resources, settings = resources, resources.settings
        self._caller = None if operator else CallerRules(resources.options, None, look_up=False)
        self._limits, self._pool_options = RenderLimits.load(settings), PoolOptions.load(settings)
        self.screenshots = Screenshots(BucketOptions.load(settings), resources.options.data_dir)

    async def html(self, body: Any) -> Reply:
        started, request = time.monotonic(), PageRequest.parse(body, self._caller)
        fetcher = self._fetcher(request)
        page, _ = await self._render(fetcher, self._render_options(request))
        return _reply(fetcher, started, html=page.body.decode())

    async def markdown(self, body: Any) -> Reply:
        started, request = time.monotonic(), MarkdownRequest.parse(body, self._caller)
        fetcher = self._fetcher(request)
        render = self._render_options(request, prime=request.prime_lazy_content, mark_hidden=True)
        page, _ = await self._render(fetcher, render)
        return _reply(
            fetcher, started, markdown=await fetcher.read(page, rendered_markdown, page.url)
        )

    async def screenshot(
        self, body: Any, service_url: str | None = None, *, inline: bool = False
    ) -> Reply:
        started, request = time.monotonic(), ScreenshotRequest.parse(body, self._caller)
        fetcher, limits = self._fetcher(request), self._limits
        format = request.format or limits.default_format
        render = self._render_options(
            request,
            screenshot=format,
            quality=limits.clamp("quality", request.quality),
            scale=max(1.0, limits.clamp("device_scale_factor", request.device_scale_factor)),
        )
        image = (await self._render(fetcher, render))[1].screenshot or b""
        stored = await block(self.screenshots.keep, image, format, service_url)
        reply = _reply(fetcher, started, **stored._asdict(), bytes=len(image), format=format)
        reply["width"] = round(render.width * render.scale)
        reply["height"] = round(render.height * render.scale)
        return reply | ({"image_base64": b64encode(image).decode()} if inline else {})

    def stats(self) -> Reply:
        return self._pool().stats()

    async def scale(self, body: Any) -> Reply:
        size = ScaleRequest.parse(body).size
        choose(self._resources.options, "browser", operator=not self._caller)
        self._pool().scale(size)
        return self.stats()

    def _pool(self) -> Pool:
        return RenderDownloadHandler.of(self._session().crawler).browser.pool()

    def _session(self) -> Session:
        session = self._resources.session
        if session is None or session.closing:
            raise RenderFailed("the service is not open")
        return session.at_level(operator=not self._caller)

    def _fetcher(self, request: PageRequest) -> Fetcher:
        agent = request.user_agent or self._limits.default_user_agent
        seconds = self._limits.clamp("timeout_ms", request.timeout_ms) / 1000
        headers = agent and {"User-Agent": agent}
        keys = {"url": request.url, "timeout_secs": seconds, "headers": headers}
        config = UrlConfig.parse({key: value for key, value in keys.items() if value})
        return Fetcher(self._session(), config)

    def _render_options(self, request: PageRequest, **more: Any) -> Render:
        clamp = self._limits.clamp
        return Render(
            backend="browser",
            width=clamp("viewport_width", request.viewport.width),
            height=clamp("viewport_height", request.viewport.height),
            wait_ms=clamp("wait_ms", request.wait_ms),
            network_ms=0,
            queue_secs=self._pool_options.lease_timeout,
            **more,
        )

    async def _render(self, fetcher: Fetcher, render: Render) -> tuple[Page, Rendered]:
        try:
            return await fetcher.render(render, fetcher.config.timeout_secs)
        except EngineRefused:
            raise
        except (
            ConfigError
        ) as error:  # a missing browser is the server's error, and not the caller's
            raise RenderFailed(str(error)) from None


def _reply(fetcher: Fetcher, started: float, **fields: Any) -> Reply:
    return {"url": fetcher.url, **fields, "took_ms": round((time.monotonic() - started) * 1000)}
