"""The `links` mode, which finds a page's headlines and leaves out its menus and adverts."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from lxml import etree

from ujin.extract.document import Document, Source
from ujin.extract.text import UNSEEN, hides, text_of
from ujin.extract.tree import Element, select
from ujin.extract.urls import clean_url

if TYPE_CHECKING:
    from ujin.extract.profile import Profile

MOST_LINKS = 200

_ENOUGH_LINKS = 5
_MIN_CHARS = 30
_FURNITURE = frozenset(["nav", "footer", "aside", *UNSEEN])
_ROLES = frozenset(["navigation", "contentinfo", "complementary", "banner", "menu", "dialog"])
_FURNITURE_CLASS = re.compile(
    r"(?:^|\s)(?!(?:has|with|no|is|show|category|tag)[-_])(?:[\w-]*[-_])?"
    r"(?:nav(?:bar|igation)?|menu|footer|side-?bar|promo(?:s|tion)?|ads?|advert\w*|sponsor\w*"
    r"|breadcrumbs?|newsletter|cookies?|social|outbrain|taboola)(?![a-z])"
)
_NO_STORY = re.compile(
    r"/(?:shop|store|cart|basket|checkout|account|my-?account|log-?in|log-?out|sign-?(?:in|up)"
    r"|register|subscribe|subscriptions?|newsletters?|coupons?|advertise|privacy(?:-policy)?"
    r"|terms(?:-of-\w+)?|cookie-policy)(?:/|$)",
    re.IGNORECASE,
)
# Scripts with no spaces between words: Chinese and Japanese; then Thai, Lao, Burmese and Khmer.
_DENSE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
_SYLLABLES = re.compile(r"[\uac00-\ud7af]")
_CANDIDATES = etree.XPath("/descendant::a[@href][string-length(normalize-space()) >= 10]")


class _Place(NamedTuple):
    """The kinds of page region that an element lies within."""

    furniture: bool = False
    #: Whether a class or id suggests furniture, which is weaker evidence than a tag or a role.
    suspect: bool = False
    main: bool = False
    article: bool = False


def extract_links(html: Source, base_url: str = "") -> list[dict[str, str]]:
    """Return `{url, text}` for each headline, in the page's order."""
    return headlines(Document.of(html, base_url))


def headlines(
    page: Document, profile: "Profile | None" = None, seconds: float = 1.0
) -> list[dict[str, str]]:
    """Return the headlines, by a site's `profile` if given. Each of its regexes gets `seconds`."""
    read, links = partial(_read, page, profile, seconds), {}
    if profile and profile.link_selectors:
        links = read(_selected(page, profile.link_selectors), chosen=True)
    if len(links) < _ENOUGH_LINKS:
        for url, text in _generic(page, read).items():
            links.setdefault(url, text)
    return [{"url": url, "text": text} for url, text in links.items()][:MOST_LINKS]


def _selected(page: Document, selectors: Iterable[str]) -> Iterator[Element]:
    for match in (match for selector in selectors for match in select(page.root, selector)):
        if not isinstance(match, str):  # a heading may be within its link, or around it
            yield from match.xpath("ancestor-or-self::a[@href][1] | .//a[@href]")


def _generic(page: Document, read: Callable[[Iterable[Element]], dict[str, str]]) -> dict[str, str]:
    places: dict[Element, _Place] = {}
    anchors = [(a, _place(a, places)) for a in _CANDIDATES(page.root) if _may_be_headline(a)]
    anchors = [(anchor, place) for anchor, place in anchors if not place.furniture]
    clean = [(anchor, place) for anchor, place in anchors if not place.suspect]
    if main := read(anchor for anchor, place in clean if place.main):
        return main
    within = read(anchor for anchor, place in clean if place.article)
    if len(within) >= _ENOUGH_LINKS:
        return within
    if links := read(anchor for anchor, _ in clean):
        return links
    # Some sites call every story a promo.
    links = read(anchor for anchor, _ in anchors)
    return links if len(links) >= _ENOUGH_LINKS else {}


def _may_be_headline(anchor: Element) -> bool:
    """Return whether a link's text is long enough. Most links fail this cheap first test."""
    text = "".join(anchor.itertext()) if len(anchor) else anchor.text or ""
    return len(text.strip()) >= _MIN_CHARS or not text.isascii()


def _place(element: Element | None, known: dict[Element, _Place]) -> _Place:
    if element is None or element.tag in ("body", "html"):
        return _Place()
    if element not in known:
        outer, tag, role = _place(element.getparent(), known), element.tag, element.get("role")
        names = f"{element.get('class', '')[:300]} {element.get('id', '')[:100]}".lower()
        main = tag == "main" or role == "main"
        is_masthead = tag == "header" and not (outer.main or outer.article) and _has_menu(element)
        known[element] = _Place(
            outer.furniture or tag in _FURNITURE or role in _ROLES or is_masthead or hides(element),
            # A wrapper around the main content is often named for the sidebar beside it.
            not main and (outer.suspect or _names_furniture(names)),
            outer.main or main,
            outer.article or tag == "article",
        )
    return known[element]


@lru_cache(maxsize=8192)
def _names_furniture(names: str) -> bool:
    return _FURNITURE_CLASS.search(names) is not None


def _has_menu(header: Element) -> bool:
    """Return whether a header is the site's. A story card's header has little but a headline."""
    parent = header.getparent()
    return (parent is not None and parent.tag == "body") or bool(header.xpath(".//nav | .//ul"))


def _read(
    page: Document,
    profile: "Profile | None",
    seconds: float,
    anchors: Iterable[Element],
    *,
    chosen: bool = False,
) -> dict[str, str]:
    """Map each headline's URL to its text. Anchors `chosen` by a profile pass fewer checks."""
    links: dict[str, str] = {}
    own = clean_url(page.url)
    excluded = profile.excluded(page.root) if profile else set()
    shortest = profile.min_title_chars if profile else None
    for anchor in anchors:
        if len(links) >= MOST_LINKS:
            break
        heading = next(anchor.iter("h1", "h2", "h3", "h4", "h5", "h6"), anchor)
        text = text_of(heading).replace("\n", " ")
        text = profile.strip_title(text) if profile else text
        length, words = _measure(text)
        if length < (_MIN_CHARS if shortest is None else shortest) or not text:
            continue
        if not (chosen or 4 <= words <= 25 or (shortest is not None and words < 4)):
            continue
        href = anchor.get("href", "").strip()
        url = None if href.startswith("#") else clean_url(page.resolve(href) or "none:")
        if not url or url == own or (not chosen and _NO_STORY.search(urlsplit(url).path)):
            continue
        if excluded and not excluded.isdisjoint([anchor, *anchor.iterancestors()]):
            continue
        if profile is None or profile.allows(urlsplit(url).path, text, seconds):
            links.setdefault(url, text)
    return links


def _measure(text: str) -> tuple[float, float]:
    """Return about how many characters and words `text` would take in English."""
    if text.isascii():
        return len(text), text.count(" ") + 1
    (rest, dense), syllables = _DENSE.subn(" ", text), len(_SYLLABLES.findall(text))
    rest, unspaced = _UNSPACED.subn(" ", rest)
    words = sum(any(map(str.isalnum, word)) for word in rest.split()) + dense / 2.5 + unspaced / 6
    return len(text) + 2 * dense + syllables, words
