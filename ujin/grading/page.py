"""Grades the change between two versions of a page, for `compare: auto`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ujin.extract.layout import DETACHED, Block, vocabulary
from ujin.grading.edits import Edit, edits_between
from ujin.grading.habits import Habits
from ujin.grading.order import is_mere_reordering

LEARNED = "a part that keeps moving while the rest stands still"

_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200d\u2060\ufeff]")
_STRAY_SPACE = re.compile(r" (?=[.,;:!?)\]](?!\d))|(?<=[(\[]) ")
#: A part can be learned to be furniture only beside a body of this many bytes of prose.
_BODY = 1000


@dataclass
class Grade:
    """Whether a change is minor, and which of its lines are content if it is not."""

    #: Why the change is minor, or None if it deserves an alert.
    minor: str | None = None
    #: The edits to the content and the lines of its new version, as they are compared.
    edits: Sequence[Edit] = ()
    lines: Sequence[str] = ()

    def is_content(self, line: str) -> bool:
        """Return whether a line of the page's diff belongs to an edit of the content."""
        return line in self._edited or _compared(line) in self._edited

    @cached_property
    def _edited(self) -> set[str]:
        return {line for edit in self.edits for line in edit.lines}


@dataclass(frozen=True)
class Occasion:
    """When a change was seen."""

    #: How many polls the target has had, or None where that is not known, as in a replay.
    poll: int | None = None
    #: Whether the poll before was within hours. A part that differs from day to day may be news.
    is_soon: bool = False


def grade(
    old: Sequence[Block],
    new: Sequence[Block],
    habits: Habits,
    when: Occasion,
    old_in_tree: Callable[[], Sequence[Block]],
) -> Grade:
    """Grade a change, and add it to `habits`.

    The `old` blocks may be detached. Only to judge a new order needs them from `old_in_tree`.
    """
    masks = {block.text: block.masked for block in old if block.masked is not None}
    before, after = _content(old, new, masks), _content(new, old, masks)
    old_lines, new_lines = ([block.text for block in blocks] for blocks in (before, after))
    reasons = _furniture_that_changed(old, new)
    if reasons and when.poll is not None:
        habits.note_furniture(when.poll)
    edits = edits_between(old_lines, new_lines)
    if when.poll is not None and (learned := _learned(edits, [*before, *after], habits, when)):
        edits = [edit for edit in edits if edit not in learned]
        reasons.append(LEARNED)
    if edits:
        habits.note_version(old_lines, new_lines, when.poll or 0)
        if habits.is_flipping and not any(map(_is_news_again, edits)):
            return Grade("the page keeps flipping between two variants")
        return Grade(None, edits, new_lines)
    kept = {line for line, _ in Counter(old_lines).items() & Counter(new_lines).items()}
    before, after = ([b for b in blocks if b.text in kept] for blocks in (before, after))
    if [block.text for block in before] != [block.text for block in after]:
        if before[0].element is DETACHED:
            before = [block for block in _content(old_in_tree(), new, masks) if block.text in kept]
        if not is_mere_reordering(before, after):
            return Grade()
        return Grade("; ".join(["the blocks were only reordered", *_only(reasons)]))
    return Grade("; ".join(_only(reasons or ["the layout"])))


def is_counter(block: Block) -> bool:
    """Return whether a line is mostly a value that moves by itself, such as "3 hours ago"."""
    return len(_replace_counters(block.text, "")) < len(block.text) / 2


def _replace_counters(text: str, stand_in: str) -> str:
    may_have_one = vocabulary("counter_hints").search(text)
    return vocabulary("counters").sub(stand_in, text) if may_have_one else text


def _content(blocks: Sequence[Block], other: Sequence[Block], masks: dict[str, str]) -> list[Block]:
    """Return the blocks of the content, each with its text as it is compared.

    A line that is furniture in only one of the two versions counts as content in both, so that a
    new layout is no change, and hides none. `masks` has the lines whose compared text is known.
    """
    there = Counter(block.text for block in other if not block.furniture)
    there.subtract(block.text for block in blocks if not block.furniture)
    content = []
    for block in blocks:
        if not block.furniture or there[block.text] > 0:
            there[block.text] -= bool(block.furniture)
            content.append(block)
    if all(block.is_heading or is_counter(block) for block in content):
        return content or list(blocks)  # the page is there for its counter, or its menu
    for block in content:
        if block.text not in masks:
            masks[block.text] = _compared(block.text)
        block.masked = masks[block.text]
    return [b if b.masked == b.text else replace(b, text=b.masked) for b in content if b.masked]


def _compared(text: str) -> str:
    """Return a line without its counters, and without what a reader would not notice."""
    return _STRAY_SPACE.sub("", _INVISIBLE.sub("", _replace_counters(text, "…"))).strip()


def _furniture_that_changed(old: Sequence[Block], new: Sequence[Block]) -> list[str]:
    gone, come = Counter(b.text for b in old), Counter(b.text for b in new)
    changed = [block for block in (*new, *old) if gone[block.text] != come[block.text]]
    names = (block.furniture or ("a counter" if _has_counter(block) else None) for block in changed)
    return list(dict.fromkeys(filter(None, names)))


def _has_counter(block: Block) -> bool:
    """Return whether a line has a counter. One that masking has left unchanged needs no search."""
    return block.masked != block.text and _replace_counters(block.text, "") != block.text


def _learned(
    edits: Sequence[Edit], content: Sequence[Block], habits: Habits, when: Occasion
) -> list[Edit]:
    """Return the edits in places that the page's history shows to be furniture.

    `content` has the blocks of both versions. A place in its core needs more evidence than one at
    its edge, since a list of headlines or a reading may also change at every poll.
    """
    assert when.poll is not None
    body = sum(block.prose for block in content) / 2
    if body < _BODY or sum(edit.size for edit in edits) > body / 4:
        return []
    small = [edit for edit in edits if edit.size <= body / 10 and not _reports_a_state(edit)]
    core, learned = {block.text for block in content if block.is_core}, []
    for edit in small:
        habits.note_move(edit, when.poll)
        moves = habits.recent_moves(edit, when.poll)
        if core.isdisjoint(edit.lines):
            learned += [edit] * (moves >= 3 or habits.moves_with_furniture(edit))
        else:
            is_no_value = edit.is_numeric or _is_wordy(edit)
            learned += [edit] * (moves >= 4 and when.is_soon and is_no_value)
    return learned


def _reports_a_state(edit: Edit) -> bool:
    if any(map(vocabulary("disruption").search, edit.lines)):
        return True
    has_state = any(map(vocabulary("state").search, edit.lines))
    return has_state and not (edit.is_numeric or _is_wordy(edit))


def _is_wordy(edit: Edit) -> bool:
    return sum(line.count(" ") + 1 for line in edit.lines) > 10


def _is_news_again(edit: Edit) -> bool:
    old, new = edit.numbers
    return old != new or edit.changes_a_state


def _only(parts: Sequence[str]) -> list[str]:
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return [f"only {listed} changed"] if parts else []
