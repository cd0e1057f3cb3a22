"""The `markdown` mode, which converts a page's visible main content to Markdown."""

from copy import deepcopy

from lxml import etree

from ujin.extract.document import Document, Source
from ujin.extract.images import real_address
from ujin.extract.noise import is_permalink
from ujin.extract.text import UNSEEN, hides, main_content
from ujin.extract.tree import Element, printable, remove

_HIDING_CLASSES = frozenset(["hide", "w-condition-invisible"])


def extract_markdown(html: Source, base_url: str = "") -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    page = Document.of(html, base_url)
    container = deepcopy(main_content(page.root))
    for element in [e for e in container.iterdescendants("*") if _is_left_out(e)]:
        remove(element)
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
    options = ConversionOptions(
        extract_metadata=False,
        compact_tables=True,
        bullets="-",
        # Preprocessing would drop every form, and some sites have the whole page in one.
        preprocessing=PreprocessingOptions(enabled=False),
    )
    markup = etree.tostring(container, encoding="unicode", method="html", with_tail=False)
    return (convert(markup, options).content or "").strip()


def rendered_markdown(body: bytes, base_url: str) -> str:
    """Convert a page from a browser, which is in UTF-8 whatever its meta tag still says."""
    return extract_markdown(body.decode(), base_url)


def _is_left_out(element: Element) -> bool:
    if element.tag in UNSEEN or element.tag == "svg" or hides(element):
        return True
    if element.tag == "a" and element.get("href", "").startswith("#") and is_permalink(element):
        return True
    hidden = not _HIDING_CLASSES.isdisjoint(element.get("class", "").split())
    return element.tag != "body" and (hidden or element.get("aria-hidden") == "true")
