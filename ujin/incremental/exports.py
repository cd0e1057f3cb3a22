"""Finds out whether the feeds and pipelines have kept every item that they accepted."""

import asyncio
import logging
import sys
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter

from ujin.runtime import internals


class ExportWatch(logging.Handler):
    """Watches a crawler's exports. It reads the log too, since some failures show only there."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(logging.ERROR)
        self._crawler = crawler
        self._exporter: FeedExporter | None = None
        self._feeds_closed = asyncio.Event()
        self._unstored: set[Any] = set()
        #: The first sign that an item may have been lost.
        self.failure: str | None = None
        crawler.signals.connect(self._note_batches, signals.item_scraped)
        crawler.signals.connect(self._batch_closed, signals.feed_slot_closed)
        crawler.signals.connect(self._exporter_closed, signals.feed_exporter_closed)
        for name in internals.EXPORT_LOGGERS:
            logging.getLogger(name).addHandler(self)

    def start(self) -> None:
        """Find the feeds, once the spider is open."""
        self._exporter = self._crawler.get_extension(FeedExporter)
        self._note_batches()

    def stop(self) -> None:
        for name in internals.EXPORT_LOGGERS:
            logging.getLogger(name).removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.failure = self.failure or internals.export_failure(self._crawler, record)

    async def wait(self) -> str | None:
        """Wait for the closing spider's feeds to be stored, and return what failed, if anything."""
        if self._exporter:
            await self._feeds_closed.wait()
        return self.failure or self._feed_failure()

    def _feed_failure(self) -> str | None:
        settings, stats = self._crawler.settings, self._crawler.stats.get_stats()
        if not self._exporter:
            return "the feeds are not set up" if settings["FEEDS"] or settings["FEED_URI"] else None
        try:
            if any(str(uri).startswith("stdout:") for uri in settings.getdict("FEEDS")):
                sys.stdout.flush()  # Scrapy leaves the end of the feed in the buffer
        except OSError:
            return "standard output is closed"
        has_failed = any(name.startswith("feedexport/failed_count/") for name in stats)
        if has_failed or any(batch.itemcount for batch in self._unstored):
            return "a feed could not be stored"
        return None

    def _note_batches(self) -> None:
        """Note each batch, since one whose last write fails is neither logged nor counted."""
        if self._exporter:
            self._unstored.update(internals.open_feeds(self._exporter))

    def _batch_closed(self, slot: Any) -> None:
        self._unstored.discard(slot)

    def _exporter_closed(self) -> None:
        self._feeds_closed.set()
