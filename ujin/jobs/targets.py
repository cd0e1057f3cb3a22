"""Loads a targets file (targets.yaml) into a `Plan` of jobs."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from ujin.adapt.schedule import Schedule
from ujin.config import Config, DurationOrZero
from ujin.config.environment import Options
from ujin.config.secrets import Secrets, secrets
from ujin.config.yamlfile import parse_config, read_config, stamp
from ujin.errors import ConfigError
from ujin.jobs.model import GRACE_SECS, Job
from ujin.jobs.parse import Defaults, parse_outputs, parse_target
from ujin.jobs.tags import SharedSettings
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)


class Pace(Config):
    """The limits that apply across all the targets of a plan."""

    rate: PositiveFloat = 10.0
    burst: float = Field(10.0, ge=1)
    concurrency: PositiveInt = 8
    respect_robots: bool | None = None


class TopLevel(Pace):
    """The top-level keys of a targets file."""

    defaults: Any = None
    tags: Any = None
    sinks: Any = ()
    targets: Any = ()
    quiet_first: bool = False
    notify_failures: NonNegativeInt | None = None
    grace: DurationOrZero = GRACE_SECS
    keep: NonNegativeInt | None = None


@dataclass(frozen=True)
class Plan:
    """The jobs to poll and the limits on polling them, as given to the engine."""

    jobs: list[Job]
    pace: Pace = field(default_factory=Pace)
    #: The targets file, if it came from one, and that file's `stamp` when it was read.
    path: Path | None = None
    stamp: object = None
    #: The shard's number, if the plan is only one shard of the file.
    shard: int | None = None


def default_db(targets: Path) -> Path:
    return targets.with_suffix(".db") if targets.suffix != ".db" else Path(f"{targets}.db")


def is_targets_file(path: Path, options: Options) -> bool:
    """Return whether a file lists targets, and not jobs. One that cannot be read does not."""
    try:
        text = read_config(path, options, "file")
    except ConfigError:
        return False
    if text.lstrip().startswith("{"):  # JSON, where the key need not start a line
        with suppress(ConfigError):
            return "targets" in parse_config(text, path, options)
    return re.search(r"""^["']?targets["']?\s*:""", text, re.MULTILINE) is not None


def load_targets(path: Path, options: Options, defaults: Defaults | None = None) -> Plan:
    saved = stamp(path)
    text = read_config(path, options, "targets file")
    plan = parse_targets(text, path, options, defaults)
    return replace(plan, path=path, stamp=saved)


def parse_targets(
    text: str, name: object, options: Options, defaults: Defaults | None = None
) -> Plan:
    document = parse_config(text, name, options)
    try:
        return _plan(document, options, defaults or Defaults())
    except ConfigError as error:
        raise ConfigError(f"{name}: {secrets.hide(str(error))}") from None


def _plan(document: Any, options: Options, defaults: Defaults) -> Plan:
    if document is None:
        raise ConfigError("the file is empty; `ujin init` writes a starter")
    if not isinstance(document, Mapping):
        raise ConfigError("the top level should be a mapping, with the list under 'targets:'")
    if "jobs" in document or "source" in document:
        raise ConfigError("this is a job file, for `ujin jobs-serve`")
    top = TopLevel.parse(document)
    if not isinstance(top.targets, list | tuple):
        raise ConfigError("'targets' should be a list: begin each target with '- '")
    if len(top.targets) > options.max_jobs:
        raise ConfigError(f"there are more than {options.max_jobs} targets (UJIN_MAX_JOBS)")
    defaults = replace(
        defaults,
        schedule=Schedule(),
        outputs=parse_outputs((), top.sinks, defaults),
        quiet_first=defaults.quiet_first or top.quiet_first,
        notify_failures=top.notify_failures,
        grace=top.grace,
        keep=top.keep,
    )
    shared = SharedSettings.parse(top.defaults, top.tags, defaults)
    jobs = [_job(n, entry, shared) for n, entry in enumerate(top.targets, 1) if entry is not None]
    pace = Pace.parse({name: getattr(top, name) for name in Pace.model_fields})
    return Plan(distinct(jobs), pace)


def _job(number: int, entry: Any, shared: SharedSettings) -> Job:
    place = f"target {number}" + (f" (line {entry.line})" if hasattr(entry, "line") else "")
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise ConfigError(
            f"{place} should be one kind with its keys indented under it, "
            "as in `- site: {url: …, selectors: […]}`"
        )
    [(kind, config)] = entry.items()
    try:
        if not isinstance(config, Mapping | None):
            raise ConfigError(f"the config should be a mapping, as in `- {kind}: {{url: …}}`")
        job = parse_target(kind, *shared.apply(kind, config or {}))
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None
    if variables := getattr(entry, "variables", None):
        hide = Secrets(dict(variables)).hide
        job = replace(job, url=job.url and hide(job.url))
        return job if job.claim.named else job.with_key(hide(job.key))
    return job


def distinct(jobs: list[Job]) -> list[Job]:
    """Drop repeated jobs, and give each of the rest a key and a signature of its own."""
    named = Counter(job.key for job in jobs if job.claim.named)
    if repeated := [key for key, count in named.items() if count > 1]:
        raise ConfigError(f"the key {repeated[0]!r} is given to more than one target")
    unique: dict[tuple[object, ...], Job] = {}
    for job in jobs:
        if unique.setdefault((job.claim.signature, job.schedule), job) is not job:
            logger.warning("%s is listed twice, and is polled once", job.key)
    sources = Counter(map(_source_hash, unique.values()))
    jobs = [job if sources[_source_hash(job)] == 1 else _rehashed(job) for job in unique.values()]
    keys = Counter(job.key for job in jobs)
    return [job if keys[job.key] == 1 or job.claim.named else job.told_apart() for job in jobs]


def _source_hash(job: Job) -> str:
    return job.claim.signature.partition(".")[0]


def _rehashed(job: Job) -> Job:
    """Hash the schedule into the signature of a source that is listed more than once."""
    pace = {k: v for k, v in asdict(job.schedule).items() if v != getattr(Schedule(), k)}
    signature = short_hash(job.claim.signature, pace)
    return replace(job, claim=job.claim._replace(signature=signature))
