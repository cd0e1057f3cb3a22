"""Gives out turns at a host."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ujin.adapt.bucket import Clock, Sleep
from ujin.adapt.hosts import HostPolicy, noted, paced

# Shorter waits are below the resolution of a Unix time in a float.
_INSTANT = 1e-6
# A Crawl-delay of hours holds a host like a Retry-After, or else a sweep would never end.
_LONGEST_WAIT = 120.0
_LONGEST_DELAY = 86400.0


@dataclass(slots=True)
class _Line:
    """The requests that hold or want a turn at one host."""

    front: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    members: int = 0
    active: int = 0


class RateLimiter:
    """Keeps to what a host asks for outright: Retry-After and Crawl-delay."""

    def __init__(
        self,
        store: HostPolicy,
        *,
        base_interval: float = 0.0,
        max_concurrency: int = 2,
        clock: Clock = time.time,
        sleep: Sleep = asyncio.sleep,
    ) -> None:
        self.store = store
        self.base_interval = base_interval
        self.max_concurrency = max_concurrency
        self.clock, self._sleep = clock, sleep
        self._lines: dict[str, _Line] = {}
        self._started: dict[str, float] = {}
        self._crawl_delays: dict[str, float] = {}

    def interval_for(self, host: str) -> float:
        """The least time between the starts of two requests."""
        return max(self.base_interval, self._crawl_delays.get(host, 0.0))

    def concurrency_for(self, host: str) -> int:
        return self.max_concurrency

    def held_for(self, host: str) -> float:
        """The wait for a host that is not worth queueing for; 0 for any other."""
        wait = self.wait_for(host)
        return wait if wait > _LONGEST_WAIT or self.store.get(host).held_until > self.clock() else 0

    def wait_for(self, host: str) -> float:
        """Seconds until a request may start."""
        record, now = self.store.get(host), self.clock()
        wait = record.held_until - now
        if interval := self.interval_for(host):
            last = self._started.get(host, record.last_seen or -math.inf)
            if last > now:  # the clock was set back
                last = self._started[host] = now
            wait = max(wait, last + interval - now)
        return wait if wait > _INSTANT else 0.0

    def set_crawl_delay(self, host: str, seconds: float) -> None:
        seconds = self._crawl_delays[host] = min(seconds, _LONGEST_DELAY) if seconds > 0 else 0.0
        if (record := self.store.get(host)).crawl_delay != seconds:
            self.store.put(record._replace(crawl_delay=seconds))

    def forget_crawl_delays(self) -> None:
        self._crawl_delays.clear()

    def observe(
        self,
        host: str,
        *,
        status: int = 0,
        latency: float | None = None,
        retry_after: float | None = None,
        sent_at: float | None = None,
    ) -> None:
        """Take note of a reply. A `status` of 0 means that none came."""
        self.store.put(noted(self.store.get(host), self.clock(), status, latency, retry_after))

    async def acquire(
        self,
        host: str,
        *,
        slots: asyncio.Semaphore | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Wait for a turn at `host`, which `release` ends.

        One of `slots` is taken too, but only once the host is ready, so that a slow host keeps
        no other waiting. `check` is called along the way, and may raise to give up.
        """
        line = self._lines.get(host) or self._lines.setdefault(host, _Line())
        line.members += 1
        try:
            async with line.front:
                await self._wait(host, line, slots, check)
        except BaseException:
            self._leave(host, line)
            raise
        line.active += 1
        self._started[host] = self.clock()

    def release(self, host: str) -> None:
        line = self._lines[host]
        line.active -= 1
        line.freed.set()
        self._leave(host, line)

    async def _wait(
        self, host: str, line: _Line, slots: asyncio.Semaphore | None, check: Callable[[], None]
    ) -> None:
        while True:
            check()
            if line.active >= self.concurrency_for(host):
                line.freed.clear()
                await line.freed.wait()
            elif wait := self.wait_for(host):
                await self._sleep(min(wait, 0.5))
            elif slots is None:
                return
            else:
                await slots.acquire()
                if not self.wait_for(host):  # or else a refusal came in meanwhile
                    return
                slots.release()

    def _leave(self, host: str, line: _Line) -> None:
        line.members -= 1
        if not line.members:
            del self._lines[host]


class LearnedRateLimiter(RateLimiter):
    """Also learns a gap and a concurrency for each host, from its refusals and its latency."""

    def interval_for(self, host: str) -> float:
        return max(super().interval_for(host), self.store.get(host).interval)

    def concurrency_for(self, host: str) -> int:
        return max(1, int(self.max_concurrency * self.store.get(host).concurrency_factor))

    def observe(
        self,
        host: str,
        *,
        status: int = 0,
        latency: float | None = None,
        retry_after: float | None = None,
        sent_at: float | None = None,
    ) -> None:
        now = self.clock()
        record = noted(self.store.get(host), now, status, latency, retry_after)
        self.store.put(paced(record, now if sent_at is None else sent_at))
