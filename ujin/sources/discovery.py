"""Finds a site's feeds and sitemaps in what has been fetched from it."""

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
_SNIFF_BYTES = 4096


def find_feeds(html: Source, base_url: str = "") -> list[str]:
    """Return the URLs of the feeds that a page declares, in its head or elsewhere."""
    return [feed["href"] for feed in declared_feeds(Document.of(html, base_url), head_only=False)]


def feeds_of_reply(body: bytes, content_type: str, url: str) -> list[str]:
    """Return the feeds that a body declares, or `url` if the body is itself a feed."""
    return [url] if recognise(body) == "rss" else find_feeds(decode(body, content_type), url)


def find_sitemaps(robots_txt: str, base_url: str = "") -> list[str]:
    urls = (absolute(url, base_url) for url in Protego.parse(robots_txt).sitemaps)
    return [url for url in urls if url.lower().startswith(("http://", "https://"))]


def recognise(body: bytes) -> Literal["rss", "sitemap"] | None:
    """Tell a feed or a sitemap from the page that many sites send, with a 200, for any URL."""
    with suppress(zlib.error):
        body = zlib.decompressobj(wbits=31).decompress(body, _SNIFF_BYTES) or body
    start = decode(body[:_SNIFF_BYTES])
    if re.match(r"\s*<(!doctype html|html)", start, re.IGNORECASE):
        return None
    return next((kind for kind, root in _ROOTS.items() if root.search(start)), None)
