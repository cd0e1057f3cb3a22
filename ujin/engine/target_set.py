"""The targets of an engine, and the saving of their state in batches."""

import logging
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from ujin.adapt.bucket import Clock
from ujin.engine.target import Target
from ujin.errors import ConfigError, StoreError
from ujin.jobs.model import Job
from ujin.sinks.routing import Outputs
from ujin.store import Database, History, Outbox, Run, TargetState, TargetStore, Watches
from ujin.store.owners import Owners

logger = logging.getLogger(__name__)

_BATCH = 2000


class TargetSet:
    """Matches each job with its row in the database, and holds the resulting targets."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self.targets: dict[str, Target] = {}
        #: The targets of followed sources. They are polled only on request, are not listed as
        #: jobs, and may have the same key as a job.
        self.followed: dict[str, Target] = {}
        self.store = TargetStore(database)
        self._db, self.clock = database, clock
        self._by_id: dict[str, Target] = {}
        self._added: set[str] = set()
        self._unsaved: set[Target] = set()
        # The queue is bounded, since nothing drains it while the disk is full.
        self._runs: deque[tuple[Target, Run]] = deque(maxlen=10 * _BATCH)
        self._last_error = ""

    def __contains__(self, target: Target) -> bool:
        return self._by_id.get(target.id) is target or self.followed.get(target.key) is target

    def __iter__(self) -> Iterator[Target]:
        return chain(self.targets.values(), self.followed.values())

    def outputs_of(self, row: str) -> Outputs | None:
        target = self._by_id.get(row)
        return target.job.outputs if target else None

    def add(self, job: Job) -> Target:
        """Add a job from Python, where nothing says which earlier jobs are gone."""
        if job.claim.signature in self._added or (job.claim.named and job.key in self.targets):
            raise ConfigError(f"there is already a target with the key {job.key!r}")
        job = job.told_apart() if job.key in self.targets else job
        [state] = self.store.claim([job.claim], None, self._by_id, any_rule=True)
        self._added.add(job.claim.signature)
        self._register([target := self._target(job, state)])
        return target

    async def replace(self, jobs: Sequence[Job], owner: str | None) -> None:
        """Replace all the jobs. A job that has not been edited keeps its `Target`."""
        await self.save()
        targets = await self._db.run(self._claim, jobs, owner, (), None)
        self.drop(list(self.targets))
        self._register(targets)

    async def update(self, jobs: Sequence[Job], owner: str | None) -> None:
        """Add or replace these jobs, and leave the jobs with other keys alone."""
        await self.save()
        keys = {job.key for job in jobs}
        taken = {row for row, target in self._by_id.items() if target.key not in keys}
        self._register(await self._db.run(self._claim, jobs, owner, taken, keys))

    def follow(self, job: Job, state: TargetState) -> Target:
        """Return the target of a followed source, given the state that is stored for it."""
        target = self.followed.get(job.key)
        if target is None or (target.id, target.job) != (state.id, job):
            target = self.followed[job.key] = Target(job, state, self.store, self.clock)
            target.scheduled = False
        elif state.polled_at > target.polled_at and target not in self._unsaved:
            target.restore(state, self.clock)  # another process has polled the source since
        target.job = job  # equal jobs may differ in `items_of`
        return target

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            if target := self.targets.pop(key, None):
                del self._by_id[target.id]

    def _register(self, targets: list[Target]) -> None:
        for target in targets:
            if old := self.targets.get(target.key):
                self._by_id.pop(old.id, None)
        for target in targets:
            self.targets[target.key] = self._by_id[target.id] = target
            # Saving a cron target lets even its first run be made up, if that is missed.
            if target.job.schedule.mode == "cron" or target.rescheduled:
                self.touch(target)

    def _claim(
        self,
        jobs: Sequence[Job],
        owner: str | None,
        taken: Collection[str],
        keys: Collection[str] | None,
    ) -> list[Target]:
        """Build the targets of `jobs`, which are all that `owner` lists, or lists under `keys`."""
        owners, claims = Owners(self._db), [job.claim for job in jobs]
        if owner and not owner.startswith(":"):
            owners.follow_move(owner, {claim.origin for claim in claims})
        states = self.store.claim(claims, owner, taken)
        while owner and not owners.note_rows(owner, {state.id for state in states}, keys):
            states = self.store.claim(claims, owner, taken)
        targets = [self._target(job, state) for job, state in zip(jobs, states, strict=True)]
        sinks = {target.id: target.job.outputs.sinks for target in targets}
        incomplete = {sink for job in jobs for sink in job.outputs.incomplete}
        Outbox(self._db).readdress(sinks, incomplete)
        self._describe(targets)
        return targets

    def _describe(self, targets: Sequence[Target]) -> None:
        """Store what listings and digests need to know of the targets."""
        Watches(self._db).describe({target.id: target.job.about for target in targets})
        Outbox(self._db).plan_digests({sink for t in targets for sink in t.job.outputs.sinks})

    def _target(self, job: Job, state: TargetState) -> Target:
        known = self._by_id.get(state.id)
        return known if known and known.job == job else Target(job, state, self.store, self.clock)

    async def refresh(self, targets: Sequence[Target]) -> None:
        """Load the state that another process has stored for these targets."""
        await self.save()
        states = await self._db.run(lambda: [self.store.state(target.id) for target in targets])
        for target, state in zip(targets, states, strict=True):
            if state and target not in self._unsaved:
                target.restore(state, self.clock)

    def touch(self, target: Target, run: Run | None = None) -> None:
        """Mark a target's state, and perhaps a run for its history, to be saved."""
        self._unsaved.add(target)
        if run:
            self._runs.append((target, run))

    async def save(self) -> None:
        """Write the state of the targets polled since the last save. No event depends on this."""
        pending = [target for target in self._unsaved if target in self]
        runs = [(target, run) for target, run in self._runs if target.key in self.targets]
        self._unsaved.clear()
        self._runs.clear()
        try:
            if runs:
                await self._db.run(History(self._db).add_runs, [(t.key, run) for t, run in runs])
        except StoreError:
            self._runs.extendleft(reversed(runs))
        except BaseException:
            self._unsaved.update(pending)
            raise
        await self._save_states(pending)

    async def _save_states(self, pending: list[Target]) -> None:
        try:
            for start in range(0, len(pending), _BATCH):
                batch = {target.id: target for target in pending[start : start + _BATCH]}
                states = [target.state() for target in batch.values()]
                for newer in await self._db.run(self.store.save, states):
                    batch[newer.id].catch_up(newer)
                    self._unsaved.add(batch[newer.id])
            self._last_error = ""
        except BaseException as error:
            self._unsaved.update(pending)
            if not isinstance(error, StoreError):
                raise
            if self._last_error != str(error):  # log it once, and not every second
                self._last_error = str(error)
                logger.error("%s", error)


def stats(targets: Iterable[Target]) -> dict[str, Any]:
    rows = {target.key: target.stats() for target in targets}
    return {
        "targets": len(rows),
        "polls": sum(row["polls"] for row in rows.values()),
        "changes": sum(row["changes"] for row in rows.values()),
        "open_circuits": sum(row["circuit"] == "open" for row in rows.values()),
        "per_target": rows,
    }
