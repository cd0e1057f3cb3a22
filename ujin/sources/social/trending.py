"""What is trending on X, as two sites that list it show it."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any
from urllib.parse import quote

from ujin.errors import ConfigError
from ujin.extract.decode import decode
from ujin.extract.text import text_of
from ujin.extract.tree import parse_html, select
from ujin.session import Session
from ujin.sources.social.posts import SocialResult, first_that_works
from ujin.sources.upstream import Upstream
from ujin.utils.threads import compute

#: Each site's selectors: for the latest hour's rows, and within a row for its tag and its count.
_SITES = {
    "trends24": ("(//ol[contains(@class, 'trend-card__list')])[1]/li", "a", ".tweet-count"),
    "getdaytrends": ("#trends table.trends tr, #moreTrends tr", "td.main a", ".text-muted"),
}
_REGION = re.compile(r"[a-z][a-z-]*(?:/[a-z][a-z-]*)?")
_VOLUME = re.compile(r"(\d[\d,]{0,15}(?:\.\d{1,3})?) ?([KM]?)")


def region_of(text: str) -> str:
    if not _REGION.fullmatch(region := "-".join(text.lower().split())):
        raise ConfigError("a region should look like united-states, or united-states/chicago")
    return region


async def x_trends(
    session: Session, region: str = "united-states", count: int = 20
) -> SocialResult:
    """Return `{rank, tag, url, volume}` for each trend, from the first site that works."""
    sites = {
        name: partial(_site_trends, Upstream(session, name), region_of(region)) for name in _SITES
    }
    result = await first_that_works(sites)
    return result._replace(items=result.items[:count])


async def _site_trends(site: Upstream, region: str) -> list[dict[str, Any]]:
    page = await site.get("/" if region == "worldwide" else f"/{region}/")
    trends = await compute(_read, decode(page.body, page.content_type), *_SITES[site.name])
    if not trends:
        raise site.unreadable("lists no trend")  # there always are some, so its markup has changed
    return trends


def _read(markup: str, rows: str, tag: str, count: str) -> list[dict[str, Any]]:
    volumes: dict[str, int | None] = {}
    for row in select(parse_html(markup), rows):
        if name := _first(select(row, tag)):
            volumes.setdefault(name, _volume(_first(select(row, count))))
    search = "https://x.com/search?q="
    return [
        {"rank": rank, "tag": name, "url": search + quote(name), "volume": volume}
        for rank, (name, volume) in enumerate(volumes.items(), 1)
    ]


def _first(matches: Iterable[Any]) -> str:
    return next(filter(None, map(text_of, matches)), "")


def _volume(text: str) -> int | None:
    """Parse a count such as "12.5K". Return None for "Under 10K", which is no count."""
    if (match := _VOLUME.match(text)) is None:
        return None
    return round(float(match[1].replace(",", "")) * {"": 1, "K": 1e3, "M": 1e6}[match[2]])
