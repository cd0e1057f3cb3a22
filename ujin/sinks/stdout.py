"""The `stdout` sink, which prints each event as one line of JSON."""

import sys
from typing import Any

from ujin.config import Config, Text
from ujin.sinks.base import DeliveryAttempt, Sink, TryLater
from ujin.utils.threads import block
from ujin.utils.values import json_line, to_json


class StdoutConfig(Config):
    prefix: Text = ""


class StdoutSink(Sink[StdoutConfig]):
    Config = StdoutConfig

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        try:
            await block(self._print, event)  # a pipe that nobody reads must not stop the polls
        except OSError as error:
            raise TryLater(f"cannot write to stdout: {error.strerror}") from None

    def _print(self, event: dict[str, Any]) -> None:
        dump = json_line if "utf" in (sys.stdout.encoding or "utf").lower() else to_json
        sys.stdout.write(f"{self.config.prefix}{dump(event)}\n")
        sys.stdout.flush()
