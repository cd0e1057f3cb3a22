"""Stores the destinations that were set up in the dashboard, each under its name."""

import json
import sqlite3
import time
from collections.abc import Mapping
from typing import Any

from ujin.adapt.digest import DigestPlan
from ujin.errors import Conflict
from ujin.store.addresses import SinkRef, destination_of
from ujin.store.database import Database

_MAX_DESTINATIONS = 100


class Destinations:
    """Reads and writes the table of destinations. Each is the config of a `notify` sink."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> dict[str, dict[str, Any]]:
        with self._db.reading() as db:
            rows = db.execute("SELECT name, config FROM destinations ORDER BY name COLLATE NOCASE")
            return {name: json.loads(config) for name, config in rows}

    def put(self, name: str, config: Mapping[str, Any]) -> list[int]:
        """Store a destination, and return the rows of the outbox that wait for it."""
        with self._db.writing() as db:
            db.execute("REPLACE INTO destinations VALUES (?, ?)", (name, json.dumps(config)))
            if db.execute("SELECT count(*) FROM destinations").fetchone()[0] > _MAX_DESTINATIONS:
                raise Conflict(f"there may be {_MAX_DESTINATIONS} destinations; delete one first")
            _plan_again(db, name)
            rows = db.execute("SELECT seq, kind, config FROM outbox JOIN sinks ON sinks.id = sink")
            return [seq for seq, *sink in rows if destination_of(*sink) == name]

    def delete(self, name: str) -> None:
        with self._db.writing() as db:
            db.execute("DELETE FROM destinations WHERE name = ?", [name])


def plan_of(db: sqlite3.Connection, sink: SinkRef) -> DigestPlan | None:
    """Return when a sink wants its digests and health messages, or None if it wants neither.

    A sink that says nothing of them has the plan of its destination.
    """
    if sink.kind != "notify":
        return None
    if (plan := DigestPlan.of(sink.config)) or not (name := destination_of(*sink[1:3])):
        return plan
    row = db.execute("SELECT config FROM destinations WHERE name = ?", [name]).fetchone()
    return DigestPlan.of(row[0]) if row else None


def _plan_again(db: sqlite3.Connection, name: str) -> None:
    """Give the digests that wait for a destination the times that it now has."""
    now = time.time()
    for row in db.execute("SELECT id, kind, config FROM digests").fetchall():
        if destination_of(*row[1:]) == name:
            plan = plan_of(db, SinkRef(*row)) or DigestPlan(None, None, "UTC")
            db.execute(
                "UPDATE digests SET due = iif(due ISNULL, NULL, ?), health_due = ? WHERE id = ?",
                (plan.due(now), plan.next_health(now), row[0]),
            )
