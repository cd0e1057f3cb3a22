"""The schedule of a running engine."""

import asyncio
import heapq
import itertools
import math

from ujin.adapt.bucket import Sleep
from ujin.engine.target import Target
from ujin.engine.target_set import TargetSet

# A timer misses a suspend or a change of the system clock, so the clock is read this often.
_MAX_SLEEP_SECS = 30.0


class DueQueue:
    """Keeps due times in a heap, so that an idle target costs no task, no timer and no scan."""

    def __init__(self, target_set: TargetSet) -> None:
        self._targets = target_set
        self._heap: list[tuple[float, int, Target]] = []
        self._order = itertools.count()
        self._woken = asyncio.Event()
        self.rebuild()

    def rebuild(self) -> None:
        self._heap = [(t.next_due, next(self._order), t) for t in self._targets.targets.values()]
        heapq.heapify(self._heap)
        self.wake()

    def push(self, target: Target) -> None:
        """Add a target's new due time. Its old entry is dropped when that reaches the top."""
        if len(self._heap) > 2 * len(self._targets.targets) + 64:
            self.rebuild()
            return
        if target.next_due < self.next_due:
            self.wake()
        heapq.heappush(self._heap, (target.next_due, next(self._order), target))

    @property
    def next_due(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def pop_due(self, now: float) -> list[Target]:
        due = []
        while self.next_due <= now:
            time, _, target = heapq.heappop(self._heap)
            if time == target.next_due and target.scheduled and target in self._targets:
                due.append(target)
        return due

    def wake(self, *_: object) -> None:
        self._woken.set()

    async def woken(self) -> None:
        await self._woken.wait()
        self._woken.clear()

    async def sleep_until_due(self, now: float, sleep: Sleep) -> None:
        """Sleep until the next due time, or until `wake` is called."""
        timer = asyncio.ensure_future(sleep(min(max(self.next_due - now, 1e-6), _MAX_SLEEP_SECS)))
        timer.add_done_callback(self.wake)
        try:
            await self.woken()
        finally:
            timer.remove_done_callback(self.wake)
            timer.cancel()
        if timer.done() and not timer.cancelled():
            timer.result()
