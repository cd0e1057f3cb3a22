"""Weekly windows, such as "mon-fri 09:00-17:00", outside which a target is not polled."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from ujin.config import Text, listed

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WINDOW = re.compile(r"([a-z ,-]*?) ?(?:(\d\d?):([0-5]\d) ?- ?(\d\d?):([0-5]\d))?")
_EXAMPLE = 'should look like "mon-fri 09:00-17:00", "sat,sun" or "22:00-06:00"'
_DAY_MINUTES = 24 * 60


class _Window(NamedTuple):
    weekdays: frozenset[int]
    #: Minutes after the midnight at which one of those days begins. The end may be on the next day.
    start: int
    end: int


def next_active(windows: Sequence[str], timezone: str, after: float) -> float:
    """Return `after` if it is within a window or there is none, or else when the next one opens."""
    spans = _spans(windows, datetime.fromtimestamp(after, ZoneInfo(timezone))) if windows else ()
    return min((max(start, after) for start, end in spans if end > after), default=after)


def _spans(windows: Sequence[str], now: datetime) -> Iterator[tuple[float, float]]:
    """Yield each opening from yesterday to a week ahead. Its hours are the wall clock's."""
    for days in range(-1, 8):
        midnight = datetime.combine(now.date() + timedelta(days), time(), now.tzinfo)
        for window in map(_parsed, windows):
            if midnight.weekday() in window.weekdays:
                start, end = (midnight + timedelta(minutes=at) for at in window[1:])
                yield start.timestamp(), end.timestamp()


@lru_cache(maxsize=1024)
def _parsed(text: str) -> _Window:
    match = _WINDOW.fullmatch(" ".join(text.lower().replace("\u2013", "-").split()))
    if not (match and match[0]):
        raise ValueError(_EXAMPLE)
    hours = [int(number) for number in match.groups()[1:]] if match[2] else [0, 0, 24, 0]
    start, end = hours[0] * 60 + hours[1], hours[2] * 60 + hours[3]
    if start >= _DAY_MINUTES or end > _DAY_MINUTES or start == end:
        raise ValueError("should have two different times between 00:00 and 24:00")
    weekdays = set[int]()
    for days in (match[1] or "mon-sun").split(","):
        first, _, last = days.partition("-")
        one, other = _weekday(first), _weekday(last or first)
        weekdays |= {(one + step) % 7 for step in range((other - one) % 7 + 1)}
    return _Window(frozenset(weekdays), start, end if end > start else end + _DAY_MINUTES)


def _weekday(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name.strip()) >= 3 and day.startswith(name.strip()):
            return number
    raise ValueError(_EXAMPLE)


def _checked(text: str) -> str:
    _parsed(text)
    return text


ActiveWindows = Annotated[
    tuple[Annotated[Text, AfterValidator(_checked)], ...],
    BeforeValidator(listed),
    Field(max_length=50),
]
