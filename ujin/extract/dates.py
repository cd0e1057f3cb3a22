"""Reads dates, and gives them as ISO 8601 in UTC. A time with no zone is taken to be in UTC.

dateparser makes a date of almost anything, such as "2 hours ago" or "03/04/2025", and takes 2 ms
to do so. It is therefore given only text that spells out a day, a month and a year beyond doubt.
The two standard formats go to the standard library, which reads them a hundred times as fast.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?|(?= ?[ap]\.?m\b))(?: ?[ap]\.?m\b\.?)?"
_OFFSET = r"(?:UTC|GMT)[-+]\d\d?(?::?\d\d)?|[-+]\d\d:?\d\d"
_ZONE = rf"(?:{_OFFSET}|UTC|Z|MSK|[ECMP][SD]T|CES?T|BST|(?-i:[A-Z]{{1,4}}T))\b"
_DATE = (
    rf"(?<!\d)(?P<date>(?:\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?\.\d\d?\.\d{{4}}"
    rf"|{_DAY}[ -](?:of )?{_MONTH},?[ -](?:\d{{4}}|\d\d(?= \d\d:))"
    rf"|\b{_MONTH} {_DAY}(?:, ?| )(?:\d\d:\d\d:\d\d )?\d{{4}})(?!\d)"
    rf"(?:(?:,? (?:at )?|T){_TIME}(?: ?{_ZONE})?)?)"
)
_DATE_IN_TEXT = re.compile(_DATE, re.IGNORECASE)
_DATE_ALONE = re.compile(rf"(?:[a-z]{{3,9}}[., ]+)?{_DATE}(?: \(.*\))?", re.IGNORECASE)
# The date of an HTTP header or an RSS feed, and the variant of it that Twitter writes.
_RFC_5322 = re.compile(
    r"\w{3}, \d\d? \w{3} \d{4} [\d:]{8} (?:GMT|[-+]\d{4})|\w{3} \w{3} \d\d [\d:]{8} [-+]\d{4} \d{4}"
)
_YEAR_OR_MONTH = re.compile(r"\d{4}(?:-\d\d?)?")
_ZONE_GAP = re.compile(r" (?=[-+]\d\d:?\d\d$)| ?(?:UTC|GMT)$")


def find_date(text: str | None, date_format: str | None = None) -> str | None:
    """Return the first date among the words of `text`. A `strptime` format is tried first."""
    if not text:
        return None
    if date_format:
        # strptime's own %Z accepts only the names of this machine's zone, and then ignores them.
        zone = "".join(re.findall(r"\b[A-Z]{3,5}\b", text)[-1:]) if "%Z" in date_format else ""
        words, size = text.split()[:20], len(date_format.split())
        for part in (text, *(" ".join(words[start : start + size]) for start in range(len(words)))):
            with suppress(ValueError, re.error):
                moment = datetime.strptime(part, date_format.replace("%Z", zone))  # noqa: DTZ007
                return utc(f"{moment} {zone}")
    match = _DATE_IN_TEXT.search(" ".join(text[:200].split()))
    return utc(text) or (utc(match["date"]) if match else None)


def utc(text: str | None) -> str | None:
    """Return the date that the whole of `text` is, or None if it is not a date beyond doubt."""
    if not text or len(text := text.strip()) > 80:
        return None
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _parse(" ".join(text.split()))
        return spelled(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC))
    except (ValueError, OverflowError):
        return None


def spelled(moment: datetime | float) -> str:
    """Return a Unix time, or a datetime that is in UTC, as ISO 8601."""
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


@lru_cache(maxsize=4096)
def _parse(text: str) -> datetime:
    """Read a date that is not plain ISO 8601, or raise ValueError."""
    if _RFC_5322.fullmatch(text):
        return parsedate_to_datetime(text)
    if _YEAR_OR_MONTH.fullmatch(text):  # a sitemap may give either, and means its first day
        return datetime(int(text[:4]), int(text[5:] or 1), 1, tzinfo=UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(_ZONE_GAP.sub("", text).replace("/", "-"))
    if match := _DATE_ALONE.fullmatch(text):
        import dateparser

        moment: datetime | None = dateparser.parse(
            match["date"],
            languages=["en"],
            settings={
                "PARSERS": ["absolute-time"],
                "STRICT_PARSING": True,
                "DATE_ORDER": "YMD" if match["date"][:4].isdigit() else "DMY",
                "STRICT_DATE_ORDER": "all",
                "TIMEZONE": "UTC",
                # Of the three zones that are called IST, dateparser would take Israel's.
                "TIMEZONE_ABBREVIATIONS": {"IST": timedelta(hours=5, minutes=30)},
            },
        )
        if moment:
            return moment
    raise ValueError(f"{text!r} is not a date")
