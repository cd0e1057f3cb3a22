"""Delivers stored changes to their sinks for as long as the spider is open."""

import asyncio
from contextlib import suppress
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from ujin import signals
from ujin.errors import StoreError
from ujin.session import Session
from ujin.sinks.delivery import DeliveryWorker

#: How long a spider that is shut down still tries to deliver.
_SHUTDOWN_SECS = 2.0


class DeliveryPipeline:
    """Runs the delivery worker. An item only wakes it, so a slow sink delays no item or poll."""

    def __init__(self, session: Session) -> None:
        self.worker = DeliveryWorker(session)
        self._running: asyncio.Task[None] | None = None
        self._drained = False
        session.crawler.signals.connect(self.worker.begin_sweep, signals.sweep_started)
        session.crawler.signals.connect(self.worker.begin_serving, signals.serving_started)
        session.crawler.signals.connect(self.worker.hurry, signals.clock_set_back)
        session.crawler.signals.connect(self.worker.wake, signals.events_queued)
        # Webhooks need the downloader, which is gone by the time of close_spider.
        session.crawler.signals.connect(self._drain, signals.polling_finished)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not (session := Session(crawler)).resources.delivers:
            raise NotConfigured
        return cls(session)

    def open_spider(self) -> None:
        self._running = asyncio.create_task(self.worker.run())

    def process_item(self, item: Any) -> Any:
        self.worker.wake()
        return item

    async def _drain(self) -> None:
        self._drained = True
        await self.worker.drain()

    async def close_spider(self) -> None:
        if not self._drained:  # the spider was shut down, but files can still be written
            with suppress(TimeoutError, StoreError):
                await asyncio.wait_for(self.worker.drain(), _SHUTDOWN_SECS)
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
