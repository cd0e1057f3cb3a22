"""The scrape cache on disk. Its entries are soon stale, so one that no longer fits is a miss."""

import zlib

from ujin.store.database import Database


class ScrapeStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, key: str, since: float) -> str | None:
        with self._db.reading() as db:
            query = "SELECT body FROM scrapes WHERE key = ? AND checked_at > ?"
            row = db.execute(query, (key, since)).fetchone()
        return zlib.decompress(row[0]).decode() if row else None

    def put(self, key: str, text: str, checked_at: float, since: float, most: int) -> None:
        """Also drops the entries from before `since`, and the oldest beyond `most`."""
        body = zlib.compress(text.encode(), 1)
        with self._db.writing() as db:
            db.execute("REPLACE INTO scrapes VALUES (?, ?, ?)", (key, checked_at, body))
            db.execute(
                "DELETE FROM scrapes WHERE checked_at <= max(?, coalesce("
                "(SELECT checked_at FROM scrapes ORDER BY checked_at DESC LIMIT 1 OFFSET ?), 0))",
                (since, most),
            )
