"""The cookies that sites have set, in jars that outlast a run."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from ujin.store.database import Database


class StoredCookie(NamedTuple):
    """A cookie as it is kept in the database."""

    #: A leading dot means that the cookie is for subdomains too.
    domain: str
    path: str
    name: str
    value: str | None
    secure: bool
    expires: float | None
    #: Whether the cookie is hidden from a page's scripts.
    http_only: bool


class CookieStore:
    """Loads and saves a whole jar by its name."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def load(self, jar: str) -> list[StoredCookie]:
        with self._db.reading() as db:
            rows = db.execute(
                f"SELECT {', '.join(StoredCookie._fields)} FROM cookies"
                " WHERE jar = ? AND coalesce(expires, 9e999) > ? ORDER BY rowid",
                (jar, time.time()),
            )
            return list(map(StoredCookie._make, rows))

    def save(self, jar: str, cookies: Iterable[StoredCookie]) -> None:
        with self._db.writing() as db:
            db.execute("DELETE FROM cookies WHERE jar = ?", (jar,))
            db.executemany(
                "INSERT INTO cookies VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [(jar, *c) for c in cookies]
            )
