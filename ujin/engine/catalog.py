"""The jobs of a service: those of its files, and those that callers have stored."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ujin.config.reloader import CHECK_SECS
from ujin.config.secrets import secrets
from ujin.engine.daemon import lease_on
from ujin.engine.poller import Poller
from ujin.engine.target import Target
from ujin.errors import ConfigError, Conflict, NotFound
from ujin.handlers.callers import CallerRules
from ujin.jobs.files import Files, JobFiles
from ujin.jobs.masks import unmasked
from ujin.jobs.parse import Defaults
from ujin.jobs.spec import Definition, define
from ujin.poll.base import PollResult
from ujin.store import JobRecord, JobStore, Lease
from ujin.store.owners import JOBS, Owners
from ujin.utils.threads import block

logger = logging.getLogger(__name__)

# How long a caller's run waits for its deliveries, so that a healthy sink has the event by then.
_PATIENCE_SECS = 1.0


class Catalog:
    """Keeps an open poller in step with the files and the database.

    Processes may share the database. Each answers for every job, but a job is polled on its
    schedule only by the process that holds the lease on the stored jobs, or on its files.
    """

    def __init__(self, poller: Poller, files: Files) -> None:
        self.poller, self.files, self.resources = poller, files, poller.resources
        self.definitions: dict[str, Definition] = {}
        #: Why each stored job that cannot be built cannot be.
        self.failed: dict[str, str] = {}
        self._db, self._targets = poller.resources.database, poller.target_set
        self._with_history = isinstance(files, JobFiles)
        self._store = JobStore(self._db, JOBS if self._with_history else ":targets")
        self._owners = Owners(self._db)
        self._records: dict[str, JobRecord] = {}
        self._stored: dict[str, Definition] = {}
        self._filed: dict[str, Definition] = {}
        self._paused: set[str] = set()
        #: The ids whose targets do not match the above yet.
        self._stale: dict[str, None] = {}
        #: By whether they are for the jobs of the files.
        self._leases = {False: Lease(self._db, self._store.realm[1:])}
        self._leases[True] = lease_on(self._db, files.paths)
        self._lock = asyncio.Lock()
        #: It rises whenever a job is added, edited, paused or removed.
        self.revision = 0

    @property
    def polls_all(self) -> bool:
        """Whether no other process polls any of the jobs."""
        return all(lease.held for lease in self._leases.values())

    async def load(self, first: Callable[[], None] = lambda: None) -> None:
        """Read the files, and try again the stored jobs that could not be built.

        `first` may change what jobs are built from, and no job is loaded while it runs.
        """
        async with self._lock:
            await block(first)
            defaults = Defaults(context=self.resources.context)
            filed = await block(self.files.read, defaults)
            self._stale |= dict.fromkeys([*filed, *self._filed])
            self._filed = filed
            self.poller.set_pace(self.files.pace)
            if isinstance(self.files, JobFiles):
                for failure in self.files.failures():
                    logger.error("the job %s: %s", *failure)
                await self._db.run(self._store.note, filed)
            await self._take_in({name: self._records[name] for name in self.failed})
            await self._sync()
            await self._note_removals()

    async def _note_removals(self) -> None:
        """Record what the files list, so that `ujin prune` knows what they have dropped."""
        if isinstance(self.files, JobFiles):
            await self._db.run(self._owners.note_job_files, await block(_listings, self.files))
        elif self.files.paths:
            rows = {self._targets.targets[name].id for name in self._filed}
            await self._db.run(self._owners.note_rows, self._owner(True), rows)

    async def follow(self) -> None:
        """Take in saved files, and what other processes store, until cancelled."""
        try:
            while True:
                await asyncio.sleep(CHECK_SECS)
                with self.files.reloader.logging_errors():
                    if await block(self.files.reloader.was_saved):
                        await self.load()
                        logger.info("reread the files: %d in all", len(self.definitions))
                    async with self._lock:
                        await self._sync()
        finally:
            for lease in self._leases.values():
                lease.release()

    def get(self, name: str) -> Definition:
        if name not in self.definitions:
            raise NotFound(self.failed.get(name) or f"there is no job or target {name!r}")
        return self.definitions[name]

    def is_enabled(self, name: str) -> bool:
        """What pause or resume last said, unless the job's own `enabled` has been edited since."""
        written, record = self.get(name).enabled, self._records.get(name)
        return bool(record.enabled) if record and record.written == written else written

    def is_filed(self, name: str) -> bool:
        return name in self._filed

    def unloaded(self) -> list[tuple[str, str]]:
        """The id of each job or file that could not be loaded, and why."""
        filed = self.files.failures() if isinstance(self.files, JobFiles) else []
        return [*self.failed.items(), *filed]

    def created_at(self, name: str) -> float | None:
        return self._records[name].created_at if name in self._records else None

    async def targets(self, *names: str) -> list[Target]:
        """The named targets, or else all, each with its latest state."""
        known = self._targets.targets
        if theirs := [known[n] for n in names or known if n in known and not self._leads(n)]:
            await self._targets.refresh(theirs)
        return [known[self.get(name).job.key] for name in names or self.definitions]

    async def create(self, spec: Mapping[str, Any]) -> str:
        """Store a caller's job. One that has the id of a stored job replaces it."""
        if self._with_history and not spec.get("id"):
            spec = {**spec, "id": uuid.uuid4().hex}
        return await self._put(spec, None)

    async def replace(self, name: str, spec: Mapping[str, Any]) -> str:
        """Unless the spec says otherwise, a paused job stays paused."""
        old = self._editable(name)
        enabled = self.is_enabled(name) if name in self.definitions else old.get("enabled", True)
        return await self._put({"enabled": enabled, **spec, "id": name}, old)

    async def delete(self, name: str) -> None:
        async with self._lock:
            self._editable(name)
            await self._targets.save()
            await self._db.run(self._store.delete, name, self._with_history)
            await self._take_in({name: None})
            await self._apply()

    async def switch(self, name: str, *, enabled: bool) -> None:
        async with self._lock:
            record = await self._db.run(self._store.switch, name, enabled, self.get(name).enabled)
            await self._take_in({name: record})
            await self._apply()

    async def run(self, name: str) -> PollResult:
        """Poll a job now, even if it is paused or its circuit is open."""
        [target] = await self.targets(name)
        target.breaker.open_until = 0.0
        result = await self.poller.poll(target)
        await self._targets.save()
        if not self._leads(name):
            await self._db.run(self._store.touch, name)
        await self.poller.deliver(_PATIENCE_SECS)
        return result

    async def sweep(self) -> dict[str, PollResult]:
        results: dict[Target, PollResult] = {}
        targets = await self.targets()
        await self.poller.sweep(targets, results.__setitem__, _PATIENCE_SECS)
        return {target.key: results[target] for target in targets}

    def _editable(self, name: str) -> dict[str, Any]:
        if name in self._filed:
            raise Conflict(f"{name!r} is defined in a file, so only that file can change it")
        if name not in self.failed:
            self.get(name)
        return self._records[name].spec or {}

    async def _put(self, given: Mapping[str, Any], old: Mapping[str, Any] | None) -> str:
        spec = await block(unmasked, given, old)
        definition = await block(self._define, spec, False, True)
        name, limit = definition.job.key, self.resources.options.max_jobs
        if definition.job.keep > (most := self.resources.options.max_caller_snapshots):
            raise ConfigError(f"keep may be at most {most} (UJIN_MAX_CALLER_SNAPSHOTS)")
        async with self._lock:
            if name in self._filed or old is not None:  # again, as it may be gone by now
                self._editable(name)
            if name not in self._stored and len(self._stored) >= limit:
                raise ConfigError(f"there are {limit} jobs already (UJIN_MAX_JOBS)")
            self._records[name] = await self._db.run(self._store.put, name, spec)
            self._stored[name], self._stale[name] = definition, None
            self.failed.pop(name, None)
            await self._apply()
            await self._db.run(self._owners.drop_early_edits, self._store.realm, name)
        return name

    def _define(self, spec: Mapping[str, Any], operator: bool, look_up: bool) -> Definition:
        resources = self.resources
        rules = None if operator else CallerRules(resources.options, self._db.path, look_up=look_up)
        defaults = Defaults(context=resources.context, caller=rules)
        return define(spec, defaults, with_history=self._with_history)

    async def _sync(self) -> None:
        changes, known = (
            await self._db.run(self._store.changes, self._records),
            self._targets.targets,
        )
        await self._take_in(changes)
        if touched := [known[name] for name in changes if name in known]:
            await self._targets.refresh(touched)  # another process may have run them
        gained = [filed for filed, lease in self._leases.items() if not lease.held and lease.take()]
        if gained:  # from another process, perhaps, which knew more than we do
            names = [name for name in self.definitions if (name in self._filed) in gained]
            self._stale |= dict.fromkeys(names)
            await self._db.run(self.resources.sites.refresh)
            await self._targets.refresh([self._targets.targets[name] for name in names])
        await self._apply()

    async def _take_in(self, records: Mapping[str, JobRecord | None]) -> None:
        if not records:
            return
        built = await block(lambda: {name: self._build(name, r) for name, r in records.items()})
        for name, record in records.items():
            for known in (self._records, self._stored, self.failed):
                known.pop(name, None)
            if record:
                self._records[name] = record
            if isinstance(outcome := built[name], Definition):
                self._stored[name] = outcome
            elif outcome:
                self.failed[name] = outcome
                logger.error("the stored job %s is not loaded: %s", name, outcome)
            self._stale[name] = None

    def _build(self, name: str, record: JobRecord | None) -> Definition | str | None:
        """A stored job, or else what is wrong with it: the rules for callers may have changed."""
        if record is None or record.spec is None:
            return None
        if (known := self._stored.get(name)) and known.spec == record.spec:
            return known
        try:
            return self._define(record.spec, record.operator, False)
        except ConfigError as error:
            return secrets.hide(str(error))

    async def _apply(self) -> None:
        """Bring the stale targets up to date. After a failure they are still stale."""
        wanted = {name: self._filed.get(name) or self._stored.get(name) for name in self._stale}
        for name in [name for name, definition in wanted.items() if definition is None]:
            self._targets.drop([name])
            self.definitions.pop(name, None)
            self._paused.discard(name)
        for filed in (False, True):
            group = {n: new for n, new in wanted.items() if new and (n in self._filed) == filed}
            if jobs := [new.job for n, new in group.items() if new is not self.definitions.get(n)]:
                await self._targets.update(jobs, self._owner(filed))
            self.definitions |= group
            self._schedule(group)
        self.revision += bool(self._stale)
        self._stale.clear()

    def _owner(self, filed: bool) -> str:
        # The targets of a file keep the state that they have under `ujin serve`.
        if filed and not self._with_history:
            return self._db.name_of(self.files.paths[0])
        return self._store.realm

    def _leads(self, name: str) -> bool:
        return self._leases[name in self._filed].held

    def _schedule(self, names: Iterable[str]) -> None:
        for name in names:
            target, enabled = self._targets.targets[name], self.is_enabled(name)
            if not enabled:
                self._paused.add(name)
            elif name in self._paused:
                self._paused.remove(name)
                target.resume(self.poller.clock())
                self._targets.touch(target)
            target.scheduled = enabled and self._leads(name)
            self.poller.reschedule(target)


def _listings(files: JobFiles) -> dict[Path, tuple[list[str], bool]]:
    """The jobs that each path names, and whether it was read whole, so that it has no others."""
    listings = {}
    for group, path in ("file", files.file), ("workflows", files.workflows), ("plan", files.plan):
        if path:
            report = files.reports[group]
            named = [*report.loaded, *(failure.id for failure in report.failed)]
            listings[path] = named, path.exists() and not report.failed
    return listings
