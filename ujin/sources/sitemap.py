"""Sitemaps and their indexes: XML, plain text, RSS or Atom, gzipped or not."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass

from ujin.config.environment import Options
from ujin.errors import Broken, PollError
from ujin.extract.dates import utc
from ujin.extract.decode import decode
from ujin.extract.text import absolute
from ujin.extract.tree import Element, parse_xml

_MAX_BYTES = 64 * 1024 * 1024

_LONGEST_URL = 8192  # the protocol allows 2,048
_FEED_DATES = ("updated", "modified", "pubDate", "date", "published")
_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#x?\w+);)", re.S
)


@dataclass(frozen=True, slots=True)
class SitemapEntry:
    url: str
    #: ISO 8601, in UTC.
    lastmod: str | None = None
    title: str | None = None


@dataclass(frozen=True, slots=True)
class Sitemap:
    entries: list[SitemapEntry]
    #: For an index, the URLs of the sitemaps that it lists.
    children: list[str]


def too_large(limit: int) -> Broken:
    return Broken(f"the sitemap is over {limit} bytes (UJIN_MAX_SITEMAP_BYTES)")


def over_limit(what: str, limit: int, name: str) -> PollError:
    return PollError(f"the sitemap has over {limit} {what} (UJIN_MAX_{name})")


def children_of(body: bytes, base_url: str, max_bytes: int) -> list[str]:
    """Return the sitemaps that an index lists. A body that is no index is not parsed."""
    whole = inflated(body, max_bytes)
    if b"sitemapindex" not in whole.replace(b"\0", b""):
        return []
    return parse_sitemap(whole, base_url).children


def parse_within(body: bytes, base_url: str, options: Options) -> Sitemap:
    """Parse a sitemap within the configured limits. Too many entries are refused before parsing."""
    whole = inflated(body, options.max_sitemap_bytes)
    if max(map(whole.count, (b"</url>", b"</item>", b"</entry>"))) > options.max_sitemap_entries:
        raise over_limit("entries", options.max_sitemap_entries, "SITEMAP_ENTRIES")
    return parse_sitemap(whole, base_url, max_bytes=options.max_sitemap_bytes)


def parse_sitemap(body: bytes, base_url: str = "", *, max_bytes: int = _MAX_BYTES) -> Sitemap:
    """Parse a sitemap or an index of sitemaps. Raise `Broken` if the body is neither."""
    text = decode(inflated(body, max_bytes)).strip()
    if text.startswith(("http://", "https://")):
        urls = (_url(line, "") for line in text.splitlines())
        return Sitemap([SitemapEntry(url) for url in urls if url], [])
    root = parse_xml(with_escaped_ampersands(text))
    if root.tag in ("rss", "feed", "RDF"):
        items = root.xpath("channel/item | item | entry")
        return Sitemap([*filter(None, (_feed_entry(item, base_url) for item in items))], [])
    if root.tag not in ("urlset", "sitemapindex"):
        raise Broken("the body is not a sitemap")
    entries = [
        SitemapEntry(
            url,
            utc(item.findtext("lastmod")) or utc(item.findtext("news/publication_date")),
            " ".join(item.findtext("news/title", "").split()) or None,
        )
        for item in root.iterchildren("url", "sitemap")
        if (url := _url(item.findtext("loc", ""), base_url))
    ]
    if root.tag == "urlset":
        return Sitemap(entries, [])
    return Sitemap([], [entry.url for entry in entries])


def _feed_entry(item: Element, base_url: str) -> SitemapEntry | None:
    """Read an entry of a feed as the sitemap protocol does: its link, and when it was edited."""
    links = item.xpath("link/text() | link[not(@rel) or @rel='alternate']/@href")
    links += item.xpath("guid[not(@isPermaLink='false')][contains(., '://')]/text()")
    if not (url := next(filter(None, (_url(link, base_url) for link in links)), None)):
        return None
    dates = (utc(item.findtext(name), needs_day=True) for name in _FEED_DATES)
    title = " ".join(item.xpath("string(title)").split())
    return SitemapEntry(url, next(filter(None, dates), None), title or None)


def with_escaped_ampersands(xml: str) -> str:
    """Escape each bare &. Many sites leave them in URLs, and a parser would drop what follows."""
    return _BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", xml)


def inflated(body: bytes, limit: int) -> bytes:
    """Decompress a body if it is gzipped. Raise `Broken` if it grows beyond `limit` bytes."""
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        with gzip.open(io.BytesIO(body)) as file:
            whole = file.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Broken("the gzip file is damaged, or cut short") from None
    if len(whole) > limit:
        raise too_large(limit)
    return whole


def _url(text: str, base_url: str) -> str | None:
    url = absolute(text.strip(), base_url) if text.strip() else ""
    is_url = url[:8].lower().startswith(("http://", "https://")) and len(url) <= _LONGEST_URL
    return url if is_url else None
