"""The per-domain rules, proxies, and the curl_cffi handler."""

import gzip
import itertools
import json
import ssl
import time

import pytest
import trustme

from tests.support import (
    Reply,
    feed,
    free_port,
    headlines,
    make_engine,
    sweep,
    ujin,
    write,
    write_targets,
)
from ujin import HttpPollable
from ujin.scrape import ScrapeError, ScrapeService

CURL = {"impersonate": "chrome120"}


def redirect(location):
    return Reply(status=302, headers={"Location": location})


@pytest.fixture
def rules(monkeypatch):
    monkeypatch.setenv("PER_HOST_CONFIG_PATH", "rules.yaml")
    return lambda hosts: write("rules.yaml", {"hosts": hosts})


async def poll(url, **config):
    engine = make_engine(db="state.db")
    return await engine.poll_once(engine.add(HttpPollable(url, **config)))


def test_a_missing_file_is_an_error(rules):
    assert (
        "rules file (PER_HOST_CONFIG_PATH) not found"
        in ujin("sweep", write_targets(), code=1).stderr
    )


@pytest.mark.parametrize("backend", [{}, CURL], ids=["aiohttp", "curl"])
async def test_headers_and_cookies_stay_with_their_host(rules, site, other, loopback, backend):
    headers = {"X-Key": "rule", "X-Own": "rule", "Accept-Language": "fr"}
    rule = {"ua_profile": "firefox_133_win", "extra_headers": headers, "cookies": {"id": "1"}}
    rules({site.host: rule | backend})
    site["/"], site["/next"], other["/"] = redirect("/next"), redirect(other()), "a"
    assert (await poll(site(), headers={"x-own": "target"})).ok
    for hit in site.hits:
        sent = [hit.headers[name] for name in ("X-Key", "X-Own", "Cookie", "Accept-Language")]
        assert (sent, "Firefox/133" in hit.headers["User-Agent"]) == (
            ["rule", "target", "id=1", "fr"],
            True,
        )
    sent = [other.hits[0].headers[name] for name in ("X-Key", "Cookie", "Accept-Language")]
    assert (sent, other.hits[0].headers["User-Agent"][:5]) == ([None, None, "en"], "ujin/")


def test_cookies_outlast_the_process_but_not_an_edit_and_webhooks_get_no_rule(rules, site):
    rules({site.host: {"cookies": {"id": "first", "lang": "fr"}}})
    site["/"], site["/hook"] = Reply("a", headers={"Set-Cookie": "id=rotated"}), "ok"
    write_targets({"http": {"url": site()}}, sinks=[{"webhook": {"url": site("/hook")}}])
    sweep()
    sweep()
    rules({site.host: {"cookies": {"id": "second"}}})
    sweep()
    sent = [hit.headers["Cookie"] for hit in site.got("/") + site.got("/hook")]
    assert sent == ["id=first; lang=fr", "id=rotated; lang=fr", "id=second", None]


async def test_a_target_with_a_login_of_its_own_shares_no_jar(rules, site):
    rules({site.host: {}})
    site["/"] = Reply("a", headers={"Set-Cookie": "session=anns"})
    for config in ({"cookies": {"user": "ann"}}, {}, {"cookies": {"user": "ann"}}):
        await poll(site(), **config)
    assert [hit.headers["Cookie"] for hit in site.hits] == [
        "user=ann",
        None,
        "user=ann; session=anns",
    ]


async def test_a_rule_can_obey_robots_txt(rules, site):
    rules({site.host: {"respect_robots": True}})
    site["/robots.txt"] = "User-agent: *\nDisallow: /"
    assert (await poll(site())).outcome == "skipped"


@pytest.mark.parametrize("backend", [{}, CURL], ids=["aiohttp", "curl"])
async def test_proxies_rotate_and_a_dead_one_rests(scraper, site, make_site, caplog, backend):
    one, two, locked = (make_site() for _ in range(3))
    one["*"], two["*"], locked["*"] = "one", "two", Reply(status=407)
    pool = [
        f"http://me:sesame@127.0.0.1:{free_port()}",
        one.url.replace("//", "//a:b@"),
        locked.url,
        two.url,
    ]
    service = await scraper({site.host: {"proxies": {"http": pool}} | backend})
    pages = [(await service.scrape(site(f"/{n}"), mode="html")).html for n in range(8)]
    assert (pages[-4:].count("one"), pages[-4:].count("two"), len(locked.hits), site.hits) == (
        2,
        2,
        1,
        [],
    )
    assert [{hit.headers["Proxy-Authorization"] for hit in p.hits} for p in (one, two)] == [
        {"Basic YTpi"},
        {None},
    ]
    assert (caplog.text.count("put to rest"), "sesame" in caplog.text) == (2, False)


async def test_with_every_proxy_dead_nothing_goes_direct(site, monkeypatch):
    monkeypatch.setenv("PROXY_URL", f"127.0.0.1:{free_port()}, 127.0.0.1:{free_port()}")
    assert "cannot connect to the proxy" in (await poll(site())).error
    assert site.hits == []


async def test_curl_passes_for_a_browser_and_verifies_certificates(rules, make_site, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    site = make_site(tls=context)
    site["/a%2Fb?c=%7e"] = Reply(
        gzip.compress(b"hello"), headers={"Content-Encoding": "gzip", "ETag": "1"}
    )
    url = site("/a%2Fb?c=%7e").replace(site.host, "localhost")
    rules({"localhost": {"backend": "curl", "ua_profile": "chrome_120_mac"}})
    assert "certificate" in (await poll(url)).error
    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert (await poll(url)).payload == {"body": "hello", "etag": "1", "last_modified": None}
    assert site.hits[0].headers["Sec-Fetch-Mode"] == "navigate"


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (lambda other: redirect(other()), "loopback address"),
        (lambda other: redirect(other().replace(other.host, "localhost")), "loopback address"),
        (lambda _: Reply(itertools.repeat(b"x" * 2**16, 2**14)), "UJIN_MAX_RESPONSE_BYTES"),
        (
            lambda _: Reply(gzip.compress(bytes(10**6)), headers={"Content-Encoding": "gzip"}),
            "RESPONSE_BYTES",
        ),
        (lambda _: Reply(time.sleep(0.1) or b"x" for _ in range(600)), "timed out"),
    ],
    ids=["address", "name", "endless", "bomb", "drip"],
)
async def test_curl_is_under_the_same_guard_and_limits(
    rules, site, other, monkeypatch, page, message
):
    monkeypatch.setenv("UJIN_MAX_RESPONSE_BYTES", "100000")
    rules({"*": CURL})
    site["/"] = page(other)
    assert message in (await poll(site(), timeout=2)).error
    assert other.hits == []


async def test_a_link_profile(scraper, site):
    profile = {
        "link_selectors": [".card h3"],
        "link_excludes": [".paid"],
        "url_path_must_match": "^/(story|a)/",
        "url_path_deny_patterns": ["/video"],
        "title_deny_patterns": ["^Quiz"],
        "title_strip_prefixes": ["Live:"],
        "title_strip_suffixes": ["| News"],
        "min_title_chars": 4,
    }
    cards = {
        "/a/1": "Live: Fire | News",
        "/a/video": "A film",
        "/b/2": "Elsewhere",
        "/a/3": "Quiz time",
        "/a/4": "No",
    }
    page = "".join(
        f"<div class=card><a href={href}><h3>{text}</h3></a></div>" for href, text in cards.items()
    )
    site["/"] = (
        f"{page}<div class='card paid'><h3><a href=/a/5>Buy now</a></h3></div>{headlines(1)}"
    )
    result = await (await scraper({site.host: {"extract": profile}})).scrape(site(), render="http")
    assert [(link.url, link.text[:7]) for link in result.links] == [
        (site("/a/1"), "Fire"),
        (site("/story/1"), "Harbour"),
    ]


STORY = {"@type": "Article", "headline": "Declared", "articleBody": "From JSON-LD &amp; more"}
PAGE = f"""<script type=application/ld+json>{json.dumps(STORY)}</script><meta name=when content=2025-01-15>
<h2>Picked</h2><div class=text><p>One<p>Two</div><!-- start -->By <b>regex</b><!-- end -->"""
SCHEMA = {"schema_rules": {"title_xpath": "string(.//h2)", "content_xpath": ["//nope", "//div/p"]}}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (
            {"strategy_order": ["jsonld", "schema"]} | SCHEMA,
            ("Declared", "From JSON-LD & more", None),
        ),
        ({"strategy_order": ["regex", "schema"]} | SCHEMA, ("Picked", "One\nTwo", None)),
        ({"regex_settings": {"content": "start -->(.*?)<!--"}}, ("Declared", "By regex", None)),
        (
            {
                "extract": {
                    "article": {"body": ".text", "title": "h2", "published_meta": ["a:b", "when"]}
                }
            },
            ("Picked", "One\nTwo", "2025-01-15T00:00:00Z"),
        ),
    ],
)
async def test_strategy_order(scraper, site, rule, expected):
    site["/"] = PAGE
    article = (await (await scraper({site.host: rule})).scrape(site(), mode="article")).article
    assert (article.title, article.text, article.published) == expected


async def test_a_rules_strategy_comes_first(scraper, site):
    site["/rss"], site["/"] = feed("a"), Reply(status=404)
    service = await scraper({site.host: {"strategy": "rss", "rss_url": site("/rss")}})
    assert (await service.scrape(site())).strategy_used == "rss"
    assert [hit.path for hit in site.hits] == ["/rss"]


async def test_a_full_jar_drops_its_oldest_cookies(rules, site):
    rules({site.host: {}})
    site["*"] = lambda hit: Reply("a", headers={"Set-Cookie": f"c{len(site.hits)}=1"})
    async with make_engine() as engine:
        for number in range(183):  # one at a time, so that it is known which is the oldest
            await engine.poll_once(engine.add(HttpPollable(site(f"/{number}"))))
    sent = site.hits[-1].headers["Cookie"].split("; ")
    assert (len(sent), "c1=1" in sent, "c182=1" in sent) == (180, False, True)


async def test_a_rules_cookie_header_is_sent_after_a_redirect_too(rules, site, other, loopback):
    rules({other.host: {"extra_headers": {"cookie": "id=1"}}})
    site["/"], other["/"] = redirect(other()), "a"
    await poll(site())
    assert [hit.headers["Cookie"] for hit in site.hits + other.hits] == [None, "id=1"]


async def test_a_rules_feed_is_not_a_callers_to_ask_for(scraper, site):
    url = site("/rss").replace(site.host, "localhost")
    service = await scraper({"localhost": {"rss_url": url}})
    with pytest.raises(ScrapeError, match="loopback"):
        await ScrapeService(service._resources, operator=False).feed(url)
    assert site.hits == []
