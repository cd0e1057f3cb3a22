"""`ujin scrape-serve`, and what it withstands."""

import asyncio
import gzip
import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import Reply, feed, headlines, job, part, sitemap, until, write
from ujin.errors import Broken
from ujin.runtime.workers import CORES, Limits, Workers

FIELDS = """url final_url kind fingerprint fetched_at cached age_secs used_renderer strategy_used note
next_poll_hint_secs max_breaking_score links article structured tables images metadata feeds contacts
html markdown table_sets total next_cursor extracts batch"""


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def test_scrapes_batches_and_cursors(serve, site, loopback):
    site["/"], site["/down"], service = (
        headlines(*range(7)),
        Reply(status=500),
        serve("scrape-serve"),
    )

    def scrape(status=200, **body):
        return service.post("/scrape", {"url": site(), "unknown": 1} | body, status=status)

    first = scrape(page_size=5)
    last = scrape(page_size=5, cursor=first["next_cursor"])
    assert list(first) == FIELDS.split()
    assert [link["url"] for link in first["links"] + last["links"]] == [
        site(f"/story/{n}") for n in range(7)
    ]
    assert (last["total"], last["next_cursor"]) == (7, None)
    site["/"] = headlines(*range(8))
    scrape(409, page_size=5, cursor=first["next_cursor"])
    for status, body in [
        (400, {"cursor": "?"}),
        (400, {"url": ""}),
        (400, {"url": "file:///etc/passwd"}),
        (400, {"urls": [site()] * 65}),
        (422, {"modes": ["combined"]}),
        (422, {"page_size": 0}),
        (502, {"url": site("/gone")}),
    ]:
        scrape(status, **body)
    many = scrape(urls=[site(), site("/gone"), "nope"], mode="html", modes=["links"])
    assert [result["kind"] for result in (many, *many["batch"])] == [
        "html",
        "html",
        "error",
        "error",
    ]
    multi = scrape(modes=["metadata", "links"])
    assert (multi["kind"], len(multi["extracts"]["links"]["links"])) == ("metadata", 8)
    requests = [{"url": site("/gone"), "render": "http"}, {"url": site(), "page_size": 1}]
    failed, paged = service.post("/scrape:batch", {"requests": requests})["results"]
    assert (failed["fingerprint"], failed["strategy_used"], paged["total"]) == ("", "error", 8)
    service.post("/scrape:batch", {"requests": [{"urls": [site()] * 40}] * 2}, status=400)
    scrape(502, url=site("/down"))
    scrape(429, url=site("/new"))
    metrics, health = service.get("/metrics"), service.get("/health")
    counts = metrics["hosts"][site.host]
    assert (counts["failures"], counts["fetches"]) == (4, metrics["total_fetches"])
    assert 'ujin_scrape_failures_total{host="127.0.0.1"} 4' in service.get(
        "/metrics?format=prometheus"
    )
    assert (health["service"], health["cache"]) == (
        "ujin-scrape",
        {"entries": 4, "max": 2048, "ttl_secs": 120},
    )
    service.stop()


def test_feeds_and_sitemaps_also_on_the_jobs_service(serve, site, loopback):
    site["/rss"], site["/sitemap.xml"], site["/"] = feed("a"), sitemap("/a"), "<p>Home"
    service = serve("jobs-serve", BROWSER_POOL_MAX_SIZE="7")
    item = {"url": "https://example.com/a", "title": "a", "summary": "", "published": None}
    assert service.post("/feed", {"url": site("/rss")}) == {"items": [item]}
    entry = {"url": site("/a"), "lastmod": None, "title": None}
    assert service.post("/sitemap", {"url": site("/sitemap.xml")}) == {"entries": [entry]}
    found = {"homepage": site(), "rss": [site("/rss")], "sitemap": [site("/sitemap.xml")]}
    assert service.post("/discover", {"homepage": site()}) == found
    for route in ("/feed", "/sitemap"):
        assert "is not a" in service.post(route, {"url": site()}, status=502)["detail"]
        service.post(route, {"url": ""}, status=400)
    backends = service.get("/capabilities")["backends"]
    assert backends["selenium"]["max_concurrency"] == 7
    assert [name for name in backends if backends[name]["available"]] == [
        "http",
        "playwright",
    ]


PLUGIN = """
from ujin import PollResult, register
from ujin.scrape import NullScorer

@register.scorer("eager")
class Eager(NullScorer):
    def __init__(self, cfg): ...
    def poll_hint(self, links, **_): return 7

@register.source("hint")
class Hint:
    def __init__(self, cfg, ctx):
        self.url, self.service = cfg["url"], ctx.scrape_service
    async def poll(self, prev):
        return PollResult(changed=True, payload=(await self.service.scrape(self.url)).next_poll_hint_secs)
"""


def test_a_caller_gets_nothing_private_not_even_from_the_operators_cache(serve, site):
    site["*"] = Reply(headlines(*range(6)), headers={"ETag": "1"})
    local = site().replace(site.host, "localhost")
    write("plugins/mine.py", PLUGIN)
    write("workflows/own.yaml", job(part("hint", url=local)))
    service = serve("jobs-serve", UJIN_PLUGINS_DIR="plugins", UJIN_SCORER="eager")
    service.post("/jobs/own/run")
    assert service.get("/jobs/own/content")["payload"] == 7
    for url in (site(), local):
        for route in ("/scrape", "/feed", "/sitemap", "/discover"):
            refusal = service.post(route, {"url": url, "homepage": url}, status=400)
            assert "UJIN_ALLOW_LOOPBACK_TARGETS" in refusal["detail"]
    name = service.post("/jobs", job(part("hint", url=local)))["id"]
    assert "loopback" in service.post(f"/jobs/{name}/run")["error"]
    assert len(site.hits) == 1


def drip():
    for _ in range(600):
        time.sleep(0.1)
        yield b"<p>more"


@pytest.mark.slow
def test_hostile_pages_are_refused_and_the_service_lives_on(serve, make_site, loopback):
    bomb = gzip.compress(bytes(2**26 + 1))
    pages = {
        "UJIN_MAX_RESPONSE_BYTES": Reply(itertools.repeat(b"x" * 2**16, 2**14)),
        "33554432 bytes": Reply(bomb, headers={"Content-Encoding": "gzip"}),
        "UJIN_MAX_REDIRECTS": Reply(status=302, headers={"Location": "/"}),
        "timed out after 3 s": Reply(drip()),
        "UJIN_MAX_TABLE_CELLS": "<table><tr>"
        + "<td colspan=1000 rowspan=0>x" * 99
        + "<tr><td>y" * 9999,
        "UJIN_MAX_RESULT_BYTES": f"<table><tr><td colspan=1000>{'x' * 10**6}",
    }
    service, sites = serve("scrape-serve", HTTP_TIMEOUT_SECS="3"), []
    for reason, page in pages.items():
        sites.append(site := make_site())
        site["/"] = page
        assert (
            reason
            in service.post("/scrape", {"url": site(), "mode": "tables"}, status=502)["detail"]
        )
    site["/map"], site["/deep"] = (
        Reply(bomb, type="application/gzip"),
        "<div>" * 10_000 + "Deep down.",
    )
    assert (
        "UJIN_MAX_SITEMAP_BYTES"
        in service.post("/sitemap", {"url": site("/map")}, status=502)["detail"]
    )
    deep = service.post("/scrape", {"url": site("/deep"), "modes": ["article", "markdown"]})
    assert deep["article"]["text"] == deep["extracts"]["markdown"]["markdown"] == "Deep down."
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 400 * 1024
    service.stop()


def test_a_request_in_flight_at_the_stop_gets_a_503(serve, site, loopback):
    site["/"], service = Reply(delay=600), serve("scrape-serve", HTTP_TIMEOUT_SECS="600")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(service.post, "/scrape", {"url": site()}, status=503)
        until(lambda: site.hits)
        service.stop()
    assert reply.result() == {"detail": "the service is stopping"}


def test_extraction_takes_every_core_and_not_the_loop(serve, site, loopback):
    site["*"], service = "<p>Hello", serve("scrape-serve", UJIN_EXTRACT_TIMEOUT_SECS="600")

    def scrape(number):
        return service.post("/scrape", {"url": site(f"/{number}"), "mode": "html"})["html"]

    with ThreadPoolExecutor(CORES + 2) as pool:
        scrape(0)
        stopped, waiting = set(), []
        # Each worker is frozen in turn, so the service has to start the next, and to answer.
        for number in range(2 * CORES + 2):
            for pid in set(children(service.process)) - stopped:
                os.kill(pid, signal.SIGSTOP)
                stopped.add(pid)
            waiting.append(pool.submit(scrape, number))
            until(lambda: len(site.hits) > min(len(waiting), CORES + 1))
        until(lambda: len(children(service.process)) == CORES)
        assert service.get("/health")["ok"]
        assert not all(future.done() for future in waiting)
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)
        assert {future.result() for future in waiting} == {"<p>Hello"}
    service.process.kill()
    until(lambda: not any(is_running(pid) for pid in stopped))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("work", "args", "seconds", "message"),
    [
        (time.sleep, [600], 0.1, "UJIN_EXTRACT_TIMEOUT_SECS"),
        (bytearray, [2**30], 60, "UJIN_MAX_EXTRACT_MEMORY_BYTES"),
        (os._exit, [1], 60, "crashed"),
        (int, ["x"], 60, "ValueError"),
    ],
)
async def test_a_worker_that_fails_costs_only_its_own_page(work, args, seconds, message):
    workers = Workers(1)
    failure, after = await asyncio.gather(
        workers.run(Limits(seconds, 2**28), work, *args),
        workers.run(Limits(60, 2**28), len, "ab"),
        return_exceptions=True,
    )
    assert (type(failure), message in str(failure), after) == (Broken, True, 2)


async def test_tasks_in_a_row_share_one_warm_worker():
    workers, limits = Workers(2), Limits(60, 2**28)
    await asyncio.gather(*(workers.run(limits, time.sleep, 0.05) for _ in range(2)))
    assert len({await workers.run(limits, os.getpid) for _ in range(6)}) == 1
