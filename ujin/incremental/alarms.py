"""Compares a run's items with those of earlier runs, to notice a spider that has broken."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median_high
from typing import Any

from ujin.store.spider_items import Record

#: With fewer items than this, a share says too little.
_ENOUGH = 10
_NEARLY_ALWAYS = 0.95
_MAX_FIELDS = 500


@dataclass
class Tally:
    """The number of a crawl's items, and how often each field was filled."""

    items: int = 0
    #: For each field, how many items should have had it, and how many of those did.
    fields: dict[str, list[int]] = field(default_factory=dict)

    def add(self, record: Record, expected: Iterable[str]) -> set[str]:
        """Count an item that should have the fields `expected`, and return those that are empty."""
        self.items += 1
        names = {*record, *expected}
        empty = {name for name in names if is_empty(record.get(name))}
        for name in names:
            if name in self.fields or len(self.fields) < _MAX_FIELDS:
                counts = self.fields.setdefault(name, [0, 0])
                counts[0] += 1
                counts[1] += name not in empty
        return empty


def is_empty(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_empty, value))
    return not value.strip() if isinstance(value, str) else value in (None, {})


class Alarms:
    """Judges a crawl's tally by the tally of the last good crawl, and the sizes of a few more.

    If the spider `is_edited`, a field that its items no longer have was taken out on purpose.
    """

    def __init__(
        self,
        tally: Tally,
        last: Tally,
        sizes: Sequence[int],
        *,
        ignored: Collection[str] = (),
        is_edited: bool = False,
    ) -> None:
        self.tally, self._is_edited = tally, is_edited
        #: One crawl that was unusually large does not make the next look small.
        self.usual_size = min(last.items, median_high(sizes or [0]))
        self._usual_fields = {
            name: filled
            for name, (expected, filled) in last.fields.items()
            if filled >= max(_ENOUGH, _NEARLY_ALWAYS * expected) and name not in ignored
        }

    def count(self, record: Record, declared: Iterable[str], old: Record | None) -> set[str]:
        """Count an item, and return the fields that are empty in it.

        It should have the fields that its class declares, and those that its `old` version had.
        """
        had = [] if self._is_edited else [k for k, v in (old or {}).items() if not is_empty(v)]
        return self.tally.add(record, [*declared, *had])

    def failing(self, names: Iterable[str]) -> set[str]:
        """Return those of the fields that were nearly always filled, and so far mostly are not."""
        counts = {name: self.tally.fields.get(name) for name in names if name in self._usual_fields}
        return {name for name, count in counts.items() if count and 2 * count[1] <= count[0]}

    def messages(self, *, is_whole: bool) -> list[str]:
        """Return the alarms. Numbers count only if the crawl `is_whole`, and was not cut short."""
        items, usual = self.tally.items, self.usual_size
        if is_whole and 2 * items < usual and (usual >= _ENOUGH or not items):
            return [f"the spider yielded {items} items, where earlier runs had {usual}"]
        found = []
        for name, before in sorted(self._usual_fields.items()):
            expected, filled = self.tally.fields.get(name, (0, 0))
            if expected >= _ENOUGH and self.failing([name]):
                found.append(
                    f"the field {name!r} is empty in {expected - filled} of {expected} items,"
                    " and was nearly always filled"
                )
            elif is_whole and not filled and (expected or not self._is_edited):
                found.append(f"no item has the field {name!r}, which {before} had")
        return found
