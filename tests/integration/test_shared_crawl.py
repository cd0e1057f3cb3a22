"""Crawls that several processes share through a real Redis."""

import asyncio
import socket
import sqlite3
import subprocess
from collections import Counter
from contextlib import aclosing, closing, suppress

import pytest
from scrapy_redis import get_redis

from tests.integration.test_crawl import page
from tests.maze import maze
from tests.support import Reply, free_port, read_lines, until
from ujin.config.environment import Options
from ujin.crawl import shared
from ujin.crawl.opening import opened
from ujin.crawl.run import CrawlInterrupted
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.session import embedded
from ujin.session.resources import Resources


@pytest.fixture
def redis():
    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    port = free_port()
    flags = f"--bind 127.0.0.1 --port {port} --requirepass hunter22 --appendonly no"
    with subprocess.Popen(["redis-server", *flags.split()], stdout=subprocess.DEVNULL) as server:
        try:
            until(is_up)
            yield f"redis://:hunter22@127.0.0.1:{port}/0"
        finally:
            server.kill()


async def node(name, url, redis, **keys):
    """The URLs of the pages that it has had."""
    spec = CrawlSpec.parse({"urls": [url], "redis_url": redis, "render": "http"} | keys)
    async with (
        embedded(Resources.learning(f"{name}.db", Options.load())) as session,
        opened(session, spec, "test", ()) as crawl,
        aclosing(run_crawl(crawl)) as outcomes,
    ):
        return [crawled.result["url"] async for crawled in outcomes if crawled.result]


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_two_nodes_crawl_2000_pages_and_none_twice(site, redis, spawn):
    site["*"] = maze(2000)
    command = "ujin", "crawl", site("/p/0"), "--redis-url", redis, "--include", "/p/|/old/"
    command += "--max-pages", 9999, "--max-depth", 99, "--mode", "ephemeral"
    nodes = [spawn(*command, "-o", f"{name}.jsonl") for name in "ab"]
    assert [one.wait() for one in nodes] == [0, 0], nodes[0].output
    a, b = ([row["url"] for row in read_lines(f"{name}.jsonl")] for name in "ab")
    assert sorted(a + b) == sorted(site(f"/p/{n}") for n in range(2000))
    assert min(len(a), len(b)) > 400
    assert max(Counter(hit.path for hit in site.hits if "robots" not in hit.path).values()) == 1


async def test_the_bounds_hold_over_all_the_nodes_and_a_late_one_fetches_nothing(
    site, other, redis
):
    site["*"] = maze(500)
    keys = {"max_pages": 40, "max_depth": 99}
    a, b = await asyncio.gather(*(node(name, site("/p/0"), redis, **keys) for name in "ab"))
    assert (len({*a, *b}), len(a + b)) == (40, 40)
    assert await node("late", site("/p/0"), redis, **keys) == []
    assert len(await node("a", site("/p/0"), redis, **keys, crawl_id="again")) == 40

    other["/"], other["*"] = (
        page("Home", *(f"/{n}" for n in range(300))),
        Reply(status=302, headers={"Location": "/"}),
    )
    await asyncio.gather(*(node(name, other(), redis, max_pages=4) for name in "ab"))
    assert 40 < len(other.hits) < 50


@pytest.mark.parametrize("is_killed", [False, True])
async def test_what_a_node_had_in_hand_is_not_lost(site, redis, monkeypatch, is_killed):
    monkeypatch.setattr(shared, "_SILENCE_SECS", 1)
    if is_killed:
        monkeypatch.delattr(shared.SharedFrontier, "leave")
    site["/"], site["/held"] = page("Home", "/held"), Reply("", delay=1)
    site["/later"], site["/behind"] = page("Later"), page("Behind")
    first = asyncio.create_task(node("a", site(), redis, max_concurrent=1))
    await asyncio.to_thread(until, lambda: site.got("/held"))
    first.cancel()
    await asyncio.wait([first])
    site["/held"] = page("Held", "/behind", "/later")
    with closing(sqlite3.connect("a.db")) as stopped:
        stopped.execute("VACUUM INTO 'copy.db'")
    other, again = await node("b", site(), redis), await node("a", site(), redis)
    assert (sorted(other), again) == ([site("/behind"), site("/held"), site("/later")], [])
    get_redis(url=redis).flushall()
    with pytest.raises(CrawlInterrupted, match="forgotten"):
        await node("copy", site(), redis)


async def test_a_node_that_dies_as_it_takes_a_link_loses_none(site, redis, monkeypatch):
    monkeypatch.setattr(shared, "_SILENCE_SECS", 1)
    site["/"] = page("Home")
    with monkeypatch.context() as patch:
        patch.delattr(shared.SharedFrontier, "leave")
        patch.setattr(shared._Json, "loads", lambda entry: 1 / 0)  # Redis has just popped it
        with pytest.raises(ZeroDivisionError):
            await node("a", site(), redis)
    assert await node("b", site(), redis) == [site()]


async def test_a_crawl_that_got_nothing_can_be_tried_again_at_once(site, redis):
    assert await node("a", site(), redis) == []
    site["/"] = page("Home")
    assert await node("a", site(), redis) == [site()]


async def test_a_redis_that_refuses_halts_the_crawl(site, redis):
    for url, message in (
        (redis.replace("hunter22", "wrong"), "invalid username-password"),
        (f"redis://:hunter22@127.0.0.1:{free_port()}", "Connection refused"),
    ):
        with pytest.raises(CrawlInterrupted, match=f"^Redis: .*{message}"):
            await node("a", site(), url)
    assert site.hits == []
