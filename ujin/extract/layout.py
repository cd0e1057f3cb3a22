"""Divides a page's text into its content and its furniture, such as menus, promotions and footers.

To hide an edit is worse than to raise a false alert. So a line is furniture only if its markup or
its place on the page gives a reason, and no reason holds for a part that has most of the text.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, islice, pairwise

from lxml import etree

from ujin.config.yamlfile import shipped
from ujin.extract.text import owned_lines
from ujin.extract.tree import Element

MENU, HEADER, FOOTER, SIDEBAR = "a menu", "the header", "the footer", "a sidebar"
PROMOTION, COOKIES, ADVERT, POP_UP = "a promotion", "a cookie banner", "an advert", "a pop-up"
_RELATED, _FORM, _HIDDEN = "a list of related pages", "a form", "text that is off the screen"
# These two are no furniture in themselves. A banner is a promotion if it has a link to follow.
_NOTICE, _BANNER = "a notice", "a banner"

_BY_TAG = {"nav": MENU, "header": HEADER, "footer": FOOTER, "aside": SIDEBAR, "dialog": POP_UP}
_BY_ROLE = (
    dict.fromkeys(["navigation", "menu", "menubar", "toolbar", "search"], MENU)
    | dict.fromkeys(["dialog", "alertdialog", "tooltip"], POP_UP)
    | {"banner": HEADER, "contentinfo": FOOTER, "complementary": SIDEBAR}
    | {"alert": _NOTICE, "status": _NOTICE}
)
HEADINGS = frozenset(["h1", "h2", "h3", "h4", "h5", "h6"])
_HASH = re.compile(r"[A-Za-z]*\d+[A-Za-z]+\d[A-Za-z\d]*")  # which may spell "ad" by chance
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A class such as `has-sidebar` says what an element has, and not what it is.
_QUALIFIERS = frozenset("has no with without show hide is tag category topic after".split())  # noqa: SIM905
_OFF_SCREEN = re.compile(r"\b(?:left|top)\s*:\s*-\d{4}")
_VERSION_OR_FILE = re.compile(r"\d\.\d|\.(?:pdf|zip|gz|docx?|xlsx?|csv)\b", re.IGNORECASE)
# A line with a number, or with five words, may be a date or a notice, and not just a label.
_SAYS_SOMETHING = re.compile(r"\d|(?:\S+ ){4}\S")
PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?(?:[$€£¥₹]|kr\b|zł|USD|EUR|GBP|CHF)")
_CURRENCIES = (*"$€£¥₹", "kr", "zł", "USD", "EUR", "GBP", "CHF")

#: A line of at least this many bytes outside links is prose. Bytes are fairer to Chinese.
_PROSE = 80
#: A page with this much prose is a document, such as a policy or an article.
DOCUMENT = 2500
#: An advert, a banner or a menu's blurb has fewer bytes than this.
_LONG = 500

DETACHED = etree.Element("detached")


@dataclass(slots=True)
class Block:
    """One visible line of a page."""

    text: str
    #: `DETACHED` for a block that was stored, and not found in a tree.
    element: Element
    #: The bytes of its text, and how many of those are outside links and controls.
    size: int
    unlinked: int
    #: The part of the furniture that it is in, in words, or None if it is content.
    furniture: str | None = None
    #: Whether it is content that lies in the page's main container, and so beyond doubt.
    is_core: bool = False
    is_heading: bool = False
    #: Its text without counters, once grading has worked that out.
    masked: str | None = None

    @property
    def is_link(self) -> bool:
        return self.unlinked <= self.size // 5

    @property
    def prose(self) -> int:
        return self.unlinked if self.unlinked >= _PROSE else 0


@cache
def vocabulary(name: str) -> re.Pattern[str]:
    """Return one of the regexes of profiles/furniture.yaml."""
    source = shipped("furniture")[name]
    pattern = source if isinstance(source, str) else "|".join(source)
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


def blocks_of(root: Element) -> list[Block]:
    """Return the visible lines of a page, each marked as content or as furniture."""
    return _Layout(root).blocks


class _Totals:
    """Gives the sum of an amount over the blocks within an element."""

    def __init__(self, spans: dict[Element, range], amounts: Iterable[int]) -> None:
        self._spans, self._running = spans, list(accumulate(amounts, initial=0))

    def __getitem__(self, element: Element) -> int:
        span = self._spans.get(element)
        return self._running[span.stop] - self._running[span.start] if span else 0


class _Layout:
    """Marks blocks by the markup around them, and then by their place beside the content."""

    def __init__(self, root: Element) -> None:
        self._root, self._h1s = root, set(root.iter("h1"))
        self._parents: dict[Element | None, Element | None] = {None: None}
        self._in_link: dict[Element | None, bool] = {None: False}
        self.blocks = blocks = [self._block(text, pieces) for text, pieces in owned_lines(root)]
        self._spans = spans = self._find_spans()
        self._size = _Totals(spans, [block.size for block in blocks])
        self._unlinked = _Totals(spans, [block.unlinked for block in blocks])
        self._prose = _Totals(spans, [block.prose for block in blocks])
        self._prices = _Totals(spans, _have_prices([block.text for block in blocks]))
        self._is_document = self._prose[root] >= max(DOCUMENT, 0.6 * self._size[root])
        self._main = self._declared_main()
        self._title = next((block.element for block in blocks if self._is_title(block)), None)
        self._parts: dict[Element | None, str | None] = {None: None}
        for block in blocks:
            part = self._part(block.element)
            is_news = part in (HEADER, SIDEBAR, PROMOTION) and _reports_disruption(block)
            block.furniture = None if is_news or part == _NOTICE else part
        self._mark_surroundings([block for block in blocks if not block.furniture])

    def _block(self, text: str, pieces: list[tuple[str, Element]]) -> Block:
        total = unlinked = longest = 0
        for piece, element in pieces:
            total += (size := len(piece.encode(errors="replace")))
            unlinked += 0 if self._is_in_link(element) else size
            if size > longest:
                longest, owner = size, element
        return Block(text, owner, total, unlinked, is_heading=owner.tag in HEADINGS)

    def _is_in_link(self, element: Element | None) -> bool:
        """Return whether an element is in a link or a control, and record its ancestors."""
        if element is not None and element not in self._in_link:
            parent = self._parents[element] = element.getparent()
            self._in_link[element] = (
                self._is_in_link(parent)
                or (tag := element.tag) in ("button", "select", "label")
                or (tag == "a" and element.get("href") is not None)
            )
        return self._in_link[element]

    def _find_spans(self) -> dict[Element, range]:
        """Return the positions of the blocks within each element, which are always in a row."""
        firsts, lasts = dict[Element, int](), dict[Element, int]()
        placed = [(position, block.element) for position, block in enumerate(self.blocks)]
        for found, order in ((firsts, placed), (lasts, placed[::-1])):
            element: Element | None
            for position, element in order:
                while element is not None and element not in found:
                    found[element], element = position, self._parents[element]
        return {element: range(first, lasts[element] + 1) for element, first in firsts.items()}

    def _near_ancestors(self, element: Element) -> set[Element | None]:
        parents = self._parents
        return {parent := parents[element], up := parents[parent], parents[up]} - {None}

    def _is_title(self, block: Block) -> bool:
        return block.element in self._h1s or not self._h1s.isdisjoint(
            self._near_ancestors(block.element)
        )

    def _declared_main(self) -> Element | None:
        """Return the page's `<main>`, unless it is small and most of the prose is outside it."""
        mains = self._root.xpath("//main | //@role[.='main']/..")
        main: Element | None = max(mains, key=self._size.__getitem__, default=None)
        if main is None or not self._size[main]:
            return None
        is_small = self._size[main] < self._size[self._root] / 5
        return None if is_small and self._prose[main] < self._prose[self._root] / 3 else main

    def _part(self, element: Element | None) -> str | None:
        """Name the furniture that an element is or lies in. The outermost name wins."""
        if element is not None and element not in self._parts:
            outer = self._part(self._parents[element])
            if outer not in (None, _NOTICE, HEADER, SIDEBAR):
                self._parts[element] = outer
            elif (own := self._own_part(element)) == _NOTICE or outer in (None, _NOTICE):
                self._parts[element] = own or outer
            else:
                self._parts[element] = own if own in (MENU, COOKIES, POP_UP, ADVERT) else outer
        return self._parts[element]

    def _own_part(self, element: Element) -> str | None:
        tag = str(element.tag)
        if tag in ("html", "body", "main") or tag in HEADINGS:
            return None
        if self._is_document and self._prose[element] < self._prose[self._root] / 10:
            if tag in ("form", "select") and not self._prices[element]:
                return _FORM
            if _OFF_SCREEN.search(element.get("style", "")):
                return _HIDDEN
        declared = _BY_ROLE.get(element.get("role", "")) or _BY_TAG.get(tag)
        named = named_part(f"{element.get('class', '')} {tag if '-' in tag else ''}")
        if not named and (name := element.get("id")):
            # Many ids are made from headings, as `#advertising` is.
            is_section = _starts_with_heading(element) and not self._is_overlay(element)
            named = None if is_section else named_part(name)
        part = named if named == _NOTICE and declared == SIDEBAR else declared or named
        if part == _BANNER and self._unlinked[element] == self._size[element] < _LONG:
            return _NOTICE
        if part in (None, _NOTICE):
            return part
        is_plausible = self._could_be_furniture(element, part, is_declared=bool(declared))
        return (PROMOTION if part == _BANNER else part) if is_plausible else None

    def _is_overlay(self, element: Element) -> bool:
        """Return whether an element stands at the top level, apart from the page's titled text."""
        outside = self._prose[self._root] - self._prose[element]
        is_apart = self._title is not None and element not in self._title.iterancestors()
        is_shallow = len(list(islice(element.iterancestors(), 4))) < 4
        return is_apart and is_shallow and outside > DOCUMENT and not self._is_by_title(element)

    def _is_by_title(self, element: Element) -> bool:
        return self._title is not None and self._title.getparent() is element.getparent()

    def _could_be_furniture(self, element: Element, part: str, *, is_declared: bool) -> bool:
        """Return whether an element is too small a share of the page to be its content."""
        root, size, unlinked = self._root, self._size[element], self._unlinked[element]
        if self._main is not None and element in self._main.iterancestors():
            return False
        if part == COOKIES and self._is_overlay(element):
            return True  # its list of cookies is often longer than the page
        has_the_prose = self._prose[element] > max(self._prose[root] / 2, _LONG)
        if size > 0.9 * self._size[root] or has_the_prose:
            return False
        if not is_declared and unlinked > max(self._unlinked[root] / 2, size / 2, _PROSE):
            return False
        return self._looks_like(element, part, is_declared=is_declared)

    def _looks_like(self, element: Element, part: str, *, is_declared: bool) -> bool:
        """Return whether an element holds what such a part would, and stands where it would."""
        size, prose, prices = self._size[element], self._prose[element], self._prices[element]
        is_links = self._unlinked[element] <= size / 2
        in_main = self._main is not None and self._main in element.iterancestors()
        in_item = next(element.iterancestors("article", "li", "td"), None) is not None
        has_title = element.find(".//h1") is not None
        may_be_content = in_main or self._main is None
        if part == HEADER:
            is_the_sites = is_declared and not (in_main or in_item)
            return not has_title and (is_the_sites or element.find(".//nav") is not None)
        if part == FOOTER:
            return not in_item and (is_declared or is_links or not in_main)
        if part in (POP_UP, COOKIES):
            return is_declared or not in_main or (part == COOKIES and size < 2 * _LONG)
        if part == MENU and is_declared:
            return True
        if may_be_content and (has_title or prices > (3 if is_links else 0)) and part != _RELATED:
            return part == ADVERT and size < _LONG  # a shop's products, or a restaurant's menu
        if part in (MENU, SIDEBAR):
            is_text = prose > size / 2 and self._main is None and not is_declared
            return is_links or not (in_main or in_item or is_text)
        if part == _BANNER:
            return not in_main and size < _LONG
        if part in (ADVERT, PROMOTION):
            return size < _LONG or not may_be_content
        # What is related or shared must be beside something: a text, or a product with a price.
        around = self._root if self._main is None else self._main
        has_subject = self._prose[around] - prose > size / 2 or self._prices[around] > prices
        return (has_subject or not may_be_content) and (is_links or size < _LONG / 2)

    def _mark_surroundings(self, content: list[Block]) -> None:
        """Find the core of the content, and mark the bare links and sales pitches around it."""
        span = self._spans.get(self._container(content), range(0))
        inside = {block.element for block in self.blocks[span.start : span.stop]}
        first, last = self._span(content) if self._main is None else (0, len(content))
        beside_prose = {up for b in content if b.prose for up in self._near_ancestors(b.element)}
        for position, block in enumerate(content):
            is_stray = (
                not first <= position <= last
                and block.is_link
                and beside_prose.isdisjoint(self._near_ancestors(block.element))
            )
            block.is_core = block.element in inside and not is_stray
        start = next((position for position, block in enumerate(content) if block.is_core), 0)
        for position, block in enumerate(content):
            if block.is_core or self._part(block.element) == _NOTICE or _reports_disruption(block):
                continue
            is_above = position < start
            if block.is_link and not _VERSION_OR_FILE.search(block.text):
                block.furniture = MENU if is_above else FOOTER
            elif is_above and vocabulary("pitch").search(block.text):
                block.furniture = PROMOTION
            elif self._is_document and not (block.prose or _SAYS_SOMETHING.search(block.text)):
                block.furniture = HEADER if is_above else FOOTER

    def _container(self, content: list[Block]) -> Element:
        """Return `<main>`, or in a document the smallest element with its title and its prose."""
        box = self._root if self._main is None else self._main
        prose = _Totals(self._spans, [0 if b.furniture else b.prose for b in self.blocks])
        size = _Totals(self._spans, [0 if b.furniture else b.size for b in self.blocks])
        if (total := prose[box]) < max(DOCUMENT, 0.7 * size[box]):
            return box
        title = next((block.element for block in content if self._is_title(block)), None)
        around_title = set() if title is None else {title, *title.iterancestors()}
        while len(box):
            child = max(box, key=prose.__getitem__)
            if prose[child] < 0.95 * total or (box in around_title and child not in around_title):
                break
            box = child
        return box

    def _span(self, content: list[Block]) -> tuple[int, int]:
        """Return where a document's text begins and ends. Any other page is all text."""
        if not self._is_document:
            return 0, len(content)
        read = list(accumulate(block.prose for block in content))
        first = next((n for n, b in enumerate(content) if b.prose or self._is_title(b)), 0)
        return first, bisect_left(read, 0.99 * read[-1]) if read else 0


def _reports_disruption(block: Block) -> bool:
    is_sentence = not block.is_link or block.text.count(" ") >= 4  # and not an entry of a menu
    return is_sentence and vocabulary("disruption").search(block.text) is not None


def _have_prices(lines: list[str]) -> list[bool]:
    """Return, for each line, whether it has a price."""
    # Nearly every line lacks the page's currency signs, which is far quicker to test than `PRICE`.
    signs = list(filter("".join(lines).__contains__, _CURRENCIES))
    return [any(map(line.__contains__, signs)) and bool(PRICE.search(line)) for line in lines]


def _starts_with_heading(element: Element) -> bool:
    return any(child.tag in HEADINGS for child in element[:2])


@lru_cache(maxsize=8192)
def named_part(names: str) -> str | None:
    """Return the part of a page that a list of classes names, if it names one."""
    parts = [part for term in terms_in(names) if (part := _parts_by_word().get(term))]
    return COOKIES if COOKIES in parts else next(iter(parts), None)


def terms_in(names: str) -> Iterable[str]:
    """Yield the words, and the pairs of words, by which a list of classes says what a part is."""
    for name in names.split():
        # Utility classes such as `top-[var(--header-height)]` only mention a part.
        is_utility = "[" in name or ":" in name
        words = [] if is_utility else [w.lower() for w in _WORDS.findall(_HASH.sub("", name))]
        if _QUALIFIERS.isdisjoint(words):
            yield from (*map("-".join, pairwise(words)), *words)


@cache
def _parts_by_word() -> dict[str, str]:
    words = shipped("furniture")
    by_word = {word: part for part, names in words["parts"].items() for word in names}
    return by_word | dict.fromkeys(words["notices"], _NOTICE)
