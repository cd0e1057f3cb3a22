"""What sources have published.

Each entry has one original row, which is what the reader shows. The first watchlist job to take
it makes that row its own, and any other job gets a copy, since each has its own filters and runs.
"""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ujin.errors import ConfigError, NotFound
from ujin.store.database import Database, as_dicts, row_id
from ujin.store.queries import storable

Item = dict[str, Any]

CONTENT = ("url", "title", "summary", "author", "published")
FLAGS = ("flagged", "reviewed", "queued_for_briefing", "bookmarked")

_SHOWN = ("id", "source_id", "job_id", "run_id", *CONTENT, "status", *FLAGS, "created_at")
_SELECT = (
    f"SELECT {', '.join(f'items.{name}' for name in _SHOWN)},"
    " coalesce(sources.name, source_name) AS source"
    " FROM items LEFT JOIN sources ON sources.id = source_id"
)
#: The condition that some job has ingested an entry.
_INGESTED = (
    "(status = 'ingested' OR EXISTS"
    " (SELECT 1 FROM items AS copy WHERE copy.original = items.id AND copy.status = 'ingested'))"
)
#: The condition that an entry has been read in no source that carries it.
_UNREAD_ANYWHERE = (
    "NOT EXISTS (SELECT 1 FROM items AS twin WHERE twin.story = items.story AND twin.reviewed)"
)
#: When an entry was published. A date after its arrival is wrong, and would keep it on top.
_PUBLISHED = "min(coalesce(0 + strftime('%s', published), items.created_at), items.created_at)"
#: The flags that all the copies of an entry share.
_SHARED_FLAGS = ("reviewed", "bookmarked")
#: A new job takes this many of the entries that a source had before it.
_BACKLOG = 100


class Match(NamedTuple):
    """A search for text within any of some columns, or with `whole` as all of one, in any case."""

    columns: Sequence[str]
    text: str
    whole: bool = False


class NewItems(NamedTuple):
    """The entries that one poll of a source has read."""

    source_id: int | None
    #: The entries by a name that each keeps from poll to poll, the newest first.
    entries: Mapping[str, Item]
    #: The most rows that the table may have once they are added.
    max_items: int | None = None


class Items:
    """Reads and writes the table of items."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, source: int | None, entries: Mapping[str, Item]) -> None:
        with self._db.writing() as db:
            add_items(db, NewItems(source, entries))

    def get(self, item: int) -> Item:
        for row in self.find({"id": item}):
            return row
        raise NotFound(f"there is no item {item}")

    def find(
        self,
        equal: Mapping[str, Any],
        matches: Sequence[Match] = (),
        limit: int = -1,
        offset: int = 0,
        *,
        originals: bool = False,
        ingested: bool = False,
        distinct: bool = False,
    ) -> list[Item]:
        """Return the matching items, the newest first. None in `equal` matches any value.

        With `distinct`, an entry that several sources carry is returned once.
        """
        given = {name: value for name, value in equal.items() if value is not None}
        conditions = [f"items.{name} = ?" for name in given] + ["original IS NULL"] * originals
        conditions += [_INGESTED] * ingested
        conditions += [_UNREAD_ANYWHERE] * (distinct and given.get("reviewed") is False)
        values = [row_id(value) if isinstance(value, int) else value for value in given.values()]
        for match in matches:
            test = "fold({}) = ?" if match.whole else "instr(fold({}), ?)"
            conditions.append(f"({' OR '.join(map(test.format, match.columns))})")
            values += [storable(match.text).casefold()] * len(match.columns)
        where = " AND ".join(conditions) or "1"
        if distinct:  # the plus has SQLite filter first, and not walk the index of stories
            where = f"items.id IN (SELECT min(id) FROM items WHERE {where} GROUP BY +story)"
        # To a reader, the newest is what was published last, whichever source was fetched first.
        order = f"{_PUBLISHED} DESC, " * originals
        return self._select(
            f"WHERE {where} ORDER BY {order}items.id DESC LIMIT ? OFFSET ?", *values, limit, offset
        )

    def _select(self, rest: str, *values: object) -> list[Item]:
        with self._db.reading() as db:
            db.create_function("fold", 1, lambda text: text and text.casefold(), deterministic=True)
            rows = as_dicts(db.execute(f"{_SELECT} {rest}", values))
        return [row | {flag: bool(row[flag]) for flag in FLAGS} for row in rows]

    def update(self, items: Sequence[int], values: Mapping[str, Any]) -> None:
        with self._db.writing() as db:
            for name, value in values.items():
                where = "id = :id"
                if name in _SHARED_FLAGS:
                    entry = "(SELECT coalesce(original, id) FROM items WHERE id = :id)"
                    where = f"id = {entry} OR original = {entry}"
                rows = [{"id": row_id(item), "value": value} for item in items]
                db.executemany(f"UPDATE items SET {name} = :value WHERE {where}", rows)

    def twins(self, items: Sequence[int]) -> list[int]:
        """Return the originals of these items, in every source that carries their entries."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT id FROM items WHERE +original IS NULL AND story IN"
                " (SELECT story FROM items WHERE id IN (SELECT value FROM json_each(?)))",
                [json.dumps(items)],
            )
            return [item for (item,) in rows]

    def untaken(self, job: int, source: int) -> list[Item]:
        """Return a source's entries that are newer than all that a job has taken, oldest first."""
        return self._select(
            "WHERE source_id = ?2 AND original IS NULL AND items.id > coalesce("
            " (SELECT max(coalesce(original, id)) FROM items WHERE job_id = ?1 AND source_id = ?2),"
            " (SELECT id FROM items WHERE source_id = ?2 AND original IS NULL"
            "  AND created_at < (SELECT created_at FROM watchlists WHERE id = ?1)"
            "  ORDER BY id DESC LIMIT 1 OFFSET ?3), 0) ORDER BY items.id",
            job,
            source,
            _BACKLOG,
        )

    def take(
        self, job: int, run: int, judged: Sequence[Item], max_items: int | None = None
    ) -> None:
        """Record a job's `status` and `flagged` for each item, unless the run was superseded."""
        copied = ", ".join(["source_id", "name", *CONTENT, *_SHARED_FLAGS, "created_at"])
        with self._db.writing() as db:
            # A later run may have announced its items already, and would never look back at these.
            query = "SELECT 1 FROM watchlist_runs WHERE id = ? AND status = 'running'"
            if not db.execute(query, [run]).fetchone():
                return
            copies = 0
            for item in judged:
                values = item | {"job": job, "run": run}
                db.execute(
                    "UPDATE items SET job_id = :job, run_id = :run, status = :status,"
                    " flagged = :flagged WHERE id = :id AND job_id IS NULL",
                    values,
                )
                copies += db.execute(
                    f"INSERT OR IGNORE INTO items (original, job_id, run_id, status, flagged,"
                    f" {copied})"
                    f" SELECT id, :job, :run, :status, :flagged, {copied} FROM items"
                    " WHERE id = :id AND job_id != :job",
                    values,
                ).rowcount
            if copies:
                _check_count(db, max_items)

    def ingested(self, job: int, first_run: int, last_run: int) -> list[Item]:
        where = "WHERE job_id = ? AND run_id BETWEEN ? AND ? AND status = 'ingested'"
        return self._select(f"{where} ORDER BY items.id DESC", job, first_run, last_run)

    def last_id(self) -> int:
        with self._db.reading() as db:
            return int(db.execute("SELECT max(id) FROM items").fetchone()[0] or 0)

    def counts(self, after_id: int = 0) -> dict[int | None, dict[str, int]]:
        """Count the entries by source id. Entries that have no source are under None."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT source_id, count(*) AS entries, sum(NOT reviewed) AS unread,"
                " sum(bookmarked) AS bookmarks FROM items WHERE original IS NULL AND id > ?"
                " GROUP BY source_id",
                [after_id],
            )
            return {row.pop("source_id"): row for row in as_dicts(rows)}

    def count_queued(self) -> int:
        with self._db.reading() as db:
            return int(db.execute("SELECT total(queued_for_briefing) FROM items").fetchone()[0])

    def drop_orphans(self) -> int:
        """Delete the entries whose source is gone, unless they are bookmarked or queued."""
        with self._db.writing() as db:
            return db.execute(
                "DELETE FROM items WHERE source_id IS NULL AND original IS NULL AND id NOT IN"
                " (SELECT coalesce(original, id) FROM items"
                "  WHERE bookmarked OR queued_for_briefing)"
            ).rowcount


def add_items(db: sqlite3.Connection, new: NewItems) -> None:
    """Add the entries that are not stored yet, within the caller's transaction."""
    source, now = new.source_id, time.time()
    if source and not db.execute("SELECT 1 FROM sources WHERE id = ?", [source]).fetchone():
        return  # the source was deleted while it was fetched
    rows = [
        (source, name, *(entry.get(key) and storable(str(entry[key])) for key in CONTENT), now)
        for name, entry in reversed(list(new.entries.items()))
    ]
    # A source that is followed again gets back the items that it had.
    query = "UPDATE items SET source_id = ? WHERE source_id IS NULL AND name = ?"
    db.executemany(query, [row[:2] for row in rows])
    added = db.executemany(
        f"INSERT INTO items (source_id, name, {', '.join(CONTENT)}, created_at)"
        " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE NOT EXISTS"
        " (SELECT 1 FROM items WHERE source_id IS ?1 AND name = ?2 AND original IS NULL)",
        rows,
    )
    if added.rowcount:
        _check_count(db, new.max_items)


def _check_count(db: sqlite3.Connection, max_items: int | None) -> None:
    """Raise, and so undo the transaction, if there are more than `max_items` items."""
    # The highest id is quick to find, and there are never more rows than that.
    counts = (db.execute(f"SELECT {n} FROM items").fetchone()[0] for n in ("max(id)", "count(*)"))
    if max_items and all(count > max_items for count in counts):
        raise ConfigError(f"there would be more than {max_items} items (UJIN_MAX_CALLER_ITEMS)")
