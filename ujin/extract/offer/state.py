"""Reads a product from the JSON that a page embeds for its scripts, such as `__NEXT_DATA__`.

No standard names the keys of such state, so the product is the object that has the page's own title
and a price. The same state holds other products, menus and the cart.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from ujin.extract.document import Document
from ujin.extract.jsonld import objects_in
from ujin.extract.offer.layout import likeness, words_of
from ujin.extract.offer.model import (
    MAX_OFFERS,
    Offer,
    ProductClaim,
    claim_of,
    identifier,
    variant_name,
)
from ujin.extract.prices import Price, parse_price
from ujin.extract.stock import availability

Node = dict[str, Any]

# Keys are compared in lower case and without separators. Each list starts with the best.
_NAMES = ("name", "title", "productname", "producttitle", "displayname")
_PRICES = (
    *("saleprice", "specialprice", "finalprice", "currentprice", "sellingprice", "offerprice"),
    *("discountedprice", "price", "prices", "pricing", "priceinfo", "pricerange", "priceincents"),
    "pricecents",
)
_PRICE_PARTS = (
    *("sale", "current", "now", "final", "discounted", "formatted", "formattedvalue"),
    *("centamount", "amount", "value", "gross", "minimumprice", "minvariantprice", "min"),
)
_CURRENCIES = ("currency", "currencycode", "pricecurrency", "currencyiso")
_STOCKS = (
    *("instock", "isinstock", "available", "isavailable", "availableforsale", "availability"),
    *("stockstatus", "stock"),
)
_SOLD_OUT = ("soldout", "issoldout", "outofstock", "isoutofstock")
_VARIANTS = ("variants", "skus", "sizes", "variations")
_OTHER_PRODUCTS = re.compile("related|recommend|similar|upsell|crosssell|cart|recent", re.I)

_OBJECT = re.compile(r'\{\s*"')
_QUOTED_JSON = re.compile(r'(?:parse\(|push\(\[\d,\s?)("(?:[^"\\]|\\.)*+")')
_DECODER = json.JSONDecoder(strict=False, parse_float=Decimal, parse_constant=lambda _: None)
_MAX_FAILURES, _MAX_NODES = 200, 100_000


def embedded_claim(
    page: Document, titles: list[str], is_shown: Callable[[Decimal], bool], currency: str | None
) -> ProductClaim:
    """Return what the state says of the product with one of these `titles`.

    `is_shown` says whether the page shows an amount, which tells whole units from cents.
    """
    wanted, claims = [words_of(title) for title in titles], list[ProductClaim]()
    for node in islice(_nodes(page), _MAX_NODES):
        name = next((node[key] for key in _NAMES if isinstance(node.get(key), str)), "")[:300]
        has_offer = name and not node.keys().isdisjoint([*_PRICES, *_VARIANTS])
        if has_offer and any(likeness(words_of(name), words) > 0.9 for words in wanted):
            offers = list(_offers(node, name, is_shown))
            title, sku = " ".join(name.split()), identifier(node.get("sku"))
            claims.append(claim_of("state", title, sku, offers, page.url, currency))
    priced = [claim for claim in claims if claim.price] or claims
    if len({claim.price.amount for claim in priced if claim.price}) > 1:
        return ProductClaim("state")  # several products have this name, and any could be the page's
    return max(priced, key=_fullness, default=ProductClaim("state"))


def _fullness(claim: ProductClaim) -> tuple[int, bool, bool]:
    return len(claim.variants), claim.in_stock is not None, claim.sku is not None


def _nodes(page: Document) -> Iterator[Node]:
    """Yield every object of the state with its keys made plain, but for lists of other products."""
    scripts = (s.text or "" for s in page.root.iter("script") if "ld+json" not in s.get("type", ""))
    attributes = page.root.xpath("//@*[starts-with(name(), 'data-') and starts-with(., '{\"')]")
    for text in (*scripts, *attributes):
        stack: list[Any] = list(_objects(text)) if "rice" in text else []
        while stack:
            if isinstance(value := stack.pop(), list):
                stack += value
            elif isinstance(value, dict):
                yield _plain(value)
                inner = ((k, v) for k, v in value.items() if isinstance(v, dict | list))
                stack += (v for k, v in inner if not _OTHER_PRODUCTS.search(k))


def _objects(script: str) -> Iterator[Node]:
    """Yield the JSON objects in a script, whatever code is around them or quotes them."""
    texts = [script]
    for quoted in _QUOTED_JSON.findall(script):
        with suppress(ValueError):
            texts.append(_DECODER.decode(quoted))
    for text in texts:
        position = failures = 0
        while failures < _MAX_FAILURES and (start := _OBJECT.search(text, position)):
            try:
                value, position = _DECODER.raw_decode(text, start.start())
            except (ValueError, ArithmeticError, RecursionError):
                position, failures = start.end(), failures + 1
            else:
                yield value


def _plain(node: Node) -> Node:
    return {key.lower().replace("_", "").replace("-", ""): value for key, value in node.items()}


def _offers(product: Node, title: str, is_shown: Callable[[Decimal], bool]) -> Iterator[Offer]:
    price = _price(product, None, is_shown)
    listed = max((objects_in(product.get(key)) for key in _VARIANTS), key=len)
    variants = [_plain(variant) for variant in listed[:MAX_OFFERS]]
    currency = price.currency if price else _currency(product)
    for variant in variants:
        options = (identifier(variant.get(key)) for key in ("color", "colour", "size"))
        names = (identifier(variant.get(key)) for key in ("title", "name", "label", "sku"))
        in_stock = _stock(variant)
        yield Offer(
            price=_price(variant, currency, is_shown) or price,
            in_stock=_stock(product) if in_stock is None else in_stock,
            variant=variant_name(filter(None, options), next(filter(None, names), None), title),
            sku=identifier(variant.get("sku")),
            id=identifier(variant.get("id")),
        )
    if not variants:
        yield Offer(price, _stock(product))


def _price(
    node: Node, currency: str | None, is_shown: Callable[[Decimal], bool], depth: int = 0
) -> Price | None:
    currency = _currency(node) or currency
    for key in (*_PRICES, *_PRICE_PARTS) if depth else _PRICES:
        value, price = node.get(key), None
        if isinstance(value, dict) and depth < 3:
            price = _price(_plain(value), currency, is_shown, depth + 1)
        elif type(value) is int and 0 < value < 10**12:
            # The product JSON of a widespread shop platform, known by this key, counts in cents.
            in_cents = "cent" in key or "compareatprice" in node
            amount = _whole_or_cents(Decimal(value), in_cents, currency, is_shown)
            price = Price(amount, currency) if amount else None
        elif isinstance(value, Decimal | str) and re.fullmatch(r"\d{1,12}(\.\d+)?", str(value)):
            price = Price(Decimal(value), currency)
        elif isinstance(value, str):
            price = parse_price(value, currency)
        if price and price.amount:
            return price
    return None


def _whole_or_cents(
    number: Decimal, in_cents: bool, currency: str | None, is_shown: Callable[[Decimal], bool]
) -> Decimal | None:
    """Return the amount that an integer stands for, or None if 1299 may as well be 12.99."""
    for amount in (number / 100, number) if in_cents else (number, number / 100):
        if is_shown(amount):
            return amount
    if in_cents:
        return number / 100
    return number if number < 1000 or currency in ("JPY", "KRW", "VND", "CLP") else None


def _currency(node: Node) -> str | None:
    codes = (code for key in _CURRENCIES if isinstance(code := node.get(key), str))
    return next((code.upper() for code in codes if re.fullmatch("[A-Za-z]{3}", code)), None)


def _stock(node: Node) -> bool | None:
    for key in (*_SOLD_OUT, *_STOCKS):
        value = node.get(key)
        if isinstance(value, dict):
            inner = _plain(value)
            value = next((inner[k] for k in (*_STOCKS, "status", "quantity") if k in inner), None)
        known = value > 0 if isinstance(value, int) else None
        if isinstance(value, str):
            known = availability(value)
        if known is not None:
            return known != (key in _SOLD_OUT)
    return None
