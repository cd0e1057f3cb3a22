"""Numbers that markup splits or annotates, and the phrases that say what is in stock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.config.yamlfile import shipped
from ujin.extract.document import Document
from ujin.extract.fields import FieldRule
from ujin.extract.products import ShopProfile, read_products
from ujin.extract.stock import availability
from ujin.extract.vocabulary import says


def field(markup, kind):
    page, rule = Document(f"<div id=it>{markup}</div>"), FieldRule(selector="#it", type=kind)
    return rule.value(rule.matches(page.root), page)


def card_cents(markup):
    profile = ShopProfile.parse(
        {
            "domain": "shop.test",
            "search_url": "/?q={query}",
            "selectors": {"card": "li", "title": "h2", "price": "#it"},
        }
    )
    body = f"<li><h2>Kettle</h2><img src=/k.png><div id=it>{markup}</div>".encode()
    [product], _ = read_products(body, "text/html; charset=utf-8", "http://shop.test/", profile, 1)
    return product["price_cents"]


@pytest.mark.parametrize(
    ("markup", "amount"),
    [
        ("<span>$</span><span>24</span><span>95</span>", 24.95),
        ("<b>$</b>\n <b>24</b>\n <b>95</b>", 24.95),
        ("<div>24</div><div>95</div><div>€</div>", 24.95),
        ("<b>24</b>95 €", 24.95),
        ("24<small>95</small> zł", 24.95),
        ("1 299<span class=cents>00</span> Kč", 1299),
        ("<sup>$</sup>1,299<sup>95</sup>", 1299.95),
        ("1.299<sup>95</sup> Lei", 1299.95),
        ("$24 <sup> 95 </sup>", 24.95),
        ("$24<sup><span>95</span></sup>", 24.95),
        ("$24.<sup>95</sup>", 24.95),
        ("<b>24</b> <b>,</b> <b>95</b> €", 24.95),
        ("<div>24,</div><div>95 €</div>", 24.95),
        ("24<sup>,95</sup> €", 24.95),
        ("24<sup>€95</sup>", 24.95),
        ("24<sup>95*</sup> €", 24.95),
        ("$24⁹⁵", 24.95),
        ("$24.⁹⁵", 24.95),
        ("$24.95¹", 24.95),
        ("$249²", 249),
        ("$24.95¹²", 24.95),
        ("$249<sup>1</sup>", 249),
        ("$249<sup>1,2</sup>", 249),
        ("$24.95<sup>12</sup>", 24.95),
        ("$249<sup><a href=#n>12</a></sup>", 249),
        ("$249<a href=#n><sup>12</sup></a>", 249),
        ("$249<span class=footnote>1</span>", 249),
        ("$249<span style='vertical-align: super'>1</span>", 249),
        ("<sup>2</sup>249 €", 249),
        ("249<sup>3)</sup> €", 249),
        ("<a href=#offers>249</a> €", 249),
        ("<b>$24.95</b><b>30.00</b>", 24.95),
        ("<b>$24</b> <b>12</b> reviews", 24),
        ("<b>$24</b> <b>20%</b>", 24),
        ("$<b>1</b><b>299</b>", 1299),
        ("$<b>1</b><b>2</b><b>9</b>", 129),
        ("$24<!-- -->95", 2495),
    ],
)
def test_cents_and_footnotes_in_fields_and_cards(markup, amount):
    assert field(markup, "price") == field(markup, "number") == amount
    assert card_cents(markup) == round(amount * 100)


@pytest.mark.parametrize(
    ("markup", "number"),
    [
        ("<b>12</b> <b>34</b>", 12),
        ("8,336<sup>[12]</sup>", 8336),
        ("1.250<sup>4</sup>", 1.25),
        ("-3.5¹", -3.5),
        ("50 m²", 50),
        ("5, 10 or 20", 5),
    ],
)
def test_a_number_is_not_joined_to_what_follows_it(markup, number):
    assert field(markup, "number") == number


@given(
    st.integers(0, 10**7),
    st.integers(0, 99),
    st.sampled_from(["span", "sup", "small", "div"]),
    st.sampled_from(["", " ", "\n", ".", "<i>.</i> "]),
    st.sampled_from(["", "*", "<sup>1</sup>", "²"]),
)
def test_any_split_price(whole, cents, tag, between, mark):
    markup = f"$<b>{whole:,}</b>{between}<{tag}>{cents:02}</{tag}>{mark}"
    assert field(markup, "price") == float(f"{whole}.{cents:02}")


IN_STOCK = """7 in stock (can be backordered)
Backorders allowed. 7 in stock
In stock / ships today
In stock, no fees
In stock ships soon
10 in stock
Only 2 left - order soon
Only 3 left in stock (more on the way)
Almost sold out!
Not many left
Buy now before it is sold out
Not available for pickup. In stock online
Sold out in stores, but available online
In stock. Notify me of price drops
In stock, reserved for 15 minutes
No longer out of stock: available now
Back in stock!
Stock: 12
https://schema.org/LimitedAvailability
IN_STOCK
Nur noch 3 auf Lager
Vorrätig (kann nachbestellt werden)
Є в наявності
残り3点"""
SOLD_OUT = """Not yet available
0 left
0 in stock
In stock: 0
In stock: No
Available: sold out
Back in stock soon
Back in stock on 12 May
Expected in stock next week
No stock available
Available on backorder
Available to pre-order
Email me when available
Out of stock online, available in store
In stock at our Leeds store. Sold out online
Sold out. Similar items are in stock
Add to cart Sold out
This item isn't available
http://schema.org/PreOrder
Derzeit nicht verfügbar.
Ce produit n'est plus disponible
No disponible
Niet op voorraad
Нет в наличии
Stokta yok
在庫切れ"""
SILENT = "Colour\nAvailability\nAdd to wishlist\nAll rights reserved\nAvailable in 3 colours"


@pytest.mark.parametrize(("texts", "stock"), [(IN_STOCK, True), (SOLD_OUT, False), (SILENT, None)])
def test_words_for_stock(texts, stock):
    assert [text for text in texts.splitlines() if availability(text) is not stock] == []


def test_each_shipped_phrase_is_found_and_no_other_language_contradicts_it():
    stocks = {"in_stock": True, "buy": True, "sold_out": False, "later": False, "notify": False}
    for meaning, languages in shipped("shopping").items():
        for phrase in ",".join(languages.values()).split(","):
            text = phrase.replace("*", "").replace("N", "3").replace(" … ", " ")
            assert says(meaning, text.upper() if text.isascii() else text), phrase
            assert meaning not in stocks or availability(text) is stocks[meaning], phrase
