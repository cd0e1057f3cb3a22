"""Deletes old and removed data, in short transactions so that a running ujin can go on."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ujin.store.database import Database
from ujin.store.outbox import remove
from ujin.store.owners import DEFINED_JOBS, JOBS, delete_row
from ujin.store.watchlists import UNUSED_RUN

_BATCH = 50
# The write lock is given up this often, for longer than SQLite's waiters sleep between tries.
_WORK_SECS, _REST_SECS = 0.5, 0.12
# A rebuild cannot be done in steps, and the other processes wait for the lock for only 30 s.
_REBUILD_SECS = 10.0
_INCREMENTAL = 2
# As in `documents`, a chunk's rowid is its document's id followed by this many position bits.
_CHUNK_BITS = 20


class Freed(NamedTuple):
    things: int = 0
    #: The size in bytes of what was deleted, not counting indexes.
    size: int = 0


class _Rule(NamedTuple):
    """How to find, measure and delete one kind of old data."""

    table: str
    #: Selects the rows to delete, given the time `:before`.
    where: str
    #: An SQL expression for the bytes that deleting one row frees.
    size: str
    #: Deletes one row by its rowid, where a plain DELETE is not enough.
    delete: Callable[[sqlite3.Connection, int], object] | None = None


def _total(size: str, table: str, where: str) -> str:
    return f"(SELECT total({size}) FROM {table} WHERE {where})"


def _delete_target(db: sqlite3.Connection, rowid: int) -> None:
    delete_row(db, db.execute("SELECT id FROM targets WHERE rowid = ?", [rowid]).fetchone()[0])


def _delete_document(db: sqlite3.Connection, document: int) -> None:
    db.execute("DELETE FROM documents WHERE id = ?", [document])
    chunks = document << _CHUNK_BITS, (document + 1) << _CHUNK_BITS
    db.execute("DELETE FROM chunks WHERE rowid >= ? AND rowid < ?", chunks)


_LIVE_ROW_OF_ITS_KEY = (
    "SELECT 1 FROM targets AS live"
    " WHERE live.key = targets.key AND live.owner = targets.owner AND live.removed_at IS NULL"
)
_REMOVED = " AND ".join(
    [
        "owner IS NOT NULL AND removed_at < :before",
        # Two files can share a row. If it was polled after its removal, the other file uses it.
        "(polled_at <= removed_at OR max(polled_at, next_due) < :before)",
        "NOT EXISTS (SELECT 1 FROM outbox WHERE target = targets.id AND NOT parked)",
        # A row that an edit has replaced is needed until its successor has had a good poll.
        f"NOT EXISTS ({_LIVE_ROW_OF_ITS_KEY} AND live.succeeded_at < targets.removed_at)",
        # A job that is defined but has no live row was added again and fails to load. Keep it.
        f"(owner != '{JOBS}' OR EXISTS ({_LIVE_ROW_OF_ITS_KEY}) OR key NOT IN ({DEFINED_JOBS}))",
    ]
)
_PAGES = "length(payload) + length(pages)"
_CHAINS = (
    "SELECT chain FROM baselines WHERE target = targets.id"
    " UNION SELECT chain FROM snapshots WHERE target = targets.id"
)
_RUN_BYTES, _NAME_BYTES = 120, 70
_TARGET_BYTES = " + ".join(
    [
        "length(traits) + length(pace) + 300",
        _total(f"{_PAGES} + length(memory)", "baselines", "target = targets.id"),
        _total(f"{_PAGES} + length(diff)", "snapshots", "target = targets.id"),
        _total("length(frame)", "keyframes", f"chain IN ({_CHAINS})"),
        _total("length(image)", "screenshots", "target = targets.id"),
        _total(str(_NAME_BYTES), "seen", "job = targets.id"),
        # A job's history is counted with the last of its rows.
        f"iif(owner = '{JOBS}' AND NOT EXISTS ({_LIVE_ROW_OF_ITS_KEY}) AND rowid ="
        " (SELECT max(rowid) FROM targets AS other WHERE other.key = targets.key), "
        + _total(str(_NAME_BYTES), "seen", "job = key"),
        _total(str(_RUN_BYTES), "runs", "job = key"),
        _total("length(body)", "results", "job = key"),
        _total("length(body)", "events", "job = key") + ", 0)",
    ]
)
_RULES = {
    "targets": _Rule("targets", _REMOVED, _TARGET_BYTES, _delete_target),
    "parked": _Rule(
        "outbox",
        "parked AND max(queued_at, tried_at) < :before",
        "(SELECT length(body) FROM outbox_events WHERE number = event)"
        " / (SELECT count(*) FROM outbox AS other WHERE other.event = outbox.event)",
        remove,
    ),
    "runs": _Rule(
        "watchlist_runs",
        f"coalesce(finished_at, started_at) < :before AND {UNUSED_RUN}",
        "length(stats) + length(errors) + 40",
    ),
    "documents": _Rule(
        "documents",
        "updated_at < :before AND id NOT IN (SELECT document FROM frontier WHERE document NOT NULL"
        " AND crawl IN (SELECT id FROM crawls WHERE terms NOT NULL))",
        "2 * length(CAST(content AS BLOB)) + length(url)",  # the search index has the text again
        _delete_document,
    ),
    "crawls": _Rule(
        "crawls",
        "terms IS NULL AND started_at < :before AND NOT EXISTS (SELECT 1 FROM frontier JOIN"
        " documents ON documents.id = document WHERE crawl = crawls.id AND updated_at >= :before)",
        _total("length(key) + length(url) + 40", "frontier", "crawl = crawls.id"),
    ),
}
# The items stay, so a spider that runs again downloads its pages but repeats nothing.
_IDLE_SPIDERS_RESPONSES = _Rule(
    "spider_responses",
    "(SELECT started_at FROM spider_pages JOIN spider_states ON spider_states.id = state"
    " WHERE spider_pages.id = page) < :before",
    "length(head) + length(body)",
)


class Pruner:
    """Deletes data older than the time `before` for `ujin prune`. A dry run only counts it."""

    def __init__(self, database: Database, before: float, *, dry_run: bool) -> None:
        self._db, self._before, self._dry_run = database, before, dry_run
        self._rested = time.monotonic()

    def prune(self, kind: str) -> Freed:
        freed = self._apply(_RULES[kind])
        if kind == "runs":
            runs = self._prune_job_runs()
            return Freed(freed.things + runs, freed.size + runs * _RUN_BYTES)
        if kind == "crawls":
            pages = self._apply(_IDLE_SPIDERS_RESPONSES)
            return Freed(freed.things + pages.things, freed.size + pages.size)
        if kind == "documents" and freed.things and not self._dry_run:
            self._merge_index()
        return freed

    def _apply(self, rule: _Rule) -> Freed:
        query = f"SELECT rowid, {rule.size} FROM {rule.table} WHERE {rule.where}"
        with self._db.reading() as db:
            sizes = dict(db.execute(query, {"before": self._before}))
        if self._dry_run:
            return Freed(len(sizes), int(sum(sizes.values())))
        # Each batch is selected again under the write lock, as a row may be back in use by then.
        among = "rowid IN (SELECT value FROM json_each(:rowids))"
        query = f"SELECT rowid FROM {rule.table} WHERE {among} AND {rule.where}"
        rowids, deleted = list(sizes), list[int]()
        for start in range(0, len(rowids), _BATCH):
            values = {"before": self._before, "rowids": json.dumps(rowids[start : start + _BATCH])}
            with self._step() as db:
                for (rowid,) in db.execute(query, values).fetchall():
                    if rule.delete:
                        rule.delete(db, rowid)
                    else:
                        db.execute(f"DELETE FROM {rule.table} WHERE rowid = ?", [rowid])
                    deleted.append(rowid)
        return Freed(len(deleted), int(sum(sizes[rowid] for rowid in deleted)))

    def _prune_job_runs(self) -> int:
        with self._db.reading() as db:
            query = "SELECT job, count(*) FROM runs WHERE finished_at < ? GROUP BY job"
            counts = dict(db.execute(query, [self._before]))
        for job in [] if self._dry_run else counts:
            with self._step() as db:
                query = "DELETE FROM runs WHERE job = ? AND finished_at < ?"
                counts[job] = db.execute(query, (job, self._before)).rowcount
        return int(sum(counts.values()))

    def _merge_index(self) -> None:
        """Merge the search index's segments, since FTS5 frees deleted text only then."""
        pages = -500  # a negative count starts a full merge, and a positive one continues it
        while True:
            with self._step() as db:
                changes = db.total_changes
                db.execute("INSERT INTO chunks (chunks, rank) VALUES ('merge', ?)", [pages])
                if db.total_changes - changes < 2:
                    return
            pages = abs(pages)

    def shrink(self, *, is_in_use: bool) -> bool:
        """Return free pages to the disk. Return False if that must wait until ujin stops."""
        with self._db.reading() as db:
            if db.execute("PRAGMA auto_vacuum").fetchone()[0] == _INCREMENTAL:
                for _ in range(0, _free_pages(db), 1000):
                    self._rest()
                    db.executescript("PRAGMA incremental_vacuum(1000)")
            elif _free_pages(db) and not _rebuild(db, _REBUILD_SECS if is_in_use else None):
                return False
            # The checkpoint blocks writers while it waits for readers, and a backup reads slowly.
            db.execute("PRAGMA busy_timeout = 5000")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return True

    @contextmanager
    def _step(self) -> Iterator[sqlite3.Connection]:
        self._rest()
        with self._db.writing() as db:
            yield db

    def _rest(self) -> None:
        if time.monotonic() - self._rested > _WORK_SECS:
            time.sleep(_REST_SECS)
            self._rested = time.monotonic()


def _free_pages(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0])


def _rebuild(db: sqlite3.Connection, seconds: float | None) -> bool:
    """Rewrite the file with incremental vacuum on. Return False if that takes over `seconds`."""
    began = time.monotonic()
    db.set_progress_handler(
        lambda: seconds is not None and time.monotonic() - began >= seconds, 100
    )
    try:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    except sqlite3.OperationalError as error:
        if seconds is None or error.sqlite_errorname != "SQLITE_INTERRUPT":
            raise
        return False
    finally:
        db.set_progress_handler(None, 0)
    return True
