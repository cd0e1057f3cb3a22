"""Stores how far the changes of each target have been read.

A target gets its row with its first change, and whatever was stored before that counts as read.
So the history that an older ujin left is no news after an upgrade.
"""

import sqlite3
import time
from collections.abc import Mapping
from typing import NamedTuple

from ujin.store.database import Database, row_id


class Unread(NamedTuple):
    """The unread versions of a target, which are those after `read` and up to `latest`."""

    target: str
    read: int
    latest: int
    #: False if all of them are minor.
    has_alert: bool


class Inbox:
    """Lists the targets that have unread changes, and marks changes as read."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def unread(self) -> list[Unread]:
        """Return the targets with unread changes, starting with the one that alerted last."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT target, read, latest, alert > read FROM inbox WHERE latest > read"
                " ORDER BY alerted_at DESC"
            )
            return [Unread._make([*row[:3], bool(row[3])]) for row in rows]

    def mark_read(self, versions: Mapping[str, int]) -> int:
        """Mark each target as read up to a version, and return a number that `undo` takes."""
        mark = time.time_ns()
        with self._db.writing() as db:
            db.executemany(
                "UPDATE inbox SET read_before = read, read = min(?2, latest), mark = ?3"
                " WHERE target = ?1 AND read < ?2",
                [(target, row_id(version), mark) for target, version in versions.items()],
            )
        return mark

    def undo(self, mark: int) -> None:
        with self._db.writing() as db:
            query = "UPDATE inbox SET read = min(read, read_before), mark = NULL WHERE mark = ?"
            db.execute(query, [row_id(mark)])


def add_unread(db: sqlite3.Connection, target: str) -> None:
    """Note that a target's newest snapshot is unread, within the caller's transaction."""
    # The versions begin again at 1 if none was kept, hence each `min`.
    db.execute(
        "INSERT INTO inbox (target, read, latest, alert, alerted_at)"
        " SELECT target, version - 1, version, iif(minor ISNULL, version, 0), ts FROM snapshots"
        " WHERE target = ?1 AND NOT first"
        " AND version = (SELECT max(version) FROM snapshots WHERE target = ?1)"
        " ON CONFLICT (target) DO UPDATE SET read = min(read, excluded.read),"
        " latest = excluded.latest, alert = max(min(alert, excluded.read), excluded.alert),"
        " alerted_at = iif(excluded.alert, excluded.alerted_at, alerted_at)",
        [target],
    )
