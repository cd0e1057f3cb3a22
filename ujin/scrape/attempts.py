"""Decides from the attempts so far which step of the chain to try, and which result wins."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ujin.errors import Blocked, ConfigError, PollError, Unreachable
from ujin.extract.reply import Extract
from ujin.fetch.escalation import Attempt, Escalation
from ujin.store.baseline import Page

#: The steps that give a site's links without the page.
STAND_INS = {"sitemap_news": "sitemap", "rss": "feed"}


class ChainResult(NamedTuple):
    """What one step of the chain got from a page, a sitemap or a feed."""

    strategy: str
    #: The extract of each mode. A 304 has none.
    extracts: dict[str, Extract]
    page: Page | None = None
    has_scripts: bool = False
    is_shell: bool = False
    #: The page's error, if a sitemap or a feed has stood in for the page.
    failure: PollError | None = None

    @property
    def link_count(self) -> int:
        return sum(extract.link_count for extract in self.extracts.values())

    def noting(self, note: str | None) -> "ChainResult":
        """Return a copy in which each extract that has no note gets this one."""
        extracts = {m: one._replace(note=one.note or note) for m, one in self.extracts.items()}
        return self._replace(extracts=extracts)


class Attempts(Escalation[ChainResult]):
    """The attempts of one scrape. After the renderer, a sitemap or a feed may stand in."""

    def may_help(self, step: str) -> bool:
        if step != "render":  # each guess at a sitemap would wait for the same host
            is_down = isinstance(self.http_error, Unreachable)
            return not (self.is_over or (step == "sitemap_news" and is_down))
        page = self.attempts["http"].result if "http" in self.attempts else None
        return self.wants_renderer and (page is None or page.has_scripts)

    def worth_learning(self) -> Iterator[tuple[str, Attempt[ChainResult]]]:
        """Yield the attempts that say something about the whole host.

        One page that is missing, down or short is no reason to skip plain HTTP for the others.
        """
        is_informative = "http" not in self.attempts or isinstance(self.http_error, Blocked)
        page_worked = any(a.enough for step, a in self.attempts.items() if step not in STAND_INS)
        for step, attempt in self.attempts.items():
            if (is_informative or page_worked) and not isinstance(attempt.error, ConfigError):
                yield step, attempt

    def best(self) -> ChainResult:
        """Return the best result, or raise the page's own error if no step has given one."""
        candidates = [(a.enough, a.result) for a in self.attempts.values() if a.result]
        if not candidates:
            raise self.http_error or next(a.error for a in self.attempts.values() if a.error)
        _, best = max(candidates, key=lambda candidate: (candidate[0], *_rank(candidate[1])))
        render = self.attempts.get("render")
        if best.strategy in STAND_INS and "http" in self.attempts:
            why = f"failed ({self.http_error})" if self.http_error else "has too few links"
            note = f"the page {why}, so these are from its {STAND_INS[best.strategy]}"
            return best.noting(note)._replace(failure=self.http_error)
        if best.is_shell:
            why = f", and {render.error}" if render and render.error else ""
            best = best.noting(f"the page is a shell that its scripts fill in{why}")
        if best.page and render and not isinstance(render.error, ConfigError):
            # Drop the validators, since a 304 would say nothing of what the page's scripts load.
            best = best._replace(page=replace(best.page, etag=None, last_modified=None))
        return best


def _rank(result: ChainResult) -> tuple[int, bool, bool]:
    return result.link_count, not result.is_shell, result.page is not None
