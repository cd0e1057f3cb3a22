"""The `markdown` mode, which converts a page's visible main content to Markdown."""

import re
from copy import deepcopy

from lxml import etree

from ujin.extract.code import simplify_code
from ujin.extract.document import Document, Source
from ujin.extract.embedded import WRAPPER
from ujin.extract.images import real_address
from ujin.extract.lists import nest_lists
from ujin.extract.nodes import UNSETTABLE
from ujin.extract.noise import is_permalink
from ujin.extract.text import HIDING_ATTRIBUTES, UNSEEN, hides
from ujin.extract.tree import Element, printable, remove

_LEFT_OUT_TAGS = UNSEEN | {"svg"}
_HIDING_CLASSES = frozenset(["hide", "w-condition-invisible"])
_CODE_TAGS = ("pre", "code", "kbd", "samp", "tt")
# Only what Markdown could take for markup is escaped, so `2 * 3`, `a_b` and `[1]` stay as they are.
# The converter itself escapes what is markup only at the start of a line.
_MARKUP = re.compile(
    r"`|(?<! )[*]|[*](?! )|~(?=~|$)|(?<![^~])~|(?<![^\W_])_|_(?![^\W_])|<(?![\s\d=])|<(?=\S{1,64}@)"
    r"|&(?=#?\w*(?:;|$))|\\(?![^\W_])|\[(?=[^\[\]]*(?:$|\[|\](?:[(\[:]|$)))|\](?=[(:])|!$"
)
# The converter's own escapes are all or nothing, and it would escape ours again. So it is given
# a Unicode noncharacter in place of each such character.
_STAND_INS = {sign: chr(0xFDD0 + number) for number, sign in enumerate("`*~_<&\\[]!")}
#: Any character that `_protected` may replace. Most texts have none, and are left as they are.
_SPECIAL = re.compile(rf"[{re.escape(''.join(_STAND_INS))}{UNSETTABLE}]")


def extract_markdown(html: Source, base_url: str = "") -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    page = Document.of(html, base_url)
    container = deepcopy(page.container)
    for element in [e for e in container.iterdescendants("*") if _is_left_out(e)]:
        remove(element)
    etree.strip_tags(container, WRAPPER, etree.Comment, etree.ProcessingInstruction)
    simplify_code(container)
    nest_lists(container)
    for link in container.iter("a"):
        href = link.attrib.pop("href", "").strip()
        if url := href if href.startswith(("mailto:", "tel:")) else page.resolve(href):
            link.set("href", printable(url))
    for image in list(container.iter("img")):
        if url := real_address(image, page):
            alt = printable(image.get("alt", ""))
            image.attrib.clear()
            image.attrib.update({"src": printable(url), "alt": alt})
        else:
            remove(image)
    etree.strip_tags(container, "span")  # so that text is escaped as a whole
    _protect_text(container)
    options = ConversionOptions(
        extract_metadata=False,
        compact_tables=True,
        bullets="-",
        # Preprocessing would drop every form, and some sites have the whole page in one.
        preprocessing=PreprocessingOptions(enabled=False),
    )
    markup = etree.tostring(container, encoding="unicode", method="html", with_tail=False)
    markdown = (convert(markup, options).content or "").strip()
    # An exclamation mark is markup only before a link, of which it would make an image.
    markdown = re.sub(f"{_STAND_INS['!']}(?!\\[)", "!", markdown)
    for sign, stand_in in _STAND_INS.items():
        markdown = markdown.replace(stand_in, f"\\{sign}")
    return markdown


def rendered_markdown(body: bytes, base_url: str) -> str:
    """Convert a page from a browser, which is in UTF-8 whatever its meta tag still says."""
    return extract_markdown(body.decode(), base_url)


def _protect_text(container: Element) -> None:
    """Mark the characters of the text that have to be escaped. Code needs no escapes."""
    literal = {inner for code in container.iter(*_CODE_TAGS) for inner in code.iter()}
    for node in container.iter():
        text, tail = node.text or "", node.tail or ""
        # A link that shows its own address becomes `<address>`, which takes no escapes either.
        if _SPECIAL.search(text) and node not in literal and text != node.get("href"):
            node.text = _protected(text)
        if _SPECIAL.search(tail) and node.getparent() not in literal:
            node.tail = _protected(tail)
    for node in container.iter("img", "abbr"):
        name = "alt" if node.tag == "img" else "title"
        node.set(name, _protected(node.get(name, "")))


def _protected(text: str) -> str:
    return _MARKUP.sub(lambda match: _STAND_INS[match[0]], printable(text))


def _is_left_out(element: Element) -> bool:
    if (tag := element.tag) in _LEFT_OUT_TAGS:
        return True
    if tag == "body" or not (names := element.keys()):
        return False
    if not HIDING_ATTRIBUTES.isdisjoint(names) and hides(element):
        return True
    if "aria-hidden" in names and element.get("aria-hidden") == "true":
        return True
    if tag == "a" and element.get("href", "").startswith("#") and is_permalink(element):
        return True
    return not _HIDING_CLASSES.isdisjoint(element.get("class", "").split())
