"""The `sqlite` sink."""

from typing import Any

from ujin.config import Config
from ujin.sinks.base import Attempt, Sink
from ujin.store import History


class SqliteSink(Sink[Config]):
    Config = Config

    async def deliver(self, event: dict[str, Any], attempt: Attempt) -> None:
        database = attempt.session.resources.database
        await database.run(History(database).add_event, event)
