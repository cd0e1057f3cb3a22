"""Converts a diff or a payload into the highlighted lines and the tables that templates show."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ujin.diff import Diff
from ujin.diff.phrases import labels
from ujin.diff.report import clip
from ujin.diff.words import Piece, word_diff
from ujin.utils.values import as_text

_COLUMNS, _CELL, _LINE, _CONTEXT = 6, 200, 20_000, 120
_LEADING_COLUMNS = ("name", "title", "text")
#: Maps a key that identifies one of ujin's own payloads to the key that holds its content.
_CONTENT_KEYS = {
    "region_diff": "text",
    "last_modified": "body",
    "new_urls": "items",
    "new_posts": "posts",
}
_HIDDEN_COLUMNS = ("id", "fingerprint", "flagged")


class Table(NamedTuple):
    heads: list[str]
    rows: list[list[str]]


class DiffView(NamedTuple):
    lines: list[list[Piece]]
    #: The record, the field, and the old and the new value.
    changed: list[tuple[str, str, str, str]]
    added: Table | None
    removed: Table | None
    left_out: int


def shown(diff: Diff, payload: Any, limit: int) -> DiffView:
    """Lay out up to `limit` items of each sort. `payload` supplies the names of records."""
    added, removed, changed = (
        diff["added"][:limit],
        diff["removed"][:limit],
        diff["changed"][:limit],
    )
    texts = ([as_text(i)[:_LINE] for i in side if type(i) is not dict] for side in (removed, added))
    edits = [
        (name, field, _cell(change["old"]), _cell(change["new"]))
        for change, (name, field) in zip(changed, labels(changed, payload), strict=True)
    ]
    total = len(diff["added"]) + len(diff["removed"]) + len(diff["changed"])
    lines = [[_trimmed(piece) for piece in line] for line in word_diff(*texts)]
    return DiffView(
        lines, edits, table(added), table(removed), total - len(added) - len(removed) - len(changed)
    )


def table(items: Sequence[Any]) -> Table | None:
    records = [item for item in items if isinstance(item, dict)]
    counts = Counter(k for record in records for k, v in record.items() if v not in (None, "", []))
    heads = [name for name in counts if name not in _HIDDEN_COLUMNS] or list(counts)
    heads = sorted(heads, key=lambda name: name not in _LEADING_COLUMNS)[:_COLUMNS]
    rows = [[_cell(record.get(name)) for name in heads] for record in records]
    return Table(heads, rows) if records else None


def content(payload: Any, limit: int) -> Table | list[str]:
    """Lay out a whole payload, up to `limit` rows or lines."""
    if isinstance(payload, dict):
        name = next((name for marker, name in _CONTENT_KEYS.items() if marker in payload), None)
        payload = (
            payload[name] if name in payload else json.dumps(payload, indent=2, ensure_ascii=False)
        )
    if isinstance(payload, list):
        return table(payload[:limit]) or [_cell(item) for item in payload[:limit]]
    return [line[:_LINE] for line in as_text(payload).splitlines()[:limit]]


def _cell(value: Any) -> str:
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        return value[:2000]  # a link must stay whole
    return "" if value in (None, "") else clip(value, _CELL)


def _trimmed(piece: Piece) -> Piece:
    if piece.how != "same" or len(piece.text) < 3 * _CONTEXT:
        return piece
    return piece._replace(text=f"{piece.text[:_CONTEXT]} … {piece.text[-_CONTEXT:]}")
