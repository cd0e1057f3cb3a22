"""Closes a spider that could otherwise wait for hours for a host, with nothing else to do."""

import asyncio
import logging
import math
from collections.abc import Container

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached

from ujin.runtime import internals
from ujin.session.resources import Resources
from ujin.session.shared_hosts import SharedHosts
from ujin.utils.threads import spawn
from ujin.utils.values import duration

logger = logging.getLogger("ujin.middlewares.pacing")

_CHECK_SECS = 0.5
# Many rate limits count requests over a quarter of an hour.
_MAX_WAIT = 900.0

_closing = set[asyncio.Task[None]]()


class StallWatch:
    """Watches the requests that wait in the pacing middleware. `sent` has those that do not."""

    def __init__(
        self, crawler: Crawler, resources: Resources, shared: SharedHosts, sent: Container[Request]
    ) -> None:
        self._crawler, self._resources, self._shared, self._sent = crawler, resources, shared, sent
        self._max_wait = crawler.settings.getfloat("UJIN_PACING_MAX_WAIT", _MAX_WAIT) or math.inf

    async def run(self) -> None:
        stalled_secs = 0.0
        while True:
            await asyncio.sleep(_CHECK_SECS)
            await self._shared.catch_up()
            await self._shared.lift_forgotten_holds()
            if internals.is_closing(self._crawler):
                return
            waits = self._long_waits()
            stalled_secs = stalled_secs + _CHECK_SECS if waits else 0.0
            # A callback may itself be waiting for a download, so it gets only so long to finish.
            is_overdue = stalled_secs > self._max_wait
            if waits and (is_overdue or not internals.has_work_outside_downloader(self._crawler)):
                self._close(*min(waits.items(), key=lambda pair: pair[1]))
                return

    def _long_waits(self) -> dict[str, float]:
        """Return the wait for each host in the downloader, if every one of them is too long."""
        limiter, waits = self._resources.limiter, dict[str, float]()
        for request in internals.in_downloader(self._crawler):
            if request in self._sent or request.meta.get("dont_pace"):
                return {}
            if (host := urlparse_cached(request).hostname or "") not in waits:
                # A long DOWNLOAD_DELAY is the user's own choice, so only the host's wishes count.
                hold = limiter.store.get(host).held_until - limiter.clock()
                waits[host] = min(limiter.wait_for(host), max(hold, limiter.imposed_gap(host)))
                if waits[host] <= self._max_wait:
                    return {}
        return waits

    def _close(self, host: str, wait: float) -> None:
        logger.error(
            "Giving up, since %(host)s wants no request for %(wait)s and nothing else can be sent."
            " UJIN_PACING_MAX_WAIT is %(limit)s, and `ujin learned %(db)s --forget %(host)s` lifts"
            " a hold.",
            {
                "host": host,
                "wait": duration(wait),
                "limit": duration(self._max_wait),
                "db": self._resources.database.name,
            },
        )
        spawn(_closing, self._crawler.engine.close_spider_async(reason="pacing_max_wait"))
