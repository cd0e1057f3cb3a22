"""Finds the present config of a stored target: how it is compared, transformed and delivered."""

import json
from pathlib import Path
from typing import Any

from ujin.config.environment import Options
from ujin.engine.history.versions import TargetRule, edited, reader_of
from ujin.errors import ConfigError, NotFound
from ujin.handlers.callers import CallerRules
from ujin.jobs.files import JobFiles
from ujin.jobs.model import Job
from ujin.jobs.parse import Defaults
from ujin.jobs.spec import define, without_ignored_keys
from ujin.jobs.targets import load_targets
from ujin.poll.source import Source
from ujin.sinks.routing import Outputs
from ujin.store import Database, Dismissals, JobStore, Snapshots
from ujin.store.snapshots import StoredTarget


def rule_of(
    database: Database,
    target: StoredTarget,
    options: Options,
    file: Path | None,
    edits: dict[str, Any],
) -> TargetRule:
    """Return a target's rule from its file or stored job, or else from its last snapshot."""
    if (newest := Snapshots(database).newest_sound(target.id)) is None:
        raise NotFound(f"no change of {target.key} is stored yet")
    job, place = _job(database, target, options, file)
    if job is None:
        if file:
            raise NotFound(f"{file} has no target or job {target.key!r}")
        source = reader_of(newest)
        place = "the one of its last change, with no transforms; --file names another"
    else:
        source = pollable if isinstance(pollable := job.pollable(), Source) else None
    if edits:
        if source is None:
            raise ConfigError("the compare keys are for `http` and `site` targets")
        source = edited(type(source), json.loads(source.config_json), edits)
    head = {"job_id": target.key, "url": job.url if job else source and source.url}
    noise = tuple(rule for one in Dismissals(database).of(target.id) for rule in one.rules)
    return TargetRule(place, head, source, job.outputs.transforms if job else (), noise)


def outputs_of(
    database: Database, target: StoredTarget, options: Options, file: Path | None
) -> Outputs:
    """Return the transforms and sinks that a target has in its file or its stored job."""
    record = JobStore(database, target.owner or "").get(target.key)
    if record and record.spec:
        # A caller's sinks must not gain the operator's rights.
        caller = None if record.operator else CallerRules(options, database.path, look_up=False)
        defaults = Defaults(caller=caller, will_poll=False)
        return define(without_ignored_keys(record.spec), defaults).job.outputs
    if (job := _job(database, target, options, file)[0]) is None:
        raise NotFound(f"the sinks of {target.key} are not known; name its file with --file")
    return job.outputs


def _job(
    database: Database, target: StoredTarget, options: Options, file: Path | None
) -> tuple[Job | None, str]:
    """Return a stored target's job, or None, and words that say where it was looked for."""
    owner, defaults = target.owner or "", Defaults(will_poll=False)
    record = JobStore(database, owner).get(target.key)
    if record and record.spec and not file:
        return define(without_ignored_keys(record.spec), defaults).job, "that of the stored job"
    if owner == ":jobs":
        folder = file if file and file.is_dir() else options.workflows_dir
        one = None if file == folder else file
        files = JobFiles(
            options,
            file=one,
            workflows=None if one else folder,
            plan=None if file else options.ingest_plan,
        )
        if definition := files.read(defaults).get(target.key):
            return definition.job, f"that of {file or 'the job files'}"
        for failure in files.failures():
            if file or failure.id == target.key:
                raise ConfigError(failure.error)
        return None, ""
    if not file and owner and database.path and (database.path.parent / owner).is_file():
        file = database.path.parent / owner
    jobs = load_targets(file, options, defaults).jobs if file else []
    alike = [job for job in jobs if job.claim.origin == target.origin]
    # Fall back on the origin, since a key's generated suffix changes with the edit being tried.
    named = [job for job in jobs if job.key == target.key] or alike
    if len(named) > 1:
        raise ConfigError(f"{file} has several targets like {target.key}; give each a key")
    return named[0] if named else None, f"that of {file}"
