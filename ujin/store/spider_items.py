"""The items that a spider has exported, and the versions of them that are on their way."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from ujin.store.history import packed, unpacked
from ujin.store.spider_states import SpiderState

Record = dict[str, Any]

_MAX_CANDIDATES = 20


@dataclass(slots=True)
class ItemRow:
    """One item. Its `record` is replaced by its `next_record` only once a run's feeds have that."""

    id: int | None = None
    #: Hashes of what identifies it, and of what tells it from other items with that key.
    key: str = ""
    name: str = ""
    #: The key of the page that last yielded it, and the run in which that was.
    page: str | None = None
    seen: int = 0
    #: The run that gave `next_record` to the pipelines, unless they dropped it or failed.
    offered: int | None = None
    #: Whether a version other than `record` may have gone out, so that either must go again.
    unsure: bool = False
    digest: str | None = None
    next_digest: str | None = None
    record: Record | None = None
    next_record: Record | None = None


class Removal(NamedTuple):
    """Says which of the items that a crawl did not bring are known to be gone."""

    #: Every item that was last seen before this run is gone.
    unseen_since: int = 0
    #: So is one that was last seen before this run, if its own page has answered 404 or 410 since.
    dead_since: int = 0


class ItemChange(NamedTuple):
    """An item before and after a run. A row with neither is dropped without a word."""

    id: int
    old: Record | None
    new: Record | None


_COLUMNS = [field.name for field in fields(ItemRow)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM spider_items WHERE state = ?"
_UPSERT = (
    f"INSERT OR REPLACE INTO spider_items (state, {', '.join(_COLUMNS)})"
    f" VALUES (?{', ?' * len(_COLUMNS)})"
)
_DEAD = (
    "seen < :dead_since AND EXISTS (SELECT 1 FROM spider_pages AS p WHERE p.state = :state"
    " AND p.key = page AND status IN (404, 410) AND reached >= :dead_since"
    " AND (links = 0 OR items = 1))"
)
_GONE = f"(seen < :unseen_since OR {_DEAD})"
# One item may be on two pages in two versions. Then it is not gone when one of them is.
_LIVES_ON = (
    "EXISTS (SELECT 1 FROM spider_items AS twin WHERE twin.state = :state AND twin.key = item.key"
    " AND twin.name = item.name AND twin.seen > item.seen AND twin.seen >= :unseen_since"
    " AND (item.name = item.key OR twin.page != item.page))"
)


class SpiderItems:
    """Reads and writes the items of one spider state."""

    def __init__(self, state: SpiderState) -> None:
        self._db, self._state, self._run = state.database, state.id, state.run

    def with_digest(self, digest: str) -> ItemRow | None:
        for column in ("next_digest", "digest"):
            for row in self._select(f"{column} = ?", digest):
                return row
        return None

    def with_name(self, key: str, name: str, unseen_since: int) -> list[ItemRow]:
        return self._select("key = ? AND name = ? AND seen < ?", key, name, unseen_since)

    def with_key(self, key: str, unseen_since: int) -> list[ItemRow]:
        """Return some items that have a key, or none if all of those were seen since a run."""
        with self._db.reading() as db:
            query = "SELECT seen FROM spider_items WHERE state = ? AND key = ? LIMIT ?"
            runs = db.execute(query, (self._state, key, _MAX_CANDIDATES)).fetchall()
        return self._select("key = ?", key) if any(run < unseen_since for (run,) in runs) else []

    def save(self, *rows: ItemRow) -> None:
        """Store rows in one transaction, and give each new one its id."""
        with self._db.writing() as db:
            for row in rows:
                values = [getattr(row, column) for column in _COLUMNS]
                values[-2:] = (None if one is None else packed(one) for one in values[-2:])
                row.id = db.execute(_UPSERT, (self._state, *values)).lastrowid

    def touch(self, row: ItemRow) -> None:
        """Store only that a row was seen in this run."""
        with self._db.writing() as db:
            db.execute("UPDATE spider_items SET seen = ? WHERE id = ?", (self._run, row.id))

    def offer(self, id: int) -> None:
        """Record that an item's next version is about to go to the pipelines."""
        with self._db.writing() as db:
            query = "UPDATE spider_items SET offered = ?, unsure = 1 WHERE id = ?"
            db.execute(query, (self._run, id))

    def withdraw(self, id: int, unsure: bool) -> None:
        """Record that an offered version did not get through the pipelines."""
        with self._db.writing() as db:
            query = "UPDATE spider_items SET offered = NULL, unsure = ? WHERE id = ?"
            db.execute(query, (unsure, id))

    def count_dead(self, since: int) -> int:
        """Count the items whose own pages have answered 404 or 410 since a run."""
        query = f"SELECT count(*) FROM spider_items WHERE state = :state AND {_DEAD}"
        with self._db.reading() as db:
            return int(db.execute(query, {"state": self._state, "dead_since": since}).fetchone()[0])

    def changes(self, removal: Removal, after: int, limit: int, exported: bool) -> list[ItemChange]:
        """Return the next items that are gone and, if asked, those that this run `exported`."""
        query = (
            f"SELECT id, CASE WHEN offered IS :run THEN record WHEN NOT {_LIVES_ON}"
            " THEN coalesce(record, iif(unsure, next_record, NULL)) END,"
            " iif(offered IS :run, next_record, NULL) FROM spider_items AS item"
            f" WHERE state = :state AND id > :after AND (:exported AND offered IS :run OR {_GONE})"
            " ORDER BY id LIMIT :limit"
        )
        values = {"state": self._state, "run": self._run, "after": after, "limit": limit}
        with self._db.reading() as db:
            rows = db.execute(query, values | removal._asdict() | {"exported": exported}).fetchall()
        return [ItemChange(id, *_records(blobs)) for id, *blobs in rows]

    def confirm(self, changes: Sequence[ItemChange]) -> None:
        """Take these changes for delivered."""
        with self._db.writing() as db:
            db.executemany(
                "UPDATE spider_items SET digest = next_digest, record = next_record, unsure = 0,"
                " next_digest = NULL, next_record = NULL, offered = NULL WHERE id = ?",
                [(change.id,) for change in changes if change.new is not None],
            )
            gone = [(change.id,) for change in changes if change.new is None]
            db.executemany("DELETE FROM spider_items WHERE id = ?", gone)

    def _select(self, condition: str, *values: object) -> list[ItemRow]:
        query = f"{_SELECT} AND {condition} LIMIT ?"
        with self._db.reading() as db:
            rows = db.execute(query, (self._state, *values, _MAX_CANDIDATES)).fetchall()
        return [ItemRow(*row[:-2], *_records(row[-2:])) for row in rows]


def _records(blobs: Sequence[bytes | None]) -> list[Any]:
    return [None if blob is None else unpacked(blob) for blob in blobs]
