"""The entries of each `ujin.cache.Cache` that is backed by the database."""

import json
import zlib
from dataclasses import dataclass
from typing import Any

from ujin.store.database import Database

_COMPRESS_ABOVE_CHARS = 1024


@dataclass
class CacheStore:
    """The rows of the cache called `name`. A value is JSON text, or zlib's bytes if it is long."""

    database: Database
    name: str
    ttl_secs: float
    max_entries: int | None

    def get(self, key: str, now: float) -> Any:
        """Return a key's value, or None. An entry stored under a longer TTL obeys this one too."""
        with self.database.reading() as db:
            row = db.execute(
                "SELECT body FROM cache WHERE name = ? AND key = ? AND expires > ? AND stored > ?",
                (self.name, key, now, now - self.ttl_secs),
            ).fetchone()
        return row and json.loads(zlib.decompress(row[0]) if isinstance(row[0], bytes) else row[0])

    def put(self, key: str, value: Any, now: float) -> None:
        """Store a value, and delete the expired entries and the oldest beyond `max_entries`."""
        text = json.dumps(value)
        body = zlib.compress(text.encode(), 1) if len(text) > _COMPRESS_ABOVE_CHARS else text
        with self.database.writing() as db:
            row = self.name, key, now, now + self.ttl_secs, body
            db.execute("REPLACE INTO cache VALUES (?, ?, ?, ?, ?)", row)
            db.execute("DELETE FROM cache WHERE expires <= ?", (now,))
            if self.max_entries is not None:
                db.execute(
                    "DELETE FROM cache WHERE rowid IN (SELECT rowid FROM cache WHERE name = ?"
                    " ORDER BY stored DESC, rowid DESC LIMIT -1 OFFSET ?)",
                    (self.name, self.max_entries),
                )
