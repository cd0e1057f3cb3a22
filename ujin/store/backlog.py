"""The outbox as an operator sees it: what is stuck, and ways to retry, drop or move it."""

import sqlite3
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from ujin.store.addresses import SinkRef
from ujin.store.database import Database
from ujin.store.outbox import AT_ONCE, ROWS, describe_rows, read_entries, redirect, remove, reorder
from ujin.store.snapshots import StoredTarget

# A pending row is failing if its sink has asked us to wait, or if the first row in the queue for
# the same target and sink has had a failed attempt.
_FAILING = """NOT parked AND (held_until > :now OR (
    SELECT attempts FROM outbox AS first
    WHERE first.target = outbox.target AND first.sink = outbox.sink AND first.parked = 0
    ORDER BY first.seq LIMIT 1
))"""
_WITH_SINKS = "outbox LEFT JOIN sinks ON sinks.id = sink"
# A digest is queued under no target, and belongs to each whose traits have the start of its sink.
_IS_DIGEST_OF = "target = 'digest' AND instr({traits}, substr(sink, 1, 8))"
_OF_TARGET = "(target = :target OR {})".format(
    _IS_DIGEST_OF.format(traits="(SELECT traits FROM targets WHERE id = :target)")
)
_ASKED_TO_WAIT = "it has asked us to wait"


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
            for *lane, failing, parked, since in db.execute(
                f"SELECT target, sink, total({_FAILING}), total(parked), min(queued_at)"
                f" FROM {_WITH_SINKS} WHERE {_OF_TARGET} AND (parked OR {_FAILING})"
                " GROUP BY target, sink ORDER BY 5",
                {"now": time.time(), "target": target},
            ).fetchall():
                latest = "target = ? AND outbox.sink = ?"
                latest += " ORDER BY outbox.error IS NULL, tried_at DESC LIMIT 1"
                [row] = describe_rows(db, latest, *lane).values()
                counts = {"failing": int(failing), "parked": int(parked), "since": since}
                error = row["error"] or _ASKED_TO_WAIT
                stuck.append({"sink": row["sink"], "to": row["to"], **counts, "error": error})
        return stuck

    def stuck_targets(self) -> list[str]:
        """Return the row ids of the targets for which `undelivered` would list something."""
        with self._db.reading() as db:
            rows = db.execute(
                f"WITH lanes AS (SELECT DISTINCT target, sink FROM {_WITH_SINKS}"
                " WHERE parked OR due NOTNULL AND (attempts OR held_until > ?))"
                " SELECT target FROM lanes UNION SELECT id FROM lanes CROSS JOIN targets"
                f" WHERE {_IS_DIGEST_OF.format(traits='traits')}",
                [time.time()],
            )
            return [target for (target,) in rows]

    def page(self, offset: int, limit: int) -> list[dict[str, Any]]:
        """Return waiting deliveries, each with why it waits and when its queue is next tried.

        The first of each queue comes first, then the parked ones, and then those that wait their
        turn. So no long queue hides the trouble of another.
        """
        order = "1 ORDER BY due ISNULL, NOT parked, seq LIMIT ? OFFSET ?"
        with self._db.reading() as db:
            rows = describe_rows(db, order, limit, offset)
            return [{"seq": seq, **row, **_wait_of(db, seq)} for seq, row in rows.items()]

    def parked(self, limit: int) -> list[int]:
        with self._db.reading() as db:
            query = "SELECT seq FROM outbox WHERE parked ORDER BY seq LIMIT ?"
            return [seq for (seq,) in db.execute(query, [limit])]

    def event(self, seq: int) -> dict[str, Any]:
        """Return the event of a delivery, which is empty if that no longer waits."""
        with self._db.reading() as db:
            return next((entry.event for entry in read_entries(db, "seq = ?", seq)), {})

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


def _wait_of(db: sqlite3.Connection, seq: int) -> dict[str, Any]:
    """Return the error and the next try of the first row in a pending row's queue."""
    row = db.execute(
        "SELECT first.seq, first.error, coalesce(first.due, 0), coalesce(held_until, 0)"
        " FROM outbox LEFT JOIN sinks ON sinks.id = outbox.sink JOIN outbox AS first"
        " ON first.target = outbox.target AND first.sink = outbox.sink AND first.parked = 0"
        " WHERE outbox.seq = ? AND NOT outbox.parked ORDER BY first.seq LIMIT 1",
        [seq],
    ).fetchone()
    if row is None:
        return {"next_try": None, "is_behind": False}
    first, error, due, held_until = row
    error = error or (_ASKED_TO_WAIT if held_until > time.time() else None)
    return {"error": error, "next_try": max(due, held_until), "is_behind": first != seq}
