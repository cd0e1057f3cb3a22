"""What the dashboard's listings share: their pages, and the buttons that act on their rows."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import Query

from ujin.errors import describe
from ujin.utils.threads import spawn
from ujin.web.ui.pages import ROWS

logger = logging.getLogger(__name__)

T = TypeVar("T")

Tag = Annotated[str, Query(max_length=100)]

_PATIENCE_SECS = 5.0
_unfinished: set[asyncio.Task[Any]] = set()


async def paged(
    read: Callable[[int, int], Awaitable[Sequence[T]]], page: int, size: int = ROWS
) -> tuple[Sequence[T], dict[str, Any]]:
    """Return a page of rows and the values for its pager. `read` takes an offset and a limit.

    A page that has been emptied gives way to the one before it, or else to the first.
    """
    for number in dict.fromkeys([page, max(1, page - 1), 1]):
        if rows := await read((number - 1) * size, size + 1):
            break
    return rows[:size], {"page": number, "has_more": len(rows) > size}


def slices_of(rows: Sequence[T]) -> Callable[[int, int], Awaitable[Sequence[T]]]:
    """Return a `read` for `paged`, over rows that are in memory."""

    async def read(offset: int, limit: int) -> Sequence[T]:
        return rows[offset : offset + limit]

    return read


def pressed(form: dict[str, str]) -> tuple[str, list[int]]:
    """Return the action of the button that was pressed, and the numbers after it in its value."""
    action, *words = form.get("do", "").split() or [""]
    return action, [int(word) for word in words if word.isdecimal() and len(word) < 20]


async def if_quick(work: Coroutine[Any, Any, T]) -> T | None:
    """Return the result of `work`, or None if it is slow, in which case it goes on by itself."""
    task: asyncio.Task[T] = spawn(_unfinished, work)
    await asyncio.wait([task], timeout=_PATIENCE_SECS)
    if task.done():
        return task.result()
    task.add_done_callback(_log_failure)
    return None


def _log_failure(task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logger.error("what a button began has failed: %s", describe(error))
