"""What is due, and what comes of polling it."""

from ujin.engine.api import PollEngine

__all__ = ["PollEngine"]
