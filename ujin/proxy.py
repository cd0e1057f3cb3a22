"""Takes proxies in turn, and rests those that fail."""

import time
from collections import Counter
from collections.abc import Sequence

from ujin.adapt.backoff import Backoff
from ujin.adapt.bucket import Clock

_REST = Backoff(60.0, 900.0)
# A download that fails beyond the proxy may be the site's fault, but not time after time.
_STRIKES = 3


class ProxyPool:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._turns = Counter[Sequence[str]]()
        self._strikes, self._rests = Counter[str](), Counter[str]()
        self._resting: dict[str, float] = {}

    def awake(self, pool: Sequence[str]) -> list[str]:
        return [proxy for proxy in pool if self._resting.get(proxy, 0) <= self._clock()]

    def pick(self, pool: Sequence[str]) -> str:
        """With all of them at rest it is the first to wake, since going direct would show us."""
        if not (awake := self.awake(pool)):
            return min(pool, key=self._resting.__getitem__)
        self._turns[pool] += 1
        return awake[(self._turns[pool] - 1) % len(awake)]

    def worked(self, proxy: str) -> None:
        for record in (self._strikes, self._rests, self._resting):
            record.pop(proxy, None)

    def failed(self, proxy: str, *, surely: bool) -> bool:
        """Returns whether that has put it to rest."""
        self._strikes[proxy] += _STRIKES if surely else 1
        if self._strikes[proxy] < _STRIKES or not self.awake([proxy]):
            return False
        self._rests[proxy] += 1
        self._resting[proxy] = self._clock() + _REST.delay(self._rests[proxy])
        return True
