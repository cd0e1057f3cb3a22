"""Compares lines word by word, to show each edited line once with its old and new words."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

How = Literal["same", "removed", "added"]

# A number stays whole, and Chinese and Japanese, which have no spaces, split into characters.
_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[\u3040-\u30ff\u3400-\u9fff]|\w+|\s+|.", re.DOTALL)
# The matcher is quadratic, so it gets only so many words of a line, and of all the lines.
_MAX_WORDS, _MAX_CELLS = 600, 1_000_000
_MAX_LINE_DISTANCE = 20
_MIN_LIKENESS = 0.35


class Piece(NamedTuple):
    how: How
    text: str


def word_diff(removed: Sequence[str], added: Sequence[str]) -> Iterator[list[Piece]]:
    """Yield the pieces of each line. A removed and an added line that are alike become one."""
    olds, news = ([_WORD.findall(line) for line in side] for side in (removed, added))
    done, room = 0, _MAX_CELLS
    partners = _partners(olds, news)
    for number, (old, line) in enumerate(zip(olds, removed, strict=True)):
        if (partner := partners.get(number, -1)) < done:
            yield [Piece("removed", line)]
            continue
        yield from ([Piece("added", text)] for text in added[done:partner])
        room -= min(len(old), _MAX_WORDS) * min(len(news[partner]), _MAX_WORDS)
        yield [piece for piece in _pieces(old, news[partner], finely=room > 0) if piece.text]
        done = partner + 1
    yield from ([Piece("added", text)] for text in added[done:])


def _partners(olds: list[list[str]], news: list[list[str]]) -> dict[int, int]:
    """Pair old lines with new ones, the most alike first, so none takes another's best partner."""
    a, b = ([{w for w in line if not w.isspace()} for line in side] for side in (olds, news))
    likeness = {
        (i, j): 2 * len(a[i] & b[j]) / (len(a[i]) + len(b[j]) or 1)
        for i in range(len(a))
        for j in range(max(0, i - _MAX_LINE_DISTANCE), min(len(b), i + _MAX_LINE_DISTANCE))
    }
    partners, taken = dict[int, int](), set[int]()
    for i, j in sorted(likeness, key=lambda pair: (-likeness[pair], abs(pair[0] - pair[1]))):
        if likeness[i, j] >= _MIN_LIKENESS and i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return partners


def _pieces(old: list[str], new: list[str], *, finely: bool) -> Iterator[Piece]:
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    is_short = finely and len(a) + len(b) <= _MAX_WORDS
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
