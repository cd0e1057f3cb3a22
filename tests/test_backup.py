"""`ujin backup`, and what a restored or moved copy does."""

import errno
import os
import resource
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import read_lines, sweep, ujin, write, write_targets
from tests.test_history import cli
from ujin.errors import UjinError
from ujin.store import Database, Documents
from ujin.store.migrations import APPLICATION_ID, MIGRATIONS


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def store(path, text="tide"):
    database = Database(path)
    Documents(database).put({"url": "http://a.test/", "content": text}, [])
    database.close()


def test_a_backup_of_a_running_service_is_restored(site, serve):
    site["/"], sinks = "<p>One</p>", [{"jsonl": {"path": "sent.jsonl"}}]
    service = serve("api", write_targets({"site": {"url": site(), "key": "it"}}, sinks=sinks))
    service.post("/sweep")
    Path("backups").mkdir()
    for _ in range(2):
        cli("backup", "backups/copy.db")
    assert [(p.name, p.stat().st_mode & 0o777) for p in Path("backups").iterdir()] == [
        ("copy.db", 0o600)
    ]
    service.stop()
    shutil.copy("backups/copy.db", "moved.db")
    assert sweep("--db", "moved.db")["it"]["outcome"] == "unchanged"

    site["/"] = "<p>Two</p>"
    sweep()
    shutil.copy("backups/copy.db", "targets.db")
    sweep()
    first, change, repeat = (event["id"] for event in read_lines("sent.jsonl"))
    assert first != change == repeat


def test_a_moved_copy_knows_a_target_that_is_edited_too(site):
    site["/"] = "<p>One</p>"
    write_targets({"site": {"url": site(), "key": "it"}})
    sweep()
    Path("elsewhere").mkdir()
    cli("backup", "elsewhere/copy.db")
    sinks = [{"jsonl": {"path": "sent.jsonl"}}]
    write_targets({"site": {"url": site(), "key": "it"}}, sinks=sinks)
    assert sweep("--db", "elsewhere/copy.db")["it"]["outcome"] == "unchanged"


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("targets.db", "itself"),
        ("link.db", "itself"),
        ("targets.db-wal", "working files"),
        ("notes.txt", "not a backup"),
        ("other.db", "not a backup"),
        ("pipe", "not a backup"),
        ("stale.db", "would damage"),
        (".", "folder"),
        ("notes.txt/copy.db", "exists|Not a directory"),
    ],
)
def test_nothing_else_is_overwritten(file, reason):
    store("targets.db")
    store("other.db")
    Path("link.db").symlink_to("targets.db")
    os.mkfifo("pipe")
    write("notes.txt", "Mine")
    write("stale.db-wal", "Left over")
    before = files()
    with pytest.raises(UjinError, match=reason):
        cli("backup", file)
    assert files() == before


def test_a_file_system_that_cannot_sync_a_folder_takes_a_backup(monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    store("targets.db")
    monkeypatch.setattr(os, "fsync", fsync)
    cli("backup", "copy.db")
    assert b"tide" in Path("copy.db").read_bytes()


def test_a_failure_keeps_the_earlier_backup():
    store("targets.db")
    cli("backup", "copy.db")
    store("targets.db", os.urandom(400_000).hex())
    before = files()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    assert "may be full" in ujin("backup", "copy.db", code=1, preexec_fn=fill_the_disk).stderr
    assert files() == before
    for content in (before[Path("targets.db")][:100_000], b"", b"Some text" * 100):
        Path("targets.db").write_bytes(content)
        with pytest.raises(UjinError, match="cannot back up"):
            cli("backup", "copy.db")
        assert files() == before | {Path("targets.db"): content}


def test_an_old_database_is_neither_migrated_nor_changed():
    with closing(sqlite3.connect("old.db")) as db:
        marks = f"PRAGMA application_id = {APPLICATION_ID}", "PRAGMA user_version = 1"
        db.executescript(";".join(["PRAGMA journal_mode = WAL", *MIGRATIONS[0], *marks]))
        for ending in ("", "-wal"):  # as a kill would leave it
            shutil.copy(f"old.db{ending}", f"killed.db{ending}")
    for source in ("old.db", "killed.db"):
        before = files()
        cli("backup", f"copy-of-{source}", "--db", source)
        assert files().items() >= before.items()
        with closing(sqlite3.connect(f"copy-of-{source}")) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (1,)
