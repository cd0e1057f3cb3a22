"""Stored pages, and the search of them."""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ujin.errors import NotFound
from ujin.extract.sentences import chunks
from ujin.extract.urls import page_key
from ujin.store.database import Database, as_dicts, row_id
from ujin.store.queries import GAP, indexable, parse_query, storable

#: What a crawl gives for a page.
RESULT = ("url", "title", "author", "date", "content", "summary", "depth", "parent_url", "score")

# A chunk's rowid is its document's id and then its position, so that no scan is needed for either.
_SHIFT = 20
# Indexing holds the write lock, for about a second at this length.
_MOST_INDEXED = 2_000_000
_POSITION = ("depth", "parent_url", "score")
_LISTED = ", ".join(["id", *(name for name in RESULT if name != "content"), "tags", "updated_at"])
_OF_CHUNKS = f"SELECT rowid >> {_SHIFT} FROM chunks WHERE chunks MATCH ?"
# Where the operator and a caller have both stored a page, a search finds one of the copies. The
# operator finds their own, and a caller finds the newest that is not private.
_OTHER_COPY = "SELECT 1 FROM documents AS other WHERE other.key = documents.key"
_FOUND_BY_OPERATOR = f"(operator OR NOT EXISTS ({_OTHER_COPY} AND other.operator))"
_FOUND_BY_CALLER = (
    f"NOT private AND NOT EXISTS ({_OTHER_COPY} AND NOT other.private"
    " AND (other.updated_at, other.id) > (documents.updated_at, documents.id))"
)


class Owner(NamedTuple):
    """Whose copy of a page is being stored, and on what terms."""

    operator: bool = True
    #: Whether callers may not read it.
    private: bool = True
    #: Past this many, the callers' documents that were stored longest ago are deleted.
    most_of_callers: int = 100_000


class Documents:
    """Without `operator`, it reads as a caller, for whom a private document does not exist."""

    def __init__(self, database: Database, *, operator: bool = True) -> None:
        self._db, self._operator = database, operator
        self._columns = f"{_LISTED}, private" if operator else _LISTED
        self._is_found = _FOUND_BY_OPERATOR if operator else _FOUND_BY_CALLER

    def put(
        self,
        page: dict[str, Any],
        tags: Sequence[str],
        owner: Owner | None = None,
        *,
        replace: bool = True,
    ) -> None:
        """With no `owner`, it is the operator's, and private."""
        key, owner = page_key(page["url"]), owner or Owner()
        query = "SELECT 1 FROM documents WHERE key = ? AND operator = ?"
        with self._db.writing() as db:
            if replace or not db.execute(query, (key, owner.operator)).fetchone():
                put_document(db, key, page, tags, owner)

    def share(self, prefix: str) -> int:
        """Let callers read the documents whose URLs start with `prefix`, and count them."""
        query = "UPDATE documents SET private = 0 WHERE private AND instr(url, ?) = 1"
        with self._db.writing() as db:
            return db.execute(query, [storable(prefix)]).rowcount

    def remove(self, urls: Sequence[str]) -> None:
        """Delete the operator's copies of some pages."""
        # A URL whose secret is hidden no longer gives its key, so it is looked for as it is too.
        listed = "IN (SELECT value FROM json_each(?))"
        query = f"SELECT id FROM documents WHERE operator AND (key {listed} OR url {listed})"
        with self._db.writing() as db:
            rows = db.execute(query, (json.dumps([*map(page_key, urls)]), json.dumps(urls)))
            for (document,) in rows.fetchall():
                _delete(db, document)

    def get(self, document: int) -> dict[str, Any]:
        query = f"SELECT {_LISTED}, content FROM documents WHERE id = ? AND (? OR NOT private)"
        with self._db.reading() as db:
            for row in as_dicts(db.execute(query, (row_id(document), self._operator)), "tags"):
                return row
        raise NotFound(f"there is no document {document}")

    def search(self, text: str, limit: int = 50, offset: int = 0) -> list[dict[str, Any]]:
        """One row a page, the best first. With no text, the newest."""
        with self._db.reading() as db:
            if not text.strip():
                rows = db.execute(
                    f"SELECT {self._columns}, substr(content, 1, 200) AS snippet FROM documents"
                    f" WHERE {self._is_found} ORDER BY id DESC LIMIT ? OFFSET ?",
                    (limit, offset),
                )
                return as_dicts(rows, "tags")
            wanted, unwanted = parse_query(text)
            if not wanted:
                return []
            # The words of a query may be in different chunks of a page.
            pages = " EXCEPT ".join(
                [" INTERSECT ".join(_OF_CHUNKS for _ in wanted), *(_OF_CHUNKS for _ in unwanted)]
            )
            any_term = " OR ".join(wanted)
            best = db.execute(
                "WITH hits AS MATERIALIZED"
                " (SELECT rowid AS chunk, bm25(chunks, 8, 1) AS cost"
                "  FROM chunks WHERE chunks MATCH ?)"
                # Its best chunk counts, and up to twice if many others match too.
                f" SELECT chunk, min(cost) * (2 - 8.0 / (count(*) + 7)) AS total FROM hits"
                f" WHERE chunk >> {_SHIFT} IN ({pages})"
                f" GROUP BY chunk >> {_SHIFT} HAVING EXISTS"
                f" (SELECT 1 FROM documents WHERE id = chunk >> {_SHIFT} AND {self._is_found})"
                " ORDER BY total, chunk LIMIT ? OFFSET ?",
                (any_term, *wanted, *unwanted, limit, offset),
            ).fetchall()
            return _hits(db, [chunk for chunk, _ in best], any_term, self._columns)


def _hits(
    db: sqlite3.Connection, best: list[int], terms: str, columns: str
) -> list[dict[str, Any]]:
    # The plus makes it one search for all the rows, and not a search for each.
    query = (
        "SELECT rowid, snippet(chunks, 1, '', '', '…', 40) FROM chunks"
        " WHERE chunks MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"
    )
    snippets = dict(db.execute(query, (terms, json.dumps(best))))
    query = f"SELECT {columns} FROM documents WHERE id = ?"
    return [
        row | {"snippet": " ".join(snippets[chunk].replace(GAP, "").split())}
        for chunk in best
        for row in as_dicts(db.execute(query, [chunk >> _SHIFT]), "tags")
    ]


def put_document(
    db: sqlite3.Connection, key: str, page: dict[str, Any], tags: Sequence[str], owner: Owner
) -> int:
    """The owner's earlier copy is updated. It keeps its tags, and a summary that still fits."""
    row: dict[str, Any] = {
        k: storable(v) if isinstance(v, str) else v for k, v in ((k, page.get(k)) for k in RESULT)
    }
    old = db.execute(
        f"SELECT id, title, content, summary, tags, private, {', '.join(_POSITION)}"
        " FROM documents WHERE key = ? AND operator = ?",
        (key, owner.operator),
    ).fetchone()
    document, title, content, summary, old_tags, was_private, *position = old or [None] * 9
    # If no crawl brought it this time, it keeps its position, unless that names a private page.
    if row["depth"] is None and (owner.private or not was_private):
        row |= zip(_POSITION, position, strict=True)
    row["summary"] = row["summary"] or (summary if content == row["content"] else None)
    all_tags = json.dumps([*dict.fromkeys([*json.loads(old_tags or "[]"), *tags])])
    row |= {"id": document, "key": key, "tags": all_tags, "updated_at": time.time()}
    row |= {"operator": owner.operator, "private": owner.private}
    written = db.execute(
        f"REPLACE INTO documents ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        [*row.values()],
    )
    document = written.lastrowid or 0
    if (title, content) != (row["title"], row["content"]):
        first = document << _SHIFT
        _delete_chunks(db, document)
        for number, chunk in enumerate([*chunks(row["content"][:_MOST_INDEXED])] or [""]):
            heading = "" if number else indexable(row["title"] or "")
            query = "INSERT INTO chunks (rowid, title, text) VALUES (?, ?, ?)"
            db.execute(query, (first + number, heading, indexable(chunk)))
    if not (old or owner.operator):
        _evict(db, owner.most_of_callers)
    return document


def _evict(db: sqlite3.Connection, most: int) -> None:
    query = "SELECT id FROM documents WHERE operator = 0 ORDER BY updated_at DESC LIMIT -1 OFFSET ?"
    for (document,) in db.execute(query, [min(most, 2**62)]).fetchall():
        _delete(db, document)


def _delete(db: sqlite3.Connection, document: int) -> None:
    db.execute("DELETE FROM documents WHERE id = ?", [document])
    _delete_chunks(db, document)


def _delete_chunks(db: sqlite3.Connection, document: int) -> None:
    first = document << _SHIFT
    db.execute("DELETE FROM chunks WHERE rowid BETWEEN ? AND ?", (first, first + (1 << _SHIFT) - 1))
