"""Stored pages, and the search of them."""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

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


class Documents:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, page: dict[str, Any], tags: Sequence[str], *, replace: bool = True) -> None:
        key = page_key(page["url"])
        with self._db.writing() as db:
            if replace or not db.execute("SELECT 1 FROM documents WHERE key = ?", [key]).fetchone():
                put_document(db, key, page, tags)

    def get(self, document: int) -> dict[str, Any]:
        with self._db.reading() as db:
            query = f"SELECT {_LISTED}, content FROM documents WHERE id = ?"
            for row in as_dicts(db.execute(query, [row_id(document)]), "tags"):
                return row
        raise NotFound(f"there is no document {document}")

    def search(self, text: str, limit: int = 50, offset: int = 0) -> list[dict[str, Any]]:
        """One row a page, the best first. With no text, the newest."""
        with self._db.reading() as db:
            if not text.strip():
                query = f"SELECT {_LISTED}, substr(content, 1, 200) AS snippet FROM documents"
                rows = db.execute(f"{query} ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset))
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
                f" GROUP BY chunk >> {_SHIFT} ORDER BY total, chunk LIMIT ? OFFSET ?",
                (any_term, *wanted, *unwanted, limit, offset),
            ).fetchall()
            return _hits(db, [chunk for chunk, _ in best], any_term)


def _hits(db: sqlite3.Connection, best: list[int], terms: str) -> list[dict[str, Any]]:
    # The plus makes it one search for all the rows, and not a search for each.
    query = (
        "SELECT rowid, snippet(chunks, 1, '', '', '…', 40) FROM chunks"
        " WHERE chunks MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"
    )
    snippets = dict(db.execute(query, (terms, json.dumps(best))))
    query = f"SELECT {_LISTED} FROM documents WHERE id = ?"
    return [
        row | {"snippet": " ".join(snippets[chunk].replace(GAP, "").split())}
        for chunk in best
        for row in as_dicts(db.execute(query, [chunk >> _SHIFT]), "tags")
    ]


def put_document(
    db: sqlite3.Connection, key: str, page: dict[str, Any], tags: Sequence[str]
) -> int:
    """A page that is there already is updated. It keeps its tags, and a summary that fits."""
    row: dict[str, Any] = {
        k: storable(v) if isinstance(v, str) else v for k, v in ((k, page.get(k)) for k in RESULT)
    }
    query = f"SELECT id, title, content, summary, tags, {', '.join(_POSITION)} FROM documents"
    old = db.execute(f"{query} WHERE key = ?", [key]).fetchone() or [None] * 8
    document, title, content, summary, old_tags, *position = old
    if row["depth"] is None:  # it has not come by a crawl this time
        row |= zip(_POSITION, position, strict=True)
    row["summary"] = row["summary"] or (summary if content == row["content"] else None)
    all_tags = json.dumps([*dict.fromkeys([*json.loads(old_tags or "[]"), *tags])])
    row |= {"id": document, "key": key, "tags": all_tags, "updated_at": time.time()}
    written = db.execute(
        f"REPLACE INTO documents ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        [*row.values()],
    )
    document = written.lastrowid or 0
    if (title, content) != (row["title"], row["content"]):
        first = document << _SHIFT
        db.execute(
            "DELETE FROM chunks WHERE rowid BETWEEN ? AND ?", (first, first + (1 << _SHIFT) - 1)
        )
        for number, chunk in enumerate([*chunks(row["content"][:_MOST_INDEXED])] or [""]):
            heading = "" if number else indexable(row["title"] or "")
            query = "INSERT INTO chunks (rowid, title, text) VALUES (?, ?, ?)"
            db.execute(query, (first + number, heading, indexable(chunk)))
    return document
