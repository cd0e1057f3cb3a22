"""Builds a job from its long form, which job files and API callers use."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, NonNegativeInt

from ujin.adapt.schedule import ADAPTIVE_KEYS, Schedule, ScheduleConfig
from ujin.config import Config, DurationOrZero, Text
from ujin.config.kind import KindSpec
from ujin.config.secrets import Secrets, hide_in_urls, secrets
from ujin.errors import ConfigError
from ujin.jobs.masks import masked
from ujin.jobs.model import Job, Tags
from ujin.jobs.parse import Defaults, build_source, long_form, make_job, part, rename, split_target
from ujin.sinks.routing import Outputs
from ujin.utils.values import plain, short_hash


def _id(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("should be one line of text")
    return text


class JobKeys(Config):
    """The top-level keys of a job."""

    id: Annotated[Text, AfterValidator(_id)] | None = None
    name: Text | None = None
    enabled: bool = True
    source: Any
    transforms: Any = ()
    sinks: Any = ()
    schedule: Any = None
    runner: Literal["local", "scrapyd"] | None = None
    quiet_first: bool = False
    notify_failures: NonNegativeInt | None = None
    grace: DurationOrZero | None = None
    keep: NonNegativeInt | None = None
    tags: Tags | None = None
    #: Accepted and ignored, so that a job as a service shows it can be pasted into a file.
    created_at: Any = None


@dataclass(frozen=True, slots=True)
class Definition:
    """A job together with the name, state and spec that a service shows for it."""

    job: Job
    name: str = ""
    enabled: bool = True
    #: The spec that the job was built from, and that spec with its secrets masked.
    spec: Mapping[str, Any] | None = None
    shown: Mapping[str, Any] | None = None
    #: The targets file that it comes from, whose rows `ujin serve` and `ujin sweep` use too.
    targets_file: Path | None = None


def definition_of(job: Job, targets_file: Path) -> Definition:
    """Present a target of a targets file as a job, with runs and results as any job has."""

    def part_of(kind: str, config: str) -> dict[str, Any]:
        return {"kind": kind, "config": json.loads(secrets.hide(config))}

    outputs = replace(job.outputs, job_id=job.key, remembers_by_row=True)
    source = job.source if isinstance(job.source, KindSpec) else KindSpec("plugin", "{}")
    parts = {
        "source": part_of(*source),
        "transforms": [part_of(*step.kind_spec) for step in outputs.transforms],
        "sinks": [part_of(sink.kind, sink.config) for sink in outputs.sinks],
    }
    shown = {"id": job.key, "name": job.key, "enabled": job.enabled} | masked(parts)
    shown |= {
        "schedule": schedule_keys(job.schedule),
        "tags": job.tags,
        "quiet_first": job.quiet_first,
    }
    return Definition(
        replace(job, outputs=outputs), job.key, job.enabled, None, shown, targets_file
    )


def without_ignored_keys(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    """Drop the keys that a stored job's cron schedule ignores, which were once accepted."""
    schedule = spec.get("schedule")
    if not (isinstance(schedule, Mapping) and is_cron(schedule)):
        return spec
    return {**spec, "schedule": {k: v for k, v in schedule.items() if k not in ADAPTIVE_KEYS}}


def is_cron(schedule: Mapping[str, Any]) -> bool:
    return bool((schedule.get("mode") or (schedule.get("cron") and "cron")) == "cron")


def define(
    spec: Mapping[str, Any],
    defaults: Defaults,
    *,
    with_history: bool = True,
    shown: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Definition:
    """Build a job from a spec. Without an `id`, the job takes the key of its source.

    `shown` and `variables` are those of a `Draft`, and keep the environment's values hidden.
    """
    for name in spec.keys() & ScheduleConfig.model_fields.keys():
        raise ConfigError(f"a job's {name!r} belongs under its 'schedule'")
    keys = JobKeys.parse(spec)
    source_part = part("source", keys.source)
    config = source_part["config"]
    if keys.runner == "scrapyd" and isinstance(config, Mapping):
        if source_part["kind"] != "spider":
            raise ConfigError("runner: scrapyd runs a spider, so the source's kind has to be that")
        config = {**config, "runner": keys.runner}
    kind_spec, source = build_source(source_part["kind"], config, defaults)
    name = keys.id or _public(source.key)
    rename(source, name)
    try:
        schedule = ScheduleConfig.parse(keys.schedule or {}).over(defaults.schedule)
    except ConfigError as error:
        raise ConfigError(f"schedule: {error}") from None
    flags = keys.model_dump(include={"quiet_first", "notify_failures"})
    flags |= keys.model_dump(include={"grace", "keep", "tags"}, exclude_none=True)
    hide = Secrets(variables).hide
    title = hide(keys.name) if variables and keys.name else keys.name or name
    outputs = Outputs(job_id=name if with_history else None, name=title)
    defaults = replace(defaults, schedule=schedule, outputs=outputs, enabled=keys.enabled)
    job = make_job(
        source, {"transforms": keys.transforms, "sinks": keys.sinks} | flags, defaults, kind_spec
    ).with_variables(config)
    # Hash the id and the author in, so that no job takes over the stored state of another.
    claim = job.claim._replace(origin=short_hash(job.claim.origin, name, job.operator), named=True)
    job = replace(job, claim=claim, url=job.url and hide(job.url))
    head = {"id": name, "name": title, "enabled": keys.enabled}
    head |= {"runner": keys.runner} if keys.runner else {}
    shown_parts = masked(plain(long_form(shown or spec)))
    whole = head | shown_parts | {"schedule": schedule_keys(schedule)} | flags
    return Definition(job, title, keys.enabled, spec, whole)


def spec_of_target(kind: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a target in its short form to a job spec in the long form."""
    config, own = split_target(kind, config)
    schedule = {name: own.pop(name) for name in ScheduleConfig.model_fields if name in own}
    spec = {"source": {"kind": kind, "config": config}, "schedule": schedule, **own}
    return spec | long_form(spec)


def _public(key: str) -> str:
    """Return a key that is safe to show. A default key is a URL, which may hold a token."""
    hidden = hide_in_urls(key)
    return key if hidden == key else f"{hidden}#{short_hash(key)[:6]}"


def schedule_keys(schedule: Schedule) -> dict[str, Any]:
    """Return a schedule as the `schedule` of a spec, with every key written out."""
    if schedule.mode == "cron":  # it may have inherited values that it has no use for
        schedule = Schedule(mode="cron", cron=schedule.cron, timezone=schedule.timezone)
    windows = {"active": schedule.active} if schedule.active else {}
    return windows | {
        "mode": schedule.mode,
        "base": schedule.base,
        "min": schedule.minimum,
        "max": schedule.maximum,
        "grow": schedule.grow,
        "shrink": schedule.shrink,
        "jitter": schedule.jitter,
        "cron": schedule.cron if schedule.mode == "cron" else None,
        "timezone": schedule.timezone,
    }
