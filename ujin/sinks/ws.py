"""The `ws` sink."""

from typing import Any

from ujin.config import Config
from ujin.sinks.base import DeliveryAttempt, Sink


class WsSink(Sink[Config]):
    """A broadcast: it reaches the clients that are connected, and waits for none."""

    Config = Config

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        attempt.session.resources.context.hub.publish(event)
