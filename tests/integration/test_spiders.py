"""The spiders, under the real `scrapy crawl`, in a project of a user's."""

import json
import re
import signal
from pathlib import Path
from typing import get_args

import pytest

from tests.support import Reply, feed, read_lines, run, until, write_targets
from ujin.config.environment import Options
from ujin.handlers.render import find_chromium
from ujin.registry import SOURCES
from ujin.scrape.query import Mode

SPIDERS = """
import os
import time
import scrapy
from scrapy.spidermiddlewares.httperror import HttpError
from ujin.spiders import PollSpider, ScrapeSpider


class Price(PollSpider):
    name = "price"
    start_urls = [os.environ["SITE"]]

    def parse(self, response):
        for row in response.css("li"):
            yield {"name": row.css("b::text").get(), "price": float(row.css("i::text").get())}


class Paged(Price):
    name = "paged"
    allowed_domains = ["127.0.0.1"]

    async def parse(self, response, page=1):
        for item in super().parse(response):
            yield item | {"page": page}
        for link in response.css("a"):
            yield response.follow(link, self.parse, cb_kwargs={"page": page + 1})


class Stamped(Price):
    name = "stamped"

    def parse(self, response):
        for item in super().parse(response):
            yield item | {"at": time.time()}
        yield from response.follow_all(css="a")


class Careful(Price):
    name, meta = "careful", {}

    def start_request(self, url):
        return scrapy.Request(url, errback=self.failed, meta=self.meta)

    def parse(self, response):
        yield from super().parse(response)
        yield from response.follow_all(css="a", errback=self.failed)

    def failed(self, failure):
        if not failure.check(HttpError):
            yield {"name": failure.request.url, "error": failure.type.__name__}
        elif mirror := failure.value.response.headers.get("Mirror"):
            yield failure.value.response.follow(mirror.decode())
        else:
            failure.raiseException()


class Titles(ScrapeSpider):
    name, mode = "titles", "metadata"
    start_urls = [os.environ["SITE"]]

    def parse(self, response):
        title = response.meta["result"]["metadata"]["title"]
        yield {"title": title, "b": response.css("b::text").get()}
        yield from response.follow_all(css="a", callback=self.more)
        yield from response.follow_all(css="link")

    def more(self, response):
        yield {"more": response.text}


class Stock(scrapy.Spider):
    name = "stock"

    async def start(self):
        for url in self.urls.split(","):
            yield scrapy.Request(url)

    def parse(self, response):
        yield {"url": response.url, "text": response.text}
"""

PIPELINES = """
import asyncio
from pathlib import Path
from scrapy.exceptions import DropItem


class Drop:
    def process_item(self, item):
        raise DropItem("not wanted")


class Choke:
    def process_item(self, item):
        return item.pop("payload") and item["price"]


class Slow:
    async def process_item(self, item):
        Path("entered").touch()
        await asyncio.sleep(1)
        return item
"""

both_loops = pytest.mark.parametrize(
    "reactor", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["reactor", "no-reactor"]
)


@pytest.fixture(autouse=True)
def project(site, monkeypatch):
    monkeypatch.setenv("SITE", site())
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("scrapy.cfg").write_text("[settings]\ndefault = settings\n")
    Path("mine.py").write_text(SPIDERS)
    Path("pipelines.py").write_text(PIPELINES)
    configure()


def configure(reactor=False, **more):
    settings = {
        "ADDONS": {"ujin.Addon": 0},
        "SPIDER_MODULES": ["mine", "ujin.spiders"],
        "TWISTED_REACTOR_ENABLED": reactor,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        **more,
    }
    Path("settings.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))


def command(spider, *flags, **arguments):
    pairs = [part for name, value in arguments.items() for part in ("-a", f"{name}={value}")]
    return "scrapy", "crawl", spider, "-O", "items.jsonl", *flags, *pairs


def crawl(spider, *flags, code=0, **arguments):
    log = run(*command(spider, *flags, **arguments), code=code).stderr
    Path("last.log").write_text(log)
    assert not re.search("Traceback|DeprecationWarning", log), log
    assert code or not re.search("ERROR: (?!Gave up retrying)", log), log
    return read_lines("items.jsonl")


def last_log():
    return Path("last.log").read_text()


def shop(price, advert="", more=""):
    return f"<p>{advert}</p><li><b>Kettle</b><i>{price}</i></li>{more}"


@both_loops
def test_a_subclass_exports_changes_only(site, reactor):
    configure(reactor)
    runs = []
    for page in (shop(19.99, "one"), shop(19.99, "two"), shop(17.49, "two")):
        site["/"] = page
        runs.append(crawl("price"))
    [first], nothing, [change] = runs
    assert (first["first"], first["payload"]) == (True, [{"name": "Kettle", "price": 19.99}])
    assert nothing == []
    assert (change["job_id"], change["url"]) == (f"price:{site()}", site())
    assert change["diff"]["summary"] == "Kettle: price 19.99 → 17.49"
    assert Path("ujin-data/price.db").exists()


@both_loops
def test_other_spiders_are_as_they_were_without_the_addon(site, other, reactor):
    site["/"], other["/"] = Reply(status=302, headers={"Location": other()}), "a"
    Path("local.txt").write_text("local")
    urls, seen = f"{site()},{Path('local.txt').resolve().as_uri()}", []
    for addons in ({}, {"ujin.Addon": 0}):
        configure(reactor, ADDONS=addons)
        items = sorted(item["text"] for item in crawl("stock", urls=urls))
        report = re.findall(r"INFO: (?:Overridden|Enabled (?!addons)).*?[\]}]\n", last_log(), re.S)
        seen.append((items, report, other.hits[-1].headers.items()))
    assert seen[0] == seen[1]
    assert (seen[0][0], len(seen[0][1])) == (["a", "local"], 5)
    assert not Path("ujin-data").exists()


@both_loops
def test_the_projects_settings_cannot_undo_the_guard_or_hide_changes(site, other, reactor):
    stock = {"http": "scrapy.core.downloader.handlers._aiohttp.AiohttpDownloadHandler"}
    configure(reactor, HTTPCACHE_ENABLED=True, DOWNLOAD_HANDLERS=stock)
    site["/"], other["/"] = shop(1), shop(2)
    crawl("price")
    site["/"] = Reply(status=302, headers={"Location": other()})
    assert crawl("price", "-s", f"DOWNLOAD_HANDLERS={json.dumps(stock)}", code=1) == []
    assert "loopback address" in last_log()
    assert crawl("ujin.http", url=site(), code=1) == []
    assert "loopback address" in last_log()
    assert other.hits == []


def test_a_single_page_is_conditional_and_an_edit_of_parse_is_no_alert(site):
    page = Reply(shop(5), headers={"ETag": "1"})
    site["/"] = lambda hit: Reply(status=304) if hit.headers["If-None-Match"] else page
    assert [len(crawl("price")) for _ in range(2)] == [1, 0]
    Path("mine.py").write_text(SPIDERS.replace('"price": float', '"cost": float'))
    assert crawl("price") == []
    assert [hit.headers["If-None-Match"] for hit in site.hits] == [None, "1", None]
    site["/"] = shop(4)
    assert crawl("price")[0]["diff"]["summary"] == "Kettle: cost 5.0 → 4.0"


def test_follow_ups_are_part_of_the_poll(site, other):
    links = f"<a href=/2></a><a href=/></a><a href={other()}></a>"
    site["/"] = Reply(shop(5, more=links), headers={"ETag": "1", "Set-Cookie": "session=1"})
    site["/2"] = f"<li><b>Teapot</b><i>3</i></li>{links}"
    [first] = crawl("paged")
    assert [(item["name"], item["page"]) for item in first["payload"]] == [
        ("Kettle", 1),
        ("Teapot", 2),
    ]
    assert (site.hits[1].headers["Cookie"], site.hits[1].headers["Referer"]) == (
        "session=1",
        site(),
    )
    site["/2"] = Reply(status=500)
    assert crawl("paged") == []
    assert f"removes nothing: {site('/2')}: HTTP 500" in last_log()
    site["/2"] = "<li><b>Teapot</b><i>2</i></li>"
    assert crawl("paged")[0]["diff"]["summary"] == "Teapot: price 3.0 → 2.0"
    assert (other.hits, {hit.headers["If-None-Match"] for hit in site.hits}) == ([], {None})


def test_follow_ups_are_conditional_and_a_bad_reply_is_not_kept(site):
    def tagged(body, tag):
        page = Reply(body, headers={"ETag": tag})
        return lambda hit: Reply(status=304) if hit.headers["If-None-Match"] == tag else page

    site["/"] = shop(5, more="<a href=/2></a>")
    site["/2"] = tagged(row("Teapot", 3) + "<a href=/3></a>", "1")
    site["/3"] = tagged(row("Cup", "ask us"), "1")
    assert "the callback failed" in run(*command("paged")).stderr
    site["/3"] = tagged(row("Cup", 1), "1")
    [change] = crawl("paged")
    assert [item["name"] for item in change["payload"]] == ["Kettle", "Teapot", "Cup"]
    assert crawl("paged") == []
    sent = [[hit.headers["If-None-Match"] for hit in site.got(path)] for path in ("/2", "/3")]
    assert sent == [[None, "1", "1"], [None, None, "1"]]


def test_endless_follow_ups_are_cut_off(site):
    site["*"] = lambda hit: shop(1, more=f"<a href=/{len(site.hits)}></a>")
    assert crawl("paged", "-s", "UJIN_MAX_POLL_REQUESTS=5", code=1) == []
    assert "UJIN_MAX_POLL_REQUESTS" in last_log()
    assert len(site.hits) == 5


def test_a_callback_that_fails_or_finds_nothing_keeps_the_baseline(site):
    site["/"] = shop(5)
    crawl("price")
    site["/"] = shop(5, more="<li><b>Teapot</b><i>ask us</i>")
    assert "the callback failed: ValueError" in run(*command("price")).stderr
    site["/"] = "<p>Back soon"
    assert crawl("price", code=1) == []
    assert "broken: the spider yielded no item" in last_log()
    site["/"] = shop(5)
    assert crawl("price") == []


@pytest.mark.parametrize("pipeline", ["Drop", "Choke"])
def test_a_pipeline_that_drops_the_item_or_raises_loses_no_event(site, pipeline):
    site["/"] = shop(5)
    configure(ITEM_PIPELINES={f"pipelines.{pipeline}": 0})
    run(*command("price", sinks='[{"jsonl": {"path": "sink"}}]'))
    [exported], [delivered] = read_lines("items.jsonl"), read_lines("sink")
    assert exported["payload"] == delivered["payload"] == [{"name": "Kettle", "price": 5}]


def row(name, price=1):
    return f"<li><b>{name}</b><i>{price}</i></li>"


def summaries(events):
    return [event["diff"]["summary"] for event in events]


def edit_spiders(old, new):
    code = Path("mine.py").read_text()
    assert old in code
    Path("mine.py").write_text(code.replace(old, new))


@pytest.mark.slow
def test_one_dead_link_among_100_is_named_and_removes_nothing(site):
    site["/"] = "".join(f"<a href=/{n}></a>" for n in range(100))
    site.pages |= {f"/{n}": row(f"Item {n}") for n in range(100) if n != 7}
    [first] = crawl("paged")
    assert len(first["payload"]) == 99
    error = f"{site('/7')}: HTTP 404 Not Found"
    assert error in last_log()
    assert error in run("ujin", "why", f"paged:{site()}", "--db", "ujin-data/paged.db").stdout
    site["/8"], site["/9"] = Reply(status=404), row("Item 9", 2)
    [change] = crawl("paged")
    assert (summaries([change]), len(change["payload"])) == (["Item 9: price 1.0 → 2.0"], 99)
    assert f"{site('/8')}: HTTP 404" in last_log()
    site["/7"] = site["/8"] = "Sold out"
    assert summaries(crawl("paged")) == ["1 removed: Item 8"]


def test_an_edit_while_pages_fail_is_no_alert_then_or_when_they_are_back(site):
    site["/"], site["/2"] = shop(5, more="<a href=/2></a><a href=/dead></a>"), row("Teapot")
    crawl("paged")
    site["/2"] = Reply(status=404)
    assert crawl("paged") == []
    edit_spiders('"price": float', '"cost": float')
    assert crawl("paged") == []
    site["/2"] = row("Teapot")
    assert crawl("paged") == []


def test_a_poll_that_saw_nothing_exits_1_and_names_the_url(site):
    site["/"] = "<a href=/gone></a>"
    assert crawl("paged", code=1, allow_empty=1) == []
    assert f"error: {site('/gone')}: HTTP 404" in last_log()
    assert "1 of 1 target(s) could not be read" in last_log()


def test_a_run_with_errors_makes_the_next_poll_unconditional(site):
    site["/"] = Reply(shop(5, more=row("Teapot", "ask us")), headers={"ETag": "1"})
    for _ in range(3):
        assert "the callback failed" in run(*command("price")).stderr
    assert {hit.headers["If-None-Match"] for hit in site.hits} == {None}


@pytest.mark.parametrize("redirected", [False, True])
def test_a_later_page_that_becomes_a_maintenance_page_is_no_change(site, redirected):
    stock = "".join(row(f"Teapot of the pattern number {n}") for n in range(30))
    site["/"], site["/2"] = stock.replace("Teapot", "Kettle") + "<a href=/2></a>", stock
    crawl("paged")
    site["/down"] = notice = "<h1>We will be back soon</h1>"
    site["/2"] = Reply(status=302, headers={"Location": "/down"}) if redirected else notice
    assert crawl("paged", code=1) == []
    assert f"{site('/2')} shrank" in last_log()
    site["/2"] = stock
    assert crawl("paged") == []


def hang_up(hit):
    raise ConnectionResetError


@both_loops
def test_errbacks_are_called_and_what_they_yield_counts(site, reactor):
    configure(reactor, RETRY_ENABLED=False)
    site["/"] = Reply(status=500, headers={"Mirror": "/mirror"})
    site["/mirror"], site["/cut"] = shop(5, more="<a href=/cut></a><a href=/gone></a>"), hang_up
    [first] = crawl("careful")
    assert first["payload"] == [
        {"name": "Kettle", "price": 5},
        {"name": site("/cut"), "error": "DownloadFailedError"},
    ]
    assert site.got("/mirror")[0].headers["Referer"] == site()
    assert "3 error(s)" in last_log()


@pytest.mark.parametrize(
    "failure",
    [Reply(status=502), Reply("cut", headers={"Content-Length": 9, "Connection": "close"})],
)
def test_a_passing_failure_is_retried(site, failure):
    site["/"] = lambda hit: failure if len(site.hits) < 3 else shop(5)
    assert len(crawl("price")) == 1
    assert "'retry/count': 2" in last_log()


@pytest.mark.parametrize(
    ("reply", "settings", "meta", "requests"),
    [
        (Reply(status=500), {"RETRY_TIMES": 4}, {}, 5),
        (Reply(status=500), {}, {"max_retry_times": 1}, 2),
        (Reply(status=500), {}, {"dont_retry": True}, 1),
        (Reply(status=500), {"RETRY_ENABLED": False}, {}, 1),
        (Reply(status=500), {"RETRY_HTTP_CODES": [502]}, {}, 1),
        (Reply(status=429), {}, {}, 1),
        (Reply(status=503, headers={"Retry-After": 1}), {}, {}, 1),
    ],
)
def test_retries_follow_scrapys_settings_but_never_a_refusal(site, reply, settings, meta, requests):
    configure(**settings)
    edit_spiders('"careful", {}', f'"careful", {meta}')
    site["/"] = reply
    assert crawl("careful", code=1) == []
    assert (len(site.hits), f"HTTP {reply.status}" in last_log()) == (requests, True)


def test_turning_retries_on_by_hand_still_retries_no_429(site):
    site["/"] = Reply(status=429)
    crawl("price", "-s", "RETRY_ENABLED=1", code=1)
    assert len(site.hits) == 1


@pytest.mark.parametrize("as_attribute", [True, False])
def test_ignore_fields_can_be_added_with_no_alert(site, as_attribute):
    site["/"] = shop(5, more="<a href=/dead></a>")
    assert [len(crawl("stamped")) for _ in range(2)] == [1, 1]
    if as_attribute:
        edit_spiders('name = "stamped"', 'name, ignore_fields = "stamped", ["at"]')
    arguments = {} if as_attribute else {"ignore_fields": "at"}
    assert crawl("stamped", **arguments) == []
    site["/"] = shop(4)
    [change] = crawl("stamped", **arguments)
    assert summaries([change]) == ["Kettle: price 5.0 → 4.0"]
    assert "at" in change["payload"][0]


HANDLER = """
from scrapy.http import HtmlResponse


class Canned:
    lazy = True

    async def download_request(self, request):
        links = "<a href=shelf://127.0.0.1/2></a><a href=data:,a></a>"
        body = f"<li><b>{request.url}</b><i>1</i></li>{links}"
        return HtmlResponse(request.url, body=body, encoding="utf-8")

    async def close(self):
        pass
"""


@pytest.mark.parametrize("start", [None, "shelf://127.0.0.1/1"])
def test_the_projects_handlers_fetch_a_subclasss_pages_and_nothing_else(site, start, monkeypatch):
    Path("canned.py").write_text(HANDLER)
    handlers = dict.fromkeys(["http", "shelf"], "canned.Canned")
    configure(DOWNLOAD_HANDLERS=handlers, ROBOTSTXT_OBEY=True)
    monkeypatch.setenv("SITE", start := start or site())
    site["/"], site["/hook"] = "real", "ok"
    [first] = crawl("stamped", sinks=json.dumps([{"webhook": {"url": site("/hook")}}]))
    assert [item["name"] for item in first["payload"]] == [start, "shelf://127.0.0.1/2"]
    assert "Unsupported URL scheme 'data'" in last_log()
    assert (len(site.got("/hook")), site.got("/")) == (1, [])
    assert crawl("ujin.http", url=site())[0]["payload"]["body"] == "real"


SCRIPTED = """<ul></ul><button onclick="show(2)">More</button><a href=/plain></a><script>
const show = n => document.querySelector("ul").innerHTML = `<li><b>Kettle</b><i>${n}</i></li>`;
show(1)</script>"""


@pytest.mark.skipif(not find_chromium(Options.load()), reason="needs Chromium")
@pytest.mark.parametrize(("set_up", "price"), [(True, 2), (False, 1)])
def test_playwright_meta_uses_the_projects_handler_or_else_ujins_renderer(site, set_up, price):
    if set_up:
        handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
        launch = {
            "executable_path": find_chromium(Options.load()),
            "args": [f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {site.host}"],
        }
        configure(True, DOWNLOAD_HANDLERS={"http": handler}, PLAYWRIGHT_LAUNCH_OPTIONS=launch)
    meta = '{"playwright": True, "playwright_page_methods": [PageMethod("click", "button")]}'
    edit_spiders('"careful", {}', f'"careful", {meta}')
    edit_spiders("import time", "from scrapy_playwright.page import PageMethod")
    site["/"], site["/plain"] = SCRIPTED, row("Teapot")
    [first] = crawl("careful")
    assert first["payload"] == [{"name": "Kettle", "price": price}, {"name": "Teapot", "price": 1}]
    assert ("playwright_page_methods need" in last_log()) != set_up


def test_the_projects_politeness_settings_hold(site):
    configure(ROBOTSTXT_OBEY=True, USER_AGENT="shopbot")
    site["/"], site["/robots.txt"] = shop(5), "User-agent: shopbot\nDisallow: /"
    assert crawl("price") == []
    assert [hit.path for hit in site.hits] == ["/robots.txt"]


def test_the_poll_spider_takes_a_file_or_the_yaml_itself(site):
    site["/"] = "a"
    write_targets({"http": {"url": site()}})
    assert [len(crawl("poll", targets="targets.yaml")) for _ in range(2)] == [1, 0]
    assert Path("targets.db").exists()
    assert crawl("poll", targets="targets.yaml", due=1) == []
    assert len(site.hits) == 2
    inline = f"targets: [site: {{url: '{site()}'}}]"
    assert crawl("poll", targets=inline, quiet_first=1) == []
    site["/"] = "b"
    assert len(crawl("poll", targets=inline, quiet_first=1)) == 1
    assert Path("ujin-data/poll.db").exists()


@pytest.mark.parametrize(
    ("kind", "page", "arguments", "expected"),
    [
        ("http", "a", {"timeout_secs": "5", "verify_tls": "false"}, '"body": "a"'),
        (
            "site",
            "<b x>a</b><i>b</i>c",
            {"selectors": '["b", "i"]', "exclude": "[x] u"},
            '"text": "a\\nb"',
        ),
        ("scrape", "<title>T</title>", {"mode": "metadata"}, '"title": "T"'),
        ("rss", feed("a"), {"base": "5m"}, '"title": "a"'),
        ("api", {"a": [7]}, {"json_path": "a", "headers": '{"X": "1"}'}, "[7]"),
        ("graphql", {"data": {"n": 7}}, {"query": "{ n }", "data_path": "data"}, '{"n": 7}'),
    ],
)
def test_a_spider_per_kind(site, kind, page, arguments, expected):
    site["/"] = page
    [item] = crawl(f"ujin.{kind}", url=site(), db="own.db", **arguments)
    assert expected in json.dumps(item["payload"])
    assert Path("own.db").exists()


@both_loops
def test_commands_run_on_either_loop(reactor):
    configure(reactor)
    assert crawl("ujin.command", argv='["echo", "hi"]')[0]["payload"] == "hi\n"


def test_every_kind_and_mode_has_a_spider():
    listed = set(run("scrapy", "list").stdout.split()) - set(
        re.findall(r'name.* = "(\w+)"', SPIDERS)
    )
    assert listed == {
        "poll",
        "crawl",
        "scrape",
        *(f"ujin.{name}" for name in (*SOURCES.names(), *get_args(Mode))),
    }


@pytest.mark.parametrize(
    ("spider", "arguments", "message"),
    [
        ("poll", {}, "missing required config key 'targets'"),
        ("poll", {"targets": "nope.yaml"}, "ujin: targets file not found: nope.yaml"),
        ("poll", {"targets": "targets: []", "deamon": 1}, "did you mean 'daemon'?"),
        ("ujin.api", {"url": "http://127.0.0.1/", "headers": "{a"}, "'headers' is not valid JSON"),
        ("scrape", {}, "missing required config key 'urls'"),
        ("scrape", {"urls": "nope.txt"}, "file of URLs not found"),
        ("scrape", {"urls": "http://127.0.0.1:1/", "mode": "tabels"}, "did you mean 'tables'?"),
        ("ujin.links", {"url": "http://127.0.0.1:1/"}, "did you mean 'urls'?"),
        ("price", {"db": "mine.py"}, "file is not a database"),
    ],
)
def test_bad_arguments_exit_1_with_no_traceback(spider, arguments, message):
    log = run(*command(spider, **arguments), code=1).stderr
    assert message in log
    assert "Traceback" not in log


@both_loops
def test_a_daemon_stops_cleanly_with_an_item_in_a_pipeline_and_a_download_hung(
    site, spawn, reactor
):
    configure(reactor, ITEM_PIPELINES={"pipelines.Slow": 100})
    site["/"], site["/hung"] = "a", Reply(delay=600)
    write_targets({"http": {"url": site("/hung"), "timeout_secs": 600}}, {"http": {"url": site()}})
    daemon = spawn(*command("poll", targets="targets.yaml", daemon=1))
    until(Path("entered").exists, daemon.log)
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert "Spider closed (shutdown)" in daemon.output
    assert not re.search("Traceback|ERROR", daemon.output), daemon.output
    assert len(read_lines("items.jsonl")) == 1


def test_a_daemon_closed_by_an_extension_exports_all_that_it_stored(site):
    site["/"] = lambda hit: shop(len(site.hits))
    sinks = '[{"jsonl": {"path": "sink"}}]'
    items = crawl("price", "-s", "CLOSESPIDER_ITEMCOUNT=3", daemon=1, base=0.01, sinks=sinks)
    assert [event["id"] for event in read_lines("sink")] == [item["id"] for item in items]
    assert len(items) >= 3


@both_loops
def test_any_spider_can_opt_into_pacing(site, other, reactor):
    configure(reactor, UJIN_PACING_ENABLED=True, CONCURRENT_REQUESTS=2)
    refusal = Reply(status=429, headers={"Retry-After": 2})
    site["*"], other["*"] = lambda hit: refusal if hit is site.hits[0] else "a", "b"
    urls = [site(f"/{n}") for n in range(5)] + [other(f"/{n}") for n in range(5)]
    assert len(crawl("stock", urls=",".join(urls))) == 10
    assert site.hits[-1].at >= site.hits[0].at + 2
    assert other.hits[-1].at < min(hit.at for hit in site.hits if hit.at >= site.hits[0].at + 2)
    learned = json.loads(run("ujin", "learned", "ujin-data/stock.db", "--json").stdout)["hosts"]
    assert [host["rate_limit_count"] for host in learned] == [1, 0]


def test_an_opted_in_spider_keeps_to_crawl_delay_and_can_close_while_requests_wait(site):
    configure(UJIN_PACING_ENABLED=True, ROBOTSTXT_OBEY=True, CLOSESPIDER_TIMEOUT=1)
    site["*"], site["/robots.txt"] = "a", "User-agent: *\nCrawl-delay: 600"
    assert crawl("stock", urls=f"{site('/1')},{site('/2')}") == []
    assert [hit.path for hit in site.hits] == ["/robots.txt"]


def test_scrapys_own_log_shows_no_secret(site, monkeypatch):
    monkeypatch.setenv("PAGE", site("/?t=hunter2").replace("//", "//me:sesame@"))
    site["*"] = "a"
    write_targets({"http": {"url": "${PAGE}"}})
    [item] = crawl("poll", targets="targets.yaml")
    assert "Crawled (200)" in last_log()
    assert not re.search("hunter2|sesame", last_log() + json.dumps(item))


def test_runs_with_other_arguments_take_no_change_from_each_other(site):
    counts = []
    for price in (5, 4):
        site["/"] = shop(price)
        counts += [len(crawl("price", region=region)) for region in ("north", "south")]
    assert counts == [1, 1, 1, 1]


@both_loops
def test_the_scrape_spider_gives_an_item_for_each_url(site, reactor):
    configure(reactor)
    site["/a,b"] = "<title>T</title><table><td>1</table>"
    items = crawl("scrape", urls=f"{site('/a,b')}, {site('/gone')}", modes="tables,metadata")
    good, bad = sorted(items, key=lambda item: item["url"])
    assert (good["tables"], good["extracts"]["metadata"]["metadata"]) == (
        [{"col0": "1"}],
        {"title": "T"},
    )
    assert (bad["kind"], bad["note"]) == ("error", "ScrapeError: HTTP 404 Not Found")
    assert (len(site.hits), "'scheduler/enqueued': 2" in last_log()) == (2, True)


def test_a_mode_spider_reads_a_file_of_urls_as_people_save_it(site):
    site["*"] = "<h1>Hi</h1>"
    lines = ["# pages", "", *(f" {site(f'/{n}')} " for n in range(20))]
    Path("urls.txt").write_text("\r\n".join(lines), encoding="utf-16")
    assert [item["markdown"] for item in crawl("ujin.markdown", urls="urls.txt")] == ["# Hi"] * 20


def test_a_scrape_spider_subclass_gets_the_page_and_its_result(site):
    site["/"], site["/next"] = "<title>T</title><b>é</b><a href=next>on</a>", "deeper"
    site["/"] = "<link href=two>" + site.pages["/"]
    site["/two"] = "<title>Two</title>"
    first, *rest = crawl("titles", own="argument")
    assert first == {"title": "T", "b": "é"}
    assert sorted(rest, key=len) == [{"more": "deeper"}, {"title": "Two", "b": None}]
