"""The fallback chain: each way of getting a page's content, until one gives enough."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from ujin.errors import Broken, PollError, Skipped
from ujin.extract.links import MOST_LINKS
from ujin.extract.modes import ExtractOptions
from ujin.extract.reply import Extract, forwards_to, read_reply
from ujin.extract.urls import clean_url
from ujin.fetch import Fetcher
from ujin.fetch.escalation import rule_renderer
from ujin.fetch.replies import is_outage
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import Render, check_obscura, lacking
from ujin.scrape.attempts import STAND_INS, Attempts, ChainResult
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.hosts import StrategyLearner
from ujin.scrape.llm_strategy import apply_llm_strategy
from ujin.scrape.query import ScrapeQuery
from ujin.scrape.sites import read_feed, walk_sitemap
from ujin.store.baseline import Page, Validators
from ujin.utils.urls import host_of

logger = logging.getLogger(__name__)

_SITEMAPS = (
    "/news-sitemap.xml",
    "/sitemap_news.xml",
    "/sitemap-news.xml",
    "/news.xml",
    "/sitemap.xml",
)
_SITEMAP_FILES = 4  # an index, and the first few that it lists
_MAX_META_REFRESHES = 3
_RENDERERS = ("obscura", "browser")
_LINK_MODES = ("links", "auto", "combined")

Links = list[dict[str, Any]]


class Chain:
    """One scrape of one URL. It tries plain HTTP, a renderer, the sitemap and the feed in turn."""

    def __init__(
        self, fetcher: Fetcher, query: ScrapeQuery, config: ScrapeConfig, learner: StrategyLearner
    ) -> None:
        self._fetcher, self._query, self._config, self._learner = fetcher, query, config, learner
        self._url, self._rule, self._mode = fetcher.url, fetcher.rule, query.modes[0]
        self._wants_links = not query.multi and self._mode in _LINK_MODES
        self._validators: Validators | None = None
        self._attempts = Attempts(self._is_enough)
        self._backend = rule_renderer(self._rule) if query.render == "auto" else query.render
        #: The steps that this query allows, in their usual order.
        self._steps: dict[str, Callable[[], Awaitable[ChainResult]]] = {}
        if query.render in ("auto", "http"):
            self._steps["http"] = self._http
        if query.render != "http":
            self._steps["render"] = self._render
        if self._wants_links and query.render == "auto":
            self._steps["sitemap_news"] = self._sitemap
            if self._rule and self._rule.rss_url and self._mode != "combined":
                self._steps["rss"] = self._rss

    @cached_property
    def _renderer(self) -> str:
        """The name of the renderer. It is found lazily, since that searches PATH."""
        options, operator = self._fetcher.options, self._fetcher.session.operator
        if self._backend == "browser" or lacking(options, "obscura", operator=operator):
            return "browser"
        return "obscura"

    async def run(self, validators: Validators | None = None) -> ChainResult:
        """Return the best result. Raise the page's own `PollError` if no step gives anything."""
        self._validators = validators
        if validators and self._fetcher.polling:  # a stand-in for the page would look like a change
            for name in STAND_INS:
                self._steps.pop(name, None)
        return await (self._combined() if self._mode == "combined" else self._first_enough())

    async def read(self, page: Page) -> ChainResult:
        """Extract the query's modes from a page that has been fetched."""
        options, modes = self._fetcher.options, self._query.modes
        rule = self._rule.reading if self._rule else None
        extract_options = ExtractOptions(
            rule, options.regex_timeout_secs, options.max_table_cells, options.max_result_bytes
        )
        to_read = ("links",) if self._mode == "combined" else modes
        extracts, has_scripts, is_shell = await self._fetcher.read(
            page, read_reply, page.content_type, page.url, to_read, extract_options
        )
        if not self._query.multi and (only := extracts[to_read[0]]).kind == "error":
            raise Broken(str(only.note).removeprefix("Broken: "), status=page.status)
        extracts = {mode: extracts[name] for mode, name in zip(modes, to_read, strict=True)}
        if rule and "llm" in rule.strategy_order:
            for mode, extract in extracts.items():
                session = self._fetcher.session
                extracts[mode] = await apply_llm_strategy(session, extract, rule.llm_settings)
        return ChainResult("http", extracts, page, has_scripts, is_shell)

    async def _first_enough(self) -> ChainResult:
        attempts, host = self._attempts, host_of(self._url)
        for name in await self._order(host):
            if attempts.may_help(name):
                error = (await attempts.attempt(name, self._steps[name])).error
                # In a poll, what a later step gives during an outage would look like a change.
                is_fatal = isinstance(error, PollError) and (is_outage(error) or name == "render")
                if error and is_fatal and self._fetcher.polling:
                    raise error
        if self._query.render == "auto":
            for name, attempt in attempts.worth_learning():
                name = self._renderer if name == "render" else name
                await self._learner.record(host, name, ok=attempt.enough, latency=attempt.secs)
        return attempts.best()

    async def _order(self, host: str) -> list[str]:
        """Order the steps: the rule's choice comes first, or else what has worked best."""
        first = rule_renderer(self._rule) or (self._rule.strategy if self._rule else "auto")
        if first == "auto" and len(self._steps) > 1:
            first = await self._learner.best(host) or "http"
            if first in STAND_INS and self._mode == "auto":  # the page may be an article
                first = "http"
        first = "render" if first in _RENDERERS else first
        return sorted(self._steps, key=lambda name: name != first)

    def _is_enough(self, result: ChainResult) -> bool:
        if not result.extracts or not self._wants_links:
            return not result.is_shell
        if result.extracts[self._mode].kind == "article":
            return True
        min_links = self._config.fast_path_min_links if self._mode == "links" else 1
        # A few entries of the sitemap or feed that the rule names are all that there is.
        named = self._rule is not None and self._rule.strategy == result.strategy
        return result.link_count >= (1 if named and result.page is None else min_links)

    async def _http(self) -> ChainResult:
        page = await self._fetcher.get(self._url, self._validators)
        for _ in range(0 if self._query.modes == ("html",) else _MAX_META_REFRESHES):
            if not (url := forwards_to(page.body, page.content_type, page.url)):
                break
            page = await self._fetcher.get(url, self._validators)
        return ChainResult("http", {}, page) if page.status == 304 else await self.read(page)

    async def _render(self) -> ChainResult:
        query, config = self._query, self._config
        render = Render.parse({"backend": self._backend, "actions": json.loads(query.actions)})
        if self._fetcher.session.operator and self._backend != "browser":
            await check_obscura(self._fetcher.options)
        is_obscura = self._renderer == "obscura"
        seconds = config.fetch_timeout_secs if is_obscura else config.browser_timeout_secs
        in_doubt = self._attempts.http_error is not None
        page, rendered = await self._fetcher.render(render, seconds, confirm_status=in_doubt)
        strategy = "obscura" if rendered.backend == "obscura" else "browser"
        result = await self.read(page)
        return result._replace(strategy=strategy, is_shell=False).noting(rendered.faults)

    async def _sitemap(self) -> ChainResult:
        named = self._rule and self._rule.sitemap_url
        fetcher = self._fetcher.trusting(named) if named else self._fetcher
        for url in [named] if named else [urljoin(self._url, path) for path in _SITEMAPS]:
            try:
                entries = (await walk_sitemap(fetcher, url, _SITEMAP_FILES)).entries
            except PollError as error:
                if is_outage(error) or error.retry_after:
                    raise _as_failure(error) from None
                continue
            entries.sort(key=lambda entry: entry.lastmod or "", reverse=True)
            links = [_link(e.url, e.title, e.lastmod) for e in entries[: 2 * MOST_LINKS]]
            if entries:
                return self._links_result("sitemap_news", links)
        raise PollError("the site has no sitemap")

    async def _rss(self) -> ChainResult:
        try:
            return self._links_result("rss", await self._feed_links())
        except PollError as error:
            raise _as_failure(error) from None

    async def _feed_links(self) -> Links:
        url = self._rule and self._rule.rss_url
        entries = await read_feed(self._fetcher.trusting(url), url) if url else []
        return [_link(e.url, e.title, e.published) | {"summary": e.summary} for e in entries]

    def _links_result(self, strategy: str, links: Links, page: Page | None = None) -> ChainResult:
        unique: dict[str, dict[str, Any]] = {}
        for link in links:
            if link["url"].startswith(("http://", "https://")):
                unique.setdefault(link["url"], link)
        extract = Extract.of({"links": list(unique.values())[:MOST_LINKS]})
        return ChainResult(strategy, {self._mode: extract}, page)

    async def _combined(self) -> ChainResult:
        """Merge the page's links with the feed's. Either may fail, unless this is a poll."""
        page, feed = await asyncio.gather(
            self._first_enough(), self._feed_links(), return_exceptions=True
        )
        for outcome in (page, feed):
            ends = isinstance(outcome, EgressRefused | Skipped) and outcome is page
            if isinstance(outcome, BaseException) and (
                ends or self._fetcher.polling or not isinstance(outcome, PollError)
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
        await asyncio.gather(*map(self._enrich, page_only[: self._query.enrich]))
        reply = None if isinstance(page, BaseException) else page.page
        result = self._links_result("combined", list(merged.values()), reply)
        notes = [
            f"the {name} failed: {e}"
            for name, e in (("page", page), ("feed", feed))
            if isinstance(e, PollError)
        ]
        if isinstance(page, ChainResult) and (note := page.extracts[self._mode].note):
            notes.append(note)
        return result.noting("; ".join(notes) or None)

    async def _enrich(self, link: dict[str, Any]) -> None:
        try:
            page = await self._fetcher.get(link["url"])
            args = page.content_type, page.url, ["article"], ExtractOptions()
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


def _as_failure(error: PollError) -> PollError:
    """Keep the refusal of a sitemap or a feed from ending the scrape of the page."""
    if isinstance(error, EgressRefused | Skipped):
        return PollError(str(error), retry_after=error.retry_after)
    return error


def _link(url: str, title: str | None, published: str | None) -> dict[str, Any]:
    """Build a link. If it has no title, its text is made from the end of its path."""
    address = clean_url(url) or ""
    slug = unquote(urlsplit(address).path.rstrip("/").rpartition("/")[2])
    text = title or re.sub(r"\.\w+$|[-_\s]+", " ", slug).strip() or address
    return {"url": address, "text": text, "published": published or ""}
