"""Which shard of each targets file was last polled here."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from ujin.store.database import Database


class Split(NamedTuple):
    number: int
    total: int
    #: The origins of the targets that another node may have announced.
    quiet: list[str]


class Splits:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, owner: str | None) -> Split | None:
        """A file that has been polled whole was one shard."""
        with self._db.reading() as db:
            query = (
                "SELECT number, total, quiet FROM splits WHERE owner = coalesce(?1, '')"
                " UNION ALL SELECT 1, 1, '[]' FROM targets WHERE owner = ?1 LIMIT 1"
            )
            row = db.execute(query, [owner]).fetchone()
        return Split(row[0], row[1], json.loads(row[2])) if row else None

    def put(self, owner: str | None, split: Split, gone: Sequence[str]) -> None:
        """Forget the targets with the origins `gone`, but for their events that still wait."""
        with self._db.writing() as db:
            row = owner or "", split.number, split.total, json.dumps(split.quiet)
            db.execute("REPLACE INTO splits VALUES (?, ?, ?, ?)", row)
            query = "DELETE FROM targets WHERE origin = ? AND owner IS ?"
            db.executemany(query, [(origin, owner) for origin in gone])
