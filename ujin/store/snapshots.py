"""Stores the past versions of each target, and finds a stored target by its key."""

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
from ujin.store.history import packed, unpack_listing, unpacked

KEEP = 50
#: Minor changes are counted apart, so that they push no alert out of the history.
_KEEP_MINOR = 20
#: How `minor` begins for a change that a model turned down. Those are kept as long as alerts are.
DECLINED = "the model answered no"

_PAYLOAD_BYTES = 16 * 1024 * 1024


class NewSnapshot(NamedTuple):
    """The data that a change adds to its new baseline to make a snapshot."""

    event: dict[str, Any]
    #: The kind and config of the source that read the pages, if it is a built-in kind.
    source: tuple[str, dict[str, Any]] | None
    keep: int
    #: Why the change is minor, if it is.
    minor: str | None = None


class Snapshot(NamedTuple):
    """One past version of a target: its pages, its payload, and its diff from the one before."""

    version: int
    id: str
    ts: float
    fingerprint: str | None
    minor: str | None
    diff: Diff | None
    #: A hash of the source's address, needed because a job keeps its history when its URL changes.
    origin: str
    source: tuple[str, dict[str, Any]] | None
    payload: Any
    pages: tuple[Page, ...]


class StoredTarget(NamedTuple):
    id: str
    key: str
    origin: str
    #: The path of its file relative to the database's folder, or its service's realm, or None.
    owner: str | None


class Snapshots:
    """Reads the stored versions of targets. `add_snapshot` writes them."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def find(self, key: str) -> StoredTarget:
        """Return the target with this key, or else the only one whose key contains it."""
        with self._db.reading() as db:
            columns = ", ".join(StoredTarget._fields)
            query = f"SELECT {columns} FROM targets WHERE {{}} ORDER BY polled_at"
            rows = db.execute(query.format("key = ?"), [key]).fetchall()
            rows = rows or db.execute(query.format("instr(key, ?)"), [key]).fetchall()
            latest = {row[1]: StoredTarget._make(row) for row in rows}
            if len(latest) == 1:
                return latest.popitem()[1]
            query = "SELECT key FROM targets LIMIT 1000"
            keys = set(latest) or {name for (name,) in db.execute(query)}
        listed = ", ".join(sorted(keys)[:10]) + (", …" if len(keys) > 10 else "")
        if latest:
            raise NotFound(f"{key!r} is part of several keys: {listed}")
        hint = suggest(key, sorted(keys)) or f"; it has {listed or 'none'}"
        raise NotFound(f"{self._db.name} has no target {key!r}{hint}")

    def changes(
        self, target: str, limit: int = KEEP, offset: int = 0, *, minor: bool | None = None
    ) -> list[dict[str, Any]]:
        """Return each stored version's diff, newest first. `minor` picks those that are, or not."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT version, id, ts, fingerprint, minor, diff FROM snapshots WHERE target = ?"
                " AND coalesce(? = (minor NOTNULL), 1) ORDER BY version DESC LIMIT ? OFFSET ?",
                (target, minor, limit, offset),
            )
            names = "version", "id", "ts", "fingerprint", "minor"
            return [
                dict(zip(names, head, strict=True), first=diff is None, diff=diff)
                for *head, diff in unpack_listing(rows)
            ]

    def versions(self, target: str) -> list[int]:
        return list(self.times(target))

    def times(self, target: str) -> dict[int, float]:
        """Return the time of each version, oldest first."""
        with self._db.reading() as db:
            query = "SELECT version, ts FROM snapshots WHERE target = ? ORDER BY version"
            return dict(db.execute(query, [target]))

    def last_alert(self, target: str) -> float | None:
        """Return the time of the last change that was not minor, under any of a job's sources."""
        with self._db.reading() as db:
            query = "SELECT max(ts) FROM snapshots WHERE target = ? AND minor ISNULL AND NOT first"
            latest: float | None = db.execute(query, [target]).fetchone()[0]
            return latest

    def origins(self, target: str) -> dict[int, str]:
        """Return the `Snapshot.origin` of each version, oldest first."""
        with self._db.reading() as db:
            query = "SELECT version, origin FROM snapshots WHERE target = ? ORDER BY version"
            return dict(db.execute(query, [target]))

    def payloads(self, target: str) -> dict[int, tuple[float, Any]]:
        """Return the time and payload of each alert, newest first, up to 16 MiB in all."""
        texts, size = {}, 0
        with self._db.reading() as db:
            query = (
                "SELECT version, ts, payload FROM snapshots WHERE target = ? AND minor ISNULL"
                " ORDER BY version DESC"
            )
            for version, ts, payload in db.execute(query, [target]):
                if (size := size + len(text := zlib.decompress(payload))) > _PAYLOAD_BYTES:
                    break
                texts[version] = ts, text
        return {version: (ts, json.loads(text)) for version, (ts, text) in texts.items()}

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
    """Store a version and trim the oldest. `blobs` are the compressed payload and pages."""
    event = snapshot.event
    (version,) = db.execute(
        "SELECT coalesce(max(version), 0) + 1 FROM snapshots WHERE target = ?", [target]
    ).fetchone()
    if snapshot.minor:
        db.execute("UPDATE targets SET minor_changes = minor_changes + 1 WHERE id = ?", [target])
    if snapshot.keep:
        head = version, event["id"], event["ts"], event["fingerprint"], packed(event["diff"])
        db.execute(
            "INSERT INTO snapshots SELECT id, ?, ?, ?, ?, ?, origin, ?, ?, ?, ?, ? FROM targets"
            " WHERE id = ?",
            (*head, json.dumps(snapshot.source), *blobs, snapshot.minor, not event["diff"], target),
        )
    for is_minor, keep in ((False, snapshot.keep), (True, min(snapshot.keep, _KEEP_MINOR))):
        db.execute(
            "DELETE FROM snapshots WHERE rowid IN (SELECT rowid FROM snapshots WHERE target = ?"
            " AND coalesce(instr(minor, ?) != 1, 0) = ? ORDER BY version DESC LIMIT -1 OFFSET ?)",
            (target, DECLINED, is_minor, min(keep, version)),
        )
