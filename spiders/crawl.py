"""The spider that crawls whole sites."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.exceptions import CloseSpider
from scrapy.http import Response

from ujin.config import Config, listed
from ujin.crawl.opening import name_of, opened
from ujin.crawl.run import Crawl, CrawledLink
from ujin.crawl.spec import CrawlSpec
from ujin.errors import ConfigError, UjinError
from ujin.fetch.replies import response_of
from ujin.handlers.context import FETCH_CONTEXT
from ujin.runtime import internals
from ujin.scrape.query import listed_urls
from ujin.session import Session
from ujin.utils.urls import host_of

from .base import BaseSpider, structured

_URL_ARGUMENTS = ("url", "urls", "url_input")
_NO_KNOBS = ("db", "resume")
_NEVER_JSON = ("custom_prompt", "system_prompt", "user_agent", "crawl_id")


class _Resuming(Config):
    resume: bool | None = None


class SiteCrawlSpider(BaseSpider):
    """Set `name` and `start_urls`, any of the crawl's knobs, and if you like `parse`.

    `parse` gets each page with its result, a dict, as `response.meta["result"]`.
    """

    #: Whether it goes on where an interrupted run was. By default only with our own `parse`,
    #: since another's items are not kept, and a kill loses those that a feed has not flushed.
    resume: bool | str | None = None

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield response.meta["result"]

    def prepare(self, arguments: dict[str, Any]) -> Path | str | None:
        given = {
            name: getattr(self, name, None) for name in (*CrawlSpec.model_fields, *_URL_ARGUMENTS)
        }
        # A subclass may have arguments of its own, but ours has none to spare.
        given = arguments | given if type(self).__module__ == __name__ else given
        keys = {
            k: v if k in _NEVER_JSON else structured(k, v)
            for k, v in given.items()
            if k not in _NO_KNOBS
        }
        texts = [text for name in _URL_ARGUMENTS for text in listed(keys.pop(name) or ())]
        urls = [*listed_urls(texts, self.options)] or self.start_urls
        if not urls or isinstance(urls, str):
            raise ConfigError("missing required config key 'url' (or a list in start_urls)")
        self._spec = CrawlSpec.parse(keys | {"urls": urls})
        resume = _Resuming.parse({"resume": self.resume}).resume
        self._keeps_items = type(self).parse is SiteCrawlSpider.parse
        is_shared = bool(self._spec.redis_url)  # what it had in hand, no other node will fetch
        self._resumes = is_shared or (self._keeps_items if resume is None else resume)
        self.allowed_domains = list(self._spec.allowed_domains)  # Scrapy reads it too
        return getattr(self, "db", None)

    async def start(self) -> AsyncIterator[Any]:
        try:
            if session := self.begin(lambda: Session(self.crawler)):
                self.resources.concurrency, self.resources.delivers = (
                    self._spec.max_concurrent,
                    False,
                )
                name = name_of(self._spec, self.name)
                opening = opened(session, self._spec, name, resume=self._resumes)
                async with opening as crawl, aclosing(self._outputs(crawl)) as outputs:
                    async for output in outputs:
                        yield output
        except UjinError as error:
            self.fail(error)
        if self._fault:
            raise CloseSpider("failed")

    async def _outputs(self, crawl: Crawl) -> AsyncGenerator[Any]:
        if crawl.fetched:
            self.logger.info("Resuming after %d page(s)", crawl.fetched)
        if self._keeps_items:
            async for result in crawl.earlier():
                yield result
        async with aclosing(crawl.visits()) as visits:
            async for visited in visits:
                self.crawler.stats.inc_value(f"ujin/crawl/{visited.end}")
                if visited.error:
                    self.logger.warning("%s: %s", visited.url, visited.error)
                for output in await self._call_back(visited):
                    yield output

    async def _call_back(self, visited: CrawledLink) -> list[Any]:
        if not (visited.result and visited.page):
            return []
        request = Request(visited.url, self.parse, meta={"result": visited.result})
        try:
            calls = internals.call_back(self.crawler, request, response_of(visited.page, request))
            outputs = [output async for output in calls]
        except Exception:  # the user's code, which Scrapy too would log and go on from
            self.logger.exception("Error processing %s", visited.url)
            return []
        for output in outputs:
            if isinstance(output, Request):  # the hosts that the operator wrote may be private
                context = Session(self.crawler).new_context(*map(host_of, self._spec.urls))
                output.meta.setdefault(FETCH_CONTEXT, context)
        return outputs


class AnySiteSpider(SiteCrawlSpider):
    """scrapy crawl crawl -a url=https://example.com -a max_pages=500 -O pages.jsonl"""

    name = "crawl"

    def default_db(self) -> Path:
        return self.options.jobs_db
