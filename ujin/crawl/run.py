"""One crawl, from its start URLs until its frontier or its budget is spent."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ujin.config.secrets import secrets, without_credentials
from ujin.crawl.fetch import LONGEST_HOLD, CrawlLimits, Moved, PageReader, too_many_redirects
from ujin.crawl.scope import CrawlScope
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.summaries import Summariser
from ujin.errors import PollError, Skipped, UjinError
from ujin.extract.urls import clean_url, page_key
from ujin.handlers.guard import EgressRefused
from ujin.scrape.attempts import ChainResult
from ujin.scrape.sites import discover, walk_sitemap
from ujin.session import Session
from ujin.store import Database
from ujin.store.baseline import Page
from ujin.store.crawls import End, Frontier, FrontierLink
from ujin.store.documents import Owner
from ujin.utils.threads import compute
from ujin.utils.values import duration, short_hash

# Far more than a crawl could ever take, and all that a hostile site can make it keep.
_LINKS_PER_PAGE, _LINKS_AT_LEAST = 50, 200_000
# Redirects are no pages, but they are requests.
_REDIRECTS_PER_PAGE = 10
_LOOK_SECS = 0.1


class CrawlInterrupted(UjinError):
    """The crawl cannot go on now, and may be resumed."""


@dataclass
class CrawledLink:
    """What has come of one link."""

    #: The link, and each redirect that was followed from it.
    route: list[FrontierLink]
    end: End = "passed"
    error: str | None = None
    fault: PollError | None = None
    result: dict[str, Any] | None = None
    page: Page | None = None
    #: What each mode has read.
    fields: dict[str, Any] = field(default_factory=dict)
    links: Sequence[FrontierLink] = ()
    #: Where its last redirect pointed, whether or not that was followed.
    location: str | None = None

    @property
    def url(self) -> str:
        return self.route[-1].url


class Crawl:
    def __init__(
        self,
        session: Session,
        spec: CrawlSpec,
        database: Database,
        frontier: Frontier,
        modes: Sequence[str] = ("article",),
    ) -> None:
        """`database` is that of the frontier."""
        options, shared = session.resources.options, session.resources.shared(CrawlLimits)
        spec = spec.settled(shared.options)
        if not session.operator and (spec.max_pages or 0) > options.max_crawl_pages:
            spec = spec.model_copy(update={"max_pages": options.max_crawl_pages})
        self.spec, self._rules = spec, session.resources.rules
        self.frontier, self.database, self._options = frontier, database, options
        self._scope = CrawlScope(
            spec, shared.options, options.regex_timeout_secs, time.gmtime().tm_year
        )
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
        """The results from before it was interrupted."""
        batches = self.frontier.results()
        while self.fetched and (batch := await self.database.run(lambda: next(batches, []))):
            for result in batch:
                yield result

    async def visits(self) -> AsyncGenerator[CrawledLink]:
        """Each is given before it is marked as done, so that a kill can only repeat one.

        They come in the order that they were taken, whichever is fetched first. So a crawl of the
        same site takes the same pages, and each page has its true depth.
        """
        spec, frontier = self.spec, self.frontier
        for failure in await self._begin():
            yield failure
            await self.database.run(frontier.claim, failure.route[0])
            await self.database.run(
                frontier.finish, failure.route, "refused", failure.error, (), None
            )
        window = deque[asyncio.Task[CrawledLink]]()
        budget = spec.max_pages or 0
        most_links = max(_LINKS_AT_LEAST, _LINKS_PER_PAGE * budget)
        try:
            while True:
                room = min(spec.max_concurrent, budget - self.fetched) - len(window)
                for link in await self.database.run(self._take, room) if room > 0 else ():
                    window.append(asyncio.create_task(self._visit(link)))
                if not window:
                    if not await self.database.run(frontier.may_get_more):
                        return
                    await asyncio.sleep(_LOOK_SECS)
                    continue
                visited = await window.popleft()
                self._drop_if_copy(visited)
                yield visited
                links = visited.links if frontier.counts["waiting"] < most_links else ()
                is_kept = visited.result and spec.mode == "persist"
                owner = await self._owner()
                document = (visited.result or {}, spec.keywords, owner) if is_kept else None
                await self.database.run(
                    frontier.finish, visited.route, visited.end, visited.error, links, document
                )
        finally:
            for task in window:
                task.cancel()
            await asyncio.gather(*window, return_exceptions=True)

    async def _owner(self) -> Owner:
        """Record it if the crawl has become private, so that it still is when it is resumed."""
        owner = self._reader.owner
        if owner.private and not self.frontier.is_private:
            await self.database.run(self.frontier.make_private)
        return owner._replace(private=self.frontier.is_private)

    def _take(self, count: int) -> list[FrontierLink]:
        if self.frontier.redirects() >= _REDIRECTS_PER_PAGE * (self.spec.max_pages or 0):
            return []
        links = self.frontier.take(count)
        if self.frontier.is_shared and not self.spec.include_external:
            for link in links:  # another node may have been redirected to its site
                self._scope.adopt(link.url)
        return links

    async def _begin(self) -> list[CrawledLink]:
        """Fill the frontier, unless it is resumed. Returns each sitemap that has failed."""
        await self._reader.open()
        for url in await self.database.run(self.frontier.roots):
            self._scope.adopt(url)
        if self.frontier.counts.total():
            return []
        urls = [without_credentials(url).partition("#")[0] for url in self.spec.urls]
        links, faults = (
            await compute(lambda: list(map(self._scope.start, urls))),
            dict[str, PollError](),
        )
        if self.spec.scrape_method == "sitemap":
            links = [link for start in links for link in await self._of_sitemap(start, faults)]
        await self._owner()  # before any link that a login has shown is stored
        await self.database.run(self.frontier.add, links)
        return [
            CrawledLink([self._scope.start(url)], "refused", secrets.hide(str(e)), e)
            for url, e in faults.items()
        ]

    async def _of_sitemap(
        self, start: FrontierLink, faults: dict[str, PollError]
    ) -> list[FrontierLink]:
        """A site's own address stands for the sitemaps that it has."""
        scope, urls = self._scope, list[str]()
        fetcher = self._reader.follower(start.url, scope.check)
        try:
            is_site = urlsplit(start.url)[2:4] in (("", ""), ("/", ""))
            sitemaps = (await discover(fetcher))["sitemap"] if is_site else []
            for sitemap in sitemaps or [start.url]:
                listing = await walk_sitemap(fetcher, sitemap)
                urls += (entry.url for entry in listing.entries)
                faults |= {
                    url: PollError(f"{url}: {error}") for url, error in listing.errors.items()
                }
        except PollError as error:
            faults[start.url] = error
        links, fault = await compute(
            scope.links, start, ((u, "") for u in map(clean_url, urls) if u)
        )
        if urls and not links:
            why = "" if scope.is_ours(urls[0]) else "; for another site's, set include_external"
            fault = fault or f"none of its {len(urls)} page(s) is in the crawl's scope{why}"
        if fault:
            faults[start.url] = PollError(fault)
        return links

    async def _visit(self, link: FrontierLink) -> CrawledLink:
        visited = CrawledLink([link])
        try:
            if found := await self._follow(visited):
                await self._take_in(visited, found)
        except PollError as error:
            if (error.retry_after or 0) > LONGEST_HOLD and self._scope.is_ours(visited.url):
                why = f"{error}, which asks for a wait of {duration(error.retry_after or 0)}"
                raise CrawlInterrupted(secrets.hide(f"{visited.url}: {why}")) from None
            is_refusal = isinstance(error, Skipped | EgressRefused)
            visited.end, visited.fault = "refused" if is_refusal else "failed", error
            # That robots.txt closes part of a site is no error, unless the page was asked for.
            if not isinstance(error, Skipped) or link.depth == 0 or error.retry_after:
                visited.error = secrets.hide(str(error))
        return visited

    async def _follow(self, visited: CrawledLink) -> ChainResult | None:
        """None if it leads out of the crawl, or to a page that another link has had."""
        route, url = visited.route, visited.url
        for _ in range(self._options.max_redirects + 1):
            self._scope.check(url)
            try:
                return await self._reader.read(url)
            except Moved as moved:
                if not (clean_url(moved.location) or "").startswith("http"):
                    raise PollError("it redirects to what is no web address") from None
                url = visited.location = without_credentials(moved.location).partition("#")[0]
            link = route[-1]._replace(key=page_key(url), url=url)
            if link.depth == 0:
                self._scope.adopt(url)
            elif not await compute(self._scope.admits, url):
                return None
            # Back to itself, as with a slash or a cookie more.
            is_ours = any(link.key == step.key for step in route)
            if not (is_ours or await self.database.run(self.frontier.claim, link)):
                if link.depth == 0:  # it was asked for by name, so it does not just vanish
                    visited.end = "refused"
                    visited.error = secrets.hide(f"it redirects to {url}, which is listed too")
                return None
            route[:] = [*(step for step in route if step.key != link.key), link]
        raise too_many_redirects(self._options.max_redirects)

    async def _take_in(self, visited: CrawledLink, found: ChainResult) -> None:
        link, notes = visited.route[-1], [extract.note for extract in found.extracts.values()]
        if found.extracts["outline"].kind == "error":
            raise PollError(str(found.extracts["outline"].note))
        for extract in found.extracts.values():
            visited.fields |= await compute(json.loads, extract.fields)
        outline, article = visited.fields["outline"], visited.fields.get("article") or {}
        if (rule := self._rules.get(link.url)) and rule.picks_content:
            visited.fields.pop("markdown", None)  # which is of the whole page
        first = visited.route[0].key
        visited.end, visited.page = "stored", found.page
        visited.result = result = {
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
            links = [(u, words) for u, words, closed in outline["links"] if not (closed and obeys)]
            text = f"{result['title']} {result['content'][:5000]}"
            visited.links, fault = await compute(self._scope.links, link, links, text)
            notes.append(fault)
        if self._summariser and result["content"]:
            result["summary"], fault = await self._summariser.summarise(result["content"])
            notes.append(fault)
        visited.error = secrets.hide("; ".join(dict.fromkeys(filter(None, notes)))) or None

    def _drop_if_copy(self, visited: CrawledLink) -> None:
        """The same text under another query is one page, with a tracker that we do not know."""
        if visited.result and self.spec.follows_links:
            text = visited.fields["outline"]["fingerprint"]
            name = short_hash(visited.route[-1].key.partition("?")[0], text)
            if name in self._texts:
                visited.end, visited.result = "copy", None
            self._texts.add(name)
