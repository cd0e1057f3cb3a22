"""Paces requests by what each host has taught us. It replaces AutoThrottle."""

import asyncio
import sys
import time
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.httpobj import urlparse_cached

from ujin.adapt.holds import asked_wait
from ujin.adapt.hosts import REFUSALS
from ujin.adapt.priority import PrioritySemaphore
from ujin.config.environment import Options
from ujin.errors import ConfigError, Held, PollError
from ujin.handlers.base import ProxyFailed
from ujin.handlers.context import context_of
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import RenderFailed
from ujin.runtime import internals
from ujin.session.resources import Resources
from ujin.session.shared_hosts import SharedHosts
from ujin.utils.urls import host_of

from .pacing_report import PacingReport
from .pacing_stall import StallWatch

_NOT_THE_HOSTS = (ConfigError, EgressRefused, ProxyFailed, RenderFailed)


class _Closing(Exception):
    """The spider began to close while a request waited."""


@dataclass(slots=True)
class _Turn:
    host: str
    slot: str
    sent_at: float
    downloads: PrioritySemaphore


class PacingMiddleware:
    """A request waits for its host's turn, and only then counts as one of the downloads at once.

    The middleware applies the delay and the concurrency of each download slot itself, since
    Scrapy's slots would apply them later, and without regard to priorities.
    """

    def __init__(self, crawler: Crawler, resources: Resources) -> None:
        self.crawler, self.resources, self.limiter = crawler, resources, resources.limiter
        self.limiter.slot_settings = crawler.settings.getdict("DOWNLOAD_SLOTS")
        self._shared = SharedHosts(resources.sites, self.limiter.clock)
        self._report = PacingReport(self.limiter, crawler.stats)
        self._downloads: dict[int, PrioritySemaphore] = {}
        self._turns: dict[Request, _Turn] = {}
        self._handed_back = WeakSet[Request]()
        self._has_unsaved_hold = False
        self._watching: asyncio.Task[None] | None = None
        crawler.signals.connect(self._robots_parsed, signals.robots_parsed)
        crawler.signals.connect(self._spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings, spider = crawler.settings, crawler.spider
        if spider is None or not settings.getbool("UJIN_PACING_ENABLED", True):
            raise NotConfigured
        if not is_asyncio_available():
            raise NotConfigured("it needs the asyncio reactor, or no reactor")
        if isinstance(resources := getattr(spider, "resources", None), Resources):
            return cls(crawler, resources)
        options = Options.load(settings)
        db = settings.get("UJIN_DB") or options.default_db(spider.name)
        resources = Resources.of_project(db, options, settings)
        resources.concurrency = settings.getint("CONCURRENT_REQUESTS") or sys.maxsize
        middleware = cls(crawler, resources)
        crawler.signals.connect(middleware._ordinary_spider_opened, signals.spider_opened)
        # In a project's own order, a retry or a redirect may take the response before we see it.
        crawler.signals.connect(middleware._learn, signals.response_downloaded)
        return middleware

    async def process_request(self, request: Request) -> Request | None:
        host = urlparse_cached(request).hostname
        if not host:
            return None
        if not (request.meta.get("dont_pace") or self._ends_a_long_turn(request, host)):
            try:
                await self._take_turn(request, host)
            except _Closing:
                # Back to the scheduler, where JOBDIR keeps it.
                self._handed_back.add(again := request.replace(dont_filter=True))
                return again
        internals.open_slot(self.crawler, request)
        return None

    async def process_response(self, request: Request, response: Response) -> Response:
        if context := context_of(request):
            context.begun = True
        if "cached" not in response.flags:
            self._learn(request, response)
        self._end_turn(request)
        if self._has_unsaved_hold:  # stored at once, so that no kill or other process can miss it
            self._has_unsaved_hold = False
            await self._shared.flush()
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if (turn := self._turns.get(request)) and not isinstance(exception, _NOT_THE_HOSTS):
            self._observe(turn)
        self._end_turn(request)

    async def _take_turn(self, request: Request, host: str) -> None:
        slot, limit = _slot_of(request, host), self.resources.concurrency
        # The limit changes when a targets file is edited.
        if (downloads := self._downloads.get(limit)) is None:
            downloads = self._downloads[limit] = PrioritySemaphore(limit)
        await self._shared.catch_up()
        await self.limiter.acquire(
            host,
            slot=slot,
            priority=request.priority,
            downloads=downloads,
            book=self._shared.book if self._shared.is_shared else None,
            check=lambda: self._check(request, host),
        )
        self._turns[request] = _Turn(host, slot, self.limiter.clock(), downloads)
        # Neither `process_response` nor `process_exception` is called for a cancelled download.
        if task := asyncio.current_task():
            task.add_done_callback(lambda _: self._end_turn(request))

    def _ends_a_long_turn(self, request: Request, host: str) -> bool:
        """Under a Crawl-delay too long to wait for, no poll could ever follow a redirect."""
        hops = request.meta.get("redirect_urls")
        if not hops or not context_of(request) or host_of(hops[-1]) != host:
            return False
        asked_to_wait = self.resources.sites.get(host).held_until > self.limiter.clock()
        return bool(self.limiter.held_for(host)) and not asked_to_wait

    def _check(self, request: Request, host: str) -> None:
        """A poll gives way to a hold, and comes back. A crawl waits, or it would lose pages."""
        context = context_of(request)
        if internals.is_closing(self.crawler):
            # A request that has no scheduler, such as one for robots.txt, comes straight back.
            if context or request in self._handed_back:
                raise IgnoreRequest("the spider is closing")
            raise _Closing
        self._report.update(host)
        if context and (wait := self.limiter.held_for(host)):
            raise (PollError if context.begun else Held).held(host, wait)

    def _learn(self, request: Request, response: Response) -> None:
        if (turn := self._turns.get(request)) is None:
            return
        status, latency = response.status, request.meta.get("download_latency")
        retry_after = asked_wait(status, response.headers.get, time.time())
        if status in REFUSALS:
            self.crawler.stats.inc_value("ujin/pacing/refused")
        self._has_unsaved_hold |= bool(retry_after)
        self._observe(
            turn, status=status, latency=latency, retry_after=retry_after, url=request.url
        )
        self._end_turn(request)

    def _observe(self, turn: _Turn, **reply: Any) -> None:
        self.limiter.observe(turn.host, sent_at=turn.sent_at, **reply)
        self._report.update(turn.host)
        self._shared.save_soon()

    def _end_turn(self, request: Request) -> None:
        if turn := self._turns.pop(request, None):
            turn.downloads.release()
            self.limiter.release(turn.slot)

    def _robots_parsed(self, robotparser: Any, request: Request) -> None:
        """Crawl-delay, for a spider that uses Scrapy's own robots.txt middleware."""
        settings = self.crawler.settings
        delay = robotparser.crawl_delay(settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"])
        self.limiter.set_crawl_delay(urlparse_cached(request).hostname or "", delay or 0.0)

    def _ordinary_spider_opened(self) -> None:
        # Requests that wait for a slow host count against CONCURRENT_REQUESTS, and would starve
        # the other hosts. So the middleware takes that limit over, and this one bounds the wait.
        backlog = self.crawler.settings.getint("UJIN_PACING_BACKLOG", 4096)
        internals.set_backlog(self.crawler, backlog)
        watch = StallWatch(self.crawler, self.resources, self._shared, self._turns)
        self._watching = asyncio.create_task(watch.run())

    async def _spider_closed(self) -> None:
        if self._watching:
            self._watching.cancel()
        await self._shared.close()


def _slot_of(request: Request, host: str) -> str:
    slot = str(request.meta.get("download_slot") or host)
    # Scrapy writes the host into `meta` as the slot, and a redirect carries that to the next host.
    was_host = slot != host and slot in map(host_of, request.meta.get("redirect_urls", ()))
    return host if was_host else slot
