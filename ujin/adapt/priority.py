"""A semaphore that serves the highest priority first."""

import asyncio
import heapq
import itertools


class PrioritySemaphore:
    """Works as `asyncio.Semaphore` does. Waiters of equal priority are served in turn."""

    def __init__(self, permits: int) -> None:
        self._free = permits
        self._waiters: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    async def acquire(self, priority: float = 0) -> None:
        if self._free:
            self._free -= 1
            return
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters, (-priority, next(self._arrivals), granted))
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():  # the permit came just before the cancellation
                self.release()
            raise

    def release(self) -> None:
        while self._waiters:
            *_, granted = heapq.heappop(self._waiters)
            if not granted.done():
                granted.set_result(None)
                return
        self._free += 1
