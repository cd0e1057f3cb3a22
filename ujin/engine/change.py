"""The item that carries a change to the pipelines."""

from typing import Any

from ujin.errors import StoreError
from ujin.session.resources import Resources
from ujin.sinks.routing import Outputs
from ujin.store import NewSnapshot, TargetStore
from ujin.store.baseline import Baseline


class Change(dict[str, Any]):
    """An event, with what has to be stored in the same transaction.

    The change pipeline stores it, writes the outcome to `stored`, and passes on a plain dict.
    """

    def __init__(
        self,
        event: dict[str, Any],
        target: str,
        baseline: Baseline,
        outputs: Outputs,
        snapshot: NewSnapshot,
    ) -> None:
        super().__init__(event)
        self.target, self.baseline, self.outputs = target, baseline, outputs
        self.snapshot = snapshot
        #: True once stored; False if another process stored its version first.
        self.stored: bool | StoreError = StoreError("ujin's ChangePipeline did not get the change")

    async def store(self, resources: Resources, *, quietly: bool = False) -> bool:
        """Run the transforms, then commit the baseline, `dedupe`'s memory and the outbox rows.

        A change that is stored `quietly` is queued for no sink, but `dedupe` has still seen it.
        """
        database, outputs = resources.database, self.outputs
        pending_events = await outputs.pack(dict(self), self.target, database, resources.options)
        pending_events = pending_events._replace(sinks=()) if quietly else pending_events
        result = (outputs.job_id, dict(self)) if outputs.job_id else None
        commit = TargetStore(database).commit
        return await database.run(
            commit, self.target, self.baseline, True, pending_events, result, self.snapshot
        )
