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

#: For each site, the selectors of the latest hour's rows, and in a row of the tag and its count.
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


async def x_trends(session: Session, region: str, count: int) -> SocialResult:
    legs = {name: partial(_of_site, Upstream(session, name), region) for name in _SITES}
    outcome = await first_that_works(legs)
    return outcome._replace(found=outcome.found[:count])


async def _of_site(site: Upstream, region: str) -> list[dict[str, Any]]:
    page = await site.get("/" if region == "worldwide" else f"/{region}/")
    if not (
        trends := await compute(_read, decode(page.body, page.content_type), *_SITES[site.name])
    ):
        raise site.unreadable("lists no trend")  # there always are some, so its markup has changed
    return trends


def _read(markup: str, rows: str, tag: str, count: str) -> list[dict[str, Any]]:
    volumes: dict[str, int | None] = {}
    for row in select(parse_html(markup), rows):
        if name := _first(select(row, tag)):
            volumes.setdefault(name, _volume(_first(select(row, count))))
    return [
        {
            "rank": rank,
            "tag": name,
            "url": f"https://x.com/search?q={quote(name)}",
            "volume": volume,
        }
        for rank, (name, volume) in enumerate(volumes.items(), 1)
    ]


def _first(matches: Iterable[Any]) -> str:
    return next(filter(None, map(text_of, matches)), "")


def _volume(text: str) -> int | None:
    """None for "Under 10K", which is no count."""
    if (found := _VOLUME.match(text)) is None:
        return None
    return round(float(found[1].replace(",", "")) * {"": 1, "K": 1e3, "M": 1e6}[found[2]])
