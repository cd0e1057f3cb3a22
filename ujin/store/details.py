"""Facts that expire: the details of products, and the ids of channels."""

from ujin.store.database import Database


class DetailStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, key: str, now: float) -> str | None:
        with self._db.reading() as db:
            query = "SELECT body FROM details WHERE key = ? AND expires > ?"
            row = db.execute(query, (key, now)).fetchone()
        return str(row[0]) if row else None

    def put(self, key: str, text: str, now: float, expires: float) -> None:
        with self._db.writing() as db:
            db.execute("DELETE FROM details WHERE expires <= ?", (now,))
            db.execute("REPLACE INTO details VALUES (?, ?, ?)", (key, expires, text))
