"""Keeps track of which rows of `targets` their owners still list.

`removed_at` is set on a row that its owner has dropped, and cleared when it returns. Only such a
row can be pruned, so one about which there is any doubt is left unmarked.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from ujin.store.database import Database
from ujin.store.history import forget
from ujin.store.watchlists import start_afresh

#: The owner of every job's rows, whichever file the job comes from.
JOBS = ":jobs"

# The table `jobs` records which jobs each job file lists, under a realm with this prefix.
_LISTING = ":file "
_AMONG = "IN (SELECT value FROM json_each(?))"
_KEPT_EDITS = 10


class Owners:
    """Records the rows of each owner, which is a targets file or a name such as `:jobs`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def follow_move(self, owner: str, origins: Collection[str]) -> None:
        """Give a targets file the rows that it had before it or the database was moved.

        The rows come from an owner whose file is missing, and most of whose targets this file
        lists.
        """
        if self._db.path is None:
            return
        with self._db.writing() as db:
            if db.execute("SELECT 1 FROM targets WHERE owner = ?", [owner]).fetchone():
                return
            candidates = db.execute(
                f"SELECT owner, avg(origin {_AMONG}) AS share FROM targets"
                " WHERE owner NOT LIKE ':%' AND removed_at IS NULL"
                " GROUP BY owner HAVING share >= 0.5 ORDER BY share DESC",
                [json.dumps(list(origins))],
            ).fetchall()
            for old, _ in candidates:
                if not (self._db.path.parent / old).exists():
                    db.execute("UPDATE targets SET owner = ? WHERE owner = ?", (owner, old))
                    db.execute(
                        "UPDATE OR IGNORE splits SET owner = ? WHERE owner = ?", (owner, old)
                    )
                    return

    def note_rows(
        self, owner: str, rows: Collection[str], keys: Collection[str] | None = None
    ) -> bool:
        """Record that `owner` lists these rows and no others, or no others that have these `keys`.

        Return False if one of the rows has just been pruned, and so has to be claimed again.
        """
        query, values = "SELECT id, removed_at FROM targets WHERE owner = ?", [owner]
        if keys is not None:
            query, values = f"{query} AND key {_AMONG}", [owner, json.dumps(list(keys))]
        with self._db.writing() as db:
            stored = dict(db.execute(query, values))
            marks: list[tuple[float | None, str]] = [(None, r) for r in rows if stored.get(r)]
            # One shard of a file cannot tell a removed target from that of another shard.
            query = "SELECT 1 FROM splits WHERE owner = ? AND total > 1"
            if not db.execute(query, [owner]).fetchone():
                now = time.time()
                marks += [(now, row) for row in stored.keys() - rows if stored[row] is None]
            db.executemany("UPDATE targets SET removed_at = ? WHERE id = ?", marks)
            query = "SELECT 1 FROM targets WHERE id = ?"
            return all(row in stored or db.execute(query, [row]).fetchone() for row in rows)

    def note_job_files(self, listed: Mapping[Path, tuple[Collection[str], bool]]) -> None:
        """Record the jobs that each file or folder names, and whether those are all that it has.

        A job is removed once every file that has listed it has dropped it, unless it is stored.
        """
        now, dropped = time.time(), set[str]()
        with self._db.writing() as db:
            for path, (jobs, is_complete) in listed.items():
                realm = _LISTING + self._db.name_of(path)
                known = {id for (id,) in db.execute("SELECT id FROM jobs WHERE realm = ?", [realm])}
                db.executemany(
                    "INSERT INTO jobs (realm, id, created_at) VALUES (?, ?, ?)",
                    [(realm, job, now) for job in set(jobs) - known],
                )
                gone = known.difference(jobs) if is_complete else set()
                query = "DELETE FROM jobs WHERE realm = ? AND id = ?"
                db.executemany(query, [(realm, job) for job in gone])
                dropped |= gone
            if dropped:
                db.execute(
                    "UPDATE targets SET removed_at = ? WHERE owner = ? AND removed_at IS NULL"
                    f" AND key {_AMONG} AND key NOT IN ({DEFINED_JOBS})",
                    (now, JOBS, json.dumps(list(dropped))),
                )

    def drop_early_edits(self, owner: str, key: str) -> None:
        """Delete all but the latest few of the rows that edits of a job's source have replaced."""
        with self._db.writing() as db:
            for (row,) in db.execute(
                "SELECT id FROM targets LEFT JOIN baselines ON target = id"
                " WHERE key = ? AND owner = ? AND removed_at IS NOT NULL"
                " ORDER BY ts DESC LIMIT -1 OFFSET ?",
                (key, owner, _KEPT_EDITS),
            ).fetchall():
                delete_row(db, row)


#: The ids of the jobs that a caller has stored or that a file lists, whether or not they load.
DEFINED_JOBS = (
    f"SELECT id FROM jobs WHERE realm = '{JOBS}' AND spec IS NOT NULL OR realm GLOB '{_LISTING}*'"
)


def delete_row(db: sqlite3.Connection, row: str) -> None:
    """Delete a target's row. With the last row of a job goes that job's history."""
    key, owner = db.execute("SELECT key, owner FROM targets WHERE id = ?", [row]).fetchone()
    db.execute("DELETE FROM targets WHERE id = ?", [row])
    db.execute("DELETE FROM seen WHERE job = ?", [row])
    start_afresh(db, key)
    query = "SELECT 1 FROM targets WHERE key = ? AND owner = ?"
    if owner == JOBS and not db.execute(query, (key, owner)).fetchone():
        db.execute("DELETE FROM jobs WHERE realm = ? AND id = ?", (JOBS, key))
        forget(db, key)
