"""Divides a `PollSpider`'s requests between its project's download handlers and ujin's own."""

from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from ujin.addon import USE_PROJECT_HANDLER
from ujin.handlers.base import check_by_lookup
from ujin.handlers.http import HttpDownloadHandler


class ProjectHandlerMiddleware:
    """Lets only the spider's own requests reach the project's handlers.

    The egress guard cannot see what a foreign handler connects to, so it checks what the host
    resolves to, as it does behind a proxy. ujin's handler downloads everything else, such as
    webhooks, robots.txt and rendered pages.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._handler = HttpDownloadHandler(crawler)
        crawler.signals.connect(self._handler.close, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> Response | None:
        url = urlparse_cached(request)
        if url.scheme in ("http", "https") and not request.meta.get(USE_PROJECT_HANDLER):
            return await self._handler.download_request(request)
        if url.hostname:
            plan = await self._handler.plan(request)
            await check_by_lookup(self._handler.guard, url.hostname, plan.clearance)
        return None
