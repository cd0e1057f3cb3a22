"""What has been learned about hosts, and their robots.txt files."""

import json
import os
import threading
import time
from collections.abc import Mapping

from ujin.adapt.bucket import Clock
from ujin.adapt.hosts import HostRecord, with_others_pace
from ujin.store.database import MEMORY, Database

_COLUMNS = HostRecord._fields
# The index `hosts_by_trouble` is on this very expression.
_TROUBLE = "max(held_until, slowed_at)"
_UPDATES = ", ".join(
    # Another process may know of a longer Retry-After.
    f"{name} = max({name}, excluded.{name})"
    if name == "held_until"
    else f"{name} = excluded.{name}"
    for name in _COLUMNS[1:]
)


class SiteStore:
    """Keeps a `HostRecord` for each host. `get` and `put` work in memory, and `flush` saves."""

    def __init__(self, path: str | os.PathLike[str] | Database = MEMORY) -> None:
        self.database = path if isinstance(path, Database) else Database(path)
        self._records: dict[str, HostRecord] = {}
        self._unsaved: dict[str, HostRecord] = {}
        self._lock = threading.Lock()
        self.refresh()

    def get(self, host: str) -> HostRecord:
        """Return the host's record, which is blank for a host not yet seen."""
        return self._records.get(host) or HostRecord(host)

    def hosts(self) -> list[str]:
        return sorted(self._records)

    def put(self, record: HostRecord) -> None:
        with self._lock:
            self._records[record.host] = self._unsaved[record.host] = record

    def merge(self, stored: HostRecord) -> None:
        """Take over the hold and the slow-down of a record that another process has stored."""
        with self._lock:
            self._records[stored.host] = merged = with_others_pace(self.get(stored.host), stored)
            if stored.host in self._unsaved:
                self._unsaved[stored.host] = merged

    def refresh(self) -> None:
        """Load the records that other processes have stored."""
        stored = {record.host: record for record in self._select("")}
        with self._lock:
            self._records = stored | self._unsaved

    def troubled_since(self, since: float) -> list[HostRecord]:
        """Read the stored records of the hosts that were slowed, or are held, after `since`."""
        return self._select(f"WHERE {_TROUBLE} > 0 AND {_TROUBLE} > ?", since)

    def _select(self, condition: str, *values: object) -> list[HostRecord]:
        with self.database.reading() as db:
            query = f"SELECT {', '.join(_COLUMNS)} FROM hosts {condition}"
            rows = db.execute(query, values).fetchall()
        return [HostRecord._make([*row[:-1], tuple(json.loads(row[-1]))]) for row in rows]

    def book_turn(self, gaps: Mapping[str, float], horizon: float, clock: Clock) -> float:
        """Return the time of the next turn that keeps each name's gap, among all processes.

        The turn is booked unless it is more than `horizon` seconds off.
        """
        with self.database.writing() as db:
            now = turn = clock()
            for name, gap in gaps.items():
                # No turn is booked past the horizon, unless the clock has been set back since.
                query = "SELECT starts_at FROM turns WHERE name = ? AND starts_at <= ?"
                for (last,) in db.execute(query, (name, now + horizon)):
                    turn = max(turn, last + gap)
            if turn <= now + horizon:
                db.executemany("REPLACE INTO turns VALUES (?, ?)", [(n, turn) for n in gaps])
        return turn

    def drop_turns(self, before: float) -> None:
        with self.database.writing() as db:
            db.execute("DELETE FROM turns WHERE starts_at < ?", [before])

    def flush(self) -> None:
        with self._lock:
            records = list(self._unsaved.values())
        if not records:
            return
        with self.database.writing() as db:
            db.executemany(
                f"INSERT INTO hosts ({', '.join(_COLUMNS)})"
                f" VALUES ({', '.join('?' * len(_COLUMNS))}) "
                f"ON CONFLICT (host) DO UPDATE SET {_UPDATES}",
                [(*record[:-1], json.dumps(record.latencies)) for record in records],
            )
        with self._lock:
            for record in records:
                if self._unsaved.get(record.host) is record:
                    del self._unsaved[record.host]

    def forget(self, host: str) -> bool:
        """Delete a host's record, including any Retry-After, and make its waiting targets due.

        Return whether there was a record. Other processes notice through `drop_forgotten`.
        """
        with self.database.writing() as db:
            db.execute(
                "UPDATE targets SET open_until = 0, next_due = min(next_due, ?)"
                " WHERE host = ? AND misses AND next_due < 9e999",
                (time.time(), host),
            )
            db.execute("DELETE FROM turns WHERE name = ?", (host,))
            known = db.execute("DELETE FROM hosts WHERE host = ?", (host,)).rowcount
        self.drop_forgotten()
        return bool(known)

    def drop_forgotten(self) -> list[str]:
        """Drop and return the hosts under a Retry-After whose rows `forget` has deleted."""
        now = time.time()
        with self._lock:
            records = self._records.values()
            held = [r.host for r in records if r.held_until > now and r.host not in self._unsaved]
        if not held:
            return []
        with self.database.reading() as db:
            query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT host FROM hosts)"
            gone = [host for (host,) in db.execute(query, [json.dumps(held)])]
        with self._lock:
            for host in gone:
                self._records.pop(host, None)
        return gone

    def close(self) -> None:
        self.flush()
        self.database.close()

    def robots(self, url: str) -> tuple[str, float] | None:
        """Return the text of a stored robots.txt and the time when it was fetched."""
        with self.database.reading() as db:
            row = db.execute("SELECT text, fetched_at FROM robots WHERE url = ?", (url,)).fetchone()
        return (row[0], row[1]) if row else None

    def put_robots(self, url: str, text: str, fetched_at: float) -> None:
        with self.database.writing() as db:
            db.execute("REPLACE INTO robots VALUES (?, ?, ?)", (url, text, fetched_at))
