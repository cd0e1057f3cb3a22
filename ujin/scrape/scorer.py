"""Scorers rank the links of a result, and say how soon to look again."""

from typing import Protocol, runtime_checkable

from ujin.extract.headline import Link


@runtime_checkable
class Scorer(Protocol):
    def score_links(self, links: list[Link], *, base_url: str) -> list[Link] | None:
        """Set each link's `breaking_score`. A list that is returned takes the place of `links`."""

    def poll_hint(self, links: list[Link], *, base_url: str, prior_unchanged: bool) -> float: ...


class NullScorer:
    """The default scorer, which leaves the links as they are."""

    def score_links(self, links: list[Link], *, base_url: str) -> list[Link] | None:
        return links

    def poll_hint(self, links: list[Link], *, base_url: str, prior_unchanged: bool) -> float:
        return 120.0 if prior_unchanged else 60.0
