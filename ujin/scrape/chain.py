"""The fallback chain: each way of getting a page's content, until one gives enough."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from ujin.baseline import Page, Validators
from ujin.errors import Broken, ConfigError, PollError, Skipped
from ujin.extract.links import MOST_LINKS
from ujin.extract.modes import Terms
from ujin.extract.reply import Extract, forwards_to, read_reply
from ujin.extract.urls import clean_url
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import Render, check_obscura, lacking
from ujin.handlers.visit import host_of
from ujin.rules import Rule
from ujin.scrape.ask import Ask
from ujin.scrape.attempts import STAND_INS, Attempt, Attempts, Found
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.fetcher import Fetcher
from ujin.scrape.hosts import Learner
from ujin.scrape.modelled import with_models_reading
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
_RENDERERS = ("obscura", "browser")
_LINK_MODES = ("links", "auto", "combined")

Links = list[dict[str, Any]]


class Chain:
    def __init__(self, fetcher: Fetcher, ask: Ask, config: ScrapeConfig, learner: Learner) -> None:
        self._fetcher, self._ask, self._config, self._learner = fetcher, ask, config, learner
        self._url, self._rule, self._mode = fetcher.route.url, fetcher.rule, ask.modes[0]
        self._wants_links = not ask.multi and self._mode in _LINK_MODES
        self._validators: Validators | None = None
        self._attempts = Attempts()
        self._backend = rule_renderer(self._rule) if ask.render == "auto" else ask.render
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

    @cached_property
    def _renderer(self) -> str:
        """Looked for only when it is needed, since that is a search of PATH."""
        options, operator = self._fetcher.options, self._fetcher.session.operator
        if self._backend == "browser" or lacking(options, "obscura", operator=operator):
            return "browser"
        return "obscura"

    async def run(self, validators: Validators | None = None) -> Found:
        """Raises the page's own `PollError` if no step gives anything."""
        self._validators = validators
        if validators and self._ask.polling:  # a stand-in for the page would look like a change
            self._steps = {
                name: step for name, step in self._steps.items() if name not in STAND_INS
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
        if rule and "llm" in rule.strategy_order:
            session, settings = self._fetcher.session, rule.llm_settings
            found = {
                m: await with_models_reading(session, one, settings) for m, one in found.items()
            }
        return Found("http", found, page, has_scripts, is_shell)

    async def _first_enough(self) -> Found:
        attempts, host = self._attempts, host_of(self._url)
        for name in await self._order(host):
            if not attempts.are_over and attempts.may_help(name):
                attempts[name] = await self._attempt(name)
        if self._ask.render == "auto":
            for name, attempt in attempts.lessons():
                name = self._renderer if name == "render" else name
                await self._learner.note(host, name, ok=attempt.enough, latency=attempt.secs)
        return attempts.best()

    async def _attempt(self, name: str) -> Attempt:
        began = time.monotonic()
        try:
            found = await self._steps[name]()
        except ConfigError as error:
            return Attempt(0.0, error=error)
        except PollError as error:
            is_refused = isinstance(error, EgressRefused | Skipped) and name not in STAND_INS
            if is_refused or (self._ask.polling and (is_outage(error) or name == "render")):
                raise
            return Attempt(time.monotonic() - began, error=error)
        return Attempt(time.monotonic() - began, found, self._is_enough(found))

    async def _order(self, host: str) -> list[str]:
        """The rule's choice comes first, or else what has worked best."""
        first = rule_renderer(self._rule) or (self._rule.strategy if self._rule else "auto")
        if first == "auto" and len(self._steps) > 1:
            first = await self._learner.best(host) or "http"
            if first in STAND_INS and self._mode == "auto":  # the page may be an article
                first = "http"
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
        ask, config = self._ask, self._config
        render = Render.parse({"backend": self._backend, "actions": json.loads(ask.actions)})
        if self._fetcher.session.operator and self._backend != "browser":
            await check_obscura(self._fetcher.options)
        is_obscura = self._renderer == "obscura"
        seconds = config.fetch_timeout_secs if is_obscura else config.browser_timeout_secs
        in_doubt = ask.polling or self._attempts.failure is not None
        page, rendered = await self._fetcher.render(
            render, seconds, check=in_doubt, polling=ask.polling
        )
        strategy = "obscura" if rendered.backend == "obscura" else "browser"
        found = await self.read(page)
        return found._replace(strategy=strategy, is_shell=False).noting(rendered.faults)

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


def rule_renderer(rule: Rule | None) -> str | None:
    if rule and rule.strategy in _RENDERERS:
        return rule.strategy
    return "browser" if rule and rule.backend == "playwright" else None


def _link(url: str, title: str | None, published: str | None) -> dict[str, Any]:
    """With no title, the end of its path has to do."""
    address = clean_url(url) or ""
    slug = unquote(urlsplit(address).path.rstrip("/").rpartition("/")[2])
    text = title or re.sub(r"\.\w+$|[-_\s]+", " ", slug).strip() or address
    return {"url": address, "text": text, "published": published or ""}
