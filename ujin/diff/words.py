"""Compares lines word by word, to show each edited line once with its old and new words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal, NamedTuple

from ujin.diff.report import clip
from ujin.diff.text import longest_in_order

How = Literal["same", "removed", "added"]

# A number stays whole, and Chinese and Japanese, which have no spaces, split into characters.
_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[\u3040-\u30ff\u3400-\u9fff]|\w+|\s+|.", re.DOTALL)
# The matcher is quadratic, so it gets only so many words of a line, and of all the lines.
_MAX_WORDS, _MAX_CELLS = 600, 1_000_000
_MAX_LINE_DISTANCE = 20
_MIN_LIKENESS = 0.35
#: One line of up to this many characters that replaces another is an edit, however unlike it is.
_SHORT = 60
#: What `in_context` shows: characters on each side of an edit, of an edit, and edits of a line.
_CONTEXT_CHARS, _EDIT_CHARS, _MAX_EDITS = 30, 120, 8


class Piece(NamedTuple):
    how: How
    text: str


def word_diff(removed: Sequence[str], added: Sequence[str]) -> Iterator[list[Piece]]:
    """Yield the pieces of each line. A removed and an added line that are alike become one."""
    olds, news = ([_WORD.findall(line) for line in side] for side in (removed, added))
    done, room = 0, _MAX_CELLS
    is_lone_value = len(olds) == len(news) == 1 and max(map(len, (*removed, *added))) <= _SHORT
    partners = {0: 0} if is_lone_value else _partners(olds, news)
    for number, (old, line) in enumerate(zip(olds, removed, strict=True)):
        if (partner := partners.get(number)) is None:
            yield [Piece("removed", line)]
            continue
        yield from ([Piece("added", text)] for text in added[done:partner])
        room -= min(len(old), _MAX_WORDS) * min(len(news[partner]), _MAX_WORDS)
        yield [piece for piece in _pieces(old, news[partner], finely=room > 0) if piece.text]
        done = partner + 1
    yield from ([Piece("added", text)] for text in added[done:])


def first_lines(removed: Sequence[str], added: Sequence[str], count: int) -> list[list[Piece]]:
    """Return the start of a `word_diff`, pairing only about `count` lines, since that is slow."""
    # Both sides lose as many lines, so that what was added above an edit still shows in the sizes.
    spare = max(0, min(len(removed), len(added)) - count)
    lines = list(word_diff(removed[: len(removed) - spare], added[: len(added) - spare]))
    edits = [number for number, line in enumerate(lines) if len(line) > 1]
    # The partner of a line after the last edit may have been cut off.
    return lines[: edits[-1] + 1] if spare and edits else lines


def in_context(pieces: Sequence[Piece]) -> list[Piece]:
    """Shorten an edited line to its edits, as in "…the fee is [5 → 9] euros. You may [+never]…"."""
    runs = [list(run) for _, run in groupby(pieces, lambda piece: piece.how == "same")]
    edits = [number for number, run in enumerate(runs) if run[0].how != "same"]
    end = edits[_MAX_EDITS] if len(edits) > _MAX_EDITS else len(runs)
    shown = []
    for number, run in enumerate(runs[:end]):
        if run[0].how == "same":
            text = "".join(piece.text for piece in run)
            shown.append(Piece("same", _around(text, after=number > 0, before=number < end - 1)))
        else:
            shown += _bracketed(run)
    rest = len(edits) - _MAX_EDITS
    return [*shown, Piece("same", f" and {rest} more edit(s)")] if rest > 0 else shown


def marked(pieces: Sequence[Piece]) -> list[Piece]:
    """Return a whole edited line with its edits in brackets, for where there is no colour."""
    brackets = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
    return [Piece(how, brackets[how].format(text)) for how, text in pieces]


def _around(text: str, *, after: bool, before: bool) -> str:
    """Keep only the words of an unchanged text that come just `after` an edit, or `before` one."""
    if len(text) <= _CONTEXT_CHARS * (after + before) + 10:
        return text
    head, tail = text[: _CONTEXT_CHARS * after], text[len(text) - _CONTEXT_CHARS * before :]
    head, tail = head.rpartition(" ")[0] or head, tail.partition(" ")[2] or tail
    return f"{head} … {tail}" if after and before else f"{head}…{tail}"


def _bracketed(edit: Sequence[Piece]) -> list[Piece]:
    texts = {how: "".join(p.text for p in edit if p.how == how) for how in ("removed", "added")}
    sides = [Piece(how, clip(text, _EDIT_CHARS)) for how, text in texts.items() if text.strip()]  # type: ignore[arg-type]
    whole = texts["added"] or texts["removed"]
    if not sides:
        return [Piece("same", whole)]
    start, end = " " * whole[0].isspace(), " " * whole[-1].isspace()
    if len(sides) == 2:
        return [
            Piece("same", f"{start}["),
            sides[0],
            Piece("same", " → "),
            sides[1],
            Piece("same", f"]{end}"),
        ]
    sign = "+" if sides[0].how == "added" else "-"
    return [Piece("same", f"{start}[{sign}"), sides[0], Piece("same", f"]{end}")]


def _partners(olds: list[list[str]], news: list[list[str]]) -> dict[int, int]:
    """Pair old lines with new ones, the most alike first, so none takes another's best partner."""
    a, b = ([{w for w in line if not w.isspace()} for line in side] for side in (olds, news))
    # Lines that were added or removed above an edit put its two sides that much further apart.
    shifts = {0, len(b) - len(a)}
    nearby = (
        (i, j)
        for i in range(len(a))
        for at in (i + shift for shift in shifts)
        for j in range(max(0, at - _MAX_LINE_DISTANCE), min(len(b), at + _MAX_LINE_DISTANCE))
    )
    # A word that only one line of each side has suggests a pair, however far apart those are.
    in_old, in_new = _lines_by_rare_word(a), _lines_by_rare_word(b)
    distant = [(i, in_new[word]) for word, i in in_old.items() if word in in_new]
    likeness = {
        (i, j): 2 * len(a[i] & b[j]) / (len(a[i]) + len(b[j]) or 1)
        for i, j in (*nearby, *sorted(distant))
    }
    partners, taken = dict[int, int](), set[int]()
    for i, j in sorted(likeness, key=lambda pair: (-likeness[pair], abs(pair[0] - pair[1]))):
        if likeness[i, j] >= _MIN_LIKENESS and i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return dict(longest_in_order(sorted(partners.items())))


def _lines_by_rare_word(lines: list[set[str]]) -> dict[str, int]:
    counts = Counter(word for line in lines for word in line)
    return {word: at for at, line in enumerate(lines) for word in line if counts[word] == 1}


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
