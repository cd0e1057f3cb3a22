"""Parses markup, and finds regions in it by CSS or XPath."""

from functools import lru_cache
from typing import Any

from cssselect import SelectorError
from lxml import etree
from parsel.csstranslator import GenericTranslator, HTMLTranslator

Element = etree._Element

_NAMESPACES = {"re": "http://exslt.org/regular-expressions"}


def parse_html(text: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(_bytes(text) or b"<html/>", parser)
    if root is None:
        return etree.Element("html")
    # What follows a stray </html> becomes a second root. A browser shows it as part of the body.
    body = root.find("body")
    for rest in list(root.itersiblings("html")):
        rest.tag = "div"
        etree.strip_tags(rest, "body")
        (root if body is None else body).append(rest)
    return root


def parse_xml(text: str) -> Element:
    """Parse XML without its namespaces, which nobody wants to spell out in a selector."""
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False)
    root = etree.fromstring(_bytes(text) or b"<xml/>", parser)
    if root is None:
        return etree.Element("xml")
    for element in root.iter(etree.Element):
        element.tag = str(element.tag).rpartition("}")[2].rpartition(":")[2]
    return root


def _bytes(text: str) -> bytes:
    return text.replace("\0", "").strip().encode(errors="replace")


def select(root: Element, selector: str, *, xml: bool = False) -> list[Any]:
    """The elements, or the strings, that a selector matches."""
    found = root.xpath(_as_xpath(selector, xml), namespaces=_NAMESPACES)
    return found if isinstance(found, list) else [str(found)]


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
    if selector.lstrip("( ").startswith("/"):
        return selector
    return (GenericTranslator() if xml else HTMLTranslator()).css_to_xpath(selector)


def owner(match: Any) -> Element | None:
    """The element that a match is, or whose text or attribute it is."""
    element = match.getparent() if hasattr(match, "is_tail") else match
    if element is None or isinstance(element, str):
        return None
    found: Element | None = element.getparent() if getattr(match, "is_tail", False) else element
    return found


def remove(match: Any) -> None:
    """Take what `select` matched out of its tree, and leave the text that follows it."""
    parent = match.getparent() if hasattr(match, "getparent") else None
    if parent is None:
        return
    if not isinstance(match, str):
        if (previous := match.getprevious()) is not None:
            previous.tail = (previous.tail or "") + (match.tail or "")
        else:
            parent.text = (parent.text or "") + (match.tail or "")
        parent.remove(match)
    elif name := getattr(match, "attrname", None):
        parent.attrib.pop(name, None)
    elif getattr(match, "is_tail", False):
        parent.tail = None
    else:
        parent.text = None
