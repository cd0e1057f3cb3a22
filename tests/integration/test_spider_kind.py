"""A stock spider, unchanged, as a watcher."""

from pathlib import Path

import pytest

from tests.support import Reply, make_engine, write
from ujin import SpiderPollable
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules

SPIDER = """
import time

import scrapy


class Quotes(scrapy.Spider):
    name = "quotes"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        print("chatter")
        for quote in response.css(".quote"):
            text, author = quote.css("::text").getall()
            yield {"text": text, "author": author, "tags": {"b", "a"}, "at": time.time()}
        yield from response.follow_all(css="a.next")
"""
SETTINGS = """
SPIDER_MODULES = ["shop.quotes"]
USER_AGENT = "its own"
RETRY_TIMES = 1
HTTPCACHE_ENABLED = True
"""


def quotes(next=None, **authors):
    page = "".join(f"<p class=quote><q>{q}</q><i>{a}</i></p>" for q, a in authors.items())
    return page + (f"<a class=next href={next}>›</a>" if next else "")


async def test_it_reports_the_one_edit_and_no_removal_while_a_page_fails(site, monkeypatch):
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "ujin.settings")
    write("project/scrapy.cfg", "[settings]\ndefault = shop.settings")
    write("project/shop/settings.py", SETTINGS)
    write("project/shop/quotes.py", SPIDER)
    site["/"], site["/2"] = quotes("/2", One="Ann", Two="Bo"), quotes(Three="Cy", Four="Di")
    source = SpiderPollable("quotes", project="project", args={"url": site()}, ignore_fields="at")
    async with make_engine() as engine:
        target = engine.add(source)
        first = await engine.poll_once(target)
        assert [(item["text"], item["tags"]) for item in first.payload][3] == ("Four", ["a", "b"])

        site["/2"] = quotes(Three="Cyd", Four="Di")
        assert (await engine.poll_once(target)).diff == {
            "summary": "Three: author Cy → Cyd",
            "added": [],
            "removed": [],
            "changed": [{"key": "Three", "field": "author", "old": "Cy", "new": "Cyd"}],
        }

        site["/"], site["/2"] = quotes("/2", One="Anne", Two="Bo"), Reply(status=500)
        partial = await engine.poll_once(target)
        assert (partial.diff["summary"], len(partial.payload)) == ("One: author Ann → Anne", 4)
        assert partial.error.endswith(f"removes nothing: HTTP 500 from {site('/2')}")

        replies = [quotes(Three="Cyd"), Reply(status=503)]  # a retry that works is no error
        site["/2"] = lambda hit: replies.pop()
        whole = await engine.poll_once(target)
    assert ([item["text"] for item in whole.diff["removed"]], whole.error) == (["Four"], None)
    assert {hit.headers["User-Agent"] for hit in site.hits} == {"its own"}


@pytest.mark.parametrize(
    "settings", ["", 'ADDONS = {"ujin.Addon": 0}\nUJIN_INCREMENTAL = True'], ids=["stock", "own"]
)
async def test_its_requests_are_conditional_and_it_gets_every_item(site, settings):
    write("project/scrapy.cfg", "[settings]\ndefault = shop.settings")
    write("project/shop/settings.py", SETTINGS + settings)
    write("project/shop/quotes.py", SPIDER)
    first = Reply(quotes("/2", One="Ann"), headers={"ETag": "1"})
    site["/"] = lambda hit: Reply(status=304) if hit.headers["If-None-Match"] else first
    source = SpiderPollable("quotes", project="project", args={"url": site()}, ignore_fields="at")
    async with make_engine(db="state.db") as engine:
        target = engine.add(source)
        for author in ("Bo", "Bob"):
            site["/2"] = quotes(Two=author)
            result = await engine.poll_once(target)
            assert result.error is None
    assert (result.diff["summary"], len(result.payload)) == ("Two: author Bo → Bob", 2)
    assert [hit.headers["If-None-Match"] for hit in site.got("/")] == [None, "1"]
    assert not Path("project/ujin-data").exists()


@pytest.mark.slow
async def test_an_older_spider_removes_nothing_after_an_exception_or_a_redirect_loop(site):
    older = SPIDER.replace("async def start", "def start_requests")
    site["/"], site["/2"] = quotes("/2", One="Ann"), quotes(Two="Bo", One="Ann")
    source = SpiderPollable(
        "quotes", file=write("q.py", older), args={"url": site()}, ignore_fields="at"
    )
    first = await source.poll()
    site["/2"] = "<p class=quote>no author"
    second = await source.poll(first)
    assert (second.outcome, len(second.payload)) == ("unchanged", 2)
    assert "ValueError" in second.error
    site["/"], site["/2"] = (
        quotes("/2", One="Al") * 2,
        Reply(status=302, headers={"Location": "/2"}),
    )
    third = await source.poll(second)
    assert (third.diff["summary"], "redirects" in third.error) == ("One: author Ann → Al", True)


@pytest.mark.parametrize(
    ("code", "config", "error"),
    [
        (SPIDER.replace('"quotes"', '"other"'), {}, "no spider 'quotes'; available: other"),
        ("import nonesuch", {}, "No module named 'nonesuch'"),
        (
            SPIDER + "    def __init__(self, need): pass",
            {},
            "missing 1 required positional argument",
        ),
        ("import os; os._exit(3)", {}, "exited with 3"),
        ("import time; time.sleep(60)", {"timeout_secs": 0.2}, "timed out after 0.2 s"),
        ("", {"file": "gone.py"}, "there is no file"),
        ("", {"file": None, "project": "."}, "there is no scrapy.cfg"),
    ],
    ids=range(7),
)
async def test_a_run_that_brings_nothing_says_why(code, config, error):
    result = await SpiderPollable("quotes", **{"file": write("q.py", code)} | config).poll()
    assert (result.outcome, error in result.error) == ("error", True), result.error


def test_a_caller_may_not_run_one():
    with pytest.raises(ConfigError, match="UJIN_ALLOW_COMMANDS"):
        SpiderPollable.from_config(
            {"spider_name": "a", "file": "a.py"}, CallerRules(Options(), None, look_up=False)
        )
