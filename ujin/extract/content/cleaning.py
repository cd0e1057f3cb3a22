"""Makes a copy of a page that has only what is there to be read, ready to be cut into lines."""

import re
from copy import deepcopy

from lxml import etree

from ujin.extract.code import simplify_code
from ujin.extract.content.roles import roles_of
from ujin.extract.layout import HEADINGS
from ujin.extract.nodes import Element, detach, printable
from ujin.extract.text import hides, text_of

#: Lines have their white space folded, so this noncharacter stands for a space that indents code.
INDENT = "\ufdd0"

_CONTROLS = frozenset(["select", "textarea", "svg", "video", "audio"])
_INDENTATION = re.compile(r"^[ \t]+(?=\S)", re.MULTILINE)
#: A button's label has no more characters than this. A longer one is a question in an accordion.
_LABEL = 25
#: A hint for screen readers, or a plea to turn scripts on, has fewer characters than this.
_HINT = 400


def readable_copy(root: Element) -> Element:
    """Return the page without its controls, and without the hints meant for screen readers."""
    root = deepcopy(root)
    _show_noscript(root)
    etree.strip_tags(root, etree.Comment, etree.ProcessingInstruction)
    for element in [e for e in root.iterdescendants("*") if _is_left_out(e)]:
        detach(element)
    simplify_code(root)
    for code in root.xpath("//pre/code[text()]"):
        code.text = _INDENTATION.sub(lambda m: INDENT * len(m[0].expandtabs(4)), code.text or "")
    for row in root.iter("tr"):
        if next(row.iterdescendants("div", "p", "br", "table", "ul", *HEADINGS), None) is None:
            _separate_cells(row)
    return root


def _show_noscript(root: Element) -> None:
    """Show what a page says to a browser without scripts, if that is most of what it says."""
    fallback = max(root.iterfind("body//noscript"), key=lambda e: len(text_of(e)), default=None)
    size = 0 if fallback is None else len(text_of(fallback))
    if fallback is not None and size > _HINT and size > len(text_of(root)):
        fallback.tag = "div"


def _is_left_out(element: Element) -> bool:
    if element.tag in _CONTROLS or hides(element):
        return True
    if element.tag == "button":
        is_title = next(element.iterancestors(*HEADINGS, "dt", "p"), None) is not None
        return not is_title and len(text_of(element)) <= _LABEL
    return "unseen" in roles_of(element) and len(text_of(element)) < _HINT


def _separate_cells(row: Element) -> None:
    cells = list(row.iterchildren("td", "th"))
    if any(text.strip() for text in row.itertext()):
        for cell in cells[:-1]:
            cell.tail = printable(f" |{cell.tail or ''}")
