"""The limit on polls per second, over all targets."""

import asyncio
import time
from collections.abc import Awaitable, Callable

Clock = Callable[[], float]
Sleep = Callable[[float], Awaitable[object]]


class TokenBucket:
    """Gives `rate` tokens a second, and saves up to `burst` of them."""

    def __init__(
        self, rate: float = 10, burst: float = 10, *, clock: Clock = time.monotonic
    ) -> None:
        if not (rate > 0 and burst >= 1):
            raise ValueError("a token bucket needs rate > 0 and burst >= 1")
        self.rate, self.burst = rate, burst
        self._clock = clock
        self._tokens, self._counted_at = burst, clock()

    def try_acquire(self) -> bool:
        """Take a token and return True, or return False if none is available."""
        self._refill()
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True

    async def acquire(self, *, sleep: Sleep = asyncio.sleep) -> None:
        """Take the next token, and wait until it is due."""
        self._refill()
        self._tokens -= 1  # going negative keeps waiters in order
        if self._tokens < 0:
            await sleep(-self._tokens / self.rate)

    def _refill(self) -> None:
        now = self._clock()
        earned = max(0.0, now - self._counted_at) * self.rate
        self._tokens, self._counted_at = min(self.burst, self._tokens + earned), now
