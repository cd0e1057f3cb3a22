"""UJIN_INCREMENTAL: which requests go out, by validators, by sitemaps and by a budget."""

from email.utils import formatdate

import pytest
import scrapy

from tests.shop import Links, Mapped, Shop, crawl, numbers
from tests.support import Reply, read_lines

OLD = "Mon, 01 Jan 2024 00:00:00 GMT"


class Echo(scrapy.Spider):
    name, requests = "echo", ({"url": "/"},)

    async def start(self):
        for keys in self.requests:
            yield scrapy.Request(**keys | {"url": self.site + keys["url"]}, dont_filter=True)

    def parse(self, response):
        yield {"url": response.url, "text": response.text}


def echo(*requests):
    return type("Echo", (Echo,), {"requests": requests})


def tagged(body, on_304=None, **headers):
    def answer(hit):
        if hit.headers["If-None-Match"] == '"1"':
            return Reply(status=304, headers=on_304 or {})
        return Reply(body(hit) if callable(body) else body, headers={"ETag": '"1"'} | headers)

    return answer


def texts(run):
    return sorted(item["text"] for item in run.items)


async def test_conditions_do_not_follow_a_redirect_but_do_a_retry(site):
    site["/"], site["/new"] = tagged("old"), tagged("new")
    await crawl(Echo, site)
    site["/"] = Reply(status=302, headers={"Location": "/new"})
    assert texts(await crawl(Echo, site)) == ["new"]
    replies = [Reply(status=304), Reply(status=503)]
    site["/new"] = lambda hit: replies.pop()
    run = await crawl(Echo, site)
    assert (run.stat("items/unchanged"), run.stat("removals_held")) == (1, 0)
    assert [hit.headers["If-None-Match"] for hit in site.got("/new")] == [None, '"1"', '"1"']


async def test_a_date_is_a_validator_unless_it_is_of_the_second_of_the_reply(site):
    site["/old"] = Reply("a", headers={"Last-Modified": OLD})
    site["/now"] = Reply("b", headers={"Last-Modified": formatdate(4e9, usegmt=True)})
    for _ in range(2):
        await crawl(echo({"url": "/old"}, {"url": "/now"}), site)
    assert [site.got(p)[1].headers["If-Modified-Since"] for p in ("/old", "/now")] == [OLD, None]


async def test_posts_and_variants_are_pages_of_their_own(site):
    site["/"] = tagged(
        lambda hit: f"{hit.body.decode()}{hit.headers['Accept-Language']}{hit.headers['X-Unit']}",
        Vary="X-Unit",
    )
    posts = [{"url": "/", "method": "POST", "body": body} for body in "ab"]
    french = {"url": "/", "headers": {"Accept-Language": "fr"}}
    spider = echo(*posts, french, {"url": "/", "headers": {"X-Unit": "kg"}})
    assert texts(await crawl(spider, site)) == ["aenNone", "benNone", "enkg", "frNone"]
    spider = echo(*posts, french, {"url": "/", "headers": {"X-Unit": "lb"}})
    run = await crawl(spider, site)
    assert (texts(run), run.stat("pages/not_modified")) == (["enlb"], 1)


class Session(Echo):
    def parse(self, response):
        yield {"next": response.headers["Link"].decode()}
        yield response.follow("/me", super().parse)


@pytest.mark.parametrize("on_304", [{"Set-Cookie": "id=2"}, {}])
async def test_a_304_keeps_the_headers_and_a_session_but_no_old_cookie(site, on_304):
    site["/me"] = lambda hit: hit.headers["Cookie"] or "nobody"
    site["/"] = tagged("", **{"Set-Cookie": "id=1", "Link": "</2>"})
    await crawl(Session, site)
    site["/"] = tagged("", on_304, **{"Set-Cookie": "id=2", "Link": "</2>"})
    assert (await crawl(Session, site)).items == [{"url": site("/me"), "text": "id=2"}]
    assert len(site.got("/")) == (2 if on_304 else 3)


async def test_a_projects_http_cache_hides_no_change(site):
    for text in "ab":
        site["/"] = text
        assert texts(await crawl(Echo, site, HTTPCACHE_ENABLED=True)) == [text]


class Unbanning:
    def process_response(self, request, response):
        return request.replace(dont_filter=True) if response.text == "banned" else response


class Insisting(Echo):
    def parse(self, response):
        if response.text == "banned":
            yield scrapy.Request(response.url, dont_filter=True)
        else:
            yield from super().parse(response)


@pytest.mark.parametrize(
    ("spider", "middlewares"), [(Echo, {Unbanning: 500}), (Insisting, {})], ids=["own", "callback"]
)
async def test_a_page_that_is_asked_for_again_is_downloaded_whole(site, spider, middlewares):
    bodies = ["good", "banned"]
    site["/"] = tagged(lambda hit: bodies.pop())
    run = await crawl(spider, site, DOWNLOADER_MIDDLEWARES=middlewares, CLOSESPIDER_TIMEOUT=20)
    assert (texts(run), len(site.hits)) == (["good"], 2)


async def test_a_page_for_a_browser_is_never_conditional(site):
    site["/"] = tagged("shell")
    for _ in range(2):
        await crawl(echo({"url": "/", "meta": {"playwright": True}}), site)
    assert [hit.headers["If-None-Match"] for hit in site.hits] == [None, None]


async def test_a_sitemap_saves_requests_and_each_page_has_its_turn_in_the_sample(site):
    shop, sampled = Shop(site, 20), set()
    await crawl(Mapped, site)
    shop.prices[7] = 11
    shop.reset()
    assert ((await crawl(Mapped, site)).numbers, len(site.hits) <= 4) == ([7], True)
    for _ in range(10):
        shop.reset()
        assert (await crawl(Mapped, site)).items == []
        assert len(site.hits) == 3
        sampled |= {hit.path for hit in site.hits}
    assert len(sampled) == 21


async def test_a_sitemap_that_the_sample_shows_wrong_is_not_believed(site, caplog):
    shop = Shop(site)
    await crawl(Mapped, site)
    shop.days, shop.prices = dict(shop.prices), dict.fromkeys(shop.prices, 11)
    assert (await crawl(Mapped, site)).numbers == list(range(30))
    assert "changed but its lastmod did not" in caplog.text
    shop.prices[5] = 12
    run = await crawl(Mapped, site)
    assert (run.numbers, run.stat("pages/skipped_by_lastmod")) == ([5], 0)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=404),
        Reply(status=500),
        Reply("We are back soon."),
        Reply(status=302, headers={"Location": "/away"}),
        Reply(status=304),
    ],
    ids=["404", "500", "empty", "redirect", "cached"],
)
async def test_a_lastmod_is_not_used_up_by_a_bad_answer(site, reply):
    shop = Shop(site)
    await crawl(Mapped, site)
    shop.prices |= dict.fromkeys(range(5), 11)
    site.pages |= {f"/p/{n}": reply for n in range(5)}
    await crawl(Mapped, site)
    site.pages = {"*": shop.answer}
    assert (await crawl(Mapped, site)).numbers == list(range(5))


async def test_a_budget_goes_to_lists_new_pages_and_pages_that_change(site):
    shop = Shop(site, 40)
    for price in (10, 11, 12):
        shop.prices |= {5: price, 25: price}
        await crawl(Links, site)
    shop.prices |= {5: 13, 25: 13} | dict.fromkeys(range(40, 46), 10)
    shop.reset()
    run = await crawl(Links, site, UJIN_INCREMENTAL_BUDGET=14, ROBOTSTXT_OBEY=True)
    assert (run.numbers, len(site.hits)) == ([5, 25, *range(40, 46)], 14)
    assert (run.stat("alarms"), read_lines("removed.jsonl")) == (0, [])


async def test_a_budget_starves_no_page_and_reports_a_removal_in_the_end(site):
    class Careful(Links):
        def _errback(self, failure):
            yield {"name": "Failed 99"}

    shop, exported, removed = Shop(site, 20), [], []

    async def spend():
        shop.reset()
        exported.extend((await crawl(Careful, site, UJIN_INCREMENTAL_BUDGET=8)).items)
        removed.extend(read_lines("removed.jsonl"))
        assert len(site.hits) <= 8

    for _ in range(4):
        await spend()
    assert numbers(exported) == list(range(20))
    exported.clear()
    del shop.prices[3]
    shop.prices |= dict.fromkeys(shop.prices, 11)
    for _ in range(8):
        await spend()
    assert (numbers(exported), numbers(removed)) == (list(shop.prices), [3])


async def test_a_budget_still_signs_in(site):
    class Member(Links):
        async def start(self):
            yield scrapy.Request(f"{self.site}/form", self.sign_in)

        def sign_in(self, response):
            yield scrapy.Request(f"{self.site}/in", self.begin, "POST", body="me")

        def begin(self, response):
            yield response.follow("/list/0")

    shop = Shop(site)
    site["/form"], site["/in"] = "<form>", Reply("Hello", headers={"Set-Cookie": "id=1"})
    await crawl(Member, site)
    for _ in range(2):
        shop.reset()
        await crawl(Member, site, UJIN_INCREMENTAL_BUDGET=6)
        assert [hit.headers["Cookie"] for hit in site.hits] == [None] * 2 + ["id=1"] * 4
