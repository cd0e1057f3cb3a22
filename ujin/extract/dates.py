"""Reads dates, and gives them as ISO 8601 in UTC. A time with no zone is taken to be in UTC.

dateparser makes a date of almost anything, such as "2 hours ago" or "03/04/2025", and takes 2 ms
to do so. So it supplies only the names of months and zones, for text that spells out a day, a
month and a year beyond doubt.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from ujin.extract.spellings import in_iso_order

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
_YEAR_OR_MONTH = re.compile(r"\d{4}(?:-\d\d?)?")
_WRITTEN_OFFSET = re.compile(r"(?:UTC?|GMT|Z)?(?: ?([-+])(\d\d?):?(\d\d)?)?", re.IGNORECASE)
#: These names mean a region's time, whether that is standard or summer time.
_REGIONS = {"ET": "US/Eastern", "CT": "US/Central", "MT": "US/Mountain", "PT": "US/Pacific"}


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


def utc(text: str | None, language: str = "", *, needs_day: bool = False) -> str | None:
    """Return the date that the whole of `text` is, or None if it is not a date beyond doubt.

    A year or a month alone, as a sitemap may give, means its first day unless `needs_day` is set.
    """
    if not text or len(text := text.strip()) > 80:
        return None
    if _YEAR_OR_MONTH.fullmatch(text):
        return None if needs_day else utc(f"{text[:4]}-{text[5:] or 1}-1")
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _parse(" ".join(text.split()), language)
        return spelled(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC))
    except (ValueError, OverflowError):
        return None


def spelled(moment: datetime | float) -> str:
    """Return a Unix time, or a datetime that is in UTC, as ISO 8601."""
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


@lru_cache(maxsize=4096)
def _parse(text: str, language: str) -> datetime:
    """Read a date that is not plain ISO 8601, or raise ValueError."""
    moment, name = in_iso_order(text, language)
    if (zone := _zone(name)) is None:
        raise ValueError(f"{name!r} is not a time zone")
    return datetime.fromisoformat(moment).replace(tzinfo=zone)


@lru_cache(maxsize=256)
def _zone(name: str) -> tzinfo | None:
    if match := _WRITTEN_OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    if "/" in (region := _REGIONS.get(name.upper(), name)):
        with suppress(KeyError, OSError):
            return ZoneInfo(region)
    if not (name.isalpha() and 2 < len(name) < 6):
        return None
    import dateparser

    moment: datetime | None = dateparser.parse(
        f"2001-01-01 00:00 {name.upper()}",
        languages=["en"],
        settings={
            "PARSERS": ["absolute-time"],
            # Of the three zones that are called IST, dateparser would take Israel's.
            "TIMEZONE_ABBREVIATIONS": {"IST": timedelta(hours=5, minutes=30)},
        },
    )
    return moment.tzinfo if moment else None
