"""Stores how a rendered page looked in each version. A screenshot is deleted with its version."""

import sqlite3

from ujin.errors import NotFound
from ujin.store.database import Database, row_id

#: The most bytes of one screenshot, and of all those of one target.
MAX_IMAGE_BYTES, MAX_TARGET_BYTES = 2 * 1024 * 1024, 16 * 1024 * 1024


class ScreenshotStore:
    """Reads the screenshots of targets. `add_screenshot` writes them."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def versions(self, target: str) -> set[int]:
        """Return the versions that have a screenshot."""
        with self._db.reading() as db:
            rows = db.execute("SELECT version FROM screenshots WHERE target = ?", [target])
            return {version for (version,) in rows}

    def get(self, target: str, version: int) -> bytes:
        with self._db.reading() as db:
            query = "SELECT image FROM screenshots WHERE target = ? AND version = ?"
            if (row := db.execute(query, (target, row_id(version))).fetchone()) is None:
                raise NotFound(f"version {version} has no screenshot")
        return bytes(row[0])


def add_screenshot(db: sqlite3.Connection, target: str, image: bytes) -> None:
    """Give an image to the target's latest version, unless that has one, and trim the oldest.

    A poll that found no change counts too, so that the first change after the option was turned on
    has something to be shown beside.
    """
    if len(image) > MAX_IMAGE_BYTES:
        return
    added = db.execute(
        "INSERT OR IGNORE INTO screenshots SELECT target, version, ? FROM snapshots"
        " WHERE target = ? ORDER BY version DESC LIMIT 1",
        (image, target),
    )
    if added.rowcount:
        db.execute(
            "DELETE FROM screenshots WHERE rowid IN (SELECT id FROM (SELECT rowid AS id,"
            " sum(length(image)) OVER (ORDER BY version DESC) AS size FROM screenshots"
            " WHERE target = ?) WHERE size > ?)",
            (target, MAX_TARGET_BYTES),
        )
