"""A page as Chromium shows it: its HTML, its Markdown or its picture. None of it is cached."""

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

    def clamp(self, name: str, asked: N) -> N:
        """Zero or less means the default."""
        value: N = asked if asked > 0 else getattr(self, f"default_{name}")
        most: N = getattr(self, f"max_{name}")
        return min(value, most)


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
    return (
        {"jpg": "jpeg", "": None}.get(name.lower(), name.lower()) if isinstance(name, str) else name
    )


class ScreenshotRequest(PageRequest):
    format: Annotated[Format | None, BeforeValidator(_format)] = None
    quality: int = 0
    device_scale_factor: float = 0


class ScaleRequest(Config):
    size: int


class RenderService:
    """Each method takes the body of its route, and raises a `ConfigError` or a `PollError`."""

    def __init__(self, resources: Resources, *, operator: bool = True) -> None:
        self._resources, settings = resources, resources.settings
        self._caller = None if operator else CallerRules(resources.options, None, look_up=False)
        self._limits, self._pool_options = RenderLimits.load(settings), PoolOptions.load(settings)
        self.screenshots = Screenshots(BucketOptions.load(settings), resources.options.data_dir)

    async def html(self, body: Any) -> Reply:
        began, asked = time.monotonic(), PageRequest.parse(body, self._caller)
        fetcher = self._fetcher(asked)
        page, _ = await self._render(fetcher, self._terms(asked))
        return _reply(fetcher, began, html=page.body.decode())

    async def markdown(self, body: Any) -> Reply:
        began, asked = time.monotonic(), MarkdownRequest.parse(body, self._caller)
        fetcher = self._fetcher(asked)
        terms = self._terms(asked, prime=asked.prime_lazy_content, mark_hidden=True)
        page, _ = await self._render(fetcher, terms)
        return _reply(
            fetcher, began, markdown=await fetcher.read(page, rendered_markdown, page.url)
        )

    async def screenshot(
        self, body: Any, service_url: str | None = None, *, inline: bool = False
    ) -> Reply:
        began, asked = time.monotonic(), ScreenshotRequest.parse(body, self._caller)
        fetcher, limits = self._fetcher(asked), self._limits
        format = asked.format or limits.default_format
        terms = self._terms(
            asked,
            screenshot=format,
            quality=limits.clamp("quality", asked.quality),
            scale=max(1.0, limits.clamp("device_scale_factor", asked.device_scale_factor)),
        )
        image = (await self._render(fetcher, terms))[1].screenshot or b""
        kept = await block(self.screenshots.keep, image, format, service_url)
        size = {
            "width": round(terms.width * terms.scale),
            "height": round(terms.height * terms.scale),
        }
        reply = _reply(fetcher, began, **kept._asdict(), bytes=len(image), format=format, **size)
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

    def _fetcher(self, asked: PageRequest) -> Fetcher:
        agent = asked.user_agent or self._limits.default_user_agent
        seconds = self._limits.clamp("timeout_ms", asked.timeout_ms) / 1000
        keys = {
            "url": asked.url,
            "timeout_secs": seconds,
            "headers": agent and {"User-Agent": agent},
        }
        config = UrlConfig.parse({key: value for key, value in keys.items() if value})
        return Fetcher(self._session(), config)

    def _terms(self, asked: PageRequest, **more: Any) -> Render:
        clamp = self._limits.clamp
        return Render(
            backend="browser",
            width=clamp("viewport_width", asked.viewport.width),
            height=clamp("viewport_height", asked.viewport.height),
            wait_ms=clamp("wait_ms", asked.wait_ms),
            network_ms=0,
            queue_secs=self._pool_options.lease_timeout,
            **more,
        )

    async def _render(self, fetcher: Fetcher, terms: Render) -> tuple[Page, Rendered]:
        try:
            return await fetcher.render(terms, fetcher.config.timeout_secs)
        except EngineRefused:
            raise
        except ConfigError as error:  # the machine lacks a browser, which is not the caller's fault
            raise RenderFailed(str(error)) from None


def _reply(fetcher: Fetcher, began: float, **fields: Any) -> Reply:
    return {"url": fetcher.url, **fields, "took_ms": round((time.monotonic() - began) * 1000)}
