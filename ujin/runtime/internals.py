"""Every use of an API that Scrapy does not document. tests/test_internals.py pins each one."""

import asyncio
import inspect
import logging
import sys
from collections.abc import AsyncIterator, Collection
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.extensions.closespider import CloseSpider
from scrapy.extensions.feedexport import FeedExporter
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator
from twisted.python.failure import Failure

logger = logging.getLogger(__name__)

#: The loggers whose records `export_failure` reads.
EXPORT_LOGGERS = ("scrapy.utils.signal", "scrapy.core.engine")


class GuestCrawler(Crawler):
    """The crawler that ujin embeds in a program. It leaves the program's log handler alone."""

    def _update_root_log_handler(self) -> None:
        pass


def is_closing(crawler: Crawler) -> bool:
    """Whether the spider has begun to close. No signal is sent until it has finished."""
    slot = crawler.engine._slot
    return slot is None or slot.closing is not None


def is_in_progress(crawler: Crawler, request: Request) -> bool:
    """Return whether a request is still being downloaded, or its callback's output handled."""
    slot = crawler.engine._slot
    return slot is not None and request in slot.inprogress


def downloader(crawler: Crawler) -> object:
    """Return the crawler's instance of its `DOWNLOADER` setting."""
    return crawler.engine.downloader


def set_backlog(crawler: Crawler, requests: int) -> None:
    """Let this many requests be in the downloader, whatever CONCURRENT_REQUESTS says."""
    crawler.engine.downloader.total_concurrency = requests


def open_slot(crawler: Crawler, request: Request) -> None:
    """Take the delay and the limit off a request's downloader slot, since it has been paced."""
    if not isinstance(crawler, GuestCrawler):  # whose requests pass through no slot
        _, slot = crawler.engine.downloader._get_slot(request)
        slot.delay, slot.concurrency = 0, sys.maxsize


def in_downloader(crawler: Crawler) -> Collection[Request]:
    """Return the requests that are in a downloader middleware, or are being downloaded."""
    return crawler.engine.downloader.active


def has_work_outside_downloader(crawler: Crawler) -> bool:
    """Return whether `start`, a callback or the scheduler may yet give the downloader a request."""
    engine, slot = crawler.engine, crawler.engine._slot
    if engine.scraper.slot and not engine.scraper.slot.is_idle():
        return True
    is_pending = engine._start is not None or bool(slot and slot.scheduler.has_pending_requests())
    return is_pending and not engine.downloader.needs_backout()


def wake(crawler: Crawler) -> None:
    """Have the engine ask its scheduler for requests now, and not at its 5 s heartbeat."""
    if (slot := crawler.engine._slot) and not slot.closing:
        slot.nextcall.schedule()


async def download(crawler: Crawler, request: Request) -> Response:
    """Download a request. A `GuestCrawler` sends it from the middlewares straight to the handler.

    The signals, slots and Deferreds between the two are a fifth of a poll's cost, and serve only
    a project's own components.
    """
    engine = crawler.engine
    if not isinstance(crawler, GuestCrawler) or engine._slot is None:
        return await engine.download_async(request)
    slot, chain, handlers = engine._slot, engine.downloader.middleware, engine.downloader.handlers
    while True:
        slot.add_request(request)  # so that closing waits for it
        try:
            # As in Scrapy, each download is a task: pacing frees the host's turn when it ends.
            reply = await asyncio.create_task(
                chain.download_async(handlers.download_request_async, request)
            )
        finally:
            slot.remove_request(request)
        if isinstance(reply, Response):
            reply.request = reply.request or request
            logger.debug("Crawled (%d) %s", reply.status, request)
            return reply
        request = reply


async def process_item(crawler: Crawler, item: Any) -> None:
    """Pass an item through the pipelines and feed exports, and wait until it is through."""
    scraper = crawler.engine.scraper
    await scraper.start_itemproc_async(item, response=None)
    # A closing scraper waits for its items, but only looks again when a response is done.
    if scraper.slot and scraper.slot.closing and not scraper.slot.closing.called:
        scraper._check_if_closing()


def export_item(crawler: Crawler, item: Any) -> None:
    """Write an item to the feed exports, if there are any, without the pipelines."""
    if (exporter := crawler.get_extension(FeedExporter)) and crawler.spider:
        exporter.item_scraped(item, crawler.spider)


def open_feeds(exporter: FeedExporter) -> list[Any]:
    """Return the slot of each feed's current batch. Its `itemcount` says how many items it has."""
    return exporter.slots


def export_failure(crawler: Crawler, record: logging.LogRecord) -> str | None:
    """Return what failed, if a log record is Scrapy's only sign that items may have been lost."""
    if getattr(record, "spider", None) is not crawler.spider:
        return None
    if record.msg == "Scraper close failure":
        return "a pipeline failed as it closed"
    receiver = record.args.get("receiver") if isinstance(record.args, dict) else None
    if isinstance(getattr(receiver, "__self__", None), FeedExporter):
        return "a feed could not be written"
    if getattr(receiver, "__name__", "").endswith("item_scraped"):
        return "a handler of item_scraped failed"
    return None


def count_as_progress(closer: CloseSpider | None) -> None:
    """Tell the CLOSESPIDER_*_NO_ITEM limits of an item that was scraped but is not exported."""
    if closer:
        closer.counter["pagecount_since_last_item"] = 0
        closer.items_in_period = 1


def spider_arguments(crawler: Crawler) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments of a crawler's spider, to an extension that is being built.

    Scrapy keeps them nowhere but in the call that starts the crawl, and a spider's `__init__` need
    not keep them either.
    """
    starts, frame = (Crawler.crawl, Crawler.crawl_async), inspect.currentframe()
    codes = [inspect.unwrap(start).__code__ for start in starts]
    while frame:
        if frame.f_code in codes and frame.f_locals["self"] is crawler:
            return frame.f_locals["args"], frame.f_locals["kwargs"]
        frame = frame.f_back
    return (), {}


async def call_back(
    crawler: Crawler,
    request: Request,
    response: Response | None,
    error: BaseException | None = None,
) -> AsyncIterator[Any]:
    """Yield the output of a request's callback or, given an `error`, of its errback.

    As in Scrapy, the output passes through the spider middlewares only if there is a response.
    """
    scraper = crawler.engine.scraper

    async def call(result: Any, request: Request) -> Any:
        result = Failure(error) if error else result  # type: ignore[no-untyped-call]
        return await scraper.call_spider_async(result, request)

    if response is None:
        outputs = await call(None, request)
    else:
        outputs = await scraper.spidermw.scrape_response_async(call, response, request)
    async for output in as_async_generator(outputs):
        yield output


def fail_command(crawler: Crawler) -> None:
    """Make `scrapy crawl` exit with 1. Raising would do that too, but with a traceback."""
    crawler.spider = None
