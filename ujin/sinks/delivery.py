"""Delivers the events in the outbox to their sinks, independently of polling."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ujin.adapt import Backoff
from ujin.errors import ConfigError, StoreError, describe
from ujin.registry import PLUGIN, SINKS
from ujin.session import Session
from ujin.sinks.base import DeliveryAttempt, Rejected, Sink, TryLater
from ujin.sinks.notices import NoticeBatcher, merged, undelivered
from ujin.sinks.plugin import PluginSink
from ujin.sinks.routing import TRANSFORMS, LoadedOutputs, Outputs
from ujin.store import Lease, Outbox, OutboxEntry, PendingEvents, SinkRef
from ujin.store.addresses import without_secrets
from ujin.store.notices import Notices, StuckDelivery
from ujin.utils.threads import is_our_cancellation

logger = logging.getLogger(__name__)

GIVE_UP_SECS = 7 * 86400.0

_CONCURRENCY = 4  # deliveries in flight to one sink
_CHECK_SECS = 1.0  # between checks for other processes' events, and for a free lease
_HANDOVER_SECS = 5.0  # how long `drain` waits for the process that holds the lease
_REPORT_SECS = 10.0  # between checks for events that got stuck in another process
# The longest that notices wait for a sweep to end, since it may be cancelled with no `drain`.
_SWEEP_SECS = 3600.0

#: The stat that counts the attempts whose result could not be stored.
UNRECORDED = "ujin/delivery/unrecorded"


class DeliveryWorker:
    """Sends due outbox entries to their sinks, and retries or parks those that fail.

    Of the processes that share a database, the one that holds the lease delivers for all. Each sink
    is served by a task of its own, called a round, so that a slow sink delays no other.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._db = session, session.resources.database
        self._outbox, self._lease = Outbox(self._db), Lease(self._db, "deliver")
        self._leading = False
        self._woken = asyncio.Event()
        self._starting = asyncio.Lock()
        self._rounds: dict[str, asyncio.Task[None]] = {}
        #: When to try again each sink that failed every entry of its last round.
        self._paused_until: dict[str, float] = {}
        #: For each sink, the results of attempts that could not be stored, as on a full disk.
        self._unrecorded: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        self._notices = Notices(self._db)
        self._batchers: defaultdict[str, NoticeBatcher] = defaultdict(NoticeBatcher)
        self._sweep_ends = 0.0
        self._next_report = 0.0
        self._is_serving = False

    def wake(self) -> None:
        self._woken.set()

    def begin_serving(self) -> None:
        """Send each digest when it is due. A sweep sends them at its end, with its own changes."""
        self._is_serving = True

    async def run(self) -> None:
        """Deliver until cancelled."""
        try:
            while True:
                self._woken.clear()
                try:
                    wait = await self._start_rounds()
                except StoreError as error:
                    logger.error("%s", error)
                    wait = 10 * _CHECK_SECS
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._woken.wait()
        finally:
            rounds = list(self._rounds.values())
            for task in rounds:
                task.cancel()
            await asyncio.gather(*rounds, return_exceptions=True)
            try:
                for sink in list(self._unrecorded):
                    with suppress(StoreError):
                        await self._catch_up(sink)
            finally:
                self._lease.release()

    async def begin_sweep(self) -> None:
        """Retry everything pending, and hold notices until `drain` so they go as one message."""
        self._sweep_ends = time.time() + _SWEEP_SECS
        await self.hurry()

    async def hurry(self) -> None:
        """Retry everything pending now, whatever its backoff."""
        await self._db.run(self._outbox.hurry)
        self._paused_until.clear()
        self.wake()

    async def drain(self) -> None:
        """Return once every due entry and every delayed notice has been tried."""
        try:
            with suppress(StoreError):  # the digests stay as they are, for the next run
                await self._db.run(self._outbox.queue_digests, time.time())
            # Try the last changes first, so that a notice of their refusal joins the same message.
            await self._start_rounds()
            if self._rounds:
                await asyncio.wait(self._rounds.values(), timeout=_CHECK_SECS / 2)
        finally:
            self._sweep_ends = 0.0
            await self._release_notices()
        # If another process holds the lease, wait until it has delivered our events or has ended.
        deadline = time.monotonic() + _HANDOVER_SECS
        while not self._lease.take() and time.monotonic() < deadline:
            due_times = await self._db.run(self._outbox.due_times)
            is_idle = all(due > time.time() for due in due_times.values())
            if is_idle and not await self._release_notices():
                return
            await asyncio.sleep(0.05)
        # Repeat, since a running round may have missed the last event, rerun transforms queue more
        # events, and parking an event queues a notice.
        for _ in range(3):
            await self._start_rounds()
            if self._rounds:
                await asyncio.wait(self._rounds.values())
            await self._release_notices()

    async def _release_notices(self) -> bool:
        """Make every notice due at once. Return whether a newly stuck event was reported."""
        reported = False
        try:
            reported = await self._report()
            await self._db.run(self._notices.release)
        except StoreError as error:
            logger.error("%s", error)
            self._session.crawler.stats.inc_value(UNRECORDED)
        self.wake()
        return reported

    async def _report(self) -> bool:
        """Queue an `undelivered` notice to the other sinks of each target with a stuck event."""
        self._next_report = time.monotonic() + _REPORT_SECS

        def compose(stuck: StuckDelivery) -> PendingEvents:
            return undelivered(stuck, [*filter(None, map(self._outputs_of, stuck.entry.targets))])

        return await self._db.run(self._notices.report, self._outputs_of, compose)

    def _outputs_of(self, target: str) -> Outputs | None:
        return self._session.resources.shared(LoadedOutputs).of(target)

    async def _start_rounds(self) -> float:
        """Start a round for each sink that is due, and return the seconds until the next check."""
        async with self._starting:
            if time.monotonic() >= self._next_report:
                with suppress(StoreError):  # a full disk must not stop what can still be sent
                    await self._report()
            if self._is_serving:
                with suppress(StoreError):
                    await self._db.run(self._outbox.queue_digests, time.time())
            if not self._lease.take():
                return _CHECK_SECS
            if not self._leading:
                await self._db.run(self._outbox.park_orphans)
                # The process that delayed any notices has ended, so we decide on them again.
                await self._db.run(self._notices.release, time.time())
                # Finish interrupted appends first, so that nothing is written after half a line.
                for entry in await self._db.run(self._outbox.interrupted):
                    await self._catch_up(entry.sink.id)
                    await self._deliver([entry])
                self._leading = True
            wait = _CHECK_SECS
            for sink, due in (await self._db.run(self._outbox.due_times)).items():
                if sink in self._rounds:
                    continue
                left = max(due, self._paused_until.get(sink, 0)) - time.time()
                if left > 0:
                    wait = min(wait, left)
                else:
                    self._rounds[sink] = asyncio.create_task(self._round(sink))
            return wait

    async def _round(self, sink: str) -> None:
        """Deliver to one sink until nothing is due, or it seems to be down."""
        self._paused_until.pop(sink, None)
        try:
            while entries := await self._due(sink):
                batches = await self._batches(entries)
                # Wait for every attempt even if one raises, or the next round would repeat it.
                results = await asyncio.gather(*map(self._deliver, batches), return_exceptions=True)
                for result in results:
                    if isinstance(result, BaseException):
                        raise result
                waits = [wait for wait in results if isinstance(wait, float)]
                if waits and all(waits):
                    self._paused_until[sink] = time.time() + min(*waits, _CHECK_SECS)
                    break
        except StoreError as error:
            logger.error("%s", error)
            self._session.crawler.stats.inc_value(UNRECORDED)
            self._paused_until[sink] = time.time() + 10 * _CHECK_SECS
        finally:
            del self._rounds[sink]
            self.wake()

    async def _due(self, sink: str) -> list[OutboxEntry]:
        await self._catch_up(sink)
        return await self._db.run(self._outbox.due, sink, time.time(), _CONCURRENCY)

    async def _batches(self, entries: list[OutboxEntry]) -> list[list[OutboxEntry]]:
        """Group a sink's due entries into batches, each sent as one event. Notices may wait."""
        sink, now = entries[0].sink, time.time()
        notices = [entry for entry in entries if entry.is_notice]
        if not (notices and _merges_notices(sink)):
            return [[entry] for entry in entries]
        batches = [[entry] for entry in entries if not entry.is_notice]
        oldest = min(entry.queued_at for entry in notices)
        until = max(self._batchers[sink.id].release_at(oldest, now), self._sweep_ends)
        if until <= now or not await self._db.run(self._notices.hold, notices, until):
            batches.append(await self._db.run(self._notices.waiting, sink.id))
        return [batch for batch in batches if batch]

    async def _deliver(self, batch: Sequence[OutboxEntry]) -> float:
        """Try to deliver one entry, or several notices as one event.

        Return the seconds until the next attempt, or 0 if there will be none.
        """
        entry = batch[0]
        session = self._session.at_level(operator=entry.sink.operator)
        loaded = [self._outputs_of(one.target) for one in batch]
        names = [outputs.name if outputs else None for outputs in loaded]
        event, name = (entry.event, names[0]) if len(batch) == 1 else (merged(batch, names), None)
        note_position = partial(self._outbox.note_position, entry)
        attempt = DeliveryAttempt(session, entry.position, note_position, name)
        backoff, output = Backoff(1.0, 30.0), None
        try:
            if entry.damage:
                raise Rejected(entry.damage)
            if entry.sink.id == TRANSFORMS.id:
                output = await self._transform(entry)
            else:
                sink = self._sink_of(entry)
                backoff = sink.backoff or backoff
                await sink.deliver(event, attempt)
        except TryLater as error:
            return await self._postpone(batch, error, backoff)
        except StoreError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if is_our_cancellation(error):
                raise
            if isinstance(error, asyncio.CancelledError) and self._session.closing:
                return _CHECK_SECS  # the downloader is gone, and the next run tries again
            await self._park(batch, describe(error))  # whatever the error, the event is kept
        else:
            if entry.is_notice and _merges_notices(entry.sink):
                self._batchers[entry.sink.id].sent(entry.queued_at, time.time())
            await self._record(entry, self._outbox.delivered, batch, output)
            self._session.crawler.stats.inc_value("ujin/delivery/delivered", len(batch))
        return 0.0

    async def _record(self, entry: OutboxEntry, write: Callable[..., None], *args: object) -> None:
        """Store the result of an attempt, or keep it for `_catch_up` if the database fails."""
        try:
            await self._db.run(write, *args)
        except StoreError:
            self._session.crawler.stats.inc_value(UNRECORDED)
            self._unrecorded[entry.sink.id].append(partial(write, *args))

    async def _catch_up(self, sink: str) -> None:
        """Store the results that `_record` could not, so that no entry is delivered twice."""
        while writes := self._unrecorded.get(sink):
            await self._db.run(writes[0])
            del writes[0]

    def _sink_of(self, entry: OutboxEntry) -> Sink[Any]:
        ref, resources = entry.sink, self._session.resources
        if not ref.kind.startswith(PLUGIN):
            return _build(ref)
        outputs = self._outputs_of(entry.target)
        if outputs and ref.id in outputs.emitters:
            return PluginSink(outputs.emitters[ref.id])
        try:  # the job was removed, or is loaded in another process
            return PluginSink(SINKS.build(ref.kind, _config(ref), resources.context)[1])
        except ConfigError as error:
            raise TryLater(str(error)) from None

    async def _transform(self, entry: OutboxEntry) -> PendingEvents:
        """Run the job's present transforms on an event that its earlier transforms failed on."""
        if (outputs := self._outputs_of(entry.target)) is None:
            raise TryLater("its job is not loaded in the process that delivers")
        options = self._session.resources.options
        return await outputs.pack(entry.event, entry.target, self._db, options)

    async def _postpone(
        self, batch: Sequence[OutboxEntry], error: TryLater, backoff: Backoff
    ) -> float:
        """Schedule a retry and return the wait. Entries that have failed for 7 days are parked."""
        now = time.time()
        if expired := [entry for entry in batch if now - entry.queued_at >= GIVE_UP_SECS]:
            await self._park(expired, f"{error}, still after 7 days")
        if not (batch := [entry for entry in batch if now - entry.queued_at < GIVE_UP_SECS]):
            return 0.0
        entry = batch[0]
        wait = backoff.delay(entry.attempts + 1, error.retry_after)
        wait = max(wait, min(1.0, entry.attempts / 100))  # a tiny backoff must not spin
        reason = without_secrets(str(error), entry.sink.config)
        held_until = now + error.retry_after if error.retry_after else 0.0
        await self._record(entry, self._outbox.failed, batch, reason, now + wait, held_until)
        self._session.crawler.stats.inc_value("ujin/delivery/postponed", len(batch))
        level = logging.DEBUG if entry.attempts else logging.WARNING
        logger.log(level, "%s will be tried again: %s", _describe_batch(batch), reason)
        return float(wait)

    async def _park(self, batch: Sequence[OutboxEntry], reason: str) -> None:
        reason = without_secrets(reason, batch[0].sink.config)
        await self._record(batch[0], self._outbox.failed, batch, reason, None)
        self._session.crawler.stats.inc_value("ujin/delivery/parked", len(batch))
        self._next_report = min(self._next_report, time.monotonic() + _CHECK_SECS)
        logger.warning("%s is parked: %s", _describe_batch(batch), reason)


def _config(ref: SinkRef) -> Any:
    try:
        return json.loads(ref.config)
    except ValueError as error:
        raise Rejected(f"its sink's stored config is damaged: {error}") from None


@lru_cache(maxsize=256)
def _build(ref: SinkRef) -> Sink[Any]:
    sink: Sink[Any] = SINKS.get(ref.kind).from_config(_config(ref))
    return sink


def _merges_notices(ref: SinkRef) -> bool:
    try:
        return bool(getattr(SINKS.get(ref.kind), "merges_notices", False))
    except ConfigError:  # the delivery attempt will report the unknown kind
        return False


def _describe_batch(batch: Sequence[OutboxEntry]) -> str:
    subject = batch[0].event.get("job_id") if len(batch) == 1 else f"{len(batch)} notices"
    return f"the {batch[0].sink.kind} delivery for {subject}"
