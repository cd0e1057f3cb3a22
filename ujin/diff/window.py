"""Compares the first records of two lists, for a source that has a limit on how many it takes.

A record that crosses the limit has not been added to the list or removed from it.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from ujin.diff.data import diff_records, json_fingerprint

Records = list[dict[str, Any]]


class Windows(NamedTuple):
    """The records to compare, without those that have only crossed the limit."""

    old: Records
    new: Records
    #: The fingerprints of the records that were added beyond the limit, to announce once within it.
    unannounced: list[str]


def within_limit(
    old: Records, new: Records, limit: int, key: str | None, unannounced: Collection[str] = ()
) -> Windows:
    """Return the records to compare, given all that were read, including any beyond the limit."""
    whole = diff_records(old, new, key)
    gone, come = _ids(whole["removed"]), _ids(whole["added"])
    # The records that still wait are found again by their keys, as their fields may have changed.
    waiting = [record for record in old[limit:] if json_fingerprint(record) in unannounced]
    fresh = come | (_ids(new) - _ids(diff_records(waiting, new, key)["added"]))

    window = diff_records(old[:limit], new[:limit], key)
    pushed_out = _ids(window["removed"]) - (gone - _fallen_off(old, new, limit, gone, come))
    moved_in = _ids(window["added"]) - fresh
    return Windows(
        [record for record in old[:limit] if id(record) not in pushed_out],
        [record for record in new[:limit] if id(record) not in moved_in],
        [json_fingerprint(record) for record in new[limit:] if id(record) in fresh],
    )


def _fallen_off(old: Records, new: Records, limit: int, gone: set[int], come: set[int]) -> set[int]:
    """Return the ids of the last `old` records, if new records have pushed them out of sight.

    The page itself may end at the limit, and the next page is then not fetched.
    """
    survivors = [position for position, record in enumerate(new) if id(record) not in come]
    last_old = max((n for n, record in enumerate(old) if id(record) not in gone), default=-1)
    next_place = survivors[-1] + 1 if survivors else len(new)
    return _ids(old[last_old + 1 + max(0, limit - next_place) :]) if len(new) >= limit else set()


def _ids(records: Records) -> set[int]:
    return set(map(id, records))
