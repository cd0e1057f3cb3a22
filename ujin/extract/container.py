"""Judges whether the element that a page marks as its content really holds it.

Pages close `<main>` after their title, put it around a menu, and use `<article>` for one teaser.
To hide the content is worse than to include some furniture, so a doubtful mark is not followed.
"""

import re
from collections.abc import Iterable, Iterator, Set
from itertools import accumulate, islice

from lxml import etree

from ujin.extract.embedded import WRAPPER
from ujin.extract.text import is_hidden, is_shown, visible_lines
from ujin.extract.tree import Element

_ROLE_MAIN = etree.XPath("/descendant::*/@role[.='main']/parent::*")
_FURNITURE_TAGS = ("nav", "aside", "footer", "dialog", "select")
_FURNITURE_ROLES = frozenset(
    ["navigation", "contentinfo", "complementary", "banner", "dialog", "alertdialog"]
)
_FURNITURE_NAME = re.compile(
    r"(?:^|\s)(?:site-|page-)?(?:header|footer|sidebar|menu|nav|navbar|comments)(?:\s|$)"
    r"|(?:cookie|consent)[-_]?(?:banner|bar|popup|sdk|dialog)",
    re.IGNORECASE,
)

#: A container with a title and this many characters is the content, however much lies outside it.
_SUBSTANTIAL = 1000
#: A line of this many characters outside links is prose, and not a label or a menu's entry.
_PROSE_LINE = 40
#: Less prose than this is a slogan or a copyright notice.
_LITTLE_PROSE = 150


def lone_containers(root: Element) -> Iterator[Element]:
    """Yield the page's `<main>`, its `role=main` and its `<article>`, if it shows only one."""
    for marked in _marked_as_content(root.getroottree().getroot()):
        # A frame's or a component's `<main>` is only that part's own.
        own = (element for element in marked if not _is_within(element, WRAPPER))
        # An empty element is a script's mount point, and watching it would never show a change.
        regions = list(islice(filter(_shows_text, own), 2))
        if len(regions) == 1:
            yield regions[0]


def _marked_as_content(root: Element) -> Iterator[Iterable[Element]]:
    yield root.iter("main")
    yield _ROLE_MAIN(root)
    yield (article for article in root.iter("article") if not _is_within(article, "article"))


def _is_within(element: Element, tag: str) -> bool:
    return next(element.iterancestors(tag), None) is not None


def holds_content(container: Element, root: Element) -> bool:
    is_article = container.tag == "article" and container.get("role") != "main"
    if is_article and any(map(_is_landmark, container.iterancestors())):
        return False
    has_title = container.find(".//h1") is not None
    if has_title and paragraphs_reach(container, _SUBSTANTIAL):
        return True
    size = _size(visible_lines(container))
    if has_title and size >= _SUBSTANTIAL:
        return True
    left_out = _furniture_around(container) | {container}
    if is_article:
        is_titled_elsewhere = any(
            is_shown(h1) and left_out.isdisjoint(h1.iterancestors()) for h1 in root.iter("h1")
        )
        if is_titled_elsewhere and size < _SUBSTANTIAL / 2:
            return False
        if is_titled_elsewhere or not container.xpath(".//h1[not(a or ancestor::a)]"):
            return size >= _size(visible_lines(root, without=left_out))
    outside = visible_lines(root, without=left_out | {"a"})
    prose = _size([line for line in outside if len(line) >= _PROSE_LINE])
    return prose <= max(_LITTLE_PROSE, size * (5 if has_title else 2))


def paragraphs_reach(container: Element, size: float, without: Set[Element] = frozenset()) -> bool:
    """Return whether its first paragraphs have this much text, which saves reading a long page."""
    paragraphs = (p for p in islice(container.iter("p"), 100) if not _is_within(p, "p"))
    shown = (p for p in paragraphs if is_shown(p) and without.isdisjoint([p, *p.iterancestors()]))
    sizes = (_size(visible_lines(p, without=without)) for p in shown)
    return any(total >= size for total in accumulate(sizes))


def _shows_text(element: Element) -> bool:
    if is_hidden(element):
        return False
    # The first paragraph nearly always answers, which saves reading all of a long page twice.
    first = element.find(".//p")
    return bool(
        (first is not None and is_shown(first) and visible_lines(first)) or visible_lines(element)
    )


def _furniture_around(container: Element) -> set[Element | str]:
    """Return the parts outside a container that are plainly no content."""
    found: set[Element | str] = set()
    path = {container, *container.iterancestors()}
    waiting = [e for up in container.iterancestors() for e in up.iterchildren("*") if e not in path]
    while waiting:
        element = waiting.pop()
        names = f"{element.get('id', '')} {element.get('class', '')}"
        if element.tag == "header" or _is_landmark(element) or _FURNITURE_NAME.search(names):
            found.add(element)
        else:
            waiting += element.iterchildren("*")
    return found


def _is_landmark(element: Element) -> bool:
    return element.tag in _FURNITURE_TAGS or element.get("role") in _FURNITURE_ROLES


def _size(lines: list[str]) -> int:
    return sum(map(len, lines))
