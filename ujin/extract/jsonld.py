"""Reads JSON-LD, and repairs the syntax errors that are common on real pages."""

import html
import json
import math
import re
from collections.abc import Iterator
from typing import Any

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)|<!\[CDATA\[|\]\]>|<!--|-->", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])", re.DOTALL)
_ESCAPE = re.compile(r'(\\["\\/bfnrtu])|\\')
_BETWEEN = re.compile(r"[\s;,\ufeff]*")
_MAX_DEPTH = 64

_DECODER = json.JSONDecoder(
    strict=False,  # raw line breaks within text are the commonest error
    parse_constant=lambda _: None,
    parse_float=lambda text: number if math.isfinite(number := float(text)) else None,
)


def read_jsonld(script: str) -> list[dict[str, Any]]:
    """Return a script's objects, out of any `@graph` or array, or [] if it is beyond repair."""
    for attempt in (str, _repaired, lambda text: _repaired(html.unescape(text))):
        try:
            values = list(_values(attempt(script)))
            return [] if _is_too_deep([values]) else list(_flattened(values))
        except (ValueError, RecursionError):
            continue
    return []


def _values(text: str) -> Iterator[Any]:
    """Yield each JSON value in `text`, since some sites put several in one script."""
    position = 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        value, position = _DECODER.raw_decode(text, gap.end())
        yield value


def _is_too_deep(level: list[Any]) -> bool:
    """Return whether values nest so deeply that copying or writing them would exhaust the stack."""
    for _ in range(_MAX_DEPTH):
        nested = (v.values() if isinstance(v, dict) else v for v in level)
        if not (level := [v for values in nested for v in values if isinstance(v, dict | list)]):
            return False
    return True


def _repaired(text: str) -> str:
    for pattern in (_COMMENT, _LAST_COMMA, _ESCAPE):
        text = pattern.sub(lambda match: match[1] or "", text)
    return text


def _flattened(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item)
    elif isinstance(value, dict):
        own = {key: item for key, item in value.items() if key != "@graph"}
        if own.keys() - {"@context", "@id"} or (own and "@graph" not in value):
            yield own
        yield from _flattened(value.get("@graph"))


def types_of(item: dict[str, Any]) -> list[str]:
    kinds = item.get("@type")
    names = kinds if isinstance(kinds, list) else [kinds]
    return [name.rpartition("/")[2] for name in names if isinstance(name, str)]


def names_in(value: Any, key: str = "name") -> list[str]:
    """Return the texts of a property: a text, an object with the text under `key`, or a list."""
    values = value if isinstance(value, list) else [value]
    texts = (item.get(key) if isinstance(item, dict) else item for item in values)
    return [" ".join(html.unescape(t).split()) for t in texts if isinstance(t, str) and t.strip()]


def objects_in(value: Any) -> list[dict[str, Any]]:
    """Return the objects of a property, which may hold one object or a list."""
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, dict)]
