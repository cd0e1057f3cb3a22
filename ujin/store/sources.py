"""The sources that watchlists and the feed reader follow."""

import json
import time
from typing import Any, NamedTuple

from ujin.errors import ConfigError, NotFound
from ujin.store.database import Database, as_dicts, row_id

#: The owner of the targets that hold the sources' baselines and cadences.
OWNER = ":sources"


class FollowedSource(NamedTuple):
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
        """That of its target."""
        return f"source-{self.id}"


_WRITTEN = FollowedSource._fields[:7]


class Sources:
    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[FollowedSource]:
        return self._select("")

    def get(self, source: int) -> FollowedSource:
        for found in self._select("WHERE id = ?", row_id(source)):
            return found
        raise NotFound(f"there is no source {source}")

    def _select(self, condition: str, *values: object) -> list[FollowedSource]:
        with self._db.reading() as db:
            rows = db.execute(f"SELECT * FROM sources {condition} ORDER BY id", values)
            found = [FollowedSource(**row) for row in as_dicts(rows, "tags", "settings")]
        return [
            s._replace(tags=tuple(s.tags), active=bool(s.active), operator=bool(s.operator))
            for s in found
        ]

    def put(self, *sources: FollowedSource, most: int | None = None) -> list[FollowedSource]:
        """Those with no id are new. None is added if callers would then have more than `most`."""
        ids = []
        updates = ", ".join(f"{name} = excluded.{name}" for name in _WRITTEN)
        with self._db.writing() as db:
            for source in sources:
                row = (
                    *source[:4],
                    json.dumps(source.tags),
                    json.dumps(source.settings),
                    source.operator,
                )
                written = db.execute(
                    f"INSERT INTO sources ({', '.join(_WRITTEN)}, id, created_at)"
                    f" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET {updates}",
                    (*row, source.id or None, time.time()),
                )
                ids.append(source.id or written.lastrowid or 0)
            if most and not all(source.id for source in sources):
                query = "SELECT count(*) FROM sources WHERE NOT operator"
                if db.execute(query).fetchone()[0] > most:
                    raise ConfigError(f"there are {most} sources already (UJIN_MAX_CALLER_SOURCES)")
        return list(map(self.get, ids))

    def note(self, source: int, error: str | None) -> None:
        with self._db.writing() as db:
            query = "UPDATE sources SET checked_at = ?, error = ? WHERE id = ?"
            db.execute(query, (time.time(), error, source))

    def delete(self, source: FollowedSource) -> None:
        """Its items stay, as orphans."""
        with self._db.writing() as db:
            db.execute("DELETE FROM sources WHERE id = ?", [source.id])
            db.execute("DELETE FROM targets WHERE owner = ? AND key = ?", (OWNER, source.key))
