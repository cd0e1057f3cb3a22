"""Followed sources are polled by the engine, however a watchlist or the reader is run."""

import gzip
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests import formats
from tests.support import (
    DATA,
    ROOT,
    Reply,
    feed,
    job,
    part,
    read_lines,
    run,
    sweep,
    ujin,
    until,
    write_targets,
)
from ujin.store import Database
from ujin.store.sources import FollowedSource, Sources
from ujin.utils.values import short_hash

JOBS_DB = "ujin-jobs.db"


def follow(*urls, db=JOBS_DB):
    with closing(Database(db)) as database:
        Sources(database).put(*(FollowedSource("News", url) for url in urls))


def sql(query, *values):
    with closing(sqlite3.connect(JOBS_DB)) as db, db:
        return db.execute(query, values).fetchall()


def titles(items):
    return sorted(item["title"] for item in items)


@pytest.mark.parametrize(("count", "concurrency"), [(3, 8), (80, 1)])
def test_the_watchlists_of_a_sweep_share_one_fetch(site, count, concurrency):
    """Eighty are more than the engine has slots for, and each waits for the source's poll."""
    follow(site(), db="targets.db")
    keys = [f"list-{n}" for n in range(count)]
    write_targets(*({"watchlist": {"key": key}} for key in keys), concurrency=concurrency)
    for fetches, entries in enumerate((["a"], ["b", "a"]), 1):
        site["/"] = feed(*entries)
        got = {key: titles(row["payload"]) for key, row in sweep().items()}
        assert (got, len(site.hits)) == (dict.fromkeys(keys, entries[:1]), fetches)


def test_runs_that_overlap_share_a_fetch_and_a_later_run_fetches_again(site, serve):
    released = threading.Event()
    site["/"] = lambda hit: (released.wait(50), feed("a"))[1]
    follow(site())
    service = serve("jobs-serve")
    paths = [f"/watchlists/jobs/{n}/run" for n in (1, 2, 3)]
    for path in paths:
        service.post("/watchlists/jobs", {"name": path})
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(service.post, paths)
        until(lambda: len(service.get("/watchlists/runs")) == 3)
        released.set()
        assert [one["stats"]["items_ingested"] for one in runs] == [1, 1, 1]
    assert len(site.hits) == 1
    site["/"] = feed("b", "a")
    assert service.post(paths[0])["stats"]["items_ingested"] == 1


def test_an_open_circuit_is_the_sources_error_in_every_process(site, other, serve):
    site["/"], other["/"] = Reply(status=404), feed("a")
    follow(site(), other())
    service = serve("jobs-serve")
    service.post("/watchlists/jobs", {"name": "All"})
    for _ in range(4):
        service.post("/watchlists/jobs/1/run")
    assert "HTTP 404" in ujin("feeds", "refresh", "--force", "--timeout", 7, code=3).stdout
    [error] = service.post("/watchlists/jobs/1/run")["errors"]
    assert (error["source_id"], "circuit is open" in error["error"]) == (1, True)
    assert service.get("/watchlists/sources/1")["error"] == error["error"]
    assert "circuit is open" in ujin("feeds", "refresh", "--force", code=3).stdout
    assert (len(site.hits), len(other.hits)) == (5, 7)


def test_a_held_host_is_left_alone(site):
    site["/"] = Reply(status=429, headers={"Retry-After": "3600"})
    follow(site())
    ujin("feeds", "refresh", code=3)
    assert "is held" in ujin("feeds", "refresh", "--force", code=3).stdout
    assert len(site.hits) == 1


def test_a_source_is_no_job_even_if_a_job_has_its_key(site, serve):
    site["/"] = feed("a")
    follow(site("/"), site("/gone"))
    service = serve("jobs-serve")
    service.post("/jobs?id=source-1", job(part("watchlist")))
    service.post("/jobs/source-1/run")
    assert [one["id"] for one in service.get("/jobs")] == ["source-1"]
    assert len(service.get("/jobs/source-1/runs")) == 1
    assert titles(service.get("/watchlists/items")) == ["a"]
    assert "source-2" not in service.process.output


def test_an_edit_of_top_n_applies_to_a_source_that_is_loaded(site, serve, loopback):
    story = "<h2><a href='/story/{0}'>Harbour bridge number {0} reopens after repairs</a></h2>"
    service = serve("jobs-serve")
    source = {"name": "Top", "url": site(), "source_type": "site"}
    service.post("/watchlists/sources", source)
    service.post("/watchlists/jobs", {"name": "All"})
    for top_n, stories in (1, "123"), (2, "456"):
        site["/"] = "".join(map(story.format, stories))
        service("PATCH", "/watchlists/sources/1", {"settings": {"top_n": top_n}})
        assert service.post("/watchlists/jobs/1/run")["stats"]["items_ingested"] == top_n


def test_scrapy_exports_the_watchlists_event_and_counts_its_sources_poll(site):
    site["/"] = feed("a")
    follow(site())
    output, db = Path("out.jsonl").resolve(), Path(JOBS_DB).resolve()
    done = run("scrapy", "crawl", "ujin.watchlist", "-a", f"db={db}", "-O", output, cwd=ROOT)
    assert [titles(event["payload"]) for event in read_lines(output)] == [["a"]]
    assert "'ujin/outcome/changed': 2" in done.stderr


@pytest.mark.parametrize("table", ["items", "baselines"])
def test_items_and_the_baseline_are_stored_together_or_not_at_all(site, table):
    site["/"] = feed("a")
    follow(site())
    ujin("feeds", "refresh")
    site["/"] = feed("b", "a")
    sql(f"CREATE TRIGGER fails BEFORE INSERT ON {table} BEGIN SELECT raise(ABORT, 'full'); END")
    ujin("feeds", "refresh", "--force", code=3)
    assert (sql("SELECT title FROM items"), sql("SELECT version FROM targets")) == (
        [("a",)],
        [(1,)],
    )
    sql("DROP TRIGGER fails")
    assert "1 new from" in ujin("feeds", "refresh", "--force").stdout


def test_the_baseline_of_format_3_is_taken_over(site, loopback):
    def origin(url):
        return short_hash(short_hash("rss", url), 1, False)

    Path(JOBS_DB).write_bytes(gzip.decompress((DATA / "formats" / "3.db.gz").read_bytes()))
    old = f"http://{formats.HOST}:{formats.PORT}"
    [(row,)] = sql("SELECT id FROM targets WHERE origin = ?", origin(f"{old}/news"))
    # The source moves to this test's port, and only its baseline knows the old entries.
    sql("UPDATE targets SET origin = ? WHERE id = ?", origin(site()), row)
    sql("UPDATE sources SET url = ?", site())
    sql("DELETE FROM items")
    stories = "three", "one", "two"
    site["/"] = feed(*(f"<title>{s}</title><link>{old}/{s}</link>" for s in stories))
    ujin("feeds", "refresh", "--force")
    assert sql("SELECT title FROM items") == [("three",)]
    assert sql("SELECT id FROM targets WHERE key = 'source-1'") == [(row,)]
