"""The targets of an engine, and the saving of their state in batches."""

import logging
from collections.abc import Sequence

from ujin.adapt.bucket import Clock
from ujin.engine.target import Target
from ujin.errors import ConfigError, StoreError
from ujin.jobs.model import Job
from ujin.store import Database, Outbox, TargetState, TargetStore

logger = logging.getLogger(__name__)

_BATCH = 2000


class Roster:
    def __init__(self, database: Database, clock: Clock) -> None:
        self.targets: dict[str, Target] = {}
        self.store = TargetStore(database)
        self._db, self._clock = database, clock
        self._by_id: dict[str, Target] = {}
        self._signatures: set[str] = set()
        self._unsaved: set[Target] = set()

    def __contains__(self, target: Target) -> bool:
        return self._by_id.get(target.id) is target

    def add(self, job: Job) -> Target:
        """Add a job from Python, where nothing says which earlier jobs are gone."""
        if job.claim.signature in self._signatures or (job.claim.named and job.key in self.targets):
            raise ConfigError(f"there is already a target with the key {job.key!r}")
        job = job.told_apart() if job.key in self.targets else job
        [state] = self.store.claim([job.claim], None, self._by_id, any_rule=True)
        self._signatures.add(job.claim.signature)
        target = Target(job, state, self.store, self._clock)
        self.targets[job.key] = self._by_id[state.id] = target
        return target

    async def replace(self, jobs: Sequence[Job], owner: str | None) -> None:
        """Make these the jobs. One that is as it was goes on undisturbed."""
        await self.save()
        targets = await self._db.run(self._claim, jobs, owner)
        self.targets.clear()
        self.targets.update((target.key, target) for target in targets)
        self._by_id = {target.id: target for target in targets}
        self._signatures = {job.claim.signature for job in jobs}

    def _claim(self, jobs: Sequence[Job], owner: str | None) -> list[Target]:
        states = self.store.claim([job.claim for job in jobs], owner)
        targets = [self._target(job, state) for job, state in zip(jobs, states, strict=True)]
        sinks = {target.id: target.job.sinks for target in targets}
        Outbox(self._db).readdress(lambda target: sinks.get(target, ()))
        return targets

    def _target(self, job: Job, state: TargetState) -> Target:
        known = self._by_id.get(state.id)
        return known if known and known.job == job else Target(job, state, self.store, self._clock)

    def touch(self, target: Target) -> None:
        self._unsaved.add(target)

    async def save(self) -> None:
        """Write the state of the targets polled since the last time. No event depends on it."""
        pending = [target for target in self._unsaved if target in self]
        self._unsaved.clear()
        try:
            for start in range(0, len(pending), _BATCH):
                batch = {target.id: target for target in pending[start : start + _BATCH]}
                states = [target.state() for target in batch.values()]
                for newer in await self._db.run(self.store.save, states):
                    batch[newer.id].catch_up(newer)
                    self._unsaved.add(batch[newer.id])
        except BaseException as error:
            self._unsaved.update(pending)
            if not isinstance(error, StoreError):
                raise
            logger.error("%s", error)
