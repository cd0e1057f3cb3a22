"""The `jsonl` sink, which appends each event to a file as one line of JSON."""

from typing import Any

from ujin.sinks.base import DeliveryAttempt, Sink
from ujin.sinks.files import FileConfig, append_once
from ujin.utils.values import json_line


class JsonlSink(Sink[FileConfig]):
    Config = FileConfig

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        await append_once(self.config.path, lambda _: f"{json_line(event)}\n".encode(), attempt)
