"""A request for a scrape, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ujin.config import suggest
from ujin.errors import ConfigError

#: Those that read one page, and so can share a fetch.
PageMode = Literal[
    "links", "article", "auto", "structured", "tables", "images", "metadata", "feeds", "contacts",
    "html", "markdown",
]  # fmt: skip
Mode = Literal[PageMode, "combined"]
Render = Literal["auto", "http", "obscura", "browser"]

MOST_ENRICHED = 20


@dataclass(frozen=True)
class Ask:
    url: str
    modes: tuple[str, ...]
    #: Whether it is for several modes of one page, which no sitemap can stand in for.
    multi: bool = False
    render: str = "auto"
    enrich: int = 0
    force: bool = False
    #: Whether it is for a poll, which would take a fallback during an outage for a change.
    polling: bool = False

    @classmethod
    def of(
        cls,
        url: str,
        modes: str | Sequence[str],
        *,
        render: str = "auto",
        actions: Sequence[Any] | None = None,
        enrich: int = 0,
        force: bool = False,
    ) -> "Ask":
        multi = not isinstance(modes, str)
        names = (modes,) if isinstance(modes, str) else tuple(dict.fromkeys(modes))
        for name in names or ("",):
            _check("mode", name, get_args(PageMode if multi else Mode))
        _check("render", render, get_args(Render))
        if render in ("obscura", "browser") or (actions and render == "auto"):
            raise ConfigError("this version of ujin has no renderer")
        if not 0 <= enrich <= MOST_ENRICHED:
            raise ConfigError(f"enrich_html_top_n should be from 0 to {MOST_ENRICHED}")
        return cls(url, names, multi, render, enrich, force)


def _check(what: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        hint = suggest(name, known) or f"; available: {', '.join(known)}"
        raise ConfigError(f"unknown {what} {name!r}{hint}")
