"""Spreads poll times, so that targets added together drift apart."""

from random import Random
from typing import Literal

Jitter = Literal["proportional", "full", "equal", "decorrelated", "none"]


def jittered(interval: float, mode: Jitter, rng: Random, previous: float) -> float:
    """Return a random delay near `interval`. `previous` is the delay that was used last."""
    match mode:
        case "proportional":
            return interval * rng.uniform(0.9, 1.1)
        case "full":
            return rng.uniform(0, interval)
        case "equal":
            return rng.uniform(interval / 2, interval)
        case "decorrelated":
            # Without the cap, the delay would climb to the maximum and undo what was learned.
            return min(2 * interval, rng.uniform(interval / 2, max(interval / 2, 3 * previous)))
        case "none":
            return interval
