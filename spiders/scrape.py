"""The spiders that scrape each URL once."""

import inspect
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse, Response
from scrapy.settings import BaseSettings
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from ujin.config import Config, Text, Texts
from ujin.config.secrets import without_credentials
from ujin.errors import ConfigError, PollError
from ujin.fetch import Fetcher, UrlConfig
from ujin.fetch.downloader import (
    DirectSession,
    PageDownload,
    PageDownloader,
    ScheduledFetcher,
    as_answer,
)
from ujin.fetch.replies import check_status, page_of
from ujin.fetch.retries import with_retries
from ujin.handlers.context import FETCH_CONTEXT
from ujin.handlers.render import Actions
from ujin.scrape import ScrapeResult
from ujin.scrape.attempts import ChainResult
from ujin.scrape.chain import Chain
from ujin.scrape.components import Components
from ujin.scrape.query import Mode, ScrapeQuery, listed_modes, listed_urls
from ujin.scrape.service import entry_of, scrape_error
from ujin.session import Session
from ujin.utils.urls import host_of

from .base import BaseSpider, structured

#: The position of a start request's URL in the spider's list. The URL itself may hold a password.
_URL_INDEX = "ujin_url_index"
#: Marks a request that a callback has yielded, while it is in the scheduler.
_FOLLOWED = "ujin_followed"


class _ScrapeArguments(Config):
    urls: Texts = ()
    mode: Text = "links"
    modes: Texts = ()
    render: Text = "auto"
    actions: Actions = ()
    db: Text | None = None


class ScrapeSpider(BaseSpider):
    """Scrapes each start URL. A subclass sets `name`, `start_urls`, and `mode` or `modes`.

    `parse` gets each page with its result, a dict, as `response.meta["result"]`, and may yield
    items and requests as in any spider. For a URL that fails, the item is the error result.
    """

    mode = "links"
    max_downloads = 0

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield response.meta["result"]

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        settings.set("DOWNLOADER", PageDownloader, "spider")
        super().update_settings(settings)

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._follow, signals.request_scheduled)
        return spider

    def prepare(self, arguments: dict[str, Any]) -> Path | str | None:
        keys = {
            name: structured(name, getattr(self, name, None))
            for name in _ScrapeArguments.model_fields
        }
        # A subclass may have arguments of its own, but ours have none to spare.
        given = _ScrapeArguments.parse(
            keys if type(self).__module__ != __name__ else arguments | keys
        )
        self._query = ScrapeQuery.of(
            "", listed_modes(given.modes) or given.mode, render=given.render, actions=given.actions
        )
        self._urls = [*listed_urls(given.urls, self.options)] or list(self.start_urls)
        if not self._urls or isinstance(self.start_urls, str):
            raise ConfigError("missing required config key 'urls' (or a list in start_urls)")
        self._hosts = {*(getattr(self, "allowed_domains", None) or ())}
        return given.db

    async def start(self) -> AsyncIterator[Any]:
        parts = self.begin(lambda: self.resources.shared(Components))
        if parts is None:
            raise CloseSpider("failed")
        self.crawler.signals.connect(parts.close, signals.spider_closed)
        self.resources.concurrency = self.pace().concurrency
        self.max_downloads = parts.config.batch_max_concurrency
        for index, url in enumerate(self._urls):
            try:
                address = without_credentials(self._config(url).url)
                meta = {_URL_INDEX: index}
                request = Request(address, meta=meta, errback=self._failed, dont_filter=True)
            except ValueError as error:
                yield self._failure(url, error)
            else:
                self._hosts.add(host_of(url))
                yield request

    def download_page(self, request: Request) -> PageDownload | None:
        """Answer a start request through the fallback chain, and a follow-up with its page."""
        if _URL_INDEX in request.meta:
            return self._scrape(request)
        return self._download(request) if request.meta.pop(_FOLLOWED, False) else None

    async def _download(self, request: Request) -> Response:
        """Download a follow-up request, waiting out holds and retrying a passing outage."""
        session, replies = DirectSession(self.crawler), list[Response]()

        async def get() -> None:
            replies.clear()
            replies.append(await session.download(request.copy()))
            await check_status(replies[0])

        retries = 0 if request.meta.get("dont_retry") else self.settings.getint("RETRY_TIMES")
        try:
            await with_retries(get, request.meta.get("max_retry_times", retries))
        except PollError as error:
            if not replies:
                raise error.__cause__ or error from None  # Scrapy's own exception, if it has one
        return as_answer(replies[0], request)

    async def _scrape(self, request: Request) -> Response:
        url = self._urls[request.meta[_URL_INDEX]]
        # A spider middleware may have given the request another URL.
        is_listed = request.url == Request(without_credentials(url)).url
        url = url if is_listed else request.url
        fetcher = ScheduledFetcher(DirectSession(self.crawler), self._config(url), request)
        reading = await self._chain(fetcher, url).run()
        request.meta["result"] = await self._result(url, reading)
        del request.meta[_URL_INDEX]  # `parse` may copy the meta to other requests
        if reading.page is None:  # a sitemap or a feed has stood in for the page
            return HtmlResponse(request.url, headers={"Content-Type": "text/html"})
        return as_answer(fetcher.response_for(reading.page), request)

    def _config(self, url: str) -> UrlConfig:
        seconds = self.resources.shared(Components).config.http_timeout_secs
        return UrlConfig.parse({"url": url, "timeout_secs": seconds})

    def _chain(self, fetcher: Fetcher, url: str) -> Chain:
        parts = self.resources.shared(Components)
        return Chain(fetcher, replace(self._query, url=url), parts.config, parts.learner)

    async def _result(self, url: str, reading: ChainResult) -> dict[str, Any]:
        parts, address = self.resources.shared(Components), without_credentials(url)
        rule = self.resources.rules.get(address)
        extracts = {
            mode: await parts.result(url, entry_of(address, mode, reading), rule)
            for mode in self._query.modes
        }
        result = ScrapeResult.of_modes(extracts) if self._query.multi else extracts.popitem()[1]
        return result.to_dict()

    def _failed(self, failure: Failure) -> dict[str, Any]:
        request: Request = failure.request  # type: ignore[attr-defined]
        url = self._urls[request.meta[_URL_INDEX]] if _URL_INDEX in request.meta else request.url
        error: Any = failure.value
        if isinstance(error, HttpError):
            error = PollError(f"HTTP {error.response.status}", status=error.response.status)
        return self._failure(url, error)

    def _failure(self, url: str, error: Exception) -> dict[str, Any]:
        cause = scrape_error(error) if isinstance(error, PollError) else error
        failure = ScrapeResult.failure(url, cause)
        self.logger.warning("%s failed: %s", failure.url, failure.note)
        return failure.to_dict()

    def _follow(self, request: Request) -> None:
        if _URL_INDEX in request.meta:
            return
        # The hosts that the operator wrote may be private for follow-up requests too.
        request.meta.setdefault(FETCH_CONTEXT, Session(self.crawler).new_context(*self._hosts))
        request.meta[_FOLLOWED] = True
        if request.callback in (None, self.parse):
            request.callback, request.errback = (
                self._parse_followed,
                request.errback or self._failed,
            )
            if self._query.render in ("obscura", "browser") and request.method == "GET":
                request.meta.setdefault("render", self._query.render)

    async def _parse_followed(self, response: Response, **kwargs: Any) -> Any:
        """Give a followed page a result, from that page alone, and pass it to `parse`."""
        url = response.url
        try:
            fetcher = Fetcher(Session(self.crawler), self._config(url))
            reading = await self._chain(fetcher, url).read(page_of(response))
        except PollError as error:
            return [self._failure(url, error)]
        response.meta["result"] = await self._result(url, reading)
        output = self.parse(response, **kwargs)
        return await output if inspect.isawaitable(output) else output


class AnyModeSpider(ScrapeSpider):
    """scrapy crawl scrape -a urls=https://example.com -a modes=tables,metadata -O out.jsonl"""

    name = "scrape"


# Each mode has a spider, such as `ujin.tables`. Scrapy finds them among the module's globals.
for _mode in get_args(Mode):
    _name = f"{_mode.title()}Spider"
    _attributes = {"name": f"ujin.{_mode}", "mode": _mode, "__module__": __name__}
    globals()[_name] = type(_name, (ScrapeSpider,), _attributes)
