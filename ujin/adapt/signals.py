"""Advice on how fast to request a host, derived from its record."""

import time
from dataclasses import dataclass

from ujin.adapt.bucket import Clock
from ujin.adapt.hosts import HostPolicy, HostRecord


@dataclass(frozen=True, slots=True)
class PolicySignals:
    recommended_interval: float
    concurrency_factor: float
    health: float
    rate_limited: bool
    should_cooldown: bool
    cooldown_secs: float


def derive_signals(record: HostRecord, *, now: float | None = None) -> PolicySignals:
    """Return the advice at `now`, which defaults to the time of the host's last reply."""
    now = record.last_seen if now is None else now
    interval = max(record.interval, record.crawl_delay)
    refusing = record.last_status == 429
    cooldown = max(
        0.0, record.held_until - now, record.last_seen + interval - now if refusing else 0
    )
    return PolicySignals(
        recommended_interval=interval,
        concurrency_factor=record.concurrency_factor,
        health=record.health,
        rate_limited=refusing or (record.rate_limit_count > 0 and record.interval > 0),
        should_cooldown=cooldown > 0,
        cooldown_secs=cooldown,
    )


class SignalAdvisor:
    """Gives advice for any host in a store, without changing the store."""

    def __init__(self, store: HostPolicy, *, clock: Clock = time.time) -> None:
        self._store, self._clock = store, clock

    def for_host(self, host: str) -> PolicySignals:
        return derive_signals(self._store.get(host), now=self._clock())
