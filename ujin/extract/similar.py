"""Finds runs of similar items on a page, such as products or rows, and the fields of each item."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Literal, NamedTuple

from ujin.extract.document import Document
from ujin.extract.embedded import WRAPPER
from ujin.extract.fields import address
from ujin.extract.layout import HEADINGS, PRICE, vocabulary
from ujin.extract.noise import RELATIVE_TIME
from ujin.extract.prices import price_in
from ujin.extract.selectors import (
    anchors_of,
    by_position,
    classes_of,
    names_of,
    selector_for,
    shown_matches,
    tag_of,
)
from ujin.extract.text import is_shown, owned_lines, text_of
from ujin.extract.tree import XPATH, Element, select

_FEWEST_ITEMS, _SAMPLE, _MAX_FIELDS = 3, 30, 10
#: A part with more characters than this is a section of a text, and no item.
_LONGEST_ITEM = 800
_LONGEST_PRICE = 30
_NEVER_ITEMS = frozenset(["p", "td", "th", "option", "span", "body", WRAPPER, *HEADINGS])
_SELF = f"{XPATH}."


class ItemField(NamedTuple):
    name: str
    selector: str
    type: Literal["text", "number", "price", "date", "url"] | None = None


@dataclass
class SimilarItems:
    """A run of elements that have the same place and the same build."""

    items: list[Element]
    #: The elements that hold text, for each item that was sampled.
    parts: dict[Element, list[Element]]

    @cached_property
    def selector(self) -> str:
        """A selector that matches just these items, or else also their like beside them."""
        first, root = self.items[0], self.items[0].getroottree().getroot()
        box = next(up for up in first.iterancestors() if up in self.items[-1].iterancestors())
        steps = islice((first, *first.iterancestors()), _depth(first, box))
        path = [tag_of(step) for step in steps][::-1]
        names, cells = names_of(first), ":has(td)" * (first.tag == "tr")  # which a head lacks

        def candidates() -> Iterator[str]:
            yield from names
            for anchor in anchors_of(first):
                yield from (f"{anchor} {name}{cells}" for name in (*names, tag_of(first)))
            if (labelled := selector_for(box)).startswith("/"):
                yield "/".join([labelled, *path]) + "[td]" * bool(cells)
            yield from (f"{by_position(box)} {name}" for name in names)

        def is_exact(selector: str) -> bool:
            return [m for m in shown_matches(root, selector) if text_of(m)] == self.items

        exact = next(filter(is_exact, candidates()), None)
        return exact or " > ".join([by_position(box), *path]) + cells

    @cached_property
    def fields(self) -> list[ItemField]:
        """The fields that most items have. A rank or a counter, which moves by itself, is none."""
        found: dict[str, list[Element]] = defaultdict(list)
        for item, parts in self.parts.items():
            for selector, part in {_within(item, part): part for part in parts}.items():
                found[selector].append(part)
        fields: list[ItemField] = []
        for selector, parts in found.items():
            if 2 * len(parts) >= len(self.parts) and not _is_noise(parts):
                fields.append(_named(selector, parts, fields))
        if fields and (link := self._link()):
            fields.insert(1, ItemField("url", link, "url"))
        return fields[:_MAX_FIELDS]

    def _link(self) -> str | None:
        """Return the selector of the link that tells the items apart, preferring a heading's."""
        item = self.items[0]
        links = item.xpath("descendant-or-self::a[@href]")
        links.sort(key=lambda link: (not _is_heading(link), -len(text_of(link))))
        for selector in (_within(item, link) for link in links[:5]):
            matches = (m for one in self.parts if (m := _first(one, selector)) is not None)
            hrefs = {address(match, Document("")) for match in matches} - {None}
            if 2 * len(hrefs) > len(self.parts):
                return selector
        return None


def find_similar(root: Element) -> list[SimilarItems]:
    """Return the runs of a page, in the order of their first items."""
    texts, sizes = set[Element](), Counter[Element]()
    for _, pieces in owned_lines(root):
        for text, element in pieces:
            texts.add(element)
            sizes[element] += len(text)
    elements = list(root.iterdescendants("*"))
    for element in reversed(elements):
        sizes[element.getparent()] += sizes[element]  # type: ignore[index]
    # Elements have the same place if they and their ancestors are named alike, so that the cards
    # in several rows of a grid are one run.
    places: dict[Element | None, int] = {root: -1}
    numbers: dict[object, int] = defaultdict(count().__next__)
    groups = defaultdict[int, list[Element]](list)
    usual = Counter((e.tag, name) for e in elements for name in classes_of(e))
    for element in (e for e in elements if sizes[e]):
        name = max(classes_of(element), key=lambda name: usual[element.tag, name], default="")
        # Two lists or two tables side by side are two runs.
        is_box = element.tag in ("ul", "ol", "table") and not name
        is_head = element.tag == "tr" and element.find("td") is None
        own = element if is_box or is_head else (element.tag, name)
        places[element] = numbers[places[element.getparent()], own]
        if element.tag not in _NEVER_ITEMS:
            groups[places[element]].append(element)
    runs = (_as_run(items, texts) for items in groups.values() if _could_be_run(items, sizes))
    return [run for run in runs if run]


def field_for(item: Element, part: Element, taken: list[ItemField]) -> ItemField:
    """Return a field for a part of an item, under a name that is not `taken`."""
    return _named(_within(item, part), [part], taken)


def _could_be_run(items: list[Element], sizes: Counter[Element]) -> bool:
    is_short = sum(sizes[item] for item in items) <= _LONGEST_ITEM * len(items)
    has_siblings = len({item.getparent() for item in items}) * 2 <= len(items)
    return len(items) >= _FEWEST_ITEMS and is_short and has_siblings


def _as_run(items: list[Element], texts: set[Element]) -> SimilarItems | None:
    """Return the run, if most of its items are built alike, of a link or of several parts."""
    parts = {item: _parts(item, texts)[: 2 * _MAX_FIELDS] for item in items[:_SAMPLE]}
    builds = [{(tag_of(part), *classes_of(part)[:1]) for part in own} for own in parts.values()]
    shared = Counter(part for build in builds for part in build)
    usual = {part for part, number in shared.items() if 3 * number >= 2 * len(parts)}

    def is_typical(item: Element, build: set[tuple[str, ...]]) -> bool:
        is_link = item.xpath("boolean(descendant-or-self::a[@href])")
        return 2 * len(build & usual) >= len(build) and (len(parts[item]) > 1 or is_link)

    typical = sum(map(is_typical, parts, builds))
    return SimilarItems(items, parts) if 3 * typical >= 2 * len(parts) else None


def _parts(element: Element, texts: set[Element]) -> list[Element]:
    """Return the outermost elements that hold text of their own, or just a price in pieces."""
    if element.tag == "button":
        return []
    if element in texts or element.tag in HEADINGS or element.tag == "td":
        return [element] if text_of(element) else []
    parts = [part for child in element.iterchildren("*") for part in _parts(child, texts)]
    is_split = len(parts) > 1 and not any(PRICE.search(text_of(part)) for part in parts)
    return [element] if is_split and _is_price(element) and element.tag != "tr" else parts


def _within(item: Element, part: Element) -> str:
    """Return a selector whose first match in an item is this part."""
    if part is item:
        return _SELF
    names = [name for name in names_of(part) if not name.startswith("#")]
    tags = [] if part.tag in ("div", "span", "td") else [tag_of(part)]
    boxes = islice(part.iterancestors(), _depth(part, item) - 1)
    inside = [f"{name} {own}" for box in boxes for name in classes_of(box)[:1] for own in tags]
    for selector in (*names, *tags):
        if _first(item, selector) is part and (selector in names or not inside):
            return selector
    for selector in (*inside, *[by_position(part, item)] * (part.getparent() is item)):
        if _first(item, selector) is part:
            return selector
    steps = islice((part, *part.iterancestors()), _depth(part, item))
    places = [len(list(step.itersiblings("*", preceding=True))) + 1 for step in steps]
    return _SELF + "".join(f"/*[{place}]" for place in reversed(places))


def _first(item: Element, selector: str) -> Element | None:
    return next(filter(is_shown, select(item, selector)), None)


def _named(selector: str, parts: list[Element], taken: list[ItemField]) -> ItemField:
    part, names = parts[0], {field.name for field in taken}
    kind: Literal["price", "date"] | None = None
    if all(map(_is_price, parts)) and price_in(part):
        kind = "price"
    elif part.xpath("boolean(descendant-or-self::time[@datetime])") and len(text_of(part)) < 40:
        kind = "date"
    is_struck = part.xpath("boolean(ancestor-or-self::*[self::del or self::s])")
    is_first_link = not taken and part.xpath("boolean(ancestor-or-self::a | a)")
    # The last word of a name says most, as in `.card__stock` and `[itemprop="brand"]`.
    written = [_column_of(part), *(re.findall("[A-Za-z]+", name)[-1] for name in names_of(part))]
    wishes = [
        "old_price" if is_struck and _is_price(part) else "price" * (kind == "price"),
        "title" if not kind and not written[0] and (_is_heading(part) or is_first_link) else None,
        *(re.sub(r"\W+", "_", name.lower()).strip("_")[:30] for name in written),
        kind or "text",
        *(f"{kind or 'text'}_{number}" for number in range(2, len(names) + 3)),
    ]
    name = next(name for name in wishes if name and name not in {*names, "url"})
    return ItemField(name, selector, kind)


def _column_of(part: Element) -> str:
    """Return the heading of a cell's column, if it has one."""
    heads = part.xpath("self::td/ancestor::table[1]//tr[th and not(td)][1]/th")
    number = len(list(part.itersiblings("td", "th", preceding=True)))
    return text_of(heads[number]) if number < len(heads) else ""


def _is_noise(parts: list[Element]) -> bool:
    texts = [text_of(part) for part in parts]
    if all(part.xpath("boolean(self::time[@datetime])") for part in parts):
        return False
    is_rank = len(texts) > 2 and all(t.strip("#.)") == str(n) for n, t in enumerate(texts, 1))
    moving = sum(bool(RELATIVE_TIME.search(t) or vocabulary("counters").search(t)) for t in texts)
    return is_rank or 2 * moving > len(texts) or not any(map(str.isalnum, "".join(texts)))


def _is_price(element: Element) -> bool:
    text = " ".join(text_of(element).split())
    return len(text) <= _LONGEST_PRICE and bool(PRICE.search(text))


def _is_heading(element: Element) -> bool:
    family = (*islice(element.iterancestors(), 2), *element.iter("*"))
    return any(relative.tag in HEADINGS for relative in family)


def _depth(element: Element, ancestor: Element) -> int:
    return [element, *element.iterancestors()].index(ancestor)
