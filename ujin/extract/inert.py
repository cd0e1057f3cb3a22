"""Writes a copy of a page that looks like it, but has no script, link or address in it.

The copy is built from lists of allowed tags and attributes. Its styles and images come from
`assets`, which the caller has fetched, so a browser that shows it has nothing left to ask for.
"""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from html import escape
from typing import NamedTuple

from lxml import etree

from ujin.extract.decode import decode
from ujin.extract.document import Document
from ujin.extract.embedded import WRAPPER
from ujin.extract.images import real_address
from ujin.extract.text import UNSEEN, is_hidden
from ujin.extract.tree import Element

#: The attributes of the copy that hold an element's number, and the furniture that it is.
NUMBER, FURNITURE = "data-ujin-number", "data-ujin-furniture"

_TAGS = frozenset(
    """a abbr address article aside b bdi bdo big blockquote body br button caption center cite code
    col colgroup data dd del details dfn dialog div dl dt em fieldset figcaption figure font footer
    h1 h2 h3 h4 h5 h6 header hgroup hr i img input ins kbd label legend li main mark menu nav ol
    optgroup option p picture pre q rp rt ruby s samp section select small span strike strong sub
    summary sup table tbody td tfoot th thead time tr tt u ul var wbr""".split()  # noqa: SIM905
)
_VOID = frozenset(["br", "col", "hr", "img", "input", "wbr"])
_DROPPED = UNSEEN | {"audio", "video", "object", "embed", "svg", "math", "link", "meta", "source"}
_CUSTOM = re.compile(r"[a-z][a-z\d]*(?:-[a-z\d]+)+")
_ATTRIBUTE = re.compile(
    r"id|class|style|lang|dir|role|hidden|open|alt|type|value|placeholder|colspan|rowspan|start"
    r"|width|height|align|valign|bgcolor|color|size|border|cellpadding|cellspacing"
    r"|(?!data-ujin)(?:data|aria)-[a-z\d-]+"
)
_CSS_REQUEST = re.compile(
    r"""@import[^;{}]{0,2000};|url\((?!\s*["']?(?:data:image/|\#))[^()]{0,2000}\)""", re.IGNORECASE
)
_IMAGE_TYPE = re.compile(r"image/[a-z+-]+")
_BLANK = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' width='16' height='16'/%3E"
#: An image is written out each time it is used, so the sum of those has a limit of its own.
_MAX_IMAGE_CHARS = 8 * 1024 * 1024


class Asset(NamedTuple):
    body: bytes
    content_type: str


def stylesheet_urls(page: Document) -> list[str]:
    urls = (page.resolve(link.get("href")) for link in _styles(page) if link.tag == "link")
    return list(dict.fromkeys(filter(None, urls)))


def image_urls(page: Document) -> list[str]:
    urls = (real_address(image, page) for image in page.root.iter("img") if not is_hidden(image))
    return list(dict.fromkeys(filter(None, urls)))


def numbered(root: Element) -> dict[Element, int]:
    """Return the number by which the copy knows each element of a page."""
    return {element: number for number, element in enumerate(root.iter("*"))}


def inert_copy(
    page: Document, assets: Mapping[str, Asset], furniture: Mapping[Element, str], style: str = ""
) -> str:
    """Return the copy as HTML. `style` is added after the page's own stylesheets."""
    sheets, unused = [], dict(assets)
    for element in _styles(page):
        css = element.text or ""
        if asset := unused.pop(page.resolve(element.get("href")) or "", None):
            css = decode(*asset)
        sheets.append(f'<style media="{escape(element.get("media", "all"))}">{_css(css)}</style>')
    head = f'<meta charset="utf-8"><title>A copy</title>{"".join(sheets)}<style>{style}</style>'
    body = "".join(_markup(page, assets, furniture))
    return f"<!doctype html><html{_attributes(page.root)}><head>{head}</head>{body}</html>"


def _styles(page: Document) -> Iterator[Element]:
    for element in page.root.iter("style", "link"):
        relations = element.get("rel", "").lower().split()
        is_sheet = element.tag == "style" or relations == ["stylesheet"]
        # The styles of a shadow root or of a frame would spill over the whole page.
        if is_sheet and next(element.iterancestors("noscript", "template", WRAPPER), None) is None:
            yield element


def _markup(
    page: Document, assets: Mapping[str, Asset], furniture: Mapping[Element, str]
) -> Iterator[str]:
    numbers, room = numbered(page.root), _MAX_IMAGE_CHARS
    walker = etree.iterwalk(page.root, events=("start", "end", "comment", "pi"))
    for event, element in walker:
        if element is page.root:
            continue
        name = str(element.tag)
        tag = (
            name
            if name in _TAGS or _CUSTOM.fullmatch(name)
            else "div"
            if name == "form"
            else "span"
        )
        if event != "start":
            is_open = event == "end" and name not in _DROPPED and tag not in _VOID
            yield f"</{tag}>" * is_open + escape(element.tail or "")
        elif name in _DROPPED:
            walker.skip_subtree()
        else:
            own = {NUMBER: str(numbers[element])}
            if part := furniture.get(element):
                own |= {FURNITURE: part, "title": f"Taken for {part}"}
            if tag == "a" and "href" in element.attrib:
                own["href"] = "#"  # so that it is styled as a link
            if tag == "img":
                own["src"] = _image(element, page, assets) if room > 0 else _BLANK
                room -= len(own["src"])
            yield f"<{tag}{_attributes(element, own)}>{escape(element.text or '')}"


def _attributes(element: Element, own: Mapping[str, str] | None = None) -> str:
    kept = {name: value for name, value in element.items() if _ATTRIBUTE.fullmatch(name)}
    if "style" in kept:
        kept["style"] = _css(kept["style"])
    return "".join(f' {name}="{escape(value)}"' for name, value in {**kept, **(own or {})}.items())


def _image(element: Element, page: Document, assets: Mapping[str, Asset]) -> str:
    asset = assets.get(real_address(element, page) or "")
    if asset and (kind := _IMAGE_TYPE.match(asset.content_type.lower())):
        return f"data:{kind[0]};base64,{b64encode(asset.body).decode()}"
    source = element.get("src", "")
    return source if source.startswith("data:image/") else _BLANK


def _css(source: str) -> str:
    """Drop a stylesheet's plain requests. Only a content security policy stops disguised ones."""
    css = _CSS_REQUEST.sub(lambda match: "" if match[0][0] == "@" else "none", source)
    return css.replace("</", "<\\/")
