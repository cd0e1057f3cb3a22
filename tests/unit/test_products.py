"""Reading a product's page with no selector: its markup, its state and what it shows."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.test_records import jsonld
from ujin import ProductPollable
from ujin.errors import ConfigError
from ujin.extract.document import Document
from ujin.extract.offer import read_offer

URL = "http://shop.test/kettle"
BUY = "<button>Add to basket</button>"
CARDS = "".join(
    f"<div class=tile><a href=/{n}><img src=/{n}.png></a><a href=/{n}>Mug {n}</a>"
    f"<p class=price>£{n}.00</p><p>In stock</p>{BUY}</div>"
    for n in (3, 4)
)


def shelf(body):
    return (
        "<title>Steel kettle | Shop</title><header><a href=/cart>Basket £0.00</a>"
        f"<p>Free delivery over £50</p></header><main><h1>Steel kettle</h1>{body}</main>"
    )


def read(body, url=URL):
    return read_offer(Document(shelf(body), url))


def offer(price, stock="InStock", currency="GBP", **more):
    availability = f"https://schema.org/{stock}"
    return {"price": price, "priceCurrency": currency, "availability": availability} | more


def product(offers=None, **more):
    return {"@type": "Product", "name": "Steel kettle", "offers": offers} | more


def sizes(**stocks):
    """A page whose product has a variant for each size."""
    variants = [
        product(offer(20, stock, url=f"?size={size}"), size=size, sku=f"K-{size}")
        for size, stock in stocks.items()
    ]
    return jsonld(product(hasVariant=variants, productGroupID="K") | {"@type": "ProductGroup"})


@pytest.mark.parametrize(
    "body",
    [
        "<p>£24.99</p>",
        "<p class=price><del>£30.00</del> £24.99</p>",
        "<p><span class=price-old>£30.00</span> <span>£24.99</span></p>",
        "<p>Was £30.00, now £24.99. Save £5.01</p>",
        "<p>RRP: £30.00</p><p>£24.99</p>",
        "<table><tr><td>List price:<td>£30.00<tr><td>Price:<td>£24.99</table>",
        "<dl><dt>Regular price<dd class=price>£30.00<dt>Sale price<dd class=price>£24.99</dl>",
        "<p class=price>£12.50 / kg</p><p class=price>£24.99</p>",
        "<p class=price>£2.10 per month</p><p class=price>£24.99</p>",
        "<p>or 3 payments of £8.33</p><p>£24.99</p>",
        "<p>3x £8.33</p><p>£24.99</p>",
        "<p>Delivery: £3.95</p><p>£24.99</p><p>+ £1.00 for a gift box</p>",
        "<p>£3.95 shipping</p><p>£24.99 Free returns</p>",
        "<p>Members: £19.99</p><p>£24.99</p>",
        "<p class=price>£24.99 inc. VAT</p><p class=price>£20.83 ex. VAT</p>",
        "<p class=price>£24.99 - £39.99</p>",
        "<p class='price d-none'>£9.99</p><p class=price>£24.99</p>",
        "<div class=price><div>£</div><div>24</div><div>99</div></div>",
        "<p>Price: £24<sup>99</sup><sup>1</sup></p>",
        "<p class=price>24.99</p>",
        f"<div>{CARDS}</div><p class=price>£24.99</p>",
    ],
)
def test_the_price_by_the_title_is_told_from_other_amounts(body):
    reading = read(f"{body}{BUY}<section><h2>You may also like</h2><p class=price>£7.00</section>")
    assert (reading.values["price"], reading.sources["price"]) == (24.99, "page")


@pytest.mark.parametrize(
    "body",
    [
        f"<p>Sold out</p><div>{CARDS}</div>",
        "<h2>Similar items</h2><p class=price>£7.00</p>",
        "<div class=related-products><p class=price>£7.00</p></div>",
        "<p class=price><del>£30.00</del></p>",
        "<p>When the first one was made, long ago, it cost no more than £2 in most of the shops.",
    ],
)
def test_no_price_is_better_than_another_one(body):
    assert read(body).values["price"] is None


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        (f"<p><b class=price>£30.00</b> <b class=price>£24.99</b></p>{BUY}", "30.00 GBP and 24.99"),
        (f"<p class=price>£24.99</p>{BUY}{jsonld(product(offer(41)))}", "json-ld says 41 GBP"),
    ],
)
def test_prices_that_disagree_are_named(body, doubt):
    reading = read(body)
    assert reading.values["price"] is None
    assert doubt in reading.dispute


@pytest.mark.parametrize(
    ("shown", "declared", "price", "source"),
    [
        ("<del>£30.00</del> £24.99", 30, 24.99, "page"),
        ("£24.00", 20, 24, "page"),  # with tax
        ("£1,249", "1.249", 1249, "page"),
        ("€28.50", 24.99, 24.99, "json-ld"),
        ("£24.99", 0, 24.99, "page"),
    ],
)
def test_the_page_corrects_its_markup(shown, declared, price, source):
    reading = read(f"<p class=price>{shown}</p>{BUY}{jsonld(product(offer(declared)))}")
    assert (reading.values["price"], reading.sources["price"]) == (price, source)


@pytest.mark.parametrize(
    ("body", "stock"),
    [
        (BUY, True),
        ("<input type=submit value='In den Warenkorb'>", True),
        ("<a class=btn href=#><b>カートに入れる</b></a>", True),
        ("<p>Auf Lager</p>", True),
        ("<button disabled>Add to basket</button>", False),
        ("<select><option>S</select><button disabled>Add to basket</button>", None),
        ("<button disabled>Épuisé</button>", False),
        ("<button>Notify me</button>", False),
        ("<button>Pre-order</button>", False),
        (f"<p>Нет в наличии</p>{BUY}", False),
        (f"<p>Sold out</p><div>{CARDS}</div>", False),
        (f"<p hidden>Sold out</p><p class=hidden>Sold out</p>{BUY}", True),
        (f"<span class='badge badge-sold-out'>Sold out</span>{BUY}", True),
        (f"<ul class=sizes><li>S<li>M - sold out</ul>{BUY}", True),
        (f"<p>Not available for pickup</p>{BUY}", True),
        ("<table><tr><td>Ann's<td>£26<td>Sold out<tr><td>Bob's<td>£27</table>", None),
        ("<a href=/why>Why buy from us</a>", None),
    ],
)
def test_stock_from_the_button_and_its_phrases(body, stock):
    assert read(f"<p class=price>£24.99</p>{body}").values["in_stock"] is stock


def test_a_page_that_says_sold_out_beats_stale_markup():
    reading = read(f"<p>Out of stock</p>{jsonld(product(offer(20)))}")
    assert (reading.values["in_stock"], reading.sources["in_stock"]) == (False, "page")
    assert read(f"<p>Sold out</p>{sizes(S='OutOfStock', M='InStock')}").values["in_stock"] is True
    assert read(f"{BUY}{jsonld(product(offer(20, 'OutOfStock')))}").values["in_stock"] is False


STATE = {
    "related": [{"name": "Steel kettle", "price": 1.5}],
    "cart": {"name": "Mug", "price": 3.5},
    "product": {
        "name": "Steel kettle",
        "sku": 77,
        "price": {"value": 24.99, "currencyCode": "GBP"},
        "inStock": False,
    },
}


@pytest.mark.parametrize(
    "script",
    [
        f"<script id=__NEXT_DATA__ type=application/json>{json.dumps({'props': STATE})}</script>",
        f"<script>window.state = {json.dumps(STATE)}; start()</script>",
        f"<script>state = JSON.parse({json.dumps(json.dumps(STATE))})</script>",
        f"<script>self.__next_f.push([1,{json.dumps('5:' + json.dumps([STATE]))}])</script>",
        f"<div data-page='{json.dumps(STATE)}'></div>",
    ],
)
def test_embedded_state(script):
    reading = read(script)
    values = [reading.values[name] for name in ("price", "currency", "in_stock", "sku")]
    assert (values, reading.sources["price"]) == ([24.99, "GBP", False, "77"], "state")


@pytest.mark.parametrize(
    ("price", "shown", "amount"),
    [
        ({"price": 2499}, "<p>£24.99</p>", 24.99),
        ({"price": 2499}, "<p>£2,499</p>", 2499),
        ({"price": 2499}, "", None),
        ({"price": {"centAmount": 2499}}, "", 24.99),
        ({"price": "30.00", "sale_price": "24.99"}, "", 24.99),
    ],
)
def test_state_may_count_in_cents(price, shown, amount):
    state = json.dumps({"title": "Steel kettle"} | price)
    assert read(f"{shown}<script>p = {state}</script>").values["price"] == amount


def specification(price, kind=None, **more):
    return {"price": price} | ({"priceType": f"https://schema.org/{kind}"} if kind else {}) | more


@pytest.mark.parametrize(
    "nodes",
    [
        [product(offer(15, priceSpecification=specification(10, "SalePrice")))],
        [product(offer(None, priceSpecification=[specification(15, "ListPrice"), {"price": 10}]))],
        [
            product(
                offer(
                    None,
                    priceSpecification=[
                        specification(8, "SalePrice", validForMemberTier={"@id": "#gold"}),
                        specification(2, referenceQuantity={"value": 100}),
                        specification(10),
                    ],
                )
            )
        ],
        [product([offer(4, itemCondition="https://schema.org/UsedCondition"), offer(10)])],
        [product({"lowPrice": 4, "offers": [offer(4, itemCondition="UsedCondition"), offer(10)]})],
        [product([offer(10), offer(7, currency="USD")])],
        [product({"@id": "#offer"}), offer(10) | {"@id": "#offer"}],
        [product("#offer"), offer(10) | {"@id": "#offer"}],
        [offer(10, itemOffered={"@type": "Product", "name": "Steel kettle"}) | {"@type": "Offer"}],
    ],
)
def test_schema_org_prices(nodes):
    values = read(jsonld({"@graph": nodes})).values
    assert (values["price"], values["currency"], values["variants"]) == (10, "GBP", [])


def test_the_currency_that_the_page_shows_is_chosen():
    offers = [offer(7, currency="USD"), offer(10)]
    assert read(f"<p class=price>£10</p>{jsonld(product(offers))}").values["price"] == 10


def test_variants_and_the_one_that_the_url_names():
    page = sizes(S="InStock", M="OutOfStock")
    values = read(page).values
    assert (values["in_stock"], values["sku"]) == (True, "K")
    assert values["variants"] == [
        {"name": "S", "price": 20, "in_stock": True},
        {"name": "M", "price": 20, "in_stock": False},
    ]
    for query in ("size=M&utm_source=mail", "sku=K-M"):
        values = read(page, f"{URL}?{query}").values
        assert (values["in_stock"], values["sku"]) == (False, "K-M")


def test_variants_may_point_to_their_group():
    group = {"@type": "ProductGroup", "@id": "#group", "name": "Steel kettle"}
    variants = [
        product(offer(price), name=f"Steel kettle - {name}", isVariantOf={"@id": "#group"}, url=url)
        for name, price, url in (("Red", 20, "/red-kettle"), ("Blue", 25, "/kettle"))
    ]
    values = read(jsonld(*variants, group)).values
    assert (values["price"], [v["name"] for v in values["variants"]]) == (25, ["Red", "Blue"])


def test_sellers_are_not_variants():
    offers = [offer(n, sku=f"S{n}", seller={"name": f"Seller {n}"}) for n in (9, 8)]
    values = read(jsonld(product(offers))).values
    assert (values["price"], values["variants"]) == (8, [])


KEYS = (
    "@id offers price priceSpecification hasVariant isVariantOf itemOffered sku url size variants"
    " availability stock currency priceCurrency value seller itemCondition mainEntity"
)
JSON = st.recursive(
    st.sampled_from([None, True, 0, -1, 2499, 1e300, 9.5, "", "#a", "£5", "http://[", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5)
    ),
    max_leaves=15,
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JSON, max_size=5))
def test_any_markup_or_state_gives_plain_values(node):
    node = product() | node
    values = read(f"{jsonld(node)}<script>price = {json.dumps(node)}</script>").values
    assert json.loads(json.dumps(values, allow_nan=False, ensure_ascii=False).encode()) == values
    assert values["price"] is None or values["price"] >= 0


PIECES = (
    "<p>|</p>|<div class=price>|</div>|<sup>|</sup>|<del>|<h1>|</h1>|<a href=/x>|<button>|<input>"
    "|£|€|24|99|,|.| |²|٣|sold out|buy|:"
)


@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=25))
def test_a_shown_price_is_positive(pieces):
    price = read("".join(pieces)).values["price"]
    assert price is None or price > 0


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({}, r"'url' \(or 'urls'\)"),
        ({"url": URL, "urls": [URL]}, "not both"),
        ({"urls": [URL, "shop.test"]}, "urls.1"),
        ({"urls": [f"{URL}/{n}" for n in range(21)]}, "at most 20"),
        ({"urls": [URL, "http://other.test/"], "cookies": {"id": "1"}}, "every shop"),
        ({"urls": [URL, "http://other.test/"], "headers": {"Authorization": "x"}}, "every shop"),
    ],
)
def test_bad_addresses_are_refused(config, error):
    with pytest.raises(ConfigError, match=error):
        ProductPollable(**config)
