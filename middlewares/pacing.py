"""Paces requests by what each host has taught us. It replaces AutoThrottle."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from ujin.adapt.holds import asked_wait
from ujin.adapt.hosts import REFUSALS
from ujin.addon import SLOT
from ujin.config.environment import Options
from ujin.errors import ConfigError, Held, PollError, StoreError
from ujin.handlers.base import ProxyFailed
from ujin.handlers.context import context_of
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import RenderFailed
from ujin.runtime import internals
from ujin.session.resources import Resources
from ujin.utils.urls import host_of

logger = logging.getLogger(__name__)


_NOT_THE_HOSTS = (ConfigError, EgressRefused, ProxyFailed, RenderFailed)


class _Closing(Exception):
    """The spider began to close while a request waited."""


@dataclass(slots=True)
class _Turn:
    host: str
    sent_at: float
    slots: asyncio.Semaphore


class PacingMiddleware:
    """A request waits for its host's turn, and only then for one of the global slots."""

    def __init__(self, crawler: Crawler, resources: Resources) -> None:
        self.crawler, self.resources, self.limiter = crawler, resources, resources.limiter
        self._own_slots = crawler.settings.getdict("DOWNLOAD_SLOTS")
        self._slots: dict[int, asyncio.Semaphore] = {}
        self._turns: dict[Request, _Turn] = {}
        self._saving: asyncio.Task[None] | None = None
        crawler.signals.connect(self._robots_parsed, signals.robots_parsed)
        crawler.signals.connect(self._spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings, spider = crawler.settings, crawler.spider
        if spider is None or not settings.getbool("UJIN_PACING_ENABLED"):
            raise NotConfigured
        resources = getattr(spider, "resources", None)
        if not isinstance(resources, Resources):
            options = Options.load(settings)
            db = settings.get("UJIN_DB") or options.default_db(spider.name)
            resources = Resources.of_project(db, options, settings)
            resources.concurrency = settings.getint("UJIN_CONCURRENCY") or 1 << 30
        return cls(crawler, resources)

    async def process_request(self, request: Request) -> Request | None:
        host = urlparse_cached(request).hostname
        if not host:
            return None
        if host not in self._own_slots:
            request.meta.setdefault("download_slot", SLOT)
        if request.meta.get("dont_pace") or self._ends_a_long_turn(request, host):
            return None
        limit = self.resources.concurrency  # it changes when a targets file is edited
        slots = self._slots.get(limit) or self._slots.setdefault(limit, asyncio.Semaphore(limit))
        try:
            await self.limiter.acquire(host, slots=slots, check=lambda: self._check(request, host))
        except _Closing:
            # Back to the scheduler, where JOBDIR keeps it.
            return request.replace(dont_filter=True)
        self._turns[request] = _Turn(host, self.limiter.clock(), slots)
        # Neither of the methods below is called when a download is cancelled.
        if task := asyncio.current_task():
            task.add_done_callback(lambda _: self._end_turn(request))
        return None

    async def process_response(self, request: Request, response: Response) -> Response:
        if context := context_of(request):
            context.begun = True
        if turn := self._turns.get(request):
            retry_after = asked_wait(response.status, response.headers.get, time.time())
            if response.status in REFUSALS:
                self.crawler.stats.inc_value("ujin/pacing/refused")
            latency = request.meta.get("download_latency")
            self._observe(turn, status=response.status, latency=latency, retry_after=retry_after)
            self._end_turn(request)
            if retry_after:  # stored at once, so that a kill or another process cannot miss it
                await self._flush()
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if (turn := self._turns.get(request)) and not isinstance(exception, _NOT_THE_HOSTS):
            self._observe(turn)
        self._end_turn(request)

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
            raise _Closing if context is None else IgnoreRequest("the spider is closing")
        if context and (wait := self.limiter.held_for(host)):
            raise (PollError if context.begun else Held).held(host, wait)

    def _observe(self, turn: _Turn, **reply: Any) -> None:
        self.limiter.observe(turn.host, sent_at=turn.sent_at, **reply)
        if self._saving is None:
            self._saving = asyncio.create_task(self._save(after=0.25))

    def _end_turn(self, request: Request) -> None:
        if turn := self._turns.pop(request, None):
            turn.slots.release()
            self.limiter.release(turn.host)

    def _robots_parsed(self, robotparser: Any, request: Request) -> None:
        """Crawl-delay, for a spider that uses Scrapy's own robots.txt middleware."""
        settings = self.crawler.settings
        delay = robotparser.crawl_delay(settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"])
        self.limiter.set_crawl_delay(urlparse_cached(request).hostname or "", delay or 0.0)

    async def _save(self, after: float) -> None:
        await asyncio.sleep(after)
        self._saving = None
        await self._flush()

    async def _flush(self) -> None:
        sites = self.resources.sites
        try:
            await sites.database.run(sites.flush)
        except StoreError as error:
            logger.error("%s", error)

    async def _spider_closed(self) -> None:
        if self._saving:
            self._saving.cancel()
        await self._flush()
        self.resources.sites.database.close()
