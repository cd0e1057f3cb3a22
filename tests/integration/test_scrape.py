"""`ScrapeService`: the chain, the cache and the cooldown; and the `scrape` source kind."""

import asyncio
import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support import (
    Reply,
    feed,
    free_port,
    headlines,
    outcomes,
    sitemap,
    ujin,
    until,
    watch,
)
from ujin.errors import ConfigError
from ujin.poll.base import fingerprint
from ujin.scrape import HostCooldown, ScrapeError
from ujin.scrape.source import ScrapePollable

FRONT = headlines(*range(6))
SIX = [f"/news/story-{n}.html" for n in range(6)]
CHALLENGE = "<title>Just a moment...</title>"


def tagged(body, tag="1"):
    page = Reply(body, headers={"ETag": tag})
    return lambda hit: Reply(status=304) if hit.headers["If-None-Match"] == tag else page


def paths(site):
    return [hit.path for hit in site.hits]


async def test_a_result(scraper, site):
    site["/old"], site["/"] = Reply(status=301, headers={"Location": "/"}), FRONT
    result = await (await scraper()).scrape(site("/old"))
    assert (result.url, result.final_url, result.kind) == (site("/old"), site(), "links")
    assert (result.strategy_used, result.cached, result.next_poll_hint_secs) == ("http", False, 60)
    assert result.fingerprint == fingerprint("\n".join(sorted(link.url for link in result.links)))
    assert result.to_dict()["links"][0] == {
        "url": site("/story/0"),
        "text": "Harbour bridge number 0 reopens after repairs",
        "summary": "",
        "published": "",
        "seen_in": [],
        "tier": "generic",
        "breaking_score": 0,
        "score_components": {},
    }


async def test_the_cache_is_revalidated(scraper, site):
    service, site["/"] = await scraper(), tagged(FRONT)
    first = await service.scrape(site())
    first.links.clear()
    second = await service.scrape(site())
    assert (second.cached, second.strategy_used, len(second.links)) == (True, "cache", 6)
    assert (second.fetched_at, second.next_poll_hint_secs) == (first.fetched_at, 120)
    assert not (await service.scrape(site(), mode="html")).cached
    assert not (await service.scrape(site(), force_refresh=True)).cached
    assert [hit.headers["If-None-Match"] for hit in site.hits] == [None, "1", None, None]
    site["/"] = headlines(*reversed(range(6)))
    same = await service.scrape(site())
    assert (same.cached, same.strategy_used, same.links) == (True, "http", second.links)
    site["/"] = headlines(*range(7))
    assert not (await service.scrape(site())).cached


@pytest.mark.parametrize(
    ("config", "cached"),
    [({}, True), ({"cache_ttl_secs": 0}, False), ({"cache_max_entries": 1}, False)],
)
async def test_the_cache_on_disk_outlasts_its_service_within_its_bounds(
    scraper, site, config, cached
):
    site["*"], config = tagged(FRONT), config | {"disk_cache_path": "cache.db"}
    await (await scraper(**config)).scrape_urls([site("/a")])
    await (await scraper(**config)).scrape_urls([site("/b")])
    result = await (await scraper(**config)).scrape(site("/a"))
    assert (result.cached, len(result.links)) == (cached, 6)


async def test_identical_requests_share_a_fetch_that_outlives_any_one_of_them(scraper, site):
    service, site["/"] = await scraper(), Reply(FRONT, delay=0.2)
    tasks = [asyncio.create_task(service.scrape(site())) for _ in range(10)]
    await asyncio.sleep(0.01)
    tasks.pop(0).cancel()
    results = await asyncio.gather(*tasks)
    assert (len(site.hits), len({id(result.links) for result in results})) == (1, 9)


async def test_a_fetch_ends_with_the_last_request_for_it(scraper, site, monkeypatch):
    monkeypatch.setenv("PER_HOST_CONCURRENCY", "1")
    service, site["/"] = await scraper(http_timeout_secs=600), Reply(FRONT, delay=600)
    task = asyncio.create_task(service.scrape(site()))
    await asyncio.to_thread(until, lambda: site.hits)
    task.cancel()
    await asyncio.wait([task])
    site["/"] = FRONT
    assert (await asyncio.wait_for(service.scrape(site()), 30)).links


async def test_several_modes_from_one_fetch(scraper, site, monkeypatch):
    monkeypatch.setenv("UJIN_MAX_TABLE_CELLS", "5")
    service, site["/"] = (
        await scraper(),
        tagged("<title>T</title><table><tr><td colspan=9>x</table>"),
    )
    for _ in range(2):
        found = await service.scrape_multi(site(), modes=["links", "tables", "metadata"])
        assert [result.kind for result in found.values()] == ["empty", "error", "metadata"]
    assert "UJIN_MAX_TABLE_CELLS" in found["tables"].note
    assert (paths(site), found["metadata"].cached) == (["/", "/"], True)
    [gone] = (await service.scrape_multi(site("/gone"), modes=["html"])).values()
    assert (gone.kind, gone.note) == ("empty", "ScrapeError: HTTP 404 Not Found")


@pytest.mark.parametrize("page", [headlines(1), Reply(status=403), CHALLENGE, Reply(status=500)])
async def test_a_sitemap_stands_in_for_a_page(scraper, site, page):
    site["/"], site["/news.xml"] = page, sitemap(*SIX)
    result = await (await scraper()).scrape(site())
    assert (result.strategy_used, result.links[0].text) == ("sitemap_news", "story 0")
    assert re.fullmatch(r"the page (has too few links|failed \(.+\)), so .* sitemap", result.note)
    assert paths(site)[1:] == [
        "/news-sitemap.xml",
        "/sitemap_news.xml",
        "/sitemap-news.xml",
        "/news.xml",
    ]


async def test_the_rules_feed_is_the_last_step_and_a_thin_page_the_last_resort(
    scraper, site, other
):
    service = await scraper({site.host: {"rss_url": other("/rss"), "tier": "wire"}})
    site["/"] = headlines(1)
    thin = await service.scrape(site())
    other["/rss"] = feed(*"abcdef")
    rescued = await service.scrape(site())
    assert [(r.strategy_used, len(r.links)) for r in (thin, rescued)] == [("http", 1), ("rss", 6)]
    assert rescued.links[0].tier == "wire"
    assert service.components.metrics.snapshot()["hosts"][site.host]["fallback_used"] == {"rss": 1}


@pytest.mark.parametrize(
    ("page", "options", "message"),
    [
        (Reply(status=429), {}, "HTTP 429"),
        (Reply(status=404), {"render": "http"}, "HTTP 404"),
        (CHALLENGE, {"mode": "article"}, "bot challenge"),
        (Reply(b"\x89PNG\0", type="image/png"), {"mode": "html"}, "not a page, but image/png"),
        (Reply(b"junk", headers={"Content-Encoding": "gzip"}), {"mode": "html"}, "gzip"),
    ],
)
async def test_what_ends_the_chain(scraper, site, page, options, message):
    site["/"], site["/sitemap.xml"] = page, sitemap(*SIX)
    with pytest.raises(RuntimeError, match=message):
        await (await scraper()).scrape(site(), **options)
    assert paths(site) == ["/"]


async def test_a_script_shell_is_named_and_plain_text_is_an_article(scraper, site):
    site["/app"], site["/txt"] = (
        "<div id=app></div><script src=a.js></script>",
        Reply("a <b>", type="text/plain"),
    )
    shell, text = await (await scraper()).scrape_urls([site("/app"), site("/txt")], mode="article")
    assert (shell.kind, shell.article, "no renderer" in shell.note) == ("empty", None, True)
    assert text.article.text == "a <b>"


async def test_an_outage_cools_the_host_and_a_missing_page_does_not(scraper, site):
    service, site["/"], site["/down"] = await scraper(), FRONT, Reply(status=500)
    for path, message in (("/gone", "404"), ("/down", "500"), ("/other", "cooldown for another")):
        await service.scrape(site())
        with pytest.raises(ScrapeError, match=message) as caught:
            await service.scrape(site(path), mode="html")
    assert isinstance(caught.value, HostCooldown)
    assert paths(site) == ["/", "/gone", "/", "/down"]
    assert (await service.scrape(site())).strategy_used == "cache"
    await service.scrape(site(), force_refresh=True)
    assert (await service.scrape(site(), mode="html")).html == FRONT
    dead = f"http://127.0.0.1:{free_port()}/"
    notes = [(await service.scrape_urls([dead]))[0].note for _ in range(2)]
    assert [note.partition(":")[0] for note in notes] == ["ScrapeError", "HostCooldown"]


async def test_the_step_that_works_is_learned(scraper, site):
    site["/"], site["/news-sitemap.xml"] = Reply(status=403), sitemap(*SIX)
    for _ in range(2):
        service = await scraper(learn_strategy=True, strategy_db="steps.db", db="state.db")
        await service.scrape(site())
        service._resources.sites.flush()
    assert paths(site) == ["/", "/news-sitemap.xml", "/news-sitemap.xml"]
    report = json.loads(ujin("learned", "state.db", "--strategy-db", "steps.db", "--json").stdout)
    assert report["hosts"][0]["recommended_strategy"] == ["sitemap_news", "feed"]


@pytest.mark.parametrize("page", [Reply(status=404), Reply(status=500), headlines(1)])
async def test_one_poor_page_teaches_nothing_of_its_host(scraper, site, page):
    site["/poor"], site["/"], site["/sitemap.xml"] = page, FRONT, sitemap(*SIX)
    service = await scraper(learn_strategy=True, host_cooldown_secs=0)
    used = [(await service.scrape(site(path))).strategy_used for path in ("/poor", "/")]
    assert used == ["sitemap_news", "http"]


async def test_a_page_that_is_back_beats_the_learned_sitemap(scraper, site):
    site["/"], site["/sitemap.xml"] = Reply(status=403), sitemap(*SIX)
    service = await scraper(learn_strategy=True)
    await service.scrape(site())
    site["/"] = FRONT
    used = [
        (await service.scrape(site(), mode=m)).strategy_used for m in ("links", "auto", "links")
    ]
    assert used == ["sitemap_news", "http", "http"]


async def test_the_host_that_is_down_is_the_one_cooled_for_every_kind_of_request(
    scraper, site, other, loopback
):
    site["/"], site["/short"] = FRONT, Reply(status=302, headers={"Location": other()})
    service, other["*"] = await scraper(), Reply(status=500)
    with pytest.raises(ScrapeError, match="HTTP 500"):
        await service.scrape(site("/short"), mode="html")
    assert (await service.scrape(site())).kind == "links"
    for ask in (service.scrape, service.feed, service.sitemap, service.discover):
        with pytest.raises(HostCooldown):
            await ask(other())


async def test_a_meta_refresh_is_followed_and_half_an_emoji_is_mended(scraper, site):
    site["/"] = "<meta http-equiv=refresh content='0;url=/on'>"
    site["/on"] = (
        r"""<script type=application/ld+json>{"a": "\ud83d \ud83d\ude00 \\ud83d"}</script>"""
    )
    [result] = await (await scraper()).scrape_urls(site(), mode="structured")
    assert result.final_url == site("/on")
    assert result.structured["jsonld"] == [{"a": "\ufffd 😀 \\ud83d"}]


async def test_a_sitemaps_odd_urls_are_left_out_and_its_bytes_are_bounded(
    scraper, site, monkeypatch
):
    monkeypatch.setenv("UJIN_MAX_RESULT_BYTES", "5000")
    site["/sitemap.xml"] = sitemap("http://[::1]@a]/x", "/" + "x" * 9000, *SIX)
    site["/large.xml"] = sitemap(*(f"/{n}" + "x" * 1000 for n in range(6)))
    service = await scraper()
    assert len((await service.scrape(site())).links) == 6
    with pytest.raises(ScrapeError, match="UJIN_MAX_RESULT_BYTES"):
        await service.sitemap(site("/large.xml"))


async def test_combined(scraper, site):
    item = f"<title>From the feed</title><link>{site('/story/0?utm_source=rss')}</link><description>Gist</description>"
    site["/"], site["/rss"] = headlines(0, 1, 2), feed(item, "only")
    site["/story/1"] = f"<article><p>Short.<p>{'A long first paragraph. ' * 40}</article>"
    service = await scraper({site.host: {"rss_url": site("/rss")}})
    result = await service.scrape(site(), mode="combined", enrich_html_top_n=1)
    assert (result.kind, result.strategy_used) == ("links", "combined")
    assert [(link.seen_in, len(link.summary)) for link in result.links] == [
        (["rss", "html"], 4),
        (["rss"], 0),
        (["html", "article"], 600),
        (["html"], 0),
    ]
    site["/rss"] = Reply(status=404)
    assert "the feed failed: HTTP 404" in (await service.scrape(site(), mode="combined")).note


async def test_a_scorer(scraper, site):
    class ByNumber:
        def score_links(self, links, *, base_url):
            for link in links:
                link.breaking_score = int(link.url[-1]) / 10

        def poll_hint(self, links, *, base_url, prior_unchanged):
            return 20

    site["/"] = FRONT
    result = await (await scraper(scorer=ByNumber())).scrape(site())
    assert (result.max_breaking_score, result.next_poll_hint_secs) == (0.5, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mode": "tabels"}, "did you mean 'tables'"), ({"render": "browser"}, "no renderer")],
)
async def test_bad_arguments(scraper, site, options, message):
    with pytest.raises(ConfigError, match=message):
        await (await scraper()).scrape(site(), **options)


async def test_sitemap_indexes(scraper, site, other):
    def index(*children):
        return sitemap(*children, root="sitemapindex")

    site["/0"] = index("/0", "/a.gz", "/gone", other("/private"), "/1")
    site["/a.gz"] = Reply(gzip.compress(sitemap("/x", "/y").body.encode()), type="application/gzip")
    site["/1"], site["/2"], site["/3"] = index("/2"), index("/3", "/txt"), index("/4")
    site["/txt"] = Reply(f"\ufeff{site('/z')}\r\n\r\n{site('/x')}\r\n", type="text/plain")
    listing = await (await scraper()).sitemap(site("/0"))
    assert [entry.url for entry in listing.entries] == [site("/x"), site("/y"), site("/z")]
    reasons = "404", "loopback address", "UJIN_MAX_SITEMAP_DEPTH"
    assert all(
        reason in error for reason, error in zip(reasons, listing.errors.values(), strict=True)
    )
    assert (other.hits, len(site.got("/0"))) == ([], 1)


async def test_discover_is_not_fooled_by_a_site_that_answers_everything(scraper, site):
    site["*"] = "<html><link rel=alternate type=application/atom+xml href=/atom>"
    site["/robots.txt"] = Reply(
        f"Sitemap: {site('/map')}\nsitemap: {site('/sitemap.xml')}", type="text/plain"
    )
    site["/feed"], site["/feed/"] = Reply(status=301, headers={"Location": "/feed/"}), feed("a")
    site["/sitemap.xml"] = site["/news.xml"] = sitemap("/a")
    assert await (await scraper()).discover(site()) == {
        "rss": [site("/atom"), site("/feed")],
        "sitemap": [site("/map"), site("/sitemap.xml"), site("/news.xml")],
    }


async def test_the_scrape_kind(site):
    site["/sitemap.xml"], source = sitemap(*SIX), ScrapePollable.from_config({"url": site()})
    pages = (
        tagged(FRONT),
        tagged(FRONT),
        f"<p>Advert</p>{FRONT}",
        Reply(status=500),
        Reply(status=403),
        Reply(status=404),
        headlines(*range(1, 7)),
    )
    results = await watch(site, source, *pages)
    assert outcomes(results) == [
        "changed",
        *["unchanged"] * 2,
        "error",
        "blocked",
        "error",
        "changed",
    ]
    last = results[-1]
    assert (source.key, results[1].status) == (f"scrape:links:{site()}", 304)
    assert (last.fingerprint, len(last.payload["links"])) == (last.payload["fingerprint"], 6)
    assert [link["url"] for link in last.diff["added"] + last.diff["removed"]] == [
        site("/story/6"),
        site("/story/0"),
    ]


@pytest.mark.parametrize(
    ("mode", "page", "summary"),
    [
        ("article", "<p>Kettles cost {}", "Kettles cost 5 → Kettles cost 4"),
        ("tables", "<table><tr><th>name<th>price<tr><td>Kettle<td>{}", "Kettle: price 5 → 4"),
    ],
)
async def test_the_scrape_kind_says_what_changed(site, mode, page, summary):
    source = ScrapePollable.from_config({"url": site(), "mode": mode, "headers": {"X": "1"}})
    _, changed = await watch(site, source, page.format(5), page.format(4))
    assert (changed.diff["summary"], site.hits[0].headers["X"]) == (summary, "1")


def test_the_command(site):
    site["/"] = "<title>é</title><h1>Hi</h1>"
    site["/down"] = Reply(status=500)
    Path("urls.txt").write_text(f"\ufeff{site()}\r\n" * 20)
    done = ujin("scrape", site("/down"), "urls.txt", "--mode", "markdown", code=3)
    texts = [json.loads(line)["markdown"] for line in done.stdout.splitlines()]
    assert texts == [None, *["# Hi"] * 20]
    done = ujin("scrape", site(), "--mode", "metadata,html", "--mode", "article")
    both = json.loads(done.stdout)
    assert (both["metadata"], list(both["extracts"])[:2]) == ({"title": "é"}, ["metadata", "html"])
    assert "Warning" not in done.stderr
    assert "should start with http" in ujin("scrape", "example", code=1).stderr
    assert Path("ujin-data/scrape.db").exists()
