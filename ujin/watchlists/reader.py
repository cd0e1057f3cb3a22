"""Fetches for the feed reader, in this process or through another ujin's scrape service."""

import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from ujin.client import call_service
from ujin.config.secrets import secrets
from ujin.engine.poller import Poller
from ujin.errors import ConfigError, UjinError
from ujin.extract import extract_metadata
from ujin.extract.decode import decode
from ujin.extract.document import Document
from ujin.extract.metadata import declared_feeds
from ujin.extract.urls import page_key
from ujin.fetch import Fetcher, UrlConfig
from ujin.scrape.sites import discover
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.sources.discovery import recognise
from ujin.sources.feed import feed_head
from ujin.sources.platforms import PlatformPage
from ujin.store.baseline import Page
from ujin.store.items import Item, Items
from ujin.store.sources import FollowedSource, Sources
from ujin.utils.threads import block, compute
from ujin.utils.urls import host_of
from ujin.watchlists import following
from ujin.watchlists.following import RefreshResult

_COMMENTS_PATH = re.compile(r"(?<![\w-])comments\b|[-_]comments(?:[./]|$)", re.IGNORECASE)
_COMMENTS_TITLE = re.compile(
    r"\b(?:comments|comment feed|commentaires|commenti|coment[aá]rios|reacties)\b"
    r"|\b(?:kommentar|komentar|комментари)|コメント|评论|댓글",
    re.IGNORECASE,
)


class FeedBackend(Protocol):
    async def page(self, url: str, linked_from: str | None = None) -> Page:
        """Fetch a page. A link has the operator's trust only on the host of `linked_from`."""

    async def feeds(self, url: str) -> list[str]: ...

    async def refresh(self, source: FollowedSource, *, if_due: bool) -> RefreshResult: ...


class LocalBackend:
    """Fetches through this process's engine."""

    def __init__(self, session: Session, timeout: float) -> None:
        self._session, self._overrides = session, {"timeout_secs": timeout}

    def _fetcher(self, url: str) -> Fetcher:
        return Fetcher(self._session, UrlConfig.parse({"url": url, **self._overrides}))

    async def page(self, url: str, linked_from: str | None = None) -> Page:
        fetcher = self._fetcher(linked_from or url)
        return await fetcher.get(url if linked_from else fetcher.url)

    async def feeds(self, url: str) -> list[str]:
        return (await discover(self._fetcher(url)))["rss"]

    async def refresh(self, source: FollowedSource, *, if_due: bool) -> RefreshResult:
        return await following.refresh(
            self._session.resources, source, if_due=if_due, **self._overrides
        )


class RemoteBackend:
    """Fetches through a scrape service, with no baseline, and at most every few minutes."""

    def __init__(self, resources: Resources, address: str, timeout: float) -> None:
        self._resources, self._address, self._timeout = resources, address, timeout

    async def _post(self, path: str, **body: Any) -> Any:
        key = {"X-API-Key": self._resources.options.api_key}
        return await block(call_service, self._address, "POST", path, body, key, self._timeout)

    async def page(self, url: str, linked_from: str | None = None) -> Page:
        reply = await self._post("/scrape", url=url, mode="html", render="http", force_refresh=True)
        return Page((reply["html"] or "").encode("utf-8-sig", "replace"), reply["final_url"])

    async def feeds(self, url: str) -> list[str]:
        return list((await self._post("/discover", homepage=url))["rss"])

    async def refresh(self, source: FollowedSource, *, if_due: bool) -> RefreshResult:
        if if_due and time.time() - (source.checked_at or 0) < following.SCHEDULE.minimum:
            return RefreshResult(source, fetched=False)
        database, error = self._resources.database, None
        try:
            entries = following.entries_of(source, await self._payload(source))
            await database.run(Items(database).add, source.id, entries)
        except UjinError as failure:
            error = secrets.hide(str(failure))
        await database.run(Sources(database).record_poll, source.id, error)
        return RefreshResult(source, error)

    async def _payload(self, source: FollowedSource) -> Any:
        is_site = source.source_type == "site"
        rules = (is_site and (source.settings or {}).get("scrape_rules")) or {}
        if is_site and not rules:
            return await self._post("/scrape", url=source.url, render="http", force_refresh=True)
        page = await self.page(rules.get("list_url") or source.url)
        read = following.pollable_of(source).read
        payload = (await compute(read, [page], self._resources.options)).payload
        return payload if is_site else {"new_items": payload["items"]}


@asynccontextmanager
async def backend(
    resources: Resources, remote: str | None, timeout: float
) -> AsyncIterator[FeedBackend]:
    if remote:
        yield RemoteBackend(resources, remote, timeout)
        return
    async with resources.shared(Poller).open():
        yield LocalBackend(resources.running(operator=True), timeout)


async def source_at(
    backend: FeedBackend, url: str, *, as_site: bool, known: Sequence[FollowedSource] = ()
) -> FollowedSource:
    """Return a source for the feed at an address, or else for the feed of the page there.

    That is one of `known` if it has the same feed, even under another spelling of its address.
    """
    platform = None if as_site else PlatformPage.of(url)
    if platform and platform.has_feeds:
        url = (await backend.feeds(url))[0]
    page, written = await backend.page(url), url
    if as_site:
        return FollowedSource((await compute(entry_of, page))["title"], url, "site")
    if recognise(page.body) != "rss":
        page = await backend.page(url := await _main_feed(backend, url, page), written)
    if same := await compute(_source_of, {url, page.url}, known):
        return same
    head = await compute(feed_head, page.body, url, page.content_type)
    return FollowedSource(
        head.title or host_of(url), url, operator=host_of(url) == host_of(written)
    )


async def _main_feed(backend: FeedBackend, url: str, page: Page) -> str:
    """Return the feed of a page's articles. That of its comments is the last resort."""
    titles = await compute(_declared_titles, page)

    def is_comments(feed: str) -> bool:
        path = feed.partition("://")[2].partition("/")[2]
        return bool(_COMMENTS_PATH.search(path) or _COMMENTS_TITLE.search(titles.get(feed, "")))

    feeds = list(titles)
    if all(map(is_comments, feeds)):
        feeds += await backend.feeds(url)
    if not feeds:
        raise ConfigError("it is no feed, and has none; --site follows the page's headlines")
    return min(feeds, key=is_comments)


def _declared_titles(page: Page) -> dict[str, str]:
    document = Document.of(decode(page.body, page.content_type), page.url)
    return {one["href"]: one.get("title", "") for one in declared_feeds(document, head_only=False)}


def _source_of(urls: set[str], known: Sequence[FollowedSource]) -> FollowedSource | None:
    keys = set(map(page_key, urls))
    # A source that fails may have an address that no longer works, which this one would mend.
    working = (source for source in known if source.source_type == "rss" and not source.error)
    return next((source for source in working if page_key(source.url) in keys), None)


def entry_of(page: Page) -> Item:
    metadata = extract_metadata(decode(page.body, page.content_type), page.url)
    title, summary = metadata.get("title") or host_of(page.url), metadata.get("description")
    return {"title": title, "summary": summary} | {
        k: metadata.get(k) for k in ("author", "published")
    }
