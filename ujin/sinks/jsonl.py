"""The `jsonl` sink."""

from typing import Any

from ujin.sinks.base import Attempt, Sink
from ujin.sinks.files import FileConfig, append_once
from ujin.values import json_line


class JsonlSink(Sink[FileConfig]):
    Config = FileConfig

    async def deliver(self, event: dict[str, Any], attempt: Attempt) -> None:
        await append_once(self.config.path, lambda _: f"{json_line(event)}\n".encode(), attempt)
