"""OPML, the list of subscriptions that feed readers exchange."""

from dataclasses import dataclass

from ujin.errors import Broken
from ujin.extract.decode import decode
from ujin.extract.tree import parse_xml
from ujin.sources.sitemap import with_escaped_ampersands


@dataclass(frozen=True, slots=True)
class Outline:
    url: str
    title: str
    #: Whether `url` is that of a feed, and not of a page.
    is_feed: bool = True
    #: The titles of the outlines that it is nested in, the outermost first.
    folders: tuple[str, ...] = ()


def parse_opml(body: bytes, content_type: str = "") -> list[Outline]:
    """Each outline that has an address, at any depth. Raises `Broken` for what is no OPML."""
    root = parse_xml(with_escaped_ampersands(decode(body, content_type)))
    if str(root.tag).lower() != "opml":
        raise Broken("it is not OPML")
    # Readers differ on the case of the names.
    outlines = {e: {k.lower(): v.strip() for k, v in e.items()} for e in root.iter("outline")}
    titles = {
        e: " ".join((o.get("title") or o.get("text", "")).split()) for e, o in outlines.items()
    }
    found = []
    for element, outline in outlines.items():
        if url := outline.get("xmlurl") or outline.get("url") or outline.get("htmlurl"):
            folders = [titles[parent] for parent in element.iterancestors("outline")][::-1]
            is_feed = bool(outline.get("xmlurl")) or outline.get("type", "").lower() == "rss"
            url = url.removeprefix("feed:") if url.startswith("feed:http") else url
            url = f"http{url.removeprefix('feed')}" if url.startswith("feed://") else url
            found.append(Outline(url, titles[element], is_feed, tuple(filter(None, folders))))
    return found
