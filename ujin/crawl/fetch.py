"""Fetches and reads one page of a crawl."""

import asyncio
import itertools
import json
import string
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from scrapy import Request
from scrapy.http import Response

from ujin.adapt.caps import RateCaps
from ujin.config.secrets import without_credentials
from ujin.config.yamlfile import shipped
from ujin.crawl import cookies
from ujin.crawl.privacy import Privacy
from ujin.crawl.spec import CrawlOptions, CrawlSpec
from ujin.errors import ConfigError, PollError
from ujin.extract.reply import forwards_to
from ujin.extract.text import absolute
from ujin.extract.urls import clean_url
from ujin.fetch import FetchConfig, Fetcher, UrlConfig
from ujin.fetch.escalation import rule_renderer
from ujin.fetch.replies import is_outage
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

#: A hold that is longer ends the crawl for now.
LONGEST_HOLD = 300.0

_REDIRECTS = (301, 302, 303, 307, 308)


class Moved(PollError):
    """The crawl follows each redirect itself, since it may lead to a page that it has had."""

    def __init__(self, location: str) -> None:
        super().__init__("it has moved")
        self.location = location


class CrawlLimits:
    """What the crawls of one process share."""

    def __init__(self, resources: Resources) -> None:
        self.options = options = CrawlOptions.load(resources.settings)
        self.caps = RateCaps(options.max_rps, options.max_rpm, options.max_rph)
        self.turns = asyncio.Semaphore(options.max_concurrent)
        self.agents = itertools.cycle([p["headers"] for p in shipped("user_agents").values()])


class PageReader:
    """`spec` is settled."""

    def __init__(self, session: Session, spec: CrawlSpec, modes: Sequence[str]) -> None:
        self.session, self.spec, self.shared = session, spec, session.resources.shared(CrawlLimits)
        self.caps = RateCaps(spec.max_rps, spec.max_rpm, spec.max_rph)
        self.jar = new_jar()
        self.stored_cookies: list[StoredCookie] = []
        self._modes = tuple(modes)
        self.privacy: Privacy | None = None
        if session.operator and spec.mode == "persist":
            self.privacy = Privacy(spec, session.resources.rules)
        #: A caller's documents are fetched without a rule's login. A job that only watches a
        #: site reads no article, and follows the rules as every job does.
        self.is_without_login = not session.operator and "article" in modes
        route = spec.model_dump(include=set(FetchConfig.model_fields))
        # Each start URL's origin gets the headers and cookies, and its host may be private.
        by_origin = {_origin(url): url for url in reversed(spec.urls)}
        self._routes = {o: UrlConfig.parse(route | {"url": url}) for o, url in by_origin.items()}

    async def open(self) -> None:
        if self.privacy:
            for url in self.spec.urls:
                await self.privacy.note(url)
        if not self.session.operator:
            database = self.session.resources.database
            self.stored_cookies = await database.run(cookies.stored, database)

    @property
    def owner(self) -> Owner:
        """The terms on which what has been read so far is to be stored."""
        operator = self.session.operator
        private = self.privacy.is_private if self.privacy else operator
        return Owner(operator, private, self.session.resources.options.max_caller_documents)

    def fetcher(self, url: str) -> Fetcher:
        return _CrawlFetcher(self, self._route(url), url)

    def follower(self, url: str, check: Callable[[str], None]) -> Fetcher:
        """One that follows redirects. `check` may refuse each address."""
        return _Follower(self, self._route(url), url, check)

    def _route(self, url: str) -> UrlConfig:
        try:
            return self._routes.get(_origin(url)) or self._routes[_origin(self.spec.urls[0])]
        except ValueError:
            raise PollError("it is not a valid URL") from None

    async def read(self, url: str) -> ChainResult:
        """Raises `Moved` for a redirect, and any other `PollError` once its retries are spent."""
        failures = 0
        while True:
            try:
                return await self._read(url)
            except PollError as error:
                is_held = error.status is None and error.retry_after  # and nothing was sent
                wait = error.retry_after or min(30, 0.25 * 2**failures)
                failures += not is_held
                is_spent = failures > self.shared.options.retry_count or wait > LONGEST_HOLD
                if is_spent or not (is_held or is_outage(error)):
                    raise
            await asyncio.sleep(wait)

    async def article(self, url: str) -> dict[str, Any] | None:
        """That of one page, through its redirects."""
        if self.privacy:  # the page's address may have come from a private feed
            await self.privacy.note(self.spec.urls[0])
        for _ in range(self.session.resources.options.max_redirects + 1):
            try:
                found = await self.read(url)
            except Moved as moved:
                url = moved.location
            else:
                article: dict[str, Any] | None = json.loads(found.extracts["article"].fields).get(
                    "article"
                )
                return article
        return None

    async def _read(self, url: str) -> ChainResult:
        fetcher, options = self.fetcher(url), self.shared.options
        parts = self.session.resources.shared(Components)
        chain = Chain(
            fetcher, ScrapeQuery(url, self._modes, multi=True), parts.config, parts.learner
        )
        asked: str | None = self.spec.render
        if asked == "auto":
            is_usual = options.backend == "playwright" and not (
                fetcher.rule and fetcher.rule.backend != "auto"
            )
            asked = rule_renderer(fetcher.rule) or ("browser" if is_usual else None)
        if asked not in (None, "http"):
            return await chain.read(await self._render(fetcher, url, asked))
        page = await fetcher.get(url)
        if onward := forwards_to(page.body, page.content_type, page.url):
            raise Moved(onward)
        found = await chain.read(page)
        if found.is_shell and asked is None:
            try:
                return await chain.read(await self._render(fetcher, url, "auto"))
            except (ConfigError, PollError) as error:
                return found.noting(f"it is a shell that its scripts fill in, and {error}")
        return found

    async def _render(self, fetcher: Fetcher, url: str, backend: str | None) -> Page:
        render = Render.parse({"backend": backend, "stealth": self.shared.options.stealth})
        seconds = self.session.resources.shared(Components).config.browser_timeout_secs
        return (await fetcher.render(render, seconds, url=url))[0]


class _CrawlFetcher(Fetcher):
    def __init__(self, reader: PageReader, route: UrlConfig, url: str) -> None:
        super().__init__(reader.session, route)
        self._reader, self._page_url = reader, url

    @property
    def rule(self) -> Rule | None:
        return self.session.resources.rules.get(self._page_url)

    async def send(self, request: Request, validators: Validators | None = None) -> Response:
        reader, options, rule = self._reader, self._reader.shared.options, self.rule
        context = self.context
        context.jar = reader.jar
        if reader.privacy:
            await reader.privacy.note(request.url)
        request.meta[WITHOUT_LOGIN] = reader.is_without_login
        if stored := cookies.sent_to(request.url, reader.stored_cookies):
            # The later win, and those are the crawl's own.
            context.cookies = {request.url: stored} | context.cookies
            context.cookies[request.url] = stored | context.cookies[request.url]
        request.meta.update(dont_redirect=True, allow_offsite=True)
        if rule is None or rule.respect_robots is None:
            request.meta["obey_robotstxt"] = reader.spec.respect_robots
        if options.backend == "curl" and (
            rule is None or (rule.backend == "auto" and not rule.impersonate)
        ):
            request.meta["impersonate"] = "chrome"
        if agent := reader.spec.user_agent:
            request.headers["User-Agent"] = agent
        elif options.ua_mode == "rotate" and not (rule and rule.ua_profile):
            for name, value in next(reader.shared.agents).items():
                request.headers.setdefault(name, value)
        await reader.caps.wait()
        async with reader.shared.turns:
            await reader.shared.caps.wait()
            response = await super().send(request)
        if reader.privacy:  # a renderer follows redirects by itself
            await reader.privacy.note(response.url)
        if response.status in _REDIRECTS and (location := response.headers.get("Location")):
            raise Moved(absolute(quote(location, safe=string.punctuation), request.url))
        return response


class _Follower(_CrawlFetcher):
    def __init__(
        self, reader: PageReader, route: UrlConfig, url: str, check: Callable[[str], None]
    ) -> None:
        super().__init__(reader, route, url)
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
        raise too_many_redirects(self.options.max_redirects)


def too_many_redirects(most: int) -> PollError:
    return PollError(f"more than {most} redirects (UJIN_MAX_REDIRECTS)")


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(without_credentials(url).lower())[:2]
