"""RSS, Atom, RDF and JSON Feed, as one list of entries."""

import io
import re
from dataclasses import dataclass, field, replace
from typing import Any

import feedparser

from ujin.errors import Broken
from ujin.extract.dates import utc
from ujin.extract.decode import decode
from ujin.extract.jsonld import names_in
from ujin.extract.text import absolute, html_to_text
from ujin.sources.entry_fields import with_own_fields
from ujin.utils.values import parse_json

_UNSAFE_SCHEMES = ("javascript:", "data:", "vbscript:")
_ENTRY_END = re.compile(r"</(?:\w+:)?(?:item|entry)\s*>", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class FeedEntry:
    """One entry of a feed. Every field is plain text, and empty where the feed gives none."""

    guid: str
    url: str
    title: str
    summary: str
    #: ISO 8601, in UTC.
    published: str
    author: str = field(default="", compare=False)
    language: str = field(default="", compare=False)
    thumbnail: str = field(default="", compare=False)
    tags: tuple[str, ...] = field(default=(), compare=False)
    #: The date as the feed writes it, which tells entries apart even if it cannot be read.
    written_date: str = field(default="", compare=False)


def parse_feed(body: bytes, base_url: str = "", content_type: str = "") -> list[FeedEntry]:
    """Return the entries of a feed, in its own order. Raise `Broken` if the body is no feed."""
    text = decode(body, content_type).lstrip()
    if text.startswith("{"):
        return _json_entries(parse_json(text), base_url)
    parsed = _parsed(with_own_fields(text))
    language = parsed.feed.get("language") or ""
    return [_xml_entry(entry, base_url, language) for entry in parsed.entries]


def feed_head(body: bytes, base_url: str = "", content_type: str = "") -> FeedEntry:
    """Return a feed's own title, summary and so on. Raise `Broken` if the body is no feed."""
    text = decode(body, content_type).lstrip()
    if text.startswith("{"):
        feed = parse_json(text)
        return _json_entry(
            feed | {"summary": feed.get("description"), "image": feed.get("icon")}, base_url
        )
    head = _parsed(text).feed
    return replace(_xml_entry(head, base_url), summary=_text(head.get("subtitle_detail")))


def _parsed(text: str) -> Any:
    parsed = feedparser.parse(
        # Given a string or bytes, feedparser would fetch a URL or open a path that they spell.
        io.BytesIO(text.encode(errors="replace")),
        response_headers={"content-type": "application/xml; charset=utf-8"},
        # All markup is turned into text below, so there is none to clean.
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not parsed.get("version") and not parsed.entries:
        raise Broken("the body is not an RSS, Atom or JSON feed")
    if parsed.bozo and not parsed.entries and not _closed(text):
        raise Broken("the feed is cut short")
    if parsed.bozo and not _closed(text):
        # The entry in which the feed breaks off lacks some fields, and would pass for a new one.
        del parsed.entries[len(_ENTRY_END.findall(text)) :]
    return parsed


def _closed(text: str) -> bool:
    return any(tag in text[-2000:] for tag in ("</rss>", "</feed>", "RDF>"))


def _xml_entry(entry: Any, base_url: str, language: str = "") -> FeedEntry:
    # Use a plain dict, since feedparser's own answers for a missing key with a related one.
    fields = dict(entry)
    link = fields.get("link", "")
    if fields.get("guidislink") and not link.startswith(("http://", "https://", "/")):
        link = ""  # a GUID that only failed to say isPermaLink="false"
    enclosure = next((e["href"] for e in entry.get("enclosures", ()) if e.get("href")), "")
    summary = fields.get("summary_detail") or next(iter(fields.get("content", ())), None)
    # feedparser's own reading of a date ignores most zones, and fills in what is missing.
    dates = [date for name in ("published", "updated") if (date := fields.get(name))]
    moments = (utc(date, language, needs_day=True) for date in dates)
    images = [image.get("url") for image in fields.get("media_thumbnail", ())]
    images += [fields.get("image", {}).get("href"), fields.get("logo"), fields.get("icon")]
    return FeedEntry(
        guid=fields.get("id", "").strip(),
        url=_link(link or enclosure, base_url),
        title=_text(fields.get("title_detail")),
        summary=_text(summary),
        published=next(filter(None, moments), ""),
        written_date=next(iter(dates), ""),
        language=fields.get("language") or "",
        thumbnail=_link(next(filter(None, images), ""), base_url),
        tags=tuple(tag["term"] for tag in fields.get("tags", ()) if tag.get("term")),
        author=html_to_text(
            fields.get("author_detail", {}).get("name") or fields.get("author", "")
        ),
    )


def _text(detail: Any) -> str:
    if not detail:
        return ""
    return html_to_text(detail.value) if "html" in detail.type else " ".join(detail.value.split())


def _json_entries(feed: dict[str, Any], base_url: str) -> list[FeedEntry]:
    if not isinstance(feed.get("items"), list):
        raise Broken("the body is JSON, but not a JSON Feed: it has no list of items")
    return [_json_entry(item, base_url) for item in feed["items"] if isinstance(item, dict)]


def _json_entry(item: dict[str, Any], base_url: str) -> FeedEntry:
    attachments = item.get("attachments")
    first = attachments[0] if isinstance(attachments, list) and attachments else None
    enclosure = _first(first, "url") if isinstance(first, dict) else ""
    date = _first(item, "date_published", "date_modified")
    return FeedEntry(
        guid=_first(item, "id"),
        url=_link(_first(item, "url", "external_url") or enclosure, base_url),
        title=_first(item, "title"),
        summary=_first(item, "summary", "content_text")
        or html_to_text(_first(item, "content_html")),
        published=utc(date, needs_day=True) or "",
        written_date=date,
        language=_first(item, "language"),
        thumbnail=_link(_first(item, "image", "banner_image"), base_url),
        tags=tuple(names_in(item.get("tags"))),
        author=", ".join(names_in(item.get("authors") or item.get("author"))),
    )


def _first(item: dict[str, Any], *names: str) -> str:
    """Return the first of the named fields that has a value. Real feeds put numbers for text."""
    values = (item.get(name) for name in names)
    return next(
        (str(v).strip() for v in values if isinstance(v, str | int | float) and v != ""), ""
    )


def _link(href: str, base_url: str) -> str:
    url = absolute(href.strip(), base_url) if href.strip() else ""
    return "" if url.lower().startswith(_UNSAFE_SCHEMES) else url
