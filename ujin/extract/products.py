"""Reads the products of a shop's search page, and the details on a product's own page."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from ujin.config import Config, Text, listed
from ujin.errors import Blocked
from ujin.extract.challenge import find_challenge
from ujin.extract.decode import decode
from ujin.extract.document import Document
from ujin.extract.fields import each_match, first_matches, words
from ujin.extract.images import real_address
from ujin.extract.jsonld import names_in, objects_in, types_of
from ujin.extract.prices import Price, offered_price, parse_price, price_in
from ujin.extract.profile import Selectors
from ujin.extract.text import html_to_text, is_hidden
from ujin.extract.tree import Element
from ujin.extract.urls import clean_url
from ujin.utils.values import encodable_text, short_hash

Product = dict[str, Any]
ShopEngine = Literal["auto", "http", "obscura", "browser", "selenium"]

_MAX_DESCRIPTION_CHARS = 600
_MAX_SPECS = 50
_ADVERT_LABEL = re.compile(
    r"sponsored(?: (?:ad|listing|product))?|promoted|ad|advertisement|gesponsert|anzeige"
    r"|sponsoris[ée]e?|patrocinado|sponsorizzato|gesponsord|sponsrad|スポンサー",
    re.IGNORECASE,
)
_ADVERT_CLASS = re.compile(r"(?<!no[nt]-)(?<![a-z])sponsored|\bAdHolder\b")
_ID_IN_PATH = re.compile(r"/(?:dp|gp/product)/(\w{10})(?:/|$)|/itm/(?:[^/]+/)?(\d+)")
_ID_KEYS = re.compile(r"(?:id_?)?(?:product|item|prod)s?(?:_?id)?|p?id|sku", re.IGNORECASE)
_ANY_PRODUCT = re.compile(r"p|dp|products?|items?|listings?", re.IGNORECASE)


class CardSelectors(Config):
    card: Selectors
    id_attr: Text | None = None
    title: Selectors = ()
    price: Selectors = ()
    image: Selectors = ("img",)
    link: Selectors = ("a[href]",)


class DescriptionSelectors(Config):
    bullets: Selectors = ()
    block: Selectors = ()


def _has_query(url: str) -> str:
    if "{query}" not in url:
        raise ValueError("should have {query} where the search term goes")
    return url


def _currency(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{3}", code):
        raise ValueError("should be a code of three letters, such as EUR")
    return code.upper()


Keyterms = dict[Text, Annotated[tuple[Text, ...], BeforeValidator(listed)]]


class ShopProfile(Config):
    """Says how to search one shop, and where its pages have each product's parts."""

    domain: Text
    search_url: Annotated[Text, AfterValidator(_has_query)]
    engine: ShopEngine = "auto"
    currency: Annotated[str, AfterValidator(_currency)] | None = None
    wait_selector: Text | None = None
    keyterms: Keyterms = Field(default_factory=dict)
    selectors: CardSelectors | None = None
    desc_selectors: DescriptionSelectors = DescriptionSelectors()


def read_products(
    body: bytes, content_type: str, url: str, profile: ShopProfile, limit: int
) -> tuple[list[Product], str]:
    """Return the products in the JSON-LD and then on the cards, and the reason if there is none."""
    page = _document(body, content_type, url)
    cards, adverts = _cards(page, profile)
    declared = (_of_jsonld(item, page, profile) for item in _products_in(page.jsonld))
    products, seen = [], set[str]()
    for product in chain((p for p in declared if adverts.isdisjoint(_names(p))), cards):
        is_whole = all(product[key] for key in ("title", "image_url"))
        if is_whole and product["price_cents"] > 0 and seen.isdisjoint(_names(product)):
            seen.update(_names(product))
            products.append(product)
    return products[:limit], "" if products else _why_none(cards)


def _why_none(cards: list[Product]) -> str:
    for key, name in (("title", "a title"), ("image_url", "an image"), ("price_cents", "a price")):
        if cards and not any(card[key] for card in cards):
            return f"none of its {len(cards)} cards has {name}"
    return "none of its cards is whole" if cards else "the page has no card that the profile fits"


def read_details(body: bytes, content_type: str, url: str, profile: ShopProfile) -> Product:
    """Return the fields that a product's own page adds to those from the search page."""
    page = _document(body, content_type, url)
    item = next(_products_in(page.jsonld), {})
    details, wanted = _details(item, page), profile.desc_selectors
    bullets = [text for text in map(words, first_matches(page.root, wanted.bullets)) if text]
    described = " ".join(bullets) or _first_text(page.root, wanted.block) or details["description"]
    described = described or page.meta("description", "og:description")
    details["description"] = described and described[:_MAX_DESCRIPTION_CHARS]
    details["specs"] = dict(islice((_table_specs(page) | details["specs"]).items(), _MAX_SPECS))
    return {key: value for key, value in details.items() if value} | {"scrape_version": 2}


def _document(body: bytes, content_type: str, url: str) -> Document:
    if vendor := find_challenge(body, content_type):
        raise Blocked(f"bot challenge ({vendor})")
    return Document(decode(body, content_type), url)


def _names(product: Product) -> set[str]:
    """Return a product's id and URL, since its id may differ between the JSON-LD and its card."""
    return set(filter(None, (product["source_id"], product["url"])))


def _product(
    source_id: str | None, title: str, image: str | None, price: Price | None, url: str | None
) -> Product:
    url = url and clean_url(url)
    return {
        "source_id": source_id or (url and _id_in(url)) or short_hash(title)[:12],
        "title": encodable_text(title),
        "image_url": image,
        "price_cents": price.cents if price else 0,
        "currency": (price and price.currency) or "USD",
        "url": url,
        **dict.fromkeys(["description", "brand", "rating", "review_count"]),
        "images": [],
        "specs": {},
        "variant": None,
        "scrape_version": 1,
    }


def _id_in(url: str) -> str | None:
    """Return the shortest part of a URL that identifies a product. A query may hold the search."""
    parts = urlsplit(url)
    if known := _ID_IN_PATH.search(parts.path):
        return known[1] or known[2]
    query = parse_qsl(parts.query)
    steps = [*filter(None, re.sub(r"\.html?$", "", parts.path).split("/"))]
    *_, parent, last = ["", "", *steps]
    if named := [value for key, value in query if _ID_KEYS.fullmatch(key)]:
        name = named[0]
    elif not last or re.search(r"\.(php|aspx?|jsp|cgi)$", last):
        name = parts.query or last
    elif re.search(r"\d{3}", last) or _ANY_PRODUCT.fullmatch(parent):
        name = last
    else:
        name = "/".join(steps)
    return ":".join([name, *(value for key, value in query if key == "variant")]) or None


def _cards(page: Document, profile: ShopProfile) -> tuple[list[Product], set[str]]:
    """Return the products on the cards, and the ids and URLs of those shown only as adverts."""
    wanted, products, adverts = profile.selectors, list[Product](), list[Product]()
    for card in first_matches(page.root, wanted.card) if wanted else ():
        if wanted and not isinstance(card, str) and not is_hidden(card):
            prices = (price_in(m, profile.currency) for m in each_match(card, wanted.price))
            product = _product(
                card.get(wanted.id_attr, "").strip() if wanted.id_attr else None,
                _first_text(card, wanted.title),
                next(filter(None, (_image(m, page) for m in each_match(card, wanted.image))), None),
                next(filter(None, prices), None),
                next(filter(None, (_link(m, page) for m in each_match(card, wanted.link))), None),
            )
            (adverts if _is_advert(card) else products).append(product)
    paid, unpaid = (set[str]().union(*map(_names, group)) for group in (adverts, products))
    return products, paid - unpaid


def _is_advert(card: Element) -> bool:
    if card.get("data-sponsored", "false") not in ("false", "0"):
        return True
    parts = (part for part in card.iter("*") if not is_hidden(part))
    return any(
        _ADVERT_LABEL.fullmatch((part.text or "").strip())
        or _ADVERT_CLASS.search(f"{part.get('class', '')} {part.get('data-component-type', '')}")
        or "/sspa/click" in part.get("href", "")
        for part in parts
    )


def _first_text(root: Element, selectors: Iterable[str]) -> str:
    return next(filter(None, map(words, each_match(root, selectors))), "")


def _image(match: Any, page: Document) -> str | None:
    if isinstance(match, str):
        return page.resolve(match)
    return real_address(next(match.iter("img"), match), page)


def _link(match: Any, page: Document) -> str | None:
    if not isinstance(match, str):
        match = match.xpath("string((ancestor-or-self::a | .//a)/@href)")
    return None if match.strip().startswith("#") else page.resolve(match)


def _products_in(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the products at any depth, as in an ItemList, but not a product's related products."""
    if isinstance(value, dict) and "Product" in types_of(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _products_in(item)


def _of_jsonld(item: dict[str, Any], page: Document, profile: ShopProfile) -> Product:
    details, offers = _details(item, page), objects_in(item.get("offers"))
    ids = (item.get(key) for key in ("sku", "mpn", "gtin13"))
    urls = (url for thing in (item, *offers) for url in names_in(thing.get("url"), "@id"))
    product = _product(
        next((str(one).strip() for one in ids if isinstance(one, str | int) and one), None),
        " ".join(names_in(item.get("name"), "@value")[:1]),
        next(iter(details["images"]), None),
        next(filter(None, (offered_price(offer, profile.currency) for offer in offers)), None),
        page.resolve(next(urls, None)),
    )
    return product | details


def _details(item: dict[str, Any], page: Document) -> Product:
    rating = next(iter(objects_in(item.get("aggregateRating"))), {})
    stars = re.match(r"\s*(\d{1,3}(?:[.,]\d+)?)", str(rating.get("ratingValue")), re.ASCII)
    reviews = parse_price(str(rating.get("reviewCount") or rating.get("ratingCount")))
    images = [*names_in(item.get("image"), "url"), *names_in(item.get("image"), "contentUrl")]
    described = html_to_text(encodable_text(" ".join(names_in(item.get("description")))))
    properties = (p for p in objects_in(item.get("additionalProperty")) if "value" in p)
    return {
        "description": " ".join(described.split())[:_MAX_DESCRIPTION_CHARS] or None,
        "brand": next(iter(names_in(item.get("brand"))), None),
        "rating": float(stars[1].replace(",", ".")) if stars else None,
        "review_count": int(reviews.amount) if reviews else None,
        "images": list(dict.fromkeys(filter(None, map(page.resolve, images)))),
        "specs": {name: str(p["value"]) for p in properties for name in names_in(p.get("name"))},
        "variant": ", ".join(names_in(item.get("color")) + names_in(item.get("size"))) or None,
    }


def _table_specs(page: Document) -> dict[str, str]:
    """Return the table rows that consist of a heading and one value."""
    rows = page.root.xpath("//tr[count(th) = 1 and count(td) = 1]")[:_MAX_SPECS]
    pairs = ((words(row.find("th")), words(row.find("td"))) for row in rows)
    return {name: value.strip("\u200e ") for name, value in pairs if name and value}
