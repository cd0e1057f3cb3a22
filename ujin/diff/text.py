"""Compares texts by line in nearly linear time. difflib alone is quadratic on long pages."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from ujin.diff.report import Diff, arrow, clip, tally

# A stretch of the old lines, and of the new lines that took their place.
_Gap = tuple[range, range]

_DIFFLIB_CELLS = 40_000
_ROUNDS = 8


class Line(NamedTuple):
    compared: str
    shown: str


def diff_text(old: str, new: str, *, ignore_order: bool = False) -> Diff:
    before, after = ([Line(line, line) for line in text.splitlines()] for text in (old, new))
    return diff_lines(before, after, ignore_order=ignore_order)


def diff_lines(old: Sequence[Line], new: Sequence[Line], *, ignore_order: bool = False) -> Diff:
    a, b = [line.compared for line in old], [line.compared for line in new]
    gaps = [_surplus(a, b, (range(len(a)), range(len(b))))] if ignore_order else differences(a, b)
    removed = [old[i].shown for gone, _ in gaps for i in gone]
    added = [new[j].shown for _, come in gaps for j in come]
    return Diff(summary=summary_of(added, removed), added=added, removed=removed, changed=[])


def differences(old: list[str], new: list[str]) -> list[tuple[Sequence[int], Sequence[int]]]:
    """Return the positions of each stretch of old lines, and of the lines that took its place."""
    gaps = _unmatched(old, new, (range(len(old)), range(len(new))), _ROUNDS)
    return [(gone, come) for gone, come in gaps if gone or come]


def summary_of(added: list[str], removed: list[str]) -> str:
    if not added and not removed:
        return "no line differs"
    if Counter(added) == Counter(removed):
        return f"{len(added)} moved: {clip(added[0])}"
    if len(added) == len(removed) <= 3:
        return "; ".join(map(arrow, removed, added))
    return f"{'; '.join(tally(added, removed))}: {clip((added or removed)[0])}"


def _unmatched(
    a: list[str], b: list[str], gap: _Gap, rounds: int
) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """Yield what differs, by patience diff: pin the lines unique to both sides, then recurse."""
    old, new = gap = _trimmed(a, b, gap)
    if not old or not new:
        yield gap
    elif len(old) * len(new) <= _DIFFLIB_CELLS:
        matcher = SequenceMatcher(None, a[old.start : old.stop], b[new.start : new.stop], False)
        for tag, i1, i2, j1, j2 in matcher.get_opcodes():
            if tag != "equal":
                yield old[i1:i2], new[j1:j2]
    elif rounds and (pins := _pins(a, b, gap)):
        edges = [(old.start - 1, new.start - 1), *pins, (old.stop, new.stop)]
        for (i1, j1), (i2, j2) in pairwise(edges):
            if i2 - i1 > 1 or j2 - j1 > 1:
                yield from _unmatched(a, b, (range(i1 + 1, i2), range(j1 + 1, j2)), rounds - 1)
    elif len(old) == len(new):  # nothing but repeated lines, such as a column of statuses
        differing = [(i, j) for i, j in zip(old, new, strict=True) if a[i] != b[j]]
        yield [i for i, _ in differing], [j for _, j in differing]
    else:
        yield _surplus(a, b, gap)


def _trimmed(a: list[str], b: list[str], gap: _Gap) -> _Gap:
    old, new = gap
    shortest, head, tail = min(len(old), len(new)), 0, 0
    while head < shortest and a[old[head]] == b[new[head]]:
        head += 1
    while head + tail < shortest and a[old[-1 - tail]] == b[new[-1 - tail]]:
        tail += 1
    return old[head : len(old) - tail], new[head : len(new) - tail]


def _pins(a: list[str], b: list[str], gap: _Gap) -> list[tuple[int, int]]:
    """Return the longest run of unique lines that kept their order, as pairs of positions."""
    old, new = gap
    in_old, in_new = Counter(a[i] for i in old), Counter(b[j] for j in new)
    position = {b[j]: j for j in new if in_new[b[j]] == 1 == in_old[b[j]]}
    return longest_in_order([(i, position[a[i]]) for i in old if a[i] in position])


def longest_in_order(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the most pairs whose second positions rise. `pairs` must be sorted by the first."""
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(run):
            run.append(pair)
    return run[::-1]


def _surplus(a: list[str], b: list[str], gap: _Gap) -> tuple[Sequence[int], Sequence[int]]:
    """Return the positions of each side's lines that the other side lacks, ignoring order."""
    old, new = gap
    return surplus(a, old, (b[j] for j in new)), surplus(b, new, (a[i] for i in old))


def surplus(items: Sequence[str], positions: Iterable[int], others: Iterable[str]) -> list[int]:
    """Return the `positions` whose item is left over once each of `others` has cancelled one."""
    spare = Counter(others)
    left = []
    for position in positions:
        spare[items[position]] -= 1
        if spare[items[position]] < 0:
            left.append(position)
    return left
