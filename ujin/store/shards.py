"""Records which shard of each targets file this database last polled."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from ujin.store.database import Database


class StoredShard(NamedTuple):
    """The shard `number` of `total` that a targets file was last polled as."""

    number: int
    total: int
    #: The origins of targets whose first poll is quiet, as another node may have announced them.
    quiet: list[str]


class ShardStore:
    """Stores one `StoredShard` for each targets file, which is named by `owner`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, owner: str | None) -> StoredShard | None:
        """Return a file's last shard. A file that was polled without sharding counts as 1 of 1."""
        with self._db.reading() as db:
            query = (
                "SELECT number, total, quiet FROM splits WHERE owner = coalesce(?1, '')"
                " UNION ALL SELECT 1, 1, '[]' FROM targets WHERE owner = ?1 LIMIT 1"
            )
            row = db.execute(query, [owner]).fetchone()
        return StoredShard(row[0], row[1], json.loads(row[2])) if row else None

    def put(self, owner: str | None, shard: StoredShard, gone: Sequence[str]) -> None:
        """Store the shard, and delete the targets whose origins are `gone`. Their events stay."""
        with self._db.writing() as db:
            row = owner or "", shard.number, shard.total, json.dumps(shard.quiet)
            db.execute("REPLACE INTO splits VALUES (?, ?, ?, ?)", row)
            query = "DELETE FROM targets WHERE origin = ? AND owner IS ?"
            db.executemany(query, [(origin, owner) for origin in gone])
