"""Reads the stock from a page's buy button, and from the phrases around it and the title."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from lxml import etree

from ujin.extract.offer.layout import PageLayout, is_unseen, label_of, lineage
from ujin.extract.prices import find_prices
from ujin.extract.stock import stock_statement
from ujin.extract.text import is_shown
from ujin.extract.tree import Element
from ujin.extract.vocabulary import find_phrases, fold

#: How far from the title a buy button may be, and a phrase from the title, price or button.
_BUTTON_REACH, _PHRASE_REACH = 7.5, 5.0
_MAX_PHRASE_CHARS, _MAX_BUTTONS = 120, 500
_BUTTON = re.compile(r"btn|button|buy|cart|basket", re.IGNORECASE)
_CART_LINK = re.compile(r"^#|^javascript:|cart|basket|checkout|order", re.IGNORECASE)
_ADDS_TO_CART = re.compile(r"add.?(?:to.?)?(?:cart|basket|bag)|buy.?(?:btn|button|now)", re.I)
_INPUT_BUTTONS = ("submit", "button", "image")
_WORDLESS_LABEL = etree.XPath("string(@value[../self::input] | @aria-label | .//@alt | @title)")
_DISABLED = re.compile(r"(?<![a-z])disabled(?![:a-z])")
# The stock of one size, or a message that waits in the page until a script shows it.
_NOT_A_STATEMENT = re.compile(
    r"swatch|size|variant|variation|option|tooltip|popover|popup|template|review|comment|descr",
    re.IGNORECASE,
)
_DORMANT = re.compile(r"badge|error", re.IGNORECASE)


class ShownStock(NamedTuple):
    in_stock: bool | None = None
    #: Whether the page says in so many words that the product has sold out.
    is_plainly_sold_out: bool = False


def buy_buttons(layout: PageLayout) -> list[Element]:
    """Return the buttons that buy the page's own product, the main one first."""
    distances = {
        button: distance
        for button in islice(_buttons(layout), _MAX_BUTTONS)
        if (distance := layout.distance_to(button, layout.titles)) <= _BUTTON_REACH
        and not layout.is_of_another_product(button)
    }
    # The buttons of other sellers and of extras may be as near, but they come later.
    nearest = min(distances.values(), default=0)
    near = (button for button, distance in distances.items() if distance <= nearest + 1.5)
    return sorted(near, key=layout.position)[:4]


def _buttons(layout: PageLayout) -> Iterator[Element]:
    for line in layout.lines:
        # A line may hold several buttons, and one button's words may be in several elements.
        for element, text in [*line.runs, (line.element, line.text)] if len(line.text) < 80 else ():
            if _says_buy(text):
                yield from islice(filter(_is_clickable, islice(lineage(element), 4)), 1)
    for element in layout.page.root.iter("input", "button", "a"):  # these show no text of the page
        is_field = element.tag == "input" and element.get("type") not in _INPUT_BUTTONS
        if not (is_field or layout.size(element)):
            label = _WORDLESS_LABEL(element)[:80]
            is_buy = _says_buy(label) if label else _ADDS_TO_CART.search(label_of(element))
            if is_buy and is_shown(element) and not any(map(is_unseen, lineage(element))):
                yield element


def _says_buy(text: str) -> bool:
    """Return whether a text is mostly a phrase for buying, which "Why buy from us" is not."""
    words = fold(text)
    size = sum(phrase.end - phrase.start for phrase in find_phrases(words, "buy"))
    return size > 0.4 * sum(map(str.isalpha, words))


def _is_clickable(element: Element) -> bool:
    return (
        element.tag == "button"
        or element.get("role") == "button"
        or (element.tag == "a" and bool(_CART_LINK.search(element.get("href", "#"))))
        or bool(_BUTTON.search(label_of(element)))
    )


def _is_enabled(button: Element) -> bool:
    return not any(
        e.get("disabled") is not None
        or e.get("aria-disabled") == "true"
        or _DISABLED.search(e.get("class", ""))
        for e in (*islice(lineage(button), 3), *button.iterdescendants("button", "input"))
    )


def shown_stock(
    layout: PageLayout, buttons: Sequence[Element], price: Element | None
) -> ShownStock:
    """Return the stock that a page shows. `price` is the element that has the product's price."""
    anchors = [*layout.titles, *buttons[:2], *([] if price is None else [price])]
    can_buy = any(map(_is_enabled, buttons))
    statements = list(_statements(layout, anchors, can_buy))
    meanings = {meaning for _, meaning in statements}
    if "sold_out" in meanings and not ("in_stock" in meanings and can_buy):
        nearest = {meaning: distance for distance, meaning in sorted(statements, reverse=True)}
        is_plain = nearest["sold_out"] <= nearest.get("in_stock", _PHRASE_REACH)
        return ShownStock(False, is_plain) if is_plain or buttons else ShownStock()
    if "in_stock" in meanings:
        return ShownStock(True)
    if "later" in meanings or ("notify" in meanings and not can_buy):
        return ShownStock(False)
    if buttons and not can_buy:  # it may only be waiting for a size to be chosen
        around = next((e for e in lineage(buttons[0]) if layout.size(e) > 3), layout.page.root)
        has_choice = around.xpath("boolean(.//select | .//*[@type='radio' or @role='radio'])")
        return ShownStock(None if has_choice else False)
    return ShownStock(can_buy or None)


def _statements(
    layout: PageLayout, anchors: Sequence[Element], can_buy: bool
) -> Iterator[tuple[float, str]]:
    """Yield the distance and the meaning of each phrase about the product's own stock."""
    reach = int(2 ** (_PHRASE_REACH + 1))
    starts = [layout.position(anchor) for anchor in anchors]
    near = {line for at in starts for line in layout.lines[max(0, at - reach) : at + reach]}
    for line in near:
        if len(line.text) > _MAX_PHRASE_CHARS or line.text.endswith("?"):
            continue
        # Two labels side by side may have no space between them.
        text = " ".join(run for _, run in line.runs)
        statement = stock_statement(text)
        if statement is None or statement.elsewhere or statement.meaning == "buy":
            continue
        element = next((e for e, run in line.runs if stock_statement(run)), line.element)
        if (distance := layout.distance_to(element, anchors)) > _PHRASE_REACH:
            continue
        if not _is_beside_the_point(layout, element, can_buy):
            is_denial = statement.meaning == "in_stock" and not statement.in_stock
            yield distance, "sold_out" if is_denial else statement.meaning


def _is_beside_the_point(layout: PageLayout, element: Element, can_buy: bool) -> bool:
    branch = list(layout.branch(element))
    if not branch and any(title in lineage(element) for title in layout.titles):
        return True  # "Sold Out" may be the name of a record
    if any(e.tag == "label" or e.get("aria-hidden") == "true" for e in branch):
        return True
    if any(e.tag == "a" and not e.get("href", "#").startswith("#") for e in branch):
        return True
    if any(_is_one_of_several_offers(layout, e) for e in branch if e.tag in ("tr", "li")):
        return True
    names = " ".join(map(label_of, branch[:4]))
    is_aside = can_buy and (_NOT_A_STATEMENT.search(names) or _DORMANT.search(names))
    return bool(is_aside) or layout.is_of_another_product(element)


def _is_one_of_several_offers(layout: PageLayout, row: Element) -> bool:
    """Return whether a row and its neighbour each have a price, as in a list of sellers."""

    def has_price(element: Element | None) -> bool:
        text = "" if element is None else layout.text(element)
        return any(price.currency for price, *_ in find_prices(text, None))

    return has_price(row) and (has_price(row.getprevious()) or has_price(row.getnext()))
