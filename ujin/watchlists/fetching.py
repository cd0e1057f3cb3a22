"""Follows and fetches sources for a person who reads them, whatever watchlists there are."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError
from ujin.fetch import UrlConfig
from ujin.handlers.callers import CallerRules
from ujin.store.sources import FollowedSource, Sources
from ujin.utils.threads import block
from ujin.watchlists.following import RefreshResult, map_concurrently, refresh
from ujin.watchlists.job import SourceScope
from ujin.watchlists.reader import LocalBackend, source_at
from ujin.watchlists.service import WatchlistJobs

#: The watchlist that is created for the sources which no other fetches on a schedule.
_DEFAULT_JOB: dict[str, Any] = {
    "name": "Articles",
    "schedule_expr": "*/30 * * * *",
    "timezone": "UTC",
    "active": True,
    "sinks": [],
} | dict.fromkeys(["scope", "job_filters", "ingest_prefs"])
_TIMEOUT_SECS = 20


class Watchlist(NamedTuple):
    number: int
    job_id: str
    name: str
    scope: SourceScope
    is_timed: bool
    is_active: bool


class Coverage(NamedTuple):
    """Says which of a service's watchlists fetch which sources."""

    watchlists: Sequence[Watchlist]

    @property
    def default(self) -> Watchlist | None:
        """The watchlist that `SourceFetcher` has created, unless it was narrowed since."""
        whole = (one for one in self.watchlists if one.is_timed and one.scope == SourceScope())
        return next((one for one in whole if one.name == _DEFAULT_JOB["name"]), None)

    def scheduled(self, source: FollowedSource) -> list[Watchlist]:
        """Return the watchlists that fetch a source without being asked."""
        running = (one for one in self.watchlists if one.is_timed and one.is_active)
        return [one for one in running if one.scope.includes(source)]

    def unscheduled(self, sources: Sequence[FollowedSource]) -> list[FollowedSource]:
        return [source for source in sources if source.active and not self.scheduled(source)]

    def has(self, source: FollowedSource) -> bool:
        """Return whether a source is in any watchlist, even one that is paused or run by hand."""
        return any(one.scope.includes(source) for one in self.watchlists)


class SourceFetcher:
    """Fetches sources at once, and sees to it that some watchlist goes on fetching them."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._resources = catalog, catalog.resources
        self._db, self._sources = catalog.resources.database, Sources(catalog.resources.database)
        self._jobs = WatchlistJobs(catalog)
        # Two requests at once must not add one source, or the default watchlist, twice.
        self._adding = asyncio.Lock()

    async def coverage(self) -> Coverage:
        return Coverage(list(map(_watchlist, await self._jobs.all())))

    async def follow(self, url: str) -> tuple[RefreshResult, bool]:
        """Follow and fetch the feed at a caller's address. Also return whether it is new."""
        resources, url = self._resources, url if "://" in url else f"https://{url}"
        rules = CallerRules(resources.options, None, look_up=True)
        await block(UrlConfig.parse, {"url": url}, rules)
        backend = LocalBackend(resources.running(operator=False), _TIMEOUT_SECS)
        known = await self._db.run(self._sources.all)
        found = await source_at(backend, url, as_site=False, known=known)
        async with self._adding:
            source, is_new = await self._db.run(self._store, found)
        await self.keep_fetching()
        return await self._refresh(source), is_new

    def _store(self, found: FollowedSource) -> tuple[FollowedSource, bool]:
        known = next((one for one in self._sources.all() if one.url == found.url), None)
        source = known._replace(active=True) if known else found._replace(operator=False)
        limit = self._resources.options.max_caller_sources
        return self._sources.put(source, limit=limit)[0], known is None

    async def keep_fetching(self) -> None:
        """Create the default watchlist if a source needs it. If that is paused, it stays so."""
        async with self._adding:
            coverage = await self.coverage()
            if coverage.default is None and coverage.unscheduled(await self._active()):
                await self._jobs.create(_DEFAULT_JOB)

    async def schedule(self) -> list[RefreshResult]:
        """Fetch the sources that nothing fetches regularly, now and from now on."""
        coverage = await self.coverage()
        unscheduled = coverage.unscheduled(await self._active())
        if coverage.default:
            await self._catalog.switch(coverage.default.job_id, enabled=True)
        await self.keep_fetching()
        return await map_concurrently(unscheduled, self._refresh)

    async def fetch_new(self) -> list[RefreshResult]:
        """Fetch the sources that never were, as after an import. No watchlist is run for it."""
        new = [source for source in await self._active() if source.checked_at is None]
        if not all(map((await self.coverage()).has, new)):
            await self.keep_fetching()
        return await map_concurrently(new, self._refresh)

    async def fetch_all(self) -> list[RefreshResult]:
        """Run the active watchlists, and fetch the active sources that those have left out."""
        await self.keep_fetching()
        began = time.time()
        # The watchlists go first, so that their filters have judged what the reader then sees.
        active = [one.number for one in (await self.coverage()).watchlists if one.is_active]
        await map_concurrently(active, self._jobs.run)
        missed = [source for source in await self._active() if (source.checked_at or 0) < began]
        await map_concurrently(missed, self._refresh)
        return [RefreshResult(source, source.error) for source in await self._active()]

    async def _active(self) -> list[FollowedSource]:
        return [source for source in await self._db.run(self._sources.all) if source.active]

    async def _refresh(self, source: FollowedSource) -> RefreshResult:
        try:
            return await refresh(self._resources, source)
        except ConfigError as error:  # its stored settings are no longer valid
            await self._db.run(self._sources.record_poll, source.id, str(error))
            return RefreshResult(source, str(error))


def _watchlist(job: dict[str, Any]) -> Watchlist:
    scope, is_timed = SourceScope.parse(job["scope"]), bool(job["schedule_expr"])
    return Watchlist(job["id"], job["job_id"], job["name"], scope, is_timed, job["active"])
