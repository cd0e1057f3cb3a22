"""Queries for the notices in the outbox: the `failing`, `recovered` and `undelivered` events.

A lane is the queue of one target's events for one sink, as in `ujin.store.outbox`.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ujin.store.database import Database
from ujin.store.digests import DIGEST
from ujin.store.outbox import AT_ONCE, OutboxEntry, PendingEvents, enqueue, read_entries

# A row is worth a notice once it is parked, or has failed three times and for 15 minutes.
_STUCK = "reported_at IS NULL AND (parked OR (attempts >= 3 AND tried_at - queued_at >= 15 * 60))"


class StuckDelivery(NamedTuple):
    """An event that a sink has refused or kept failing to take."""

    entry: OutboxEntry
    error: str


class Notices:
    """Delays notices so that several go as one message, and queues notices of stuck events."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def hold(self, firsts: Sequence[OutboxEntry], until: float) -> bool:
        """Delay these notices, each the first of its lane, and return True if all can wait.

        A notice cannot wait if it is due `AT_ONCE`, is being retried, or has a change behind it.
        """
        with self._db.writing() as db:
            for first in firsts:
                query = "SELECT 1 FROM outbox WHERE seq = ? AND (due = ? OR attempts)"
                if db.execute(query, (first.seq, AT_ONCE)).fetchone() or not all(
                    entry.is_notice for entry in _lane(db, first.target, first.sink.id)
                ):
                    return False
            db.executemany(
                "UPDATE outbox SET due = ? WHERE seq = ? AND due IS NOT NULL",
                [(until, first.seq) for first in firsts],
            )
        return True

    def release(self, due: float = AT_ONCE) -> None:
        """Bring every delayed notice forward to `due`, whichever process will send it."""
        with self._db.writing() as db:
            db.execute("UPDATE outbox SET due = ?1 WHERE due > ?1 AND NOT attempts", [due])

    def waiting(self, sink: str) -> list[OutboxEntry]:
        """Return every notice for a sink that has no change ahead of it, oldest first."""
        with self._db.reading() as db:
            query = "SELECT target FROM outbox WHERE sink = ? AND due IS NOT NULL"
            notices = [
                entry
                for (target,) in db.execute(query, [sink]).fetchall()
                for entry in takewhile(lambda entry: entry.is_notice, _lane(db, target, sink))
            ]
        return sorted(notices, key=lambda entry: entry.seq)

    def report(
        self, knows: Callable[[str], object], compose: Callable[[StuckDelivery], PendingEvents]
    ) -> bool:
        """Queue a notice for each stuck lane not yet reported, and return whether any was.

        Only targets that this process `knows` are checked, since their other sinks are not stored.
        """
        with self._db.reading() as db:
            lanes = db.execute(
                "SELECT target, sink FROM outbox GROUP BY target, sink"
                f" HAVING total(reported_at) = 0 AND max({_STUCK})"
            ).fetchall()
            lanes = [
                lane
                for lane in lanes
                if (lane[0] == DIGEST or knows(lane[0]))
                and (stuck := _stuck_delivery(db, *lane))
                and any(map(knows, stuck.entry.targets))
            ]
        for lane in lanes:
            with self._db.writing() as db:
                # Check again under the write lock, since another process may have reported it.
                if stuck := _stuck_delivery(db, *lane):
                    enqueue(db, lane[0], compose(stuck))
                    db.execute(
                        "UPDATE outbox SET reported_at = ? WHERE target = ? AND sink = ?",
                        (time.time(), *lane),
                    )
        return bool(lanes)


def _lane(db: sqlite3.Connection, target: str, sink: str) -> Iterator[OutboxEntry]:
    """Yield a lane's pending entries, reading one at a time since a backlog may be large."""
    condition, seq = "target = ? AND sink = ? AND parked = 0 AND seq > ? ORDER BY seq LIMIT 1", 0
    while entries := read_entries(db, condition, target, sink, seq):
        yield entries[0]
        seq = entries[0].seq


def _stuck_delivery(db: sqlite3.Connection, target: str, sink: str) -> StuckDelivery | None:
    """Return a lane's stuck event unless it was reported, or is itself an `undelivered` notice."""
    rows = "SELECT seq, parked, error FROM outbox WHERE target = ? AND sink = ? AND ({})"
    if db.execute(rows.format("reported_at > 0"), (target, sink)).fetchone():
        return None
    for seq, parked, error in db.execute(rows.format(_STUCK), (target, sink)).fetchall():
        # A pending row also holds up every row behind it.
        for entry in read_entries(db, "seq = ?", seq) if parked else _lane(db, target, sink):
            if not (entry.is_notice and entry.event["event"] == "undelivered"):
                return StuckDelivery(entry, error or "")
    return None
