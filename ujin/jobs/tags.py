"""Gives each target the settings of its file's `defaults`, and then those of each of its tags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ujin.adapt.schedule import ScheduleConfig
from ujin.config import Config, listed, unknown_key
from ujin.errors import ConfigError
from ujin.jobs.model import Tags
from ujin.jobs.parse import Defaults, TargetKeys, with_keys
from ujin.poll.view import CompareKeys
from ujin.registry import SOURCES

# Cookies are left out, since they belong to one site.
_FETCH_KEYS = ("headers", "proxy", "timeout_secs", "verify_tls")
_SOURCE_KEYS = (*CompareKeys.model_fields, *_FETCH_KEYS)
#: A target's own values of these keys are added to the shared ones, and do not replace them.
_ADDED_UP = ("exclude", "ignore")


class _Tagged(Config):
    tags: Tags = ()


@dataclass
class SharedSettings:
    """The settings that a targets file gives to all its targets, and to those with a tag."""

    defaults: Defaults
    source_keys: Mapping[str, Any] = field(default_factory=dict)
    #: For each tag, its keys of a job and its keys of a source.
    by_tag: dict[str, tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=dict)
    _built: dict[tuple[str, ...], Defaults] = field(default_factory=dict)

    @classmethod
    def parse(cls, written: Any, by_tag: Any, defaults: Defaults) -> "SharedSettings":
        """Read a file's `defaults` and `tags`."""
        own, source_keys = _split("defaults", written, [*ScheduleConfig.model_fields])
        try:
            shared = cls(with_keys(own, defaults), source_keys)
        except ConfigError as error:
            raise ConfigError(f"defaults: {error}") from None
        if not isinstance(by_tag, Mapping | None):
            raise ConfigError(
                "'tags' should map each tag to its settings, as in `news: {base: 5m}`"
            )
        job_keys = [name for name in TargetKeys.model_fields if name != "tags"]
        for tag, settings in (by_tag or {}).items():
            shared.by_tag[str(tag)] = _split(f"the tag {tag!r}", settings, job_keys)
            shared._defaults_for((str(tag),))  # so that a mistake shows before any target has it
        return shared

    def apply(self, kind: object, config: Mapping[str, Any]) -> tuple[Mapping[str, Any], Defaults]:
        """Return a target's config with the shared keys that its kind takes, and its defaults."""
        if not (self.source_keys or self.by_tag):
            return config, self.defaults
        written = _Tagged.parse({"tags": config.get("tags")}).tags
        tags = tuple(tag for tag in written if tag in self.by_tag)
        fields = source.Config.model_fields if (source := SOURCES.get(kind)) else {}
        # A command has a `timeout_secs` too, and a list an `allow_empty`, with other meanings.
        taken = {*CompareKeys.model_fields} if "compare" in fields else set()
        taken |= {*_FETCH_KEYS} if "headers" in fields else set()
        merged: dict[str, Any] = {}
        for layer in (self.source_keys, *(self.by_tag[tag][1] for tag in tags)):
            merged = _over(merged, {name: v for name, v in layer.items() if name in taken})
        return _over(merged, config), self._defaults_for(tags)

    def _defaults_for(self, tags: tuple[str, ...]) -> Defaults:
        if tags and tags not in self._built:
            below = self._defaults_for(tags[:-1])
            try:
                self._built[tags] = with_keys(self.by_tag[tags[-1]][0], below)
            except ConfigError as error:
                raise ConfigError(f"the tag {tags[-1]!r}: {error}") from None
        return self._built.get(tags, self.defaults)


def _split(
    place: str, settings: Any, job_keys: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(settings := settings or {}, Mapping):
        raise ConfigError(f"{place}: should be a mapping of keys")
    for name in settings.keys() - {*job_keys, *_SOURCE_KEYS}:
        raise ConfigError(f"{place}: {unknown_key(name, [*job_keys, *_SOURCE_KEYS])}")
    own = {name: value for name, value in settings.items() if name in job_keys}
    return own, {name: value for name, value in settings.items() if name not in own}


def _over(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**below, **above}
    for name in below.keys() & above.keys():
        if name in _ADDED_UP:
            merged[name] = [*listed(below[name] or ()), *listed(above[name] or ())]
        elif name == "headers" and all(isinstance(one[name], Mapping) for one in (below, above)):
            own = {str(header).lower() for header in above[name]}
            kept = {k: v for k, v in below[name].items() if str(k).lower() not in own}
            merged[name] = {**kept, **above[name]}
    return merged
