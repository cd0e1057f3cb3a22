"""Per-host rate limiters, which decide when each request to a host may start."""

import asyncio
import bisect
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ujin.adapt.bucket import Clock, Sleep
from ujin.adapt.hosts import HostPolicy, HostRecord, with_adjusted_pace, with_response
from ujin.adapt.outages import OutageDetector
from ujin.adapt.priority import PrioritySemaphore

#: Books a turn among the processes that share hosts. It takes the gap to keep under each name, and
#: the most seconds to book ahead. It returns the seconds until the next turn, booked or not.
BookTurn = Callable[[Mapping[str, float], float], Awaitable[float]]

# Shorter waits are below the resolution of a Unix time in a float.
_INSTANT = 1e-6
# A longer wait, as from a Crawl-delay of hours, counts as a Retry-After, or a sweep would not end.
_LONGEST_WAIT = 120.0
_LONGEST_DELAY = 86400.0


@dataclass(slots=True)
class _Line:
    """The requests that wait for one host in one slot. Only the first of them is awake."""

    #: The negated priority of each, its place among equals, and the event that wakes it.
    waiting: list[tuple[float, int, asyncio.Event]] = field(default_factory=list)
    #: When its next request may start, as agreed with the other processes.
    turn: asyncio.Future[float | None] | None = None


@dataclass(slots=True)
class _Slot:
    """The requests of one slot that are in flight or waiting to start."""

    lines: dict[str, _Line] = field(default_factory=dict)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    active: int = 0


class RateLimiter:
    """Limits each host to a fixed gap and concurrency, and obeys Retry-After and Crawl-delay.

    As in Scrapy, the fixed gap and the concurrency are those of a *slot*, which is the request's
    host unless it names another. What a host asks for, or has taught us, holds in every slot.
    """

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
        #: The slots that have a `delay` or a `concurrency` of their own, as in DOWNLOAD_SLOTS.
        self.slot_settings: Mapping[str, Mapping[str, Any]] = {}
        self.clock, self._sleep = clock, sleep
        self._slots: dict[str, _Slot] = {}
        self._started: dict[str, float] = {}
        self._crawl_delays: dict[str, float] = {}
        self._arrivals = itertools.count()

    def interval_for(self, host: str) -> float:
        """Return the minimum time between the starts of two requests to a host."""
        return max(self._delay_of(host), self.imposed_gap(host))

    def imposed_gap(self, host: str) -> float:
        """Return the gap that comes from the host itself, and not from our settings."""
        return self._crawl_delays.get(host, 0.0)

    def concurrency_for(self, host: str, slot: str | None = None) -> int:
        own = self.slot_settings.get(slot or host)
        return int(own.get("concurrency", self.max_concurrency)) if own else self.max_concurrency

    def held_for(self, host: str) -> float:
        """Return the host's wait if it is a Retry-After or too long to queue for, or else 0."""
        if self.store.get(host).held_until > self.clock():
            return self.wait_for(host)
        wait = self.wait_for(host) if self.interval_for(host) > _LONGEST_WAIT else 0
        return wait if wait > _LONGEST_WAIT else 0

    def wait_for(self, host: str, slot: str | None = None) -> float:
        """Return the seconds until a request to the host may start."""
        record, now = self.store.get(host), self.clock()
        wait = record.held_until - now
        for name, gap in self._gaps(host, slot or host).items():
            last = self._started.get(name, (name == host and record.last_seen) or -math.inf)
            if last > now:  # the clock was set back
                last = self._started[name] = now
            wait = max(wait, last + gap - now)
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
        url: str | None = None,
    ) -> None:
        """Record a response to a request made at `sent_at`. A `status` of 0 means none came.

        Given the `url`, a 503 may be put down to that URL, and not to its host.
        """
        now = self.clock()
        record = with_response(self.store.get(host), now, status, latency, retry_after)
        self.store.put(self._learn(record, now if sent_at is None else sent_at, url))

    def _learn(self, record: HostRecord, sent_at: float, url: str | None) -> HostRecord:
        return record

    async def acquire(
        self,
        host: str,
        *,
        slot: str | None = None,
        priority: float = 0,
        downloads: PrioritySemaphore | None = None,
        book: BookTurn | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Wait until a request to `host` may start. Call `release` with its slot when it has ended.

        A permit of `downloads` is taken too, but only once the host is ready, so that a slow host
        keeps no other waiting. `book` is called only if there is a gap to keep. `check` is called
        along the way, and may raise to give up.
        """
        name = slot or host
        state = self._slots.get(name) or self._slots.setdefault(name, _Slot())
        line = state.lines.get(host) or state.lines.setdefault(host, _Line())
        waiter = (-priority, next(self._arrivals), asyncio.Event())
        bisect.insort(line.waiting, waiter)
        has_permit = False
        try:
            while True:
                check()
                is_first = line.waiting[0] is waiter
                pause = self._obstacle(host, name, book) if is_first else _next(waiter[2])
                if pause is None:
                    if has_permit or downloads is None:
                        break
                    # A refusal or a higher priority may arrive in the meantime, so look again.
                    await downloads.acquire(priority)
                    has_permit = True
                    continue
                if downloads and has_permit:
                    downloads.release()
                    has_permit = False
                await pause
        except BaseException:
            if downloads and has_permit:
                downloads.release()
            raise
        else:
            state.active += 1
            line.turn = None
            self._started |= dict.fromkeys(self._gaps(host, name) or [host], self.clock())
        finally:
            del line.waiting[bisect.bisect_left(line.waiting, waiter)]
            if line.waiting:
                line.waiting[0][2].set()
            else:
                del state.lines[host]
                self._drop_if_unused(name)

    def release(self, host: str) -> None:
        """End a request. If it had a slot of its own, give that in place of the host."""
        state = self._slots[host]
        state.active -= 1
        state.freed.set()
        self._drop_if_unused(host)

    def _obstacle(self, host: str, slot: str, book: BookTurn | None) -> Awaitable[object] | None:
        """Return what the first request of a line has to wait for, or None if it may start."""
        state = self._slots[slot]
        line = state.lines[host]
        if state.active >= self.concurrency_for(host, slot):
            return _next(state.freed)
        if wait := self.wait_for(host, slot):
            return self._sleep(min(wait, 0.5))
        if line.turn is None:
            if book is None or not (gaps := self._gaps(host, slot)):
                return None
            line.turn = asyncio.ensure_future(self._book(gaps, book))
        if not line.turn.done():
            return asyncio.wait([line.turn])
        if (turn := line.turn.result()) is None:
            line.turn = None
            return self._sleep(0)
        # A turn that is further off than any that is booked means that the clock was set back.
        wait = turn - self.clock()
        return self._sleep(min(wait, 0.5)) if _INSTANT < wait <= _LONGEST_WAIT else None

    async def _book(self, gaps: Mapping[str, float], book: BookTurn) -> float | None:
        """Return the time of a booked turn, or None if the next one is too far off to book."""
        wait = await book(gaps, _LONGEST_WAIT)
        now = self.clock()
        if wait <= _LONGEST_WAIT:
            return now + wait
        for name, gap in gaps.items():  # so that `wait_for` counts from the other process's request
            self._started[name] = min(now, now + wait - gap)
        return None

    def _gaps(self, host: str, slot: str) -> dict[str, float]:
        """Return the gaps that a request has to keep, by the host or the slot that has each."""
        if slot == host:
            return {host: gap} if (gap := self.interval_for(host)) else {}
        gaps = {slot: self._delay_of(slot), host: self.imposed_gap(host)}
        return {name: gap for name, gap in gaps.items() if gap}

    def _delay_of(self, slot: str) -> float:
        own = self.slot_settings.get(slot)
        return float(own.get("delay", self.base_interval)) if own else self.base_interval

    def _drop_if_unused(self, slot: str) -> None:
        if not (self._slots[slot].active or self._slots[slot].lines):
            del self._slots[slot]


class LearnedRateLimiter(RateLimiter):
    """Also learns a gap and a concurrency for each host, from its refusals and its latency."""

    @cached_property
    def _outages(self) -> OutageDetector:
        return OutageDetector()

    def imposed_gap(self, host: str) -> float:
        return max(super().imposed_gap(host), self.store.get(host).interval)

    def concurrency_for(self, host: str, slot: str | None = None) -> int:
        allowed = super().concurrency_for(host, slot)
        return max(1, int(allowed * self.store.get(host).concurrency_factor))

    def _learn(self, record: HostRecord, sent_at: float, url: str | None) -> HostRecord:
        host, status = record.host, record.last_status
        if url and 0 < status < 500 and status != 429:
            self._outages.note_success(host, url)
        elif url and status == 503:
            is_hosts = self._outages.blames_host(host, url, is_slowed=record.interval > 0)
            return with_adjusted_pace(record, sent_at) if is_hosts else record
        return with_adjusted_pace(record, sent_at)


def _next(event: asyncio.Event) -> Awaitable[object]:
    """Return a wait for the next time that an event is set."""
    event.clear()
    return event.wait()
