"""Freshness hints and permanent redirects, from poll to poll and across restarts."""

import pytest

from tests.integration.test_asks import polling
from tests.integration.test_history import cli
from tests.support import Clock, Reply, feed, make_engine, outcomes
from ujin import HttpPollable


def moved(url, status=301, **headers):
    return Reply(status=status, headers={"Location": url} | headers)


async def poll(kind, **keys):
    """Poll a target in an engine of its own, and return it with the result."""
    async with polling({kind: {"key": "mine"} | keys}) as (poller, [target]):
        return target, await poller.poll(target)


async def test_a_ttl_outlives_a_304_and_a_restart_and_max_age_counts_too(site):
    page = feed("a")
    page.body, page.headers = page.body.replace("<item>", "<ttl>20</ttl><item>"), {"ETag": "1"}
    long = {"Cache-Control": "max-age=2100", "Age": "100"}
    waits = []
    for reply in (page, Reply(status=304), Reply(status=304, headers=long)):
        site["/"] = reply
        target, _ = await poll("rss", url=site())
        waits.append(round(target.next_due - target.polled_at))
    assert waits == [1200, 1200, 2000]
    assert "stays fresh" in cli("why", "mine", "--db", "targets.db", "--json")["reason"]
    site["/"] = feed("a")
    target, _ = await poll("rss", url=site())
    assert target.next_due - target.polled_at < 200


async def test_a_move_is_remembered_and_gets_what_a_redirect_would(site, other):
    site["/old"], site["/mid"], other["/new"] = moved("/mid"), moved(other("/new"), 308), "a"
    keys = {"url": site("/old"), "headers": {"X-Key": "k"}, "cookies": {"c": "1"}}
    keys |= {"url": keys["url"].replace("//", "//user:word@")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UJIN_TRUSTED_HOSTS", "127.0.0.2")
        results = [(await poll("http", **keys))[1] for _ in range(2)]
    assert (outcomes(results), len(site.hits), len(other.hits)) == (["changed", "unchanged"], 2, 2)
    assert not {"X-Key", "Cookie", "Authorization"} & {n for hit in other.hits for n in hit.headers}
    assert other("/new") in cli("why", "mine", "--db", "targets.db", "--json")["reason"]
    # The new address has gained no trust by being remembered.
    assert ((await poll("http", **keys))[1].ok, len(other.hits)) == (False, 2)


async def test_a_move_within_a_site_keeps_the_login(site):
    site["/old"], site["/new"] = moved("/new"), "a"
    for _ in range(2):
        await poll("http", url=site("/old"), headers={"X-Key": "k", "Cookie": "c=1"})
    assert [(hit.path, hit.headers["X-Key"], hit.headers["Cookie"]) for hit in site.hits] == [
        (path, "k", "c=1") for path in ("/old", "/new", "/new")
    ]


@pytest.mark.parametrize(
    ("later", "secs", "asked"),
    [
        ({"/old": "a", "/new": Reply(status=404)}, 0, ["/new", "/old", "/old"]),
        ({"/old": "a", "/new": moved("/old")}, 0, ["/new", "/old", "/old"]),
        ({"/old": "a"}, 3600, ["/old", "/old"]),
        ({"/old": moved("/third"), "/third": "a"}, 3600, ["/old", "/third", "/third"]),
        ({"/old": Reply(status=410)}, 3600, ["/old", "/new", "/new"]),
    ],
)
async def test_the_end_of_a_move_is_no_change_and_no_failure(site, later, secs, asked):
    site["/old"], site["/new"], clock = moved("/new"), "a", Clock()
    async with make_engine(clock=clock, sleep=clock.sleep) as engine:
        await engine.poll_once(target := engine.add(HttpPollable(site("/old"))))
        site.pages |= later
        clock.now += secs
        results = [await engine.poll_once(target) for _ in range(2)]
    assert (outcomes(results), [hit.path for hit in site.hits[2:]]) == (["unchanged"] * 2, asked)


@pytest.mark.parametrize(
    "redirect",
    [
        moved("/new", 302),
        moved("/new?sid=1"),
        moved("/new", **{"Set-Cookie": "a=1"}),
        moved("/new", **{"Cache-Control": "no-store"}),
        moved("/login"),
    ],
)
async def test_a_redirect_that_may_not_last_is_not_remembered(site, redirect):
    site["/old"], site["*"], site["/login"] = redirect, "a", "<h1>Sign in</h1><input type=password>"
    for _ in range(2):
        target, _ = await poll("http", url=site("/old"))
    assert (len(site.got("/old")), target.moves) == (2, None)


async def test_no_secret_of_a_url_is_stored_with_a_move(site, monkeypatch):
    monkeypatch.setenv("FEED_TOKEN", token := "b7c1d9e2f3a4b5c6d7e8")
    site[f"/old/{token}"], site["*"] = moved(f"/new/{token}"), "a"
    target, result = await poll("http", url=site("/old/${FEED_TOKEN}"))
    assert (result.ok, target.moves, len(site.hits)) == (True, None, 2)
