"""A watchlist sends each item once, however its runs are cut short or its job is edited."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support import feed, job, part, read_lines, until
from ujin.store import Database
from ujin.store.items import Items
from ujin.store.sources import FollowedSource, Sources

SINK = part("jsonl", path="sent.jsonl")
FILTERS = {"filters": [{"type": "keyword", "action": "exclude", "value": "advert"}]}


def sent():
    events = read_lines("ujin-data/sent.jsonl")
    return sorted(item["title"] for event in events for item in event["payload"])


def run(service):
    service.post("/jobs/news/run")
    until(lambda: not service.get("/outbox"))


def put(service, **config):
    service.post("/jobs?id=news", job(part("watchlist", **config), SINK))


@pytest.fixture
def sources(site, other):
    site["/"], other["/"] = feed("a"), feed("x")
    Sources(Database("ujin-jobs.db")).put(
        FollowedSource("quick", site()), FollowedSource("slow", other())
    )


@pytest.fixture
def half_run(site, other):
    """Begin a run, and return once it has taken one source's items and waits for the other's."""
    released = threading.Event()

    def request(service):
        with suppress(Exception):  # the service may be stopped before it answers
            service.post("/jobs/news/run")

    def begin(service):
        site["/"] = feed("a", "b", "c")
        other["/"] = lambda hit: (released.wait(50), feed("x", "y", "z"))[1]
        pool.submit(request, service)
        items = Items(Database("ujin-jobs.db"))
        until(lambda: items.find({"title": "c", "job_id": 1}))
        return released.set

    with ThreadPoolExecutor(1) as pool:
        yield begin
        released.set()


@pytest.mark.parametrize(
    ("stop", "is_edited"), [(signal.SIGKILL, False), (signal.SIGKILL, True), (signal.SIGINT, False)]
)
def test_a_first_run_that_is_stopped(serve, sources, half_run, stop, is_edited):
    put(service := serve("jobs-serve"))
    if is_edited:
        run(service)
        put(service, job_filters=FILTERS)
    release = half_run(service)
    service.process.send_signal(stop)
    service.process.wait()
    release()
    run(service := serve("jobs-serve"))
    run(service)
    assert sent() == [*"abcxyz"]


def test_an_edit_during_a_run(serve, sources, half_run):
    put(service := serve("jobs-serve"))
    release = half_run(service)
    put(service, job_filters=FILTERS)
    release()
    until(lambda: service.get("/watchlists/runs/1")["status"] == "succeeded")
    run(service)
    assert sent() == [*"abcxyz"]


def test_an_undone_edit_or_a_job_made_again_repeats_nothing(site, serve, sources):
    service = serve("jobs-serve")
    for title, config in ("a", {}), ("b", {"job_filters": FILTERS}), ("c", {}):
        site["/"] = feed(title)
        put(service, **config)
        run(service)
    service("DELETE", "/jobs/news")
    site["/"] = feed("d")
    put(service)
    run(service)
    assert sent() == [*"abcdx"]
