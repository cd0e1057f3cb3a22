"""Pins what ujin/internals.py takes from Scrapy. `fail_command` and `call_back` are pinned by
the exit codes and the follow-up requests in test_spiders.py."""

import asyncio
from pathlib import Path

from scrapy import signals

from tests.support import run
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


def test_an_embedded_crawler_leaves_its_hosts_log_handler_alone():
    Path("script.py").write_text("""
import asyncio
from scrapy.utils.log import configure_logging
from ujin import CommandPollable
configure_logging({"LOG_LEVEL": "ERROR"})
print(asyncio.run(CommandPollable(["true"]).poll(None)).outcome)
""")
    done = run("script")
    assert (done.stdout, done.stderr) == ("changed\n", "")
