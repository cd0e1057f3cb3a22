"""Tracks recent headlines, and finds the stories that several hosts report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

SIMILAR = 0.2

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")
# These words are ignored, or "what to know about the…" would make any two stories match.
_FILLER = frozenset(
    """a an and are as at be by for from has have how in into is it its of on or over s that the
    this to was what who why will with about after says breaking urgent live""".split()  # noqa: SIM905
)


def words_of(text: str) -> list[str]:
    return [word for word in _WORD.findall(text[:400].casefold()) if word not in _FILLER]


@dataclass(eq=False, slots=True)
class Headline:
    host: str
    text: str
    #: The headline's words and its pairs of adjacent words.
    terms: frozenset[str]
    first_seen: float
    last_seen: float


class Corroboration:
    """A sliding window of headlines, indexed by term so that similar ones are found quickly."""

    def __init__(
        self,
        window_secs: float = 1800.0,
        min_hosts: int = 3,
        full_hosts: int = 5,
        most_headlines: int = 8192,
    ) -> None:
        self.window_secs, self.min_hosts = window_secs, min_hosts
        self._full_hosts, self._max_headlines = full_hosts, most_headlines
        #: Ordered by when each was last seen, oldest first.
        self._headlines: dict[tuple[str, str], Headline] = {}
        self._by_term: defaultdict[str, set[Headline]] = defaultdict(set)

    def observe(self, host: str, text: str, now: float) -> Headline:
        self._forget(now)
        if (headline := self._headlines.pop((host, text), None)) is None:
            words = words_of(text)
            terms = frozenset([*words, *map(" ".join, pairwise(words))])
            headline = Headline(host, text, terms, now, now)
            for term in terms:
                self._by_term[term].add(headline)
        headline.last_seen, self._headlines[host, text] = now, headline
        return headline

    def like(self, headline: Headline) -> list[Headline]:
        """Return a headline and all those whose Jaccard similarity to it is at least `SIMILAR`."""
        shared = Counter(other for term in headline.terms for other in self._by_term.get(term, ()))
        size = len(headline.terms)
        similar = (
            other for other, n in shared.items() if n / (size + len(other.terms) - n) >= SIMILAR
        )
        return list(dict.fromkeys([headline, *similar]))

    def score(self, story: Iterable[Headline]) -> float:
        """Score a story by its hosts: 0 below `min_hosts`, 0.5 at it, and 1 at `full_hosts`."""
        beyond = len({headline.host for headline in story}) - self.min_hosts
        span = self._full_hosts - self.min_hosts
        return 0.0 if beyond < 0 else 1.0 if beyond >= span else 0.5 + 0.5 * beyond / span

    def clusters(self, now: float) -> list[dict[str, Any]]:
        """Return the stories that enough hosts report, each under its earliest headline."""
        self._forget(now)
        stories, taken = [], set[Headline]()
        for headline in sorted(self._headlines.values(), key=lambda one: one.first_seen):
            story = [] if headline in taken else [h for h in self.like(headline) if h not in taken]
            if score := self.score(story) if story else 0:
                taken.update(story)
                stories.append(_cluster(story) | {"score": score})
        return sorted(stories, key=lambda cluster: -len(cluster["hosts"]))

    def _forget(self, now: float) -> None:
        while self._headlines:
            oldest = next(iter(self._headlines.values()))
            is_recent = now - oldest.last_seen <= self.window_secs
            if is_recent and len(self._headlines) <= self._max_headlines:
                return
            del self._headlines[oldest.host, oldest.text]
            for term in oldest.terms:
                self._by_term[term].discard(oldest)
                if not self._by_term[term]:
                    del self._by_term[term]


def _cluster(story: list[Headline]) -> dict[str, Any]:
    arrivals = [headline.first_seen for headline in story]
    return {
        "representative": story[0].text,
        "hosts": sorted({headline.host for headline in story}),
        "member_count": len(story),
        "first_seen_ts": min(arrivals),
        "last_seen_ts": max(headline.last_seen for headline in story),
        "velocity_per_min": round(len(story) / max(1.0, (max(arrivals) - min(arrivals)) / 60), 3),
    }
