"""Rewrites a date in any usual order or language as `YYYY-MM-DD`, followed by its time and zone.

Nothing is guessed. A date that lacks a part, or that could be either of two days, is refused.
"""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date
from functools import cache

import regex

#: Languages whose dates are in the Gregorian calendar, and whose months have names.
_LANGUAGES = """af bg ca cs da de el es et eu fi fr gl he hr hu id is it lt lv ms nb nl pl pt ro ru
    sk sl sr-Cyrl sr-Latn sv tr uk""".split()  # noqa: SIM905
_MONTHS = """january february march april may june july august september october november
    december""".split()  # noqa: SIM905
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|º|\.)?"
_NAME = r"(?P<name>\p{L}{3,15})\.?"
_YEAR = r"(?P<year>\d{4})"
_CLOCK = r"\d\d?[:h]\d\d(?::\d\d(?:[.,]\d+)?)?"
_ORDERS = (
    rf"{_YEAR}(?:[-/]|\. ?| ?[年년] ?)(?P<month>\d\d?)(?:[-/]|\. ?| ?[月월] ?){_DAY}(?: ?[日일])?",
    rf"{_DAY}[ /-]?(?:of |de |d')?{_NAME},?[ /-]?(?:del? )?(?:{_YEAR}|(?P<year>\d\d)(?= {_CLOCK}))",
    rf"{_NAME}[ -]{_DAY}(?:, ?|[ -]){_YEAR}",
    rf"{_YEAR}\.?[ /-]{_NAME}[ /-]{_DAY}",
    rf"{_DAY}(?<=\.) ?(?P<month>\d\d?)\. ?{_YEAR}",
    rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}",
)
_TIME = (
    rf"(?:(?P<half>[AP]\.?M\.?|午[前後]|[上下]午|오[전후]) ?)?"
    rf"(?P<clock>{_CLOCK}|\d\d?(?= ?[AP]\.?M\b))"
    r"(?: ?(?P<half>[AP]\.?M\b\.?))?(?: ?(?:Uhr|uur|hs?)\b\.?)?"
    r"(?: ?(?P<zone>[-+][\d:]+)(?: [A-Z]{3,5})?| ?(?P<zone>[A-Z][-+\w/:]*(?: [-+][\d:]+)?))?"
)
_BEFORE_TIME = r"(?:,| ?[-–|@]| (?:at|um|à|às|a las|alle|om|kl\.?|klo|o|v|в|о))?"  # noqa: RUF001
_WRITTEN = regex.compile(
    rf"(?:(?P<weekday>[\p{{L}}-]{{1,15}})\.?(?:, ?| )(?:den |le |the )?)??(?:{'|'.join(_ORDERS)})"
    rf"(?: ?(?:г|р|r|года)\b)?\.?(?: ?\(\p{{L}}{{1,3}}\))?"  # noqa: RUF001
    rf"(?:(?:{_BEFORE_TIME} ?|T)(?<!\d){_TIME})?"
    r"(?: \(.*\))?",
    regex.IGNORECASE,
)
# C's `asctime` and the `date` command put the year last, and some feeds put the time first.
_YEAR_LAST = re.compile(rf"(.*? \d\d?) ({_CLOCK}(?: \S+)?) (\d{{4}})")
_TIME_FIRST = re.compile(rf"({_CLOCK}(?: ?[AP]M)?(?: [A-Z]{{2,5}})?),? (?:- |on )?(.*\d{{4}})")


def in_iso_order(text: str, language: str = "") -> tuple[str, str]:
    """Return a date with its time, and the zone as it is written. Raise ValueError for other text.

    `language` decides between months that share a name, such as Polish and Croatian `listopad`.
    """
    if match := _YEAR_LAST.fullmatch(text):
        text = match.expand(r"\1 \3 \2")
    elif match := _TIME_FIRST.fullmatch(text):
        text = match.expand(r"\2 \1")
    if not (written := _WRITTEN.fullmatch(text)):
        raise ValueError(f"{text!r} is not a date")
    parts = written.groupdict("")
    days = _possible_days(parts, language)
    if len(days) > 1 and (weekday := parts["weekday"][:3].lower()) in _WEEKDAYS:
        days = {day for day in days if _WEEKDAYS[day.weekday()] == weekday}
    if len(days) != 1:
        raise ValueError(f"{text!r} is not one certain day")
    return f"{days.pop()} {_time(parts['clock'], parts['half'])}", parts["zone"]


def _possible_days(parts: dict[str, str], language: str) -> set[date]:
    year = int(parts["year"])
    if len(parts["year"]) == 2:  # as RFC 5322 reads it
        year += 2000 if year < 50 else 1900
    if parts["first"]:
        first, second = int(parts["first"]), int(parts["second"])
        pairs = [(first, second), (second, first)]
    else:
        months = _months_named(parts["name"], language) if parts["name"] else {int(parts["month"])}
        pairs = [(month, int(parts["day"])) for month in months]
    days = set()
    for month, day in pairs:
        with suppress(ValueError):
            days.add(date(year, month, day))
    return days


def _time(clock: str, half: str) -> str:
    hour, minute, second = [*map(int, re.findall(r"\d+", clock)), 0, 0, 0][:3]
    if half and hour <= 12:
        hour = hour % 12 + (12 if re.search("[Pp後下후]", half) else 0)
    return f"{hour:02}:{minute:02}:{second:02}"


def _months_named(name: str, language: str) -> set[int]:
    name = name.lower()
    if english := {n for n, month in enumerate(_MONTHS, 1) if month.startswith(name)}:
        return english
    by_language = _foreign_months().get(name, {})
    own = by_language.get(language[:2].lower())
    return {own} if own else set(by_language.values())


@cache
def _foreign_months() -> dict[str, dict[str, int]]:
    """Return, for each name of a month, its number in each language that has the name."""
    from dateparser.languages.loader import default_loader

    months: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for language in _LANGUAGES:
        words = default_loader.get_locale(language).info
        for number, month in enumerate(_MONTHS, 1):
            for name in words[month]:
                months[name.lower()][language[:2]] = number
    return months
