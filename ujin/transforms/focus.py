"""Follows which part of a change an event is still about, as transforms filter and reshape it.

An event's `diff` always has the whole change. Its `matched` has the part that is left, which is
what a message tells.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ujin.diff.phrases import summarise
from ujin.diff.records import Difference, differences
from ujin.diff.report import Diff, FieldChange
from ujin.utils.values import to_json

Reshape = Callable[[Any], Any]


@dataclass(frozen=True)
class ChangePart:
    """One record or line of a change, and what is to be told of it."""

    difference: Difference
    #: The edits to tell, of a record that was edited.
    changes: tuple[FieldChange, ...]
    #: What the transforms so far have done to the record, such as to rename its fields.
    reshapes: tuple[Reshape, ...] = ()
    #: Whether a `when` has passed it.
    has_matched: bool = False
    #: Whether it is of a first poll, in which everything is new.
    is_first: bool = False
    #: The sides of an edited line to tell.
    sides: tuple[str, ...] = ("old", "new")

    @classmethod
    def of(cls, difference: Difference) -> "ChangePart":
        return cls(difference, difference.changes)

    def shown(self, record: Any) -> Any:
        for reshape in self.reshapes:
            record = reshape(record)
        return record

    def shown_changes(self) -> Iterator[FieldChange]:
        """Yield its edits under the names that their fields now have, if they are still there."""
        record, prefix = self.difference.new, self.difference.prefix
        for change in self.changes:
            top, dot, rest = self.difference.path_of(change).partition(".")
            if not (self.reshapes and isinstance(record, dict)):
                yield change
                continue
            marker = object()
            for name, value in self.shown(record | {top: marker}).items():
                if value is marker:
                    yield change | {"field": f"{prefix}{name}{dot}{rest}"}


class WholeChange:
    """The change that an event had before any transform."""

    def __init__(self, event: dict[str, Any]) -> None:
        self.diff, self.payload = event.get("diff"), event.get("payload")

    @cached_property
    def parts(self) -> list[ChangePart]:
        diff: Any = self.diff if isinstance(self.diff, dict) else None
        return list(map(ChangePart.of, differences(diff, self.payload)))


def as_diff(parts: Iterable[ChangePart], payload: Any, whole: Any) -> Diff:
    """Return the diff that has only these parts of the `whole` one."""
    diff = Diff(summary="", added=[], removed=[], changed=[])
    if isinstance(whole, dict) and "currencies" in whole:
        diff["currencies"] = whole["currencies"]
    for part in parts:
        old, new = part.difference.old, part.difference.new
        if part.difference.changes:
            diff["changed"] += part.shown_changes()
            continue
        diff["added"] += [part.shown(new)] if new is not None and "new" in part.sides else []
        diff["removed"] += [part.shown(old)] if old is not None and "old" in part.sides else []
    diff["summary"] = summarise(diff, payload)
    return diff


class Sieve:
    """Tells which parts one step has kept, from the items that it was given and those it gave."""

    def __init__(
        self, parts: Sequence[ChangePart], given: Iterable[Any], reshape: Reshape | None
    ) -> None:
        self._parts, self._reshape = parts, reshape
        items = list(given)
        self._given = Counter(map(to_json, items))
        self._shaped = {to_json(reshape(item)) for item in items} if reshape else set(self._given)
        self._positions: dict[str, list[int]] = {}
        for position, part in enumerate(parts):
            for form in self._forms(part):
                self._positions.setdefault(form, []).append(position)
        self._affected = {position for group in self._positions.values() for position in group}
        self._others = [n for n in range(len(parts)) if n not in self._affected]

    def kept(self, items: Iterable[Any], keeps: Callable[[Any], bool]) -> Sequence[ChangePart]:
        """Return the parts that are left among `items`. `keeps` judges the removed records."""
        forms = set(map(to_json, items))
        if not forms <= self._shaped:  # the step made new things of them, as `aggregate` does
            return self._parts
        left = {position for form in forms for position in self._positions.get(form, ())}
        for position in self._others:
            part = self._parts[position]
            if part.difference.new is not None or keeps(part.shown(part.difference.old)):
                left.add(position)
        return [self._reshaped(position) for position in sorted(left)]

    def _forms(self, part: ChangePart) -> Iterator[str]:
        """Yield what a part is among the step's results: itself, or a value such as its URL."""
        if (record := part.difference.new) is None:
            return
        shown = part.shown(record)
        if to_json(shown) in self._given:
            yield to_json(self._reshape(shown) if self._reshape else shown)
        elif isinstance(shown, dict) and to_json(shown.get("url") or 0) in self._given:
            yield to_json(shown["url"])

    def _reshaped(self, position: int) -> ChangePart:
        part = self._parts[position]
        applies = position in self._affected or part.difference.new is None
        return (
            replace(part, reshapes=(*part.reshapes, self._reshape))
            if self._reshape and applies
            else part
        )
