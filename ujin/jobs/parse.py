"""Builds `Job` objects from the sources, transforms and sinks that a config describes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import NonNegativeInt

from ujin.adapt.schedule import Schedule, ScheduleConfig
from ujin.config import Caller, Config, DurationOrZero, Text, listed, unknown_key
from ujin.config.interpolation import is_incomplete
from ujin.config.kind import KindSpec
from ujin.errors import ConfigError
from ujin.fetch.llm import Model, ModelFailed
from ujin.jobs.model import GRACE_SECS, Job, Tags
from ujin.poll.base import Pollable
from ujin.registry import PLUGIN, SINKS, SOURCES, TRANSFORMS, BuildContext, KindRegistry
from ujin.sinks.routing import Outputs
from ujin.store import SinkRef
from ujin.transforms.chain import Step
from ujin.utils.values import short_hash


class TargetKeys(ScheduleConfig):
    """The keys that a target may have besides the config of its source kind."""

    sinks: Any = ()
    transforms: Any = ()
    quiet_first: bool | None = None
    notify_failures: NonNegativeInt | None = None
    grace: DurationOrZero | None = None
    keep: NonNegativeInt | None = None
    tags: Tags | None = None
    enabled: bool | None = None


@dataclass(frozen=True)
class Defaults:
    """The settings that a file, a command or a service gives to each of its jobs."""

    schedule: Schedule = field(default_factory=Schedule)
    outputs: Outputs = field(default_factory=Outputs)
    quiet_first: bool = False
    notify_failures: int | None = None
    grace: float = GRACE_SECS
    keep: int | None = None
    tags: tuple[str, ...] = ()
    enabled: bool = True
    context: BuildContext = field(default_factory=BuildContext)
    #: The restrictions on an API caller's job, or None for the operator's own.
    caller: Caller | None = None
    #: A Scrapy project's settings, which may set up a model.
    settings: Mapping[Any, Any] | None = None
    #: False if the jobs are only read and never polled, so that they need no model.
    will_poll: bool = True


def parse_target(kind: object, config: Mapping[str, Any], defaults: Defaults) -> Job:
    """Build a job from its short form: one mapping with the source's keys and the job's."""
    config, own = split_target(kind, config)
    kind_spec, source = build_source(kind, config, defaults)
    return make_job(source, own, defaults, kind_spec).with_variables(config)


def split_target(kind: object, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a target into the source's keys and the job's. The source gets a key that both have."""
    source_class, job_keys = SOURCES.get(kind), TargetKeys.model_fields
    # A plugin may have one of these keys of its own.
    plugins_keys = {"keep", "grace", "tags", "enabled", "active"}
    source_keys = set(source_class.Config.model_fields) if source_class else plugins_keys
    own = {k: v for k, v in config.items() if k in job_keys and k not in source_keys}
    rest = {name: value for name, value in config.items() if name not in own}
    if not source_class:  # whatever a plugin makes of them, they also mean what they do elsewhere
        own |= {name: config[name] for name in config.keys() & {"tags", "enabled"}}
    for name in rest.keys() - source_keys if source_class else ():
        raise unknown_key(name, [*source_keys, *job_keys])
    return rest, own


class _Named(Config):
    key: Text | None = None


def build_source(kind: object, config: Any, defaults: Defaults) -> tuple[KindSpec, Pollable]:
    kind_spec, source = SOURCES.build(kind, config, defaults.context, defaults.caller)
    if kind_spec.kind.startswith(PLUGIN):
        key = _Named.parse({"key": config.get("key")}).key or getattr(source, "key", None)
        rename(source, str(key or kind_spec.kind.removeprefix(PLUGIN)))
    return kind_spec, source


def rename(source: Pollable, key: str) -> None:
    try:
        source.key = key
    except AttributeError:
        raise ConfigError("a plugin's source needs a `key` that can be set") from None


def make_job(
    source: Pollable, own: Mapping[str, Any], defaults: Defaults, kind_spec: KindSpec | None = None
) -> Job:
    defaults = with_keys(own, defaults)
    is_quiet = defaults.notify_failures == 0
    return Job.of(
        source,
        defaults.schedule,
        replace(defaults.outputs, quiet=True) if is_quiet else defaults.outputs,
        kind_spec,
        quiet_first=defaults.quiet_first,
        notify_failures=defaults.notify_failures,
        grace=defaults.grace,
        keep=defaults.keep,
        tags=defaults.tags,
        enabled=defaults.enabled,
        operator=defaults.caller is None,
    )


def with_keys(own: Mapping[str, Any], defaults: Defaults) -> Defaults:
    """Return `defaults` with these `TargetKeys` applied."""
    if not own:  # most targets in a long file have none, and share the default objects
        return defaults
    keys = TargetKeys.parse(own)
    plain = {"quiet_first", "notify_failures", "grace", "keep", "tags", "enabled"}
    outputs = parse_outputs(keys.transforms, keys.sinks, defaults)
    flags = keys.model_dump(include=plain, exclude_none=True)
    return replace(defaults, schedule=keys.over(defaults.schedule), outputs=outputs, **flags)


def parse_outputs(transforms: Any, sinks: Any, defaults: Defaults) -> Outputs:
    """Return the default outputs with these transforms and sinks added after them."""
    base, operator = defaults.outputs, defaults.caller is None
    if not transforms and not sinks:
        return base
    steps = [Step(*built) for built in _build(TRANSFORMS, transforms, defaults)]
    if defaults.will_poll:
        _check_models(steps, defaults.settings)
    refs, incomplete = dict[SinkRef, Any](), set(base.incomplete)
    for entry in parts(SINKS.role, sinks):
        [built] = _build(SINKS, [entry], defaults)
        for kind_spec, sink in _lanes(*built):
            refs[ref := SinkRef(short_hash(*kind_spec, operator), *kind_spec, operator)] = sink
            if is_incomplete(entry):
                incomplete.add(ref.id)
    emitters = {ref.id: sink for ref, sink in refs.items() if ref.kind.startswith(PLUGIN)}
    return replace(
        base,
        transforms=(*base.transforms, *steps),
        sinks=tuple(dict.fromkeys([*base.sinks, *refs])),
        emitters={**emitters, **base.emitters},
        incomplete=frozenset(incomplete),
    )


def _check_models(steps: Iterable[Step], settings: Mapping[Any, Any] | None) -> None:
    """Refuse a question that no model is set up to answer."""
    for question in filter(None, (step.question for step in steps)):
        try:
            Model.named(settings, question.api_name)
        except ModelFailed as error:
            raise ConfigError(f"when transform: 'asks' needs a model, but {error}") from None


def _lanes(kind_spec: KindSpec, sink: Any) -> list[tuple[KindSpec, Any]]:
    """Split a built-in sink into one sink for each of its destinations."""
    if kind_spec.kind.startswith(PLUGIN):
        return [(kind_spec, sink)]
    return [(kind_spec._replace(config=lane.config_json), lane) for lane in sink.lanes()]


def _build(kinds: KindRegistry, entries: Any, defaults: Defaults) -> Iterator[tuple[KindSpec, Any]]:
    for part in parts(kinds.role, entries):
        kinds.get(part["kind"])  # an unknown kind raises here, without the prefix below
        try:
            yield kinds.build(part["kind"], part["config"], defaults.context, defaults.caller)
        except ConfigError as error:
            raise ConfigError(f"{part['kind']} {kinds.role}: {error}") from None


def long_form(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Return a job's source, transforms and sinks, each as `{kind, config}`."""
    lists = {f"{role}s": parts(role, spec.get(f"{role}s")) for role in ("transform", "sink")}
    return {"source": part("source", spec["source"])} | lists


def parts(role: str, entries: Any) -> list[dict[str, Any]]:
    if not isinstance(entries := listed(entries or ()), list | tuple):
        raise ConfigError(f"'{role}s' should be a list")
    return [part(role, entry) for entry in entries if entry is not None]


def part(role: str, entry: Any) -> dict[str, Any]:
    """Normalise `{kind: K, config: C}`, `{K: C}` or plain `K` to the first of those forms."""
    if isinstance(entry, str):
        entry = {entry: None}
    if isinstance(entry, Mapping) and "kind" in entry:
        for name in entry.keys() - {"kind", "config"}:
            raise ConfigError(f"a {role}'s {name!r} belongs under its 'config'")
        entry = {str(entry["kind"]): entry.get("config")}
    if not isinstance(entry, Mapping) or len(entry) != 1 or "config" in entry:
        raise ConfigError(f"a {role} should look like {{kind: NAME, config: {{…}}}}")
    [(kind, config)] = entry.items()
    return {"kind": kind, "config": {} if config is None else config}
