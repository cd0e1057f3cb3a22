"""Two policies that learn the time between the polls of one target."""

import math
import struct
from array import array
from collections.abc import Sequence

HOUR = 3600.0
WEEK = 7 * 24 * HOUR
BURST_LIFE = 2 * HOUR


def pack_pace(state: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(state)}d", *state)


def unpack_pace(packed: bytes) -> Sequence[float]:
    return struct.unpack(f"<{len(packed) // 8}d", packed)


class _Interval:
    __slots__ = ("base", "current", "maximum", "minimum")

    def __init__(self, base: float, minimum: float, maximum: float) -> None:
        if not (base > 0 and 0 < minimum <= maximum):
            raise ValueError("intervals need base > 0 and 0 < minimum <= maximum")
        self.base, self.minimum, self.maximum = base, minimum, maximum
        self.current = self.clamp(base)

    def clamp(self, interval: float) -> float:
        return min(self.maximum, max(self.minimum, interval))


class Cadence(_Interval):
    """Polls in proportion to the square root of a target's rate of change.

    That gives the least total delay for a number of polls (Sia, Cho and Cho, 2007). The rate
    is estimated for each hour of the day, with a short-lived term for bursts.
    """

    __slots__ = ("_burst", "_hours", "_last", "_streak", "_watched")

    def __init__(self, base: float = 60, minimum: float = 1, maximum: float = 3600) -> None:
        super().__init__(base, minimum, maximum)
        self._hours = array("d", bytes(24 * 8))  # changes by hour of day, UTC
        self._burst = self._watched = self._streak = 0.0
        self._last = math.nan

    def next_interval(self, now: float, changed: bool) -> float:
        """Record a successful poll at Unix time `now`, and return the wait until the next."""
        if not math.isnan(self._last):
            self._learn(now, max(0.0, now - self._last), changed)
        self._last = now
        # Speed up on a streak of changes, or a target that always changes would stay near `base`.
        self.current = self.clamp(self._wait(now) * 0.7 ** max(0.0, self._streak - 4))
        return self.current

    def _learn(self, now: float, elapsed: float, changed: bool) -> None:
        kept = math.exp(-elapsed / WEEK)
        self._hours = array("d", [count * kept for count in self._hours])
        self._watched = self._watched * kept + WEEK * (1 - kept)
        self._burst *= math.exp(-elapsed / BURST_LIFE)
        self._streak = self._streak + 1 if changed else 0
        if changed:
            self._hours[int((now - elapsed / 2) // HOUR) % 24] += 1
            self._burst += 1

    def _wait(self, now: float) -> float:
        """Sum the poll rate hour by hour until it reaches one poll.

        The current hour's rate alone would let a quiet night's wait run into a busy morning.
        """
        if self.minimum == self.maximum:
            return self.maximum
        owed, waited = 1.0, 0.0
        hour, left = int(now // HOUR), HOUR - now % HOUR
        while waited < self.maximum:
            # The + 2 makes sure that quiet targets and quiet hours are still polled.
            rate = (24 * self._hours[hour % 24] + 2) / (self._watched + 2 * self.base)
            pace = math.sqrt((rate + 0.3 * self._burst / BURST_LIFE) / self.base)
            if pace * left >= owed:
                return waited + owed / pace
            owed -= pace * left
            waited, hour, left = waited + left, hour + 1, HOUR
        return waited

    def evidence(self) -> tuple[float, float, bool]:
        """Return the age-weighted changes and seconds observed, and whether a burst is on."""
        return sum(self._hours), self._watched, self._burst > 0.5

    def dump(self) -> list[float]:
        return [self.current, self._last, self._burst, self._watched, self._streak, *self._hours]

    def restore(self, state: Sequence[float]) -> None:
        if len(state) == 5 + 24:  # any other length is `AdaptiveInterval`'s state
            current, self._last, self._burst, self._watched, self._streak = state[:5]
            self.current, self._hours = self.clamp(current), array("d", state[5:])


class AdaptiveInterval(_Interval):
    """Multiplies the interval by `shrink` after a change, and by `grow` otherwise."""

    __slots__ = ("grow", "shrink")

    def __init__(
        self,
        base: float = 60,
        minimum: float = 1,
        maximum: float = 3600,
        *,
        grow: float = 1.6,
        shrink: float = 0.4,
    ) -> None:
        super().__init__(base, minimum, maximum)
        if not 0 < shrink <= 1 <= grow:
            raise ValueError("factors need 0 < shrink <= 1 <= grow")
        self.grow, self.shrink = grow, shrink

    def next_interval(self, now: float, changed: bool) -> float:
        self.current = self.clamp(self.current * (self.shrink if changed else self.grow))
        return self.current

    def dump(self) -> list[float]:
        return [self.current]

    def restore(self, state: Sequence[float]) -> None:
        if state:
            self.current = self.clamp(state[0])
