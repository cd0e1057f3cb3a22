"""OPML, the list of subscriptions that feed readers exchange."""

from collections.abc import Iterable
from dataclasses import dataclass

from lxml import etree

from ujin.errors import Broken
from ujin.extract.dates import utc
from ujin.extract.decode import decode_file
from ujin.extract.tree import Element, parse_xml, printable
from ujin.sources.feed import FeedEntry
from ujin.sources.sitemap import with_escaped_ampersands


@dataclass(frozen=True, slots=True)
class Outline:
    """One subscription of an OPML file."""

    url: str
    title: str
    #: Whether `url` is that of a feed, and not of a page.
    is_feed: bool = True
    #: The titles of the outlines that it is nested in, the outermost first; then its categories.
    folders: tuple[str, ...] = ()


def parse_opml(body: bytes, content_type: str = "") -> list[Outline]:
    """Return each outline that has a URL, at any depth. Raise `Broken` if the body is no OPML."""
    root = parse_xml(with_escaped_ampersands(decode_file(body, content_type)))
    if str(root.tag).lower() != "opml":
        raise Broken("it is not OPML")
    # Readers differ on the case of the names.
    outlines = {e: {k.lower(): v.strip() for k, v in e.items()} for e in root.iter("outline")}
    titles = {
        e: " ".join((o.get("title") or o.get("text", "")).split()) for e, o in outlines.items()
    }
    subscriptions = []
    for element, outline in outlines.items():
        if url := outline.get("xmlurl") or outline.get("url") or outline.get("htmlurl"):
            folders = [titles[parent] for parent in element.iterancestors("outline")][::-1]
            folders += (name.strip(" /") for name in outline.get("category", "").split(","))
            is_feed = bool(outline.get("xmlurl")) or outline.get("type", "").lower() == "rss"
            url = url.removeprefix("feed:") if url.startswith("feed:http") else url
            url = f"http{url.removeprefix('feed')}" if url.startswith("feed://") else url
            subscriptions.append(
                Outline(url, titles[element], is_feed, tuple(filter(None, folders)))
            )
    return subscriptions


def opml_head(body: bytes, content_type: str = "") -> FeedEntry:
    """Return the title, owner and date of an OPML file, in the fields of a feed's entry."""
    root = parse_xml(with_escaped_ampersands(decode_file(body, content_type)))
    names = "title", "ownerName", "dateModified", "dateCreated"
    title, owner, modified, created = (
        " ".join(root.findtext(f"head/{n}", "").split()) for n in names
    )
    return FeedEntry("", "", title, "", utc(modified or created) or "", author=owner)


def write_opml(outlines: Iterable[Outline]) -> bytes:
    """File each outline in its first folder. Others go in `category`, which few readers know."""
    root = etree.Element("opml", version="2.0")
    etree.SubElement(etree.SubElement(root, "head"), "title").text = "ujin"
    body = etree.SubElement(root, "body")
    parents: dict[tuple[str, ...], Element] = {(): body}
    for one in outlines:
        folders, title = tuple(map(printable, one.folders)), printable(one.title)
        if folders[:1] not in parents:
            parents[folders[:1]] = etree.SubElement(body, "outline", text=folders[0])
        address = (
            {"type": "rss", "xmlUrl": one.url} if one.is_feed else {"type": "link", "url": one.url}
        )
        category = {"category": ",".join(folders[1:])} if folders[1:] else {}
        etree.SubElement(
            parents[folders[:1]], "outline", {"text": title, "title": title} | address | category
        )
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)
