"""A crawl's requests go through Scrapy's scheduler, so they behave as a Scrapy user expects."""

import re

import pytest

from tests.integration.test_crawl import page
from tests.support import Reply, read_lines, run, ujin, until, write

SPIDER = """
import scrapy
from ujin.spiders import SiteCrawlSpider

class Mine(SiteCrawlSpider):
    name, start_urls, render = "mine", ["{url}"], "http"

    def parse(self, response, **kwargs):
        yield {{"page": response.meta["result"]["title"], **kwargs}}
        yield from self.more(response)

    def more(self, response):
        return {more}

    def data(self, response, **kwargs):
        yield {{"data": response.text, "depth": response.meta["depth"], **kwargs}}

    def failed(self, failure):
        yield {{"failed": failure.request.url, "error": failure.type.__name__}}
"""


def command(site, more="()", *flags):
    spider = write("mine.py", SPIDER.format(url=site(), more=more))
    return "scrapy", "runspider", spider, "-O", "items.jsonl", *flags


def crawl(site, more="()", *flags):
    """The items and the log."""
    log = run(*command(site, more, *flags)).stderr
    return read_lines("items.jsonl"), log


def stat(log, name):
    return int(found[1]) if (found := re.search(rf"'{name}': (\d+)", log)) else 0


def titles(items):
    return [item["page"] for item in items if "page" in item]


def chain(site, length):
    site["/"] = page("0", "/1")
    site.pages |= {
        f"/{n}": page(str(n), *[f"/{n + 1}"] * (n + 1 < length)) for n in range(1, length)
    }


@pytest.mark.parametrize("reactor", [0, 1])
def test_depth_limit_holds_and_says_what_it_cut(site, reactor):
    chain(site, 4)
    items, log = crawl(
        site, "()", "-s", "DEPTH_LIMIT=1", "-s", f"TWISTED_REACTOR_ENABLED={reactor}"
    )
    assert (titles(items), site.got("/2")) == (["0", "1"], [])
    assert "left 1 link(s) past DEPTH_LIMIT" in log
    assert stat(log, "ujin/crawl/cut_short/DEPTH_LIMIT") == 1
    assert (stat(log, "scheduler/enqueued"), stat(log, "scheduler/dequeued")) == (2, 2)


@pytest.mark.parametrize(
    ("argument", "bound"), [("keywords=a", "max_depth"), ("max_pages=2", "max_pages")]
)
def test_a_bound_that_cuts_a_crawl_short_is_in_the_log_and_the_stats(site, argument, bound):
    chain(site, 9)
    _, log = crawl(site, "()", "-a", argument)
    assert re.search(rf"WARNING: .*cut short, and left 1 link\(s\) past {bound}", log)
    assert stat(log, f"ujin/crawl/cut_short/{bound}") == 1


def test_the_command_names_the_flag_that_cut_it_short_and_only_then(site):
    chain(site, 6)
    flags = "crawl", site(), "--mode", "ephemeral", "--render", "http"
    assert "left 1 link(s) past --max-depth" in ujin(*flags).stderr
    assert "cut short" not in ujin(*flags, "--max-depth", 5, "--max-pages", 6).stderr


def test_a_link_back_to_a_crawled_page_is_not_counted_as_cut(site):
    site["/"], site["/a"] = page("Home", "/a"), page("A", "/", "/a")
    assert "cut short" not in crawl(site, "()", "-a", "max_depth=1")[1]


def test_a_followed_page_has_a_result_and_is_fetched_once(site):
    site["/"], site["/a"], site["/hidden"] = page("Home", "/a"), page("A"), page("Hidden")
    more = '[response.follow("/hidden", cb_kwargs={"n": 1}), response.follow("/a", self.parse)]'
    items, log = crawl(site, more)
    assert sorted(items, key=str) == [{"page": "A"}, {"page": "Hidden", "n": 1}, {"page": "Home"}]
    assert (len(site.got("/a")), len(site.got("/hidden")), "Traceback" in log) == (1, 1, False)


def test_parse_sees_the_real_response(site):
    site["/"] = Reply(page("Home"), status=203, headers={"X-Served-By": "one"})
    more = '[{"by": response.headers["X-Served-By"].decode(), "status": response.status}]'
    assert crawl(site, more)[0][1] == {"by": "one", "status": 203}


def test_other_callbacks_and_errbacks_work_even_past_max_pages(site):
    site["/"], site["/api"] = page("Home", "/a"), lambda hit: hit.body + hit.headers["X-N"].encode()
    more = """[
        response.follow("/api", self.data, method="POST", body="q", headers={"X-N": "1"}),
        response.follow("/gone", self.data, errback=self.failed),
    ]"""
    items, _ = crawl(site, more, "-a", "max_pages=1")
    assert items == [
        {"page": "Home"},
        {"data": "q1", "depth": 1},
        {"failed": site("/gone"), "error": "HttpError"},
    ]


def test_priorities_order_the_queue(site):
    site["*"] = lambda hit: page(hit.path)
    more = '[response.follow(f"/{n}", priority=n) for n in (1, 3, -1, 2)]'
    items, _ = crawl(site, more, "-a", "max_concurrent=1")
    assert titles(items) == ["/", "/3", "/2", "/1", "/-1"]


def test_a_callback_that_raises_costs_none_of_the_pages_links(site):
    chain(site, 3)
    items, log = crawl(site, "[1 / 0]")
    assert (titles(items), stat(log, "spider_exceptions/ZeroDivisionError")) == (["0", "1", "2"], 3)


def test_a_request_that_json_cannot_hold_is_still_made(site):
    site["/"], site["/api"] = page("Home"), "x"
    items, log = crawl(site, '[response.follow("/api", lambda r: [{"data": r.text}])]')
    assert (items[1], "cannot be resumed or shared" in log) == ({"data": "x"}, True)


def test_a_spiders_own_requests_outlive_a_kill(site, spawn):
    site["/"] = page("Home")
    site["/api"] = lambda hit: Reply("x", delay=60 * (len(site.got("/api")) == 1))
    more = '[response.follow("/api", self.data, cb_kwargs={"n": 1})]'
    killed = spawn(*command(site, more, "-a", "resume=1"))
    until(lambda: site.got("/api"), killed.log)
    killed.kill()
    killed.wait()
    assert crawl(site, more, "-a", "resume=1")[0] == [{"data": "x", "depth": 1, "n": 1}]
    assert len(site.got("/")) == 1


@pytest.mark.slow
def test_a_crawl_that_scrapy_closes_early_is_resumed_with_no_page_lost(site):
    site["/"] = page("Home", *(f"/{n}" for n in range(30)))
    site["*"] = lambda hit: Reply(page(hit.path), delay=0.02)
    first, log = crawl(site, "()", "-s", "JOBDIR=job", "-s", "CLOSESPIDER_ITEMCOUNT=5")
    assert (5 <= len(first) < 31, "Traceback" in log) == (True, False)
    rest, _ = crawl(site, "()", "-s", "JOBDIR=job")
    assert len({*titles(first), *titles(rest)}) == 31 > len(rest)


def test_a_link_that_has_its_own_callback_is_no_page_of_the_crawl(site):
    site["/"], site["/api"] = page("Home", "/api"), "x"
    items, _ = crawl(site, 'response.follow_all(css="a", callback=self.data)')
    assert (items, len(site.got("/api"))) == ([{"page": "Home"}, {"data": "x", "depth": 1}], 1)


SCRAPER = """
from ujin.spiders import ScrapeSpider

class Mine(ScrapeSpider):
    name, mode, start_urls = "mine", "metadata", ["{url}"]

    def parse(self, response):
        yield {{"page": response.meta["result"]["metadata"]["title"]}}
        yield from response.follow_all(css="a")
"""


def scrape_command(site, *flags):
    return (
        "scrapy",
        "runspider",
        write("mine.py", SCRAPER.format(url=site())),
        "-o",
        "o.jsonl",
        *flags,
    )


def test_a_scrape_spiders_follow_ups_are_retried_or_give_an_error_item(site):
    site["/"] = page("Home", "/flaky", "/gone")
    site["/flaky"] = lambda hit: Reply(page("Flaky"), 500 if len(site.got("/flaky")) == 1 else 200)
    run(*scrape_command(site))
    items = read_lines("o.jsonl")
    assert titles(items) == ["Home", "Flaky"]
    assert [(i["url"], "404" in i["note"]) for i in items if "note" in i] == [(site("/gone"), True)]


@pytest.mark.slow
def test_a_scrape_spider_that_is_interrupted_loses_no_page_of_its_jobdir(site, spawn):
    site["/"] = page("Home", *(f"/{n}" for n in range(30)))
    site["*"] = lambda hit: Reply(page(hit.path), delay=0.05)
    first = spawn(*(command := scrape_command(site, "-s", "JOBDIR=job")))
    until(lambda: len(site.hits) > 6, first.log)
    first.terminate()
    first.wait()
    assert len(read_lines("o.jsonl")) < 31
    run(*command)
    assert len(set(titles(read_lines("o.jsonl")))) == 31
