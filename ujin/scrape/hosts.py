"""What scraping records of each host: its counts, and the step of the chain that works for it."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ujin.cache import Cache
from ujin.errors import StoreError
from ujin.store import StrategyFeedback

logger = logging.getLogger(__name__)

_MAX_HOSTS = 10_000
# Every so many scrapes of a host take the usual order, to notice that plain HTTP works again.
_EXPLORE_EVERY = 20
_RENDER_MODES = {"sitemap_news": "feed", "rss": "feed", "obscura": "js", "browser": "js"}


@dataclass
class _HostCounts:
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


class MetricsRecorder:
    """The counts and latencies of scrapes, by host."""

    def __init__(self) -> None:
        self._hosts = Cache[str, _HostCounts](_MAX_HOSTS)
        self._total = 0

    def record(self, host: str, strategy: str, seconds: float | None, *, cached: bool) -> None:
        """Count one scrape. `seconds` is None if nothing was fetched."""
        counts = self._hosts.get(host) or _HostCounts()
        self._hosts.put(host, counts)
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
    """Learns which step of the chain works for each host.

    With no store it learns nothing. An error of the store is logged, and fails no scrape.
    """

    def __init__(self, store: StrategyFeedback | None) -> None:
        self.store, self._scrape_counts = store, Cache[str, int](_MAX_HOSTS)

    async def best(self, host: str) -> str | None:
        if self.store is None:
            return None
        self._scrape_counts.put(host, count := (self._scrape_counts.get(host) or 0) + 1)
        if count % _EXPLORE_EVERY == 0:
            return None
        recommended = await self._query(self.store, lambda store: store.recommend(host))
        return str(recommended[0]) if recommended else None

    async def record(self, host: str, step: str, *, ok: bool, latency: float) -> None:
        if self.store:
            strategy = step, _RENDER_MODES.get(step, "html")
            await self._query(
                self.store, lambda s: s.record(host, strategy, ok=ok, latency=latency)
            )

    async def _query(self, store: StrategyFeedback, work: Callable[[StrategyFeedback], Any]) -> Any:
        try:
            return await store.database.run(work, store)
        except StoreError as error:
            logger.error("%s", error)
            return None
