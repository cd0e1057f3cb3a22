"""The outbox: events that wait for a sink, stored in the same transaction as their change.

The rows of one target and one sink form a lane, a queue that is delivered in order. Only the first
row of a lane has a due time, so finding what to send never reads the backlog behind it. A parked
row is one that has been given up on: it is kept for the operator, and its lane goes on without it.

A row's `reported_at` is when the target's other sinks were told that its lane is stuck. It is 0
once the lane delivers again, and NULL for a row that no report covers.
"""

import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ujin.errors import Damaged
from ujin.store.addresses import SinkRef as SinkRef
from ujin.store.addresses import shown, successors
from ujin.store.database import Database, as_dicts
from ujin.store.destinations import plan_of
from ujin.store.digests import DIGEST, follow_edits, gather, next_due, register, take_due
from ujin.store.history import packed, remember, unpacked
from ujin.store.series import save_states

#: The due time of a row that is to go at once, even if it is a notice that could wait for others.
AT_ONCE = 0.0

#: Joins each row to its sink and its event. A damaged database may lack either.
ROWS = "outbox LEFT JOIN sinks ON sinks.id = sink LEFT JOIN outbox_events ON number = event"
# The columns for `_sink_ref`. The config is read as bytes in case it is no longer valid text.
_SINK = "sink, coalesce(kind, 'unknown'), CAST(config AS BLOB), operator"
_NOTICES = ("failing", "recovered", "undelivered", "notices")


def is_notice(event: dict[str, Any]) -> bool:
    """Tell a notice from a change, which has a payload and may have an "event" key of its own."""
    return event.get("event") in _NOTICES and "payload" not in event


def has_news(event: dict[str, Any]) -> bool:
    """Return whether an event still has something to tell people, after its transforms."""
    matched = event.get("matched")
    return not isinstance(matched, dict) or any(map(matched.get, ("added", "removed", "changed")))


class OutboxEntry(NamedTuple):
    """One event on its way to one sink."""

    seq: int
    target: str
    sink: SinkRef
    queued_at: float
    attempts: int
    #: For a file sink, the offset at which an earlier attempt began to write the event.
    position: int | None
    event: dict[str, Any]
    #: Why the stored event cannot be read, if it cannot. `event` then has only its two ids.
    damage: str | None = None

    @property
    def is_notice(self) -> bool:
        return is_notice(self.event)

    @property
    def targets(self) -> list[str]:
        """The row ids of the targets that the event tells of. Only a digest has several."""
        return self.event.get("targets", []) if self.target == DIGEST else [self.target]


class PendingEvents(NamedTuple):
    """The events that one change or notice has produced, to be stored in one transaction."""

    events: Sequence[dict[str, Any]] = ()
    sinks: Sequence[SinkRef] = ()
    #: The reason to park the events at once, if there is one.
    parked: str | None = None
    #: The job or target whose `dedupe` memories grow, and the item hashes to add to each.
    dedupe_owner: str = ""
    seen: Mapping[tuple[str, int], list[str]] | None = None
    #: The target's sinks that are not to get these events.
    skipped: Sequence[SinkRef] = ()
    #: What the target's `when` transforms are to remember, if they have run.
    states: Mapping[str, Any] | None = None
    #: Why there is no event, if a model has turned the change down.
    declined: str | None = None


def enqueue(db: sqlite3.Connection, target: str, pending: PendingEvents) -> None:
    """Queue each event for each of its sinks, within the caller's transaction."""
    remember(db, pending.dedupe_owner, pending.seen or {})
    if pending.states:
        save_states(db, target, pending.states)
    gathering = [sink for sink in pending.sinks if (plan := plan_of(db, sink)) and plan.digest]
    # A digest has no line for alerts that another sink does not take, so that notice goes at once.
    if gathering and not any(e.get("event") in ("digest", "undelivered") for e in pending.events):
        news = [*filter(has_news, pending.events)]
        for sink in gathering if news else ():
            gather(db, target, sink, news)
        others = [sink for sink in pending.sinks if sink not in gathering]
        pending = pending._replace(sinks=others, skipped=[*pending.skipped, *gathering])
    if not (pending.events and pending.sinks):
        return
    siblings = " ".join(sink.id for sink in (*pending.sinks, *pending.skipped))
    now, error = time.time(), pending.parked
    for sink in pending.sinks:
        _register(db, sink)
    for event in pending.events:
        number = db.execute(
            "INSERT INTO outbox_events (id, job, siblings, body) VALUES (?, ?, ?, ?)",
            (event["id"], event.get("job_id"), siblings, packed(event)),
        ).lastrowid
        db.executemany(
            "INSERT INTO outbox (event, target, sink, queued_at, error, parked)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [(number, target, sink.id, now, error, bool(error)) for sink in pending.sinks],
        )
    for sink in pending.sinks:
        _promote(db, target, sink.id)


class Outbox:
    """Hands the delivery worker the entries that are due, and records how each attempt ended."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def due_times(self) -> dict[str, float]:
        """Return, for each sink with waiting events, when it may next be tried."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT id, max(held_until, (SELECT min(due) FROM outbox WHERE sink = sinks.id))"
                " FROM sinks"
            )
            return {sink: due for sink, due in rows if due is not None}

    def plan_digests(self, sinks: Collection[SinkRef]) -> None:
        """Note which of these sinks get digests or health messages."""
        with self._db.reading() as db:
            planned = [sink for sink in sinks if plan_of(db, sink)]
        if planned:
            with self._db.writing() as db:
                register(db, planned, time.time())

    def queue_digests(self, now: float) -> bool:
        """Queue each digest and health message that is due, and return whether there was any."""
        with self._db.reading() as db:
            if next_due(db) > now:
                return False
        with self._db.writing() as db:
            due = take_due(db, now)
            for sink, event in due:
                enqueue(db, DIGEST, PendingEvents([event], [sink]))
        return bool(due)

    def due(self, sink: str, now: float, limit: int) -> list[OutboxEntry]:
        """Return a sink's due entries, one for each lane, starting with the most overdue."""
        condition = "sink = ? AND due <= ? AND held_until <= ? ORDER BY due LIMIT ?"
        with self._db.reading() as db:
            return read_entries(db, condition, sink, now, now, limit)

    def interrupted(self) -> list[OutboxEntry]:
        """Return the entries that were being appended to a file when their process ended."""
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
        """Record that `file` is `position` bytes long, and that the entry is appended next."""
        with self._db.writing() as db:
            # Any entry that noted this position or a later one has left nothing in the file.
            db.execute(
                "UPDATE outbox SET file = NULL, position = NULL WHERE file = ? AND position >= ?",
                (file, position),
            )
            db.execute(
                "UPDATE outbox SET file = ?, position = ? WHERE seq = ?",
                (file, position, entry.seq),
            )

    def post(self, target: str, pending: PendingEvents) -> None:
        with self._db.writing() as db:
            enqueue(db, target, pending)

    def delivered(self, batch: Sequence[OutboxEntry], output: PendingEvents | None = None) -> None:
        """Remove delivered entries. For an entry whose transforms were rerun, queue `output`."""
        with self._db.writing() as db:
            for entry in batch:
                if lane := remove(db, entry.seq):
                    _clear_report(db, *lane, entry.queued_at)
                    if output:
                        enqueue(db, lane[0], output)

    def failed(
        self, batch: Sequence[OutboxEntry], error: str, due: float | None, held_until: float = 0
    ) -> None:
        """Record a failed attempt. Retry the entries at `due`, or park them if that is None."""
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
                # Look the lane up again, since an edit may have moved the entry during the attempt.
                if lane := _lane_of(db, entry.seq):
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
        """Move waiting events from a sink that was edited to its edited version.

        `current` gives the sinks of each target, and `incomplete` the ids of the sinks that name an
        unset variable. Events never move to an incomplete sink, nor to another host.
        """
        with self._db.writing() as db:
            for (target,) in db.execute("SELECT DISTINCT target FROM outbox").fetchall():
                if target in current:
                    _readdress(db, target, current[target], incomplete)
            _readdress_digests(db, current, incomplete)

    def counts(self) -> tuple[int, int]:
        """Return how many deliveries are pending, and how many are parked."""
        with self._db.reading() as db:
            total, parked = db.execute("SELECT count(*), total(parked) FROM outbox").fetchone()
        return total - int(parked), int(parked)

    def listing(self, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """Return the waiting deliveries, newest first."""
        with self._db.reading() as db:
            rows = describe_rows(db, "1 ORDER BY seq DESC LIMIT ? OFFSET ?", limit, offset)
        return list(rows.values())


def _sink_ref(id: str, kind: str, config: bytes | None, operator: int | None) -> SinkRef:
    return SinkRef(id, kind, _text(config), bool(operator))


def read_entries(db: sqlite3.Connection, condition: str, *values: object) -> list[OutboxEntry]:
    rows = db.execute(
        f"SELECT seq, target, {_SINK}, queued_at, attempts, position, outbox_events.id, job,"
        f" CAST(body AS BLOB) FROM {ROWS} WHERE {condition}",
        values,
    )
    return [OutboxEntry._make([*r[:2], _sink_ref(*r[2:6]), *r[6:9], *_event(*r[9:])]) for r in rows]


def describe_rows(db: sqlite3.Connection, where: str, *values: object) -> dict[int, dict[str, Any]]:
    """Return the matching rows by `seq`, in the form shown to people, with secrets masked."""
    rows = db.execute(
        "SELECT seq, coalesce(outbox_events.id, '') AS id, job AS job_id,"
        " coalesce(kind, 'unknown') AS sink, CAST(config AS BLOB) AS 'to',"
        " CASE WHEN parked THEN 'parked' ELSE 'pending' END AS state,"
        f" attempts, queued_at, outbox.error FROM {ROWS} WHERE {where}",
        values,
    )
    return {row.pop("seq"): row | {"to": shown(_text(row["to"]))} for row in as_dicts(rows)}


def remove(db: sqlite3.Connection, seq: int) -> tuple[str, str] | None:
    """Delete a row, and its event and sink if now unused. Return its lane, or None if absent."""
    row = db.execute("SELECT event, target, sink FROM outbox WHERE seq = ?", [seq]).fetchone()
    if row is None:
        return None
    event, target, sink = row
    db.execute("DELETE FROM outbox WHERE seq = ?", [seq])
    db.execute(
        "DELETE FROM outbox_events WHERE number = ?"
        " AND NOT EXISTS (SELECT 1 FROM outbox WHERE event = number)",
        [event],
    )
    _promote(db, target, sink)
    _forget_if_idle(db, sink)
    return target, sink


def redirect(db: sqlite3.Connection, rows: Collection[int], sink: SinkRef) -> None:
    """Queue these rows afresh for another sink, except for events that already wait for it."""
    lanes = {lane for seq in rows if (lane := _lane_of(db, seq))}
    _register(db, sink)
    for seq in rows:
        duplicates = db.execute(
            "SELECT seq FROM outbox INDEXED BY outbox_by_event WHERE sink = ? AND seq != ?"
            " AND event = (SELECT event FROM outbox WHERE seq = ?)",
            (sink.id, seq, seq),
        ).fetchall()
        db.execute(
            "UPDATE outbox SET sink = ?, parked = 0, due = NULL, attempts = 0, queued_at = ?,"
            " error = NULL, reported_at = NULL, file = NULL, position = NULL WHERE seq = ?",
            (sink.id, time.time(), seq),
        )
        if duplicates:
            remove(db, seq)
    for target, old in lanes:
        reorder(db, target, sink.id)
        _promote(db, target, old)
        _forget_if_idle(db, old)


def reorder(db: sqlite3.Connection, target: str, sink: str) -> None:
    """Give a lane's due time to its oldest row, after older rows may have joined the lane."""
    db.execute("UPDATE outbox SET due = NULL WHERE target = ? AND sink = ?", (target, sink))
    _promote(db, target, sink)


def move_lanes(db: sqlite3.Connection, old: str, new: str) -> None:
    """Merge one target's waiting events into another's lanes, within the caller's transaction."""
    query = "SELECT DISTINCT sink FROM outbox WHERE target = ?"
    for (sink,) in db.execute(query, [old]).fetchall():
        db.execute("UPDATE outbox SET target = ? WHERE target = ? AND sink = ?", (new, old, sink))
        reorder(db, new, sink)


def _readdress(
    db: sqlite3.Connection, target: str, sinks: Sequence[SinkRef], incomplete: Collection[str]
) -> None:
    # `siblings` lists the sinks that the target had when the lane's newest event was queued.
    lanes = db.execute(
        f"SELECT {_SINK}, coalesce(siblings, '') FROM {ROWS}"
        " WHERE seq IN (SELECT max(seq) FROM outbox WHERE target = ? GROUP BY sink)",
        [target],
    ).fetchall()
    by_id = {sink.id: sink for sink in sinks}
    for sink in by_id.keys() & {row[0] for row in lanes}:
        _register(db, by_id[sink])
    gone = {_sink_ref(*row[:4]): row[4].split() for row in lanes if row[0] not in by_id}
    for old, new in successors(gone, sinks).items():
        if new.id in incomplete:
            continue
        # Update all the target's events, so that no other lane takes this sink for a new one.
        db.execute(
            "UPDATE outbox_events SET siblings = replace(siblings, ?, ?)"
            " WHERE number IN (SELECT event FROM outbox WHERE target = ?)",
            (old.id, new.id, target),
        )
        rows = db.execute("SELECT seq FROM outbox WHERE target = ? AND sink = ?", (target, old.id))
        redirect(db, [seq for (seq,) in rows], new)


def _readdress_digests(
    db: sqlite3.Connection, current: Mapping[str, Sequence[SinkRef]], incomplete: Collection[str]
) -> None:
    newest = "seq IN (SELECT max(seq) FROM outbox WHERE target = ? GROUP BY sink)"
    queued = {entry.sink: entry.targets for entry in read_entries(db, newest, DIGEST)}
    for old, new in follow_edits(db, current, queued, incomplete).items():
        rows = db.execute("SELECT seq FROM outbox WHERE target = ? AND sink = ?", (DIGEST, old.id))
        if seqs := [seq for (seq,) in rows]:
            redirect(db, seqs, new)


def _clear_report(db: sqlite3.Connection, target: str, sink: str, queued_at: float) -> None:
    """Let a lane be reported again once it has delivered an event newer than its last report."""
    parked = "target = ? AND sink = ? AND parked = 1"
    query = f"SELECT max(reported_at) FROM outbox WHERE {parked}"
    if 0 < (db.execute(query, (target, sink)).fetchone()[0] or 0) < queued_at:
        db.execute(f"UPDATE outbox SET reported_at = 0 WHERE {parked}", (target, sink))


def _event(id: str | None, job: str | None, body: bytes | None) -> tuple[Any, str | None]:
    """Return a stored event and None, or a stub of it and the reason why it is unreadable."""
    try:
        if isinstance(event := unpacked(body or b""), dict) and "id" in event:
            return event, None
        reason = "it is not an event"
    except (Damaged, ValueError, RecursionError) as error:
        reason = str(error)
    return {"id": id, "job_id": job}, f"the stored event is damaged: {reason}"


def _text(stored: bytes | None) -> str:
    try:
        return (stored or b"").decode()
    except UnicodeDecodeError:
        return ""  # a guess at a damaged URL could send the event to a stranger


def _lane_of(db: sqlite3.Connection, seq: int) -> tuple[str, str] | None:
    row = db.execute("SELECT target, sink FROM outbox WHERE seq = ?", [seq]).fetchone()
    return (row[0], row[1]) if row else None


def _register(db: sqlite3.Connection, sink: SinkRef) -> None:
    # The id is a hash of the other columns, so a row that differs is damaged and is repaired.
    db.execute(
        "INSERT INTO sinks (id, kind, config, operator) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, config = excluded.config"
        " WHERE kind != excluded.kind OR config != excluded.config",
        sink,
    )


def _forget_if_idle(db: sqlite3.Connection, sink: str) -> None:
    # A sink's config may hold a secret, so it is not kept after the last delivery.
    db.execute(
        "DELETE FROM sinks WHERE id = ?"
        " AND NOT EXISTS (SELECT 1 FROM outbox WHERE sink = sinks.id)",
        (sink,),
    )


def _promote(db: sqlite3.Connection, target: str, sink: str) -> None:
    """Make the first row of a lane due, unless it is waiting for a retry."""
    # An untried first row with a future due time is a delayed notice. It becomes due too, so that
    # the delivery worker sees what has been queued behind it.
    db.execute(
        "UPDATE outbox SET due = min(queued_at, :now)"
        " WHERE (due IS NULL OR (due > :now AND NOT attempts)) AND seq ="
        " (SELECT min(seq) FROM outbox WHERE target = :target AND sink = :sink AND parked = 0)",
        {"now": time.time(), "target": target, "sink": sink},
    )
