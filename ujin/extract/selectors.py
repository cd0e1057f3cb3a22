"""Chooses a selector for an element, preferring what a small redesign leaves alone.

That is, in order: a name of its own, such a name within a named ancestor, the label beside it, and
only then its position. Names that a build tool made up, or that say how an element looks or what
state it is in, are passed over.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

from ujin.extract.embedded import WRAPPER
from ujin.extract.layout import HEADINGS
from ujin.extract.text import is_shown, text_of
from ujin.extract.tree import Element, select
from ujin.extract.volatile import counted_path

_NAME = re.compile(r"[A-Za-z][A-Za-z_-]*(?:\d{1,2})?")
# A CSS module keeps the name that its author gave, and adds a hash: `Price_value__3xK9a`.
_MODULE = re.compile(r"([A-Za-z][A-Za-z-]*_[A-Za-z][A-Za-z-]*__)[\w-]{5}")
_GENERATED = re.compile(r"^(?:css|sc|jsx?|svelte|astro|ng|ember|radix|emotion)(?:-|\d)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]")
_LOOKS = re.compile(
    r"""(?:[mp][trblxyse]?|[whgz]|gap|space|col|row|order|offset|text|font|fw|fs|bg|border|rounded
    |shadow|flex|grid|d|items|justify|align|self|leading|tracking|overflow|float|pull|max|min|top
    |bottom|left|right|opacity|cursor|transition|duration|animate|ai|jc|u)-.*|[a-z]{1,3}\d+
    |.*-(?:color|size|text|spacing)-.*|.*nowrap
    |row|col|flex|grid|block|inline|relative|absolute|fixed|sticky|container|wrap|wrapper|inner
    |outer|clearfix|clear|left|right|center|bold|italic|uppercase|underline|truncate|small|large|big
    |border|rounded|shadow|group|transition|red|green|blue|yellow|orange|gr[ae]y""",
    re.VERBOSE,
)
_STATES = re.compile(
    r"""^(?:is|has|no|not)[-_]|--|(?:^|[-_])(?:active|current|selected|open|closed|visible|hidden
    |show|loaded|disabled|enabled|odd|even|first|last|new|featured|on-?sale|(?:in|out-?of)-?stock
    |(?:un)?available|sold-?out|up|down|ok|success|warning|danger|error|positive|negative)$""",
    re.VERBOSE | re.IGNORECASE,
)
_NAMING_ATTRIBUTES = ("itemprop", "data-testid", "data-test", "data-test-id", "data-qa", "data-cy")
_TELLING_TAGS = frozenset(
    ["main", "h1", "article", "table", "nav", "header", "footer", "aside", "time", "address", "dl"]
)
_TAG = re.compile(r"[a-z][a-z\d-]*")
_LABEL = re.compile(r"[^\d\"\n]{3,40}")
_MAX_ANCHORS = 4


def selector_for(element: Element, others: Sequence[Element] = (), *, strict: bool = False) -> str:
    """Return a selector that matches just this element, and just one in `others` if it can.

    `others` are the roots of other fetches of the page. A `strict` selector by position matches
    nothing once a sibling is added, as one that hides a part should.
    """
    root = element.getroottree().getroot()
    for selector in chain(_by_name(element), _by_label(element)):
        is_unique = shown_matches(root, selector) == [element]
        if is_unique and all(len(shown_matches(other, selector)) == 1 for other in others):
            return selector
    is_counted = strict and shown_matches(root, counted_path(element)) == [element]
    return counted_path(element) if is_counted else by_position(element)


def shown_matches(root: Element, selector: str) -> list[Element]:
    return [m for m in select(root, selector) if not isinstance(m, str) and is_shown(m)]


def names_of(element: Element) -> list[str]:
    """Return the simple selectors that say what an element is, the most lasting first."""
    values = ((name, element.get(name, "")) for name in _NAMING_ATTRIBUTES)
    names = [f'[{name}="{value}"]' for name, value in values if _NAME.fullmatch(value)]
    if _is_chosen(name := element.get("id", "")):
        names.insert(0, f"#{name}")
    names += classes_of(element)
    is_telling = element.tag in _TELLING_TAGS or ("-" in tag_of(element) and element.tag != WRAPPER)
    return [*names, tag_of(element)] if is_telling else names


def anchors_of(element: Element) -> Iterator[str]:
    """Yield a name for each of an element's nearest ancestors that has one to itself."""
    return islice(filter(None, map(_unique_name, element.iterancestors())), _MAX_ANCHORS)


def classes_of(element: Element) -> list[str]:
    """Return a selector for each class that says what an element is."""
    selectors = _class_selectors(element.get("class", ""))
    # In `<b class=pending>Pending</b>`, the class goes when the text does.
    own = f".{(element.text or '').strip().lower().replace(' ', '-')}"
    return [selector for selector in selectors if selector.lower() != own]


def tag_of(element: Element) -> str:
    """Return an element's tag as a selector, which is `*` for a tag such as `o:p`."""
    return tag if _TAG.fullmatch(tag := str(element.tag)) and tag != WRAPPER else "*"


def by_position(element: Element, top: Element | None = None) -> str:
    """Return a CSS selector of child steps from `top`, or else from the nearest named ancestor."""
    steps = list[str]()
    for step in (element, *element.iterancestors()):
        if step is top:
            break
        if top is None and (name := "body" if step.tag == "body" else _unique_name(step)):
            steps.append(f"{name} > " if steps else name)
            break
        if step.tag == WRAPPER:  # which no selector matches, and which is no sibling
            steps.append(" ")
            continue
        tag = tag_of(step)
        siblings = [s for s in _siblings(step) if s.tag != WRAPPER and tag in ("*", s.tag)]
        nth = f":nth-{'child' if tag == '*' else 'of-type'}({siblings.index(step) + 1})"
        steps.append(tag + nth * (len(siblings) > 1) + " > " * bool(steps))
    return "".join(reversed(steps)).replace(">  ", "").strip()


@lru_cache(maxsize=4096)
def _class_selectors(attribute: str) -> tuple[str, ...]:
    selectors = []
    for name in attribute.split()[:20]:
        if module := _MODULE.fullmatch(name):
            selectors.append(f'[class*="{module[1]}"]')
        elif _is_chosen(name) and not (_LOOKS.fullmatch(name) or _STATES.search(name)):
            selectors.append(f".{name}")
    return tuple(selectors)


def _is_chosen(name: str) -> bool:
    """Return whether a person chose a name. A hash such as `kXpQzA` falls into no words."""
    words = _WORD.findall(name)
    scraps = sum(len(word) < 3 for word in words)
    is_hash = not name.islower() and 2 * scraps >= len(words)
    return bool(_NAME.fullmatch(name)) and not (is_hash or _GENERATED.search(name))


def _unique_name(element: Element) -> str | None:
    root = element.getroottree().getroot()
    return next((name for name in names_of(element)[:3] if select(root, name) == [element]), None)


def _siblings(element: Element) -> list[Element]:
    parent = element.getparent()
    return [element] if parent is None else list(parent.iterchildren("*"))


def _by_name(element: Element) -> Iterator[str]:
    names = names_of(element)
    yield from names
    for anchor in anchors_of(element):
        # A bare `div` or `span` is what a redesign adds more of.
        tags = [] if element.tag in ("div", "span") else [tag_of(element)]
        yield from (f"{anchor} {name}" for name in (*names[:3], *tags))


def _by_label(element: Element) -> Iterator[str]:
    """Yield XPaths that find an element by the words before it, within it, or at its start."""
    tag = tag_of(element)
    if (own := _label(element.text or "", whole=False)) and own != text_of(element):
        yield f'//{tag}[starts-with(normalize-space(), "{own}")]'
    for box in islice((element, *element.iterancestors()), 4):
        inner = "" if box is element else f"//{tag}{_class_test(element)}"
        children = list(box.iterchildren("*"))
        if children and children[0] is not element and (test := _label_test(children[0])):
            yield f"//{tag_of(box)}[{test}]{inner}"
            if element in children:  # a cell of a row with several
                number = [child for child in children if child.tag == element.tag].index(element)
                yield f"//{tag_of(box)}[{test}]/{tag}[{number + 1}]"
        before = next(box.itersiblings("*", preceding=True), None)
        if before is not None and (test := _label_test(before)):
            yield f"//{test}/following-sibling::{tag_of(box)}[1]{inner}"


def _label_test(element: Element) -> str | None:
    text = element.xpath("normalize-space()")
    is_label = element.tag in (*HEADINGS, "th", "td", "dt", "label", "b", "strong", "caption")
    label = _label(text, whole=True) if is_label or text.endswith(":") else None
    return label and f'{tag_of(element)}[normalize-space()="{label}"]'


def _label(text: str, *, whole: bool) -> str | None:
    """Return a short text that has no number or, unless it must be `whole`, its part to a colon."""
    text = text if whole else "".join(text.strip().partition(":")[:2]) * (":" in text)
    return text if _LABEL.fullmatch(text) and text.replace("\xa0", " ").isprintable() else None


def _class_test(element: Element) -> str:
    names = [name[1:] for name in classes_of(element) if name.startswith(".")]
    return f'[contains(@class, "{names[0]}")]' if names else ""
