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
_ADVERTS = r"ads?|advert|advertisement|adslot|adsbygoogle|sponsored|promo|outbrain|taboola"
_WIDGETS = (
    r"related|recommended|recommendations|trending|most-(?:read|popular)|newsletter|breadcrumbs?"
    r"|share-(?:bar|buttons?|links|tools)|social-(?:share|links|icons)|sharedaddy"
    r"|comments|comment-(?:list|count|form|respond)|(?:cookie|consent)-(?:banner|bar|popup)"
    r"|skip-(?:link|nav)"
)
# Such a class says what the element has, or is filed under, and not what it is.
_QUALIFIED = re.compile(r"(?:^|-)(?:has|no|with|without|show|hide|is|tag|category|topic)-")
_ADVERT, _WIDGET = (re.compile(rf"(?:^|-)(?:{names})(?:-|$)") for names in (_ADVERTS, _WIDGETS))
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
    found = furniture(region)
    size = len(text_of(region, set(found)))
    labelled = (e for e in region.iterdescendants("*") if is_labelled(e, _ADVERT, _WIDGET))
    for part in (*region.xpath(_CONTROLS), *labelled, *_jumps(region)):
        # Whatever it is called, what holds the title or most of the text is the content.
        if part.find(".//h1") is None and len(text_of(part)) <= size / 2:
            found.append(part)
    # A thread is all comments, though no one of them is most of it.
    return found if len(text_of(region, set(found))) > size / 10 else furniture(region)


def is_advert(element: Element) -> bool:
    return is_labelled(element, _ADVERT)


def is_labelled(element: Element, *labels: re.Pattern[str]) -> bool:
    names = (_WORD_BREAK.sub("-", name).lower() for name in element.get("class", "").split())
    return any(
        label.search(name) for name in names if not _QUALIFIED.search(name) for label in labels
    )


def _jumps(region: Element) -> Iterator[Element]:
    """Skip links, and the signs that link to a heading."""
    for link in region.xpath(".//a[starts-with(@href, '#')]"):
        words = text_of(link).lower()
        if words.startswith(("skip to ", "back to top")) or words in ("#", "¶", "§"):
            yield link


def stop_clocks(region: Element) -> None:
    """Put its date in the place of "3 hours ago"."""
    for moment in region.xpath(".//*[@datetime]"):
        if RELATIVE_TIME.search(text_of(moment)):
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
