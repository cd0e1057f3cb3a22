"""Obeys robots.txt. Unlike Scrapy's middleware it rereads the file, and keeps it across runs."""

from functools import partial
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached

from ujin.errors import PollError, Skipped
from ujin.extract.decode import decode
from ujin.handlers.context import FETCH_CONTEXT, FetchContext, context_of
from ujin.session import Session


class RobotsMiddleware:
    def __init__(self, session: Session) -> None:
        self.session, self.resources = session, session.resources
        self._agent = session.crawler.settings["ROBOTSTXT_USER_AGENT"]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Session(crawler))

    async def process_request(self, request: Request) -> None:
        obeys = request.meta.get("obey_robotstxt", self.resources.respect_robots)
        if not obeys or request.meta.get("dont_obey_robotstxt"):
            return
        rules = await self.resources.robots.get(request.url, partial(self._fetch, request))
        agent = self._agent or (request.headers.get("User-Agent") or b"*").decode("latin-1")
        host = urlparse_cached(request).hostname or ""
        self.resources.limiter.set_crawl_delay(host, rules.crawl_delay(agent) or 0.0)
        if not rules.can_fetch(request.url, agent):
            self.session.crawler.stats.inc_value("robotstxt/forbidden")
            context = context_of(request)
            if context and context.begun:
                raise PollError(f"robots.txt disallows {request.url}, which the poll led to")
            raise Skipped("robots.txt disallows it")

    async def _fetch(self, cause: Request, url: str) -> str:
        """Fetch a robots.txt by the same route as the request that needs it."""
        # Unpaced, or a Crawl-delay longer than the file's lifetime would leave no turn for pages.
        meta = {"dont_obey_robotstxt": True, "dont_pace": True, "allow_offsite": True}
        route = ("proxy", "download_timeout", "impersonate")
        request = Request(url, meta=meta | {k: cause.meta[k] for k in route if k in cause.meta})
        for name in ("User-Agent", "Proxy-Authorization"):
            if value := cause.headers.get(name):
                request.headers[name] = value
        if context := context_of(cause):
            request.meta[FETCH_CONTEXT] = FetchContext(
                context.trusted, context.verify_tls, context.callers_proxy, context.operator
            )
        response = await self.session.download(request)
        if response.status == 429 or response.status >= 500:
            raise PollError(f"HTTP {response.status}")
        return decode(response.body) if response.status < 300 else ""
