"""Pins what ujin/internals.py takes from Scrapy. `fail_command` and `call_back` are pinned by
the exit codes and the follow-up requests in test_spiders.py."""

import asyncio

from scrapy import signals

from ujin import internals
from ujin.options import Options
from ujin.runtime import Resources, embedded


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
