"""Selectors for the parts of a page whose text differs from one fetch to the next."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ujin.extract.noise import is_advert, is_labelled
from ujin.extract.text import is_shown, text_of
from ujin.extract.tree import Element, owner, select

# One with a number in it may be made anew for each page.
_LASTING = re.compile(r"[A-Za-z_][A-Za-z_-]*(?:\d{1,2})?")
_WORD = re.compile(r"[^\W\d]+")
#: So many words in a row that stay are content, and no label.
_SENTENCE = 6
#: A page with more such parts is live data, which somebody may well want to watch.
_MOST_TRIES = 20
_BANNER = re.compile(r"(?:[\w-]+-)?(?:banner|promo|sponsor)(?:-[\w-]+)?")
_NEVER = ("html", "body", "main", "h1")


class FetchedPage:
    """One version of a page, and the lines of it that the other lacks."""

    def __init__(self, root: Element, lines: Sequence[str]) -> None:
        self.root, self._lines = root, "\n".join(lines)
        nodes = ((owner(node), " ".join(node.split())) for node in root.xpath("//text()"))
        self.texts = [(e, text) for e, text in nodes if text and e is not None and is_shown(e)]
        self.size = sum(len(text) for _, text in self.texts)
        self.restless: list[Element] = []
        self._holding: set[Element] = set()
        self._astir: set[Element] = set()

    def set_against(self, other: "FetchedPage") -> None:
        surplus = Counter(text for _, text in self.texts) - Counter(t for _, t in other.texts)
        found = [(e, text) for e, text in self.texts if text in surplus and text in self._lines]
        self.restless = list(dict.fromkeys(element for element, _ in found))
        theirs = {run for line in other._lines.split("\n") for run in _runs(line)}
        lasting = {e for e, text in self.texts if text not in surplus and _WORD.search(text)}
        lasting |= {e for e, text in found if not theirs.isdisjoint(_runs(text))}
        digits = {e for e, text in self.texts if len(text) == 1}  # the still ones of an odometer
        expendable = {*self.restless, *digits} - lasting
        # Each element that has other text within it.
        self._holding = {
            box for e, _ in self.texts if e not in expendable for box in (e, *e.iterancestors())
        }
        self._astir = {box for e in self.restless for box in (e, *e.iterancestors())}

    def is_noise(self, element: Element) -> bool:
        """Whether all its text is restless; or the page calls it an advert, label and all."""
        is_all_astir = element in self._astir and element not in self._holding
        if element.tag in _NEVER or not (is_all_astir or _is_slot(element)):
            return False
        return element.find(".//h1") is None and len(text_of(element)) <= max(self.size / 2, 200)


def selectors_for(
    first: FetchedPage, second: FetchedPage, *, only_adverts: bool = False
) -> list[str]:
    first.set_against(second)
    second.set_against(first)
    found: list[str] = []
    tries = _MOST_TRIES
    for fetch in (first, second):
        covered = {e for selector in found for m in select(fetch.root, selector) for e in m.iter()}
        for element in fetch.restless:
            is_wanted = not only_adverts or any(map(_is_slot, (element, *element.iterancestors())))
            if element in covered or not is_wanted or (tries := tries - 1) < 0:
                continue
            if selector := _selector(element, fetch, (first, second)):
                found.append(selector)
                covered |= {e for match in select(fetch.root, selector) for e in match.iter()}
    return found


def _selector(element: Element, fetch: FetchedPage, both: Sequence[FetchedPage]) -> str | None:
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
    is_likely = is_advert(name) or is_labelled(element, _BANNER) or is_labelled(name, _BANNER)
    return is_advert(element) or (is_likely and len(text_of(element)) < 300)


def _names(element: Element) -> Iterator[str]:
    if _LASTING.fullmatch(name := element.get("id", "")):
        yield f"#{name}"
    yield from (f".{name}" for name in element.get("class", "").split() if _LASTING.fullmatch(name))
    if element.tag in ("aside", "time", "ins", "marquee"):
        yield str(element.tag)


def _path(element: Element) -> str:
    """By position, from the nearest id. It counts the siblings too, so that when one is put in, it
    matches nothing, and does not hide the newcomer."""
    steps = []
    for step in (element, *element.iterancestors()):
        if step.tag == "body" or _LASTING.fullmatch(step.get("id", "")):
            steps.append("//body" if step.tag == "body" else f"//*[@id='{step.get('id')}']")
            break
        tag = str(step.tag) if _LASTING.fullmatch(str(step.tag)) else "*"
        before, after = (len(list(step.itersiblings(tag, preceding=way))) for way in (True, False))
        steps.append(f"{tag}[position()={before + 1} and last()={before + after + 1}]")
    return "/".join(reversed(steps))
