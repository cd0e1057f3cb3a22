"""`ujin prune`, and the marking of removed targets on which it relies."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.integration.test_history import cli
from tests.support import write, write_targets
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


def test_a_shard_removes_nothing_of_another():
    write_targets(*({"site": {"url": f"http://127.0.1.{n}/"}} for n in range(1, 9)))
    for shard in (None, Shard(1, 2), Shard(2, 2), Shard(1, 2)):
        load(shard=shard)
    assert sql("SELECT count(*) FROM targets WHERE removed_at IS NULL")[0] > 1
    assert prune_all() == {}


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
    assert size() < 800_000
    found = [len(Documents(database).search(word)) for word in ("old", "unfinished", "recent")]
    assert (found, sql("PRAGMA auto_vacuum")) == ([0, 1, 1], [2])
    sql("INSERT INTO chunks (chunks) VALUES ('integrity-check')")
