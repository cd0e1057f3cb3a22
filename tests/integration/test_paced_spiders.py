"""An ordinary spider that only lists the pacing middleware, under the real `scrapy runspider`."""

import json
import re
import signal
import time

import pytest

from tests.support import Reply, read_lines, run, ujin, write
from ujin.adapt import HostRecord, SiteStore

SPIDER = """
import json
import scrapy

class Stock(scrapy.Spider):
    name = "stock"

    async def start(self):
        for request in json.loads(self.requests):
            yield scrapy.Request(**request)

    def parse(self, response):
        yield {"url": response.url, "slot": response.meta["download_slot"]}
        for link in response.css("a"):
            yield response.follow(link, priority=int(link.attrib.get("data-priority", 0)))
"""


def command(*requests, order=950, **settings):
    settings = {
        "DOWNLOADER_MIDDLEWARES": json.dumps({"ujin.middlewares.pacing.PacingMiddleware": order}),
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "LOG_LEVEL": "INFO",
        "UJIN_DB": "hosts.db",
    } | settings
    requests = json.dumps([{"url": r} if isinstance(r, str) else r for r in requests])
    flags = [f"-s{name}={value}" for name, value in settings.items()]
    spider = write("stock.py", SPIDER)
    return "scrapy", "runspider", spider, "-a", f"requests={requests}", "-o", "items.jsonl", *flags


def crawl(*requests, **settings):
    log = run(*command(*requests, **settings)).stderr
    assert not re.search("Traceback|DeprecationWarning", log), log
    return log


def hold(site, seconds):
    store = SiteStore("hosts.db")
    store.put(HostRecord(site.host, held_until=time.time() + seconds))
    store.close()


@pytest.mark.parametrize("reason", ["shutdown", "closespider_timeout"])
def test_a_stored_hold_is_logged_and_does_not_keep_the_spider_from_closing(site, spawn, reason):
    hold(site, 250)
    timeout = int(reason == "closespider_timeout")
    job = spawn(*command(site(), ROBOTSTXT_OBEY=True, CLOSESPIDER_TIMEOUT=timeout))
    job.wait_for(f"WARNING: {site.host} has asked us to wait, and is held for 4m")
    if reason == "shutdown":
        job.send_signal(signal.SIGTERM)
    assert (job.wait(30), site.hits) == (0, [])
    assert f"Spider closed ({reason})" in job.output
    assert "'ujin/pacing/holds': 1" in job.output
    assert not re.search("Traceback|ERROR", job.output), job.output


def test_a_long_hold_closes_the_spider_after_the_other_hosts_and_loses_no_request(site, other):
    hold(site, 3600)
    site["*"], other["/2"] = "a", "b"
    other["/"] = Reply("<a href=/2>on</a>", delay=0.7)
    log = crawl(site(), other(), ROBOTSTXT_OBEY=True, JOBDIR="job")
    assert "Spider closed (pacing_max_wait)" in log
    assert [item["url"] for item in read_lines("items.jsonl")] == [other(), other("/2")]
    ujin("learned", "hosts.db", "--forget", site.host)
    assert "Spider closed (finished)" in crawl(ROBOTSTXT_OBEY=True, JOBDIR="job")
    assert read_lines("items.jsonl")[2:] == [{"url": site(), "slot": site.host}]


def test_a_hold_can_be_lifted_while_the_spider_waits(site, spawn):
    hold(site, 3600)
    site["/"] = "a"
    job = spawn(*command(site(), UJIN_PACING_MAX_WAIT=0))
    job.wait_for("is held for")
    SiteStore("hosts.db").forget(site.host)
    assert (job.wait(30), len(site.hits)) == (0, 1)


def test_urls_that_always_fail_leave_no_gap(site):
    site["*"], site["/"] = "a", "".join(f"<a href=/{n}>on</a>" for n in range(20))
    site["/3"] = site["/4"] = site["/5"] = Reply(status=503)
    log = crawl(site())
    assert ("'ujin/pacing/refused': 9" in log, "ujin/pacing/slowdowns" in log) == (True, False)
    assert SiteStore("hosts.db").get(site.host).interval == 0


def test_a_refusal_is_obeyed_and_reported_in_any_order_of_middlewares(site):
    replies = ["a", Reply(status=429, headers={"Retry-After": 1})]
    site["/"] = lambda hit: replies.pop()
    log = crawl(site(), order=543)
    assert site.hits[1].at >= site.hits[0].at + 1
    assert f"{site.host} now gets a gap of 0.5 s between requests" in log
    for stat in ("holds': 1", "hold_seconds': 1", "slowdowns': 1", "max_gap': 0.5"):
        assert f"'ujin/pacing/{stat}" in log


def test_a_late_request_of_high_priority_overtakes_those_that_wait(site):
    site["*"], site["/0"] = "a", "<a href=/urgent data-priority=9>on</a>"
    requests = [{"url": site(f"/{n}"), "priority": n % 2 or 5 * (n == 0)} for n in range(9)]
    crawl(*requests, DOWNLOAD_DELAY=0.1, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    paths = [hit.path for hit in site.hits]
    assert paths.index("/urgent") <= 3
    assert sorted(paths[-4:]) == ["/2", "/4", "/6", "/8"]


def test_each_download_slot_keeps_its_name_and_its_settings(site, other):
    site["*"], other["*"] = "a", Reply("b", delay=0.5)
    own_slots = [{"url": site(f"/{n}"), "meta": {"download_slot": f"proxy{n}"}} for n in range(3)]
    slots = json.dumps({other.host: {"delay": 0, "concurrency": 3}})
    urls = [other(f"/{n}") for n in range(4)]
    crawl(*own_slots, *urls, DOWNLOAD_DELAY=600, DOWNLOAD_SLOTS=slots)
    used = sorted(item["slot"] for item in read_lines("items.jsonl"))
    assert (used, other.most_active) == ([other.host] * 4 + ["proxy0", "proxy1", "proxy2"], 3)


def test_two_jobs_share_a_hosts_delay(site, spawn):
    site["*"] = "a"
    hold(site, 250)  # so that they set off together
    urls = [site(f"/{n}") for n in range(5)]
    jobs = [spawn(*command(*urls, DOWNLOAD_DELAY=0.2)) for _ in range(2)]
    for job in jobs:
        job.wait_for("is held for")
    began = time.time()
    SiteStore("hosts.db").forget(site.host)
    assert [job.wait(60) for job in jobs] == [0, 0]
    assert len(site.hits) == 10
    assert all(hit.at >= began + 0.2 * number for number, hit in enumerate(site.hits))
