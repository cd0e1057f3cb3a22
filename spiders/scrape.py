"""The spiders that scrape each URL once."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response

from ujin.config import Config, Text, Texts
from ujin.config.secrets import without_credentials
from ujin.errors import ConfigError, PollError
from ujin.fetch import Fetcher, UrlConfig
from ujin.fetch.replies import page_of, response_of
from ujin.handlers.context import FETCH_CONTEXT
from ujin.handlers.render import Actions
from ujin.runtime import internals
from ujin.scrape import ScrapeResult
from ujin.scrape.attempts import ChainResult
from ujin.scrape.chain import Chain
from ujin.scrape.components import Components
from ujin.scrape.query import ScrapeQuery, listed_modes, listed_urls
from ujin.scrape.service import entry_of, scrape_error
from ujin.session import Session
from ujin.store.baseline import Page
from ujin.utils.urls import host_of

from .base import BaseSpider, structured


class _ScrapeArguments(Config):
    urls: Texts = ()
    mode: Text = "links"
    modes: Texts = ()
    render: Text = "auto"
    actions: Actions = ()
    db: Text | None = None


class ScrapeSpider(BaseSpider):
    """Set `name` and `start_urls`, and if you like `mode` or `modes`, and `parse`.

    `parse` gets each page with its result, a dict, as `response.meta["result"]`, and may yield
    items and requests as in any spider. For a URL that fails, the item is the error result.
    """

    mode = "links"

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield response.meta["result"]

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
        return given.db

    async def start(self) -> AsyncIterator[Any]:
        parts = self.begin(lambda: self.resources.shared(Components))
        if parts is None:
            raise CloseSpider("failed")
        self.crawler.signals.connect(parts.close, signals.spider_closed)
        session, waiting = Session(self.crawler), iter(self._urls)
        self._hosts = {*(getattr(self, "allowed_domains", None) or ())}
        self.resources.concurrency = self.pace().concurrency
        running: set[asyncio.Task[list[Any]]] = set()
        try:
            while True:
                room = parts.config.batch_max_concurrency - len(running)
                running |= {
                    asyncio.create_task(self._one(session, parts, url))
                    for url in islice(waiting, room)
                }
                if not running:
                    return
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    for output in [] if task.cancelled() else task.result():
                        yield output
        finally:
            for task in running:
                task.cancel()

    async def _one(self, session: Session, parts: Components, url: str) -> list[Any]:
        try:
            chain = self._chain(session, parts, url)
            self._hosts.add(host_of(url))
            found = await chain.run()
            result = await self._result(parts, url, found)
        except Exception as error:  # no page may cost the others their items
            return [self._failure(url, error)]
        request = Request(result.url, self.parse, meta={"result": result.to_dict()})
        response = response_of(found.page or Page(b"", result.url, "text/html"), request)
        try:
            return [output async for output in internals.call_back(self.crawler, request, response)]
        except Exception:  # the user's code, which Scrapy too would log and go on from
            self.logger.exception("Error processing %s", result.url)
            return []

    def _chain(self, session: Session, parts: Components, url: str) -> Chain:
        config = UrlConfig.parse({"url": url, "timeout_secs": parts.config.http_timeout_secs})
        query = replace(self._query, url=url)
        return Chain(Fetcher(session, config), query, parts.config, parts.learner)

    async def _result(self, parts: Components, url: str, found: ChainResult) -> ScrapeResult:
        address = without_credentials(url)
        rule = self.resources.rules.get(address)
        extracts = {
            mode: await parts.result(url, entry_of(address, mode, found), rule)
            for mode in self._query.modes
        }
        return ScrapeResult.of_modes(extracts) if self._query.multi else extracts.popitem()[1]

    def _failure(self, url: str, error: Exception) -> dict[str, Any]:
        cause = scrape_error(error) if isinstance(error, PollError) else error
        failure = ScrapeResult.failure(url, cause)
        self.logger.warning("%s failed: %s", failure.url, failure.note)
        return failure.to_dict()

    def _follow(self, request: Request) -> None:
        # The hosts that the operator wrote may be private for follow-up requests too.
        request.meta.setdefault(FETCH_CONTEXT, Session(self.crawler).new_context(*self._hosts))
        if request.callback in (None, self.parse):
            request.callback = self._parse_followed
            if self._query.render in ("obscura", "browser") and request.method == "GET":
                request.meta.setdefault("render", self._query.render)

    async def _parse_followed(self, response: Response, **kwargs: Any) -> Any:
        """`parse` gets a result with every page."""
        parts, url = self.resources.shared(Components), response.url
        try:
            found = await self._chain(Session(self.crawler), parts, url).read(page_of(response))
        except PollError as error:
            return [self._failure(url, error)]
        response.meta["result"] = (await self._result(parts, url, found)).to_dict()
        output = self.parse(response, **kwargs)
        return await output if inspect.isawaitable(output) else output


class AnyModeSpider(ScrapeSpider):
    """scrapy crawl scrape -a urls=https://example.com -a modes=tables,metadata -O out.jsonl"""

    name = "scrape"


class ArticleSpider(ScrapeSpider):
    name, mode = "ujin.article", "article"


class AutoSpider(ScrapeSpider):
    name, mode = "ujin.auto", "auto"


class CombinedSpider(ScrapeSpider):
    name, mode = "ujin.combined", "combined"


class ContactsSpider(ScrapeSpider):
    name, mode = "ujin.contacts", "contacts"


class FeedsSpider(ScrapeSpider):
    name, mode = "ujin.feeds", "feeds"


class HtmlSpider(ScrapeSpider):
    name, mode = "ujin.html", "html"


class ImagesSpider(ScrapeSpider):
    name, mode = "ujin.images", "images"


class LinksSpider(ScrapeSpider):
    name, mode = "ujin.links", "links"


class MarkdownSpider(ScrapeSpider):
    name, mode = "ujin.markdown", "markdown"


class MetadataSpider(ScrapeSpider):
    name, mode = "ujin.metadata", "metadata"


class StructuredSpider(ScrapeSpider):
    name, mode = "ujin.structured", "structured"


class TablesSpider(ScrapeSpider):
    name, mode = "ujin.tables", "tables"
