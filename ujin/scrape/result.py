"""The results and the errors of scrapes."""

import logging
import time
from dataclasses import dataclass, field, replace
from typing import Any

from ujin.config.secrets import secrets, without_credentials
from ujin.errors import UjinError
from ujin.extract.headline import Link

logger = logging.getLogger(__name__)


class ScrapeError(UjinError, RuntimeError):
    """The site gave nothing that could be used. `__cause__` is the `PollError`."""


class Refused(ScrapeError):
    """The egress guard, or robots.txt, does not allow the URL."""


class HostCooldown(ScrapeError):
    """The host is being left alone for `retry_after` more seconds, and nothing is cached."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(kw_only=True)
class Article:
    """The main text of a page, with its metadata."""

    url: str
    title: str | None
    text: str
    byline: str | None
    published: str | None
    language: str | None
    top_image: str | None


@dataclass(kw_only=True)
class ScrapeResult:
    """The result of one scrape. Its data is in the field that `kind` names."""

    url: str
    final_url: str
    kind: str
    fingerprint: str = ""
    fetched_at: float = field(default_factory=time.time)
    cached: bool = False
    age_secs: float = 0.0
    used_renderer: bool = False
    strategy_used: str = "error"
    note: str | None = None
    next_poll_hint_secs: float | None = None
    max_breaking_score: float = 0.0
    links: list[Link] = field(default_factory=list)
    article: Article | None = None
    structured: dict[str, Any] | None = None
    tables: list[dict[str, str]] | None = None
    images: list[dict[str, Any]] | None = None
    metadata: dict[str, Any] | None = None
    feeds: list[dict[str, str]] | None = None
    contacts: dict[str, list[str]] | None = None
    html: str | None = None
    markdown: str | None = None
    table_sets: list[dict[str, Any]] | None = None
    total: int | None = None
    next_cursor: str | None = None
    extracts: "dict[str, ScrapeResult] | None" = None
    batch: "list[ScrapeResult] | None" = None

    @classmethod
    def failure(cls, url: str, error: BaseException, kind: str = "error") -> "ScrapeResult":
        if not isinstance(error, UjinError):
            logger.error("the scrape of %s failed", without_credentials(url), exc_info=error)
        note, url = secrets.hide(f"{type(error).__name__}: {error}"), without_credentials(url)
        return cls(url=url, final_url=url, kind=kind, note=note)

    @classmethod
    def of_modes(cls, extracts: "dict[str, ScrapeResult]") -> "ScrapeResult":
        """Return the first mode's result, with the results of all modes in `extracts`."""
        return replace(next(iter(extracts.values())), extracts=extracts)

    def to_dict(self) -> dict[str, Any]:
        """Return what the HTTP service sends. Unlike `asdict`, this does not copy the data."""
        extracts = {mode: result.to_dict() for mode, result in (self.extracts or {}).items()}
        return {
            **vars(self),
            "links": [vars(link) for link in self.links],
            "article": self.article and vars(self.article),
            "extracts": extracts or None,
            "batch": [result.to_dict() for result in self.batch] if self.batch else None,
        }
