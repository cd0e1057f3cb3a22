"""Decides for each request whether it is sent, made conditional, or answered from the store.

The spider's callback runs in every case. So links are followed, an item that is built from two
pages is whole, and an edited spider reads the stored pages with its new code.
"""

import asyncio
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.httpobj import urlparse_cached

from ujin.config.secrets import without_credentials
from ujin.fetch import revalidation
from ujin.incremental.budget import Budget, learn
from ujin.incremental.progress import CrawlProgress
from ujin.incremental.sitemaps import SITEMAP_HINT, SitemapHint, Sitemaps
from ujin.store.spider_pages import PageRow, ResponseHead, SpiderPages
from ujin.store.spider_states import SpiderState
from ujin.utils.values import plain, short_hash

#: The `meta` key that holds a page's key once it has been answered. If a request for that page
#: has it, it is a retry. Unless that is for a failure, the stored response was not accepted.
ANSWERED = "ujin_answered"
_KEY, _FAILED = "ujin_page_key", "ujin_failed"
_CONDITIONAL, _WITHHELD, _DONT_FILTER = "ujin_conditional", "ujin_withheld", "ujin_dont_filter"
_VARIANT_HEADERS = ("Accept", "Accept-Language")
_SESSION_METHODS = ("POST", "PUT")
GONE = (404, 410)


@dataclass
class PageFetch:
    """One request on its way, with what was stored of its page before it."""

    before: PageRow
    head: ResponseHead | None
    #: The row that will be stored.
    page: PageRow
    hint: SitemapHint | None
    is_sent: bool = False
    is_replayed: bool = False
    #: Whether the site has sent a body other than the stored one.
    has_new_body: bool = False
    #: For a page of the sitemaps' sample, what other pages wait for.
    test: asyncio.Future[None] | None = None

    @property
    def is_vouched(self) -> bool:
        """Whether its sitemap says that it is as it was stored."""
        return bool(self.hint and self.hint.lastmod == self.before.lastmod)

    def end_test(self) -> None:
        if self.test:
            self.test.cancel()


class PageRequests:
    """The downloader's side of an incremental run."""

    def __init__(
        self,
        crawler: Crawler,
        state: SpiderState,
        progress: CrawlProgress,
        sitemaps: Sitemaps,
        budget: Budget[Request] | None,
        max_bytes: int,
    ) -> None:
        self._crawler, self._progress, self._sitemaps = crawler, progress, sitemaps
        self._run, self._store = state.database.run, SpiderPages(state)
        self._budget, self._max_bytes = budget, max_bytes
        self._default_headers = crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        self._hosts_asked_for_cookies: set[str | None] = set()
        self.fetches = WeakKeyDictionary[Request, PageFetch]()

    def key_of(self, request: Request) -> str:
        """Return Scrapy's fingerprint, with what else makes one URL give several pages."""
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request).hex()
        # A request that comes round again has the headers of every middleware by then.
        known_for, key = request.meta.get(_KEY, (None, None))
        if known_for == fingerprint:
            return str(key)
        headers = [
            plain(request.headers.get(name) or self._default_headers.get(name))
            for name in _VARIANT_HEADERS
        ]
        session = plain([request.cookies or None, request.meta.get("cookiejar")])
        key = short_hash(fingerprint, headers, session, revalidation.is_rendered(request))
        request.meta[_KEY] = fingerprint, key
        return key

    async def look_up(self, request: Request) -> PageFetch | None:
        """Find what is stored for a request, unless it is a component's, as for robots.txt."""
        if request.callback is NO_CALLBACK:
            return None
        request.dont_filter = request.meta.pop(_DONT_FILTER, request.dont_filter)
        key, url = self.key_of(request), without_credentials(request.url)
        hint = SitemapHint(*request.meta[SITEMAP_HINT]) if SITEMAP_HINT in request.meta else None
        test = self._sitemaps.begin_test() if hint and hint.is_sample else None
        before, head = await self._run(self._store.get, key)
        before = before or PageRow(key, url, tried=self._progress.crawl - 1)
        page = replace(before, reached=self._progress.crawl)
        fetch = self.fetches[request] = PageFetch(before, head, page, hint, test=test)
        return fetch

    async def before_download(self, request: Request) -> Request | Response | None:
        """Return None to send a request, a stand-in for its stored response, or it for later."""
        _remove_conditions(request)
        if urlparse_cached(request).scheme not in ("http", "https"):
            return None
        if (fetch := self.fetches.get(request)) is None:
            if self._budget:
                self._budget.spent += 1
            return None
        if fetch.head and not self._is_usable(request, fetch.head, fetch.page.key):
            fetch.head = None
        can_replay = fetch.head is not None and not _needs_browser(request)
        is_believed = False
        if fetch.hint and fetch.is_vouched and not fetch.hint.is_sample:
            is_believed = await self._sitemaps.believes(fetch.hint.sitemap)
        if is_believed and can_replay:
            return self._replay(request, fetch, "skipped_by_lastmod")
        if self._budget and (
            instead := await self._spend(self._budget, request, fetch, can_replay)
        ):
            return instead
        fetch.is_sent = True
        if fetch.head and (validators := revalidation.validators_for(request, fetch.head)):
            request.meta[_CONDITIONAL] = True
            conditions = {"If-None-Match": validators.etag}
            conditions["If-Modified-Since"] = validators.last_modified
            request.headers.update({k: v.encode("latin-1") for k, v in conditions.items() if v})
        return None

    async def after_download(self, request: Request, response: Response) -> Request | Response:
        was_conditional = _remove_conditions(request)
        fetch = self.fetches.get(request)
        if fetch is None or not (fetch.is_sent or fetch.is_replayed):
            return response
        request.meta[ANSWERED] = fetch.page.key
        request.meta.pop(_FAILED, None)
        if response.status == 304 and (was_conditional or fetch.is_replayed):
            return await self._reuse(request, response, fetch)
        if _is_lasting(response.status, fetch.before):
            await self._keep(request, response, fetch)
        else:
            await self._record_failure(request, fetch)
        return response

    async def after_error(self, request: Request) -> None:
        _remove_conditions(request)
        if (fetch := self.fetches.get(request)) and fetch.is_sent:
            await self._record_failure(request, fetch)

    def request_scheduled(self, request: Request) -> None:
        """Take a request that the budget has sent back, so that no errback hears of it."""
        if (withheld := request.meta.pop(_WITHHELD, None)) is None:
            return
        key, waits = withheld
        if waits and self._budget:
            self._budget.wait(key, request)
        raise IgnoreRequest

    def _is_usable(self, request: Request, head: ResponseHead, key: str) -> bool:
        is_refused = request.meta.get(ANSWERED) == key and _FAILED not in request.meta
        is_own = revalidation.has_conditions(request) or request.meta.get("dont_cache")
        return not (is_refused or is_own) and revalidation.fits(request, head)

    async def _spend(
        self, budget: Budget[Request], request: Request, fetch: PageFetch, can_replay: bool
    ) -> Request | Response | None:
        """Spend a request on a page, or else return what `before_download` should."""
        page = fetch.page
        # `engine.download` does not schedule a request that is sent back, so here it is again.
        is_awaited = request.meta.pop(_WITHHELD, None) is not None
        is_urgent = _is_urgent(request, fetch, can_replay) or is_awaited
        is_urgent = is_urgent or (_may_open_session(request, page) and budget.admits_entry())
        if not is_urgent and budget.must_wait(page.key):
            return _sent_back(request, page.key, waits=True)
        if budget.take(page.key, is_urgent=is_urgent):
            return None
        page.lastmod = None  # so that the next run ranks it
        if can_replay:
            self._progress.oldest = min(self._progress.oldest, page.checked)
            return self._replay(request, fetch, "skipped_by_budget")
        if is_awaited:
            raise IgnoreRequest("UJIN_INCREMENTAL_BUDGET is spent")
        self._count("postponed")
        self._progress.leave_out("the budget has left pages for a later run")
        await self._run(self._store.save, page)
        return _sent_back(request, page.key, waits=False)

    def _replay(self, request: Request, fetch: PageFetch, reason: str) -> Response:
        """Return an empty 304, so that the middlewares after this one count no stored bytes."""
        fetch.is_replayed = True
        self._count(reason)
        return Response(request.url, status=304)

    async def _reuse(
        self, request: Request, reply: Response, fetch: PageFetch
    ) -> Request | Response:
        if fetch.is_sent:
            if self._needs_cookie(request, reply, fetch):
                return _again(request)
            self._count("not_modified")
            self._record_answer(fetch)
            # If the lastmod has moved, a cache may still be serving the old page. Ask once more.
            if fetch.before.lastmod and not fetch.is_vouched:
                fetch.page.lastmod = None
        stored = await self._run(self._store.reuse, fetch.page)
        return revalidation.rebuild(stored, reply) if stored else _again(request)

    async def _keep(self, request: Request, response: Response, fetch: PageFetch) -> None:
        self._count("downloaded")
        fetch.page.status = response.status
        self._record_answer(fetch)
        is_wanted = len(response.body) <= self._max_bytes and not request.meta.get("dont_cache")
        stored = revalidation.to_stored(request, response) if is_wanted else None
        fetch.has_new_body = await self._run(self._store.replace, fetch.page, stored)

    def _record_answer(self, fetch: PageFetch) -> None:
        page = fetch.page
        learn(page, self._progress.crawl)
        # An error or a temporary redirect may end while the lastmod stays as it is.
        hint = fetch.hint if page.status in (200, 301, 308) else None
        page.sitemap, page.lastmod = hint[:2] if hint else (None, None)

    async def _record_failure(self, request: Request, fetch: PageFetch) -> None:
        """Keep the last good response, and send the page to the back of the budget's queue."""
        page = fetch.page
        request.meta.update({ANSWERED: page.key, _FAILED: True})
        page.tried, page.status, page.lastmod = self._progress.crawl, page.status or 0, None
        await self._run(self._store.save, page)

    def _needs_cookie(self, request: Request, reply: Response, fetch: PageFetch) -> bool:
        """Whether to download the page whole for its cookie. That is done once for each host."""
        host = urlparse_cached(request).hostname
        if host in self._hosts_asked_for_cookies or not self._crawler.settings.getbool(
            "COOKIES_ENABLED"
        ):
            return False
        if is_needed := bool(fetch.head and revalidation.lacks_cookie(request, reply, fetch.head)):
            self._hosts_asked_for_cookies.add(host)
        return is_needed

    def _count(self, name: str) -> None:
        self._crawler.stats.inc_value(f"ujin/incremental/pages/{name}")


def clear_meta(request: Request) -> None:
    """Remove what is about this request alone, since a spider may pass its `meta` on."""
    for name in (SITEMAP_HINT, ANSWERED, _KEY, _FAILED):
        request.meta.pop(name, None)


def _remove_conditions(request: Request) -> bool:
    """Remove the headers that were added here, which a redirect or a retry would inherit."""
    if not request.meta.pop(_CONDITIONAL, False):
        return False
    request.headers.pop("If-None-Match", None)
    request.headers.pop("If-Modified-Since", None)
    return True


def _again(request: Request, **meta: Any) -> Request:
    """Return a copy that passes the duplicate filter once."""
    meta[_DONT_FILTER] = request.dont_filter
    return request.replace(dont_filter=True, meta=request.meta | meta)


def _sent_back(request: Request, key: str, *, waits: bool) -> Request:
    return _again(request, **{_WITHHELD: (key, waits)})


def _is_lasting(status: int, before: PageRow) -> bool:
    """Whether a status is what the page now is, and not a failure to get it."""
    if status in GONE or status < 400:
        return status not in (206, 304)
    was_good = 0 < (before.status or 0) < 400
    return status < 500 and status not in (408, 429) and not was_good


def _is_urgent(request: Request, fetch: PageFetch, can_replay: bool) -> bool:
    """Whether a page goes ahead of the ranking, being new, or said to have changed, or needed."""
    before = fetch.before
    has_moved = before.lastmod and not fetch.is_vouched
    is_retry = request.meta.get(ANSWERED) == before.key
    if before.status is None or has_moved or is_retry or fetch.test:
        return True
    return not can_replay and (before.links > 0 or fetch.is_vouched)


def _may_open_session(request: Request, page: PageRow) -> bool:
    """Whether a page may be part of signing in, for which a stored response is of no use."""
    is_entry = request.meta.get("is_start_request") or request.method in _SESSION_METHODS
    return bool(is_entry) and not page.items


def _needs_browser(request: Request) -> bool:
    """Whether scrapy-playwright gives the callback more than the page, which is not stored."""
    methods = request.meta.get("playwright_page_methods") or ()
    methods = methods.values() if isinstance(methods, dict) else methods
    names = (str(getattr(method, "method", "")) for method in methods)
    has_result = not all(name.startswith(("wait_for_", "click")) for name in names)
    return has_result or bool(request.meta.get("playwright_include_page"))
