"""Delivers events on behalf of an ordinary Scrapy spider."""

import asyncio
import logging
from contextlib import AsyncExitStack
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler

from ujin import signals
from ujin.config.environment import Options
from ujin.session import Session, embedded
from ujin.session.resources import Resources
from ujin.store import Outbox

logger = logging.getLogger(__name__)


class SpiderDelivery:
    """The outbox that a crawler's sink pipelines and extensions share.

    An embedded crawler delivers, since the spider's own downloader is gone before its pipelines
    close, and has middlewares and proxies that are meant for pages.
    """

    def __init__(self) -> None:
        self.stack, self.lock = AsyncExitStack(), asyncio.Lock()
        self.session: Session | None = None

    async def open(self, crawler: Crawler, name: str) -> Session:
        async with self.lock:
            if self.session is None:
                options = Options.load(crawler.settings)
                db = crawler.settings.get("UJIN_OUTBOX_DB") or options.default_db(f"{name}-outbox")
                resources = Resources.learning(db, options)
                self.stack.callback(resources.database.close)
                self.session = await self.stack.enter_async_context(embedded(resources))
                await self.session.send(signals.sweep_started)
            return self.session

    async def close(self) -> None:
        async with self.lock, self.stack:
            session, self.session = self.session, None
            if session:
                await session.send(signals.polling_finished)
                database = session.resources.database
                pending, parked = await database.run(Outbox(database).counts)
                if pending or parked:
                    logger.warning("%s: %d pending, %d parked", database.name, pending, parked)


_deliveries = WeakKeyDictionary[Crawler, SpiderDelivery]()


def delivery_of(crawler: Crawler) -> SpiderDelivery:
    return _deliveries.setdefault(crawler, SpiderDelivery())
