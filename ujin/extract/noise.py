"""Finds the parts of a page that `compare: main` leaves out.

To hide an edit is worse than to raise a false alert, so a part is left out only if its tag, role or
class says that it is not content. Ids do not count: many are made from headings, as `#advertising`
is.
"""

import re
from collections.abc import Iterator

from ujin.extract.text import furniture, main_content, text_of
from ujin.extract.tree import Element

_CONTROLS = (
    ".//dialog | .//select | .//*[@role='dialog' or @role='alertdialog' or @role='search'"
    " or @role='toolbar' or @role='menu' or @role='tooltip']"
    # The title of a collapsible section is a button too, but it is content.
    " | .//button[not(@aria-expanded and @aria-controls) and not(@data-toggle or @data-bs-toggle)"
    " and not(ancestor::*[self::h2 or self::h3 or self::h4 or self::dt or self::p or self::td])]"
)
_ADVERT = re.compile(
    r"(?:[\w-]+-)?(?:ads?|advert|advertisement|sponsored)"
    r"(?:-(?:slot|unit|box|banner|container|wrapper|block|label|top|bottom|\d+)[\w-]*)?"
    r"|adslot|adsbygoogle|outbrain|taboola"
)
_WIDGET = re.compile(
    r"comments(?:-(?:area|section|list|count))?|comment-(?:list|count|form|respond)"
    r"|[\w-]*(?:cookie|consent)-(?:banner|bar|popup)|skip-(?:link|nav)|[\w-]+-votes"
)
#: A pricing plan may be `recommended` too, so these count only for what is mostly links.
_TEASER = re.compile(
    r"(?:[\w-]+-)?(?:related|recommended|recommendations|trending|most-(?:read|popular)|promo"
    r"|newsletter|breadcrumbs?|share|social|sharedaddy)(?:-[\w-]+)?"
)
#: An aside or a footer with one of these classes is part of the content.
_NOTE = re.compile(r"note|caution|warning|danger|\btip\b|callout|admonition|alert|important")
#: Pages from before HTML5 mark their furniture with these ids and classes.
_OLD_FURNITURE = ("header", "footer", "sidebar", "menu", "nav", "navbar", "navigation")
# A class such as `has-ads` or `tag-promo` says what an element has, and not what it is.
_QUALIFIED = re.compile(r"(?:^|-)(?:has|no|with|without|show|hide|is|tag|category|topic)-")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|[_-]+")
_REFRESH = re.compile(r"\s*\d[\s;,]+(?:url\s*=\s*)?['\"]?([^'\"]+)", re.IGNORECASE)
RELATIVE_TIME = re.compile(r"\bago\b|^(?:just now|today|yesterday)\b", re.IGNORECASE)

_SHORT = 300


def content_of(root: Element) -> Element:
    """Return the main content, or among several articles the one that has the only `<h1>`."""
    main = main_content(root)
    heads = main.xpath(".//h1")
    if len(heads) == 1 and main is root:
        for article in heads[0].xpath("ancestor::article[last()]"):
            if len(text_of(article)) > len(text_of(root, set(furniture(root)))) / 2:
                return article  # type: ignore[no-any-return]
    return main


def noise(region: Element) -> list[Element]:
    """Return the navigation, controls, adverts and widgets that surround a region's text."""
    usual = [part for part in furniture(region) if not _is_note(part)]
    size, parts = len(text_of(region, set(usual))), list(usual)
    labelled = (e for e in region.iterdescendants("*") if _is_widget(e, region.tag == "html"))
    for part in (*region.xpath(_CONTROLS), *labelled, *_jumps(region)):
        # A part that holds the title or most of the text is content, whatever its class.
        if part.find(".//h1") is None and len(text_of(part)) <= size / 2:
            parts.append(part)
    # If under a tenth of the text is left, the page is a thread and its comments are the content.
    return parts if len(text_of(region, set(parts))) > size / 10 else usual


def _is_note(part: Element) -> bool:
    names = f"{part.get('class', '')} {part.get('role', '')}".lower()
    return part.tag in ("aside", "footer") and _NOTE.search(names) is not None


def _is_widget(element: Element, has_no_main: bool) -> bool:
    if has_no_main and element.tag in ("div", "ul", "td"):
        names = element.get("id"), element.get("class")
        if any(name in _OLD_FURNITURE for name in names):
            return True
    if is_labelled(element, _TEASER):
        linked = sum(len(text_of(link)) for link in element.iter("a"))
        return linked >= len(text_of(element)) / 2 or element.find(".//input") is not None
    return is_labelled(element, _ADVERT, _WIDGET)


def is_advert(element: Element) -> bool:
    return is_labelled(element, _ADVERT)


def is_labelled(element: Element, *labels: re.Pattern[str]) -> bool:
    names = (_WORD_BREAK.sub("-", name).lower() for name in element.get("class", "").split())
    return any(
        label.fullmatch(name) for name in names if not _QUALIFIED.search(name) for label in labels
    )


def _jumps(region: Element) -> Iterator[Element]:
    """Yield the skip links, and the signs such as ¶ that link to a heading."""
    for link in region.xpath(".//a[starts-with(@href, '#')]"):
        if is_permalink(link) or text_of(link).lower().startswith(("skip to ", "back to top")):
            yield link


def is_permalink(link: Element) -> bool:
    return text_of(link) in ("#", "¶", "§", "\uf0c1")


def stop_clocks(region: Element) -> None:
    """Replace each relative time, such as "3 hours ago", with its `datetime` attribute."""
    for moment in region.xpath(".//*[@datetime][not(self::ins or self::del)]"):
        if len(text := text_of(moment)) <= 40 and RELATIVE_TIME.search(text):
            moment.text = " ".join(moment.get("datetime").split())
            del moment[:]


def forwarding_address(root: Element) -> str | None:
    """Return the target of a meta refresh, if the page has next to no text of its own."""
    for meta in root.xpath("//meta[@http-equiv and not(ancestor::noscript)]"):
        match = _REFRESH.match(meta.get("content", ""))
        if match and meta.get("http-equiv").lower() == "refresh" and len(text_of(root)) < _SHORT:
            return match[1].strip()
    return None
