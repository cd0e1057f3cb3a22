"""Decides when to poll a target and how fast to request a host, given a clock and randomness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ujin.adapt.backoff import Backoff, CircuitBreaker
from ujin.adapt.bucket import TokenBucket
from ujin.adapt.cadence import AdaptiveInterval, Cadence
from ujin.adapt.hosts import HostRecord
from ujin.adapt.limiter import LearnedRateLimiter
from ujin.adapt.signals import PolicySignals, SignalAdvisor, derive_signals

if TYPE_CHECKING:
    from ujin.store import SiteStore, StrategyFeedback

__all__ = [
    "AdaptiveInterval",
    "Backoff",
    "Cadence",
    "CircuitBreaker",
    "HostRecord",
    "LearnedRateLimiter",
    "PolicySignals",
    "SignalAdvisor",
    "SiteStore",
    "StrategyFeedback",
    "TokenBucket",
    "derive_signals",
]


def __getattr__(name: str) -> Any:
    # The store imports this package, so its classes are imported on first use.
    if name in ("SiteStore", "StrategyFeedback"):
        return getattr(import_module("ujin.store"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
