"""A line diff for people: each edited line once, with the words that went and came."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

How = Literal["same", "removed", "added"]

# A number stays whole, and a script with no spaces goes by its characters.
_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[\u3040-\u30ff\u3400-\u9fff]|\w+|\s+|.", re.DOTALL)
# The matcher is quadratic, so it gets only so many words, and each line only so many suitors.
_MOST_WORDS, _SUITORS = 600, 8
_ALIKE = 0.35


class Piece(NamedTuple):
    how: How
    text: str


def word_diff(removed: Sequence[str], added: Sequence[str]) -> Iterator[list[Piece]]:
    """The pieces of each line. A removed and an added line that are alike become one."""
    olds, news = ([_WORD.findall(line) for line in side] for side in (removed, added))
    done = 0
    for old, line in zip(olds, removed, strict=True):
        suitors = range(done, min(len(news), done + _SUITORS))
        best = max(suitors, key=lambda at: _likeness(old, news[at]), default=None)
        if best is None or _likeness(old, news[best]) < _ALIKE:
            yield [Piece("removed", line)]
            continue
        yield from ([Piece("added", text)] for text in added[done:best])
        yield [piece for piece in _pieces(old, news[best]) if piece.text]
        done = best + 1
    yield from ([Piece("added", text)] for text in added[done:])


def _likeness(old: list[str], new: list[str]) -> float:
    a, b = ({word for word in side if not word.isspace()} for side in (old, new))
    return 2 * len(a & b) / (len(a) + len(b) or 1)


def _pieces(old: list[str], new: list[str]) -> Iterator[Piece]:
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    is_short = len(a) + len(b) <= _MOST_WORDS
    blocks = SequenceMatcher(None, a, b, False).get_matching_blocks()[:-1] if is_short else []
    yield Piece("same", "".join(old[:head]))
    i = j = 0
    # A space alone between two edits would chop one phrase into several.
    for at, to, size in (block for block in blocks if "".join(a[block.a :][: block.size]).strip()):
        yield from (Piece("removed", "".join(a[i:at])), Piece("added", "".join(b[j:to])))
        yield Piece("same", "".join(a[at : at + size]))
        i, j = at + size, to + size
    yield from (Piece("removed", "".join(a[i:])), Piece("added", "".join(b[j:])))
    yield Piece("same", "".join(old[len(old) - tail :]))


def _common(a: list[str], b: list[str]) -> int:
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))
