"""Deletes what is old or removed, in short transactions so that a running ujin can go on."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ujin.store.database import Database
from ujin.store.owners import DEFINED_JOBS, JOBS, delete_row
from ujin.store.watchlists import UNUSED_RUN

_BATCH = 50
# The write lock is given up this often, for longer than SQLite's waiters sleep between tries.
_WORK_SECS, _REST_SECS = 0.5, 0.12
# A rebuild cannot be done in steps, and the other processes wait for the lock for only 30 s.
_REBUILD_SECS = 10.0
_INCREMENTAL = 2
# As in `documents`, where a chunk's rowid is its document's id and then its position.
_CHUNK_BITS = 20


class Freed(NamedTuple):
    things: int = 0
    #: The bytes of their contents, without the indexes.
    size: int = 0


class _Rule(NamedTuple):
    table: str
    #: Selects the rows to delete, given the time `:before`.
    where: str
    #: The bytes that go with one row.
    size: str
    delete: Callable[[sqlite3.Connection, list[int]], None] | None = None


def _total(size: str, table: str, where: str) -> str:
    return f"(SELECT total({size}) FROM {table} WHERE {where})"


def _delete_targets(db: sqlite3.Connection, rowids: list[int]) -> None:
    for rowid in rowids:
        delete_row(db, db.execute("SELECT id FROM targets WHERE rowid = ?", [rowid]).fetchone()[0])


def _delete_deliveries(db: sqlite3.Connection, rowids: list[int]) -> None:
    for seq in rowids:
        event, sink = db.execute("SELECT event, sink FROM outbox WHERE seq = ?", [seq]).fetchone()
        db.execute("DELETE FROM outbox WHERE seq = ?", [seq])
        unused = "NOT EXISTS (SELECT 1 FROM outbox WHERE {} = ?1)".format
        db.execute(f"DELETE FROM outbox_events WHERE number = ?1 AND {unused('event')}", [event])
        db.execute(f"DELETE FROM sinks WHERE id = ?1 AND {unused('sink')}", [sink])


def _delete_documents(db: sqlite3.Connection, rowids: list[int]) -> None:
    for document in rowids:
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
        # Two files can share a row. One that has been polled since its removal is the other's.
        "(polled_at <= removed_at OR max(polled_at, next_due) < :before)",
        "NOT EXISTS (SELECT 1 FROM outbox WHERE target = targets.id AND NOT parked)",
        # A row that an edit has replaced is needed until its successor has had a good poll.
        f"NOT EXISTS ({_LIVE_ROW_OF_ITS_KEY} AND live.succeeded_at < targets.removed_at)",
        # A job that is defined and has no live row has come back, but does not load.
        f"(owner != '{JOBS}' OR EXISTS ({_LIVE_ROW_OF_ITS_KEY}) OR key NOT IN ({DEFINED_JOBS}))",
    ]
)
_PAGES = "length(payload) + length(pages)"
_RUN_BYTES, _NAME_BYTES = 120, 70
_TARGET_BYTES = " + ".join(
    [
        "length(traits) + length(pace) + 300",
        _total(f"{_PAGES} + length(memory)", "baselines", "target = targets.id"),
        _total(f"{_PAGES} + length(diff)", "snapshots", "target = targets.id"),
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
    "targets": _Rule("targets", _REMOVED, _TARGET_BYTES, _delete_targets),
    "parked": _Rule(
        "outbox",
        "parked AND max(queued_at, tried_at) < :before",
        "(SELECT length(body) FROM outbox_events WHERE number = event)"
        " / (SELECT count(*) FROM outbox AS other WHERE other.event = outbox.event)",
        _delete_deliveries,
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
        _delete_documents,
    ),
    "crawls": _Rule(
        "crawls",
        "terms IS NULL AND started_at < :before AND NOT EXISTS (SELECT 1 FROM frontier JOIN"
        " documents ON documents.id = document WHERE crawl = crawls.id AND updated_at >= :before)",
        _total("length(key) + length(url) + 40", "frontier", "crawl = crawls.id"),
    ),
}


class Pruner:
    """`before` is the time from which everything is kept."""

    def __init__(self, database: Database, before: float, *, dry_run: bool) -> None:
        self._db, self._before, self._dry_run = database, before, dry_run
        self._rested = time.monotonic()

    def prune(self, kind: str) -> Freed:
        freed = self._apply(_RULES[kind])
        if kind == "runs":
            runs = self._prune_job_runs()
            return Freed(freed.things + runs, freed.size + runs * _RUN_BYTES)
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
        found, deleted = list(sizes), list[int]()
        for start in range(0, len(found), _BATCH):
            values = {"before": self._before, "rowids": json.dumps(found[start : start + _BATCH])}
            with self._step() as db:
                rowids = [rowid for (rowid,) in db.execute(query, values)]
                if rule.delete:
                    rule.delete(db, rowids)
                else:
                    db.execute(
                        f"DELETE FROM {rule.table} WHERE {among}", {"rowids": json.dumps(rowids)}
                    )
            deleted += rowids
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
        """FTS5 only notes a deletion, and frees its space when the index's segments are merged."""
        pages = -500  # a negative count begins a merge of them all, and a positive one continues it
        while True:
            with self._step() as db:
                changes = db.total_changes
                db.execute("INSERT INTO chunks (chunks, rank) VALUES ('merge', ?)", [pages])
                if db.total_changes - changes < 2:
                    return
            pages = abs(pages)

    def shrink(self, *, is_in_use: bool) -> bool:
        """Give the free pages back to the disk. Returns False if that has to wait for a stop."""
        with self._db.reading() as db:
            if db.execute("PRAGMA auto_vacuum").fetchone()[0] == _INCREMENTAL:
                for _ in range(0, _free_pages(db), 1000):
                    self._rest()
                    db.executescript("PRAGMA incremental_vacuum(1000)")
            elif _free_pages(db) and not _rebuild(db, _REBUILD_SECS if is_in_use else None):
                return False
            # Writers wait while this waits for readers, of which a backup can be a slow one.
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
    """Rewrite a file that cannot shrink in steps as one that can. Give up after `seconds`."""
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
