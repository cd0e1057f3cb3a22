"""A job: a source, a schedule and sinks. Every door describes its work as jobs."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from ujin.adapt.schedule import Schedule, ScheduleConfig
from ujin.config import listed, unknown_key
from ujin.errors import ConfigError
from ujin.handlers.visit import host_of
from ujin.poll.base import Pollable
from ujin.poll.source import Source
from ujin.registry import SINKS, SOURCES
from ujin.store import Claim, SinkRef
from ujin.values import short_hash


class Recipe(NamedTuple):
    """A validated source config as JSON, which is a tenth the size of the source."""

    kind: str
    config: str


@dataclass(frozen=True, slots=True)
class Job:
    claim: Claim
    source: Pollable | Recipe
    schedule: Schedule
    url: str | None = None
    #: The host that paces it; "" for work on this machine.
    host: str = ""
    quiet_first: bool = False
    #: Whether its events repeat `job_id` as `key`.
    keyed_events: bool = False

    @classmethod
    def of(
        cls, pollable: Pollable, schedule: Schedule, sinks: tuple[SinkRef, ...] = (), **fields: Any
    ) -> "Job":
        # With other sinks it is another target: were the row shared, only one would be told.
        key, rest = pollable.key, _hash_of_sinks(sinks)
        if not isinstance(pollable, Source):
            name = short_hash("pollable", key)
            claim = Claim(name, f"{name}.{rest}", key, True, sinks=sinks)
            return cls(claim, pollable, schedule, getattr(pollable, "url", None), **fields)
        named = pollable.config.key is not None or key != pollable.default_key()
        config = pollable.config_json
        signature = f"{short_hash(type(pollable).__name__, config, key)}.{rest}"
        claim = Claim(short_hash(*pollable.origin()), signature, key, named, config, sinks)
        host = sys.intern(host_of(pollable.url or ""))
        return cls(claim, pollable, schedule, pollable.url, host, **fields)

    @property
    def key(self) -> str:
        return self.claim.key

    @property
    def sinks(self) -> tuple[SinkRef, ...]:
        return self.claim.sinks

    def pollable(self) -> Pollable:
        if not isinstance(self.source, Recipe):
            return self.source
        source: Pollable = SOURCES.get(self.source.kind).from_config(json.loads(self.source.config))
        return source

    def with_key(self, key: str) -> "Job":
        return replace(self, claim=self.claim._replace(key=key))

    def told_apart(self) -> "Job":
        """This job under a key that no other target on its URL has."""
        return self.with_key(f"{self.key}#{self.claim.signature[:6]}")


@lru_cache(maxsize=16)
def _hash_of_sinks(sinks: tuple[SinkRef, ...]) -> str:
    return short_hash(sorted(sink.id for sink in sinks))[:12]


class TargetKeys(ScheduleConfig):
    """What a target may hold besides the config of its kind."""

    sinks: Any = ()
    transforms: Any = ()
    quiet_first: bool | None = None


@dataclass(frozen=True)
class Defaults:
    schedule: Schedule = Schedule()  # noqa: RUF009 (it is frozen)
    sinks: tuple[SinkRef, ...] = ()
    quiet_first: bool = False


def parse_target(kind: object, config: Mapping[str, Any], defaults: Defaults) -> Job:
    """A job written short: one mapping with its source's keys and its own."""
    source_class = SOURCES.get(kind)
    own = {name: value for name, value in config.items() if name in TargetKeys.model_fields}
    rest = {name: value for name, value in config.items() if name not in own}
    for name in rest.keys() - source_class.Config.model_fields.keys():
        raise unknown_key(name, [*source_class.Config.model_fields, *TargetKeys.model_fields])
    source = source_class.from_config(rest)
    return replace(make_job(source, own, defaults), source=Recipe(str(kind), source.config_json))


def make_job(source: Pollable, own: Mapping[str, Any], defaults: Defaults) -> Job:
    if not own:  # as in most targets of a long file, which then share these objects
        return Job.of(
            source, defaults.schedule, sinks=defaults.sinks, quiet_first=defaults.quiet_first
        )
    keys = TargetKeys.parse(own)
    if keys.transforms:
        raise ConfigError("this version of ujin has no transforms")
    return Job.of(
        source,
        keys.over(defaults.schedule),
        sinks=tuple(dict.fromkeys(defaults.sinks + parse_sinks(keys.sinks))),
        quiet_first=defaults.quiet_first if keys.quiet_first is None else keys.quiet_first,
    )


def parse_sinks(entries: Any) -> tuple[SinkRef, ...]:
    if not isinstance(entries := listed(entries or ()), list | tuple):
        raise ConfigError("'sinks' should be a list")
    return tuple(dict.fromkeys(map(_parse_sink, entries)))


def _parse_sink(entry: Any) -> SinkRef:
    """Takes `{kind: K, config: C}`, or for short `{K: C}` or `K`."""
    if isinstance(entry, str):
        entry = {entry: None}
    if isinstance(entry, Mapping) and "kind" in entry:
        for name in entry.keys() - {"kind", "config"}:
            raise ConfigError(f"a sink's {name!r} belongs under its 'config'")
        entry = {str(entry["kind"]): entry.get("config")}
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise ConfigError("a sink should look like {kind: webhook, config: {url: …}}")
    [(kind, config)] = entry.items()
    sink_class = SINKS.get(kind)
    try:
        stored = sink_class(config or {}).config.model_dump_json(exclude_defaults=True)
    except ConfigError as error:
        raise ConfigError(f"{kind} sink: {error}") from None
    return SinkRef(short_hash(kind, stored), kind, stored)
