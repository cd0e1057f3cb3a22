"""Selectors for the parts of a page whose text differs from one fetch to the next."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ujin.extract.noise import is_advert
from ujin.extract.text import is_shown, text_of
from ujin.extract.tree import Element, owner, select

# One with a number in it may be made anew for each page.
_LASTING = re.compile(r"[A-Za-z_][A-Za-z_-]*(?:\d{1,2})?")
_WORD = re.compile(r"[^\W\d]+")
#: So many words in a row that stay are content, and no label.
_SENTENCE = 6
_NEVER = ("html", "body", "main", "h1")


class Fetch:
    """One version of a page, and the lines of it that the other lacks."""

    def __init__(self, root: Element, lines: Sequence[str]) -> None:
        self.root, self._lines = root, "\n".join(lines)
        nodes = ((owner(node), " ".join(node.split())) for node in root.xpath("//text()"))
        self.texts = [(e, text) for e, text in nodes if text and e is not None and is_shown(e)]
        self.size = sum(len(text) for _, text in self.texts)
        self.restless: list[Element] = []
        #: Those of them whose text has no long part that stays.
        self._expendable: set[Element] = set()

    def set_against(self, other: "Fetch") -> None:
        surplus = Counter(text for _, text in self.texts) - Counter(t for _, t in other.texts)
        found = [(e, text) for e, text in self.texts if text in surplus and text in self._lines]
        self.restless = [element for element, _ in found]
        theirs = {run for line in other._lines.split("\n") for run in _runs(line)}
        lasting = {e for e, text in self.texts if text not in surplus and _WORD.search(text)}
        lasting |= {e for e, text in found if not theirs.isdisjoint(_runs(text))}
        self._expendable = set(self.restless) - lasting

    def is_noise(self, element: Element) -> bool:
        """Whether all its text is restless; or the page calls it an advert, label and all."""
        size = len(text_of(element))
        if element.tag in _NEVER or element.find(".//h1") is not None:
            return False
        if size < self.size / 2 and _is_slot(element):
            return True
        inside = set(element.iter())
        return size <= max(self.size / 2, 200) and all(
            e in self._expendable for e, _ in self.texts if e in inside
        )


def selectors_for(first: Fetch, second: Fetch) -> list[str]:
    first.set_against(second)
    second.set_against(first)
    found: list[str] = []
    for fetch in (first, second):
        covered = {e for selector in found for m in select(fetch.root, selector) for e in m.iter()}
        for element in fetch.restless:
            if element not in covered and (selector := _selector(element, fetch, (first, second))):
                found.append(selector)
                covered |= {e for match in select(fetch.root, selector) for e in match.iter()}
    return found


def _selector(element: Element, fetch: Fetch, both: Sequence[Fetch]) -> str | None:
    """For the widest box around it, since the next advert may be laid out differently."""
    boxes = [box for box in (element, *element.iterancestors()) if fetch.is_noise(box)][::-1]
    named = [selector for box in boxes for selector in _names(box)]
    for selector in (*named, *map(_path, boxes[:1])):
        matches = [(one, match) for one in both for match in select(one.root, selector)]
        # A name that one fetch lacks is that advert's own, unless the whole box comes and goes.
        lasts = len({one for one, _ in matches}) == 2 or not all(one.restless for one in both)
        if matches and lasts and all(one.is_noise(match) for one, match in matches):
            return selector
    return named[0] if named and is_advert(boxes[0]) else None


def _runs(text: str) -> Iterator[tuple[str, ...]]:
    words = _WORD.findall(text)
    return zip(*(words[start:] for start in range(_SENTENCE)), strict=False)


def _is_slot(element: Element) -> bool:
    name = element.makeelement("div", {"class": element.get("id", "")})
    return is_advert(element) or (is_advert(name) and len(text_of(element)) < 300)


def _names(element: Element) -> Iterator[str]:
    if _LASTING.fullmatch(name := element.get("id", "")):
        yield f"#{name}"
    yield from (f".{name}" for name in element.get("class", "").split() if _LASTING.fullmatch(name))
    if element.tag in ("aside", "time", "ins", "marquee"):
        yield str(element.tag)


def _path(element: Element) -> str:
    """From the nearest element with an id. An edit above it can move it, so it comes last."""
    steps = []
    for step in (element, *element.iterancestors()):
        if step.tag == "body" or _LASTING.fullmatch(step.get("id", "")):
            steps.append("body" if step.tag == "body" else f"#{step.get('id')}")
            break
        tag = str(step.tag) if _LASTING.fullmatch(str(step.tag)) else "*"
        place = 1 + sum(1 for _ in step.itersiblings(tag, preceding=True))
        steps.append(f"{tag}:nth-{'child' if tag == '*' else 'of-type'}({place})")
    return " > ".join(reversed(steps))
