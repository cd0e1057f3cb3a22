"""The outbox as an operator sees it: what is stuck, and ways to retry, drop or move it."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from ujin.store.addresses import SinkRef
from ujin.store.database import Database
from ujin.store.outbox import AT_ONCE, ROWS, describe_rows, redirect, remove, reorder
from ujin.store.snapshots import StoredTarget

# A pending row is failing if its sink has asked us to wait, or if the first row in the queue for
# the same target and sink has had a failed attempt.
_FAILING = """NOT parked AND (held_until > :now OR (
    SELECT attempts FROM outbox AS first
    WHERE first.target = outbox.target AND first.sink = outbox.sink AND first.parked = 0
    ORDER BY first.seq LIMIT 1
))"""
_WITH_SINKS = "outbox LEFT JOIN sinks ON sinks.id = sink"


class BacklogCounts(NamedTuple):
    pending: int
    #: How many of the pending deliveries are for a sink that failed when it was last tried.
    failing: int
    parked: int


class BacklogEntry(NamedTuple):
    seq: int
    #: None if the target is no longer stored.
    target: StoredTarget | None
    #: The row as `Outbox.listing` gives it.
    shown: dict[str, Any]


class Backlog:
    """Counts, lists and edits waiting deliveries for `ujin outbox` and the status reports."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def counts(self) -> BacklogCounts:
        with self._db.reading() as db:
            row = db.execute(
                f"SELECT total(NOT parked), total({_FAILING}), total(parked) FROM {_WITH_SINKS}",
                {"now": time.time()},
            ).fetchone()
        return BacklogCounts(*map(int, row))

    def undelivered(self, target: str) -> list[dict[str, Any]]:
        """Return the count, age and last error of a target's stuck events, for each sink."""
        stuck = []
        with self._db.reading() as db:
            for sink, failing, parked, since in db.execute(
                f"SELECT sink, total({_FAILING}), total(parked), min(queued_at) FROM {_WITH_SINKS}"
                f" WHERE target = :target AND (parked OR {_FAILING}) GROUP BY sink ORDER BY 4",
                {"now": time.time(), "target": target},
            ).fetchall():
                latest = "target = ? AND outbox.sink = ?"
                latest += " ORDER BY outbox.error IS NULL, tried_at DESC LIMIT 1"
                [row] = describe_rows(db, latest, target, sink).values()
                counts = {"failing": int(failing), "parked": int(parked), "since": since}
                error = row["error"] or "it has asked us to wait"
                stuck.append({"sink": row["sink"], "to": row["to"], **counts, "error": error})
        return stuck

    def entries(self) -> list[BacklogEntry]:
        """Return every waiting delivery, oldest first."""
        with self._db.reading() as db:
            columns = ", ".join(StoredTarget._fields)
            query = f"SELECT seq, {columns} FROM outbox JOIN targets ON id = target"
            targets = {row[0]: StoredTarget._make(row[1:]) for row in db.execute(query)}
            rows = describe_rows(db, "1 ORDER BY seq")
        return [BacklogEntry(seq, targets.get(seq), row) for seq, row in rows.items()]

    def retry(self, rows: Collection[int] | None = None) -> int:
        """Make these rows, or all rows, due at once, even against a sink's Retry-After.

        Return how many of them were parked.
        """
        wanted = None if rows is None else set(rows)
        with self._db.writing() as db:
            query = f"SELECT seq, target, sink, parked FROM {ROWS} WHERE kind IS NOT NULL"
            chosen = [row for row in db.execute(query) if wanted is None or row[0] in wanted]
            parked = [(time.time(), row[0]) for row in chosen if row[3]]
            db.executemany(
                "UPDATE outbox SET parked = 0, attempts = 0, queued_at = ?,"
                " reported_at = nullif(reported_at, 0) WHERE seq = ?",
                parked,
            )
            for target, sink in {row[1:3] for row in chosen}:
                reorder(db, target, sink)
                db.execute(
                    "UPDATE outbox SET due = ? WHERE target = ? AND sink = ? AND due IS NOT NULL",
                    (AT_ONCE, target, sink),
                )
                db.execute("UPDATE sinks SET held_until = 0 WHERE id = ?", (sink,))
        return len(parked)

    def drop(self, rows: Collection[int]) -> int:
        with self._db.writing() as db:
            return sum(remove(db, seq) is not None for seq in rows)

    def move(self, moves: dict[SinkRef, list[int]]) -> None:
        """Move each list of rows from its present sinks to the sink that is its key."""
        with self._db.writing() as db:
            for sink, rows in moves.items():
                redirect(db, rows, sink)
