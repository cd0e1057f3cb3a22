"""Gives an element's text for reading a number, where only the markup shows what its digits are.

As plain text, `<b>24</b><i>95</i>` is 2495 and `19.99<sup>1</sup>` is 19.991. Here, cents that
have an element of their own follow a `^`, as in "24^95", and footnote marks are left out.
"""

import re
from collections.abc import Callable, Container, Iterator

from lxml import etree

from ujin.extract.text import UNSEEN, hides
from ujin.extract.tree import Element

_INLINE = frozenset(
    """a abbr b bdi bdo big data del em font i ins label mark nobr output s small span strike
    strong sub sup u""".split()  # noqa: SIM905
)

# These private characters stand for the edge of an element, and for the start of one whose tag or
# class says that it holds cents.
_EDGE, _CENTS = "\ue000", "\ue001"
#: The run that stands for the edge of a block.
BREAK = f" {_EDGE}"
_GAP = f"[ {_EDGE}{_CENTS}]"
_CENTS_CLASS = re.compile(r"(?<!per)cent(?!er|re)|decimal|fraction|penn[yi]|pence|\bsup", re.I)
_FOOTNOTE_CLASS = re.compile(r"foot-?note|\bfn|\bnote|\bref(?:erence)?\b|disclaimer", re.I)
_MARK = re.compile(r"[\^\[(*†‡ ]*+\d{1,3}(?:, ?\d\d?)*[\])*†‡ ]*")
_TWO_DIGITS = re.compile(r"\^?\d\d[*†‡ ]*")
_SPLIT_AT_POINT = re.compile(rf"(?<=\d){_GAP}*+([.,])({_GAP}*+)(?=\d\d(?!\d))")
_SPLIT = re.compile(rf"(?<![\d.,])(\d++(?:[.,]\d{{3}})*+)({_GAP}++)(\d\d)(?![\d%]|[.,]\d)")
_AFTER_CENTS = re.compile(rf"(?<=\d[.,^]\d\d){_EDGE}++(?=\d)")
_WORD = re.compile(rf"{_GAP}*+(?:%|[a-z]{{4}})")
_SIGN = re.compile(r"[$£¥\u20a0-\u20bf]")


def number_text(element: Element, without: Container[object] = (), *, price: bool = True) -> str:
    """Return the visible text of `element` on one line, leaving out the elements in `without`."""
    runs = marked_runs(element, without.__contains__)
    return join_digits("".join(text for _, text in runs), price=price)


def join_digits(marked: str, *, price: bool = True) -> str:
    """Turn the text of some `marked_runs` into plain text. No digit is added, lost or moved.

    Two digits in an element of their own are the cents of a `price`. In another number they are so
    only if their tag, their class or a currency sign suggests it.
    """
    text = _SPLIT_AT_POINT.sub(_join_at_point, " ".join(marked.split()))
    is_price = price or _SIGN.search(text) is not None

    def join(split: re.Match[str]) -> str:
        whole, gap, cents = split.groups()
        is_counted = " " in gap and _WORD.match(text, split.end())  # "$24 12 reviews"
        are_cents = _CENTS in gap or (is_price and _EDGE in gap and not is_counted)
        return f"{whole}^{cents}" if are_cents else split[0]

    text = _SPLIT.sub(join, text).replace(_CENTS, _EDGE)
    text = _AFTER_CENTS.sub(" ", text)  # the digits of the next element are another number
    return " ".join(text.replace(_EDGE, "").split())


def _join_at_point(split: re.Match[str]) -> str:
    """Close the gaps that elements leave around a decimal point, but not the space in "5, 10"."""
    return split[0] if split[2] and not split[2].strip() else split[1]


def marked_runs(root: Element, skip: Callable[[Element], bool]) -> Iterator[tuple[Element, str]]:
    """Yield each visible text and each edge of an element, with the element that it belongs to."""
    walker = etree.iterwalk(root, events=("start", "end", "comment", "pi"))
    for event, element in walker:
        if event in ("start", "end"):
            yield element, _EDGE if element.tag in _INLINE else BREAK
        if event != "start":
            if element is not root and element.tail and (parent := element.getparent()) is not None:
                yield parent, element.tail
        elif element is not root and (_is_left_out(element) or skip(element)):
            walker.skip_subtree()
        else:
            if element.tag in ("sup", "small") or _CENTS_CLASS.search(element.get("class", "")):
                yield element, _CENTS
            if element.text:
                yield element, element.text.removeprefix("^")


def is_blank(run: str) -> bool:
    """Return whether one of the `marked_runs` has nothing to read."""
    return run in (_EDGE, _CENTS, BREAK) or run.isspace() or not run


def _is_left_out(element: Element) -> bool:
    return element.tag in UNSEEN or hides(element) or _is_footnote(element)


def _is_footnote(element: Element) -> bool:
    """Return whether an element is a footnote's number, as raised digits are unless cents."""
    is_labelled = (
        _FOOTNOTE_CLASS.search(element.get("class", "")) is not None
        or element.get("role") == "doc-noteref"
        or (element.tag == "a" and len(href := element.get("href", "")) > 1 and href[0] == "#")
    )
    is_raised = element.tag == "sup" or "super" in element.get("style", "")
    if not (is_labelled or is_raised):
        return False
    text = "".join(element.itertext()).strip()
    if not _MARK.fullmatch(text):
        return False
    if is_labelled or element.find(".//a") is not None:
        return is_raised or _follows_number(element)
    return not _TWO_DIGITS.fullmatch(text)


def _follows_number(element: Element) -> bool:
    """Return whether a number comes before an element. A linked number alone is no footnote."""
    return any(map(str.isdecimal, element.xpath("string(preceding-sibling::node()[1])")))
