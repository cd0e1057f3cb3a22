"""Tries a page again after an outage. A poll does not use this, since it backs off instead."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ujin.errors import PollError
from ujin.fetch.replies import is_outage

T = TypeVar("T")

#: A host that asks for a longer wait, in seconds, is not waited for.
LONGEST_HOLD = 300.0


async def with_retries(get: Callable[[], Awaitable[T]], retries: int) -> T:
    """Call `get` up to `retries` more times while its host is down, and wait out short holds."""
    failures = 0
    while True:
        try:
            return await get()
        except PollError as error:
            is_held = error.status is None and error.retry_after  # so nothing was sent
            wait = error.retry_after or min(30, 0.25 * 2**failures)
            failures += not is_held
            if failures > retries or wait > LONGEST_HOLD or not (is_held or is_outage(error)):
                raise
        await asyncio.sleep(wait)
