"""Tells the log and the stats whenever a host slows a spider down."""

import logging

from scrapy.statscollectors import StatsCollector

from ujin.adapt.limiter import RateLimiter
from ujin.utils.values import duration

logger = logging.getLogger("ujin.middlewares.pacing")

# A gap is logged again once it has grown or shrunk by this factor. One that is shrinking loses a
# fixed step at a time, so below the floor it is not logged again until it is gone.
_BIG_CHANGE, _FLOOR = 2.0, 0.1


class PacingReport:
    """Reports each hold and each big change of gap once, whichever run or process first met it."""

    def __init__(self, limiter: RateLimiter, stats: StatsCollector) -> None:
        self._limiter, self._stats = limiter, stats
        self._holds: dict[str, float] = {}
        self._gaps: dict[str, float] = {}

    def update(self, host: str) -> None:
        """Report whatever is new about a host."""
        record, now = self._limiter.store.get(host), self._limiter.clock()
        if record.held_until > now:
            self._note_hold(host, record.held_until, now)
        elif self._holds:
            self._holds.pop(host, None)
        gap, told = self._limiter.imposed_gap(host), self._gaps.get(host, 0.0)
        if gap != told:
            self._note_gap(host, gap, told, is_learned=gap == record.interval)

    def _note_hold(self, host: str, until: float, now: float) -> None:
        told = self._holds.get(host, 0.0)
        # Requests that were in flight together bring the same hold, a moment apart.
        if told > now and until < told + 1:
            return
        self._holds[host] = until
        self._stats.inc_value("ujin/pacing/holds")
        self._stats.inc_value("ujin/pacing/hold_seconds", round(until - max(now, told)))
        logger.warning("%s has asked us to wait, and is held for %s", host, duration(until - now))

    def _note_gap(self, host: str, gap: float, told: float, *, is_learned: bool) -> None:
        self._stats.max_value("ujin/pacing/max_gap", round(gap, 3))
        if not gap:
            del self._gaps[host]
            self._stats.inc_value("ujin/pacing/speedups")
            logger.info("%s has recovered, and needs no gap between requests", host)
        elif gap >= _BIG_CHANGE * told or _FLOOR <= gap <= told / _BIG_CHANGE:
            self._gaps[host] = gap
            self._stats.inc_value(f"ujin/pacing/{'slowdowns' if gap > told else 'speedups'}")
            cause = "as learned from its replies" if is_learned else "as its Crawl-delay asks"
            logger.info("%s now gets a gap of %.3g s between requests, %s", host, gap, cause)
