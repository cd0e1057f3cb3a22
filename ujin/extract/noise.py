"""What `compare: main` leaves out of a page.

To hide an edit is worse than to raise a false alert, so each rule needs the page's own word that
a part is not its content. Ids are no such word: they are made from headings, as `#advertising` is.
"""

import re
from collections.abc import Iterator

from ujin.extract.text import furniture, main_content, text_of
from ujin.extract.tree import Element

_CONTROLS = (
    ".//dialog | .//select | .//*[@role='dialog' or @role='alertdialog' or @role='search'"
    " or @role='toolbar' or @role='menu' or @role='tooltip']"
    # The title of a fold is a button too, and is content.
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
#: What is beside the text, and yet part of it.
_NOTE = re.compile(r"note|caution|warning|danger|\btip\b|callout|admonition|alert|important")
#: The furniture of a page that was written before there were tags for it.
_OLD_FURNITURE = ("header", "footer", "sidebar", "menu", "nav", "navbar", "navigation")
# Such a class says what the element has, or is filed under, and not what it is.
_QUALIFIED = re.compile(r"(?:^|-)(?:has|no|with|without|show|hide|is|tag|category|topic)-")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|[_-]+")
_REFRESH = re.compile(r"\s*\d[\s;,]+(?:url\s*=\s*)?['\"]?([^'\"]+)", re.IGNORECASE)
RELATIVE_TIME = re.compile(r"\bago\b|^(?:just now|today|yesterday)\b", re.IGNORECASE)

_SHORT = 300


def content_of(root: Element) -> Element:
    """The main content; or, of several articles, the one under the page's only top heading."""
    main = main_content(root)
    heads = main.xpath(".//h1")
    if len(heads) == 1 and main is root:
        for article in heads[0].xpath("ancestor::article[last()]"):
            if len(text_of(article)) > len(text_of(root, set(furniture(root)))) / 2:
                return article  # type: ignore[no-any-return]
    return main


def noise(region: Element) -> list[Element]:
    """Furniture, controls, adverts, and the widgets that surround a text."""
    usual = [part for part in furniture(region) if not _is_note(part)]
    size, found = len(text_of(region, set(usual))), list(usual)
    labelled = (e for e in region.iterdescendants("*") if _is_widget(e, region.tag == "html"))
    for part in (*region.xpath(_CONTROLS), *labelled, *_jumps(region)):
        # Whatever it is called, what holds the title or most of the text is the content.
        if part.find(".//h1") is None and len(text_of(part)) <= size / 2:
            found.append(part)
    # A thread is all comments, though no one of them is most of it.
    return found if len(text_of(region, set(found))) > size / 10 else usual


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
    """Skip links, and the signs that link to a heading."""
    for link in region.xpath(".//a[starts-with(@href, '#')]"):
        if is_permalink(link) or text_of(link).lower().startswith(("skip to ", "back to top")):
            yield link


def is_permalink(link: Element) -> bool:
    return text_of(link) in ("#", "¶", "§", "\uf0c1")


def stop_clocks(region: Element) -> None:
    """Put its date in the place of "3 hours ago"."""
    for moment in region.xpath(".//*[@datetime][not(self::ins or self::del)]"):
        if len(text := text_of(moment)) <= 40 and RELATIVE_TIME.search(text):
            moment.text = " ".join(moment.get("datetime").split())
            del moment[:]


def forwarding_address(root: Element) -> str | None:
    """Where a page leads that is only there to lead on."""
    for meta in root.xpath("//meta[@http-equiv and not(ancestor::noscript)]"):
        found = meta.get("http-equiv").lower() == "refresh" and _REFRESH.match(
            meta.get("content", "")
        )
        if found and len(text_of(root)) < _SHORT:
            return found[1].strip()
    return None
