"""Drains the outbox, apart from polling."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ujin.adapt import Backoff
from ujin.errors import ConfigError, StoreError, describe
from ujin.outputs import TRANSFORMS
from ujin.registry import PLUGIN, SINKS
from ujin.runtime import Session
from ujin.secrets import secrets
from ujin.sinks.base import Attempt, Sink, TryLater
from ujin.sinks.plugin import PluginSink
from ujin.store import Lease, Letter, Outbox, Parcel, SinkRef
from ujin.threads import is_our_cancellation

logger = logging.getLogger(__name__)

GIVE_UP_SECS = 7 * 86400.0

_AT_ONCE = 4  # per sink
_LOOK_SECS = 1.0  # for what other processes store, and for their lease
_HANDOVER_SECS = 5.0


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
            self._lease.release()

    async def hurry(self) -> None:
        """Try what is pending now, whatever its backoff."""
        await self._db.run(self._outbox.hurry)
        self._resting.clear()
        self.wake()

    async def drain(self) -> None:
        """Return once everything that is due has been tried."""
        # Another process holds the lease: it delivers ours, or else it ends and we do.
        deadline = time.monotonic() + _HANDOVER_SECS
        while not self._lease.take() and time.monotonic() < deadline:
            agenda = await self._db.run(self._outbox.agenda)
            if all(due > time.time() for due in agenda.values()):
                return
            await asyncio.sleep(0.05)
        # A round that is under way may have looked before the last event was stored, and one
        # that runs transforms again stores more.
        for _ in range(3):
            await self._look()
            if self._rounds:
                await asyncio.wait(self._rounds.values())

    async def _look(self) -> float:
        """Start a round for each sink that is due, and say how soon to look again."""
        async with self._looking:
            if not self._lease.take():
                return _LOOK_SECS
            if not self._leading:
                # These come first: nothing may be appended after half a line.
                for letter in await self._db.run(self._outbox.interrupted):
                    await self._deliver(letter)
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
            while letters := await self._db.run(self._outbox.due, sink, time.time(), _AT_ONCE):
                waits = await asyncio.gather(*map(self._deliver, letters))
                if all(waits):
                    self._resting[sink] = time.time() + min(*waits, _LOOK_SECS)
                    break
        except StoreError as error:
            logger.error("%s", error)
            self._resting[sink] = time.time() + 10 * _LOOK_SECS
        finally:
            del self._rounds[sink]
            self.wake()

    async def _deliver(self, letter: Letter) -> float:
        """Try one letter. Returns the wait before its next try, or 0 if there will be none."""
        session = self._session.at_level(operator=letter.sink.operator)
        outputs = session.resources.outputs_of(letter.target)
        note = partial(self._outbox.note_position, letter)
        attempt = Attempt(session, letter.position, note, outputs.name if outputs else None)
        backoff, sequel = Backoff(1.0, 30.0), None
        try:
            if letter.sink.id == TRANSFORMS.id:
                sequel = await self._transform(letter)
            else:
                sink = self._sink_of(letter)
                backoff = sink.backoff or backoff
                await sink.deliver(letter.event, attempt)
        except TryLater as error:
            if time.time() - letter.queued_at < GIVE_UP_SECS:
                wait = backoff.delay(letter.attempts + 1, error.retry_after)
                wait = max(wait, min(1.0, letter.attempts / 100))  # however short its backoff
                await self._postpone(letter, error, wait)
                return wait
            await self._park(letter, f"{error}, still after 7 days")
        except StoreError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if is_our_cancellation(error):
                raise
            if isinstance(error, asyncio.CancelledError) and self._session.closing:
                return _LOOK_SECS  # the downloader is gone, and the next run tries again

            await self._park(letter, describe(error))  # whatever it was, the event is kept
        else:
            await self._db.run(self._outbox.delivered, letter, sequel)
            self._session.crawler.stats.inc_value("ujin/delivery/delivered")
        return 0.0

    def _sink_of(self, letter: Letter) -> Sink[Any]:
        ref, resources = letter.sink, self._session.resources
        if not ref.kind.startswith(PLUGIN):
            return _build(ref)
        outputs = resources.outputs_of(letter.target)
        if outputs and ref.id in outputs.emitters:
            return PluginSink(outputs.emitters[ref.id])
        try:  # its job is gone, or is another process's
            return PluginSink(SINKS.build(ref.kind, json.loads(ref.config), resources.context)[1])
        except ConfigError as error:
            raise TryLater(str(error)) from None

    async def _transform(self, letter: Letter) -> Parcel:
        """Give an event on which a transform failed to the transforms that its job has now."""
        resources = self._session.resources
        if (outputs := resources.outputs_of(letter.target)) is None:
            raise TryLater("its job is not loaded in the process that delivers")
        return await outputs.pack(letter.event, letter.target, self._db, resources.options)

    async def _postpone(self, letter: Letter, error: TryLater, wait: float) -> None:
        now, reason = time.time(), secrets.hide(str(error))
        held_until = now + error.retry_after if error.retry_after else 0.0
        await self._db.run(self._outbox.failed, letter, reason, now + wait, held_until)
        self._session.crawler.stats.inc_value("ujin/delivery/postponed")
        level = logging.DEBUG if letter.attempts else logging.WARNING
        logger.log(level, "%s will be tried again: %s", _name(letter), reason)

    async def _park(self, letter: Letter, reason: str) -> None:
        reason = secrets.hide(reason)
        await self._db.run(self._outbox.failed, letter, reason, None)
        self._session.crawler.stats.inc_value("ujin/delivery/parked")
        logger.warning("%s is parked: %s", _name(letter), reason)


@lru_cache(maxsize=256)
def _build(ref: SinkRef) -> Sink[Any]:
    sink: Sink[Any] = SINKS.get(ref.kind).from_config(json.loads(ref.config))
    return sink


def _name(letter: Letter) -> str:
    return f"the {letter.sink.kind} delivery for {letter.event.get('job_id')}"
