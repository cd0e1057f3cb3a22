"""Stores each change. It runs first, so that nothing can drop an item before its commit."""

from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from ujin.engine.change import Change
from ujin.errors import StoreError
from ujin.session.resources import Resources, resources_of


class ChangePipeline:
    """Runs the job's transforms. One transaction then holds the new baseline, what `dedupe` has
    seen, and an outbox row for each event and sink."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(resources_of(crawler))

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
