"""The item that carries a change to the pipelines."""

from typing import Any

from ujin.baseline import Baseline
from ujin.errors import StoreError
from ujin.outputs import Outputs
from ujin.runtime import Resources
from ujin.store import Shot, TargetStore


class Change(dict[str, Any]):
    """An event, with what has to be stored in the same transaction.

    The change pipeline stores it, writes the outcome here, and passes on a plain dict.
    """

    def __init__(
        self, event: dict[str, Any], target: str, baseline: Baseline, outputs: Outputs, shot: Shot
    ) -> None:
        super().__init__(event)
        self.target, self.baseline, self.outputs = target, baseline, outputs
        self.shot = shot
        #: True once stored; False if another process stored its version first.
        self.stored: bool | StoreError = StoreError("ujin's ChangePipeline did not get the change")

    async def store(self, resources: Resources, *, quietly: bool = False) -> bool:
        """Quietly, it is queued for no sink; but `dedupe` has still seen it."""
        database, outputs = resources.database, self.outputs
        parcel = await outputs.pack(dict(self), self.target, database, resources.options)
        parcel = parcel._replace(sinks=()) if quietly else parcel
        result = (outputs.job_id, dict(self)) if outputs.job_id else None
        commit = TargetStore(database).commit
        return await database.run(
            commit, self.target, self.baseline, True, parcel, result, self.shot
        )
