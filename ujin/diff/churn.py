"""Suggests regexes for the values that differ between two fetches made moments apart.

A regex must also fit values that were not seen, as when the clock strikes 1 PM or the counter gains
a comma. It is tied to the words around the value, so that it hides no other number on the page.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

_CALENDAR = (
    r"Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?"
    r"|(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
)
_UNITS = r"(?:second|minute|hour|day|week|month|year)s?"
_TOKEN = r"(?=[\w-]{8})(?=[\w-]*\d)(?=(?:[\d_-]*+[A-Za-z]){2})[A-Za-z\d][\w-]*"
_DIGITS = r"\d+(?:[.,:/-]\d+|[ '](?=\d{3}\b)\d+)*"
#: For each kind of varying value, the regex that finds it and the looser one to suggest.
_PARTS = {
    "token": (rf"(?<![\w-])(?!\d{{4}}-\d\d-\d\dT|\d+(?:st|nd|rd|th)\b){_TOKEN}", r"[\w-]+"),
    "ago": (rf"\b(?:\d+|an?) {_UNITS}(?= ago\b)", r"\w+ \w+"),
    "ordinal": (r"\b\d[\d,]{0,12}(?:st|nd|rd|th)\b", r"\d[\d,]*[a-z]{2}"),
    "seconds": (r"(?<![\d:])\d\d?:\d\d:\d\d(?:\.\d+)?(?![\d:])", r"\d+:\d\d:[\d.]*\d"),
    "number": (_DIGITS, r"\d(?:[\d.,:/ -]*\d)?"),
    "name": (rf"\b(?:{_CALENDAR})\b", r"[A-Z][a-z]+"),
    "half": (r"(?:(?<=\d)|(?<=\d ))[AaPp][Mm]\b", r"[AaPp][Mm]"),
    "zone": (r"(?<=[\dMm] )[A-Z]{1,3}T\b|(?<=\d)Z\b", r"[A-Z]+"),
}
# It is slow to compile, which `re` does on first use.
_VARYING = "|".join(f"(?P<{name}>{regex})" for name, (regex, _) in _PARTS.items())
_WITHIN_A_TIME = re.compile(r"[\s,T+-]*|,? at | of ")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_CONTEXT_WORDS = 3
_MAX_LINE_CHARS, _MAX_PATTERNS = 2000, 20


class _ValuePattern(NamedTuple):
    """A run of varying parts, such as a whole date with its time."""

    start: int
    end: int
    pattern: str


def patterns_for(removed: Sequence[str], added: Sequence[str], steady: Sequence[str]) -> list[str]:
    """Return regexes that make a removed and an added line equal, and match no `steady` line."""
    olds = defaultdict(list)
    for line in reversed(removed):
        if len(line) <= _MAX_LINE_CHARS:
            olds[_skeleton(line)].append(line)
    suggestions: dict[str, None] = {}
    for new in added:
        if len(new) <= _MAX_LINE_CHARS and (alike := olds[_skeleton(new)]):
            patterns = _of_pair(alike.pop(), new, steady)
            suggestions |= dict.fromkeys(islice(patterns, _MAX_PATTERNS - len(suggestions)))
    return list(suggestions)


def literal(text: str) -> str:
    """Escape `text` for a regex. Unlike `re.escape`, this leaves spaces readable."""
    return _SPECIAL.sub(r"\\\g<0>", text)


def _of_pair(old: str, new: str, steady: Sequence[str]) -> Iterator[str]:
    before, after = _values(old), _values(new)
    pairs = enumerate(zip(before, after, strict=True))
    changed = [(n, b) for n, (a, b) in pairs if old[a.start : a.end] != new[b.start : b.end]]
    if len(changed) > _MAX_PATTERNS:
        return
    for position, now in changed:
        # The context stops at the next value, which has its own rule or else counts.
        left = new[after[position - 1].end if position else 0 : now.start]
        right = new[now.end : after[position + 1].start if position + 1 < len(after) else None]
        head = re.search(rf"(?:\w+\W*){{0,{_CONTEXT_WORDS}}}$", left[-80:])
        tail = re.match(rf"(?:\W*\w+){{0,{_CONTEXT_WORDS}}}", right)
        lead, trail = head[0] if head else "", tail[0] if tail else ""
        start, end = "^" * (now.start == len(left)), "$" * (now.end + len(right) == len(new))
        contexts = [(f"{start}{literal(left)}", f"{_of_any_number(right)}{end}")]
        if re.search(r"[^\W\d]{2}", lead + trail):
            contexts.insert(0, (literal(lead), _of_any_number(trail)))
        elif not (left or right or ":" in new[now.start : now.end]):
            continue  # a number alone on its line could be any number
        for behind, ahead in contexts:
            # The context is in lookarounds, so that two rules can share a word.
            pattern = re.compile(
                f"(?<={behind}){now.pattern}(?={ahead})".removeprefix("(?<=)")
                .removesuffix("(?=)")
                .replace("(?<=^)", "^", 1)
            )
            fits = len(pattern.findall(old)) == len(pattern.findall(new)) == 1
            if fits and not any(map(pattern.search, steady)):
                yield pattern.pattern
                break


def _of_any_number(words: str) -> str:
    """Escape `words` so that a leading noun matches as both "1 visitor" and "2 visitors"."""
    return re.sub(r"^( [a-z]{3,}?)s?\b", r"\1s?", literal(words))


def _values(line: str) -> list[_ValuePattern]:
    values: list[_ValuePattern] = []
    for part in re.finditer(_VARYING, line):
        start, pattern = part.start(), _PARTS[part.lastgroup or ""][1]
        gap = line[values[-1].end : part.start()] if values else None
        if gap is not None and _WITHIN_A_TIME.fullmatch(gap):
            last = values.pop()
            start, pattern = last.start, last.pattern + literal(gap) + pattern
        values.append(_ValuePattern(start, part.end(), pattern))
    return values


def _skeleton(line: str) -> tuple[str, ...]:
    edges = [0, *(edge for value in _values(line) for edge in value[:2]), len(line)]
    return tuple(line[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
