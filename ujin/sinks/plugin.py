"""Adapts a plugin's object, which has an `emit(event)` method, to the `Sink` interface."""

import inspect
from typing import Any

from ujin.config import Config
from ujin.errors import describe
from ujin.sinks.base import DeliveryAttempt, Rejected, Sink, TryLater


class PluginSink(Sink[Config]):
    def __init__(self, emitter: Any) -> None:
        self._emitter = emitter

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        try:
            if inspect.isawaitable(emitted := self._emitter.emit(event)):
                await emitted
        except (Rejected, TryLater):
            raise
        except Exception as error:  # most likely its service is down
            raise TryLater(describe(error)) from error
