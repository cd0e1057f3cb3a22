"""`ScrapeService`, which runs the fallback chain behind the cache and the hosts' cooldowns."""

import asyncio
import json
import math
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ujin import __version__
from ujin.config.environment import FetchOptions, Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, PollError, Skipped
from ujin.extract.reply import Extract
from ujin.fetch import Fetcher, UrlConfig
from ujin.fetch.replies import is_outage
from ujin.handlers.callers import CallerRules
from ujin.handlers.guard import EgressRefused
from ujin.runtime.plugins import plugins
from ujin.scrape import sites
from ujin.scrape.attempts import ChainResult
from ujin.scrape.chain import Chain
from ujin.scrape.components import CachedResult, Components
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.query import ScrapeQuery
from ujin.scrape.result import HostCooldown, Refused, ScrapeError, ScrapeResult
from ujin.scrape.scorer import Scorer
from ujin.session import Session, current_session, embedded
from ujin.session.resources import Resources
from ujin.sources import FeedEntry
from ujin.store import MEMORY
from ujin.store.baseline import Validators
from ujin.utils.urls import host_of
from ujin.utils.values import SizeEstimator, short_hash

#: The number of concurrent downloads in a process that only scrapes.
CONCURRENCY = 64


class _Served(NamedTuple):
    entry: CachedResult
    cached: bool = False


class ScrapeService:
    """Scrapes pages, feeds and sitemaps, for the operator or else for a service's callers.

    Its methods raise `ConfigError` for a bad argument, and otherwise a `ScrapeError`.
    """

    def __init__(self, resources: Resources, *, operator: bool = True) -> None:
        self._resources = resources
        self._caller = None if operator else CallerRules(resources.options, None, look_up=False)

    @property
    def components(self) -> Components:
        return self._resources.shared(Components)

    async def scrape(
        self,
        url: str,
        *,
        mode: str = "links",
        force_refresh: bool = False,
        enrich_html_top_n: int = 0,
        render: str = "auto",
        actions: Sequence[dict[str, Any]] | None = None,
    ) -> ScrapeResult:
        query = ScrapeQuery.of(
            url, mode, render=render, actions=actions, enrich=enrich_html_top_n, force=force_refresh
        )
        return (await self._results(query))[mode]

    async def scrape_multi(
        self,
        url: str,
        *,
        modes: Sequence[str],
        force_refresh: bool = False,
        render: str = "auto",
        actions: Sequence[dict[str, Any]] | None = None,
    ) -> dict[str, ScrapeResult]:
        """Fetch a page once for several modes. If that fails, each is `empty` and says why."""
        names = [modes] if isinstance(modes, str) else list(modes)
        query = ScrapeQuery.of(url, names, render=render, actions=actions, force=force_refresh)
        try:
            return await self._results(query)
        except (Refused, HostCooldown):
            raise
        except ScrapeError as error:
            return {mode: ScrapeResult.failure(url, error, "empty") for mode in query.modes}

    async def scrape_urls(
        self, urls: Sequence[str], *, mode: str = "links", **options: Any
    ) -> list[ScrapeResult]:
        """Return the results in order, with an error result for each URL that fails."""
        urls = [urls] if isinstance(urls, str) else urls
        ScrapeQuery.of(
            "", mode, render=options.get("render", "auto"), actions=options.get("actions")
        )
        return await self.batch(
            [(url, partial(self.scrape, url, mode=mode, **options)) for url in urls]
        )

    async def batch(
        self, scrapes: Sequence[tuple[str, Callable[[], Awaitable[ScrapeResult]]]]
    ) -> list[ScrapeResult]:
        """Run each URL's scrape, a few at a time."""
        semaphore = asyncio.Semaphore(self.components.config.batch_max_concurrency)
        # Only a caller's batch is limited in size, and not the operator's.
        bytes_left = self._resources.options.max_result_bytes if self._caller else math.inf

        async def scrape_one(
            url: str, scrape: Callable[[], Awaitable[ScrapeResult]]
        ) -> ScrapeResult:
            nonlocal bytes_left
            try:
                async with semaphore:
                    result = await scrape()
                if (
                    self._caller
                    and (bytes_left := bytes_left - SizeEstimator().size_of(result.to_dict())) < 0
                ):
                    raise ScrapeError("the batch's results are too large (UJIN_MAX_RESULT_BYTES)")
            except Exception as error:  # no page may cost the others their results
                return ScrapeResult.failure(url, error)
            return result

        return list(await asyncio.gather(*(scrape_one(*pair) for pair in scrapes)))

    async def feed(self, url: str) -> list[FeedEntry]:
        fetcher = self._fetcher(url)
        with _as_scrape_errors(), self._cooldown_guard(fetcher):
            return await sites.read_feed(fetcher, fetcher.url)

    async def sitemap(self, url: str) -> sites.SitemapListing:
        fetcher = self._fetcher(url)
        with _as_scrape_errors(), self._cooldown_guard(fetcher):
            return await sites.walk_sitemap(fetcher, fetcher.url)

    async def discover(self, homepage: str) -> dict[str, list[str]]:
        """Return the URLs of a site's feeds and sitemaps, as `{rss, sitemap}`."""
        fetcher = self._fetcher(homepage)
        with _as_scrape_errors(), self._cooldown_guard(fetcher):
            return await sites.discover(fetcher)

    def _fetcher(self, url: str) -> Fetcher:
        timeout = self.components.config.http_timeout_secs
        config = UrlConfig.parse({"url": url, "timeout_secs": timeout}, self._caller)
        return Fetcher(self._session(), config)

    def _session(self) -> Session:
        session, polling = self._resources.session, current_session.get()
        if session is None or session.closing:
            raise ScrapeError("the scrape service is not open")
        # Within a caller's job, a plugin that scrapes does so as that caller.
        return session.at_level(operator=not self._caller and (not polling or polling.operator))

    async def _results(self, query: ScrapeQuery) -> dict[str, ScrapeResult]:
        fetcher, components = self._fetcher(query.url), self.components
        key = fetcher.session.operator, query
        with _as_scrape_errors():
            served = await components.flights.join(key, partial(self._serve, fetcher, query))
        return {
            mode: await components.result(query.url, entry, fetcher.rule, cached=cached)
            for mode, (entry, cached) in served.items()
        }

    async def _serve(self, fetcher: Fetcher, query: ScrapeQuery) -> dict[str, _Served]:
        components, url, operator = self.components, fetcher.url, fetcher.session.operator
        # The rule is part of the key, since it adds headers and cookies, and says how to read.
        rule = fetcher.rule and fetcher.rule.signature
        variant = query.url, query.multi, query.render, query.actions, query.enrich, rule
        stem = short_hash(__version__, operator, *variant)
        keys = {mode: f"{stem} {mode}" for mode in query.modes}
        previous = {
            m: e
            for m, key in keys.items()
            if not query.force and (e := await components.cache.load(key))
        }
        previous = previous if len(previous) == len(keys) else {}
        host, started = host_of(url), time.monotonic()
        try:
            with self._cooldown_guard(fetcher, force=query.force):
                chain = Chain(fetcher, query, components.config, components.learner)
                outcome = await chain.run(_validators(previous))
        except PollError as error:
            if isinstance(error, Skipped) and error.retry_after and previous:
                components.metrics.record(host, "cache", None, cached=True)
                return {mode: _from_cache(entry, str(error)) for mode, entry in previous.items()}
            if not isinstance(error, Skipped | EgressRefused):
                components.metrics.record(host, "error", time.monotonic() - started, cached=False)
            raise
        if outcome.failure:
            self._record_failure(fetcher, outcome.failure)
        else:
            components.cooldowns.succeeded(_cooldown_key(fetcher))
        served = {}
        for mode, key in keys.items():
            entry, cached = _updated_entry(url, mode, outcome, previous.get(mode))
            await components.cache.save(key, entry)
            served[mode] = _Served(entry, cached) if outcome.extracts else _from_cache(entry)
        any_cached = any(cached for _, cached in served.values())
        components.metrics.record(
            host, outcome.strategy, time.monotonic() - started, cached=any_cached
        )
        return served

    @contextmanager
    def _cooldown_guard(self, fetcher: Fetcher, *, force: bool = False) -> Iterator[None]:
        """Raise `Skipped` if the host is on cooldown, and start one if the block finds it down."""
        if not force and (wait := self.components.cooldowns.remaining(_cooldown_key(fetcher))):
            host = host_of(fetcher.url)
            raise Skipped(f"{host} is on cooldown for another {wait:.0f} s", retry_after=wait)
        try:
            yield
        except PollError as error:
            self._record_failure(fetcher, error)
            raise

    def _record_failure(self, fetcher: Fetcher, error: PollError) -> None:
        if is_outage(error):
            self.components.cooldowns.failed(_cooldown_key(fetcher, error.url))


def _cooldown_key(fetcher: Fetcher, url: str | None = None) -> tuple[bool, str, int | None]:
    url = url or fetcher.url
    return fetcher.session.operator, host_of(url), urlsplit(url).port


def entry_of(url: str, mode: str, outcome: ChainResult) -> CachedResult:
    page = outcome.page
    validators = None
    if page and outcome.strategy == "http" and (page.etag or page.last_modified):
        validators = Validators(page.url, page.etag, page.last_modified)
    return CachedResult(
        outcome.extracts[mode], page.url if page else url, outcome.strategy, time.time(), validators
    )


def _updated_entry(url: str, mode: str, outcome: ChainResult, old: CachedResult | None) -> _Served:
    """Return the entry to cache, and whether it is unchanged: a 304, or the same set of links."""
    if old and not outcome.extracts:
        return _Served(old, cached=True)
    new = entry_of(url, mode, outcome)
    if not (old and new.extract.link_count and new.extract.fingerprint == old.extract.fingerprint):
        return _Served(new)
    # Keep the links in their old order, or a cursor would skip some and repeat others.
    order = {link["url"]: n for n, link in enumerate(json.loads(old.extract.fields)["links"])}
    links = sorted(json.loads(new.extract.fields)["links"], key=lambda link: order[link["url"]])
    extract = Extract.of({"links": links})._replace(note=new.extract.note)
    return _Served(new._replace(extract=extract), cached=True)


def _from_cache(entry: CachedResult, note: str | None = None) -> _Served:
    extract = entry.extract._replace(note=note or entry.extract.note)
    return _Served(entry._replace(extract=extract, strategy="cache"), cached=True)


def _validators(previous: dict[str, CachedResult]) -> Validators | None:
    """Return the validators to send. A 304 covers several modes only if one reply gave them all."""
    distinct = {entry.validators for entry in previous.values()}
    return distinct.pop() if len(distinct) == 1 else None


def scrape_error(error: PollError) -> ScrapeError:
    text = secrets.hide(str(error))
    if isinstance(error, Skipped) and error.retry_after:
        return HostCooldown(text, error.retry_after)
    return (Refused if isinstance(error, EgressRefused | Skipped) else ScrapeError)(text)


@contextmanager
def _as_scrape_errors() -> Iterator[None]:
    try:
        yield
    except PollError as error:
        raise scrape_error(error) from error


async def build_scrape_service(
    config: ScrapeConfig | None = None,
    *,
    scorer: Scorer | None = None,
    db: str | os.PathLike[str] = MEMORY,
) -> tuple[ScrapeService, Components, Callable[[], Awaitable[None]]]:
    """Start an embedded crawler. `db` keeps what is learned of hosts, and their cookies."""
    config = config or ScrapeConfig.from_env()
    if not isinstance(config, ScrapeConfig):
        raise ConfigError("config should be a ScrapeConfig")
    shared = config.model_fields_set & FetchOptions.model_fields.keys()
    options = Options.load().model_copy(update={name: getattr(config, name) for name in shared})
    if config.scorer and not plugins.errors:
        plugins.load(options.plugins_dir)
    resources = Resources.learning(db, options)
    resources.concurrency, resources.delivers = CONCURRENCY, False
    async with AsyncExitStack() as stack:
        stack.callback(resources.database.close)
        resources.share(components := Components(resources, config, scorer))
        stack.callback(components.close)
        await stack.enter_async_context(embedded(resources))
        return ScrapeService(resources), components, stack.pop_all().aclose
