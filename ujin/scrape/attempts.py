"""What the steps of the chain have given, and what follows from that. It does no I/O."""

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

    def noting(self, note: str | None) -> "ChainResult":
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

    def lessons(self) -> Iterator[tuple[str, Attempt[ChainResult]]]:
        """A page that is missing, down or short is no reason to pass over a host's other pages."""
        is_telling = "http" not in self.attempts or isinstance(self.http_error, Blocked)
        if is_telling or any(
            self.attempts[step].enough for step in self.attempts.keys() - STAND_INS
        ):
            yield from (
                (s, a) for s, a in self.attempts.items() if not isinstance(a.error, ConfigError)
            )

    def best(self) -> ChainResult:
        """Raises the page's own error if no step has given anything."""
        gains = [
            (attempt.enough, attempt.result) for attempt in self.attempts.values() if attempt.result
        ]
        if not gains:
            raise self.http_error or next(a.error for a in self.attempts.values() if a.error)
        _, best = max(gains, key=lambda gain: (gain[0], *_worth(gain[1])))
        render = self.attempts.get("render")
        if best.strategy in STAND_INS and "http" in self.attempts:
            why = f"failed ({self.http_error})" if self.http_error else "has too few links"
            note = f"the page {why}, so these are from its {STAND_INS[best.strategy]}"
            return best.noting(note)._replace(failure=self.http_error)
        if best.is_shell:
            why = f", and {render.error}" if render and render.error else ""
            best = best.noting(f"the page is a shell that its scripts fill in{why}")
        if best.page and render and not isinstance(render.error, ConfigError):
            # A 304 would say nothing of what its scripts load.
            best = best._replace(page=replace(best.page, etag=None, last_modified=None))
        return best


def _worth(found: ChainResult) -> tuple[int, bool, bool]:
    return found.link_count, not found.is_shell, found.page is not None
