"""The headlines that have been seen lately, and which hosts tell the same story."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

SIMILAR = 0.2

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")
# With these, "what to know about the…" would make any two stories one.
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
    #: Its words, and its pairs of words.
    terms: frozenset[str]
    first_seen: float
    last_seen: float


class Corroboration:
    def __init__(
        self,
        window_secs: float = 1800.0,
        min_hosts: int = 3,
        full_hosts: int = 5,
        most_headlines: int = 8192,
    ) -> None:
        self.window_secs, self.min_hosts = window_secs, min_hosts
        self._full_hosts, self._most = full_hosts, most_headlines
        #: The one that was seen longest ago is first.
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
        """Itself, and those whose Jaccard similarity to it is high enough."""
        shared = Counter(other for term in headline.terms for other in self._by_term.get(term, ()))
        size = len(headline.terms)
        similar = (
            other for other, n in shared.items() if n / (size + len(other.terms) - n) >= SIMILAR
        )
        return list(dict.fromkeys([headline, *similar]))

    def score(self, story: Iterable[Headline]) -> float:
        """0 under the least number of hosts, a half at it, and 1 at the full number."""
        beyond = len({headline.host for headline in story}) - self.min_hosts
        span = self._full_hosts - self.min_hosts
        return 0.0 if beyond < 0 else 1.0 if beyond >= span else 0.5 + 0.5 * beyond / span

    def clusters(self, now: float) -> list[dict[str, Any]]:
        """The stories that enough hosts have, each under its earliest headline."""
        self._forget(now)
        found, taken = [], set[Headline]()
        for headline in sorted(self._headlines.values(), key=lambda one: one.first_seen):
            story = [] if headline in taken else [h for h in self.like(headline) if h not in taken]
            if score := self.score(story) if story else 0:
                taken.update(story)
                found.append(_cluster(story) | {"score": score})
        return sorted(found, key=lambda cluster: -len(cluster["hosts"]))

    def _forget(self, now: float) -> None:
        while self._headlines:
            oldest = next(iter(self._headlines.values()))
            if len(self._headlines) <= self._most and now - oldest.last_seen <= self.window_secs:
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
