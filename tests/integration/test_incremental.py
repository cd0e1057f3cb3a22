"""UJIN_INCREMENTAL: which items are exported, removed or held back. The crawls run in-process."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import attrs
import pytest
import scrapy
from scrapy.exceptions import DropItem
from scrapy.exporters import JsonLinesItemExporter
from scrapy.extensions.feedexport import FileFeedStorage

from tests.shop import Links, Mapped, Shop, crawl, numbers
from tests.support import Reply, read_lines, ujin
from ujin import signals
from ujin.errors import StoreError
from ujin.store.spider_items import SpiderItems


@pytest.fixture
def shop(site):
    return Shop(site)


def removed():
    return numbers(read_lines("removed.jsonl"))


async def test_only_what_differs_is_downloaded_and_exported(site, shop):
    assert (await crawl(Links, site)).numbers == list(range(30))
    shop.prices |= {7: 11, 30: 10}
    del shop.prices[20]
    shop.reset()
    heard = []

    def changed(item, changes):
        heard.append((item["name"], changes))

    def gone(item):
        heard.append(item["name"])

    listen = {signals.item_changed: changed, signals.item_removed: gone}
    run = await crawl(Links, site, listen=listen)
    assert (run.numbers, removed()) == ([7, 30], [20])
    assert sorted(shop.bodies) == ["/list/2", "/list/3", "/p/30", "/p/7"]
    change = {"key": site("/p/7"), "field": "price", "old": "10", "new": "11"}
    assert heard == [("Café 7", [change]), "Café 20"]
    names = ("new", "changed", "changed/price", "unchanged", "removed")
    assert [run.stat(f"items/{name}") for name in names] == [1, 1, 1, 28, 1]
    assert ((await crawl(Links, site)).items, removed()) == ([], [])

    shop.reset()
    run = await crawl(Links, site, UJIN_INCREMENTAL_EXPORT_ALL=True)
    assert (run.numbers, shop.bodies) == (sorted(shop.prices), [])
    assert (await crawl(Links, site)).items == []


class ProductItem(scrapy.Item):
    url, name, price = scrapy.Field(), scrapy.Field(), scrapy.Field()


@dataclass
class Offer:
    url: str
    cents: int
    at: datetime


@attrs.define
class Stock:
    url: str
    left: int
    scraped_at: str


class Mixed(Links):
    def product(self, response):
        for item in super().product(response):
            yield ProductItem(item)
            yield Offer(response.url, int(item["price"]) * 100, datetime.now(UTC))
            yield Stock(response.url, 5, str(time.monotonic()))
            yield {"note": "the same on every page"}


async def test_items_keep_their_class_and_the_time_of_the_scrape_does_not_count(site, shop):
    assert len((await crawl(Mixed, site)).items) == 91
    shop.prices[3] = 12
    run = await crawl(Mixed, site)
    assert [type(item) for item in run.items] == [ProductItem, Offer]
    assert (run.stat("items/changed"), run.stat("items/changed/cents"), removed()) == (2, 1, [])
    shop.prices[3] = 13
    run = await crawl(Mixed, site, UJIN_IGNORE_FIELDS="at,scraped_at,cents")
    assert [type(item) for item in run.items] == [ProductItem]


class TwoPages(Links):
    def product(self, response):
        for item in super().product(response):
            url = f"{self.site}/rate"
            yield scrapy.Request(url, self.rate, cb_kwargs={"item": item}, dont_filter=True)

    def rate(self, response, item):
        yield item | {"rate": response.text}


async def test_an_item_from_two_pages_changes_with_either(site, shop):
    def rate(value):
        page = Reply(value, headers={"ETag": value})
        return lambda hit: Reply(status=304) if hit.headers["If-None-Match"] == value else page

    site["/rate"] = rate("1")
    await crawl(TwoPages, site)
    shop.prices[4] = 11
    assert [(i["price"], i["rate"]) for i in (await crawl(TwoPages, site)).items] == [("11", "1")]
    site["/rate"] = rate("2")
    assert ((await crawl(TwoPages, site)).numbers, removed()) == (list(range(30)), [])


async def test_an_edited_spider_reads_the_stored_pages_and_removes_nothing(site, shop):
    class Edited(Mapped):
        def product(self, response):
            for item in super().product(response):
                yield {"url": item["url"], "name": item["name"], "sku": item["name"][5:]}

    await crawl(Mapped, site)
    shop.reset()
    run = await crawl(Edited, site)
    assert (run.stat("items/changed/sku"), removed(), shop.bodies) == (30, [], [])
    assert (run.stat("pages/skipped_by_lastmod"), run.stat("alarms")) == (27, 0)


async def test_state_is_per_arguments_even_if_the_spider_keeps_none(site, other):
    Shop(site, 2), Shop(other, 3)
    assert [len((await crawl(Mapped, one)).items) for one in (site, other, site)] == [2, 3, 0]
    for job in "ab":
        run = await crawl(Links, site, {"_job": job})
    assert run.items == []
    for day in "12":
        run = await crawl(Links, site, {"day": day}, UJIN_INCREMENTAL_STATE="daily")
    assert run.items == []


async def test_items_from_start_are_filtered_too(site):
    class Listed(scrapy.Spider):
        name, rows = "listed", [{"id": 1, "v": 1}, {"id": 2, "v": 1}]

        async def start(self):
            for row in self.rows:
                yield row

    await crawl(Listed, site)
    Listed.rows = [{"id": 2, "v": 2}]
    assert (await crawl(Listed, site)).items == [{"id": 2, "v": 2}]
    assert read_lines("removed.jsonl") == [{"id": 1, "v": 1}]


class Picky:
    def process_item(self, item):
        if item["name"] == "Café 1":
            raise DropItem("not now")
        if item.pop("name") == "Café 2":
            raise ValueError("the database is down")
        return {"name": f"Copy {item['url'].rpartition('/')[2]}"}


async def test_an_item_that_a_pipeline_drops_or_fails_on_comes_again(site, shop):
    assert len((await crawl(Links, site, ITEM_PIPELINES={Picky: 1})).items) == 28
    assert (await crawl(Links, site)).numbers == [1, 2]
    assert (await crawl(Links, site)).items == []


class FailingStorage(FileFeedStorage):
    def store(self, file):
        super().store(file)
        if "2" in Path(self.path).name:
            raise OSError("the upload failed")


class FailingExporter(JsonLinesItemExporter):
    def finish_exporting(self):
        raise OSError("the disk is full")


class FailingAtClose:
    def close_spider(self):
        raise OSError("the last batch was not written")


FEED = {"out.jsonl": {"format": "jsonlines"}}
BATCHES = {"out-%(batch_id)d.jsonl": {"format": "jsonlines", "batch_item_count": 1}}


@pytest.mark.parametrize(
    "settings",
    [
        {"FEEDS": BATCHES, "FEED_STORAGES": {"": FailingStorage}},
        {"FEEDS": FEED, "FEED_EXPORTERS": {"jsonlines": FailingExporter}},
        {"FEEDS": {"removed.jsonl/out.jsonl": {"format": "jsonlines"}}},
        {"FEEDS": {"%(nonesuch)s.jsonl": {"format": "jsonlines"}}},
        {"FEEDS": {"nonesuch://out": {"format": "jsonlines"}}},
        {"ITEM_PIPELINES": {FailingAtClose: 1}},
    ],
    ids=["storage", "last-write", "open", "uri", "scheme", "pipeline"],
)
async def test_items_are_seen_only_once_the_exports_have_them(site, settings, caplog):
    shop = Shop(site, 5)
    await crawl(Links, site, FEEDS=BATCHES)
    shop.prices |= {1: 11, 2: 11, 3: 11}
    del shop.prices[4]
    await crawl(Links, site, **settings)
    assert ("exports this run's items again" in caplog.text, removed()) == (True, [])
    shop.prices[3] = 10  # the failed run's version may have got out, so this is a change
    assert ((await crawl(Links, site, FEEDS=FEED)).numbers, removed()) == ([1, 2, 3], [4])
    assert (await crawl(Links, site)).items == []


class Swallowing:
    def process_spider_exception(self, response, exception):
        return []


class Crashing(Links):
    def _callback(self, response):
        if response.url.endswith("/list/2"):
            raise ValueError("the layout is new")
        return super()._callback(response)


CHALLENGE = "<title>Just a moment...</title><script src=/cdn-cgi/challenge-platform/h/b></script>"


@pytest.mark.parametrize(
    ("reply", "spider", "settings"),
    [
        (Reply(status=500), Links, {}),
        (Reply(status=403), Links, {}),
        (Reply(status=404), Links, {}),
        (Reply("We are back soon."), Links, {}),
        (Reply(CHALLENGE), Links, {}),
        (Reply(status=302, headers={"Location": "/list/2"}), Links, {}),
        (Reply(status=302, headers={"Location": "/list/9"}), Links, {"REDIRECT_MAX_TIMES": 0}),
        (Reply("no gzip", headers={"Content-Encoding": "gzip"}), Links, {}),
        (Reply(delay=5), Links, {"DOWNLOAD_TIMEOUT": 0.5, "RETRY_TIMES": 0}),
        (None, Crashing, {"SPIDER_MIDDLEWARES": {Swallowing: 500}}),
        (None, Links, {"CLOSESPIDER_PAGECOUNT": 2, "CONCURRENT_REQUESTS": 1}),
        (None, Links, {"ROBOTSTXT_OBEY": True}),
    ],
    ids=range(12),
)
async def test_a_run_that_missed_a_list_removes_nothing(site, shop, reply, spider, settings):
    site["/robots.txt"] = "User-agent: *\nDisallow: /list/2"
    await crawl(Links, site)
    site["/list/2"] = reply or shop.answer
    run = await crawl(spider, site, **settings)
    assert (run.items, removed(), bool(run.stat("removals_held"))) == ([], [], True)
    site["/list/2"] = shop.answer
    assert ((await crawl(Links, site)).items, removed()) == ([], [])


async def test_dead_links_hold_no_removal_back_and_a_404_is_seen_gone(site, shop):
    site["/p/1"], site["/p/2"] = Reply(status=404), Reply(status=403)
    await crawl(Links, site)
    del shop.prices[5]
    await crawl(Links, site)
    assert removed() == [5]
    site["/p/6"], site["/p/7"] = Reply(status=410), Reply(status=500)
    del shop.prices[8]
    await crawl(Links, site)
    assert removed() == [6]


async def test_a_spider_that_is_always_cut_short_exports_each_item_once(site, shop):
    cut = {"CLOSESPIDER_ITEMCOUNT": 8, "CONCURRENT_REQUESTS": 2}
    runs = [await crawl(Links, site, **cut) for _ in range(4)]
    assert numbers(item for run in runs for item in run.items) == list(range(30))
    assert not any(run.stat("alarms") for run in runs)


async def test_unchanged_items_keep_the_limits_on_pages_with_no_item_off(site, shop):
    await crawl(Links, site)
    run = await crawl(Links, site, CLOSESPIDER_PAGECOUNT_NO_ITEM=12, CONCURRENT_REQUESTS=1)
    assert run.stat("items/unchanged") == 30


async def test_a_database_that_fills_up_ends_the_crawl_and_loses_nothing(site, shop, caplog):
    def fill_up():
        raise StoreError("the disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SpiderItems, "offer", lambda store, row: row > 5 and fill_up())
        await crawl(Links, site)
    assert (caplog.text.count("the disk is full"), "Traceback" in caplog.text) == (1, False)
    assert (await crawl(Links, site)).numbers == list(range(30))


class Sparse(Links):
    """Leaves an empty field out, as an item loader does."""

    def product(self, response):
        for item in super().product(response):
            yield {name: value for name, value in item.items() if value}


@pytest.mark.parametrize("spider", [Links, Sparse, Mapped])
async def test_a_field_that_goes_empty_is_an_alarm_and_reaches_no_feed(site, shop, spider, other):
    other["/"] = "ok"
    sinks = {"UJIN_INCREMENTAL_SINKS": [{"webhook": {"url": other()}}]}
    await crawl(spider, site)
    shop.prices, shop.days = dict.fromkeys(range(29), 0), dict.fromkeys(range(30), 11)
    run = await crawl(spider, site, **sinks)
    assert (run.items, run.stat("alarms"), run.stat("items/withheld"), removed()) == ([], 1, 29, [])
    shop.prices = dict.fromkeys(range(30), 10)
    assert (await crawl(spider, site, **sinks)).items == []
    failing, recovered = (hit.json() for hit in other.hits)
    assert "'price' is empty in 29 of 29 items" in failing["error"]
    assert recovered["event"] == "recovered"


async def test_a_few_empty_fields_are_changes_even_if_they_come_first(site, shop):
    await crawl(Links, site)
    shop.prices |= {0: 0, 9: 0, 8: 0, 1: 0}
    run = await crawl(Links, site, CONCURRENT_REQUESTS=1)
    assert (run.numbers, run.stat("alarms")) == ([0, 1, 8, 9], 0)


async def test_a_collapse_is_an_alarm_until_it_is_accepted(site, shop, caplog):
    await crawl(Links, site)
    shop.prices = dict.fromkeys(range(9), 10)
    for _ in range(2):
        assert ((await crawl(Links, site)).stat("alarms"), removed()) == (1, [])
    assert "yielded 9 items, where earlier runs had 30" in caplog.text
    await crawl(Links, site, UJIN_INCREMENTAL_ACCEPT=True)
    assert removed() == list(range(9, 30))
    assert (await crawl(Links, site)).stat("alarms") == 0


async def test_sinks_get_the_diff_and_one_that_is_down_gets_it_later(site, shop, other):
    phone = {"notify": {"urls": other("/phone").replace("http", "json")}}
    hook = {"webhook": {"url": other("/hook"), "backoff_secs": 0.01}}
    sinks = {"UJIN_INCREMENTAL_SINKS": [hook, phone, {"csv": {"path": "rows.csv"}}]}
    other["/phone"], other["/hook"] = "ok", Reply(status=503)
    await crawl(Links, site)
    shop.prices |= {7: 11, 30: 10}
    del shop.prices[20]
    await crawl(Links, site, **sinks)
    summary = "Café 7: price 10 → 11; 1 added; 1 removed"
    assert other.got("/phone")[0].json()["message"].startswith("Café 7: price 10 → 11")
    assert len(Path("rows.csv").read_text().splitlines()) == 3
    other.hits.clear()
    other["/hook"] = "ok"
    await crawl(Links, site, **sinks)
    [event] = (hit.json() for hit in other.hits)
    assert (event["diff"]["summary"], numbers(event["payload"])) == (summary, [7, 30])
    assert numbers(event["diff"]["removed"]) == [20]


async def test_a_large_diff_is_several_events_but_one_message(site, other):
    class Many(scrapy.Spider):
        name = "many"

        async def start(self):
            yield scrapy.Request("data:,")

        def parse(self, response):
            return [{"id": n} for n in range(600)]

    other["/"] = "ok"
    phone = {"notify": {"urls": other().replace("http", "json")}}
    await crawl(Many, site, UJIN_INCREMENTAL_SINKS=[phone, {"jsonl": {"path": "events.jsonl"}}])
    assert [len(event["diff"]["added"]) for event in read_lines("events.jsonl")] == [500, 100]
    assert ["600 new" in hit.json()["message"] for hit in other.hits] == [True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"UJIN_INCREMENTAL": "sometimes"}, "should be True, False or 'pages'"),
        ({"UJIN_INCREMENTAL_BUDGET": "many"}, "bad value for 'UJIN_INCREMENTAL_BUDGET'"),
        ({"UJIN_INCREMENTAL_REMOVED": "gone.csv"}, "a local file for JSON lines"),
        ({"UJIN_INCREMENTAL_REMOVED": "."}, "UJIN_INCREMENTAL_REMOVED: cannot write"),
        ({"UJIN_INCREMENTAL_SINKS": '[{"webhook": {}}]'}, "missing required config key 'url'"),
        ({"UJIN_INCREMENTAL_SINKS": "[oops"}, "bad value for 'UJIN_INCREMENTAL_SINKS'"),
        ({"UJIN_DB": "."}, "cannot use the database"),
    ],
    ids=range(7),
)
async def test_a_bad_setting_is_named_before_any_request(site, settings, message, caplog):
    await crawl(Links, site, **settings)
    errors = (record for record in caplog.records if record.levelno >= logging.ERROR)
    [error] = (record for record in errors if record.name != "asyncio")
    assert (message in error.message, error.exc_info, site.hits) == (True, None, [])


async def test_pruning_frees_an_idle_spiders_pages_and_repeats_no_item(site, shop):
    await crawl(Links, site)
    assert "33" in ujin("prune", "crawls", "--older-than=0", "--db=ujin-data/links.db").stdout
    shop.reset()
    assert ((await crawl(Links, site)).items, len(shop.bodies)) == ([], 33)


async def test_pages_alone_lets_every_item_through(site, shop):
    for _ in range(2):
        shop.reset()
        run = await crawl(Links, site, UJIN_INCREMENTAL="pages")
    assert (run.numbers, shop.bodies) == (list(range(30)), [])
    assert len((await crawl(Links, site)).items) == 30
