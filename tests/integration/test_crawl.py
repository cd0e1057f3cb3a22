import asyncio
import json
import signal
from collections import Counter
from contextlib import aclosing
from pathlib import Path

import pytest

from tests.maze import TOPIC, is_relevant, maze
from tests.support import (
    ROOT,
    Clock,
    Reply,
    make_engine,
    read_lines,
    run,
    sitemap,
    ujin,
    until,
    write,
)
from ujin.adapt.caps import RateCaps
from ujin.config.environment import Options
from ujin.crawl.opening import opened
from ujin.crawl.run import CrawlInterrupted
from ujin.crawl.source import CrawlPollable
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.session import embedded
from ujin.session.resources import Resources
from ujin.store import Database, Documents


def page(text, *links):
    return f"<title>{text}</title><main><p>{text}</p></main>" + "".join(
        f"<a href='{link}'>on</a>" for link in links
    )


async def crawl(*urls, modes=(), **keys):
    """Its results by path, and its errors."""
    spec, results = CrawlSpec.parse({"urls": urls, "render": "http"} | keys), {}
    async with embedded(Resources.learning("state.db", Options.load())) as session:
        async with (
            opened(session, spec, "test", modes) as running,
            aclosing(run_crawl(running)) as outcomes,
        ):
            async for crawled in outcomes:
                if crawled.result:
                    results["/" + crawled.result["url"].split("/", 3)[3]] = crawled.result
        return results, {error["url"]: error["error"] for error in running.frontier.errors()}


@pytest.mark.slow
async def test_a_maze_is_crawled_whole_with_no_page_twice_and_no_trap_for_ever(site):
    site["*"] = maze(200)
    results, errors = await crawl(site("/p/0"), max_pages=9999, max_depth=999)
    assert ({path for path in results if "/p/" in path}, errors) == (
        {f"/p/{n}" for n in range(200)},
        {},
    )
    hits = Counter(hit.path for hit in site.hits)
    assert max(hits.values()) == 1
    assert not [path for path in hits if any(word in path for word in ("private", "utm", "logo"))]
    assert sum("/deep/" in path for path in hits) == 4
    assert 12 < sum("calendar" in path for path in hits) < 999
    for result in list(results.values())[1:]:
        assert results[result["parent_url"].removeprefix(site.url)]["depth"] == result["depth"] - 1


async def test_best_first_finds_twice_the_relevant_pages_in_50(site):
    site["*"], found = maze(10_000), {}
    for strategy in ("default", "best-first"):
        results, _ = await crawl(
            site("/p/0"),
            modes=["article"],
            max_pages=50,
            max_depth=99,
            keywords=TOPIC,
            crawl_strategy=strategy,
        )
        assert len(results) == 50
        found[strategy] = sum(is_relevant(int(path[3:])) for path in results if "/p/" in path)
    assert found["best-first"] >= 2 * found["default"] > 0


@pytest.mark.parametrize(
    ("keys", "paths"),
    [
        ({}, "/ /a /b/c/d /tide /a/1 /a/2"),
        ({"max_depth": 1}, "/ /a /b/c/d /tide"),
        ({"max_pages": 2}, "/ /a"),
        ({"scrape_method": "URL Level", "url_level": 1}, "/ /a /tide"),
        ({"scrape_method": "Individual URLs"}, "/"),
        ({"score_threshold": 0.5, "max_depth": 1}, "/ /a /tide"),
        ({"score_threshold": 0.6, "keywords": "tide, moon"}, "/ /tide"),
        ({"exclude_patterns": "/a", "respect_robots": False}, "/ /closed /b/c/d /tide /nofollow"),
        ({"include_patterns": "/a"}, "/ /a /a/1 /a/2"),
    ],
)
async def test_bounds(site, other, keys, paths):
    site["*"] = lambda hit: page(hit.path)
    site["/"] = (
        page("Home", "/closed", "/a", "/b/c/d", "/tide", other(), "mailto:a@b")
        + "<a rel=nofollow href=/nofollow>x</a>"
    )
    site["/a"], site["/a/1"], site["/a/2"] = page("A", "a/1"), page("1", "2"), page("2", "3")
    site["/robots.txt"] = Reply("User-agent: *\nDisallow: /closed", type="text/plain")
    assert (list((await crawl(site(), **keys))[0]), other.hits) == (paths.split(), [])


async def test_other_sites_get_no_credentials_and_no_trust(site, other, make_site, monkeypatch):
    third = make_site("127.0.0.3")
    site["/"], site["/out"] = (
        page("Home", other(), third(), "/out"),
        Reply(status=302, headers={"Location": other("/2")}),
    )
    other["*"] = lambda hit: page(hit.path)
    keys = {
        "headers": {"X-Key": "k"},
        "cookies": {"a": "b"},
        "user_agent": "mine",
        "blocked_domains": third.host,
    }
    assert (list((await crawl(site(), **keys))[0]), other.hits) == (["/"], [])
    assert "loopback" in (await crawl(site(), include_external=True, **keys))[1][other()]
    monkeypatch.setenv("UJIN_TRUSTED_HOSTS", "127.0.0.0/8")
    await crawl(site(), include_external=True, **keys)
    sent = [
        [site.got("/")[0].headers[h], other.got("/2")[0].headers[h]]
        for h in ("X-Key", "Cookie", "User-Agent")
    ]
    assert (sent, third.hits) == ([["k", None], ["a=b", None], ["mine", "mine"]], [])
    monkeypatch.setenv("WEB_CRAWL_ALLOWED_DOMAINS", other.host)
    assert "allowed domains" in (await crawl(site(), allowed_domains=site.host))[1][site()]


async def test_failures_are_retried_or_listed_and_cost_no_other_page(site):
    replies = [page("Busy"), Reply(status=429, headers={"Retry-After": "1"}), Reply(status=500)]
    site["/"] = page("Home", "/busy", "/gone", "/loop", "/file", "/gate", "/same?x=1", "/same?x=2")
    site["/busy"], site["/file"] = lambda hit: replies.pop(), Reply(b"\0\1", type="application/zip")
    site["/loop"] = Reply(status=302, headers={"Location": "/loop"})
    site["/gate"] = lambda hit: (
        page("In")
        if hit.headers["Cookie"]
        else Reply(status=302, headers={"Location": "/gate", "Set-Cookie": "a=1"})
    )
    site["/same?x=1"] = site["/same?x=2"] = page("Same")
    results, errors = await crawl(site())
    assert list(results) == ["/", "/busy", "/gate", "/same?x=1"]
    assert [errors[site(path)][:11] for path in ("/gone", "/loop", "/file")] == [
        "HTTP 404 No",
        "more than 1",
        "the body is",
    ]


async def test_redirects_are_bounded_too(site):
    site["/"] = page("Home", *(f"/{n}" for n in range(300)))
    site["*"] = Reply(status=302, headers={"Location": "/"})
    await crawl(site(), max_pages=2, respect_robots=False)
    assert len(site.hits) == 21


async def test_no_listed_url_vanishes(site):
    site["*"] = lambda hit: page(hit.path)
    site["/a"], site["/b"] = (Reply(status=302, headers={"Location": to}) for to in ("/b", "/a"))
    paths = ["/a", "/b", "/f?ref=main", "/f?ref=dev", "/s?session=2023", "/s?session=2024"]
    _, errors = await crawl(*map(site, paths), scrape_method="individual")
    assert list(errors) == [site("/a"), site("/b")]
    titles = [row["title"] for row in Documents(Database("state.db")).search("")]
    assert titles[::-1] == paths[2:]


async def test_a_slow_pattern_costs_its_own_link_and_only_so_much_time(site, monkeypatch):
    monkeypatch.setenv("UJIN_REGEX_TIMEOUT_SECS", "0.1")
    slow = [f"/{'a' * (60 + n)}b" for n in range(500)]
    site["/"], site["/Node.js"] = page("Home", slow[0], "/Node.js"), page("Node", *slow)
    results, errors = await crawl(site(), exclude_patterns="/(a|aa)+$")
    assert list(results) == ["/", "/Node.js"]
    assert ("passed over" in errors[site()], "too long" in errors[site("/Node.js")]) == (True, True)


async def test_a_sitemap_keeps_to_the_scope(site, other, monkeypatch):
    monkeypatch.setenv("UJIN_TRUSTED_HOSTS", other.host)
    site["/map"] = sitemap(other("/1"), "/moved", "/2", root="sitemapindex")
    site["/moved"], site["/2"] = Reply(status=302, headers={"Location": other()}), sitemap(other())
    _, errors = await crawl(site("/map"), scrape_method="sitemap", blocked_domains=other.host)
    assert (list(errors), other.hits) == ([other("/1"), site("/moved"), site("/map")], [])
    assert "include_external" in (await crawl(site("/2"), scrape_method="sitemap"))[1][site("/2")]


async def test_a_long_hold_halts_it_to_be_resumed(site):
    site["/"], site["/a"] = page("Home", "/a"), Reply(status=429, headers={"Retry-After": "9999"})
    with pytest.raises(CrawlInterrupted, match="a wait of 3h"):
        await crawl(site())


async def test_a_sitemap_by_its_own_address_or_its_sites(site):
    site["/robots.txt"] = Reply(f"Sitemap: {site('/map')}", type="text/plain")
    site["/map"], site["/1"] = sitemap("/1", "/2", root="sitemapindex"), sitemap("/a", "/b")
    site["/a"], site["/b"] = page("A", "/c"), page("B")
    for url in (site("/map"), site()):
        results, errors = await crawl(url, scrape_method="Sitemap")
        assert (list(results), list(errors)) == (["/a", "/b"], [site("/2")])


async def test_the_servers_settings(site, monkeypatch):
    site["*"] = lambda hit: page(hit.path, f"{hit.path}x", f"{hit.path}y")
    for name, value in {
        "CRAWL_MAX_PAGES": "3",
        "CRAWL_MAX_RPS": "10",
        "SCRAPER_UA_MODE": "rotate",
        "SCRAPER_RESPECT_ROBOTS": "0",
    }.items():
        monkeypatch.setenv(f"WEB_{name}", value)
    waits = []
    monkeypatch.setitem(
        RateCaps.__init__.__kwdefaults__, "sleep", lambda s: asyncio.sleep(0, waits.append(s))
    )
    monkeypatch.setitem(RateCaps.__init__.__kwdefaults__, "clock", Clock())
    await crawl(site())
    assert (len({hit.headers["User-Agent"] for hit in site.hits}), len(site.hits)) == (3, 3)
    assert waits == pytest.approx([0.1, 0.1])


async def test_a_shell_is_rendered_and_stealth_hides_the_driver(site, monkeypatch):
    monkeypatch.setenv("WEB_SCRAPER_STEALTH_PLAYWRIGHT", "1")
    script = "document.body.innerHTML = `<p>${navigator.webdriver} ${navigator.userAgent}</p><a href=/a>on</a>`"
    site["/"], site["/a"] = f"<body><div id=root></div><script>{script}</script>", page("A")
    results, _ = await crawl(site(), modes=["article"], render="auto")
    assert (list(results), results["/"]["content"][:13]) == (["/", "/a"], "false Mozilla")
    assert "Headless" not in results["/"]["content"]


async def test_the_source_kind_tells_new_gone_and_edited_pages_but_no_outage(site, monkeypatch):
    monkeypatch.setenv("WEB_SCRAPER_RETRY_COUNT", "0")
    site["/"], site["/a"], site["/b"], site["/c"] = (
        page("Home", "/a", "/b"),
        page("A", "/c"),
        page("B"),
        page("C"),
    )
    async with make_engine() as engine:
        target = engine.add(CrawlPollable(site()))
        first = await engine.poll_once(target)
        assert [list(record) for record in first.payload] == [["url", "title", "fingerprint"]] * 4
        site["/a"] = Reply(status=503)
        down = await engine.poll_once(target)
        assert (down.outcome, "503" in down.error) == ("unchanged", True)
        site["/a"] = Reply(b"\0\1", type="application/zip")
        assert (await engine.poll_once(target)).outcome == "unchanged"
        site["/a"], site["/b"], site["/d"] = page("A", "/c", "/d"), Reply(status=404), page("D")
        site["/c"] = page("C").replace("</p>", ", edited</p>")
        assert (await engine.poll_once(target)).diff[
            "summary"
        ] == "1 edited: C (C → C, edited); 1 added: D; 1 removed: B"
        site["/"] = Reply(status=403)
        assert (await engine.poll_once(target)).outcome == "blocked"


def test_the_command_resumes_after_a_kill_and_writes_each_page_once(site, spawn):
    def slow(hit):
        return (
            Reply(maze(30)(hit), delay=60)
            if hit.path == "/p/20" and len(site.got("/p/20")) == 1
            else maze(30)(hit)
        )

    site["*"] = slow
    command = "crawl", site("/p/0"), "--include", "/p/|/old/", "--max-depth", 9, "-o", "pages.jsonl"
    process = spawn("ujin", *command)
    until(lambda: site.got("/p/20"), process.log)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert "resuming after" in ujin(*command).stderr
    assert sorted(row["url"] for row in read_lines("pages.jsonl")) == sorted(
        site(f"/p/{n}") for n in range(30)
    )
    assert len(site.got("/p/0")) == 1
    assert (
        sum(
            count > 1
            for count in Counter(hit.path for hit in site.hits if "/p/" in hit.path).values()
        )
        <= 4
    )
    assert len(json.loads(ujin("search", "about", "-hail", "--limit", 99, "--json").stdout)) == 30
    assert not list(Path().glob("*crawl*.lock"))
    site["/gone"] = Reply(status=404)
    ujin("crawl", site("/gone"), "-o", "pages.jsonl", code=3)
    assert len(read_lines("pages.jsonl")) == 30


def test_a_folder_of_markdown_and_nothing_stored(site, other, monkeypatch):
    site["/"] = page("Home", "/guide/a.html", "/guide/a")
    site["/guide/a.html"], site["/guide/a"] = (
        "<h1>A: b<a href=#a>¶</a></h1><p>Some <b>text</b>",
        page("Other"),
    )
    other["/"] = page("Picked") + "<main>Not this</main>"
    rules = {"hosts": {other.host: {"schema_rules": {"content_selector": "p"}}}}
    monkeypatch.setenv("PER_HOST_CONFIG_PATH", write("rules.yaml", rules))
    done = ujin("crawl", site(), site("/gone"), other(), "-o", "out", "--mode", "ephemeral", code=3)
    folder, picked = sorted(Path("out").glob("127*"))
    assert (picked / "index.md").read_text().endswith("---\n\nPicked\n")
    text = (folder / "guide" / "a.md").read_text()
    assert ('title: "A: b"\n' in text, text.endswith("---\n\n# A: b\n\nSome **text**\n")) == (
        True,
        True,
    )
    assert (len(list(folder.rglob("*.md"))), list(Path().glob("*.db"))) == (3, [])
    assert "crawled 4 page(s); 1 failed" in done.stderr


def test_the_spider_and_a_subclass(site, spawn):
    site["/"], site["/a"], site["/b"] = page("Home", "/a"), page("A", "/b"), page("B")
    write("scrapy.cfg", (ROOT / "scrapy.cfg").read_text())
    run(
        "scrapy",
        "crawl",
        "crawl",
        "-a",
        f"url={site()}",
        "-a",
        "max_depth=1",
        "-a",
        f"allowed_domains={site.host}",
        "-O",
        "a.jsonl",
    )
    assert [(row["title"], row["depth"]) for row in read_lines("a.jsonl")] == [
        ("Home", 0),
        ("A", 1),
    ]
    code = f"""
from ujin.spiders import SiteCrawlSpider

class Mine(SiteCrawlSpider):
    name, start_urls = "mine", ["{site()}"]

    def parse(self, response):
        yield {{"text": response.css("p::text").get(), "depth": response.meta["result"]["depth"]}}
"""
    command = "scrapy", "runspider", write("mine.py", code), "-O", "b.jsonl"
    site["/b"] = lambda hit: Reply(page("B"), delay=60 * (len(site.got("/b")) == 1))
    killed = spawn(*command)
    until(lambda: site.got("/b"), killed.log)
    killed.kill()
    killed.wait()
    run(*command)
    assert [tuple(row.values()) for row in read_lines("b.jsonl")] == [
        ("Home", 0),
        ("A", 1),
        ("B", 2),
    ]
