"""What scraping keeps of each host: its cooldown, its counts, and the step that works for it."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ujin.adapt import Backoff
from ujin.adapt.bucket import Clock
from ujin.errors import StoreError
from ujin.store import StrategyFeedback

logger = logging.getLogger(__name__)

K = TypeVar("K")
V = TypeVar("V")

_MOST_HOSTS = 10_000
# Otherwise a page that has come back would never be tried again.
_EXPLORE_EVERY = 20
_RENDER_MODES = {"sitemap_news": "feed", "rss": "feed", "obscura": "js", "browser": "js"}


def _renew(records: dict[K, V], key: K, record: V) -> V:
    """Make it the newest, and forget the oldest if there are too many."""
    records.pop(key, None)
    records[key] = record
    if len(records) > _MOST_HOSTS:
        del records[next(iter(records))]
    return record


class Cooldowns:
    """Each failure in a row doubles the wait, up to eight times the first."""

    def __init__(self, seconds: float, clock: Clock = time.monotonic) -> None:
        self._backoff, self._clock = Backoff(seconds, 8 * seconds), clock
        self._failures: dict[object, tuple[int, float]] = {}

    def left(self, host: object) -> float:
        return max(0.0, self._failures.get(host, (0, 0.0))[1] - self._clock())

    def failed(self, host: object) -> None:
        if not self.left(host):  # requests that were out together fail as one
            count = self._failures.get(host, (0, 0.0))[0] + 1
            _renew(self._failures, host, (count, self._clock() + self._backoff.delay(count)))

    def worked(self, host: object) -> None:
        self._failures.pop(host, None)


@dataclass
class _Counts:
    successes: int = 0
    failures: int = 0
    renderer_used: int = 0
    cached_returns: int = 0
    fallback_used: Counter[str] = field(default_factory=Counter)
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=200))
    last_seen: float = 0.0

    def report(self) -> dict[str, Any]:
        ranked = sorted(self.latencies) or [0.0]
        counts = {name: value for name, value in vars(self).items() if name != "latencies"}
        return counts | {
            "fetches": self.successes + self.failures,
            "latency_ms_p50": ranked[len(ranked) // 2],
            "latency_ms_p95": ranked[int(len(ranked) * 0.95)],
            "samples": len(self.latencies),
        }


class Metrics:
    def __init__(self) -> None:
        self._hosts: dict[str, _Counts] = {}
        self._total = 0

    def record(self, host: str, strategy: str, seconds: float | None, *, cached: bool) -> None:
        """`seconds` is None when nothing was fetched."""
        counts = _renew(self._hosts, host, self._hosts.get(host) or _Counts())
        counts.cached_returns += cached
        counts.last_seen = time.time()
        if seconds is None:
            return
        self._total += 1
        counts.latencies.append(round(seconds * 1000, 1))
        counts.failures += strategy == "error"
        counts.successes += strategy != "error"
        counts.renderer_used += strategy in ("obscura", "browser")
        if strategy in ("sitemap_news", "rss"):
            counts.fallback_used[strategy] += 1

    def snapshot(self) -> dict[str, Any]:
        hosts = {host: counts.report() for host, counts in self._hosts.items()}
        return {"total_fetches": self._total, "hosts": hosts}


class StrategyLearner:
    """With no store it learns nothing. Nor does a store's fault fail a scrape."""

    def __init__(self, store: StrategyFeedback | None) -> None:
        self.store, self._asked = store, dict[str, int]()

    async def best(self, host: str) -> str | None:
        if self.store is None:
            return None
        if _renew(self._asked, host, self._asked.get(host, 0) + 1) % _EXPLORE_EVERY == 0:
            return None
        found = await self._use(self.store, lambda store: store.recommend(host))
        return str(found[0]) if found else None

    async def note(self, host: str, step: str, *, ok: bool, latency: float) -> None:
        if self.store:
            strategy = step, _RENDER_MODES.get(step, "html")
            await self._use(self.store, lambda s: s.record(host, strategy, ok=ok, latency=latency))

    async def _use(self, store: StrategyFeedback, work: Callable[[StrategyFeedback], Any]) -> Any:
        try:
            return await store.database.run(work, store)
        except StoreError as error:
            logger.error("%s", error)
            return None
