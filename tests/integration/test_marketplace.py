"""Prices, products, and the two kinds that search a shop."""

import json
from pathlib import Path

import pytest
import yaml

from tests.pages import shell
from tests.support import ROOT, Reply, make_engine, write
from ujin import MarketplaceSearchPollable
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.extract.products import ShopProfile, read_products
from ujin.handlers.callers import CallerRules
from ujin.poll.marketplace import AmazonSearchPollable

SELECTORS = {"card": ".card", "id_attr": "data-id", "title": [".none", "h2"], "price": ".price"}


def card(name, price="$5", extra="", image="<img src=data:, data-src=/i.jpg>", attributes=""):
    return f"<div class=card {attributes}><a href='/p/{name}?utm_source=x'>{image}<h2>{name}</h2></a><b class=price>{price}</b>{extra}</div>"


def ld(data):
    return f"<script type=application/ld+json>{json.dumps(data)}</script>"


def profile(site, **keys):
    address = {
        "domain": site.url.removeprefix("http://"),
        "search_url": "http://{domain}/s?q={query}",
    }
    return (
        address | {"selectors": SELECTORS, "keyterms": {"tea": ["kettle"]}, "engine": "http"} | keys
    )


def shop(site, keys=None, **config):
    return MarketplaceSearchPollable(
        profile="shop", profiles={"shop": profile(site, **keys or {})}, **config
    )


async def poll(source, db=":memory:"):
    async with make_engine(db=db) as engine:
        return await engine.poll_once(engine.add(source))


def test_json_ld_comes_first_and_unfit_cards_are_skipped(site):
    offer = {"@type": "Offer", "price": "1.249", "priceCurrency": "kwd", "url": "/p/both"}
    both = {
        "@type": "Product",
        "name": "Both &amp; more",
        "sku": 7,
        "image": [{"url": "/b.jpg"}],
        "offers": [offer],
        "brand": {"name": "Acme"},
        "aggregateRating": {"ratingValue": "4,667", "reviewCount": "1,200"},
    }
    paid = {
        "@type": "Product",
        "name": "Paid",
        "url": "/p/paid",
        "image": "/i.jpg",
        "offers": {"lowPrice": 3},
    }
    html = ld({"@type": "ItemList", "itemListElement": [{"item": both}, {"item": paid}]}) + "".join([
        card("first", "<del>30 €</del> <ins>19<sup>99</sup> €</ins>", attributes="data-id=A1"), card("both"), card("Sponsored-by-us"),
        card("paid", extra="<i>Sponsored</i>"), card("free", "$0"), card("ask", "Call us"), card("blind", image=""), card(""),
    ])  # fmt: skip
    found, _ = read_products(
        html.encode(), "", site(), ShopProfile.parse(profile(site, currency="CAD")), 9
    )
    assert [(p["source_id"], p["title"], p["price_cents"], p["currency"]) for p in found] == [
        ("7", "Both & more", 125, "KWD"),
        ("A1", "first", 1999, "EUR"),
        ("Sponsored-by-us", "Sponsored-by-us", 500, "CAD"),
    ]
    assert [found[0][key] for key in ("brand", "rating", "review_count")] == ["Acme", 4.667, 1200]


def test_links_that_differ_are_different_products(site):
    links = [
        "/p/kettle?qid=1",
        "/hats/red",
        "/shoes/red",
        "/a/B-1234.html",
        "/s?variant=1",
        "/s?variant=2",
    ]
    links += ["/index.php?id_product=1&x=2", "/?p=7", "/?p=8"]
    html = "".join(card("a").replace("/p/a?utm_source=x", link) for link in links)
    found, _ = read_products(html.encode(), "", site(), ShopProfile.parse(profile(site)), 99)
    ids = ["kettle", "hats/red", "shoes/red", "B-1234", "s:1", "s:2", "1", "p=7", "p=8"]
    assert [product["source_id"] for product in found] == ids


async def test_a_search_that_cannot_be_used_says_why(site, monkeypatch):
    site["*"] = card("a", "Call us")
    assert (await poll(shop(site))).error.endswith("'kettle': none of its 1 cards has a price")
    monkeypatch.setenv("UJIN_MAX_POLL_REQUESTS", "2")
    assert "UJIN_MAX_POLL_REQUESTS" in (await poll(shop(site, categories={"c": list("xyz")}))).error
    config = {"profile": "shop", "profiles": {"shop": profile(site)}}
    with pytest.raises(ConfigError, match="UJIN_ALLOW_LOOPBACK_TARGETS"):
        MarketplaceSearchPollable.from_config(config, CallerRules(Options(), None, look_up=False))


async def test_a_search(site):
    site["/s?q=kettle"], site["/s?q=a+%26+%C3%A9"] = (
        card("a") + card("b") + card("c"),
        card("b") + card("d"),
    )
    result = await poll(shop(site, categories={"tea": "kettle", "odd": ["a & é"]}, max_results=2))
    assert [(p["source_id"], p["category"]) for p in result.payload] == [
        ("a", "tea"),
        ("b", "tea"),
        ("d", "odd"),
    ]
    assert result.payload[0] == {
        "source": "shop", "source_id": "a", "title": "a", "image_url": site("/i.jpg"), "price_cents": 500,
        "currency": "USD", "category": "tea", "url": site("/p/a"), "description": None, "brand": None,
        "rating": None, "review_count": None, "images": [], "specs": {}, "variant": None, "scrape_version": 1,
    }  # fmt: skip


async def test_a_term_that_is_not_sampled_has_not_lost_its_products(site):
    site["/s?q=a"], site["/s?q=b"] = card("Kettle"), card("Teapot")
    async with make_engine() as engine:
        target = engine.add(shop(site, categories={"all": ["a", "b"]}, terms_per_poll=1))
        results = [await engine.poll_once(target) for _ in range(25)]
        assert [bool(r.diff and r.diff["removed"]) for r in results if r.changed] == [False, False]
        site["*"], site["/s?q=a"], site["/s?q=b"] = "", card("Kettle", "$4"), card("Teapot", "$4")
        assert (await engine.poll_once(target)).diff["summary"].endswith(": price_cents 500 → 400")
    site.hits.clear()
    for _ in range(2):
        await poll(shop(site, categories={"all": list("cdefghij")}, seed=1, allow_empty=True))
    asked = [hit.path for hit in site.hits]
    assert (len(asked), asked[:3]) == (6, asked[3:])


async def test_details_are_fetched_once_when_they_are_cached(site):
    site["/s?q=kettle"] = card("a")
    site["/p/a"] = (
        f"<ul id=b><li>Quick.<li>{'x' * 700}</ul><table><tr><th>Weight<td>1 kg</table>"
        + ld({"@type": "Product", "color": "Red"})
    )
    keys = {"desc_selectors": {"bullets": "#b li"}}
    for key in ("one", "two"):
        source = shop(site, keys, with_description=True, detail_cache=True, key=key)
        [product] = (await poll(source, "state.db")).payload
        assert (product["description"][:8], len(product["description"])) == ("Quick. x", 600)
        assert (product["specs"], product["variant"], product["scrape_version"]) == (
            {"Weight": "1 kg"},
            "Red",
            2,
        )
    assert len(site.got("/p/a")) == 1
    site["/p/a"] = Reply(status=500)
    assert (
        "the page of a: HTTP 500"
        in (await poll(shop(site, with_description=True), "state.db")).error
    )


async def test_auto_goes_on_to_the_browser_and_stays_with_it(site):
    site["*"] = shell(card("a"), 100)
    assert "no product was found for 'kettle'" in (await poll(shop(site))).error
    site.hits.clear()
    source = shop(site, {"wait_selector": ".card"}, engine="auto", categories={"c": ["x", "y"]})
    assert [product["title"] for product in (await poll(source)).payload] == ["a"]
    assert [hit.path for hit in site.hits if hit.path.startswith("/s")] == [
        "/s?q=x",
        "/s?q=x",
        "/s?q=y",
    ]


async def test_amazon_search(site):
    row = """<div data-component-type=s-search-result data-asin={0}><img class=s-image src=/{0}.jpg>{1}
    <a href='/Kettle/dp/{0}/ref=sr_1?qid={2}'><h2><span>Kettle</span></h2></a><span class='a-price a-text-price'><span class=a-offscreen>$9.99</span></span>
    <span class=a-price><span class=a-offscreen>$1,249.50</span><span aria-hidden=true>$1,24950</span></span></div>"""
    site["*"] = lambda hit: (
        row.format("B000000AD1", "<span>Sponsored</span>", 0)
        + row.format("B000000001", "", hit.at)
        + row.format("B000000002", "", 0)
    )
    source = AmazonSearchPollable(term="kettle", domain=site.url, category="tea")
    first = await source.poll()
    [product] = first.payload
    assert [product[key] for key in ("source", "source_id", "price_cents", "category")] == [
        "amazon",
        "B000000001",
        124950,
        "tea",
    ]
    assert (source.key, site.hits[0].path, (await source.poll(first)).changed) == (
        "amazon:kettle",
        "/s?k=kettle",
        False,
    )
    several = AmazonSearchPollable(terms=["a", "b"], domain="amazon.ca")
    assert (several.key, several.url) == ("amazon_search", "https://www.amazon.ca/s?k=")


def test_where_profiles_come_from(site, other, monkeypatch):
    monkeypatch.setenv("UJIN_MARKETPLACE_PROFILES", write("env.json", {"shop": profile(other)}))
    Path("mine.yaml").write_text(yaml.safe_dump({"shop": profile(site)}), encoding="utf-16")
    assert MarketplaceSearchPollable(profile="shop").url.startswith(other.url)
    assert MarketplaceSearchPollable(profile="shop", profiles_path="mine.yaml").url.startswith(
        site.url
    )
    assert shop(site).url.startswith(site.url)
    for name in yaml.safe_load((ROOT / "profiles" / "marketplaces.yaml").read_text()):
        assert MarketplaceSearchPollable(profile=name, categories={"a": "b"}).url.startswith(
            "https://"
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"search_url": "http://{domain}/"}, r"should have \{query\}"),
        ({"search_url": "file:///{query}"}, "search_url of the profile 'shop'"),
        ({"selectors": {"card": "a["}}, "the profile 'shop': bad value for 'selectors.card"),
        ({"keyterms": {}}, "has no keyterms"),
    ],
)
def test_a_bad_profile(site, keys, message):
    with pytest.raises(ConfigError, match=message):
        shop(site, keys)
    with pytest.raises(ConfigError, match="did you mean 'amazon'"):
        MarketplaceSearchPollable(profile="amazn")
