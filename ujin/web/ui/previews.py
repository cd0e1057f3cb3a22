"""The previews that the dashboard's form for a watch shows of a URL."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any

from ujin.cache import Cache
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

_SECOND_FETCH_DELAY_SECS = 1.5
_MAX_LINES, _MAX_FEEDS = 300, 8
_FETCH_KEYS = tuple(FetchConfig.model_fields)


@dataclass
class PagePreview:
    title: str = ""
    #: What could be watched there, as the values of `WatchForm.what`, each with a hint.
    choices: dict[str, str] = field(default_factory=dict)


class Previews:
    """Builds previews. The pages of the last 8 URLs are cached, so that typing fetches nothing."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self._options = resources, resources.options
        self._pages = Cache[str, list[Page]](8, ttl_secs=900)

    async def sight(self, draft: WatchForm, source: dict[str, Any], *, again: bool) -> PagePreview:
        """Return the title of the form's URL, and what could be watched there."""
        if (platform := PlatformPage.of(draft.url)) and platform.has_feeds:
            return PagePreview("", {"rss": "its newest posts"})
        fetch_keys = {k: v for k, v in source["config"].items() if k in _FETCH_KEYS}
        page = await self._build(
            "site", fetch_keys | {"url": draft.url, "render": bool(draft.render)}
        )
        return await compute(_page_preview, (await self._cached_pages(page, again=again))[-1])

    async def preview(self, part: dict[str, Any], *, again: bool = False) -> dict[str, Any]:
        """Return the `content` that a source would compare and, for a page, its `noise`."""
        source = await self._build(part["kind"], part["config"])
        pages = await self._cached_pages(source, again=again and part["kind"] == "rss")
        result = (await compute(source.decide, None, pages[-1:], "", self._options)).result
        shown = {"content": diffs.content(result.payload, _MAX_LINES), "most": _MAX_LINES}
        if not isinstance(source, SitePollable):
            return shown | {"noise": None}
        noise = await compute(preview.report, source, pages, self._options)
        churn = noise["churn"] and await compute(diffs.shown, noise["churn"], None, 6)
        return shown | {"noise": noise | {"churn": churn}}

    async def _build(self, kind: str, config: dict[str, Any]) -> Source[Any]:
        rules = CallerRules(self._options, self._resources.database.path, look_up=True)
        source: Source[Any] = await block(SOURCES.get(kind).from_config, config, rules)
        return source

    async def _cached_pages(self, source: Source[Any], *, again: bool) -> list[Page]:
        """Return a feed once and a page twice, since what differs between the two is noise."""
        keys = source.config.model_dump(include={"url", "render", *_FETCH_KEYS})
        is_feed = "render" not in keys
        name = json.dumps(keys, sort_keys=True)
        if (pages := self._pages.get(name)) is None:
            pages = [await self._fetch(source)]
            if not (is_feed or recognise(pages[0].body)):
                await asyncio.sleep(_SECOND_FETCH_DELAY_SECS)
                pages.append(await self._fetch(source))
            self._pages.put(name, pages)
        elif again:  # change the list in place, so that it still expires with its first page
            pages[1:] = [await self._fetch(source)]
        return pages.copy()

    async def _fetch(self, source: Source[Any]) -> Page:
        [page] = await source.fetch(self._resources.running(operator=False), None)
        if page.status == 304:
            raise PollError.uncached()
        return page


def _page_preview(page: Page) -> PagePreview:
    if recognise(page.body) == "rss":
        return PagePreview(
            feed_head(page.body, page.url, page.content_type).title, {"rss": "this feed"}
        )
    page_preview = PagePreview(choices={"site": "any change in its content"})
    if sniff(page.body, page.content_type) == "html":
        document = Document(decode(page.body, page.content_type), page.url)
        page_preview.title = extract_metadata(document).get("title") or ""
        reading = read_offer(document)
        offer, is_declared = reading.values, reading.sources.get("price") != "page"
        # Any page may show a sum of money, but a shop's also has markup or a stock.
        if offer["price"] is not None and (is_declared or offer["in_stock"] is not None):
            facts = offer["title"], f"{offer['price']:.2f} {offer['currency'] or ''}"
            page_preview.choices["product"] = ", ".join(filter(None, facts))
        for feed in declared_feeds(document, head_only=False)[:_MAX_FEEDS]:
            page_preview.choices[f"rss {feed['href']}"] = feed.get("title") or feed["href"]
    return page_preview
