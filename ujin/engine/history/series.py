"""Extracts a time series for each number in a target's past versions, for charts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ujin.diff.data import label
from ujin.diff.report import clip
from ujin.extract.prices import parse_amount

Series = list[tuple[float, float]]

_NUMBER = re.compile(r"\d(?:[\d.,]|[ '](?=\d{3}\b))*(?<![.,])")
# Text in a field is a number if it has no more than a currency or a unit beside it.
_AMOUNT = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,4}")
_IDS = re.compile(r"(?:^|[._])(?:id|rank|sku|ts)$", re.IGNORECASE)
_MAX_NUMBERS, _MAX_SERIES, _LONGEST_LINE, _MAX_DEPTH = 2000, 50, 100, 4


def series_in(versions: Iterable[tuple[float, Any]]) -> dict[str, Series]:
    """Return the series that vary, prices first, from `(time, payload)` pairs in time order."""
    series = defaultdict[str, Series](list)
    for ts, payload in versions:
        numbers = list(islice(_numbers(payload), _MAX_NUMBERS))
        counts = Counter(name for name, _ in numbers)
        for name, number in numbers:
            if counts[name] == 1 and abs(number) < 1e18:
                series[name].append((ts, float(number)))
    moves = {name: len({number for _, number in points}) for name, points in series.items()}
    names = sorted(series, key=lambda name: ("price" not in name.lower(), -moves[name]))
    return {name: series[name] for name in [n for n in names if moves[n] > 1][:_MAX_SERIES]}


def _numbers(payload: Any) -> Iterator[tuple[str, Any]]:
    is_page = isinstance(payload, dict) and "region_diff" in payload
    text = payload.get("text") if is_page else payload
    if not isinstance(text, str):
        yield from _fields(payload, "", "", _MAX_DEPTH)
        return
    for line in text.splitlines():
        is_plain = len(line) <= _LONGEST_LINE and len(_NUMBER.findall(line)) == 1
        if is_plain and (number := parse_amount(line)) is not None:
            yield clip(_NUMBER.sub("…", line).removesuffix(": …")), number


def _fields(value: Any, record: str, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and depth:
        for name, part in value.items():
            yield from _fields(part, record, f"{path}.{name}".lstrip("."), depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, dict) and (name := label(item, next(iter(item.values()), None))):
                yield from _fields(item, f"{name}: ", "", depth - 1)
    elif not _IDS.search(path):
        is_amount = isinstance(value, str) and _AMOUNT.fullmatch(value)
        number = parse_amount(value) if is_amount else value
        if number is not None and not isinstance(number, bool | str | list | dict):
            yield record + (path or "value"), number
