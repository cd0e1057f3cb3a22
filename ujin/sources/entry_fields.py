"""Leaves each entry of an XML feed with one title, one text and one link: its own.

feedparser takes a field from any depth and namespace, and mostly lets the last one win. So the
title of an image, or the link of an author, would replace the entry's. The rivals are cut from the
text before it is parsed, because many feeds are not well formed enough for a tree.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
    r"""|<(/?)([A-Za-z_][\w:.-]*+)((?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)>""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(?<![\w:.-])([\w:.-]++)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_BLANK = re.compile(r"\s*(?:<!\[CDATA\[\s*\]\]>\s*)?")
#: The usual prefix of each namespace, by a part of its URI. The feed formats themselves have none.
_PREFIXES = {
    "purl.org/rss/1.0/modules/content": "content:",
    "purl.org/dc/elements": "dc:",
    "purl.org/dc/terms": "dcterms:",
    "search.yahoo.com/mrss": "media:",
    "/dtds/podcast": "itunes:",
    "w3.org/1999/xhtml": "xhtml:",
}
_FEED_NAMESPACE = re.compile(
    r"w3\.org/2005/atom|purl\.org/(?:atom|rss/1\.0/?$)|userland\.com/rss|harvard\.edu/tech/rss"
    r"|netscape\.com/rdf"
)

#: The elements that can give a field, the best first.
_TITLES = ("title", "dc:title", "media:title")
_TEXTS = (
    *("description", "summary", "abstract", "dc:description", "itunes:summary"),
    *("content:encoded", "content", "fullitem", "xhtml:body", "body", "media:description"),
)
#: Below an entry's children, these describe something else.
_OTHER_FIELDS = frozenset(
    """item entry link id guid enclosure published issued pubdate updated modified dc:date
    dcterms:issued dcterms:modified author dc:creator itunes:author language image
    source""".split()  # noqa: SIM905
)
_FIELDS = _OTHER_FIELDS | {*_TITLES, *_TEXTS}


@dataclass(slots=True)
class _Element:
    """An element's place in the text. One that is never closed is taken to be empty."""

    tag: str
    attributes: dict[str, str]
    start: int
    inner_start: int
    inner_end: int
    end: int
    #: The tag, with the usual prefix of its namespace.
    name: str = field(default="", init=False)


def with_own_fields(text: str) -> str:
    """Return a feed without the elements that feedparser would mistake for its entries' fields."""
    elements = _elements(text)
    edits: list[tuple[_Element, str]] = []
    index = 0
    while index < len(elements):
        entry, first = elements[index], index + 1
        index = first
        if entry.name in ("item", "entry"):
            while index < len(elements) and elements[index].start < entry.end:
                index += 1
            edits += _edits(elements[first:index], text)
    parts: list[str] = []
    position = 0
    for element, replacement in sorted(edits, key=lambda edit: edit[0].start):
        if element.start >= position:
            parts += text[position : element.start], replacement
            position = element.end
    return "".join([*parts, text[position:]])


def _elements(text: str) -> list[_Element]:
    elements: list[_Element] = []
    unclosed: defaultdict[str, list[_Element]] = defaultdict(list)
    prefixes: dict[str, str] = {}
    for token in _TOKEN.finditer(text):
        if not token[2]:
            continue
        tag, (start, end) = token[2].lower(), token.span()
        if token[1]:
            if unclosed[tag]:
                element = unclosed[tag].pop()
                element.inner_end, element.end = start, end
            continue
        attributes = {k.lower(): a or b for k, a, b in _ATTRIBUTE.findall(token[3])}
        for key, uri in attributes.items():
            if key.startswith("xmlns:"):
                prefixes[key[6:]] = _prefix_of(uri)
        element = _Element(tag, attributes, start, end, end, end)
        prefix, _, name = tag.rpartition(":")
        if prefix:
            element.name = prefixes.get(prefix, f"{prefix}:") + name
        else:
            uri = "" if name in ("item", "entry") else attributes.get("xmlns", "")
            element.name = (_prefix_of(uri) if uri else "") + name
        elements.append(element)
        if not token[3].endswith("/"):
            unclosed[tag].append(element)
    return elements


def _prefix_of(uri: str) -> str:
    uri = uri.lower()
    known = (prefix for part, prefix in _PREFIXES.items() if part in uri)
    return "" if _FEED_NAMESPACE.search(uri) else next(known, "other:")


def _edits(descendants: list[_Element], text: str) -> Iterator[tuple[_Element, str]]:
    """Yield the elements of one entry that have to go, each with the text to put in its place."""
    own: list[_Element] = []
    nested: list[_Element] = []
    child = None
    for element in descendants:
        if child is None or element.start >= child.end:
            own.append(child := element)
        elif child.name not in _TITLES and child.name not in _TEXTS:  # whose markup is their text
            is_media = child.name.startswith("media:") and element.name.startswith("media:")
            (own if is_media else nested).append(element)
    if not any(element.name in _FIELDS for element in own):
        return  # this feed wraps all the fields of an entry in one more element
    foreign = (e for e in own if e.name.startswith("other:") and e.tag in _FIELDS)
    yield from ((e, "") for e in (*nested, *foreign) if e.name in _FIELDS or e.tag in _FIELDS)

    def is_blank(element: _Element) -> bool:
        return _BLANK.fullmatch(text, element.inner_start, element.inner_end) is not None

    for names in (_TITLES, _TEXTS):
        rivals = [element for element in own if element.name in names]
        rivals.sort(key=lambda element: (is_blank(element), names.index(element.name)))
        yield from ((rival, "") for rival in rivals[1:])
    alternates = []
    for link in (element for element in own if element.name == "link"):
        relation = link.attributes.get("rel", "alternate").lower()
        has_href = not {"href", "url", "uri"}.isdisjoint(link.attributes)
        if relation == "alternate" and (has_href or not is_blank(link)):
            alternates.append(link)
        elif not has_href and link.end > link.inner_start:
            address = re.sub(
                r'<!\[CDATA\[|\]\]>|["<>]', "", text[link.inner_start : link.inner_end]
            )
            yield link, f'<enclosure url="{address.strip()}"/>' if relation == "enclosure" else ""
        elif not has_href and text[link.end - 2] == "/":
            yield link, ""
    yield from ((link, "") for link in sorted(alternates, key=_link_rank)[1:])


def _link_rank(link: _Element) -> tuple[bool, bool, bool]:
    """Prefer a page to another format, RSS's link to a borrowed one, and no translation."""
    attributes = link.attributes
    is_page = "html" in attributes.get("type", "html").lower()
    return not is_page, "href" in attributes, "hreflang" in attributes
