"""Learns from how each request ends, and from what its callback yields."""

import asyncio
from dataclasses import dataclass
from itertools import count
from typing import Any

from itemadapter import ItemAdapter, is_item
from scrapy import Request
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response

from ujin.errors import describe
from ujin.extract.challenge import find_challenge
from ujin.extract.walls import find_wall
from ujin.fetch.replies import page_of
from ujin.incremental.budget import set_pace
from ujin.incremental.progress import CrawlProgress
from ujin.incremental.requests import ANSWERED, GONE, PageFetch, PageRequests, clear_meta
from ujin.incremental.sitemaps import Sitemaps
from ujin.store.spider_pages import PageRow, SpiderPages
from ujin.store.spider_states import SpiderState
from ujin.utils.threads import compute, spawn
from ujin.utils.values import short_hash

_TICKET = "ujin_ticket"


@dataclass
class CallbackOutput:
    """The number of items and requests that a callback yields, and a hash that ignores order."""

    items: int = 0
    links: int = 0
    _item_sum: int = 0
    _link_sum: int = 0

    def add_item(self, digest: str) -> None:
        self.items += 1
        self._item_sum += int(digest, 16)

    def add_request(self, request: Request) -> None:
        """Count a request, with any half-built item that it carries to the next page."""
        carried = [*request.cb_kwargs.values(), *filter(is_item, request.meta.values())]
        values = [
            v for one in carried for v in (ItemAdapter(one).values() if is_item(one) else [one])
        ]
        texts = [value for value in values if isinstance(value, str | int)]
        self.links += 1
        self._link_sum += int(short_hash(request.url, texts), 16)

    @property
    def digest(self) -> str:
        """A page with items is judged by those alone, since its other links are often adverts."""
        return short_hash(self._item_sum or self._link_sum)


class Outcomes:
    """Notes each failure that may hide items, and each page whose output has changed."""

    def __init__(
        self,
        state: SpiderState,
        progress: CrawlProgress,
        sitemaps: Sitemaps,
        requests: PageRequests,
    ) -> None:
        self._progress, self._sitemaps, self._requests = progress, sitemaps, requests
        self._run, self._store = state.database.run, SpiderPages(state)
        # No hook is called for a request that a middleware drops on its way back, as at too many
        # redirects. So each has a ticket, which its retry or redirect hands in if it does not.
        self._open: dict[int, PageFetch] = {}
        self._tickets = count()
        self._discarding: set[asyncio.Task[None]] = set()

    async def request_started(self, request: Request) -> None:
        self._close_ticket(request)
        if fetch := await self._requests.look_up(request):
            request.meta[_TICKET] = ticket = next(self._tickets)
            self._open[ticket] = fetch

    def request_scheduled(self, request: Request) -> None:
        self._close_ticket(request)

    def request_dropped(self, request: Request) -> None:
        """Notice a retry or a redirect loop that the duplicate filter has ended."""
        if (answered := request.meta.get(ANSWERED)) is None:
            return
        if request.url in request.meta.get("redirect_urls", ()):
            self._progress.fail("endless redirects", request.url)
        elif answered == self._requests.key_of(request):
            self._progress.fail("its retry was dropped as a duplicate", request.url)

    def request_failed(self, request: Request, error: Exception) -> None:
        """Note a failure. A refusal, as by robots.txt, is one only for a page that had output."""
        clear_meta(request)
        if (fetch := self._close_ticket(request)) is None:
            return
        if not isinstance(error, IgnoreRequest) or fetch.before.items or fetch.before.links:
            self._progress.fail(describe(error), request.url)

    async def response_received(self, request: Request, response: Response) -> None:
        clear_meta(request)
        if (fetch := self._open.pop(request.meta.pop(_TICKET, None), None)) is None:
            return
        status, before = response.status, fetch.before
        if status in GONE and status != before.status:
            await self._record_change(fetch)
            # A listing that is linked to but missing is believed when it is missing twice.
            is_failure = _is_listing(before)
        else:
            # A page that has never been open to the spider, such as /account, hides nothing.
            is_failure = status in (206, 304) or (status >= 400 and status != before.status)
        if is_failure:
            self._progress.fail(f"HTTP {status}", request.url)
        if status >= 300:
            fetch.end_test()

    def callback_yielded(self, fetch: PageFetch, request: Request) -> None:
        """Have a page downloaded whole if its own callback asks for it again."""
        if request.dont_filter and self._requests.key_of(request.copy()) == fetch.page.key:
            request.meta[ANSWERED] = fetch.page.key

    async def callback_ended(
        self, fetch: PageFetch, response: Response, output: CallbackOutput
    ) -> None:
        page, before = fetch.page, fetch.before
        if response.status >= 300 or not (fetch.is_sent or fetch.is_replayed):
            return
        is_redirected = "redirect_urls" in response.meta
        has_shrunk = before.items or 2 * output.links < before.links
        has_shrunk = has_shrunk or (not before.output and (is_redirected or not output.links))
        if has_shrunk and not output.items and (wall := await compute(_find_wall, response)):
            self._progress.fail(wall, response.url)
            await self._discard(fetch)
            return
        if output.digest == before.output:
            # If the lastmod has moved, a cache may still be serving the old page. Ask once more.
            if page.lastmod and before.lastmod and not fetch.is_vouched:
                page.lastmod = None
                await self._run(self._store.save, page)
            return
        page.output, page.items, page.links = output.digest, output.items, output.links
        if not (output.items or output.links):  # it may be an outage, so look at it again
            page.lastmod = None
            if _is_listing(before):
                self._progress.fail("it yields nothing any more", response.url)
        await self._record_change(fetch)

    def callback_failed(self, response: Response, error: Exception) -> None:
        self._progress.fail(f"the callback raised {describe(error)}", response.url)
        if fetch := self._requests.fetches.get(response.request) if response.request else None:
            fetch.end_test()
            if not isinstance(error, CloseSpider):
                fetch.is_sent = fetch.is_replayed = False  # so that its output is not recorded
                spawn(self._discarding, self._discard(fetch))

    async def close(self) -> None:
        await asyncio.gather(*self._discarding)
        for fetch in self._open.values():
            if fetch.before.status is None or fetch.before.items or fetch.before.links:
                self._progress.fail("a downloader middleware dropped it", fetch.page.url)

    async def _record_change(self, fetch: PageFetch) -> None:
        """Store a page whose output differs. With the same body, it is the spider that changed."""
        if fetch.has_new_body and fetch.before.output:
            fetch.page.changes += 1
            if fetch.hint and fetch.is_vouched:
                await self._sitemaps.disbelieve(fetch.hint.sitemap, fetch.page.url)
        set_pace(fetch.page)
        await self._run(self._store.save, fetch.page)

    async def _discard(self, fetch: PageFetch) -> None:
        """Drop a response that the spider could not read, so that it is not given it again."""
        fetch.page.lastmod = None
        await self._run(self._store.replace, fetch.page, None)

    def _close_ticket(self, request: Request) -> PageFetch | None:
        if fetch := self._open.pop(request.meta.pop(_TICKET, None), None):
            fetch.end_test()
        return fetch


def _is_listing(page: PageRow) -> bool:
    """Whether a page led to others, and was not just one item's page with links on it."""
    return page.items != 1 and page.links > 0 and page.items + page.links > 1


def _find_wall(response: Response) -> str | None:
    page = page_of(response)
    if vendor := find_challenge(page.body, page.content_type):
        return f"bot challenge ({vendor})"
    asked: Any = response.meta.get("redirect_urls")
    if asked and find_wall(asked[0], page.url, page.body, page.content_type):
        return "redirected to a sign-in or consent page"
    return None
