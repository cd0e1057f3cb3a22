"""The numbers of watchlist jobs, their runs, and their briefings."""

import json
import sqlite3
import time
import uuid
from typing import Any

from ujin.errors import ConfigError, NotFound
from ujin.store.database import Database, as_dicts, row_id
from ujin.store.history import unpacked

_BRIEFING = "id, run_id, title, format, item_ids, created_at"

#: A run that found nothing is dropped once this many later ones, of any job, have begun.
KEPT_RUNS = 10_000
#: The condition that no item and no briefing refers to a row of `watchlist_runs`.
UNUSED_RUN = (
    "status != 'running' AND NOT EXISTS (SELECT 1 FROM items WHERE run_id = watchlist_runs.id)"
    " AND watchlist_runs.id NOT IN (SELECT run_id FROM briefings WHERE run_id NOT NULL)"
)


class Watchlists:
    """Reads and writes the tables of watchlists, runs and briefings."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def numbers(self, *keys: str) -> dict[str, int]:
        """Return every watchlist's number by job id. Each of `keys` gets one if it has none."""
        with self._db.reading() as db:
            known = dict(db.execute("SELECT key, id FROM watchlists"))
        if not (new := [(key, time.time()) for key in keys if key not in known]):
            return known
        with self._db.writing() as db:
            db.executemany("INSERT OR IGNORE INTO watchlists (key, created_at) VALUES (?, ?)", new)
        return self.numbers()

    def new_key(self) -> str:
        """Reserve a number for a new watchlist, and return a job id that contains the number."""
        with self._db.writing() as db:
            query = "INSERT INTO watchlists (key, created_at) VALUES (?, ?)"
            number = db.execute(query, (uuid.uuid4().hex, time.time())).lastrowid
            key = f"watchlist-{number}"
            db.execute("UPDATE OR IGNORE watchlists SET key = ? WHERE id = ?", (key, number))
            query = "SELECT key FROM watchlists WHERE id = ?"
            return str(db.execute(query, [number]).fetchone()[0])

    def announced(self, key: str, known: int) -> int:
        """Return the last run whose items have gone to the sinks, or 0 if there is none.

        A job's baseline holds that number, since it is stored in one transaction with the event.
        Each edit gives the job another baseline, so all that it has had are read. `known` is the
        number in the result of the previous poll, or 0.
        """
        with self._db.reading() as db:
            query = "SELECT memory FROM targets LEFT JOIN baselines ON target = id WHERE key = ?"
            rows = db.execute(query, [key]).fetchall()
            memories = [unpacked(memory) for (memory,) in rows if memory]
            runs = [m["run"] for m in memories if isinstance(m, dict) and m.keys() == {"run"}]
            if known or runs:
                return int(max([known, *runs]))
            # A job with no baseline has announced nothing, but it leaves alone the runs of an
            # earlier job with its id. One that is no target itself, as within `multi`, has only
            # the status of its runs to go by.
            is_done = (
                "started_at < max(created_at, coalesce("
                " (SELECT created_at FROM jobs WHERE realm = ':jobs' AND id = key), 0))"
                if rows
                else "status = 'succeeded'"
            )
            query = (
                "SELECT max(watchlist_runs.id) FROM watchlist_runs"
                f" JOIN watchlists ON watchlists.id = job_id WHERE key = ? AND {is_done}"
            )
            return int(db.execute(query, [key]).fetchone()[0] or 0)

    def begin_run(self, job: int) -> int:
        with self._db.writing() as db:
            query = "UPDATE watchlist_runs SET status = ? WHERE job_id = ? AND status = 'running'"
            db.execute(query, ("interrupted", job))
            query = "INSERT INTO watchlist_runs (job_id, started_at) VALUES (?, ?)"
            run = db.execute(query, (job, time.time())).lastrowid or 0
            db.execute(
                f"DELETE FROM watchlist_runs WHERE id = ? AND {UNUSED_RUN}", [run - KEPT_RUNS]
            )
        return run

    def end_run(self, run: int, status: str, stats: dict[str, int], errors: list[Any]) -> None:
        with self._db.writing() as db:
            db.execute(
                "UPDATE watchlist_runs SET status = ?, finished_at = ?, stats = ?, errors = ?"
                " WHERE id = ?",
                (status, time.time(), json.dumps(stats), json.dumps(errors), run),
            )

    def runs(self, job: int | None, limit: int = 50) -> list[dict[str, Any]]:
        if job is None:
            return self._runs("1 ORDER BY id DESC LIMIT ?", limit)
        return self._runs("job_id = ? ORDER BY id DESC LIMIT ?", row_id(job), limit)

    def run(self, run: int) -> dict[str, Any]:
        for row in self._runs("id = ?", row_id(run)):
            return row
        raise NotFound(f"there is no run {run}")

    def _runs(self, condition: str, *values: object) -> list[dict[str, Any]]:
        with self._db.reading() as db:
            rows = db.execute(f"SELECT * FROM watchlist_runs WHERE {condition}", values)
            return as_dicts(rows, "stats", "errors")

    def add_briefing(
        self, run: int | None, title: str, format: str, items: list[int], text: str, max_bytes: int
    ) -> int:
        """Store a briefing and return its id, unless all would then take over `max_bytes`."""
        with self._db.writing() as db:
            query = "SELECT total(length(CAST(content AS BLOB))) FROM briefings"
            if db.execute(query).fetchone()[0] + len(text.encode()) > max_bytes:
                raise ConfigError(
                    f"the briefings would take over {max_bytes} bytes (UJIN_MAX_BRIEFING_BYTES);"
                    " DELETE /watchlists/outputs/{id} removes one"
                )
            query = f"INSERT INTO briefings ({_BRIEFING}, content) VALUES (NULL, ?, ?, ?, ?, ?, ?)"
            row = run, title, format, json.dumps(items), time.time(), text
            return db.execute(query, row).lastrowid or 0

    def delete_briefing(self, briefing: int) -> None:
        with self._db.writing() as db:
            if not db.execute("DELETE FROM briefings WHERE id = ?", [row_id(briefing)]).rowcount:
                raise NotFound(f"there is no output {briefing}")

    def briefings(self, limit: int = 50, offset: int = 0) -> list[dict[str, Any]]:
        with self._db.reading() as db:
            rows = db.execute(
                f"SELECT {_BRIEFING} FROM briefings ORDER BY id DESC LIMIT ? OFFSET ?",
                (limit, offset),
            )
            return as_dicts(rows, "item_ids")

    def briefing(self, briefing: int) -> dict[str, Any]:
        with self._db.reading() as db:
            rows = db.execute("SELECT * FROM briefings WHERE id = ?", [row_id(briefing)])
            for row in as_dicts(rows, "item_ids"):
                return row
        raise NotFound(f"there is no output {briefing}")


def start_afresh(db: sqlite3.Connection, key: str) -> None:
    """Keep a later job with this id from repeating old items. Call it on deleting baselines."""
    db.execute(
        "UPDATE watchlists SET created_at = ?1 WHERE key = ?2"
        " AND NOT EXISTS (SELECT 1 FROM targets WHERE key = ?2)",
        (time.time(), key),
    )
