"""Where a site keeps its feeds and its sitemaps."""

import re
import zlib
from contextlib import suppress
from typing import Literal

from protego import Protego

from ujin.extract.decode import decode
from ujin.extract.document import Document, Source
from ujin.extract.metadata import declared_feeds
from ujin.extract.text import absolute

_ROOTS: dict[Literal["rss", "sitemap"], re.Pattern[str]] = {
    "rss": re.compile(r"<(?:rss|feed|rdf:RDF)[\s>]|^\s*\{.*jsonfeed\.org", re.DOTALL),
    "sitemap": re.compile(r"<(?:\w+:)?(?:urlset|sitemapindex)[\s>/]"),
}
_START = 4096


def find_feeds(html: Source, base_url: str = "") -> list[str]:
    """The feeds that a page declares, in its head or elsewhere."""
    return [feed["href"] for feed in declared_feeds(Document.of(html, base_url), head_only=False)]


def feeds_of_reply(body: bytes, content_type: str, url: str) -> list[str]:
    """The same for a fetched body, which may be a feed itself."""
    return [url] if recognise(body) == "rss" else find_feeds(decode(body, content_type), url)


def find_sitemaps(robots_txt: str, base_url: str = "") -> list[str]:
    urls = (absolute(url, base_url) for url in Protego.parse(robots_txt).sitemaps)
    return [url for url in urls if url.lower().startswith(("http://", "https://"))]


def recognise(body: bytes) -> Literal["rss", "sitemap"] | None:
    """What a guessed address holds. Many sites answer any address with a page, and a 200."""
    with suppress(zlib.error):
        body = zlib.decompressobj(wbits=31).decompress(body, _START) or body
    start = decode(body[:_START])
    if re.match(r"\s*<(!doctype html|html)", start, re.IGNORECASE):
        return None
    return next((kind for kind, root in _ROOTS.items() if root.search(start)), None)
