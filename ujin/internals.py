"""Every use of an API that Scrapy does not document. tests/test_internals.py pins each one."""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response


class GuestCrawler(Crawler):
    """Within a Scrapy process, a plain crawler would replace its host's log handler."""

    def _update_root_log_handler(self) -> None:
        pass


def is_closing(crawler: Crawler) -> bool:
    """Whether the spider has begun to close. No signal is sent until it has finished."""
    slot = crawler.engine._slot
    return slot is None or slot.closing is not None


async def process_item(crawler: Crawler, item: Any) -> None:
    """Pass an item through the pipelines and feed exports, and wait until it is through."""
    scraper = crawler.engine.scraper
    await scraper.start_itemproc_async(item, response=None)
    # A closing scraper waits for its items, but only looks again when a response is done.
    if scraper.slot and scraper.slot.closing and not scraper.slot.closing.called:
        scraper._check_if_closing()


async def call_back(crawler: Crawler, request: Request, response: Response) -> AsyncIterator[Any]:
    """What the request's callback gives for a response, after the spider middlewares."""
    scraper = crawler.engine.scraper
    call = scraper.call_spider_async
    async for output in await scraper.spidermw.scrape_response_async(call, response, request):
        yield output


def fail_command(crawler: Crawler) -> None:
    """Make `scrapy crawl` exit with 1. Raising would do that too, but with a traceback."""
    crawler.spider = None
