"""Crawls, each with its frontier. That is on disk, so a crawl resumes, and needs little memory."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ujin.store.database import Database, as_dicts
from ujin.store.documents import RESULT, Owner, put_document
from ujin.store.queries import storable

#: How a link has ended. One that is `passed` only led on, and a `copy` had another's text.
End = Literal["stored", "copy", "failed", "refused", "passed"]

#: The ended crawls that are remembered: this many of the operator's, and as many of callers'.
KEPT_CRAWLS = 100
#: Callers' interrupted crawls, each of which keeps its whole frontier in order to be resumed.
KEPT_INTERRUPTED = 16


class FrontierLink(NamedTuple):
    #: The same for all the URLs of one page.
    key: str
    url: str
    depth: int
    parent: str | None
    score: float
    #: The highest is fetched first.
    rank: float


class CrawlRecord(NamedTuple):
    id: int
    name: str
    #: What was asked for, as JSON. It may hold cookies, and so goes once the crawl has ended.
    terms: str | None
    operator: bool
    status: str
    started_at: float
    error: str | None


class CrawlStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, name: str) -> CrawlRecord | None:
        return next(iter(self._select("name = ?", name)), None)

    def unfinished_of_callers(self) -> list[CrawlRecord]:
        return self._select("terms IS NOT NULL AND operator = ?", False)

    def _select(self, condition: str, value: object) -> list[CrawlRecord]:
        with self._db.reading() as db:
            query = f"SELECT {', '.join(CrawlRecord._fields)} FROM crawls WHERE {condition}"
            return list(map(CrawlRecord._make, db.execute(query, [value])))

    def open(self, name: str, terms: str, *, operator: bool, resume: bool = True) -> CrawlRecord:
        """The unfinished crawl of this name, or else a new one."""
        with self._db.writing() as db:
            db.execute(
                "DELETE FROM crawls WHERE name = ? AND (terms IS NULL OR ?)", (name, not resume)
            )
            db.execute(
                "INSERT INTO crawls (name, terms, operator, status, started_at)"
                " VALUES (?, ?, ?, 'running', ?)"
                " ON CONFLICT (name) DO UPDATE SET status = 'running', error = NULL",
                (name, terms, operator, time.time()),
            )
            (crawl,) = db.execute("SELECT id FROM crawls WHERE name = ?", [name]).fetchone()
            db.execute(
                "UPDATE frontier SET state = 'waiting' WHERE crawl = ? AND state = 'taken'", [crawl]
            )
        return self._select("id = ?", crawl)[0]


class Frontier:
    """Every link that one crawl has met, and what became of it."""

    is_shared = False

    def __init__(self, database: Database, crawl: int) -> None:
        self._db, self._crawl = database, crawl
        with database.reading() as db:
            query = "SELECT state, count(*) FROM frontier WHERE crawl = ? GROUP BY state"
            #: By state.
            self.counts = Counter[str](dict(db.execute(query, [crawl])))
            query = "SELECT 1 FROM crawls WHERE id = ? AND private"
            #: Whether the crawl has used the operator's rights, in this run or an earlier one.
            self.is_private = bool(db.execute(query, [crawl]).fetchone())

    def make_private(self) -> None:
        with self._db.writing() as db:
            db.execute("UPDATE crawls SET private = 1 WHERE id = ?", [self._crawl])
        self.is_private = True

    def add(self, links: Sequence[FrontierLink]) -> None:
        with self._db.writing() as db:
            self._add(db, links)

    def _add(self, db: sqlite3.Connection, links: Sequence[FrontierLink]) -> None:
        self.counts["waiting"] += db.executemany(
            "INSERT OR IGNORE INTO frontier (crawl, key, url, depth, parent, score, rank)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(self._crawl, *link) for link in links],
        ).rowcount
        # A link that is met again, nearer or with better words, moves up.
        db.executemany(
            "UPDATE frontier SET parent = iif(:depth < depth, :parent, parent),"
            " depth = min(depth, :depth), score = max(score, :score), rank = max(rank, :rank)"
            " WHERE crawl = :crawl AND key = :key AND state = 'waiting'"
            " AND (rank < :rank OR depth > :depth)",
            [link._asdict() | {"crawl": self._crawl} for link in links],
        )

    def take(self, count: int) -> list[FrontierLink]:
        with self._db.writing() as db:
            rows = db.execute(
                f"SELECT {', '.join(FrontierLink._fields)} FROM frontier"
                " WHERE crawl = ? AND state = 'waiting' ORDER BY rank DESC, number LIMIT ?",
                (self._crawl, count),
            )
            links = list(map(FrontierLink._make, rows))
            for link in links:
                self._move(db, link, "waiting", "taken")
        return links

    def claim(self, link: FrontierLink) -> bool:
        """Take a link out of turn, as for a redirect, unless it has been taken."""
        with self._db.writing() as db:
            self._add(db, [link])
            return self._move(db, link, "waiting", "taken")

    def retake(self, link: FrontierLink) -> bool:
        with self._db.writing() as db:
            return self._move(db, link, "waiting", "taken")

    def in_hand(self) -> list[FrontierLink]:
        with self._db.reading() as db:
            columns = ", ".join(FrontierLink._fields)
            query = f"SELECT {columns} FROM frontier WHERE crawl = ? AND state = ?"
            return list(map(FrontierLink._make, db.execute(query, (self._crawl, "taken"))))

    def forget(self, link: FrontierLink) -> None:
        with self._db.writing() as db:
            db.execute("DELETE FROM frontier WHERE crawl = ? AND key = ?", (self._crawl, link.key))

    def leave(self) -> None:
        """The crawl stops here before its end. What is in hand goes back, if others can take it."""

    def redirects(self) -> int:
        return self.counts["passed"]

    def may_get_more(self) -> bool:
        """Asked when it has nothing to give and nothing in hand: may others add to it?"""
        return False

    def finish(
        self,
        route: Sequence[FrontierLink],
        end: End,
        error: str | None,
        links: Sequence[FrontierLink],
        document: tuple[dict[str, Any], Sequence[str], Owner] | None,
    ) -> None:
        """`route` is a link and its redirects. All is stored at once, so a kill loses no link."""
        with self._db.writing() as db:
            for link in route:
                self._move(db, link, "taken", end if link is route[-1] else "passed")
            db.execute(
                "UPDATE frontier SET error = ?, document = ? WHERE crawl = ? AND key = ?",
                (
                    error and storable(error),
                    document and put_document(db, route[-1].key, *document),
                    self._crawl,
                    route[-1].key,
                ),
            )
            self._add(db, links)

    def _move(self, db: sqlite3.Connection, link: FrontierLink, old: str, new: str) -> bool:
        query = "UPDATE frontier SET state = ? WHERE crawl = ? AND key = ? AND state = ?"
        moved = db.execute(query, (new, self._crawl, link.key, old)).rowcount
        self.counts.update({old: -moved, new: moved})
        return bool(moved)

    def close(self, status: str, error: str | None = None, *, resumable: bool = False) -> None:
        with self._db.writing() as db:
            _close(db, self._crawl, status, error, resumable=resumable)
            # This crawl counts as the newest, however long ago it began.
            beyond = "ORDER BY id = ? DESC, id DESC LIMIT -1 OFFSET ?"
            query = f"SELECT id FROM crawls WHERE status = 'interrupted' AND NOT operator {beyond}"
            for (crawl,) in db.execute(query, (self._crawl, KEPT_INTERRUPTED)).fetchall():
                why = f"it was given up, since {KEPT_INTERRUPTED} later crawls wait to be resumed"
                _close(db, crawl, "failed", why, resumable=False)
            db.executemany(
                "DELETE FROM crawls WHERE id IN"
                f" (SELECT id FROM crawls WHERE terms IS NULL AND operator = ? {beyond})",
                [(operator, self._crawl, KEPT_CRAWLS) for operator in (True, False)],
            )

    def roots(self) -> list[str]:
        """The URLs that it began with, and those that they led to."""
        with self._db.reading() as db:
            query = "SELECT url FROM frontier WHERE crawl = ? AND depth = 0"
            return [url for (url,) in db.execute(query, [self._crawl])]

    def errors(self) -> list[dict[str, Any]]:
        with self._db.reading() as db:
            query = "SELECT url, error FROM frontier WHERE crawl = ? AND error IS NOT NULL"
            return as_dicts(db.execute(f"{query} ORDER BY number", [self._crawl]))

    def results(self) -> Iterator[list[dict[str, Any]]]:
        """Its stored pages, a few at a time. A caller's crawl gives no private document."""
        columns, last = ", ".join(f"documents.{name}" for name in RESULT), 0
        while True:
            with self._db.reading() as db:
                query = (
                    f"SELECT number, {columns} FROM frontier"
                    " JOIN documents ON documents.id = document JOIN crawls ON crawls.id = +crawl"
                    " WHERE +crawl = ? AND number > ?"
                    " AND (crawls.operator OR NOT documents.private) ORDER BY number LIMIT 50"
                )
                rows = as_dicts(db.execute(query, (self._crawl, last)))
            if not rows:
                return
            last = [row.pop("number") for row in rows][-1]
            yield rows


def _close(
    db: sqlite3.Connection, crawl: int, status: str, error: str | None, *, resumable: bool
) -> None:
    db.execute(
        "UPDATE crawls SET status = ?, error = ?, terms = iif(?, terms, NULL) WHERE id = ?",
        (status, error, resumable, crawl),
    )
    if not resumable:
        left = "state IN ('waiting', 'taken', 'passed')"
        db.execute(f"DELETE FROM frontier WHERE crawl = ? AND {left}", [crawl])
