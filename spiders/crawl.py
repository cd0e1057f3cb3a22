"""The spider that crawls whole sites."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings

from ujin.config import Config, listed
from ujin.crawl.fetch import CrawlLimits
from ujin.crawl.opening import name_of, opened
from ujin.crawl.run import describe_cut
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import CRAWL_SETTINGS, FrontierSpider
from ujin.errors import ConfigError, UjinError, describe
from ujin.fetch.downloader import DirectSession
from ujin.scrape.query import listed_urls
from ujin.utils.threads import spawn

from .base import BaseSpider, structured

_URL_ARGUMENTS = ("url", "urls", "url_input")
_NOT_IN_SPEC = ("db", "resume")
_NEVER_JSON = ("custom_prompt", "system_prompt", "user_agent", "crawl_id")


_closing = set[asyncio.Task[None]]()


class _Resuming(Config):
    resume: bool | None = None


class SiteCrawlSpider(BaseSpider, FrontierSpider):
    """Crawls a site. A subclass sets `name`, `start_urls`, and any of the crawl's keys.

    `parse` gets each page with its result, a dict, as `response.meta["result"]`, and may yield
    items and requests as in any spider.
    """

    #: Whether to go on where an interrupted run was. By default it does with JOBDIR or our own
    #: `parse`. Another's items are not kept, and a kill loses what a feed has not flushed.
    resume: bool | str | None = None

    def parse(self, response: Response, **kwargs: Any) -> Any:
        yield response.meta["result"]

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        settings.setdict(CRAWL_SETTINGS, "spider")
        # A page's URL may hold a token, which Scrapy's default policy would tell other sites.
        settings.set("REFERRER_POLICY", "same-origin", "addon")
        super().update_settings(settings)

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._spider_opened, signals.spider_opened)
        crawler.signals.connect(spider._spider_closed, signals.spider_closed)
        return spider

    def prepare(self, arguments: dict[str, Any]) -> Path | str | None:
        given = {
            name: getattr(self, name, None) for name in (*CrawlSpec.model_fields, *_URL_ARGUMENTS)
        }
        # A subclass may have arguments of its own, but ours has none to spare.
        given = arguments | given if type(self).__module__ == __name__ else given
        keys = {
            k: v if k in _NEVER_JSON else structured(k, v)
            for k, v in given.items()
            if k not in _NOT_IN_SPEC
        }
        texts = [text for name in _URL_ARGUMENTS for text in listed(keys.pop(name) or ())]
        urls = [*listed_urls(texts, self.options)] or self.start_urls
        if not urls or isinstance(urls, str):
            raise ConfigError("missing required config key 'url' (or a list in start_urls)")
        self._spec = CrawlSpec.parse(keys | {"urls": urls})
        resume = _Resuming.parse({"resume": self.resume}).resume
        self._keeps_items = type(self).parse is SiteCrawlSpider.parse
        is_shared = bool(self._spec.redis_url)  # a node cannot restart what others share
        usual = self._keeps_items or bool(self.settings.get("JOBDIR"))
        self._resumes = is_shared or (usual if resume is None else resume)
        self.allowed_domains = list(self._spec.allowed_domains)  # Scrapy reads it too
        return getattr(self, "db", None)

    async def start(self) -> AsyncIterator[Any]:
        await self._has_begun.wait()
        if self._keeps_items:
            async for result in self.site_crawl.earlier():
                yield result
        async for request in super().start():
            yield request

    def _spider_opened(self) -> None:
        self._has_begun = asyncio.Event()
        self._running = asyncio.create_task(self._run_or_fail())

    async def _spider_closed(self) -> None:
        if not self._has_begun.is_set():
            self._running.cancel()
        await asyncio.wait([self._running])

    async def _run_or_fail(self) -> None:
        try:
            if self.begin(lambda: True):
                await self._run()
        except UjinError as error:
            self.fail(error)
        except Exception as error:  # or the spider would wait for its scheduler for ever
            self.logger.exception("The crawl has failed")
            self.fail(UjinError(describe(error)))
        if self._error and self.crawler.engine.spider:
            spawn(_closing, self.crawler.engine.close_spider_async(reason="failed"))

    async def _run(self) -> None:
        spec, stats, scheduler = self._spec, self.crawler.stats, self.scheduler
        self.resources.concurrency, self.resources.delivers = spec.max_concurrent, False
        name, own_name = name_of(spec, self.name), "" if self._keeps_items else self.name
        if own_name and spec.scrape_method == "individual" and spec.max_pages is None:
            room = self.resources.shared(CrawlLimits).options.max_pages  # for what `parse` follows
            spec = spec.model_copy(update={"max_pages": len(spec.urls) + room})
        session = DirectSession(self.crawler)
        async with opened(
            session, spec, name, resume=self._resumes, spider=own_name
        ) as self.site_crawl:
            if self.site_crawl.fetched:
                self.logger.info("Resuming after %d page(s)", self.site_crawl.fetched)
            await self.site_crawl.begin()
            self._has_begun.set()
            async with aclosing(scheduler.run(self.site_crawl)) as results:
                async for crawled in results:
                    stats.inc_value(f"ujin/crawl/{crawled.end}")
                    if crawled.error:
                        self.logger.warning("%s: %s", crawled.url, crawled.error)
        if cut_short := self.site_crawl.frontier.cut_short:
            self.logger.warning("ujin: %s", describe_cut(cut_short))
            for bound, count in cut_short.items():
                stats.set_value(f"ujin/crawl/cut_short/{bound}", count)


class AnySiteSpider(SiteCrawlSpider):
    """scrapy crawl crawl -a url=https://example.com -a max_pages=500 -O pages.jsonl"""

    name = "crawl"

    def default_db(self) -> Path:
        return self.options.jobs_db
