"""Backoff, the circuit breaker and Retry-After: how long to wait after failures."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from ujin.adapt.bucket import Clock

# A typo in a server's config must not blind a watch for longer than this.
LONGEST_RETRY_AFTER = 86400.0
# No server means a wait of 30 years, so a number this large is a Unix time.
_EPOCH_SECS = 1e9


@dataclass(frozen=True, slots=True)
class Backoff:
    """A delay that is `base` after the first failure, and doubles up to `cap`."""

    base: float = 1.0
    cap: float = 3600.0

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        """Return the wait after `failures` in a row. It is at least `retry_after`, cap or not."""
        doubled = self.base * 2.0 ** min(max(failures - 1, 0), 64)
        return max(min(self.cap, doubled), retry_after or 0.0)


@dataclass(slots=True)
class CircuitBreaker:
    """Opens after `threshold` failures in a row, and allows a trial once `cooldown` has passed."""

    threshold: int = 5
    cooldown: float = 300.0
    clock: Clock = time.time
    failures: int = 0
    open_until: float = 0.0

    @property
    def state(self) -> Literal["closed", "open", "half_open"]:
        if self.failures < self.threshold:
            return "closed"
        return "open" if self.clock() < self.open_until else "half_open"

    def allow(self) -> bool:
        return self.state != "open"

    def on_success(self) -> None:
        self.failures, self.open_until = 0, 0.0

    def on_failure(self) -> None:
        self.failures += 1
        if self.failures >= self.threshold:
            self.open_until = self.clock() + self.cooldown


def parse_retry_after(value: bytes | str | None, now: float) -> float | None:
    """Return the seconds that a Retry-After asks for, as seconds, a Unix time or a date."""
    if not value:
        return None
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    try:
        seconds = float(text)
    except ValueError:
        if (moment := _date(text.strip())) is None:
            return None
        seconds = max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now)
    else:
        if seconds >= _EPOCH_SECS:
            in_milliseconds = seconds >= 1000 * _EPOCH_SECS
            seconds = max(0.0, (seconds / 1000 if in_milliseconds else seconds) - now)
    return min(seconds, LONGEST_RETRY_AFTER) if seconds >= 0 else None


def _date(text: str) -> datetime | None:
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            return parse(text)
    return None
