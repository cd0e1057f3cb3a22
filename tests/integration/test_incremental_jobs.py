"""UJIN_INCREMENTAL under the real `scrapy crawl` and scrapyd: kills, JOBDIR and jobs at once."""

import asyncio
import signal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests import shop as in_process
from tests.installs import Scrapyd, list_nodes
from tests.shop import Links, Shop, numbers
from tests.support import Reply, read_lines, run, until, write
from ujin.cli import app
from ujin.config.environment import Options
from ujin.handlers.render import find_chromium

SPIDERS = """
import os, signal, scrapy

class Products(scrapy.Spider):
    name = "products"

    async def start(self):
        yield scrapy.Request(f"{self.site}/list/0", dont_filter=True)

    def parse(self, response):
        yield from response.follow_all(css="a")
        if name := response.css("h1::text").get():
            yield {"url": response.url, "name": name, "price": response.css("i::text").get()}

class Rendered(scrapy.spiders.SitemapSpider, Products):
    name = "rendered"

    def __init__(self, site):
        super().__init__(sitemap_urls=[f"{site}/sitemap.xml"])

    def _parse_sitemap(self, response):
        for request in super()._parse_sitemap(response):
            yield request.replace(meta={"playwright": True})

class Kill:
    count = 0

    def process_item(self, item):
        self.count += 1
        if self.count == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return item
"""
SETTINGS = """
SPIDER_MODULES = ["mine.spiders"]
ADDONS = {"ujin.Addon": 0}
UJIN_INCREMENTAL = True
UJIN_INCREMENTAL_REMOVED = "removed.jsonl"
REMOTE_CONTROL_ENABLED = TELNETCONSOLE_ENABLED = False
"""
KILL = 'ITEM_PIPELINES={"mine.spiders.Kill": 1}'
PAUSE = ("JOBDIR=job", "CLOSESPIDER_PAGECOUNT=4", "CONCURRENT_REQUESTS=1")


@pytest.fixture(autouse=True)
def project():
    write("scrapy.cfg", "[settings]\ndefault = mine.settings\n")
    write("mine/__init__.py", "")
    write("mine/settings.py", SETTINGS)
    write("mine/spiders.py", SPIDERS)


def command(site, *settings, spider="products", out="items.jsonl"):
    return "scrapy", "crawl", spider, f"-asite={site.url}", "-O", out, *(f"-s{s}" for s in settings)


def crawl(site, *settings, code=0, **keys):
    """The numbers of the exported products, and of the removed ones."""
    log = run(*command(site, *settings, **keys), code=code).stderr
    assert "Traceback" not in log, log
    Path("last.log").write_text(log)
    return numbers(read_lines("items.jsonl")), numbers(read_lines("removed.jsonl"))


def crawl_here(site, *settings):
    """Do what `crawl` does, with the same state, but spare the start of a process."""
    spider = type("Products", (Links,), {"name": "products"})
    done = asyncio.run(in_process.crawl(spider, site, **dict(s.split("=") for s in settings)))
    return done.numbers, numbers(read_lines("removed.jsonl"))


@pytest.mark.parametrize(
    "reactor", [1, pytest.param(0, marks=pytest.mark.slow)], ids=["reactor", "no-reactor"]
)
def test_a_kill_loses_no_change_and_sinks_hear_of_it_once(site, reactor):
    shop, loop = Shop(site, 10), f"TWISTED_REACTOR_ENABLED={reactor}"
    sink = 'UJIN_INCREMENTAL_SINKS=[{"jsonl": {"path": "events.jsonl"}}]'
    crawl_here(site)
    shop.prices |= dict.fromkeys(range(5), 11)
    del shop.prices[9]
    crawl(site, loop, sink, KILL, code=-signal.SIGKILL)
    assert crawl(site, loop, sink) == ([0, 1, 2, 3, 4], [9])
    assert [numbers(event["payload"]) for event in read_lines("events.jsonl")] == [[0, 1, 2, 3, 4]]


def test_a_crawl_that_jobdir_resumes_is_one_crawl(site, caplog):
    shop = Shop(site, 10)
    crawl_here(site)
    shop.prices = dict.fromkeys(range(1, 10), 11)
    first, removed = crawl(site, *PAUSE)
    assert (0 < len(first) < 9, removed) == (True, [])
    rest, removed = crawl(site, "JOBDIR=job")
    assert (sorted(first + rest), removed) == (list(range(1, 10)), [0])
    assert crawl_here(site, "JOBDIR=job") == ([], [])
    assert ("Use a new JOBDIR" in caplog.text, "Alarm" in caplog.text) == (True, False)


def test_a_jobdir_that_a_kill_has_left_removes_nothing(site):
    shop = Shop(site, 10)
    crawl_here(site)
    shop.prices = dict.fromkeys(range(10), 11)
    exported, _ = crawl(site, *PAUSE)
    crawl(site, "JOBDIR=job", KILL, code=-signal.SIGKILL)
    resumed, anew = crawl(site, "JOBDIR=job"), crawl_here(site)
    assert (sorted(exported + resumed[0] + anew[0]), resumed[1], anew[1]) == ([*range(10)], [], [])


def test_a_second_job_waits_for_the_first_unless_its_arguments_differ(site, other, spawn):
    shop, go = Shop(site, 5), Path("go").absolute()
    Shop(other, 3)
    site["/list/0"] = lambda hit: until(go.exists) and shop.answer(hit)
    first = spawn(*command(site, out="first.jsonl"))
    until(lambda: site.hits, first.log)
    second, third = (spawn(*command(site, out=f"{name}.jsonl")) for name in ("second", "third"))
    assert crawl_here(other)[0] == [0, 1, 2]
    for job in (second, third):
        job.wait_for("Waiting for another job")
    third.terminate()
    assert (third.wait(30), "Traceback" in third.output) == (0, False), third.output
    go.touch()
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert [len(read_lines(f"{name}.jsonl")) for name in ("first", "second")] == [5, 0]


def test_the_state_is_the_same_from_any_folder_and_a_bad_setting_exits_1(site):
    Shop(site, 3)
    crawl_here(site)
    run(*command(site), cwd="mine")
    assert read_lines("mine/items.jsonl") == []
    crawl(site, "UJIN_INCREMENTAL_BUDGET=-1", code=1)
    crawl(site, "TWISTED_REACTOR=twisted.internet.pollreactor.PollReactor", code=1)
    assert "needs the asyncio reactor" in Path("last.log").read_text()


def test_trying_a_spider_on_one_page_is_no_run(site):
    Shop(site, 3)
    assert "Café 1" in run("scrapy", "parse", "--spider=products", site("/p/1")).stdout
    assert not Path("ujin-data").exists()


def test_scrapy_playwright_renders_only_the_pages_that_a_sitemap_says_have_changed(site):
    shop = Shop(site, 4)
    page = "<h1>Café {}</h1><i></i><script>document.querySelector('i').append({})</script>"
    for n in shop.prices:
        site[f"/p/{n}"] = lambda hit, n=n: Reply(page.format(n, shop.prices[n]))
    handlers = {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"}
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    launch = {"executable_path": find_chromium(Options()), "args": flags}
    more = f"DOWNLOAD_HANDLERS = {handlers}\nPLAYWRIGHT_LAUNCH_OPTIONS = {launch}\n"
    write("mine/settings.py", SETTINGS + more)
    assert crawl(site, spider="rendered") == ([0, 1, 2, 3], [])
    shop.prices[2] = 11
    shop.reset()
    assert crawl(site, spider="rendered") == ([2], [])
    assert read_lines("items.jsonl")[0]["price"] == "11"
    assert sum(hit.path.startswith("/p/") for hit in site.hits) <= 2


def test_the_state_outlives_scrapyds_jobs_and_a_deploy(site):
    def deploy(version):
        done = CliRunner().invoke(app, ["fleet", "deploy", "--version", version])
        assert done.exit_code == 0, done.output

    shop = Shop(site, 12)
    with Scrapyd("node", project="mine") as node:
        list_nodes(node, settings="mine.settings")
        node.wait()
        deploy("1")
        assert len(node.items(*node.schedule("products", site=site.url))) == 12
        deploy("2")
        shop.prices[3] = 11
        del shop.prices[11]
        shop.reset()
        assert numbers(node.items(*node.schedule("products", site=site.url, _version="2"))) == [3]
    assert sorted(shop.bodies) == ["/list/1", "/p/3"]
    assert numbers(read_lines(node.home / "removed.jsonl")) == [11]
