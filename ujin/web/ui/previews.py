"""What the form for a watch shows of an address. Its pages are kept, so typing fetches nothing."""

import asyncio
import json
import time
from dataclasses import dataclass, field
from typing import Any

from ujin.engine.history import preview
from ujin.errors import PollError
from ujin.extract.decode import decode, sniff
from ujin.extract.document import Document
from ujin.extract.metadata import declared_feeds, extract_metadata
from ujin.extract.offer import read_offer
from ujin.fetch import FetchConfig
from ujin.handlers.callers import CallerRules
from ujin.poll.site import SitePollable
from ujin.poll.source import Source
from ujin.registry import SOURCES
from ujin.session.resources import Resources
from ujin.sources.discovery import recognise
from ujin.sources.feed import feed_head
from ujin.sources.platforms import PlatformPage
from ujin.store.baseline import Page
from ujin.utils.threads import block, compute
from ujin.web.ui import diffs
from ujin.web.ui.draft import WatchForm

_KEPT, _KEPT_SECS, _SECOND_LOOK_SECS = 8, 900.0, 1.5
_MOST_LINES, _MOST_FEEDS = 300, 8
_ROUTE_KEYS = tuple(FetchConfig.model_fields)


@dataclass
class PagePreview:
    title: str = ""
    #: What could be watched there, as the values of `WatchForm.what`, each with a hint.
    choices: dict[str, str] = field(default_factory=dict)


class Previews:
    def __init__(self, resources: Resources) -> None:
        self._resources, self._options = resources, resources.options
        self._pages: dict[str, tuple[float, list[Page]]] = {}

    async def sight(self, draft: WatchForm, source: dict[str, Any], *, again: bool) -> PagePreview:
        if (platform := PlatformPage.of(draft.url)) and platform.has_feeds:
            return PagePreview("", {"rss": "its newest posts"})
        route = {k: v for k, v in source["config"].items() if k in _ROUTE_KEYS}
        page = await self._build("site", route | {"url": draft.url, "render": bool(draft.render)})
        return await compute(_sight, (await self._fetched(page, again=again))[-1])

    async def preview(self, part: dict[str, Any], *, again: bool = False) -> dict[str, Any]:
        """`content` is what would be compared. For a page, the rest is the report of its noise."""
        source = await self._build(part["kind"], part["config"])
        pages = await self._fetched(source, again=again and part["kind"] == "rss")
        result = (await compute(source.decide, None, pages[-1:], "", self._options)).result
        found = {"content": diffs.content(result.payload, _MOST_LINES), "most": _MOST_LINES}
        if not isinstance(source, SitePollable):
            return found | {"noise": None}
        noise = await compute(preview.report, source, pages, self._options)
        churn = noise["churn"] and await compute(diffs.shown, noise["churn"], None, 6)
        return found | {"noise": noise | {"churn": churn}}

    async def _build(self, kind: str, config: dict[str, Any]) -> Source[Any]:
        rules = CallerRules(self._options, self._resources.database.path, look_up=True)
        source: Source[Any] = await block(SOURCES.get(kind).from_config, config, rules)
        return source

    async def _fetched(self, source: Source[Any], *, again: bool) -> list[Page]:
        """A page is fetched twice, since what differs at once is noise."""
        keys = source.config.model_dump(include={"url", "render", *_ROUTE_KEYS})
        is_feed = "render" not in keys
        name, now = json.dumps(keys, sort_keys=True), time.monotonic()
        at, pages = self._pages.pop(name, (now, []))
        pages = pages if now - at < _KEPT_SECS else []
        if not pages:
            at, pages = now, [await self._fetch(source)]
            if again := not (is_feed or recognise(pages[0].body)):
                await asyncio.sleep(_SECOND_LOOK_SECS)
        if again:
            pages = [pages[0], await self._fetch(source)]
        self._pages = dict([*self._pages.items(), (name, (at, pages))][-_KEPT:])
        return pages

    async def _fetch(self, source: Source[Any]) -> Page:
        [page] = await source.fetch(self._resources.running(operator=False), None)
        if page.status == 304:
            raise PollError.uncached()
        return page


def _sight(page: Page) -> PagePreview:
    if recognise(page.body) == "rss":
        return PagePreview(
            feed_head(page.body, page.url, page.content_type).title, {"rss": "this feed"}
        )
    sight = PagePreview(choices={"site": "any change in its text"})
    if sniff(page.body, page.content_type) == "html":
        document = Document(decode(page.body, page.content_type), page.url)
        sight.title = extract_metadata(document).get("title") or ""
        if (offer := read_offer(document))["price"] is not None:
            facts = offer["title"], f"{offer['price']:.2f} {offer['currency'] or ''}"
            sight.choices["product"] = ", ".join(filter(None, facts))
        for feed in declared_feeds(document, head_only=False)[:_MOST_FEEDS]:
            sight.choices[f"rss {feed['href']}"] = feed.get("title") or feed["href"]
    return sight
