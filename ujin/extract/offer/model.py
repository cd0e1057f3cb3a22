"""The values that one source, such as a page's JSON-LD, gives for a product."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from ujin.extract.prices import Price
from ujin.extract.urls import clean_url

MAX_OFFERS = 1000


class Offer(NamedTuple):
    """One way to buy a product: one of its variants, or one seller's offer."""

    price: Price | None = None
    in_stock: bool | None = None
    #: The name of the variant, such as "M" or "Red / M".
    variant: str | None = None
    sku: str | None = None
    url: str | None = None
    #: Another id, by which a page's query may name the variant.
    id: str | None = None
    is_used: bool = False


@dataclass(frozen=True)
class ProductClaim:
    """What one source says of the product."""

    source: str
    title: str | None = None
    price: Price | None = None
    in_stock: bool | None = None
    sku: str | None = None
    variants: Mapping[str, Offer] = field(default_factory=dict)
    #: Whether the query of the page's URL names one of the variants.
    is_one_variant: bool = False
    #: The amount of every offer, any of which the page may be showing.
    amounts: frozenset[Decimal] = frozenset()


def claim_of(
    source: str,
    title: str | None,
    sku: str | None,
    offers: Sequence[Offer],
    url: str,
    currency: str | None = None,
) -> ProductClaim:
    """Sum up a product's offers for the page at `url`, which shows its prices in `currency`."""
    offers = offers[:MAX_OFFERS]
    amounts = frozenset(offer.price.amount for offer in offers if offer.price)
    offers = [offer for offer in offers if not offer.is_used] or offers
    offers = _in_one_currency(offers, currency)
    named, by_query = _named_by(url, offers)
    best = _best(named or offers)
    groups: dict[str, list[Offer]] = {}
    for offer in offers:
        if offer.variant:
            groups.setdefault(offer.variant, []).append(offer)
    variants = {name: _best(group) for name, group in groups.items()} if len(groups) > 1 else {}
    # The cheapest variant changes with the stock, so its SKU does not stand for the product.
    skus = {offer.sku for offer in named or offers}
    only = skus.pop() if len(skus) == 1 else None
    sku = (only or sku) if named else (sku or only)
    return ProductClaim(source, title, best.price, best.in_stock, sku, variants, by_query, amounts)


def _best(offers: Sequence[Offer]) -> Offer:
    """Return the lowest price, preferring the offers in stock, and whether any is in stock."""
    # Shops give a price of zero to what they cannot sell.
    ranked = [(not o.price.amount, not o.in_stock, o.price) for o in offers if o.price]
    _, _, price = min(ranked, key=lambda r: (*r[:2], r[2].amount), default=(0, 0, None))
    return Offer(price, max((o.in_stock for o in offers if o.in_stock is not None), default=None))


def _in_one_currency(offers: Sequence[Offer], shown: str | None) -> Sequence[Offer]:
    """Keep the offers in the currency that the page shows, or else in the first one listed."""
    currencies = [o.price.currency for o in offers if o.price and o.price.currency]
    wanted = shown if shown in currencies else next(iter(currencies), None)
    return [o for o in offers if not o.price or o.price.currency in (wanted, None)]


def _named_by(url: str, offers: Sequence[Offer]) -> tuple[list[Offer], bool]:
    """Return the offers that `url` picks out from the others, and whether its query does so."""
    path, query = _parts(url)
    values = {value for _, value in query if len(value) > 2}
    addresses = [_parts(offer.url) if offer.url else (None, set()) for offer in offers]
    here = [(o, q) for o, (p, q) in zip(offers, addresses, strict=True) if p == path]
    most = max((len(q) for _, q in here if q <= query), default=0)
    by_query = [offer for offer, q in here if q and q <= query and len(q) == most]
    by_id = [offer for offer in offers if not values.isdisjoint([offer.sku, offer.id])]
    for named, is_query in ((by_query, True), (by_id, True), ([o for o, _ in here], False)):
        if 0 < len(named) < len(offers):
            return named, is_query
    return [], False


def _parts(url: str) -> tuple[str, set[tuple[str, str]]]:
    parts = urlsplit(clean_url(url) or "")
    return unquote(parts.path).rstrip("/"), set(parse_qsl(parts.query))


def variant_name(options: Iterable[str], name: str | None, product: str | None) -> str | None:
    """Return a variant's options, or else what its `name` adds to the name of the `product`."""
    own = re.sub(r"^[\s,:|/\u2013\u2014-]+", "", (name or "").removeprefix(product or ""))
    return " / ".join(options) or own or None


def identifier(value: object) -> str | None:
    """Return a SKU or an id as text, since shops give it as a text or as a number."""
    return (str(value).strip() or None) if type(value) in (str, int) else None
