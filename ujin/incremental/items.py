"""Lets only new and changed items through to the pipelines, and follows them there."""

import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.extensions.closespider import CloseSpider
from scrapy.http import Response

from ujin import signals
from ujin.incremental.alarms import Alarms
from ujin.incremental.ledger import Ledger, Sighting
from ujin.incremental.options import IncrementalOptions
from ujin.runtime import internals
from ujin.store.spider_items import SpiderItems
from ujin.store.spider_states import SpiderState
from ujin.utils.values import fingerprint, plain

_MAX_HELD = 1000
_SIGNALS = {
    "new": signals.item_new,
    "changed": signals.item_changed,
    "unchanged": signals.item_unchanged,
}


@dataclass
class JudgedItem:
    item: Any
    sighting: Sighting
    #: Its empty fields.
    empty: set[str]


class ItemGate:
    """Decides which items are exported.

    While a field that was nearly always filled is mostly empty, an item that lacks it is held back.
    So a broken selector reaches no feed, and the items go on if the field turns out to be fine.
    """

    def __init__(
        self,
        crawler: Crawler,
        state: SpiderState,
        ledger: Ledger,
        alarms: Alarms,
        options: IncrementalOptions,
    ) -> None:
        self._crawler, self._ledger, self._alarms, self._options = crawler, ledger, alarms, options
        self._run, self._store = state.database.run, SpiderItems(state)
        self._closer = crawler.get_extension(CloseSpider)
        self._held: list[JudgedItem] = []
        self._held_for: set[str] = set()
        #: The number of items that were held back and have not gone on.
        self.withheld = 0
        #: The number of items that may be stored as offered although they were not exported.
        self.unsettled = 0
        # A pipeline may return another object, so an item's entry lasts as long as its response.
        self._offered = WeakKeyDictionary[Response | Crawler, dict[int, list[JudgedItem]]]()

    async def judge(self, item: Any, page: str | None) -> JudgedItem:
        """Compare an item that the page with this key has yielded."""
        adapter = ItemAdapter(item)
        record = {str(name): _stored(value) for name, value in adapter.asdict().items()}
        sighting = await self._run(self._ledger.record, record, page, time.time())
        if sighting.status == "duplicate":
            self._count("duplicate")
            return JudgedItem(item, sighting, set())
        empty = self._alarms.count(record, map(str, adapter.field_names()), sighting.old)
        return JudgedItem(item, sighting, empty)

    async def admit(self, judged: JudgedItem, response: Response | None) -> AsyncIterator[Any]:
        """Yield the item if it is to be exported, after any held items that may now go."""
        status, ready = judged.sighting.status, []
        if self._held and self._alarms.failing(self._held_for) != self._held_for:
            ready, self._held, self._held_for = self._held, [], set()
            self.withheld -= len(ready)
        if status == "unchanged":
            internals.count_as_progress(self._closer)
            await self._announce(judged, response)
        if status in ("new", "changed") or (status == "unchanged" and self._options.export_all):
            ready.append(judged)
        for one in ready:
            if not self._hold(one):
                await self._offer(one, response)
                yield one.item

    def item_scraped(self, item: Any, response: Any) -> None:
        offered = self._offered_with(response)
        if len(offered.get(id(item), ())) == 1:
            del offered[id(item)]

    async def item_dropped(self, item: Any, response: Any) -> None:
        """A dropped item is not in the feeds, so the next run offers it again."""
        await self._withdraw(item, response, is_unsure=False)

    async def item_error(self, item: Any, response: Any) -> None:
        """The pipelines before the one that failed may have stored the item, so it is unsure."""
        await self._withdraw(item, response, is_unsure=True)

    async def _withdraw(self, item: Any, response: Any, *, is_unsure: bool) -> None:
        self.unsettled += 1
        for judged in self._offered_with(response).pop(id(item), ()):
            sighting = judged.sighting
            await self._run(self._store.withdraw, sighting.row, is_unsure or sighting.was_unsure)
        self.unsettled -= 1

    def _hold(self, judged: JudgedItem) -> bool:
        if self._options.accept or judged.sighting.status == "unchanged":
            return False
        if failing := self._alarms.failing(judged.empty):
            self.withheld += 1
            if len(self._held) < _MAX_HELD:  # the next run offers the others again
                self._held.append(judged)
                self._held_for |= failing
        return bool(failing)

    async def _offer(self, judged: JudgedItem, response: Response | None) -> None:
        if judged.sighting.status != "unchanged":
            await self._announce(judged, response)
        await self._run(self._store.offer, judged.sighting.row)
        self._offered_with(response).setdefault(id(judged.item), []).append(judged)

    def _offered_with(self, response: Any) -> dict[int, list[JudgedItem]]:
        owner = response if isinstance(response, Response) else self._crawler
        return self._offered.setdefault(owner, {})

    async def _announce(self, judged: JudgedItem, response: Response | None) -> None:
        status, changes = judged.sighting.status, list(judged.sighting.changes)
        self._count(status)
        for name in {change["field"].partition(".")[0] for change in changes}:
            if name in self._alarms.tally.fields:  # of which there is a limited number
                self._count(f"changed/{name}")
        await self._crawler.signals.send_catch_log_async(
            _SIGNALS[status],
            item=judged.item,
            response=response,
            spider=self._crawler.spider,
            **{"changes": changes} if status == "changed" else {},
        )

    def _count(self, name: str) -> None:
        self._crawler.stats.inc_value(f"ujin/incremental/items/{name}")


def _stored(value: Any) -> Any:
    """Return a field as JSON data. A value that cannot be compared differs in every run."""
    try:
        return fingerprint(value.body) if isinstance(value, Response) else plain(value)
    except RecursionError:
        return f"{type(value).__name__} {uuid.uuid4().hex}"
