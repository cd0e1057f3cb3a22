"""Lays a product's page out as lines, and finds its title and the parts about other products."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ujin.extract.document import Document
from ujin.extract.numerals import BREAK, is_blank, join_digits, marked_runs
from ujin.extract.prices import plain_digits
from ujin.extract.text import text_of
from ujin.extract.tree import Element
from ujin.extract.vocabulary import fold, says

_MAX_LINES = 20_000
#: A line that is longer than this is prose, and neither a title nor a price nor a label.
_MAX_LINE_CHARS = 300
_HEADINGS = ("h1", "h2", "h3", "h4", "h5")
_NOT_CONTENT = ("select", "textarea", "svg", "nav", "footer")
# The classes with which the common style sheets hide an element, and show it on wider screens.
_HIDDEN = re.compile(r"(?<!\S)(?:(?:\w{1,3}-|\S+--)?(?:hidden|hide)|d-none|modal)(?!\S)")
_SHOWN = re.compile(r"d-(?:sm|md|lg|xl)-(?!none)|(?:sm|md|lg|xl):(?:block|flex|grid|inline)")
_OTHER_PRODUCTS = re.compile(
    r"related|recommend|up-?sell|cross-?sell|similar|carousel|accessor|recently|also-?(?:bought|like)"
    r"|mini-?(?:cart|basket)|sponsored|bestseller",
    re.IGNORECASE,
)
_PRICE_PART = re.compile(r"[\d.,\s]*(?:[^\w\s%]|\w{2,3})?[\d.,\s]*")
_WORDS = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+")


@dataclass(eq=False)
class PageLine:
    """The text between the edges of two blocks."""

    number: int
    text: str
    #: Each piece of the text, with the element that holds it.
    runs: list[tuple[Element, str]]

    @property
    def element(self) -> Element:
        return self.runs[0][0]

    def owner(self, position: int) -> Element:
        """Return the element that holds the first digit at or after a position in the text."""
        skipped = sum(map(str.isdecimal, self.text[:position]))
        for element, run in self.runs:
            if (skipped := skipped - sum(map(str.isdecimal, plain_digits(run)))) < 0:
                return element
        return self.element


class PageLayout:
    """The visible lines of a page, and how near to each other its elements are."""

    def __init__(self, page: Document) -> None:
        self.page = page
        self.lines = list(islice(_lines(page.root), _MAX_LINES))
        #: The numbers of the first and the last line of each element that has text.
        self._spans: dict[Element, list[int]] = {}
        for line in self.lines:
            for owner, _ in line.runs:
                for element in lineage(owner):
                    self._spans.setdefault(element, [line.number, line.number])[1] = line.number

    def size(self, element: Element) -> int:
        """Return the number of lines in an element."""
        first, last = self._spans.get(element, (0, -1))
        return last - first + 1

    def position(self, element: Element) -> int:
        """Return the number of an element's first line, or of the last line before it."""
        for around in lineage(element):
            if around in self._spans:
                return self._spans[around][0]
            for before in around.itersiblings(preceding=True):
                if before in self._spans:
                    return self._spans[before][1]
        return 0

    def distance(self, one: Element, other: Element) -> float:
        """Return how far apart two elements are, on a scale where 1 more is twice as far.

        It is the mean of two measures, since either alone misleads: the lines between the two, and
        the lines of the smallest element that holds both.
        """
        around = set(lineage(other))
        shared = next(element for element in lineage(one) if element in around)
        between = abs(self.position(one) - self.position(other))
        return (math.log2(1 + between) + math.log2(max(1, self.size(shared)))) / 2

    def distance_to(self, element: Element, others: Iterable[Element]) -> float:
        return min((self.distance(element, other) for other in others), default=math.inf)

    @cached_property
    def names(self) -> list[str]:
        """What the page's head calls it, which is usually the product's name and the shop's."""
        names = self.page.meta("og:title"), self.page.root.findtext(".//title")
        return [name[:_MAX_LINE_CHARS] for name in names if name]

    @cached_property
    def titles(self) -> list[Element]:
        """The element with the product's name, and then any that repeat it."""
        names, scores = [words_of(name) for name in self.names], dict[Element, float]()
        for line in self.lines:
            around = list(islice(lineage(line.element), 4))
            heading = next((e for e in around if e.tag in _HEADINGS), None)
            element = line.element if heading is None else heading
            words = words_of(line.text if heading is None else self.text(heading))
            score = max((likeness(words, name) for name in names), default=0)
            score += 0.5 if element.tag == "h1" else 0 if heading is None else 0.15
            # A logo, a breadcrumb and another product's name are links.
            scores.setdefault(element, score - 0.4 * any(e.tag == "a" for e in around))
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or scores[best] < 0.45:
            return []
        return [best, *islice((e for e in scores if e is not best and self._repeats(e, best)), 3)]

    @property
    def title(self) -> str | None:
        """The product's name as the page writes it."""
        if not self.titles:
            return None
        element = self.titles[0]
        text = text_of(element) if self.size(element) <= 4 else self.text(element)
        return " ".join(text.split())[:_MAX_LINE_CHARS]

    def _repeats(self, element: Element, title: Element) -> bool:
        return element.tag in _HEADINGS and self.text(element) == self.text(title)

    def text(self, element: Element) -> str:
        """Return the first lines that an element has a part in."""
        first, last = self._spans.get(element, (0, -1))
        return " ".join(line.text for line in self.lines[first : min(last + 1, first + 4)])

    def branch(self, element: Element) -> Iterator[Element]:
        """Yield an element and those of its ancestors that do not hold the title."""
        return (e for e in lineage(element) if e not in self._around_titles)

    @cached_property
    def _around_titles(self) -> set[Element]:
        return {element for title in self.titles for element in lineage(title)}

    def is_of_another_product(self, element: Element) -> bool:
        """Return whether an element is among recommendations, or on another product's card."""
        return self.position(element) in self._recommended or any(
            e in self._cards or _OTHER_PRODUCTS.search(label_of(e)) for e in self.branch(element)
        )

    @cached_property
    def _recommended(self) -> set[int]:
        """The numbers of the lines that come under a heading such as "You may also like"."""
        numbers = set[int]()
        for heading in self.page.root.iter(*_HEADINGS):
            is_own = heading in self._around_titles or heading not in self._spans
            if is_own or self.position(heading) in numbers:
                continue
            if says("other_products", self.text(heading)):
                larger = (e for e in heading.iterancestors() if self.size(e) > self.size(heading))
                start, end = self._spans[heading][0], self._spans[next(larger, heading)][1]
                if not any(start <= self.position(title) <= end for title in self.titles):
                    numbers.update(range(start, end + 1))
        return numbers

    @cached_property
    def _cards(self) -> set[Element]:
        """The small elements that link to another page by an image, or stand in a row of links."""
        cards, linking = set[Element](), set[Element]()
        for link in self.page.root.iter("a"):
            if (link.get("href") or "#").startswith(("#", "javascript:")):
                continue
            linking.update(e for e in self.branch(link) if 2 <= self.size(e) <= 15)
            if link.find(".//img") is not None and self.size(link):
                cards.add(link)
        kinds = Counter(map(kind_of, linking))
        rows = (e for e in linking if kinds[kind_of(e)] > 1)
        return cards | {e for e in rows if e.find(".//a//img") is not None or e.tag == "li"}


def lineage(element: Element) -> Iterator[Element]:
    yield element
    yield from element.iterancestors()


def label_of(element: Element) -> str:
    """Return the names that a page's author gave to an element."""
    return f"{element.get('class', '')} {element.get('id', '')} {element.get('itemprop', '')}"


def kind_of(element: Element) -> tuple[object, ...]:
    """Return a key that the items of one list share."""
    return element.getparent(), element.tag, *element.get("class", "").split()[:1]


def words_of(text: str) -> set[str]:
    """Return a text's words. In a script without spaces, each character counts as one."""
    return set(_WORDS.findall(fold(text)))


def likeness(one: set[str], other: set[str]) -> float:
    """Return the share of their words that two texts have in common, from 0 to 1."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def is_unseen(element: Element) -> bool:
    """Return whether an element is no part of the content, or its class is one that hides it."""
    if element.tag in _NOT_CONTENT or (element.tag == "dialog" and element.get("open") is None):
        return True
    names = element.get("class")
    is_hidden = names and _HIDDEN.search(names) and not _SHOWN.search(names)
    return bool(is_hidden) and element.tag != "body"


def _lines(root: Element) -> Iterator[PageLine]:
    runs: list[tuple[Element, str]] = []
    number, has_text = 0, False
    for element, run in marked_runs(root, is_unseen):
        if run != BREAK or (has_text and _is_split_price(element.getparent())):
            runs.append((element, run))
            has_text = has_text or not is_blank(run)
            continue
        if has_text:
            marked = " ".join("".join(run for _, run in runs).split())
            text = join_digits(marked[: 4 * _MAX_LINE_CHARS])[:_MAX_LINE_CHARS]
            text = plain_digits(text) if any(map(str.isdigit, text)) else text
            yield PageLine(number, text, [pair for pair in runs if not is_blank(pair[1])])
            number += 1
        runs, has_text = [], False


def _is_split_price(element: Element | None) -> bool:
    """Return whether an element has blocks for the sign, the whole part and the cents alone."""
    children = [] if element is None else list(islice(element, 5))  # lxml counts them one by one
    if element is None or not 2 <= len(children) <= 4 or any(map(len, children)):
        return False
    parts = [text for part in element.itertext() if (text := part.strip())]
    is_short = all(len(part) <= 12 and _PRICE_PART.fullmatch(part) for part in parts)
    return is_short and any(map(str.isdecimal, "".join(parts)))
