"""Stores the alerts that a user has marked as noise, each with the rules that it gave."""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from ujin.errors import Conflict, NotFound
from ujin.grading.dismissals import NoiseRule
from ujin.store.database import Database, row_id

_MAX_PER_TARGET = 100


class Dismissal(NamedTuple):
    """One dismissed alert. A target has at most one for each version, which therefore names it."""

    version: int
    ts: float
    rules: tuple[NoiseRule, ...]


class Dismissals:
    """Reads and writes the table of dismissed alerts."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, target: str) -> list[Dismissal]:
        with self._db.reading() as db:
            return load_dismissals(db, target)

    def add(self, target: str, version: int, rules: Sequence[NoiseRule]) -> None:
        with self._db.writing() as db:
            if len(load_dismissals(db, target)) >= _MAX_PER_TARGET:
                raise Conflict(
                    f"a target may have {_MAX_PER_TARGET} dismissed alerts; undo some, or use"
                    " `selectors` or `exclude`"
                )
            row = target, version, time.time(), json.dumps(rules)
            db.execute("REPLACE INTO dismissals VALUES (?, ?, ?, ?)", row)

    def remove(self, target: str, version: int) -> None:
        with self._db.writing() as db:
            query = "DELETE FROM dismissals WHERE target = ? AND version = ?"
            if not db.execute(query, (target, row_id(version))).rowcount:
                raise NotFound(f"version {version} has not been dismissed")


def load_dismissals(db: sqlite3.Connection, target: str) -> list[Dismissal]:
    query = "SELECT version, ts, rules FROM dismissals WHERE target = ? ORDER BY version"
    return [
        Dismissal(version, ts, tuple(map(NoiseRule.load, json.loads(rules))))
        for version, ts, rules in db.execute(query, [target])
    ]
