"""Starts the polls that are wanted, one host after another."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ujin.adapt.bucket import Sleep
from ujin.engine.target import Target
from ujin.engine.worker import Worker
from ujin.poll.base import PollResult
from ujin.session.resources import Resources
from ujin.utils.threads import spawn


@dataclass(slots=True)
class _Lane:
    host: str
    waiting: deque[Target] = field(default_factory=deque)
    active: int = 0
    #: Whether it is in the queue, or on its way back there.
    queued: bool = False


class Dispatcher:
    """Targets wait in a lane for their host, where they cost no task, no token and no slot.

    So however many are waiting for a slow host, another host's target is next in line.
    """

    def __init__(
        self,
        worker: Worker,
        resources: Resources,
        take_token: Callable[[], Awaitable[None]],
        sleep: Sleep,
        on_done: Callable[[Target], None],
    ) -> None:
        self._worker, self._resources, self._limiter = worker, resources, resources.limiter
        self._take_token, self._sleep, self._on_done = take_token, sleep, on_done
        #: One poll at a time per target: whoever asks for a second waits for the first.
        self.pending: dict[Target, asyncio.Future[PollResult]] = {}
        self._lanes: dict[str, _Lane] = {}
        self._queue: asyncio.Queue[_Lane] = asyncio.Queue()
        self._polls: set[asyncio.Task[None]] = set()
        self._timers: set[asyncio.Task[None]] = set()
        self._active, self._room = 0, asyncio.Event()
        self._pump = asyncio.create_task(self._start_polls())

    def submit(self, target: Target) -> asyncio.Future[PollResult]:
        if self._worker.calling_back(target):
            raise RuntimeError("on_change cannot wait for a poll of its own target")
        target.queued_at = time.monotonic()
        if target not in self.pending:
            self.pending[target] = asyncio.get_running_loop().create_future()
            host = target.job.host
            lane = self._lanes.get(host) or self._lanes.setdefault(host, _Lane(host))
            lane.waiting.append(target)
            self._offer(lane)
        return self.pending[target]

    async def close(self, grace: float) -> None:
        """Start no more polls, and give those in flight a moment before they are cancelled."""
        for task in (self._pump, *self._timers):
            task.cancel()
        try:
            if self._polls and grace:
                await asyncio.wait(self._polls, timeout=grace)
        finally:
            for task in self._polls:
                task.cancel()
            await asyncio.wait([self._pump, *self._timers, *self._polls])
            if self._worker.finishing:
                await asyncio.wait(self._worker.finishing, timeout=10)
            for future in self.pending.values():
                future.cancel()

    def _offer(self, lane: _Lane) -> None:
        if lane.queued:
            return
        host = lane.host
        width = self._limiter.concurrency_for(host) if host else self._resources.concurrency
        if lane.waiting and lane.active < width:
            lane.queued = True
            self._queue.put_nowait(lane)
        elif not lane.waiting and not lane.active:
            del self._lanes[host]

    async def _start_polls(self) -> None:
        while True:
            lane = await self._queue.get()
            # The pacing middleware limits downloads. This only bounds what may wait for it.
            while self._active >= 4 * self._resources.concurrency + 64:
                self._room.clear()
                await self._room.wait()
            if not self._worker.reason_to_skip(lane.waiting[0]):
                if lane.host and (wait := self._limiter.wait_for(lane.host)):
                    spawn(self._timers, self._rest(lane, wait))
                    continue
                await self._take_token()
            self._active += 1
            lane.active += 1
            lane.queued = False
            spawn(self._polls, self._poll(lane, lane.waiting.popleft()))
            self._offer(lane)

    async def _rest(self, lane: _Lane, wait: float) -> None:
        await self._sleep(wait)
        self._queue.put_nowait(lane)

    async def _poll(self, lane: _Lane, target: Target) -> None:
        future = self.pending[target]
        try:
            future.set_result(await self._worker.poll(target))
        except Exception as error:  # from a listener, and for whoever waits to deal with
            future.set_exception(error)
        finally:
            future.cancel()  # which does nothing once it is done
            del self.pending[target]
            target.finished_at = time.monotonic()
            if not future.cancelled():
                self._on_done(target)
            self._active -= 1
            lane.active -= 1
            self._offer(lane)
            self._room.set()
