"""The extension behind UJIN_INCREMENTAL, which begins and ends a run for the middlewares."""

import asyncio
import logging
from typing import Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DontCloseSpider, NotConfigured
from scrapy.utils.asyncio import is_asyncio_available

from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, UjinError
from ujin.incremental.budget import Budget
from ujin.incremental.exports import ExportWatch
from ujin.incremental.options import IncrementalOptions, arguments_hash, database_path, tracks_items
from ujin.incremental.progress import CrawlProgress, used_jobdir
from ujin.incremental.report import RemovedFile, parse_sinks
from ujin.incremental.run import ItemsRun, PagesRun
from ujin.incremental.sitemaps import Sitemaps
from ujin.runtime import internals
from ujin.store import Database, Lease
from ujin.store.spider_pages import SpiderPages
from ujin.store.spider_states import SpiderState
from ujin.utils.threads import block, spawn
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

_LEASE_RETRY_SECS = 0.2


class Incremental:
    """Opens the spider's state before its first request, and stores the run after its feeds."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        #: These are None until the spider is open. `items` stays None if only pages are tracked.
        self.pages: PagesRun | None = None
        self.items: ItemsRun | None = None
        self._arguments = arguments_hash(*internals.spider_arguments(crawler))
        self._used_jobdir = used_jobdir(crawler.settings)
        self._database: Database | None = None
        self._lease: Lease | None = None
        self._exports = ExportWatch(crawler)
        self._has_failed = False
        self._tasks: set[asyncio.Task[None]] = set()
        crawler.signals.connect(self._spider_opened, signals.spider_opened)
        crawler.signals.connect(self._spider_idle, signals.spider_idle)
        crawler.signals.connect(self._spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        is_optional = crawler.settings["UJIN_INCREMENTAL"] == "pages"
        if crawler.spider is None or (is_optional and not is_asyncio_available()):
            raise NotConfigured
        return cls(crawler)

    def fail(self, error: UjinError) -> None:
        """Stop the crawl, since its state cannot be stored. The next run repeats its items."""
        if not self._has_failed:
            self._report_failure(error)
            spawn(self._tasks, self.crawler.engine.close_spider_async(reason="failed"))

    def _report_failure(self, error: UjinError) -> None:
        self._has_failed = True
        logger.error("ujin: %s", error)
        self.crawler.signals.connect(self._set_exit_code, signals.engine_stopped)

    def _set_exit_code(self) -> None:
        internals.fail_command(self.crawler)

    async def _spider_opened(self, spider: Spider) -> None:
        try:
            if not is_asyncio_available():
                raise ConfigError("UJIN_INCREMENTAL needs the asyncio reactor, or no reactor")
            await self._begin(spider)
        except UjinError as error:
            self._report_failure(error)
            # The engine has not started, so it will send no signal that it has stopped.
            self.crawler.signals.connect(self._set_exit_code, signals.spider_closed)
            raise CloseSpider("failed") from None

    async def _begin(self, spider: Spider) -> None:
        settings, connect = self.crawler.settings, self.crawler.signals.connect
        limits, has_items = Options.load(settings), tracks_items(settings)
        options = IncrementalOptions.load(settings) if has_items else IncrementalOptions()
        sinks = parse_sinks(options)
        secrets.guard_logs()

        database = self._database = Database(database_path(settings, limits, spider.name))
        which = short_hash(settings["BOT_NAME"], options.state or self._arguments, has_items)
        name = f"{spider.name}:{which}"
        if has_items:
            await self._take_lease(database, name)
        removed_file = RemovedFile(options.removed, spider.name) if options.removed else None
        if removed_file:
            await block(removed_file.clear)
        state = await database.run(SpiderState.begin, database, name)
        logger.info("Incremental run %d, with its state in %s", state.run, database.path)

        progress = CrawlProgress.begin(state, self._used_jobdir if has_items else None)
        await state.remember(paused=None)  # after a kill, JOBDIR's queue is not to be trusted
        sitemaps, budget = Sitemaps(state, limits), None
        since, limit = state.memory.get("finished", 0), options.budget
        await database.run(sitemaps.draw_sample, since, max(1, limit // 4) if limit else None)
        if limit:
            rank = SpiderPages(state).most_due
            ranked = await database.run(rank, progress.crawl, since, sitemaps.wrong, limit)
            budget = Budget[Request](limit, ranked)

        pages = self.pages = PagesRun(self.crawler, state, progress, sitemaps, budget, limits)
        connect(pages.outcomes.request_scheduled, signals.request_scheduled)
        connect(pages.outcomes.request_dropped, signals.request_dropped)
        connect(pages.requests.request_scheduled, signals.request_scheduled)
        if has_items:
            self._exports.start()
            items = self.items = ItemsRun(pages, options, sinks, removed_file)
            connect(items.gate.item_scraped, signals.item_scraped)
            connect(items.gate.item_dropped, signals.item_dropped)
            connect(items.gate.item_error, signals.item_error)

    async def _take_lease(self, database: Database, name: str) -> None:
        """Wait for any other job with the same state, since both would export the same items."""
        await database.run(_create, database)
        lease = self._lease = Lease(database, f"run-{short_hash(name)[:12]}")
        if not lease.take():
            logger.warning(
                "Waiting for another job of this spider, with the same arguments, to end"
            )
        while not lease.take():
            await asyncio.sleep(_LEASE_RETRY_SECS)
            if not self.crawler.crawling or internals.is_closing(self.crawler):
                raise CloseSpider("shutdown")

    def _spider_idle(self) -> None:
        if self.pages and self.pages.budget and (waiting := self.pages.budget.release()):
            for request in waiting:
                self.crawler.engine.crawl(request)
            raise DontCloseSpider

    async def _spider_closed(self, reason: str) -> None:
        try:
            if self.items and not self._has_failed:
                await self.items.end(reason, await self._exports.wait())
            if self.pages and not self._has_failed:
                await self.pages.end(reason)
        except UjinError as error:
            self._report_failure(error)
        finally:
            self._exports.stop()
            if self._database:
                self._database.close()
            if self._lease:
                self._lease.release()


def _create(database: Database) -> None:
    """Create the database and its folder, in which a lease has its file."""
    with database.reading():
        pass
