"""A job's history: its runs, its results, its stored events, and what `dedupe` has seen."""

import json
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ujin.errors import Damaged
from ujin.store.database import Database

KEPT_RUNS, KEPT_RUN_SECS, KEPT_RESULTS = 1000, 30 * 86400, 50
LISTING_BYTES = 64 * 1024 * 1024


class Run(NamedTuple):
    started_at: float
    finished_at: float
    ok: bool
    changed: bool
    fingerprint: str | None
    error: str | None
    strategy: str | None


class History:
    """Reads and writes the history of jobs. Every listing is newest first."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def runs(self, job: str, limit: int = 50) -> list[dict[str, Any]]:
        with self._db.reading() as db:
            rows = db.execute(
                f"SELECT {', '.join(Run._fields)} FROM runs WHERE job = ? AND started_at > ?"
                " ORDER BY number DESC LIMIT ?",
                (job, time.time() - KEPT_RUN_SECS, limit),
            )
            runs = map(Run._make, rows)
            return [r._replace(ok=bool(r.ok), changed=bool(r.changed))._asdict() for r in runs]

    def results(self, job: str, limit: int = 50) -> list[dict[str, Any]]:
        """Return the payload of each change, as it was before any transform."""
        return self._newest("results", job, limit)

    def events(self, job: str, limit: int = 50) -> list[dict[str, Any]]:
        """Return the events that the `sqlite` sink has stored."""
        return self._newest("events", job, limit)

    def _newest(self, table: str, job: str, limit: int) -> list[Any]:
        with self._db.reading() as db:
            query = f"SELECT body FROM {table} WHERE job = ? ORDER BY number DESC LIMIT ?"
            return [body for (body,) in unpack_listing(db.execute(query, (job, limit)))]

    def add_runs(self, runs: Sequence[tuple[str, Run]]) -> None:
        with self._db.writing() as db:
            db.executemany(
                "INSERT INTO runs SELECT ?, coalesce(max(number), 0) + 1, ?, ?, ?, ?, ?, ?, ?"
                " FROM runs WHERE job = ?",
                [(job, *run, job) for job, run in runs],
            )
            for job in {job for job, _ in runs}:
                _trim_runs(db, job)

    def add_event(self, event: dict[str, Any], max_events: int | None = None) -> None:
        """Store an event, unless it is there already.

        With `max_events`, the job keeps only that many, and no more bytes than `events` can list.
        """
        with self._db.writing() as db:
            db.execute(
                "INSERT OR IGNORE INTO events (job, id, body) VALUES (?, ?, ?)",
                (event["job_id"], event["id"], packed(event)),
            )
            if max_events:
                db.execute(
                    "DELETE FROM events WHERE job = ?1 AND number <= (SELECT max(number) FROM"
                    " (SELECT number, count(*) OVER newer AS place, sum(length(body)) OVER newer"
                    "  AS size FROM events WHERE job = ?1 WINDOW newer AS (ORDER BY number DESC))"
                    " WHERE place > ?2 OR place > 1 AND size > ?3)",
                    (event["job_id"], max_events, LISTING_BYTES),
                )

    def remembered(self, owner: str) -> dict[str, set[str]]:
        """Return the item hashes that a job's `dedupe` steps have seen, by memory name."""
        names = defaultdict(set)
        with self._db.reading() as db:
            for memory, name in db.execute("SELECT memory, name FROM seen WHERE job = ?", [owner]):
                names[memory].add(name)
        return names


def packed(value: Any) -> bytes:
    return zlib.compress(json.dumps(value).encode(), 4)


def unpacked(body: bytes) -> Any:
    return json.loads(_inflated(body))


def unpack_listing(rows: Iterable[Sequence[Any]], damaged: Any = None) -> Iterator[list[Any]]:
    """Yield rows with their last column unpacked, up to `LISTING_BYTES` but at least one row.

    A column that cannot be read gives the value `damaged`. With none, its row is left out.
    """
    size = 0
    for number, (*columns, body) in enumerate(rows):
        try:
            size += len(text := _inflated(body))
        except Damaged:
            yield from [[*columns, damaged]] if damaged else ()
            continue
        if number and size > LISTING_BYTES:
            return
        yield [*columns, json.loads(text)]


def _inflated(body: bytes) -> bytes:
    try:
        return zlib.decompress(body)
    except (zlib.error, TypeError) as error:
        raise Damaged(f"a stored value cannot be decompressed ({error})") from None


def add_result(db: sqlite3.Connection, job: str, event: dict[str, Any]) -> None:
    body = packed({name: event[name] for name in ("ts", "fingerprint", "payload")})
    db.execute("INSERT INTO results (job, body) VALUES (?, ?)", (job, body))
    db.execute(
        "DELETE FROM results WHERE number IN"
        " (SELECT number FROM results WHERE job = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
        (job, KEPT_RESULTS),
    )


def remember(db: sqlite3.Connection, owner: str, seen: Mapping[tuple[str, int], list[str]]) -> None:
    """Store the item hashes that `dedupe` steps have just seen, and forget the oldest.

    `seen` is keyed by each step's memory name and configured size. A memory grows to twice the
    longest list that it has seen. It then holds any two lists in a row, and a long list is still
    known after a period in which the source listed little or nothing.
    """
    for (memory, min_size), names in seen.items():
        longest = _longest_list(db, owner, memory, len(names))
        size = max(min_size, 2 * longest) if longest > 1 else min_size
        db.executemany(
            "REPLACE INTO seen (job, memory, name) VALUES (?, ?, ?)",
            [(owner, memory, name) for name in names],
        )
        db.execute(
            "DELETE FROM seen WHERE number IN (SELECT number FROM seen"
            " WHERE job = ? AND memory = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
            (owner, memory, size),
        )


def _longest_list(db: sqlite3.Connection, owner: str, memory: str, length: int) -> int:
    """Update and return the longest list's length, which is stored as a memory of its own."""
    where = owner, f"longest {memory}"
    row = db.execute("SELECT name FROM seen WHERE job = ? AND memory = ?", where).fetchone()
    if length <= (longest := int(row[0]) if row else 1):
        return longest
    db.execute("DELETE FROM seen WHERE job = ? AND memory = ?", where)
    db.execute("INSERT INTO seen (job, memory, name) VALUES (?, ?, ?)", (*where, length))
    return length


def forget(db: sqlite3.Connection, job: str) -> None:
    for table in ("runs", "results", "events", "seen"):
        db.execute(f"DELETE FROM {table} WHERE job = ?", (job,))


def _trim_runs(db: sqlite3.Connection, job: str) -> None:
    # Each subquery stops at its first row, so a job's thousand runs are never scanned.
    db.execute(
        "DELETE FROM runs WHERE job = :job AND number < max("
        " (SELECT max(number) FROM runs WHERE job = :job) - :kept + 1,"
        " (SELECT number FROM runs WHERE job = :job AND started_at > :since ORDER BY number))",
        {"job": job, "kept": KEPT_RUNS, "since": time.time() - KEPT_RUN_SECS},
    )
