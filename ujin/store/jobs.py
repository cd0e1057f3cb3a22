"""The jobs that were created through a service, and the paused state of every job."""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ujin.store import history
from ujin.store.database import Database
from ujin.store.watchlists import start_afresh


class JobRecord(NamedTuple):
    """One row of the `jobs` table."""

    id: str
    #: Rises with every write, which is how other processes notice one.
    revision: int
    created_at: float
    #: None for a job that only a file defines.
    spec: dict[str, Any] | None
    operator: bool
    #: The state that pause or resume last set, and the job's own `enabled` key at that time.
    enabled: bool | None
    written: bool | None

    @property
    def is_paused(self) -> bool:
        """Whether the database has the job as paused. A job file may disable it too."""
        written = (self.spec or {}).get("enabled", True)
        return not (written if self.enabled is None else self.enabled)


class JobStore:
    """Stores the jobs of one service. `realm` names the service, and owns its targets' rows."""

    def __init__(self, database: Database, realm: str) -> None:
        self._db, self.realm = database, realm

    def changes(self, known: Mapping[str, JobRecord]) -> dict[str, JobRecord | None]:
        """Return the records that differ from `known`, with None for each that was deleted."""
        with self._db.reading() as db:
            query = "SELECT count(*), total(revision) FROM jobs WHERE realm = ?"
            ours = len(known), sum(record.revision for record in known.values())
            if db.execute(query, [self.realm]).fetchone() == ours:
                return {}
            query = "SELECT id, revision FROM jobs WHERE realm = ? ORDER BY created_at"
            stored = dict(db.execute(query, [self.realm]))
            return {
                job: self._load(db, job)
                for job in (*stored, *known.keys() - stored.keys())
                if job not in known or known[job].revision != stored.get(job)
            }

    def get(self, job: str) -> JobRecord | None:
        with self._db.reading() as db:
            return self._load(db, job)

    def note(self, jobs: Iterable[str]) -> None:
        """Create a record for each of these file-defined jobs that has none."""
        with self._db.writing() as db:
            db.executemany(
                "INSERT OR IGNORE INTO jobs (realm, id, created_at) VALUES (?, ?, ?)",
                [(self.realm, job, time.time()) for job in jobs],
            )

    def put(self, job: str, spec: dict[str, Any]) -> JobRecord:
        """Store a job that an API caller has sent. The operator's own jobs are in files."""
        with self._db.writing() as db:
            return self._write(db, job, spec=spec, operator=False, enabled=None, written=None)

    def switch(self, job: str, enabled: bool, written: bool) -> JobRecord:
        """Pause or resume a job. `written` is the present value of its own `enabled` key."""
        with self._db.writing() as db:
            return self._write(db, job, enabled=enabled, written=written)

    def switches(self, owner: str) -> dict[str, bool]:
        """Return what pause or resume last set for the targets of a file, by key.

        A key that another file or job has too is left out, since the pause may have meant that one.
        """
        query = (
            "SELECT jobs.id, enabled FROM jobs JOIN targets ON key = jobs.id"
            " WHERE realm = ?1 AND spec ISNULL AND owner = ?2 AND removed_at ISNULL"
            " AND written = (json_extract(about, '$.disabled') ISNULL) AND jobs.id NOT IN"
            " (SELECT key FROM targets WHERE owner != ?2 AND removed_at ISNULL)"
        )
        with self._db.reading() as db:
            return {key: bool(enabled) for key, enabled in db.execute(query, (self.realm, owner))}

    def touch(self, job: str) -> None:
        """Raise the job's revision, so that other processes load it again."""
        with self._db.writing() as db:
            if self._load(db, job):
                self._write(db, job)

    def delete(self, job: str, with_history: bool) -> None:
        """Delete a job and its state, except for the events that still wait for a sink."""
        with self._db.writing() as db:
            db.execute("DELETE FROM jobs WHERE realm = ? AND id = ?", (self.realm, job))
            rows = "FROM targets WHERE owner = ? AND key = ?"
            db.execute(f"DELETE FROM seen WHERE job IN (SELECT id {rows})", (self.realm, job))
            db.execute(f"DELETE {rows}", (self.realm, job))
            start_afresh(db, job)
            if with_history:
                history.forget(db, job)

    def _write(self, db: sqlite3.Connection, job: str, **fields: Any) -> JobRecord:
        old = self._load(db, job) or JobRecord(job, 0, time.time(), None, False, None, None)
        new = old._replace(**fields)
        written = db.execute(
            "REPLACE INTO jobs (realm, id, created_at, spec, operator, enabled, written)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (self.realm, job, new.created_at, new.spec and json.dumps(new.spec), *new[4:]),
        )
        return new._replace(revision=written.lastrowid or 0)

    def _load(self, db: sqlite3.Connection, job: str) -> JobRecord | None:
        query = f"SELECT {', '.join(JobRecord._fields)} FROM jobs WHERE realm = ? AND id = ?"
        if (row := db.execute(query, (self.realm, job)).fetchone()) is None:
            return None
        flags = (None if flag is None else bool(flag) for flag in row[4:])
        return JobRecord._make([*row[:3], row[3] and json.loads(row[3]), *flags])
