"""Reads the price and the stock that a product's own page declares in its markup."""

import re
from collections.abc import Iterator
from typing import Any

from ujin.extract.document import Document
from ujin.extract.fields import as_number
from ujin.extract.jsonld import names_in, objects_in, types_of
from ujin.extract.prices import offered_price
from ujin.extract.stock import availability
from ujin.extract.structured import extract_structured

Offer = dict[str, Any]

_PRODUCTS = {"Product", "ProductGroup", "IndividualProduct", "ProductModel", "Book", "Car"}


def read_offer(page: Document) -> Offer:
    """Return `{title, price, currency, in_stock}`, each from the first markup that gives it."""
    merged: Offer = dict.fromkeys(["title", "price", "currency", "in_stock"])
    names = " ".join(" ".join(page.root.xpath("//h1//text() | //title/text()")).casefold().split())
    offers = list(_offers(page, names))
    # The only product in one markup may be one that the page recommends.
    titles = ((o, re.findall(r"\w{3,}", (o["title"] or names).casefold())) for o in offers)
    named = [offer for offer, words in titles if any(word in names for word in words)]
    for offer in named if any(offer["price"] for offer in named) else offers:
        merged = {name: offer[name] if value is None else value for name, value in merged.items()}
    # Shops give a price of zero to a product that is out of stock.
    return merged | ({"price": None} if not merged["price"] and merged["in_stock"] is False else {})


def _offers(page: Document, names: str) -> Iterator[Offer]:
    yield _of_product(_own(page.jsonld, names))
    yield _of_product(_own(_as_jsonld(extract_structured(page)["microdata"]), names))
    offer = {
        "price": page.meta("product:sale_price:amount", "product:price:amount", "og:price:amount"),
        "priceCurrency": page.meta("product:price:currency", "og:price:currency"),
        "availability": page.meta("product:availability", "og:availability"),
    }
    yield _of_product({"name": page.meta("og:title"), "offers": offer})


def _own(items: list[dict[str, Any]], names: str) -> dict[str, Any]:
    """Return the product that the page is named for, and not one that the page recommends."""
    things = (thing for item in items for thing in (item, *objects_in(item.get("mainEntity"))))
    products = [thing for thing in things if _PRODUCTS.intersection(types_of(thing))]

    def fit(product: dict[str, Any]) -> tuple[int, bool]:
        name = _name(product) or ""
        return len(name) * (name.casefold() in names), "offers" in product

    return max(products, key=fit, default={})


def _of_product(product: dict[str, Any]) -> Offer:
    """Return the product's cheapest offer, preferring those in stock, whatever their order."""
    variants = [product, *objects_in(product.get("hasVariant"))]
    outer = [offer for variant in variants for offer in objects_in(variant.get("offers"))]
    offers = [*outer, *(inner for offer in outer for inner in objects_in(offer.get("offers")))]
    stocks = [availability(next(iter(names_in(o.get("availability"), "@id")), "")) for o in offers]
    prices = [
        (stock is not True, price.amount, price.currency or "")
        for offer, stock in zip(offers, stocks, strict=True)
        if (price := offered_price(offer, None))
    ]
    _, amount, currency = min(prices, default=(None, None, None))
    return {
        "title": _name(product),
        "price": None if amount is None else as_number(amount),
        "currency": currency or None,
        "in_stock": max((stock for stock in stocks if stock is not None), default=None),
    }


def _name(product: dict[str, Any]) -> str | None:
    return next(iter(names_in(product.get("name"), "@value")), None)


def _as_jsonld(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_jsonld(item) for item in value]
    if not isinstance(value, dict):
        return value
    props = {name: _as_jsonld(item) for name, item in value["props"].items()}
    if isinstance(props.get("price"), list):  # one price, marked up twice
        props["price"] = props["price"][0]
    # Many shops put the price on the product itself.
    own = {"offers": dict(props)} if "price" in props and "offers" not in props else {}
    return props | own | {"@type": (value["type"] or "").split()}
