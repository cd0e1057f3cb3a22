"""Dates, as ISO 8601 in UTC."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_ZONE_GAP = re.compile(r"\s+(?=[-+]\d\d:?\d\d$)|\s*(UTC|GMT)$")
_SPELLINGS = ("%Y/%m/%d", "%Y/%m/%d %H:%M:%S", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%Y-%m", "%Y")


def utc(text: str | None) -> str | None:
    """None for what is not a date beyond doubt. A time with no zone is taken to be in UTC."""
    if not text or len(text := text.strip()) > 64:
        return None
    try:
        moment = _parse(text)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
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
