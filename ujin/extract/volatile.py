"""Suggests selectors for the parts of a page whose text differs from one fetch to the next."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ujin.extract.noise import is_advert, is_labelled
from ujin.extract.text import is_shown, text_of
from ujin.extract.tree import Element, owner, select

# An id or a class with a long number in it may be generated anew for each request.
_STABLE = re.compile(r"[A-Za-z_][A-Za-z_-]*(?:\d{1,2})?")
_WORD = re.compile(r"[^\W\d]+")
#: This many unchanged words in a row are content, and not the label of a varying value.
_SENTENCE_WORDS = 6
#: A page with more varying parts than this is live data, which a user may well want to watch.
_MAX_TRIES = 20
_BANNER = re.compile(r"(?:[\w-]+-)?(?:banner|promo|sponsor)(?:-[\w-]+)?")
_NEVER_NOISE = ("html", "body", "main", "h1")


class FetchedPage:
    """One of two fetches of a page. `lines` are its lines that the other fetch lacks."""

    def __init__(self, root: Element, lines: Sequence[str]) -> None:
        self.root, self._lines = root, "\n".join(lines)
        nodes = ((owner(node), " ".join(node.split())) for node in root.xpath("//text()"))
        self.texts = [(e, text) for e, text in nodes if text and e is not None and is_shown(e)]
        self.size = sum(len(text) for _, text in self.texts)
        self.varying: list[Element] = []
        self._around_stable: set[Element] = set()
        self._around_varying: set[Element] = set()

    def compare_with(self, other: "FetchedPage") -> None:
        surplus = Counter(text for _, text in self.texts) - Counter(t for _, t in other.texts)
        differing = [(e, text) for e, text in self.texts if text in surplus and text in self._lines]
        self.varying = list(dict.fromkeys(element for element, _ in differing))
        theirs = {run for line in other._lines.split("\n") for run in _runs(line)}
        stable = {e for e, text in self.texts if text not in surplus and _WORD.search(text)}
        stable |= {e for e, text in differing if not theirs.isdisjoint(_runs(text))}
        digits = {e for e, text in self.texts if len(text) == 1}  # a counter's unchanged digits
        expendable = {*self.varying, *digits} - stable
        # These elements contain some text that is not expendable.
        self._around_stable = {
            box for e, _ in self.texts if e not in expendable for box in (e, *e.iterancestors())
        }
        self._around_varying = {box for e in self.varying for box in (e, *e.iterancestors())}

    def is_noise(self, element: Element) -> bool:
        """Return whether all of an element's text varies, or the page marks it as an advert."""
        all_varies = element in self._around_varying and element not in self._around_stable
        if element.tag in _NEVER_NOISE or not (all_varies or _is_slot(element)):
            return False
        return element.find(".//h1") is None and len(text_of(element)) <= max(self.size / 2, 200)


def selectors_for(
    first: FetchedPage, second: FetchedPage, *, only_adverts: bool = False
) -> list[str]:
    first.compare_with(second)
    second.compare_with(first)
    selectors: list[str] = []
    tries = _MAX_TRIES
    for fetch in (first, second):
        covered = {e for known in selectors for m in select(fetch.root, known) for e in m.iter()}
        for element in fetch.varying:
            is_wanted = not only_adverts or any(map(_is_slot, (element, *element.iterancestors())))
            if element in covered or not is_wanted or (tries := tries - 1) < 0:
                continue
            if selector := _selector(element, fetch, (first, second)):
                selectors.append(selector)
                covered |= {e for match in select(fetch.root, selector) for e in match.iter()}
    return selectors


def _selector(element: Element, fetch: FetchedPage, both: Sequence[FetchedPage]) -> str | None:
    """Return a selector for the widest noisy box, as the next advert's layout may differ."""
    boxes = [box for box in (element, *element.iterancestors()) if fetch.is_noise(box)][::-1]
    named = [selector for box in boxes for selector in _names(box)]
    for selector in (*named, *map(counted_path, boxes[:1])):
        matches = [(one, match) for one in both for match in select(one.root, selector)]
        # A name that one fetch lacks is that advert's own, unless the whole box comes and goes.
        lasts = len({one for one, _ in matches}) == 2 or not all(one.varying for one in both)
        if matches and lasts and all(one.is_noise(match) for one, match in matches):
            return selector
    return named[0] if named and is_advert(boxes[0]) else None


def _runs(text: str) -> Iterator[tuple[str, ...]]:
    words = _WORD.findall(text)
    return zip(*(words[start:] for start in range(_SENTENCE_WORDS)), strict=False)


def _is_slot(element: Element) -> bool:
    name = element.makeelement("div", {"class": element.get("id", "")})
    is_likely = is_advert(name) or is_labelled(element, _BANNER) or is_labelled(name, _BANNER)
    return is_advert(element) or (is_likely and len(text_of(element)) < 300)


def _names(element: Element) -> Iterator[str]:
    if _STABLE.fullmatch(name := element.get("id", "")):
        yield f"#{name}"
    yield from (f".{name}" for name in element.get("class", "").split() if _STABLE.fullmatch(name))
    if element.tag in ("aside", "time", "ins", "marquee"):
        yield str(element.tag)


def counted_path(element: Element) -> str:
    """Return an XPath by position, from the nearest id.

    The path counts siblings too, so once one is added it matches nothing and hides no new content.
    """
    steps = []
    for step in (element, *element.iterancestors()):
        if step.tag == "body" or _STABLE.fullmatch(step.get("id", "")):
            steps.append("//body" if step.tag == "body" else f"//*[@id='{step.get('id')}']")
            break
        tag = str(step.tag) if _STABLE.fullmatch(str(step.tag)) else "*"
        before, after = (len(list(step.itersiblings(tag, preceding=way))) for way in (True, False))
        steps.append(f"{tag}[position()={before + 1} and last()={before + after + 1}]")
    return "/".join(reversed(steps))
