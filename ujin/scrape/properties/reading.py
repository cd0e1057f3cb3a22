"""Reads the properties and the entries of a body. It runs in an extraction process."""

import hashlib
import re
from base64 import b64encode
from dataclasses import replace
from typing import Any, NamedTuple

from ujin.errors import Broken
from ujin.extract.decode import decode_file, sniff
from ujin.extract.document import Document
from ujin.extract.jsonld import names_in
from ujin.extract.metadata import declared_feeds, extract_metadata
from ujin.extract.pdf import pdf_lines
from ujin.extract.text import absolute, text_of
from ujin.sources import FeedEntry, parse_feed, parse_opml
from ujin.sources.discovery import recognise
from ujin.sources.feed import feed_head
from ujin.sources.opml import opml_head
from ujin.utils.values import encodable_text, to_json

#: The properties that every page and entry has, with the points that each adds to `page_rating`.
_RATING_POINTS = {"title": 30, "description": 20, "author": 10, "album": 0, "thumbnail": 15}
_RATING_POINTS |= {"language": 10, "date_published": 10, "tags": 5}
_METAS = ("title", "description", "keywords")
_OPEN_GRAPH = ("og:title", "og:description", "og:image", "og:site_name")
_PROLOG = re.compile(r"\A(?:\s+|<!--.*?-->|<\?[^>]*>|<!doctype (?!html)[^>]*>)*+", re.I | re.S)


class BodyProperties(NamedTuple):
    """What was read from a body."""

    properties: dict[str, Any]
    text: str = ""
    entries: tuple[dict[str, Any], ...] = ()
    body_hash: str | None = None
    #: The type that the body turned out to have, or None if it is not text.
    media_type: str | None = None
    error: str | None = None


def md5(text: str) -> str:
    digest = hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).digest()
    return b64encode(digest).decode()


def rated(**facts: Any) -> dict[str, Any]:
    known = {name: facts.get(name) or None for name in _RATING_POINTS}
    return known | {
        "page_rating": sum(points for name, points in _RATING_POINTS.items() if known[name])
    }


def read_body(body: bytes, content_type: str, url: str) -> BodyProperties:
    """Read an HTML page, a feed, an OPML file, a PDF or plain text."""
    form = sniff(body, content_type)
    if form == "binary":
        return BodyProperties(rated())
    if form == "pdf":
        text = encodable_text("\n".join(pdf_lines(body)))
        return BodyProperties(rated(), text, (), md5(text), "application/pdf")
    text = encodable_text(decode_file(body, content_type))
    start = _PROLOG.sub("", text, 1)[:4096]
    try:
        if re.match(r"<opml[\s>]", start, re.IGNORECASE):
            listed = (replace(o, url=absolute(o.url, url)) for o in parse_opml(body, content_type))
            outlines = [o for o in listed if o.url.lower().startswith(("http://", "https://"))]
            entries = [FeedEntry("", o.url, o.title, "", "", tags=o.folders) for o in outlines]
            feeds = [outline.url for outline in outlines if outline.is_feed]
            return _of_feed(opml_head(body, content_type), entries, feeds, url, text, "text/x-opml")
        if recognise(start.encode()) == "rss":
            media = "application/feed+json" if text.lstrip().startswith("{") else "application/xml"
            head, entries = feed_head(body, url, content_type), parse_feed(body, url, content_type)
            return _of_feed(head, entries, [url], url, text, media)
    except Broken as error:
        return BodyProperties(rated(), text, (), md5(text), "application/xml", str(error))
    if form == "html" or (form == "text" and text.lstrip().startswith("<")):
        page = Document(text, url)
        return BodyProperties(_of_html(page), text, (), md5(text_of(page.root)), "text/html")
    media = {"json": "application/json", "xml": "application/xml"}.get(form, "text/plain")
    return BodyProperties(rated(), text, (), md5(text), media)


def _of_feed(
    head: FeedEntry, entries: list[FeedEntry], feeds: list[str], url: str, text: str, media: str
) -> BodyProperties:
    rest = {"source": url, "bookmarked": False}
    shown = tuple({"link": e.url or None} | _of_entry(e, head.language) | rest for e in entries)
    # The hash leaves out the feed's own head, which may hold the time of the request.
    names = to_json([[entry.url, entry.title, entry.summary, entry.published] for entry in entries])
    return BodyProperties(_of_entry(head, "") | {"feeds": feeds}, text, shown, md5(names), media)


def _of_entry(entry: FeedEntry, language: str) -> dict[str, Any]:
    return rated(
        title=entry.title,
        description=entry.summary,
        author=entry.author,
        thumbnail=entry.thumbnail,
        language=entry.language or language,
        date_published=entry.published,
        tags=list(entry.tags),
    )


def _of_html(page: Document) -> dict[str, Any]:
    facts = extract_metadata(page)
    declared = [url for item in page.jsonld for url in names_in(item.get("thumbnailUrl"), "url")]
    declared += page.root.xpath(
        "//*[@itemprop='thumbnailUrl']/@*[name()='href' or name()='content']"
    )
    schema_thumbnail = page.resolve(next(iter(declared), None))
    image = page.resolve(page.meta("og:image"))
    tags = (page.meta("keywords") or "").split(",")
    tags += page.root.xpath("//meta[@property='article:tag']/@content")
    return {
        **rated(
            title=facts.get("title"),
            description=facts.get("description"),
            author=facts.get("author"),
            album=page.meta("music:album"),
            thumbnail=image or page.resolve(page.meta("twitter:image")) or schema_thumbnail,
            language=facts.get("language"),
            date_published=facts.get("published"),
            tags=list(dict.fromkeys(filter(None, map(str.strip, tags)))),
        ),
        "link_canonical": facts.get("canonical"),
        "feeds": [feed["href"] for feed in declared_feeds(page, head_only=False)],
        "favicon": facts.get("favicon"),
        **{f"meta {name}": page.meta(name) for name in _METAS},
        **{name: page.meta(name) for name in _OPEN_GRAPH},
        "og:image": image,
        "schema:thumbnailUrl": schema_thumbnail,
    }
