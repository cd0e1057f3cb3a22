"""Reads how long a source says that its reply stays fresh, which is a hint for the next poll."""

import re

_MAX_AGE = re.compile(rb'(?:^|,)\s*max-age\s*=\s*"?(\d{1,12})"?\s*(?:,|$)')
_NO_REUSE = re.compile(rb"(?:^|,)\s*no-(?:cache|store)\s*(?:,|$)")
_TTL = re.compile(rb"<ttl>\s*(\d{1,9})\s*</ttl>")
_FIRST_ENTRY = re.compile(rb"<item[\s>]")
_HEAD_BYTES = 16 * 1024


def max_age(cache_control: bytes, age: bytes | None = None) -> float | None:
    """Return the seconds of `max-age` that `Age` has left, or None if no lifetime is given."""
    if _NO_REUSE.search(cache_control := cache_control.lower()):
        return 0.0
    if not (lifetimes := _MAX_AGE.findall(cache_control.replace(b",", b",,"))):
        return None
    spent = int(age) if age and len(age) <= 12 and age.isdigit() else 0
    return float(max(0, min(map(int, lifetimes)) - spent))


def feed_ttl(body: bytes) -> float:
    """Return the `ttl` at the head of an RSS feed in seconds, or 0. It is written in minutes."""
    match = _TTL.search(_FIRST_ENTRY.split(body[:_HEAD_BYTES], maxsplit=1)[0])
    return 60.0 * int(match[1]) if match else 0.0
