"""The pacing and robots.txt middlewares, against real sites."""

import asyncio
import threading
import time

import pytest

from tests.support import Clock, Reply, make_engine, outcomes
from ujin import HttpPollable
from ujin.adapt import SiteStore, TokenBucket


def add_pages(engine, site, count):
    return [engine.add(HttpPollable(site(f"/{number}"))) for number in range(count)]


async def test_a_host_gets_two_requests_at_once(site):
    site["*"] = Reply("a", delay=0.1)
    engine = make_engine(adaptive=True)
    add_pages(engine, site, 6)
    await engine.sweep()
    assert site.most_active == 2


@pytest.mark.parametrize("adaptive", [True, False])
async def test_retry_after_holds_the_whole_host_across_a_restart(site, other, adaptive):
    site["/0"], site["/1"], other["*"] = Reply(status=429, headers={"Retry-After": 600}), "a", "a"
    first = make_engine(adaptive=adaptive, db="state.db")
    add_pages(first, site, 1)
    [refused] = await first.sweep()
    assert (refused.outcome, refused.retry_after) == ("blocked", 600)

    second = make_engine(adaptive=adaptive, db="state.db")
    held = add_pages(second, site, 2)[1]
    add_pages(second, other, 1)
    assert outcomes(await second.sweep()) == ["skipped", "skipped", "changed"]
    assert (len(site.hits), held.polls) == (1, 0)
    assert held.next_due == pytest.approx(refused.ts + 600, abs=5)


async def test_a_429_slows_the_host_also_after_a_restart(site):
    clock = Clock()
    options = {
        "adaptive": True,
        "site_store_path": "hosts.db",
        "clock": clock,
        "sleep": clock.sleep,
    }
    site["*"] = Reply(status=429)
    first = make_engine(**options)
    add_pages(first, site, 1)
    await first.sweep()
    assert SiteStore("hosts.db").get(site.host).interval == 0.5

    site["*"], began = "a", clock.now
    second = make_engine(**options)
    add_pages(second, site, 3)
    assert outcomes(await second.sweep()) == ["changed"] * 3
    assert clock.now - began > 1.3


async def test_a_stalled_host_delays_no_other(site, other):
    released = threading.Event()
    site["*"], other["*"] = lambda hit: released.wait(60) and "a", "b"
    # With these limits, the stalled host's 200 targets could take every slot and token.
    engine = make_engine(adaptive=True, max_concurrency=3, token_bucket=TokenBucket(1e-3, 12))
    add_pages(engine, site, 200)
    quick = add_pages(engine, other, 10)
    sweeping = asyncio.create_task(engine.sweep())
    async with asyncio.timeout(30):
        while not all(target.polls for target in quick):
            await asyncio.sleep(0.01)
    assert len(site.hits) <= 2
    sweeping.cancel()
    released.set()
    await asyncio.wait([sweeping])


async def test_a_host_with_a_long_gap_delays_no_other(site, other):
    site["*"], other["*"] = "a", "b"
    engine = make_engine(adaptive=True, max_concurrency=1)
    engine.site_store.put(engine.site_store.get(site.host)._replace(interval=100))
    add_pages(engine, site, 200)
    quick = add_pages(engine, other, 10)
    stop = asyncio.Event()
    quick[-1].on_change = lambda *_: stop.set()
    await engine.run(stop)
    assert (len(site.hits), len(other.hits)) == (1, 10)


async def test_robots_txt_is_obeyed_and_kept_across_a_restart(site):
    site["*"], site["/robots.txt"] = "a", "\ufeffUser-agent: ujin\r\nDisallow: /0\r\n"
    for expected in (["skipped", "changed"], ["skipped", "unchanged"]):
        engine = make_engine(respect_robots=True, db="state.db")
        denied, _ = add_pages(engine, site, 2)
        results = await engine.sweep()
        assert outcomes(results) == expected
        assert (results[0].ok, denied.polls) == (True, 0)
    assert (len(site.got("/robots.txt")), site.got("/0")) == (1, [])


async def test_robots_txt_is_ignored_unless_asked_for(site):
    site["*"], site["/robots.txt"] = "a", "User-agent: *\nDisallow: /"
    engine = make_engine(adaptive=True)
    add_pages(engine, site, 1)
    assert outcomes(await engine.sweep()) == ["changed"]


async def test_crawl_delay_is_a_floor(site):
    async def fetcher(url):
        assert url == site("/robots.txt")
        return "User-agent: *\nCrawl-delay: 0.3"

    site["*"] = "a"
    engine = make_engine(adaptive=True, respect_robots=True, robots_fetcher=fetcher)
    targets = add_pages(engine, site, 4)
    async with engine:
        began = time.time()
        await engine.sweep()
    assert all(target.polls for target in targets)
    assert all(hit.at >= began + 0.3 * number for number, hit in enumerate(site.hits))
    assert engine.site_store.get(site.host).crawl_delay == 0.3


async def test_a_crawl_delay_of_hours_does_not_hang_a_sweep(site):
    site["*"], site["/robots.txt"] = "a", "User-agent: *\nCrawl-delay: 7200"
    engine = make_engine(adaptive=True, respect_robots=True)
    add_pages(engine, site, 3)
    assert sorted(outcomes(await engine.sweep())) == ["changed", "skipped", "skipped"]


async def test_a_redirect_is_followed_under_a_crawl_delay_of_hours(site):
    site["/0"], site["/new"] = Reply(status=301, headers={"Location": "/new"}), "a"
    site["/robots.txt"] = "User-agent: *\nCrawl-delay: 1e12"
    engine = make_engine(adaptive=True, respect_robots=True)
    add_pages(engine, site, 1)
    assert outcomes(await engine.sweep()) == ["changed"]
    assert engine.site_store.get(site.host).crawl_delay == 86400


async def test_robots_txt_is_read_again_and_an_old_copy_stands_in(site):
    clock = Clock()
    engine = make_engine(respect_robots=True, robots_ttl=100, clock=clock, sleep=clock.sleep)
    [target] = add_pages(engine, site, 1)
    site["*"], results = "a", []
    for robots in (
        Reply(status=500),
        Reply(status=404),
        "User-agent: *\nDisallow: /",
        Reply(status=500),
    ):
        site["/robots.txt"] = robots
        results.append(await engine.poll_once(target))
        clock.now += 101
    assert outcomes(results) == ["error", "changed", "skipped", "skipped"]
    assert results[0].error == "robots.txt cannot be read: HTTP 500"


async def test_a_redirect_into_a_disallowed_path_fails_aloud(site):
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/0"] = Reply(status=302, headers={"Location": "/private"})
    engine = make_engine(respect_robots=True)
    add_pages(engine, site, 1)
    assert outcomes(await engine.sweep()) == ["error"]
    assert site.got("/private") == []
