"""The pages that a spider has requested: how each has behaved, and its last response."""

import json
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from ujin.store.spider_states import SpiderState

_BATCH = 2000
# Whether a page has a lastmod from a sitemap that is not among those in the JSON list `:wrong`.
_VOUCHED = "(lastmod NOT NULL AND sitemap NOT IN (SELECT value FROM json_each(:wrong)))"
_RECENT = "FROM spider_pages WHERE state = :state AND reached >= :since"


@dataclass(slots=True)
class PageRow:
    """What is known of one request. Its times are the numbers of runs."""

    key: str
    url: str
    #: The status of its last usable response. 0 if it has only failed, and None if never sent.
    status: int | None = None
    #: When the spider last asked for it, when it was last sent, and when it last got an answer.
    reached: int = 0
    tried: int = 0
    checked: int = 0
    #: The sitemap that lists it, and the lastmod for which the stored response is current.
    sitemap: str | None = None
    lastmod: str | None = None
    #: A hash of what its callback last yielded, and how many items and requests that was.
    output: str | None = None
    items: int = 0
    links: int = 0
    #: The changes that were seen and the runs that they were seen over, both weighted by age.
    changes: float = 0.0
    watched: float = 0.0
    #: How fast its claim on a budget grows with each run in which it is not sent.
    pace: float = 1.0


class ResponseHead(NamedTuple):
    """All of a stored response but its body."""

    url: str
    status: int
    headers: dict[str, list[str]]
    encoding: str | None
    #: A hash of the request's headers that the response's Vary names.
    variant: str
    #: Whether it set a cookie. The cookie itself is not stored.
    sets_cookie: bool


class StoredResponse(NamedTuple):
    head: ResponseHead
    body: bytes


_COLUMNS = [field.name for field in fields(PageRow)]
_UPSERT = (
    f"INSERT INTO spider_pages (state, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})"
    " ON CONFLICT (state, key) DO UPDATE SET "
    + ", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])
)
_PAGE_ID = "(SELECT id FROM spider_pages WHERE state = ? AND key = ?)"


class SpiderPages:
    """Reads and writes the pages of one spider state."""

    def __init__(self, state: SpiderState) -> None:
        self._db, self._state = state.database, state.id

    def get(self, key: str) -> tuple[PageRow | None, ResponseHead | None]:
        with self._db.reading() as db:
            row = db.execute(
                f"SELECT {', '.join(_COLUMNS)}, head FROM spider_pages"
                " LEFT JOIN spider_responses ON page = id WHERE state = ? AND key = ?",
                (self._state, key),
            ).fetchone()
        if row is None:
            return None, None
        return PageRow(*row[:-1]), ResponseHead(**json.loads(row[-1])) if row[-1] else None

    def response(self, key: str) -> StoredResponse | None:
        """Return a page's stored response, unless it has none or that is damaged."""
        query = f"SELECT head, body FROM spider_responses WHERE page = {_PAGE_ID}"
        with self._db.reading() as db:
            row = db.execute(query, (self._state, key)).fetchone()
        if row:
            with suppress(zlib.error):
                return StoredResponse(ResponseHead(**json.loads(row[0])), zlib.decompress(row[1]))
        return None

    def save(self, page: PageRow) -> None:
        """Store what is known of a page, and leave its response as it is."""
        with self._db.writing() as db:
            db.execute(_UPSERT, self._values(page))

    def reuse(self, page: PageRow) -> StoredResponse | None:
        """Return a page's stored response and, if it has one, store what is known of the page."""
        if response := self.response(page.key):
            self.save(page)
        return response

    def replace(self, page: PageRow, response: StoredResponse | None) -> bool:
        """Store a page with this response or with none. Return False if it had the same body."""
        where, body = (self._state, page.key), response and zlib.compress(response.body, 3)
        with self._db.writing() as db:
            db.execute(_UPSERT, self._values(page))
            if response is None:
                db.execute(f"DELETE FROM spider_responses WHERE page = {_PAGE_ID}", where)
                return True
            head = json.dumps(response.head._asdict())
            query = f"UPDATE spider_responses SET head = ? WHERE page = {_PAGE_ID} AND body = ?"
            if db.execute(query, (head, *where, body)).rowcount:
                return False
            query = f"INSERT OR REPLACE INTO spider_responses VALUES ({_PAGE_ID}, ?, ?)"
            db.execute(query, (*where, head, body))
        return True

    def most_due(
        self, run: int, since: int, wrong_sitemaps: Collection[str], limit: int
    ) -> list[tuple[str, bool]]:
        """Rank the pages that were reached `since` a run and that no sitemap vouches for.

        Each comes as its key and whether it leads to other pages.
        """
        return self._select(
            f"SELECT key, links > 0 OR output IS NULL {_RECENT} AND NOT {_VOUCHED}"
            " ORDER BY (:run - tried) * pace DESC, key LIMIT :limit",
            since,
            wrong_sitemaps,
            run=run,
            limit=limit,
        )

    def count_vouched(self, since: int, wrong_sitemaps: Collection[str]) -> int:
        query = f"SELECT count(*) {_RECENT} AND {_VOUCHED}"
        return int(self._select(query, since, wrong_sitemaps)[0][0])

    def longest_vouched(self, since: int, wrong_sitemaps: Collection[str], limit: int) -> set[str]:
        """Return the URLs that have gone longest on a sitemap's word alone."""
        query = f"SELECT url {_RECENT} AND {_VOUCHED} ORDER BY tried, key LIMIT :limit"
        return {url for (url,) in self._select(query, since, wrong_sitemaps, limit=limit)}

    def forget_lastmods(self, since: int) -> None:
        """Stop taking a sitemap's word for the pages that were fetched `since` a run."""
        self._in_batches(
            "UPDATE spider_pages SET lastmod = NULL", "checked >= ? AND lastmod NOT NULL", since
        )

    def forget_unreached(self, since: int) -> None:
        self._in_batches("DELETE FROM spider_pages", "reached < ?", since)

    def keep_only(self, keys: Collection[str]) -> None:
        with self._db.writing() as db:
            db.execute(
                "DELETE FROM spider_pages WHERE state = ?"
                " AND key NOT IN (SELECT value FROM json_each(?))",
                (self._state, json.dumps(list(keys))),
            )

    def _values(self, page: PageRow) -> list[Any]:
        return [self._state, *(getattr(page, column) for column in _COLUMNS)]

    def _select(self, query: str, since: int, wrong: Collection[str], **more: int) -> list[Any]:
        values = {"state": self._state, "since": since, "wrong": json.dumps(list(wrong))}
        with self._db.reading() as db:
            return db.execute(query, values | more).fetchall()

    def _in_batches(self, statement: str, condition: str, run: int) -> None:
        """Apply a statement in short transactions, so that other jobs can write in between."""
        query = f"SELECT id FROM spider_pages WHERE state = ? AND id > ? AND {condition}"
        after = 0
        while True:
            with self._db.reading() as db:
                ids = db.execute(
                    f"{query} ORDER BY id LIMIT {_BATCH}", (self._state, after, run)
                ).fetchall()
            if not ids:
                return
            with self._db.writing() as db:
                db.executemany(f"{statement} WHERE id = ?", ids)
            (after,) = ids[-1]
