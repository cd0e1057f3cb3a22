"""Starts the queued polls, taking the hosts in turn."""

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
class _HostTargets:
    host: str
    waiting: deque[Target] = field(default_factory=deque)
    active: int = 0
    #: Whether the host is in the dispatcher's line of ready hosts, or waits to rejoin that line.
    has_turn: bool = False


class Dispatcher:
    """Keeps a queue of targets for each host, where they cost no task, no token and no slot.

    So however many targets wait for a slow host, another host's target is next in line.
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
        self._hosts: dict[str, _HostTargets] = {}
        self._ready: asyncio.Queue[_HostTargets] = asyncio.Queue()
        self._polls: set[asyncio.Task[None]] = set()
        self._timers: set[asyncio.Task[None]] = set()
        self._active, self._slot_freed = 0, asyncio.Event()
        self._starter = asyncio.create_task(self._start_polls())

    def submit(self, target: Target) -> asyncio.Future[PollResult]:
        """Queue a poll of `target`, or join its pending one, and return the future result."""
        if self._worker.calling_back(target):
            raise RuntimeError("on_change cannot wait for a poll of its own target")
        target.queued_at = time.monotonic()
        if target not in self.pending:
            self.pending[target] = asyncio.get_running_loop().create_future()
            host = target.job.host
            queue = self._hosts.get(host) or self._hosts.setdefault(host, _HostTargets(host))
            queue.waiting.append(target)
            self._enqueue_if_ready(queue)
        return self.pending[target]

    async def close(self, grace: float) -> None:
        """Start no more polls, and cancel those that still run after `grace` seconds."""
        for task in (self._starter, *self._timers):
            task.cancel()
        try:
            if self._polls and grace:
                await asyncio.wait(self._polls, timeout=grace)
        finally:
            for task in self._polls:
                task.cancel()
            await asyncio.wait([self._starter, *self._timers, *self._polls])
            if self._worker.finishing:
                await asyncio.wait(self._worker.finishing, timeout=10)
            for future in self.pending.values():
                future.cancel()

    def _enqueue_if_ready(self, queue: _HostTargets) -> None:
        if queue.has_turn:
            return
        host = queue.host
        limit = self._limiter.concurrency_for(host) if host else self._resources.concurrency
        if queue.waiting and queue.active < limit:
            queue.has_turn = True
            self._ready.put_nowait(queue)
        elif not queue.waiting and not queue.active:
            del self._hosts[host]

    async def _start_polls(self) -> None:
        while True:
            queue = await self._ready.get()
            # The pacing middleware limits downloads, and this bounds the polls that wait for it.
            # A watchlist keeps its slot while its sources are polled. That cannot deadlock, since
            # targets with no host, such as watchlists, hold at most `concurrency` of the slots.
            while self._active >= 4 * self._resources.concurrency + 64:
                self._slot_freed.clear()
                await self._slot_freed.wait()
            if not self._worker.reason_to_skip(queue.waiting[0]):
                if queue.host and (wait := self._limiter.wait_for(queue.host)):
                    spawn(self._timers, self._enqueue_after(queue, wait))
                    continue
                await self._take_token()
            self._active += 1
            queue.active += 1
            queue.has_turn = False
            spawn(self._polls, self._poll(queue, queue.waiting.popleft()))
            self._enqueue_if_ready(queue)

    async def _enqueue_after(self, queue: _HostTargets, wait: float) -> None:
        await self._sleep(wait)
        self._ready.put_nowait(queue)

    async def _poll(self, queue: _HostTargets, target: Target) -> None:
        future = self.pending[target]
        has_slot = True

        def free_slot() -> None:
            nonlocal has_slot
            if has_slot:
                has_slot = False
                self._active -= 1
                queue.active -= 1
                self._enqueue_if_ready(queue)
                self._slot_freed.set()

        try:
            future.set_result(await self._worker.poll(target, free_slot))
        except Exception as error:  # a listener has failed, which the waiting caller reports
            future.set_exception(error)
        finally:
            future.cancel()  # this has no effect on a future that is done
            del self.pending[target]
            target.finished_at = time.monotonic()
            if not future.cancelled():
                self._on_done(target)
            free_slot()
