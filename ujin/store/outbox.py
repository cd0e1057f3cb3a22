"""Events that wait for a sink.

The rows of one target and sink form a lane, which is delivered in order. Only the first row
of a lane has a due time, so finding what to send never reads the backlog behind it.
"""

import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ujin.secrets import destination
from ujin.store.database import Database, as_dicts
from ujin.store.history import packed, remember, unpacked


class SinkRef(NamedTuple):
    """A sink as it is stored, so that any process can deliver to it."""

    id: str
    kind: str
    config: str
    #: Whether the operator wrote it, and not a caller.
    operator: bool = True


class Letter(NamedTuple):
    """One event on its way to one sink."""

    seq: int
    target: str
    sink: SinkRef
    queued_at: float
    attempts: int
    position: int | None
    event: dict[str, Any]


class Parcel(NamedTuple):
    """What comes of one event, to be stored all together or not at all."""

    events: Sequence[dict[str, Any]] = ()
    sinks: Sequence[SinkRef] = ()
    #: The reason to park the events at once, if there is one.
    parked: str | None = None
    #: Whose `dedupe` memories to add to, and for each of them what.
    ledger: str = ""
    met: Mapping[tuple[str, int], list[str]] | None = None


def enqueue(db: sqlite3.Connection, target: str, parcel: Parcel) -> None:
    """Store a parcel, within the caller's transaction."""
    remember(db, parcel.ledger, parcel.met or {})
    if not (parcel.events and parcel.sinks):
        return
    siblings, now = " ".join(sink.id for sink in parcel.sinks), time.time()
    for sink in parcel.sinks:
        _register(db, sink)
    for event in parcel.events:
        number = db.execute(
            "INSERT INTO outbox_events (id, job, siblings, body) VALUES (?, ?, ?, ?)",
            (event["id"], event.get("job_id"), siblings, packed(event)),
        ).lastrowid
        db.executemany(
            "INSERT INTO outbox (event, target, sink, queued_at, error, parked)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [
                (number, target, sink.id, now, parcel.parked, bool(parcel.parked))
                for sink in parcel.sinks
            ],
        )
    for sink in parcel.sinks:
        _promote(db, target, sink.id)


class Outbox:
    def __init__(self, database: Database) -> None:
        self._db = database

    def agenda(self) -> dict[str, float]:
        """When each sink that has anything waiting may next be tried."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT id, max(held_until, (SELECT min(due) FROM outbox WHERE sink = sinks.id))"
                " FROM sinks"
            )
            return {sink: due for sink, due in rows if due is not None}

    def due(self, sink: str, now: float, limit: int) -> list[Letter]:
        """The first letters of the lanes that have waited longest."""
        return self._letters(
            "sink = ? AND due <= ? AND held_until <= ? ORDER BY due LIMIT ?", sink, now, now, limit
        )

    def interrupted(self) -> list[Letter]:
        """Letters whose append to a file had begun when their process ended."""
        return self._letters("file IS NOT NULL AND due IS NOT NULL ORDER BY seq")

    def _letters(self, condition: str, *values: object) -> list[Letter]:
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT seq, target, sinks.id, kind, config, operator, queued_at, attempts,"
                " position, body FROM outbox JOIN sinks ON sinks.id = sink"
                " JOIN outbox_events ON number = event"
                f" WHERE {condition}",
                values,
            ).fetchall()
        return [
            Letter._make([*row[:2], SinkRef(*row[2:6]), *row[6:9], unpacked(row[9])])
            for row in rows
        ]

    def note_position(self, letter: Letter, file: str, position: int) -> None:
        """Record that `file` is `position` bytes long, and that the letter goes there next."""
        with self._db.writing() as db:
            # So whichever letter noted this position before has left nothing in the file.
            db.execute(
                "UPDATE outbox SET file = NULL, position = NULL WHERE file = ? AND position >= ?",
                (file, position),
            )
            db.execute(
                "UPDATE outbox SET file = ?, position = ? WHERE seq = ?",
                (file, position, letter.seq),
            )

    def post(self, target: str, parcel: Parcel) -> None:
        with self._db.writing() as db:
            enqueue(db, target, parcel)

    def delivered(self, letter: Letter, sequel: Parcel | None = None) -> None:
        """`sequel` is what takes the letter's place."""
        with self._db.writing() as db:
            query = "SELECT event, target, sink FROM outbox WHERE seq = ?"
            for event, target, sink in db.execute(query, (letter.seq,)).fetchall():
                db.execute("DELETE FROM outbox WHERE seq = ?", (letter.seq,))
                db.execute(
                    "DELETE FROM outbox_events WHERE number = ?"
                    " AND NOT EXISTS (SELECT 1 FROM outbox WHERE event = number)",
                    (event,),
                )
                _promote(db, target, sink)
                if sequel:
                    enqueue(db, target, sequel)
            _forget_if_idle(db, letter.sink.id)

    def failed(self, letter: Letter, error: str, due: float | None, held_until: float = 0) -> None:
        """Try the letter again at `due`; with no such time, park it and let its lane move on."""
        with self._db.writing() as db:
            db.execute(
                "UPDATE outbox SET attempts = attempts + 1, tried_at = ?, error = ?, due = ?,"
                " parked = ? WHERE seq = ? AND sink = ?",
                (time.time(), error, due, due is None, letter.seq, letter.sink.id),
            )
            db.execute(
                "UPDATE sinks SET held_until = max(held_until, ?) WHERE id = ?",
                (held_until, letter.sink.id),
            )
            # Not the letter's own lane, which an edit may have changed while it was out.
            for lane in db.execute("SELECT target, sink FROM outbox WHERE seq = ?", [letter.seq]):
                _promote(db, *lane)

    def hurry(self) -> None:
        """Cut every backoff short. A sink's Retry-After still holds."""
        with self._db.writing() as db:
            db.execute("UPDATE outbox SET due = min(tried_at, ?) WHERE due > ?", [time.time()] * 2)

    def unpark(self) -> int:
        """Queue every parked event again, and say how many there were."""
        with self._db.writing() as db:
            count = db.execute("SELECT count(*) FROM outbox WHERE parked").fetchone()[0]
            lanes = db.execute("SELECT DISTINCT target, sink FROM outbox WHERE parked").fetchall()
            for target, sink in lanes:
                _restart(db, target, sink)
            return int(count)

    def readdress(
        self, current: Mapping[str, Sequence[SinkRef]], incomplete: Collection[str] = ()
    ) -> None:
        """Move waiting events from a sink that was edited to what it has become.

        `current` gives the sinks of each target. A sink that is gone was edited when just one
        new sink of its kind has appeared. Otherwise its events go where they were meant to.
        """
        with self._db.writing() as db:
            # For each lane, the sinks that its target had when the last event joined it.
            query = (
                "SELECT target, sink, kind, siblings FROM (SELECT target, sink, event, max(seq)"
                " FROM outbox WHERE target = ? GROUP BY sink)"
                " JOIN sinks ON sinks.id = sink JOIN outbox_events ON number = event"
            )
            waiting = [
                t for (t,) in db.execute("SELECT DISTINCT target FROM outbox") if t in current
            ]
            for target, old, kind, siblings in [r for t in waiting for r in db.execute(query, [t])]:
                sinks = current[target]
                if any(sink.id == old for sink in sinks):
                    continue
                heirs = [s for s in sinks if s.kind == kind and s.id not in siblings.split()]
                if len(heirs) == 1 and heirs[0].id not in incomplete:
                    _register(db, heirs[0])
                    db.execute(
                        "UPDATE outbox_events SET siblings = replace(siblings, ?, ?)"
                        " WHERE number IN (SELECT event FROM outbox WHERE target = ? AND sink = ?)",
                        (old, heirs[0].id, target, old),
                    )
                    db.execute(
                        "UPDATE outbox SET sink = ?, file = NULL, position = NULL"
                        " WHERE target = ? AND sink = ?",
                        (heirs[0].id, target, old),
                    )
                    _restart(db, target, heirs[0].id)
                    _promote(db, target, old)
                    _forget_if_idle(db, old)

    def drop_parked(self) -> int:
        with self._db.writing() as db:
            count = db.execute("DELETE FROM outbox WHERE parked").rowcount
            db.execute("DELETE FROM outbox_events WHERE number NOT IN (SELECT event FROM outbox)")
            db.execute("DELETE FROM sinks WHERE id NOT IN (SELECT sink FROM outbox)")
        return count

    def counts(self) -> tuple[int, int]:
        """How many deliveries are pending, and how many are parked."""
        with self._db.reading() as db:
            total, parked = db.execute("SELECT count(*), total(parked) FROM outbox").fetchone()
        return total - int(parked), int(parked)

    def listing(self, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """The deliveries that wait, newest first."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT outbox_events.id, job AS job_id, kind AS sink,"
                " coalesce(json_extract(config, '$.url'), json_extract(config, '$.path'),"
                " substr(json_extract(config, '$.urls[0]'), 1,"
                " instr(json_extract(config, '$.urls[0]'), '://') + 2) || '***') AS 'to',"
                " CASE WHEN parked THEN 'parked' ELSE 'pending' END AS state,"
                " attempts, queued_at, outbox.error FROM outbox"
                " JOIN sinks ON sinks.id = sink JOIN outbox_events ON number = event"
                " ORDER BY seq DESC LIMIT ? OFFSET ?",
                (limit, offset),
            )
            found = as_dicts(rows)
        return [row | {"to": row["to"] and destination(str(row["to"]))} for row in found]


def move_lanes(db: sqlite3.Connection, old: str, new: str) -> None:
    """Put one target's waiting events in line with another's, within the caller's transaction."""
    for (sink,) in db.execute(
        "SELECT DISTINCT sink FROM outbox WHERE target = ?", [old]
    ).fetchall():
        db.execute(
            "UPDATE outbox SET target = ?, due = NULL WHERE target IN (?, ?) AND sink = ?",
            (new, old, new, sink),
        )
        _promote(db, new, sink)


def _register(db: sqlite3.Connection, sink: SinkRef) -> None:
    db.execute("INSERT OR IGNORE INTO sinks (id, kind, config, operator) VALUES (?, ?, ?, ?)", sink)


def _forget_if_idle(db: sqlite3.Connection, sink: str) -> None:
    # Its config may hold a secret, which need not outlast the last delivery.
    db.execute(
        "DELETE FROM sinks WHERE id = ?"
        " AND NOT EXISTS (SELECT 1 FROM outbox WHERE sink = sinks.id)",
        (sink,),
    )


def _promote(db: sqlite3.Connection, target: str, sink: str) -> None:
    db.execute(
        "UPDATE outbox SET due = min(queued_at, ?) WHERE due IS NULL AND seq ="
        " (SELECT min(seq) FROM outbox WHERE target = ? AND sink = ? AND parked = 0)",
        (time.time(), target, sink),
    )


def _restart(db: sqlite3.Connection, target: str, sink: str) -> None:
    db.execute(
        "UPDATE outbox SET parked = 0, due = NULL, attempts = 0, queued_at = ?"
        " WHERE target = ? AND sink = ?",
        (time.time(), target, sink),
    )
    _promote(db, target, sink)
