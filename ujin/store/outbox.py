"""Events that wait for a sink.

The rows of one target and sink form a lane, which is delivered in order. Only the first row
of a lane has a due time, so finding what to send never reads the backlog behind it.

A row's `reported_at` is when the target's other sinks were told of its lane's trouble. It is 0
once that trouble is over, and NULL for a row that no report covers.
"""

import sqlite3
import time
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ujin.store.addresses import SinkRef as SinkRef
from ujin.store.addresses import shown, successors
from ujin.store.database import Database, as_dicts
from ujin.store.history import packed, remember, unpacked

#: The due time of a row that is to go at once, even if it is a notice that could wait for others.
AT_ONCE = 0.0

#: Each row with its sink and its event. A damaged database may lack either.
ROWS = "outbox LEFT JOIN sinks ON sinks.id = sink LEFT JOIN outbox_events ON number = event"
#: The columns for `sink_ref`. Bytes can be read even when they are no longer valid text.
SINK = "sink, coalesce(kind, 'unknown'), CAST(config AS BLOB), operator"


class OutboxEntry(NamedTuple):
    """One event on its way to one sink."""

    seq: int
    target: str
    sink: SinkRef
    queued_at: float
    attempts: int
    position: int | None
    event: dict[str, Any]
    #: Why the stored event cannot be read, if it cannot. `event` then has only its two ids.
    damage: str | None = None

    @property
    def is_notice(self) -> bool:
        return self.event.get("event") in ("failing", "recovered", "undelivered")


class PendingEvents(NamedTuple):
    """What comes of one event, to be stored all together or not at all."""

    events: Sequence[dict[str, Any]] = ()
    sinks: Sequence[SinkRef] = ()
    #: The reason to park the events at once, if there is one.
    parked: str | None = None
    #: Whose `dedupe` memories to add to, and for each of them what.
    ledger: str = ""
    met: Mapping[tuple[str, int], list[str]] | None = None
    #: The target's sinks that are not to get these events.
    skipped: Sequence[SinkRef] = ()


def enqueue(db: sqlite3.Connection, target: str, pending_events: PendingEvents) -> None:
    """Store a parcel, within the caller's transaction."""
    remember(db, pending_events.ledger, pending_events.met or {})
    if not (pending_events.events and pending_events.sinks):
        return
    siblings, now = (
        " ".join(sink.id for sink in (*pending_events.sinks, *pending_events.skipped)),
        time.time(),
    )
    for sink in pending_events.sinks:
        _register(db, sink)
    for event in pending_events.events:
        number = db.execute(
            "INSERT INTO outbox_events (id, job, siblings, body) VALUES (?, ?, ?, ?)",
            (event["id"], event.get("job_id"), siblings, packed(event)),
        ).lastrowid
        db.executemany(
            "INSERT INTO outbox (event, target, sink, queued_at, error, parked)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [
                (number, target, sink.id, now, pending_events.parked, bool(pending_events.parked))
                for sink in pending_events.sinks
            ],
        )
    for sink in pending_events.sinks:
        _promote(db, target, sink.id)


class Outbox:
    def __init__(self, database: Database) -> None:
        self._db = database

    def due_times(self) -> dict[str, float]:
        """When each sink that has anything waiting may next be tried."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT id, max(held_until, (SELECT min(due) FROM outbox WHERE sink = sinks.id))"
                " FROM sinks"
            )
            return {sink: due for sink, due in rows if due is not None}

    def due(self, sink: str, now: float, limit: int) -> list[OutboxEntry]:
        """The first letters of the lanes that have waited longest."""
        condition = "sink = ? AND due <= ? AND held_until <= ? ORDER BY due LIMIT ?"
        with self._db.reading() as db:
            return read_entries(db, condition, sink, now, now, limit)

    def interrupted(self) -> list[OutboxEntry]:
        """Letters whose append to a file had begun when their process ended."""
        with self._db.reading() as db:
            return read_entries(db, "file IS NOT NULL AND due IS NOT NULL ORDER BY seq")

    def park_orphans(self) -> None:
        """Park the rows whose sink a damaged database has lost, since nothing would try them."""
        with self._db.writing() as db:
            db.execute(
                "UPDATE outbox SET parked = 1, due = NULL, error = 'its stored sink is missing'"
                " WHERE NOT parked AND sink NOT IN (SELECT id FROM sinks)"
            )

    def note_position(self, entry: OutboxEntry, file: str, position: int) -> None:
        """Record that `file` is `position` bytes long, and that the letter goes there next."""
        with self._db.writing() as db:
            # So whichever letter noted this position before has left nothing in the file.
            db.execute(
                "UPDATE outbox SET file = NULL, position = NULL WHERE file = ? AND position >= ?",
                (file, position),
            )
            db.execute(
                "UPDATE outbox SET file = ?, position = ? WHERE seq = ?",
                (file, position, entry.seq),
            )

    def post(self, target: str, pending_events: PendingEvents) -> None:
        with self._db.writing() as db:
            enqueue(db, target, pending_events)

    def delivered(self, batch: Sequence[OutboxEntry], sequel: PendingEvents | None = None) -> None:
        """Remove letters that went out together. `sequel` is what takes a letter's place."""
        with self._db.writing() as db:
            for entry in batch:
                for target, sink in remove(db, entry.seq):
                    _end_trouble(db, target, sink, entry.queued_at)
                    if sequel:
                        enqueue(db, target, sequel)

    def failed(
        self, batch: Sequence[OutboxEntry], error: str, due: float | None, held_until: float = 0
    ) -> None:
        """Try the letters again at `due`. With no such time, park them, and their lanes go on."""
        with self._db.writing() as db:
            for entry in batch:
                db.execute(
                    "UPDATE outbox SET attempts = attempts + 1, tried_at = ?, error = ?,"
                    " due = CASE WHEN due IS NOT NULL THEN ? END, parked = ?"
                    " WHERE seq = ? AND sink = ?",
                    (time.time(), error, due, due is None, entry.seq, entry.sink.id),
                )
                db.execute(
                    "UPDATE sinks SET held_until = max(held_until, ?) WHERE id = ?",
                    (held_until, entry.sink.id),
                )
                # Not the letter's own lane, which an edit may have changed while it was out.
                for lane in _lane_of(db, entry.seq):
                    _promote(db, *lane)

    def hurry(self) -> None:
        """Make the first row of every lane due. A sink's Retry-After still holds."""
        with self._db.writing() as db:
            db.execute(
                "UPDATE outbox SET due = CASE WHEN attempts THEN min(tried_at, :now) ELSE :now END"
                " WHERE due > :now",
                {"now": time.time()},
            )

    def readdress(
        self, current: Mapping[str, Sequence[SinkRef]], incomplete: Collection[str] = ()
    ) -> None:
        """Move waiting events from a sink that was edited to what it has become.

        `current` gives the sinks of each target, and `incomplete` the ids of those that name a
        variable which is not set. Events never move to one of these, nor to another host.
        """
        with self._db.writing() as db:
            for (target,) in db.execute("SELECT DISTINCT target FROM outbox").fetchall():
                if target in current:
                    _readdress(db, target, current[target], incomplete)

    def counts(self) -> tuple[int, int]:
        """How many deliveries are pending, and how many are parked."""
        with self._db.reading() as db:
            total, parked = db.execute("SELECT count(*), total(parked) FROM outbox").fetchone()
        return total - int(parked), int(parked)

    def listing(self, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """The deliveries that wait, newest first."""
        with self._db.reading() as db:
            return list(
                described(db, "1 ORDER BY seq DESC LIMIT ? OFFSET ?", limit, offset).values()
            )


def sink_ref(id: str, kind: str, config: bytes | None, operator: int | None) -> SinkRef:
    return SinkRef(id, kind, _text(config), bool(operator))


def read_entries(db: sqlite3.Connection, condition: str, *values: object) -> list[OutboxEntry]:
    rows = db.execute(
        f"SELECT seq, target, {SINK}, queued_at, attempts, position, outbox_events.id, job,"
        f" CAST(body AS BLOB) FROM {ROWS} WHERE {condition}",
        values,
    )
    return [OutboxEntry._make([*r[:2], sink_ref(*r[2:6]), *r[6:9], *_event(*r[9:])]) for r in rows]


def described(db: sqlite3.Connection, condition: str, *values: object) -> dict[int, dict[str, Any]]:
    """Rows as they are shown to people, by their `seq`."""
    rows = db.execute(
        "SELECT seq, coalesce(outbox_events.id, '') AS id, job AS job_id,"
        " coalesce(kind, 'unknown') AS sink, CAST(config AS BLOB) AS 'to',"
        " CASE WHEN parked THEN 'parked' ELSE 'pending' END AS state,"
        f" attempts, queued_at, outbox.error FROM {ROWS} WHERE {condition}",
        values,
    )
    return {row.pop("seq"): row | {"to": shown(_text(row["to"]))} for row in as_dicts(rows)}


def remove(db: sqlite3.Connection, seq: int) -> list[tuple[str, str]]:
    """Delete a row, and all that only it needed. Returns its lane, unless it was gone already."""
    query = "SELECT event, target, sink FROM outbox WHERE seq = ?"
    found = db.execute(query, (seq,)).fetchall()
    for event, target, sink in found:
        db.execute("DELETE FROM outbox WHERE seq = ?", (seq,))
        db.execute(
            "DELETE FROM outbox_events WHERE number = ?"
            " AND NOT EXISTS (SELECT 1 FROM outbox WHERE event = number)",
            (event,),
        )
        _promote(db, target, sink)
        _forget_if_idle(db, sink)
    return [row[1:] for row in found]


def redirect(db: sqlite3.Connection, rows: Collection[int], sink: SinkRef) -> None:
    """Queue these rows afresh for another sink. An event that waits there already goes once."""
    lanes = {lane for seq in rows for lane in _lane_of(db, seq)}
    _register(db, sink)
    for seq in rows:
        twins = db.execute(
            "SELECT seq FROM outbox INDEXED BY outbox_by_event WHERE sink = ? AND seq != ?"
            " AND event = (SELECT event FROM outbox WHERE seq = ?)",
            (sink.id, seq, seq),
        ).fetchall()
        db.execute(
            "UPDATE outbox SET sink = ?, parked = 0, due = NULL, attempts = 0, queued_at = ?,"
            " error = NULL, reported_at = NULL, file = NULL, position = NULL WHERE seq = ?",
            (sink.id, time.time(), seq),
        )
        if twins:
            remove(db, seq)
    for target, old in lanes:
        reorder(db, target, sink.id)
        _promote(db, target, old)
        _forget_if_idle(db, old)


def reorder(db: sqlite3.Connection, target: str, sink: str) -> None:
    """Make a lane's oldest row its first and due, after older rows may have joined it."""
    db.execute("UPDATE outbox SET due = NULL WHERE target = ? AND sink = ?", (target, sink))
    _promote(db, target, sink)


def move_lanes(db: sqlite3.Connection, old: str, new: str) -> None:
    """Put one target's waiting events in line with another's, within the caller's transaction."""
    for (sink,) in db.execute(
        "SELECT DISTINCT sink FROM outbox WHERE target = ?", [old]
    ).fetchall():
        db.execute("UPDATE outbox SET target = ? WHERE target = ? AND sink = ?", (new, old, sink))
        reorder(db, new, sink)


def _readdress(
    db: sqlite3.Connection, target: str, sinks: Sequence[SinkRef], incomplete: Collection[str]
) -> None:
    # For each lane, the sinks that its target had when the last event joined it.
    lanes = db.execute(
        f"SELECT {SINK}, coalesce(siblings, '') FROM {ROWS}"
        " WHERE seq IN (SELECT max(seq) FROM outbox WHERE target = ? GROUP BY sink)",
        [target],
    ).fetchall()
    by_id = {sink.id: sink for sink in sinks}
    for sink in by_id.keys() & {row[0] for row in lanes}:
        _register(db, by_id[sink])
    gone = {sink_ref(*row[:4]): row[4].split() for row in lanes if row[0] not in by_id}
    for old, new in successors(gone, sinks).items():
        if new.id in incomplete:
            continue
        # On all the target's events, so that no other lane takes this sink for a new one.
        db.execute(
            "UPDATE outbox_events SET siblings = replace(siblings, ?, ?)"
            " WHERE number IN (SELECT event FROM outbox WHERE target = ?)",
            (old.id, new.id, target),
        )
        rows = db.execute("SELECT seq FROM outbox WHERE target = ? AND sink = ?", (target, old.id))
        redirect(db, [seq for (seq,) in rows], new)


def _end_trouble(db: sqlite3.Connection, target: str, sink: str, queued_at: float) -> None:
    """A sink has taken an event that is newer than a lane's report, so its next trouble is news."""
    parked = "target = ? AND sink = ? AND parked = 1"
    query = f"SELECT max(reported_at) FROM outbox WHERE {parked}"
    if 0 < (db.execute(query, (target, sink)).fetchone()[0] or 0) < queued_at:
        db.execute(f"UPDATE outbox SET reported_at = 0 WHERE {parked}", (target, sink))


def _event(id: str | None, job: str | None, body: bytes | None) -> tuple[Any, str | None]:
    """A stored event, or else what is known of it and why it cannot be read."""
    try:
        if isinstance(event := unpacked(body or b""), dict) and "id" in event:
            return event, None
        reason = "it is not an event"
    except (zlib.error, ValueError, RecursionError) as error:
        reason = str(error)
    return {"id": id, "job_id": job}, f"the stored event is damaged: {reason}"


def _text(stored: bytes | None) -> str:
    try:
        return (stored or b"").decode()
    except UnicodeDecodeError:
        return ""  # a guess at a damaged URL could send the event to a stranger


def _lane_of(db: sqlite3.Connection, seq: int) -> list[tuple[str, str]]:
    return db.execute("SELECT target, sink FROM outbox WHERE seq = ?", [seq]).fetchall()


def _register(db: sqlite3.Connection, sink: SinkRef) -> None:
    # An id is a hash of the rest, so a stored row that differs is damaged, and this mends it.
    db.execute(
        "INSERT INTO sinks (id, kind, config, operator) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, config = excluded.config"
        " WHERE kind != excluded.kind OR config != excluded.config",
        sink,
    )


def _forget_if_idle(db: sqlite3.Connection, sink: str) -> None:
    # Its config may hold a secret, which need not outlast the last delivery.
    db.execute(
        "DELETE FROM sinks WHERE id = ?"
        " AND NOT EXISTS (SELECT 1 FROM outbox WHERE sink = sinks.id)",
        (sink,),
    )


def _promote(db: sqlite3.Connection, target: str, sink: str) -> None:
    # A first row that has not been tried and is not due is a notice that waits for others.
    # It becomes due, so that the courier sees what has queued behind it.
    db.execute(
        "UPDATE outbox SET due = min(queued_at, :now)"
        " WHERE (due IS NULL OR (due > :now AND NOT attempts)) AND seq ="
        " (SELECT min(seq) FROM outbox WHERE target = :target AND sink = :sink AND parked = 0)",
        {"now": time.time(), "target": target, "sink": sink},
    )
