"""The `sqlite` sink, which stores each event in ujin's own database."""

from typing import Any

from ujin.config import Config
from ujin.sinks.base import DeliveryAttempt, Sink
from ujin.store import History


class SqliteSink(Sink[Config]):
    Config = Config

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        resources = attempt.session.resources
        limit = None if attempt.session.operator else resources.options.max_caller_events
        await resources.database.run(History(resources.database).add_event, event, limit)
