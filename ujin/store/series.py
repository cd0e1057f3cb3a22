"""Stores what conditions remember: a series of each watched number, and each `when`'s state."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ujin.store.database import Database
from ujin.transforms.conditions import PastSeries
from ujin.transforms.numbers import Point, SeriesKey

#: A series keeps its last 1,000 points. Of older ones, it keeps each day's highest and lowest.
_KEPT_WHOLE = 1000
_KEPT_SECS = 2 * 366 * 86400
_ONE_SERIES = "target = ? AND record = ? AND field = ? AND currency = ?"


class NewPoints(NamedTuple):
    """The steps that one change has made in a target's series."""

    points: Sequence[Point]
    ts: float
    #: The latest time at which their old values are known to have stood.
    since: float


class SeriesStore:
    """Reads the series and the conditions' states. A change's transaction writes them."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def states(self, target: str) -> dict[str, dict[str, Any]]:
        with self._db.reading() as db:
            rows = db.execute("SELECT name, state FROM conditions WHERE target = ?", [target])
            return {name: json.loads(state) for name, state in rows}

    def of_records(self, target: str, records: Iterable[str]) -> PastSeries:
        """Return every series of these records."""
        series: dict[SeriesKey, list[tuple[float, float | None]]] = {}
        query = "SELECT field, currency, ts, value FROM series WHERE target = ? AND record = ?"
        with self._db.reading() as db:
            for record in {*records}:
                for field, currency, ts, value in db.execute(
                    f"{query} ORDER BY ts", (target, record)
                ):
                    series.setdefault(SeriesKey(record, field, currency), []).append((ts, value))
        return series

    def rows(self, target: str) -> Iterator[tuple[float, str, str, float | None, str]]:
        """Yield the time, record, field, value and currency of every point, oldest first."""
        query = "SELECT ts, record, field, value, currency FROM series WHERE target = ?"
        with self._db.reading() as db:
            yield from db.execute(f"{query} ORDER BY ts, record, field", [target])


def save_states(db: sqlite3.Connection, target: str, states: Mapping[str, Any]) -> None:
    db.execute("DELETE FROM conditions WHERE target = ?", [target])
    db.executemany(
        "INSERT INTO conditions SELECT id, ?, ? FROM targets WHERE id = ?",
        [(name, json.dumps(state), target) for name, state in states.items()],
    )


def add_points(db: sqlite3.Connection, target: str, new: NewPoints, version: int) -> None:
    insert = "REPLACE INTO series VALUES (?, ?, ?, ?, ?, ?)"
    for point in new.points:
        series = target, *point.key
        (count,) = db.execute(f"SELECT count(*) FROM series WHERE {_ONE_SERIES}", series).fetchone()
        if not count and point.old is not None:
            db.execute(insert, (*series, min(new.since, new.ts - 0.001), point.old))
        db.execute(insert, (*series, new.ts, point.new))
        if count > _KEPT_WHOLE and count % 100 == 0:
            _thin(db, series)
    if version % 64 == 0:  # this reads all the target's points, so it is done seldom
        query = "DELETE FROM series WHERE target = ? AND ts < ?"
        db.execute(query, (target, new.ts - _KEPT_SECS))


def _thin(db: sqlite3.Connection, series: tuple[str, ...]) -> None:
    older = f"SELECT ts, value FROM series WHERE {_ONE_SERIES} ORDER BY ts DESC LIMIT -1 OFFSET ?"
    day = "PARTITION BY CAST(ts / 86400 AS INTEGER) ORDER BY value"
    db.execute(
        f"DELETE FROM series WHERE {_ONE_SERIES} AND ts IN (SELECT ts FROM (SELECT ts,"
        f" row_number() OVER ({day} NULLS LAST) AS low, row_number() OVER ({day} DESC) AS high"
        f" FROM ({older})) WHERE low > 1 AND high > 1)",
        (*series, *series, _KEPT_WHOLE),
    )
