"""Delivers stored changes to their sinks for as long as the spider is open."""

import asyncio
from typing import Any, Self

from scrapy.crawler import Crawler

from ujin import signals
from ujin.runtime import Session
from ujin.sinks.courier import Courier


class DeliveryPipeline:
    """An item only wakes the courier. A slow sink holds up neither it nor the next poll."""

    def __init__(self, session: Session) -> None:
        self.courier = Courier(session)
        self._running: asyncio.Task[None] | None = None
        session.crawler.signals.connect(self.courier.hurry, signals.sweep_started)
        # By close_spider the downloader is gone, and the webhooks with it.
        session.crawler.signals.connect(self.courier.drain, signals.polling_finished)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Session(crawler))

    def open_spider(self) -> None:
        self._running = asyncio.create_task(self.courier.run())

    def process_item(self, item: Any) -> Any:
        self.courier.wake()
        return item

    async def close_spider(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
