"""Lets identical requests that overlap share one fetch."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class SingleFlight:
    """Runs one task per key for all its callers, and cancels it when the last of them leaves."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}
        self._waiting = Counter[asyncio.Task[Any]]()

    async def join(self, key: Hashable, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if (task := self._tasks.get(key)) is None or task.done():
            task = self._tasks[key] = asyncio.create_task(start())
            # Retrieve the exception, or asyncio would log it when no caller is left.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._waiting[task] += 1
        try:
            result: T = await asyncio.shield(task)
            return result
        finally:
            self._waiting[task] -= 1
            if not self._waiting[task]:
                task.cancel()
                del self._waiting[task]
                if self._tasks.get(key) is task:
                    del self._tasks[key]
