"""The polling engine that the CLI, the services, the spiders and the Python API all use."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from random import Random

from scrapy.crawler import Crawler

from ujin import signals
from ujin.adapt import TokenBucket
from ujin.adapt.bucket import Clock, Sleep
from ujin.engine.dispatch import Dispatcher
from ujin.engine.due import DueQueue
from ujin.engine.target import Target
from ujin.engine.target_set import TargetSet
from ujin.engine.worker import Listener, Worker, current_target
from ujin.errors import ConfigError, Skipped, StoreError
from ujin.jobs.model import Job
from ujin.jobs.targets import Pace, Plan
from ujin.poll.base import PollResult
from ujin.session import Session, embedded
from ujin.session.resources import Resources
from ujin.sinks.destinations import unknown_destinations
from ujin.sinks.routing import LoadedOutputs
from ujin.store import Run

_SAVE_SECS = 1.0
_SHUTDOWN_SECS = 2.0
_CLOCK_TOLERANCE_SECS = 1.0
_HOLD_CHECK_SECS = 2.0


class Poller:
    """Sweeps its targets once, or polls each when it is due, and saves their state.

    `Dispatcher` decides when a queued poll starts, and `Worker` carries it out.
    """

    def __init__(
        self,
        resources: Resources,
        *,
        bucket: TokenBucket | None = None,
        rng: Random | None = None,
        clock: Clock = time.time,
        sleep: Sleep = asyncio.sleep,
    ) -> None:
        self.resources, self.clock = resources, clock
        self.target_set = TargetSet(resources.database, clock)
        resources.shared(LoadedOutputs).of = self.target_set.outputs_of
        resources.share(self)  # so that a watchlist can have its sources polled
        self.bucket = bucket or TokenBucket(clock=clock)
        #: Each listener is called with every job's result, once the job's next poll is set.
        self.listeners: list[Listener] = []
        self._rng, self._sleep = rng or Random(), sleep
        self._robots_by_default = resources.respect_robots
        self._due_times: DueQueue | None = None
        #: Whether polls and deliveries may be in flight at the end, as they are after a run.
        self._unfinished = False
        self._session: Session
        self._dispatcher: Dispatcher
        self._must_save: asyncio.Event

    def add(self, job: Job) -> Target:
        self.reschedule(target := self.target_set.add(job))
        return target

    def reschedule(self, target: Target) -> None:
        """Take note of a target that is new, or whose due time has been set from outside."""
        if self._due_times:
            self._due_times.push(target)

    def is_polling(self, target: Target) -> bool:
        return target in self._dispatcher.pending

    async def load(self, plan: Plan) -> None:
        """Replace the jobs and the pace with those of `plan`."""
        owner = self.resources.database.name_of(plan.path) if plan.path else None
        for problem in await unknown_destinations((j.outputs for j in plan.jobs), self.resources):
            raise ConfigError(problem)
        await self.target_set.replace(plan.jobs, owner)
        self.set_pace(plan.pace)
        if self._due_times:
            self._due_times.rebuild()

    def set_pace(self, pace: Pace) -> None:
        if (pace.rate, pace.burst) != (self.bucket.rate, self.bucket.burst):
            self.bucket = TokenBucket(pace.rate, pace.burst, clock=self.clock)
        self.resources.concurrency = pace.concurrency
        chosen = pace.respect_robots
        self.resources.respect_robots = self._robots_by_default if chosen is None else chosen
        if not self.resources.respect_robots:
            self.resources.limiter.forget_crawl_delays()

    @asynccontextmanager
    async def open(self, crawler: Crawler | None = None) -> AsyncIterator[None]:
        """Get ready to poll through `crawler`, or else through an embedded one."""
        async with AsyncExitStack() as stack:
            stack.callback(self.resources.database.close)
            if crawler is None:
                self._session = await stack.enter_async_context(embedded(self.resources))
            else:
                self._session = self.resources.session = Session(crawler)
            self._must_save = asyncio.Event()
            worker = Worker(self._session, self.target_set, self._record)
            self._dispatcher = Dispatcher(
                worker, self.resources, self._take_token, self._sleep, self._polled
            )
            # The second save is for the rows whose baseline another process had replaced.
            stack.push_async_callback(self.target_set.save)
            stack.push_async_callback(self.target_set.save)
            stack.callback(asyncio.create_task(self._keep_saving()).cancel)
            stack.callback(asyncio.create_task(self._keep_lifting_holds()).cancel)
            stack.push_async_callback(self._dispatcher.close, 0)
            yield
            if self._unfinished and not self._session.closing:
                await self._dispatcher.close(_SHUTDOWN_SECS)
                await self.deliver(_SHUTDOWN_SECS)

    async def poll(self, target: Target) -> PollResult:
        """Poll a target now, even if it is paused, or wait for the poll that is pending."""
        target.requested = True
        return await asyncio.shield(self._dispatcher.submit(target))

    async def poll_shared(self, target: Target) -> None:
        """Poll a followed source, unless a poll of it has ended since the caller's was queued.

        So the watchlists of one sweep or one cron tick share a fetch, even if some wait long for
        their turn, while a run that is asked for later fetches again.
        """
        caller = current_target.get()
        if caller is None or target.finished_at <= caller.queued_at:
            await self.poll(target)

    async def sweep(
        self,
        targets: Iterable[Target],
        report: Listener | None = None,
        timeout_secs: float | None = None,
    ) -> None:
        """Poll each of `targets` once, then try the deliveries that are pending."""
        await self._session.send(signals.sweep_started)
        done: asyncio.Queue[tuple[Target, asyncio.Future[PollResult]]] = asyncio.Queue()

        def finished(target: Target, future: asyncio.Future[PollResult]) -> None:
            done.put_nowait((target, future))

        # A host may be held part-way through, so the targets that were left out go first.
        targets = sorted(targets, key=lambda target: target.polled_at)
        for target in targets:
            if (now := self.clock()) < target.job.schedule.next_active(now):
                skipped = asyncio.get_running_loop().create_future()
                skipped.set_result(PollResult.failure(Skipped("it is outside its active hours")))
                self._record(target, skipped.result())
                finished(target, skipped)
                continue
            target.requested = True
            self._dispatcher.submit(target).add_done_callback(partial(finished, target))
        for _ in targets:
            target, future = await done.get()
            result = future.result()
            if report:
                report(target, result)
        await self.target_set.save()
        await self.deliver(timeout_secs)

    async def deliver(self, timeout_secs: float | None) -> None:
        """Wait for the deliveries that are due, for at most `timeout_secs`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_secs):
                await self._session.send(signals.polling_finished)

    def due(self) -> list[Target]:
        now = self.clock()
        return [target for target in self.enabled() if target.next_due <= now]

    def enabled(self) -> list[Target]:
        return [target for target in self.target_set.targets.values() if target.job.enabled]

    async def run(self, stop: asyncio.Event, max_ticks: int | None = None) -> None:
        """Poll each target when it is due. A tick is a moment at which some target is due."""
        if self._due_times:
            raise RuntimeError("this engine is already running")
        due_times = self._due_times = DueQueue(self.target_set)
        self._unfinished = True
        await self._session.send(signals.serving_started)
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(due_times.wake)
        pending, ticks, now = self._dispatcher.pending, 0, self.clock()
        try:
            while not stop.is_set() and (max_ticks is None or ticks < max_ticks):
                before, now = now, self.clock()
                if now < before - _CLOCK_TOLERANCE_SECS:
                    await self._set_back(before - now, due_times)
                due = [target for target in due_times.pop_due(now) if target not in pending]
                for target in due:
                    self._dispatcher.submit(target)
                ticks += bool(due)
                if max_ticks is not None and not self.target_set.targets:
                    break
                if ticks != max_ticks:
                    # Polls take real time, which a simulated clock has to wait for.
                    sleep = asyncio.sleep if pending else self._sleep
                    await due_times.sleep_until_due(self.clock(), sleep)
            while pending and not stop.is_set():
                await due_times.woken()
        finally:
            self._due_times = None
            stopping.cancel()

    async def _set_back(self, seconds: float, due_times: DueQueue) -> None:
        """Move every due time back after the system clock was set back, so polling goes on."""
        for target in self.target_set:
            target.set_back(seconds)
        due_times.rebuild()
        await self._session.send(signals.clock_set_back)

    async def complete(self, target: Target, result: PollResult) -> PollResult:
        """Give an unchanged result the payload that its poll had no need to read."""
        if result.outcome == "unchanged" and result.payload is None:
            prev = await self.resources.database.run(lambda: target.prev)
            result.payload = prev and prev.payload
        return result

    def _polled(self, target: Target) -> None:
        if self._due_times:
            self._due_times.push(target)
            if not self._dispatcher.pending:
                self._due_times.wake()

    def _record(self, target: Target, result: PollResult) -> None:
        now = self.clock()
        target.record(result, now, self._rng)
        self.target_set.touch(target, _run_record(target, result, now))
        if target.job.schedule.mode != "adaptive":
            self._must_save.set()  # otherwise the job would run again after a kill
        self._session.crawler.stats.inc_value(f"ujin/outcome/{result.outcome}")
        if not target.job.items_of:  # a followed source is reported by whoever asked for its poll
            for listener in self.listeners:
                listener(target, result)

    async def _take_token(self) -> None:
        await self.bucket.acquire(sleep=self._sleep)

    async def _keep_saving(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SAVE_SECS):
                    await self._must_save.wait()
            self._must_save.clear()
            await self.target_set.save()

    async def _keep_lifting_holds(self) -> None:
        """Poll the targets of a host again once `ujin learned --forget` has lifted its hold."""
        sites = self.resources.sites
        while True:
            await asyncio.sleep(_HOLD_CHECK_SECS)
            with suppress(StoreError):  # `TargetSet.save` logs the error
                hosts = await sites.database.run(sites.drop_forgotten)
                for target in self.target_set if hosts else ():
                    if target.job.host in hosts and target.misses:
                        target.resume(self.clock())
                        self.reschedule(target)


def _run_record(target: Target, result: PollResult, now: float) -> Run | None:
    """Return the row that a poll adds to its job's history, if the job keeps one."""
    if target.job.outputs.job_id is None or result.outcome == "skipped":
        return None
    started, strategy = now - result.latency_ms / 1000, "http" if target.job.host else None
    return Run(started, now, result.ok, result.changed, result.fingerprint, result.error, strategy)
