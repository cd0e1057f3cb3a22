"""Takes a sitemap's word that a page has not changed, for as long as a sample bears it out."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.http import Response
from w3lib.url import safe_url_string

from ujin.config.environment import Options
from ujin.errors import PollError
from ujin.sources.sitemap import parse_within
from ujin.store.spider_pages import SpiderPages
from ujin.store.spider_states import SpiderState
from ujin.utils.threads import compute

logger = logging.getLogger(__name__)

#: The `meta` key of a request that a sitemap has led to. Its value is a `SitemapHint`.
SITEMAP_HINT = "ujin_sitemap_hint"

_DISBELIEF_RUNS = 10
_SAMPLE_PRIORITY = 100
_SAMPLE_WAIT_SECS = 60.0
# A date with no time lasts until that day has ended in every time zone.
_WHOLE_DAY = timedelta(hours=36)


class SitemapHint(NamedTuple):
    """What a sitemap says of a page."""

    sitemap: str
    lastmod: str
    #: Whether the page is requested even if its lastmod has not moved, to test the sitemap.
    is_sample: bool


def sample_size(pages: int) -> int:
    """Return 2% of the pages, but at least 10 (or a tenth of a small site) and at most 1,000."""
    return min(1000, max(pages // 50, min(10, math.ceil(pages / 10))))


def is_over(lastmod: str, now: datetime) -> bool:
    """Whether a page that changes from `now` on would have to get a later lastmod."""
    moment = datetime.fromisoformat(lastmod)
    return moment + (_WHOLE_DAY if moment.time() == time.min else timedelta(seconds=1)) <= now


def looks_like_sitemap(response: Response) -> bool:
    return response.body.startswith(b"\x1f\x8b") or b"urlset" in response.body[:2048]


class Sitemaps:
    """Gives requests their `SitemapHint`, and remembers which sitemaps were found to be wrong."""

    def __init__(self, state: SpiderState, options: Options) -> None:
        self._state, self._options = state, options
        #: The sitemaps that are not believed, each with the run in which it was last wrong.
        self.wrong: dict[str, int] = {
            url: run
            for url, run in state.memory.get("wrong_sitemaps", {}).items()
            if state.run - run <= _DISBELIEF_RUNS
        }
        self._sample: set[str] = set()
        self._tests: set[asyncio.Future[None]] = set()

    def draw_sample(self, since: int, limit: int | None) -> None:
        """Choose the pages that have gone longest unrequested, so that each has its turn."""
        pages = SpiderPages(self._state)
        size = sample_size(pages.count_vouched(since, self.wrong))
        self._sample = pages.longest_vouched(since, self.wrong, min(size, limit or size))

    async def annotate(self, response: Response, outputs: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """Give a callback's requests what its sitemap says of them, and yield the sample first."""
        lastmods, later = await compute(self._lastmods, response), []
        try:
            async for output in outputs:
                if isinstance(output, Request) and (lastmod := lastmods.get(output.url)):
                    is_sample = output.url in self._sample
                    output.meta[SITEMAP_HINT] = tuple(SitemapHint(response.url, lastmod, is_sample))
                    if not is_sample:
                        later.append(output)
                        continue
                    output.priority += _SAMPLE_PRIORITY
                yield output
        except Exception:  # what a callback yields before it raises still counts
            for request in later:
                yield request
            raise
        for request in later:
            yield request

    def begin_test(self) -> asyncio.Future[None]:
        """Have `believes` wait for a page of the sample, until the caller cancels the result."""
        self._tests.add(test := asyncio.get_running_loop().create_future())
        test.add_done_callback(self._tests.discard)
        return test

    async def believes(self, sitemap: str) -> bool:
        if self._tests:
            _, overdue = await asyncio.wait(self._tests, timeout=_SAMPLE_WAIT_SECS)
            self._tests -= overdue
        return sitemap not in self.wrong

    async def disbelieve(self, sitemap: str, url: str) -> None:
        """Record that the page at `url` has changed although its lastmod has not."""
        if sitemap not in self.wrong:
            logger.warning(
                "%s changed but its lastmod did not, so every page of %s is requested until that"
                " sitemap has been right for %d runs",
                url,
                sitemap,
                _DISBELIEF_RUNS,
            )
        if self.wrong.get(sitemap) != self._state.run:
            self.wrong[sitemap] = self._state.run
            await self._state.remember(wrong_sitemaps=self.wrong)

    def _lastmods(self, response: Response) -> dict[str, str]:
        lastmods, now = {}, datetime.now(UTC)
        with suppress(PollError):  # it is no sitemap after all, so its pages are all requested
            for entry in parse_within(response.body, response.url, self._options).entries:
                with suppress(ValueError, OverflowError):
                    if entry.lastmod and is_over(entry.lastmod, now):
                        lastmods[safe_url_string(entry.url)] = entry.lastmod
        return lastmods
