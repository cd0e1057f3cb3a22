"""Stores each target's schedule and baseline."""

import json
import sqlite3
import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ujin.errors import Damaged, Outcome
from ujin.store import deltas
from ujin.store.baseline import Baseline, BaselineVersion, Validators, pack
from ujin.store.claims import Claim, settle, succeed
from ujin.store.database import Database, one_moment
from ujin.store.dismissals import load_dismissals
from ujin.store.history import add_result, unpacked
from ujin.store.inbox import add_unread
from ujin.store.items import NewItems, add_items
from ujin.store.outbox import PendingEvents, enqueue
from ujin.store.screenshots import add_screenshot
from ujin.store.series import NewPoints, add_points
from ujin.store.snapshots import NewSnapshot, Snapshots, add_snapshot
from ujin.utils.values import to_json


class TargetState(NamedTuple):
    """A target's row: its schedule, the counts of its polls, and its baseline's version."""

    id: str
    next_due: float = 0.0
    delay: float = 0.0
    pace: bytes = b""
    polls: int = 0
    failures: int = 0
    open_until: float = 0.0
    polled_at: float = 0.0
    outcome: Outcome | None = None
    error: str | None = None
    succeeded_at: float = 0.0
    changed_at: float = 0.0
    schedule: str | None = None
    host: str | None = None
    #: Why its last poll was skipped, if it was.
    skipped: str | None = None
    #: How many polls in a row failed or were held back, and the time of the first.
    misses: int = 0
    failing_since: float = 0.0
    #: When its replies began to be doubtful, or 0 if the last one was not.
    doubtful_since: float = 0.0
    #: The `ttl` of its feed in seconds, and the permanent redirects that it remembers, as JSON.
    ttl: float = 0.0
    moves: str | None = None
    changes: int = 0
    notices: int = 0
    version: BaselineVersion | None = None


_SCHEDULE = TargetState._fields[1:-3]
_VERSION = "version, rule, fingerprint, digest, validated_url, etag, last_modified"
_STATE = f"id, {', '.join(_SCHEDULE)}, changes, notices, {_VERSION}"
_SET_VALIDATORS = "digest = ?, validated_url = ?, etag = ?, last_modified = ?"


class TargetStore:
    """Reads and writes the tables of targets and baselines."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def claim(
        self,
        claims: Sequence[Claim],
        owner: str | None,
        taken: Collection[str] = (),
        any_rule: bool = False,
    ) -> list[TargetState]:
        """Return the state of each claim's row. `taken` are the rows that other targets use."""
        with self._db.writing() as db:
            states = {claim: _exact_match(db, claim, owner) for claim in claims}
            if new := [claim for claim, state in states.items() if state is None]:
                used = {state.id for state in states.values() if state}
                taken = used.union(taken) if used else taken
                for claim, target in settle(db, new, owner, taken, any_rule):
                    states[claim] = _load(db, target)
            for claim, state in states.items():
                if state and owner and claim.named and succeed(db, state.id, claim.key, owner):
                    states[claim] = _load(db, state.id)
            return [state for state in states.values() if state]

    def save(self, states: Sequence[TargetState]) -> list[TargetState]:
        """Store schedules and validators, and return the rows that had a newer baseline instead."""
        assignments = ", ".join(f"{name} = ?" for name in _SCHEDULE)
        with self._db.writing() as db:
            saved = db.executemany(
                f"UPDATE targets SET {assignments}, {_SET_VALIDATORS} WHERE id = ? AND version = ?",
                [
                    (
                        *s[1:-3],
                        *_digest_and_validators(s.version),
                        s.id,
                        s.version.number if s.version else 0,
                    )
                    for s in states
                ],
            )
            if saved.rowcount == len(states):
                return []
            pairs = ((state, _load(db, state.id)) for state in states)
            return [stored for ours, stored in pairs if stored and stored.version != ours.version]

    def state(self, target: str) -> TargetState | None:
        with self._db.reading() as db:
            return _load(db, target)

    def baseline(self, target: str, with_pages: bool = True) -> Baseline | None:
        """Load a baseline. If its row is damaged, the newest sound snapshot stands in for it."""
        with self._db.reading() as db, one_moment(db):
            row = db.execute(
                f"SELECT {deltas.COLUMNS}, memory, status, ts, {_VERSION}"
                " FROM baselines JOIN targets ON id = target WHERE id = ?",
                (target,),
            ).fetchone()
            if row is None or (version := _version(row[7:])) is None:
                return None
            stored = deltas.Stored(*row[:4])
            keyframe = deltas.load_keyframe(db, stored.chain, stored.link)
            dismissals = load_dismissals(db, target) if with_pages else []
        rules = tuple(rule for dismissal in dismissals for rule in dismissal.rules)
        memory = None
        try:
            memory = unpacked(row[4])
            content = deltas.decode(stored, keyframe)
            payload, pages = content.payload, content.pages if with_pages else ()
        except Damaged:
            snapshot = Snapshots(self._db).newest_sound(target)
            if snapshot is None or not snapshot.pages:
                reason = f"its baseline in {self._db.name} is damaged; restore a backup"
                raise Damaged(reason) from None
            # With no rule, its pages are read afresh and not taken to have the fingerprint.
            version, payload, pages = version._replace(rule=""), snapshot.payload, snapshot.pages
        return Baseline(version, payload, pages, memory, row[5], row[6], rules, keyframe)

    def commit(
        self,
        target: str,
        baseline: Baseline,
        changed: bool,
        pending_events: PendingEvents | None = None,
        result: tuple[str, dict[str, Any]] | None = None,
        snapshot: NewSnapshot | None = None,
        *,
        new_items: NewItems | None = None,
        points: NewPoints | None = None,
    ) -> bool:
        """Store a baseline with its events, snapshot or items, all in one transaction.

        Return False, and store nothing, if another process has stored this version first. `result`
        is a job's id and the event to keep in that job's history.
        """
        version = baseline.version
        content = deltas.Serialized(json.dumps(baseline.payload).encode(), pack(baseline.pages))
        kept = content
        if snapshot and not all(page.in_history for page in baseline.pages):
            kept = content._replace(packed_pages=pack([p for p in baseline.pages if p.in_history]))
        memory = zlib.compress(to_json(baseline.memory).encode(), 1)
        with self._db.writing() as db:
            updated = db.execute(
                f"UPDATE targets SET version = ?, rule = ?, fingerprint = ?, {_SET_VALIDATORS},"
                " changes = changes + ? WHERE id = ? AND version = ?",
                (
                    *version[:3],
                    *_digest_and_validators(version),
                    changed,
                    target,
                    version.number - 1,
                ),
            )
            if not updated.rowcount:
                return False
            stored = _save_baseline(db, target, baseline, kept, memory, snapshot)
            if kept is not content:  # the snapshot's form comes first, as it may be a keyframe
                _save_baseline(db, target, baseline, content, memory, None)
            if pending_events:
                enqueue(db, target, pending_events)
            if result:
                add_result(db, *result)
            if snapshot:
                add_snapshot(db, target, snapshot, stored)
                add_unread(db, target)
            if baseline.pages and (image := baseline.pages[0].screenshot):
                add_screenshot(db, target, image)
            if new_items:
                add_items(db, new_items)
            if points:
                add_points(db, target, points, version.number)
        return True

    def notify(self, target: str, sent: int, pending_events: PendingEvents) -> int:
        """Queue a notice, unless more than `sent` have been, and return the count of notices."""
        with self._db.writing() as db:
            query = "UPDATE targets SET notices = notices + 1 WHERE id = ? AND notices = ?"
            if db.execute(query, (target, sent)).rowcount:
                enqueue(db, target, pending_events)
            state = _load(db, target)
        return state.notices if state else sent


def _save_baseline(
    db: sqlite3.Connection,
    target: str,
    baseline: Baseline,
    content: deltas.Serialized,
    memory: bytes,
    snapshot: NewSnapshot | None,
) -> deltas.Stored:
    """Store a baseline as a delta against the keyframe of the one that it replaces."""
    query = "SELECT chain, link FROM baselines WHERE target = ?"
    chain, link = db.execute(query, [target]).fetchone() or (None, None)
    keyframe = baseline.keyframe
    if snapshot and snapshot.keep == 0:  # a keyframe is a past version too
        keyframe = None
    elif not keyframe or keyframe[:2] != (chain, link):
        keyframe = deltas.load_keyframe(db, chain, link)
    stored = deltas.encode(db, content, keyframe, is_kept=bool(snapshot and snapshot.keep != 0))
    db.execute(
        "INSERT INTO baselines (target, ts, status, memory, payload, pages, link)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (target) DO UPDATE"
        " SET (ts, status, memory, payload, pages, link) = (?2, ?3, ?4, ?5, ?6, ?7)",
        (target, baseline.ts, baseline.status, memory, stored.payload, stored.pages, stored.link),
    )
    if stored.chain != chain:  # set apart, or every poll would write a page of its index
        db.execute("UPDATE baselines SET chain = ? WHERE target = ?", (stored.chain, target))
    return stored


def _exact_match(db: sqlite3.Connection, claim: Claim, owner: str | None) -> TargetState | None:
    row = db.execute(
        f"SELECT key, owner, template, {_STATE} FROM targets WHERE origin = ? AND signature = ?",
        claim[:2],
    ).fetchone()
    if row and row[:3] != (names := (claim.key, owner, claim.template)):
        query = "UPDATE targets SET key = ?, owner = ?, template = ? WHERE id = ?"
        db.execute(query, (*names, row[3]))
    return _state(row[3:]) if row else None


def _load(db: sqlite3.Connection, target: str) -> TargetState | None:
    row = db.execute(f"SELECT {_STATE} FROM targets WHERE id = ?", (target,)).fetchone()
    return _state(row) if row else None


def _state(row: Sequence[Any]) -> TargetState:
    split = len(TargetState._fields) - 1
    return TargetState._make([*row[:split], _version(row[split:])])


def _version(row: Sequence[Any]) -> BaselineVersion | None:
    version, rule, fingerprint, digest, url, etag, last_modified = row
    validators = Validators(url, etag, last_modified) if url else None
    return BaselineVersion(version, rule, fingerprint, digest, validators) if version else None


def _digest_and_validators(version: BaselineVersion | None) -> tuple[str | None, ...]:
    return (
        version.digest if version else "",
        *((version and version.validators) or (None, None, None)),
    )
