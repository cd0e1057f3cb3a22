"""Cuts a long result into pages that each fit a model's context. Nothing is left out."""

import json
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from ujin.cache import Cache
from ujin.errors import ConfigError
from ujin.utils.threads import compute

_MIN_PAGE_CHARS = 200


def size_of(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def split(value: Any, limit: int) -> Iterator[Any]:
    """Yield parts of about `limit` characters, each shaped like `value`.

    The short fields of an object are repeated in each of its parts.
    """
    limit = max(limit, _MIN_PAGE_CHARS)
    if size_of(value) <= limit or not isinstance(value, str | list | dict):
        yield value
    elif isinstance(value, str):
        yield from _slices(value, limit)
    elif isinstance(value, list):
        yield from _packed(([part] for item in value for part in split(item, limit - 2)), limit)
    else:
        sizes, common, used = {key: size_of({key: item}) for key, item in value.items()}, {}, 0
        for key in sorted(sizes, key=sizes.__getitem__):
            if (used := used + sizes[key]) <= limit // 3:
                common[key] = value[key]
        limit -= size_of(common)
        rest = (key for key in value if key not in common)
        parts = ({key: part} for key in rest for part in split(value[key], limit - len(key) - 6))
        for whole in (common | part for part in _packed(parts, limit)):
            yield {key: whole[key] for key in value if key in whole}


def _slices(text: str, limit: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        length = limit
        while size_of(text[start : start + length]) > limit:  # an escape takes up to 6 characters
            length = length * 9 // 10
        yield text[start : start + length]
        start += length


def _packed(parts: Iterable[Any], limit: int) -> Iterator[Any]:
    """Join lists, or objects with different keys, for as long as they fit."""
    page: Any = None
    used = 0
    for part in parts:
        size = size_of(part)
        repeats_key = page and isinstance(part, dict) and part.keys() & page.keys()
        if page is not None and (used + size > limit or repeats_key):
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
    """Keeps the pages of the last few long results, so that a cursor fetches nothing again."""

    def __init__(self, limit: int, max_chars: int) -> None:
        self._page_chars = limit
        # A result counts as `max_chars` at most, so that the newest always stays.
        self._results = Cache[str, list[Any]](
            32, max_bytes=max_chars, size_of=lambda pages: min(len(pages) * limit, max_chars)
        )

    async def first(self, value: Any) -> Any:
        """Return a short result as it is, and the first page of a long one."""
        if await compute(size_of, value) <= self._page_chars:
            return value
        name, whole = (
            secrets.token_urlsafe(9),
            value if isinstance(value, dict) else {"result": value},
        )
        self._results.put(name, await compute(lambda: list(split(whole, self._page_chars))))
        return self.page(f"{name}:1")

    def page(self, cursor: str) -> Any:
        name, _, digits = cursor.partition(":")
        pages = self._results.get(name) or []
        number = int(digits) if digits.isdecimal() and len(digits) < 9 else 0
        if not 1 <= number <= len(pages):
            raise ConfigError("this cursor is not known, or has expired; call again without it")
        following = f"{name}:{number + 1}" if number < len(pages) else None
        return pages[number - 1] | {"page": number, "pages": len(pages), "next_cursor": following}
