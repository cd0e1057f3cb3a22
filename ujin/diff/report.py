"""Defines the shape of a diff, and the helpers that word its summary."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NotRequired, TypedDict

_WIDTH = 60


class FieldChange(TypedDict):
    key: Any
    field: str
    old: Any
    new: Any
    #: Only in `matched`: the period in which `new` is the lowest, and how much of it was watched.
    lowest_in: NotRequired[dict[str, float]]


class Diff(TypedDict):
    """The difference between two values, as events and the history carry it."""

    summary: str
    added: list[Any]
    removed: list[Any]
    changed: list[FieldChange]
    #: The currency of each changed field that is a price, if the records do not have it.
    currencies: NotRequired[dict[str, str]]


def note(summary: str) -> Diff:
    """Return a diff that has only a summary, for a value with no lines or records to show."""
    return Diff(summary=summary, added=[], removed=[], changed=[])


def clip(value: Any, width: int = _WIDTH) -> str:
    text = _spell(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def arrow(old: Any, new: Any) -> str:
    """Return `old → new`. Long values are cut to the part where they begin to differ."""
    before, after = _spell(old), _spell(new)
    if before == after:  # as with 1 and "1"
        before, after = json.dumps(old), json.dumps(new)
    same = common_start(before, after)
    if max(len(before), len(after)) > _WIDTH and same > _WIDTH // 2:
        start = before.rfind(" ", same - _WIDTH // 2, same - 10) + 1 or same - 15
        before, after = "…" + before[start:], "…" + after[start:]
    return f"{clip(before)} → {clip(after)}"


def common_start(old: str, new: str) -> int:
    """Return the position at which two texts begin to differ, or 0 if they are equal."""
    return next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)


def tally(added: Sequence[Any], removed: Sequence[Any]) -> list[str]:
    counts = (len(added), "added"), (len(removed), "removed")
    return [f"{count} {what}" for count, what in counts if count]


def _spell(value: Any) -> str:
    if isinstance(value, str) and value.strip():
        return " ".join(value.split())
    return json.dumps(value, ensure_ascii=False)
