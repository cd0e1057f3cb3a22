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
from ujin.outputs import TRANSFORMS
from ujin.registry import PLUGIN, SINKS
from ujin.runtime import Session
from ujin.sinks.base import Attempt, Rejected, Sink, TryLater
from ujin.sinks.notices import Gathering, merged, undelivered
from ujin.sinks.plugin import PluginSink
from ujin.store import Lease, Letter, Outbox, Parcel, SinkRef
from ujin.store.addresses import without_secrets
from ujin.store.notices import Notices, Trouble
from ujin.threads import is_our_cancellation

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


class Courier:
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
        self._gatherings: defaultdict[str, Gathering] = defaultdict(Gathering)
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
            agenda = await self._db.run(self._outbox.agenda)
            is_idle = all(due > time.time() for due in agenda.values())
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
        outputs_of = self._session.resources.outputs_of

        def compose(trouble: Trouble) -> Parcel:
            outputs = outputs_of(trouble.letter.target)
            return undelivered(trouble, outputs) if outputs else Parcel()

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
                for letter in await self._db.run(self._outbox.interrupted):
                    await self._catch_up(letter.sink.id)
                    await self._deliver([letter])
                self._leading = True
            wait = _LOOK_SECS
            for sink, due in (await self._db.run(self._outbox.agenda)).items():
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
            while letters := await self._due(sink):
                batches = await self._batches(letters)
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

    async def _due(self, sink: str) -> list[Letter]:
        await self._catch_up(sink)
        return await self._db.run(self._outbox.due, sink, time.time(), _AT_ONCE)

    async def _batches(self, letters: list[Letter]) -> list[list[Letter]]:
        """What to send now for the due letters of one sink. Each batch is one event."""
        sink, now = letters[0].sink, time.time()
        notices = [letter for letter in letters if letter.is_notice]
        if not (notices and _merges_notices(sink)):
            return [[letter] for letter in letters]
        batches = [[letter] for letter in letters if not letter.is_notice]
        oldest = min(letter.queued_at for letter in notices)
        until = max(self._gatherings[sink.id].release_at(oldest, now), self._sweep_ends)
        if until <= now or not await self._db.run(self._notices.hold, notices, until):
            batches.append(await self._db.run(self._notices.waiting, sink.id))
        return [batch for batch in batches if batch]

    async def _deliver(self, batch: Sequence[Letter]) -> float:
        """Try one letter, or several notices as one.

        Returns the wait before the next try, or 0 if there will be none.
        """
        letter = batch[0]
        session = self._session.at_level(operator=letter.sink.operator)
        known = [session.resources.outputs_of(one.target) for one in batch]
        names = [outputs.name if outputs else None for outputs in known]
        event, name = (letter.event, names[0]) if len(batch) == 1 else (merged(batch, names), None)
        attempt = Attempt(
            session, letter.position, partial(self._outbox.note_position, letter), name
        )
        backoff, sequel = Backoff(1.0, 30.0), None
        try:
            if letter.damage:
                raise Rejected(letter.damage)
            if letter.sink.id == TRANSFORMS.id:
                sequel = await self._transform(letter)
            else:
                sink = self._sink_of(letter)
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
            if letter.is_notice and _merges_notices(letter.sink):
                self._gatherings[letter.sink.id].sent(letter.queued_at, time.time())
            await self._record(letter, partial(self._outbox.delivered, batch, sequel))
            self._session.crawler.stats.inc_value("ujin/delivery/delivered", len(batch))
        return 0.0

    async def _record(self, letter: Letter, write: Callable[[], None]) -> None:
        """Store the result of a try, or else keep it for `_catch_up`."""
        try:
            await self._db.run(write)
        except StoreError:
            self._session.crawler.stats.inc_value(UNRECORDED)
            self._unrecorded[letter.sink.id].append(write)

    async def _catch_up(self, sink: str) -> None:
        """Store what `_record` could not. Until then, the outbox would offer the same letters."""
        while writes := self._unrecorded.get(sink):
            await self._db.run(writes[0])
            del writes[0]

    def _sink_of(self, letter: Letter) -> Sink[Any]:
        ref, resources = letter.sink, self._session.resources
        if not ref.kind.startswith(PLUGIN):
            return _build(ref)
        outputs = resources.outputs_of(letter.target)
        if outputs and ref.id in outputs.emitters:
            return PluginSink(outputs.emitters[ref.id])
        try:  # its job is gone, or is another process's
            return PluginSink(SINKS.build(ref.kind, _config(ref), resources.context)[1])
        except ConfigError as error:
            raise TryLater(str(error)) from None

    async def _transform(self, letter: Letter) -> Parcel:
        """Give an event on which a transform failed to the transforms that its job has now."""
        resources = self._session.resources
        if (outputs := resources.outputs_of(letter.target)) is None:
            raise TryLater("its job is not loaded in the process that delivers")
        return await outputs.pack(letter.event, letter.target, self._db, resources.options)

    async def _postpone(self, batch: Sequence[Letter], error: TryLater, backoff: Backoff) -> float:
        now = time.time()
        if expired := [letter for letter in batch if now - letter.queued_at >= GIVE_UP_SECS]:
            await self._park(expired, f"{error}, still after 7 days")
        if not (batch := [letter for letter in batch if now - letter.queued_at < GIVE_UP_SECS]):
            return 0.0
        letter = batch[0]
        wait = backoff.delay(letter.attempts + 1, error.retry_after)
        wait = max(wait, min(1.0, letter.attempts / 100))  # however short its backoff
        reason = without_secrets(str(error), letter.sink.config)
        held_until = now + error.retry_after if error.retry_after else 0.0
        await self._record(
            letter, partial(self._outbox.failed, batch, reason, now + wait, held_until)
        )
        self._session.crawler.stats.inc_value("ujin/delivery/postponed", len(batch))
        level = logging.DEBUG if letter.attempts else logging.WARNING
        logger.log(level, "%s will be tried again: %s", _name(batch), reason)
        return float(wait)

    async def _park(self, batch: Sequence[Letter], reason: str) -> None:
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


def _name(batch: Sequence[Letter]) -> str:
    subject = batch[0].event.get("job_id") if len(batch) == 1 else f"{len(batch)} notices"
    return f"the {batch[0].sink.kind} delivery for {subject}"
