"""The `ws` sink."""

from typing import Any

from ujin.config import Config
from ujin.sinks.base import Attempt, Sink


class WsSink(Sink[Config]):
    """A broadcast: it reaches the clients that are connected, and waits for none."""

    Config = Config

    async def deliver(self, event: dict[str, Any], attempt: Attempt) -> None:
        attempt.session.resources.context.hub.publish(event)
