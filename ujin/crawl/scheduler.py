"""The Scrapy scheduler of a crawl, whose queue and duplicate filter are the crawl's frontier."""

import asyncio
import logging
import uuid
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, cast

from scrapy import Request
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from ujin.crawl.requests import LINK, OUTCOME, dump_request
from ujin.crawl.run import Crawl, CrawledLink
from ujin.errors import PollError
from ujin.extract.urls import page_key
from ujin.fetch.downloader import PageDownload, as_answer
from ujin.runtime import internals
from ujin.store.crawls import CALLBACK_RANK, FrontierLink

if TYPE_CHECKING:
    from ujin.crawl.spider import FrontierSpider

logger = logging.getLogger(__name__)

# A request's priority comes first, and the crawl's strategy orders requests of equal priority.
_RANK_PER_PRIORITY, _MAX_PRIORITY = 1e4, 10**7
# How often a node with nothing to do asks a shared frontier for more, in seconds.
_POLL_SECS = 0.1


@dataclass
class _OpenRequest:
    """A request that has been taken from the frontier, and whose outcome is not yet stored."""

    request: Request
    crawled: CrawledLink
    fetching: asyncio.Task[None] | None = None
    #: Set once the outcomes of all earlier requests are stored.
    is_next: asyncio.Event = field(default_factory=asyncio.Event)
    is_answered: bool = False


class CrawlScheduler(BaseScheduler):
    """Hands out the best links of a frontier, and stores the requests that the spider yields.

    Up to `max_concurrent` requests are fetched at once, but their responses reach the spider one
    at a time, in the order that they were taken. So a crawl of the same site takes the same pages,
    and each page has its true depth. A page is marked as done in the transaction that queues its
    callback's requests, so a kill can repeat a page but loses no link.

    Scrapy calls a scheduler on the event loop, where no database or Redis may be waited for. So
    those calls only use buffers, which `run` fills and empties.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._spider = crawler, cast("FrontierSpider", crawler.spider)
        self._depth_limit = crawler.settings.getint("DEPTH_LIMIT")
        self._enqueued: list[tuple[Request, str | None]] = []
        self._too_deep = defaultdict[str, list[FrontierLink]](list)
        #: How many of the crawl's own links Scrapy's DepthMiddleware has dropped.
        self._own_ignored = 0
        #: The requests that JSON cannot hold, by their keys.
        self._in_memory: dict[str, Request] = {}
        self._open: dict[Request, _OpenRequest] = {}
        self._ready = deque[Request]()
        self._changed = asyncio.Event()
        self._has_started = self._is_idle = self._is_closed = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def enqueue_request(self, request: Request) -> bool:
        """Accept any request. Duplicates are filtered and counted when they are stored."""
        current = next(iter(self._open.values()), None)
        self._enqueued.append((request, current.crawled.url if current else None))
        self._is_idle = False
        if current is None:
            self._changed.set()
        return True

    def next_request(self) -> Request | None:
        # The engine calls this whenever it has finished with a request.
        if self._open and self._is_handled(next(iter(self._open.values()))):
            self._changed.set()
        return self._ready.popleft() if self._ready else None

    def has_pending_requests(self) -> bool:
        # The engine first asks this when the spider's `start` has yielded its last request.
        if not self._has_started:
            self._has_started = True
            self._changed.set()
        return not self._is_idle

    def close(self, reason: str) -> None:
        self._is_closed = True
        self._changed.set()

    def download(self, request: Request) -> PageDownload | None:
        """Return the work that answers a request, if this scheduler has handed it out."""
        return self._answer(self._open[request]) if request in self._open else None

    async def run(self, crawl: Crawl) -> AsyncGenerator[CrawledLink]:
        """Run the crawl, and yield each link's outcome just before it is stored.

        If the spider is closed before the end, this is cancelled, and the crawl can be resumed.
        """
        try:
            await self._until(lambda: self._has_started)
            await self._advance(crawl, None)
            for failure in crawl.failed_sitemaps:
                yield failure
                await crawl.database.run(crawl.frontier.claim, failure.route[0])
                await crawl.database.run(crawl.store, failure, (), {})
            while not (self._is_idle and self._is_closed):
                if self._open:
                    crawled = await self._handle(crawl, next(iter(self._open.values())))
                    yield crawled
                    await self._advance(crawl, crawled)
                elif await self._wait_for_links(crawl):
                    await self._advance(crawl, None)
        finally:
            tasks = [one.fetching for one in self._open.values() if one.fetching]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await crawl.database.run(crawl.count_unfetched)
        ignored = self._crawler.stats.get_value("depth/request_ignored_count", 0)
        if ignored > self._own_ignored:  # the rest were requests of the spider's callbacks
            crawl.frontier.cut_short["DEPTH_LIMIT"] += ignored - self._own_ignored

    async def _wait_for_links(self, crawl: Crawl) -> bool:
        """Wait until there may be links to take. Return False if the spider closes instead."""
        if await crawl.database.run(crawl.frontier.may_get_more):
            await asyncio.sleep(_POLL_SECS)
        elif not self._enqueued:
            self._is_idle = True  # a handler of `spider_idle` may still add requests
            internals.wake(self._crawler)
            await self._until(lambda: self._is_closed or not self._is_idle)
        return not self._is_idle

    async def _handle(self, crawl: Crawl, current: _OpenRequest) -> CrawledLink:
        """Let the oldest open request's response go to the spider, and wait until it is handled."""
        await self._until(lambda: bool(current.fetching and current.fetching.done()))
        assert current.fetching
        current.fetching.result()  # which raises what stops the whole crawl
        crawled, links = current.crawled, list[FrontierLink]()
        crawl.drop_if_copy(crawled)
        for link in crawled.links:
            (self._too_deep["max_depth"] if crawl.is_too_deep(link) else links).append(link)
        crawled.links = links
        if 0 < self._depth_limit <= crawled.route[0].depth:
            self._too_deep["DEPTH_LIMIT"] += links
            self._own_ignored += len(links)
        current.is_next.set()
        await self._until(lambda: self._is_handled(current))
        del self._open[current.request]
        return crawled

    def _is_handled(self, one: _OpenRequest) -> bool:
        return one.is_answered and not internals.is_in_progress(self._crawler, one.request)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._is_closed:
                raise asyncio.CancelledError
            self._changed.clear()
            await self._changed.wait()

    async def _answer(self, one: _OpenRequest) -> Response:
        request, crawled = one.request, one.crawled
        one.fetching = asyncio.create_task(self._spider.site_crawl.fetch(crawled, request))
        one.fetching.add_done_callback(lambda _: self._changed.set())
        try:
            await one.is_next.wait()
        finally:
            one.fetching.cancel()
        one.is_answered = True
        if crawled.response and not crawled.route[0].is_page:
            return crawled.response
        if crawled.response and (crawled.page or crawled.response.status >= 400):
            request.meta["result"] = crawled.result
            return as_answer(crawled.response, request)
        if (error := crawled.exception) and request.errback:
            raise error.__cause__ or error  # Scrapy's own exception, where there is one
        raise IgnoreRequest(crawled.error or "it leads to no new page of the crawl")

    async def _advance(self, crawl: Crawl, crawled: CrawledLink | None) -> None:
        """Store an outcome and the buffered requests, and then hand out the next requests."""
        enqueued, self._enqueued = self._enqueued, []
        too_deep, self._too_deep = self._too_deep, defaultdict(list)
        links = list[FrontierLink]()
        for request, parent in enqueued:
            if OUTCOME not in request.meta or not internals.is_closing(self._crawler):
                link = self._link_of(crawl, request, parent)
                (too_deep["max_depth"] if crawl.is_too_deep(link) else links).append(link)
        room = 0 if self._is_closed else crawl.spec.max_concurrent - len(self._open)
        open_pages = sum(one.crawled.route[0].is_page for one in self._open.values())
        before = crawl.frontier.enqueued

        def store_and_take() -> list[FrontierLink]:
            crawl.store(crawled, links, too_deep)
            return crawl.take(room, open_pages) if room else []

        taken = await crawl.database.run(store_and_take)
        added = crawl.frontier.enqueued - before
        for name, count in (
            ("scheduler/enqueued", added),
            ("scheduler/dequeued", len(taken)),
            ("dupefilter/filtered", len(links) - added),
        ):
            self._crawler.stats.inc_value(name, count)
        if self._is_closed:
            raise asyncio.CancelledError
        for link in taken:
            request = self._request_of(outcome := CrawledLink([link]))
            request.meta.update({"depth": link.depth, OUTCOME: outcome})
            self._open[request] = _OpenRequest(request, outcome)
            self._ready.append(request)
        internals.wake(self._crawler)

    def _link_of(self, crawl: Crawl, request: Request, parent: str | None) -> FrontierLink:
        is_page, depth = self._spider.is_page_request(request), request.meta.get("depth", 0)
        link: FrontierLink
        link, url = request.meta.get(LINK, (None, None))
        if url != request.url:  # the spider's own code has made or changed this request
            score = crawl.scope.score(url := request.url)
            rank = crawl.scope.rank(score, depth)
            link = FrontierLink(page_key(url), url, depth, parent, score, rank)
        key, rank = link.key, link.rank
        rank += _RANK_PER_PRIORITY * max(-_MAX_PRIORITY, min(request.priority, _MAX_PRIORITY))
        if request.dont_filter:
            key += f"#{uuid.uuid4().hex}"
        elif request.method != "GET" or not is_page:
            key += f"#{self._crawler.request_fingerprinter.fingerprint(request).hex()}"
        try:
            text = dump_request(request, self._spider, is_page=is_page)
        except ValueError as error:
            if not self._crawler.stats.get_value("scheduler/unserializable"):
                logger.warning("%s cannot be resumed or shared, since %s", request, error)
            self._crawler.stats.inc_value("scheduler/unserializable")
            self._in_memory.setdefault(key, request)
            text = None
        return link._replace(
            key=key, rank=rank + (0 if is_page else 2 * CALLBACK_RANK), request=text
        )

    def _request_of(self, crawled: CrawledLink) -> Request:
        """Rebuild a link's request. If that cannot be done, mark the link as failed."""
        link = crawled.route[0]
        try:
            request = self._in_memory.pop(link.key, None) or self._spider.load_request(link)
        except ValueError as error:
            crawled.exception = PollError(f"its request cannot be rebuilt: {error}")
            return Request("data:,")
        if link.is_page:
            request.callback = self._spider.handle_page
        return request
