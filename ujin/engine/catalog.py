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
from ujin.jobs.spec import Definition, define, without_ignored_keys
from ujin.poll.base import PollResult
from ujin.sinks.destinations import unknown_destinations
from ujin.store import JobRecord, JobStore, Lease
from ujin.store.owners import JOBS, Owners
from ujin.utils.threads import block

logger = logging.getLogger(__name__)

# How long a caller's run waits for its deliveries, so that a healthy sink has the event by then.
_DELIVERY_WAIT_SECS = 1.0


class Catalog:
    """Keeps an open poller in step with the files and the database.

    Processes may share the database. Each answers for every job, but a job is polled on its
    schedule only by the process that holds the lease on the stored jobs, or on its files.
    """

    def __init__(self, poller: Poller, files: Files) -> None:
        self.poller, self.files, self.resources = poller, files, poller.resources
        self.definitions: dict[str, Definition] = {}
        #: The error of each stored job that cannot be built, by id.
        self.failed: dict[str, str] = {}
        self._db, self._targets = poller.resources.database, poller.target_set
        self._with_history = isinstance(files, JobFiles)
        self._store = JobStore(self._db, JOBS if self._with_history else ":targets")
        self._owners = Owners(self._db)
        self._records: dict[str, JobRecord] = {}
        self._stored: dict[str, Definition] = {}
        self._from_files: dict[str, Definition] = {}
        self._paused: set[str] = set()
        #: The ids whose targets are out of date with their definitions. It is an ordered set.
        self._stale: dict[str, None] = {}
        #: The lease on the jobs of the files is under True, and that on stored jobs under False.
        self._leases = {False: Lease(self._db, self._store.realm[1:])}
        self._leases[True] = lease_on(self._db, files.paths)
        self._lock = asyncio.Lock()
        #: A counter that rises whenever a job is added, edited, paused or removed.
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
            from_files = await block(self.files.read, defaults)
            self._stale |= dict.fromkeys([*from_files, *self._from_files])
            self._from_files = from_files
            self.poller.set_pace(self.files.pace)
            outputs = [definition.job.outputs for definition in from_files.values()]
            for problem in await unknown_destinations(outputs, self.resources):
                logger.error("%s; its alerts wait until there is", problem)
            if isinstance(self.files, JobFiles):
                for failure in self.files.failures():
                    logger.error("the job %s: %s", *failure)
                await self._db.run(self._store.note, from_files)
            await self._load_records({name: self._records[name] for name in self.failed})
            await self._sync()
            await self._note_removals()

    async def _note_removals(self) -> None:
        """Record what the files list, so that `ujin prune` knows what they have dropped."""
        if isinstance(self.files, JobFiles):
            await self._db.run(self._owners.note_job_files, await block(_listings, self.files))
        if path := self.files.targets:
            listed = (name for name, one in self._from_files.items() if one.targets_file)
            rows = {self._targets.targets[name].id for name in listed}
            await self._db.run(self._owners.note_rows, self._db.name_of(path), rows)

    async def follow(self) -> None:
        """Load edited files, and what other processes store, until cancelled."""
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
        """Return what pause or resume last set, unless the job's `enabled` was edited since."""
        written, record = self.get(name).enabled, self._records.get(name)
        return bool(record.enabled) if record and record.written == written else written

    def is_filed(self, name: str) -> bool:
        return name in self._from_files

    def unloaded(self) -> list[tuple[str, str]]:
        """Return the id and the error of each job or file that could not be loaded."""
        from_files = self.files.failures() if isinstance(self.files, JobFiles) else []
        return [*self.failed.items(), *from_files]

    def created_at(self, name: str) -> float | None:
        return self._records[name].created_at if name in self._records else None

    async def targets(self, *names: str) -> list[Target]:
        """Return the named targets, or else all, each with its latest state."""
        known = self._targets.targets
        if foreign := [known[n] for n in names or known if n in known and not self._holds_lease(n)]:
            await self._targets.refresh(foreign)
        return [known[self.get(name).job.key] for name in names or self.definitions]

    async def matching(self, tag: str | None, *, failing: bool = False) -> list[Target]:
        """Return the targets that have a tag, if one is given, and that fail, if that is asked."""
        targets = [t for t in await self.targets() if tag is None or tag in t.job.tags]
        return [t for t in targets if not failing or (t.misses and self.is_enabled(t.key))]

    async def create(self, spec: Mapping[str, Any], *, look_up: bool = True) -> str:
        """Store a caller's job. One that has the id of a stored job replaces it.

        Without `look_up`, a host name that leads to a refused address fails only when it is polled.
        """
        if self._with_history and not spec.get("id"):
            spec = {**spec, "id": uuid.uuid4().hex}
        return await self._put(spec, None, look_up=look_up)

    async def replace(self, name: str, spec: Mapping[str, Any]) -> str:
        """Replace a stored job. Unless the spec says otherwise, a paused job stays paused."""
        old = self._editable(name)
        enabled = self.is_enabled(name) if name in self.definitions else old.get("enabled", True)
        return await self._put({"enabled": enabled, **spec, "id": name}, old)

    async def delete(self, name: str) -> None:
        async with self._lock:
            self._editable(name)
            await self._targets.save()
            await self._db.run(self._store.delete, name, self._with_history)
            await self._load_records({name: None})
            await self._apply()

    async def switch(self, name: str, *, enabled: bool) -> None:
        """Pause or resume a job."""
        async with self._lock:
            record = await self._db.run(self._store.switch, name, enabled, self.get(name).enabled)
            await self._load_records({name: record})
            await self._apply()

    async def run(self, name: str) -> PollResult:
        """Poll a job now, even if it is paused or its circuit is open."""
        [target] = await self.targets(name)
        target.breaker.open_until = 0.0
        result = await self.poller.poll(target)
        await self._targets.save()
        if not self._holds_lease(name):
            await self._db.run(self._store.touch, name)
        await self.poller.deliver(_DELIVERY_WAIT_SECS)
        return result

    async def sweep(self) -> dict[str, bool]:
        """Poll each job that is not paused, and return whether it has changed, by its key."""
        targets = [target for target in await self.targets() if self.is_enabled(target.key)]
        changed = {target.key: False for target in targets}

        def note(target: Target, result: PollResult) -> None:
            changed[target.key] = result.changed  # all the payloads together might not fit

        await self.poller.sweep(targets, note, _DELIVERY_WAIT_SECS)
        return changed

    def _editable(self, name: str) -> dict[str, Any]:
        """Return a stored job's spec, or raise if the job is unknown or comes from a file."""
        if name in self._from_files:
            raise Conflict(f"{name!r} is defined in a file, so only that file can change it")
        if name not in self.failed:
            self.get(name)
        return self._records[name].spec or {}

    async def _put(
        self, given: Mapping[str, Any], old: Mapping[str, Any] | None, *, look_up: bool = True
    ) -> str:
        spec = await block(unmasked, given, old)
        definition = await block(self._define, spec, False, look_up)
        name, limit = definition.job.key, self.resources.options.max_jobs
        if (definition.job.keep or 0) > (max_keep := self.resources.options.max_caller_snapshots):
            raise ConfigError(f"keep may be at most {max_keep} (UJIN_MAX_CALLER_SNAPSHOTS)")
        for problem in await unknown_destinations([definition.job.outputs], self.resources):
            raise ConfigError(problem)
        async with self._lock:
            if name in self._from_files or old is not None:  # it may be gone by now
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
        """Load what other processes have stored, and take the leases that have become free."""
        changes = await self._db.run(self._store.changes, self._records)
        known = self._targets.targets
        await self._load_records(changes)
        if touched := [known[name] for name in changes if name in known]:
            await self._targets.refresh(touched)  # another process may have run them
        gained = [key for key, lease in self._leases.items() if not lease.held and lease.take()]
        if gained:  # the last holder of the lease may have stored newer state
            names = [name for name in self.definitions if (name in self._from_files) in gained]
            self._stale |= dict.fromkeys(names)
            await self._db.run(self.resources.sites.refresh)
            await self._targets.refresh([self._targets.targets[name] for name in names])
        await self._apply()

    async def _load_records(self, records: Mapping[str, JobRecord | None]) -> None:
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
        """Return a stored job's definition, or its error, as the rules for callers may change."""
        if record is None or record.spec is None:
            return None
        if (known := self._stored.get(name)) and known.spec == record.spec:
            return known
        try:
            return self._define(without_ignored_keys(record.spec), record.operator, False)
        except ConfigError as error:
            return secrets.hide(str(error))

    async def _apply(self) -> None:
        """Bring the stale targets up to date. After a failure they are still stale."""
        wanted = {
            name: self._from_files.get(name) or self._stored.get(name) for name in self._stale
        }
        for name in [name for name, definition in wanted.items() if definition is None]:
            self._targets.drop([name])
            self.definitions.pop(name, None)
            self._paused.discard(name)
        for path in dict.fromkeys([None, self.files.targets]):
            group = {name: new for name, new in wanted.items() if new and new.targets_file == path}
            if jobs := [new.job for n, new in group.items() if new is not self.definitions.get(n)]:
                # The targets of a file keep the state that they have under `ujin serve`.
                await self._targets.update(
                    jobs, self._db.name_of(path) if path else self._store.realm
                )
            self.definitions |= group
            self._schedule(group)
        self.revision += bool(self._stale)
        self._stale.clear()

    def _holds_lease(self, name: str) -> bool:
        return self._leases[name in self._from_files].held

    def _schedule(self, names: Iterable[str]) -> None:
        for name in names:
            target, enabled = self._targets.targets[name], self.is_enabled(name)
            if not enabled:
                self._paused.add(name)
            elif name in self._paused:
                self._paused.remove(name)
                target.resume(self.poller.clock())
                self._targets.touch(target)
            target.scheduled = enabled and self._holds_lease(name)
            self.poller.reschedule(target)


def _listings(files: JobFiles) -> dict[Path, tuple[list[str], bool]]:
    """Return the ids that each path lists, and whether the path was read without an error."""
    listings = {}
    for group, path in ("file", files.file), ("workflows", files.workflows), ("plan", files.plan):
        if path:
            report = files.reports[group]
            named = [*report.loaded, *(failure.id for failure in report.failed)]
            listings[path] = named, path.exists() and not report.failed
    return listings
