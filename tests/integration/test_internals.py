"""Pins the private Scrapy APIs that ujin uses, so that an upgrade fails here first."""

import asyncio
import threading
from pathlib import Path

from scrapy import Request, signals

from tests.support import Reply, run, until
from ujin.config.environment import Options
from ujin.handlers.context import FETCH_CONTEXT
from ujin.runtime import internals
from ujin.session import embedded
from ujin.session.resources import Resources


async def test_an_item_in_flight_holds_the_closing_spider_open_but_not_for_ever():
    release, seen = asyncio.Event(), []

    async def hold(item):
        seen.append(item)
        await release.wait()

    async with embedded(Resources.learning(":memory:", Options.load())) as session:
        crawler = session.crawler
        crawler.signals.connect(hold, signals.item_scraped)
        assert not internals.is_closing(crawler)
        item = asyncio.create_task(internals.process_item(crawler, {"n": 1}))
        await asyncio.sleep(0.05)
        stopping = asyncio.create_task(crawler.stop_async())
        await asyncio.sleep(0.05)
        assert (seen, internals.is_closing(crawler), stopping.done()) == ([{"n": 1}], True, False)
        release.set()
        await asyncio.wait_for(asyncio.gather(item, stopping), 30)
    assert internals.is_closing(crawler)


async def test_a_guests_download_follows_redirects_and_holds_the_closing_spider_open(site):
    release = threading.Event()
    site["/"] = Reply(status=302, headers={"Location": "/late"})
    site["/late"] = lambda hit: release.wait(30) and "At last"
    async with embedded(Resources.learning(":memory:", Options.load())) as session:
        request = Request(site(), meta={FETCH_CONTEXT: session.new_context(site.host)})
        download = asyncio.create_task(internals.download(session.crawler, request))
        await asyncio.to_thread(until, lambda: len(site.hits) == 2)
        stopping = asyncio.create_task(session.crawler.stop_async())
        await asyncio.sleep(0.05)
        assert not stopping.done()
        release.set()
        response, _ = await asyncio.wait_for(asyncio.gather(download, stopping), 30)
    assert (response.text, response.request.url) == ("At last", site("/late"))


async def test_a_cancelled_download_gives_its_turn_back(site, monkeypatch):
    monkeypatch.setenv("PER_HOST_CONCURRENCY", "1")
    release = threading.Event()
    site["/late"], site["/"] = lambda hit: release.wait(30) and "Late", "Prompt"
    async with embedded(Resources.learning(":memory:", Options.load())) as session:
        late, prompt = (
            Request(site(path), meta={FETCH_CONTEXT: session.new_context(site.host)})
            for path in ("/late", "/")
        )
        download = asyncio.create_task(session.download(late))
        await asyncio.to_thread(until, lambda: site.hits)
        download.cancel()
        assert (await asyncio.wait_for(session.download(prompt), 15)).text == "Prompt"
        release.set()


def test_an_embedded_crawler_leaves_its_hosts_log_handler_alone_and_warns_of_nothing():
    Path("script.py").write_text("""
import asyncio
from scrapy.utils.log import configure_logging
from ujin import CommandPollable
configure_logging({"LOG_LEVEL": "WARNING"})
print(asyncio.run(CommandPollable(["true"]).poll(None)).outcome)
""")
    done = run("script")
    assert (done.stdout, done.stderr) == ("changed\n", "")
