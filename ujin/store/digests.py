"""Gathers the changes for a sink that has a `digest`, until they are due as one event.

A change is gathered in its own transaction. Another transaction later moves all that a sink has
gathered into the outbox, so a kill neither loses nor repeats any of it.
"""

import math
import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

from ujin.diff.net import net_diff
from ujin.store.addresses import SinkRef, successors
from ujin.store.destinations import plan_of
from ujin.store.history import packed, unpacked
from ujin.store.watches import name_and_tags, rows_sending_to, watches_in

#: Digests wait in the outbox under this in the place of a target. Each lists its own `targets`.
DIGEST = "digest"

#: Of one watch's events that a `template` has worded, a digest keeps this many.
_MAX_MESSAGES = 5


def register(db: sqlite3.Connection, sinks: Collection[SinkRef], now: float) -> None:
    """Note the sinks that have a plan, so that any process can send their messages when due."""
    for sink in sinks:
        if plan := plan_of(db, sink):
            db.execute(
                "INSERT OR IGNORE INTO digests"
                " (id, kind, config, operator, health_due, minor_changes)"
                " SELECT ?, ?, ?, ?, ?, total(minor_changes) FROM targets"
                " WHERE instr(traits, substr(?1, 1, 8))",
                (*sink, plan.next_health(now)),
            )


def gather(
    db: sqlite3.Connection, target: str, sink: SinkRef, events: Sequence[dict[str, Any]]
) -> None:
    """Add the events of one change to what a target has waiting for a sink's next digest."""
    plan, now = plan_of(db, sink), time.time()
    assert plan
    register(db, [sink], now)
    db.execute("UPDATE digests SET due = ? WHERE id = ? AND due ISNULL", (plan.due(now), sink.id))
    last = events[-1]
    if "event" in last and "payload" not in last:  # a notice, which the health line will tell
        return
    query = "SELECT body FROM digest_changes WHERE sink = ? AND target = ?"
    row = db.execute(query, (sink.id, target)).fetchone()
    waiting = unpacked(row[0]) if row else {"count": 0, "diff": None, "messages": []}
    # The events that a transform has made of one change may each have its whole diff.
    diffs = [diff for diff, _ in groupby(e.get("matched") or e.get("diff") for e in events) if diff]
    for diff in diffs:
        waiting["diff"] = net_diff(waiting["diff"], diff) if waiting["diff"] else diff
    waiting["count"] += bool(diffs)
    worded = (event.get(name) for event in events for name in ("message", "summary", "reason"))
    messages = [*waiting["messages"], *filter(None, worded)]
    waiting["messages"] = messages[-_MAX_MESSAGES:]
    if str(last.get("message") or "").strip():
        waiting["untold"] = waiting.get("untold", 0) + len(messages[:-_MAX_MESSAGES])
    else:
        waiting.pop("untold", None)
    waiting |= {name: last.get(name) for name in ("job_id", "url", "payload")}
    db.execute("REPLACE INTO digest_changes VALUES (?, ?, ?)", (sink.id, target, packed(waiting)))


def follow_edits(
    db: sqlite3.Connection,
    current: Mapping[str, Sequence[SinkRef]],
    queued: Mapping[SinkRef, Collection[str]],
    incomplete: Collection[str],
) -> dict[SinkRef, SinkRef]:
    """Find what each digest's sink was edited into, and give that one the waiting changes.

    `current` gives the sinks of each target, and must not be registered yet. `queued` gives the
    targets of each sink's digests in the outbox. Only a sink of those targets, or of those whose
    changes wait, can be a successor, so that no digest reaches somebody else.
    """
    query = "SELECT id, kind, config, operator FROM digests"
    known = [SinkRef._make([*row[:3], bool(row[3])]) for row in db.execute(query)]
    ids = [sink.id for sink in known]
    gone = {sink: ids for sink in (*known, *queued) if not rows_sending_to(db, sink.id)}
    moves = {}
    for old in gone:
        waiting = db.execute("SELECT target FROM digest_changes WHERE sink = ?", [old.id])
        targets = {*queued.get(old, ()), *(target for (target,) in waiting)}
        sinks = {sink for target in targets for sink in current.get(target, ())}
        new = successors(gone, [sink for sink in sinks if plan_of(db, sink)]).get(old)
        if new and new.id not in incomplete:
            moves[old] = new
            _hand_over(db, old, new)
        # A sink's config may hold a secret, so it is not kept once nothing waits for it.
        db.execute(
            "DELETE FROM digests WHERE id = ?1"
            " AND NOT EXISTS (SELECT 1 FROM digest_changes WHERE sink = ?1)",
            [old.id],
        )
    return moves


def _hand_over(db: sqlite3.Connection, old: SinkRef, new: SinkRef) -> None:
    """Move the waiting changes, which are then due as soon as either sink would send them."""
    plan, now = plan_of(db, new), time.time()
    assert plan
    register(db, [new], now)
    db.execute("UPDATE OR IGNORE digest_changes SET sink = ? WHERE sink = ?", (new.id, old.id))
    db.execute(
        "UPDATE digests SET due = min(old.due, ?), minor_changes = old.minor_changes"
        " FROM digests AS old WHERE digests.id = ? AND old.id = ? AND old.due NOTNULL",
        (plan.due(now), new.id, old.id),
    )


def next_due(db: sqlite3.Connection) -> float:
    query = "SELECT min(min(coalesce(due, 9e999), health_due)) FROM digests"
    due: float | None = db.execute(query).fetchone()[0]
    return math.inf if due is None else due


def take_due(db: sqlite3.Connection, now: float) -> list[tuple[SinkRef, dict[str, Any]]]:
    """Empty the digests that are due, and return an event for each."""
    query = "SELECT id, kind, config, operator, due, health_due, minor_changes FROM digests"
    rows = db.execute(f"{query} WHERE due <= ?1 OR health_due <= ?1", [now]).fetchall()
    events = []
    for *ref, due, health_due, minor_before in rows:
        sink = SinkRef(ref[0], ref[1], ref[2], bool(ref[3]))
        plan, watches = plan_of(db, sink), watches_in(db, sink=sink.id)
        # A health message takes the waiting changes along, or it would say that there are none.
        query = "DELETE FROM digest_changes WHERE sink = ? RETURNING target, body"
        changes = {row: unpacked(body) for row, body in db.execute(query, [sink.id]).fetchall()}
        minor = sum(watch["minor_changes"] for watch in watches)
        if watches and plan:
            next_health = plan.next_health(now) if health_due <= now else health_due
            query = "UPDATE digests SET due = NULL, health_due = ?, minor_changes = ? WHERE id = ?"
            db.execute(query, (next_health, minor, sink.id))
        else:  # the sink was edited or removed, and this is the last that it had waiting
            db.execute("DELETE FROM digests WHERE id = ?", [sink.id])
        if watches or changes:
            id = f"{sink.id}-{min(due or math.inf, health_due):.3f}"
            head: dict[str, Any] = {"event": "digest", "id": id}
            head["targets"] = sorted({*changes, *rows_sending_to(db, sink.id)})
            counts = {"job_id": DIGEST, "ts": now, "minor": max(0, minor - int(minor_before))}
            events.append((sink, head | counts | _contents(db, changes, watches)))
    return events


def _contents(
    db: sqlite3.Connection, changes: dict[str, dict[str, Any]], watches: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return the changes under their targets' present names and tags, and the watches' health."""
    named = [change | name_and_tags(db, row) for row, change in changes.items()]
    states = [watch["state"] for watch in watches]
    blind = [
        {name: watch[name] for name in ("key", "name", "url", "outcome", "error")}
        for watch in watches
        if watch["state"] == "failing"
    ]
    health = {state: states.count(state) for state in ("healthy", "paused", "new")}
    return {"changes": named, "health": health | {"blind": blind}}
