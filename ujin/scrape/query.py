"""`ScrapeQuery`, and the parsing of lists of URLs and modes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from ujin.config import Config, suggest
from ujin.config.environment import Options
from ujin.config.yamlfile import read_config
from ujin.errors import ConfigError
from ujin.handlers.render import Actions
from ujin.utils.values import to_json

#: The modes that read one page, and so can share a fetch.
PageMode = Literal[
    "links", "article", "auto", "structured", "tables", "images", "metadata", "feeds", "contacts",
    "html", "markdown",
]  # fmt: skip
Mode = Literal[PageMode, "combined"]
RenderChoice = Literal["auto", "http", "obscura", "browser"]

MOST_ENRICHED = 20

_URL_SEPARATOR = re.compile(r"[,\s]+(?=https?://)", re.IGNORECASE)


class _RecipeCheck(Config):
    actions: Actions = ()


@dataclass(frozen=True)
class ScrapeQuery:
    """What to scrape, and how. `of` builds one from a user's arguments, and checks them."""

    url: str
    modes: tuple[str, ...]
    #: Whether it is for several modes of one page, which no sitemap can stand in for.
    multi: bool = False
    render: str = "auto"
    #: The steps of a recipe, as JSON.
    actions: str = "[]"
    enrich: int = 0
    force: bool = False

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
    ) -> "ScrapeQuery":
        multi = not isinstance(modes, str)
        names = (modes,) if isinstance(modes, str) else tuple(dict.fromkeys(modes))
        if multi and "combined" in names:
            raise ConfigError("the mode 'combined' cannot be one of several")
        for name in names or ("",):
            _check("mode", name, get_args(PageMode if multi else Mode))
        _check("render", render, get_args(RenderChoice))
        steps = _RecipeCheck.parse({"actions": actions}).actions
        if steps and render not in ("auto", "browser"):
            raise ConfigError(f"actions need the browser, and render is {render!r}")
        if not 0 <= enrich <= MOST_ENRICHED:
            raise ConfigError(f"enrich_html_top_n should be from 0 to {MOST_ENRICHED}")
        return cls(url, names, multi, "browser" if steps else render, to_json(steps), enrich, force)


def _check(what: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        hint = suggest(name, known) or f"; available: {', '.join(known)}"
        raise ConfigError(f"unknown {what} {name!r}{hint}")


def listed_urls(texts: Iterable[str], options: Options) -> Iterator[str]:
    """Yield the URLs of texts that are each a comma-separated list, or a file with one a line."""
    for text in texts:
        if "://" in text:  # a comma may be part of a URL
            yield from _URL_SEPARATOR.split(text.strip(", "))
        elif not os.path.exists(text):  # noqa: PTH110
            raise ConfigError(f"file of URLs not found: {text}; a URL should start with http(s)://")
        else:
            lines = read_config(Path(text), options, "file of URLs").splitlines()
            lines = [line.strip(' \t"\x1a\ufeff') for line in lines]
            yield from (line for line in lines if line and not line.startswith("#"))


def listed_modes(texts: Iterable[str]) -> list[str]:
    return [mode.strip() for text in texts for mode in text.split(",")]
