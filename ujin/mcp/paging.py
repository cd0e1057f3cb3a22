"""Cuts a long result into pages that each fit a model's context. Nothing is left out."""

import json
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from ujin.errors import ConfigError

_MOST_KEPT = 32
_LEAST_ROOM = 200


def size_of(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def split(value: Any, room: int) -> Iterator[Any]:
    """Parts that have the shape of `value`. An object's short fields are in each of its parts."""
    room = max(room, _LEAST_ROOM)
    if size_of(value) <= room or not isinstance(value, str | list | dict):
        yield value
    elif isinstance(value, str):
        yield from _slices(value, room)
    elif isinstance(value, list):
        yield from _packed(([part] for item in value for part in split(item, room - 2)), room)
    else:
        sizes, common, used = {key: size_of({key: item}) for key, item in value.items()}, {}, 0
        for key in sorted(sizes, key=sizes.__getitem__):
            if (used := used + sizes[key]) <= room // 3:
                common[key] = value[key]
        room -= size_of(common)
        rest = (key for key in value if key not in common)
        parts = ({key: part} for key in rest for part in split(value[key], room - len(key) - 6))
        yield from (
            {key: whole[key] for key in value if key in whole}
            for whole in (common | p for p in _packed(parts, room))
        )


def _slices(text: str, room: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        length = room
        while size_of(text[start : start + length]) > room:  # an escape takes up to six
            length = length * 9 // 10
        yield text[start : start + length]
        start += length


def _packed(parts: Iterable[Any], room: int) -> Iterator[Any]:
    """Join lists, or objects with different keys, for as long as they fit."""
    page: Any = None
    used = 0
    for part in parts:
        size = size_of(part)
        if page is not None and (
            used + size > room or (isinstance(part, dict) and part.keys() & page.keys())
        ):
            yield page
            page = None
        if page is None:
            page, used = part, size
        else:
            page.extend(part) if isinstance(part, list) else page.update(part)
            used += size
    if page is not None:
        yield page


class Pager:
    """It keeps the rest of the last few long results, so that no page is fetched again."""

    def __init__(self, room: int, most_chars: int) -> None:
        self._room, self._most_pages = room, most_chars // room
        self._kept: dict[str, list[Any]] = {}

    def first(self, value: Any) -> Any:
        if size_of(value) <= self._room:
            return value
        name = secrets.token_urlsafe(9)
        self._kept[name] = list(
            split(value if isinstance(value, dict) else {"result": value}, self._room)
        )
        for old in list(self._kept)[:-1]:
            if (
                len(self._kept) > _MOST_KEPT
                or sum(map(len, self._kept.values())) > self._most_pages
            ):
                del self._kept[old]
        return self.page(f"{name}:1")

    def page(self, cursor: str) -> Any:
        name, _, digits = cursor.partition(":")
        pages, number = (
            self._kept.get(name, []),
            int(digits) if digits.isdecimal() and len(digits) < 9 else 0,
        )
        if not 1 <= number <= len(pages):
            raise ConfigError("this cursor is not known, or has expired; call again without it")
        following = f"{name}:{number + 1}" if number < len(pages) else None
        return pages[number - 1] | {"page": number, "pages": len(pages), "next_cursor": following}
