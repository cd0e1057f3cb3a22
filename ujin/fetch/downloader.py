"""Lets a spider answer one scheduled request with as many downloads as its page takes.

A page may need retries, redirects, a renderer or a sitemap. Each download passes through the
downloader middlewares once, and Scrapy's engine sees one request and its final response.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol, cast

from scrapy import Request
from scrapy.core.downloader import Downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from ujin.fetch.fetcher import Fetcher, UrlConfig
from ujin.runtime import internals
from ujin.session import Session
from ujin.store.baseline import Page, Validators

PageDownload = Coroutine[Any, Any, Response]

_REPORTED_META = ("download_latency", "redirect_urls", "redirect_reasons")


class PageSpider(Protocol):
    """What `PageDownloader` needs of its spider."""

    #: How many scheduled requests may be in the downloader at once. 0 means any number.
    max_downloads: int

    def download_page(self, request: Request) -> PageDownload | None:
        """Return the work that answers a request, or None to have it downloaded as usual."""


class PageDownloader(Downloader):
    """The `DOWNLOADER` of the spiders that crawl and scrape."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._spider = cast(PageSpider, crawler.spider)
        self._direct = set[Request]()

    def needs_backout(self) -> bool:
        return 0 < self._spider.max_downloads <= len(self.active - self._direct)

    def fetch(self, request: Request) -> Deferred[Response | Request]:  # type: ignore[override]
        if (download := self._spider.download_page(request)) is None:
            return super().fetch(request)
        self.active.add(request)
        return deferred_from_coro(self._answer(request, download))

    async def fetch_directly(self, request: Request) -> Response:
        """Download a request and follow its redirects, without the engine and the scheduler."""
        reply: Response | Request = request
        while isinstance(reply, Request):
            self._direct.add(request := reply)
            try:
                reply = await maybe_deferred_to_future(super().fetch(request))
            finally:
                self._direct.discard(request)
        reply.request = reply.request or request
        return reply

    async def _answer(self, request: Request, download: PageDownload) -> Response | Request:
        work = asyncio.create_task(download)
        try:
            # Scrapy waits for every download before it stops, and sends no signal that it does.
            while not (await asyncio.wait([work], timeout=0.2))[0]:
                if internals.is_closing(self.crawler) and not work.cancelling():
                    work.cancel()
        finally:
            self.active.discard(request)
        # An unfinished request goes back to the scheduler, where JOBDIR keeps it.
        return request.replace(dont_filter=True) if work.cancelled() else work.result()


class DirectSession(Session):
    """The session through which a spider with a `PageDownloader` makes a page's downloads."""

    async def _download(self, request: Request) -> Response:
        downloader = cast(PageDownloader, internals.downloader(self.crawler))
        return await downloader.fetch_directly(request)


class ScheduledFetcher(Fetcher):
    """A fetcher that asks for its page as a scheduled request says, and keeps the responses."""

    def __init__(self, session: Session, config: UrlConfig, scheduled: Request) -> None:
        super().__init__(session, config)
        self.scheduled, self.responses = scheduled, list[Response]()

    def request(self, target: str | Request = "", **meta: Any) -> Request:
        request = super().request(target, **meta)
        if request.url != self.scheduled.url:
            return request
        return self.scheduled.replace(meta=self.scheduled.meta | request.meta)

    async def send(self, request: Request, validators: Validators | None = None) -> Response:
        self.responses.append(response := await super().send(request, validators))
        return response

    def response_for(self, page: Page) -> Response:
        """Return the response that a page was made from."""
        return next(r for r in self.responses[::-1] if r.body is page.body and r.url == page.url)


def as_answer(response: Response, scheduled: Request) -> Response:
    """Make a response the answer to a scheduled request, so that its callback and meta apply."""
    scheduled.meta.update({k: response.meta[k] for k in _REPORTED_META if k in response.meta})
    response.request = scheduled
    return response
