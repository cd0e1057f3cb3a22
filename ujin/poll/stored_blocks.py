"""Stores a page's blocks with its baseline, so that a change at the next poll need not parse it."""

from collections.abc import Sequence
from typing import Any

from ujin.extract.layout import DETACHED, Block
from ujin.poll.reader import reader_id
from ujin.poll.view import View
from ujin.utils.values import fingerprint


def dump_blocks(view: View, blocks: Sequence[Block]) -> dict[str, Any] | None:
    """Return what grading needs of a view's blocks besides their text, as JSON values."""
    if [block.text for block in blocks] != [line.compared for line in view.lines]:
        return None  # an `ignore` pattern over several lines has left equal lines unequal
    marks = [
        [b.size, b.unlinked, b.furniture, b.is_core, b.is_heading, b.masked == b.text or b.masked]
        for b in blocks
    ]
    return {"of": _name(view), "marks": marks}


def load_blocks(view: View, stored: dict[str, Any] | None) -> list[Block] | None:
    """Return the blocks that were stored for the same lines, if any were."""
    if not stored or stored["of"] != _name(view):
        return None
    blocks = []
    for line, (*marks, masked) in zip(view.lines, stored["marks"], strict=True):
        blocks.append(block := Block(line.compared, DETACHED, *marks))
        block.masked = line.compared if masked is True else masked
    return blocks


def _name(view: View) -> str:
    return fingerprint("\n".join([reader_id(), *(line.compared for line in view.lines)]))[:16]
