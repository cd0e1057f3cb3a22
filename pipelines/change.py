"""Stores each change. It runs first, so that nothing can drop an item before its commit."""

from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from ujin.errors import StoreError
from ujin.items import Change
from ujin.runtime import resources_of
from ujin.store import Database, TargetStore


class ChangePipeline:
    """One transaction holds the new baseline and an outbox row for each sink."""

    def __init__(self, database: Database) -> None:
        self.database, self.targets = database, TargetStore(database)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(resources_of(crawler).database)

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, Change):
            return item
        try:
            item.stored = await self.database.run(
                self.targets.commit, item.target, item.baseline, True, [dict(item)], item.sinks
            )
        except StoreError as error:
            item.stored = error
            raise DropItem(str(error), log_level="DEBUG") from error
        if not item.stored:
            raise DropItem("another process has announced this change", log_level="DEBUG")
        return dict(item)
