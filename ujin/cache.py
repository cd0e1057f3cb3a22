"""A bounded cache, and cooldowns that rest a host, a proxy or a mirror after it has failed."""

import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from ujin.adapt.backoff import Backoff
from ujin.adapt.bucket import Clock
from ujin.errors import StoreError
from ujin.store import CacheStore, Database

__all__ = ["Cache", "Cooldowns"]

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """A least-recently-used cache that is bounded by count, age and bytes. It is not thread-safe.

    An entry expires `ttl_secs` after it was put. `size_of` measures a value for `max_bytes`.

    `get` and `put` use memory alone. `load` and `save` also use `database`, if there is one, which
    keeps the values as JSON under the cache's `name`. `decode` rebuilds a value from parsed JSON.
    An error of the database is logged and counts as a miss.
    """

    def __init__(
        self,
        max_entries: int | None = 1024,
        *,
        ttl_secs: float = math.inf,
        max_bytes: float = math.inf,
        size_of: Callable[[V], int] | None = None,
        database: Database | None = None,
        name: str = "default",
        decode: Callable[[Any], V] = lambda value: value,
        clock: Clock = time.time,
    ) -> None:
        if max_bytes < math.inf and size_of is None:
            raise ValueError("max_bytes needs size_of, a function that measures a value")
        self._max_entries, self._ttl_secs, self._max_bytes = max_entries, ttl_secs, max_bytes
        self._size_of, self._decode, self._clock = size_of, decode, clock
        self._store = CacheStore(database, name, ttl_secs, max_entries) if database else None
        #: Each value with its expiry time and its size, the least recently used first.
        self._entries = OrderedDict[K, tuple[V, float, int]]()
        self._bytes = 0

    def get(self, key: K) -> V | None:
        """Return the value of a key, or None if it is missing or has expired."""
        self._evict()
        if key not in self._entries or self._entries[key][1] <= self._clock():
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: K, value: V) -> None:
        self.discard(key)
        size = self._size_of(value) if self._size_of else 0
        self._entries[key] = value, self._clock() + self._ttl_secs, size
        self._bytes += size
        self._evict()

    def discard(self, key: K) -> None:
        """Remove a key from memory, if it is there."""
        if entry := self._entries.pop(key, None):
            self._bytes -= entry[2]

    def items(self) -> list[tuple[K, V]]:
        """Return the keys and values that are in memory, the least recently used first."""
        now = self._clock()
        return [(key, value) for key, (value, expires, _) in self._entries.items() if expires > now]

    def stats(self) -> dict[str, float | None]:
        return {"entries": len(self.items()), "max": self._max_entries, "ttl_secs": self._ttl_secs}

    async def load(self: "Cache[str, V]", key: str) -> V | None:
        """Return the value of a key from memory, or else from the database."""
        if (value := self.get(key)) is not None or self._store is None:
            return value
        try:
            stored = await self._store.database.run(self._store.get, key, self._clock())
        except StoreError as error:
            logger.error("%s", error)
            return None
        return None if stored is None else self._decode(stored)

    async def save(self: "Cache[str, V]", key: str, value: V) -> None:
        """Put a value in memory and in the database."""
        self.put(key, value)
        if self._store:
            try:
                await self._store.database.run(self._store.put, key, value, self._clock())
            except StoreError as error:
                logger.error("%s", error)

    def _evict(self) -> None:
        while self._entries:
            key, (_, expires, _) = next(iter(self._entries.items()))
            too_many = self._max_entries is not None and len(self._entries) > self._max_entries
            if not (too_many or self._bytes > self._max_bytes or expires <= self._clock()):
                return
            self.discard(key)


class Cooldowns:
    """Rests each key, such as a host, once it has failed `threshold` times in a row.

    The first rest lasts `first_secs`. Each failure after a rest starts one twice as long, up to
    `max_secs`. A success clears the record. The 10,000 keys used last are remembered.
    """

    def __init__(
        self,
        first_secs: float,
        max_secs: float,
        *,
        threshold: int = 1,
        clock: Clock = time.monotonic,
    ) -> None:
        self._backoff, self._threshold = Backoff(first_secs, max_secs), threshold
        self._clock = clock
        #: For each key, its failures in a row and the time at which its rest ends.
        self._records = Cache[Hashable, tuple[int, float]](10_000)

    def remaining(self, key: Hashable) -> float:
        """Return the seconds for which a key still rests, or 0 if it may be used."""
        record = self._records.get(key)
        return max(0.0, record[1] - self._clock()) if record else 0.0

    def failed(self, key: Hashable, *, certain: bool = False) -> bool:
        """Count a failure, and return whether it starts a rest. A `certain` one always does.

        A failure during a rest is ignored, so requests that were in flight together count as one.
        """
        if self.remaining(key):
            return False
        previous, _ = self._records.get(key) or (0, 0.0)
        failures = max(previous + 1, self._threshold if certain else 1)
        rests = failures - self._threshold + 1
        seconds = self._backoff.delay(rests) if rests > 0 else 0.0
        self._records.put(key, (failures, self._clock() + seconds))
        return rests > 0

    def succeeded(self, key: Hashable) -> None:
        self._records.discard(key)
