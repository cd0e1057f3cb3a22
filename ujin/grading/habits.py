"""Learns from a page's own history which of its parts move by themselves."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ujin.extract.layout import PRICE
from ujin.grading.edits import Edit
from ujin.utils.values import short_hash

_CLOCK = re.compile(r"\d:\d\d")
#: The name under which the moves of all the furniture are kept.
_FURNITURE = "furniture"
_MAX_PLACES, _MAX_MOVES = 32, 8
#: "Most polls" is judged over this many.
_RECENT_POLLS = 5
#: Two variants keep alternating if they have changed places three times in this many polls.
_FLIP_POLLS = 30


@dataclass
class Habits:
    """When each part of a page has moved, and which versions of its content came last.

    It is stored as JSON with the baseline. A time is the number of a poll.
    """

    #: For each place that has moved lately, the polls at which it did.
    moves: dict[str, list[int]] = field(default_factory=dict)
    #: A hash of each of the last four versions of the content, with the poll that brought it.
    versions: list[tuple[str, int]] = field(default_factory=list)

    @classmethod
    def load(cls, stored: dict[str, Any] | None) -> Self:
        return cls(**stored or {})

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    def note_furniture(self, poll: int) -> None:
        self._note(_FURNITURE, poll)

    def note_move(self, edit: Edit, poll: int) -> None:
        """Record an edit, unless it shows that its place holds a reading, such as a price."""
        old, new = edit.numbers
        is_reading = edit.is_numeric and new < old and not _CLOCK.search(edit.added[0])
        if is_reading or any(map(PRICE.search, edit.lines)):
            self.moves.pop(_place(edit), None)
        else:
            self._note(_place(edit), poll)

    def recent_moves(self, edit: Edit, poll: int) -> int:
        """Return at how many of the last five polls an edit's place has moved."""
        return sum(0 <= poll - at < _RECENT_POLLS for at in self.moves.get(_place(edit), ()))

    def moves_with_furniture(self, edit: Edit) -> bool:
        """Return whether a place has moved at three polls, and at just those, as the furniture."""
        own, furniture = self.moves.get(_place(edit), []), self.moves.get(_FURNITURE, [])
        return len(own) >= 3 and own[-3:] == furniture[-3:]

    def note_version(self, old: Sequence[str], new: Sequence[str], poll: int) -> None:
        if not self.versions or self.versions[-1][0] != short_hash(*old):
            self.versions = [(short_hash(*old), poll)]
        self.versions = [*self.versions[-3:], (short_hash(*new), poll)]

    @property
    def is_flipping(self) -> bool:
        """Whether the content has gone from one variant to another, back, and over again."""
        names, polls = zip(*self.versions, strict=True)
        return len(names) == 4 and names[:2] == names[2:] and polls[3] - polls[1] <= _FLIP_POLLS

    def _note(self, place: str, poll: int) -> None:
        self.moves[place] = sorted({*self.moves.pop(place, ()), poll})[-_MAX_MOVES:]
        if len(self.moves) > _MAX_PLACES:
            del self.moves[next(iter(self.moves))]


def _place(edit: Edit) -> str:
    """Name where an edit is by the lines around it. The top of a list, or its end, never recurs."""
    return short_hash(edit.before, edit.after)[:12]
