"""Gathers the changes for a sink that has a `digest`, until they are due as one event.

A change is gathered in its own transaction. Another transaction later moves all that a sink has
gathered into the outbox, so a kill neither loses nor repeats any of it.
"""

import math
import sqlite3
import time
from collections.abc import Callable, Collection
from typing import Any

from ujin.diff.net import net_diff
from ujin.store.addresses import SinkRef
from ujin.store.destinations import plan_of
from ujin.store.history import packed, unpacked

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


def gather(db: sqlite3.Connection, target: str, sink: SinkRef, event: dict[str, Any]) -> None:
    """Add an event to what a target has waiting for a sink's next digest."""
    plan, now = plan_of(db, sink), time.time()
    assert plan
    register(db, [sink], now)
    db.execute("UPDATE digests SET due = ? WHERE id = ? AND due ISNULL", (plan.due(now), sink.id))
    if "event" in event and "payload" not in event:  # a notice, which the health line will tell
        return
    query = "SELECT body FROM digest_changes WHERE sink = ? AND target = ?"
    row = db.execute(query, (sink.id, target)).fetchone()
    waiting = unpacked(row[0]) if row else {"count": 0, "diff": None, "messages": []}
    if diff := event.get("matched") or event.get("diff"):
        waiting["diff"] = net_diff(waiting["diff"], diff) if waiting["diff"] else diff
        waiting["count"] += 1
    worded = (event.get(name) for name in ("message", "summary", "reason"))
    waiting["messages"] = [*waiting["messages"], *filter(None, worded)][-_MAX_MESSAGES:]
    waiting |= {name: event.get(name) for name in ("job_id", "url", "payload")}
    db.execute("REPLACE INTO digest_changes VALUES (?, ?, ?)", (sink.id, target, packed(waiting)))


def next_due(db: sqlite3.Connection) -> float:
    query = "SELECT min(min(coalesce(due, 9e999), health_due)) FROM digests"
    due: float | None = db.execute(query).fetchone()[0]
    return math.inf if due is None else due


def take_due(
    db: sqlite3.Connection, now: float, watches_of: Callable[[str], list[dict[str, Any]]]
) -> list[tuple[SinkRef, dict[str, Any]]]:
    """Empty the digests that are due, and return an event for each."""
    query = "SELECT id, kind, config, operator, due, health_due, minor_changes FROM digests"
    rows = db.execute(f"{query} WHERE due <= ?1 OR health_due <= ?1", [now]).fetchall()
    events = []
    for *ref, due, health_due, minor_before in rows:
        sink = SinkRef(ref[0], ref[1], ref[2], bool(ref[3]))
        plan, watches = plan_of(db, sink), watches_of(sink.id)
        # A health message takes the waiting changes along, or it would say that there are none.
        query = "DELETE FROM digest_changes WHERE sink = ? RETURNING body"
        changes = [unpacked(body) for (body,) in db.execute(query, [sink.id]).fetchall()]
        minor = sum(watch["minor_changes"] for watch in watches)
        if watches and plan:
            next_health = plan.next_health(now) if health_due <= now else health_due
            query = "UPDATE digests SET due = NULL, health_due = ?, minor_changes = ? WHERE id = ?"
            db.execute(query, (next_health, minor, sink.id))
        else:  # the sink was edited or removed, and this is the last that it had waiting
            db.execute("DELETE FROM digests WHERE id = ?", [sink.id])
        if watches or changes:
            head = {"event": "digest", "id": f"{sink.id}-{min(due or math.inf, health_due):.3f}"}
            counts = {"job_id": "digest", "ts": now, "minor": max(0, minor - int(minor_before))}
            events.append((sink, head | counts | _contents(changes, watches)))
    return events


def _contents(changes: list[dict[str, Any]], watches: list[dict[str, Any]]) -> dict[str, Any]:
    by_key = {watch["key"]: watch for watch in watches}
    for change in changes:
        watch = by_key.get(change["job_id"], {})
        change |= {"name": watch.get("name"), "tags": watch.get("tags", [])}
    states = [watch["state"] for watch in watches]
    blind = [
        {name: watch[name] for name in ("key", "name", "url", "outcome", "error")}
        for watch in watches
        if watch["state"] == "failing"
    ]
    health = {state: states.count(state) for state in ("healthy", "paused", "new")}
    return {"changes": changes, "health": health | {"blind": blind}}
