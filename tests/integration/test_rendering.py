"""Rendering wherever a URL is taken: the chain, polls, spiders, the routes and the commands."""

import json
import os
import re
from contextlib import closing
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import boto3
import pytest
from moto.server import ThreadedMotoServer
from PIL import Image

from tests.pages import add_login, shell
from tests.support import (
    Reply,
    headlines,
    job,
    outcomes,
    part,
    read_lines,
    run,
    ujin,
    until,
    watch,
    write,
)
from tests.unit.test_rendering import SCRIPT
from ujin import HttpPollable, SitePollable
from ujin.errors import ConfigError
from ujin.handlers.browser.chromium import Browser
from ujin.scrape import ScrapeError, ScrapeService
from ujin.scrape.screenshots import BucketOptions, Screenshots
from ujin.scrape.source import ScrapePollable


def fetch(url):
    return build_opener(ProxyHandler({})).open(url, timeout=30).read()


async def test_a_shell_is_escalated_and_a_plain_page_starts_no_browser(scraper, site, monkeypatch):
    started, prepare = [], Browser.prepare
    monkeypatch.setattr(Browser, "prepare", lambda self: started.append(self) or prepare(self))
    service = await scraper(browser_enabled=True, learn_strategy=True)
    site["/plain"], site["/thin"] = headlines(*range(6)) + SCRIPT, headlines(1)
    site["/limited"] = Reply(status=429, headers={"Retry-After": "0"})
    results = await service.scrape_urls([site("/plain"), site("/thin"), site("/gone")])
    assert ([r.strategy_used for r in results], started) == (["http", "http", "error"], [])

    site["/"] = Reply(shell(), headers={"ETag": "1"})
    site["/wall"] = lambda hit: (
        shell() if "Chrome" in hit.headers["User-Agent"] else Reply(status=403)
    )
    for path in ("/", "/", "/wall"):
        result = await service.scrape(site(path))
        assert (result.strategy_used, result.used_renderer, len(result.links)) == (
            "browser",
            True,
            6,
        )
    assert not any(hit.headers["If-None-Match"] for hit in site.hits)
    assert ["Chrome" in hit.headers["User-Agent"] for hit in site.got("/wall")] == [True]  # learned
    both = await service.scrape_multi(site(), modes=["markdown", "html"], actions=[{"action": "x"}])
    assert ("Harbour" in both["markdown"].markdown, "unknown action" in both["html"].note) == (
        True,
        True,
    )
    with pytest.raises(ScrapeError, match="HTTP 429"):
        await service.scrape(site("/limited"), render="browser")
    assert len(started) == 1


async def test_render_on_the_page_kinds(site):
    pages = [
        Reply(shell(f"<h1>{word}</h1>"), headers={"ETag": "1"}) for word in ("One", "One", "Two")
    ]
    [plain] = await watch(site, SitePollable(site(), ["h1"]), pages[0])
    assert plain.error.endswith("try render: true")
    results = await watch(site, SitePollable(site(), ["h1"], render=True), *pages)
    assert (outcomes(results), results[-1].diff["summary"]) == (
        ["changed", "unchanged", "changed"],
        "One → Two",
    )


async def test_a_scrape_poll_fails_with_its_renderer_and_does_not_fall_back(site, monkeypatch):
    monkeypatch.setenv("UJIN_CHROME_BIN", "false")
    source = ScrapePollable.from_config({"url": site()})
    [result] = await watch(site, source, headlines(1) + SCRIPT)
    assert (result.outcome, "the browser did not start" in result.error) == ("error", True)


def test_a_login_lasts_across_runs_and_a_rule_shares_it(site, monkeypatch):
    login = add_login(site)
    monkeypatch.setenv("PER_HOST_CONFIG_PATH", write("rules.yaml", {"hosts": {site.host: {}}}))
    arguments = "-a", f"url={site()}", "-a", f"actions={json.dumps(login)}", "-a", "db=state.db"
    env = os.environ | {"SCRAPY_SETTINGS_MODULE": "ujin.settings"}
    log = run("scrapy", "crawl", "ujin.browser", *arguments, "-O", "out.jsonl", env=env).stderr
    assert read_lines("out.jsonl")[0]["payload"] == [{"url": site("/orders"), "text": "Orders"}]
    assert "hunter2" not in log
    write("targets.yaml", {"targets": [{"http": {"url": site()}}]})
    assert "Orders" in ujin("sweep", "targets.yaml", "--db", "state.db", "--json").stdout


async def test_a_rule_can_have_a_sites_pages_rendered(site, monkeypatch):
    rules = write("rules.yaml", {"hosts": {site.host: {"backend": "playwright"}}})
    monkeypatch.setenv("PER_HOST_CONFIG_PATH", rules)
    [result] = await watch(site, HttpPollable(site()), shell("<b>Filled</b>"))
    assert '<div id="app"><b>Filled' in result.payload["body"]


SPIDERS = """
import os, scrapy
from ujin.spiders import PollSpider

class Plain(scrapy.Spider):
    name = "plain"
    custom_settings = {"DOWNLOAD_HANDLERS": {"http": "ujin.handlers.http.HttpDownloadHandler"}}

    async def start(self):
        yield scrapy.Request(os.environ["SITE"], meta={"render": True})

    def parse(self, response):
        yield {"payload": [{"text": response.css("b::text").get()}]}

class Polled(PollSpider):
    name, render, start_urls = "polled", True, [os.environ["SITE"]]

    def parse(self, response):
        yield {"text": response.css("b::text").get()}
"""


@pytest.mark.parametrize("name", ["plain", "polled"])
def test_a_users_spider_renders_under_a_reactor(site, loopback, name):
    site["/"] = shell("<b>Filled</b>")
    write("mine.py", SPIDERS)
    write("conf.py", "SPIDER_MODULES = ['mine']")
    env = os.environ | {"SCRAPY_SETTINGS_MODULE": "conf", "SITE": site()}
    log = run("scrapy", "crawl", name, "-O", "out.jsonl", env=env).stderr
    assert (read_lines("out.jsonl")[0]["payload"], "ERROR" in log) == ([{"text": "Filled"}], False)


def test_the_routes(serve, site, other):
    service = serve("jobs-serve", UJIN_TRUSTED_HOSTS=site.host, UJIN_ADMIN_TOKEN="sesame")
    admin, page = {"X-Admin-Token": "sesame"}, {"url": site()}
    assert service.get("/stats", status=401) == {"error": "unauthorized"}
    assert service.get("/stats", headers=admin)["instances"] == []

    site["/"] = shell("<p>{w}</p>", 300).replace("{w}", "' + innerWidth + navigator.userAgent + '")
    reply = service.post("/html", page | {"viewport": {"width": 9999}, "user_agent": "mine"})
    assert (list(reply), "<p>2560mine</p>" in reply["html"]) == (["url", "html", "took_ms"], True)
    assert (
        "<p>1440"
        not in service.post("/html", page | {"wait_ms": 1})["html"].partition("<script")[0]
    )

    site[
        "/"
    ] = """<style>.off {display: none} body {background: #f00}</style><main><p class=off>Hidden
    <p><a href=a>é</a><div style='height: 3000px'></div><p id=lazy><div style='height: 3000px'></div></main>
    <script>new IntersectionObserver(e => e[0].isIntersecting && lazy.append('Lazy')).observe(lazy)</script>"""
    assert service.post("/markdown", page)["markdown"] == f"[é]({site('/a')})"
    assert service.post("/markdown", page | {"prime_lazy_content": True})["markdown"].endswith(
        "Lazy"
    )

    for format, scale in (("jpeg", 0), ("png", 2), ("webp", 1)):
        size = {"viewport": {"width": 300, "height": 200}, "device_scale_factor": scale}
        shot = service.post("/screenshot", page | size | {"format": format})
        image = Image.open(BytesIO(data := fetch(shot["public_url"])))
        assert (image.format.lower(), len(data)) == (shot["format"], shot["bytes"])
        assert (
            image.size
            == (shot["width"], shot["height"])
            == (300 * (scale or 1), 200 * (scale or 1))
        )
        assert re.fullmatch(rf"screenshots/\d{{4}}/\d\d/\d\d/\w+\.{format}", shot["key"])
        assert (
            image.convert("RGB").getpixel((150, 150))[0]
            > 250
            > 5
            > image.convert("RGB").getpixel((150, 150))[1]
        )
    service.get("/screenshots/../ujin-jobs.db", status=404)

    site["/away"] = Reply(status=302, headers={"Location": other()})
    for status, path, body, message in [
        (400, "/html", "{", "not JSON"),
        (400, "/html", "[]", "a JSON object"),
        (400, "/html", page | {"wait": 1}, "did you mean 'wait_ms'"),
        (400, "/html", page | {"user_agent": "a\ud800"}, "one line"),
        (400, "/html", {"url": "x" * 2**20}, "UJIN_MAX_REQUEST_BYTES"),
        (400, "/markdown", {"url": site().replace("//", "//a:b@")}, "no user or password"),
        (400, "/markdown", {"url": site("/away")}, "UJIN_ALLOW_LOOPBACK_TARGETS"),
        (400, "/screenshot", page | {"format": "gif"}, "format"),
        (502, "/html", {"url": site("/gone")}, "HTTP 404"),
        (400, "/pool/scale", {"size": 5}, "from 0 to 4"),
    ]:
        assert message in service.post(path, body, status=status, headers=admin)["error"]

    flags = "--base-url", service.url, "--admin-token", "sesame"
    assert json.loads(ujin("scale", 2, *flags).stdout)["config"]["desired_size"] == 2
    assert "HTTP 401: unauthorized" in ujin("stats", *flags[:2], code=1).stderr
    assert "é" in json.loads(ujin("markdown", site(), *flags).stdout)["markdown"]

    login = [
        {"action": "fill", "selector": "a", "value": "hunter2"},
        {"action": "press", "key": "Tab"},
    ]
    name = service.post("/jobs", job(part("browser", url=site(), actions=login)))["id"]
    shown = service.get(f"/jobs/{name}")["spec"]["source"]["config"]["actions"]
    assert shown == [login[0] | {"value": "***"}, login[1]]
    backends = service.get("/capabilities")["backends"]
    assert [name for name in backends if not backends[name]["available"]] == ["obscura", "selenium"]
    assert "viewport" in json.dumps(service.get("/openapi.json")["paths"]["/html"])
    service.stop()
    assert other.hits == []


def test_a_screenshot_goes_to_a_bucket(site, monkeypatch):
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    try:
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        keys = {"aws_access_key_id": "an-id", "aws_secret_access_key": "a-secret"}
        client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        client.create_bucket(Bucket="shots")
        settings = {"ENDPOINT": endpoint, "ACCESS_KEY_ID": "an-id", "SECRET_ACCESS_KEY": "a-secret"}
        for name, value in (settings | {"PUBLIC_BASE_URL": "http://cdn.test/"}).items():
            monkeypatch.setenv(f"R2_{name}", value)
        with pytest.raises(ConfigError, match="also needs R2_BUCKET"):
            BucketOptions.load()
        with pytest.raises(ScrapeError, match=r"the upload failed: .*NoSuchBucket"):
            Screenshots(BucketOptions.load({"R2_BUCKET": "none"}), Path()).keep(b"", "png", None)
        monkeypatch.setenv("R2_BUCKET", "shots")
        site["/"] = "Hello"
        shot = json.loads(ujin("screenshot", site(), "--format", "png", "--pretty").stdout)
        stored = client.get_object(Bucket=shot["bucket"], Key=shot["key"])
        assert (stored["ContentType"], Image.open(stored["Body"]).size) == (
            "image/png",
            (1440, 756),
        )
        assert (shot["public_url"], Path("ujin-data").exists()) == (
            f"http://cdn.test/{shot['key']}",
            False,
        )
    finally:
        server.stop()


async def test_a_callers_recipe_gets_none_of_a_rules_secrets(scraper, site, loopback):
    rule = {"cookies": {"sid": "secret"}, "extra_headers": {"X-Key": "secret"}}
    resources = (await scraper({site.host: rule}, browser_enabled=True))._resources
    site["/"], service = shell(), ScrapeService(resources, operator=False)
    await service.scrape(site(), actions=[{"action": "wait_ms", "ms": 0}])
    await service.scrape(site(), render="browser")
    sent = [(hit.headers["Cookie"], hit.headers["X-Key"]) for hit in site.got("/")]
    assert sent == [(None, None), ("sid=secret", "secret")]


def test_a_render_whose_client_has_gone_frees_its_browser(site, serve, loopback):
    site["/stalled"], site["/"] = Reply(delay=600), "<p>Prompt"
    service = serve("scrape-serve", BROWSER_POOL_MAX_SIZE="1", FETCH_TIMEOUT_SECS="600")
    with closing(HTTPConnection("127.0.0.1", service.port)) as client:
        client.request("POST", "/html", json.dumps({"url": site("/stalled")}))
        until(lambda: site.got("/stalled"), service.process.log)
    until(lambda: not service.get("/stats")["counts"]["busy"], timeout=20)
    assert "Prompt" in service.post("/html", {"url": site()})["html"]
    service.stop()
