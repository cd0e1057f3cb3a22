"""A scorer that ranks links by how likely each is to be breaking news."""

import math
import re
import threading
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from ujin.adapt.bucket import Clock
from ujin.extract.dates import utc
from ujin.extract.headline import Link
from ujin.trends.corroboration import Corroboration, Headline, words_of

WEIGHTS = {
    "source_rank": 0.2,
    "lede_marker": 0.1,
    "recency": 0.15,
    "corroboration": 0.45,
    "trend_overlap": 0.1,
}

_RANKS = {"wire": 1.0, "mainstream": 0.6, "specialty": 0.4}
_MARKERS = (
    r"breaking(?: news)?|urgent|just in|developing(?: story)?|(?:news )?alert|(?:news ?)?flash|live"
)
# A marker must be in capitals or set off by punctuation, unlike "Breaking Bad" or "Flash floods".
_LEDE = re.compile(
    rf"^\W*(?:(?:{_MARKERS.upper()})\b|(?i:{_MARKERS})\s*[-:|\]!\u2013\u2014](?!\w))|\b(?:BREAKING|URGENT)\b"
)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z\d])")
_FADING_SECS = 600.0
_TRENDS_LAST_SECS = 3600.0


class BreakingScorer:
    """Sets each link's weighted `score_components`, and its `breaking_score`: their sum, up to 1.

    Any thread may use the scorer.
    """

    def __init__(
        self,
        corroboration: Corroboration | None = None,
        *,
        weights: Mapping[str, float] | None = None,
        threshold: float = 0.4,
        clock: Clock = time.time,
    ) -> None:
        self.corroboration = corroboration or Corroboration()
        self._weights, self._threshold = WEIGHTS | dict(weights or {}), threshold
        self._clock, self._lock = clock, threading.Lock()
        self._trends: tuple[list[set[str]], float] = [], 0.0

    def set_trends(self, tags: Iterable[str]) -> None:
        """Set the tags that are trending now, which the `trend_overlap` component matches."""
        words = (set(words_of(_CAMEL_CASE.sub(" ", tag))) for tag in tags)
        self._trends = list(filter(None, words)), self._clock()

    def score_links(self, links: list[Link], *, base_url: str) -> list[Link]:
        host, now = (urlsplit(base_url).hostname or "").removeprefix("www."), self._clock()
        with self._lock:
            seen = [self.corroboration.observe(host, link.text, now) for link in links]
            # A headline that appeared since we first saw the page is dated by its arrival.
            watched_since = min((headline.first_seen for headline in seen), default=now)
            for link, headline in zip(links, seen, strict=True):
                parts = self._components(link, headline, watched_since, now)
                link.score_components = {
                    k: round(v * self._weights[k], 4) for k, v in parts.items()
                }
                link.breaking_score = min(1.0, round(sum(link.score_components.values()), 4))
        return links

    def poll_hint(self, links: list[Link], *, base_url: str, prior_unchanged: bool) -> float:
        """Return the seconds to wait before polling the page again."""
        if any(link.breaking_score >= self._threshold for link in links):
            return 20.0
        usual = 30.0 if any(link.tier == "wire" for link in links) else 60.0
        return usual * 2 if prior_unchanged else usual

    def clusters(self) -> list[dict[str, Any]]:
        with self._lock:
            clusters = self.corroboration.clusters(self._clock())
        weight = self._weights["corroboration"]
        for cluster in clusters:
            cluster["breaking_score_floor"] = round(cluster.pop("score") * weight, 4)
        return clusters

    def _components(
        self, link: Link, headline: Headline, watched_since: float, now: float
    ) -> dict[str, float]:
        appeared_at = headline.first_seen if headline.first_seen > watched_since else -math.inf
        if published := utc(link.published):
            appeared_at = datetime.fromisoformat(published).timestamp()
        trends, set_at = self._trends
        is_trending = now - set_at < _TRENDS_LAST_SECS and any(t <= headline.terms for t in trends)
        return {
            "source_rank": _RANKS.get(link.tier, 0.5),
            "lede_marker": float(_LEDE.search(link.text) is not None),
            "recency": math.exp(-max(0.0, now - appeared_at) / _FADING_SECS),
            "corroboration": self.corroboration.score(self.corroboration.like(headline)),
            "trend_overlap": float(is_trending),
        }
