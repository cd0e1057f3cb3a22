"""Applies a crawl's politeness, cookies and privacy to its requests, and reads its pages."""

import asyncio
import itertools
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response

from ujin.adapt.caps import RateCaps
from ujin.config.secrets import without_credentials
from ujin.config.yamlfile import shipped
from ujin.crawl import cookies
from ujin.crawl.known import KnownPage
from ujin.crawl.privacy import Privacy
from ujin.crawl.spec import CrawlOptions, CrawlSpec
from ujin.errors import PollError
from ujin.extract.reply import forwards_to
from ujin.extract.urls import clean_url
from ujin.fetch import FetchConfig, UrlConfig
from ujin.fetch.downloader import ScheduledFetcher
from ujin.fetch.escalation import crawl_renderer, render_if_thin
from ujin.fetch.replies import Moved, check_redirect
from ujin.fetch.retries import with_retries
from ujin.handlers.render import WITHOUT_LOGIN, Render
from ujin.scrape.attempts import ChainResult
from ujin.scrape.chain import Chain
from ujin.scrape.components import Components
from ujin.scrape.query import ScrapeQuery
from ujin.session import Session
from ujin.session.cookies import new_jar
from ujin.session.resources import Resources
from ujin.session.rules import Rule
from ujin.store import StoredCookie
from ujin.store.baseline import Page, Validators
from ujin.store.documents import Owner
from ujin.utils.threads import compute


class CrawlLimits:
    """The settings and caps that all the crawls of one process share."""

    def __init__(self, resources: Resources) -> None:
        self.options = options = CrawlOptions.load(resources.settings)
        self.caps = RateCaps(options.max_rps, options.max_rpm, options.max_rph)
        self.slots = asyncio.Semaphore(options.max_concurrent)
        self.agents = itertools.cycle([p["headers"] for p in shipped("user_agents").values()])


class PageReader:
    """Reads the pages of one crawl, which share rate caps and a cookie jar.

    `spec` has its defaults filled in, and `modes` are the scrape modes that each page is read in.
    """

    def __init__(self, session: Session, spec: CrawlSpec, modes: Sequence[str]) -> None:
        self.session, self.spec, self.limits = session, spec, session.resources.shared(CrawlLimits)
        self.caps = RateCaps(spec.max_rps, spec.max_rpm, spec.max_rph)
        self.jar = new_jar()
        self.stored_cookies: list[StoredCookie] = []
        self._modes = tuple(modes)
        self._cheaper_modes = _cheaper_modes(spec, modes)
        self.privacy: Privacy | None = None
        if session.operator and spec.mode == "persist":
            self.privacy = Privacy(spec, session.resources.rules)
        #: A caller's documents are fetched without a rule's login. A job that only watches a
        #: site reads no article, and follows the rules as every job does.
        self.is_without_login = not session.operator and "article" in modes
        keys = spec.model_dump(include=set(FetchConfig.model_fields))
        # Each start URL's origin gets the headers and cookies, and its host may be private.
        by_origin = {_origin(url): url for url in reversed(spec.urls)}
        self._configs = {o: UrlConfig.parse(keys | {"url": url}) for o, url in by_origin.items()}

    async def open(self) -> None:
        if self.privacy:
            for url in self.spec.urls:
                await self.privacy.note(url)
        if not self.session.operator:
            database = self.session.resources.database
            self.stored_cookies = await database.run(cookies.stored, database)

    @property
    def owner(self) -> Owner:
        """Who owns the pages that have been read so far, and whether they are private."""
        operator = self.session.operator
        private = self.privacy.is_private if self.privacy else operator
        return Owner(operator, private, self.session.resources.options.max_caller_documents)

    def config_for(self, url: str) -> UrlConfig:
        return self._configs.get(_origin(url)) or self._configs[_origin(self.spec.urls[0])]

    async def read(self, fetcher: "CrawlFetcher", known: KnownPage | None = None) -> ChainResult:
        """Read a fetcher's page. Raise `Moved` for a redirect, or `PollError` after retries.

        A page that is `known` is asked for only if it has changed.
        """
        options, parts = self.limits.options, self.session.resources.shared(Components)
        url, rule = fetcher.scheduled.url, fetcher.rule
        # The Markdown is of the whole page, so it is of no use if a rule picks the content.
        modes = [m for m in self._modes if m != "markdown" or not (rule and rule.picks_content)]
        query = ScrapeQuery(url, tuple(self._cheaper_modes.get(m, m) for m in modes), multi=True)
        chain = Chain(fetcher, query, parts.config, parts.learner)

        async def get(backend: str) -> ChainResult:
            if backend == "http":
                page = await fetcher.get(url, known.validators if known else None)
                if known and (same := await compute(known.confirmed_by, page)):
                    if known.extracts:
                        return ChainResult("http", known.extracts, same)
                    page = same
                if onward := forwards_to(page.body, page.content_type, page.url):
                    raise Moved(onward)
            else:
                render = Render.parse({"backend": backend, "stealth": options.stealth})
                page, _ = await fetcher.render(render, parts.config.browser_timeout_secs, url)
            result = await chain.read(page)
            extracts = dict(zip(modes, result.extracts.values(), strict=True))
            return result._replace(strategy=backend, extracts=extracts)

        choice = crawl_renderer(self.spec.render, rule, options.backend)
        choice = choice if fetcher.scheduled.method == "GET" else "http"
        attempt = partial(render_if_thin, choice, get, lambda result: not result.is_shell)
        result, error = await with_retries(attempt, options.retry_count)
        if error:
            reason = f"it is a shell that its scripts fill in, and {error}"
            if known and known.was_rendered:  # the shell must not take the place of its content
                raise PollError(reason)
            return result.noting(reason)
        return result

    async def article(self, url: str) -> dict[str, Any] | None:
        """Return the article of one page, after following its redirects."""
        if self.privacy:  # the page's address may have come from a private feed
            await self.privacy.note(self.spec.urls[0])
        for _ in range(self.session.resources.options.max_redirects + 1):
            try:
                result = await self.read(CrawlFetcher(self, request_for(url)))
            except Moved as moved:
                url = moved.location
            else:
                fields: dict[str, dict[str, Any]] = json.loads(result.extracts["article"].fields)
                return fields.get("article")
        return None


class CrawlFetcher(ScheduledFetcher):
    """Sends one request of a crawl. Unless it `follows_redirects`, a redirect raises `Moved`."""

    def __init__(
        self, reader: PageReader, request: Request, *, follows_redirects: bool = False
    ) -> None:
        super().__init__(reader.session, reader.config_for(request.url), request)
        self._reader, self._follows_redirects = reader, follows_redirects
        self.context.jar = reader.jar
        if reader.privacy:
            reader.privacy.note_request(request)

    @property
    def rule(self) -> Rule | None:
        return self.session.resources.rules.get(self.scheduled.url)

    def prepare(self, request: Request, validators: Validators | None = None) -> Request:
        reader, options, rule = self._reader, self._reader.limits.options, self.rule
        request.meta[WITHOUT_LOGIN] = reader.is_without_login
        if stored := cookies.sent_to(request.url, reader.stored_cookies):
            # Later entries win, so the crawl's own cookies come after the stored ones.
            self.context.cookies = given = {request.url: stored} | self.context.cookies
            given[request.url] = stored | given[request.url]
        if not self._follows_redirects:  # the crawl's scope has checked this very URL
            request.meta.update(dont_redirect=True, allow_offsite=True)
        if rule is None or rule.respect_robots is None:
            request.meta["obey_robotstxt"] = reader.spec.respect_robots
        if options.backend == "curl" and (
            rule is None or (rule.backend == "auto" and not rule.impersonate)
        ):
            request.meta["impersonate"] = "chrome"
        if agent := reader.spec.user_agent:
            request.headers.setdefault("User-Agent", agent)
        elif options.ua_mode == "rotate" and not (rule and rule.ua_profile):
            for name, value in next(reader.limits.agents).items():
                request.headers.setdefault(name, value)
        return super().prepare(request, validators)

    async def send(self, request: Request, validators: Validators | None = None) -> Response:
        reader = self._reader
        if reader.privacy:
            await reader.privacy.note(request.url)
        await reader.caps.wait()
        async with reader.limits.slots:
            await reader.limits.caps.wait()
            response = await super().send(request, validators)
        if reader.privacy:  # a renderer follows redirects by itself
            for url in (*response.meta.get("redirect_urls", ()), response.url):
                await reader.privacy.note(url)
        if not self._follows_redirects:
            check_redirect(response)
        return response


class SitemapFetcher(CrawlFetcher):
    """Fetches a site's sitemaps. `check` may refuse each URL, also one that a redirect names."""

    def __init__(self, reader: PageReader, url: str, check: Callable[[str], None]) -> None:
        super().__init__(reader, request_for(url))
        self._check = check

    async def get(
        self, target: str | Request = "", validators: Validators | None = None, **meta: Any
    ) -> Page:
        url = str(target)
        for _ in range(self.options.max_redirects + 1):
            if not (clean_url(url) or "").startswith("http"):
                raise PollError("it leads to what is no web address")
            self._check(url)
            try:
                return await super().get(url, validators, **meta)
            except Moved as moved:
                url = moved.location
            finally:
                self.responses.clear()  # a site may have hundreds of large sitemaps
        raise too_many_redirects(self.options.max_redirects)


def _cheaper_modes(spec: CrawlSpec, modes: Sequence[str]) -> dict[str, str]:
    """Return the extraction modes that give a crawl what it needs of some others, for less."""
    if not {"outline", "article"} <= set(modes):
        return {}
    article = "article"
    if "markdown" in modes:  # the search should find what the file says, if there is a search
        needs_text = spec.mode == "persist" or spec.summarize
        article = "folder_article" if needs_text else "bare_article"
    return {"outline": "light_outline", "article": article}


def request_for(url: str, **attributes: Any) -> Request:
    try:
        return Request(url, **attributes)
    except ValueError:
        raise PollError("it is not a valid URL") from None


def too_many_redirects(limit: int) -> PollError:
    return PollError(f"more than {limit} redirects (UJIN_MAX_REDIRECTS)")


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(without_credentials(url).lower())[:2]
