"""The record of a headline link, which scrapes return and scorers rank."""

from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Link:
    """A headline link of a page, a feed or a sitemap."""

    url: str
    text: str
    summary: str = ""
    published: str = ""
    seen_in: list[str] = field(default_factory=list)
    tier: str = "generic"
    breaking_score: float = 0.0
    score_components: dict[str, float] = field(default_factory=dict)
