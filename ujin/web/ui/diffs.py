"""Converts a diff or a payload into the highlighted lines and the tables that templates show."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ujin.diff import Diff
from ujin.diff.phrases import fair_share, labels
from ujin.diff.report import clip
from ujin.diff.words import Piece, first_lines
from ujin.engine.history.versions import content_of, lines_of
from ujin.utils.values import as_text

_COLUMNS, _CELL, _LINE, _CONTEXT, _PAIRED = 6, 200, 20_000, 120, 300
_LEADING_COLUMNS = ("name", "title", "text")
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
    sides, changed = (diff["removed"], diff["added"]), diff["changed"][:limit]
    old, new = ([as_text(i)[:_LINE] for i in side if type(i) is not dict] for side in sides)
    gone, come = ([item for item in side if type(item) is dict][:limit] for side in sides)
    edits = [
        (name, field, _cell(change["old"]), _cell(change["new"]))
        for change, (name, field) in zip(changed, labels(changed, payload), strict=True)
    ]
    # Lines are paired before they are cut, or an edit could lose its other half.
    lines = fair_share(first_lines(old, new, max(limit, _PAIRED)), limit)
    count = len(changed) + len(gone) + len(come) + sum(1 + (len(line) > 1) for line in lines)
    left_out = len(diff["changed"]) + sum(map(len, sides)) - count
    lines = [[_trimmed(piece) for piece in line] for line in lines]
    return DiffView(lines, edits, table(come), table(gone), left_out)


def table(items: Sequence[Any]) -> Table | None:
    records = [item for item in items if isinstance(item, dict)]
    counts = Counter(k for record in records for k, v in record.items() if v not in (None, "", []))
    heads = [name for name in counts if name not in _HIDDEN_COLUMNS] or list(counts)
    heads = sorted(heads, key=lambda name: name not in _LEADING_COLUMNS)[:_COLUMNS]
    rows = [[_cell(record.get(name)) for name in heads] for record in records]
    return Table(heads, rows) if records else None


def content(payload: Any, limit: int) -> Table | list[str]:
    """Lay out a whole payload, up to `limit` rows or lines."""
    payload = content_of(payload)
    if isinstance(payload, dict):
        payload = lines_of(payload)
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
