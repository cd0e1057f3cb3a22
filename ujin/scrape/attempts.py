"""What the steps of the chain have given, and what follows from that. It does no I/O."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from scrapy.exceptions import DownloadFailedError

from ujin.baseline import Page
from ujin.errors import Blocked, ConfigError, PollError, Unreachable
from ujin.extract.reply import Extract

#: The steps that give a site's links without the page.
STAND_INS = {"sitemap_news": "sitemap", "rss": "feed"}


class Found(NamedTuple):
    strategy: str
    #: By mode. There are none for a 304.
    extracts: dict[str, Extract]
    page: Page | None = None
    has_scripts: bool = False
    is_shell: bool = False
    #: How the page failed, if something else has stood in for it.
    failure: PollError | None = None

    @property
    def link_count(self) -> int:
        return sum(extract.link_count for extract in self.extracts.values())

    def noting(self, note: str | None) -> "Found":
        extracts = {m: one._replace(note=one.note or note) for m, one in self.extracts.items()}
        return self._replace(extracts=extracts)


class Attempt(NamedTuple):
    secs: float
    found: Found | None = None
    enough: bool = False
    #: A `ConfigError` is for want of a renderer.
    error: PollError | ConfigError | None = None


class Attempts(dict[str, Attempt]):
    """By step, in the order that they were made."""

    @property
    def failure(self) -> PollError | None:
        """That of plain HTTP."""
        error = self["http"].error if "http" in self else None
        return error if isinstance(error, PollError) else None

    @property
    def are_over(self) -> bool:
        return any(a.enough or getattr(a.error, "status", None) == 429 for a in self.values())

    def may_help(self, step: str) -> bool:
        error = self.failure
        if step != "render":  # each guess at a sitemap would wait for the same host
            return step != "sitemap_news" or not isinstance(error, Unreachable)
        if error is None:
            found = self["http"].found if "http" in self else None
            return found is None or found.has_scripts
        # A site may answer a robot with any status, or hang up on it. The rest is the same for all.
        is_hung_up = type(error.__cause__) is DownloadFailedError
        is_turned_away = (error.status or 0) >= 400 and error.status not in (404, 410)
        return isinstance(error, Blocked) or is_hung_up or is_turned_away

    def lessons(self) -> Iterator[tuple[str, Attempt]]:
        """A page that is missing, down or short is no reason to pass over a host's other pages."""
        is_telling = "http" not in self or isinstance(self.failure, Blocked)
        if is_telling or any(self[step].enough for step in self.keys() - STAND_INS):
            yield from ((s, a) for s, a in self.items() if not isinstance(a.error, ConfigError))

    def best(self) -> Found:
        """Raises the page's own error if no step has given anything."""
        gains = [(attempt.enough, attempt.found) for attempt in self.values() if attempt.found]
        if not gains:
            raise self.failure or next(a.error for a in self.values() if a.error)
        _, best = max(gains, key=lambda gain: (gain[0], *_worth(gain[1])))
        render = self.get("render")
        if best.strategy in STAND_INS and "http" in self:
            why = f"failed ({self.failure})" if self.failure else "has too few links"
            note = f"the page {why}, so these are from its {STAND_INS[best.strategy]}"
            return best.noting(note)._replace(failure=self.failure)
        if best.is_shell:
            why = f", and {render.error}" if render and render.error else ""
            best = best.noting(f"the page is a shell that its scripts fill in{why}")
        if best.page and render and not isinstance(render.error, ConfigError):
            # A 304 would say nothing of what its scripts load.
            best = best._replace(page=replace(best.page, etag=None, last_modified=None))
        return best


def _worth(found: Found) -> tuple[int, bool, bool]:
    return found.link_count, not found.is_shell, found.page is not None
