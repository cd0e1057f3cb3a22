"""The `metadata` and `feeds` modes, which read what a page declares about itself."""

from typing import Any

from ujin.extract.dates import utc
from ujin.extract.document import Document, Source
from ujin.extract.jsonld import names_in
from ujin.extract.text import folded_text

_PUBLISHED = ("article:published_time", "datepublished", "date", "pubdate", "dc.date")
_MODIFIED = ("article:modified_time", "og:updated_time", "datemodified", "last-modified")
_URL_PROPERTIES = ("url", "image", "image:url", "image:secure_url", "image:src", "video", "audio")
_FEED_TYPES = (
    "application/rss+xml",
    "application/atom+xml",
    "application/rdf+xml",
    "application/feed+json",
)


def extract_metadata(html: Source, base_url: str = "") -> dict[str, Any]:
    page = Document.of(html, base_url)
    # An icon in SVG has a title too.
    titles = (t for t in page.root.iter("title") if next(t.iterancestors("svg"), None) is None)
    authors = (", ".join(names_in(item.get("author"))) for item in page.jsonld)
    metadata = {
        "title": next(map(folded_text, titles), None) or page.meta("og:title", "twitter:title"),
        "description": page.meta("description", "og:description", "twitter:description"),
        "language": page.root.get("lang", "").strip() or page.meta("content-language"),
        "author": page.meta("author", "article:author") or next(filter(None, authors), None),
        "published": _date(page, _PUBLISHED, "datePublished"),
        "modified": _date(page, _MODIFIED, "dateModified"),
        "canonical": _related(page, "canonical"),
        "favicon": _related(page, "icon") or _related(page, "apple-touch-icon"),
        "og": _prefixed(page, "og:"),
        "twitter": _prefixed(page, "twitter:"),
    }
    return {name: value for name, value in metadata.items() if value}


def _date(page: Document, metas: tuple[str, ...], key: str) -> str | None:
    texts = [*map(page.metas.get, metas), *(t for i in page.jsonld for t in names_in(i.get(key)))]
    return next(filter(None, map(utc, texts)), None)


def _related(page: Document, rel: str) -> str | None:
    urls = (page.resolve(link.get("href")) for rels, link in page.relations if rel in rels)
    return next(filter(None, urls), None)


def _prefixed(page: Document, prefix: str) -> dict[str, str]:
    values = {k.removeprefix(prefix): v for k, v in page.metas.items() if k.startswith(prefix)}
    urls = {name: page.resolve(values[name]) for name in _URL_PROPERTIES if name in values}
    return {name: kept for name, value in values.items() if (kept := urls.get(name, value))}


def extract_feeds(html: Source, base_url: str = "") -> list[dict[str, str]]:
    return declared_feeds(Document.of(html, base_url), head_only=True)


def declared_feeds(page: Document, *, head_only: bool) -> list[dict[str, str]]:
    feeds: dict[str, dict[str, str]] = {}
    for rels, link in page.relations:
        if "alternate" not in rels or not (href := page.resolve(link.get("href"))):
            continue
        kind = link.get("type", "").partition(";")[0].strip().lower()
        title = " ".join(link.get("title", "").split())
        # JSON Feed 1.0 is plain application/json, but so is WordPress's API, which is no feed.
        is_feed = kind in _FEED_TYPES or (
            kind == "application/json" and "feed" in f"{href} {title}".lower()
        )
        if is_feed and not (head_only and _follows_content(link)):
            titled = {"title": title} if title else {}
            feeds.setdefault(href, {"href": href, "type": kind} | titled)
    return list(feeds.values())


def _follows_content(link: Any) -> bool:
    """Return whether a link is truly in the body, and not in a head that a stray tag cut short."""
    in_body = next(link.iterancestors("body"), None) is not None
    return in_body and not link.xpath("following-sibling::meta | preceding-sibling::meta")
