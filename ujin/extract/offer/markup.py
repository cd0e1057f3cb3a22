"""Reads the product that a page declares in JSON-LD, microdata or OpenGraph."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ujin.extract.document import Document
from ujin.extract.jsonld import names_in, objects_in, types_of
from ujin.extract.offer.model import (
    MAX_OFFERS,
    Offer,
    ProductClaim,
    claim_of,
    identifier,
    variant_name,
)
from ujin.extract.prices import offered_price
from ujin.extract.stock import availability
from ujin.extract.structured import extract_structured

Node = dict[str, Any]

_PRODUCTS = {"Product", "ProductGroup", "IndividualProduct", "ProductModel", "Book", "Car"}
_OPTIONS = ("color", "size", "material", "pattern")
_USED = re.compile("used|refurbished|damaged", re.IGNORECASE)


def declared_claims(page: Document, currency: str | None) -> list[ProductClaim]:
    """Return what each markup says of the page's product. The page shows prices in `currency`."""
    names = " ".join(" ".join(page.root.xpath("//h1//text() | //title/text()")).casefold().split())
    markups = {
        "json-ld": page.jsonld,
        "microdata": _as_jsonld(extract_structured(page)["microdata"]),
        "opengraph": [_opengraph(page)],
    }
    claims = [_Graph(nodes, page).claim(name, names, currency) for name, nodes in markups.items()]
    # The only product in one markup may be one that the page recommends.
    titles = ((c, re.findall(r"\w{3,}", (c.title or names).casefold())) for c in claims)
    named = [claim for claim, words in titles if any(word in names for word in words)]
    return named if any(claim.price and claim.price.amount for claim in named) else claims


class _Graph:
    """The nodes of one markup, which may refer to each other by `@id`."""

    def __init__(self, nodes: list[Node], page: Document) -> None:
        self._page = page
        self._by_id: dict[str, Node] = {}
        for node in _nested(nodes):
            if isinstance(name := node.get("@id"), str):
                self._by_id[name] = node | self._by_id.get(name, {})
        self._nodes = [self._whole(node) for node in nodes[:MAX_OFFERS]]
        things = (t for node in self._nodes for t in (node, *self._linked(node, "mainEntity")))
        self._products = [thing for thing in things if _PRODUCTS.intersection(types_of(thing))]
        # An offer may name its product, and not the other way round.
        for node in (node for node in self._nodes if "Offer" in types_of(node)):
            self._products += [{"offers": node} | p for p in self._linked(node, "itemOffered")]

    def claim(self, source: str, names: str, currency: str | None) -> ProductClaim:
        """Read the product that is called by one of the page's `names`, and its variants."""

        def fit(product: Node) -> tuple[int, bool]:
            name = _name(product) or ""
            return len(name) * (name.casefold() in names), "offers" in product

        product = max(self._products, key=fit, default={})
        group = next(iter(self._linked(product, "isVariantOf")), product)
        variants = self._linked(group, "hasVariant") or self._members(group, product)
        title = (_name(group) if len(variants) > 1 else None) or _name(product)
        own = [] if product in variants else [product]
        found = (offer for thing in (*own, *variants) for offer in self._offers(thing, title))
        offers = list(islice(found, MAX_OFFERS))
        sku = _sku(group if len(variants) > 1 else product)
        return claim_of(source, title, sku, offers, self._page.url, currency)

    def _members(self, group: Node, product: Node) -> list[Node]:
        """Return the products that say that they are variants of the same group as `product`."""
        ids = {*names_in(group.get("@id")), *_groups_of(product), *_ids(group, "productGroupID")}
        return [other for other in self._products if not ids.isdisjoint(_groups_of(other))]

    def _offers(self, product: Node, title: str | None) -> Iterator[Offer]:
        listed = list(islice(self._offer_nodes(product), MAX_OFFERS))
        sellers = {name for offer in listed for name in names_in(offer.get("seller"))}
        for offer in listed:
            item = next(iter(self._linked(offer, "itemOffered")), {})
            sku = _sku(offer) or _sku(item) or _sku(product)
            # The offers of several sellers are not variants, whatever each one calls its own.
            things = [item, offer] if len(listed) > 1 and len(sellers) < 2 else []
            if not any(map(_sku, things)):
                things.append(product)
            names = [variant_name(_options(thing), _name(thing), title) for thing in things]
            specified = {"priceSpecification": self._linked(offer, "priceSpecification")}
            condition = offer.get("itemCondition") or product.get("itemCondition")
            urls = (url for thing in (offer, product) for url in names_in(thing.get("url"), "@id"))
            yield Offer(
                price=offered_price(offer | specified, None),
                in_stock=availability(next(iter(names_in(offer.get("availability"), "@id")), "")),
                variant=next(filter(None, [*names, *map(_sku, things)]), None),
                sku=sku,
                url=self._page.resolve(next(urls, None)),
                is_used=_USED.search(" ".join(names_in(condition, "@id"))) is not None,
            )

    def _offer_nodes(self, product: Node) -> Iterator[Node]:
        for outer in self._linked(product, "offers"):
            inner = self._linked(outer, "offers")
            # An AggregateOffer only sums up its offers, and its lowest price may be a used one's.
            if not any(offered_price(offer, None) for offer in inner):
                yield outer
            shared = {key: outer.get(key) for key in ("priceCurrency", "availability")}
            yield from (shared | offer for offer in inner)

    def _linked(self, node: Node, key: str) -> list[Node]:
        """Return the nodes of a property, whether they stand there or are only referred to."""
        values = value if isinstance(value := node.get(key), list) else [value]
        nodes = [self._by_id.get(v) if isinstance(v, str) else v for v in values[:MAX_OFFERS]]
        return [self._whole(one) for one in objects_in(nodes)]

    def _whole(self, node: Node) -> Node:
        name = node.get("@id")
        return self._by_id.get(name, {}) | node if isinstance(name, str) else node


def _nested(value: Any) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nested(item)


def _name(node: Node) -> str | None:
    return next(iter(names_in(node.get("name"), "@value")), None)


def _ids(node: Node, *keys: str) -> list[str]:
    return [name for key in keys if (name := identifier(node.get(key)))]


def _sku(node: Node) -> str | None:
    return next(iter(_ids(node, "sku", "productGroupID")), None)


def _groups_of(product: Node) -> list[str]:
    return names_in(product.get("isVariantOf"), "@id") + _ids(product, "inProductGroupWithID")


def _options(node: Node) -> list[str]:
    values = (node.get(key) for key in _OPTIONS)
    return [text for v in values for text in names_in(identifier(v) or v)[:1]]


def _opengraph(page: Document) -> Node:
    offer = {
        "price": page.meta("product:sale_price:amount", "product:price:amount", "og:price:amount"),
        "priceCurrency": page.meta("product:price:currency", "og:price:currency"),
        "availability": page.meta("product:availability", "og:availability"),
    }
    sku = page.meta("product:retailer_item_id")
    return {"@type": "Product", "name": page.meta("og:title"), "sku": sku, "offers": offer}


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
