"""What counts as a change of a product, at one shop and at several."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from tests.support import Reply, make_engine, outcomes, read_lines, watch
from tests.unit.test_products import BUY, offer, product, shelf, sizes
from tests.unit.test_records import jsonld
from ujin import ProductPollable
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.targets import parse_targets
from ujin.session.resources import Resources
from ujin.store.baseline import Baseline, BaselineVersion, Page


def priced(price, more=BUY):
    return shelf(f"<p class=price>£{price}</p>{more}")


async def test_where_a_value_came_from_is_no_change(site):
    marked = priced(20, BUY + jsonld(product(offer(20), sku="K1")))
    first, bare, cheaper, doubtful = await watch(
        site,
        ProductPollable(site()),
        marked,
        priced(20),
        priced(18),
        priced("18 or £19"),
    )
    assert (first.payload["sources"]["price"], bare.payload["sources"]["price"]) == (
        "json-ld",
        "page",
    )
    assert outcomes([bare, doubtful]) == ["unchanged", "broken"]
    assert cheaper.diff["summary"] == "Steel kettle: price 20 → 18"
    assert "18 GBP and 19 GBP" in doubtful.error


async def test_one_size_coming_back_is_a_change_unless_the_url_names_another(site):
    pages = [shelf(sizes(S="InStock", M=stock)) for stock in ("OutOfStock", "InStock")]
    _, back, reordered = await watch(
        site, ProductPollable(site()), *pages, shelf(sizes(M="InStock", S="InStock"))
    )
    assert back.diff["summary"] == "M: in_stock false → true"
    assert back.diff["changed"] == [{"key": "M", "field": "in_stock", "old": False, "new": True}]
    assert not reordered.changed
    for size, changed in (("S", False), ("M", True)):
        site[f"/?size={size}"] = lambda hit: site.pages["/"]
        _, result = await watch(site, ProductPollable(site(f"/?size={size}")), *pages)
        assert (result.ok, result.changed) == (True, changed)


async def test_the_url_is_the_one_after_redirects_and_a_field_keeps_its_name(site):
    site["/new"] = priced(20, f"<i>Small</i>{BUY}")
    moved = Reply(status=302, headers={"Location": "/new"})
    [result] = await watch(site, ProductPollable(site(), fields={"name": "i"}), moved)
    assert (result.payload["url"], result.payload["name"]) == (site("/new"), "Small")


def test_an_upgrade_raises_no_alert():
    def decide(before, now):
        old, new = (Page(html.encode(), "http://shop.test/", "text/html") for html in (before, now))
        payload = {"title": "Steel kettle", "price": 20, "currency": "GBP", "in_stock": None}
        baseline = Baseline(BaselineVersion(1, "an earlier rule", "a hash"), payload, (old,))
        source = ProductPollable("http://shop.test/")
        return source.decide(baseline, [replace(new, status=200)], "", Options()).result

    with_sizes = shelf(sizes(S="InStock", M="OutOfStock"))
    read_differently = priced("18", f"<del>£20</del><p>Sold out</p>{jsonld(product(offer(20)))}")
    now_in_doubt = priced("31", BUY + jsonld(product(offer(20))))
    assert not decide(with_sizes, with_sizes).changed
    assert not decide(read_differently, read_differently).changed
    assert not decide(now_in_doubt, with_sizes).changed
    assert decide(now_in_doubt, priced(15)).diff["summary"] == "Steel kettle: price 20 → 15"


async def test_a_page_that_only_the_new_version_can_read_is_no_alert(site):
    told = []
    async with make_engine() as engine:
        target = engine.add(ProductPollable(site()), on_change=lambda _, r: told.append(r.diff))
        target.error = "the page has no price in JSON-LD, microdata or OpenGraph; say where it is"
        for price in (20, 18):
            site["/"] = priced(price)
            await engine.poll_once(target)
    assert [diff["summary"] for diff in told] == ["Steel kettle: price 20 → 18"]


async def test_a_shop_that_fails_keeps_its_offer_and_does_not_hide_the_others(site, other):
    one, two = (url.split("/")[2] for url in (site(), other()))
    limited = Reply(status=429, headers={"Retry-After": "600"})
    async with make_engine() as engine:
        target = engine.add(ProductPollable(urls=[site(), other()]))

        async def poll(*pages):
            site["/"], other["/"] = pages
            return await engine.poll_once(target)

        first = await poll(priced(20), Reply(status=404))
        joined = await poll(priced(20), priced(22))
        unreadable = [await poll("<p>Back in a minute</p>", priced(22)) for _ in range(2)]
        back = await poll(priced(20), priced(22))
        both = await poll(Reply(status=404), "<p>Back in a minute</p>")
        cheaper = await poll(limited, priced(19))
        held = await poll(priced(20), priced(17))
    assert [record["shop"] for record in first.payload] == [one]
    assert [record["price"] for record in joined.diff["added"]] == [22]
    assert outcomes([*unreadable, back, both]) == [*["unchanged"] * 3, "broken"]
    assert all(f"{one}: the page has no price" in result.error for result in unreadable)
    assert (back.error, f"{one}: HTTP 404" in both.error) == (None, True)
    assert cheaper.diff["summary"] == f"{two}: price 22 → 19"
    assert cheaper.diff["changed"] == [{"key": two, "field": "price", "old": 22, "new": 19}]
    assert [(r["price"], r["stale"]) for r in held.payload] == [(20, True), (17, False)]


@asynccontextmanager
async def watching(urls):
    target = {"urls": urls, "key": "it", "notify_failures": 2, "quiet_first": True}
    plan = {"rate": 999, "sinks": [{"jsonl": {"path": "out"}}], "targets": [{"product": target}]}
    poller = Poller(Resources.learning("state.db", Options()))
    async with poller.open():
        await poller.load(parse_targets(json.dumps(plan), "t", Options()))
        yield poller


async def test_a_shop_that_keeps_failing_is_told_of_and_its_token_is_not(site, other, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", token := "a1b2c3d4e5f6a7b8c9")
    site[f"/{token}"] = priced(20)
    async with watching([site("/${SHOP_TOKEN}"), other()]) as poller:
        for page in (priced(22), *[Reply(status=404)] * 3, priced(21)):
            other["/"] = page
            await poller.sweep(list(poller.target_set.targets.values()), lambda *_: None)
    failing, recovered, change = read_lines("out")
    assert (failing["event"], recovered["event"]) == ("failing", "recovered")
    assert "HTTP 404" in failing["error"]
    assert change["payload"][0]["url"] == site("/${SHOP_TOKEN}")
    assert token not in Path("out").read_text()
