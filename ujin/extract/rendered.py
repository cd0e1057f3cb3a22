"""Extracts the result of the `browser` kind from a page on which its recipe has run."""

import json
from typing import Any

from ujin.extract.decode import decode
from ujin.extract.document import Document
from ujin.extract.modes import MODES, ExtractOptions
from ujin.extract.text import furniture, is_shown, main_content, text_of
from ujin.extract.tree import Element, owner, select
from ujin.extract.urls import clean_url
from ujin.utils.values import encodable

_MAX_TEXT_CHARS = 500


def harvest(
    body: bytes, url: str, extract: str, selector: str | None, options: ExtractOptions
) -> str:
    """Return as JSON what the mode `extract` finds, using `selector` for links and raw rows."""
    page = Document(decode(body, "text/html; charset=utf-8"), url)
    matches = None if selector is None else select(page.root, selector)
    result: Any
    if extract in ("article", "structured"):
        result = MODES[extract](page, options)[extract]
    elif extract == "links":
        result = _links(page, matches)
    else:
        result = page.source if matches is None else [_row(match, page) for match in matches]
    return encodable(json.dumps(result))


def _links(page: Document, matches: list[Any] | None) -> list[dict[str, str]]:
    if matches is None:
        main = main_content(page.root)
        left_out = {link for part in furniture(main) for link in part.iter("a")}
        anchors = [link for link in main.iter("a") if link not in left_out and is_shown(link)]
    else:
        anchors = [link for match in matches for link in _anchors(match)]
    links: dict[str, str] = {}
    for anchor in anchors:
        href = anchor.get("href", "").strip()
        # A plain # leads within this page, but #/ and #! are routes of a single-page app.
        route = href[href.index("#") :] if "#/" in href or "#!" in href else ""
        if (route or not href.startswith("#")) and (url := clean_url(page.resolve(href) or "no:")):
            # A link around a picture has no text, so a later link to that page may supply it.
            links[url + route] = links.get(url + route) or _text(anchor)
    return [{"url": url, "text": text} for url, text in links.items()]


def _row(match: Any, page: Document) -> dict[str, str | None]:
    hrefs = (page.resolve(anchor.get("href")) for anchor in _anchors(match))
    return {"text": _text(match), "href": next(filter(None, hrefs), None)}


def _anchors(match: Any) -> list[Element]:
    element = owner(match) if isinstance(match, str) else match
    return [] if element is None else element.xpath("ancestor-or-self::a[@href] | .//a[@href]")


def _text(match: Any) -> str:
    return " ".join((match if isinstance(match, str) else text_of(match)).split())[:_MAX_TEXT_CHARS]
