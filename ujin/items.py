"""The item that carries a change to the pipelines."""

from collections.abc import Sequence
from typing import Any

from ujin.baseline import Baseline
from ujin.errors import StoreError
from ujin.store import SinkRef


class Change(dict[str, Any]):
    """An event, with what has to be stored in the same transaction.

    The change pipeline stores it, writes the outcome here, and passes on a plain dict.
    """

    def __init__(
        self, event: dict[str, Any], target: str, baseline: Baseline, sinks: Sequence[SinkRef]
    ) -> None:
        super().__init__(event)
        self.target, self.baseline, self.sinks = target, baseline, sinks
        #: True once stored; False if another process stored its version first.
        self.stored: bool | StoreError = StoreError("ujin's ChangePipeline did not get the change")
