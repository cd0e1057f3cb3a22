"""The `ws` sink, which broadcasts each event to WebSocket clients."""

from typing import Any

from ujin.config import Config
from ujin.sinks.base import DeliveryAttempt, Sink


class WsSink(Sink[Config]):
    """Reaches only the clients that are connected now, and waits for none of them."""

    Config = Config

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        attempt.session.resources.context.hub.publish(event)
