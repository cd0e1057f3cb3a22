"""The source behind `PollSpider`: the items that a spider's callbacks yield for one start URL."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response
from scrapy.utils.misc import load_object

from ujin.adapt.holds import asked_wait
from ujin.addon import PROJECT_HANDLERS, PROJECT_RETRIES, USE_PROJECT_HANDLER
from ujin.config import Text
from ujin.diff import Diff, diff_json
from ujin.errors import PollError
from ujin.fetch import Fetcher
from ujin.fetch.escalation import page_rendering
from ujin.fetch.replies import response_of
from ujin.poll.callback_run import CallbackRun, Download, Exchange
from ujin.poll.follow_ups import FollowUps
from ujin.poll.items import ItemsConfig, ItemsSource, items_page
from ujin.poll.source import Comparison, Reading, StoredReading, Verdict
from ujin.poll.web import WebConfig, WebSource
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.code import code_hash
from ujin.utils.urls import host_of
from ujin.utils.values import plain, short_hash

_WEB_SCHEMES = ("http", "https")


class CallbackConfig(WebConfig, ItemsConfig):
    render: bool = False


class _AnySchemeConfig(CallbackConfig):
    url: Text


class _NotStored(Exception):
    """An edited spider asks for a page that the baseline does not have."""


class CallbackSource(ItemsSource[CallbackConfig], WebSource[CallbackConfig]):
    """One start URL of a `PollSpider`.

    Its pages are the start URL's reply, the other replies, and last the items. The replies are
    stored so that an edited spider can be run on them.
    """

    stored_name = "CallbackSource"
    Config = CallbackConfig
    _follow_ups: FollowUps | None = None

    def __init__(
        self,
        spider: Spider,
        url: str,
        start_request: Callable[[str], Request],
        arguments: dict[str, Any],
        **config: Any,
    ) -> None:
        self.spider, self._start_request, self._arguments = spider, start_request, arguments
        scheme = str(url).partition(":")[0]
        if scheme not in _WEB_SCHEMES and scheme in spider.settings[PROJECT_HANDLERS]:
            self.Config = _AnySchemeConfig
        super().__init__(url, **config)

    def default_key(self) -> str:
        return f"{self.spider.name}:{self.url}"

    def origin(self) -> list[Any]:
        return ["callback", self.spider.name, self.url, plain(self._arguments)]

    @cached_property
    def rule(self) -> str:
        return short_hash(super().rule, code_hash(self.spider))

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        # A 304 on the first page says nothing of the pages after it, nor of a run's errors.
        return super().validators(pages) if len(pages) == 2 and not pages[-1].gaps else None

    async def examine(self, session: Session, *args: Any, **kwargs: Any) -> Verdict:
        """Store the follow-ups' replies only after a good poll, so that no 304 keeps a bad one."""
        name = f"{self.spider.name}:{short_hash(self.origin())}"
        follow_ups = self._follow_ups = FollowUps(session.resources.database, name)
        try:
            verdict = await super().examine(session, *args, **kwargs)
        finally:
            self._follow_ups = None
        await follow_ups.save()
        return verdict

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        fetcher = self.fetcher(session, *_written_hosts(self.spider))
        follow_ups, has_started = self._follow_ups, False

        async def download(request: Request, name: str) -> Response:
            nonlocal has_started
            self._choose_handler(session, request)
            is_start, has_started = not has_started, True
            is_plain = request.method == "GET" and not request.meta.get("playwright")
            sent = validators if is_start and is_plain else None
            if follow_ups and not is_start:
                response = await follow_ups.download(request, name, partial(self._send, fetcher))
            else:
                response = await self._send(fetcher, request, sent)
            if response.status == 304 and sent is None:
                raise PollError.uncached()
            await fetcher.confirm_status(response.request or request, response)
            return response

        exchanges = await self._run(session, download)
        for exchange in exchanges[1:]:
            if exchange.error:
                self.spider.logger.warning("%s", exchange.error_text)
                if follow_ups:
                    follow_ups.discard(exchange.name)
        later = sorted(exchanges[1:], key=lambda exchange: exchange.name)
        return [*(exchange.page for exchange in (exchanges[0], *later)), _items_of(exchanges)]

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        """Run the edited spider on the stored replies. If it cannot run, keep the stored items."""
        stored = {page.request: page for page in pages[:-1]}

        async def download(request: Request, name: str) -> Response:
            if (page := stored.get(name)) is None:
                raise _NotStored
            if page.status is None:
                raise PollError("there was no reply")
            return response_of(replace(page, url=page.url or request.url), request)

        with suppress(_NotStored, PollError):
            exchanges = await self._run(session, download)
            if not any(exchange.crashed for exchange in exchanges):
                return [*pages[:-1], replace(_items_of(exchanges), gaps=())]
        return pages

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """Keep the last good reply of each failed request too, for `revise` and for doubts."""
        *replies, items = super().mend(old, new)
        if new[-1].gaps:
            good = {page.request: page for page in old if page.url}
            replies = [page if page.url else good.get(page.request, page) for page in replies]
            replies[0] = replace(replies[0], etag=None, last_modified=None)
        return [*replies, items]

    def check_doubts(
        self, past: StoredReading, pages: Sequence[Page], new: Reading, found: Comparison
    ) -> None:
        """Judge each later reply under its old URL, in case it is redirected to an outage page."""
        urls = {page.request: page.url for page in past.baseline.pages}
        later = [replace(page, url=urls.get(page.request) or page.url) for page in pages[1:]]
        super().check_doubts(past, [pages[0], *later], new, found)

    def diff(self, old: Any, new: Any) -> Diff:
        """Take a spider's only item for the same record as before, even if it has no key."""
        if old and len(old) == len(new) == 1:
            return diff_json(old, new, item_key=self.config.item_key)
        return super().diff(old, new)

    async def _run(self, session: Session, download: Download) -> list[Exchange]:
        run = CallbackRun(self.spider, download, session.resources.options.max_poll_requests)
        return await run.follow(self._start_request(self.url).replace(dont_filter=True))

    def _choose_handler(self, session: Session, request: Request) -> None:
        """Mark a request for ujin's renderer or the project's download handler, if either is due.

        scrapy-playwright's own handler gets only `playwright` requests. It would pass the others
        to Scrapy's stock handler, which checks addresses less strictly than ujin's.
        """
        meta, scheme = request.meta, urlsplit(request.url).scheme
        handler = self.spider.settings[PROJECT_HANDLERS].get(scheme)
        classes = load_object(handler).__mro__ if handler else [object]
        is_playwright = [cls.__module__.startswith("scrapy_playwright.") for cls in classes]
        wants_playwright = bool(meta.get("playwright"))
        if scheme not in _WEB_SCHEMES:
            meta.setdefault("dont_obey_robotstxt", True)
        elif wants_playwright and any(is_playwright):
            meta["render"] = None
        elif request.method == "GET" and "render" not in meta:
            wants_rendering = wants_playwright or self.config.render
            meta["render"] = page_rendering(session, request.url, wants_rendering)
            if wants_playwright and meta.get("playwright_page_methods"):
                self.warn("playwright_page_methods need scrapy-playwright in DOWNLOAD_HANDLERS")
        meta[USE_PROJECT_HANDLER] = not meta.get("render") and (
            wants_playwright or not is_playwright[0]
        )

    async def _send(
        self, fetcher: Fetcher, request: Request, validators: Validators | None
    ) -> Response:
        """Download with retries, as the RETRY_* settings say, unless the host asks us to wait."""
        settings = self.spider.settings
        while True:
            # Middlewares add cookies and a rule's headers, which a retry must not take for its own.
            pristine = request.copy()
            try:
                response = await fetcher.send(request, validators)
            except PollError as error:
                passing = tuple(
                    load_object(kind) if isinstance(kind, str) else kind
                    for kind in settings.getlist("RETRY_EXCEPTIONS")
                )
                is_passing = isinstance(error.__cause__, passing)
                reason = type(error.__cause__).__name__
                if not (is_passing and (retry := self._retry(fetcher, pristine, reason))):
                    raise
            else:
                status = response.status
                is_passing = status in map(int, settings.getlist("RETRY_HTTP_CODES"))
                if status == 429 or asked_wait(status, response.headers.get, time.time()):
                    return response
                if not (is_passing and (retry := self._retry(fetcher, pristine, f"HTTP {status}"))):
                    return response
            request = retry

    def _retry(self, fetcher: Fetcher, request: Request, reason: str) -> Request | None:
        is_held = fetcher.session.resources.limiter.held_for(host_of(request.url))
        if is_held or request.meta.get("dont_retry") or not self.spider.settings[PROJECT_RETRIES]:
            return None
        return get_retry_request(request, spider=self.spider, reason=reason)


def _items_of(exchanges: list[Exchange]) -> Page:
    """Return a run's `items_page`. Raise its first error if it had errors and no item."""
    items = [item for exchange in exchanges for item in exchange.items]
    failed = [exchange for exchange in exchanges if exchange.error]
    if failed and not items and (error := failed[0].error):
        if failed[0] is not exchanges[0]:  # the target's key already names the start URL
            error.args = (failed[0].error_text,)
        raise error
    return items_page(items, [exchange.error_text for exchange in failed])


@lru_cache(maxsize=8)
def _written_hosts(spider: Spider) -> tuple[str, ...]:
    """Return the hosts that the spider's author wrote, which may have private addresses."""
    domains = getattr(spider, "allowed_domains", None) or ()
    return tuple({*map(host_of, spider.start_urls), *domains})
