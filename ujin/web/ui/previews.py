"""The previews that the dashboard's form for a watch shows of a URL."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ujin.cache import Cache
from ujin.diff.money import money
from ujin.engine.history import preview
from ujin.errors import PollError
from ujin.extract.decode import decode, sniff
from ujin.extract.document import Document
from ujin.extract.metadata import declared_feeds, extract_metadata
from ujin.extract.offer import read_offer
from ujin.fetch import FetchConfig, Fetcher
from ujin.handlers.callers import CallerRules
from ujin.poll.forms import RequestKeys
from ujin.poll.site import SitePollable
from ujin.poll.source import Source
from ujin.registry import SOURCES
from ujin.session.resources import Resources
from ujin.sources.discovery import recognise
from ujin.sources.feed import feed_head
from ujin.sources.platforms import PlatformPage
from ujin.store.baseline import Page
from ujin.utils.singleflight import SingleFlight
from ujin.utils.threads import block, compute
from ujin.utils.values import short_hash
from ujin.web.ui import copies, diffs
from ujin.web.ui.draft import WatchForm
from ujin.web.ui.picker import Picker

#: Just long enough for a clock that shows seconds to move.
_SECOND_FETCH_DELAY_SECS = 1.1
_MAX_LINES, _MAX_FEEDS = 300, 8
#: The keys of a source that decide which page it gets.
_FETCH_KEYS = (*FetchConfig.model_fields, *RequestKeys.model_fields, "actions")


@dataclass
class PagePreview:
    title: str = ""
    #: What could be watched there, as values of `WatchForm.what` with hints, the likeliest first.
    choices: dict[str, str] = field(default_factory=dict)
    #: The name of the page's copy, and its picker, if it is HTML.
    copy: str = ""
    picker: Picker | None = None
    fetched_at: float | None = None


@dataclass
class _Fetched:
    """A feed, or a page as two fetches within moments gave it. What differs in those is noise."""

    key: str
    source: Source[Any]
    pages: list[Page]
    at: float
    copy: str | None = None

    @cached_property
    def sight(self) -> PagePreview:
        page = self.pages[-1]
        if recognise(page.body) == "rss":
            title = feed_head(page.body, page.url, page.content_type).title
            return PagePreview(title, {"rss": "this feed"}, fetched_at=self.at)
        sight = PagePreview(choices={"site": "any change in it"}, fetched_at=self.at)
        if sniff(page.body, page.content_type) == "html":
            picker = Picker([Document(decode(p.body, p.content_type), p.url) for p in self.pages])
            sight.title = extract_metadata(picker.page).get("title") or ""
            sight.choices = _choices(picker)
            if picker.is_usable:
                sight.copy, sight.picker = f"{self.key}-{self.at}", picker
        return sight


class Previews:
    """Builds previews. Pages are cached for one visit to the form, so typing fetches nothing."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self._options = resources, resources.options
        self._fetched = Cache[str, _Fetched](12, ttl_secs=900)
        self._flights = SingleFlight()

    async def sight(self, draft: WatchForm, source: dict[str, Any]) -> PagePreview:
        """Return the title of the form's URL, and what could be watched there."""
        if (platform := PlatformPage.of(draft.url)) and platform.has_feeds:
            return PagePreview("", {"rss": "its newest posts"})
        fetch_keys = {k: v for k, v in source["config"].items() if k in _FETCH_KEYS}
        page = await self._build(
            "site", fetch_keys | {"url": draft.url, "render": bool(draft.render)}
        )
        fetched = await self._cached(page, draft.visit)
        return await compute(lambda: fetched.sight)

    async def preview(self, part: dict[str, Any], visit: str) -> dict[str, Any]:
        """Return a source's `payload`, that laid out as `content` and, for a page, its `noise`."""
        source = await self._build(part["kind"], part["config"] | {"screenshot": None})
        pages = (await self._cached(source, visit)).pages
        payload = (await compute(source.decide, None, pages[-1:], "", self._options)).result.payload
        content = await compute(diffs.content, payload, _MAX_LINES)
        shown = {"payload": payload, "content": content, "most": _MAX_LINES, "noise": None}
        if not isinstance(source, SitePollable):
            return shown
        noise = await compute(preview.report, source, pages, self._options)
        if noise["furniture"]:
            shown["content"] = diffs.content("\n".join(noise["content"]), _MAX_LINES)
        churn = noise["churn"] and await compute(diffs.shown, noise["churn"], None, 6)
        return shown | {"noise": noise | {"churn": churn}}

    async def copy(self, name: str) -> str:
        """Return the inert copy of a page that has been fetched, by its `PagePreview.copy`."""
        if (fetched := self._fetched.get(name.partition("-")[0])) is None:
            return copies.EXPIRED
        sight = await compute(lambda: fetched.sight)
        if sight.picker is None or sight.copy != name:
            return copies.EXPIRED
        if fetched.copy is None:
            fetcher = Fetcher(self._resources.running(operator=False), fetched.source.config)
            build = partial(copies.build_copy, sight.picker, fetcher)
            fetched.copy = await self._flights.join(name, build)
        return fetched.copy

    async def _build(self, kind: str, config: dict[str, Any]) -> Source[Any]:
        rules = CallerRules(self._options, self._resources.database.path, look_up=True)
        given = {key: value for key, value in config.items() if value is not None}
        source: Source[Any] = await block(SOURCES.get(kind).from_config, given, rules)
        return source

    async def _cached(self, source: Source[Any], visit: str) -> _Fetched:
        keys = source.config.model_dump(include={"url", *_FETCH_KEYS}, exclude_defaults=True)
        is_feed = not hasattr(source.config, "render")
        key = short_hash(visit, is_feed, sorted(keys.items()))

        async def fetch() -> _Fetched:
            pages = [await self._fetch(source)]
            if not (is_feed or recognise(pages[0].body)):
                await asyncio.sleep(_SECOND_FETCH_DELAY_SECS)
                pages.append(await self._fetch(source))
            self._fetched.put(key, fetched := _Fetched(key, source, pages, time.time()))
            return fetched

        return self._fetched.get(key) or await self._flights.join(key, fetch)

    async def _fetch(self, source: Source[Any]) -> Page:
        page, *_ = await source.fetch(self._resources.running(operator=False), None)
        if page.status == 304:
            raise PollError.uncached()
        return page


def _choices(picker: Picker) -> dict[str, str]:
    """Return the page itself, its product and its feeds, each with a hint."""
    choices, reading = {"site": "or the parts that you pick"}, read_offer(picker.page)
    offer, is_declared = reading.values, reading.sources.get("price") != "page"
    # Any page may show a sum of money, but a shop's also has markup or a stock. And shops often
    # remove the price of what is sold out.
    has_price = offer["price"] is not None and (is_declared or offer["in_stock"] is not None)
    if has_price or offer["in_stock"] is False:
        state = money(offer["price"], offer["currency"]) if has_price else "out of stock"
        product = {"product": ", ".join(filter(None, (offer["title"], state)))}
        is_doubtful = not has_price or (
            not is_declared and picker.is_usable and picker.parts.is_price_list
        )
        choices = choices | product if is_doubtful else product | choices
    for feed in declared_feeds(picker.page, head_only=False)[:_MAX_FEEDS]:
        choices[f"rss {feed['href']}"] = feed.get("title") or feed["href"]
    return choices
