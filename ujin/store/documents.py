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
_LISTED = ", ".join(["id", *(name for name in RESULT if name != "content"), "tags", "updated_at"])
_OF_CHUNKS = f"SELECT rowid >> {_SHIFT} FROM chunks WHERE chunks MATCH ?"


class Documents:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, page: dict[str, Any], tags: Sequence[str]) -> int:
        with self._db.writing() as db:
            return put_document(db, page, tags)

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
            return [_hit(db, chunk, any_term) for chunk, _ in best]


def _hit(db: sqlite3.Connection, chunk: int, terms: str) -> dict[str, Any]:
    query = (
        "SELECT snippet(chunks, 1, '', '', '…', 40) FROM chunks WHERE chunks MATCH ? AND rowid = ?"
    )
    (snippet,) = db.execute(query, (terms, chunk)).fetchone()
    [row] = as_dicts(
        db.execute(f"SELECT {_LISTED} FROM documents WHERE id = ?", [chunk >> _SHIFT]), "tags"
    )
    return row | {"snippet": " ".join(snippet.replace(GAP, "").split())}


def put_document(db: sqlite3.Connection, page: dict[str, Any], tags: Sequence[str]) -> int:
    """A page that is there already is updated. It keeps its tags, and a summary that fits."""
    row: dict[str, Any] = {
        k: storable(v) if isinstance(v, str) else v for k, v in ((k, page.get(k)) for k in RESULT)
    }
    key = page_key(row["url"])
    query = "SELECT id, title, content, summary, tags FROM documents WHERE key = ?"
    document, title, content, summary, old_tags = db.execute(query, [key]).fetchone() or [None] * 5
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
        for position, chunk in enumerate([*chunks(row["content"])][: 1 << _SHIFT] or [""]):
            heading = "" if position else indexable(row["title"] or "")
            query = "INSERT INTO chunks (rowid, title, text) VALUES (?, ?, ?)"
            db.execute(query, (first + position, heading, indexable(chunk)))
    return document
