"""The addresses of the third parties in profiles/platforms.yaml, and the gaps that they ask for."""

import asyncio
import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import NonNegativeFloat

from ujin.config import Config, Url
from ujin.config.environment import lookup
from ujin.config.secrets import without_credentials
from ujin.config.yamlfile import shipped
from ujin.errors import ConfigError, Held, StoreError
from ujin.session.resources import Resources
from ujin.store import CacheStore
from ujin.utils.urls import host_of

logger = logging.getLogger(__name__)

#: How long a request may queue for its turn. Nobody waits on a poll, so it has more patience.
_LONGEST_WAIT, _LONGEST_POLL_WAIT = 120.0, 600.0
_NOTABLE_WAIT = 10.0


class Endpoint(Config):
    """Where a third party is, and the least time between two requests to it."""

    url: Url
    gap: NonNegativeFloat = 0.0
    feed_gap: NonNegativeFloat = 0.0

    @classmethod
    def named(
        cls, name: str, settings: Mapping[Any, Any] | None, url: str | None = None, host: str = ""
    ) -> Self:
        """Apply the operator's variables to the shipped entry. `host` fills in a URL's {host}."""
        variable, entry = f"UJIN_{name.upper()}", shipped("platforms")["upstreams"].get(name, {})
        keys = {key: entry.get(key) for key in cls.model_fields}
        template = url or lookup(f"{variable}_URL", settings) or keys["url"]
        keys["url"] = template and template.replace("{host}", host)
        if (gap := lookup(f"{variable}_GAP_SECS", settings)) is not None:
            keys |= {"gap": gap, "feed_gap": gap}
        try:
            return cls.parse(keys)
        except ConfigError as error:
            raise ConfigError(f"{variable}_…: {error}") from None


def platform_of_feed(url: str, settings: Mapping[Any, Any] | None) -> tuple[str, float] | None:
    """Return the name and the gap of the platform whose feed a URL is, if it is one."""
    for name, domain, pattern in _feed_patterns():
        if pattern.search(url.partition("?")[0]):
            endpoint = Endpoint.named(name, settings)
            base = without_credentials(endpoint.url).rstrip("/")
            if f".{host_of(url)}".endswith(f".{domain}") or url.startswith(f"{base}/"):
                return name, endpoint.feed_gap
    return None


@cache
def _feed_patterns() -> list[tuple[str, str, re.Pattern[str]]]:
    return [
        (name, urlsplit(entry["url"]).netloc.removeprefix("www."), re.compile(entry["feed_path"]))
        for name, entry in shipped("platforms")["upstreams"].items()
        if "feed_path" in entry
    ]


class PlatformGaps:
    """Keeps the requests to each platform apart, whichever of its host names they use.

    The time of the last request is in the database, so that the next sweep keeps the gap too.
    """

    def __init__(self, resources: Resources) -> None:
        self._store = CacheStore(resources.database, "platform gaps", 86400, None)
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._waiting = Counter[str]()
        self._last: dict[str, float] = {}

    @asynccontextmanager
    async def turn(self, name: str, gap: float, *, polling: bool = False) -> AsyncIterator[None]:
        """Wait until a request may be sent. Raise `Held` at once if the queue is too long."""
        if not gap:
            yield
            return
        wait = await self._remaining(name, gap) + gap * self._waiting[name]
        if wait > (_LONGEST_POLL_WAIT if polling else _LONGEST_WAIT):
            message = f"{name} allows one request in {gap:g} s, and the next turn is {wait:.0f} s"
            raise Held(f"{message} away (UJIN_{name.upper()}_GAP_SECS)", retry_after=wait)
        if wait > _NOTABLE_WAIT:
            logger.info("waiting %.0f s, since %s allows one request in %g s", wait, name, gap)
        self._waiting[name] += 1
        try:
            async with self._locks[name]:
                # An earlier request may end, or another process may send one, during the wait.
                while wait := await self._remaining(name, gap):  # noqa: ASYNC110
                    await asyncio.sleep(wait)
                await self._stamp(name)
        finally:
            self._waiting[name] -= 1
        try:
            yield
        finally:  # host pacing may have delayed the request, so the gap counts from its end too
            await self._stamp(name)

    async def _remaining(self, name: str, gap: float) -> float:
        stored = None
        with suppress(StoreError):  # this process then keeps the gap by itself
            stored = await self._store.database.run(self._store.get, name, time.time())
        last, now = max(stored or 0.0, self._last.get(name, 0.0)), time.time()
        if last > now + 1:  # the clock was set back
            await self._stamp(name)
            return gap
        return max(0.0, last + gap - now)

    async def _stamp(self, name: str) -> None:
        now = self._last[name] = time.time()
        with suppress(StoreError):
            await self._store.database.run(self._store.put, name, now, now)
