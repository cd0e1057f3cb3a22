"""What one crawl does with each link: fetch it, follow its redirects, read it, and store it."""

import json
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response

from ujin.config.secrets import secrets, without_credentials
from ujin.crawl.fetch import (
    CrawlFetcher,
    CrawlLimits,
    PageReader,
    SitemapFetcher,
    request_for,
    too_many_redirects,
)
from ujin.crawl.known import KnownPage, RecallPage
from ujin.crawl.scope import CrawlScope
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.summaries import Summariser
from ujin.errors import PollError, Skipped, UjinError
from ujin.extract.urls import clean_url, page_key
from ujin.extract.walls import find_wall
from ujin.fetch.replies import Moved
from ujin.fetch.retries import LONGEST_HOLD
from ujin.handlers.guard import EgressRefused
from ujin.scrape.attempts import ChainResult
from ujin.scrape.sites import discover, walk_sitemap
from ujin.session import Session
from ujin.store import Database
from ujin.store.baseline import Page
from ujin.store.crawls import TOO_DEEP, End, Frontier, FrontierLink
from ujin.store.documents import Owner
from ujin.utils.threads import compute
from ujin.utils.urls import shares_credentials
from ujin.utils.values import duration, short_hash

# A frontier holds 50 links for each of `max_pages`, or 200,000 if that is more. That is far more
# than a crawl could fetch, and all that a hostile site can make it keep.
_LINKS_PER_PAGE, _MIN_LINK_CAP = 50, 200_000
# Redirects are not pages, but they are requests, so a crawl stops after 10 times `max_pages`.
_REDIRECTS_PER_PAGE = 10

_GONE = (404, 410)
_BLANK = Page(b"<html>", content_type="text/html")

_CAPS = {"max_links": "the cap on queued links", "max_redirects": "the cap on redirects"}


class CrawlInterrupted(UjinError):
    """The crawl cannot go on now, and may be resumed."""


@dataclass
class CrawledLink:
    """The outcome of one link of a crawl."""

    #: The link, and each redirect that was followed from it.
    route: list[FrontierLink]
    end: End = "passed"
    #: The message for the user. A page that was stored may have one too.
    error: str | None = None
    exception: PollError | None = None
    result: dict[str, Any] | None = None
    page: Page | None = None
    #: The response that the page was read from, or the one with an error status.
    response: Response | None = None
    #: What each mode has read.
    fields: dict[str, Any] = field(default_factory=dict)
    links: Sequence[FrontierLink] = ()
    #: Where its last redirect pointed, whether or not that was followed.
    location: str | None = None
    #: Whether the link's own reply was a permanent redirect.
    has_moved: bool = False
    #: How its page was got, and the raw result of each mode.
    reading: ChainResult | None = None
    #: What an earlier crawl had kept of its page.
    known: KnownPage | None = None

    @property
    def url(self) -> str:
        return self.route[-1].url

    @property
    def is_gone(self) -> bool:
        """Whether the site has said that the page at the end of the route does not exist."""
        return (
            self.end == "failed" and self.exception is not None and self.exception.status in _GONE
        )

    def wall(self) -> str | None:
        """Name the wall that it redirects to. An unfollowed redirect is judged by its URL."""
        if not self.location:
            return None
        page = self.page if self.page and self.page.body else _BLANK
        return find_wall(self.route[0].url, self.location, page.body, page.content_type)


def describe_cut(cut_short: Mapping[str, int], *, as_flags: bool = False) -> str:
    """Say in words how many links each bound has kept a crawl from fetching."""
    names = _CAPS | ({"max_depth": "--max-depth", "max_pages": "--max-pages"} if as_flags else {})
    parts = (f"{count} link(s) past {names.get(name, name)}" for name, count in cut_short.items())
    return f"the crawl was cut short, and left {', and '.join(parts)}"


class Crawl:
    """One crawl's scope, bounds and results. `CrawlScheduler` decides when each step happens."""

    def __init__(
        self,
        session: Session,
        spec: CrawlSpec,
        database: Database,
        frontier: Frontier,
        modes: Sequence[str] = ("article",),
    ) -> None:
        """`database` is the one that holds the frontier."""
        options, defaults = session.resources.options, session.resources.shared(CrawlLimits).options
        spec = spec.with_defaults(defaults)
        if not session.operator and (spec.max_pages or 0) > options.max_crawl_pages:
            spec = spec.model_copy(update={"max_pages": options.max_crawl_pages})
        self.spec = spec
        self.frontier, self.database, self._options = frontier, database, options
        self.scope = CrawlScope(spec, defaults, options.regex_timeout_secs, time.gmtime().tm_year)
        self.max_pages = spec.max_pages or 0
        self.start_links: list[FrontierLink] = []
        self.failed_sitemaps: list[CrawledLink] = []
        #: Finds what an earlier crawl has kept of a page, if any has.
        self.recall: RecallPage | None = None
        self._reader = PageReader(session, spec, ("outline", *modes))
        self._summariser = Summariser(session, spec) if spec.summarize else None
        keys = [page_key(url) for url in spec.urls]
        self._titles, self._authors = (
            dict(zip(keys, given, strict=False)) for given in (spec.titles, spec.authors)
        )
        self._texts: set[str] = set()

    @property
    def fetched(self) -> int:
        return sum(self.frontier.counts[end] for end in ("stored", "copy", "failed"))

    async def earlier(self) -> AsyncIterator[dict[str, Any]]:
        """Yield the results that were stored before the crawl was interrupted."""
        batches = self.frontier.results()
        while self.fetched and (batch := await self.database.run(lambda: next(batches, []))):
            for result in batch:
                yield result

    async def begin(self) -> None:
        """Find `start_links`, unless the crawl is being resumed."""
        await self._reader.open()
        for url in await self.database.run(self.frontier.roots):
            self.scope.adopt(url)
        if self.frontier.counts.total():
            return
        urls = [without_credentials(url).partition("#")[0] for url in self.spec.urls]
        links = await compute(lambda: list(map(self.scope.start, urls)))
        if self.spec.scrape_method == "sitemap":
            links = [link for start in links for link in await self._sitemap_links(start)]
        self.start_links = links

    async def _sitemap_links(self, start: FrontierLink) -> list[FrontierLink]:
        """Return the pages of a sitemap. A site's own address stands for all its sitemaps."""
        scope, urls, errors = self.scope, list[str](), dict[str, PollError]()
        try:
            fetcher = SitemapFetcher(self._reader, start.url, scope.check)
            is_site = urlsplit(start.url)[2:4] in (("", ""), ("/", ""))
            sitemaps = (await discover(fetcher))["sitemap"] if is_site else []
            for sitemap in sitemaps or [start.url]:
                listing = await walk_sitemap(fetcher, sitemap)
                urls += (entry.url for entry in listing.entries)
                errors |= {url: PollError(f"{url}: {why}") for url, why in listing.errors.items()}
        except PollError as error:
            errors[start.url] = error
        anchors = ((url, "") for url in map(clean_url, urls) if url)
        links, problem = await compute(scope.links, start, anchors)
        if urls and not links:
            why = "" if scope.is_ours(urls[0]) else "; for another site's, set include_external"
            problem = problem or f"none of its {len(urls)} page(s) is in the crawl's scope{why}"
        if problem:
            errors[start.url] = PollError(problem)
        self.failed_sitemaps += (
            CrawledLink([scope.start(url)], "refused", secrets.hide(str(error)), error)
            for url, error in errors.items()
        )
        return links

    def is_too_deep(self, link: FrontierLink) -> bool:
        return self.spec.follows_links and link.is_page and link.depth > (self.spec.max_depth or 0)

    def take(self, count: int, open_pages: int) -> list[FrontierLink]:
        """Take up to `count` links, as the bounds allow with `open_pages` being fetched."""
        room = 0 if self._has_redirected_enough() else self.max_pages - self.fetched - open_pages
        links = self.frontier.take(count, max(0, room))
        if self.frontier.is_shared and not self.spec.include_external:
            for link in links:  # another node may have been redirected to this link's site
                self.scope.adopt(link.url)
        return links

    def _has_redirected_enough(self) -> bool:
        return self.frontier.redirects() >= _REDIRECTS_PER_PAGE * self.max_pages

    def store(
        self,
        crawled: CrawledLink | None,
        links: Sequence[FrontierLink],
        too_deep: Mapping[str, Sequence[FrontierLink]],
    ) -> None:
        """Store a link's outcome, if there is one, with the links that have been met since."""
        frontier, owner = self.frontier, self._save_privacy()
        cap = max(_MIN_LINK_CAP, _LINKS_PER_PAGE * self.max_pages)
        for bound, beyond in too_deep.items():
            if frontier.counts[bound] < cap:
                frontier.add_too_deep(beyond, bound)
            else:
                frontier.cut_short[bound] += len(beyond)
        if crawled is None:
            frontier.add(links)
            return
        if frontier.counts["waiting"] >= cap and (pages := sum(link.is_page for link in links)):
            frontier.cut_short["max_links"] += pages
            links = [link for link in links if not link.is_page]
        result = crawled.result if self.spec.mode == "persist" else None
        document = (result, self.spec.keywords, owner) if result else None
        frontier.finish(crawled.route, crawled.end, crawled.error, links, document)

    def _save_privacy(self) -> Owner:
        """Record it if the crawl has become private, so that it still is when it is resumed."""
        owner = self._reader.owner
        if owner.private and not self.frontier.is_private:
            self.frontier.make_private()
        return owner._replace(private=self.frontier.is_private)

    def count_unfetched(self) -> None:
        """Add the links that are left at the end to the frontier's `cut_short`, by bound."""
        frontier = self.frontier
        left = {bound: frontier.too_deep(bound) for bound in TOO_DEEP}
        is_redirects = self.fetched < self.max_pages and self._has_redirected_enough()
        left["max_redirects" if is_redirects else "max_pages"] = frontier.counts["waiting"]
        frontier.cut_short.update({bound: count for bound, count in left.items() if count})

    async def fetch(self, crawled: CrawledLink, request: Request) -> None:
        """Fetch a link, and fill in its outcome. Raise only if the whole crawl has to stop."""
        crawled.end = "passed" if crawled.route[0].is_page else "answered"
        try:
            if crawled.exception:  # the scheduler could not rebuild the request
                raise crawled.exception
            if crawled.end == "answered":
                self.scope.check(request.url)
                fetcher = CrawlFetcher(self._reader, request, follows_redirects=True)
                crawled.response = await fetcher.send(request.copy())
            else:
                await self._follow(crawled, request)
        except PollError as error:
            if (error.retry_after or 0) > LONGEST_HOLD and self.scope.is_ours(crawled.url):
                why = f"{error}, which asks for a wait of {duration(error.retry_after or 0)}"
                raise CrawlInterrupted(secrets.hide(f"{crawled.url}: {why}")) from None
            crawled.exception = error
            if crawled.end != "answered":
                crawled.end = "refused" if isinstance(error, Skipped | EgressRefused) else "failed"
            # That robots.txt closes part of a site is no error, unless the page was asked for.
            if not isinstance(error, Skipped) or crawled.route[0].depth == 0 or error.retry_after:
                crawled.error = secrets.hide(str(error))

    async def _follow(self, crawled: CrawledLink, request: Request) -> None:
        """Read a link's page, unless it redirects out of the crawl, or to a page that it has."""
        route = crawled.route
        for _ in range(self._options.max_redirects + 1):
            self.scope.check(request.url)
            fetcher = CrawlFetcher(self._reader, request)
            known = crawled.known = await self.recall(route[-1]) if self.recall else None
            if known and len(route) > 1 and not crawled.has_moved:
                known = known.unconditional()  # it may be a sign-in page, which its body shows
            try:
                reading = await self._reader.read(fetcher, known)
            except Moved as moved:
                request, url = _redirected(request, moved)
                crawled.has_moved |= moved.is_permanent and crawled.location is None
                crawled.location = url
            except PollError as error:
                if (error.status or 0) >= 400 and fetcher.responses[-1].status == error.status:
                    crawled.response = fetcher.responses[-1]
                raise
            else:
                assert reading.page
                last = fetcher.responses[-1]
                is_kept = last.status == 304  # so the page is the one that was kept
                crawled.response = last if is_kept else fetcher.response_for(reading.page)
                await self._make_result(crawled, reading)
                return
            link = route[-1]._replace(key=page_key(url), url=url, request=None)
            if link.depth == 0:
                self.scope.adopt(url)
            elif not await compute(self.scope.admits, url):
                return
            # A page may redirect to itself, to add a slash or to set a cookie.
            is_ours = any(link.key == step.key for step in route)
            if not (is_ours or await self.database.run(self.frontier.claim, link)):
                if link.depth == 0:  # it was asked for by name, so it does not just vanish
                    crawled.end = "refused"
                    crawled.error = secrets.hide(f"it redirects to {url}, which is listed too")
                return
            route[:] = [*(step for step in route if step.key != link.key), link]
        raise too_many_redirects(self._options.max_redirects)

    async def confirm_gone(self, url: str) -> bool:
        """Ask for a page that no link has led to, and return whether it is gone or has moved."""
        crawled = CrawledLink([self.scope.start(url)])
        try:
            self.scope.check(url)
            known = await self.recall(crawled.route[0]) if self.recall else None
            fetcher = CrawlFetcher(self._reader, request_for(url))
            await fetcher.get(url, known.validators if known else None)
        except Moved as moved:
            crawled.location = moved.location
            is_elsewhere = moved.is_permanent and page_key(moved.location) != page_key(url)
            return is_elsewhere and not await compute(crawled.wall)
        except PollError as error:
            return error.status in _GONE
        return False

    async def _make_result(self, crawled: CrawledLink, reading: ChainResult) -> None:
        link, notes = crawled.route[-1], [extract.note for extract in reading.extracts.values()]
        if reading.extracts["outline"].kind == "error":
            raise PollError(str(reading.extracts["outline"].note))
        for extract in reading.extracts.values():
            crawled.fields |= await compute(json.loads, extract.fields)
        outline, article = crawled.fields["outline"], crawled.fields.get("article") or {}
        first = crawled.route[0].key.partition("#")[0]
        crawled.end, crawled.page, crawled.reading = "stored", reading.page, reading
        crawled.result = result = {
            "url": secrets.hide(link.url),
            "title": self._titles.get(first) or article.get("title") or outline["title"],
            "author": self._authors.get(first) or article.get("byline"),
            "date": article.get("published"),
            "content": article.get("text", ""),
            "summary": None,
            "depth": link.depth,
            "parent_url": link.parent and secrets.hide(link.parent),
            "score": link.score,
        }
        if self.spec.follows_links:
            obeys = self.spec.respect_robots
            anchors = [
                (u, words) for u, words, closed in outline["links"] if not (closed and obeys)
            ]
            text = f"{result['title']} {result['content'][:5000]}"
            links, problem = await compute(self.scope.links, link, anchors, text)
            # Most links are on every page, and are not worth a request each time.
            crawled.links = await self.database.run(self.frontier.useful, links)
            notes.append(problem)
        if self._summariser and crawled.known:
            result["summary"] = crawled.known.summary_of(reading.extracts["article"])
        if self._summariser and result["content"] and not result["summary"]:
            result["summary"], problem = await self._summariser.summarise(result["content"])
            notes.append(problem)
        crawled.error = secrets.hide("; ".join(dict.fromkeys(filter(None, notes)))) or None

    def drop_if_copy(self, crawled: CrawledLink) -> None:
        """Drop a page whose text came before under another query, as with an unknown tracker."""
        if crawled.result and self.spec.follows_links and "#" not in crawled.route[0].key:
            text = crawled.fields["outline"]["fingerprint"]
            name = short_hash(crawled.route[-1].key.partition("?")[0], text)
            if name in self._texts:
                crawled.end, crawled.result = "copy", None
            self._texts.add(name)


def _redirected(request: Request, moved: Moved) -> tuple[Request, str]:
    """Return the request and the URL that a redirect leads to. Credentials stay on their origin."""
    if not (clean_url(moved.location) or "").startswith("http"):
        raise PollError("it redirects to what is no web address")
    url = without_credentials(moved.location).partition("#")[0]
    hops = [*request.meta.get("redirect_urls", ()), request.url]
    onward = request_for(url, meta=request.meta | {"redirect_urls": hops})
    if shares_credentials(request.url, onward.url):
        onward = onward.replace(headers=request.headers, cookies=request.cookies)
    if moved.keeps_method:
        onward = onward.replace(method=request.method, body=request.body)
    return onward, url
