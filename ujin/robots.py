"""A cache of parsed robots.txt files."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from protego import Protego

from ujin.adapt.bucket import Clock
from ujin.errors import PollError, Skipped, describe
from ujin.store import SiteStore
from ujin.utils.threads import compute

#: Takes the URL of a robots.txt, and returns its text: "" if the site has none.
RobotsFetcher = Callable[[str], Awaitable[str]]

# RFC 9309 lets a crawler stop reading here.
_MAX_CHARS = 512 * 1024
_RETRY_SECS = 60.0


class _Entry(NamedTuple):
    rules: Protego
    expires: float


class RobotsCache:
    """Keeps each site's robots.txt for `ttl` seconds, and across restarts if it has a `store`."""

    def __init__(
        self,
        fetcher: RobotsFetcher | None = None,
        *,
        ttl: float = 3600.0,
        store: SiteStore | None = None,
        clock: Clock = time.time,
    ) -> None:
        self.fetcher = fetcher
        self._ttl, self._store, self._clock = ttl, store, clock
        self._entries: dict[str, _Entry] = {}
        self._locks: dict[str, asyncio.Lock] = {}

    async def get(self, url: str, fetcher: RobotsFetcher | None = None) -> Protego:
        """Return the rules for `url`. `fetcher` is used if the cache was built without one.

        If the file cannot be fetched, an expired copy is used. With no copy this raises
        `PollError`, since RFC 9309 then forbids the whole site.
        """
        parts = urlsplit(url)
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/robots.txt"
        if not self._is_fresh(address):
            try:
                async with self._locks.setdefault(address, asyncio.Lock()):
                    await self._renew(address, self.fetcher or fetcher)
            finally:
                self._locks.pop(address, None)
        return self._entries[address].rules

    def _is_fresh(self, address: str) -> bool:
        return address in self._entries and self._clock() < self._entries[address].expires

    async def _renew(self, address: str, fetcher: RobotsFetcher | None) -> None:
        store = self._store
        known = address in self._entries
        if store and not known and (stored := await store.database.run(store.robots, address)):
            await self._keep(address, *stored)
        if self._is_fresh(address):
            return
        if fetcher is None:
            raise TypeError("RobotsCache needs a fetcher")
        try:
            text = (await fetcher(address))[:_MAX_CHARS].removeprefix("\ufeff")
        except Skipped:
            raise
        except Exception as error:
            if address not in self._entries:
                reason = f"robots.txt cannot be read: {describe(error)}"
                raise PollError(reason, retry_after=getattr(error, "retry_after", None)) from None
            expires = self._clock() + _RETRY_SECS
            self._entries[address] = self._entries[address]._replace(expires=expires)
            return
        await self._keep(address, text, self._clock())
        if store:
            await store.database.run(store.put_robots, address, text, self._clock())

    async def _keep(self, address: str, text: str, fetched_at: float) -> None:
        rules = await compute(Protego.parse, text)
        self._entries[address] = _Entry(rules, fetched_at + self._ttl)
