"""Stores the past versions of each target, and finds a stored target by its key."""

import json
import math
import sqlite3
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ujin.config import suggest
from ujin.diff import Diff
from ujin.diff.report import note
from ujin.errors import Damaged, NotFound
from ujin.store import deltas
from ujin.store.baseline import Page
from ujin.store.database import Database, one_moment, row_id
from ujin.store.history import packed, unpack_listing, unpacked

#: With no `keep`, a target keeps the alerts of the last year, but at least `KEEP` of them. The
#: upper bound is a little more than a change in every hour.
KEEP, _KEEP_SECS, _KEEP_MOST = 50, 366 * 86400, 10_000
#: Minor changes are counted apart, so that they push no alert out of the history.
_KEEP_MINOR = 20
#: How `minor` begins for a change that a model turned down. Those are kept as long as alerts are.
DECLINED = "the model answered no"
# The index `snapshots_by_grade` has this very expression, so that trimming reads no large row.
_IS_MINOR = f"coalesce(instr(minor, '{DECLINED}') != 1, 0)"

_PAYLOADS, _PAYLOAD_BYTES = 500, 16 * 1024 * 1024


class NewSnapshot(NamedTuple):
    """The data that a change adds to its new baseline to make a snapshot."""

    event: dict[str, Any]
    #: The kind and config of the source that read the pages, if it is a built-in kind.
    source: tuple[str, dict[str, Any]] | None
    #: How many alerts the target keeps, or None for those of a year.
    keep: int | None
    #: Why the change is minor, if it is.
    minor: str | None = None
    #: The most that it may keep in a year, if that is limited as for a caller's job.
    quota: int | None = None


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
                for *head, diff in unpack_listing(rows, note("this version is damaged"))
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
        """Return the time and payload of the last 500 alerts, newest first, up to 16 MiB in all."""
        texts, size = {}, 0
        with self._db.reading() as db, one_moment(db):
            keyframe_at = lru_cache(1)(partial(deltas.load_keyframe, db))
            query = (
                f"SELECT version, ts, {deltas.COLUMNS} FROM snapshots"
                " WHERE target = ? AND minor ISNULL ORDER BY version DESC LIMIT ?"
            )
            for version, ts, *row in db.execute(query, (target, _PAYLOADS)):
                with suppress(Damaged):
                    text = deltas.decode(deltas.Stored(*row), keyframe_at(*row[2:])).payload_json
                    if (size := size + len(text)) > _PAYLOAD_BYTES:
                        break
                    texts[version] = ts, text
        return {version: (ts, json.loads(text)) for version, (ts, text) in texts.items()}

    def get(self, target: str, version: int, with_pages: bool = True) -> Snapshot:
        """Return one version, or raise `NotFound` if it is not kept or its row is damaged."""
        with self._db.reading() as db, one_moment(db):
            row = db.execute(
                f"SELECT {', '.join(Snapshot._fields[:-2])}, {deltas.COLUMNS}"
                " FROM snapshots WHERE target = ? AND version = ?",
                (target, row_id(version)),
            ).fetchone()
            keyframe = row and deltas.load_keyframe(db, *row[-2:])
        if row is None:
            kept = self.versions(target)
            span = f"those kept are {kept[0]} to {kept[-1]}" if kept else "none is kept"
            raise NotFound(f"there is no version {version}; {span}")
        *head, diff, origin, source = row[:-4]
        try:
            content = deltas.decode(deltas.Stored(*row[-4:]), keyframe)
            diff, source = unpacked(diff), json.loads(source)
        except (Damaged, ValueError):
            raise NotFound(f"version {version} is damaged; a backup may have it") from None
        pages = content.pages if with_pages else ()
        rest = diff, origin, source and tuple(source), content.payload, pages
        return Snapshot._make([*head, *rest])

    def newest_sound(self, target: str) -> Snapshot | None:
        """Return the newest version that is not damaged."""
        for version in reversed(self.versions(target)):
            with suppress(NotFound):
                return self.get(target, version)
        return None


def add_snapshot(
    db: sqlite3.Connection, target: str, snapshot: NewSnapshot, stored: deltas.Stored
) -> None:
    """Store a version, and delete those that the target no longer keeps."""
    event, keep = snapshot.event, snapshot.keep
    (version,) = db.execute(
        "SELECT coalesce(max(version), 0) + 1 FROM snapshots WHERE target = ?", [target]
    ).fetchone()
    if snapshot.minor:
        db.execute("UPDATE targets SET minor_changes = minor_changes + 1 WHERE id = ?", [target])
    if keep != 0:
        head = version, event["id"], event["ts"], event["fingerprint"], packed(event["diff"])
        rest = json.dumps(snapshot.source), snapshot.minor, not event["diff"]
        db.execute(
            "INSERT INTO snapshots (target, origin, version, id, ts, fingerprint, diff, source,"
            f" minor, first, {deltas.COLUMNS})"
            " SELECT id, origin, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM targets WHERE id = ?",
            (*head, *rest, *stored, target),
        )
    if keep is None:
        _trim(db, target, False, KEEP, before=event["ts"] - _KEEP_SECS)
        keep = min(_KEEP_MOST, snapshot.quota or _KEEP_MOST)
    _trim(db, target, False, min(keep, version))
    _trim(db, target, True, min(keep, _KEEP_MINOR))


def _trim(
    db: sqlite3.Connection, target: str, is_minor: bool, keep: int, before: float = math.inf
) -> None:
    """Delete the alerts or minor changes that are older than `before`, but the newest `keep`."""
    db.execute(
        "DELETE FROM snapshots WHERE rowid IN (SELECT number FROM (SELECT rowid AS number, ts"
        f" FROM snapshots WHERE target = ? AND {_IS_MINOR} = ?"
        " ORDER BY version DESC LIMIT -1 OFFSET ?) WHERE ts < ?)",
        (target, is_minor, keep, before),
    )
