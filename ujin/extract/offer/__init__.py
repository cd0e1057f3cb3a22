"""Reads the product of a shop's page: from its markup, its embedded state, and what it shows.

Each source makes a `ProductClaim`. A value comes from the first claim that has one, unless the page
plainly shows otherwise. A wrong price is worse than none, so a price that is in doubt is left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from ujin.extract.document import Document
from ujin.extract.fields import as_number
from ujin.extract.offer.layout import PageLayout
from ujin.extract.offer.markup import declared_claims
from ujin.extract.offer.model import ProductClaim
from ujin.extract.offer.shown_price import ShownPrices, differ_by_tax
from ujin.extract.offer.shown_stock import buy_buttons, shown_stock
from ujin.extract.offer.state import embedded_claim
from ujin.extract.prices import Price
from ujin.utils.values import encodable_text

# The currency of each country that shares its sign, such as $ or kr, with others.
_CURRENCIES = {
    "ar": "ARS", "au": "AUD", "by": "BYN", "ca": "CAD", "cl": "CLP", "cn": "CNY", "dk": "DKK",
    "hk": "HKD", "is": "ISK", "lk": "LKR", "mx": "MXN", "no": "NOK", "np": "NPR", "nz": "NZD",
    "pk": "PKR", "sg": "SGD", "tw": "TWD",
}  # fmt: skip
_STATED_CURRENCY = re.compile(r"""[cC]urrency(?:_?[cC]ode)?["']?\s?[:=]\s?["']([A-Z]{3})["']""")


@dataclass(frozen=True)
class ProductReading:
    """The product of one page."""

    #: `title`, `price`, `currency`, `in_stock`, `sku` and `variants`.
    values: dict[str, Any]
    #: Where each value that was found came from.
    sources: dict[str, str]
    #: Why there is no price, if the page has several that disagree.
    dispute: str | None
    #: Whether the query of the page's URL names one variant, which the values are of.
    is_one_variant: bool


def read_offer(page: Document) -> ProductReading:
    layout, currency = PageLayout(page), _usual_currency(page)
    buttons = buy_buttons(layout)
    shown = ShownPrices(layout, buttons, currency)
    likeliest = next(iter(shown.rivals), None)
    currency = (likeliest and likeliest.price.currency) or currency
    claims = declared_claims(page, currency)
    if not (_first(claims, "price") and _first(claims, "in_stock")):
        without_shop = (re.split(r" [-|\u2013] ", name)[0] for name in layout.names)
        titles = [layout.title or "", *layout.names, *without_shop]
        claims.append(embedded_claim(page, titles, shown.shows, currency))
    stock = shown_stock(layout, buttons, likeliest.element if likeliest else None)
    claims.append(ProductClaim("page", layout.title, in_stock=stock.in_stock))

    chosen = {name: _first(claims, name) for name in ("title", "in_stock", "sku", "variants")}
    chosen["price"], dispute = _settle_price(claims, shown)
    if stock.is_plainly_sold_out and not _is_partly_sold_out(chosen["variants"]):
        chosen["in_stock"] = _first([c for c in claims if c.in_stock is False], "in_stock")
    prices = (one.price for one in (chosen["price"], *claims, likeliest) if one)
    currency = next((price.currency for price in prices if price and price.currency), None)
    return _reading({name: claim for name, claim in chosen.items() if claim}, currency, dispute)


def _is_partly_sold_out(claim: ProductClaim | None) -> bool:
    """Return whether "sold out" may be said of just the variant that happens to be selected."""
    if claim is None or claim.is_one_variant:
        return False
    return {True, False} <= {offer.in_stock for offer in claim.variants.values()}


def _first(claims: Sequence[ProductClaim], name: str) -> ProductClaim | None:
    return next((claim for claim in claims if getattr(claim, name) not in (None, {})), None)


def _settle_price(
    claims: Sequence[ProductClaim], shown: ShownPrices
) -> tuple[ProductClaim | None, str | None]:
    """Return the claim whose price holds, or else the reason why none does."""
    priced = [(claim, claim.price) for claim in claims if claim.price and claim.price.amount]
    rivals, sure = shown.rivals, shown.sure
    if not priced:
        if len(rivals) > 1:
            prices = " and ".join(_spelt(amount.price) for amount in rivals[:3])
            return None, f"the page shows {prices}, and none is clearly the product's price"
        return ProductClaim("page", price=rivals[0].price) if rivals else _first(
            claims, "price"
        ), None
    for claim, price in priced:
        is_of_a_variant = len(claim.amounts) > 1 and any(map(shown.shows, claim.amounts))
        if shown.shows(price.amount) or is_of_a_variant:
            return claim, None
    claim, price = priced[0]
    if len(rivals) == 1 and shown.strikes(price.amount):
        return ProductClaim("page", price=rivals[0].price), None
    # A page may convert the price into the visitor's currency.
    if sure is None or (price.currency and sure.price.currency not in (price.currency, None)):
        return claim, None
    if claim.source == "state" or _restates(sure.price.amount, price.amount):
        return ProductClaim("page", price=sure.price), None
    return None, f"its {claim.source} says {_spelt(price)}, but the page shows {_spelt(sure.price)}"


def _restates(shown: Decimal, declared: Decimal) -> bool:
    """Return whether a declared amount is the shown one before tax, rounding or its separators."""
    same_digits = shown.normalize().as_tuple().digits == declared.normalize().as_tuple().digits
    is_rounded = abs(shown - declared) <= max(shown / 200, Decimal("0.01"))
    return same_digits or is_rounded or differ_by_tax(*sorted([shown, declared]))


def _spelt(price: Price) -> str:
    return f"{price.amount} {price.currency or ''}".strip()


def _reading(
    chosen: dict[str, ProductClaim], currency: str | None, dispute: str | None
) -> ProductReading:
    title, priced, stocked, sku, varied = (
        chosen.get(name, ProductClaim(""))
        for name in ("title", "price", "in_stock", "sku", "variants")
    )
    price, variants = priced.price, varied.variants
    if stocked.in_stock is False and not varied.is_one_variant:  # their markup may be stale
        variants = {name: offer._replace(in_stock=False) for name, offer in variants.items()}
    # Shops give a price of zero to a product that is out of stock.
    if price and not price.amount and stocked.in_stock is False:
        price = None
    values = {
        "title": title.title and encodable_text(title.title),
        "price": price and as_number(price.amount),
        "currency": currency,
        "in_stock": stocked.in_stock,
        "sku": sku.sku and encodable_text(sku.sku),
        "variants": [
            {
                "name": encodable_text(name),
                "price": (offer.price and as_number(offer.price.amount)) or None,
                "in_stock": offer.in_stock,
            }
            for name, offer in variants.items()
        ],
    }
    sources = {name: claim.source for name, claim in chosen.items() if values[name] is not None}
    return ProductReading(values, sources, dispute, varied.is_one_variant)


def _usual_currency(page: Document) -> str | None:
    """Return the currency that a sign such as $ probably stands for on this page."""
    if stated := _STATED_CURRENCY.search(page.source):
        return stated[1]
    country = (urlsplit(page.url).hostname or "").rpartition(".")[2]
    region = page.root.get("lang", "").lower().partition("-")[2][-2:]
    return _CURRENCIES.get(country) or _CURRENCIES.get(region)
