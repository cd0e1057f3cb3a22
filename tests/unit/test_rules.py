"""The per-domain rules, proxies, and the curl_cffi handler."""

import pytest
from scrapy.http import Request, Response

from tests.support import (
    Clock,
    until,
    write,
)
from ujin.cache import Cooldowns
from ujin.config.environment import Options
from ujin.crawl.cookies import sent_to
from ujin.errors import ConfigError
from ujin.proxy import ProxyPool
from ujin.session.cookies import new_jar
from ujin.session.rules import Rules
from ujin.store import StoredCookie


def load(hosts):
    return Rules(Options.load({"PER_HOST_CONFIG_PATH": write("rules.yaml", {"domains": hosts})}))


def test_matching():
    names = [
        "a.test",
        "*.a.test",
        "X.a.test",
        "b.test",
        "b.test:8080",
        "*.deep.a.test",
        "bücher.test",
        "0.1",
    ]
    found = load({name: {"tier": name} for name in names} | {"c.test": {"url_patterns": "/news/"}})
    for url, tier in {
        "a.test": "a.test",
        "x.a.test": "X.a.test",
        "y.z.a.test": "*.a.test",
        "y.deep.a.test": "*.deep.a.test",
        "www.b.test.": "b.test",
        "b.test:8080": "b.test:8080",
        "xn--bcher-kva.test": "bücher.test",
        "c.test/news/1": "mainstream",
        "c.test/shop": None,
        "nota.test": None,
        "127.0.0.1": None,
    }.items():
        assert getattr(found.get(f"http://{url}"), "tier", None) == tier


def test_what_cannot_be_used_is_named_and_the_rest_applies(caplog):
    rule = {
        "tire": "wire",
        "ua_profile": "netscape",
        "handler": "os:system",
        "strategy_order": ["guess", "jsonld"],
        "extract": {
            "title_deny_patterns": ["(", "ok"],
            "link_selectors": "a[",
            "min_title_chars": 5,
        },
    }
    found = load({"a.test": rule, "b.test": {"url_patterns": ["*"], "cookies": {"a": "b"}}})
    kept = found.get("http://a.test/")
    assert (kept.strategy_order, kept.extract.title_deny_patterns) == (("jsonld",), ("ok",))
    assert (kept.extract.min_title_chars, found.get("http://b.test/")) == (5, None)
    for name in (
        "'tire'; did you mean 'tier'",
        "'ua_profile'",
        "'handler'",
        "'guess'",
        "'('",
        "'a['",
        "'*'",
    ):
        assert name in caplog.text


def test_the_file_is_reread_and_a_bad_edit_changes_nothing(caplog):
    found = load({"a.test": {"tier": "old"}})
    write("rules.yaml", "hosts: [")
    until(lambda: found.get("http://a.test/").tier == "old" and "invalid YAML" in caplog.text)
    write("rules.yaml", {"hosts": {"a.test": {"tier": "new"}}})
    until(lambda: found.get("http://a.test/").tier == "new")


def test_a_proxy_rests_after_three_doubtful_failures_and_then_returns():
    clock = Clock(0)
    pool = ProxyPool(["a", "b"], Cooldowns(60, 900, threshold=3, clock=clock))
    assert [pool.cooldowns.failed("a") for _ in range(3)] == [False, False, True]
    assert {pool.pick() for _ in range(3)} == {"b"}
    clock.now = 60
    assert {pool.pick() for _ in range(3)} == {"a", "b"}


def test_with_every_proxy_at_rest_the_first_to_wake_is_picked():
    pool = ProxyPool(["a", "b"])
    assert [pool.cooldowns.failed("b") for _ in range(3)] == [False, False, True]
    assert pool.cooldowns.failed("a", certain=True)
    assert (pool.available(), pool.pick()) == ([], "b")
    assert pool.cooldowns.remaining("a") == pytest.approx(60, abs=10)


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("http://a.test/", {"n": "root"}),
        ("http://u:p@A.test:81/shop/x?y", {"n": "shop"}),
        ("http://www.a.test/shopping", {"n": "root", "sub": "é 1"}),
        ("http://nota.test/", {}),
        ("http://localhost:81/", {"n": "local"}),
        ("http://app.localhost/", {"n": "local"}),
        ("http://localhost.local/", {}),
        ("http://127.0.0.1/", {"n": "v4"}),
        ("http://[fd00::a]:81/", {"n": "v6"}),
    ],
)
def test_a_stored_cookie_goes_to_its_domain_and_path_only(url, sent):
    cookies = [
        StoredCookie(domain, path, name, value, False, expires, False)
        for domain, path, name, value, expires in [
            (".a.test", "/shop", "n", "shop", None),
            (".a.test", "/", "n", "root", None),
            (".a.test", "/", "expired", "1", 1.0),
            (".www.a.test", "/", "sub", "é 1", None),
            (".localhost", "/", "n", "local", None),
            (".127.0.0.1", "/", "n", "v4", None),
            (".fd00::a", "/", "n", "v6", None),
        ]
    ]
    assert sent_to(url, cookies) == sent


def test_a_proxy_that_cannot_be_used_is_an_error_and_no_way_to_go_direct():
    with pytest.raises(ConfigError, match=r"a\.test: bad value for 'proxies"):
        load({"a.test": {"proxies": {"all": ["http://127.0.0.1:1", "socks5://127.0.0.1:2"]}}})


def test_a_hosts_own_cookie_is_not_for_its_subdomains():
    jar, request = new_jar(), Request("http://example.test/")
    headers = {"Set-Cookie": ["own=1", "shared=1; Domain=example.test"]}
    jar.extract_cookies(Response(request.url, headers=headers), request)
    jar.add_cookie_header(below := Request("http://user.example.test/"))
    assert below.headers["Cookie"] == b"shared=1"
