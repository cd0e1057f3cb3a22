"""Stores each change. It runs first, so that no pipeline can drop a change before its commit."""

from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from ujin.engine.change import Change
from ujin.errors import StoreError
from ujin.runtime import internals
from ujin.session.resources import resources_of


class ChangePipeline:
    """Stores each `Change`, and sees that it reaches the feed exports.

    A stored change is never announced again, so it is exported even if a later pipeline drops it
    or raises, as one that was written for the project's other items may.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self.resources = crawler, resources_of(crawler)
        crawler.signals.connect(self._export_anyway, signals.item_dropped)
        crawler.signals.connect(self._export_anyway, signals.item_error)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, Change):
            return item
        try:
            item.stored = await item.store(self.resources)
        except StoreError as error:
            item.stored = error
            raise DropItem(str(error), log_level="DEBUG") from error
        if not item.stored:
            raise DropItem("another process has announced this change", log_level="DEBUG")
        return dict(item)

    def _export_anyway(self, item: Any) -> None:
        if isinstance(item, Change) and item.stored is True:
            internals.export_item(self.crawler, dict(item))
