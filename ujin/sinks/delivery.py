"""Drains the outbox, apart from polling."""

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
from ujin.sinks.routing import TRANSFORMS, LoadedOutputs
from ujin.store import Lease, Outbox, OutboxEntry, PendingEvents, SinkRef
from ujin.store.addresses import without_secrets
from ujin.store.notices import Notices, StuckDelivery
from ujin.utils.threads import is_our_cancellation

logger = logging.getLogger(__name__)

GIVE_UP_SECS = 7 * 86400.0

_AT_ONCE = 4  # per sink
_LOOK_SECS = 1.0  # for what other processes store, and for their lease
_HANDOVER_SECS = 5.0
_REPORT_SECS = 10.0  # between looks for trouble that this process has not seen happen
# Notices wait no longer than this for a sweep, which may have been cancelled without a word.
_SWEEP_SECS = 3600.0

#: The stat that counts the tries whose result could not be stored.
UNRECORDED = "ujin/delivery/unrecorded"


class DeliveryWorker:
    """Of the processes that share a database, the one that holds the lease delivers for all."""

    def __init__(self, session: Session) -> None:
        self._session, self._db = session, session.resources.database
        self._outbox, self._lease = Outbox(self._db), Lease(self._db, "deliver")
        self._leading = False
        self._woken = asyncio.Event()
        self._looking = asyncio.Lock()
        self._rounds: dict[str, asyncio.Task[None]] = {}
        #: Until when to leave alone each sink that failed every letter it was last offered.
        self._resting: dict[str, float] = {}
        #: By sink, the writes that failed to store the results of its tries, as on a full disk.
        self._unrecorded: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        self._notices = Notices(self._db)
        self._batchers: defaultdict[str, NoticeBatcher] = defaultdict(NoticeBatcher)
        self._sweep_ends = 0.0
        self._next_report = 0.0

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Deliver until cancelled."""
        try:
            while True:
                self._woken.clear()
                try:
                    wait = await self._look()
                except StoreError as error:
                    logger.error("%s", error)
                    wait = 10 * _LOOK_SECS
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
        """Keep the notices for people until `drain`, and try all else that is pending."""
        self._sweep_ends = time.time() + _SWEEP_SECS
        await self.hurry()

    async def hurry(self) -> None:
        """Try what is pending now, whatever its backoff."""
        await self._db.run(self._outbox.hurry)
        self._resting.clear()
        self.wake()

    async def drain(self) -> None:
        """Return once everything that is due has been tried, and every notice that waits."""
        try:
            # If a sink refuses the last changes, the notices of that join the same message.
            await self._look()
            if self._rounds:
                await asyncio.wait(self._rounds.values(), timeout=_LOOK_SECS / 2)
        finally:
            self._sweep_ends = 0.0
            await self._release_notices()
        # Another process holds the lease: it delivers ours, or else it ends and we do.
        deadline = time.monotonic() + _HANDOVER_SECS
        while not self._lease.take() and time.monotonic() < deadline:
            due_times = await self._db.run(self._outbox.due_times)
            is_idle = all(due > time.time() for due in due_times.values())
            if is_idle and not await self._release_notices():
                return
            await asyncio.sleep(0.05)
        # A round that is under way may have looked before the last event was stored, one that
        # runs transforms again stores more, and one that parks an event leads to a notice.
        for _ in range(3):
            await self._look()
            if self._rounds:
                await asyncio.wait(self._rounds.values())
            await self._release_notices()

    async def _release_notices(self) -> bool:
        """Have every notice go at once. Returns whether there was new trouble to report."""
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
        """Tell the other sinks of each target whose events a sink does not take."""
        self._next_report = time.monotonic() + _REPORT_SECS
        outputs_of = self._session.resources.shared(LoadedOutputs).of

        def compose(stuck: StuckDelivery) -> PendingEvents:
            outputs = outputs_of(stuck.entry.target)
            return undelivered(stuck, outputs) if outputs else PendingEvents()

        return await self._db.run(self._notices.report, outputs_of, compose)

    async def _look(self) -> float:
        """Start a round for each sink that is due, and say how soon to look again."""
        async with self._looking:
            if time.monotonic() >= self._next_report:
                with suppress(StoreError):  # a full disk must not stop what can still be sent
                    await self._report()
            if not self._lease.take():
                return _LOOK_SECS
            if not self._leading:
                await self._db.run(self._outbox.park_orphans)
                await self._db.run(self._notices.reconsider)
                # These come first: nothing may be appended after half a line.
                for entry in await self._db.run(self._outbox.interrupted):
                    await self._catch_up(entry.sink.id)
                    await self._deliver([entry])
                self._leading = True
            wait = _LOOK_SECS
            for sink, due in (await self._db.run(self._outbox.due_times)).items():
                if sink in self._rounds:
                    continue
                left = max(due, self._resting.get(sink, 0)) - time.time()
                if left > 0:
                    wait = min(wait, left)
                else:
                    self._rounds[sink] = asyncio.create_task(self._round(sink))
            return wait

    async def _round(self, sink: str) -> None:
        """Deliver to one sink until nothing is due, or it seems to be down."""
        self._resting.pop(sink, None)
        try:
            while entries := await self._due(sink):
                batches = await self._batches(entries)
                # All of them end before the round does, or the next would send them again.
                tries = await asyncio.gather(*map(self._deliver, batches), return_exceptions=True)
                for result in tries:
                    if isinstance(result, BaseException):
                        raise result
                waits = [wait for wait in tries if isinstance(wait, float)]
                if waits and all(waits):
                    self._resting[sink] = time.time() + min(*waits, _LOOK_SECS)
                    break
        except StoreError as error:
            logger.error("%s", error)
            self._session.crawler.stats.inc_value(UNRECORDED)
            self._resting[sink] = time.time() + 10 * _LOOK_SECS
        finally:
            del self._rounds[sink]
            self.wake()

    async def _due(self, sink: str) -> list[OutboxEntry]:
        await self._catch_up(sink)
        return await self._db.run(self._outbox.due, sink, time.time(), _AT_ONCE)

    async def _batches(self, entries: list[OutboxEntry]) -> list[list[OutboxEntry]]:
        """What to send now for the due letters of one sink. Each batch is one event."""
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
        """Try one letter, or several notices as one.

        Returns the wait before the next try, or 0 if there will be none.
        """
        entry = batch[0]
        session = self._session.at_level(operator=entry.sink.operator)
        known = [session.resources.shared(LoadedOutputs).of(one.target) for one in batch]
        names = [outputs.name if outputs else None for outputs in known]
        event, name = (entry.event, names[0]) if len(batch) == 1 else (merged(batch, names), None)
        attempt = DeliveryAttempt(
            session, entry.position, partial(self._outbox.note_position, entry), name
        )
        backoff, sequel = Backoff(1.0, 30.0), None
        try:
            if entry.damage:
                raise Rejected(entry.damage)
            if entry.sink.id == TRANSFORMS.id:
                sequel = await self._transform(entry)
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
                return _LOOK_SECS  # the downloader is gone, and the next run tries again

            await self._park(batch, describe(error))  # whatever it was, the event is kept
        else:
            if entry.is_notice and _merges_notices(entry.sink):
                self._batchers[entry.sink.id].sent(entry.queued_at, time.time())
            await self._record(entry, partial(self._outbox.delivered, batch, sequel))
            self._session.crawler.stats.inc_value("ujin/delivery/delivered", len(batch))
        return 0.0

    async def _record(self, entry: OutboxEntry, write: Callable[[], None]) -> None:
        """Store the result of a try, or else keep it for `_catch_up`."""
        try:
            await self._db.run(write)
        except StoreError:
            self._session.crawler.stats.inc_value(UNRECORDED)
            self._unrecorded[entry.sink.id].append(write)

    async def _catch_up(self, sink: str) -> None:
        """Store what `_record` could not. Until then, the outbox would offer the same letters."""
        while writes := self._unrecorded.get(sink):
            await self._db.run(writes[0])
            del writes[0]

    def _sink_of(self, entry: OutboxEntry) -> Sink[Any]:
        ref, resources = entry.sink, self._session.resources
        if not ref.kind.startswith(PLUGIN):
            return _build(ref)
        outputs = resources.shared(LoadedOutputs).of(entry.target)
        if outputs and ref.id in outputs.emitters:
            return PluginSink(outputs.emitters[ref.id])
        try:  # its job is gone, or is another process's
            return PluginSink(SINKS.build(ref.kind, _config(ref), resources.context)[1])
        except ConfigError as error:
            raise TryLater(str(error)) from None

    async def _transform(self, entry: OutboxEntry) -> PendingEvents:
        """Give an event on which a transform failed to the transforms that its job has now."""
        resources = self._session.resources
        if (outputs := resources.shared(LoadedOutputs).of(entry.target)) is None:
            raise TryLater("its job is not loaded in the process that delivers")
        return await outputs.pack(entry.event, entry.target, self._db, resources.options)

    async def _postpone(
        self, batch: Sequence[OutboxEntry], error: TryLater, backoff: Backoff
    ) -> float:
        now = time.time()
        if expired := [entry for entry in batch if now - entry.queued_at >= GIVE_UP_SECS]:
            await self._park(expired, f"{error}, still after 7 days")
        if not (batch := [entry for entry in batch if now - entry.queued_at < GIVE_UP_SECS]):
            return 0.0
        entry = batch[0]
        wait = backoff.delay(entry.attempts + 1, error.retry_after)
        wait = max(wait, min(1.0, entry.attempts / 100))  # however short its backoff
        reason = without_secrets(str(error), entry.sink.config)
        held_until = now + error.retry_after if error.retry_after else 0.0
        await self._record(
            entry, partial(self._outbox.failed, batch, reason, now + wait, held_until)
        )
        self._session.crawler.stats.inc_value("ujin/delivery/postponed", len(batch))
        level = logging.DEBUG if entry.attempts else logging.WARNING
        logger.log(level, "%s will be tried again: %s", _name(batch), reason)
        return float(wait)

    async def _park(self, batch: Sequence[OutboxEntry], reason: str) -> None:
        reason = without_secrets(reason, batch[0].sink.config)
        await self._record(batch[0], partial(self._outbox.failed, batch, reason, None))
        self._session.crawler.stats.inc_value("ujin/delivery/parked", len(batch))
        self._next_report = min(self._next_report, time.monotonic() + _LOOK_SECS)
        logger.warning("%s is parked: %s", _name(batch), reason)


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
    except ConfigError:  # the try at delivering will say so
        return False


def _name(batch: Sequence[OutboxEntry]) -> str:
    subject = batch[0].event.get("job_id") if len(batch) == 1 else f"{len(batch)} notices"
    return f"the {batch[0].sink.kind} delivery for {subject}"
