"""The notices in the outbox: holding them back, collecting them, and reporting stuck events."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ujin.store.database import Database
from ujin.store.outbox import AT_ONCE, OutboxEntry, PendingEvents, enqueue, read_entries

# A row is worth a notice once it is parked, or has failed three times and for 15 minutes.
_IN_TROUBLE = (
    "reported_at IS NULL AND (parked OR (attempts >= 3 AND tried_at - queued_at >= 15 * 60))"
)


class StuckDelivery(NamedTuple):
    """An event that a sink has refused or kept failing to take."""

    entry: OutboxEntry
    error: str


class Notices:
    def __init__(self, database: Database) -> None:
        self._db = database

    def hold(self, firsts: Sequence[OutboxEntry], until: float) -> bool:
        """Put off notices that are first in their lanes, and say whether they could all wait.

        One cannot if it is to go at once, is being retried, or has a change behind it.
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

    def release(self) -> None:
        """Have whatever is first in its lane and untried go at once, whichever process sends it."""
        with self._db.writing() as db:
            db.execute("UPDATE outbox SET due = ? WHERE due > ? AND NOT attempts", [AT_ONCE] * 2)

    def reconsider(self) -> None:
        """Make held notices due, since the process that chose their time has ended."""
        with self._db.writing() as db:
            db.execute(
                "UPDATE outbox SET due = ? WHERE due > ? AND NOT attempts", [time.time()] * 2
            )

    def waiting(self, sink: str) -> list[OutboxEntry]:
        """Every notice for a sink that has no change ahead of it, oldest first."""
        with self._db.reading() as db:
            query = "SELECT target FROM outbox WHERE sink = ? AND due IS NOT NULL"
            found = [
                entry
                for (target,) in db.execute(query, [sink]).fetchall()
                for entry in takewhile(lambda entry: entry.is_notice, _lane(db, target, sink))
            ]
        return sorted(found, key=lambda entry: entry.seq)

    def report(
        self, knows: Callable[[str], object], compose: Callable[[StuckDelivery], PendingEvents]
    ) -> bool:
        """Queue a notice for each lane whose trouble is news, and say whether there was any.

        Only targets that this process `knows` are looked at, since their sinks are not stored.
        """
        with self._db.reading() as db:
            lanes = db.execute(
                "SELECT target, sink FROM outbox GROUP BY target, sink"
                f" HAVING total(reported_at) = 0 AND max({_IN_TROUBLE})"
            ).fetchall()
            lanes = [lane for lane in lanes if knows(lane[0]) and _stuck_delivery(db, *lane)]
        for lane in lanes:
            with self._db.writing() as db:
                if stuck := _stuck_delivery(
                    db, *lane
                ):  # unless another process has just reported it
                    enqueue(db, lane[0], compose(stuck))
                    db.execute(
                        "UPDATE outbox SET reported_at = ? WHERE target = ? AND sink = ?",
                        (time.time(), *lane),
                    )
        return bool(lanes)


def _lane(db: sqlite3.Connection, target: str, sink: str) -> Iterator[OutboxEntry]:
    """A lane's pending letters, read one at a time, since a backlog may be large."""
    condition, seq = "target = ? AND sink = ? AND parked = 0 AND seq > ? ORDER BY seq LIMIT 1", 0
    while found := read_entries(db, condition, target, sink, seq):
        yield found[0]
        seq = found[0].seq


def _stuck_delivery(db: sqlite3.Connection, target: str, sink: str) -> StuckDelivery | None:
    """A lane's unreported trouble. An `undelivered` notice is never itself the subject of one."""
    rows = "SELECT seq, parked, error FROM outbox WHERE target = ? AND sink = ? AND ({})"
    if db.execute(rows.format("reported_at > 0"), (target, sink)).fetchone():
        return None
    for seq, parked, error in db.execute(rows.format(_IN_TROUBLE), (target, sink)).fetchall():
        # A pending row also holds up all those behind it.
        for entry in read_entries(db, "seq = ?", seq) if parked else _lane(db, target, sink):
            if entry.event.get("event") != "undelivered":
                return StuckDelivery(entry, error or "")
    return None
