"""Writes a diff as short lines for people to read."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

from ujin.diff.data import label
from ujin.diff.report import Diff, FieldChange, arrow, clip, common_start, tally
from ujin.utils.values import dig

_WIDTH = 200
_NAMED = ("name", "title", "url", "link", "id", "guid")
_TOO_LONG = ("summary", "content", "description", "published", "published_raw")


def phrases(diff: Diff, payload: Any, limit: int) -> list[str]:
    """Return a line for each of the first `limit` differences, and one that counts the rest.

    `payload` holds the records that changed, and supplies their names.
    """
    lines, rest = first_phrases(diff, payload, limit)
    return [*lines, and_more(rest)] if rest else lines


def first_phrases(diff: Diff, payload: Any, limit: int) -> tuple[list[str], int]:
    """Return a line for each of the first `limit` differences, and the number left over."""
    lines = list(islice(_phrases(diff, payload, limit), limit))
    return lines, sum(map(len, (diff["changed"], diff["added"], diff["removed"]))) - len(lines)


def and_more(count: int) -> str:
    return f"… and {count} more"


def summarise(diff: Diff, payload: Any) -> str:
    lines = list(_phrases(diff, payload, 6))
    if diff["added"] and len(diff["added"]) == len(diff["removed"]) <= 3 and not diff["changed"]:
        pairs = list(zip(diff["removed"], diff["added"], strict=True))
        if all(isinstance(line, str) for pair in pairs for line in pair):
            return "; ".join(arrow(*pair) for pair in pairs)
    if sum(map(len, (diff["changed"], diff["added"], diff["removed"]))) <= 3:
        return "; ".join(lines)
    shown = lines[: min(3, len(diff["changed"]))]
    more = len(diff["changed"]) - len(shown)
    counts = tally(diff["added"], diff["removed"])
    return "; ".join([*shown, *([f"{more} more changed"] if more else []), *counts])


def spell(value: Any) -> str:
    """Return a line clipped to fit, or a record as its name, its short fields and its URL."""
    if not isinstance(value, dict):
        return clip(value, _WIDTH)
    url = next((value[name] for name in ("url", "link") if isinstance(value.get(name), str)), "")
    name = next((clip(value[f], _WIDTH) for f in ("name", "title") if value.get(f)), "")
    left_out = (*_NAMED, *_TOO_LONG) if name else ("url", "link")
    rest = ((k, v) for k, v in value.items() if k not in left_out and v not in (None, "", [], {}))
    fields = ", ".join(f"{key} {clip(item)}" for key, item in islice(rest, 4))
    parts = [f"{name}:" if fields else name, fields, url] if name else [url, fields]
    return " ".join(filter(None, parts))


def _phrases(diff: Diff, payload: Any, limit: int) -> Iterator[str]:
    """Yield lines for edits, additions and removals, each with a share so none is crowded out."""
    added, removed = diff["added"], diff["removed"]
    changed = diff["changed"][: limit - min(len(added) + len(removed), limit // 2)]
    for change, name in zip(changed, labels(changed, payload), strict=True):
        parts = name and f"{name}:", change["field"], arrow(change["old"], change["new"])
        yield " ".join(filter(None, parts))
    left = limit - len(changed)
    gone = removed[: max(left - len(added), left // 3)]
    come = added[: left - len(gone)]
    if not all(isinstance(line, str) for line in (*gone, *come)):
        yield from (*(f"+ {spell(item)}" for item in come), *(f"- {spell(item)}" for item in gone))
        return
    # Cut at its start, a long paragraph would read the same before and after its edit.
    skips = [_same_start(*pair) for pair in zip(gone, come, strict=False)]
    for sign, lines in (("-", gone), ("+", come)):
        for line, skip in zip_longest(lines, skips, fillvalue=0):
            yield f"{sign} {'…' * bool(skip)}{spell(str(line)[int(skip) :])}"


def _same_start(old: str, new: str) -> int:
    same = common_start(old, new)
    return old.rfind(" ", 0, same - _WIDTH // 4) + 1 if same > _WIDTH // 2 else 0


def labels(changes: Sequence[FieldChange], payload: Any) -> list[str]:
    """Return each changed record's name, since a key that is a URL or a number says little."""
    keys = {change["key"] for change in changes} - {None}
    holders: dict[Any, list[Any]] = {key: [] for key in keys}
    for record in records_in(payload) if keys else ():
        for value in record.values():
            if isinstance(value, str | int | float) and value in holders:
                holders[value].append(record)

    def name(change: FieldChange) -> str:
        records = holders.get(change["key"], [])
        fitting = (record for record in records if dig(record, change["field"]) == change["new"])
        return label(next(fitting, None), change["key"])

    return [name(change) for change in changes]


def records_in(payload: Any) -> Iterator[dict[str, Any]]:
    """Yield the records in a payload: the payload itself, its items, or the items of its lists."""
    lists = [[payload], *payload.values()] if isinstance(payload, dict) else [payload]
    for items in lists:
        if isinstance(items, list):
            yield from (item for item in items if isinstance(item, dict))
