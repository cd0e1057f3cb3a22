"""Decides what an item is compared by, and which stored item it is a new version of.

Whether an item is exported depends only on its content. A key merely pairs it with its earlier
version, so a wrong guess of the key can turn "changed" into "new" and "removed", but loses nothing.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ujin.diff.data import canonical, diff_record, key_fields
from ujin.diff.report import Diff
from ujin.store.spider_items import ItemRow, Record
from ujin.utils.values import dig, short_hash, without

_VERB = r"(scraped?|crawl(ed)?|fetch(ed)?|retrieved|collected|extracted)"
_WHEN = r"(at|on|ts|date|time|datetime|timestamp)"
_SCRAPE_TIME_NAME = re.compile(rf"_?({_VERB}_?{_WHEN}|({_WHEN}|last)_?{_VERB})(_?utc)?", re.I)
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_JUST_NOW_SECS = 2.0
_NAME_FIELDS = ("name", "title")


class Identity(NamedTuple):
    """The hashes by which an item is looked up."""

    digest: str
    #: Each pair of key and name that it may be stored under. It is stored under the first.
    keys: Sequence[tuple[str, str]]


class Identifier:
    """Applies UJIN_ITEM_KEY and UJIN_IGNORE_FIELDS to items, or guesses in their place."""

    def __init__(self, item_key: Sequence[str], ignored: Sequence[str] | None) -> None:
        self._item_key, self._guesses = item_key, ignored is None
        #: The fields that are not compared. If they are guessed, those found so far.
        self.ignored = set(ignored or ())
        #: Whether any item has had the fields of UJIN_ITEM_KEY.
        self.key_was_found = False
        self._began = time.time()

    def identify(self, record: Record, page: str | None, now: float) -> Identity:
        """Identify a record that the page with the key `page` has yielded at the time `now`."""
        ignored = self.ignored
        if self._guesses:
            values = _unwrapped(record).items()
            found = {name for name, v in values if is_scrape_time(name, v, self._began, now)}
            self.ignored, ignored = ignored | found, found
        compared = _compared(record, ignored)
        keys = _guessed_keys(_unwrapped(compared), page)
        given = [record.get(field, dig(record, field)) for field in self._item_key]
        if any(value is not None for value in given):
            self.key_was_found = True
            key = short_hash(*self._item_key, *given)
            keys.insert(0, (key, key))
        return Identity(short_hash(canonical(compared)), keys)

    def diff(self, old: Record, new: Record) -> Diff:
        """Compare two versions of an item. Each change has the value of the item's key."""
        diff = diff_record(_compared(old, self.ignored), _compared(new, self.ignored))
        values = (dig(_unwrapped(new), field) for field in (*self._item_key, *key_fields(new)))
        key = next(filter(_is_key, values), None)
        for change in diff["changed"]:
            change["key"] = key
        return diff


def is_scrape_time(name: str, value: Any, began: float, now: float) -> bool:
    """Whether a field holds the time of the scrape, by its name or since it was read off a clock.

    A time that a site gives seldom has a fraction of a second, so without one it must be of just
    now. With one it may be of any moment since the run `began`, as in an item from two pages.
    """
    if _SCRAPE_TIME_NAME.fullmatch(name):
        return True
    moments: list[float] = []
    if isinstance(value, int | float) and 1e9 < value < 1e13:
        moments = [value, value / 1000]
    elif isinstance(value, str) and _DATE_AND_TIME.match(value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            moments = [moment.timestamp(), moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()]
    just_now = now - _JUST_NOW_SECS
    return any((min(began, just_now) if at % 1 else just_now) <= at <= now for at in moments)


def closest(record: Record, rows: Sequence[ItemRow]) -> ItemRow | None:
    """Return the row that has the most values in common with a record."""

    def likeness(row: ItemRow) -> tuple[bool, int]:
        other = latest(row)
        return _is_same_shape(record, other), sum(other.get(k) == v for k, v in record.items())

    return max(rows, key=likeness, default=None)


def only_one_like(record: Record, rows: Sequence[ItemRow]) -> ItemRow | None:
    """Return the row that has much the same fields as a record, if just one has."""
    alike = [row for row in rows if _is_same_shape(record, latest(row))]
    return alike[0] if len(alike) == 1 else None


def latest(row: ItemRow) -> Record:
    """Return the exported version of an item or, if it has none, the last that was seen."""
    return row.record or row.next_record or {}


def _compared(record: Record, ignored: set[str]) -> Record:
    """Leave out unset fields too, so that a dict and a dataclass of the same values are equal."""
    return {k: v for k, v in without(record, ignored).items() if v is not None}


def _unwrapped(record: Record) -> Record:
    """Take each value out of the list of one in which an item loader leaves it by default."""
    return {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in record.items()}


def _guessed_keys(record: Record, page: str | None) -> list[tuple[str, str]]:
    """Return a key for each field that may identify a record, and last one for its page.

    Many items may share a key, as quotes share their page's URL. So each key has a name with it:
    the record's name or title, or else its first text.
    """
    texts = [field for field, value in record.items() if isinstance(value, str)]
    texts.sort(key=lambda field: field.lower() not in _NAME_FIELDS)

    def name_besides(key_field: str) -> str:
        if key_field.lower() in _NAME_FIELDS:
            return short_hash(page)
        return short_hash(next((record[field] for field in texts if field != key_field), None))

    fields = [field for field in key_fields(record) if _is_key(record[field])]
    keys = [(short_hash(field, record[field]), name_besides(field)) for field in fields]
    return [*keys, (short_hash(page), name_besides(""))]


def _is_key(value: Any) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool) and value != ""


def _is_same_shape(a: Record, b: Record) -> bool:
    return 2 * len(a.keys() & b.keys()) > min(len(a), len(b))
