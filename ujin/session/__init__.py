"""A session is a running Scrapy crawler through which ujin downloads, with its cookies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request, Spider, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import load_object
from scrapy.utils.reactor import is_reactor_installed

from ujin.config.environment import Options
from ujin.errors import PollError, TooLarge, UjinError, Unreachable, describe
from ujin.handlers.base import ProxyFailed, too_large
from ujin.handlers.context import FetchContext
from ujin.runtime import internals
from ujin.session.resources import Resources, resources_of
from ujin.store import MEMORY
from ujin.store import Database as Database
from ujin.store import SiteStore as SiteStore

_NO_REPLY = (
    exceptions.CannotResolveHostError,
    exceptions.DownloadConnectionRefusedError,
    exceptions.DownloadFailedError,
    exceptions.DownloadTimeoutError,
)
_NO_PAGE = (exceptions.IgnoreRequest, exceptions.NotSupported)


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

    def new_context(self, *written: str, verify_tls: bool = True) -> FetchContext:
        """Return a context that trusts the `written` hosts, if the operator wrote them."""
        trusted = frozenset(written if self.operator else ())
        return FetchContext(trusted, verify_tls, operator=self.operator)

    @property
    def closing(self) -> bool:
        return internals.is_closing(self.crawler)

    async def download(self, request: Request) -> Response:
        """Fetch through Scrapy's downloader. No reply at all is a `PollError`."""
        self._check_open()
        try:
            return await self._download(request)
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

    async def _download(self, request: Request) -> Response:
        return await internals.download(self.crawler, request)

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
    async with guest_crawler(spider, name="ujin", resources=resources) as crawler:
        resources.session = Session(crawler)
        yield resources.session


@asynccontextmanager
async def guest_crawler(spider: type[Spider], **arguments: Any) -> AsyncIterator[Crawler]:
    """Run a spider on the caller's event loop, and stop it on leaving if it still runs."""
    crawler = internals.GuestCrawler(spider, {"TWISTED_REACTOR_ENABLED": is_reactor_installed()})
    started = asyncio.get_running_loop().create_future()

    def on_start() -> None:
        started.set_result(None)

    crawler.signals.connect(on_start, signals.engine_started)
    crawling = asyncio.create_task(crawler.crawl_async(**arguments))
    try:
        await asyncio.wait([started, crawling], return_when=asyncio.FIRST_COMPLETED)
        if crawling.done():
            crawling.result()
        yield crawler
    finally:
        # The engine can be stopped only once it runs, which is just after its signal.
        while not crawling.done() and not (started.done() and crawler.engine.running):
            await asyncio.wait([crawling], timeout=0.001)
        if not crawling.done():
            if not internals.is_closing(crawler):
                await crawler.stop_async()
            await crawling


@asynccontextmanager
async def any_session() -> AsyncIterator[Session]:
    """Use the running poll's session, or else a crawler that lasts for this block."""
    if (session := current_session.get()) and not session.closing:
        yield session
    else:
        async with embedded(Resources.learning(MEMORY, Options.load())) as session:
            yield session
