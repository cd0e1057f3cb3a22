"""Into how many shards each targets file was last split."""

from collections.abc import Sequence
from typing import NamedTuple

from ujin.store.database import Database


class Split(NamedTuple):
    total: int
    #: A hash of the list of targets at the time that hosts moved, if they have.
    quiet_for: str | None


class Splits:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, owner: str | None) -> Split | None:
        """A file that has been polled whole was one shard."""
        with self._db.reading() as db:
            query = "SELECT total, quiet_for FROM splits WHERE owner = ?"
            whole = "SELECT 1, NULL FROM targets WHERE owner = ?"
            row = (
                db.execute(query, [owner or ""]).fetchone() or db.execute(whole, [owner]).fetchone()
            )
            return Split(*row) if row else None

    def put(self, owner: str | None, split: Split, gone: Sequence[str]) -> None:
        """Forget the targets with the signatures `gone`, but for their events that still wait."""
        with self._db.writing() as db:
            db.execute("REPLACE INTO splits VALUES (?, ?, ?)", (owner or "", *split))
            query, wanted = "SELECT id, signature FROM targets WHERE owner IS ?", set(gone)
            rows = [[row] for row, signature in db.execute(query, [owner]) if signature in wanted]
            db.executemany("DELETE FROM targets WHERE id = ?", rows)
