"""The dashboard: in real Chromium, and by plain requests as with no script."""

import os
from pathlib import Path
from random import Random
from urllib.parse import urlencode

import pytest
import requests
from lxml import html
from playwright.sync_api import expect, sync_playwright

from tests.support import Reply, Service, feed, job, part, until, write
from ujin.config.environment import Options
from ujin.handlers.browser.chromium import _FLAGS
from ujin.handlers.render import find_chromium

EVIL = "<img src=x onerror=alert(1)>"
ESCAPED = EVIL.replace("<", "&lt;")


class Visitor(requests.Session):
    """A browser with no script. Each page comes as its tree."""

    def __init__(self, service):
        super().__init__()
        self.url = service.url

    def open(self, path, status=200, **form):
        if form:
            self.get(self.url + "/ui/sign-in")
            token = next(cookie.value for cookie in self.cookies if "csrf" in cookie.name)
            self.reply = self.post(self.url + path, {"csrf": token} | form)
        else:
            self.reply = self.get(self.url + path)
        assert self.reply.status_code == status, self.reply.text
        page = html.fromstring(self.reply.text)
        assert not page.xpath("//main//*[self::script or self::img or @style or @onerror]")
        assert not page.xpath("//a[starts-with(@href, 'javascript')]")
        return page

    def texts(self, path, selector, **form):
        return [
            " ".join(e.text_content().split()) for e in self.open(path, **form).cssselect(selector)
        ]


@pytest.mark.slow
def test_from_adding_a_watch_to_its_diff_and_a_briefing(site, other, serve, loopback):
    def shop(price):
        head = "<title>Shop</title><link rel=alternate type=application/rss+xml href=/feed>"
        return lambda hit: (
            f"{head}<nav>Menu</nav><main><p>Kettle costs {price} today {ESCAPED}<p>{len(site.hits)} visitors</main>"
        )

    site["/"], site["/feed"], other["/"] = shop("19.99"), feed("Neap", "Spring", "King"), "ok"
    service, faults = serve("jobs-serve", UJIN_API_KEY="the-key"), []
    with sync_playwright() as playwright:
        flags = [flag for flag in _FLAGS if "proxy-bypass" not in flag]
        browser = playwright.chromium.launch(
            executable_path=find_chromium(Options.load()), args=flags
        )
        page = browser.new_page()
        page.on("console", lambda note: note.type == "error" and faults.append(note.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        expect.set_options(timeout=30_000)

        page.goto(service.url)
        page.get_by_label("API key").fill("the-key")
        page.keyboard.press("Enter")
        page.get_by_label("Address").fill(site())
        page.keyboard.press("Enter")
        preview = page.locator("#preview")
        expect(preview).to_contain_text("Menu")
        expect(page.get_by_label("A feed")).to_be_visible()
        page.get_by_label("Only these parts").fill("main")
        expect(preview).not_to_contain_text("Menu")
        page.get_by_role("button", name="Accept these rules").click()
        expect(preview).to_contain_text("the same in two fetches")
        assert len(site.hits) == 2

        page.get_by_label("Check about every").fill("1s")
        page.get_by_label("Send its changes").select_option("webhook")
        page.locator("[name=to]").fill(other())
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_text("The test was delivered")).to_be_visible()
        page.get_by_role("button", name="Start watching").click()
        expect(page.get_by_text("This first poll")).to_be_visible()

        page.evaluate("window.isSamePage = true")
        site["/"] = shop("17.49")
        expect(page.locator(".change ins").first).to_have_text("17.49")
        expect(page.locator(".change .lines p").first).to_have_text(
            f"Kettle costs 19.9917.49 today {EVIL}"
        )
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#state .badge")).to_have_text("paused")
        assert page.evaluate("[window.isSamePage, document.activeElement.textContent]") == [
            True,
            "Resume",
        ]
        assert [hit.json().get("test") for hit in until(lambda: other.hits[1:] and other.hits)] == [
            True,
            None,
        ]

        page.goto(service.url + "/watchlists")
        page.get_by_label("Address to follow").fill(site())
        page.keyboard.press("Enter")
        for count, title in enumerate(("Neap", "King"), 1):
            page.locator(".item", has_text=title).get_by_role("button", name="Queue").click()
            expect(page.locator(".count")).to_have_text(str(count))
        page.get_by_role("button", name="Generate").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Briefing of").click()
        report = html.parse(download.value.path())
        assert (sorted(report.xpath("//h2/a/text()")), faults) == (["King", "Neap"], [])
        browser.close()
    service.stop()


def test_who_gets_in_and_what_a_form_needs(serve):
    service = serve("jobs-serve", UJIN_API_KEY="the-key")
    visitor = Visitor(service)
    assert visitor.texts("/ui/hosts?q=a", "h1") == ["Sign in"]
    sign_in = visitor.reply.url.removeprefix(service.url)
    visitor.open(sign_in, 403, key="wrong")
    assert visitor.texts(sign_in, "h1", key="the-key") == ["Hosts"]
    assert "script-src 'self';" in visitor.reply.headers["Content-Security-Policy"]
    assert visitor.texts("/ui/sign-in?next=//a.test", "h1", key="the-key") == ["Watches"]
    assert visitor.get(service.url + "/jobs").status_code == 401  # the cookie is no key to the API
    for data, headers in (({}, {}), ({"csrf": "a"}, {}), (None, {"Origin": "http://127.0.0.1:1"})):
        assert visitor.post(service.url + "/ui/outbox", data, headers=headers).status_code == 403
    assert "loopback" in visitor.texts("/ui/watch", "[role=alert]", do="look", url=service.url)[0]
    assert (
        "loopback" in visitor.open("/ui/articles", 400, do="follow", url=service.url).text_content()
    )

    [cookie] = [cookie for cookie in visitor.cookies if "session" in cookie.name]
    assert cookie.has_nonstandard_attr("HttpOnly")
    for cookie.value in ("made-up", "é", "1"):
        assert visitor.texts("/ui", "h1") == ["Sign in"]
    visitor.open("/ui/sign-in", key="the-key")
    assert visitor.texts("/ui/sign-out", "h1", do="") == visitor.texts("/ui", "h1") == ["Sign in"]
    service.stop()


def test_the_pages_with_no_script(site, other, serve, loopback):
    def stock(price, *more):
        site["/"] = [{"id": 7, "name": EVIL, "price": price}, *more]

    filed = [
        {
            "id": f"{n}",
            "name": f"Filed {n}",
            "enabled": False,
            "source": {"rss": {"url": site("/none")}},
        }
        for n in range(60)
    ]
    service = serve("jobs-serve", write("jobs.yaml", [*filed, {"id": "bad", "source": "nothing"}]))
    visitor, other["*"] = Visitor(service), Reply(status=410)
    hook = part("webhook", url=other("/a-long-and-secret-path"))
    shop = service.post("/jobs", job(part("api", url=site()), hook, name=EVIL, quiet_first=True))[
        "id"
    ]
    path = f"/ui/jobs/{shop}"
    for version in ([5], [4], [3, {"id": 8, "name": "Pot", "url": "javascript:alert(1)"}]):
        stock(*version)
        visitor.open(path, do="run")
    assert visitor.texts(path, "article:nth-of-type(1) td") == [
        EVIL,
        "price",
        "4",
        "3",
        "Pot",
        "javascript:alert(1)",
    ]
    assert visitor.texts(path, "figcaption h2") == [f"{EVIL}: price", "Interval"]
    assert visitor.texts(f"{path}?old=1&new=3", ".edits td")[2:] == ["5", "3"]
    assert visitor.texts(f"{path}?new=1", ".records td") == [EVIL, "5"]
    visitor.open(f"{path}?new=9", 404)

    visitor.open("/ui/jobs/3", do="resume")
    until(lambda: visitor.texts("/ui", ".name")[0] == "Filed 3" and "404" in visitor.reply.text)
    # The shop's alerts are refused, so it fails too.
    assert visitor.texts("/ui", "#tally") == ["61 in all · 2 failing · 60 paused"]
    assert "bad is not loaded" in visitor.texts("/ui", "main .notice")[0]
    assert len({*visitor.texts("/ui", ".name"), *visitor.texts("/ui?page=2", ".name")}) == 61
    assert visitor.texts("/ui?q=API+onerror", ".name") == [EVIL]
    visitor.open("/ui/jobs/3", 409, do="delete")
    assert site.host in visitor.texts("/ui/hosts", ".name")

    assert visitor.texts("/ui/outbox", ".badge") == ["parked"] * 2
    assert "secret-path" not in visitor.reply.text
    [text] = visitor.open("/ui/watch?job=" + shop).xpath("//textarea/text()")
    assert "secret-path" not in text
    assert "Invalid YAML" in visitor.open(f"/ui/spec?job={shop}", 400, text="{").text_content()
    assert visitor.texts(
        f"/ui/spec?job={shop}", "h1", text=text.replace(EVIL, "Stock ${HOME}")
    ) == ["Stock ${HOME}"]
    assert service.get(f"/jobs/{shop}")["enabled"] is False
    other["*"] = "ok"
    visitor.open("/ui/outbox", do="retry")
    until(
        lambda: (
            len(other.got("/a-long-and-secret-path")) == 4
            and not visitor.texts("/ui/outbox", ".badge")
        )
    )
    assert visitor.texts(path, "#tally", do="delete")[0].startswith("60 in all")

    # The form keeps what it does not show, and what is masked.
    site["/page"] = "<meta property=product:price:amount content=9.5><h1>Pot</h1><p>A"
    assert (
        visitor.open("/ui/watch", do="look", url=site("/page")).forms[0].fields["what"] == "product"
    )
    elsewhere = {
        "looked_at": site("/old"),
        "what": f"rss {site('/feed')}",
        "name": "Old",
        "title": "Old",
    }
    fields = visitor.open("/ui/watch", do="save", url=site("/page"), **elsewhere).forms[0].fields
    assert (fields["what"], fields["name"]) == ("product", "")
    spec = job(
        part("site", url=site("/page"), headers={"X-Key": "k"}),
        part("sqlite"),
        hook,
        schedule={"cron": "0 7 * * *"},
    )
    made = service.post("/jobs", spec)["id"]
    before, form = (
        service.get(f"/jobs/{made}")["spec"],
        dict(visitor.open(f"/ui/watch?job={made}").forms[0].form_values()),
    )
    assert (
        visitor.texts(f"/ui/watch?job={made}", ".good", **form, do="test")[1]
        == "The test was delivered."
    )
    assert (site.hits[-1].headers["X-Key"], other.hits[-1].path) == ("k", "/a-long-and-secret-path")
    visitor.open(f"/ui/watch?job={made}", **form | {"selectors": "h1\r\n\r\np"}, do="save")
    before["source"]["config"]["selectors"] = ["h1", "p"]
    assert service.get(f"/jobs/{made}")["spec"] == before

    dice, words = (
        Random(10),
        [
            "",
            "é\0",
            "{",
            "*",
            "-1",
            "9" * 30,
            "save",
            "test",
            "look",
            "accept",
            "read 1",
            "brief",
            "site",
            "csv",
            "1",
        ],
    )
    for _ in range(150):
        names = dice.sample(
            [*form, "do", "do", "text", "job", "view", "old", "new", "page", "q", "source"][1:], 5
        )
        values = {name: dice.choice(words) for name in names} | {"url": site("/page")}
        where = dice.choice(
            [
                *("", "/watch", "/spec", "/articles", "/hosts", "/outbox", f"/jobs/{made}"),
                *("/changes", "/changes/noise", "/sources", "/briefings"),
            ]
        )
        address = f"{service.url}/ui{where}?{urlencode(values)}"
        method, data = dice.choice([("GET", None), ("POST", values | {"csrf": form["csrf"]})])
        assert visitor.request(method, address, data=data).status_code < 500, service.process.output
    service.stop()


def test_the_demo_opens_on_lively_data(spawn):
    opener = write("browser", '#!/bin/sh\necho "$1" > opened')
    Path(opener).chmod(0o700)
    service = Service(spawn("ujin", "demo", "--ui", env=os.environ | {"BROWSER": "./browser"}))
    until(lambda: Path("opened").exists() and Path("opened").read_text() == f"{service.url}/ui\n")
    visitor = Visitor(service)
    assert visitor.texts("/", ".badge")[0] == "broken"
    assert len(visitor.texts("/ui/jobs/kettles", ".plot .dot")) > 8
    assert len(visitor.texts("/ui/articles", ".item")) == 8
    service.stop()
    assert sorted(map(str, Path().iterdir())) == ["browser", "opened"]
