"""`PollEngine`, the Python API for polling."""

import asyncio
import os
import time
from contextlib import AsyncExitStack
from random import Random
from typing import Any, Self
from weakref import WeakKeyDictionary

from ujin.adapt import LearnedRateLimiter, TokenBucket
from ujin.adapt.bucket import Clock, Sleep
from ujin.adapt.jitter import Jitter
from ujin.adapt.limiter import RateLimiter
from ujin.adapt.schedule import Schedule
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.engine.target import OnChange, Target
from ujin.engine.target_set import stats
from ujin.errors import ConfigError
from ujin.jobs.model import GRACE_SECS, Job
from ujin.jobs.parse import TargetKeys
from ujin.poll.base import Pollable, PollResult
from ujin.robots import RobotsCache, RobotsFetcher
from ujin.session.resources import Resources
from ujin.store import MEMORY, Database, SiteStore


class PollEngine:
    """Polls targets on the caller's event loop, through an embedded Scrapy crawler.

    Each call starts the crawler and stops it again. Within `async with engine:` it stays up.
    """

    def __init__(
        self,
        *,
        token_bucket: TokenBucket | None = None,
        max_concurrency: int = 8,
        rng: Random | None = None,
        clock: Clock = time.time,
        sleep: Sleep = asyncio.sleep,
        adaptive: bool = False,
        site_store: SiteStore | None = None,
        site_store_path: str | os.PathLike[str] = MEMORY,
        adaptive_base_interval: float = 0.0,
        respect_robots: bool = False,
        robots_ttl: float = 3600.0,
        robots_fetcher: RobotsFetcher | None = None,
        db: str | os.PathLike[str] = MEMORY,
    ) -> None:
        if max_concurrency < 1:
            raise ConfigError("max_concurrency should be at least 1")
        options, database = Options.load(), Database(db)
        sites = site_store or SiteStore(database if site_store_path == MEMORY else site_store_path)
        limiter = (LearnedRateLimiter if adaptive else RateLimiter)(
            sites,
            base_interval=adaptive_base_interval if adaptive else 0.0,
            max_concurrency=options.per_host_concurrency if adaptive else max_concurrency,
            clock=clock,
            sleep=sleep,
        )
        robots = RobotsCache(robots_fetcher, ttl=robots_ttl, store=sites, clock=clock)
        resources = Resources(
            options, database, sites, limiter, robots, respect_robots, max_concurrency
        )
        self._poller = Poller(resources, bucket=token_bucket, rng=rng, clock=clock, sleep=sleep)
        self.site_store = sites
        self.targets = self._poller.target_set.targets
        self._users, self._stack = 0, AsyncExitStack()
        # A lock serves one event loop, and an engine may outlive several.
        self._locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = (
            WeakKeyDictionary()
        )

    def add(
        self,
        pollable: Pollable,
        *,
        base: float = 60,
        min_interval: float | None = None,
        max_interval: float | None = None,
        grow: float | None = None,
        shrink: float | None = None,
        jitter: Jitter | None = None,
        grace: float = GRACE_SECS,
        on_change: OnChange | None = None,
    ) -> Target:
        """Add a target. The bounds default to 1 s and an hour, widened to take in `base`."""
        keys = {"base": base, "min": min_interval, "max": max_interval, "grace": grace}
        given = TargetKeys.parse(keys | {"grow": grow, "shrink": shrink, "jitter": jitter})
        job = Job.of(pollable, given.over(Schedule(minimum=1)), grace=given.grace or 0.0)
        target = self._poller.add(job)
        target.on_change = on_change
        return target

    async def poll_once(self, target: Target) -> PollResult:
        """Poll one target now, and return the result with its payload."""
        async with self:
            return await self._poller.complete(target, await self._poller.poll(target))

    async def sweep(self) -> list[PollResult]:
        """Poll every target, due or not. The results are in the order of `targets`."""
        targets = list(self.targets.values())
        results: dict[Target, PollResult] = {}
        async with self:
            await self._poller.sweep(targets, results.__setitem__)
            return [await self._poller.complete(target, results[target]) for target in targets]

    async def run(self, stop: asyncio.Event | None = None, *, max_ticks: int | None = None) -> None:
        """Poll each target when it is due, until `stop` is set or `max_ticks` rounds are done."""
        async with self:
            await self._poller.run(stop or asyncio.Event(), max_ticks)

    def stats(self) -> dict[str, Any]:
        return stats(self.targets.values())

    async def __aenter__(self) -> Self:
        async with self._lock():
            if not self._users:
                await self._stack.enter_async_context(self._poller.open())
            self._users += 1
        return self

    async def __aexit__(self, *error: Any) -> None:
        async with self._lock():
            self._users -= 1
            if not self._users:
                await self._stack.__aexit__(*error)

    def _lock(self) -> asyncio.Lock:
        return self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())
