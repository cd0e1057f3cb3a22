"""The kinds whose values are records: list, product and sitemap; and tables."""

import gzip
import os
import subprocess
import sys

import pytest

from tests.support import Reply, make_engine, outcomes, sitemap, watch
from tests.unit.test_records import kettle
from ujin import ListPollable, ProductPollable, SitemapPollable
from ujin.scrape.source import ScrapePollable

FIELDS = {"name": "h2", "price": {"selector": ".price", "type": "price"}}


def shop(**prices):
    card = "<div class=product><h2>{}</h2><p class=price><del>€99</del> €{}</p></div>"
    return "".join(card.format(*pair) for pair in prices.items())


def stories(*numbers, next=None):
    story = "<article><h2><a href='/story/{0}'>Story {0}</a></h2></article>"
    return "".join(map(story.format, numbers)) + (
        f"<a class=next href='{next}'>›</a>" if next else ""
    )


async def test_a_list_ignores_order_and_names_the_field_that_changed(site):
    source = ListPollable(site(), item_selector=".product", fields=FIELDS)
    first, shuffled, cheaper, gone = await watch(
        site,
        source,
        shop(Kettle="19,99", Mug="4"),
        shop(Mug="4", Kettle="19,99"),
        shop(Mug="4", Kettle="17,49", Pan="30", Pot="20"),
        "<p>We are redesigning</p>",
    )
    assert first.payload == [{"name": "Kettle", "price": 19.99}, {"name": "Mug", "price": 4}]
    assert outcomes([shuffled, gone]) == ["unchanged", "broken"]
    assert cheaper.diff["summary"] == "Kettle: price 19.99 → 17.49; 2 added"
    assert cheaper.diff["changed"] == [
        {"key": "Kettle", "field": "price", "old": 19.99, "new": 17.49}
    ]
    assert "'.product' matches nothing" in gone.error


async def test_a_field_that_no_item_has_is_broken_unless_allowed(site):
    page = shop(Kettle="1").replace("class=price", "class=cost")
    [strict] = await watch(
        site, ListPollable(site(), item_selector=".product", fields=FIELDS), page
    )
    assert (strict.outcome, "'price'" in strict.error) == ("broken", True)
    lenient = ListPollable(site(), item_selector=".product", fields=FIELDS, allow_empty=True)
    assert (await watch(site, lenient, page))[0].payload == [{"name": "Kettle", "price": None}]


async def test_each_type_of_field(site):
    fields = {
        "id": {"attr": "data-id"},
        "delta": {"xpath": "//td[1]", "type": "number"},
        "day": {"selector": [".absent", "time"], "type": "date"},
        "link": {"selector": "a", "type": "url"},
        "image": {"selector": "img", "attr": "src", "type": "url"},
        "note": ".note",
    }
    row = (
        "<tr data-id={0}><td>-{0}.125%<td><time datetime='2025-01-0{0}T02:00+01:00'>then</time>"
        "<td><a href=/{0}><img src=/{0}.png></a><i class=note hidden>Sold out</i><i class=note>ok</i>"
    )
    page = f"<table><tr><th>Head{row.format(1)}{row.format(2)}</table>"
    [result] = await watch(site, ListPollable(site(), item_selector="tr", fields=fields), page)
    assert result.payload == [
        {
            "id": str(n),
            "delta": -n - 0.125,
            "day": f"2025-01-0{n}T01:00:00Z",
            "link": site(f"/{n}"),
            "image": site(f"/{n}.png"),
            "note": "ok",
        }
        for n in (1, 2)
    ]


async def test_scrape_rules_with_alternates_and_dates(site):
    page = """<div class=post><a class=t href=/a>A</a><p>Short</p><b>Ann</b><i>Posted 03/04/2025</i></div>
    <div class=post><a class=t href=/a>A again</a></div><div class=post>No link</div>
    <li class=brief><a href=/b>B</a><i>{} hours ago</i></li>"""
    source = ListPollable(
        site("/home"),
        list_url=site(),
        entry_selector=".post",
        title_selector="p",
        title_xpath=[".//h1", "//a"],
        summary_selector="p",
        author_selector="b",
        published_selector="i",
        date_format="%d/%m/%Y",
        alternates=[{"item_selector": ".brief"}],
    )
    first, later = await watch(site, source, page.format(2), page.format(3))
    dates = {"published": "2025-04-03T00:00:00Z", "published_raw": "Posted 03/04/2025"}
    assert first.payload == [
        {"url": site("/a"), "title": "A", "summary": "Short", "author": "Ann"} | dates,
        {"url": site("/b"), "title": "B", "published_raw": "2 hours ago"},
    ]
    assert later.outcome == "unchanged"


async def test_pages_are_followed_once_each_and_one_that_fails_removes_nothing(site, other):
    site["/"] = Reply(stories(1, 2, next="/2"), headers={"ETag": '"a"'})
    site["/2"], site["/3"] = stories(3, next="/3"), stories(4, next="/")
    paging = {"next_selector": "a.next", "max_pages": 9}
    async with make_engine() as engine:
        target = engine.add(ListPollable(site(), pagination=paging, headers={"X-Key": "k"}))
        assert len((await engine.poll_once(target)).payload) == 4
        assert [hit.path for hit in site.hits] == ["/", "/2", "/3"]
        site["/2"] = Reply(status=500)
        failed = await engine.poll_once(target)
        assert failed.error == f"{site('/2')}: HTTP 500 Internal Server Error"
        site["/2"] = stories(3, next=other())
        assert "loopback" in (await engine.poll_once(target)).error
        site["/2"] = stories(3, 5, next="/3")
        assert (await engine.poll_once(target)).diff["summary"] == "1 added: Story 5"
    assert not other.hits
    assert all(hit.headers["X-Key"] and not hit.headers["If-None-Match"] for hit in site.hits)


async def test_widening_a_list_raises_no_alert_and_hides_none(site):
    site["/"], site["/2"], site["/3"] = stories(1, next="/2"), stories(2, next="/3"), stories(3)

    async def poll(**keys):
        paging = {"next_selector": ".next", "max_pages": keys.pop("pages")}
        async with make_engine(db="state.db") as engine:
            return await engine.poll_once(
                engine.add(ListPollable(site(), key="k", pagination=paging, **keys))
            )

    assert len((await poll(pages=3, limit=1)).payload) == len(site.hits) == 1
    assert (await poll(pages=2)).outcome == "unchanged"
    site["/"] = stories(0, 1, next="/2")
    assert (await poll(pages=3)).diff["summary"] == "1 added: Story 0"
    assert (await poll(pages=1)).outcome == "unchanged"


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Berlin"])
def test_dates_do_not_depend_on_the_machines_zone_and_load_dateparser_late(zone):
    script = """
import sys
from ujin.extract.dates import find_date
print(find_date("2024-03-05 10:00"), find_date("2 hours ago"), "dateparser" in sys.modules)
print(find_date("March 5, 2024 10:00"), find_date("05/03/24 11:00 CET", "%d/%m/%y %H:%M %Z"))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"TZ": zone})
    ten = "2024-03-05T10:00:00Z"
    assert printed.decode().split() == [ten, "None", "False", ten, ten]


async def test_a_product_is_its_cheapest_offer_in_stock(site):
    first, shuffled, cheaper, sold, bare = await watch(
        site,
        ProductPollable(site()),
        kettle(("19.99", "InStock"), (25, "InStock"), (9, "OutOfStock")),
        kettle((9, "OutOfStock"), (25, "InStock"), ("19.99", "InStock")),
        kettle((17.49, "InStock")),
        kettle((17.49, "SoldOut")),
        "<h1>Kettle</h1><p>" + "A fine kettle. " * 9,
    )
    assert first.payload == {
        "title": "Kettle",
        "name": "Kettle",
        "price": 19.99,
        "currency": "EUR",
        "in_stock": True,
        "sku": None,
        "variants": [],
        "url": site(),
        "sources": dict.fromkeys(["title", "price", "in_stock"], "json-ld"),
    }
    assert outcomes([shuffled, bare]) == ["unchanged", "broken"]
    assert cheaper.diff["summary"] == "Kettle: price 19.99 → 17.49"
    assert sold.diff["changed"] == [
        {"key": "Kettle", "field": "in_stock", "old": True, "new": False}
    ]


@pytest.mark.parametrize(
    ("page", "fields"),
    [
        (
            "<div itemscope itemtype=https://schema.org/Product><b itemprop=name>Kettle</b>"
            "<p itemprop=offers itemscope itemtype=https://schema.org/Offer>"
            "<i itemprop=price content=1249.50>1.249,50</i><meta itemprop=priceCurrency content=EUR>"
            "<link itemprop=availability href=https://schema.org/OutOfStock></div>",
            None,
        ),
        (
            "<meta property=og:title content=Kettle><meta property=product:price:amount content=1249.50>"
            "<meta property=product:price:currency content=EUR><meta property=og:availability content=oos>",
            None,
        ),
        (
            "<h1>Kettle</h1><b>1.249,50 €</b><i>Not in stock</i>",
            {"title": "h1", "price": "b", "in_stock": "i"},
        ),
    ],
)
async def test_a_product_from_microdata_opengraph_or_fields(site, page, fields):
    [result] = await watch(site, ProductPollable(site(), fields=fields), page)
    wanted = {"title": "Kettle", "price": 1249.5, "currency": "EUR", "in_stock": False}
    assert {name: result.payload[name] for name in wanted} == wanted


@pytest.mark.parametrize("limit", ["UJIN_MAX_SITEMAP_BYTES", "UJIN_MAX_SITEMAP_ENTRIES"])
@pytest.mark.parametrize("packed", [False, True])
async def test_a_sitemap_names_the_limit_that_it_is_over(site, monkeypatch, limit, packed):
    monkeypatch.setenv(limit, "999")
    body = sitemap(*["/a"] * 1000).body.encode()
    zipped = Reply(gzip.compress(body), headers={"Content-Encoding": "gzip"})
    site["/"] = zipped if packed else Reply(body)
    assert limit in (await SitemapPollable(site()).poll(None)).error


async def test_a_sitemap_index_is_followed_and_a_failing_part_removes_nothing(site):
    def dated(day):
        return (
            f"<urlset><url><loc>{site('/a')}</loc><lastmod>2025-01-0{day}</lastmod></url></urlset>"
        )

    site["/"] = sitemap(site("/1.gz"), site("/2"), site("/"), root="sitemapindex")
    site["/1.gz"], site["/2"] = Reply(gzip.compress(dated(1).encode())), sitemap("/b", "/c")
    async with make_engine() as engine:
        target = engine.add(SitemapPollable(site()))
        first = await engine.poll_once(target)
        assert first.payload[:2] == [
            {"url": site("/a"), "lastmod": "2025-01-01T00:00:00Z"},
            {"url": site("/b"), "lastmod": None},
        ]
        for reply, outcome in ((Reply(status=404), "error"), ("<html>Oops", "broken")):
            site["/2"] = reply
            failed = await engine.poll_once(target)
            assert (failed.outcome, failed.error.startswith(site("/2"))) == (outcome, True)
        site["/1.gz"], site["/2"] = dated(2), sitemap("/d", "/b")
        diff = (await engine.poll_once(target)).diff
    assert [[r["url"] for r in diff[side]] for side in ("added", "removed")] == [
        [site("/d")],
        [site("/c")],
    ]
    assert [(c["key"], c["field"]) for c in diff["changed"]] == [(site("/a"), "lastmod")]


@pytest.mark.parametrize("kind", [SitemapPollable, ListPollable])
async def test_one_page_is_fetched_conditionally(site, kind):
    body = sitemap("/a").body if kind is SitemapPollable else stories(1)
    results = await watch(
        site, kind(site()), Reply(body, headers={"ETag": '"a"'}), Reply(status=304)
    )
    assert (outcomes(results), site.hits[1].headers["If-None-Match"]) == (
        ["changed", "unchanged"],
        '"a"',
    )


async def test_the_rows_of_a_table_are_known_by_their_first_worded_column(site):
    table = "<table><tr><th>#<th>Team<th>Points<tr><td>1<td>{}<td>{}<tr><td>2<td>{}<td>{}</table>"
    source = ScrapePollable(site(), mode="tables", render=False)
    _, result = await watch(
        site, source, table.format("Reds", 9, "Blues", 8), table.format("Blues", 11, "Reds", 9)
    )
    assert result.diff["summary"] == "Blues: # 2 → 1; Blues: Points 8 → 11; Reds: # 1 → 2"


async def test_slips_are_told_and_a_blank_next_page_removes_nothing(site, caplog):
    site["/2"] = stories(2)
    fields = {"title": {"xpath": "normalize-space(//h3 | //h2)"}}
    source = ListPollable(
        site(),
        item_key="titel",
        fields=fields,
        pagination={"next_selector": ".next", "max_pages": 2},
    )
    site["/"] = stories(0, 1, next="/2")
    first = await source.poll()
    assert [item["title"] for item in first.payload] == ["Story 0", "Story 1", "Story 2"]
    assert "did you mean 'title'" in caplog.text
    site["/2"] = "<p>Down for maintenance"
    assert "a next page has no item" in (await source.poll(first)).error
