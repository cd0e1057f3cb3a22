"""Stores crawls and their frontiers. A frontier on disk can be resumed, and needs little memory."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ujin.store.database import Database, as_dicts
from ujin.store.documents import RESULT, Owner, put_document
from ujin.store.queries import storable

#: How a link has ended. A `passed` link only redirected, a `copy` had another page's text, and
#: an `answered` one was a request for a spider's own callback.
End = Literal["stored", "copy", "failed", "refused", "passed", "answered"]
#: A page's result, its tags, and who owns the stored document.
NewDocument = tuple[dict[str, Any], Sequence[str], Owner]

#: The states of a link that lies too deep, which are named for the bound that it is past.
TOO_DEEP = ("max_depth", "DEPTH_LIMIT")
#: A rank from here up marks a request for a spider's own callback. Such a request is not a page
#: of the crawl, so it is taken first, and even after `max_pages` is reached.
CALLBACK_RANK = 1e12

#: The ended crawls that are remembered: this many of the operator's, and as many of callers'.
KEPT_CRAWLS = 100
#: Callers' interrupted crawls, each of which keeps its whole frontier in order to be resumed.
KEPT_INTERRUPTED = 16


class FrontierLink(NamedTuple):
    """One row of a frontier: a request, and its place in the crawl."""

    #: All the URLs of one page share a key. What follows a "#" tells its requests apart.
    key: str
    url: str
    depth: int
    parent: str | None
    score: float
    #: The link with the highest rank is fetched first.
    rank: float
    #: What the request has besides its URL, such as headers or a callback, as JSON.
    request: str | None = None

    @property
    def is_page(self) -> bool:
        return self.rank < CALLBACK_RANK


class CrawlRecord(NamedTuple):
    id: int
    name: str
    #: The crawl's spec, as JSON. It may hold cookies, so it is erased once the crawl has ended.
    spec: str | None
    operator: bool
    status: str
    started_at: float
    error: str | None


class CrawlStore:
    """The table of crawls, each of which is known by its name."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, name: str) -> CrawlRecord | None:
        return next(iter(self._select("name = ?", name)), None)

    def unfinished_of_callers(self) -> list[CrawlRecord]:
        return self._select("terms IS NOT NULL AND operator = ?", False)

    def _select(self, condition: str, value: object) -> list[CrawlRecord]:
        with self._db.reading() as db:
            query = "SELECT id, name, terms, operator, status, started_at, error FROM crawls"
            return list(map(CrawlRecord._make, db.execute(f"{query} WHERE {condition}", [value])))

    def open(self, name: str, spec: str, *, operator: bool, resume: bool = True) -> CrawlRecord:
        """Return the unfinished crawl of this name, or else a new one."""
        with self._db.writing() as db:
            db.execute(
                "DELETE FROM crawls WHERE name = ? AND (terms IS NULL OR ?)", (name, not resume)
            )
            db.execute(
                "INSERT INTO crawls (name, terms, operator, status, started_at)"
                " VALUES (?, ?, ?, 'running', ?)"
                " ON CONFLICT (name) DO UPDATE SET status = 'running', error = NULL",
                (name, spec, operator, time.time()),
            )
            (crawl,) = db.execute("SELECT id FROM crawls WHERE name = ?", [name]).fetchone()
            db.execute(
                "UPDATE frontier SET state = 'waiting' WHERE crawl = ? AND state = 'taken'", [crawl]
            )
        return self._select("id = ?", crawl)[0]


class Frontier:
    """Every link that one crawl has met, and what became of each.

    It is both the queue and the duplicate filter of `ujin.crawl.scheduler.CrawlScheduler`.
    """

    is_shared = False

    def __init__(self, database: Database, crawl: int) -> None:
        self._db, self._crawl = database, crawl
        #: How many new links this run has queued.
        self.enqueued = 0
        with database.reading() as db:
            query = "SELECT state, count(*) FROM frontier WHERE crawl = ? GROUP BY state"
            #: How many links are in each state.
            self.counts = Counter[str](dict(db.execute(query, [crawl])))
            query = "SELECT private, cut_short FROM crawls WHERE id = ?"
            private, cut_short = db.execute(query, [crawl]).fetchone() or (False, "{}")
        #: Whether the crawl has used the operator's rights, in this run or an earlier one.
        self.is_private = bool(private)
        #: How many links each bound has cut off. Until the crawl ends, this counts only the
        #: links that the table has no row for.
        self.cut_short = Counter[str](json.loads(cut_short))

    def make_private(self) -> None:
        with self._db.writing() as db:
            db.execute("UPDATE crawls SET private = 1 WHERE id = ?", [self._crawl])
        self.is_private = True

    def useful(self, links: Sequence[FrontierLink]) -> list[FrontierLink]:
        """Return the links that are new, or that would move an unfetched link up."""
        with self._db.reading() as db:
            rows = db.execute(
                "SELECT key, state, depth, rank FROM frontier"
                " WHERE crawl = ? AND key IN (SELECT value FROM json_each(?))",
                (self._crawl, json.dumps([link.key for link in links])),
            )
            known = {key: row for key, *row in rows}

        def moves_up(link: FrontierLink, state: str, depth: int, rank: float) -> bool:
            if state == "waiting":
                return link.depth < depth or link.rank > rank
            return state in TOO_DEEP and link.depth < depth

        return [link for link in links if link.key not in known or moves_up(link, *known[link.key])]

    def add(self, links: Sequence[FrontierLink]) -> None:
        with self._db.writing() as db:
            self.enqueued += self._add(db, links)

    def add_too_deep(self, links: Sequence[FrontierLink], bound: str) -> None:
        """Record links that are past a bound, so that each is counted once."""
        with self._db.writing() as db:
            self._insert(db, [link._replace(request=None) for link in links], bound)

    def _insert(self, db: sqlite3.Connection, links: Sequence[FrontierLink], state: str) -> int:
        count = db.executemany(
            f"INSERT OR IGNORE INTO frontier (crawl, state, {', '.join(FrontierLink._fields)})"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(self._crawl, state, *link) for link in links],
        ).rowcount
        self.counts[state] += count
        return count

    def _add(self, db: sqlite3.Connection, links: Sequence[FrontierLink]) -> int:
        for state in filter(self.counts.get, TOO_DEEP):  # a shorter path may lead to such a link
            self.counts[state] -= db.executemany(
                "DELETE FROM frontier WHERE crawl = ? AND key = ? AND state = ?",
                [(self._crawl, link.key, state) for link in links],
            ).rowcount
        if (count := self._insert(db, links, "waiting")) < len(links):
            # A link that is met again, nearer or with better words, moves up.
            db.executemany(
                "UPDATE frontier SET parent = iif(:depth < depth, :parent, parent),"
                " depth = min(depth, :depth), score = max(score, :score), rank = max(rank, :rank)"
                " WHERE crawl = :crawl AND key = :key AND state = 'waiting'"
                " AND (rank < :rank OR depth > :depth)",
                [link._asdict() | {"crawl": self._crawl} for link in links],
            )
        return count

    def take(self, count: int, max_pages: int) -> list[FrontierLink]:
        """Take the best `count` waiting links, of which at most `max_pages` are pages."""
        with self._db.writing() as db:
            rows = db.execute(
                f"SELECT {', '.join(FrontierLink._fields)} FROM frontier"
                " WHERE crawl = ? AND state = 'waiting' ORDER BY rank DESC, number LIMIT ?",
                (self._crawl, count),
            )
            links = list(map(FrontierLink._make, rows))
            del links[sum(not link.is_page for link in links) + max_pages :]
            for link in links:
                self._move(db, link, "waiting", "taken")
        return links

    def claim(self, link: FrontierLink) -> bool:
        """Take a link out of turn, as for a redirect. Return False if it was taken before."""
        with self._db.writing() as db:
            self._add(db, [link])
            return self._move(db, link, "waiting", "taken")

    def leave(self) -> None:
        """Hand the taken links back to the other nodes, if there are any, before stopping."""

    def redirects(self) -> int:
        return self.counts["passed"]

    def may_get_more(self) -> bool:
        """Return whether other nodes may yet add links, now that this node has none to fetch."""
        return False

    def too_deep(self, bound: str) -> int:
        """Return how many links lie past a bound, with no shorter path to them."""
        return self.counts[bound]

    def finish(
        self,
        route: Sequence[FrontierLink],
        end: End,
        error: str | None,
        links: Sequence[FrontierLink],
        document: NewDocument | None,
    ) -> None:
        """Store what became of a link and its redirects (`route`), and queue its page's `links`.

        That is one transaction, so a kill loses no link.
        """
        with self._db.writing() as db:
            for link in route:
                self._move(db, link, "taken", end if link is route[-1] else "passed")
            db.execute(
                "UPDATE frontier SET error = ?, document = ? WHERE crawl = ? AND key = ?",
                (
                    error and storable(error),
                    document and put_document(db, route[-1].key.partition("#")[0], *document),
                    self._crawl,
                    route[-1].key,
                ),
            )
            self.enqueued += self._add(db, links)
            if self.cut_short:
                self._save_cut_short(db)

    def _save_cut_short(self, db: sqlite3.Connection) -> None:
        query = "UPDATE crawls SET cut_short = ? WHERE id = ?"
        db.execute(query, (json.dumps(self.cut_short), self._crawl))

    def _move(self, db: sqlite3.Connection, link: FrontierLink, old: str, new: str) -> bool:
        # A request may hold cookies, so it is erased once its link has ended.
        moved = db.execute(
            "UPDATE frontier SET state = ?, request = iif(?, request, NULL)"
            " WHERE crawl = ? AND key = ? AND state = ?",
            (new, new == "taken", self._crawl, link.key, old),
        ).rowcount
        self.counts.update({old: -moved, new: moved})
        return bool(moved)

    def close(self, status: str, error: str | None = None, *, resumable: bool = False) -> None:
        """Record how the crawl has ended, and forget the oldest crawls to make room."""
        with self._db.writing() as db:
            self._save_cut_short(db)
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
        """Return the start URLs, and the URLs that they redirected to."""
        with self._db.reading() as db:
            query = "SELECT url FROM frontier WHERE crawl = ? AND depth = 0"
            return [url for (url,) in db.execute(query, [self._crawl])]

    def keys_in(self, state: str) -> list[str]:
        with self._db.reading() as db:
            query = "SELECT key FROM frontier WHERE crawl = ? AND state = ?"
            return [key for (key,) in db.execute(query, (self._crawl, state))]

    def errors(self) -> list[dict[str, Any]]:
        with self._db.reading() as db:
            query = "SELECT url, error FROM frontier WHERE crawl = ? AND error IS NOT NULL"
            return as_dicts(db.execute(f"{query} ORDER BY number", [self._crawl]))

    def results(self) -> Iterator[list[dict[str, Any]]]:
        """Yield the stored pages in batches. A caller's crawl gives no private document."""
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
        left = "state NOT IN ('stored', 'copy', 'failed', 'refused')"
        db.execute(f"DELETE FROM frontier WHERE crawl = ? AND {left}", [crawl])
