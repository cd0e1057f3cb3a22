"""Lists the parts of a page that someone may want to watch or to ignore."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from ujin.diff.report import clip
from ujin.extract.embedded import WRAPPER
from ujin.extract.layout import HEADINGS, PRICE, Block, blocks_of
from ujin.extract.selectors import names_of
from ujin.extract.similar import SimilarItems, find_similar
from ujin.extract.text import text_of
from ujin.extract.tree import Element

_MAX_PARTS, _MAX_RUNS, _MAX_PRICES, _LABEL_CHARS = 150, 8, 20, 70
_NOUNS = {"table": "Table", "tr": "Row", "ul": "List", "ol": "List", "main": "Main part"}


class PagePart(NamedTuple):
    element: Element
    label: str
    group: Literal["list", "content", "furniture"]


def is_pickable(element: Element) -> bool:
    """Return whether a selector can name an element, and it is less than the whole page."""
    return element.tag not in ("html", "body", WRAPPER)


class PageParts:
    """The parts of one page: its runs of similar items, its content and its furniture."""

    def __init__(self, root: Element) -> None:
        self.root, self._blocks = root, blocks_of(root)
        self._lines, self._content_lines = Counter[Element](), Counter[Element]()
        self._first: dict[Element, Block] = {}
        for block in self._blocks:
            for element in (block.element, *block.element.iterancestors()):
                self._lines[element] += 1
                self._content_lines[element] += not block.furniture
                self._first.setdefault(element, block)

    @cached_property
    def furniture(self) -> dict[Element, str]:
        """The outermost elements that hold nothing but furniture, each with its name."""
        return {
            element: block.furniture
            for element, block in self._first.items()
            if block.furniture and not self._content_lines[element]
            if self._content_lines[element.getparent()]  # type: ignore[index]
        }

    @cached_property
    def runs(self) -> list[SimilarItems]:
        return find_similar(self.root)

    @property
    def is_price_list(self) -> bool:
        """Whether the first price is that of one item among several, as on a shop's shelf."""
        return any(self.run_around(element) for element in self._prices()[:1])

    def run_around(self, element: Element) -> SimilarItems | None:
        """Return the nearest run that an element is in, passing over an item's own links."""
        by_item = {item: run for run in self.runs for item in run.items}
        around = (by_item[up] for up in (element, *element.iterancestors()) if up in by_item)
        usable = [run for run in around if run.fields]
        rich = (run for run in usable if sum(field.type != "url" for field in run.fields) > 1)
        return next(rich, next(iter(usable), None))

    def listed(self) -> list[PagePart]:
        """Return the largest runs, and then the larger parts and the prices in the page's order."""
        runs = [run for run in self.runs if self._content_lines[run.items[0]]]
        runs.sort(key=lambda run: -sum(self._lines[item] for item in run.items))
        parts = [
            PagePart(run.items[0], f"{len(run.items)} items: {self._starts(run.items)}", "list")
            for run in runs[:_MAX_RUNS]
            if self.run_around(run.items[0]) is run
        ]
        chosen = {*self._largest(), *self._prices()[:_MAX_PRICES]}
        for element in (e for e in self.root.iter() if e in chosen and is_pickable(e)):
            name = self.furniture.get(element)
            label = f"{name.capitalize()}: {self._starts([element])}" if name else None
            parts.append(
                PagePart(element, label or self._label(element), "furniture" if name else "content")
            )
        return parts

    def _prices(self) -> list[Element]:
        return [b.element for b in self._blocks if not b.furniture and PRICE.search(b.text)]

    def _largest(self) -> Iterator[Element]:
        """Yield the parts level by level, without the boxes that only wrap another."""
        waiting, room = deque([self.root]), _MAX_PARTS
        while waiting and room:
            element = waiting.popleft()
            children = [child for child in element.iterchildren("*") if self._lines[child]]
            is_named = element.tag in _NOUNS or bool(names_of(element))
            own_text = (element.text, *(child.tail for child in element))
            is_wrapper = len(children) == 1 and not "".join(filter(None, own_text)).strip()
            if is_wrapper and self._lines[element] == 1:
                is_wrapper = text_of(children[0]) == text_of(element)
            if element in self.furniture or (
                is_pickable(element)
                and (not is_wrapper or (is_named and not names_of(children[0])))
            ):
                room -= 1
                yield element
            is_one_line = self._lines[element] == 1 and not is_wrapper
            if element not in self.furniture and not is_one_line:
                waiting += children

    def _label(self, element: Element) -> str:
        if (lines := self._lines[element]) == 1:
            noun = "Heading: " * (element.tag in HEADINGS)
            return noun + clip(text_of(element), _LABEL_CHARS)
        noun = _NOUNS.get(str(element.tag), "Section")
        return f"{noun} of {lines} lines: {self._starts([element])}"

    def _starts(self, elements: list[Element]) -> str:
        firsts = (self._first[element].text for element in elements[:3] if element in self._first)
        return clip(", ".join(firsts) or "…", _LABEL_CHARS)
