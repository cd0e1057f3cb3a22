"""The item that carries a change to the pipelines."""

from functools import partial
from typing import Any

from ujin.errors import StoreError
from ujin.session.resources import Resources
from ujin.sinks.routing import Outputs
from ujin.store import NewSnapshot, TargetStore
from ujin.store.baseline import Baseline
from ujin.store.series import NewPoints
from ujin.transforms.focus import WholeChange
from ujin.transforms.numbers import may_have_points, points_of
from ujin.utils.threads import compute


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
        changed_at: float = 0.0,
    ) -> None:
        """`changed_at` is the time of the target's change before this one."""
        super().__init__(event)
        self.target, self.baseline, self.outputs = target, baseline, outputs
        self.snapshot, self.changed_at = snapshot, changed_at
        #: True once stored; False if another process stored its version first.
        self.stored: bool | StoreError = StoreError("ujin's ChangePipeline did not get the change")

    async def store(self, resources: Resources, *, quietly: bool = False) -> bool:
        """Run the transforms, then commit the baseline, their memories and the outbox rows.

        A change that is stored `quietly` is queued for no sink, but `dedupe` has still seen it.
        """
        database, outputs = resources.database, self.outputs
        event, change = dict(self), WholeChange(self)
        points = await compute(self._points, change)
        pending_events = await outputs.pack(event, self.target, database, resources.options, change)
        pending_events = pending_events._replace(sinks=()) if quietly else pending_events
        result = (outputs.job_id, dict(self)) if outputs.job_id else None
        snapshot = self.snapshot._replace(minor=pending_events.declined)
        commit = partial(TargetStore(database).commit, points=points)
        return await database.run(
            commit, self.target, self.baseline, True, pending_events, result, snapshot
        )

    def _points(self, change: WholeChange) -> NewPoints:
        parts = change.parts if may_have_points(change.diff, change.payload) else []
        points = points_of([part.difference for part in parts], change.payload)
        return NewPoints(points, self["ts"], self.changed_at or self["ts"])
