"""Hard caps on the number of requests per second, per minute and per hour."""

import asyncio
import time
from collections import deque

from ujin.adapt.bucket import Clock, Sleep


class RateCaps:
    """Enforces each cap over a sliding window. A token bucket would allow twice as many."""

    def __init__(
        self,
        rps: float | None,
        rpm: int | None,
        rph: int | None,
        *,
        clock: Clock = time.monotonic,
        sleep: Sleep = asyncio.sleep,
    ) -> None:
        caps = (rps and 1, 1 / (rps or 1)), (rpm, 60.0), (rph, 3600.0)
        self._windows = [
            (deque[float](maxlen=int(min(cap, 10**7))), span) for cap, span in caps if cap
        ]
        self._clock, self._sleep, self._lock = clock, sleep, asyncio.Lock()

    async def wait(self) -> None:
        """Return when one more request may go, and count it."""
        async with self._lock:
            full = (sent[0] + span for sent, span in self._windows if len(sent) == sent.maxlen)
            if (wait := max(full, default=0.0) - self._clock()) > 0:
                await self._sleep(wait)
            for sent, _ in self._windows:
                sent.append(self._clock())
