"""Gives the text of a page as a reader sees it, with one line for each block."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from unicodedata import normalize
from urllib.parse import urljoin

from lxml import etree

from ujin.extract.tree import Element, parse_html

UNSEEN = frozenset(
    ["head", "title", "script", "style", "noscript", "template", "iframe", "datalist"]
)
_BLOCKS = frozenset(
    """address article aside blockquote body br caption center dd details dialog div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main
    menu nav ol option p pre section summary table tbody textarea tfoot thead tr ul""".split()  # noqa: SIM905
)
_FURNITURE = (
    # To test only the elements that have a role is several times quicker than to test them all.
    ".//nav | .//footer | .//aside | descendant::*/@role[.='navigation' or .='contentinfo'"
    " or .='complementary' or .='banner']/.."
)
_HIDING_STYLE = re.compile(r"(?:^|;)\s*(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
# Cloudflare encodes each address anew for every request.
_MASKED_EMAIL = re.compile(r"(?<=/cdn-cgi/l/email-protection)#.*")
_SPARSE_ROWS = etree.XPath(
    "self::*[tr/th | */tr/th | thead]/tr[td[not(normalize-space())]]"
    " | self::*[tr/th | */tr/th | thead]/*/tr[td[not(normalize-space())]]"
)
_BREAK = "\0"  # No parsed text contains a NUL.
#: What sets an element's text apart from the text around it.
_GAPS = dict.fromkeys(_BLOCKS, _BREAK) | dict.fromkeys(["td", "th", "button"], " ")
_PREFORMATTED_BREAK = re.compile("(\n)")
#: The attributes that `hides` reads. To look for these first is quicker than to call it.
HIDING_ATTRIBUTES = frozenset(["hidden", "style"])
_NO_CHILDREN: Iterator[Element] = iter(())


def visible_lines(
    root: Element, *, links_from: str | None = None, without: Container[object] = ()
) -> list[str]:
    """Return the visible lines within `root`, leaving out the tags or elements in `without`.

    If `links_from` is a base URL, each link's text is followed by its absolute target.
    """
    return tidy("".join(_text_parts(root, links_from, without)).split(_BREAK))


def owned_lines(root: Element) -> Iterator[tuple[str, list[tuple[str, Element]]]]:
    """Yield each visible line, with its pieces of text and the element that holds each piece."""
    owners: dict[int, Element] = {}
    parts = [*_text_parts(root, None, (), owners), _BREAK]
    start, end, pieces = 0, -1, list[tuple[str, Element]]()
    for position, element in owners.items():
        if position > end:
            if pieces:
                yield _folded("".join(parts[start:end]).strip()), pieces
            start, end, pieces = position, parts.index(_BREAK, position), []
        pieces.append((parts[position].strip(), element))
    if pieces:
        yield _folded("".join(parts[start:end]).strip()), pieces


def _text_parts(
    root: Element,
    links_from: str | None,
    without: Container[object],
    owners: dict[int, Element] | None = None,
) -> list[str]:
    """Return the visible texts and the breaks between them.

    `owners` gets the element of each text that is not blank, by the text's position. This loop is
    a third of a poll's work, so it asks lxml for each thing once and skips what it can.
    """
    parts: list[str] = []
    add, preformatted = parts.append, 0
    # An open element waits here with its remaining children, its tag and what sets it apart.
    stack: list[tuple[Element, Iterator[Element], object, str | None]] = []
    parent, children = root, iter([root])
    while True:
        if (element := next(children, None)) is None:
            if not stack:
                return parts
            element, (parent, children, tag, gap) = parent, stack.pop()
            if links_from is not None and tag in ("a", "area"):
                add(_target(element, links_from))
            if gap:
                add(gap)
                preformatted -= tag == "pre"
            text = element.tail if stack else None
        elif type(tag := element.tag) is not str:  # a comment, or a processing instruction
            text = element.tail if stack else None
        elif stack and (
            tag in UNSEEN
            or (not HIDING_ATTRIBUTES.isdisjoint(element.keys()) and hides(element))
            or (without and (tag in without or element in without))
        ):
            if without and tag in _BLOCKS:
                add(_BREAK)
            text = element.tail
        else:
            if gap := _GAPS.get(tag):
                add(gap)
                preformatted += tag == "pre"
            stack.append((parent, children, tag, gap))
            parent, children = element, iter(element) if len(element) else _NO_CHILDREN
            text = element.text
        if not text:
            continue
        if preformatted:
            for line in _PREFORMATTED_BREAK.split(text):
                if owners is not None and line.strip():
                    owners[len(parts)] = parent
                add(_BREAK if line == "\n" else line)
        elif text.isspace():
            add(" ")
        else:
            if owners is not None:
                owners[len(parts)] = parent
            add(text)


def link_texts(root: Element) -> list[str]:
    """Return the text of each visible link to another page."""
    links = root.xpath(".//a[@href and not(starts-with(@href, '#'))]")
    return [line for link in links if is_shown(link) for line in visible_lines(link)]


def text_of(element: Element, without: Container[object] = ()) -> str:
    if len(element) or element.tag == "pre":
        return "\n".join(visible_lines(element, without=without))
    return folded_text(element)


def folded_text(element: Element) -> str:
    """Return the text of an element that has no children, with its white space folded."""
    return normalize("NFC", " ".join((element.text or "").split()))


def content_lines(region: Element) -> list[str]:
    return visible_lines(region, without=set(furniture(region)))


def xml_lines(root: Element) -> list[str]:
    """Return a line for each text in XML, and for the attributes, where many formats keep data."""
    lines = []
    for element in root.iter(etree.Element):
        attributes = sorted(f"{name}={value}" for name, value in element.items())
        texts = [element.text, *(child.tail for child in element)]
        lines += [" ".join(attributes), *filter(None, texts)]
    return tidy(lines)


def tidy(lines: list[str]) -> list[str]:
    """Fold white space, spell accents one way, and drop blank lines."""
    return [_folded(line) for line in filter(None, map(str.strip, lines))]


def _folded(line: str) -> str:
    """Tidy a line that has been stripped. The space is the only printable white space."""
    is_folded = line.isprintable() and "  " not in line
    return normalize("NFC", line if is_folded else " ".join(line.split()))


def tidy_cells(line: str) -> str:
    """Tidy each cell of a line, and keep the tabs that say which column it is in."""
    cells = (normalize("NFC", " ".join(cell.split())) for cell in line.split("\t"))
    return "\t".join(cells).rstrip("\t")


def plain_lines(source: str, content_type: str = "") -> list[str]:
    """Return the tidied lines of plain text, keeping the tabs of tab-separated values."""
    lines = source.splitlines()
    # Such a table is often served as plain text, and may have a title above its first row.
    if "tab-separated" in content_type or any("\t" in line.strip() for line in lines[:20]):
        return list(filter(None, map(tidy_cells, lines)))
    return tidy(lines)


def sparse_rows(root: Element) -> list[str]:
    """Return each row that has an empty cell, in a table with headings, as "a | | c"."""
    rows = (row for table in root.iter("table") for row in _SPARSE_ROWS(table) if is_shown(row))
    cells = (
        [" ".join(visible_lines(cell)) for cell in row.iterchildren("td", "th")] for row in rows
    )
    return [" | ".join(texts).rstrip(" |") for texts in cells if any(texts)]


def html_to_text(markup: str) -> str:
    if "<" not in markup and "&" not in markup:
        return "\n".join(tidy([markup]))
    return "\n".join(visible_lines(parse_html(f"<body>{markup}")))


def is_hidden(element: Element) -> bool:
    return hides(element) or any(map(hides, element.iterancestors()))


def is_shown(element: Element) -> bool:
    return not any(e.tag in UNSEEN or hides(e) for e in (element, *element.iterancestors()))


def hides(element: Element) -> bool:
    # A page that hides all of itself does so only until its scripts have run.
    if element.tag in ("html", "body"):
        return False
    # Text that is `until-found` is only folded away, as in an accordion.
    if element.get("hidden", "until-found") != "until-found":
        return True
    style = element.get("style")
    return style is not None and _HIDING_STYLE.search(style) is not None


def _target(link: Element, base_url: str) -> str:
    href = link.get("href", "").strip()
    return f" <{_MASKED_EMAIL.sub('', absolute(href, base_url))}>" if href else ""


def absolute(href: str, base_url: str) -> str:
    with suppress(ValueError):
        return urljoin(base_url, href)
    return href


def base_url(root: Element, url: str) -> str:
    base = root.find(".//base[@href]")
    resolved = url if base is None else absolute(base.get("href", "").strip(), url)
    return resolved if resolved.lower().startswith(("http://", "https://")) else url


def main_content(root: Element) -> Element:
    """Return the page's only `<main>` or `<article>` if it holds the content, or else `root`."""
    from ujin.extract.container import holds_content, lone_containers  # which imports this module

    return next((found for found in lone_containers(root) if holds_content(found, root)), root)


def furniture(root: Element) -> list[Element]:
    """Return the page furniture in `root`: navigation, the site's header, footers and sidebars."""
    return list(root.xpath(f"{_FURNITURE} | .//header[not(ancestor::main | ancestor::article)]"))
