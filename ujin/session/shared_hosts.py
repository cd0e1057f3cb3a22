"""Keeps what one process knows of hosts in step with the others that use its database."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from ujin.adapt.bucket import Clock
from ujin.errors import StoreError
from ujin.store import SiteStore

logger = logging.getLogger(__name__)

#: While requests go out, the records are read this often, and saved this often.
_SYNC_SECS = 0.25
#: Another process may have had to wait this long to store what it learned.
_LATE_SECS = 60.0
_TURN_LIFETIME = 7 * 86400.0


class SharedHosts:
    """Shares holds, learned gaps and turns. Only a turn costs a write of its own.

    If the database fails, each process goes on pacing by itself.
    """

    def __init__(self, sites: SiteStore, clock: Clock) -> None:
        self._sites, self._database, self._clock = sites, sites.database, clock
        self._saving: asyncio.Task[None] | None = None
        self._reading: asyncio.Task[None] | None = None
        self._read_at, self._next_read = clock(), 0.0
        self._has_booked = False

    @property
    def is_shared(self) -> bool:
        return self._database.path is not None

    async def book(self, gaps: Mapping[str, float], horizon: float) -> float:
        """Book the next turn unless it is past the horizon, and return the seconds until it."""
        self._has_booked = True
        with suppress(StoreError):  # `flush` logs it
            turn = await self._database.run(self._sites.book_turn, gaps, horizon, self._clock)
            return turn - self._clock()
        return 0.0

    async def catch_up(self) -> None:
        """Take over the other processes' holds and slow-downs, unless that was just done."""
        if self.is_shared and not self._reading and time.monotonic() >= self._next_read:
            self._reading = asyncio.create_task(self._read_for_all())
        if self._reading:
            await asyncio.wait([self._reading])

    async def lift_forgotten_holds(self) -> None:
        """Drop the holds that `ujin learned --forget` has lifted."""
        with suppress(StoreError):
            await self._database.run(self._sites.drop_forgotten)

    def save_soon(self) -> None:
        self._saving = self._saving or asyncio.create_task(self._save_later())

    async def flush(self) -> None:
        try:
            await self._read()  # or our older pace would replace another process's
            await self._database.run(self._sites.flush)
        except StoreError as error:
            logger.error("%s", error)

    async def close(self) -> None:
        for task in filter(None, (self._saving, self._reading)):
            task.cancel()
        await self.flush()
        if self._has_booked:
            with suppress(StoreError):
                await self._database.run(self._sites.drop_turns, self._clock() - _TURN_LIFETIME)
        self._database.close()

    async def _save_later(self) -> None:
        await asyncio.sleep(_SYNC_SECS)
        self._saving = None
        await self.flush()

    async def _read_for_all(self) -> None:
        try:
            await self._read()
        finally:
            self._reading = None

    async def _read(self) -> None:
        if not self.is_shared:
            return
        sites, now = self._sites, self._clock()
        self._next_read = time.monotonic() + _SYNC_SECS
        with suppress(StoreError):
            since = min(now, self._read_at) - _LATE_SECS
            for stored in await self._database.run(sites.troubled_since, since):
                sites.merge(stored)
            self._read_at = now
