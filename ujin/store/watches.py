"""Lists the targets of a database with their tags and their health, and their changes together."""

import json
import sqlite3
from collections.abc import Collection, Mapping
from typing import Any

from ujin.config.secrets import hide_in_urls, without_credentials
from ujin.store.database import Database, as_dicts
from ujin.store.history import unpack_listing

# A target with no file or service leaves a row behind at each edit, and only the latest counts.
_CURRENT = (
    "removed_at IS NULL AND coalesce(owner, '') != ':sources' AND (owner NOTNULL OR NOT EXISTS"
    " (SELECT 1 FROM targets later WHERE later.owner ISNULL AND later.origin = targets.origin"
    " AND later.key = targets.key AND later.polled_at > targets.polled_at))"
)
_TAGGED = "(:tag ISNULL OR :tag IN (SELECT value FROM json_each(about, '$.tags')))"
_AMONG = "(:among ISNULL OR targets.id IN (SELECT value FROM json_each(:among)))"
# A target's traits hold the start of each of its sinks' ids.
_HAS_SINK = "instr(traits, substr(:sink, 1, 8))"
_NAME = "coalesce(json_extract(about, '$.name'), key)"
_TAGS = "coalesce(json_extract(about, '$.tags'), '[]')"
# A pause or a resume holds until the target's own `enabled` is edited.
_DISABLED = "json_extract(about, '$.disabled') NOTNULL"
_PAUSED = (
    "coalesce((SELECT NOT enabled FROM jobs WHERE realm IN (owner, ':jobs', ':targets')"
    f" AND jobs.id = key AND written != ({_DISABLED})), {_DISABLED})"
)
_SOURCE = "(SELECT source FROM snapshots WHERE target = targets.id ORDER BY version DESC LIMIT 1)"


class Watches:
    """Reads across targets. `among` narrows a listing to the targets with those row ids."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def describe(self, about: Mapping[str, Mapping[str, Any]]) -> None:
        """Store each target's `name`, `tags` and `disabled`. Most have none of them."""
        query = "SELECT id, about FROM targets WHERE about NOTNULL"
        with self._db.reading() as db:
            if len(about) == 1:
                stored = dict(db.execute(f"{query} AND id = ?", [*about]))
            else:
                stored = dict(db.execute(query))
        texts = ((json.dumps(keys) if keys else None, row) for row, keys in about.items())
        if changed := [(text, row) for text, row in texts if text != stored.get(row)]:
            with self._db.writing() as db:
                db.executemany("UPDATE targets SET about = ? WHERE id = ?", changed)

    def listing(self, tag: str | None = None, *, failing: bool = False) -> list[dict[str, Any]]:
        """Return a row for each target, by key."""
        with self._db.reading() as db:
            return watches_in(db, tag, failing=failing)

    def changes(
        self,
        since: float = 0.0,
        tag: str | None = None,
        limit: int = 1000,
        *,
        minor: bool = False,
        among: Collection[str] | None = None,
    ) -> list[dict[str, Any]]:
        """Return the changes after a time, newest first. First polls are left out."""
        values = {"since": since, "tag": tag, "limit": limit, "minor": minor}
        values["among"] = None if among is None else json.dumps([*among])
        names = "key", "name", "tags", "url", "version", "id", "ts", "minor", "diff"
        with self._db.reading() as db:
            rows = db.execute(
                f"SELECT key, {_NAME}, {_TAGS}, json_extract(source, '$[1].url'),"
                " snapshots.version, snapshots.id, ts, minor, diff"
                " FROM snapshots JOIN targets ON targets.id = target"
                f" WHERE ts > :since AND NOT first AND (:minor OR minor ISNULL) AND {_TAGGED}"
                f" AND {_AMONG} AND {_CURRENT} ORDER BY ts DESC LIMIT :limit",
                values,
            )
            changes = [dict(zip(names, row, strict=True)) for row in unpack_listing(rows)]
        return [_masked(c) | {"tags": json.loads(c["tags"])} for c in changes if c["diff"]]

    def tags(self) -> list[str]:
        query = "SELECT DISTINCT value FROM targets, json_each(about, '$.tags')"
        with self._db.reading() as db:
            return sorted(tag for (tag,) in db.execute(f"{query} WHERE removed_at ISNULL"))


def name_and_tags(db: sqlite3.Connection, row: str) -> dict[str, Any]:
    """Return a target's `name` and `tags`, even if it has been removed."""
    found = db.execute(f"SELECT {_NAME}, {_TAGS} FROM targets WHERE id = ?", [row]).fetchone()
    name, tags = found or (None, "[]")
    return {"name": name, "tags": json.loads(tags)}


def rows_sending_to(db: sqlite3.Connection, sink: str) -> list[str]:
    """Return the row ids of the targets that have a sink."""
    query = f"SELECT id FROM targets WHERE {_CURRENT} AND {_HAS_SINK}"
    return [row for (row,) in db.execute(query, {"sink": sink})]


def watches_in(
    db: sqlite3.Connection,
    tag: str | None = None,
    *,
    failing: bool = False,
    sink: str | None = None,
) -> list[dict[str, Any]]:
    """List the targets within the caller's transaction. With `sink`, those that send to it."""
    rows = db.execute(
        f"SELECT key, {_NAME} AS name, {_TAGS} AS tags, json_extract({_SOURCE}, '$[0]') AS kind,"
        f" json_extract({_SOURCE}, '$[1].url') AS url, CASE WHEN {_PAUSED} THEN 'paused'"
        " WHEN misses OR failures THEN 'failing' WHEN polls THEN 'healthy' ELSE 'new' END AS state,"
        " iif(skipped NOTNULL, 'skipped', outcome) AS outcome, coalesce(skipped, error) AS error,"
        " nullif(polled_at, 0) AS polled_at, nullif(changed_at, 0) AS changed_at,"
        " nullif(nullif(next_due, 0), 9e999) AS next_due, polls, changes, minor_changes"
        f" FROM targets WHERE {_CURRENT} AND {_TAGGED} AND (NOT :failing OR state = 'failing')"
        f" AND (:sink ISNULL OR {_HAS_SINK}) ORDER BY key",
        {"tag": tag, "failing": failing, "sink": sink},
    )
    return list(map(_masked, as_dicts(rows, "tags")))


def _masked(row: dict[str, Any]) -> dict[str, Any]:
    """Mask the secrets that were written out in a row's URL, as a job's spec is shown."""
    return row | {"url": row["url"] and hide_in_urls(without_credentials(row["url"]))}
