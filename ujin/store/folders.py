"""What a crawl remembers of the folder that it writes: each page, its file and its text."""

from typing import Any, Literal, NamedTuple

from ujin.store.database import Database
from ujin.store.history import packed, unpacked

#: What the current crawl has made of a page. One that `left` is a copy, or redirects for now.
PageOutcome = Literal["stored", "failed", "gone", "left"]


class FolderPage(NamedTuple):
    """A row of `folder_pages`, without its large columns. The schema describes each field."""

    id: str
    url: str
    scope: str | None = None
    outcome: PageOutcome | None = None
    moved_to: str | None = None
    path: str | None = None
    written: str | None = None
    listed: str | None = None


_COLUMNS = ", ".join(FolderPage._fields)
_UPDATES = ", ".join(f"{name} = excluded.{name}" for name in FolderPage._fields[1:])
# The database comes with the folder, so it may be anybody's, and must not name a file outside it.
_IS_INSIDE = "(path ISNULL OR NOT (path GLOB '/*' OR '/' || path GLOB '*/../*'))"


class FolderStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[FolderPage]:
        return self._select("1")

    def get(self, page: str) -> FolderPage | None:
        return next(iter(self._select("id = ?", page)), None)

    def is_taken(self, path: str) -> bool:
        return bool(self._select("path = ?", path))

    def _select(self, condition: str, *values: object) -> list[FolderPage]:
        with self._db.reading() as db:
            query = f"SELECT {_COLUMNS} FROM folder_pages WHERE {condition} AND {_IS_INSIDE}"
            return list(map(FolderPage._make, db.execute(f"{query} ORDER BY rowid", values)))

    def load(self, page: str, column: Literal["content", "reading"]) -> Any:
        with self._db.reading() as db:
            row = db.execute(f"SELECT {column} FROM folder_pages WHERE id = ?", [page]).fetchone()
        return unpacked(row[0]) if row and row[0] else None

    def put(self, page: FolderPage, **large: Any) -> None:
        """Store a page, and its `content` and its `reading` if they are given."""
        blobs = {column: value and packed(value) for column, value in large.items()}
        with self._db.writing() as db:
            db.execute(
                f"INSERT INTO folder_pages ({_COLUMNS}) VALUES ({', '.join('?' * len(page))})"
                f" ON CONFLICT (id) DO UPDATE SET {_UPDATES}",
                page,
            )
            for column, blob in blobs.items():
                db.execute(f"UPDATE folder_pages SET {column} = ? WHERE id = ?", (blob, page.id))

    def delete(self, page: str) -> None:
        with self._db.writing() as db:
            db.execute("DELETE FROM folder_pages WHERE id = ?", [page])

    def clear_outcomes(self, scope: str) -> None:
        with self._db.writing() as db:
            db.execute("UPDATE folder_pages SET outcome = NULL WHERE scope = ?", [scope])
