"""The spider that every crawl runs, under `scrapy crawl` or within a command, service or poll."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import aclosing, suppress
from typing import Any, cast

from scrapy import Request, Spider
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.misc import arg_to_iter

from ujin.crawl.requests import LINK, OUTCOME, load_request
from ujin.crawl.run import Crawl, CrawledLink
from ujin.crawl.scheduler import CrawlScheduler
from ujin.extract.urls import page_key
from ujin.fetch.downloader import PageDownload, PageDownloader
from ujin.session import guest_crawler
from ujin.store.crawls import FrontierLink

CRAWL_SETTINGS = {"SCHEDULER": CrawlScheduler, "DOWNLOADER": PageDownloader}


class FrontierSpider(Spider):
    """Yields a request for each start URL and each wanted link, and passes pages to `parse`."""

    site_crawl: Crawl
    max_downloads = 0  # the scheduler sets the limit

    @property
    def scheduler(self) -> CrawlScheduler:
        return cast(CrawlScheduler, self.crawler.engine.scheduler)

    async def start(self) -> AsyncIterator[Any]:
        links, self.site_crawl.start_links = self.site_crawl.start_links, []
        for request in _requests(links):
            yield request

    def parse(self, response: Response, **kwargs: Any) -> Any:
        return None

    async def handle_page(self, response: Response, **kwargs: Any) -> AsyncIterator[Any]:
        """Yield the output of `parse`, and then the page's links even if `parse` has failed."""
        crawled: CrawledLink = response.meta.pop(OUTCOME)
        failure, for_others = None, set[str]()
        try:
            output: Any = None if crawled.end == "copy" else self.parse(response, **kwargs)
            output = await output if inspect.isawaitable(output) else output
            is_async = isinstance(output, AsyncIterator)
            async for one in as_async_generator(output if is_async else arg_to_iter(output)):
                if isinstance(one, Request) and not self.is_page_request(one):
                    for_others.add(page_key(one.url))  # so that it is no page of the crawl too
                yield one
        except Exception as error:
            failure = error
        for request in _requests(link for link in crawled.links if link.key not in for_others):
            yield request
        if failure:
            raise failure

    def is_page_request(self, request: Request) -> bool:
        """Return whether a request is for a page of the crawl, and not for another callback."""
        return request.callback in (None, self.parse, self.handle_page)

    def load_request(self, link: FrontierLink) -> Request:
        return load_request(link, self)

    def download_page(self, request: Request) -> PageDownload | None:
        return self.scheduler.download(request)


def _requests(links: Iterable[FrontierLink]) -> Iterator[Request]:
    for link in links:
        with suppress(ValueError):  # a page may link to what is not a valid URL
            # The crawl's scope checks `allowed_domains`, and knows more forms than Scrapy does.
            request = Request(link.url, meta={"depth": link.depth, "allow_offsite": True})
            request.meta[LINK] = link, request.url
            yield request


class _GuestSpider(FrontierSpider):
    """Runs a crawl beside another crawler, whose session makes all the downloads.

    So all the crawls of a process share that crawler's pacing, connections and browsers.
    """

    custom_settings = CRAWL_SETTINGS | {
        "CONCURRENT_ITEMS": 1,  # each unit is a task per response
        "DOWNLOAD_HANDLERS_BASE": {},
        "DOWNLOADER_MIDDLEWARES_BASE": {},
        "EXTENSIONS_BASE": {},
        "SPIDER_MIDDLEWARES_BASE": {},  # no project is there to set them up
        "STATS_DUMP": False,
    }

    def load_request(self, link: FrontierLink) -> Request:
        """Ignore all but the URL, which is all that this spider puts in a shared queue."""
        return Request(link.url)


async def run_crawl(crawl: Crawl) -> AsyncGenerator[CrawledLink]:
    """Run a crawl on the caller's event loop, and yield each link's outcome before it is stored."""
    await crawl.begin()
    async with guest_crawler(_GuestSpider, name="ujin-crawl", site_crawl=crawl) as crawler:
        scheduler = cast(FrontierSpider, crawler.spider).scheduler
        async with aclosing(scheduler.run(crawl)) as results:
            async for crawled in results:
                yield crawled
