"""Dates, as ISO 8601 in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_ZONE_GAP = re.compile(r"\s+(?=[-+]\d\d:?\d\d$)|\s*(UTC|GMT)$")
_SPELLINGS = ("%Y/%m/%d", "%Y/%m/%d %H:%M:%S", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%Y-%m", "%Y")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=[A-Za-z]{3})\.|,|\b(?:of|at)\b")
_WITHIN = re.compile(
    r"(?P<day>\d{4}[-/]\d\d?[-/]\d\d?|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d? [a-z]{3,9} \d{4}|[a-z]{3,9} \d\d? \d{4})"
    r"(?: (?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d)? ?(?P<half>[ap]m\b)?"
    r" ?(?P<zone>[ECMP][SD]T\b|CES?T\b|BST\b|[-+]\d\d:?\d\d\b)?)?",
    re.IGNORECASE,
)
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "BST": 1}
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def find_date(text: str | None, spelling: str | None = None) -> str | None:
    """As `utc`, for a date among words, or one that is in a given `strptime` spelling."""
    if not text:
        return None
    if spelling:
        words, size = text.split()[:20], len(spelling.split())
        for part in (text, *(" ".join(words[start : start + size]) for start in range(len(words)))):
            with suppress(ValueError, re.error):
                return utc(datetime.strptime(part, spelling).isoformat())  # noqa: DTZ007
    found = _WITHIN.search(" ".join(_ORDINAL.sub(" ", text[:200]).replace("Sept ", "Sep ").split()))
    if not (found and found["half"]) and (whole := utc(text)):  # which would misread a "pm"
        return whole
    return _moment(found) if found else None


def _moment(found: re.Match[str]) -> str | None:
    hour, minute = int(found["hour"] or 0), int(found["minute"] or 0)
    if half := found["half"]:
        hour = hour % 12 + 12 * (half.lower() == "pm")
    name = (found["zone"] or "+0000").upper()
    for spelling in _DAYS:
        with suppress(ValueError):
            day = datetime.strptime(found["day"], spelling).replace(tzinfo=UTC)
            offset = f"{_ZONES[name]:+03}:00" if name in _ZONES else name
            return utc(f"{day.date()}T{hour:02}:{minute:02}{offset}")
    return None


def utc(text: str | None) -> str | None:
    """None for what is not a date beyond doubt. A time with no zone is taken to be in UTC."""
    if not text or len(text := text.strip()) > 64:
        return None
    try:
        moment = _parse(text)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return spelled(moment)


def spelled(moment: datetime | float) -> str:
    """A Unix time, or a moment in UTC, in ISO 8601."""
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def _parse(text: str) -> datetime:
    try:
        return datetime.fromisoformat(_ZONE_GAP.sub("", text))
    except ValueError:
        for spelling in _SPELLINGS:
            try:
                return datetime.strptime(text, spelling).replace(tzinfo=UTC)
            except ValueError:
                continue
        return parsedate_to_datetime(text)
