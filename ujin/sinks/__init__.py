"""The sink kinds, which each write an event somewhere, and the worker that delivers to them."""

from ujin.sinks.base import Rejected, TryLater

__all__ = ["Rejected", "TryLater"]
