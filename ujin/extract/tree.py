"""Parses markup, and finds regions in it by CSS or XPath."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from cssselect import SelectorError
from lxml import etree, html
from parsel.csstranslator import GenericTranslator, HTMLTranslator

from ujin.extract.embedded import FRAME_DOCUMENT, WRAPPER, inline_frames, inline_shadow_roots
from ujin.extract.nodes import Element as Element
from ujin.extract.nodes import detach
from ujin.extract.nodes import printable as printable
from ujin.extract.streaming import may_be_streamed, place_late_parts

#: Marks a selector as XPath, whatever it starts with.
XPATH = "xpath:"

_MAX_FRAME_DEPTH = 5
_HEAD = frozenset(["base", "link", "meta", "noscript", "script", "style", "template", "title"])
_BREAKING = ("div", "p", "li", "tr", "section", "article", "blockquote")
_NAME = re.compile(r"[a-z][\w-]*", re.ASCII)
_CLASSES = etree.ElementDefaultClassLookup(element=html.HtmlElement, comment=html.HtmlComment)
_TEXT_BEFORE = etree.XPath("string(preceding-sibling::node()[1])")
_NAMESPACES = {"re": "http://exslt.org/regular-expressions"}


def _html_parser() -> etree.HTMLParser:
    parser = etree.HTMLParser(encoding="utf-8")
    # The extraction libraries need HtmlElement. lxml.html's own class lookup is much slower.
    parser.set_element_class_lookup(_CLASSES)
    return parser


class _ShallowBuilder:
    """Builds a tree of bounded depth by dropping deeply repeated tags, but none of their text."""

    _DEEP, _DEEPEST = 100, 150

    def __init__(self) -> None:
        self._builder = etree.TreeBuilder(parser=_html_parser())
        self._builder.start("html", {})
        self._open: list[str] = []
        self._kept: list[bool] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        depth = len(self._open)
        keep = tag != "html" and depth < self._DEEPEST and tag not in self._open[self._DEEP :]
        if keep := keep and _NAME.fullmatch(tag) is not None:
            safe = {k: printable(v) for k, v in attributes.items() if _NAME.fullmatch(k)}
            self._builder.start(tag, safe)
            self._open.append(tag)
        elif tag in _BREAKING:
            self._builder.start("br", {})
            self._builder.end("br")
        self._kept.append(keep)

    def end(self, tag: str) -> None:
        if self._kept.pop():
            self._builder.end(self._open.pop())

    def data(self, text: str) -> None:
        self._builder.data(printable(text))

    def close(self) -> Element:
        for tag in (*reversed(self._open), "html"):
            self._builder.end(tag)
        return self._builder.close()


def parse_html(text: str) -> Element:
    """Return the tree that a browser would show, with late and embedded parts in their places."""
    root = _assembled(text, _MAX_FRAME_DEPTH)
    _mark_raised_digits(root)
    return root


def _assembled(text: str, frame_depth: int) -> Element:
    markup = _bytes(text) or b"<html/>"
    root = _parsed(markup)
    # One walk shows that most pages need nothing more.
    found = list(root.iter("template", "iframe", "frame"))
    templates = [element for element in found if element.tag == "template"]
    if may_be_streamed(templates, markup):
        place_late_parts(root)
    if templates:
        inline_shadow_roots(root)
    if frame_depth and any(FRAME_DOCUMENT in element.attrib for element in found):
        inline_frames(root, lambda document: _assembled(document, frame_depth - 1))
    return root


def _parsed(markup: bytes) -> Element:
    parser = _html_parser()
    root = etree.fromstring(markup, parser)
    # Past 256 levels, or 10 MB in one text, libxml2 gives up and drops the rest of the page.
    if parser.error_log.filter_from_fatals():
        target: Any = _ShallowBuilder()
        root = etree.fromstring(
            markup, etree.HTMLParser(encoding="utf-8", huge_tree=True, target=target)
        )
    if root is None:
        return etree.Element("html")
    _end_head(root)
    # What follows a stray </html> becomes a second root. A browser shows it as part of the body.
    body = root.find("body")
    for rest in list(root.itersiblings("html")):
        rest.tag = "div"
        etree.strip_tags(rest, "body")
        (root if body is None else body).append(rest)
    return root


def _mark_raised_digits(root: Element) -> None:
    """Put a ^ before raised digits, or `19<sup>99</sup>` or a footnote would read as one number."""
    for raised in root.iter("sup"):
        if (raised.text or "")[:1].isdecimal() and _TEXT_BEFORE(raised)[-1:].isdecimal():
            raised.text = printable(f"^{raised.text}")


def _end_head(root: Element) -> None:
    """Move to the body the tags, such as `<main>`, that the parser does not know to end a head."""
    if (head := root.find("head")) is None:
        return
    strays = [child for child in head.iterchildren("*") if child.tag not in _HEAD]
    if strays:
        body = root.find("body")
        body = etree.SubElement(root, "body") if body is None else body
        if body.text:
            strays[-1].tail, body.text = printable((strays[-1].tail or "") + body.text), None
        body[:0] = strays


def parse_xml(text: str) -> Element:
    """Parse XML without its namespaces, which nobody wants to spell out in a selector."""
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False)
    root = etree.fromstring(_bytes(text) or b"<xml/>", parser)
    if root is None:
        return etree.Element("xml")
    for element in root.iter(etree.Element):
        with suppress(ValueError):  # a recovered tag, such as `<http:`, may have no local name
            element.tag = str(element.tag).rpartition("}")[2].rpartition(":")[2]
    return root


def _bytes(text: str) -> bytes:
    markup = text.strip().encode(errors="replace")
    # A NUL is found ten times as fast in bytes as in text that is not Latin-1.
    return _bytes(text.replace("\0", "")) if b"\0" in markup else markup


def select(root: Element, selector: str, *, xml: bool = False) -> list[Any]:
    """Return the elements, or the strings, that a CSS or XPath selector matches."""
    result = root.xpath(_as_xpath(selector, xml), namespaces=_NAMESPACES)
    return result if isinstance(result, list) else [str(result)]


@lru_cache(maxsize=1024)
def checked_selector(selector: str) -> str:
    """Return `selector`, or raise ValueError if it could never be run."""
    try:
        select(etree.Element("html"), selector)
    except (SelectorError, etree.XPathError) as error:
        raise ValueError(f"{selector!r} is not a valid selector: {error}") from None
    return selector


@lru_cache(maxsize=1024)
def _as_xpath(selector: str, xml: bool) -> str:
    if selector.lstrip("( ").startswith(("/", XPATH)):
        return selector.removeprefix(XPATH)
    path = (GenericTranslator() if xml else HTMLTranslator()).css_to_xpath(selector)
    # To `:nth-child` and `+`, a shadow root or a frame's document is no sibling.
    own = f"[not(self::{WRAPPER})]"
    return f"({path.replace('-sibling::*', f'-sibling::*{own}')}){own}"


def owner(match: Any) -> Element | None:
    """Return the matched element, or the element that a matched text or attribute belongs to."""
    element = match.getparent() if hasattr(match, "is_tail") else match
    if element is None or isinstance(element, str):
        return None
    parent: Element | None = element.getparent() if getattr(match, "is_tail", False) else element
    return parent


def remove(match: Any) -> None:
    """Take what `select` matched out of its tree, and leave the text that follows it."""
    parent = match.getparent() if hasattr(match, "getparent") else None
    if parent is None:
        return
    if not isinstance(match, str):
        detach(match)
    elif name := getattr(match, "attrname", None):
        parent.attrib.pop(name, None)
    elif getattr(match, "is_tail", False):
        parent.tail = None
    else:
        parent.text = None
