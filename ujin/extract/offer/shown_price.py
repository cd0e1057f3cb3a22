"""Finds the price that a page shows for its own product, among all the amounts on it.

Each amount gains points for being near the title and the buy button, for being called a price, and
for being repeated by other sources. It loses points for a sign that it is something else. A point
is worth as much as being half as far away.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice, pairwise

from ujin.extract.offer.layout import PageLayout, PageLine, kind_of, label_of, lineage
from ujin.extract.prices import Price, find_prices, is_struck
from ujin.extract.tree import Element
from ujin.extract.vocabulary import find_phrases, fold, says

#: An amount needs this score to be the price, and `_SURE` to contradict the markup.
_ENOUGH, _SURE = 4.0, 8.0
#: Two amounts whose scores are closer than this cannot be told apart.
_MARGIN = 0.75
_MAX_AMOUNTS = 2000
_TAX_RATES = [Decimal(rate) / 100 for rate in (5, 7, 8, 9, 10, 12, *range(15, 26), 27)]

_PRICE = re.compile(r"price|preis|prix|pre[cz]+i?o|prijs|cena|amount", re.IGNORECASE)
_CURRENT = re.compile(
    r"(?<![a-z])(?:sales?|sell\w*|special|final|current|now|new|our|actual|main)(?![a-z])"
    r"|(?:sale|special|final|current|our|new)-?price",
    re.IGNORECASE,
)
_OTHER = re.compile(
    r"shipping|delivery|instal+ment|financ|monthly|credit|saving|(?<![a-z])save|coupon|subscri"
    r"|per-?_?unit|unit-?_?price|price-?_?per|base-?_?price|member|loyalty|warranty|bonus|tier",
    re.IGNORECASE,
)
_IN_SOURCE = re.compile(r"""(?<![A-Za-z_])price\\?["']?\s?[:=]\s?\\?["']?(\d{1,12}(?:\.\d+)?)""")
# A surcharge, a discount, an aside in brackets, or one of several payments.
_ARITHMETIC = re.compile(r"(?:(?:^|\()[-\u2212]|[+(=]|\d ?[x\u00d7](?: de)?)$")
_LETTERS = re.compile(r"[^\W\d]")


@dataclass(eq=False)
class Amount:
    """A sum of money on the page, with the words on either side of it."""

    price: Price
    element: Element
    line: PageLine
    before: str
    after: str
    #: Whether the page strikes it out, or calls it an old price.
    is_former: bool = False
    score: float = 0.0


class ShownPrices:
    """The amounts that may be the price of a page's product, each with its score."""

    def __init__(
        self, layout: PageLayout, buttons: Sequence[Element], currency: str | None
    ) -> None:
        self._layout, self._buttons = layout, buttons
        found = islice(_amounts(layout, currency), _MAX_AMOUNTS) if layout.titles else ()
        self._amounts = [a for a in found if not layout.is_of_another_product(a.element)]
        for amount in self._amounts:
            amount.score = self._nearness(amount) + _looks(amount, layout) + _wording(amount)
        self._weigh_neighbours()
        self._weigh_lists()
        self._weigh_agreement()

    @cached_property
    def rivals(self) -> list[Amount]:
        """The likeliest amount, and any others that are about as likely."""
        best: dict[Decimal, Amount] = {}
        for amount in sorted(self._amounts, key=lambda amount: -amount.score):
            if not amount.is_former and amount.score >= _ENOUGH:
                best.setdefault(amount.price.amount, amount)
        ranked = list(best.values())
        return [amount for amount in ranked if amount.score > ranked[0].score - _MARGIN]

    @property
    def sure(self) -> Amount | None:
        """The price, if the page leaves no doubt of it."""
        rivals = self.rivals
        return rivals[0] if len(rivals) == 1 and rivals[0].score >= _SURE else None

    def shows(self, amount: Decimal) -> bool:
        """Return whether the page shows this amount, other than as an old price."""
        return any(a.price.amount == amount and not a.is_former for a in self._amounts)

    def strikes(self, amount: Decimal) -> bool:
        """Return whether the page shows this amount only as an old price."""
        return not self.shows(amount) and any(a.price.amount == amount for a in self._amounts)

    def _nearness(self, amount: Amount) -> float:
        to_title = self._layout.distance_to(amount.element, self._layout.titles)
        to_button = min(self._layout.distance_to(amount.element, self._buttons[:1]), to_title + 2)
        # Some pages have the price under the title, and others have it in a box with the button.
        return 9 - (2 * min(to_title, to_button) + max(to_title, to_button)) / 3

    def _weigh_neighbours(self) -> None:
        """Take points from an amount that only restates or follows the one beside it."""
        for one, other in pairwise(self._amounts):
            if other.line.number - one.line.number > 2:
                continue
            low, high = sorted([one, other], key=lambda amount: amount.price.amount)
            words = f"{one.before} {one.after} {other.before} {other.after}"
            is_taxed = says("tax", words) and differ_by_tax(low.price.amount, high.price.amount)
            if not one.is_former and (is_taxed or says("tax", other.before)):
                other.score = min(other.score, one.score - 2)  # a shop leads with its main price
            elif other is high and re.fullmatch(r"[-~\u2013\u2014]|to|bis", other.before):
                other.score -= 4  # the end of a range
            elif low.price != high.price and says("regular_price", high.before):
                high.is_former = low.score >= high.score - 3

    def _weigh_lists(self) -> None:
        """Take points from the amounts in a list of three or more packs, options or sellers."""
        items = defaultdict[object, set[Element]](set)
        kinds = defaultdict[Amount, list[object]](list)
        for amount in self._amounts:
            for element in islice(self._layout.branch(amount.element), 1, 6):
                if element.get("class") is not None:
                    items[kind_of(element)].add(element)
                    kinds[amount].append(kind_of(element))
        for amount, around in kinds.items():
            amount.score -= 1.5 * any(len(items[kind]) > 2 for kind in around)

    def _weigh_agreement(self) -> None:
        """Give points to an amount that the page repeats, in its text, its head or its scripts."""
        page = self._layout.page
        in_source = {Decimal(text) for text in _IN_SOURCE.findall(page.source)}
        head = " | ".join([*self._layout.names, page.meta("og:description", "description") or ""])
        in_head = {price.amount for price, *_ in find_prices(head[:1000], None) if price.currency}
        counts = Counter(a.price.amount for a in self._amounts if not a.is_former and a.score > 1)
        for amount in self._amounts:
            value = amount.price.amount
            amount.score += (value in in_source) + (value in in_head) + 0.5 * (counts[value] > 1)


def differ_by_tax(net: Decimal, gross: Decimal) -> bool:
    """Return whether one amount is another with a usual rate of sales tax."""
    return any(abs(net * (1 + rate) - gross) <= Decimal("0.011") for rate in _TAX_RATES)


def _amounts(layout: PageLayout, currency: str | None) -> Iterator[Amount]:
    for line in layout.lines:
        if not any(map(str.isdecimal, line.text)) or len(line.text) > 200:
            continue
        is_bare = len(_LETTERS.findall(line.text)) <= 3
        found = [
            (price, element, start, end)
            for price, start, end in find_prices(line.text, currency)
            for element in [line.owner(start)]
            if price.currency or (is_bare and _is_called_price(element, 2))
        ]
        found = [one for one in found if one[0].currency] or found
        edges = [0, *(edge for *_, start, end in found for edge in (start, end)), len(line.text)]
        gaps = [line.text[a:b].strip() for a, b in zip(edges[::2], edges[1::2], strict=True)]
        if found and not gaps[0]:
            gaps[0] = _label(layout, line)
        for (price, element, *_), (before, after) in zip(found, pairwise(gaps), strict=True):
            if price.amount:
                is_former = _is_struck_out(element) or _last_label(before) == "former_price"
                yield Amount(price, element, line, before, after, is_former)


def _label(layout: PageLayout, line: PageLine) -> str:
    """Return the line before a price, if the two are alone together as in a table's row."""
    above = layout.lines[line.number - 1]
    if not line.number or len(above.text) > 40 or re.search(r"\d", above.text):
        return ""
    pair = next(e for e in lineage(line.element) if layout.position(e) < line.number)
    is_label = layout.size(pair) <= 3 or above.text.endswith(":") or above.element.tag == "dt"
    return above.text if is_label and above.element not in layout.titles else ""


def _last_label(before: str) -> str | None:
    """Return what the words before an amount say of it."""
    near = " ".join(fold(before).split()[-7:])
    meanings = ("former_price", "other_amount", "regular_price", "current_price")
    found = [phrase.meaning for phrase in find_phrases(near, *meanings)]
    if near.endswith(("now", "now:", "now only")):
        return "current_price"
    return next((meaning for meaning in meanings if meaning in found), None)


def _is_struck_out(element: Element) -> bool:
    return any(
        e.tag in ("del", "s", "strike")
        or re.search("line-through|strike", f"{e.get('class')} {e.get('style')}", re.IGNORECASE)
        for e in islice(lineage(element), 4)
    )


def _is_called_price(element: Element, levels: int) -> bool:
    return any(_PRICE.search(label_of(e)) for e in islice(lineage(element), levels))


def _looks(amount: Amount, layout: PageLayout) -> float:
    """Return the points for the tags and the classes around an amount."""
    around = [e for e in islice(layout.branch(amount.element), 5) if layout.size(e) <= 4]
    names = " ".join(map(label_of, around))
    own = [e for e in around[:3] if layout.size(e) == 1]
    is_current = any(e.tag == "ins" or _CURRENT.search(label_of(e)) for e in own)
    return (
        1.5 * _is_called_price(amount.element, 4)
        + 1.0 * is_current
        + 0.5 * any(e.tag in ("b", "strong", "h2", "h3") for e in own)
        - 2.5 * any(map(is_struck, own))
        - 3.0 * bool(_OTHER.search(names))
        - 1.5 * any(e.tag in ("a", "label", "small") for e in around)
        - 1.0 * (amount.price.currency is None)
    )


def _wording(amount: Amount) -> float:
    """Return the points for the words around an amount."""
    label, after = _last_label(amount.before), fold(amount.after)
    following = [p.meaning for p in find_phrases(after, "other_amount_after", "per") if not p.start]
    is_rate = after.startswith("/") or "per" in following
    is_other = (
        label == "other_amount"
        or _ARITHMETIC.search(amount.before)
        or "other_amount_after" in following
        or (is_rate and says("unit", " ".join(after.lstrip("/ ").split()[:3])))
    )
    # An amount within a sentence is seldom the price, but small print often follows the price.
    prose = amount.line.text if not _is_called_price(amount.element, 2) else amount.before
    letters = len(_LETTERS.findall(prose))
    return (label == "current_price") - 6 * bool(is_other) - min(5, max(0, letters - 20) / 10)
