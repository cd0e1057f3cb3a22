"""Each target's past versions, and what the database knows of a target by its key alone."""

import json
import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from ujin.config import suggest
from ujin.diff import Diff
from ujin.errors import NotFound
from ujin.store.baseline import Page, unpack
from ujin.store.database import Database, row_id
from ujin.store.history import LISTING_BYTES, packed, unpacked

KEEP = 50

_PAYLOAD_BYTES = 16 * 1024 * 1024


class NewSnapshot(NamedTuple):
    """What a change adds to its baseline to make a snapshot."""

    event: dict[str, Any]
    #: The kind and the config that read its pages, if it is one of ujin's own.
    source: tuple[str, dict[str, Any]] | None
    keep: int


class Snapshot(NamedTuple):
    version: int
    id: str
    ts: float
    fingerprint: str | None
    diff: Diff | None
    #: A hash of what was fetched. A job keeps its history when its URL is edited.
    origin: str
    source: tuple[str, dict[str, Any]] | None
    payload: Any
    pages: tuple[Page, ...]


class StoredTarget(NamedTuple):
    id: str
    key: str
    origin: str
    #: The file that lists it, from the database's folder; or its service's realm; or None.
    owner: str | None


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._db = database

    def find(self, key: str) -> StoredTarget:
        """The target with this key, or else the only one that has it within its own."""
        with self._db.reading() as db:
            columns = ", ".join(StoredTarget._fields)
            query = f"SELECT {columns} FROM targets WHERE {{}} ORDER BY polled_at"
            rows = db.execute(query.format("key = ?"), [key]).fetchall()
            rows = rows or db.execute(query.format("instr(key, ?)"), [key]).fetchall()
            latest = {row[1]: StoredTarget._make(row) for row in rows}
            if len(latest) == 1:
                return latest.popitem()[1]
            keys = [*latest] or [
                name for (name,) in db.execute("SELECT key FROM targets LIMIT 1000")
            ]
        listed = ", ".join(sorted(set(keys))[:10]) + (", …" if len(set(keys)) > 10 else "")
        if latest:
            raise NotFound(f"{key!r} is part of several keys: {listed}")
        hint = suggest(key, keys) or f"; it has {listed or 'none'}"
        raise NotFound(f"{self._db.name} has no target {key!r}{hint}")

    def changes(self, target: str, limit: int = KEEP, offset: int = 0) -> list[dict[str, Any]]:
        """Newest first."""
        found, size = list[dict[str, Any]](), 0
        with self._db.reading() as db:
            for version, id, ts, fingerprint, diff in db.execute(
                "SELECT version, id, ts, fingerprint, diff FROM snapshots WHERE target = ?"
                " ORDER BY version DESC LIMIT ? OFFSET ?",
                (target, limit, offset),
            ):
                size += len(text := zlib.decompress(diff))
                if found and size > LISTING_BYTES:
                    break
                head = {"version": version, "id": id, "ts": ts, "fingerprint": fingerprint}
                found.append(head | {"first": text == b"null", "diff": json.loads(text)})
        return found

    def versions(self, target: str) -> list[int]:
        return list(self.times(target))

    def times(self, target: str) -> dict[int, float]:
        """By version, the oldest first."""
        with self._db.reading() as db:
            query = "SELECT version, ts FROM snapshots WHERE target = ? ORDER BY version"
            return dict(db.execute(query, [target]))

    def payloads(self, target: str) -> dict[int, tuple[float, Any]]:
        """The time and the payload by version, the newest first, for as many as are cheap."""
        found, size = {}, 0
        with self._db.reading() as db:
            query = "SELECT version, ts, payload FROM snapshots WHERE target = ? ORDER BY 1 DESC"
            for version, ts, payload in db.execute(query, [target]):
                if (size := size + len(text := zlib.decompress(payload))) > _PAYLOAD_BYTES:
                    break
                found[version] = ts, text
        return {version: (ts, json.loads(text)) for version, (ts, text) in found.items()}

    def get(self, target: str, version: int, with_pages: bool = True) -> Snapshot:
        with self._db.reading() as db:
            row = db.execute(
                f"SELECT {', '.join(Snapshot._fields[:-1])}, {'pages' if with_pages else 'NULL'}"
                " FROM snapshots WHERE target = ? AND version = ?",
                (target, row_id(version)),
            ).fetchone()
        if row is None:
            kept = self.versions(target)
            span = f"those kept are {kept[0]} to {kept[-1]}" if kept else "none is kept"
            raise NotFound(f"there is no version {version}; {span}")
        *head, diff, origin, source, payload, pages = row
        source = json.loads(source)
        pages = unpack(zlib.decompress(pages)) if pages else ()
        rest = unpacked(diff), origin, source and tuple(source), unpacked(payload), pages
        return Snapshot._make([*head, *rest])


def add_snapshot(
    db: sqlite3.Connection, target: str, snapshot: NewSnapshot, blobs: Sequence[bytes]
) -> None:
    """`blobs` are the baseline's payload and pages, which are compressed already."""
    event = snapshot.event
    (version,) = db.execute(
        "SELECT coalesce(max(version), 0) + 1 FROM snapshots WHERE target = ?", [target]
    ).fetchone()
    if snapshot.keep:
        head = version, event["id"], event["ts"], event["fingerprint"], packed(event["diff"])
        db.execute(
            "INSERT INTO snapshots SELECT id, ?, ?, ?, ?, ?, origin, ?, ?, ? FROM targets"
            " WHERE id = ?",
            (*head, json.dumps(snapshot.source), *blobs, target),
        )
    query = "DELETE FROM snapshots WHERE target = ? AND version <= ?"
    db.execute(query, (target, version - min(snapshot.keep, version)))
