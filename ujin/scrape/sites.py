"""Fetches a site's feeds and sitemaps, and discovers where they are."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from urllib.parse import urljoin

from ujin.config.secrets import secrets
from ujin.errors import PollError, Skipped, TooLarge
from ujin.extract.decode import decode
from ujin.fetch import Fetcher
from ujin.fetch.replies import is_outage
from ujin.handlers.guard import EgressRefused
from ujin.sources import FeedEntry, SitemapEntry, find_sitemaps, parse_feed
from ujin.sources.discovery import feeds_of_reply, recognise
from ujin.sources.platforms import PlatformPage
from ujin.sources.sitemap import Sitemap, over_limit, parse_within, too_large
from ujin.utils.threads import compute

_FEED_PATHS = ("/feed", "/feed/", "/rss", "/rss.xml", "/index.xml")
_SITEMAP_PATHS = ("/sitemap.xml", "/sitemap_news.xml", "/news-sitemap.xml", "/news.xml")


@dataclass
class SitemapListing:
    entries: list[SitemapEntry] = field(default_factory=list)
    #: Each sitemap of an index that could not be read, with the reason.
    errors: dict[str, str] = field(default_factory=dict)


async def read_feed(fetcher: Fetcher, url: str) -> list[FeedEntry]:
    page = await fetcher.get(url)
    return await fetcher.read(page, parse_feed, page.url, page.content_type)


async def _read_sitemap(fetcher: Fetcher, url: str) -> Sitemap:
    limit = fetcher.options.max_sitemap_bytes
    try:
        page = await fetcher.get(url, download_maxsize=limit)
    except TooLarge:
        raise too_large(limit) from None
    return await fetcher.read(page, parse_within, page.url, fetcher.options)


async def walk_sitemap(fetcher: Fetcher, url: str, max_files: int | None = None) -> SitemapListing:
    """Follow an index to its sitemaps, but to no more than `max_files` in all."""
    options, listing = fetcher.options, SitemapListing()
    entries: dict[str, SitemapEntry] = {}
    waiting, seen, failures = deque([(url, 1)]), {url}, list[PollError]()
    bytes_left = options.max_result_bytes
    for _ in range(max_files or options.max_poll_requests):
        if not waiting:
            break
        address, depth = waiting.popleft()
        try:
            sitemap = await _read_sitemap(fetcher, address)
            children = [child for child in dict.fromkeys(sitemap.children) if child not in seen]
            if children and depth > options.max_sitemap_depth:
                raise over_limit("nested indexes", options.max_sitemap_depth, "SITEMAP_DEPTH")
        except PollError as error:
            failures.append(error)
            listing.errors[secrets.hide(address)] = secrets.hide(str(error))
            if sum(map(is_outage, failures)) >= 3 or error.retry_after:
                listing.errors |= {secrets.hide(rest): "not tried" for rest, _ in waiting}
                waiting.clear()
            continue
        seen.update(children)
        waiting += ((child, depth + 1) for child in children)
        entries |= {entry.url: entry for entry in sitemap.entries if entry.url not in entries}
        bytes_left -= sum(len(e.url) + len(e.title or "") for e in sitemap.entries)
        if (bytes_left := bytes_left - sum(map(len, children))) < 0:
            raise over_limit("bytes of entries", options.max_result_bytes, "RESULT_BYTES")
        if len(entries) > options.max_sitemap_entries:
            raise over_limit("entries", options.max_sitemap_entries, "SITEMAP_ENTRIES")
        if max_files is None and len(seen) > options.max_poll_requests:
            raise over_limit("files", options.max_poll_requests, "POLL_REQUESTS")
    if failures and not entries:
        raise failures[0]
    listing.entries = list(entries.values())
    return listing


async def discover(fetcher: Fetcher) -> dict[str, list[str]]:
    """Return the feeds and sitemaps that a site declares, and those at the usual paths."""
    home, failure = fetcher.url, None
    if (platform := PlatformPage.of(home)) and platform.has_feeds:
        return {"rss": await platform.feeds(fetcher.session), "sitemap": []}
    discovered: dict[str, dict[str, str]] = {"rss": {}, "sitemap": {}}
    try:
        page = await fetcher.get(home)
        home = page.url
        feeds = await fetcher.read(page, feeds_of_reply, page.content_type, home)
        discovered["rss"] = {url: url for url in feeds}
    except PollError as error:
        # A site that keeps robots from its pages often lets them have its feeds.
        if is_outage(error) or isinstance(error, EgressRefused | Skipped):
            raise
        failure = error

    async def probe(path: str) -> list[tuple[str, str, str]]:
        url = urljoin(home, path)
        try:
            page = await fetcher.get(url, download_maxsize=fetcher.options.max_sitemap_bytes)
        except PollError:
            return []
        if path == "/robots.txt":
            listed = await compute(find_sitemaps, decode(page.body[: 512 * 1024]), page.url)
            return [("sitemap", address, address) for address in listed]
        return [(kind, page.url, url)] if (kind := recognise(page.body)) else []

    for hits in await asyncio.gather(*map(probe, ("/robots.txt", *_FEED_PATHS, *_SITEMAP_PATHS))):
        for kind, final_url, url in hits:
            if url not in discovered[kind].values():
                discovered[kind].setdefault(final_url, url)  # several may redirect to one
    if failure and not any(discovered.values()):
        raise failure
    return {kind: list(urls.values()) for kind, urls in discovered.items()}
