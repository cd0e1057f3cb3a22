"""Tells new, changed and unchanged items apart, by the items that earlier runs exported."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from ujin.diff.report import FieldChange
from ujin.incremental.identity import Identifier, closest, latest, only_one_like
from ujin.store.spider_items import ItemRow, Record, SpiderItems
from ujin.store.spider_states import SpiderState


class Sighting(NamedTuple):
    """What the ledger makes of an item that the spider has yielded."""

    status: Literal["new", "changed", "unchanged", "duplicate"]
    digest: str
    row: int = 0
    #: The version that it was compared with, and how it differs from that.
    old: Record | None = None
    changes: tuple[FieldChange, ...] = ()
    #: Whether another version of it may have gone out in a run that did not end well.
    was_unsure: bool = False


class Ledger:
    """Records each item of a run. It runs on the database's thread, so one item at a time."""

    def __init__(
        self, state: SpiderState, crawl: int, identifier: Identifier, *, export_all: bool = False
    ) -> None:
        self._store, self._run, self._crawl = SpiderItems(state), state.run, crawl
        self._identifier, self._export_all = identifier, export_all

    def record(self, record: Record, page: str | None, now: float) -> Sighting:
        digest, keys = self._identifier.identify(record, page, now)
        row = self._store.with_digest(digest) or self._earlier_version(record, keys) or ItemRow()
        rows, place = [row], (*keys[0], page)
        is_as_stored = (row.digest, row.key, row.name, row.page) == (digest, *place)
        if row.seen == self._run:
            if row.next_digest in (None, digest):
                return Sighting("duplicate", digest)
            # Another item with the same key was taken for this one's next version.
            rows.append(replace(row, digest=None, record=None))
            row.id = row.offered = row.next_digest = row.next_record = None
            row.unsure = False
        elif is_as_stored and not (row.next_digest or self._export_all):
            self._store.touch(row)
            return Sighting("unchanged", digest, old=row.record)

        sighting = self._compare(row, record, digest)
        row.key, row.name, row.page = place
        row.seen = self._run
        if sighting.status == "unchanged" and not self._export_all:
            row.digest, row.record, row.next_digest, row.next_record = digest, record, None, None
        else:
            row.next_digest, row.next_record = digest, record
        self._store.save(*rows)
        return sighting._replace(row=row.id or 0, was_unsure=bool(row.unsure))

    def _earlier_version(self, record: Record, keys: Sequence[tuple[str, str]]) -> ItemRow | None:
        """Try each key, since an edit of the spider may have given the item a better one."""
        for key, name in keys:
            row = closest(record, self._store.with_name(key, name, self._crawl))
            row = row or only_one_like(record, self._store.with_key(key, self._crawl))
            if row and row.seen < self._crawl:
                return row
        return None

    def _compare(self, row: ItemRow, record: Record, digest: str) -> Sighting:
        if row.record is None:
            return Sighting("new", digest, old=latest(row) if row.unsure else None)
        # The digests differ also after an edit of the ignored fields, which is no change.
        changes = (
            [] if row.digest == digest else self._identifier.diff(row.record, record)["changed"]
        )
        if not changes and row.unsure:  # it is back as it was, but the feeds may have the other
            changes = self._identifier.diff(row.next_record or {}, record)["changed"]
        status: Literal["changed", "unchanged"] = (
            "changed" if changes or row.unsure else "unchanged"
        )
        return Sighting(status, digest, old=row.record, changes=tuple(changes))
