"""Sink kinds: how each one writes an event, and the courier that brings events to them."""

from ujin.sinks.base import Rejected, TryLater

__all__ = ["Rejected", "TryLater"]
