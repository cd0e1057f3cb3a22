"""Compiles and runs users' regexes, with limits on their memory and their time."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated

import regex
from pydantic import AfterValidator

from ujin.config import Text
from ujin.errors import PollError

# The `regex` library unrolls each repeat, at some 280 bytes a copy, and no timeout covers that.
_MAX_COPIES = 50_000
# A repeat that follows a group, or a comment that may follow one, multiplies what is inside.
_REPEAT = re.compile(r"(?P<group>[)}\n][^\S\n]*)?(?:\+|\{(?P<count>[\d\s]+#?|#))")
_RECURSION = re.compile(r"(?<!\\)(?:\\\\)*\(\?(?:[R&]|P[>&]|[-+]?\d)")


def checked_pattern(pattern: str) -> str:
    if _RECURSION.search(pattern):
        raise ValueError("a regex may not call itself or its groups")
    if _copies(pattern) > _MAX_COPIES:
        raise ValueError("the regex repeats too much; lower its counts, or nest fewer of them")
    try:
        compiled(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a valid regex: {error}") from None
    return pattern


@lru_cache(maxsize=16)
def compiled(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    # The library's own cache holds 500 patterns, so only small ones may go into it.
    return regex.compile(pattern, flags, cache_pattern=_copies(pattern) < 500)


def _copies(pattern: str) -> float:
    """Estimate an upper bound on the compiled size without parsing, so no syntax can evade it."""
    size, factor = float(len(pattern)), 1.0
    for match in _REPEAT.finditer(pattern):
        digits = "".join((match["count"] or "1").split())
        if digits.endswith("#") and re.search(r"\(\?[\w-]*x", pattern):
            return math.inf  # the number may go on after a comment
        count = float(digits.rstrip("#") or 0)
        if match["group"]:
            factor *= count + 1
        else:
            size += count
    return size * factor


@contextmanager
def limited(pattern: str, seconds: float) -> Iterator[None]:
    """Turn a timeout of a match within the block into a `PollError` that names the limit."""
    try:
        yield
    except (TimeoutError, MemoryError):
        raise PollError(
            f"the regex {pattern!r} took over {seconds:g} s (UJIN_REGEX_TIMEOUT_SECS)"
        ) from None


def matches(pattern: str, text: str, seconds: float) -> bool:
    """Return whether the pattern occurs in `text`. Raise `PollError` after `seconds`."""
    with limited(pattern, seconds):
        return bool(compiled(pattern).search(text, timeout=seconds, concurrent=True))


Pattern = Annotated[Text, AfterValidator(checked_pattern)]
