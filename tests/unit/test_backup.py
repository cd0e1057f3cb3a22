"""`ujin backup`, and what a restored or moved copy does."""

import errno
import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.integration.test_history import cli
from tests.support import write
from ujin.errors import UjinError
from ujin.store import Database, Documents
from ujin.store.migrations import APPLICATION_ID, MIGRATIONS


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def store(path, text="tide"):
    database = Database(path)
    Documents(database).put({"url": "http://a.test/", "content": text}, [])
    database.close()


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
