"""The fallback chain: each way of getting a page's content, until one gives enough."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from scrapy.exceptions import DownloadFailedError

from ujin.baseline import Page, Validators
from ujin.errors import Blocked, Broken, ConfigError, PollError, Skipped, Unreachable
from ujin.extract.links import MOST_LINKS
from ujin.extract.modes import Terms
from ujin.extract.reply import Extract, forwards_to, read_reply
from ujin.extract.urls import clean_url
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import Render, choose
from ujin.handlers.visit import host_of
from ujin.scrape.ask import Ask
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.fetcher import Fetcher
from ujin.scrape.hosts import Learner
from ujin.scrape.sites import is_outage, walk_sitemap

logger = logging.getLogger(__name__)

_SITEMAPS = (
    "/news-sitemap.xml",
    "/sitemap_news.xml",
    "/sitemap-news.xml",
    "/news.xml",
    "/sitemap.xml",
)
_SITEMAP_FILES = 4  # an index, and the first few that it lists
_MOST_REFRESHES = 3
#: The steps that give a site's links without the page.
_STAND_INS = {"sitemap_news": "sitemap", "rss": "feed"}
_LINK_MODES = ("links", "auto", "combined")
_RENDERERS = ("obscura", "browser")

Links = list[dict[str, Any]]


class Found(NamedTuple):
    strategy: str
    #: By mode. There are none for a 304.
    extracts: dict[str, Extract]
    page: Page | None = None
    has_scripts: bool = False
    is_shell: bool = False
    #: How the page failed over HTTP, if it did.
    failure: PollError | None = None

    def noting(self, note: str | None) -> "Found":
        extracts = {m: one._replace(note=one.note or note) for m, one in self.extracts.items()}
        return self._replace(extracts=extracts)

    @property
    def link_count(self) -> int:
        return sum(extract.link_count for extract in self.extracts.values())


class _Try(NamedTuple):
    secs: float
    found: Found | None = None
    enough: bool = False
    error: PollError | ConfigError | None = None


def _failure(tries: dict[str, _Try]) -> PollError | None:
    error = tries["http"].error if "http" in tries else None
    return error if isinstance(error, PollError) else None


def _may_help(step: str, http: _Try) -> bool:
    """Whether a step is worth taking, now that HTTP has not been enough."""
    error = http.error
    if step != "render":  # each guess at a sitemap would wait for the same host
        return step != "sitemap_news" or not isinstance(error, Unreachable)
    if http.found:
        return http.found.has_scripts
    # A site may answer a robot with any status, or hang up on it. The rest is the same for all.
    is_hung_up = isinstance(error, Unreachable) and type(error.__cause__) is DownloadFailedError
    has_status = isinstance(error, PollError) and (error.status or 0) >= 400
    is_missing = isinstance(error, PollError) and error.status in (404, 410)
    return isinstance(error, Blocked) or is_hung_up or (has_status and not is_missing)


def _explained(best: Found, tries: dict[str, _Try]) -> Found:
    failure, render = _failure(tries), tries.get("render")
    if best.strategy in _STAND_INS and "http" in tries:
        why = f"failed ({failure})" if failure else "has too few links"
        best = best.noting(f"the page {why}, so these are from its {_STAND_INS[best.strategy]}")
    elif best.strategy == "obscura" and failure and not isinstance(failure, Blocked):
        best = best.noting(f"the page failed ({failure}), and obscura cannot tell an error page")
    elif best.is_shell:
        why = f", and {render.error}" if render and render.error else ""
        best = best.noting(f"the page is a shell that its scripts fill in{why}")
    if best.page and render and not isinstance(render.error, ConfigError):
        # A 304 would say nothing of what its scripts load.
        best = best._replace(page=replace(best.page, etag=None, last_modified=None))
    return best._replace(failure=None if best.strategy == "browser" else failure)


class Chain:
    def __init__(self, fetcher: Fetcher, ask: Ask, config: ScrapeConfig, learner: Learner) -> None:
        self._fetcher, self._ask, self._config, self._learner = fetcher, ask, config, learner
        self._url, self._rule, self._mode = fetcher.route.url, fetcher.rule, ask.modes[0]
        self._wants_links = not ask.multi and self._mode in _LINK_MODES
        self._validators: Validators | None = None
        #: In their usual order.
        self._steps: dict[str, Callable[[], Awaitable[Found]]] = {}
        if ask.render in ("auto", "http"):
            self._steps["http"] = self._http
        if ask.render != "http":
            self._steps["render"] = self._render
        if self._wants_links and ask.render == "auto":
            self._steps["sitemap_news"] = self._sitemap
            if self._rule and self._rule.rss_url and self._mode != "combined":
                self._steps["rss"] = self._rss

    async def run(self, validators: Validators | None = None) -> Found:
        """Raises the page's own `PollError` if no step gives anything."""
        self._validators = validators
        if validators and self._ask.polling:  # a stand-in for the page would look like a change
            self._steps = {
                name: step for name, step in self._steps.items() if name not in _STAND_INS
            }
        return await (self._combined() if self._mode == "combined" else self._first_enough())

    async def read(self, page: Page) -> Found:
        options, modes = self._fetcher.options, self._ask.modes
        rule = self._rule.reading if self._rule else None
        terms = Terms(
            rule, options.regex_timeout_secs, options.max_table_cells, options.max_result_bytes
        )
        asked = ("links",) if self._mode == "combined" else modes
        extracts, has_scripts, is_shell = await self._fetcher.read(
            page, read_reply, page.content_type, page.url, asked, terms
        )
        if not self._ask.multi and (only := extracts[asked[0]]).kind == "error":
            raise Broken(str(only.note).removeprefix("Broken: "), status=page.status)
        found = {mode: extracts[name] for mode, name in zip(modes, asked, strict=True)}
        return Found("http", found, page, has_scripts, is_shell)

    async def _first_enough(self) -> Found:
        tries: dict[str, _Try] = {}
        for name in await self._order():
            if "http" in tries and not _may_help(name, tries["http"]):
                continue
            tries[name] = last = await self._try(name)
            if last.enough or (isinstance(last.error, PollError) and last.error.status == 429):
                break
        await self._learn(tries)
        found = [one.found for one in tries.values() if one.found]
        if not found:
            raise _failure(tries) or next(one.error for one in tries.values() if one.error)
        best = max(
            found, key=lambda f: (self._is_enough(f), f.link_count, not f.is_shell, bool(f.page))
        )
        return _explained(best, tries)

    async def _try(self, name: str) -> _Try:
        began = time.monotonic()
        try:
            found = await self._steps[name]()
        except (PollError, ConfigError) as error:  # the second, for want of a renderer
            is_refused = isinstance(error, EgressRefused | Skipped) and name not in _STAND_INS
            is_passing = isinstance(error, PollError) and (is_outage(error) or name == "render")
            if is_refused or (self._ask.polling and is_passing):
                raise
            return _Try(time.monotonic() - began, error=error)
        return _Try(time.monotonic() - began, found, self._is_enough(found))

    async def _learn(self, tries: dict[str, _Try]) -> None:
        """A page that is missing, down or short is no reason to pass over a host's other pages."""
        is_telling = "http" not in tries or isinstance(_failure(tries), Blocked)
        is_telling |= any(tries[name].enough for name in tries.keys() - _STAND_INS)
        for name, one in tries.items() if is_telling and self._ask.render == "auto" else ():
            if isinstance(one.error, ConfigError):
                continue
            if name == "render":
                is_obscura = choose(self._fetcher.options, "auto") == "obscura"
                name = one.found.strategy if one.found else _RENDERERS[not is_obscura]
            await self._learner.note(host_of(self._url), name, ok=one.enough, latency=one.secs)

    async def _order(self) -> list[str]:
        """The rule's choice comes first, or else what has worked best."""
        first: str | None = self._rule_renderer() or (self._rule.strategy if self._rule else "auto")
        if first == "auto" and len(self._steps) > 1:
            first = await self._learner.best(host_of(self._url))
            if first in _STAND_INS and self._mode == "auto":  # the page may be an article
                first = None
        first = "render" if first in _RENDERERS else first
        return sorted(self._steps, key=lambda name: name != first)

    def _is_enough(self, found: Found) -> bool:
        if not found.extracts or not self._wants_links:
            return not found.is_shell
        if found.extracts[self._mode].kind == "article":
            return True
        least = self._config.fast_path_min_links if self._mode == "links" else 1
        # A few entries of the sitemap or feed that the rule names are all that there is.
        named = self._rule is not None and self._rule.strategy == found.strategy
        return found.link_count >= (1 if named and found.page is None else least)

    async def _http(self) -> Found:
        page = await self._fetcher.get(self._url, self._validators)
        for _ in range(0 if self._ask.modes == ("html",) else _MOST_REFRESHES):
            if not (url := forwards_to(page.body, page.content_type, page.url)):
                break
            page = await self._fetcher.get(url, self._validators)
        return Found("http", {}, page) if page.status == 304 else await self.read(page)

    async def _render(self) -> Found:
        ask, config, fetcher = self._ask, self._config, self._fetcher
        asked = self._rule_renderer() or "auto" if ask.render == "auto" else ask.render
        render = Render.parse({"backend": asked, "actions": json.loads(ask.actions)})
        is_obscura = choose(fetcher.options, asked) == "obscura"
        seconds = config.fetch_timeout_secs if is_obscura else config.browser_timeout_secs
        page, rendered = await fetcher.render(render, seconds, polling=ask.polling)
        strategy = "obscura" if rendered.backend == "obscura" else "browser"
        found = await self.read(page)
        return found._replace(strategy=strategy, is_shell=False).noting(rendered.faults)

    def _rule_renderer(self) -> str | None:
        if self._rule and self._rule.strategy in _RENDERERS:
            return self._rule.strategy
        return "browser" if self._rule and self._rule.backend == "playwright" else None

    async def _sitemap(self) -> Found:
        named = self._rule and self._rule.sitemap_url
        fetcher = self._fetcher.trusting(named) if named else self._fetcher
        for url in [named] if named else [urljoin(self._url, path) for path in _SITEMAPS]:
            try:
                entries = (await walk_sitemap(fetcher, url, _SITEMAP_FILES)).entries
            except PollError as error:
                if is_outage(error) or error.retry_after:
                    raise
                continue
            entries.sort(key=lambda entry: entry.lastmod or "", reverse=True)
            links = [_link(e.url, e.title, e.lastmod) for e in entries[: 2 * MOST_LINKS]]
            if entries:
                return self._of_links("sitemap_news", links)
        raise PollError("the site has no sitemap")

    async def _rss(self) -> Found:
        return self._of_links("rss", await self._feed_links())

    async def _feed_links(self) -> Links:
        url = self._rule and self._rule.rss_url
        entries = await self._fetcher.trusting(url).feed(url) if url else []
        return [_link(e.url, e.title, e.published) | {"summary": e.summary} for e in entries]

    def _of_links(self, strategy: str, links: Links, page: Page | None = None) -> Found:
        unique: dict[str, dict[str, Any]] = {}
        for link in links:
            if link["url"].startswith(("http://", "https://")):
                unique.setdefault(link["url"], link)
        extract = Extract.of({"links": list(unique.values())[:MOST_LINKS]})
        return Found(strategy, {self._mode: extract}, page)

    async def _combined(self) -> Found:
        """The page's links and the feed's. Either may fail, unless this is a poll."""
        page, feed = await asyncio.gather(
            self._first_enough(), self._feed_links(), return_exceptions=True
        )
        for outcome in (page, feed):
            ends = isinstance(outcome, EgressRefused | Skipped) and outcome is page
            if isinstance(outcome, BaseException) and (
                ends or self._ask.polling or not isinstance(outcome, PollError)
            ):
                raise outcome
        merged = {
            link["url"]: link | {"seen_in": ["rss"]}
            for link in (feed if isinstance(feed, list) else [])
        }
        if isinstance(page, BaseException):
            if not merged:
                raise page
        else:
            for link in json.loads(page.extracts[self._mode].fields)["links"]:
                merged.setdefault(link["url"], link | {"seen_in": []})["seen_in"].append("html")
        page_only = [link for link in merged.values() if link["seen_in"] == ["html"]]
        await asyncio.gather(*map(self._enrich, page_only[: self._ask.enrich]))
        found = self._of_links(
            "combined",
            list(merged.values()),
            None if isinstance(page, BaseException) else page.page,
        )
        notes = [
            f"the {name} failed: {e}"
            for name, e in (("page", page), ("feed", feed))
            if isinstance(e, PollError)
        ]
        if isinstance(page, Found) and (note := page.extracts[self._mode].note):
            notes.append(note)
        return found.noting("; ".join(notes) or None)

    async def _enrich(self, link: dict[str, Any]) -> None:
        try:
            page = await self._fetcher.get(link["url"])
            args = page.content_type, page.url, ["article"], Terms()
            extracts = (await self._fetcher.read(page, read_reply, *args)).extracts
        except PollError as error:
            logger.debug("No summary for %s: %s", link["url"], error)
            return
        article = json.loads(extracts["article"].fields).get("article") or {}
        paragraphs = (line for line in article.get("text", "").splitlines() if len(line) >= 60)
        if summary := next(
            (line for line in paragraphs if line not in (article["title"], link["text"])), None
        ):
            link.update(summary=summary[:600], published=article["published"] or "")
            link["seen_in"].append("article")


def _link(url: str, title: str | None, published: str | None) -> dict[str, Any]:
    """With no title, the end of its path has to do."""
    address = clean_url(url) or ""
    slug = unquote(urlsplit(address).path.rstrip("/").rpartition("/")[2])
    text = title or re.sub(r"\.\w+$|[-_\s]+", " ", slug).strip() or address
    return {"url": address, "text": text, "published": published or ""}
