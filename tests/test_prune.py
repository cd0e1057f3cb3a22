"""`ujin prune`, and the marking of removed targets on which it relies."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import Reply, job, part, sweep, ujin, until, write, write_targets
from tests.test_history import cli
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.fleet.shard import Shard
from ujin.jobs.shards import share_of
from ujin.jobs.targets import load_targets
from ujin.scrape.screenshots import BucketOptions, Screenshots
from ujin.session.resources import Resources
from ujin.store import Database, Documents, History, Outbox, PendingEvents, Run, SinkRef, pruning
from ujin.store.crawls import CrawlStore, Frontier, FrontierLink
from ujin.store.documents import Owner
from ujin.store.items import Items
from ujin.store.watchlists import Watchlists

LONG_AGO = time.time() - 100 * 86400


def sql(query, *values, db="targets.db"):
    with closing(sqlite3.connect(db, 30)) as connection, connection:
        return [row[0] for row in connection.execute(query, values)]


def prune(*args):
    """The count of each kind of which any went. A dry run has to foretell them."""
    planned, done = (cli("prune", *args, *flag, "--json") for flag in (["--dry-run"], []))
    assert planned["pruned"] == done["pruned"]
    assert all(bool(one["count"]) == bool(one["bytes"]) for one in done["pruned"].values())
    return {kind: one["count"] for kind, one in done["pruned"].items() if one["count"]}


def prune_all():
    return prune("targets", "--older-than", 0)


def load(file="targets.yaml", shard=None):
    async def main():
        poller = Poller(Resources.learning("targets.db", Options()))
        plan = load_targets(Path(file), Options())
        if shard:
            plan = share_of(plan, shard, poller.resources.database, has_joined=False)
        await poller.load(plan)
        poller.resources.database.close()

    asyncio.run(main())


def targets(site, *keys, **more):
    return [{"api": {"url": site(f"/{key}"), "key": key} | more} for key in keys]


def test_only_a_target_that_its_own_file_dropped_long_ago_goes(site, other):
    site["*"], other["*"] = [{"id": 1}, {"id": 2}], Reply(status=503)
    dedupe = {"transforms": [{"dedupe": {"key": "id"}}]}
    waiting = targets(site, "waiting", sinks=[{"webhook": {"url": other()}}])
    write_targets(*targets(site, "live", "back"), *targets(site, "gone", **dedupe), *waiting)
    sweep(code=3)
    load(write("other.yaml", {"targets": targets(site, "theirs")}))
    for keys in (["live"], ["live", "back"]):
        load(write_targets(*targets(site, *keys)))
    assert prune() == {}
    assert prune_all() == {"targets": 1}
    assert sql("SELECT key FROM targets ORDER BY key") == ["back", "live", "theirs", "waiting"]
    left = [
        sql(f"SELECT count(*) FROM {t}")[0] for t in ("baselines", "snapshots", "seen", "outbox")
    ]
    assert left == [3, 3, 0, 1]
    assert {row["outcome"] for row in sweep(code=3).values()} == {"unchanged"}


def test_a_shard_removes_nothing_of_another():
    write_targets(*({"site": {"url": f"http://127.0.1.{n}/"}} for n in range(1, 9)))
    for shard in (None, Shard(1, 2), Shard(2, 2), Shard(1, 2)):
        load(shard=shard)
    assert sql("SELECT count(*) FROM targets WHERE removed_at IS NULL")[0] > 1
    assert prune_all() == {}


def test_a_running_service_goes_on_with_its_stored_and_filed_targets(site, serve, loopback):
    site["*"] = {"n": 1}
    service = serve("api", write_targets(*targets(site, "live", "gone")))
    service.post("/targets", {"kind": "api", "config": {"url": site("/own"), "key": "stored"}})
    service.post("/sweep")
    write_targets(*targets(site, "live"))
    until(lambda: sql("SELECT key FROM targets WHERE removed_at") == ["gone"])
    assert prune_all() == {"targets": 1}
    assert sql("SELECT key FROM targets ORDER BY key") == ["live", "stored"]
    site["*"] = {"n": 2}
    service.post("/sweep")
    assert sql("SELECT changes FROM targets") == [2, 2]
    service.stop()


def test_jobs_that_fail_to_load_or_are_another_files_stay(site, serve, loopback):
    def spec(name, path=""):
        return job(part("api", url=site(f"/{name}{path}")), id=name)

    def keys(table="targets", column="key"):
        return sorted(sql(f"SELECT {column} FROM {table}", db="ujin-jobs.db"))

    def restart():
        serve("jobs-serve", "mine.yaml").stop()

    site["*"] = {"n": 1}
    write("theirs.yaml", {"jobs": [spec("theirs"), spec("both")]})
    write("mine.yaml", {"jobs": [spec(name) for name in ("paused", "gone", "both", "edited")]})
    write("workflows/flow.yaml", spec("flow"))
    serve("jobs-serve", "theirs.yaml").stop()
    service = serve("jobs-serve", "mine.yaml")
    service.post("/jobs?id=stored", job(part("api", url=site())))
    for name in ("paused", "gone", "edited"):
        service.post(f"/jobs/{name}/run")
    service.stop()
    everything = keys()

    write("mine.yaml", "jobs: [")
    Path("workflows").rename("unmounted")
    restart()
    assert (prune_all(), keys()) == ({}, everything)

    write("mine.yaml", {"jobs": [spec("paused"), spec("edited", "/new")]})
    write("workflows/flow.yaml", {"source": {"kind": "no-such-plugin"}})
    service = serve("jobs-serve", "mine.yaml")
    assert prune_all() == {"targets": 1}
    service.post("/jobs/edited/run")
    assert prune_all() == {"targets": 1}
    assert keys() == [key for key in everything if key != "gone"]
    assert keys("runs", "job") == keys("results", "job") == ["edited", "edited", "paused"]
    service.stop()


def test_old_parked_events_runs_and_screenshots():
    database, sink = Database("targets.db"), SinkRef("s", "stdout", "{}")
    for name, parked in ("old", "refused"), ("pending", None), ("recent", "refused"):
        Outbox(database).post("target", PendingEvents([{"id": name}], [sink], parked))
    sql("UPDATE outbox SET queued_at = ? WHERE seq < 3", LONG_AGO)
    History(database).add_runs([("job", Run(*[time.time()] * 2, 1, 0, None, None, None))] * 2)
    sql("UPDATE runs SET finished_at = ? WHERE number = 1", LONG_AGO)
    lists, items = Watchlists(database), Items(database)
    items.add(None, {"name": {"title": "Tide"}})
    number = lists.numbers("news")["news"]
    for run in (lists.begin_run(number) for _ in range(4)):
        items.take(number, run, [items.get(1)] if run == 1 else [])
    lists.add_briefing(2, "Morning", "md", [], "Text", 100)
    sql("UPDATE watchlist_runs SET started_at = ?", LONG_AGO)
    shots = Screenshots(BucketOptions(), Path("ujin-data"))
    old, recent = (shots.path(shots.keep(b"image", "png", None).key) for _ in range(2))
    mine = write(old.with_name("mine.png"), "image")
    for path in (old, mine):
        os.utime(path, (LONG_AGO, LONG_AGO))

    assert prune("--older-than", "730d") == {}
    assert prune("parked") == {"parked": 1}
    assert prune() == {"runs": 2, "screenshots": 1}
    assert sql("SELECT id FROM outbox_events ORDER BY id") == ["pending", "recent"]
    assert (sql("SELECT number FROM runs"), [run["id"] for run in lists.runs(None)]) == (
        [2],
        [4, 2, 1],
    )
    assert set(old.parent.iterdir()) == {recent, mine}


def crawl(database, name, pages, *, is_finished):
    frontier = Frontier(database, CrawlStore(database).open(name, "{}", operator=True).id)
    for number in range(pages):
        url, words = f"http://{name}.test/{number}", os.urandom(8000).hex(" ", 4)
        frontier.claim(link := FrontierLink(url, url, 0, None, 0, 0))
        frontier.finish(
            [link], "stored", None, [], ({"url": url, "content": f"{name} {words}"}, [], Owner())
        )
    frontier.close("completed" if is_finished else "interrupted", resumable=not is_finished)


@pytest.mark.parametrize("is_from_before", [False, True])
def test_documents_go_with_their_index_and_the_file_shrinks(is_from_before, monkeypatch):
    database = Database("targets.db")  # it stays open, as that of a running ujin does
    crawl(database, "old", 120, is_finished=True)
    crawl(database, "unfinished", 1, is_finished=False)
    sql("UPDATE documents SET updated_at = ?", LONG_AGO)
    crawl(database, "recent", 1, is_finished=True)
    sql("UPDATE crawls SET started_at = ?", LONG_AGO)

    def size():
        return sum(path.stat().st_size for path in Path().glob("targets.db*"))

    assert sql("PRAGMA auto_vacuum") == [2]
    if is_from_before:
        with database.reading() as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
        monkeypatch.setattr(pruning, "_REBUILD_SECS", 0)
    assert size() > 6_000_000
    assert prune() == {"crawls": 1, "documents": 120}
    if is_from_before:
        assert size() > 6_000_000
        database.close()
        assert "MB smaller" in cli("prune")
    assert size() < 600_000
    found = [len(Documents(database).search(word)) for word in ("old", "unfinished", "recent")]
    assert (found, sql("PRAGMA auto_vacuum")) == ([0, 1, 1], [2])
    sql("INSERT INTO chunks (chunks) VALUES ('integrity-check')")


@pytest.mark.parametrize("args", [("--older-than", "30"), ("--older-than", "6m"), ("jobs",)])
def test_what_could_be_a_slip_is_refused(args):
    assert "Invalid value" in ujin("prune", *args, code=2).stderr
