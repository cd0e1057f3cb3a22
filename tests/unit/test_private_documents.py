"""Which documents callers may read, and how much they may store."""

import sqlite3
from contextlib import closing

import pytest

from ujin.errors import NotFound
from ujin.store import Database, Documents, crawls
from ujin.store.crawls import CrawlStore, Frontier
from ujin.store.documents import Owner
from ujin.store.migrations import APPLICATION_ID, MIGRATIONS

CALLER, PUBLIC = Owner(operator=False, private=False), Owner(private=False)


def titles(database=None, text="", *, operator=False):
    found = Documents(database or Database("state.db"), operator=operator).search(text)
    return sorted(row["title"] for row in found)


def put(database, path, title, owner):
    document = {"url": f"http://a.test/{path}", "title": title, "content": f"{title} words"}
    Documents(database).put(document, [], owner)


def test_a_search_finds_one_copy_of_a_page():
    put(database := Database(), "a", "Ours", PUBLIC)
    put(database, "a", "Theirs", CALLER)
    put(database, "b", "Only theirs", CALLER)
    for text in ("", "words"):
        assert titles(database, text) == ["Only theirs", "Theirs"]
        assert titles(database, text, operator=True) == ["Only theirs", "Ours"]
    put(database, "a", "Newer", PUBLIC)
    assert titles(database) == ["Newer", "Only theirs"]


def test_the_operator_can_share_private_documents():
    for path in ("open/1", "open_2", "shut"):
        put(Database("state.db"), path, path, Owner())
    assert Documents(Database("state.db")).share("http://a.test/open_") == 1
    assert titles() == ["open_2"]


@pytest.mark.parametrize(("last_crawl", "readable"), [(2, ["theirs"]), (3, [])])
def test_an_upgrade_leaves_callers_only_what_is_surely_theirs(last_crawl, readable):
    """With a gap in the numbers of the crawls, a forgotten one may have written any document."""
    stored_by = {"theirs": [1], "both": [1, last_crawl], "ours": [last_crawl], "unknown": []}
    stored_by["followed"] = [1]
    with closing(sqlite3.connect("state.db")) as db, db:
        for step in MIGRATIONS[:3]:
            db.executescript(";".join(step))
        db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 3")
        db.execute("INSERT INTO items (name, created_at, url) VALUES ('', 0, 'followed')")
        for row in ((1, "caller", False), (last_crawl, "operator", True)):
            db.execute("INSERT INTO crawls VALUES (?, ?, NULL, ?, 'completed', 0, NULL)", row)
        for number, (name, numbers) in enumerate(stored_by.items(), 1):
            db.execute(
                "INSERT INTO documents (id, key, url, title, tags, updated_at, content)"
                " VALUES (?, ?, ?, ?, '[]', 0, 'words')",
                (number, name, name, name),
            )
            db.execute("INSERT INTO chunks (rowid, text) VALUES (?, 'words')", [number << 20])
            db.executemany(
                "INSERT INTO frontier (crawl, key, url, depth, score, rank, document)"
                " VALUES (?, ?, '', 0, 0, 0, ?)",
                [(crawl, name, number) for crawl in numbers],
            )
    assert titles() == titles(text="words") == readable
    assert titles(text="words", operator=True) == sorted(stored_by)


def test_callers_oldest_documents_make_room_and_the_operators_never_do():
    database, caller = Database(), CALLER._replace(most_of_callers=2)
    put(database, "public", "public", PUBLIC)
    put(database, "private", "private", Owner())
    for name in ("one", "two", "one", "three"):
        put(database, name, name, caller)
    assert titles(database, operator=True) == ["one", "private", "public", "three"]
    with pytest.raises(NotFound):
        Documents(database).get(4)
    with database.reading() as db:
        assert db.execute("SELECT count(*) FROM chunks").fetchone() == (4,)


def test_callers_crawls_push_out_only_each_other(monkeypatch):
    monkeypatch.setattr(crawls, "KEPT_CRAWLS", 3)
    monkeypatch.setattr(crawls, "KEPT_INTERRUPTED", 1)
    store = CrawlStore(database := Database())

    def begin(name, operator=False):
        return Frontier(database, store.open(name, "{}", operator=operator).id)

    begin("ours", True).close("completed")
    begin("paused", True).close("interrupted", resumable=True)
    slow = begin("slow")
    for name in "abcd":
        begin(name).close("completed")
    for name in "ef":
        begin(name).close("interrupted", resumable=True)
    slow.close("completed")
    kept = {
        name: one.status
        for name in ("ours", "paused", "slow", *"abcdef")
        if (one := store.get(name))
    }
    assert kept == dict.fromkeys(["ours", "slow", "d"], "completed") | {
        "paused": "interrupted",
        "e": "failed",
        "f": "interrupted",
    }
