"""How much of a site a crawl has seen, which decides what it may report as removed."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from scrapy.settings import BaseSettings

from ujin.config.secrets import without_credentials
from ujin.incremental.alarms import Tally
from ujin.store.spider_states import SpiderState

logger = logging.getLogger(__name__)


def used_jobdir(settings: BaseSettings) -> str | None:
    """Return JOBDIR, if an earlier job has left the requests that it had seen there."""
    if jobdir := settings.get("JOBDIR"):
        seen = Path(jobdir, "requests.seen")
        if seen.is_file() and seen.stat().st_size:
            return str(Path(jobdir).resolve())
    return None


@dataclass
class CrawlProgress:
    """The progress of a crawl, which is one run or, with JOBDIR, several."""

    #: The number of its first run.
    crawl: int
    #: The earliest run from which it has a page that it did not check.
    oldest: int
    #: The first reason why it may have missed an item that is still there, and how many there are.
    gap: str | None = None
    gaps: int = 0
    #: Whether it has left out pages on purpose, so that its number of items says nothing.
    is_partial: bool = False
    tally: Tally = field(default_factory=Tally)

    @classmethod
    def begin(cls, state: SpiderState, jobdir: str | None) -> Self:
        """Start a crawl, or go on with the one that the last run paused in the used `jobdir`."""
        paused = state.memory.get("paused")
        if paused and paused["jobdir"] == jobdir:
            values = paused["progress"]
            return cls(**values | {"tally": Tally(**values["tally"])})
        progress = cls(state.run, state.run)
        if jobdir:
            logger.warning(
                "JOBDIR is from a crawl that was finished or killed, so Scrapy skips the pages"
                " which that crawl had seen. Use a new JOBDIR to see their changes."
            )
            progress.leave_out("JOBDIR is from an earlier crawl")
        return progress

    def paused_in(self, jobdir: str) -> dict[str, Any]:
        return {"jobdir": str(Path(jobdir).resolve()), "progress": asdict(self)}

    def fail(self, reason: str, url: str | None = None) -> None:
        self.gap = self.gap or (f"{without_credentials(url)}: {reason}" if url else reason)
        self.gaps += 1

    def leave_out(self, reason: str) -> None:
        self.is_partial = True
        self.fail(reason)
