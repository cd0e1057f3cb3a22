"""The engine's side of a running crawler, and the crawler that is embedded when none runs."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object
from scrapy.utils.reactor import is_reactor_installed

from ujin import internals
from ujin.adapt.caps import RateCaps
from ujin.adapt.limiter import LearnedRateLimiter, RateLimiter
from ujin.addon import per_host_concurrency
from ujin.errors import PollError, TooLarge, UjinError, Unreachable, describe
from ujin.handlers.base import ProxyFailed, too_large
from ujin.handlers.guard import EgressGuard
from ujin.handlers.visit import Visit
from ujin.options import Options
from ujin.outputs import Outputs
from ujin.registry import BuildContext
from ujin.robots import RobotsCache
from ujin.rules import Rules
from ujin.store import MEMORY, Database, SiteStore

_NO_REPLY = (
    exceptions.CannotResolveHostError,
    exceptions.DownloadConnectionRefusedError,
    exceptions.DownloadFailedError,
    exceptions.DownloadTimeoutError,
)
_NO_PAGE = (exceptions.IgnoreRequest, exceptions.NotSupported)


@dataclass
class Resources:
    """What the engine shares with middlewares and pipelines, as its spider's `resources`."""

    options: Options
    database: Database
    sites: SiteStore
    limiter: RateLimiter
    robots: RobotsCache
    respect_robots: bool = False
    #: Downloads at once, over all hosts.
    concurrency: int = 8
    context: BuildContext = field(default_factory=BuildContext)
    #: The outputs of the target with a given row, if this process has that target.
    outputs_of: Callable[[str], Outputs | None] = field(default=lambda _: None)
    #: Whether this process may be the one that drains the database's outbox.
    delivers: bool = True
    #: A project's settings, which beat the environment.
    settings: BaseSettings | None = None
    #: The crawler that is running, if one is.
    session: "Session | None" = None
    #: The cache and the rest that `ujin.scrape` keeps, once it is in use.
    scraping: Any = None
    #: The same for `ujin.crawl`.
    crawling: Any = None
    #: By third party, what keeps its requests apart.
    gaps: dict[str, RateCaps] = field(default_factory=dict)
    rules: Rules = field(init=False)

    def __post_init__(self) -> None:
        self.rules = Rules(self.options)
        # Left to the handler, a bad list would be a traceback and a failure of every download.
        EgressGuard(self.options)

    def running(self, *, operator: bool) -> "Session":
        """The session of the crawler, for code that is only called while that runs."""
        assert self.session
        return self.session.at_level(operator=operator)

    @classmethod
    def learning(cls, db: str | os.PathLike[str], options: Options) -> "Resources":
        """Resources that learn the pace of each host, and keep everything in `db`."""
        sites = SiteStore(db)
        limiter = LearnedRateLimiter(sites, max_concurrency=options.per_host_concurrency)
        return cls(options, sites.database, sites, limiter, RobotsCache(store=sites))

    @classmethod
    def of_project(
        cls, db: str | os.PathLike[str], options: Options, settings: BaseSettings
    ) -> "Resources":
        """The same, but as polite as a Scrapy project's settings ask."""
        resources = cls.learning(db, options)
        resources.settings = settings
        resources.respect_robots = settings.getbool("ROBOTSTXT_OBEY")
        resources.limiter.base_interval = settings.getfloat("DOWNLOAD_DELAY")
        resources.limiter.max_concurrency = per_host_concurrency(settings, options)
        return resources


def resources_of(crawler: Crawler) -> Resources:
    """For components that serve ujin's spiders alone."""
    resources = getattr(crawler.spider, "resources", None)
    if not isinstance(resources, Resources):
        raise exceptions.NotConfigured
    return resources


@dataclass
class Session:
    """A running crawler. Once it starts to close, whatever uses it is cancelled."""

    crawler: Crawler
    #: Whether it works for the operator, whose own hosts may be private, or for a caller.
    operator: bool = True
    resources: Resources = field(init=False)

    def __post_init__(self) -> None:
        self.resources = resources_of(self.crawler)

    def at_level(self, *, operator: bool) -> "Session":
        return self if operator else Session(self.crawler, operator=False)

    def visit(self, *written: str, verify_tls: bool = True) -> Visit:
        """The hosts of a config are trusted only if the operator wrote it."""
        trusted = frozenset(written if self.operator else ())
        return Visit(trusted, verify_tls, operator=self.operator)

    @property
    def closing(self) -> bool:
        return internals.is_closing(self.crawler)

    async def download(self, request: Request) -> Response:
        """Fetch through Scrapy's downloader. No reply at all is a `PollError`."""
        self._check_open()
        try:
            return await internals.download(self.crawler, request)
        except UjinError:
            raise
        except Exception as error:  # a damaged gzip stream, say, or a project's middleware
            self._check_open()
            known = isinstance(error, (*_NO_REPLY, *_NO_PAGE))
            reason = str(error) or "a downloader middleware dropped the request"
            if "during decompression" in reason:
                limit = self.crawler.settings.getint("DOWNLOAD_MAXSIZE")
                raise TooLarge(too_large(request.meta.get("download_maxsize", limit))) from error
            if isinstance(error, exceptions.DownloadCancelledError):
                raise TooLarge(reason) from error
            is_down = isinstance(error, _NO_REPLY) and not isinstance(error, ProxyFailed)
            raise (Unreachable if is_down else PollError)(
                reason if known else describe(error)
            ) from error

    async def publish(self, item: Any) -> None:
        self._check_open()
        await internals.process_item(self.crawler, item)

    async def send(self, signal: object) -> None:
        await self.crawler.signals.send_catch_log_async(signal)

    def _check_open(self) -> None:
        if self.closing:
            raise asyncio.CancelledError


#: The session of the poll that is running, for sources that a pollable calls in its turn.
current_session: ContextVar[Session | None] = ContextVar("session", default=None)


@asynccontextmanager
async def embedded(resources: Resources) -> AsyncIterator[Session]:
    """Run a crawler on the caller's event loop, with a spider that only keeps it open."""
    spider = load_object("ujin.spiders.embedded.EmbeddedSpider")
    crawler = internals.GuestCrawler(spider, {"TWISTED_REACTOR_ENABLED": is_reactor_installed()})
    started = asyncio.get_running_loop().create_future()

    def on_start() -> None:
        started.set_result(None)

    crawler.signals.connect(on_start, signals.engine_started)
    crawling = asyncio.create_task(crawler.crawl_async(name="ujin", resources=resources))
    try:
        await asyncio.wait([started, crawling], return_when=asyncio.FIRST_COMPLETED)
        if crawling.done():
            crawling.result()
        resources.session = Session(crawler)
        yield resources.session
    finally:
        # The engine can be stopped only once it runs, which is just after its signal.
        while not crawling.done() and not (started.done() and crawler.engine.running):
            await asyncio.wait([crawling], timeout=0.001)
        if not crawling.done():
            await crawler.stop_async()
            await crawling


@asynccontextmanager
async def any_session() -> AsyncIterator[Session]:
    if (session := current_session.get()) and not session.closing:
        yield session
    else:
        async with embedded(Resources.learning(MEMORY, Options.load())) as session:
            yield session
