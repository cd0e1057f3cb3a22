"""The sources that watchlists and the feed reader follow."""

import json
import time
from typing import Any, NamedTuple

from ujin.errors import ConfigError, NotFound
from ujin.store.database import Database, as_dicts, row_id

#: The owner of the targets that hold the sources' baselines and cadences.
OWNER = ":sources"


class FollowedSource(NamedTuple):
    """A feed or a page whose entries become items."""

    name: str
    url: str
    source_type: str = "rss"
    active: bool = True
    tags: tuple[str, ...] = ()
    settings: dict[str, Any] | None = None
    #: Whether the operator wrote its address, and not a caller.
    operator: bool = True
    id: int = 0
    created_at: float = 0.0
    checked_at: float | None = None
    error: str | None = None

    @property
    def key(self) -> str:
        """The key of the target that polls this source."""
        return f"source-{self.id}"


_WRITTEN = FollowedSource._fields[:7]


class Sources:
    """Reads and writes the table of followed sources."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[FollowedSource]:
        return self._select("")

    def get(self, source: int) -> FollowedSource:
        for stored in self._select("WHERE id = ?", row_id(source)):
            return stored
        raise NotFound(f"there is no source {source}")

    def _select(self, condition: str, *values: object) -> list[FollowedSource]:
        with self._db.reading() as db:
            rows = db.execute(f"SELECT * FROM sources {condition} ORDER BY id", values)
            stored = [FollowedSource(**row) for row in as_dicts(rows, "tags", "settings")]
        return [
            s._replace(tags=tuple(s.tags), active=bool(s.active), operator=bool(s.operator))
            for s in stored
        ]

    def put(self, *sources: FollowedSource, limit: int | None = None) -> list[FollowedSource]:
        """Update these sources, and add those that have no id.

        Raise `ConfigError`, and add none, if callers would then have more than `limit` sources.
        """
        ids = []
        updates = ", ".join(f"{name} = excluded.{name}" for name in _WRITTEN)
        with self._db.writing() as db:
            for source in sources:
                tags, settings = json.dumps(source.tags), json.dumps(source.settings)
                row = (*source[:4], tags, settings, source.operator)
                written = db.execute(
                    f"INSERT INTO sources ({', '.join(_WRITTEN)}, id, created_at)"
                    f" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET {updates}",
                    (*row, source.id or None, time.time()),
                )
                ids.append(source.id or written.lastrowid or 0)
            if limit and not all(source.id for source in sources):
                query = "SELECT count(*) FROM sources WHERE NOT operator"
                if db.execute(query).fetchone()[0] > limit:
                    message = f"there are {limit} sources already (UJIN_MAX_CALLER_SOURCES)"
                    raise ConfigError(message)
        return list(map(self.get, ids))

    def record_poll(self, source: int, error: str | None) -> None:
        """Record that a source has just been polled, with the poll's error if it had one."""
        with self._db.writing() as db:
            query = "UPDATE sources SET checked_at = ?, error = ? WHERE id = ?"
            db.execute(query, (time.time(), error, source))

    def delete(self, source: FollowedSource) -> None:
        """Delete a source and its target. Its items stay, with only its name."""
        with self._db.writing() as db:
            query = "UPDATE items SET source_name = ? WHERE source_id = ?"
            db.execute(query, (source.name, source.id))
            db.execute("DELETE FROM sources WHERE id = ?", [source.id])
            db.execute("DELETE FROM targets WHERE owner = ? AND key = ?", (OWNER, source.key))
