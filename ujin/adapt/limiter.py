"""Per-host rate limiters, which decide when each request to a host may start."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ujin.adapt.bucket import Clock, Sleep
from ujin.adapt.hosts import HostPolicy, HostRecord, with_adjusted_pace, with_response

# Shorter waits are below the resolution of a Unix time in a float.
_INSTANT = 1e-6
# A longer wait, as from a Crawl-delay of hours, counts as a Retry-After, or a sweep would not end.
_LONGEST_WAIT = 120.0
_LONGEST_DELAY = 86400.0


@dataclass(slots=True)
class _HostQueue:
    """The requests to one host that are in flight or waiting to start."""

    front: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    members: int = 0
    active: int = 0


class RateLimiter:
    """Limits each host to a fixed gap and concurrency, and obeys Retry-After and Crawl-delay."""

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
        self._queues: dict[str, _HostQueue] = {}
        self._started: dict[str, float] = {}
        self._crawl_delays: dict[str, float] = {}

    def interval_for(self, host: str) -> float:
        """Return the minimum time between the starts of two requests to a host."""
        return max(self.base_interval, self._crawl_delays.get(host, 0.0))

    def concurrency_for(self, host: str) -> int:
        return self.max_concurrency

    def held_for(self, host: str) -> float:
        """Return the host's wait if it is a Retry-After or too long to queue for, or else 0."""
        wait = self.wait_for(host)
        return wait if wait > _LONGEST_WAIT or self.store.get(host).held_until > self.clock() else 0

    def wait_for(self, host: str) -> float:
        """Return the seconds until a request to the host may start."""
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
        """Record a response to a request made at `sent_at`. A `status` of 0 means none came."""
        now = self.clock()
        record = with_response(self.store.get(host), now, status, latency, retry_after)
        self.store.put(self._learn(record, now if sent_at is None else sent_at))

    def _learn(self, record: HostRecord, sent_at: float) -> HostRecord:
        return record

    async def acquire(
        self,
        host: str,
        *,
        slots: asyncio.Semaphore | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Wait until a request to `host` may start. Call `release` when it has ended.

        One of `slots` is taken too, but only once the host is ready, so that a slow host keeps no
        other waiting. `check` is called along the way, and may raise to give up.
        """
        queue = self._queues.get(host) or self._queues.setdefault(host, _HostQueue())
        queue.members += 1
        try:
            async with queue.front:
                await self._wait(host, queue, slots, check)
        except BaseException:
            self._leave(host, queue)
            raise
        queue.active += 1
        self._started[host] = self.clock()

    def release(self, host: str) -> None:
        queue = self._queues[host]
        queue.active -= 1
        queue.freed.set()
        self._leave(host, queue)

    async def _wait(
        self,
        host: str,
        queue: _HostQueue,
        slots: asyncio.Semaphore | None,
        check: Callable[[], None],
    ) -> None:
        while True:
            check()
            if queue.active >= self.concurrency_for(host):
                queue.freed.clear()
                await queue.freed.wait()
            elif wait := self.wait_for(host):
                await self._sleep(min(wait, 0.5))
            elif slots is None:
                return
            else:
                await slots.acquire()
                if not self.wait_for(host):  # a refusal may have arrived while we waited for a slot
                    return
                slots.release()

    def _leave(self, host: str, queue: _HostQueue) -> None:
        queue.members -= 1
        if not queue.members:
            del self._queues[host]


class LearnedRateLimiter(RateLimiter):
    """Also learns a gap and a concurrency for each host, from its refusals and its latency."""

    def interval_for(self, host: str) -> float:
        return max(super().interval_for(host), self.store.get(host).interval)

    def concurrency_for(self, host: str) -> int:
        return max(1, int(self.max_concurrency * self.store.get(host).concurrency_factor))

    def _learn(self, record: HostRecord, sent_at: float) -> HostRecord:
        return with_adjusted_pace(record, sent_at)
