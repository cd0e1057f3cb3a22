"""Finds the places in which two versions of a text differ, and says what kind of edit each is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ujin.diff.text import differences
from ujin.extract.layout import vocabulary

_NUMBER = re.compile(r"\d+")
#: A line of up to this many characters may be a label with a value.
_SHORT = 100


@dataclass(frozen=True)
class Edit:
    """A stretch of lines that was replaced, and the unchanged lines on either side of it."""

    removed: tuple[str, ...]
    added: tuple[str, ...]
    #: Each is empty at that end of the text.
    before: str
    after: str

    @property
    def lines(self) -> tuple[str, ...]:
        return (*self.removed, *self.added)

    @property
    def size(self) -> int:
        """The characters of its longer side."""
        return max(sum(map(len, side)) for side in (self.removed, self.added))

    @property
    def numbers(self) -> tuple[list[int], list[int]]:
        """The numbers on the old side, and those on the new."""
        old, new = (_NUMBER.findall(" ".join(side)) for side in (self.removed, self.added))
        return [int(digits[:18]) for digits in old], [int(digits[:18]) for digits in new]

    @property
    def is_numeric(self) -> bool:
        """Whether only numbers differ."""
        old, new = (_NUMBER.sub("0", "\n".join(side)) for side in (self.removed, self.added))
        return old == new

    @property
    def changes_a_state(self) -> bool:
        """Whether it changes something like "Open" to "Closed", or what follows a label."""
        old, new = (" ".join(side).casefold() for side in (self.removed, self.added))
        if vocabulary("disruption").findall(old) != vocabulary("disruption").findall(new):
            return True
        if max(map(len, self.lines)) > _SHORT:
            return False
        is_one_word = max(len({*a.split()} - {*b.split()}) for a, b in ((old, new), (new, old))) < 2
        has_label = ":" in old and old.partition(":")[0] == new.partition(":")[0]
        states = vocabulary("state")
        return is_one_word or has_label or states.findall(old) != states.findall(new)


def edits_between(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    """Return the edits that turn one text into another. A line that only moved is in none."""
    gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
    edits = []
    for in_old, in_new in differences(list(old), list(new)) if gone or come else ():
        removed, added = _taken(old, in_old, gone), _taken(new, in_new, come)
        if removed or added:
            lines, positions = (new, in_new) if in_new else (old, in_old)
            before = lines[positions[0] - 1] if positions[0] else ""
            after = lines[positions[-1] + 1] if positions[-1] + 1 < len(lines) else ""
            edits.append(Edit(removed, added, before, after))
    return edits


def _taken(lines: Sequence[str], positions: Sequence[int], left: Counter[str]) -> tuple[str, ...]:
    """Return the lines at `positions` of which `left` still has a copy, and use those up."""
    taken = []
    for line in (lines[position] for position in positions):
        if left[line] > 0:
            left[line] -= 1
            taken.append(line)
    return tuple(taken)
