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
from ujin.baseline import Page, Validators
from ujin.crawl import cookies
from ujin.crawl.order import CrawlOptions, Order
from ujin.crawl.privacy import Privacy
from ujin.errors import ConfigError, PollError
from ujin.extract.reply import forwards_to
from ujin.extract.text import absolute
from ujin.extract.urls import clean_url
from ujin.handlers.jars import new_jar
from ujin.handlers.render import WITHOUT_LOGIN, Render
from ujin.handlers.visit import VISIT, Visit
from ujin.poll.web import NetworkConfig, Route, WebConfig
from ujin.runtime import Resources, Session
from ujin.scrape.ask import Ask
from ujin.scrape.attempts import Found
from ujin.scrape.chain import Chain, rule_renderer
from ujin.scrape.components import Components
from ujin.scrape.fetcher import Fetcher
from ujin.scrape.sites import is_outage
from ujin.secrets import without_credentials
from ujin.store import StoredCookie
from ujin.store.documents import Owner
from ujin.yamlfile import shipped

#: A hold that is longer ends the crawl for now.
LONGEST_HOLD = 300.0

_REDIRECTS = (301, 302, 303, 307, 308)


class Moved(PollError):
    """The crawl follows each redirect itself, since it may lead to a page that it has had."""

    def __init__(self, location: str) -> None:
        super().__init__("it has moved")
        self.location = location


class Shared:
    """What the crawls of one process share."""

    def __init__(self, resources: Resources) -> None:
        self.options = options = CrawlOptions.load(resources.settings)
        self.caps = RateCaps(options.max_rps, options.max_rpm, options.max_rph)
        self.turns = asyncio.Semaphore(options.max_concurrent)
        self.agents = itertools.cycle([p["headers"] for p in shipped("user_agents").values()])

    @classmethod
    def of(cls, resources: Resources) -> "Shared":
        known: Shared = resources.crawling or cls(resources)
        resources.crawling = known
        return known


class Reader:
    """`order` is settled."""

    def __init__(self, session: Session, order: Order, modes: Sequence[str]) -> None:
        self.session, self.order, self.shared = session, order, Shared.of(session.resources)
        self.caps = RateCaps(order.max_rps, order.max_rpm, order.max_rph)
        self.jar = new_jar()
        self.stored_cookies: list[StoredCookie] = []
        self._modes = tuple(modes)
        self.privacy: Privacy | None = None
        if session.operator and order.mode == "persist":
            self.privacy = Privacy(order, session.resources.rules)
        #: A caller's documents are fetched without a rule's login. A job that only watches a
        #: site reads no article, and follows the rules as every job does.
        self.is_without_login = not session.operator and "article" in modes
        route = order.model_dump(include=set(NetworkConfig.model_fields))
        # Each start URL's origin gets the headers and cookies, and its host may be private.
        by_origin = {_origin(url): url for url in reversed(order.urls)}
        self._routes = {
            o: Route(WebConfig.parse(route | {"url": url})) for o, url in by_origin.items()
        }

    async def open(self) -> None:
        if self.privacy:
            for url in self.order.urls:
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

    def _route(self, url: str) -> Route:
        try:
            return self._routes.get(_origin(url)) or self._routes[_origin(self.order.urls[0])]
        except ValueError:
            raise PollError("it is not a valid URL") from None

    async def read(self, url: str) -> Found:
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
            await self.privacy.note(self.order.urls[0])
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

    async def _read(self, url: str) -> Found:
        fetcher, options = self.fetcher(url), self.shared.options
        parts = Components.of(self.session.resources)
        chain = Chain(fetcher, Ask(url, self._modes, multi=True), parts.config, parts.learner)
        asked: str | None = self.order.render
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
        seconds = Components.of(self.session.resources).config.browser_timeout_secs
        return (await fetcher.render(render, seconds, url=url))[0]


class _CrawlFetcher(Fetcher):
    def __init__(self, reader: Reader, route: Route, url: str) -> None:
        super().__init__(reader.session, route)
        self.rule = reader.session.resources.rules.get(url)
        self._reader = reader

    async def send(self, request: Request) -> Response:
        reader, options, rule = self._reader, self._reader.shared.options, self.rule
        visit: Visit = request.meta[VISIT]
        visit.jar = reader.jar
        if reader.privacy:
            await reader.privacy.note(request.url)
        request.meta[WITHOUT_LOGIN] = reader.is_without_login
        if stored := cookies.sent_to(request.url, reader.stored_cookies):
            # The later win, and those are the crawl's own.
            visit.cookies = {request.url: stored} | visit.cookies
            visit.cookies[request.url] = stored | visit.cookies[request.url]
        request.meta.update(dont_redirect=True, allow_offsite=True)
        if rule is None or rule.respect_robots is None:
            request.meta["obey_robotstxt"] = reader.order.respect_robots
        if options.backend == "curl" and (
            rule is None or (rule.backend == "auto" and not rule.impersonate)
        ):
            request.meta["impersonate"] = "chrome"
        if agent := reader.order.user_agent:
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
        self, reader: Reader, route: Route, url: str, check: Callable[[str], None]
    ) -> None:
        super().__init__(reader, route, url)
        self._check = check

    async def get(
        self, url: str, validators: Validators | None = None, most_bytes: int | None = None
    ) -> Page:
        for _ in range(self.options.max_redirects + 1):
            if not (clean_url(url) or "").startswith("http"):
                raise PollError("it leads to what is no web address")
            self._check(url)
            try:
                return await super().get(url, validators, most_bytes)
            except Moved as moved:
                url = moved.location
        raise too_many_redirects(self.options.max_redirects)


def too_many_redirects(most: int) -> PollError:
    return PollError(f"more than {most} redirects (UJIN_MAX_REDIRECTS)")


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(without_credentials(url).lower())[:2]
